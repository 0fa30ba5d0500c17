"""A finished model is saved whatever has become of its place, and a URL is never a local path."""

import os
import re
from pathlib import Path

import pytest
from harness import (
    BUILD,
    TREERING,
    Process,
    make_table,
    refusal,
    report,
    save,
    saved_rounds,
    train,
    treering,
)

OBJECT_STORE = {"LD_PRELOAD": BUILD / "libobject_store.so"}
PREDICT = ["predict", "--model", "model.json", "--data", "train.csv"]
MOUNTED_FILE = "mount --bind outside out/file"
SMALL_DISK = "mount -t tmpfs -o size=64k none out"


@pytest.fixture
def job():
    """The arguments of a small job, and its model, which is also in model.json."""
    args = ["--data", save(make_table(300)), "--rounds", 5]
    Path("out").mkdir()
    return args, train(*args).model


def with_mounts(script, *args, **variables):
    """In the script, "$@" is the command."""
    return Process("unshare", "-Urm", "sh", "-ec", script, "sh", TREERING, *args, **variables)


def rescued(job):
    return Path(re.search(r"is kept as (\S+) on", job.stderr)[1])


def held_at_its_data(*args):
    """Starts a job that has tried its outputs, and waits for its rows until `feed` is called."""
    os.mkfifo("rows")
    job = treering("train", *args, "--data", "rows")
    pipe = Path("rows").open("wb")  # noqa: SIM115

    def feed():
        with pipe:
            pipe.write(Path("train.csv").read_bytes())
        return job

    return feed


@pytest.mark.parametrize("old", ["", "x" * 100_000], ids=len)
@pytest.mark.parametrize("folder", ["true", "mount --bind -o ro out out"], ids=["open", "closed"])
def test_a_mounted_file_is_written_in_place(job, old, folder):
    args, model = job
    Path("out/file").touch()
    script = f'{folder}; {MOUNTED_FILE}; "$@"'
    for command, expected in [
        (["train", *args, "--workers", 2, "--model"], model),
        ([*PREDICT, "--output"], treering(*PREDICT).finish().stdout.encode()),
    ]:
        Path("outside").write_text(old)
        with_mounts(script, *command, "out/file").finish()
        assert Path("outside").read_bytes() == expected
        assert list(Path("out").iterdir()) == [Path("out/file")]


def test_a_file_in_a_folder_that_takes_no_new_ones(job):
    args, model = job
    Path("out/m.json").write_text("old")
    Path("out").chmod(0o555)
    # In a user namespace with no mapping, not even root may ignore permissions.
    Process("unshare", "-U", TREERING, "train", *args, "--model", "out/m.json").finish()
    assert Path("out/m.json").read_bytes() == model


def test_a_file_system_without_rename_or_fsync_takes_every_output(job):
    args, model = job
    outputs = ["--model", "out/m.json", "--report", "run.json", "--checkpoint-dir", "out"]
    treering("train", *args, *outputs, "--rounds", 3, **OBJECT_STORE).finish()
    Path("out/rounds-000003-000009-0123456789abcdef.checkpoint").write_text("torn")
    treering("train", *args, *outputs, **OBJECT_STORE).finish()
    treering(*PREDICT, "--output", "out/p.txt", **OBJECT_STORE).finish()
    assert report()["resumed_from"] == 3
    assert Path("out/m.json").read_bytes() == model
    assert Path("out/p.txt").read_text() == treering(*PREDICT).finish().stdout
    assert saved_rounds("out")[-1][1] == 5
    others = {file.name for file in Path("out").iterdir() if not file.match("rounds-*")}
    assert others == {"m.json", "p.txt"}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{MOUNTED_FILE}; mount -o remount,bind,ro out/file", "Read-only"),
        (f"{SMALL_DISK}; head -c 65536 /dev/zero >out/filler", "No space left"),
        (f"{SMALL_DISK}; ln -s gone/file out/file", "does not exist"),
    ],
    ids=["read-only", "full", "link"],
)
@pytest.mark.parametrize("option", ["--model", "--report", "--trace"])
def test_every_output_is_tried_before_training(job, script, cause, option):
    Path("out/file").touch(), Path("outside").touch()
    run = with_mounts(f'{script}; "$@"', "train", *job[0], option, "out/file").finish(status=2)
    assert cause in run.stderr
    assert run.stdout == ""


def test_a_mounted_file_on_a_full_disk_keeps_the_old_model_and_the_new_goes_elsewhere(job):
    args = [*job[0], "--rounds", 100]
    model = train(*args).model
    Path("file").touch()
    script = f'{SMALL_DISK}; echo old >out/m; mount --bind out/m file; "$@" || cat out/m'
    run = with_mounts(script, "train", *args, "--model", "file").finish()
    assert "No space left" in run.stderr
    assert run.stdout.endswith("\nold\n")
    assert rescued(run).read_bytes() == model


def test_when_the_models_folder_vanishes_the_error_says_where_the_model_is(job):
    feed = held_at_its_data(*job[0], "--model", "out/m.json")
    Path("out").rmdir()
    run = feed().finish(status=1)
    assert "cannot write out/m.json" in run.stderr
    assert rescued(run).parent == Path.cwd()
    assert rescued(run).read_bytes() == job[1]
    assert rescued(run).stat().st_mode & 0o777 == 0o600


def test_predictions_that_do_not_fit_their_place_go_elsewhere(job):
    save(make_table(10_000), "long.csv")
    command = [*PREDICT, "--data", "long.csv"]
    Path("file").touch()
    script = f'{SMALL_DISK}; echo old >out/p; mount --bind out/p file; "$@" || cat out/p'
    run = with_mounts(script, *command, "--output", "file").finish()
    assert run.stdout == "old\n"
    assert rescued(run).read_text() == treering(*command).finish().stdout


def test_reports_and_checkpoints_whose_folder_vanishes_cost_no_model(job):
    Path("model.json").unlink()
    outputs = ["--report", "out/run.json", "--trace", "out/t.json", "--checkpoint-dir", "saved"]
    feed = held_at_its_data(*job[0], *outputs)
    Path("out").rmdir(), Path("saved").rmdir()
    run = feed().finish()
    assert Path("model.json").read_bytes() == job[1]
    assert "there is no report: cannot write out/run.json" in run.stderr
    assert "there is no trace: cannot write out/t.json" in run.stderr
    assert saved_rounds()[-1][1] == 5


def test_nor_does_a_fault_after_that(long_job):
    args, reference = long_job
    Path("out").mkdir()
    job = treering("train", *args, "--workers", 2, "--report", "out/run.json")
    job.wait_for(r"^\[1\]")
    Path("out").rmdir()
    job.worker(0).kill()
    assert "there is no report" in job.finish().stderr
    assert Path("model.json").read_bytes() == reference.model


def test_a_link_is_followed_and_the_old_files_permissions_are_kept(job):
    Path("link.json").symlink_to("out/m.json")
    treering("train", *job[0], "--model", "link.json").finish()
    Path("out/m.json").chmod(0o640)
    treering("train", *job[0], "--model", "link.json").finish()
    assert Path("link.json").is_symlink()
    assert Path("out/m.json").read_bytes() == job[1]
    assert Path("out/m.json").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hdfs://bucket/x", "cannot read or write hdfs://\n  next:"),
        ("s3:/bucket/x", "has lost a slash\n  next:"),
        ("my+store://bucket/x", "cannot read or write my+store://\n  next:"),
    ],
)
def test_no_option_takes_a_url_for_a_path(job, url, message):
    scheme = url.partition(":")[0]
    Path(f"{scheme}:/bucket").mkdir(parents=True)
    training = ["--data", "--valid", "--model", "--init-model", "--report", "--trace"]
    training += ["--checkpoint-dir", "--hostfile", "--workdir"]
    for command in [
        *(["train", *job[0], option, url] for option in training),
        ["train", *job[0], "--valid", f"test={url}"],
        *([*PREDICT, option, url] for option in ("--model", "--data", "--output")),
        ["dump", "--model", url],
    ]:
        assert message in refusal(*command)
    assert not any(Path(f"{scheme}:/bucket").iterdir())


def test_file_urls_and_local_names_with_colons_work(job):
    Path("run:").mkdir()
    data, model = Path("train.csv").absolute(), Path("out/a model.json").absolute()
    treering("train", *job[0], "--data", data.as_uri(), "--model", model.as_uri()).finish()
    assert model.read_bytes() == job[1]
    for name in ("run:/m.json", "out/12:30.json"):
        treering("train", *job[0], "--model", name).finish()
        assert Path(name).read_bytes() == job[1]

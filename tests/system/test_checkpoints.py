"""Checkpoints on disk."""

import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import (
    TREERING,
    Process,
    make_table,
    refusal,
    report,
    save,
    saved_rounds,
    start_by_hand,
    train,
    treering,
    wait_until,
)

SAVED = ["--checkpoint-dir", "saved"]


def files():
    return sorted(Path("saved").glob("*.checkpoint"))


def last_round(text):
    return int(re.findall(r"^\[(\d+)\]", text, re.MULTILINE)[-1])


@pytest.fixture
def small_job():
    table = make_table(700)
    args = ["--data", save(table[:500]), "--valid", save(table[500:], "valid.csv")]
    return [*args, "--report", "run.json", "subsample=0.5", "colsample_bynode=0.7"]


@pytest.mark.parametrize("workers", [[], ["--workers", 3]], ids=len)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_signal_saves_every_round_that_was_shown(long_job, workers, number):
    args, reference = long_job
    job = treering("train", *args, *SAVED, *workers)
    job.wait_for(r"^\[20\]")
    shown = last_round(job.stdout)
    job.process.send_signal(number)
    job.finish(status=128 + number)
    run = train(*args, *SAVED, "--workers", 2)
    assert run.model == reference.model
    assert shown < report()["resumed_from"] < 1000
    assert run.stdout.splitlines() == reference.stdout.splitlines()[report()["resumed_from"] :]


def test_the_whole_job_is_killed_and_rerun_on_fewer_workers(long_job):
    args = [*long_job[0], "subsample=0.2"]
    reference = train(*args)
    job = treering("train", *args, *SAVED, "--workers", 4)
    wait_until(files)
    job.process.kill()
    wait_until(lambda: not job.descendants())
    assert train(*args, *SAVED, "--workers", 2).model == reference.model
    assert report()["rounds"] == 1000 > report()["resumed_from"] > 0
    assert saved_rounds()[-1][1] == 1000


@pytest.mark.parametrize("workers", [[], ["--workers", 2]], ids=len)
def test_a_second_run_may_not_use_the_folder_of_one_that_is_running(small_job, workers):
    first = treering("train", *small_job, *SAVED, *workers, "--rounds", 10**6, "nthread=1")
    wait_until(files)
    first.process.send_signal(signal.SIGSTOP)
    second = treering("train", *small_job, *SAVED, *workers, "--model", "second.json")
    assert "another run is keeping its checkpoints in 'saved'" in second.finish(status=2).stderr
    first.process.kill()


def test_a_survivor_saves_when_the_tracker_and_rank_0_are_gone(long_job):
    args, reference = long_job
    tracker, _, workers = start_by_hand([*args, *SAVED], "--timeout", 3)
    tracker.wait_for(r"^\[30\]")
    tracker.process.kill()
    workers[0].process.kill()
    workers[1].finish(status=1)
    assert train(*args, *SAVED).model == reference.model
    assert report()["resumed_from"] >= 30


def test_rounds_and_early_stopping_may_change(small_job):
    train(*small_job, *SAVED, "--rounds", 5)
    for schedule, resumed in [(["--rounds", 500, "--early-stopping", 8], 5), (["--rounds", 2], 2)]:
        expected = train(*small_job, *schedule).model
        assert train(*small_job, *SAVED, *schedule, "--workers", 2).model == expected
        assert report()["resumed_from"] == resumed
        assert report()["rounds"] < 500


def test_a_save_adds_its_rounds_and_touches_no_earlier_file(small_job):
    train(*small_job, *SAVED, "--rounds", 40)
    before = {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files()}
    train(*small_job, *SAVED, "--rounds", 41, "--workers", 2)
    train(*small_job, *SAVED, "--rounds", 7)
    assert {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files()[:-1]} == before
    assert saved_rounds()[-1] == (40, 41)
    assert files()[-1].stat().st_size < sum(file.stat().st_size for file in before) / 10


def flip_last_byte(content):
    return content[:-1] + bytes([content[-1] ^ 1])


@pytest.mark.parametrize(
    ("which", "damage", "left"),
    [
        ("last", lambda content: content[:-10], 8),
        ("last", lambda content: content + bytes(4096), 9),
        ("middle", flip_last_byte, 4),
        ("first", lambda content: b"", 0),
    ],
    ids=["cut", "padded", "flipped", "empty"],
)
def test_damage_costs_only_the_rounds_from_there_on(small_job, which, damage, left):
    for rounds in (1, 5, 9):
        train(*small_job, *SAVED, "--rounds", rounds)
    end = {"first": 1, "middle": 5, "last": 9}[which]
    (file,) = Path("saved").glob(f"rounds-*-{end:06}-*")
    file.write_bytes(damage(file.read_bytes()))
    expected = train(*small_job, "--rounds", 12).model
    run = train(*small_job, *SAVED, "--rounds", 12, "--workers", 3)
    assert (run.model, report()["resumed_from"]) == (expected, left)
    assert run.stderr.count(f"{file} is torn") == 1
    assert "warning" not in train(*small_job, *SAVED, "--rounds", 12).stderr
    assert report()["resumed_from"] == 12


def test_workers_need_not_share_the_folder(small_job):
    script = '"$0" train "$@" --checkpoint-dir saved-$DMLC_TASK_ID'
    job = ["run", "-np", 2, "--", "sh", "-c", script, TREERING, *small_job]
    treering(*job, "--rounds", 4).finish()
    shutil.rmtree("saved-0")
    expected = train(*small_job, "--rounds", 6).model
    treering(*job, "--rounds", 6).finish()
    assert (Path("model.json").read_bytes(), report()["resumed_from"]) == (expected, 4)
    train(*small_job, "--checkpoint-dir", "saved-0", "--rounds", 6)
    assert report()["resumed_from"] == 6


def test_a_checkpoint_of_another_run_is_refused_and_kept(small_job):
    train(*small_job, *SAVED, "--rounds", 3)
    kept = {file: file.read_bytes() for file in files()}
    table = make_table(700)
    relabelled = table[:500].assign(label=lambda t: t.label.where(t.index != 321, 0))
    for change, named in [
        (["seed=1"], "seed=0, but this one has seed=1"),
        (["--data", save(relabelled, "a.csv")], "'train'"),
        (["--data", save(table[:500][::-1], "b.csv")], "'train'"),
        (["--ignore", "town"], "columns"),
        (["--valid", "more=valid.csv"], "sets=2"),
    ]:
        assert named in refusal("train", *small_job, *SAVED, *change, "--workers", 2)
    assert {file: file.read_bytes() for file in files()} == kept

    # The same rows in other files are the same run.
    for part in range(2):
        save(table[250 * part : 250 * (part + 1)], f"parts/{part}.tsv", sep="\t")
    train(*small_job, *SAVED, "--data", "parts", "--rounds", 4)
    assert report()["resumed_from"] == 3


def test_a_folder_that_cannot_serve_is_refused(small_job):
    assert "cannot make the folder" in refusal("train", *small_job, "--checkpoint-dir", "train.csv")
    save(make_table(50), "parts/a.csv")
    assert "become part of" in refusal("train", "--data", "parts", "--checkpoint-dir", "parts")


def on_a_small_disk(script, *args):
    """The folder `disk` has 64 KiB, for this command alone."""
    Path("disk").mkdir()
    script = f"mount -t tmpfs -o size=64k none disk && {script}"
    return Process("unshare", "-Urm", "sh", "-c", script, "sh", TREERING, "train", *args)


def test_a_full_disk_costs_checkpoints_but_not_the_model(small_job):
    expected = train(*small_job).model
    run = on_a_small_disk('"$@"', *small_job, "--checkpoint-dir", "disk", "--workers", 2).finish()
    assert run.stderr.count("No space left") == 1
    assert Path("model.json").read_bytes() == expected


def test_a_model_that_does_not_fit_leaves_the_old_one_and_the_checkpoint(small_job):
    script = 'echo old >disk/m.json; "$@"; status=$?; ls -A disk; cat disk/m.json; exit $status'
    run = on_a_small_disk(script, *small_job, *SAVED, "--model", "disk/m.json", "--workers", 2)
    assert "No space left" in run.finish(status=1).stderr
    assert run.stdout.endswith("\nm.json\nold\n")
    train(*small_job, *SAVED)
    assert report()["resumed_from"] == 100

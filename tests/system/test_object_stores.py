"""Data, models, checkpoints and reports in a bucket."""

import gzip
import json
import re
import signal
from pathlib import Path

import pytest
from harness import make_table, report, save, train, treering, wait_until

TABLE = make_table(2000)
TEXT = TABLE.to_csv(index=False).encode()
ROUNDS = ["--rounds", 3]


def repeated(times):
    return TEXT + TEXT.partition(b"\n")[2] * (times - 1)


def model_of(text, *args):
    Path("train.csv").write_bytes(text)
    return train("--data", "train.csv", *ROUNDS, *args).model


def trained_on(bucket, url, *args, **variables):
    Path("model.json").unlink(missing_ok=True)
    bucket.treering("train", "--data", url, *ROUNDS, *args, **variables).finish()
    return Path("model.json").read_bytes()


def test_every_file_of_a_job_may_be_an_object(bucket):
    url = bucket.url
    bucket.put({"t.csv": TEXT, "v.csv.gz": gzip.compress(TEXT)})
    job = ["train", "--data", f"{url}/t.csv", "--valid", f"v={url}/v.csv.gz", *ROUNDS]
    job += ["--model", f"{url}/out/m.json", "--workers", 2]
    records = ["--report", f"{url}/out/run.json", "--trace", f"{url}/out/trace.json"]
    bucket.treering(*job, *records).finish()
    assert bucket.get("out/m.json") == model_of(TEXT)
    assert bucket.keys() == ["out/m.json", "out/run.json", "out/trace.json", "t.csv", "v.csv.gz"]
    assert json.loads(bucket.get("out/trace.json"))
    assert b"some-secret" not in bucket.get("out/run.json")

    bucket.treering(*job, "--init-model", f"{url}/out/m.json").finish()
    assert bucket.get("out/m.json") == model_of(TEXT, "--rounds", 6)

    scoring = ["--model", f"{url}/out/m.json", "--data", f"s3a://{bucket.name}/v.csv.gz"]
    bucket.treering("predict", *scoring, "--output", f"{url}/scores.csv").finish()
    treering(
        "predict", "--model", "model.json", "--data", "train.csv", "--output", "s.csv"
    ).finish()
    assert bucket.get("scores.csv") == Path("s.csv").read_bytes()


def test_parquet_is_read_and_written_by_several_workers(bucket):
    TABLE.to_parquet("lake", partition_cols=["colour"], row_group_size=300)
    bucket.put({str(path): path.read_bytes() for path in Path("lake").rglob("*.parquet")})
    expected = train("--data", "lake", *ROUNDS).model
    assert b"colour" in expected
    assert trained_on(bucket, f"{bucket.url}/lake", "--workers", 2) == expected
    job = ["predict", "--model", "model.json", "--keep", "colour", "--workers", 2]
    treering(*job, "--data", "lake", "--output", "s.parquet").finish()
    bucket.treering(
        *job, "--data", f"{bucket.url}/lake", "--output", f"{bucket.url}/s.parquet"
    ).finish()
    assert bucket.get("s.parquet") == Path("s.parquet").read_bytes()


def test_folders_globs_and_braces_match_as_on_a_disk(bucket):
    names = ["a=1/x.csv", "a=1/y.txt", "a=2/deep/x.csv", "b 100%.csv", "c+d.csv", "_SUCCESS"]
    names += ["a=1/.x.csv.crc", "_tmp/x.csv"]
    files = {
        f"lake/{name}": save(make_table(60, i), f"lake/{name}") for i, name in enumerate(names)
    }
    bucket.put({key: Path(key).read_bytes() for key in files} | {"lake2/x.csv": b"other\n1\n"})
    for pattern in [
        "lake",
        "lake/",
        "lake/a=*",
        "l?ke/*/*.csv",
        "lake/{c+d.csv,a={1,2},no}",
        "lake/_t*",
    ]:
        expected = train("--data", pattern, *ROUNDS).model
        assert trained_on(bucket, f"{bucket.url}/{pattern}") == expected, pattern
    for pattern in ["lak", "lake/*.tsv"]:
        job = bucket.treering("train", "--data", f"{bucket.url}/{pattern}").finish(2)
        assert f"cannot open {bucket.url}/{pattern}: no object or folder" in job.stderr


@pytest.mark.full
def test_a_listing_is_read_to_its_last_page(bucket):
    header, *rows = TEXT.splitlines(keepends=True)
    parts = {f"lake/{i:04}.csv": header + rows[i] for i in range(1, 1050)}
    bucket.put(parts | {"lake/0000.csv": TEXT})
    bucket.fail("continuation-token", "503", "cut")
    assert trained_on(bucket, f"{bucket.url}/lake") == model_of(TEXT + b"".join(rows[1:1050]))
    assert bucket.faults_met() == ["503", "cut"]


@pytest.mark.parametrize(
    "pack", [bytes, lambda text: gzip.compress(text, 0)], ids=["plain", "gzip"]
)
def test_text_is_downloaded_once_in_long_requests(bucket, pack):
    text = repeated(130)
    bucket.put({"t": (content := pack(text))})
    assert trained_on(bucket, f"{bucket.url}/t") == model_of(text)
    ranges = [map(int, re.findall(r"\d+", get.split()[-1])) for get in bucket.requests("^GET")]
    assert sum(last + 1 - first for first, last in ranges) < len(content) + 10_000
    assert len(ranges) <= 3 + len(content) // 2**22


def test_errors_throttling_resets_stalls_and_short_bodies_are_retried(bucket):
    bucket.put({"lake/t.csv": (text := repeated(4))})
    bucket.fail("^GET .*bytes=0", "503", "cut", "reset")
    bucket.fail("^GET .*bytes=[1-9]", "500", "stall", "cut")
    bucket.fail("^GET .*list-type", "reset", "503")
    bucket.fail("^HEAD", "503", "reset")
    bucket.fail("^POST", "500")
    bucket.fail("^PUT", "503", "reset")
    job = ["train", "--data", f"{bucket.url}/lake", "--model", f"{bucket.url}/m.json", *ROUNDS]
    bucket.treering(*job, TREERING_STORE_TIMEOUT=8).finish()
    assert bucket.get("m.json") == model_of(text)
    assert len(bucket.faults_met()) == 13


@pytest.mark.parametrize("fault", ["503", pytest.param("stall", marks=pytest.mark.full)])
def test_retries_have_a_limit(bucket, fault):
    bucket.fail("", fault, forever=True)
    job = bucket.treering("train", "--data", f"{bucket.url}/t.csv", TREERING_STORE_TIMEOUT=1)
    assert re.search(rf"cannot open {bucket.url}/t.csv: .*\n.*up to 1 s", job.finish(1).stderr)
    assert "Finalize" not in job.stderr


def test_ctrl_c_ends_a_wait_for_the_store(bucket):
    bucket.fail("", "stall", forever=True)
    job = bucket.treering("train", "--data", f"{bucket.url}/t.csv", TREERING_STORE_TIMEOUT=10_000)
    wait_until(bucket.faults_met)
    job.process.send_signal(signal.SIGINT)
    job.finish(130)


def test_an_object_that_changes_while_it_is_read_is_an_error(bucket):
    bucket.put({"t.csv": (text := repeated(4))})
    bucket.fail("^GET .*bytes=[1-9]", "stall")
    job = bucket.treering("train", "--data", f"{bucket.url}/t.csv")
    wait_until(bucket.faults_met)
    bucket.put({"t.csv": text.replace(b"town 11", b"town 12")})
    bucket.heal()
    assert f"{bucket.url}/t.csv has changed or gone" in job.finish(2).stderr
    assert not Path("model.json").exists()


def test_a_replacement_worker_reads_the_version_that_the_job_started_with(bucket):
    bucket.put({"t.csv": TEXT})
    job = ["train", "--data", f"{bucket.url}/t.csv", "--rounds", 100_000, "--workers", 2]
    job = bucket.treering(*job)
    job.wait_for(r"^\[3\]")
    bucket.put({"t.csv": TEXT.replace(b"town 11", b"town 12")})
    job.worker(1).kill()
    assert f"{bucket.url}/t.csv has changed or gone" in job.finish(2).stderr


def test_a_wrong_key_is_named_and_not_shown(bucket):
    job = bucket.treering("train", "--data", f"{bucket.url}/t.csv", AWS_SECRET_ACCESS_KEY="xyzzy")
    assert re.search(rf"{bucket.url}/t.csv: .*SIGNATURE.*\n.*credentials", job.finish(2).stderr)
    assert "xyzzy" not in job.stderr


@pytest.mark.parametrize(
    "lines",
    [
        "sts =\n  endpoint_url = http://127.0.0.1:1\nendpoint_url = http://127.0.0.1:9001\n",
        "endpoint_url = http://127.0.0.1:1\nservices = own\n"
        "[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:9001\n",
    ],
)
def test_a_profile_gives_the_keys_and_the_endpoint(bucket, lines):
    bucket.put({"t.csv": TEXT})
    Path(".aws").mkdir()
    Path(".aws/config").write_text(
        f"[default]\nendpoint_url = http://127.0.0.1:1\n[profile lab]\nregion = us-east-1\n{lines}"
    )
    Path(".aws/credentials").write_text(
        "[lab]\naws_access_key_id = some-key\naws_secret_access_key = some-secret\n"
    )
    unset = dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    assert trained_on(bucket, f"{bucket.url}/t.csv", AWS_PROFILE="lab", **unset) == model_of(TEXT)


def test_a_name_that_exists_is_no_pattern(bucket):
    bucket.put({"d[1].csv": TEXT, "d1.csv": TEXT, "run[1]/d.csv": TEXT, "run1/d.csv": TEXT})
    for name in ("d[1].csv", "run[1]"):
        assert trained_on(bucket, f"{bucket.url}/{name}") == model_of(TEXT)


@pytest.mark.parametrize("command", ["train", "predict"])
def test_workers_that_find_two_versions_of_an_object_are_refused(bucket, command):
    rows = b"label,x\n" + b"1,1\n2,2\n" * 40_000
    Path("model.json").write_bytes(model_of(rows))
    bucket.put({"t.csv": rows + b"1,2\n" + rows[8:]})
    bucket.fail("HEAD /.*/t.csv", "stall")
    output = ["--output", "out.csv"] if command == "predict" else []
    options = ["--data", f"{bucket.url}/t.csv", "--model", "model.json", "--workers", 2, *output]
    job = bucket.treering(command, *options)
    wait_until(lambda: bucket.requests("GET /.*/t.csv"))
    bucket.put({"t.csv": rows + b"2,1\n" + rows[8:]})
    bucket.heal()
    assert "unchanged" in job.finish(status=2).stderr


def test_workers_on_other_hosts_get_the_variables_of_the_store(bucket):
    bucket.put({"t.csv": TEXT})
    Path("ssh").write_text(
        '#!/bin/sh\necho "$@" >>ssh.log\n'
        'for last; do :; done\nexec env -i PATH="$PATH" sh -c "$last"\n'
    )
    Path("ssh").chmod(0o755)
    hosts = ["--workers", 2, "--hosts", "127.0.0.1:2", "--ssh", "./ssh"]
    assert trained_on(bucket, f"{bucket.url}/t.csv", *hosts) == model_of(TEXT)
    assert "some-secret" not in Path("ssh.log").read_text()


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:xyzzy@bucket/t.csv",
        "s3://key:xy/xyzzy@bucket/t.csv",
        "s3://bucket/t.csv?X-Amz-Signature=xyzzy",
        "abfs://box@account.dfs.core.windows.net/t.csv?sv=1&sig=xyzzy",
        "https://user:xyzzy@host/t.csv",
    ],
)
def test_a_url_with_a_secret_is_refused_and_not_shown(bucket, url):
    errors = bucket.treering("train", "--data", url, "--workers", 2).finish(2).stderr
    assert "has a password or a token in it" in errors
    assert "xyzzy" not in errors


def test_outputs_are_checked_at_the_start(bucket):
    url = bucket.url
    bucket.put({"lake/t.csv": TEXT})
    bucket.fail("^POST .*/locked/", "403", forever=True)
    for options, message in [
        (["--model", "s3://no-such-bucket/m.json"], "NO_SUCH_BUCKET"),
        (["--model", f"{url}/locked/m.json"], "check the credentials"),
        (["--report", f"{url}/lake"], "not of a folder"),
        (["--checkpoint-dir", f"{url}/locked"], "check the credentials"),
        (["--checkpoint-dir", f"{url}/lake/saved"], "become part of"),
        (["--model", f"s3a://{bucket.name}/lake/m.json"], "become part of"),
        (["--model", "s3:///m.json"], "name of a bucket"),
        (["--workers", 2, "--hostfile", f"{url}/hosts"], "must be a local path"),
        ([f"scratch_dir={url}/scratch"], "must be a local path"),
    ]:
        job = bucket.treering("train", "--data", f"{url}/lake", *options).finish(2)
        assert message in job.stderr
        assert "[0]" not in job.stdout
    assert bucket.keys() == ["lake/t.csv"]


def test_a_model_that_cannot_be_uploaded_is_rescued(bucket):
    expected = model_of(TEXT)
    bucket.put({"m.json": b"older"})
    bucket.fail("^PUT", "500", forever=True)
    job = ["train", "--data", "train.csv", *ROUNDS, "--model", f"{bucket.url}/m.json"]
    errors = bucket.treering(*job, TREERING_STORE_TIMEOUT=1).finish(1).stderr
    assert Path(re.search(r"the model is kept as (\S+)", errors)[1]).read_bytes() == expected
    assert bucket.get("m.json") == b"older"


def test_a_long_output_appears_whole_or_not_at_all(bucket):
    model_of(TEXT)
    Path("wide.csv").write_text(TABLE.assign(note="n" * 12_000).to_csv(index=False))
    job = ["predict", "--model", "model.json", "--data", "wide.csv", "--keep", "note", "--output"]
    treering(*job, "s.csv").finish()
    bucket.put({"s.csv": b"older"})
    # Arrow completes an upload that it could not abort, unless it is kept from that.
    bucket.fail("partNumber=2", "403")
    bucket.fail("^DELETE", None, "403")
    assert "cannot write" in bucket.treering(*job, f"{bucket.url}/s.csv").finish(2).stderr
    assert bucket.get("s.csv") == b"older"
    bucket.fail("partNumber=2", "503", "reset")
    bucket.treering(*job, f"{bucket.url}/s.csv").finish()
    assert bucket.get("s.csv") == Path("s.csv").read_bytes()
    assert bucket.faults_met() == ["403", "403", "503", "reset"]


def segments(bucket):
    return [key for key in bucket.keys() if key.endswith(".checkpoint")]  # noqa: SIM118


def test_a_killed_job_resumes_at_once_from_its_bucket(bucket):
    job = ["train", "--data", save(TABLE), "--checkpoint-dir", f"{bucket.url}/saved", "eta=0.01"]
    first = bucket.treering(*job, "--rounds", 100_000)
    (segment, *_) = wait_until(lambda: segments(bucket))
    first.process.kill()
    first.finish(-signal.SIGKILL)
    rounds = int(segment.split("-")[2]) + 20
    bucket.treering(*job, "--rounds", rounds, "--workers", 2, "--report", "run.json").finish()
    assert report()["resumed_from"] > 0
    assert Path("model.json").read_bytes() == model_of(TEXT, "eta=0.01", "--rounds", rounds)


def test_a_checkpoint_folder_belongs_to_the_latest_job_that_wrote_to_it(bucket):
    job = ["train", "--data", save(TABLE), "--checkpoint-dir", f"{bucket.url}/saved"]
    first = bucket.treering(*job, "--rounds", 100_000)
    wait_until(lambda: segments(bucket))
    first.process.suspend()
    # A job that is refused takes nothing.
    before = [key for key in bucket.keys() if "_job" in key]  # noqa: SIM118
    assert "max_depth" in bucket.treering(*job, "max_depth=2").finish(2).stderr
    assert [key for key in bucket.keys() if "_job" in key] == before  # noqa: SIM118
    rounds = max(int(key.split("-")[2]) for key in segments(bucket)) + 5
    bucket.treering(*job, "--rounds", rounds).finish()
    saved = bucket.keys()
    first.process.resume()
    first.wait_for("another run has taken over the checkpoints")
    assert bucket.keys() == saved


def test_other_clouds_are_reached_by_their_own_variables(bucket):
    """The proxy stands in for each, and denies every request."""
    bucket.fail("", "403", forever=True)
    connection = "BlobEndpoint=http://127.0.0.1:9001/account;SharedAccessSignature=sv=1&sig=xyzzy"
    for url, variables, request in [
        ("gs://box/t.csv", {"STORAGE_EMULATOR_HOST": "http://127.0.0.1:9001"}, "/storage/v1/b/box"),
        (
            "abfs://box/t.csv",
            {"AZURE_STORAGE_CONNECTION_STRING": connection},
            "/account/box.*xyzzy",
        ),
    ]:
        errors = bucket.treering("train", "--data", url, **variables).finish(2).stderr
        assert re.search(rf"cannot \w+ {url}: .*\n.*check the credentials", errors)
        assert "xyzzy" not in errors
        assert bucket.requests(request)

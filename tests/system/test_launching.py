"""The launcher, dmlc-submit and the tracker as commands."""

import ctypes
import os
import signal
import socket
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    DMLC_SUBMIT,
    TREERING,
    Process,
    make_table,
    refusal,
    save,
    start_tracker,
    train,
    treering,
    wait_until,
)

SUBMIT = [DMLC_SUBMIT, "--cluster=local"]


def run(workers, script, *options):
    return treering("run", "-np", workers, *options, "--", "sh", "-c", script)


def test_output_is_passed_on_and_errors_are_tagged():
    job = run(3, 'echo "$DMLC_TASK_ID of $DMLC_NUM_WORKER"; printf "a\\nb" >&2').finish()
    assert sorted(job.stdout.splitlines()) == ["0 of 3", "1 of 3", "2 of 3"]
    assert sorted(job.stderr.splitlines()) == [f"[rank {r}] {x}" for r in range(3) for x in "ab"]


def test_a_worker_that_outlasts_sigkill_is_left_behind_and_replaced():
    """A parent does not see the exit of a child that another process traces."""
    args = ["--data", save(make_table(5000)), "--rounds", 600, "nthread=1"]
    job = treering("train", *args, "--workers", 2, "--timeout", 2)
    job.wait_for(r"^\[3\]")
    stuck, seize = job.worker(1), 0x4206
    stuck.suspend()
    wait_until(lambda: stuck.status() == "stopped")  # or the tracer would get the signal
    assert ctypes.CDLL(None).ptrace(seize, stuck.pid, None, None) == 0
    job.wait_for(rf"process {stuck.pid} of rank 1 .* has not exited 10 s after SIGKILL")
    while os.WIFSTOPPED(os.waitpid(stuck.pid, 0)[1]):
        pass
    assert "restarting it (1 of 3)" in job.finish().stderr
    assert Path("model.json").read_bytes() == train(*args).model


def test_long_output_arrives_whole():
    lines = run(2, "seq 100000").finish().stdout.splitlines()
    assert sorted(map(int, lines)) == sorted([*range(1, 100_001)] * 2)


@pytest.mark.parametrize("front", [[TREERING, "run", "-np", 1, "--"], [*SUBMIT, "-n", 1]])
def test_words_reach_the_command_unchanged(front):
    words = ["a b", "$(touch x)", "", "-np", "--", "--timeout=1", "[1,2]"]
    job = Process(
        *front,
        sys.executable,
        "-c",
        "import sys; print(sys.argv[1:])",
        *words,
        PATH=f"{BUILD}:{os.environ['PATH']}",
    )
    assert job.finish().stdout == f"{words}\n"


def test_a_failing_command_is_restarted_but_wrong_input_is_not():
    assert (
        run(1, "echo $DMLC_NUM_ATTEMPT; [ $DMLC_NUM_ATTEMPT = 2 ]").finish().stdout == "0\n1\n2\n"
    )
    failed = run(1, "echo x; exit 7", "--max-restarts", 1).finish(status=1)
    assert failed.stdout == "x\nx\n"
    assert "status 7" in failed.stderr
    assert run(1, "echo x; exit 2").finish(status=2).stdout == "x\n"
    assert "'no-such-program'" in refusal("run", "-np", 2, "--", "no-such-program")


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_no_process_is_left_behind(number, status):
    job = run(2, 'trap "" TERM INT; sleep 1000 & echo ready $DMLC_TASK_ID; wait')
    for task in range(2):
        job.wait_for(f"ready {task}")
    assert len(job.descendants()) >= 4
    job.process.send_signal(number)
    job.finish(status)
    wait_until(lambda: not job.descendants())


def test_a_program_under_a_wrapper_script_gets_the_time_to_save():
    Path("saver").write_text(
        "trap 'sleep 4; touch saved; exit' TERM; touch ready; sleep 1000 & wait"
    )
    job = run(1, "sh saver --checkpoint-dir x >log 2>&1; true")
    wait_until(Path("ready").exists)
    job.process.terminate()
    job.finish(143)
    assert Path("saved").exists()


def test_a_closed_pipe_does_not_lose_the_model():
    script = '"$0" train --data "$1" --workers 2 --rounds 300 | true'
    Process("sh", "-c", script, TREERING, save(make_table(2000))).finish()
    assert Path("model.json").read_bytes() == train("--data", "train.csv", "--rounds", 300).model


def test_a_reader_that_stalls_holds_up_neither_restarts_nor_signals():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    script = "seq 50000; touch attempt$DMLC_NUM_ATTEMPT; [ $DMLC_NUM_ATTEMPT = 0 ] && exit 1; yes"
    job = Process("sh", "-c", 'exec "$0" run -np 1 -- sh -c "$1" >pipe', TREERING, script)
    wait_until(Path("attempt1").exists)
    job.descendants()
    job.process.terminate()
    job.finish(status=143)
    os.close(reader)
    wait_until(lambda: not job.descendants())


def test_descendants_may_finish_their_output_and_their_clean_up():
    assert run(1, "(sleep 0.3; echo late) &").finish().stdout == "late\n"
    inner = 'trap "sleep 0.3; touch saved; exit" TERM; echo ready; while :; do sleep 0.05; done'
    job = run(1, f"sh -c '{inner}'; true")
    job.wait_for("ready")
    job.process.terminate()
    job.finish(status=143)
    assert Path("saved").exists()


def test_a_script_killed_after_its_training_has_failed():
    save(make_table(100))
    job = run(2, f"'{TREERING}' train --data train.csv --rounds 2; kill -9 $$")
    assert "after the job's last collective" in job.finish(status=1).stderr


@pytest.mark.parametrize(
    ("script", "status", "named"),
    [
        ('"$0" run -np 1 -- echo result >/dev/full', 1, "No space left"),
        ('"$0" train --data train.csv --workers 2 >&- <&-', 0, "saved model.json"),
        ('ulimit -n 48; "$0" run -np 14 -- true', 1, "ulimit -n"),
        ('ulimit -Sn 32; "$0" train --data train.csv --workers 14 --rounds 1', 0, "saved"),
    ],
)
def test_odd_surroundings(script, status, named):
    save(make_table(100))
    assert named in Process("sh", "-c", script, TREERING).finish(status).stderr


def test_dmlc_submit():
    args = ["--data", save(make_table(1000)), "--rounds", 4]
    path = f"{BUILD}:{os.environ['PATH']}"
    job = Process(*SUBMIT, "--num-workers=4", "treering", "train", *args, PATH=path).finish()
    assert "4 workers" in job.stderr
    assert Path("model.json").read_bytes() == train(*args).model
    job = Process(*SUBMIT, "-n", 1, "--env", "A=b=c", "printenv", "A", PATH=path).finish()
    assert job.stdout == "b=c\n"


def test_a_tracker_that_cannot_be_reached_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        job = treering(
            "train",
            "--data",
            "x",
            DMLC_TRACKER_URI="127.0.0.1",
            DMLC_TRACKER_PORT=port,
            DMLC_TASK_ID=0,
            TREERING_TIMEOUT=0.5,
        )
        assert f"cannot reach the tracker at 127.0.0.1:{port}" in job.finish(status=1).stderr


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        (["max_depth=3"], "max_depth=3"),
        (["--rounds", 9], "--rounds=9"),
        (["--data", "other.csv"], "--no-split"),
    ],
)
def test_workers_that_differ_do_not_train(difference, named):
    args = ["train", "--data", save(make_table(100))]
    save(make_table(100, seed=1), "other.csv")
    tracker, variables = start_tracker(2)
    first = treering(*args, DMLC_TASK_ID=0, **variables)
    second = treering(*args, *difference, DMLC_TASK_ID=1, **variables)
    for process in (first, second, tracker):
        assert named in process.finish(status=2).stderr
    assert not Path("model.json").exists()

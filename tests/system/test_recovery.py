"""Real workers, killed by real signals."""

import itertools
import re
import signal
import time
from pathlib import Path

import pytest
from harness import (
    kill_at,
    make_table,
    refusal,
    report,
    save,
    start_by_hand,
    start_tracker,
    started,
    train,
    treering,
    with_late_rows_changed,
)


class SmallJob:
    """A job with a bit of everything, killed at chosen system calls."""

    def __init__(self, rounds=3):
        table = make_table(600, classes=3)
        table["colour"] = table.colour.replace("red", "7")  # makes each worker read twice
        self.args = ["--data", save(table[:500]), "--valid", save(table[500:], "valid.csv")]
        self.args += ["--rounds", rounds, "--report", "run.json", "--early-stopping", 2]
        self.args += ["objective=multi:softprob", "max_depth=2", "subsample=0.8", "eta=1.5"]
        self.reference = train(*self.args)

    def survive(self, *moments, workers=3):
        """Returns how many of the kills took place."""
        run = train(*self.args, "--workers", workers, **kill_at(*moments))
        assert run.model == self.reference.model, moments
        assert run.stdout == self.reference.stdout, moments
        assert not list(Path().glob(".treering*")), moments
        self.stderr = run.stderr
        return len(re.findall(r"^treering: .*was killed", run.stderr, re.M))


@pytest.mark.usefixtures("transport")
@pytest.mark.parametrize("task", range(3))
def test_a_kill_at_every_message_from_joining_to_finishing(task):
    job = SmallJob()
    resumed = set()
    for nth in itertools.count(1):
        if not job.survive(f"{task}:0:send:{nth}"):
            break
        resumed.update(re.findall(r"going on from round (\d+)", job.stderr))
    assert resumed == {"0", "1", "2", "3"}


@pytest.mark.parametrize(
    "moment",
    [
        pytest.param("1:0:connect:1", id="before-joining"),
        pytest.param("2:0:connect:2", id="linking-up"),
        pytest.param("0:0:pread:1", id="guessing-the-format"),
        pytest.param("1:0:pread:4", id="reading"),
        pytest.param("0:0:fsync:1", id="writing-the-report"),
        pytest.param("0:0:fsync:3", id="writing-the-model"),
        pytest.param("0:0:rename:1", id="replacing-the-report"),
        pytest.param("0:0:fsync:4", id="after-writing-the-model"),
        pytest.param("0:0:exit:1", id="exiting"),
    ],
)
def test_a_kill_between_messages(moment):
    assert SmallJob().survive(moment) == 1


@pytest.mark.usefixtures("transport")
def test_a_second_kill_at_each_stage_of_the_recovery():
    job = SmallJob(rounds=30)
    assert len(job.reference.stdout.splitlines()) < 30, "it stops early"
    for nth in range(1, 70, 2):
        assert job.survive("0:0:send:250", f"0:1:send:{nth}") == 2
        assert report()["restarts"] == 2


def test_a_kill_of_the_only_worker():
    assert SmallJob().survive("0:0:send:4", workers=1) == 1


@pytest.mark.usefixtures("transport")
def test_the_user_sees_who_was_lost_why_and_for_how_long(long_job):
    args, reference = long_job
    job = treering("train", *args, "--workers", 4)
    job.wait_for(r"^\[3\]")
    survivor = job.worker(1)
    job.worker(0).kill()
    job.wait_for(r"recovered in \d+\.\d+ s; going on from round [1-9]")
    assert job.worker(1) == survivor
    job.finish()
    assert re.search(r"rank 0 on \S+ was lost: it was killed by signal 9 \(SIGKILL\)", job.stderr)
    assert (Path("model.json").read_bytes(), job.stdout) == (reference.model, reference.stdout)
    assert (report()["restarts"], report()["workers"]) == (1, 4)


@pytest.mark.parametrize("victims", [(0, 1, 3), (0, 1, 2, 3)])
def test_several_or_all_killed_at_once(long_job, victims):
    args, reference = long_job
    job = treering("train", *args, "--workers", 4)
    job.wait_for(r"^\[3\]")
    for worker in [job.worker(task) for task in victims]:
        worker.kill()
    job.finish()
    assert (Path("model.json").read_bytes(), job.stdout) == (reference.model, reference.stdout)
    assert report()["restarts"] == len(victims)


def test_a_frozen_worker_is_replaced(long_job):
    args, reference = long_job
    job = treering("train", *args, "--workers", 3, "--timeout", 3)
    job.wait_for(r"^\[3\]")
    job.worker(2).send_signal(signal.SIGSTOP)
    assert "it sent nothing for 3 s" in job.finish().stderr
    assert Path("model.json").read_bytes() == reference.model


def test_with_restarts_used_up_the_job_fails_and_keeps_the_old_model(long_job):
    job = treering(
        "train", *long_job[0], "--workers", 3, "--max-restarts", 1, **kill_at("1:1:send:5")
    )
    job.wait_for(r"^\[3\]")
    job.worker(1).kill()
    assert re.search(r"error: rank 1 .*\n.*no restarts left", job.finish(status=1).stderr)
    assert Path("model.json").read_text() == "an older model"
    assert not job.descendants()


def test_finished_rounds_refill_the_restarts(long_job):
    args, reference = long_job
    kills = kill_at(*(f"1:{attempt}:send:400" for attempt in range(3)))
    run = train(*args, "--workers", 2, "--max-restarts", 1, **kills)
    assert run.stderr.count("restarting it (1 of 1)") == 3
    assert run.model == reference.model


def test_a_replacement_started_by_hand_long_after_the_timeout(long_job):
    args, reference = long_job
    tracker, variables, workers = start_by_hand(args, "--timeout", 3)
    workers[0].process.terminate()
    workers[0].finish(status=143)
    tracker.wait_for("waiting up to 600 s for a replacement")
    time.sleep(10)
    for process in (treering("train", *args, DMLC_TASK_ID=0, **variables), workers[1], tracker):
        process.finish()
    assert Path("model.json").read_bytes() == reference.model
    assert report()["restarts"] == 1


@pytest.mark.parametrize("task", [0, 1])
def test_a_wrong_replacement_is_refused_and_costs_nothing(long_job, task):
    args, reference = long_job
    tracker, variables, workers = start_by_hand(args)
    workers[task].process.kill()
    Path("other.csv").write_text(with_late_rows_changed("train.csv"))
    for slip, named in [
        (["--data", "other.csv"], "read other rows from other.csv"),
        (["--data", "typo.csv"], "cannot open typo.csv"),
        (["max_depth=3"], "max_depth=3"),
    ]:
        assert named in refusal("train", *args, *slip, DMLC_TASK_ID=task, **variables)
    treering("train", *args, DMLC_TASK_ID=task, **variables).finish()
    assert re.search("going on from round [1-9]", tracker.finish().stderr)
    assert Path("model.json").read_bytes() == reference.model


def test_a_replacement_with_other_files_never_joins_however_early_it_comes():
    args = ["--data", save(make_table(400)), "--rounds", 3, "max_depth=2"]
    other = save(make_table(1000, seed=1), "other.csv")
    for nth in range(20, 90, 4):
        _, variables = start_tracker(2)
        treering("train", *args, DMLC_TASK_ID=0, **variables)
        kill = kill_at(f"1:0:send:{nth}")
        treering("train", *args, DMLC_TASK_ID=1, DMLC_NUM_ATTEMPT=0, **variables, **kill).finish(-9)
        assert "differ" in refusal("train", *args, "--data", other, DMLC_TASK_ID=1, **variables)
        while started:
            started.pop().close()


def test_a_frozen_tracker_does_not_hold_the_survivors(long_job):
    tracker, _, workers = start_by_hand(long_job[0], "--timeout", 2, "--rejoin-timeout", 3)
    tracker.process.send_signal(signal.SIGSTOP)
    workers[1].process.kill()
    assert "silent for 5 s" in workers[0].finish(status=1).stderr


def test_training_outlives_the_tracker(long_job):
    tracker, _, workers = start_by_hand(long_job[0])
    tracker.process.kill()
    for worker in workers:
        worker.finish()
    assert Path("model.json").read_bytes() == long_job[1].model


def test_losing_a_worker_and_the_tracker_is_an_error(long_job):
    tracker, _, workers = start_by_hand(long_job[0], "--timeout", 3)
    tracker.process.kill()
    tracker.finish(status=-signal.SIGKILL)
    workers[1].process.kill()
    assert re.search("link to rank 1.*tracker .* is gone", workers[0].finish(status=1).stderr)


def test_a_restarted_tracker_learns_the_job_and_handles_the_next_fault(long_job):
    args, reference = long_job
    first, variables, workers = start_by_hand(args)
    workers[1].process.suspend()  # so that the job cannot end meanwhile
    first.process.kill()
    first.finish(status=-signal.SIGKILL)
    second, _ = start_tracker(2, "--port", variables["DMLC_TRACKER_PORT"])
    second.wait_for("taking over")
    workers[1].process.kill()
    for process in (treering("train", *args, DMLC_TASK_ID=1, **variables), workers[0], second):
        process.finish()
    assert re.search("going on from round [1-9]", second.stderr)
    assert Path("model.json").read_bytes() == reference.model
    assert second.stdout.endswith(reference.stdout[-1000:])


@pytest.mark.parametrize("evicted", [True, False], ids=["evicted", "two-with-one-id"])
def test_a_replaced_worker_is_fenced_when_it_wakes(long_job, evicted):
    args, reference = long_job
    tracker, variables, workers = start_by_hand(args, "--timeout", 3 if evicted else 300)
    workers[0].process.suspend()
    if evicted:
        tracker.wait_for("it sent nothing for 3 s")
    replacement = treering("train", *args, DMLC_TASK_ID=0, **variables)
    tracker.wait_for("recovered")
    workers[0].process.resume()
    assert re.search("evicted|another process", workers[0].finish(status=1).stderr)
    for process in (replacement, workers[1], tracker):
        process.finish()
    assert Path("model.json").read_bytes() == reference.model
    assert tracker.stdout.endswith(reference.stdout)
    assert tracker.stderr.count("recovered") == 1


def test_of_32_workers_three_die_together_and_two_more_during_that_recovery():
    args = ["--data", save(make_table(3000)), "--rounds", 40, "--report", "run.json", "max_depth=3"]
    reference = train(*args)
    moments = " ".join(f"{task}:1:pread:1" for task in (0, 17))
    job = treering("train", *args, "--workers", 32, **kill_at(moments))
    job.wait_for(r"^\[1\]")
    for worker in [job.worker(task) for task in (0, 16, 17)]:
        worker.kill()
    job.finish()
    assert (Path("model.json").read_bytes(), job.stdout) == (reference.model, reference.stdout)
    assert report()["restarts"] == 5

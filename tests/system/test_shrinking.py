"""Training on with fewer workers, and with more again."""

import signal
from pathlib import Path

import pytest
from harness import (
    BUILD,
    kill_at,
    make_table,
    refusal,
    report,
    save,
    saved_rounds,
    start_by_hand,
    train,
    treering,
    wait_until,
    with_late_rows_changed,
)

SHRINKING = ["--max-restarts", 0, "--min-workers", 2]


def test_rank_0_is_never_replaced_and_the_job_still_prints_checkpoints_and_saves(long_job):
    args, reference = long_job
    job = treering("train", *args, "--workers", 4, *SHRINKING, "--checkpoint-dir", "saved")
    job.wait_for(r"^\[3\]")
    job.worker(0).kill()
    job.wait_for("going on with 3 workers(.|\n)*recovered")
    job.worker(2).kill()
    job.finish()
    assert (Path("model.json").read_bytes(), job.stdout) == (reference.model, reference.stdout)
    assert (report()["workers"], sum(report()["rows_by_rank"])) == (2, 20_000)
    assert saved_rounds()[-1][1] == 1000


@pytest.mark.parametrize("kind", ["table", "libsvm"])
def test_a_loss_at_any_moment_and_another_while_the_rows_are_shared_anew(kind):
    table = make_table(600, classes=2)
    args = ["--data", save(table[:500]), "--valid", save(table[500:], "valid.csv")]
    if kind == "libsvm":
        rows = zip(table.label, table["count"], table["size"], strict=True)
        Path("a.libsvm").write_text("".join(f"{y} {i}:{x}\n" for y, i, x in rows))
        args = ["--data", "a.libsvm"]
    args += ["--rounds", 3, "max_depth=2", "subsample=0.7", "eval_metric=auc"]
    reference = train(*args)
    losses = set()
    for nth in range(1, 330, 7):
        moments = f"0:0:send:{nth} 2:0:send:{nth + nth % 5 * 15}"
        switch = kill_at(moments)
        run = train(*args, "--workers", 4, *SHRINKING, **switch)
        assert (run.model, run.stdout) == (reference.model, reference.stdout), moments
        losses.add(run.stderr.count("going on with"))
    assert 2 in losses


def test_below_the_minimum_the_job_fails(long_job):
    job = treering("train", *long_job[0], "--workers", 3, *SHRINKING)
    job.wait_for(r"^\[3\]")
    for worker in [job.worker(0), job.worker(1)]:
        worker.kill()
    assert "no restarts left" in job.finish(status=1).stderr
    assert Path("model.json").read_text() == "an older model"


def test_a_worker_that_returns_takes_its_share_back_unless_its_rows_differ(long_job):
    args, reference = long_job
    options = ["--min-workers", 2, "--rejoin-timeout", 5]
    tracker, variables, workers = start_by_hand(args, *options, workers=3)
    Path("other.csv").write_text(with_late_rows_changed("train.csv"))
    workers[1].process.kill()
    tracker.wait_for("going on with 2 workers(.|\n)*recovered")

    # While a survivor is stopped, the job cannot end before the newcomer is in.
    def start_returner(count, *more):
        workers[2].process.suspend()
        returner = treering("train", *args, *more, DMLC_TASK_ID=1, **variables)
        tracker.wait_for(rf"(returns to take its share back(.|\n)*){{{count}}}")
        workers[2].process.resume()
        return returner

    assert "other rows" in start_returner(1, "--data", "other.csv").finish(status=2).stderr
    tracker.wait_for("was lost again")
    for process in (start_returner(2), workers[0], workers[2], tracker):
        process.finish()
    assert Path("model.json").read_bytes() == reference.model
    assert tracker.stdout.endswith(reference.stdout)
    assert report()["rows_by_rank"] == pytest.approx([6667] * 3, abs=50)


def test_a_lone_survivor_outlasts_returners_that_fail_at_any_moment():
    args = ["--data", save(make_table(20_000)), "max_depth=2", "--rounds"]
    options = ["--min-workers", 1, "--rejoin-timeout", 3]
    tracker, variables, workers = start_by_hand([*args, 10**6], *options)
    workers[1].process.kill()
    tracker.wait_for("going on with 1 worker")

    def returner(*more, **switch):
        return treering("train", *args, 10**6, *more, DMLC_TASK_ID=1, **variables, **switch)

    # The survivor keeps its rows, so it does not miss the file.
    wait_until(lambda: "recovered" in tracker.stderr.partition("going on with 1 worker")[2])
    seen = tracker.stderr.count("recovered")
    Path("train.csv").rename("moved.csv")
    assert "cannot open" in returner().finish(status=2).stderr
    wait_until(lambda: tracker.stderr.count("recovered") > seen)
    Path("moved.csv").rename("train.csv")
    for nth in range(9, 66, 2):  # it takes eight to join
        seen = tracker.stderr.count("recovered")
        kill = kill_at(f"1:0:send:{nth}")
        returner(DMLC_NUM_ATTEMPT=0, **kill).finish(status=-signal.SIGKILL)
        wait_until(lambda seen=seen: tracker.stderr.count("recovered") > seen)
        if "waiting up to" in tracker.stderr.split("returns to")[-1]:
            break  # it got through start-up
    rounds = len(tracker.scores("train-rmse")) + 5
    tracker.wait_for(rf"^\[{rounds}\]")
    workers[0].process.kill()
    assert tracker.scores("train-rmse")[:rounds] == train(*args, rounds).scores("train-rmse")


def test_data_that_changes_under_the_survivors_is_an_error(long_job):
    job = treering("train", *long_job[0], "--workers", 3, *SHRINKING)
    job.wait_for(r"^\[3\]")
    job.worker(1).suspend()
    Path("train.csv").write_text(Path("train.csv").read_text().replace("town 11", "town 12"))
    job.worker(1).kill()
    assert "train.csv has other rows" in job.finish(status=2).stderr


def test_a_program_that_cannot_shrink_is_refused_unless_the_minimum_is_all_workers():
    drill = ["--", BUILD / "treering-drill"]
    stderr = treering("run", "-np", 3, *SHRINKING, *drill).finish(status=2).stderr
    assert "cannot go on with fewer workers" in stderr
    treering("run", "-np", 2, *SHRINKING, *drill).finish()


def test_a_minimum_that_cannot_hold_is_refused():
    args = ["train", "--data", "a.csv", "--workers", 2, "--min-workers"]
    assert "only 2 workers" in refusal(*args, 3)
    assert "--no-split" in refusal(*args, 1, "--no-split")

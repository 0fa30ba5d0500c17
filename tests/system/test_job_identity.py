"""A job knows its command, its files and its rounds, whichever workers come and go."""

from pathlib import Path

import pytest
from harness import (
    kill_together,
    make_table,
    refusal,
    report,
    save,
    start_by_hand,
    start_tracker,
    train,
    treering,
    with_late_rows_changed,
)


def test_workers_of_two_jobs_do_not_train_on_a_shard_of_each():
    tracker, variables = start_tracker(2)
    workers = []
    for task, job in enumerate("ab"):
        args = ["--data", save(make_table(100, seed=task), f"{job}.csv"), "--model", f"{job}.json"]
        workers.append(treering("train", *args, "--no-split", DMLC_TASK_ID=task, **variables))
    for process in (*workers, tracker):
        assert "has --model=b.json" in process.finish(status=2).stderr
    assert not list(Path().glob("*.json"))


def test_strays_displace_nobody():
    args = ["train", "--no-split", "--rounds", 10**6, "max_depth=1", "--data"]
    shards = [save(make_table(200, seed=task), f"{task}.csv") for task in range(3)]
    tracker, variables = start_tracker(2)
    workers = [
        treering(*args, shards[task], f"nthread={task + 1}", DMLC_TASK_ID=task, **variables)
        for task in range(2)
    ]
    tracker.wait_for(r"^\[3\]")
    workers[1].process.suspend()  # so that the job takes no CPU time
    variables["DMLC_TASK_ID"] = 0
    assert "has --model=b.json" in refusal(*args, shards[0], "--model", "b.json", **variables)
    assert "is alive" in refusal(*args, shards[2], **variables)
    assert workers[0].process.poll() is None
    assert "was lost" not in tracker.stderr


def under_way(*args):
    job = treering("train", *args, "--workers", 2)
    job.wait_for(r"^\[50\]")
    return job


def test_a_job_whose_workers_all_died_goes_on_from_the_launchers_rounds(long_job):
    args, reference = long_job
    job = under_way(*args)
    kill_together([job.worker(task) for task in range(2)])
    assert int(job.finish().wait_for(r"going on from round (\d+)")[1]) > 50
    assert (Path("model.json").read_bytes(), job.stdout) == (reference.model, reference.stdout)
    assert report()["ranks"][0]["rounds"] < 950


def test_a_restarted_tracker_is_given_the_rounds_again(long_job):
    args = [*long_job[0], "--rounds", 10**6]
    tracker, variables, workers = start_by_hand(args)
    tracker.wait_for(r"^\[50\]")
    tracker.process.kill()
    tracker.process.wait()
    tracker, _ = start_tracker(2, "--port", variables["DMLC_TRACKER_PORT"])
    seen = int(tracker.wait_for(r"^\[(\d+)\]")[1])
    tracker.wait_for(rf"^\[{seen + 200}\]")
    kill_together([worker.process for worker in workers])
    for task in range(2):
        treering("train", *args, DMLC_TASK_ID=task, **variables)
    assert int(tracker.wait_for(r"going on from round (\d+)")[1]) > seen


@pytest.mark.parametrize("change", ["shorter", "same size", "gone"])
def test_changed_rows_are_refused_by_name_though_all_workers_died(long_job, change):
    job = under_way(*long_job[0])
    workers = [job.worker(task) for task in range(2)]
    workers[0].suspend()
    text = with_late_rows_changed("train.csv")
    Path("train.csv").unlink()
    if change != "gone":
        Path("train.csv").write_text(
            text if change == "same size" else text[: text.index("\n", 999)]
        )
    kill_together(workers)
    assert "train.csv" in job.finish(status=2).stderr.split("error: ")[-1]
    assert Path("model.json").read_text() == "an older model"


@pytest.mark.parametrize("lost", [[1], [0, 1]], ids=["one", "all"])
def test_a_file_that_arrives_later_is_no_part_of_the_job(lost):
    save(make_table(20_000), "parts/b.csv")
    args = ["--data", "parts", "--rounds", 1000]
    expected = train(*args).model
    job = under_way(*args, "--model", "two.json")
    workers = [job.worker(task) for task in lost]
    workers[0].suspend()
    save(make_table(500, seed=1), "parts/a.csv")
    kill_together(workers)
    job.finish()
    assert Path("two.json").read_bytes() == expected

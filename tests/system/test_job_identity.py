"""A job knows its command, its files and its rounds, whichever workers come and go."""

from pathlib import Path

from harness import make_table, refusal, save, start_tracker, treering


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

"""Rows move off a worker that is paused most of the time, and the model keeps its bytes.

Each job has far more rounds than it needs, so that a move always pays. It is then stopped, and the
rounds that it saved are compared with those of one worker.
"""

import re
import signal
from pathlib import Path

import numpy as np
import pytest
from chaos.pauses import running_a_fifth_of_the_time
from harness import (
    BUILD,
    Process,
    make_table,
    refusal,
    report,
    save,
    train,
    treering,
    with_late_rows_changed,
)

ASIDE = r"moved [\d,]+ rows before round (\d+): rank {} on .* is set aside"
TABLE = ["--data", "train.csv", "--valid", "valid.csv", "subsample=0.8", "max_depth=4"]


@pytest.fixture
def table():
    save(make_table(20_000))
    save(make_table(3000, seed=1), "valid.csv")
    return TABLE


def endless(args, *options, workers=2, command=(BUILD / "treering",), **variables):
    words = ["train", *args, "--rounds", 10**6, "--workers", workers, "--checkpoint-dir", "saved"]
    job = Process(*command, *words, *options, **variables)
    job.wait_for(r"^\[0\]")
    return job


def wait_for_rounds_after(job, pattern):
    last = int(job.wait_for(pattern)[1]) + 5
    job.wait_for(rf"^\[{last}\]")
    return last


def assert_same_rounds(job, args, rounds):
    job.process.send_signal(signal.SIGTERM)
    job.process.wait()
    alone = train(*args, "--rounds", rounds)
    assert job.stdout.startswith(alone.stdout)
    resumed = train(*args, "--rounds", rounds, "--checkpoint-dir", "saved")
    assert (resumed.stdout, resumed.model) == ("", alone.model)


def ranking_rows():
    rows = make_table(20_000, classes=4)
    rows["query"] = np.sort(np.random.default_rng(0).integers(0, 900, len(rows)))
    for part in range(3):
        save(rows[part * 7000 : (part + 1) * 7000], f"parts/{part}.csv.gz")
    return ["--data", "parts", "--group", "query", "objective=rank:ndcg", "max_depth=4"]


def sparse_rows():
    rng = np.random.default_rng(0)
    with Path("rows.svm").open("w") as file:
        for _ in range(20_000):
            features = [0, *np.unique(rng.integers(1, 300, 6))]
            cells = " ".join(f"{feature}:{rng.integers(1, 50)}" for feature in features)
            print(int(features[1] % 3 + rng.random() > 1.5), cells, file=file)
    return ["--data", "rows.svm", "objective=binary:logistic", "eval_metric=auc", "max_depth=4"]


def start_model():
    save(make_table(20_000, classes=3))
    args = ["--data", "train.csv", "--weight", "count", "objective=multi:softprob", "num_class=3"]
    train(*args, "--rounds", 3, "--model", "model.json")
    Path("model.json").rename("start.json")
    return [*args, "--init-model", "start.json", "max_depth=3"]


@pytest.mark.parametrize("make_args", [ranking_rows, sparse_rows, start_model])
def test_any_kind_of_rows_moves(make_args):
    args = make_args()
    job = treering("train", *args, "--rounds", 10**6, "--workers", 3, "--checkpoint-dir", "saved")
    job.wait_for(r"^\[\d+\]")
    with running_a_fifth_of_the_time(job.worker(1)):
        rounds = wait_for_rounds_after(job, ASIDE.format(1))
    assert_same_rounds(job, args, rounds - 3)


def test_rank_0_goes_on_showing_and_saving_rounds_while_it_is_set_aside(table):
    job = endless(table)
    with running_a_fifth_of_the_time(job.worker(0)):
        rounds = wait_for_rounds_after(job, ASIDE.format(0))
    assert_same_rounds(job, table, rounds)


@pytest.mark.parametrize("lost", [0, 1], ids=["a taker", "the one set aside"])
def test_a_replacement_takes_the_rows_that_its_predecessor_had_come_to_hold(table, lost):
    job = endless(table, workers=3)
    with running_a_fifth_of_the_time(job.worker(1)):
        job.wait_for(ASIDE.format(1))
        job.worker(lost).kill()
        rounds = wait_for_rounds_after(job, r"going on from round (\d+)")
    assert_same_rounds(job, table, rounds)


def test_a_job_shrinks_after_rows_have_moved(table):
    job = endless(table, "--min-workers", 1, "--max-restarts", 0, workers=3)
    with running_a_fifth_of_the_time(job.worker(1)):
        job.wait_for(ASIDE.format(1))
    job.worker(2).kill()
    assert_same_rounds(job, table, wait_for_rounds_after(job, r"going on from round (\d+)"))


def test_rows_that_have_changed_do_not_move_and_the_job_goes_on(table):
    job = endless(table)
    original = Path("train.csv").read_text()
    changed = with_late_rows_changed("train.csv")
    with Path("train.csv").open("r+") as file:
        file.write(changed)
    with running_a_fifth_of_the_time(job.worker(1)):
        job.wait_for("the rows stay where they are.*train.csv has other rows")
    rounds = len(job.stdout.splitlines()) + 5
    job.wait_for(rf"^\[{rounds}\]")
    Path("train.csv").write_text(original)
    assert "moved" not in job.stderr
    assert_same_rounds(job, table, rounds)


@pytest.mark.parametrize("name", ["run.json", "run.html"])
def test_the_summary_and_the_report_show_a_move(table, name):
    args = [*table, "--rounds", 10**6, "--early-stopping", 1500, "--report", name]
    expected = train(*args).model
    job = treering("train", *args, "--workers", 2)
    job.wait_for(r"^\[0\]")
    with running_a_fifth_of_the_time(job.worker(1)):
        job.finish()
    assert Path("model.json").read_bytes() == expected
    assert re.search(r"moves of rows: \d+\n    at [\d.]+ s, moved", job.stderr)
    if name == "run.html":
        assert "0 (set aside)" in Path(name).read_text()
        return
    assert report()["rows_by_rank"] == [20_000, 0]
    assert [rank["set_aside"] for rank in report()["ranks"]] == [False, True]
    assert "is set aside" in report()["moves"][-1]["cause"]


@pytest.mark.cuda
def test_gpus_go_on_over_nccl_without_a_cpu_that_was_set_aside():
    args = ["--data", save(make_table(600)), "max_depth=2"]
    job = endless(
        args,
        "--gpus-per-worker",
        "1,0,1",
        workers=3,
        command=[BUILD / "treering-simulated"],
        TREERING_SIMULATED_GPUS=2,
    )
    with running_a_fifth_of_the_time(job.worker(1)):
        rounds = wait_for_rounds_after(job, ASIDE.format(1))
    assert_same_rounds(job, args, rounds)


def test_it_can_be_switched_off(table):
    args = ["train", *table, "--workers", 2, "--rounds", 10**6]
    assert "must be on or off" in refusal(*args, TREERING_BALANCE="never")
    job = treering(*args, TREERING_BALANCE="off")
    job.wait_for(r"^\[0\]")
    with running_a_fifth_of_the_time(job.worker(1)):
        job.wait_for(rf"^\[{len(job.stdout.splitlines()) + 1000}\]")
    assert "moved" not in job.stderr

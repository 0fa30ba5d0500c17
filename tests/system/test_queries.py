"""Queries in files: never cut, and the same model however they are shared out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import (
    kill_at,
    refusal,
    report,
    save,
    start_tracker,
    train,
    treering,
)

RANK = ["--rounds", 3, "objective=rank:ndcg", "max_depth=3", "min_child_weight=0", "subsample=0.8"]
SIZES = {
    "short": [1, 7, 3, 12, 2, 1, 1, 9, 20, 5] * 4,
    "longer-than-a-shard": [3, 150, 4, 2, 60, 1],
    "one": [40],
}


def ranked(sizes):
    rng = np.random.default_rng(len(sizes))
    x = rng.integers(1, 30, (sum(sizes), 2))
    query = np.repeat(rng.permutation(len(sizes)), sizes)
    label = (x[:, 0] + rng.integers(0, 20, len(x))) // 15
    return pd.DataFrame({"label": label, "query": query, "a": x[:, 0], "b": x[:, 1]})


def as_libsvm(table, path="train.txt", line="{} qid:{} 0:{} 1:{}\n"):
    Path(path).write_text("".join(line.format(*row) for row in table.to_numpy()))
    return path


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_any_workers_and_either_format(sizes):
    table = ranked(sizes)
    sparse = ["--data", as_libsvm(table), "--valid", as_libsvm(table[:30], "valid.txt")]
    table["query"] = [f"what is {i}, really" for i in table["query"]]
    dense = ["--data", save(table, header=False), "--group", 1]
    dense += ["--valid", save(table[:30], "valid.csv", header=False)]
    reference = train(*sparse, *RANK)
    for workers in range(1, 6):
        for data in (sparse, dense):
            run = train(*data, *RANK, "--workers", workers, "--report", "run.json")
            assert (run.model, run.stdout) == (reference.model, reference.stdout)
            assert set(np.cumsum(report()["rows_by_rank"])) <= {0, *np.cumsum(sizes)}
            if len(sizes) > 20:
                assert min(report()["rows_by_rank"]) > 0


def test_the_metric_is_over_the_queries_of_the_file():
    table = ranked(SIZES["short"]).assign(label=lambda rows: rows.label % 2)
    # With no trees to speak of, each query's top row is the one with the highest margin.
    table["margin"] = np.random.default_rng(0).permutation(len(table))
    options = ["--group", "query", "--base-margin", "margin", "--rounds", 1, "--workers", 3]
    job = train("--data", save(table), *options, "eta=0", "eval_metric=ndcg@1-")
    expected = table.label[table.groupby("query").margin.idxmax()].mean()
    assert job.scores("train-ndcg@1-") == [pytest.approx(expected, abs=1e-5)]


def test_queries_go_on_through_files_headers_and_spellings():
    table = ranked([30, 30, 30, 30])
    reference = train("--data", save(table), "--group", "query", *RANK)
    save(table[:20], "parts/0.csv")
    save(table[:0], "parts/1.csv")
    save(table[20:60].astype({"query": float}).iloc[:, ::-1], "parts/2.csv")
    save(table[60:100], "parts/3.csv", header=False, encoding="utf-8-sig")
    save(table[100:], "parts/4.csv", lineterminator="\r\n\r\n")
    for workers in range(2, 6):
        run = train("--data", "parts", "--group", "query", *RANK, "--workers", workers)
        assert run.model == reference.model


def test_a_query_goes_on_through_chunks():
    table = ranked([10, 300, 10])
    reference = train("--data", as_libsvm(table), *RANK)
    padded = as_libsvm(table, line="# qid:x\n{} qid:00{} 0:{} 1:{} #" + "-" * 20_000 + "\n")
    for workers in (1, 3):
        assert train("--data", padded, *RANK, "--workers", workers).model == reference.model


def test_workers_are_lost_and_replaced_or_not():
    args = ["--data", as_libsvm(ranked(SIZES["longer-than-a-shard"] * 2)), *RANK]
    reference = train(*args)
    for options, sign in [
        ([], "recovered"),
        (["--max-restarts", 0, "--min-workers", 2], "on with"),
    ]:
        log = ""
        for nth in range(10, 200, 27):
            moments = f"0:0:send:{nth} 2:0:send:{nth + 40}"
            switch = kill_at(moments)
            run = train(*args, "--workers", 4, *options, **switch)
            assert (run.model, run.stdout) == (reference.model, reference.stdout), moments
            log += run.stderr
        assert sign in log


def test_ids_that_nothing_needs_change_nothing():
    table = ranked(SIZES["short"]).sample(frac=1, random_state=0)
    plain = train("--data", as_libsvm(table, line="{0} 0:{2} 1:{3}\n"), "--rounds", 2)
    assert train("--data", as_libsvm(table), "--rounds", 2, "--workers", 3).model == plain.model
    assert "further up" in refusal("train", "--data", "train.txt", "--group", "qid")


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_an_id_that_comes_back(workers):
    table = ranked([10] * 10)
    table.loc[70:79, "query"] = table["query"][10]
    table.loc[90:, "query"] = table["query"][50]
    named = f"line 71: the query '{table['query'][10]}' has rows further up too"
    message = refusal("train", "--data", as_libsvm(table), *RANK, "--workers", workers)
    assert message.count(named) == 1


def test_shards_made_by_hand_must_not_share_a_query():
    table = ranked([10] * 6)
    reference = train("--data", as_libsvm(table), *RANK)

    def run(edge, status):
        tracker, variables = start_tracker(2)
        for task, part in enumerate([table[:edge], table[edge:]]):
            path = as_libsvm(part, f"{task}.txt")
            treering("train", "--data", path, "--no-split", *RANK, DMLC_TASK_ID=task, **variables)
        return tracker.finish(status)

    assert run(20, 0).stdout.endswith(reference.stdout)
    assert "1.txt, line 1: the query" in run(25, 2).stderr


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("label,x\n1,2\n", [], "ranking needs queries"),
        ("1 0:1\n0 0:2\n", [], "line 1, column 1: the row has no query"),
        ("1 qid:1 0:1\n0 0:2\n", [], "line 2, column 1: the row has no query"),
        ("1 qid:1 0:1\n1 qid:1 0:1\n1 qid:1 qid:2 0:1\n", [], "line 3, column 9: a row must have"),
        ("label,q,x\n1,a,2\n0,,3\n", ["--group", "q"], "line 3, column 2 ('q'): the query is"),
        ("label,q,x\n1,a,2\n", ["--group", "k"], "no such column"),
        ("label,q,x\n1,a,2\n", ["--group", "q", "--valid", "valid.csv"], "lacks the column 'q'"),
        (
            "label,q,w,x\n1,a,1,2\n0,b,2,3\n1,b,3,3\n",
            ["--group", "q", "--weight", "w"],
            "line 3: the query 'b' has rows with the weights 2 and 3",
        ),
    ],
)
def test_wrong_queries(text, options, named):
    Path("data.txt").write_text(text)
    Path("valid.csv").write_text("label,x\n1,2\n")
    assert named in refusal("train", "--data", "data.txt", *RANK, "--workers", 2, *options)


def test_a_checkpoint_knows_its_queries():
    table = ranked([10] * 6)
    args = ["--data", as_libsvm(table), *RANK, "--checkpoint-dir", "saved", "--report", "run.json"]
    train(*args)
    train(*args, "--rounds", 4, "--workers", 3)
    assert report()["resumed_from"] == 3
    table.loc[10, "query"] = table["query"][0]
    as_libsvm(table)
    assert "is from another run" in refusal("train", *args)

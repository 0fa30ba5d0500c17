"""Training on from a saved model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xgboost
from harness import (
    TREERING,
    kill_at,
    make_table,
    predict,
    refusal,
    report,
    save,
    train,
    treering,
)

TABLE = make_table(400)
SAMPLING = ["subsample=0.7", "colsample_bynode=0.8", "seed=5", "max_depth=3"]
START = ["--init-model", "start.json"]


def first(*args, rounds=2):
    job = train(*args, "--rounds", rounds)
    shutil.copy("model.json", "start.json")
    return job


def classes():
    table = make_table(400, classes=3)
    return save(table.assign(label=table.label.map({0: "low", 1: "mid", 2: "high"})))


def ranking():
    rows = enumerate(zip(make_table(400, classes=3).label, TABLE["size"], strict=True))
    Path("a.txt").write_text("".join(f"{y} qid:{i // 9} {i % 2}:{x}\n" for i, (y, x) in rows))
    return "a.txt"


@pytest.mark.parametrize(
    ("make_data", "inherited"),
    [
        (classes, ["objective=multi:softprob", "num_parallel_tree=2"]),
        (ranking, ["objective=rank:ndcg", "lambdarank_pair_method=mean"]),
        (lambda: save(TABLE), ["objective=reg:quantileerror", "quantile_alpha=[0.2,0.7]"]),
    ],
    ids=["classes", "ranking", "quantiles"],
)
def test_it_equals_uninterrupted_training(make_data, inherited):
    args = ["--data", make_data(), *SAMPLING]
    whole = train(*args, *inherited, "--rounds", 5)
    begun = first(*args, *inherited)
    for workers in range(1, 6):
        run = train(*args, *START, "--rounds", 3, "--workers", workers, "--report", "run.json")
        assert (run.model, begun.stdout + run.stdout) == (whole.model, whole.stdout)
    assert (report()["first_round"], report()["rounds"]) == (2, 3)


def test_columns_go_by_name_and_categories_keep_their_codes():
    first("--data", save(TABLE[TABLE.colour != "blue"]))
    before = predict(save(TABLE[TABLE.colour != "blue"], "old.csv"))
    later = TABLE[TABLE.colour != "green"]
    later = later.assign(label=later.label + 9 * (later.colour == "blue"))
    reference = train("--data", save(later), *START, "--rounds", 20)
    run = train("--data", save(later.iloc[:, ::-1]), *START, "--rounds", 20, "--workers", 3)
    assert run.model == reference.model
    np.testing.assert_array_equal(predict("old.csv", "--rounds", 2), before)
    assert np.abs(predict("train.csv") - later.label).mean() < 0.3
    categories = json.loads(run.model)["learner"]["gradient_booster"]["model"]["cats"]["enc"][3]
    assert bytes(categories["values"]) == b"greenredblue"


def test_the_data_need_not_have_every_class():
    first("--data", classes(), "objective=multi:softmax")
    lines = Path("train.csv").read_text().splitlines(keepends=True)
    Path("mid.csv").write_text("".join(line for line in lines if line.endswith(("mid\n", "l\n"))))
    train("--data", "mid.csv", *START, "--rounds", 20)
    command = ["predict", "--model", "model.json", "--data", "mid.csv", "--class"]
    assert set(treering(*command).finish().stdout.split()) == {"mid"}
    Path("other.csv").write_text("".join(lines).replace("mid", "odd"))
    assert "the label 'odd' is none of" in refusal("train", "--data", "other.csv", *START)


def test_xgboosts_model_with_categories_that_have_no_names():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 6, (300, 2))
    y = np.array([3, 0, 5, 1, 9, 2])[x[:, 0]] + x[:, 1]
    data = xgboost.DMatrix(x, y, feature_types=["c", "q"], enable_categorical=True)
    xgboost.train({"max_depth": 2}, data, 2).save_model("start.ubj")
    np.savetxt("train.csv", np.column_stack([y, x]), "%d", ",")
    Path("train.txt").write_text(
        "".join(f"{a} 0:{b} 1:{c}\n" for a, (b, c) in zip(y, x, strict=True))
    )
    args = ["--init-model", "start.ubj", "--rounds", 30, "--workers", 2]
    assert train("--data", "train.txt", *args).model == train("--data", "train.csv", *args).model
    theirs = xgboost.Booster(model_file="model.json").predict(data)
    np.testing.assert_allclose(theirs, y, atol=0.1)
    np.testing.assert_allclose(predict("train.csv", "--label", 0), theirs, atol=1e-5)
    np.testing.assert_allclose(predict("train.txt"), theirs, atol=1e-5)
    for text in ["1,2,3\n1,2.5,3\n", "1 0:-1\n", "1,2,3\n1,1e9,3\n"]:
        Path("bad").write_text(text)
        assert "is not a category's code" in refusal("train", "--data", "bad", *args)


@pytest.mark.parametrize(
    ("table", "options", "named"),
    [
        (TABLE.assign(more=1), [], "a column 'more' that the model lacks"),
        (TABLE.drop(columns="count"), [], "the model has the feature 'count'"),
        (TABLE, ["--ignore", "count"], "the model has the feature 'count'"),
        (TABLE.assign(count="many"), [], "line 2, column 2 ('count'): 'many'"),
        (TABLE, ["--categorical", "count"], "the model has numbers there"),
        (TABLE, ["--init-model", "absent.json"], "absent.json"),
        (TABLE, ["--report", "start.json"], "would overwrite"),
        (TABLE.assign(label=1), ["objective=count:poisson"], "cannot go on with"),
    ],
)
def test_data_that_does_not_suit_the_model(table, options, named):
    first("--data", save(TABLE))
    assert named in refusal("train", "--data", save(table), *START, "--workers", 2, *options)


def test_libsvm_may_be_narrower_than_the_model_but_not_wider():
    Path("a.txt").write_text("1 0:1\n0 4:1\n")
    first("--data", "a.txt")
    Path("a.txt").write_text("1 0:1\n0 1:1\n")
    train("--data", "a.txt", *START, "--report", "run.json")
    assert report()["features"] == 5
    Path("a.txt").write_text("1 0:1\n0 5:1\n")
    assert "has the index 5, but the model has only 5" in refusal(
        "train", "--data", "a.txt", *START
    )


def test_the_best_round_counts_from_the_start_of_the_model():
    first("--data", save(TABLE), rounds=7)
    args = ["--valid", save(make_table(100, seed=1), "valid.csv"), "--early-stopping", 2]
    job = train("--data", "train.csv", *START, *args, "--report", "run.json")
    best = 7 + int(np.argmin(job.scores("valid-rmse")))
    assert report()["best_iteration"] == best
    assert f"was best in round {best}," in job.stderr


def test_workers_must_have_the_same_model():
    first("--data", save(TABLE))
    Path("start.json").rename("0.json")
    first("--data", "train.csv", "eta=0.1")
    Path("start.json").rename("1.json")
    script = '"$0" train --data train.csv --init-model $DMLC_TASK_ID.json'
    assert "the same model" in refusal("run", "-np", 2, "--", "sh", "-c", script, TREERING)


def test_a_checkpoint_belongs_to_the_model_that_it_started_from():
    args = ["--data", save(TABLE), *SAMPLING, "--report", "run.json"]
    whole = train(*args, "--rounds", 7, "--checkpoint-dir", "plain")
    first(*args)
    train(*args, *START, "--rounds", 3, "--checkpoint-dir", "saved")
    run = train(*args, *START, "--rounds", 5, "--checkpoint-dir", "saved", "--workers", 2)
    assert (run.model, report()["resumed_from"]) == (whole.model, 3)
    assert run.stdout.splitlines() == whole.stdout.splitlines()[5:]
    for wrong in [
        [*START, "--checkpoint-dir", "plain"],
        ["--checkpoint-dir", "saved"],
        ["--init-model", "model.json", "--checkpoint-dir", "saved"],
    ]:
        assert "is from another run" in refusal("train", *args, *wrong)


@pytest.mark.parametrize(
    "launcher",
    [
        ["train", "--workers", 1],
        ["train", "--workers", 3],
        ["run", "-np", 3, "--", TREERING, "train"],
    ],
    ids=["alone", "workers", "run"],
)
def test_a_kill_before_or_after_the_model_takes_the_old_ones_place(launcher):
    args = ["--data", save(TABLE), *SAMPLING]
    whole = train(*args, "--rounds", 5)
    begun = first(*args)
    # The second fsync is the folder's, after the rename.
    for moment in ["0:0:pread:3", "0:0:fsync:1", "0:0:fsync:2"]:
        shutil.copy("start.json", "model.json")
        switch = kill_at(moment)
        job = treering(*launcher, *args, "--init-model", "model.json", "--rounds", 3, **switch)
        assert "restart" in job.finish().stderr
        assert Path("model.json").read_bytes() == whole.model, moment
        assert begun.stdout + job.stdout == whole.stdout

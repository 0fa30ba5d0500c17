"""Options, outputs and errors of the command."""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import (
    DMLC_SUBMIT,
    ROOT,
    TREERING,
    Process,
    make_table,
    predict,
    refusal,
    report,
    save,
    train,
    treering,
)


def test_round_lines_and_the_report():
    job = train(
        "--data",
        save(make_table(500)),
        "--valid",
        "train.csv",
        "--rounds",
        9,
        "--rounds",
        4,
        "--workers",
        2,
        "--report",
        "run.json",
        "eta=1",
        "learning_rate=0.5",
    )
    line = r"\[{}\]\ttrain-rmse:\d\.\d{{5}}\tvalid-rmse:\d\.\d{{5}}\n"
    assert re.fullmatch("".join(line.format(i) for i in range(4)), job.stdout)
    expected = {
        "rounds": 4,
        "rows": 500,
        "features": 5,
        "workers": 2,
        "restarts": 0,
        "resumed_from": 0,
        "gpus": [0, 0],
        "transport": "shm",
        "model_sha256": hashlib.sha256(job.model).hexdigest(),
    }
    assert {name: report()[name] for name in expected} == expected
    assert report()["seconds"] > 0
    assert report()["parameters"]["eta"] == "0.5"
    assert report()["metrics"]["valid-rmse"] == pytest.approx(job.scores("valid-rmse"), abs=1e-5)


def test_text_labels_are_numbered_in_byte_order_and_come_back_by_name():
    table = make_table(600, classes=3)
    names = np.array(["b", "Z, quoted", "a"])
    train("--data", save(table.assign(label=names[table.label])), "objective=multi:softprob")
    treering(
        "predict", "--model", "model.json", "--data", "train.csv", "--class", "--output", "out"
    ).finish()
    printed = np.array(['"Z, quoted"', "a", "b"])
    assert Path("out").read_text().splitlines() == list(
        printed[predict("train.csv").argmax(axis=1)]
    )
    assert (predict("train.csv").argmax(axis=1) == np.array([2, 0, 1])[table.label]).mean() > 0.95


def test_names_stay_text_in_dumps():
    table = make_table(500)[["label", "colour"]].rename(columns={"colour": 'a"]\\b'})
    train("--data", save(table), "--rounds", 1, "max_depth=1")

    def dump(*options):
        return treering("dump", "--model", "model.json", *options).finish().stdout

    assert re.fullmatch(
        r'booster\[0\]:\n0:\[a"\]\\b:\{red\}\] yes=2,no=1,missing=1,gain=\S+,cover=500\n'
        r"(\t\d:leaf=\S+\n){2}",
        dump("--stats"),
    )
    (root,) = json.loads(dump("--format", "json"))
    assert (root["split"], root["split_condition"]) == ('a"]\\b', ["red"])
    assert r'0 [ label="a\"]\\b:{red}" ]' in dump("--format", "dot")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["max_dept=3"], "did you mean max_depth"),
        (["objective=binary:logistc"], "did you mean binary:logistic"),
        (["eval_metric=rsme"], "did you mean rmse"),
        (["n_estimators=3"], "pass --rounds to train"),
        (["eta=fast"], "eta is 'fast'"),
        (["eta=nan"], "eta is 'nan'"),
        (["subsample=0"], "subsample"),
        (["objective=rank:ndcg"], "ranking needs queries"),
        (["monotone_constraints=(2,0)"], "monotone_constraints"),
        (["scale_pos_weight=-3"], "scale_pos_weight"),
        (["eval_metric=merror"], "is not supported for reg:squarederror"),
        (["--rounds", "-1"], "--rounds"),
        (["--workers", "0"], "--workers"),
        (["--timeout", "5"], "needs --workers"),
        (["--workers", "2", "--no-split"], "every row 2 times"),
        (["--early-stopping", "3"], "--valid"),
        (["--nonsense"], "--nonsense"),
        (["second.csv"], "put a glob in quotes"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--model", "no/folder.json", "--workers", "2"], "the folder no does not exist"),
        (["--model", "train.csv"], "would overwrite"),
        (["--data", "*.csv", "--model", "./new.csv"], "become part of *.csv"),
        (["--data", "."], "become part of ."),
        (["--report", "model.json"], "would overwrite"),
    ],
)
def test_a_wrong_command_is_refused_before_training(words, named):
    job = treering("train", "--data", save(make_table(50)), *words).finish(status=2)
    assert named in job.stderr
    assert job.stdout == ""


@pytest.mark.parametrize("output", ["train.csv", "model.json"])
def test_predictions_do_not_overwrite_their_inputs(output):
    train("--data", save(make_table(50)), "--rounds", 1)
    command = ["predict", "--model", "model.json", "--data", "train.csv", "--output", output]
    assert "would overwrite" in refusal(*command)


def test_a_full_disk_is_an_error():
    job = treering("train", "--data", save(make_table(50)), "--model", "/dev/full", "--workers", 2)
    assert "cannot write /dev/full: No space left" in job.finish(status=1).stderr


def test_a_damaged_model_is_refused():
    text = train("--data", save(make_table(500)), "--rounds", 2).model.decode()
    damaged = [text[: len(text) // 2], "[" * 1_000_000, "{}", "[]"]
    for key, value in [
        ("left_children", 0),
        ("right_children", 10**6),
        ("split_indices", 5),
        ("categories_sizes", 10**6),
    ]:
        model = json.loads(text)
        model["learner"]["gradient_booster"]["model"]["trees"][0][key][0] = value
        damaged.append(json.dumps(model))
    for text in damaged:
        Path("model.json").write_text(text)
        assert "cannot use the model model.json" in refusal("dump", "--model", "model.json")


@pytest.mark.parametrize(
    "command", ["train", "predict", "dump", "run", "tracker", "status", "doctor", "bench"]
)
def test_help_has_an_example_and_the_manual_has_each_option(command):
    text = treering(command, "--help").finish().stdout
    assert "Example" in text
    manual = (ROOT / "docs" / "usage.md").read_text()
    assert [option for option in re.findall(r"--[a-z-]+", text) if option not in manual] == []


@pytest.mark.parametrize("command", [[TREERING], [sys.executable, DMLC_SUBMIT]], ids=len)
def test_a_programs_own_help_has_an_example(command):
    assert "example" in Process(*command, "--help").finish().stdout.lower()

"""What a release has offered or stored keeps working.

The stored files are never made anew: they stand for those that users have.
"""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import public_names
import pytest
import stored_rows
import treering
import xgboost
from harness import ROOT, STORED, predict, report, save, stored_job, train

FORMATS = sorted(path.stem for path in STORED.glob("format-*.json"))
FIRST_RELEASE = STORED / "first-release"


def test_the_public_names_are_the_listed_ones():
    present, promised = public_names.present(), set(public_names.promised())
    assert sorted(promised - present) == [], "programs may rely on these"
    shown = public_names.shown_in_manual(present)
    assert sorted(promised - shown) == [], "the manual no longer shows these"
    assert sorted(shown - promised) == [], "run tests/system/public_names.py to list these"


def test_each_format_has_its_files():
    source = (ROOT / "src/train/checkpoints/segment.cc").read_text()
    latest = int(re.search(r"kFormat = (\d+)", source)[1])
    assert set(FORMATS) == {f"format-{number + 1}" for number in range(latest)}


def place_checkpoint(name):
    if name == "format-1":
        Path("saved").mkdir()
        shutil.copy(STORED / "format-1.checkpoint", "saved/round-000003.checkpoint")
    else:
        shutil.copytree(STORED / name, "saved")


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_checkpoint_gives_its_model_and_is_trained_on(name):
    place_checkpoint(name)
    assert train(*stored_job(), "--rounds", 3).model == (STORED / f"{name}.json").read_bytes()
    assert report()["resumed_from"] == 3
    train(*stored_job(), "--rounds", 5)
    assert report()["resumed_from"] == 3


def test_format_1_is_replaced_by_segments_and_a_torn_file_of_it_is_passed_over():
    place_checkpoint("format-1")
    Path("saved/round-000009.checkpoint").write_text("treering checkpoint\n" * 9)
    run = train(*stored_job(), "--rounds", 2, "--workers", 2)
    assert run.stderr.count("round-000009.checkpoint is torn") == 1
    # The round beyond those that were asked for is kept too.
    assert [file.name[:20] for file in Path("saved").iterdir()] == ["rounds-000000-000003"]
    for resumed in (3, 5):
        train(*stored_job(), "--rounds", 5)
        assert report()["resumed_from"] == resumed
        assert list(Path("saved").glob("round-*")) == []


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_model_predicts_as_xgboost_does_and_is_saved_whole(name):
    stored = STORED / f"{name}.json"
    args = [*stored_job()[:2], "--init-model", stored, "--rounds", 0]
    assert train(*args).model == stored.read_bytes()
    rows = pd.read_csv("train.csv").drop(columns="label").astype({"kind": "category"})
    theirs = xgboost.Booster(model_file=stored).inplace_predict(rows)
    assert predict("train.csv") == pytest.approx(theirs, rel=1e-6)


def stored_predictions(name):
    with np.load(FIRST_RELEASE / "predictions.npz") as predictions:
        return predictions[name]


@pytest.mark.parametrize("name", ["booster", "regressor", "classifier", "ranker"])
def test_a_stored_pickle_predicts_the_same_and_is_trained_on(name):
    model = pickle.loads((FIRST_RELEASE / f"{name}.pickle").read_bytes())
    x = stored_rows.FEATURES
    method = {"booster": "inplace_predict", "classifier": "predict_proba"}.get(name, "predict")
    for twin in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(getattr(twin, method)(x), stored_predictions(name))
    if name == "booster":
        data = treering.DMatrix(x, stored_rows.VALUES)
        model.update(data, 3)
        assert model.save_raw() == treering.train({"max_depth": 2, "eta": 0.5}, data, 4).save_raw()
        return
    y = stored_rows.CLASSES if name == "classifier" else stored_rows.VALUES % 4
    queries = {"qid": stored_rows.ROW // 10} if name == "ranker" else {}
    assert model.fit(x, y, xgb_model=model, **queries).get_booster().num_boosted_rounds() == 6


def test_categories_that_the_first_release_pickled_still_open():
    booster = pickle.loads((FIRST_RELEASE / "booster.pickle").read_bytes())
    pickled = pickle.dumps(booster.get_categories(), protocol=0)
    old = pickled.replace(b"treering._data._model_categories", b"treering._model_categories")
    assert old != pickled
    assert list(pickle.loads(old)) == ["float", "c"]


def test_a_model_that_does_not_mark_its_times_still_reads_them():
    shutil.copy(FIRST_RELEASE / "start.json", "model.json")
    expected = stored_predictions("start")
    np.testing.assert_array_equal(predict(save(stored_rows.TABLE), "--missing", -999), expected)
    rows = treering.DMatrix("train.csv?missing=-999")
    np.testing.assert_array_equal(treering.Booster(model_file="model.json").predict(rows), expected)


def test_a_checkpoint_with_times_a_marker_and_a_model_to_start_from_is_resumed():
    save(stored_rows.TABLE)
    Path("saved").mkdir()
    shutil.copy(FIRST_RELEASE / "round-000002.checkpoint", "saved")
    start = ["--init-model", FIRST_RELEASE / "start.json", "--checkpoint-dir", "saved"]
    train(*stored_rows.OPTIONS, *start, "--rounds", 2, "--report", "run.json")
    assert report()["resumed_from"] == 2
    np.testing.assert_array_equal(predict("train.csv"), stored_predictions("resumed"))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("name", "kept"), [("gamma", 0), ("squaredlogerror", 0), ("tweedie", 3)])
def test_the_rounds_of_a_checkpoint_are_trained_again_if_they_ran_away(name, kept, workers):
    args = ["--data", save(stored_rows.SKEWED), f"objective=reg:{name}", "max_depth=2"]
    expected = train(*args, "--rounds", 7).model
    Path("saved").mkdir()
    shutil.copy(FIRST_RELEASE / f"{name}.checkpoint", "saved/round-000003.checkpoint")
    args += ["--checkpoint-dir", "saved", "--report", "run.json", "--workers", workers]
    assert ("trained again" in train(*args, "--rounds", 5).stderr) == (kept == 0)
    assert report()["resumed_from"] == kept
    assert train(*args, "--rounds", 7).model == expected
    assert report()["resumed_from"] == 5

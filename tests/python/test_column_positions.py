"""Whatever goes by position follows the caller's columns, which were matched by name."""

import pickle

import harness
import numpy as np
import pandas as pd
import pytest
import python_jobs
import treering as xgb

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.random((200, 3)).round(3), columns=[*"abc"])
Y = (4 * FRAME.a * FRAME.b - 2 * FRAME.c).round(3)
TURNED = FRAME[[*"cab"]]
PLACES = [2, 0, 1, 3]  # of TURNED's columns and the bias


def start():
    return xgb.train({"max_depth": 3}, xgb.DMatrix(FRAME, Y), 2)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("targets", [1, 2])
def test_shap_values_and_interactions(targets, approximate):
    booster = xgb.train({}, xgb.DMatrix(FRAME, np.c_[Y, FRAME.b][:, :targets]), 3)

    def explain(frame, kind):
        return booster.predict(xgb.DMatrix(frame), approx_contribs=approximate, **{kind: True})

    values, pairs = explain(FRAME, "pred_contribs"), explain(FRAME, "pred_interactions")
    values, pairs = values[..., PLACES], pairs[..., PLACES, :][..., PLACES]
    np.testing.assert_array_equal(explain(TURNED, "pred_contribs"), values)
    np.testing.assert_array_equal(explain(TURNED, "pred_interactions"), pairs)

    wider = FRAME.assign(id=7)[["c", "id", "a", "b"]]
    values, pairs = np.insert(values, 1, 0, -1), np.insert(np.insert(pairs, 1, 0, -1), 1, 0, -2)
    np.testing.assert_array_equal(explain(wider, "pred_contribs"), values)
    np.testing.assert_array_equal(explain(wider, "pred_interactions"), pairs)
    assert explain(wider[:0], "pred_contribs").shape == values[:0].shape


def test_the_commands_shap_values_follow_the_file():
    booster = start()
    booster.save_model("model.json")
    path = harness.save(TURNED.assign(label=Y)[["c", "label", "a", "b"]].rename(columns={"a": "A"}))
    expected = booster.predict(xgb.DMatrix(TURNED), pred_contribs=True)
    np.testing.assert_array_equal(harness.predict(path, "--contribs"), expected)


BY_POSITION_AND_NAME = [
    ("monotone_constraints", "(1,-1)", '{"c":1,"a":-1}'),
    ("monotone_constraints", '{"0":1}', '{"c":1}'),
    ("interaction_constraints", '[[0,1],["b"]]', '[["c","a"],["b"]]'),
]


@pytest.mark.parametrize(("name", "positions", "names"), BY_POSITION_AND_NAME)
def test_constraints_in_continued_training(name, positions, names):
    def continued(frame, y, value):
        matrix = xgb.DMatrix(frame, y)
        return xgb.train({name: value}, matrix, 3, xgb_model="first.json").save_raw("json")

    start().save_model("first.json")
    expected = continued(FRAME, Y, names)
    assert continued(TURNED, Y, positions) == expected != continued(FRAME, Y, positions)
    shards = [(np.empty((0, 0)), None), (TURNED[:50], Y[:50]), (TURNED[50:], Y[50:])]
    assert (
        python_jobs.results(3, lambda rank: continued(*shards[rank], positions)) == [expected] * 3
    )
    path = harness.save(TURNED.assign(label=Y))
    options = ["--init-model", "first.json", "--rounds", 3, f"{name}={positions}"]
    assert harness.train("--data", path, *options).model == expected


@pytest.mark.parametrize(("name", "positions", "names"), BY_POSITION_AND_NAME)
def test_a_booster_keeps_its_constraints_on_the_same_features(name, positions, names):
    expected = xgb.train({name: names}, xgb.DMatrix(TURNED, Y), 5).save_raw()
    first = pickle.loads(pickle.dumps(xgb.train({name: positions}, xgb.DMatrix(TURNED, Y), 2)))
    rows = xgb.DMatrix(FRAME, Y)
    assert xgb.train({}, rows, 3, xgb_model=first).save_raw() == expected
    assert xgb.train({name: positions}, rows, 3, xgb_model=first).save_raw() != expected
    for step in range(3):
        first.update(rows, step)
    assert first.save_raw() == expected


def test_an_estimator_that_goes_on_with_other_columns_follows_them():
    plain = xgb.XGBRegressor(n_estimators=2).fit(FRAME, Y, xgb_model=start())
    model = xgb.XGBRegressor(n_estimators=2)
    sets = [(TURNED.to_numpy(), Y), (FRAME, Y)]
    model.fit(TURNED, Y, xgb_model=start(), eval_set=sets, verbose=False)
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]
    assert model.feature_names_in_.tolist() == [*"cab"]
    assert model.feature_importances_ == pytest.approx(plain.feature_importances_[PLACES[:3]])
    for rows in (FRAME, TURNED, TURNED.to_numpy()):
        np.testing.assert_array_equal(model.predict(rows), plain.predict(FRAME))
    np.testing.assert_array_equal(
        model.predict(TURNED, validate_features=False), plain.predict(FRAME)
    )
    assert model.fit(FRAME, Y).feature_names_in_.tolist() == [*"abc"]


def test_feature_types_stay_with_their_columns():
    frame = FRAME.assign(a=pd.Categorical((FRAME.a * 4).astype(int), [3, 1, 0, 2]))
    turned = frame[[*"cab"]]
    model = xgb.XGBRegressor(n_estimators=2, feature_types=[*"cqq"], enable_categorical=True)
    model.fit(frame, Y, eval_set=[(frame.copy(), Y), (turned, Y)], verbose=False)
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]

    booster = model.get_booster()
    typed = xgb.DMatrix(turned, feature_types=booster.get_categories())
    assert typed.feature_types == ["float", "c", "float"]
    mistyped = xgb.DMatrix(turned, feature_types=[*"cqq"])
    np.testing.assert_array_equal(booster.predict(mistyped), model.predict(frame))

    model.save_model("model.json")
    loaded = xgb.XGBRegressor(n_estimators=1)
    loaded.load_model("model.json")
    assert loaded.fit(turned, Y).get_booster().feature_types == ["float", "c", "float"]

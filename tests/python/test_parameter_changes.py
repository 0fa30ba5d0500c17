"""Parameters that are empty, that change after training, or that early stopping must read."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
import treering
from sklearn import metrics
from treering.callback import EarlyStopping

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)).astype(np.float32)
Y = X[:, 0] + X[:, 1] + RNG.normal(size=400) / 2
QUERIES = np.arange(400) // 10
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 10)
ADDITIVE, JOINT = [-1, 1, 1, 3], [0, 0, 0, 4]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [(empty, ADDITIVE) for empty in ([], (), "[]", "()", " [ ] ", [[]], np.empty((0, 2), int))]
    + [(None, JOINT), ("", JOINT)],
    ids=repr,
)
def test_an_empty_list_of_groups_allows_no_interaction(groups, expected):
    y = 4 * CORNERS[:, 0] * CORNERS[:, 1]
    params = {"learning_rate": 1, "reg_lambda": 0, "interaction_constraints": groups}
    model = treering.XGBRegressor(n_estimators=5, **params).fit(CORNERS, y)
    np.testing.assert_allclose(model.predict(CORNERS[:4]), expected, atol=1e-4)
    configured = treering.Booster()
    configured.load_config(treering.Booster(params).save_config())
    again = treering.train({}, treering.DMatrix(CORNERS, y), 5, xgb_model=configured)
    np.testing.assert_allclose(again.inplace_predict(CORNERS[:4]), expected, atol=1e-4)


def by_method(model, **params):
    model.set_params(**params)


def by_attribute(model, **params):
    for name, value in params.items():
        setattr(model, name, value)


def scored_by(model):
    line = model.get_booster().eval(treering.DMatrix(X, Y))
    return [score.split(":")[0].removeprefix("eval-") for score in line.split("\t")[1:]]


def config_of(model):
    return json.loads(model.get_booster().save_config())["learner"]


@pytest.mark.parametrize("change", [by_method, by_attribute])
def test_a_new_metric_replaces_that_of_the_fit(change):
    model = treering.XGBRegressor(n_estimators=2, eval_metric="mape").fit(X, Y)
    for given, names in [("mae", ["mae"]), (["mphe", "mae"], ["mphe", "mae"]), (None, ["rmse"])]:
        change(model, eval_metric=given)
        assert scored_by(model) == scored_by(pickle.loads(pickle.dumps(model))) == names


@pytest.mark.parametrize("change", [by_method, by_attribute])
def test_a_ranker_scores_by_the_metric_that_it_has_now(change):
    def fitted(metric):
        return treering.XGBRanker(n_estimators=2, eval_metric=metric).fit(X, Y > 0, qid=QUERIES)

    model = fitted("pre@3")
    for metric in ("map@2", None):
        change(model, eval_metric=metric)
        assert model.score(X, Y > 0, qid=QUERIES) == fitted(metric).score(X, Y > 0, qid=QUERIES)


@pytest.mark.parametrize("change", [by_method, by_attribute])
def test_none_restores_a_default(change):
    model = treering.XGBRegressor(n_estimators=2, max_depth=1, learning_rate=1, eta=0.5, n_jobs=1)
    start = model.fit(X, Y).get_booster().save_raw()
    change(model, max_depth=None, learning_rate=None, n_jobs=None, device="cuda")
    assert [config_of(model)["generic_param"][name] for name in ("nthread", "device")] == [
        "0",
        "cuda",
    ]
    change(model, device=None)
    expected = treering.train({"eta": 0.5}, treering.DMatrix(X, Y), 2, xgb_model=start)
    continued = treering.train({}, treering.DMatrix(X, Y), 2, xgb_model=model.get_booster())
    assert continued.save_raw() == expected.save_raw()


def test_keywords_that_the_constructor_does_not_list_reach_the_model():
    model = treering.XGBRegressor(n_estimators=2).fit(X, Y)
    assert scored_by(model.set_params(disable_default_eval_metric=True)) == []
    assert scored_by(model.set_params(disable_default_eval_metric=None)) == ["rmse"]


def test_a_loaded_model_gets_the_estimators_parameters():
    saved = treering.XGBRegressor(n_estimators=2).fit(X, Y).get_booster().save_raw()
    model = treering.XGBRegressor(eval_metric="mae", device="cuda", n_jobs=3, base_score=9)
    model.load_model(saved)
    assert [config_of(model)["generic_param"][name] for name in ("nthread", "device")] == [
        "3",
        "cuda",
    ]
    assert scored_by(model.set_params(device="cpu")) == ["mae"]
    assert model.get_booster().save_raw() == saved


def test_an_estimators_objective_waits_for_the_next_fit():
    model = treering.XGBRegressor(n_estimators=2).fit(X, Y)
    before = model.predict(X)
    model.set_params(objective="count:poisson", base_score=2)
    np.testing.assert_array_equal(model.predict(X), before)
    assert model.fit(X, abs(Y)).intercept_ == 2


def test_a_trained_booster_takes_an_objective_and_a_base_score():
    rows = treering.DMatrix(X, np.digitize(Y, [-1, 1]))
    params = {"objective": "multi:softprob", "num_class": 3, "base_score": 0}
    expected = treering.train(params, rows, 2)
    saved = treering.train(params | {"objective": "multi:softmax"}, rows, 2).save_raw()
    model = treering.Booster({"objective": "multi:softprob"}, model_file=saved)
    np.testing.assert_array_equal(model.predict(rows), expected.predict(rows))
    assert model.save_raw() == expected.save_raw()
    model.set_param("base_score", [1, 2, 3])
    shift = model.predict(rows, output_margin=True) - expected.predict(rows, output_margin=True)
    np.testing.assert_allclose(shift, np.tile([1, 2, 3], (len(X), 1)), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"objective": "count:poisson"}, "reads its base score differently"),
        ({"objective": "reg:sqarederror"}, "did you mean"),
        ({"base_score": 2}, "between 0 and 1"),
        ({"base_score": [0.1, 0.2]}, "has 2 values"),
    ],
)
def test_a_trained_booster_refuses_what_its_trees_cannot_mean(change, words):
    model = treering.train({"objective": "binary:logistic"}, treering.DMatrix(X, Y > 0), 2)
    before = model.save_raw(), model.save_config()
    with pytest.raises(ValueError, match=words):
        model.set_param(change)
    assert (model.save_raw(), model.save_config()) == before


def prediction_error(y, predictions):
    return metrics.mean_absolute_error(y, predictions)


def r2_score(y, predictions):
    """A loss, as XGBoost asks for, under the name of scikit-learn's score."""
    return 1 - metrics.r2_score(y, predictions)


@pytest.mark.parametrize(
    ("metric", "best"),
    [
        (metrics.r2_score, np.argmax),
        (partial(metrics.explained_variance_score, force_finite=True), np.argmax),
        ([metrics.r2_score, metrics.mean_squared_error], np.argmin),
        (prediction_error, np.argmin),
        (r2_score, np.argmin),
    ],
)
@pytest.mark.parametrize("stop", [{"early_stopping_rounds": 3}, {"callbacks": [EarlyStopping(3)]}])
def test_early_stopping_knows_which_way_a_function_improves(metric, best, stop):
    model = treering.XGBRegressor(eval_metric=metric, **stop)
    model.fit(X[:200], Y[:200], eval_set=[(X[200:], Y[200:])], verbose=False)
    *_, scores = model.evals_result()["validation_0"].values()
    assert model.best_iteration == best(scores) > 2

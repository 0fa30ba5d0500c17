"""The scikit-learn estimators, beside XGBoost's."""

import inspect
import pickle
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import treering
import xgboost
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from treering import XGBClassifier, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor

RNG = np.random.default_rng(2)
X = RNG.integers(0, 6, (600, 4))  # few distinct values, so both libraries grow the same trees
Y = X[:, 0] - X[:, 1] + X[:, 2] / 3 + RNG.standard_normal(600)
TWO, THREE = (Y > 1).astype(int), np.digitize(Y, [0, 2])
WEIGHTS = RNG.random(600) + 0.5
QID = np.repeat(np.arange(30), 20)
FRAME = pd.DataFrame(X, columns=list("abcd"))
SMALL = {"n_estimators": 4, "max_depth": 2, "n_jobs": 1}


def raw(estimator):
    return bytes(estimator.get_booster().save_raw("json"))


def squared_error(y_true, y_pred, sample_weight):
    return (y_pred - y_true) * sample_weight, sample_weight


CASES = {
    "regressor": ("XGBRegressor", {}, Y),
    "targets": ("XGBRegressor", {}, np.c_[Y, TWO]),
    "quantiles": (
        "XGBRegressor",
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        Y,
    ),
    "custom": ("XGBRegressor", {"objective": squared_error, "eval_metric": mean_absolute_error}, Y),
    "binary": ("XGBClassifier", {"eval_metric": ["auc", "error"], "scale_pos_weight": 2}, TWO),
    "softprob": ("XGBClassifier", {}, THREE),
    "softmax": ("XGBClassifier", {"objective": "multi:softmax"}, THREE),
    "multilabel": ("XGBClassifier", {}, np.c_[TWO, THREE == 1, THREE == 0]),
}


def assert_same_answers(ours, theirs):
    methods = ["predict", "apply"] + ["predict_proba"] * hasattr(theirs, "predict_proba")
    for method in methods:
        for options in ({}, {"iteration_range": (0, 2)}):
            a, b = (getattr(model, method)(FRAME, **options) for model in (ours, theirs))
            assert a.shape == b.shape
            np.testing.assert_allclose(a, b, atol=1e-4)
    for name in ("feature_importances_", "intercept_", "n_features_in_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4)
    assert ours.feature_names_in_.tolist() == theirs.feature_names_in_.tolist()


@pytest.mark.parametrize("case", CASES)
def test_fitting_gives_what_xgboost_gives(case):
    name, params, y = CASES[case]
    ours, theirs = (
        getattr(library, name)(**SMALL, **params).fit(
            FRAME,
            y,
            sample_weight=WEIGHTS,
            eval_set=[(FRAME, y), (FRAME[:99], y[:99])],
            sample_weight_eval_set=[WEIGHTS, WEIGHTS[-99:]],
        )
        for library in (treering, xgboost)
    )
    assert_same_answers(ours, theirs)
    assert list(ours.evals_result()) == list(theirs.evals_result())
    for data, metrics in theirs.evals_result().items():
        assert list(ours.evals_result()[data]) == list(metrics)
        for metric, scores in metrics.items():
            assert ours.evals_result()[data][metric] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("case", ["regressor", "targets", "binary", "softmax", "multilabel"])
@pytest.mark.parametrize(("writer", "reader"), [(treering, xgboost), (xgboost, treering)])
def test_files_go_both_ways(case, writer, reader):
    name, params, y = CASES[case]
    saved = getattr(writer, name)(**SMALL, **params).fit(FRAME, y)
    saved.save_model("model.json")
    loaded = getattr(reader, name)()
    loaded.load_model("model.json")
    assert_same_answers(loaded, saved)
    assert loaded.get_booster().attributes() == saved.get_booster().attributes() == {}
    with pytest.raises(TypeError):
        reader.XGBRanker().load_model("model.json")


@pytest.mark.parametrize("name", treering.sklearn.__all__)
@pytest.mark.filterwarnings("ignore:.*is deprecated:FutureWarning")
def test_parameters_and_arguments_are_those_of_xgboost(name):
    ours, theirs = (getattr(library, name)() for library in (treering, xgboost))
    assert ours.get_params() == theirs.get_params()
    assert ours.get_xgb_params() == theirs.get_xgb_params()
    for method in ("fit", "predict", "apply"):
        a, b = (inspect.signature(getattr(model, method)).parameters for model in (ours, theirs))
        own = ["checkpoint_dir", "report", "trace", "progress"] if method == "fit" else []
        expected = {k: p.default for k, p in b.items()} | dict.fromkeys(own)
        assert {k: p.default for k, p in a.items()} == expected
    assert repr(ours.set_params(max_depth=3)) == f"{name}(max_depth=3)"


def test_feature_weights_are_refused():
    weights = np.ones(X.shape[1])
    with pytest.raises(treering.InputError, match="feature_weights is not supported"):
        XGBRegressor(feature_weights=weights).fit(X, Y)
    with pytest.raises(treering.InputError, match="feature_weights is not supported"):
        XGBRegressor().fit(X, Y, feature_weights=weights)


def test_an_estimator_gives_the_model_of_train():
    params = {"objective": "multi:softprob", "num_class": 3, "subsample": 0.5, "seed": 3, "eta": 1}
    booster = treering.train(params, treering.DMatrix(X, THREE), 4)
    model = XGBClassifier(n_estimators=4, subsample=0.5, random_state=3, eta=1, n_jobs=-1)
    assert raw(model.fit(X, THREE.astype(float))) == booster.save_raw("json")


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a b", 'é"', "猫"]),
        pd.Series(["x", "y", "z"], dtype="category"),
        pl.Series(["1", "10", "2"]),
        np.array([-1, 2, 2**60 + 1]),
        np.array([-1.0, 0.0, 1.0]),
        pd.Series([1, 2, 3], dtype="Int64"),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_kind_come_back_also_from_a_file(labels):
    y = labels[THREE]
    model = XGBClassifier(**SMALL).fit(X, y, eval_set=[(X[:2], y[:2])])
    plain = XGBClassifier(**SMALL).fit(X, THREE, eval_set=[(X[:2], THREE[:2])])
    model.save_model("model.json")
    loaded = XGBClassifier()
    loaded.load_model("model.json")
    assert model.evals_result() == plain.evals_result()
    for copy in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert copy.classes_.tolist() == np.asarray(labels).tolist()
        assert copy.predict(X).tolist() == np.asarray(labels)[plain.predict(X)].tolist()


def test_text_labels_are_shared_with_the_command_line():
    y = np.array(["low", 'mid "é"', "High"])[THREE]
    table = FRAME.assign(label=y).astype(dict.fromkeys("abcd", float))
    job = harness.train(
        "--data", harness.save(table), "--rounds", 4, "max_depth=2", "objective=multi:softprob"
    )
    model = XGBClassifier(**SMALL).fit(table.drop(columns="label"), y)
    assert raw(model) == job.model
    loaded = XGBClassifier()
    loaded.load_model("model.json")
    assert loaded.predict(FRAME).tolist() == model.predict(FRAME).tolist()


@pytest.mark.parametrize(
    ("y", "valid", "message"),
    [
        (Y, None, "continuous"),
        (np.where(TWO, 1, np.nan), None, "missing label"),
        (pd.Series(["a", None] * 300, dtype="string"), None, "missing label"),
        (np.array(["a", 1] * 300, dtype=object), None, r"\['int', 'str'\]"),
        (["a"] * 600, None, "only one class"),
        (np.c_[TWO, THREE], None, "only 0 and 1"),
        (TWO, THREE, r"eval_set\[0\] has the label 2"),
        (np.where(TWO, "yes", "no"), TWO, r"eval_set\[0\] has the label 0"),
    ],
)
def test_bad_labels_are_refused(y, valid, message):
    with pytest.raises(ValueError, match=message):
        XGBClassifier(**SMALL).fit(X, y, eval_set=None if valid is None else [(X, valid)])


@pytest.mark.parametrize(
    "objective", ["binary:logitraw", "binary:hinge", "multi:softprob", "multi:softmax"]
)
def test_two_classes_with_other_objectives(objective):
    model = XGBClassifier(n_estimators=10, objective=objective).fit(X, TWO)
    chances = model.predict_proba(X)
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    assert model.predict(X).tolist() == chances.argmax(axis=1).tolist()
    assert model.score(X, TWO) > 0.85


def test_a_continued_classifier_keeps_its_classes():
    y = np.array(["a", "b", "c"])[THREE]
    saver = treering.callback.TrainingCheckPoint(".", interval=3)
    first = XGBClassifier(**SMALL, callbacks=[saver]).fit(X, y)
    whole = XGBClassifier(n_estimators=8, max_depth=2).fit(X, y)
    for start in (first, Path(f"model_3.{saver.default_format}")):
        assert raw(XGBClassifier(**SMALL).fit(X, y, xgb_model=start)) == raw(whole)
        rest = XGBClassifier(**SMALL).fit(X[y != "a"], y[y != "a"], xgb_model=start)
        assert rest.classes_.tolist() == ["a", "b", "c"]
    assert first.get_booster().num_boosted_rounds() == 4
    with pytest.raises(ValueError, match="y has the label 'd'"):
        clone(first).fit(X, np.where(y == "a", "d", y), xgb_model=first)


def test_a_second_fit_forgets_the_first():
    model = XGBClassifier(**SMALL).fit(
        FRAME, THREE.astype(str), eval_set=[(FRAME, THREE.astype(str))]
    )
    assert raw(model.fit(X, TWO)) == raw(XGBClassifier(**SMALL).fit(X, TWO))
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(treering.Error, match="eval_set"):
        model.evals_result()


def test_prediction_uses_the_best_round_until_more_are_added():
    model = XGBRegressor(early_stopping_rounds=3).fit(
        X[:400], Y[:400], eval_set=[(X[400:], Y[400:])]
    )
    best = model.best_iteration + 1
    assert model.get_booster().num_boosted_rounds() == best + 3
    assert model.best_score == min(model.evals_result()["validation_0"]["rmse"])
    model.save_model("model.json")
    model.load_model("model.json")
    short = XGBRegressor(n_estimators=best).fit(X[:400], Y[:400])
    np.testing.assert_array_equal(model.predict(X), short.predict(X))
    assert model.apply(X).shape == (600, best)
    assert XGBRegressor(n_estimators=2).fit(X, Y, xgb_model=model).apply(X).shape == (600, best + 5)


def test_a_loaded_estimator_finds_columns_by_name_or_by_position():
    frame = FRAME.astype({"a": "category"})
    model = XGBRegressor(**SMALL).fit(frame, Y)
    model.save_model("model.json")
    loaded = XGBRegressor()
    loaded.load_model("model.json")
    for rows in (frame[list("dcba")], X):
        np.testing.assert_array_equal(loaded.predict(rows), model.predict(frame))
        np.testing.assert_array_equal(loaded.apply(rows), model.apply(frame))


def test_several_functions_as_metrics():
    pinball = partial(mean_pinball_loss, alpha=0.2)
    model = XGBRegressor(**SMALL, eval_metric=[pinball, "mae", mean_absolute_error])
    scores = model.fit(X, Y, eval_set=[(X, Y)]).evals_result()["validation_0"]
    assert scores["mean_absolute_error"] == pytest.approx(scores["mae"], rel=1e-5)
    assert scores["mean_pinball_loss"][-1] == pytest.approx(pinball(Y, model.predict(X)), rel=1e-5)


def test_keyword_parameters_are_searched_and_cloned():
    pipeline = make_pipeline(StandardScaler(), XGBRegressor(**SMALL, eta=0.5))
    search = GridSearchCV(pipeline, {"xgbregressor__alpha": [1e6, 0]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"xgbregressor__alpha": 0}
    assert search.best_estimator_[-1].kwargs == {"eta": 0.5, "alpha": 0}
    assert pipeline[-1].kwargs == {"eta": 0.5}


def test_a_subclass_may_have_parameters_of_its_own():
    class Shifted(XGBRegressor):
        def __init__(self, shift=0, **kwargs):
            super().__init__(**kwargs)
            self.shift = shift

        def predict(self, X):
            return super().predict(X) + self.shift

    model = clone(Shifted(**SMALL).set_params(shift=2)).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), XGBRegressor(**SMALL).fit(X, Y).predict(X) + 2)


def test_metadata_is_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = XGBRegressor(**SMALL).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        result = cross_validate(
            model, X, Y, cv=2, params={"sample_weight": WEIGHTS}, return_estimator=True
        )
    alone = XGBRegressor(**SMALL).fit(X[300:], Y[300:], sample_weight=WEIGHTS[300:])
    assert raw(result["estimator"][0]) == raw(alone)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_each_fit_draws_a_seed_from_a_generator(generator):
    model = XGBRegressor(**SMALL, subsample=0.5, random_state=generator(0))
    twin = clone(model)
    first, second = raw(model.fit(X, Y)), raw(model.fit(X, Y))
    assert raw(twin.fit(X, Y)) == first != second


def test_missing_values_and_base_margins_reach_training_and_prediction():
    gaps, margins = np.where(X == 3, np.nan, X), X[:, 3] / 2
    model = XGBRegressor(**SMALL, missing=3).fit(X, Y, base_margin=margins)
    booster = treering.train({"max_depth": 2}, treering.DMatrix(gaps, Y, base_margin=margins), 4)
    expected = booster.predict(treering.DMatrix(gaps, base_margin=margins))
    np.testing.assert_array_equal(model.predict(X, base_margin=margins), expected)


@pytest.mark.parametrize(("forest", "y"), [(XGBRFRegressor, Y), (XGBRFClassifier, TWO)])
def test_a_forest_is_one_round_of_different_trees(forest, y):
    model = forest(n_estimators=7, max_depth=4).fit(X, y)
    assert model.get_booster().num_boosted_rounds() == 1
    assert len(set(model.get_booster().get_dump())) == 7
    assert model.score(X, y) > 0.75
    with pytest.raises(NotImplementedError, match="one round"):
        model.set_params(early_stopping_rounds=2).fit(X, y)


def test_each_way_to_give_queries_gives_the_same_ranker():
    model = XGBRanker(**SMALL).fit(FRAME, THREE, qid=QID)
    assert raw(XGBRanker(**SMALL).fit(FRAME, THREE, group=[20] * 30)) == raw(model)
    for frame in (FRAME.assign(qid=QID), pl.from_pandas(FRAME.assign(qid=QID))):
        other = XGBRanker(**SMALL).fit(frame, THREE)
        assert raw(other) == raw(model)
        np.testing.assert_array_equal(other.predict(frame), model.predict(FRAME))
    model.save_model("model.json")
    theirs = xgboost.XGBRanker()
    theirs.load_model("model.json")
    assert_same_answers(model, theirs)


def test_a_ranker_scores_with_its_last_metric_and_best_round():
    frame = FRAME.assign(qid=QID)
    model = XGBRanker(eval_metric=["ndcg@1", "ndcg@10"], early_stopping_rounds=2)
    model.fit(frame[:400], THREE[:400], eval_set=[(frame[400:], THREE[400:])])
    assert model.score(frame[400:], THREE[400:]) == pytest.approx(model.best_score, abs=1e-9)
    assert model.score(FRAME, THREE, qid=QID) == model.score(frame, THREE)
    scores = cross_val_score(XGBRanker(**SMALL), frame, THREE, cv=GroupKFold(2), groups=QID)
    assert scores.min() > 0.9


def test_a_rankers_function_is_averaged_over_weighted_queries():
    def ndcg(y_true, y_pred):
        return ndcg_score([y_true], [y_pred])

    model = XGBRanker(n_estimators=1, eval_metric=ndcg).fit(
        X,
        THREE,
        qid=QID,
        eval_set=[(X, THREE)],
        eval_qid=[QID],
        sample_weight_eval_set=[WEIGHTS[:30]],
    )
    each = [
        ndcg(*pair)
        for pair in np.stack([THREE, model.predict(X)]).reshape(2, 30, 20).swapaxes(0, 1)
    ]
    expected = np.average(each, weights=WEIGHTS[:30])
    assert model.evals_result()["validation_0"]["ndcg"] == pytest.approx([expected])
    assert model.score(X, THREE, qid=QID) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (XGBRegressor(max_dept=3), {}, ValueError, "max_dept"),
        (XGBRegressor(eval_metric=3), {}, TypeError, "eval_metric"),
        (XGBRegressor(), {"eval_set": (X, Y)}, TypeError, "list of pairs"),
        (XGBRegressor(), {"sample_weight_eval_set": [Y]}, ValueError, "eval_set has 0"),
        (
            XGBRegressor(objective=lambda a, b: 0),
            {"sample_weight": WEIGHTS},
            ValueError,
            "sample_weight",
        ),
        (XGBRanker(), {}, ValueError, "the training set needs its queries"),
        (XGBRanker(), {"qid": QID, "eval_set": [(X, TWO)]}, ValueError, r"eval_set\[0\] needs"),
        (XGBRanker(objective="reg:gamma"), {"qid": QID}, ValueError, "rank:ndcg"),
    ],
)
def test_a_bad_fit_is_refused_and_fits_nothing(model, arguments, error, message):
    with pytest.raises(error, match=message):
        model.fit(X, TWO, **arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("alias", "name"), [("eta", "learning_rate"), ("alpha", "reg_alpha"), ("lambda", "reg_lambda")]
)
def test_a_named_parameter_overrules_its_alias(alias, name):
    def fitted(**params):
        return raw(XGBRegressor(**SMALL, **params).fit(X, Y))

    assert fitted(**{alias: 0.1, name: 0.9}) == fitted(**{alias: 0.9}) != fitted(**{alias: 0.1})


@pytest.mark.parametrize(("metric", "y"), [("mlogloss", TWO), ("logloss", THREE)])
def test_a_metric_for_another_number_of_classes_matters_only_if_a_set_is_scored(metric, y):
    model = XGBClassifier(**SMALL, eval_metric=metric, use_label_encoder=False)
    assert raw(model.fit(X, y)) == raw(XGBClassifier(**SMALL).fit(X, y))
    with pytest.raises(treering.InputError, match=metric):
        model.fit(X, y, eval_set=[(X, y)])


def test_a_fitted_classifier_gives_train_the_objective_that_it_chose():
    model = XGBClassifier(**SMALL).fit(X, THREE)
    params = model.get_xgb_params() | {"num_class": 3}
    assert treering.train(params, treering.DMatrix(X, THREE), 4).save_raw("json") == raw(model)
    assert raw(model.fit(X, TWO)) == raw(XGBClassifier(**SMALL).fit(X, TWO))


@pytest.mark.parametrize("y", [TWO, THREE])
def test_a_classifier_predicts_with_a_booster_that_was_put_into_it(y):
    fitted, wrapper = XGBClassifier(**SMALL).fit(X, y), XGBClassifier()
    wrapper._Booster = fitted.get_booster()
    np.testing.assert_array_equal(wrapper.predict_proba(X), fitted.predict_proba(X))
    np.testing.assert_array_equal(wrapper.predict(X), fitted.predict(X))


@pytest.mark.parametrize("estimator", [XGBRegressor, XGBClassifier])
def test_twice_as_many_labels_as_rows_are_not_taken_for_two_targets(estimator):
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 300 and 600"):
        estimator(**SMALL).fit(X[:300], TWO)


def test_a_matrix_is_sent_on_to_the_booster():
    with pytest.raises(TypeError, match="get_booster"):
        XGBRegressor(**SMALL).fit(X, Y).predict(treering.DMatrix(X))

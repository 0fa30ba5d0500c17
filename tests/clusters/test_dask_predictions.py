"""Lazy predictions and the estimators, against those of one process."""

import inspect
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import treering as xgb
import treering.dask as dxgb
from dask_clusters import TABLE, dealt, is_at_rest, local_client, split
from harness import wait_until
from numpy.testing import assert_array_equal
from sklearn.base import clone

ROWS = TABLE[:1000].set_index(np.arange(1000) * 3)
X, Y = split(ROWS)
NUMBERS = X[["size", "count", "gappy"]].to_numpy()
THREE = np.digitize(Y, [-1, 0])
OPTIONS = {"n_estimators": 4, "max_depth": 3, "subsample": 0.7}


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


def partitioned(client, table):
    """Persisted, since Dask cannot make an array of a frame that is made of futures."""
    return dealt(client, [table[:300], table[:0], table[300:650], table[650:]]).persist()


KINDS = ["output_margin", "pred_leaf", "pred_contribs", "pred_interactions", "strict_shape"]


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("kind", ["validate_features", *KINDS])
def test_every_kind_of_prediction_from_every_kind_of_data(client, kind, classes):
    params, label = ({"objective": "multi:softprob"}, THREE) if classes else ({}, Y)
    frame, array = partitioned(client, X), da.from_array(NUMBERS, ((300, 0, 700), 2))
    for rows, lazy in [(X, frame), (NUMBERS, array), (X, dxgb.DaskDMatrix(client, frame))]:
        model = xgb.train(params, xgb.DMatrix(rows, label), 3)
        expected = model.predict(xgb.DMatrix(rows), **{kind: True})
        found = dxgb.predict(client, model, lazy, **{kind: True})
        if lazy is frame and expected.ndim <= 2:
            assert isinstance(found, dd.Series if expected.ndim == 1 else dd.DataFrame)
            assert found.compute().index.equals(X.index)
        else:
            assert (found.shape[1:], found.dtype) == (expected.shape[1:], expected.dtype)
            assert lazy is frame or len(found) == len(expected)
        assert_array_equal(np.asarray(found.compute()), expected, strict=True)


def test_the_model_keeps_its_marker_its_times_and_its_need_for_base_margins(client):
    table = X.fillna({"gappy": -999}).assign(day=pd.to_datetime(X["count"] * 999, unit="D"))
    local = xgb.train({}, xgb.DMatrix(table, Y, base_margin=Y / 2, missing=-999), 3)
    lazy = partitioned(client, table.assign(y=Y, m=Y / 2))
    frame = lazy[list(table)]
    data = dxgb.DaskDMatrix(client, frame, lazy.y, base_margin=lazy.m, missing=-999)
    model = dxgb.train(client, {}, data, 3)["booster"]
    assert model.save_raw() == local.save_raw()
    found = dxgb.inplace_predict(client, model, frame, base_margin=lazy.m).compute()
    assert_array_equal(found, local.inplace_predict(table, base_margin=Y / 2, missing=-999))
    with pytest.raises(xgb.InputError, match="no base_margin"):
        dxgb.predict(client, model, frame).compute()


@pytest.mark.parametrize("kind", ["pred_contribs", "pred_interactions"])
def test_shap_values_follow_the_frames_columns(client, kind):
    model = xgb.train({}, xgb.DMatrix(X, Y), 3)
    rows = X.assign(id=1).iloc[:, ::-1]
    expected = model.predict(xgb.DMatrix(rows), **{kind: True})
    assert expected.shape[1] == rows.shape[1] + 1
    frame = partitioned(client, rows)
    for lazy in (frame, dxgb.DaskDMatrix(client, frame)):
        found = dxgb.predict(client, model, lazy, **{kind: True})
        assert found.shape[1:] == expected.shape[1:]
        assert_array_equal(np.asarray(found.compute()), expected)


def test_an_estimators_types_and_constraints_follow_its_columns(client):
    first, turned = xgb.train({}, xgb.DMatrix(X, Y), 2), X.iloc[:, ::-1]
    options = {"n_estimators": 2, "enable_categorical": True}
    by_name = xgb.XGBRegressor(**options, monotone_constraints={"size": -1})
    by_name.fit(X, Y, xgb_model=first, eval_set=[(X.copy(), Y)], verbose=False)
    model = dxgb.DaskXGBRegressor(
        **options, monotone_constraints=(0, 0, 0, 0, -1), feature_types=[*"ccqqq"]
    )
    rows, valid, y = (partitioned(client, table) for table in (turned, X, Y))
    model.fit(rows, y, xgb_model=first, eval_set=[(valid, y)], verbose=False)
    assert model.get_booster().save_raw() == by_name.get_booster().save_raw()
    assert model.evals_result() == by_name.evals_result()
    assert model.feature_importances_ == pytest.approx(by_name.feature_importances_[::-1])


def test_prediction_is_lazy_and_lines_up_with_its_frame(client):
    model = xgb.train({}, xgb.DMatrix(X, Y), 3)
    frame = dd.from_pandas(X, npartitions=3).clear_divisions()
    broken = frame.map_partitions(lambda rows: 1 / 0, meta=X[:0])
    unused = dxgb.predict(client, model, broken)
    with pytest.raises(ZeroDivisionError):
        unused.compute()
    for given in [{"booster": model}, client.scatter(model)]:
        found = frame.assign(guess=dxgb.inplace_predict(client, given, frame)).compute()
        assert_array_equal(found.guess, model.inplace_predict(X))
    with pytest.raises(TypeError, match="model must be a Booster"):
        dxgb.predict(client, "model.json", frame)
    wait_until(lambda: is_at_rest(client))


def test_base_margins_of_either_kind_for_data_of_either_kind(client):
    model, margin = xgb.train({}, xgb.DMatrix(NUMBERS, Y), 3), Y.to_numpy()
    frame = dd.from_pandas(pd.DataFrame(np.c_[NUMBERS, margin]), npartitions=4)
    expected = model.inplace_predict(NUMBERS, base_margin=margin)
    for data in [frame[[0, 1, 2]], da.from_array(NUMBERS, 250)]:
        for lazy in [frame[3], da.from_array(margin, 250)]:
            found = dxgb.inplace_predict(client, model, data, base_margin=lazy)
            assert_array_equal(found.compute(), expected)
    data = dxgb.DaskDMatrix(client, da.from_array(NUMBERS, 250), base_margin=frame[3])
    assert_array_equal(dxgb.predict(client, model, data).compute(), expected)


NAMES = np.array(["low", "middle", "high"])
ESTIMATORS = [
    ("XGBRegressor", Y),
    ("XGBRFRegressor", Y),
    ("XGBClassifier", Y > 0),
    ("XGBClassifier", NAMES[THREE]),
    ("XGBClassifier", pd.Categorical(NAMES[THREE])),
    ("XGBRFClassifier", THREE * 10),
]


@pytest.mark.parametrize(("name", "label"), ESTIMATORS)
def test_estimators_are_those_of_one_process(client, name, label):
    # No partition has every class.
    table = ROWS.assign(label=label, weight=1 + THREE).sort_values("label")
    fitted = []
    for module, prefix, rows in [(xgb, "", table), (dxgb, "Dask", partitioned(client, table))]:
        x, y = split(rows.drop(columns="weight"))
        estimator = clone(getattr(module, prefix + name)(**OPTIONS))
        estimator.fit(x, y, sample_weight=rows.weight, eval_set=[(x, y)], verbose=False)
        fitted.append((pickle.loads(pickle.dumps(estimator)), x))
    (local, x), (estimator, lazy) = fitted
    assert estimator.get_booster().save_raw() == local.get_booster().save_raw()
    assert estimator.evals_result() == local.evals_result()
    assert_array_equal(estimator.predict(lazy).compute(), local.predict(x))
    assert_array_equal(estimator.apply(lazy).compute(), local.apply(x))
    if "Classifier" in name:
        assert_array_equal(estimator.classes_, local.classes_, strict=True)
        assert_array_equal(estimator.predict_proba(lazy).compute(), local.predict_proba(x))


def test_a_classifier_with_several_labels_stops_early_on_arrays(client):
    labels = np.c_[Y > 0, Y > -1].astype(int)
    options = {"early_stopping_rounds": 2, "learning_rate": 1, "n_estimators": 50}
    x, y = da.from_array(NUMBERS, 150), da.from_array(labels, 150)
    estimator = dxgb.DaskXGBClassifier(**options)
    estimator.client = client
    estimator.fit(x[:600], y[:600], eval_set=[(x[600:], y[600:])])
    local = xgb.XGBClassifier(**options)
    local.fit(NUMBERS[:600], labels[:600], eval_set=[(NUMBERS[600:], labels[600:])])
    assert estimator.best_iteration == local.best_iteration < 40
    assert_array_equal(estimator.predict(x).compute(), local.predict(NUMBERS))
    assert estimator.score(x, y) == local.score(NUMBERS, labels)
    assert pickle.loads(pickle.dumps(estimator)).best_score == local.best_score


def top_label(labels, scores):
    return labels[scores.argmax()]


@pytest.mark.parametrize("metric", ["ndcg@3", top_label])
def test_a_ranker_takes_its_queries_from_a_column(client, metric):
    table = ROWS.assign(label=THREE, qid=np.arange(1000) // 40)
    (x, y), (lazy_x, lazy_y) = split(table), split(partitioned(client, table))
    local = xgb.XGBRanker(**OPTIONS, eval_metric=metric).fit(x, y, eval_set=[(x, y)])
    ranker = dxgb.DaskXGBRanker(**OPTIONS, eval_metric=metric, allow_group_split=True)
    ranker.fit(lazy_x, lazy_y, eval_set=[(lazy_x, lazy_y)])
    assert ranker.get_booster().save_raw() == local.get_booster().save_raw()
    assert ranker.evals_result() == local.evals_result()
    assert ranker.score(lazy_x, lazy_y) == pytest.approx(local.score(x, y), abs=1e-15)
    assert_array_equal(ranker.predict(lazy_x).compute(), local.predict(x))


@pytest.mark.parametrize("name", sorted(set(xgb.sklearn.__all__) - {"XGBModel"}))
def test_estimators_show_their_real_defaults(name):
    kind = getattr(dxgb, f"Dask{name}")
    assert repr(kind()) == f"Dask{name}()"
    assert repr(kind(subsample=0.5)) == f"Dask{name}(subsample=0.5)"
    assert inspect.signature(kind).parameters["subsample"].default == kind().subsample


def test_estimators_refuse_data_in_memory(client):
    with pytest.raises(TypeError, match="y must be a Dask array"):
        dxgb.DaskXGBClassifier().fit(X, THREE)

"""A model keeps how its rows were read: the marker of missing values, times, and base margins."""

import copy
import datetime as dt
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import python_jobs
import scipy.sparse
import treering as xgb
import xgboost
from harness import predict, refusal, save, train
from matrices import Feed
from numpy.testing import assert_allclose, assert_array_equal
from treering import DMatrix, InputError

EXACT = {"eta": 1, "lambda": 0}
OPTIONS = ["--rounds", 3, "eta=1", "lambda=0"]


def fit(matrix, rounds=3, **options):
    return xgb.train(EXACT, matrix, rounds, verbose_eval=False, **options)


def saved(booster):
    return bytes(booster.save_raw("json"))


def marked(marker):
    """As a number the marker would go with the 10s or the 20s, and as a gap it has its own leaf."""
    return pd.DataFrame({"x": [marker, -2.0, 0.5, 3.0] * 10}), np.array([50.0, 10, 10, 20] * 10)


@pytest.mark.parametrize("marker", [-999, 0, 0.1, 99_999_999, np.inf])
def test_every_route_applies_the_models_marker(marker):
    x, y = marked(marker)
    trained = fit(DMatrix(x, y, missing=marker))
    trained.set_attr(note="kept")
    trained.save_model("model.json")
    assert train("--data", save(x.assign(label=y)), "--missing", marker, *OPTIONS).model == saved(
        fit(DMatrix(x, y, missing=marker))
    )
    assert_allclose(predict("train.csv"), y)
    Path("rows.txt").write_text(f"0 0:{marker}\n0 0:3\n")
    if np.isfinite(marker):
        assert_allclose(predict("rows.txt"), [50, 20])
        assert_allclose(trained.predict(DMatrix("train.csv")), y)
    stored = scipy.sparse.csr_matrix((x.x, [0] * 40, range(41)))
    through_xgboost = xgboost.Booster(model_file=trained.save_raw()).save_raw()
    for booster in (
        trained,
        trained[:1],
        copy.copy(trained),
        pickle.loads(pickle.dumps(trained)),
        xgb.Booster(model_file=through_xgboost),
    ):
        for rows in (x, x.to_numpy(), stored):
            assert_allclose(booster.inplace_predict(rows), y)
        assert_allclose(booster.predict(DMatrix(x), pred_contribs=True).sum(axis=1), y)
        assert float(booster.eval(DMatrix(x, y)).rpartition(":")[2]) == 0


def test_validation_and_more_training_apply_the_marker():
    x, y = marked(-999)
    data, history = DMatrix(x, y, missing=-999), {}
    first = fit(data, 1, evals=[(DMatrix(x, y), "valid")], evals_result=history)
    assert history["valid"]["rmse"] == [0]
    assert saved(fit(DMatrix(x, y), 2, xgb_model=first)) == saved(fit(data))
    first.save_model("first.json")
    more = ["--data", save(x.assign(label=y)), "--init-model", "first.json", "--workers", 2]
    assert train(*more, *OPTIONS, "--rounds", 2).model == saved(fit(data))


def test_a_marker_is_kept_though_training_never_met_it():
    x, y = marked(np.nan)
    booster = fit(DMatrix(x, y, missing=-999))
    assert_allclose(booster.inplace_predict(np.array([[-999], [7]]), missing=7), [50, 50])
    booster.set_attr(treering_missing=None)
    assert saved(booster) == saved(fit(DMatrix(x, y)))
    assert_allclose(booster.inplace_predict(np.array([[-999]])), [10])


def test_a_marker_removes_no_category_and_no_time():
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["0", "1", None, "1"] * 10),
            "hour": pd.to_timedelta([9, 0, 9, None] * 10, unit="h"),
        }
    )
    y = np.array([10.0, 20, 30, 40] * 10)
    booster = fit(DMatrix(frame, y, missing=0))
    assert_allclose(booster.inplace_predict(frame), y)
    booster.save_model("model.json")
    Path("rows.csv").write_text("kind,hour\n0,09:00\n1,00:00\n,09:00\n1,0\n")
    assert_allclose(predict("rows.csv"), y[:4])


def test_an_estimator_keeps_its_marker_in_a_file():
    x, y = marked(-999)
    xgb.XGBRegressor(n_estimators=1, **EXACT, missing=-999).fit(x, y).save_model("model.json")
    loaded = xgb.XGBRegressor()
    loaded.load_model("model.json")
    assert loaded.missing == -999
    assert_allclose(loaded.predict(x), y)

    plain = xgb.XGBRegressor(n_estimators=1, **EXACT).fit(*marked(np.nan))
    plain.save_model("plain.json")
    loaded.load_model("plain.json")
    assert_allclose(loaded.predict(x[:1]), [10])
    plain.set_params(missing=-999).save_model("changed.json")
    assert_allclose(xgb.Booster(model_file="changed.json").inplace_predict(x), y)
    own = xgb.XGBRegressor(missing=7)
    own.load_model("model.json")
    assert_allclose(own.predict(np.array([[7], [-999]])), [50, 50])


def test_equal_markers_give_equal_bytes_however_they_are_spelt():
    x, y = marked(np.nan)
    table = x.assign(label=y)
    expected = saved(fit(DMatrix(x, y, missing=-999.5)))
    for cell, option, dialect in [
        ("-999.50", "-999.5", {}),
        ("void", "void,-9.995e2,NA,-999.5", {}),
        ("-999,5", '"-999,5"', {"sep": ";", "decimal": ","}),
    ]:
        path = save(table, na_rep=cell, **dialect)
        assert train("--data", path, "--missing", option, *OPTIONS).model == expected


def test_a_word_that_is_no_value_is_not_kept_and_is_refused_later():
    x, y = marked(np.nan)
    path = save(x.assign(label=y), na_rep="void")
    assert train("--data", path, "--missing", "void", *OPTIONS).model == saved(fit(DMatrix(x, y)))
    assert "--missing" in refusal("predict", "--model", "model.json", "--data", path)


def test_a_marker_that_looks_like_a_date_or_a_truth_is_kept():
    days = ["1900-01-01", "2024-01-01", "2024-06-01", ""]
    table = pd.DataFrame({"day": days * 10, "label": [50, 10, 20, 50] * 10})
    train("--data", save(table), "--missing", "1900-01-01", *OPTIONS)
    assert_allclose(predict("train.csv"), table.label)
    frame = pd.DataFrame({"day": pd.to_datetime(days)})
    assert_allclose(xgb.Booster(model_file="model.json").inplace_predict(frame), table.label[:4])
    table = pd.DataFrame({"x": ["n", "0", "1"] * 10, "label": [50, 10, 20] * 10})
    train("--data", save(table), "--missing", "n", *OPTIONS)
    assert_allclose(predict("train.csv"), table.label)


MOMENTS = pd.Series(pd.date_range("2023-12-20 06:30", periods=40, freq="61h")).mask(
    np.arange(40) % 9 == 0
)
DAYS = MOMENTS.dt.normalize()
HOURS = MOMENTS - DAYS
Y = np.arange(40.0) * 7 % 13
IN_TOKYO = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


def column(values, library="pandas"):
    if library == "pandas":
        return pd.DataFrame({"when": values})
    table = pa.table({"when": values})
    return table if library == "arrow" else pl.from_arrow(table)


def in_every_library(*arrays):
    frames = [column(array, library) for array in arrays for library in ("arrow", "polars")]
    return frames + [column(pd.arrays.ArrowExtensionArray(array)) for array in arrays]


UNITS = ("s", "ms", "us", "ns")
CLOCKS = pa.array(MOMENTS.dt.time, from_pandas=True)
FORMS = {
    "moments": (
        MOMENTS,
        [column(MOMENTS.dt.as_unit(unit)) for unit in UNITS]
        + [column(IN_TOKYO), column(IN_TOKYO.astype(object)), column(MOMENTS.astype(object))]
        + in_every_library(pa.array(IN_TOKYO), *(pa.array(MOMENTS.dt.as_unit(u)) for u in UNITS)),
    ),
    "days": (
        DAYS,
        [
            column(DAYS.dt.date),
            column(DAYS.dt.to_period("D")),
            *in_every_library(*(pa.array(DAYS).cast(kind) for kind in (pa.date32(), pa.date64()))),
        ],
    ),
    "hours": (
        MOMENTS.dt.strftime("%H:%M"),
        [column(HOURS.dt.as_unit(unit)) for unit in UNITS]
        + [column(MOMENTS.dt.time), column(HOURS.astype(object))]
        + in_every_library(pa.array(HOURS), CLOCKS, CLOCKS.cast(pa.time32("s"))),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_frames_times_of_any_unit_are_those_of_a_text_file(name):
    written, frames = FORMS[name]
    model = train("--data", save(column(written).assign(label=Y)), *OPTIONS, "--workers", 2).model
    booster, expected = xgb.Booster(model_file="model.json"), predict("train.csv")
    assert len(set(expected)) > 5
    assert saved(fit(DMatrix("train.csv"))) == model
    for frame in frames:
        assert_array_equal(booster.inplace_predict(frame), expected)
        assert saved(fit(DMatrix(frame, Y))) == model
    frames[0].assign(label=Y).to_parquet("train.parquet", row_group_size=9)
    assert saved(fit(DMatrix("train.parquet"))) == model


MICROSECONDS = (MOMENTS - pd.Timestamp(0)) / pd.Timedelta(1, "us")


@pytest.mark.parametrize(
    "wrong",
    [MICROSECONDS, MICROSECONDS / 1e6, HOURS, MOMENTS.astype(str).astype("category")],
    ids=["microseconds", "seconds", "hours", "text"],
)
def test_a_date_feature_takes_nothing_else(wrong):
    data, other = DMatrix(column(MOMENTS), Y), DMatrix(column(wrong), Y)
    booster = pickle.loads(pickle.dumps(fit(data)))[:2]
    batches = [{"data": column(MOMENTS)}, {"data": column(wrong)}]
    for action in (
        lambda: booster.inplace_predict(column(wrong)),
        lambda: booster.predict(other),
        lambda: booster.eval(other),
        lambda: fit(data, evals=[(other, "valid")]),
        lambda: fit(other, xgb_model=booster),
        lambda: DMatrix(Feed(batches)),
    ):
        with pytest.raises(InputError, match=r"'when' has .* it has (dates|numbers)"):
            action()


def test_arrays_and_files_of_numbers_are_refused_for_a_date_feature():
    good = save(column(MOMENTS).assign(label=Y), "good.csv")
    train("--data", good, *OPTIONS)
    booster, seconds = xgb.Booster(model_file="model.json"), column(MICROSECONDS / 1e6).to_numpy()
    with pytest.raises(InputError, match="treering_times"):
        booster.inplace_predict(seconds)
    scoring = ["predict", "--model", "model.json", "--data"]
    for values, named in [(MICROSECONDS, "plain number"), (FORMS["hours"][0], "time of day")]:
        bad = save(column(values).assign(label=Y))
        for args in (
            scoring,
            ["train", "--data", good, "--valid"],
            ["train", "--init-model", "model.json", "--data"],
        ):
            message = refusal(*args, bad)
            assert "line 3" in message
            assert f"is a {named}, but the feature holds dates" in message
    Path("rows.txt").write_text("0 0:1.7e15\n")
    assert "dates or times" in refusal(*scoring, "rows.txt")
    booster.set_attr(treering_times=None)
    assert_array_equal(booster.inplace_predict(seconds), predict(good))


@pytest.mark.parametrize(
    "numbers",
    [MICROSECONDS, MICROSECONDS / 1e3, MICROSECONDS // 864e8, DAYS.dt.strftime("%Y%m%d")],
    ids=["microseconds", "milliseconds", "days", "digits"],
)
@pytest.mark.filterwarnings("ignore:.*become the same float32")
def test_dates_are_refused_for_a_feature_of_other_numbers(numbers):
    booster = fit(DMatrix(column(numbers.astype(float)), Y))
    booster.save_model("model.json")
    for model in (booster, xgb.Booster(model_file="model.json")):
        with pytest.raises(InputError, match="has dates, but in the model it has plain numbers"):
            model.inplace_predict(column(MOMENTS))
    path = save(column(MOMENTS).assign(label=Y))
    assert "is a date" in refusal("predict", "--model", "model.json", "--data", path)


def test_a_frames_durations_are_refused_for_numbers_that_only_look_like_seconds():
    milliseconds = np.arange(40.0) * 1000
    booster = xgb.Booster(model_file=fit(DMatrix(column(milliseconds), Y)).save_raw())
    with pytest.raises(InputError, match="in the model it has plain numbers"):
        booster.inplace_predict(column(pd.to_timedelta(milliseconds, unit="ms")))


def test_a_column_with_no_values_fits_any_type():
    booster = fit(DMatrix(column(MOMENTS), Y))
    assert booster.inplace_predict(column([np.nan])) == booster.inplace_predict(column(MOMENTS))[0]
    no_dates, no_numbers = (column(values[:1]) for values in (MOMENTS, MICROSECONDS))
    assert saved(fit(DMatrix(no_dates, [1]))) == saved(fit(DMatrix(no_numbers, [1])))
    batches = [{"data": no_numbers, "label": Y[:1]}, {"data": column(MOMENTS[1:]), "label": Y[1:]}]
    assert saved(fit(DMatrix(Feed(batches)))) == saved(booster)


def test_validation_may_have_dates_where_training_has_nothing():
    table = column(MOMENTS).assign(x=Y, label=Y)
    job = train("--data", save(table.assign(when=None)), "--valid", save(table, "valid.csv"))
    assert job.scores("valid-rmse") == job.scores("train-rmse")


def test_times_are_no_labels():
    with pytest.raises(InputError, match="label must be numbers"):
        DMatrix(np.zeros((1, 1)), pd.Series([dt.date(2024, 1, 1)]))


def test_workers_agree_on_their_reading():
    frame, margins = column(MOMENTS).assign(x=marked(-999)[0].x), Y / 2

    def work(rank):
        own = [slice(0), slice(1), slice(1, None)][rank]
        rows = frame[own].assign(when=np.nan) if rank == 1 else frame[own]
        return saved(fit(DMatrix(rows, Y[own], base_margin=margins[own], missing=-999)))

    expected = saved(fit(DMatrix(frame, Y, base_margin=margins, missing=-999)))
    assert python_jobs.results(3, work) == [expected] * 3
    assert json.loads(expected)["learner"]["attributes"] == {
        "treering_base_margin": "required",
        "treering_missing": '["-999"]',
        "treering_times": '{"date":[0]}',
    }
    for differ, named in [
        (lambda rank: DMatrix(frame, Y, missing=[0, -999][rank]), "the same `missing`"),
        (lambda rank: DMatrix(column([MICROSECONDS, MOMENTS][rank]), Y), "has plain numbers"),
    ]:
        errors = python_jobs.errors(2, lambda rank, differ=differ: fit(differ(rank)))
        assert all(named in error for error in errors)


def test_a_model_that_learnt_from_base_margins_needs_them():
    x, y = marked(7)
    margins = np.arange(40.0)
    data, bare = DMatrix(x, y + margins, base_margin=margins), DMatrix(x, y)
    booster = pickle.loads(pickle.dumps(fit(data)))
    estimator = xgb.XGBRegressor(n_estimators=1).fit(x, y, base_margin=margins)
    for action in (
        lambda: booster.inplace_predict(x),
        lambda: booster[:1].predict(bare, pred_contribs=True),
        lambda: booster.eval(bare),
        lambda: fit(data, evals=[(bare, "valid")]),
        lambda: fit(bare, xgb_model=booster),
        lambda: estimator.predict(x),
    ):
        with pytest.raises(InputError, match="no base_margin"):
            action()
    assert_allclose(booster.inplace_predict(x, base_margin=margins), y + margins)
    assert_array_equal(booster.predict(bare, pred_leaf=True), booster.predict(data, pred_leaf=True))

    path = save(x.assign(m=margins, label=y + margins))
    assert train("--data", path, "--base-margin", "m", *OPTIONS).model == saved(booster)
    assert "--base-margin" in refusal("predict", "--model", "model.json", "--data", path)
    again = ["train", "--data", path, "--ignore", "m", "--init-model", "model.json"]
    assert "--base-margin" in refusal(*again)
    assert_array_equal(predict(path, "--leaf"), booster.predict(bare, pred_leaf=True))
    booster.set_attr(treering_base_margin=None)
    theirs = xgboost.Booster(model_file="model.json")
    assert_allclose(booster.inplace_predict(x), theirs.inplace_predict(x))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("treering_missing", "-999"),
        ("treering_missing", json.dumps(["1"] * 1000)),
        ("treering_times", '{"date": [1]}'),
        ("treering_times", '{"date": [0], "time": [0]}'),
        ("treering_times", '{"date": [-1]}'),
        ("treering_times", '{"week": [0]}'),
        ("treering_times", "[0]"),
        ("treering_base_margin", "no"),
    ],
    ids=lambda text: text[:30],
)
def test_a_damaged_attribute_is_refused(name, value):
    document = json.loads(saved(fit(DMatrix(*marked(7)))))
    document["learner"]["attributes"][name] = value
    with pytest.raises(InputError, match=name):
        xgb.Booster(model_file=json.dumps(document).encode())

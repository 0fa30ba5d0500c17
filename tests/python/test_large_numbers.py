"""Whole numbers above 2^24: features that lose a difference are named; identifiers lose none."""

import json
import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import python_jobs
import treering as xgb
from fake_cudf import fake_cudf
from gpu_arrays import InterfaceArray, on_simulator
from scipy import sparse

ROWS = 60
LABEL = np.arange(ROWS) % 2


def frame_with(first, second):
    """The second number is in the last row only."""
    days = np.array([first] * (ROWS - 1) + [second])
    return pd.DataFrame({"size": np.arange(ROWS), "day": days})


class Halves(xgb.DataIter):
    """The second batch has its columns in another order."""

    def __init__(self, frame):
        super().__init__()
        self.parts = [frame[:-1], frame.iloc[-1:, ::-1]]

    def reset(self):
        self.left = list(self.parts)

    def next(self, input_data):
        if not self.left:
            return False
        part = self.left.pop(0)
        input_data(data=part, label=LABEL[: len(part)])
        return True


def with_a_gap(frame):
    frame = frame.convert_dtypes()
    frame.loc[3, "day"] = None
    return frame


def from_csv(frame, query="", **options):
    return xgb.DMatrix(harness.save(frame.assign(label=LABEL), **options) + query)


def from_parquet(frame):
    frame.assign(label=LABEL).to_parquet("train.parquet", row_group_size=ROWS - 1)
    return xgb.DMatrix("train.parquet")


def from_libsvm(frame):
    Path("train.svm").write_text("".join(f"1 0:1 1:{day}\n" for day in frame.day))
    return xgb.DMatrix("train.svm")


NAMED = {
    "pandas": lambda frame: xgb.DMatrix(frame, LABEL),
    "nullable": lambda frame: xgb.DMatrix(with_a_gap(frame), LABEL),
    "polars": lambda frame: xgb.DMatrix(pl.from_pandas(with_a_gap(frame)), LABEL),
    "lazy": lambda frame: xgb.QuantileDMatrix(pl.from_pandas(frame).lazy(), LABEL),
    "arrow": lambda frame: xgb.DMatrix(pa.table(with_a_gap(frame)), LABEL),
    "stream": lambda frame: xgb.DMatrix(pa.table(frame).to_reader(), LABEL),
    "batches": lambda frame: xgb.DMatrix(Halves(frame)),
    "slice": lambda frame: xgb.DMatrix(frame, LABEL).slice(range(1, ROWS)),
    "csv": from_csv,
    "quoted": lambda frame: from_csv(frame, quoting=1),
    "parquet": from_parquet,
}
UNNAMED = {
    "array": lambda frame: xgb.DMatrix(frame.to_numpy(), LABEL),
    "lists": lambda frame: xgb.DMatrix(frame.to_numpy().tolist(), LABEL),
    "sparse": lambda frame: xgb.DMatrix(sparse.coo_array(frame.to_numpy()), LABEL),
    "libsvm": from_libsvm,
}
ROUTES = NAMED | UNNAMED


def warnings_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return [str(warning.message) for warning in caught]


def train_and_predict(make):
    data = make()
    xgb.train({}, data, 2, [(make(), "valid")], verbose_eval=False).predict(data)


@pytest.mark.parametrize("route", ROUTES)
def test_numbers_that_become_one_are_named_once(route):
    name = "day" if route in NAMED else "f1"
    for low in (20240103, 2**24, -20240105, 2**60 + 1):
        frame = frame_with(low + 1, low)
        [text] = warnings_of(lambda f=frame: train_and_predict(lambda: ROUTES[route](f)))
        assert f"the column '{name}'," in text
        assert f"{low} and {low + 1}" in text


@pytest.mark.parametrize("route", ROUTES)
def test_numbers_that_stay_apart_are_not(route):
    for pair in [(20240103, 20240103), (20240103, 20240203), (2**24 - 1, 2**24), (2e9 + 0.5, 2e9)]:
        frame = frame_with(*pair)
        assert warnings_of(lambda f=frame: train_and_predict(lambda: ROUTES[route](f))) == []


@pytest.mark.parametrize("dtype", ["int32", "uint32", "uint64", "float64", ">i8", "object"])
def test_an_estimator_names_them_in_any_type(dtype):
    x = frame_with(20240103, 20240104).to_numpy().astype(dtype)
    [text] = warnings_of(lambda: xgb.XGBRegressor(n_estimators=1).fit(x, LABEL).predict(x))
    assert "'f1'" in text


def test_one_pair_among_many_numbers():
    days = 20_000_000 + 10 * np.random.default_rng(0).permutation(50_000)
    label = np.zeros(len(days))
    assert warnings_of(lambda: xgb.train({}, xgb.DMatrix(days[:, None], label), 1)) == []
    days[-1] = 20_000_001
    [text] = warnings_of(lambda: xgb.train({}, xgb.DMatrix(days[:, None], label), 1))
    assert "20000000 and 20000001" in text


@pytest.mark.parametrize("workers", [1, 3])
def test_the_command_says_it_once(workers):
    table = frame_with(20240103, 20240104).assign(label=LABEL)
    options = ["--data", harness.save(table), "--valid", "train.csv", "--workers", workers]
    errors = harness.train(*options, "--rounds", 1).stderr
    assert errors.count("float32") == 1
    assert "the column 'day'," in errors
    assert "20240103 and 20240104" in errors
    for option in ("--categorical", "--ignore"):
        assert "float32" not in harness.train(*options, "--rounds", 1, option, "day").stderr


def test_a_large_array_is_searched_to_its_last_row():
    x = np.zeros((300_000, 16))
    x[-2:, 5] = 20240103, 20240104
    [text] = warnings_of(lambda: xgb.train({}, xgb.DMatrix(x, x[:, 0]), 1))
    assert "'f5'" in text


def test_a_wide_sparse_matrix_is_searched_whole():
    x = sparse.csr_array(([20240103, 20240104], ([700, 701], [5, 5])), shape=(2000, 100_000))
    data = xgb.DMatrix(x, np.zeros(2000), missing=-1)
    [text] = warnings_of(lambda: xgb.train({}, data, 1))
    assert "'f5'" in text


def test_the_command_sees_through_separators_of_thousands():
    table = frame_with("20,240,103", "20,240,104").assign(label=LABEL)
    job = harness.train("--data", harness.save(table), "--thousands", ",", "--rounds", 1)
    assert "20240103 and 20240104" in job.stderr


def test_the_two_numbers_may_lie_on_different_workers():
    job = python_jobs.run(
        python_jobs.script("""
            with collective.CommunicatorContext():
                xgb.train({}, xgb.DMatrix(np.full((4, 1), 20240103 + task), [0, 1, 0, 1]), 1)
        """)
    ).finish()
    assert job.stderr.count("20240103 and 20240104") == 1


IDS = 20240103 + np.arange(ROWS) // 20


def test_classes_stay_apart():
    x = IDS[:, None] - IDS[0]
    for y in (IDS, pd.Series(IDS, dtype="category"), pl.Series(IDS), IDS.astype(float)):
        model = xgb.XGBClassifier(n_estimators=3).fit(x, y)
        np.testing.assert_array_equal(model.predict(x), IDS)


def test_queries_stay_apart():
    frame = pd.DataFrame({"x": LABEL, "label": LABEL, "id": IDS})
    frame.to_parquet("train.parquet")
    Path("train.svm").write_text("".join(f"1 qid:{query} 0:1\n" for query in IDS))
    for data in (
        *(xgb.DMatrix(frame[["x"]], qid=ids) for ids in (IDS, frame.id, pl.Series(IDS))),
        xgb.DMatrix(harness.save(frame), qid="id"),
        xgb.DMatrix("train.parquet", qid="id"),
        xgb.DMatrix("train.svm"),
    ):
        assert data.get_group().tolist() == [20, 20, 20]


def test_categories_stay_apart():
    label = 10 * (IDS - IDS[0])
    table = pd.DataFrame({"id": IDS, "label": label})
    exact = ["eta=1", "lambda=0", "--rounds", 3]
    job = harness.train("--data", harness.save(table), "--categorical", "id", *exact)
    assert json.loads(job.model)["learner"]["feature_types"] == ["c"]
    assert harness.predict("train.csv") == pytest.approx(label, abs=1e-3)
    booster = xgb.Booster(model_file="model.json")
    scores = booster.inplace_predict(table[["id"]].astype("category"))
    assert scores == pytest.approx(label, abs=1e-3)


@on_simulator()
def test_numbers_on_a_gpu_are_named_and_classes_there_stay_apart():
    cudf = fake_cudf()
    frame = frame_with(20240103, 20240104)
    for data, name in [(InterfaceArray(frame.to_numpy()), "f1"), (cudf.DataFrame(frame), "day")]:
        [text] = warnings_of(lambda d=data: xgb.train({"max_depth": 1}, xgb.DMatrix(d, LABEL), 1))
        assert f"the column '{name}'," in text
    model = xgb.XGBClassifier(n_estimators=1).fit(IDS[:, None] - IDS[0], InterfaceArray(IDS))
    assert model.classes_.tolist() == [20240103, 20240104, 20240105]

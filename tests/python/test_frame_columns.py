"""Text and vectors in frames of each library, and streams that are read batch by batch."""

import datetime as dt
import sys
import weakref
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import python_jobs
import treering as xgb
from matrices import Feed, categories_of, fit, model, values
from treering._data import _arrow
from treering._data._frames import as_frame


class OnlyStream:
    """It has nothing but the protocol, as a database's result may."""

    def __init__(self, rows):
        self.__arrow_c_stream__ = rows.__arrow_c_stream__


class OnlyArray:
    def __init__(self, table):
        self.__arrow_c_array__ = table.combine_chunks().to_batches()[0].__arrow_c_array__


def with_strings(dtype):
    def convert(table):
        frame = table.to_pandas()
        return frame.astype({name: dtype for name in frame if name in ("town", "id")})

    return convert


def in_chunks(table):
    return pl.concat(map(pl.from_arrow, table.to_batches(50)), rechunk=False)


FORMS = {
    "pandas": lambda table: table.to_pandas(),
    "objects": with_strings(object),
    "python strings": with_strings("string[python]"),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": in_chunks,
    "lazy": lambda table: in_chunks(table).lazy(),
    "arrow": lambda table: table,
    "stream": lambda table: OnlyStream(table.to_reader(7)),
    "array": OnlyArray,
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(_arrow, "_VALUES_PER_BATCH", 500)


def example(rows=300):
    """A table with text and vectors, the same rows as plain columns, and a label."""
    rng = np.random.default_rng(rows)
    towns = rng.choice(np.array(["Zürich", "NA", "Bern", None, "Aarau"]), rows)
    towns[: rows // 3] = None
    vectors = rng.integers(0, 9, (rows, 3)).astype(float)
    vectors[1::7] = np.nan
    days = [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in rng.integers(0, 99, rows)]
    lists = [None if np.isnan(row[0]) else row for row in vectors]
    table = pa.table({"town": towns, "v": lists, "day": days})
    plain = pd.DataFrame({"town": towns} | {f"v_{i}": vectors[:, i] for i in range(3)})
    label = np.nan_to_num(vectors) @ [1, -2, 3] + 9 * (towns == "NA") + [day.month for day in days]
    return table, plain.assign(day=days), label


def model_of_the_csv(plain, label):
    text = plain.assign(label=label).to_csv(index=False).replace("NA,", '"NA",')
    Path("rows.csv").write_text(text, "utf-8")
    return model(xgb.DMatrix("rows.csv"))


@each_form
def test_text_and_vectors_give_the_model_of_the_csv(form):
    table, plain, label = example()
    expected = model_of_the_csv(plain, label)
    assert model(xgb.DMatrix(form(table), label)) == expected
    assert model(xgb.QuantileDMatrix(form(table), label)) == expected
    cuts = [slice(0, 1), slice(1, 2), slice(2, 150), slice(150, 300)]  # row 1 has a null vector
    batches = [{"data": form(table[cut]), "label": label[cut]} for cut in cuts]
    assert model(xgb.DMatrix(Feed(batches))) == expected
    booster = fit(xgb.DMatrix(form(table), label))
    assert categories_of(booster) == [["Aarau", "Bern", "NA", "Zürich"]]
    assert booster.feature_names == list(plain)


@each_form
def test_prediction_reads_only_the_models_columns(form):
    table, plain, label = example()
    estimator = xgb.XGBRegressor(n_estimators=5).fit(form(table), label)
    booster = estimator.get_booster()
    expected = booster.predict(xgb.DMatrix(plain))
    more = table.add_column(0, "id", [[f"row {row}" for row in range(300)]])
    more = more.append_column("notes", [[{"a": ["b"]}] * 300])
    more = more.append_column("ragged", [[[1.0] * (row % 3) for row in range(300)]])
    np.testing.assert_array_equal(booster.inplace_predict(form(more)), expected)
    np.testing.assert_array_equal(estimator.predict(form(more)), expected)
    np.testing.assert_array_equal(estimator.apply(form(more)), estimator.apply(plain))
    # This row has neither a town nor a vector.
    assert booster.inplace_predict(form(more[1:2])) == expected[1]


@each_form
def test_vectors_of_another_length_are_refused_by_name(form):
    rows = [[1.0, 2.0]] * 600
    with pytest.raises(ValueError, match=r"'v' has .*vectors? of length 3.* 2"):
        xgb.DMatrix(form(pa.table({"v": [*rows, [1.0, 2.0, 3.0]]})))
    booster = fit(xgb.DMatrix(form(pa.table({"v": rows})), np.arange(600)))
    for row in ([1.0], [1.0, 2.0, 3.0]):
        with pytest.raises(ValueError, match=r"'v' has vectors of length .* in the model .* is 2"):
            booster.inplace_predict(form(pa.table({"v": [row]})))


def test_only_a_fixed_size_list_has_a_length_while_it_is_null():
    def batches(dtype):
        return Feed([{"data": pa.table({"v": pa.array([row], dtype)})} for row in (None, [1, 2])])

    matrix = xgb.DMatrix(batches(pa.list_(pa.int8(), 2)))
    np.testing.assert_array_equal(values(matrix), [[np.nan, np.nan], [1, 2]])
    with pytest.raises(ValueError, match=r"batch 2: the column 'v' .*\n.*fixed-size list"):
        xgb.DMatrix(batches(pa.list_(pa.int8())))


@each_form
def test_an_identifier_earns_a_warning(form):
    table = pa.table({"id": [f"row {row}" for row in range(100)], "town": ["a", "b"] * 50})
    with pytest.warns(UserWarning, match=r"^'id' has a different value in almost every row"):
        fit(xgb.DMatrix(form(table), np.arange(100)))


def test_an_identifier_is_judged_by_all_workers_rows_and_may_be_declared(capfd):
    ids = pd.DataFrame({"id": [f"row {row}" for row in range(40)]})

    def warnings_of(*shards):
        def train(rank):
            fit(xgb.DMatrix(shards[rank], np.arange(len(shards[rank]))))

        python_jobs.results(len(shards), train)
        return capfd.readouterr().err.count("like an identifier")

    assert warnings_of(ids[:20], ids[:0], ids[20:]) == 1
    assert warnings_of(ids, ids) == 0
    assert warnings_of(ids[:20], ids[20:].astype("category")) == 0


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_too_many_different_words_are_refused(library):
    matrix = xgb.DMatrix(library({"id": [f"r{row}" for row in range(70_000)]}), np.ones(70_000))
    with pytest.raises(ValueError, match=r"'id' has more than 65.?535 .* like an identifier"):
        fit(matrix)


@each_form
def test_text_is_refused_without_enable_categorical(form):
    with pytest.raises(ValueError, match=r"'town' has text.*enable_categorical=True"):
        xgb.DMatrix(form(pa.table({"town": ["a"]})), enable_categorical=False)


def test_text_cannot_be_declared_numeric():
    frame = pd.DataFrame({"x": [1.0, 2.0], "town": ["b", "a"]})
    with pytest.raises(ValueError, match="'town' has text, so its feature type must be 'c'"):
        xgb.DMatrix(frame, feature_types=["q", "q"])
    assert xgb.DMatrix(frame, feature_types=["q", "c"]).feature_types == ["q", "c"]


def test_text_is_no_label_but_vectors_and_typed_categories_are():
    for label in (pd.Series(["1"]), pd.Series(["1"], dtype=object), pl.Series(["1"])):
        with pytest.raises(ValueError, match="label must be numbers, but has text"):
            xgb.DMatrix([[0]], label)
    assert xgb.DMatrix([[0]], pl.Series([[1, 2]])).get_label().tolist() == [[1, 2]]
    truths = pa.array([True, False]).dictionary_encode()
    assert xgb.DMatrix([[0], [0]], truths).get_label().tolist() == [1, 0]


def test_threads_give_the_same_codes():
    rng = np.random.default_rng(0)
    words = np.array([f"word {number:03}" for number in range(500)], object)
    codes = rng.integers(500, size=(200_000, 2))
    table = pa.table(
        {"a": words[codes[:, 0]], "b": pa.array(words[codes[:, 1]]).dictionary_encode()}
    )
    for threads in (1, 4):
        np.testing.assert_array_equal(values(xgb.DMatrix(table, nthread=threads)), codes)


def test_numbers_are_read_in_place_and_a_polars_frame_keeps_its_chunks():
    numbers = np.arange(6000.0)
    vectors = pa.FixedSizeListArray.from_arrays(numbers, 2)
    table = pa.table({"x": numbers[:3000], "v": vectors})
    frame = pl.concat([pl.from_arrow(table)] * 2, rechunk=False)
    for data in (table, frame, table.to_pandas(types_mapper=pd.ArrowDtype)):
        chunks = [chunk for column in as_frame(data).columns for chunk in column.chunks]
        assert len(chunks) >= 3
        assert all(np.shares_memory(chunk, numbers) for chunk in chunks)
    assert frame.n_chunks("all") == [2, 2]


def test_polars_types_that_arrow_lacks():
    wide = pl.DataFrame({"a": pl.Series([-(2**100), None], dtype=pl.Int128)})
    np.testing.assert_array_equal(values(xgb.DMatrix(wide))[:, 0], [-(2.0**100), np.nan])
    with pytest.raises(ValueError, match="'thing' has the type Object"):
        xgb.DMatrix(pl.DataFrame({"thing": [object()]}))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_stream_is_let_go_of_batch_by_batch(kind):
    made, held = [], []

    def batches():
        for number in range(20):
            held.append(sum(array() is not None for array in made))
            array = np.full(1024, float(number))
            made.append(weakref.ref(array))
            yield pa.record_batch({"x": array})

    matrix = kind(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), batches()))
    np.testing.assert_array_equal(values(matrix)[:, 0], np.arange(20).repeat(1024))
    assert max(held) <= 1
    assert not any(array() is not None for array in made)


def test_a_stream_that_fails_or_has_no_rows():
    table = pa.table({"x": np.ones(600), "town": ["a"] * 600})

    def batches():
        yield from table.to_batches()
        raise OSError("the disk is gone")

    with pytest.raises(ValueError, match=r"Arrow stream failed: .*the disk is gone"):
        xgb.DMatrix(pa.RecordBatchReader.from_batches(table.schema, batches()))
    for empty in (table[:0].to_reader(), pl.from_arrow(table).lazy().filter(pl.col("x") > 1)):
        matrix = xgb.DMatrix(empty)
        assert (matrix.num_row(), matrix.feature_names) == (0, ["x", "town"])


def test_pandas_and_polars_need_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import datetime as dt, pandas as pd, polars as pl, treering as xgb
rows = {"town": ["b", "a", None, "a"], "v": [[1, 2], [3, 4], None, [5, 6]],
        "day": [dt.date(2024, 1, day) for day in (1, 2, 3, 4)]}
frames = pd.DataFrame(rows), pl.DataFrame(rows), pl.LazyFrame(rows)
models = [xgb.train({}, xgb.DMatrix(frame, [1, 5, 2, 7]), 2) for frame in frames]
print(len({bytes(model.save_raw()) for model in models}), *models[0].feature_types)
"""
    words = harness.Process(sys.executable, "-c", script).finish().stdout.split()
    assert words[:2] == ["1", "c"]
    assert len(words) == 5

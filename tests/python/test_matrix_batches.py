"""Rows from a DataIter, and from files."""

import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pytest
import python_jobs
import scipy.sparse as sp
import treering as xgb
from matrices import Feed, assert_twins, mixed, model, numbers, values

EDGES = [(0, 0), (0, 3), (3, 250), (250, 250), (250, 600)]


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_batches_may_differ_in_categories_and_column_order(kind):
    frame, y = mixed()
    frame.loc[:2, "town"] = None
    batches = []
    for begin, end in EDGES:
        part = frame[begin:end].assign(town=lambda f: f.town.cat.remove_unused_categories())
        part = part.assign(town=np.nan) if end == 3 else part.iloc[:, ::-1]
        batches.append({"data": part, "label": y[begin:end], "weight": y[begin:end].abs()})
    matrix = kind(Feed(batches))
    assert matrix.feature_types == ["float", "int", "float", "c", "c"]
    assert_twins(matrix, xgb.DMatrix(frame, y, weight=y.abs()))


def test_batches_may_be_sparse_or_dense_and_cut_queries():
    x, y = numbers(600)
    x[x == 0] = 1
    label, qid = y > np.median(y), np.arange(600) // 7
    forms = [np.asarray, sp.csr_array, np.asfortranarray, np.asarray, sp.csc_array]
    batches = [
        {"data": form(x[a:b]), "label": label[a:b], "qid": qid[a:b]}
        for form, (a, b) in zip(forms, EDGES, strict=True)
    ]
    matrix, plain = xgb.DMatrix(Feed(batches), missing=9), xgb.DMatrix(x, label, qid=qid, missing=9)
    assert model(matrix, objective="rank:map") == model(plain, objective="rank:map")
    part = matrix.slice([500, 4, 1], allow_groups=True)
    np.testing.assert_array_equal(values(part), values(plain)[[500, 4, 1]])


def test_a_batch_may_reuse_its_buffers():
    x, y = np.zeros((2, 1), np.float32), np.zeros((2, 2), np.float32)

    class Counting:
        def __iter__(self):
            for i in range(3):
                x[:], y[:] = i, [i, -i]
                yield {"data": x, "label": y}

    Path("cache").mkdir()
    matrix = xgb.DMatrix(Feed(Counting(), cache_prefix="cache/rows"))
    assert values(matrix).ravel().tolist() == [0, 0, 1, 1, 2, 2]
    assert matrix.get_label()[::2].tolist() == [[0, 0], [1, -1], [2, -2]]
    assert not list(Path("cache").iterdir())


PEAK = """
import re, numpy as np, treering as xgb
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
class Same(xgb.DataIter):
    def reset(self):
        self.left = 64
    def next(self, input_data):
        self.left -= 1
        if self.left >= 0:
            input_data(data=x)
        return self.left >= 0
x = np.ones((4096, 128), np.float32)
before = peak()
print(xgb.QuantileDMatrix(Same(cache_prefix="rows")).num_nonmissing() * 4, peak() - before)
"""


def test_batches_are_not_kept_in_memory():
    output = subprocess.check_output([sys.executable, "-c", PEAK], timeout=harness.PATIENCE)
    size, growth = map(int, output.split())
    assert size == 2**27
    assert growth < size / 4


ONE = {"data": np.ones((2, 2)), "label": [0, 1]}
TEXT = {"data": pd.DataFrame({"a": pd.Categorical(["x"])})}


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (
            [ONE, {**ONE, "data": np.ones((2, 3))}],
            "batch 2: the data has 3 features, but an earlier",
        ),
        ([ONE, {**ONE, "label": None}], "only some batches have label"),
        ([ONE, {**ONE, "label": np.ones((2, 2))}], "label has other columns"),
        ([{**ONE, "weight": [1]}, {**ONE, "weight": [1, 1, 1]}], "weight is for 1 rows"),
        ([TEXT, {"data": pd.DataFrame({"a": [1]})}], "'a' has numbers, but in an earlier batch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_batches_that_do_not_fit_are_refused(batches, message):
    with pytest.raises(ValueError, match=message):
        xgb.DMatrix(Feed(batches))


def test_a_wrong_iterator_is_refused():
    class Idle(Feed):
        def next(self, input_data):
            return True

    with pytest.raises(ValueError, match=r"Idle.next\(\) returned True"):
        xgb.DMatrix(Idle([]))
    with pytest.raises(ValueError, match="pass label with each batch"):
        xgb.DMatrix(Feed([ONE]), [0, 1])
    with pytest.raises(ValueError, match="cannot keep the matrix's values in absent"):
        xgb.DMatrix(Feed([ONE], cache_prefix="absent/rows"))


def write_parts(table, folder="parts"):
    Path(folder).mkdir()
    Path(folder, "_SUCCESS").touch()
    for i, (begin, end) in enumerate(EDGES):
        table[begin:end].to_parquet(f"{folder}/{i}.parquet", row_group_size=90, index=True)
    return folder


def test_parquet_is_its_frame():
    frame, y = mixed()
    frame["count"] = frame["count"].astype("category")
    table = frame.astype({"town": str}).assign(Target=y, mass=y.abs())
    plain = xgb.DMatrix(frame, y, weight=y.abs())
    table.to_parquet("one")
    write_parts(table, "_temporary")
    for path in (write_parts(table), "parts/*.parquet", "*/?.parquet", Path("one")):
        assert_twins(xgb.DMatrix(path, weight="mass"), plain)
    assert xgb.DMatrix("one", "size").feature_names == list(table.columns[1:])
    with pytest.raises(ValueError, match="'price': one has no such column"):
        xgb.DMatrix("one", "price")
    Path("one").write_bytes(Path("one").read_bytes()[:-9])
    with pytest.raises(ValueError, match="cannot read one as Parquet"):
        xgb.DMatrix("one")


@pytest.mark.parametrize("dtype", [str, "category"])
def test_parquet_may_have_text_labels(dtype):
    frame, y = mixed()
    table = frame.assign(label=np.select([y > 1, y > 0], ["high", "middle"], "low"))
    table = table.sort_values("label", ascending=False).astype({"label": dtype})
    folder, path = write_parts(table), harness.save(table)
    params = {"objective": "multi:softprob", "num_class": 3}
    models = python_jobs.results(2, lambda rank: model(xgb.DMatrix(folder), **params))
    assert models == [model(xgb.DMatrix(path), **params)] * 2


def test_parquet_rows_that_are_only_scored_need_no_labels_and_may_be_infinite():
    booster = xgb.train({}, xgb.DMatrix(pd.DataFrame({"x": [1.0, 2, 3]}), [0, 1, 2]), 2)
    rows = pd.DataFrame({"x": [np.inf, 1], "label": [np.nan, 1]})
    rows.to_parquet("rows")
    expected = booster.inplace_predict(rows[["x"]])
    np.testing.assert_array_equal(booster.predict(xgb.DMatrix("rows")), expected)
    for name, said in (("x", "label"), ("label", "inf")):
        rows.assign(**{name: 1.0}).to_parquet("rows")
        with pytest.raises(ValueError, match=said):
            xgb.train({}, xgb.DMatrix("rows"), 1)


def test_a_column_of_a_file_may_have_two_roles():
    pd.DataFrame({"x": [1, 2], "t": [3, 4], "y": [5, 6]}).to_parquet("rows")
    matrix = xgb.DMatrix("rows", "y", weight="y", label_lower_bound="t", label_upper_bound="t")
    assert matrix.feature_names == ["x"]
    assert list(matrix.get_label()) == list(matrix.get_weight()) == [5, 6]
    assert list(matrix.get_float_info("label_upper_bound")) == [3, 4]


def test_parquet_folders_may_be_columns():
    frame, y = mixed()
    table = frame.assign(colour=frame.pop("colour"), label=y).sort_values("colour", kind="stable")
    table.to_parquet("by_colour", partition_cols="colour", index=False)
    assert_twins(xgb.DMatrix("by_colour"), xgb.DMatrix(table.iloc[:, :-1], table.label))


def test_workers_share_parquet_without_cutting_a_query():
    frame, y = mixed()
    qid = np.searchsorted([100, 420, 450], np.arange(600), side="right")
    folder = write_parts(frame.assign(label=y > 0, query=qid))

    def work(rank):
        matrix = xgb.DMatrix(folder, qid="query")
        whole = xgb.DMatrix(folder, split=False) if rank == 1 else matrix
        return matrix.num_row(), whole.num_row(), model(matrix, objective="rank:ndcg")

    expected = model(xgb.DMatrix(frame, y > 0, qid=qid), objective="rank:ndcg")
    rows = [(420, 420), (0, 600), (180, 180)]
    assert python_jobs.results(3, work) == [(*pair, expected) for pair in rows]


def test_workers_with_different_parquet_files_are_refused():
    frame, y = mixed()
    folder = write_parts(frame.assign(label=y))
    for error in python_jobs.errors(2, lambda rank: xgb.DMatrix(f"{folder}/{1 + rank}.parquet")):
        assert "split=False" in error


def test_a_text_file_is_its_frame():
    frame, y = mixed()
    path = harness.save(frame.assign(price=y, mass=y.abs()))
    plain = xgb.DMatrix(frame, y, weight=y.abs())
    assert_twins(xgb.DMatrix(Path(path), "price", weight="mass"), plain)
    with pytest.raises(ValueError, match=r"absent\.csv"):
        xgb.DMatrix("absent.csv")


def test_a_libsvm_file_may_name_features_that_training_never_saw():
    Path("train.txt").write_text("0 0:1 1:1\n1 0:2\n" * 9)
    Path("test.txt").write_text("0 0:1 1:1\n1 0:2 7:1\n")
    train = xgb.DMatrix("train.txt?format=libsvm")
    booster = xgb.train({}, train, 2)
    assert (booster.predict(xgb.DMatrix("test.txt")) == booster.predict(train)[:2]).all()

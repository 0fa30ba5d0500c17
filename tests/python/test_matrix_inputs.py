"""Each kind of input gives the model of its plain twin."""

import decimal
import gc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import treering as xgb
from matrices import assert_twins, model, numbers, values
from treering.matrix import BorrowedMatrix


class OnlyDLPack:
    def __init__(self, array, device=1):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


class OnlyInterface:
    def __init__(self, array):
        self.array = array
        self.__array_interface__ = array.__array_interface__


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    records = np.zeros(x.shape, [("pad", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


def present(x):
    rows, columns = np.nonzero(~np.isnan(x))
    return sp.coo_array((x[rows, columns], (rows, columns)), shape=x.shape)


def repeated_and_unsorted(x):
    m = present(x[:, ::-1]).tocsr()
    indices = x.shape[1] - 1 - m.indices
    return sp.csr_matrix((np.repeat(m.data / 2, 2), np.repeat(indices, 2), 2 * m.indptr), x.shape)


def arrow(x, dtype="float32"):
    return pa.table({str(i): pa.array(c, from_pandas=True).cast(dtype) for i, c in enumerate(x.T)})


def unevenly_chunked(x):
    return pa.table(
        {str(i): pa.chunked_array([c[: 7 * i], c[7 * i :]]) for i, c in enumerate(x.T.copy())}
    )


WITH_GAPS = {
    "fortran": np.asfortranarray,
    "every other": lambda x: np.repeat(np.repeat(x, 2, 0), 2, 1)[::2, ::2],
    "part of wider rows": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f4"),
    "float16": lambda x: x.astype(np.float16),
    "float64": lambda x: x.astype(np.float64),
    "long double": lambda x: x.astype(np.longdouble),
    "negative zero": lambda x: np.where(x == 0, np.float32(-0.0), x),
    "objects": lambda x: np.where(np.isnan(x), None, x),
    "objects with NA": lambda x: pd.DataFrame(x).astype("Int8").to_numpy(object),
    "masked": lambda x: np.ma.array(np.nan_to_num(x).astype(int), mask=np.isnan(x)),
    "lists": np.ndarray.tolist,
    "dlpack": OnlyDLPack,
    "array interface": OnlyInterface,
    **{name: lambda x, n=name: present(x).asformat(n) for name in ("coo", "csr", "csc", "lil")},
    "csr of integers": lambda x: sp.csr_matrix(present(x), dtype=np.int16),
    "csr that holds NaN": lambda x: sp.bsr_array(x, blocksize=(1, x.shape[1])),
    "csr repeated and unsorted": repeated_and_unsorted,
    "pandas": pd.DataFrame,
    "pandas float64": lambda x: pd.DataFrame(x, dtype=float),
    "pandas in several blocks": lambda x: pd.concat([pd.Series(c) for c in x.T], axis=1),
    "pandas of all sorts": lambda x: pd.DataFrame(x).astype(
        {0: "Int64", 1: "Float32", 2: "int16[pyarrow]", 3: "Sparse[float64]", 4: object}
    ),
    "polars": lambda x: pl.from_arrow(arrow(x)),
    "polars lazy integers": lambda x: pl.from_arrow(arrow(x, "uint8")).lazy(),
    "arrow": arrow,
    "arrow batch": lambda x: arrow(x, "int64").to_batches()[0],
    "arrow stream": lambda x: arrow(x, "float64").to_reader(70),
    "arrow decimals": lambda x: arrow(x, pa.decimal128(9, 2)),
    "arrow chunks": unevenly_chunked,
}


@pytest.mark.parametrize("kind", WITH_GAPS)
def test_each_kind_of_input_is_its_plain_twin(kind):
    x, y = numbers()
    x[:, 0] = np.nan_to_num(x[:, 0], nan=1)
    matrix = xgb.DMatrix(WITH_GAPS[kind](x.copy()), y)
    gc.collect()
    np.testing.assert_array_equal(values(matrix), x)
    assert matrix.num_nonmissing() == np.count_nonzero(~np.isnan(x))
    assert_twins(matrix, xgb.DMatrix(x, y, feature_names=matrix.feature_names))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8"])
def test_whole_numbers(dtype):
    x, y = numbers(gaps=False)
    x = (x // 20).astype(dtype)
    assert_twins(xgb.DMatrix(x, y), xgb.DMatrix(x.astype(np.float32), y))


@pytest.mark.parametrize("make", [sp.dok_array, sp.dia_array])
def test_formats_that_keep_no_zeros(make):
    x, _ = numbers(20)
    dense = np.nan_to_num(x)
    expected = np.where(dense == 0, np.nan, dense)
    np.testing.assert_array_equal(values(xgb.DMatrix(make(dense))), expected)


def test_long_chunks_are_read_where_they_lie():
    x, y = numbers(9000, 3)
    columns = x.T.copy()
    table = pa.table(
        {str(i): pa.chunked_array(np.split(c, [3000 + i])) for i, c in enumerate(columns)}
    )
    for data in (table, pl.from_arrow(table, rechunk=False)):
        assert_twins(xgb.DMatrix(data, y), xgb.DMatrix(x, y, feature_names=table.column_names))


@pytest.mark.parametrize("missing", [-999, 0.1, np.inf])
@pytest.mark.parametrize("make", [np.asarray, np.asfortranarray, present, pd.DataFrame])
def test_another_value_may_be_missing(make, missing):
    x, y = numbers()
    marked = np.where(np.isnan(x), missing, x.astype(float))
    marked[0, 0] = x[0, 0] = np.nan
    matrix = xgb.DMatrix(make(marked), y, missing=missing)
    assert_twins(matrix, xgb.DMatrix(x, y, feature_names=matrix.feature_names))


def test_values_are_narrowed_once():
    # By way of float64 this integer would round down.
    large = 2**60 + 2**36 + 1
    expected = [[np.array([large]).astype(np.float32)[0]], [np.nan]]
    assert expected[0][0] != np.float32(float(large))
    column = [large, None]
    for data in (pd.Series(column, dtype="Int64"), pl.Series(column), pa.table({"a": column})):
        np.testing.assert_array_equal(values(xgb.DMatrix(data)), expected)
    tenth = [decimal.Decimal("0.1")]
    for data in (pd.Series(tenth), pl.Series(tenth), pa.table({"a": tenth})):
        assert values(xgb.DMatrix(data)) == np.float32(0.1)


def test_booleans_with_gaps():
    column = [True, None, False]
    for data in (pd.Series(column, dtype="boolean"), pl.Series(column), pa.table({"a": column})):
        matrix = xgb.DMatrix(data)
        np.testing.assert_array_equal(values(matrix), [[1], [np.nan], [0]])
        assert matrix.feature_types == ["i"]


def test_wide_columns_are_sorted_in_batches():
    x = np.random.default_rng(0).random((1100, 1100), np.float32)
    y = x[:, -1] + x[:, 0]
    assert model(xgb.DMatrix(np.asfortranarray(x), y)) == model(xgb.DMatrix(x, y))


def test_a_sparse_matrix_is_left_as_it_is():
    matrix = repeated_and_unsorted(numbers()[0])
    before = matrix.indices.copy()
    xgb.DMatrix(matrix)
    np.testing.assert_array_equal(matrix.indices, before)


SHARING = {
    "rows": lambda x: x,
    "columns": lambda x: x.T,
    "strided": lambda x: x[::2, ::-1],
    "dlpack": OnlyDLPack,
    "csr": lambda x: sp.csr_array((x.ravel(), np.tile(np.arange(4), 4), np.arange(0, 17, 4))),
    "pandas": lambda x: pd.DataFrame(x, copy=False),
    "pandas by column": lambda x: pd.DataFrame({"a": x[0], "b": x[1]}, copy=False),
    "pandas mixed": lambda x: pd.DataFrame({"a": x[0], "b": pd.Categorical([*"abab"])}, copy=False),
    "polars": lambda x: pl.from_arrow(pa.table({"a": x[0], "b": [1, 2, 3, 4]})),
    "arrow": lambda x: pa.table({"a": x[0], "b": [1, 2, 3, 4]}),
}


@pytest.mark.parametrize("missing", [None, -1])
@pytest.mark.parametrize("kind", SHARING)
def test_a_matrix_copies_what_fit_reads_in_place(kind, missing):
    x = np.ones((4, 4), np.float32)
    data = SHARING[kind](x)
    matrix, borrowed = xgb.DMatrix(data, missing=missing), BorrowedMatrix(data, missing=missing)
    part = matrix.slice([1, 0])
    x[:] = 7
    assert set(values(matrix)[:, 0]) == set(values(part)[:, 0]) == {1}
    assert set(values(borrowed)[:, 0]) == {7}


@pytest.mark.parametrize("dtype", ["f8", "i8", "i4", "i2", "i1", "u1", "?"])
@pytest.mark.parametrize("kind", ["rows", "columns", "strided", "pandas", "pandas mixed"])
def test_fit_reads_other_types_in_place_too(kind, dtype):
    x = np.zeros((4, 4), dtype)
    borrowed = BorrowedMatrix(SHARING[kind](x))
    x[:] = 1
    assert set(values(borrowed)[:, 0]) == {1}


def test_any_byte_but_zero_is_true():
    assert values(xgb.DMatrix(np.uint8([[0, 1, 255]]).view(bool))).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("other", [np.float32, int])
def test_copy_on_write_guards_a_pandas_frame(other):
    frame = pd.DataFrame(np.ones((3, 2), np.float32)).astype({1: other})
    matrix = BorrowedMatrix(frame)
    frame.iloc[0, 0] = 7
    assert (values(matrix) == 1).all()


def damaged():
    matrix = sp.csr_matrix(np.ones((2, 2)))
    matrix.indices[1] = 9
    return matrix


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (np.ones(3), ValueError, "two dimensions"),
        (np.ones((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        ([[1, 2], [3]], ValueError, "not rectangular"),
        (np.ones((2, 2), complex), ValueError, "complex128"),
        ([["a"]], ValueError, "real numbers"),
        (np.array([["a", 1]], object), ValueError, "not a number"),
        ({"a": [1]}, TypeError, "data is a dict"),
        (None, TypeError, "NoneType"),
        (OnlyDLPack(np.ones((2, 2)), device=10), TypeError, "unsupported device"),
        (damaged(), ValueError, "damaged"),
        (pd.DataFrame({"a": [1], "town": [{"x": 1}]}), ValueError, "'town' has the type"),
        (pd.DataFrame({"day": pd.interval_range(0, 1)}), ValueError, "'day'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "'a' is repeated"),
        (pl.DataFrame({"town": [{"x": 1}]}), ValueError, "'town' has structs"),
        (pa.table({"tags": [["x"]]}), ValueError, "'tags' has lists of other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_data_is_refused(data, kind, message):
    with pytest.raises(kind, match=message):
        xgb.DMatrix(data)


@pytest.mark.parametrize("value", [np.inf, -1e39])
def test_an_infinite_value_is_named(value):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, value]})
    with pytest.raises(ValueError, match="row 1 has a value in the column 'b' that is infinite"):
        model(xgb.DMatrix(frame, [0, 1]))

"""What the native code reads from an Arrow array of each type, against pyarrow's own values."""

import datetime as dt
import decimal
import uuid
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import treering as xgb
from matrices import fit, values
from treering._data._frames import as_frame

ROWS = 200
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
DECIMALS = [
    *(pa.decimal32(9, scale) for scale in (0, 2, 9)),
    *(pa.decimal64(18, scale) for scale in (0, 5)),
    *(pa.decimal128(38, scale) for scale in (-3, 0, 10, 30)),
    *(pa.decimal256(76, scale) for scale in (45, 76)),
]
TIMES = [
    pa.date32(),
    pa.date64(),
    *(pa.time32(unit) for unit in ("s", "ms")),
    *(pa.time64(unit) for unit in ("us", "ns")),
    *(pa.duration(unit) for unit in PER_SECOND),
    *(pa.timestamp(unit, zone) for unit in PER_SECOND for zone in (None, "Asia/Kathmandu")),
]
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view()]
WORDS = ["", "NA", " a", "a", "a\0b", "twelve bytes", "thirteen byte", "Zürich", "東京" * 40, "007"]


def random_ticks(dtype, rng):
    if pa.types.is_date(dtype):
        return rng.integers(-40_000, 40_000, ROWS) * (1 if dtype == pa.date32() else 86_400_000)
    unit = PER_SECOND[dtype.unit]
    low, high = (0, 86_400) if pa.types.is_time(dtype) else (-(4 * 10**9), 4 * 10**9)
    return rng.integers(low * unit, high * unit, ROWS) // rng.choice([1, 1000], ROWS)


def random_array(dtype, rng):
    """It has no nulls."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype.to_pandas_dtype())
        numbers = rng.integers(limits.min, limits.max, ROWS, limits.dtype, endpoint=True)
        numbers >>= rng.integers(0, limits.bits, ROWS, limits.dtype)
        numbers[20:22] = limits.min, limits.max
        return pa.array(numbers)
    if dtype in FLOATS:
        size = dtype.byte_width
        numbers = np.frombuffer(rng.bytes(ROWS * size), f"f{size}").copy()
        numbers[20:26] = 0.1, -0.0, np.inf, -np.inf, np.nan, 6e-8
        numbers[100:] = rng.normal(0, 100, ROWS - 100)
        return pa.array(numbers)
    if dtype in DECIMALS:
        sizes = rng.integers(1, dtype.precision + 1, ROWS)
        digits = [rng.choice(["", "-"]) + "".join(rng.choice([*"0123456789"], n)) for n in sizes]
        words = [int(own).to_bytes(dtype.byte_width, "little", signed=True) for own in digits]
        return pa.Array.from_buffers(dtype, ROWS, [None, pa.py_buffer(b"".join(words))])
    if dtype in TIMES:
        return pa.array(random_ticks(dtype, rng).astype(f"i{dtype.byte_width}")).view(dtype)
    if dtype == pa.bool_():
        return pa.array(rng.random(ROWS) < 0.5)
    words = [WORDS[pick] for pick in rng.integers(len(WORDS), size=ROWS)]
    return pa.array(words if dtype in TEXTS else [word.encode() for word in words], dtype)


def with_nulls(array, rng):
    """The values under the nulls stay in their buffer."""
    valid = pa.array(rng.random(len(array)) < 0.8).buffers()[1]
    return pa.Array.from_buffers(array.type, len(array), [valid, *array.buffers()[1:]])


def forms_of(array, rng):
    for whole in (array, with_nulls(array, rng)):
        yield whole
        yield whole[13:-5]
        yield pa.chunked_array([whole[3:70], whole[:0], whole[77:]])


def expected_numbers(array):
    dtype = array.type
    if dtype in TIMES:
        chunks = getattr(array, "chunks", [array])
        plain = pa.type_for_alias(f"int{dtype.bit_width}")
        ticks = [tick for chunk in chunks for tick in chunk.view(plain).to_pylist()]
        unit = {pa.date32(): Fraction(1, 86_400), pa.date64(): 1000}.get(dtype)
        numbers = [t if t is None else t / Fraction(unit or PER_SECOND[dtype.unit]) for t in ticks]
    else:
        numbers = array.to_pylist()
    exact = dtype.to_pandas_dtype() if dtype in INTEGERS else float
    with np.errstate(over="ignore"):
        return np.array([np.nan if n is None else np.float32(exact(n)) for n in numbers], "f4")


def read_words(array):
    (column,) = as_frame(pa.table({"x": array})).columns
    return [None if np.isnan(code) else column.categories[int(code)] for code in column.joined()]


def as_dictionary(entries, rng, index_type="int32", ordered=False):
    picks = rng.integers(min(len(entries), 127), size=ROWS).astype(index_type)
    return pa.DictionaryArray.from_arrays(
        with_nulls(pa.array(picks), rng), entries, ordered=ordered
    )


@pytest.mark.parametrize("dtype", [pa.bool_(), *INTEGERS, *FLOATS, *DECIMALS, *TIMES], ids=str)
def test_numbers_and_times(dtype):
    rng = np.random.default_rng(0)
    for array in forms_of(random_array(dtype, rng), rng):
        for data in (array, pa.table({"x": array})):
            np.testing.assert_array_equal(values(xgb.DMatrix(data))[:, 0], expected_numbers(array))


@pytest.mark.parametrize("dtype", [*TEXTS, *BINARIES], ids=str)
def test_text(dtype):
    rng = np.random.default_rng(0)
    for array in forms_of(random_array(dtype, rng), rng):
        expected = [w.encode() if isinstance(w, str) else w for w in array.to_pylist()]
        assert read_words(array) == expected


def test_categories_that_are_bytes_of_a_fixed_length_are_hexadecimal():
    ids = [uuid.UUID(int=7**power) for power in range(40, 44)]
    entries = pa.array([one.bytes for one in ids], pa.binary(16))[2:]
    array = pa.DictionaryArray.from_arrays([0, 1], entries)
    assert read_words(array) == [str(one).encode() for one in ids[2:]]
    short = pa.array([b"\x00\xfe", None], pa.binary(2))
    assert read_words(short.dictionary_encode()) == [b"00fe", None]


@pytest.mark.parametrize("index_type", [str(dtype) for dtype in INTEGERS])
@pytest.mark.parametrize("ordered", [False, True])
def test_dictionaries_with_null_and_repeated_entries(index_type, ordered):
    rng = np.random.default_rng(0)
    entries = pa.array(["cut off", "b", None, "a", "NA", "b", None])[1:]
    array = as_dictionary(entries, rng, index_type, ordered)[9:]
    assert read_words(array) == [word and word.encode() for word in array.to_pylist()]
    (column,) = as_frame(array).columns
    assert column.categories == ([b"b", b"a", b"NA"] if ordered else [b"NA", b"a", b"b"])


def value_of(name, dtype):
    """Parses a category's name as pandas or Python would."""
    if pa.types.is_timestamp(dtype):
        return pd.Timestamp(name)
    if pa.types.is_date(dtype):
        return dt.date.fromisoformat(name)
    if dtype in TIMES:
        hours, minutes, seconds = map(Fraction, name.lstrip("-").split(":"))
        size = (3600 * hours + 60 * minutes + seconds) * PER_SECOND[dtype.unit]
        return -size if name.startswith("-") else size
    if dtype in FLOATS:
        return float(name) if dtype == pa.float64() else float(np.float32(name))
    return {"True": True, "False": False}[name] if dtype == pa.bool_() else decimal.Decimal(name)


@pytest.mark.parametrize("dtype", [pa.bool_(), *INTEGERS, *FLOATS, *DECIMALS, *TIMES], ids=str)
def test_a_typed_category_is_named_by_its_exact_value(dtype):
    rng = np.random.default_rng(0)
    array = as_dictionary(with_nulls(random_array(dtype, rng), rng)[7:], rng)
    entries = array.dictionary
    if pa.types.is_time(dtype) or pa.types.is_duration(dtype):
        entries = entries.view(pa.type_for_alias(f"int{dtype.bit_width}"))
    expected = [v if v == v else None for v in entries.take(array.indices).to_pylist()]
    assert [name and value_of(name.decode(), dtype) for name in read_words(array)] == expected


LISTS = {
    "list": pa.list_,
    "large": pa.large_list,
    "fixed": lambda items: pa.list_(items, 3),
    "view": pa.list_view,
    "large view": pa.large_list_view,
}


@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("items", [pa.float32(), pa.float64(), pa.uint16(), pa.bool_()], ids=str)
@pytest.mark.parametrize("gaps", ["none", "items", "rows"])
def test_lists_of_numbers(kind, items, gaps):
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, 2 if items == pa.bool_() else 99, (40, 3))
    absent = (rng.random((40, 3 if gaps == "items" else 1)) < 0.3) & (gaps != "none")
    cells = np.where(absent, None, numbers.astype(items.to_pandas_dtype()).astype(object)).tolist()
    rows = [None if gaps == "rows" and row[0] is None else row for row in cells]
    array = pa.array(rows, LISTS[kind](items))
    expected = np.where(absent, np.nan, numbers)
    for column in (array[5:], pa.chunked_array([array[5:11], array[11:]])):
        matrix = xgb.DMatrix(pa.table({"v": column}))
        assert matrix.feature_names == ["v_0", "v_1", "v_2"]
        np.testing.assert_array_equal(values(matrix), expected[5:])


def test_a_list_may_hold_its_numbers_in_a_dictionary():
    items = pa.DictionaryArray.from_arrays([2, None, 1, 0], pa.array([1.5, None, 7]))
    matrix = xgb.DMatrix(pa.FixedSizeListArray.from_arrays(items, 2))
    np.testing.assert_array_equal(values(matrix), [[7, np.nan], [np.nan, 1.5]])


def spark_vectors(rows):
    fields = {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    return pa.array(
        [row and dict(zip(fields, row, strict=True)) for row in rows], pa.struct(fields)
    )


def test_sparks_vectors():
    dense, sparse, empty = (1, None, None, [1, 2, 3]), (0, 3, [2], [5]), (0, 3, [], [])
    array = spark_vectors([dense, None, sparse, dense, empty])[1:]
    expected = [[np.nan] * 3, [0, 0, 5], [1, 2, 3], [0, 0, 0]]
    for data in (array, pa.table({"v": array})):
        np.testing.assert_array_equal(values(xgb.DMatrix(data)), expected)
    for wrong in ((0, 3, [3], [5]), (0, 3, [-1], [5]), (0, 3, [0, 1], [5])):
        with pytest.raises(ValueError, match="'v' has a sparse vector in row 1"):
            xgb.DMatrix(pa.table({"v": spark_vectors([dense, wrong])}))


@pytest.mark.parametrize(
    ("dtype", "first"),
    [
        (pa.int32(), 2**24),
        (pa.uint64(), 2**62),
        (pa.float64(), 2**40),
        (pa.decimal128(30, 4), 2**62 + 1),
        (pa.list_(pa.int64()), 2**62 + 1),
    ],
    ids=str,
)
def test_large_whole_numbers_are_read_exactly(dtype, first):
    numbers = [5, None, first, first + 1]
    array = pa.array([[0, n] for n in numbers] if pa.types.is_list(dtype) else numbers, dtype)
    name = "x_1" if pa.types.is_list(dtype) else "x"
    with pytest.warns(UserWarning, match=f"'{name}'.* such as {first} and {first + 1},"):
        fit(xgb.DMatrix(pa.table({"x": array[1:]}), [0, 1, 2]))


@pytest.mark.parametrize(
    "array",
    [
        pa.array([b"\xff"]),
        pa.array([bytes(16)], pa.uuid()),
        pa.array([{"a": 1}]),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([["a"]]),
        pa.array([[[1.0]]]),
        pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]),
        pa.RunEndEncodedArray.from_arrays([1], [1.0]),
        pa.DictionaryArray.from_arrays([0], pa.array([[1.0]])),
        pa.array(pd.Series(pd.period_range("2024-01", periods=1, freq="M"))),
    ],
    ids=lambda array: str(array.type)[:12],
)
def test_any_other_column_is_refused_by_name_unless_the_model_lacks_it(array):
    table = pa.table({"x": [1.0], "odd": array})
    with pytest.raises(ValueError, match=r"the column 'odd' has .*\n  next: "):
        xgb.DMatrix(table)
    booster = fit(xgb.DMatrix(table.select(["x"]), [3]))
    assert booster.inplace_predict(table) == booster.inplace_predict(table.to_reader()) == 3

"""Converts pandas, cuDF, Polars and Arrow frames to tables, column by column."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import gpu_array, holds_numbers, is_cudf
from .._arrays._host import Floats, Readable, is_a, to_float32, to_readable
from ._times import Times, arrow_times, pandas_times, polars_times

# Chunks that are shorter on average are concatenated, since each adds overhead to every pass.
_SHORTEST_MEAN_CHUNK = 1024
_EXACT_CODES = 2**24
_TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float"}
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


@dataclass
class Column:
    """One feature of a frame. `type` is spelt as in `feature_types`."""

    chunks: list[Readable]
    type: str
    categories: Sequence[object] = ()
    declared: bool = False  # the categories are part of the column's type, and not only an encoding
    lists_differ: bool = False  # its chunks declare different categories
    time: _core.TimeKind | None = None  # set if the values are dates or times, in seconds

    def joined(self) -> Floats:
        chunks = (to_float32(chunk, "data") for chunk in self.chunks)
        return np.concatenate([np.empty(0, np.float32), *chunks])


@dataclass
class Frame:
    rows: int
    names: list[str]
    columns: list[Column]
    block: Readable | None = None  # all columns as one 2-D array, instead of their chunks
    on_gpu: list[_core.GpuArray] = field(default_factory=list)  # or one GPU array for each column


class _Borrowed(np.ndarray[Any, np.dtype[Any]]):
    """A view that keeps its pandas owner alive, so that copy-on-write protects its values."""

    owner: object


def _borrow(values: Readable, owner: object) -> Readable:
    if values.flags.owndata:
        return values
    borrowed = values.view(_Borrowed)
    borrowed.owner = owner
    return borrowed


def _wrong_type(name: str, dtype: object) -> Exception:
    return _core.InputError(
        f"the column {name!r} has the type {dtype}, but it must be int, float, bool or category, "
        "or on the host a date or a time; convert it, or leave it out"
    )


def _time_column(times: Times) -> Column:
    seconds, kind = times
    return Column([seconds], "float", time=kind)


def _codes(codes: NDArray[Any]) -> Floats:
    values = codes.astype(np.float32)
    values[codes < 0] = np.nan
    return values


def _category_names(index: Any) -> list[object]:
    """Lists the categories. Floats stay NumPy scalars, so that a float32 prints its short form."""
    return list(index.to_numpy() if index.dtype.kind == "f" else index.tolist())


def column_names(index: Any) -> list[str]:
    several_levels = index.nlevels > 1
    return [" ".join(map(str, key)) if several_levels else str(key) for key in index]


def _pandas_column(series: Any, name: str) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        names = _category_names(dtype.categories)
        return Column([_codes(series.array.codes)], "c", names, declared=True)
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow_column(series.array.__arrow_array__(), name)
    if isinstance(dtype, pd.SparseDtype):
        return _pandas_column(series.sparse.to_dense(), name)
    kind = dtype.kind
    if kind not in _TYPE_OF_KIND:
        if series.isna().all():
            return Column([np.full(len(series), np.nan, np.float32)], "float")
        if kind != "O" or pd.api.types.infer_dtype(series) not in _NUMERIC_OBJECTS:
            if times := pandas_times(series):
                return _time_column(times)
            raise _wrong_type(name, dtype)
    if isinstance(dtype, np.dtype):
        values = _borrow(to_readable(series.to_numpy(), f"the column {name!r}"), series)
    else:
        with np.errstate(over="ignore"):
            values = _borrow(series.to_numpy(dtype=np.float32, na_value=np.nan), series)
    return Column([values], _TYPE_OF_KIND.get(kind, "float"))


def _is_one_block(data: Any) -> bool:
    """Returns whether pandas holds the frame as one numeric NumPy block, which needs no copy."""
    dtypes = set(data.dtypes)
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if not isinstance(dtype, np.dtype) or dtype.kind not in _TYPE_OF_KIND:
        return False
    return np.may_share_memory(data.iloc[:1].to_numpy(), data.iloc[:1, 0].to_numpy())


def _pandas_frame(data: Any) -> Frame:
    data = data.to_frame() if data.ndim == 1 else data
    names = column_names(data.columns)
    if _is_one_block(data):
        block = _borrow(to_readable(data.to_numpy(), "data"), data.copy(deep=False))
        columns = [Column([], _TYPE_OF_KIND[data.dtypes.iloc[0].kind])] * len(names)
        return Frame(len(data), names, columns, block)
    columns = [_pandas_column(s, name) for name, (_, s) in zip(names, data.items(), strict=True)]
    return Frame(len(data), names, columns)


def _cudf_column(series: Any, name: str) -> tuple[Column, _core.GpuArray]:
    """Only the names of categories are copied to the host."""
    dtype, what = series.dtype, f"the column {name!r}"
    if dtype.name == "category":
        categories = _category_names(series.cat.categories.to_pandas())
        return Column([], "c", categories, declared=True), gpu_array(series, what)
    if dtype.name.startswith("decimal"):
        return Column([], "float"), gpu_array(series.astype("float64"), what)
    if holds_numbers(series):
        return Column([], _TYPE_OF_KIND[dtype.kind]), gpu_array(series, what)
    if series.null_count < len(series):
        raise _wrong_type(name, dtype)
    nulls = gpu_array(series.isna(), what)
    return Column([], "float"), nulls.with_nulls(nulls)


def _cudf_frame(data: Any) -> Frame:
    data = data.to_frame() if data.ndim == 1 else data
    names = column_names(data.columns)
    read = [_cudf_column(s, name) for name, (_, s) in zip(names, data.items(), strict=True)]
    return Frame(len(data), names, [c for c, _ in read], on_gpu=[array for _, array in read])


def _polars_column(series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Categorical:
        # Polars' own codes may index every category in the process, so they are rebuilt.
        text = series.cast(pl.String)
        series = text.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String).sort()))
    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Float32).to_numpy()
        return Column([codes], "c", series.dtype.categories.to_list(), declared=dtype == pl.Enum)
    if series.null_count() == len(series) and not (dtype.is_numeric() or dtype == pl.Boolean):
        return Column([np.full(len(series), np.nan, np.float32)], "float")
    if dtype.is_temporal():
        return _time_column(polars_times(series))
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        raise _wrong_type(series.name, dtype)
    if dtype == pl.Decimal:
        series = series.cast(pl.Float64)
    chunks = series.get_chunks() if dtype in (pl.Float32, pl.Float64) else [series.cast(pl.Float32)]
    kind = "i" if dtype == pl.Boolean else "int" if dtype.is_integer() else "float"
    return Column([chunk.to_numpy() for chunk in chunks], kind)


def _arrow_numbers(chunk: Any) -> Readable:
    import pyarrow as pa

    if pa.types.is_decimal(chunk.type):
        chunk = chunk.cast(pa.string()).cast(pa.float64())  # the direct cast rounds differently
    if chunk.null_count == 0 or pa.types.is_floating(chunk.type):
        return to_readable(chunk.to_numpy(zero_copy_only=False), "data")
    # With nulls, NumPy would get integers as float64, and they would be rounded twice.
    filled = chunk.fill_null(False if pa.types.is_boolean(chunk.type) else 0)
    values: Floats = filled.to_numpy(zero_copy_only=False).astype(np.float32)
    values[chunk.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return values


def _arrow_categories(chunks: Sequence[Any], ordered: bool) -> Column:
    import pyarrow as pa

    codes: dict[str, int] = {}
    categories: dict[str, object] = {}  # the original values, which keep their type
    values = []
    dictionary, recoded = None, np.empty(0, np.float32)
    dictionaries = 0
    for chunk in [chunk for chunk in chunks if len(chunk) > 0] or chunks[:1]:
        if dictionary is None or not dictionary.equals(chunk.dictionary):
            dictionaries += 1
            dictionary = chunk.dictionary
            names = dictionary.to_pylist()
            if pa.types.is_float32(dictionary.type):
                names = [None if name is None else np.float32(name) for name in names]
            found = [
                np.nan
                if name is None or name != name
                else codes.setdefault(_text(name), len(codes))
                for name in names
            ]
            recoded = np.array([*found, np.nan], np.float32)
            categories.update((_text(name), name) for name in names if name is not None)
        values.append(recoded[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
    return Column(values, "c", [categories[text] for text in codes], ordered, dictionaries > 1)


def _arrow_column(array: Any, name: str) -> Column:
    import pyarrow as pa

    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    dtype = array.type
    if pa.types.is_dictionary(dtype):
        return _arrow_categories(chunks, dtype.ordered)
    if pa.types.is_boolean(dtype):
        kind = "i"
    elif pa.types.is_integer(dtype):
        kind = "int"
    elif pa.types.is_floating(dtype) or pa.types.is_decimal(dtype):
        kind = "float"
    elif array.null_count == len(array):
        return Column([np.full(len(array), np.nan, np.float32)], "float")
    elif times := arrow_times(array):
        return _time_column(times)
    else:
        raise _wrong_type(name, dtype)
    return Column([_arrow_numbers(chunk) for chunk in chunks], kind)


def pandas_notes(schema: Any) -> tuple[set[str], set[str]]:
    """Returns the names of the index columns and of the categorical ones that pandas wrote."""
    notes = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    index = {name for name in notes.get("index_columns", []) if isinstance(name, str)}
    columns = notes.get("columns", [])
    return index, {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}


def _arrow_frame(data: Any) -> Frame:
    index, _ = pandas_notes(data.schema)
    kept = [(n, c) for n, c in zip(data.schema.names, data.columns, strict=True) if n not in index]
    return Frame(data.num_rows, [n for n, _ in kept], [_arrow_column(c, n) for n, c in kept])


def in_memory(data: Any) -> Any:
    """Materialises a lazy frame or an Arrow stream, so that it can be read more than once."""
    if is_a(data, "polars", "LazyFrame"):
        return data.collect()
    if hasattr(data, "__arrow_c_stream__") and not (
        is_a(data, "pandas", "DataFrame", "Series")
        or is_a(data, "polars", "DataFrame", "Series")
        or is_a(data, "pyarrow", "Table", "RecordBatch", "ChunkedArray")
        or is_cudf(data)
    ):
        import pyarrow as pa

        return pa.table(data)
    return data


def as_frame(data: Any) -> Frame | None:
    """Returns None if `data` is not a data frame."""
    if is_cudf(data):
        return _cudf_frame(data)
    if is_a(data, "pandas", "DataFrame", "Series"):
        return _pandas_frame(data)
    data = in_memory(data)
    if is_a(data, "polars", "Series"):
        data = data.to_frame()
    if is_a(data, "polars", "DataFrame"):
        return Frame(data.height, data.columns, [_polars_column(s) for s in data.get_columns()])
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return _arrow_frame(data)
    if is_a(data, "pyarrow", "Array", "ChunkedArray"):
        return Frame(len(data), [], [_arrow_column(data, "0")])
    return None


def _text(category: object) -> str:
    if isinstance(category, bytes):
        return category.decode(errors="surrogateescape")
    return str(category)


def category_type(values: Iterable[object]) -> _core.CategoryType:
    is_text = any(isinstance(value, str | bytes) for value in values)
    return _core.CategoryType.TEXT if is_text else _core.CategoryType.VALUES


def _slices_between(chunks: list[Readable], edges: list[int]) -> Iterator[Readable]:
    """Yields a column's values between consecutive `edges`, which must include its chunks' ends."""
    remaining = (chunk for chunk in chunks if len(chunk) > 0)
    rest = np.empty(0, np.float32)
    for begin, end in pairwise(edges):
        rest = rest if len(rest) > 0 else next(remaining)
        yield rest[: end - begin, np.newaxis]
        rest = rest[end - begin :]


def frame_table(frame: Frame, missing: float, enable_categorical: bool) -> _core.Table:
    table = _core.Table(len(frame.columns))
    table.categorical = [column.type == "c" for column in frame.columns]
    for feature, column in enumerate(frame.columns):
        if column.time is not None:
            table.mark_times(feature, column.time)
        if column.type != "c":
            continue
        name = frame.names[feature] if frame.names else feature
        if not enable_categorical:
            raise _core.InputError(
                f"the column {name!r} is categorical; pass enable_categorical=True"
            )
        if len(column.categories) > _EXACT_CODES:
            raise _core.InputError(f"the column {name!r} has too many categories; leave it out")
        names = [_text(c).encode(errors="surrogateescape") for c in column.categories]
        one_list = column.declared and not column.lists_differ
        table.set_categories(
            feature, names, category_type(column.categories), column.declared, one_list
        )

    if frame.on_gpu:
        table.add_on_gpu(frame.on_gpu, missing)
        return table
    if frame.block is not None:
        table.add_dense(frame.rows, [frame.block], missing)
        return table
    columns = [column.chunks for column in frame.columns]
    edges = sorted({0, frame.rows}.union(*(accumulate(map(len, chunks)) for chunks in columns)))
    if len(edges) > 2 and frame.rows < _SHORTEST_MEAN_CHUNK * (len(edges) - 1):
        columns = [c.chunks if len(c.chunks) == 1 else [c.joined()] for c in frame.columns]
        edges = [0, frame.rows]
    parts = [_slices_between(chunks, edges) for chunks in columns]
    for begin, end in pairwise(edges):
        table.add_dense(end - begin, [next(part) for part in parts], missing)
    return table

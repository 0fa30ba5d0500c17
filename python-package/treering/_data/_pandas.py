"""Converts pandas' and cuDF's frames, column by column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import gpu_array, holds_numbers
from .._arrays._host import Floats, Readable, to_float32, to_readable
from ._arrow import chunked_column, converted
from ._frame_columns import Column, Frame, Request, blank_column, frame_of
from ._times import pandas_times

_TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float"}
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


class _Borrowed(np.ndarray[Any, np.dtype[Any]]):
    """A view that keeps its pandas owner alive, so that copy-on-write protects its values."""

    owner: object


def _borrow(values: Readable, owner: object) -> Readable:
    if values.flags.owndata:
        return values
    borrowed = values.view(_Borrowed)
    borrowed.owner = owner
    return borrowed


def _wrong_type(name: str, dtype: object, allowed: str) -> Exception:
    return _core.InputError(
        f"the column {name!r} has the type {dtype}, which cannot be a feature\n"
        f"  next: convert it to {allowed}, or leave it out"
    )


def _codes(codes: NDArray[Any]) -> Floats:
    values = codes.astype(np.float32)
    values[codes < 0] = np.nan
    return values


def category_type(values: Iterable[object]) -> _core.CategoryType:
    is_text = any(isinstance(value, str | bytes) for value in values)
    return _core.CategoryType.TEXT if is_text else _core.CategoryType.VALUES


def _names(values: Iterable[object]) -> list[bytes]:
    return [v if isinstance(v, bytes) else str(v).encode(errors="surrogateescape") for v in values]


def _declared_column(chunks: list[Readable], index: Any) -> Column:
    # Floats stay NumPy scalars, so that a float32 prints its short form.
    values = list(index.to_numpy() if index.dtype.kind == "f" else index.tolist())
    return Column(chunks, "c", None, _names(values), category_type(values), declared=True)


def _text_column(series: Any) -> Column:
    codes, words = series.factorize(sort=True)
    names = _names(words.tolist())
    return Column([_codes(codes)], "c", None, names, _core.CategoryType.TEXT, is_text=True)


def _vector_column(series: Any, name: str) -> Column | None:
    """Returns None unless every value that is present is a list or an array of one dimension."""
    rows = np.flatnonzero(series.notna().to_numpy())
    cells = series.to_numpy()[rows].tolist()
    if not all(isinstance(c, list | tuple) or getattr(c, "ndim", 0) == 1 for c in cells):
        return None
    length = len(cells[0])
    for row, cell in zip(rows, cells, strict=True):
        if len(cell) != length:
            raise _core.InputError(
                f"the column {name!r} has a vector of length {len(cell)} in row {row}, but of "
                f"length {length} in an earlier row\n"
                "  next: give all of its vectors one length, or leave it out"
            )
    try:
        present = np.array(cells)
    except ValueError:  # its cells hold lists of several lengths
        return None
    has_text = present.dtype.kind == "O" and category_type(present.flat).name == "TEXT"
    if present.ndim != 2 or length == 0 or has_text:
        return None
    values = to_float32(present, f"the column {name!r}")
    if len(rows) < len(series):
        values, numbers = np.full((len(series), length), np.nan, np.float32), values
        values[rows] = numbers
    return Column([values], "float", present, length=length)


def column_names(index: Any) -> list[str]:
    several_levels = index.nlevels > 1
    return [" ".join(map(str, key)) if several_levels else str(key) for key in index]


def _pandas_column(series: Any, name: str) -> Column | _core.ChunkedColumn:
    """A column that Arrow holds is not converted yet."""
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _declared_column([_codes(series.array.codes)], dtype.categories)
    if isinstance(dtype, pd.ArrowDtype) or (
        isinstance(dtype, pd.StringDtype) and dtype.storage != "python"
    ):
        return chunked_column(series.array.__arrow_array__(), name)
    if isinstance(dtype, pd.SparseDtype):
        return _pandas_column(series.sparse.to_dense(), name)
    kind = dtype.kind
    if kind not in _TYPE_OF_KIND:
        if series.isna().all():
            return blank_column(len(series))
        contents = pd.api.types.infer_dtype(series) if kind in "OS" else ""
        if contents == "mixed":  # pandas counts NaT as a value
            contents = pd.api.types.infer_dtype(series.dropna())
        if contents in ("string", "bytes"):
            return _text_column(series)
        if contents not in _NUMERIC_OBJECTS:
            if times := pandas_times(series):
                return Column([times[0]], "float", time=times[1])
            if vectors := _vector_column(series, name):
                return vectors
            raise _wrong_type(name, dtype, "one of numbers, text, times or vectors of numbers")
    if isinstance(dtype, np.dtype):
        values = _borrow(to_readable(series.to_numpy(), f"the column {name!r}"), series)
    else:
        with np.errstate(over="ignore"):
            values = _borrow(series.to_numpy(dtype=np.float32, na_value=np.nan), series)
    return Column([values], _TYPE_OF_KIND.get(kind, "float"), series)


def _is_one_block(data: Any) -> bool:
    """Returns whether pandas holds the frame as one numeric NumPy block, which needs no copy."""
    dtypes = set(data.dtypes)
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if not isinstance(dtype, np.dtype) or dtype.kind not in _TYPE_OF_KIND:
        return False
    return np.may_share_memory(data.iloc[:1].to_numpy(), data.iloc[:1, 0].to_numpy())


def _columns_to_read(data: Any, request: Request) -> Any:
    if data.ndim == 1:
        return data.to_frame()
    if not request.only_known:
        return data
    names = data.columns.tolist()
    places = request.places_to_read(names)
    return data[[names[place] for place in places]] if places else data


def pandas_frame(data: Any, request: Request) -> Frame:
    data = _columns_to_read(data, request)
    names = column_names(data.columns)
    if _is_one_block(data):
        owner = data.copy(deep=False)
        block = _borrow(to_readable(data.to_numpy(), "data"), owner)
        alike = [Column([], _TYPE_OF_KIND[data.dtypes.iloc[0].kind])] * len(names)
        return Frame(len(data), names, alike, block, owner)
    read = [_pandas_column(s, name) for name, (_, s) in zip(names, data.items(), strict=True)]
    in_arrow = [column for column in read if not isinstance(column, Column)]
    from_arrow = iter(converted(in_arrow, request) if in_arrow else ())
    columns = [column if isinstance(column, Column) else next(from_arrow) for column in read]
    return frame_of(len(data), names, columns, request)


def _cudf_column(series: Any, name: str) -> tuple[Column, _core.GpuArray]:
    """Only the names of categories are copied to the host."""
    dtype, what = series.dtype, f"the column {name!r}"
    if dtype.name == "category":
        return _declared_column([], series.cat.categories.to_pandas()), gpu_array(series, what)
    if dtype.name.startswith("decimal"):
        return Column([], "float", series), gpu_array(series.astype("float64"), what)
    if holds_numbers(series):
        return Column([], _TYPE_OF_KIND[dtype.kind], series), gpu_array(series, what)
    if series.null_count < len(series):
        raise _wrong_type(name, dtype, "int, float, bool or category, which a GPU can read")
    nulls = gpu_array(series.isna(), what)
    return Column([], "float"), nulls.with_nulls(nulls)


def cudf_frame(data: Any, request: Request) -> Frame:
    data = _columns_to_read(data, request)
    names = column_names(data.columns)
    read = [_cudf_column(s, name) for name, (_, s) in zip(names, data.items(), strict=True)]
    return Frame(len(data), names, [c for c, _ in read], on_gpu=[array for _, array in read])

"""Converts and checks a table's metadata: labels, weights, margins, queries and names."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import copied_to_host, gpu_array, is_on_gpu, reshaped, to_numpy
from .._arrays._host import Floats, as_array, is_a, is_sparse, to_float32
from .._core import GpuArray
from ._frame_columns import Column, Frame
from ._frames import as_frame

FEATURE_TYPES = ("float", "q", "int", "i", "c")

Numbers = Floats | GpuArray
"""On the host these are float32. On a GPU they may have any dtype, until a table copies them."""

# The attribute of a table that holds each field.
FLOAT_FIELDS = {
    "label": "labels",
    "weight": "weights",
    "base_margin": "base_margins",
    "label_lower_bound": "lower_bounds",
    "label_upper_bound": "upper_bounds",
}
# The fields that a table can keep on a GPU.
_GPU_FIELDS = ("labels", "weights", "base_margins")
_TRUTHS = {b"False": b"0", b"True": b"1"}


def _category_numbers(column: Column, what: str) -> Floats:
    """Returns the categories as numbers, followed by NaN. Codes would differ between workers."""
    is_text = column.category_type == _core.CategoryType.TEXT
    names = [name if is_text else _TRUTHS.get(name, name) for name in column.categories]
    return to_float32(np.array([*names, None], dtype=object), what)


def _column_numbers(column: Column, what: str) -> Floats:
    if column.time is not None:
        raise _core.InputError(f"{what} must be numbers, but has dates or times; convert them")
    if column.is_text:
        raise _core.InputError(f"{what} must be numbers, but has text; convert it")
    values = column.joined()
    if column.type != "c":
        return values
    return _category_numbers(column, what)[np.nan_to_num(values, nan=-1).astype(np.intp)]


def _frame_numbers(frame: Frame, what: str) -> Numbers:
    if frame.on_gpu and frame.rows > 0:
        maps = [
            (place, list[float](), _category_numbers(column, what).tolist())
            for place, column in enumerate(frame.columns)
            if column.type == "c"
        ]
        return GpuArray.join_columns(frame.on_gpu, maps)
    if frame.block is not None:
        return to_float32(np.asarray(frame.block), what)
    if frame.columns:
        return np.column_stack([_column_numbers(column, what) for column in frame.columns])
    return np.empty(0, np.float32)


def with_shape(array: Numbers, *shape: int) -> Numbers:
    return reshaped(array, shape) if isinstance(array, GpuArray) else array.reshape(shape)


def _numbers(values: Any, what: str) -> tuple[Numbers, tuple[int, ...]]:
    """Returns the values and their shape. A single column counts as one-dimensional."""
    try:
        frame = as_frame(values)
    except _core.InputError as error:
        raise _core.InputError(f"{what} must be numbers: {error}") from None
    if frame is not None:
        array = _frame_numbers(frame, what)
    elif is_on_gpu(values):
        array = gpu_array(values, what)
    else:
        array = to_float32(values.toarray() if is_sparse(values) else as_array(values, what), what)
    shape = array.shape or (1,)
    if len(shape) > 2:
        raise _core.InputError(f"{what} has the shape {shape}; give at most two dimensions")
    if array.size == 0:
        return np.empty(0, np.float32), (0,)
    return array, shape[:1] if shape[1:] == (1,) else shape


def vector(values: Any, what: str) -> Numbers:
    array, shape = _numbers(values, what)
    if len(shape) == 2 and shape[0] > 1:
        raise _core.InputError(f"{what} has the shape {shape}; give one dimension")
    return with_shape(array, array.size)


def by_row(values: Any, rows: int, what: str) -> Numbers:
    """Reshapes to one row for each row of the data, unless empty. Flat values are row-major."""
    array, shape = _numbers(values, what)
    if array.size == 0:
        return with_shape(array, 0, 1)
    if shape == (1, rows):
        shape = (rows,)
    if rows == 0 or (shape[0] != rows if len(shape) == 2 else array.size % rows != 0):
        raise _core.InputError(f"{what} has the shape {shape}, but there are {rows} rows")
    return with_shape(array, rows, array.size // rows)


def on_host(values: Numbers) -> Floats:
    return to_float32(to_numpy(values), "data") if isinstance(values, GpuArray) else values


def store(table: _core.Table, field: str, values: Numbers) -> None:
    """Copies the result of `vector` or `by_row` into one of the table's fields."""
    if isinstance(values, GpuArray) and field in _GPU_FIELDS:
        table.set_on_gpu(field, values)
    else:
        setattr(table, field, on_host(values).ravel("F"))


def stored(table: _core.Table, field: str) -> Numbers:
    """Returns one of the table's fields, column-major, without moving it from its GPU."""
    on_gpu = table.on_gpu(field) if field in _GPU_FIELDS else None
    return getattr(table, field) if on_gpu is None else on_gpu


def identifiers(values: Any, what: str) -> NDArray[Any]:
    """Returns a flat array in the values' own dtype, since float32 would merge large ids."""
    if is_a(values, "pyarrow", "Array"):
        values = values.to_numpy(zero_copy_only=False)
    array = np.atleast_1d(as_array(copied_to_host(values, what), what))
    if array.size != max(array.shape) and array.size > 0:
        raise _core.InputError(f"{what} has the shape {array.shape}; give one dimension")
    if array.dtype.kind == "O":
        try:
            absent = any(value is None or value != value for value in array.flat)
        except TypeError:  # pandas' NA is neither true nor false
            absent = True
    else:
        absent = bool(np.any(array != array)) or np.ma.is_masked(array)
    if absent:
        raise _core.InputError(f"{what} has a missing value")
    return array.ravel()


def starts_of_groups(sizes: Any) -> NDArray[np.uint32]:
    sizes = identifiers(sizes, "group")
    if sizes.size == 0:
        return np.empty(0, np.uint32)
    if sizes.dtype.kind not in "iufO" or np.any(sizes < 0) or np.any(sizes % 1 != 0):
        raise _core.InputError("group must hold the sizes of the queries, as whole numbers")
    if sizes.astype(np.float64).sum() >= 2**31:
        raise _core.InputError("group adds up to more rows than a worker can hold")
    return np.concatenate([[0], np.cumsum(sizes.astype(np.int64))]).astype(np.uint32)


def starts_of_runs(ids: NDArray[Any]) -> NDArray[np.uint32]:
    if len(ids) == 0:
        return np.empty(0, np.uint32)
    changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    return np.concatenate([[0], changes, [len(ids)]]).astype(np.uint32)


def require_distinct_queries(*parts: list[Any]) -> None:
    """Takes the id of each run of rows, in any number of lists, and refuses one that recurs."""
    queries = list(chain.from_iterable(parts))
    if len(set(queries)) < len(queries):
        scattered = Counter(queries).most_common(1)[0][0]
        raise _core.InputError(
            f"the rows of the query {scattered!r} are not together; sort the rows by qid"
        )


def set_queries(table: _core.Table, qid: Any) -> None:
    ids = identifiers(qid, "qid")
    if len(ids) not in (0, table.rows):
        raise _core.InputError(f"qid has {len(ids)} values, but there are {table.rows} rows")
    starts = starts_of_runs(ids)
    queries = ids[starts[:-1]].tolist()
    require_distinct_queries(queries)
    table.query_starts = starts
    table.outer_queries = [repr(query) for query in queries[:1] + queries[-1:]]


def _strings(values: Iterable[str], what: str) -> list[str]:
    if not isinstance(values, Iterable) or isinstance(values, set | frozenset):
        raise TypeError(f"{what} is a {type(values).__name__}; give a sequence of strings")
    strings = list(values)
    for value in strings:
        if not isinstance(value, str):
            raise _core.InputError(f"{what} holds {value!r}, which is not a string")
    return [str(value) for value in strings]


def checked_names(values: Iterable[str]) -> list[str]:
    names = _strings(values, "feature_names")
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise _core.InputError(f"feature_names must be unique, but {repeated!r} is repeated")
    for name in names:
        if not name.isascii() and name.encode(errors="replace").decode() != name:
            raise _core.InputError(f"the feature name {name!r} is not valid Unicode")
    return names


def checked_types(values: Iterable[str], features: int) -> list[str]:
    types = [values] * features if isinstance(values, str) else _strings(values, "feature_types")
    for name in types:
        if name not in FEATURE_TYPES:
            raise _core.InputError(
                f"feature_types holds {name!r}; each must be one of {', '.join(FEATURE_TYPES)}"
            )
    return types

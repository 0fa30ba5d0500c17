"""Records integers that are too large for float32, so that training can report collisions.

A quick pass over a table's float32 values finds the few columns that have such numbers. Only
those are then read from the caller's data, in their own type.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import copied_to_host, gpu_array, is_cudf, is_on_gpu
from .._arrays._host import as_array, is_sparse, with_own_indices
from ._frame_columns import Frame

# For data on a GPU, only this many rows are copied to the host and checked.
_ROWS_FROM_GPU = 1 << 16


def _is_exact(dtype: object) -> bool:
    """Returns whether float32 can hold every value of a NumPy, pandas or PyTorch dtype."""
    name = str(dtype).lower().rpartition(".")[2]
    return name in ("float32", "float16", "bfloat16", "bool") or name.endswith(("int8", "int16"))


def _on_host(data: Any) -> Any:
    return copied_to_host(data[:_ROWS_FROM_GPU] if hasattr(data, "__getitem__") else data, "data")


def _frame_column(frame: Frame, feature: int) -> Any:
    if frame.source is not None:
        return frame.source.iloc[:, feature]
    column = frame.columns[feature]
    if isinstance(column.source, np.ndarray):
        return column.source[:, column.position]
    if is_cudf(column.source):
        return column.source.head(_ROWS_FROM_GPU).to_pandas()
    return column.source


def _columns(data: Any, features: Sequence[int]) -> list[Any]:
    """Returns the given columns in their own types, or None for one that holds no numbers."""
    if isinstance(data, Frame):
        return [_frame_column(data, feature) for feature in features]
    if is_on_gpu(data):
        data = _on_host(data)
    if is_sparse(data):
        chosen = with_own_indices(data).tocsr()[:, features].tocsc()
        return np.split(chosen.data, chosen.indptr[1:-1])
    array = as_array(data, "data")
    return [array[:, feature] for feature in features]


def _present_values(column: Any) -> NDArray[Any] | None:
    """Returns the non-null values as int64 or float64, or None if the dtype needs no check."""
    if column is None or _is_exact(getattr(column, "dtype", None)):
        return None
    if isinstance(column, np.ma.MaskedArray):
        column = column.compressed()
    elif not isinstance(getattr(column, "dtype", None), np.dtype):
        # Drop the nulls first, or the conversion would turn integers into floats.
        column = column.dropna()
    values = np.asarray(column)
    if values.dtype.kind == "O":
        try:
            values = np.array([v for v in values if hasattr(v, "__float__")], np.float64)
        except (TypeError, ValueError):
            return None
    if values.dtype.kind not in "iuf" or _is_exact(values.dtype):
        return None
    if values.dtype == np.uint64:
        values = values[values < np.uint64(2**63)]
    return np.require(values, np.float64 if values.dtype.kind == "f" else np.int64, "A")


def note(
    numbers: _core.LargeNumbers, data: Any, table: _core.Table, names: Sequence[str] = ()
) -> None:
    """Adds the large numbers of `data`, from which `table` was made, to `numbers`.

    A frame must be given as a `Frame`. If `names` is given, it is the order of columns that
    `numbers` uses.
    """
    if table.rows == 0:
        return
    if isinstance(data, Frame) and data.on_gpu:
        dtypes: Any = [column.source.dtype for column in data.columns if column.source is not None]
    elif is_on_gpu(data):
        dtypes = [gpu_array(data, "data").dtype]
    else:
        dtypes = [getattr(data, "dtype", None)]
    if all(map(_is_exact, dtypes)):
        return
    own_names = table.names if names else []
    places = {
        feature: names.index(own_names[feature]) if own_names else feature
        for feature in _core.large_features(table)
    }
    features = [feature for feature, place in places.items() if not numbers.is_settled(place)]
    if not features:
        return
    for feature, column in zip(features, _columns(data, features), strict=True):
        if isinstance(column, _core.ChunkedColumn):
            column.add_large_numbers(data.columns[feature].position, places[feature], numbers)
        elif (values := _present_values(column)) is not None:
            numbers.add(places[feature], values)


def keep(data: Any, table: _core.Table) -> None:
    """Records the large numbers of `data` in `table`, which was made from all of it."""
    numbers = _core.LargeNumbers()
    note(numbers, data, table)
    numbers.keep_in(table)

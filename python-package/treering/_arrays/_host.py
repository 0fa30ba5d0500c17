"""Converts dense and sparse arrays to tables, which are zero-copy where possible."""

import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core

Floats = NDArray[np.float32]

# An array of a dtype that a table can read in place. `StridedColumn` lists those dtypes.
Readable = NDArray[Any]
_READABLE = frozenset(map(np.dtype, ("f4", "f8", "i8", "i4", "i2", "i1", "u1", "?")))


def is_a(value: object, module: str, *names: str) -> bool:
    """Like `isinstance`, for the classes of a library that need not be installed."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_mapped(value: Any) -> bool:
    """Returns whether a NumPy array or a sparse matrix is backed by a memory-mapped file."""
    if is_sparse(value):
        return any(is_mapped(getattr(value, name, None)) for name in ("data", "indices"))
    while isinstance(value, np.ndarray | memoryview):
        value = value.obj if isinstance(value, memoryview) else value.base
    return isinstance(value, mmap.mmap)


def as_array(value: Any, what: str) -> NDArray[Any]:
    """Converts a sequence or any array in host memory to NumPy, without a copy if possible."""
    if isinstance(value, np.ndarray):
        return value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__"):
        if value.__dlpack_device__()[0] not in (1, 3):  # plain and pinned host memory
            raise TypeError(f"{what} is on an unsupported device; copy it to the host first")
        try:
            return np.from_dlpack(value.detach() if hasattr(value, "detach") else value)
        except (BufferError, RuntimeError, TypeError):
            if not hasattr(value, "__array__"):
                raise
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise _core.InputError(f"{what} is not rectangular: {error}") from None
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"{what} is a {type(value).__name__}; give an array or a data frame")
    return array


def to_float32(array: NDArray[Any], what: str) -> Floats:
    """Converts to float32, unless it is already. Masked values, None and pandas' NA become NaN."""
    if isinstance(array, np.ma.MaskedArray):
        if not np.ma.is_masked(array):
            return to_float32(np.asarray(array.data), what)
        return to_float32(
            np.where(array.mask, np.float32("nan"), _narrow(array.filled(0), what)), what
        )
    if array.dtype == np.float32 and array.flags.aligned:
        return array
    return _narrow(array, what)


def to_readable(array: NDArray[Any], what: str) -> Readable:
    """Returns the array itself if a table can read it in place, and otherwise a float32 copy."""
    if type(array) is np.ndarray and array.dtype in _READABLE and array.flags.aligned:
        return array
    return to_float32(array, what)


def _narrow(array: NDArray[Any], what: str) -> Floats:
    if array.dtype.kind not in "biufO" and not np.can_cast(array.dtype, np.float32):
        raise _core.InputError(f"{what} has the type {array.dtype}; convert it to real numbers")
    if array.dtype.kind == "O" and "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    try:
        # A value that overflows becomes infinite. Training then rejects it, and says where it is.
        with np.errstate(over="ignore"):
            return array.astype(np.float32, order="C")
    except (ValueError, TypeError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else _core.InputError
        raise kind(f"{what} holds something that is not a number: {error}") from None


def check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise _core.InputError(
            f"data has the shape {shape}; reshape it to two dimensions, rows by features"
        )


def dense_table(data: Any, missing: float) -> _core.Table:
    array = as_array(data, "data")
    if array.shape == (0,):
        array = array.reshape(0, 0)
    check_two_dimensions(array.shape)
    table = _core.Table(array.shape[1])
    table.add_dense(len(array), [to_readable(array, "data")], missing)
    return table


def with_own_indices(data: Any) -> Any:
    """Returns the same sparse matrix, with a validated copy of its indices.

    SciPy's conversions trust the indices and release the GIL, so they could crash if another
    thread changed the caller's.
    """
    if data.format == "coo":  # its constructor checks them
        return type(data)((data.data, (data.row.copy(), data.col.copy())), shape=data.shape)
    if data.format not in ("csr", "csc", "bsr"):
        return data.copy()
    own = type(data)((data.data, data.indices.copy(), data.indptr.copy()), shape=data.shape)
    own.check_format(full_check=True)
    if np.any(own.indptr[1:] < own.indptr[:-1]):  # SciPy skips this if the last one is 0
        raise ValueError("indptr must be a non-decreasing sequence")
    return own


def _checked_rows(data: Any) -> Any:
    """Returns a new canonical CSR matrix, which shares the caller's arrays where it can."""
    if data.ndim != 2:
        raise _core.InputError(f"data has the shape {data.shape}; reshape it to two dimensions")
    try:
        # SciPy's checks take several single-threaded passes, so try our own faster check first.
        if data.format == "csr" and data.indices.dtype == np.int32:
            data = type(data)((data.data, data.indices, data.indptr), shape=data.shape)
            indices = np.ascontiguousarray(data.indices, dtype=np.int32).view(np.uint32)
            if _core.is_canonical(data.indptr.astype(np.uint64), indices, data.shape[1]):
                return data
        rows = with_own_indices(data).tocsr()
    except ValueError as error:
        raise _core.InputError(f"the sparse matrix is damaged: {error}") from None
    if not rows.has_canonical_format:
        rows.data = rows.data.copy()
        rows.sum_duplicates()
    return rows


def sparse_table(data: Any, missing: float) -> _core.Table:
    rows = _checked_rows(data)
    table = _core.Table(rows.shape[1])
    table.add_sparse(
        rows.indptr.astype(np.uint64),
        np.ascontiguousarray(rows.indices, dtype=np.int32).view(np.uint32),
        np.ascontiguousarray(to_float32(rows.data, "data")),
        missing,
    )
    return table

"""Selects rows of a table, with their labels, weights, margins and queries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from . import _info


def _row_numbers(rindex: Any, rows: int) -> NDArray[np.uint32]:
    chosen = _info.identifiers(rindex, "rindex")
    if chosen.dtype.kind == "b" and len(chosen) == rows:
        chosen = np.flatnonzero(chosen)
    whole = chosen.dtype.kind in "iu" or (chosen.dtype.kind == "f" and np.all(chosen % 1 == 0))
    if not whole:
        raise _core.InputError("rindex must hold row numbers, or a boolean for each row")
    outside = chosen[(chosen < 0) | (chosen >= rows)]
    if outside.size > 0:
        raise _core.InputError(f"rindex holds {outside[0]}, but there are {rows} rows")
    return chosen.astype(np.uint32)


def _take(flat: _info.Numbers, rows: int, chosen: NDArray[np.uint32], what: str) -> _info.Numbers:
    if flat.size == 0:
        return flat
    if rows == 0 or flat.size % rows != 0:
        raise _core.InputError(f"{what} has {flat.size} values, but there are {rows} rows")
    if isinstance(flat, _core.GpuArray):
        by_row = flat.reshaped((flat.size // rows, rows)).transposed()
        return _core.GpuArray.join_rows([by_row], chosen)
    return flat.reshape(-1, rows)[:, chosen].ravel()


def take_rows(
    table: _core.Table, rindex: Any, allow_groups: bool, spill: _core.Spill
) -> _core.Table:
    rows = table.rows
    chosen = _row_numbers(rindex, rows)
    part = table.take_values(chosen, spill)
    part.targets = table.targets

    def take(name: str) -> None:
        field = _info.FLOAT_FIELDS[name]
        _info.store(part, field, _take(_info.stored(table, field), rows, chosen, name))

    for name in ("label", "base_margin", "label_lower_bound", "label_upper_bound"):
        take(name)
    starts = table.query_starts
    if starts.size > 0:
        if not allow_groups:
            raise _core.InputError("the rows are in queries; pass allow_groups=True to slice them")
        if starts[-1] != rows:
            raise _core.InputError(f"the groups have {starts[-1]} rows, but the data has {rows}")
        queries = np.searchsorted(starts, chosen, side="right") - 1
        part.query_starts = _info.starts_of_runs(queries)
        if _info.stored(table, "weights").size == starts.size - 1:
            part.weights = table.weights[queries[part.query_starts[:-1]]]
            return part
    take("weight")
    return part

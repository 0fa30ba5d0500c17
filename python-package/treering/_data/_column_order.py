"""Reorders values that were given by position, when named columns come in another order."""

from collections.abc import Iterable, Sequence, Sized
from typing import Any

from .._arrays._host import is_a, is_sparse
from ._pandas import column_names


def names_of_columns(data: Any) -> list[str]:
    """Returns the names of a frame's columns, as a `DMatrix` spells them, without reading rows."""
    if is_a(data, "polars", "LazyFrame"):
        return list(data.collect_schema().names())
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return list(data.column_names)
    columns = getattr(data, "columns", ())
    return column_names(columns) if hasattr(columns, "nlevels") else list(map(str, columns))


def is_reordering(names: Sequence[str], others: Sequence[str]) -> bool:
    return list(names) != list(others) and sorted(names) == sorted(others)


def reordered_types(
    types: Iterable[str] | None, given_for: Sequence[str], names: Sequence[str]
) -> Iterable[str] | None:
    """Reorders `types` from `given_for` to `names`, if only the order differs."""
    if not isinstance(types, Sized) or isinstance(types, str) or len(types) != len(names):
        return types
    if not is_reordering(names, given_for):
        return types
    by_name = dict(zip(given_for, types, strict=True))
    return [by_name[name] for name in names]


def reordered_array(array: Any, given_as: Sequence[str], names: Sequence[str]) -> Any:
    """Reorders an array's columns from the order of `given_as` to that of `names`."""
    places = {name: place for place, name in enumerate(given_as)}
    return (array.tocsr() if is_sparse(array) else array)[:, [places[name] for name in names]]

"""A frame of any library, as columns that a table can read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from .. import _core
from .._arrays._host import Floats, Readable, to_float32


@dataclass(frozen=True)
class Request:
    """How a frame is to be read."""

    threads: int = 1  # 0 means all
    known: Collection[str] = ()  # the features of the model, or of earlier batches
    only_known: bool = False  # other columns are left out, since their types may be unreadable

    def places_to_read(self, names: Sequence[object]) -> list[int] | None:
        """Returns None if all columns are to be read."""
        if not self.only_known or not self.known:
            return None
        columns = [name for name in names if isinstance(name, str)]
        if len(columns) < len(names):
            return None
        absent = set(self.known).difference(columns)
        # Where a frame only numbers its columns, one more may have moved all the others.
        places = [
            place
            for place, name in enumerate(columns)
            if name in self.known or name.isdigit() or f"{name}_0" in absent
        ]
        return places if 0 < len(places) < len(columns) else None

    def known_length(self, vector: str) -> int:
        """The number of known features that a vector of this name would stand for."""
        return next(length for length in count() if f"{vector}_{length}" not in self.known)


ALL_COLUMNS = Request()


@dataclass
class Column:
    """One column of a frame. `type` is spelt as in `feature_types`."""

    chunks: list[Readable]
    type: str
    source: Any = None  # its values in their own type, as an array, a series or a ChunkedColumn
    categories: Sequence[bytes] = ()
    category_type: _core.CategoryType = _core.CategoryType.VALUES
    declared: bool = False  # the categories are part of the column's type, and not only an encoding
    lists_differ: bool = False  # its chunks declare different categories
    is_text: bool = False  # it is categorical because it holds plain strings
    is_blank: bool = False  # it has no values, so its type says nothing
    time: _core.TimeKind | None = None  # set if the values are dates or times, in seconds
    length: int | None = None  # set if the values are vectors, whose chunks have two dimensions
    position: int = 0  # in the vectors of `source`

    def joined(self) -> Floats:
        chunks = (to_float32(chunk, "data") for chunk in self.chunks)
        return np.concatenate([np.empty(0, np.float32), *chunks])


@dataclass
class Frame:
    """It has a column for each feature."""

    rows: int
    names: list[str]
    columns: list[Column]
    block: Readable | None = None  # all columns as one 2-D array, instead of their chunks
    source: Any = None  # the pandas frame that `block` was taken from
    on_gpu: list[_core.GpuArray] = field(default_factory=list)  # or one GPU array for each column


def blank_column(rows: int) -> Column:
    return Column([np.full(rows, np.nan, np.float32)], "float", is_blank=True)


def _features_of(
    name: str, column: Column, names: Collection[str], request: Request
) -> Iterator[tuple[str, Column]]:
    known = request.known_length(name)
    if column.length is None:
        was_vector = known > 0 and name not in request.known and f"{name}_0" not in names
        spread = [f"{name}_{position}" for position in range(known)] if was_vector else [name]
        yield from ((feature, column) for feature in spread)
        return
    elsewhere = "in the model" if request.only_known else "in other rows"
    if known not in (0, column.length) and f"{name}_{column.length}" not in names:
        raise _core.InputError(
            f"the column {name!r} has vectors of length {column.length}, but "
            f"{elsewhere} their length is "
            f"{known}\n  next: give all of its vectors one length"
        )
    if known == 0 and name in request.known:
        raise _core.InputError(
            f"the column {name!r} has vectors, but "
            f"{elsewhere} it has single values "
            "or only nulls\n  next: give it one type, such as a fixed-size list, whose length is "
            "known even if it is null"
        )
    for position in range(column.length):
        chunks = [chunk[:, position] for chunk in column.chunks]
        yield f"{name}_{position}", Column(chunks, "float", column.source, position=position)


def frame_of(rows: int, names: list[str], columns: list[Column], request: Request) -> Frame:
    """A vector `v` becomes the features `v_0`, `v_1`..., and so may a blank column of that name."""
    if not any(column.length is not None or column.is_blank for column in columns):
        return Frame(rows, names, columns)
    features: list[tuple[str, Column]] = []
    taken = set(names)
    for name, column in zip(names, columns, strict=True):
        if column.length is None and not column.is_blank:
            features.append((name, column))
        else:
            features.extend(_features_of(name, column, taken, request))
    return Frame(rows, [name for name, _ in features], [column for _, column in features])

"""Converts pandas, cuDF, Polars and Arrow frames to tables."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .. import _core
from .._arrays._gpu import is_cudf
from .._arrays._host import Readable, is_a
from ._arrow import StreamBatch, arrow_frame, is_arrow
from ._frame_columns import ALL_COLUMNS, Frame, Request
from ._pandas import cudf_frame, pandas_frame

_EXACT_CODES = 2**24


def as_frame(data: Any, request: Request = ALL_COLUMNS) -> Frame | None:
    """Returns None if `data` is not a data frame. A stream or a lazy frame is read to its end."""
    if isinstance(data, np.ndarray):
        return None
    if isinstance(data, Frame):
        return data
    if isinstance(data, StreamBatch):
        return data.frame(request)
    if is_cudf(data):
        return cudf_frame(data, request)
    if is_a(data, "pandas", "DataFrame", "Series"):
        return pandas_frame(data, request)
    return arrow_frame(data, request) if is_arrow(data) else None


def _slices_between(chunks: list[Readable], edges: list[int]) -> Iterator[Readable]:
    """Yields a column's values between consecutive `edges`, which must include its chunks' ends."""
    remaining = (chunk for chunk in chunks if len(chunk) > 0)
    rest = np.empty(0, np.float32)
    for begin, end in pairwise(edges):
        rest = rest if len(rest) > 0 else next(remaining)
        yield rest[: end - begin, np.newaxis]
        rest = rest[end - begin :]


def _is_utf8(words: Sequence[bytes]) -> bool:
    try:
        b" ".join(words).decode()
    except UnicodeDecodeError:
        return False
    return True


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
            kind = "has text, which is" if column.is_text else "is"
            raise _core.InputError(
                f"the column {name!r} {kind} categorical; pass enable_categorical=True"
            )
        if len(column.categories) > _EXACT_CODES:
            raise _core.InputError(f"the column {name!r} has too many categories; leave it out")
        if column.is_text and not _is_utf8(column.categories):
            raise _core.InputError(
                f"the column {name!r} has bytes that are not UTF-8 text\n"
                "  next: decode the column, or leave it out"
            )
        one_list = column.declared and not column.lists_differ
        table.set_categories(
            feature, column.categories, column.category_type, column.declared, one_list
        )

    if frame.on_gpu:
        table.add_on_gpu(frame.on_gpu, missing)
        return table
    if frame.block is not None:
        table.add_dense(frame.rows, [frame.block], missing)
        return table
    columns = [column.chunks for column in frame.columns]
    edges = sorted({0, frame.rows}.union(*(accumulate(map(len, chunks)) for chunks in columns)))
    if len(edges) > 2 and frame.rows < _core.SHORTEST_MEAN_CHUNK * (len(edges) - 1):
        columns = [c.chunks if len(c.chunks) == 1 else [c.joined()] for c in frame.columns]
        edges = [0, frame.rows]
    parts = [_slices_between(chunks, edges) for chunks in columns]
    for begin, end in pairwise(edges):
        table.add_dense(end - begin, [next(part) for part in parts], missing)
    return table

"""Reads Polars' frames, and any other object with Arrow's PyCapsule interface, without pyarrow."""

import json
import sys
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from .. import _core
from .._arrays._gpu import is_cudf
from .._arrays._host import is_a
from .._core import ArrowStream, ChunkedColumn, FeatureColumn, TimeKind, ValueKind
from ._frame_columns import Column, Frame, Request, frame_of

_VALUES_PER_BATCH = 1 << 21
_TYPE_OF_KIND = {ValueKind.BOOLEAN: "i", ValueKind.INTEGER: "int"}
_TIME_OF_KIND = {ValueKind.DATE: TimeKind.DATE, ValueKind.CLOCK: TimeKind.CLOCK}


def is_arrow(data: object) -> bool:
    return (
        hasattr(data, "__arrow_c_stream__")
        or hasattr(data, "__arrow_c_array__")
        or is_a(data, "polars", "LazyFrame")
    )


def is_stream(data: object) -> bool:
    """Returns whether the rows may be produced only as they are read."""
    return is_a(data, "polars", "LazyFrame") or (
        hasattr(data, "__arrow_c_stream__")
        and not is_a(data, "pandas", "DataFrame", "Series")
        and not is_a(data, "polars", "DataFrame", "Series")
        and not is_a(data, "pyarrow", "Table", "RecordBatch", "ChunkedArray")
        and not is_cudf(data)
    )


def _open(data: Any, is_column: bool) -> ArrowStream:
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowStream(data.__arrow_c_stream__(), is_column)
    if not hasattr(data, "__arrow_c_array__"):
        raise ImportError("this release of pyarrow is too old; pip install --upgrade pyarrow")
    schema, array = data.__arrow_c_array__()
    return ArrowStream(schema, array, is_column)


def chunked_column(values: Any, name: str) -> ChunkedColumn:
    (column,) = _open(values, is_column=True).read()
    column.name = name
    return column


def _column(source: ChunkedColumn, feature: FeatureColumn) -> Column:
    kind = feature.kind
    if feature.is_categorical:
        return Column(
            feature.chunks(),
            "c",
            categories=feature.categories(),
            category_type=feature.type,
            declared=feature.is_declared,
            lists_differ=feature.lists_differ,
            is_text=not feature.is_dictionary,
        )
    return Column(
        feature.chunks(),
        _TYPE_OF_KIND.get(kind, "float"),
        source,
        is_blank=kind is ValueKind.NULL,
        time=_TIME_OF_KIND.get(kind),
        length=feature.width if kind is ValueKind.VECTOR else None,
    )


def converted(columns: Sequence[ChunkedColumn], request: Request) -> list[Column]:
    return list(map(_column, columns, _core.convert_columns(columns, request.threads)))


def _index_names(stream: ArrowStream) -> list[Any]:
    """Returns the names of the columns that pandas wrote for its index."""
    notes = stream.metadata("pandas")
    return list(json.loads(notes).get("index_columns", [])) if notes else []


def _frame(stream: ArrowStream, columns: list[ChunkedColumn], request: Request) -> Frame:
    rows = columns[0].rows if columns else 0
    if not stream.is_table:
        columns[0].name = "0"
        frame = frame_of(rows, ["0"], converted(columns, request), Request())
        frame.names = []
        return frame
    if index := _index_names(stream):
        columns = [column for column in columns if column.name not in index]
    if places := request.places_to_read([column.name for column in columns]):
        columns = [columns[place] for place in places]
    return frame_of(rows, [column.name for column in columns], converted(columns, request), request)


def _polars_column(series: Any, name: str) -> ChunkedColumn:
    """Arrow has no types for Python's objects and for integers of 128 bits."""
    dtype = type(series.dtype).__name__
    if dtype == "Object":
        if series.null_count() < len(series):
            raise _core.InputError(
                f"the column {name!r} has the type Object, which cannot be a feature\n"
                "  next: convert it to numbers, text or a vector of numbers, or leave it out"
            )
        series = type(series)([None] * len(series))
    elif dtype in ("Int128", "UInt128"):
        series = series.cast(float)
    return chunked_column(series, name)


def _polars_frame(data: Any, request: Request) -> Frame:
    """It goes column by column, since a frame's own stream would first copy all chunks into one."""
    names, series = data.columns, data.get_columns()
    if places := request.places_to_read(names):
        names, series = [names[place] for place in places], [series[place] for place in places]
    columns = list(map(_polars_column, series, names))
    return frame_of(data.height, names, converted(columns, request), request)


def arrow_frame(data: Any, request: Request) -> Frame:
    """Reads all rows of something that `is_arrow`."""
    if is_a(data, "polars", "LazyFrame"):
        if places := request.places_to_read(data.collect_schema().names()):
            data = data.select(sys.modules["polars"].nth(places))
        data = data.collect()
    if is_a(data, "polars", "DataFrame", "Series"):
        return _polars_frame(data.to_frame() if hasattr(data, "to_frame") else data, request)
    with closing(_open(data, is_column=False)) as stream:
        return _frame(stream, stream.read(), request)


class StreamBatch:
    """Some rows of a stream, which are not converted yet."""

    def __init__(self, stream: ArrowStream) -> None:
        self._stream, self._columns = stream, stream.read(_VALUES_PER_BATCH)

    def frame(self, request: Request) -> Frame:
        return _frame(self._stream, self._columns, request)


def _lazy_batches(data: Any) -> Generator[Any, None, None]:
    if not hasattr(data, "collect_batches"):  # before Polars 1.34
        yield data.collect()
        return
    schema = data.collect_schema()
    values = sum(getattr(dtype, "size", 1) for dtype in schema.values())
    is_empty = True
    for batch in data.collect_batches(chunk_size=_VALUES_PER_BATCH // (values + 1) + 1):
        is_empty = False
        yield batch
    if is_empty:
        yield sys.modules["polars"].DataFrame(schema=schema)


def batches_of(data: Any) -> Generator[Any, None, None]:
    """Yields at least one batch of something that `is_stream`, in a form that `as_frame` takes."""
    if is_a(data, "polars", "LazyFrame"):
        yield from _lazy_batches(data)
        return
    with closing(_open(data, is_column=False)) as stream:
        while not stream.is_at_end:
            yield StreamBatch(stream)

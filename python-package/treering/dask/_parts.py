"""Builds parts: a part is one partition's features, labels and other fields, on a worker."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from .._arrays._host import is_a, is_mapped, is_sparse
from .._core import GpuArray, InputError
from .._data import _info
from .._data._batches import Batches
from .._data._column_order import names_of_columns
from .._data._frame_columns import Request
from .._data._inputs import Input, gpu_table
from ..matrix import DMatrix

Batch = dict[str, Any]
"""Some rows' `data`, `label` and so on, each as Dask gave it."""

_MAKE_REPEATABLE = (
    "\n  next: make the collection give the same rows in the same order each time, for example by "
    "writing it to files and reading those"
)


@dataclass(frozen=True)
class Reading:
    """How a matrix's partitions are to be read."""

    missing: float
    enable_categorical: bool
    feature_names: list[str] | None
    feature_types: list[str] | None
    from_vectors: frozenset[str] = frozenset()  # as in `Summary`, but of all partitions


@dataclass(frozen=True)
class Summary:
    """What the client knows of a part."""

    rows: int
    features: int
    checksum: str
    on_gpu: bool
    from_vectors: frozenset[str]  # the names of the features that vectors have become
    first_query: Any = None
    last_query: Any = None
    rows_of_first_query: int = 0


@dataclass
class Part:
    number: int
    reading: Reading
    batches: list[Batch]
    summary: Summary

    def __sizeof__(self) -> int:
        """Dask uses the size to schedule tasks near their rows, and to decide when to spill."""
        return sum(sizeof(values) for batch in self.batches for values in batch.values())


def _join(batches: Sequence[Batch], reading: Reading, place: str) -> Input:
    request = Request(known=reading.from_vectors)
    joined = Batches(reading.missing, reading.enable_categorical, None, place, request)
    for batch in batches:
        joined.add(
            **batch, feature_names=reading.feature_names, feature_types=reading.feature_types
        )
    return joined.finish()


def _bytes_to_digest(values: Any) -> bytes:
    """Returns the bytes to checksum. Values on a GPU are hashed there, and not copied."""
    if isinstance(values, GpuArray):
        return str(gpu_table(values, float("nan")).checksum()).encode()
    return bytes(values.tobytes())


def part_from(number: int, reading: Reading, batches: list[Batch]) -> Part:
    source = _join(batches, reading, f"partition {number}")
    digest = hashlib.sha256(str((source.table.rows, source.table.checksum())).encode())
    ids = source.info.pop("qid", None)
    for values in source.info.values():
        digest.update(_bytes_to_digest(values))
    queries: tuple[Any, ...] = ()
    if ids is not None:
        starts = _info.starts_of_runs(ids)
        digest.update(starts.tobytes())
        queries = (*ids[[0, -1]].tolist(), int(starts[1]))
    on_gpu = source.table.gpu is not None
    columns = (name for batch in batches for name in names_of_columns(batch["data"]))
    from_vectors = frozenset(() if reading.feature_names else source.table.names).difference(
        columns
    )
    summary = Summary(
        source.table.rows, source.table.features, digest.hexdigest(), on_gpu, from_vectors, *queries
    )
    return Part(number, reading, batches, summary)


def _beyond_reach(block: Any) -> Any:
    """The block, or a copy of it if the user could still change it.

    That is so if it lies in a mapped file, or if the worker is a thread of the user's process.
    """
    if not (is_mapped(block) or get_worker().address.startswith("inproc:")):
        return block
    is_frame = is_a(block, "pandas", "DataFrame", "Series")
    return block.copy() if is_frame or is_sparse(block) or isinstance(block, np.ndarray) else block


def make_part(
    reading: Reading,
    fields: Sequence[str],
    number_labels: Callable[[Any], Any] | None,
    number: int,
    *blocks: Any,
) -> Part:
    batch = dict(zip(fields, map(_beyond_reach, blocks), strict=True))
    rows = batch["data"].shape[0]
    for name, values in batch.items():
        if values.shape[0] != rows:
            raise InputError(
                f"partition {number} was computed again, and came back different: {name} has "
                f"{values.shape[0]} rows, but the data has {rows}{_MAKE_REPEATABLE}"
            )
    if number_labels is not None:
        batch["label"] = number_labels(batch["label"])
    return part_from(number, reading, [batch])


def with_vectors(part: Part, from_vectors: frozenset[str]) -> Part:
    """Reads a part again, since vectors that are all null do not show their length."""
    return part_from(part.number, replace(part.reading, from_vectors=from_vectors), part.batches)


def summary_of(part: Part) -> Summary:
    return part.summary


def unchanged(part: Part, name: str, rows: int, checksum: str) -> Part:
    """Returns `part`, or refuses it if Dask has computed it again with other rows."""
    if part.summary.checksum == checksum:
        return part
    now = part.summary.rows
    change = "its rows changed" if now == rows else f"{now} rows, not {rows}"
    raise InputError(
        f"{name} was computed again, and came back different: {change}{_MAKE_REPEATABLE}"
    )


def matrix_of(parts: Sequence[Part]) -> DMatrix:
    """Joins parts into a zero-copy matrix, which is safe because a part never changes."""
    if not parts:
        return DMatrix([])
    batches = [batch for part in parts for batch in part.batches]
    return DMatrix._from_input(_join(batches, parts[0].reading, "a partition"))

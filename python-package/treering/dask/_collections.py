"""Dask's arrays and frames, as blocks of whole rows that match one another."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from distributed import Client, Future, futures_of

from .._arrays._gpu import is_cudf
from .._arrays._host import is_a, is_sparse
from .._core import Error, InputError
from ._alignment import is_array, persist_together
from ._calls import off_the_loop

Blocks = dict[str, list["Future[Any]"]]  # an older Future takes no subscript


def is_frame(value: object) -> bool:
    return is_a(value, "dask.dataframe", "DataFrame", "Series")


def check_collection(value: object, name: str) -> None:
    if not is_array(value) and not is_frame(value):
        raise TypeError(
            f"{name} must be a Dask array, DataFrame or Series, not {type(value).__name__}; "
            "see dask.array.from_array and dask.dataframe.from_pandas"
        )


def columns_of(data: Any) -> int:
    check_collection(data, "data")
    if is_frame(data):
        return len(data.columns) if data.ndim == 2 else 1
    if data.ndim != 2 or math.isnan(data.shape[1]):
        raise InputError(
            f"data has the shape {data.shape}; give it two dimensions, rows by features, and a "
            "known number of features"
        )
    return int(data.shape[1])


def _has_known_rows(value: Any) -> bool:
    return is_array(value) and not math.isnan(value.shape[0])


def by_rows(value: Any, name: str, data: Any) -> Any:
    """Rechunks an array to whole rows, with the chunks of `data` if both lengths are known."""
    check_collection(value, name)
    if is_frame(value):
        return value
    if value.ndim not in (1, 2):
        raise InputError(f"{name} has the shape {value.shape}; give it one or two dimensions")
    chunks: dict[int, Any] = {1: -1} if value.ndim == 2 and value.numblocks[1] > 1 else {}
    if _has_known_rows(value) and _has_known_rows(data):
        if len(value) != len(data):
            raise InputError(f"{name} has {len(value)} rows, but the data has {len(data)}")
        chunks[0] = data.chunks[0]
    return value.rechunk(chunks) if chunks else value


def rows_between(block: Any, begin: int, end: int | None) -> Any:
    by_position: Any = block.tocsr() if is_sparse(block) else getattr(block, "iloc", block)
    return by_position[begin:end]


def _length(block: Any) -> int:
    return int(block.shape[0])


def _spliced(begin: int, rows: int, *blocks: Any) -> Any:
    if hasattr(blocks[0], "iloc"):
        library = sys.modules["cudf" if is_cudf(blocks[0]) else "pandas"]
        return rows_between(library.concat(blocks), begin, begin + rows)
    return np.concatenate(blocks)[begin : begin + rows]


def _cut_anew(
    client: Client, blocks: list[Future[Any]], lengths: Sequence[int], wanted: Sequence[int]
) -> list[Future[Any]]:
    starts, cut = np.cumsum([0, *lengths]), []
    for begin, end in pairwise(accumulate(wanted, initial=0)):
        first = min(int(np.searchsorted(starts, begin, "right")), len(blocks)) - 1
        beyond = max(int(np.searchsorted(starts, end)), first + 1)
        offset = begin - int(starts[first])
        cut.append(client.submit(_spliced, offset, end - begin, *blocks[first:beyond]))
    return cut


def _place(block: Any) -> Any:
    return block.key[1:]


def _persist(client: Client, fields: Mapping[str, Any]) -> Blocks:
    whole = [by_rows(value, name, fields["data"]) for name, value in fields.items()]
    return {
        name: sorted(futures_of(collection), key=_place)
        for name, collection in zip(fields, persist_together(client, whole), strict=True)
    }


async def start_blocks(client: Client, fields: Mapping[str, Any]) -> Blocks:
    """Starts computing the collections, and returns their blocks, repartitioned like "data"."""
    blocks = await off_the_loop(client, lambda: _persist(client, fields))
    # Dask joins Parquet files by the columns that are read, so even one frame's may be cut apart.
    asked = {name: client.map(_length, own, pure=False) for name, own in blocks.items()}
    lengths = {name: await gather(client, own) for name, own in asked.items()}
    wanted = lengths["data"]
    for name, own in lengths.items():
        if sum(own) != sum(wanted):
            raise InputError(f"{name} has {sum(own)} rows, but the data has {sum(wanted)}")
        if own != wanted:
            blocks[name] = _cut_anew(client, blocks[name], own, wanted)
    return blocks


async def gather(client: Client, futures: list[Future[Any]]) -> list[Any]:
    try:
        return list(await client.gather(futures))
    except CancelledError as error:
        raise Error(
            "some of the data is gone and cannot be computed again: it was cancelled, or was "
            "scattered to a worker that was lost\n  next: make the collection again"
        ) from error

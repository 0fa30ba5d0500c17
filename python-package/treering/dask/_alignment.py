"""Computes several collections so that their rows stay in the same order.

Dask optimises an array that is made from a frame at once, so the array gets a shuffle of its own,
and the labels of the same frame get another. The two agree only if the shuffle is deterministic.
The "p2p" and "tasks" methods are. The "disk" method appends rows in the order in which its tasks
happen to run, so here those tasks are made to run in the order of their partitions.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from dask.base import collections_to_expr
from dask.core import flatten
from dask.delayed import Delayed
from distributed import Client

from .._arrays._host import is_a

# Dask's name for the tasks that append one input partition to a disk shuffle's files.
_DISK_WRITE = "shuffle-partition-"


def is_array(value: object) -> bool:
    return is_a(value, "dask.array", "Array")


def _disk_writes(graph: Mapping[Any, Any]) -> list[tuple[str, int]]:
    return [key for key in graph if isinstance(key, tuple) and str(key[0]).startswith(_DISK_WRITE)]


def _after(_earlier: Any, result: Any) -> Any:
    return result


def _with_ordered_writes(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    tasks = dict(graph)
    for name, index in _disk_writes(graph):
        if index > 0:
            tasks[name, index] = (_after, (name, index - 1), graph[name, index])
    return tasks


def persist_together(client: Client, collections: Sequence[Any]) -> list[Any]:
    """As `client.persist`, but arrays and frames are submitted at once and share their tasks."""
    frames = [each for each in collections if not is_array(each)]
    graph: dict[Any, Any] = {}
    frame_keys = []
    for array in filter(is_array, collections):
        graph.update(array.__dask_graph__())
    if frames:
        # Optimised one by one, the features and the label could each get their own shuffle.
        optimised = collections_to_expr(frames).optimize()
        graph.update(optimised.__dask_graph__())
        frame_keys = optimised.__dask_keys__()
    if len(frames) in (0, len(collections)) and not _disk_writes(graph):
        return list(client.persist(list(collections)))

    keys = [
        list(flatten(each.__dask_keys__() if is_array(each) else frame_keys.pop(0)))
        for each in collections
    ]
    futures = client.get(_with_ordered_writes(graph), keys, sync=False)
    rebuilders = (each.__dask_postpersist__() for each in collections)
    return [
        rebuild(dict(zip(own_keys, own_futures, strict=True)), *arguments)
        for (rebuild, arguments), own_keys, own_futures in zip(
            rebuilders, keys, futures, strict=True
        )
    ]


def aligned_blocks(collection: Any) -> list[Delayed]:
    """Returns a collection's lazy blocks, in a form that lines up with another collection's.

    They are not optimised, since two frames could then end up with different partitions.
    """
    blocks = collection.to_delayed(optimize_graph=False)
    blocks = list(blocks.ravel() if is_array(collection) else blocks)
    if not _disk_writes(blocks[0].dask):
        return blocks
    graph = _with_ordered_writes(blocks[0].dask)
    return [Delayed(block.key, graph) for block in blocks]

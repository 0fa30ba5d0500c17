"""Shares small Python objects among all workers, such as their labels or row counts."""

import pickle
from typing import TypeVar

from .. import collective

T = TypeVar("T")


def gather_objects(mine: T) -> list[T]:
    """Returns every rank's value, in rank order. Collective."""
    if not collective.is_distributed():
        return [mine]
    return [pickle.loads(part) for part in collective._communicator().allgather(pickle.dumps(mine))]

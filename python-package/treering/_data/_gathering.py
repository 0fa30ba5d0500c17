"""Lets all workers see each other's small facts, such as their labels or their counts of rows."""

import pickle
from typing import TypeVar

from .. import collective

T = TypeVar("T")


def gather_objects(mine: T) -> list[T]:
    """Every rank's value, in rank order. Collective."""
    if not collective.is_distributed():
        return [mine]
    return [pickle.loads(part) for part in collective._communicator().allgather(pickle.dumps(mine))]

"""One worker that times sums of NumPy arrays: allreduce_script.py treering|mpi4py SIZE..."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

BATCHES = 9
BYTES_IN_BATCH = 64 << 20
MOST_CALLS_IN_BATCH = 2000

Values = NDArray[np.float32]


def measure(rank: int, add_up: Callable[[Values], Values], end_batch: Callable[[], None]) -> None:
    for size in map(int, sys.argv[2:]):
        values = np.ones(size // 4, np.float32)
        calls = min(max(BYTES_IN_BATCH // size, 1), MOST_CALLS_IN_BATCH)
        times = []
        for _ in range(BATCHES):
            end_batch()
            start = time.perf_counter()
            for _ in range(calls):
                total = add_up(values)
            times.append((time.perf_counter() - start) / calls)
        if total[0] < 2 or not (total == total[0]).all():
            raise RuntimeError("the sum is wrong")
        if rank == 0:
            print(json.dumps({"bytes": size, "seconds": statistics.median(times)}), flush=True)


def with_treering() -> None:
    from treering import collective

    with collective.CommunicatorContext():
        collective.load_checkpoint()
        op = collective.Op.SUM
        # A checkpoint is a barrier, and keeps the log of results within its limit.
        measure(
            collective.get_rank(),
            lambda values: collective.allreduce(values, op),
            lambda: collective.checkpoint(0),
        )


def with_mpi4py() -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def add_up(values: Values) -> Values:
        total = np.empty_like(values)
        world.Allreduce(values, total)
        return total

    measure(world.rank, add_up, world.Barrier)


if __name__ == "__main__":
    {"treering": with_treering, "mpi4py": with_mpi4py}[sys.argv[1]]()

"""Each phase's time beside its limit: the bytes that it must move, at the machine's bandwidth."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from timing import Row, Settings, scratch
from trainers import Run

PHASES = ("gradients", "histograms", "exchange", "search", "partitioning", "margins")


def memory_bandwidth(threads: int) -> float:
    """Bytes read in a second by that many threads, from arrays far larger than any cache."""
    arrays = [np.ones((512 << 20) // 8 // threads, np.int64) for _ in range(threads)]
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(np.bitwise_or.reduce, arrays))
            seconds.append(time.perf_counter() - start)
    return sum(array.nbytes for array in arrays) / min(seconds)


def phases(settings: Settings) -> Iterator[Row]:
    memory = memory_bandwidth(settings.cores)
    for name in settings.among("tall", "wide", "sparse"):
        workload = settings.workload(name)
        with scratch() as folder:
            workload.save(folder)
            values = (folder / "values").stat().st_size
            for workers in (1, 2):
                run = Run("treering", workers, max(1, settings.cores // workers))
                measured = run.profile(workload, folder, settings.build)
                # Binning reads the values once for the cuts, and once for the bins.
                work = {"binning": [measured["set_up"], 2 * values / workers]}
                work |= {phase: measured["phases"][phase] for phase in PHASES}
                work["histograms"][0] -= work["exchange"][0] + work["search"][0]
                for phase, (seconds, moved) in work.items():
                    if phase == "exchange":
                        moved = 2 * measured["bytes_sent"]  # into shared memory, and out of it
                    yield {
                        "workload": name,
                        "workers": workers,
                        "phase": phase,
                        "seconds": seconds,
                        "limit_seconds": moved * workers / memory,
                        "memory_gigabytes_per_second": memory / 1e9,
                    }

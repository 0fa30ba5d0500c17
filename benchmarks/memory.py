"""The peak memory of training from files, and the speed of paging, beside XGBoost's.

No cgroup caps these processes. Each library keeps to its own setting, both read their pages through
the kernel's cache, and their peak resident sizes are shown.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import LIMIT_SECONDS, Row, Settings, race, scratch
from worker import BINS, parameters, resident
from workloads import Workload, logloss

LIBRARIES = ("treering", "xgboost")
WORD_BYTES = 20  # a row's label, margin, gradients and place in a node
BATCH_ROWS = 10_000
LEAST_ROOM = 64 << 20  # so that a dry run on few rows is not refused


def from_file(order: Row, workload: Workload) -> Row:
    params, path = parameters(workload, order["threads"], "cpu"), order["path"]
    if order["library"] == "treering":
        command = [order["command"], "train", "--data", path, "--model", f"{path}.json"]
        command += ["--rounds", str(workload.rounds), *(f"{k}={v}" for k, v in params.items())]
        subprocess.run(command, check=True, capture_output=True, timeout=LIMIT_SECONDS)
        return {"bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024}
    import xgboost

    warnings.simplefilter("ignore")  # XGBoost has deprecated its loader
    before = resident("VmRSS")
    data = xgboost.DMatrix(f"{path}?format=csv&label_column=0", nthread=order["threads"])
    xgboost.train(params, data, workload.rounds)
    return {"bytes": resident("VmHWM") - before}


def from_batches(order: Row, workload: Workload) -> Row:
    library, folder = __import__(order["library"]), Path(order["folder"])

    class Batches(library.DataIter):  # type: ignore[name-defined, misc]
        first = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            rows, width = min(BATCH_ROWS, workload.rows - self.first), workload.features
            if rows == 0:
                return False
            x = np.fromfile(folder / "values", "f4", rows * width, offset=4 * self.first * width)
            labels = np.fromfile(folder / "labels", "f4", rows, offset=4 * self.first)
            input_data(data=x.reshape(rows, width), label=labels)
            self.first += rows
            return True

        def reset(self) -> None:
            self.first = 0

    params, facts = parameters(workload, order["threads"], "cpu"), {}
    if order["library"] == "treering":
        limit = max(workload.rows * workload.features // 2, resident("VmRSS") + LEAST_ROOM)
        params |= {"memory_limit": limit, "scratch_dir": str(folder), "verbosity": 0}
        facts["limit"] = limit
    start = time.perf_counter()
    batches = Batches(cache_prefix=str(folder / "cache"))
    data = library.ExtMemQuantileDMatrix(batches, max_bin=BINS, nthread=order["threads"])
    model = library.train(params, data, workload.rounds)
    result = facts | {"seconds": time.perf_counter() - start, "bytes": resident("VmHWM")}
    x, labels = workload.test_rows()
    return result | {"logloss": logloss(labels, model.inplace_predict(x))}


def measure_afresh(order: Row) -> Any:
    command = [sys.executable, __file__, json.dumps(order)]
    return json.loads(subprocess.check_output(command, timeout=LIMIT_SECONDS).splitlines()[-1])


def take_turns(settings: Settings, workload: Workload, **order: str) -> dict[str, list[Row]]:
    shared = order | {"workload": asdict(workload), "threads": settings.cores}
    return settings.take_turns(
        {name: partial(measure_afresh, shared | {"library": name}) for name in LIBRARIES}
    )


def peak_megabytes(runs: list[Row]) -> float:
    return float(statistics.median(run["bytes"] for run in runs)) / 1e6


def file_memory(settings: Settings) -> Iterator[Row]:
    """From CSV, at ten times the rows. XGBoost's figure leaves out Python and its own library."""
    for name in settings.among("tall", "wide"):
        workload = replace(settings.workload(name), rounds=10)
        workload = replace(workload, rows=10 * workload.rows)
        target = (1.25 * workload.rows * (workload.features + WORD_BYTES) + (64 << 20)) / 1e6
        with scratch() as folder:
            path, command = str(workload.write_text(folder)), str(settings.build / "treering")
            results = take_turns(replace(settings, repeats=1), workload, path=path, command=command)
        for library, runs in results.items():
            row = {"workload": name, "rows": workload.rows, "contender": library}
            yield row | {"megabytes": peak_megabytes(runs), "target": target}


def paging(settings: Settings) -> Iterator[Row]:
    """From an iterator, with a memory_limit of half the bins. The times include set-up."""
    workload = Workload(2_000_000 // settings.shrink, 200, rounds=30, depth=6)
    with scratch() as folder:
        workload.save(folder)
        results = take_turns(settings, workload, folder=str(folder))
    seconds = {library: [run["seconds"] for run in runs] for library, runs in results.items()}
    limit = results["treering"][0]["limit"] / 1e6
    for row, runs in zip(race(seconds, rows=workload.rows), results.values(), strict=True):
        yield row | {"logloss": runs[0]["logloss"], "megabytes": peak_megabytes(runs), "cap": limit}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    measure = from_file if "path" in given else from_batches
    print(json.dumps(measure(given, Workload(**given["workload"]))))

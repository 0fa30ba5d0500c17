"""The peak memory and the time of each way to hand rows to a training, beside the peers'."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from timing import LIMIT_SECONDS, Row, Settings, scratch
from worker import WARM_UP_ROWS, lightgbm_parameters, measured, parameters
from workloads import Labels, Matrix, Workload

ROUNDS = 10
WAYS = {
    "treering": ("DMatrix", "QuantileDMatrix", "fit"),
    "xgboost": ("DMatrix", "QuantileDMatrix", "fit"),
    "lightgbm": ("Dataset", "fit"),
}


def train(order: dict[str, Any], x: Matrix, labels: Labels) -> Callable[[], object] | None:
    """Returns a function that trains one round on the same matrix, if there is a matrix."""
    name, way, workload = order["library"], order["way"], Workload(**order["workload"])
    library = __import__(name)
    settle = lightgbm_parameters if name == "lightgbm" else parameters
    params = settle(workload, order["threads"], "cpu")
    if way == "fit":
        estimator = library.LGBMClassifier if name == "lightgbm" else library.XGBClassifier
        estimator(n_estimators=workload.rounds, **params).fit(x, labels)
        return None
    data = getattr(library, way)(x, labels)
    library.train(params, data, workload.rounds)
    return partial(library.train, params, data, 1)


def measure(order: dict[str, Any]) -> None:
    x, labels = Workload(**order["workload"]).load(Path(order["folder"]))
    x = x.astype(order["type"])
    train(order, x[:WARM_UP_ROWS], labels[:WARM_UP_ROWS])
    with measured():
        again = train(order, x, labels)
    if again:
        start = time.perf_counter()
        again()
        print(json.dumps({"again": time.perf_counter() - start}))


def measure_afresh(order: dict[str, Any]) -> Row:
    command = [sys.executable, __file__, json.dumps(order)]
    lines = subprocess.check_output(command, timeout=LIMIT_SECONDS).splitlines()
    return {k: v for line in lines if line.startswith(b"{") for k, v in json.loads(line).items()}


def matrices(settings: Settings) -> Iterator[Row]:
    cases = [(name, "float32") for name in settings.among("tall", "wide", "sparse")]
    for name, dtype in cases + [(name, "float64") for name in settings.among("tall")]:
        workload = replace(settings.workload(name), rounds=ROUNDS)
        with scratch() as folder:
            workload.save(folder)
            order: Row = {"workload": asdict(workload), "folder": str(folder), "type": dtype}
            order |= {"threads": settings.cores}
            runs = {
                f"{library} {way}": partial(
                    measure_afresh, order | {"library": library, "way": way}
                )
                for library, ways in WAYS.items()
                for way in ways
            }
            for contender, each in settings.take_turns(runs).items():
                row = {key: statistics.median(one[key] for one in each) for key in each[0]}
                row["megabytes"] = row.pop("bytes") / 1e6
                yield {"workload": name, "type": dtype, "contender": contender} | row


if __name__ == "__main__":
    measure(json.loads(sys.argv[1]))

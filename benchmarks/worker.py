"""One process of a timed training. Its argument and the lines that it prints are JSON.

Libraries are imported where they are used, so that a process holds only its own.
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workloads import Labels, Matrix, Workload

ETA = 0.1
BINS = 256
WARM_UP_ROWS = 50  # so that no library is timed while it imports and starts its threads


def parameters(workload: Workload, threads: int, device: str) -> dict[str, Any]:
    params = {"objective": "binary:logistic", "eta": ETA, "max_depth": workload.depth}
    if workload.classes > 2:
        params |= {"objective": "multi:softprob", "num_class": workload.classes}
    if workload.sample < 1:
        params |= {"subsample": workload.sample, "colsample_bytree": workload.sample}
    return params | {"max_bin": BINS, "nthread": threads, "device": device}


def lightgbm_parameters(workload: Workload, threads: int, device: str) -> dict[str, Any]:
    return parameters(workload, threads, device) | {
        "objective": "binary" if workload.classes == 2 else "multiclass",
        "max_bin": BINS - 1,  # LightGBM's largest that fits a byte
        "num_leaves": 2**workload.depth,
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 1,
        "lambda_l2": 1,
        "subsample_freq": 1,
        "verbosity": -1,
    }


def resident(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 if match else 0


@contextmanager
def measured() -> Iterator[None]:
    """Prints the seconds, and the most memory beyond what was held at the start."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = resident("VmRSS"), time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "bytes": resident("VmHWM") - before}), flush=True)


@contextmanager
def joined(library: Any, order: dict[str, Any]) -> Iterator[int]:
    """Gives the rank. The worker that is given no job hosts the tracker, and prints the job."""
    if order["workers"] == 1:
        yield 0
        return
    job, tracker = order["job"], None
    if not job:
        tracker = library.RabitTracker(order["workers"], host_ip=order["address"])
        tracker.start()
        job = tracker.worker_args()
        print(json.dumps(job), flush=True)
    with library.collective.CommunicatorContext(**job):
        yield library.collective.get_rank()
    if tracker:
        tracker.wait_for()


def like_xgboost(order: dict[str, Any], workload: Workload, x: Matrix, labels: Labels) -> None:
    """The same script for both libraries."""
    name, _, way = order["trainer"].partition("-")
    library = importlib.import_module(name)
    options: dict[str, Any] = {"nthread": order["threads"]}
    if way != "dmatrix":
        options["max_bin"] = BINS
    if workload.categorical:
        types = ["q"] * (workload.features - workload.categorical) + ["c"] * workload.categorical
        options |= {"feature_types": types, "enable_categorical": True}
    make = library.DMatrix if way == "dmatrix" else library.QuantileDMatrix
    params = parameters(workload, order["threads"], order["device"])
    library.train(params, make(x[:WARM_UP_ROWS], labels[:WARM_UP_ROWS], **options), 1)
    with joined(library, order) as rank:
        if order["workers"] > 1:
            share = slice(*(len(labels) * edge // order["workers"] for edge in (rank, rank + 1)))
            x, labels = x[share], labels[share]
            library.collective.allreduce(labels[:1].copy(), library.collective.Op.SUM)
        with measured():
            model = library.train(params, make(x, labels, **options), workload.rounds)
        if rank == 0:
            model.save_model(Path(order["folder"]) / "model.json")


def with_lightgbm(order: dict[str, Any], workload: Workload, x: Matrix, labels: Labels) -> None:
    import lightgbm

    params = lightgbm_parameters(workload, order["threads"], order["device"])
    params["use_quantized_grad"] = order["trainer"] == "lightgbm-quantised"
    categorical = list(range(workload.features - workload.categorical, workload.features))
    lightgbm.train(params, lightgbm.Dataset(x[:WARM_UP_ROWS], labels[:WARM_UP_ROWS]), 1)
    with measured():
        data = lightgbm.Dataset(x, labels, categorical_feature=categorical)
        model = lightgbm.train(params, data, workload.rounds)
    model.save_model(Path(order["folder"]) / "model.txt")


def main() -> None:
    order = json.loads(sys.argv[1])
    workload = Workload(**order["workload"])
    train = with_lightgbm if order["trainer"].startswith("lightgbm") else like_xgboost
    train(order, workload, *workload.load(Path(order["folder"])))


if __name__ == "__main__":
    main()

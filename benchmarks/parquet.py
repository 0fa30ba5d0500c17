"""Reading Parquet beside Polars, and training from it beside XGBoost, each in a fresh process."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from timing import LIMIT_SECONDS, Row, Settings, race, scratch
from worker import parameters
from workloads import Workload, logloss


def write(workload: Workload, folder: Path, part: int = 0) -> None:
    """With pyarrow's defaults, as pandas does."""
    x, labels = workload.part(part)
    columns = {f"x{i}": column for i, column in enumerate(x.T.copy())}
    pq.write_table(pa.table(columns | {"label": labels}), folder / f"{part:04}.parquet")


def measure(order: Row) -> float:
    """XGBoost cannot read Parquet, so Polars reads for it."""
    import polars

    name, path, workload = order["library"], order["path"], Workload(**order["workload"])
    library = __import__(name)
    start = time.perf_counter()
    if name == "treering":
        data = library.DMatrix(path)
    else:
        frame = polars.read_parquet(path)
    if name == "xgboost":
        data = library.QuantileDMatrix(frame.drop("label"), frame["label"])
    if order["trains"]:
        library.train(parameters(workload, order["threads"], "cpu"), data, workload.rounds)
    return time.perf_counter() - start


def afresh(order: Row) -> Any:
    command = [sys.executable, __file__, json.dumps(order)]
    return json.loads(subprocess.check_output(command, timeout=LIMIT_SECONDS).splitlines()[-1])


def parquet(settings: Settings) -> Iterator[Row]:
    for name in settings.among("tall", "wide"):
        workload = replace(settings.workload(name), rounds=30)
        with scratch() as folder:
            write(workload, folder)
            order = {"path": str(folder), "workload": asdict(workload), "threads": settings.cores}
            for work, peer in (("read", "polars"), ("read and train", "xgboost")):
                runs = {
                    library: partial(afresh, order | {"library": library, "trains": work != "read"})
                    for library in ("treering", peer)
                }
                yield from race(settings.take_turns(runs), workload=name, work=work)


def hundred_million(settings: Settings) -> Iterator[Row]:
    """One run of the command on tall within 4 GB. It needs 30 GB of disk in TMPDIR."""
    import treering

    workload = replace(settings.workload("tall"), rows=1_000_000 // settings.shrink, rounds=20)
    parts = 100
    with scratch() as folder:
        (folder / "rows").mkdir()
        for part in range(parts):
            write(workload, folder / "rows", part)
        command = [str(settings.build / "treering"), "train", "--data", str(folder / "rows")]
        command += ["--model", str(folder / "model.json"), "--rounds", str(workload.rounds)]
        params = parameters(workload, settings.cores, "cpu") | {"memory_limit": 4 * 10**9}
        command += [f"{name}={value}" for name, value in params.items()]
        result = afresh({"command": command})
        x, labels = workload.test_rows()
        scores = treering.Booster(model_file=folder / "model.json").inplace_predict(x)
        result["logloss"] = logloss(labels, scores)
    yield {
        "contender": "treering",
        "rows": parts * workload.rows,
        "rounds": workload.rounds,
    } | result


def run_command(command: list[str]) -> Row:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr, timeout=LIMIT_SECONDS)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    return {"seconds": time.perf_counter() - start, "megabytes": peak / 1e6}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    print(json.dumps(run_command(given["command"]) if "command" in given else measure(given)))

"""Measures treering beside its peers, and writes a JSON file and a plot for each suite."""

import argparse
import json
import os
import re
from pathlib import Path

import lightgbm
import plots
import xgboost
from allreduce import allreduce, python_allreduce
from holding import matrices
from loading import loading
from loops import loop
from memory import file_memory, paging
from parquet import hundred_million, parquet
from phases import phases
from prediction import prediction
from recovery import recovery, slow_worker
from scaling import encryption, projection, scaling, slow_link
from timing import Row, Settings
from training import memory, training
from workloads import WORKLOADS

SUITES = {
    suite.__name__: suite
    for suite in (
        *(training, loop, phases, loading, prediction, memory, matrices),
        *(file_memory, paging),
        *(allreduce, python_allreduce, recovery, slow_worker),
        *(scaling, encryption, slow_link, projection),
        *(parquet, hundred_million),
    )
}


def machine(cores: int) -> dict[str, object]:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": match[1] if match else "unknown",
        "cores": cores,
        "xgboost": xgboost.__version__,
        "lightgbm": lightgbm.__version__,
    }


def table(rows: list[Row]) -> str:
    def cell(name: str, value: object) -> str:
        digits = 5 if name == "logloss" else 3
        if isinstance(value, float):
            return f"{value:.{digits}g}" if value < 10**digits else f"{value:.0f}"
        return str(value)

    names = list(dict.fromkeys(name for row in rows for name in row if name != "runs"))
    lines = [names, *([cell(name, row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def main() -> None:
    build = Path(__file__).resolve().parents[1] / "build"
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="example: %(prog)s --suites training --workloads tall"
    )
    usual = [name for name in SUITES if name != "hundred_million"]
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=usual)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--workers", nargs="*", type=int, default=[2, 4], help="beside one")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cores", type=int, default=2, help="threads, shared out among workers")
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows, for a dry run")
    parser.add_argument("--build", type=Path, default=build)
    parser.add_argument("--output", type=Path, help="the default is results/ in the build")
    args = parser.parse_args()
    if args.cores > len(os.sched_getaffinity(0)):
        parser.error(f"--cores is {args.cores}, which is more than this process may use")
    # Or several workers would have more cores than one.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])

    settings = Settings(
        args.build.resolve(), args.cores, args.repeats, args.workloads, args.workers, args.shrink
    )
    folder = args.output or args.build / "results"
    folder.mkdir(parents=True, exist_ok=True)
    for suite in args.suites:
        rows = list(SUITES[suite](settings))
        print(f"\n{suite}\n{table(rows)}", flush=True)
        results = {"machine": machine(args.cores), "shrink": args.shrink, "rows": rows}
        (folder / f"{suite}.json").write_text(json.dumps(results, indent=1) + "\n")
        plots.draw(suite, rows, folder)


if __name__ == "__main__":
    main()

"""Times treering on one GPU beside its own CPU path and any XGBoost that can use that GPU."""

import argparse
import hashlib
import os
import statistics
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from trainers import Run
from workloads import WORKLOADS, Workload, logloss

ROWS = {"tall": 10_000_000, "wide": 1_000_000, "sparse": 3_000_000}


def peers(workload: Workload, threads: int) -> list[Run]:
    """Each way to hand XGBoost the arrays, since which is fastest depends on the machine."""
    if not find_spec("xgboost"):
        return []
    import xgboost

    if not xgboost.build_info()["USE_CUDA"]:
        return []
    print(f"XGBoost {xgboost.__version__}")
    names = ["xgboost", "xgboost-dmatrix"]
    if find_spec("cupy") and not workload.ones_per_row:
        names.append("xgboost-cupy")
    return [Run(name, 1, threads, "cuda") for name in names]


def compare(workload: Workload, folder: Path, args: argparse.Namespace) -> None:
    threads = len(os.sched_getaffinity(0))
    ours = [Run("treering", 1, threads, "cuda"), Run("treering", 1, threads, "cpu")]
    runs = ours + peers(workload, threads)
    workload.save(folder)
    x, labels = workload.test_rows()
    seconds: dict[Run, list[float]] = {run: [] for run in runs}
    losses: dict[Run, str] = {}
    digests = set()
    deadline = time.monotonic() + args.seconds
    while not losses or (len(seconds[ours[0]]) < args.repeats and time.monotonic() < deadline):
        for run in runs:
            if run not in ours:
                seconds[run].append(run.train(workload, folder).seconds)
            else:
                seconds[run].append(run.profile(workload, folder, args.build.resolve())["seconds"])
                digests.add(hashlib.sha256((folder / "model.json").read_bytes()).digest())
            if run not in losses:
                can_predict = find_spec("xgboost")
                losses[run] = (
                    f"{logloss(labels, run.predict(folder, x)):.5f}" if can_predict else ""
                )
        # The repeats go to the race that matters.
        best = min(seconds[run][0] for run in runs if run != ours[0])
        runs = [run for run in runs if run == ours[0] or seconds[run][0] < 2 * best]
    if len(digests) > 1:
        raise SystemExit("treering's models differ between runs or devices")

    print(f"{workload}; {threads} threads")
    print("trainer          device runs  median  lowest highest  / treering  test logloss")
    for run, times in seconds.items():
        median = statistics.median(times)
        ratio = median / statistics.median(seconds[ours[0]])
        print(
            f"{run.trainer:16} {run.device:6} {len(times):4} {median:7.2f} {min(times):7.2f}"
            f" {max(times):7.2f}"
            f" {ratio:11.2f} {losses[run]:>13}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="example: %(prog)s --rows 1000000 --repeats 3"
    )
    parser.add_argument("--workloads", nargs="+", choices=ROWS, default=["tall"])
    parser.add_argument("--rows", type=int, help="instead of each workload's own number")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=600, help="start no repeat after this")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    args = parser.parse_args()
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            compare(replace(WORKLOADS[name], rows=args.rows or ROWS[name]), Path(folder), args)


if __name__ == "__main__":
    main()

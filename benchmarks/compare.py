"""Times treering beside XGBoost and LightGBM: runs interleaved, medians, and test loss."""

import argparse
import json
import re
import statistics
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import lightgbm
import xgboost
from trainers import Run
from workloads import WORKLOADS, Workload, logloss

TEST_ROWS = 100_000


def measure(workload: Workload, runs: list[Run], repeats: int, build: Path) -> list[dict[str, Any]]:
    x, labels = workload.generate(TEST_ROWS, seed=2)
    seconds: dict[Run, list[float]] = {run: [] for run in runs}
    losses: dict[Run, float] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        workload.save(folder)
        for _ in range(repeats):
            for run in runs:
                seconds[run].append(run.train(workload, folder, build))
                print(f"{run}: {seconds[run][-1]:.2f} s", file=sys.stderr)
                if run not in losses:
                    losses[run] = logloss(labels, run.predict(folder, x))
    median = {run: statistics.median(times) for run, times in seconds.items()}
    return [
        {
            **asdict(run),
            "seconds": seconds[run],
            "median": median[run],
            "ratio": median[run] / median[Run("treering", run.workers, run.threads)],
            "test_logloss": losses[run],
        }
        for run in runs
    ]


def processor() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match.group(1) if match else "unknown"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cores", type=int, default=2, help="threads, or workers of one thread")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    args = parser.parse_args()

    trainers = ("treering", "xgboost", "lightgbm", "lightgbm-quantised")
    runs = [Run(trainer, 1, args.cores) for trainer in trainers]
    if args.cores > 1:
        runs += [Run(trainer, args.cores, 1) for trainer in trainers[:2]]
    results: dict[str, Any] = {
        "processor": processor(),
        "xgboost": xgboost.__version__,
        "lightgbm": lightgbm.__version__,
    }
    print(", ".join(f"{name}: {value}" for name, value in results.items()))
    for name in args.workloads:
        results[name] = measure(WORKLOADS[name], runs, args.repeats, args.build.resolve())
        print(f"\n{name:20} workers threads seconds  / treering  test logloss")
        for row in results[name]:
            print(
                f"{row['trainer']:20} {row['workers']:7} {row['threads']:7} {row['median']:7.2f}"
                f" {row['ratio']:11.2f} {row['test_logloss']:13.5f}",
                flush=True,
            )
    (args.build / "benchmark.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()

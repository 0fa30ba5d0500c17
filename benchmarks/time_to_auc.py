"""The data and the clock of run_and_time.sh."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import WORKLOADS, Flights


def prepare(folder: Path) -> None:
    """The flights table as CSV files, with its categories as text."""
    folder.mkdir(parents=True, exist_ok=True)
    flights = WORKLOADS["flights"]
    for name, (x, labels) in (("train", flights.training_rows()), ("valid", flights.test_rows())):
        table = pd.DataFrame(x, columns=[*Flights.NUMBERS, *Flights.WEATHER, *Flights.CATEGORIES])
        for column in Flights.CATEGORIES:
            table[column] = column[0] + table[column].astype(int).astype(str)
        table.assign(late=labels.astype(np.int8)).to_csv(folder / f"{name}.csv", index=False)


def run(command: list[str], target: float) -> float:
    """The seconds from the command's start to its first round with that AUC."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        for line in job.stdout or ():
            seconds = time.perf_counter() - start
            print(line, end="", file=sys.stderr)
            if (match := re.search(r"\tvalid-auc:(\S+)", line)) and float(match[1]) >= target:
                job.terminate()
                return seconds
    raise SystemExit(f"the job ended with status {job.returncode} before an AUC of {target}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="example: %(prog)s --prepare flights"
    )
    parser.add_argument("--prepare", type=Path, metavar="FOLDER")
    parser.add_argument("--target", type=float)
    parser.add_argument("command", nargs="*")
    args = parser.parse_args()
    if args.prepare:
        prepare(args.prepare)
    else:
        print(f"{run(args.command, args.target):.2f}")


if __name__ == "__main__":
    main()

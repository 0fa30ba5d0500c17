#!/usr/bin/env python3
"""Measures treering on one GPU beside its peers, with no network, in under eight minutes.

It measures the machine's limits, each work's time and quality for every trainer that is installed,
the time of each of treering's kernels, and the CPU trainers. It also checks that the GPU gives the
CPU's bytes. The results are saved after every run. It exits with 1 if treering failed, its bytes
differed, or there was no time for a work. A peer's failure is only recorded.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpu_suite.libraries import module_of
from gpu_suite.race import Race, Settings
from gpu_suite.results import Results
from gpu_suite.workers import Build, Contender
from gpu_suite.works import TRAINERS, Work, all_works

ROOT = Path(__file__).resolve().parents[1]
KEPT_RESULTS = ROOT / "benchmarks" / "results" / "gpu.json"
AIM_SECONDS = 330
OVERTIME = 4 / 3  # Whatever still runs at this multiple of the aim is stopped.
LIMITS_SECONDS = 60
SCRATCH_BYTES = 10 << 30  # for the rows of all works
SIMULATOR_NOTICE = "THE SIMULATOR, with the peers on the CPU. These times mean nothing."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="example: %(prog)s --only tall-warm --trainers treering xgboost --repeats 3",
    )
    add = parser.add_argument
    names = ", ".join(["limits", *(work.name for work in all_works(cores=16))])
    add("--only", default="", metavar="REGEX", help=f"run the works that match, of {names}")
    add("--trainers", nargs="+", choices=TRAINERS, help="the default is all that are installed")
    add("--repeats", type=int, default=5, help="the most runs of each trainer; default 5")
    add(
        "--variant",
        action="append",
        default=[],
        metavar="TEXT",
        help="also time treering with TREERING_GPU_TUNING set to this; may be repeated",
    )
    add("--rows-on-host", action="store_true", help="give warm works NumPy arrays, not CuPy's")
    add("--no-checks", action="store_true", help="skip the CPU's bytes and the kernels' times")
    add(
        "--seconds",
        type=float,
        default=AIM_SECONDS,
        help=f"cut repeats to end in this time, and stop a third later; default {AIM_SECONDS}",
    )
    add("--simulated", action="store_true", help="run tiny works on the GPU simulator")
    add("--build", type=Path, default=ROOT / "build")
    add(
        "--output",
        type=Path,
        default=Path("gpu-trial.json"),
        help="default gpu-trial.json; a whole run is also kept as benchmarks/results/gpu.json",
    )
    args = parser.parse_args()

    if not 1 <= args.repeats <= 1000 or not 0 < args.seconds <= 86_400:
        parser.error("--repeats must be from 1 to 1000, and --seconds above 0 and at most 86400")
    try:
        pattern = re.compile(args.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    args.cores = len(os.sched_getaffinity(0))
    works = [work for work in all_works(args.cores) if pattern.search(work.name)]
    args.works = [work.tiny() for work in works] if args.simulated else works
    args.limits = bool(pattern.search("limits"))
    if not args.works and not args.limits:
        parser.error(f"--only matches none of {names}")
    if args.output.resolve() == KEPT_RESULTS:
        parser.error(f"{KEPT_RESULTS} is for whole runs on real GPUs; give another --output")
    options = ("only", "trainers", "repeats", "variant", "rows_on_host", "no_checks", "simulated")
    args.whole = all(getattr(args, name) == parser.get_default(name) for name in options)
    args.rows_on_host |= args.simulated
    return args


def commit() -> str:
    """A bundle has no history, so it carries a file that names its commit."""
    if (ROOT / "COMMIT").exists():
        return (ROOT / "COMMIT").read_text().strip()
    command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.check_output([*command, "--exclude=*"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def measure_limits(build: Build, wanted: bool) -> dict[str, Any]:
    """The result has at least the GPU's name."""
    program = build.program("treering-bench-gpu-limits")
    if not program.exists():
        sys.exit(f"{program} is missing. Run make on a machine that has nvcc, or give --build.")
    mode = "name" if not wanted else "tiny" if build.simulated else "full"
    try:
        output = subprocess.check_output(
            [program, mode], env=build.environment(), timeout=LIMITS_SECONDS
        )
    except subprocess.SubprocessError:
        sys.exit("The GPU cannot be used. Without one, try the benchmark with --simulated.")
    return dict(json.loads(output))


def contenders_of(work: Work, trainers: list[str], variants: list[str]) -> list[Contender]:
    contenders = [Contender(name) for name in work.trainers if name in trainers]
    if "treering" in trainers and not work.cpu_threads:
        contenders[1:1] = [Contender("treering", text) for text in dict.fromkeys(variants) if text]
    return contenders


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    shared = Path("/dev/shm")
    roomy = shared.is_dir() and shutil.disk_usage(shared).free > SCRATCH_BYTES
    return tempfile.TemporaryDirectory(prefix="treering-bench-", dir=shared if roomy else None)


def run_works(args: argparse.Namespace, trainers: list[str], race: Race) -> None:
    """Each work gets its share of the time that is left, so what one saves goes to the others."""
    works = [work for work in args.works if contenders_of(work, trainers, args.variant)]
    for index, work in enumerate(works):
        began = time.monotonic()
        if began > race.settings.deadline - args.seconds / 20:
            race.results.skipped.append(work.name)
            continue
        share = work.share / sum(later.share for later in works[index:])
        seconds = max(race.settings.aim - began, 0) * share
        race.run(work, contenders_of(work, trainers, args.variant), seconds)
        print(f"{work.name}, in {time.monotonic() - began:.0f} s")
        print(race.results.describe(work), flush=True)


def main() -> int:
    start, args = time.monotonic(), parse_arguments()
    build = Build(args.build.resolve(), args.simulated)
    wanted = args.trainers or TRAINERS
    absent = [name for name in wanted if name != "treering" and not find_spec(module_of(name))]
    limits = measure_limits(build, args.limits)
    gpu = limits.pop("gpu")
    if not args.rows_on_host and not find_spec("cupy"):
        sys.exit("CuPy is missing. Install cupy-cuda13x, or give --rows-on-host.")
    about = {
        "gpu": SIMULATOR_NOTICE if args.simulated else gpu,
        "commit": commit(),
        "simulated": args.simulated,
        "date": time.strftime("%Y-%m-%d"),
        "cores": args.cores,
        "warm_rows": "on the host" if args.rows_on_host else "on the GPU, unless they are sparse",
        "not_installed": absent,
        "limits": limits,
    }
    print(f"{about['gpu']}\n{args.cores} cores; not installed: {', '.join(absent) or 'none'}")
    print("".join(f"  {name}: {value:.4g}\n" for name, value in limits.items()), end="", flush=True)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    results = Results(args.output, about)
    results.save()

    with scratch_folder() as scratch:
        settings = Settings(
            build,
            Path(scratch),
            args.cores,
            args.repeats,
            args.rows_on_host,
            checks=not args.no_checks,
            aim=start + args.seconds,
            deadline=start + args.seconds * OVERTIME,
        )
        race = Race(settings, results)
        try:
            run_works(args, [name for name in wanted if name not in absent], race)
        finally:
            race.stop_workers()
    about["seconds"] = round(time.monotonic() - start)
    results.save()

    print(f"\n{about['gpu']}\nA ratio is that trainer's median time over treering's.")
    print(results.table())
    if results.skipped:
        print(f"There was no time for {', '.join(results.skipped)}.")
    for fault in results.faults():
        print(f"FAULT {fault}")
    print(f"It took {about['seconds']} s. The results are in {args.output}.")
    if args.whole and results.is_complete():
        KEPT_RESULTS.parent.mkdir(exist_ok=True)
        shutil.copyfile(args.output, KEPT_RESULTS)
        print(f"They are kept as {KEPT_RESULTS}.")
    return 1 if results.faults() or results.skipped else 0


if __name__ == "__main__":
    sys.exit(main())

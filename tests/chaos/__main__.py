"""Injects faults into real jobs. Fails on a hang, or on any difference from an undisturbed run.

The seed fixes each job's program, faults and victims, but not the instant at which a fault lands.
TREERING_BUILD names the build to test.
"""

import argparse
import shutil
import sys
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

from .faults import Fault, Outcome, faults_for, lose_tracker_for_good
from .job import Job, JobError
from .programs import NAMES, Program, prepare

SIZES = (4, 3, 4, 6)
ROUNDS = 600
SPARE_ROUNDS = 350  # more than a job can make during one fault, so that none lands after its end
FAULTS_PER_JOB = 10


def _median(seconds: list[float]) -> str:
    return f"{median(seconds):.2f}" if seconds else "-"


class Campaign:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.outcomes: dict[str, list[Outcome]] = defaultdict(list)
        self.passed = self.failed = 0
        self.stopping = False
        self._numbers = count(options.first_job)
        self._programs: dict[tuple[str, int], Program] = {}
        self._claimed = 0  # faults that have landed, or are being injected
        self._lock = threading.Lock()
        self._preparing = threading.Lock()

    def work(self) -> None:
        while not self.stopping and self._claimed < self.options.faults:
            self._run_job(next(self._numbers))

    def _program(self, number: int) -> Program:
        name, workers = NAMES[number % len(NAMES)], SIZES[number % len(SIZES)]
        with self._preparing:
            if (name, workers) not in self._programs:
                folder = self.folder / f"{name}-{workers}"
                self._programs[name, workers] = prepare(name, workers, ROUNDS, folder)
            return self._programs[name, workers]

    def _run_job(self, number: int) -> None:
        program, folder = self._program(number), self.folder / f"job-{number}"
        title = f"job {number} ({program.name}, {program.workers} workers)"
        try:
            with Job(program, folder, self.options.timeout) as job:
                job.start()
                landed = self._disturb(job, Random(f"{self.options.seed}/{number}"))
                job.finish()
        except JobError as error:
            with self._lock:
                self.failed += 1
                self.stopping |= not self.options.keep_going
            print(f"{title} FAILED: {error}\n  see {folder / 'log'}", file=sys.stderr)
            return
        shutil.rmtree(folder)
        with self._lock:
            self.passed += 1
            for name, outcome in landed:
                self.outcomes[name].append(outcome)
        print(f"{title} matches the reference after {len(landed)} faults", file=sys.stderr)

    def _disturb(self, job: Job, rng: Random) -> list[tuple[str, Outcome]]:
        plan: list[Fault] = rng.choices(faults_for(job.program), k=FAULTS_PER_JOB)
        if rng.random() < 0.25:
            plan.append(lose_tracker_for_good)
        landed = []
        for fault in plan:
            job.sleep(rng.uniform(0, 0.2))
            with self._lock:
                enough = self.stopping or self._claimed >= self.options.faults
                if enough or job.round >= ROUNDS - SPARE_ROUNDS:
                    break
                self._claimed += 1
            name = fault.__name__.replace("_", " ")
            job.log(f"FAULT {name}")
            if outcome := fault(job, rng):
                landed.append((name, outcome))
            else:
                with self._lock:
                    self._claimed -= 1
        return landed

    def report(self) -> None:
        print(f"{'fault':24} {'count':>5} {'notice, s':>10} {'recover, s':>11}")
        for name, outcomes in sorted(self.outcomes.items()):
            notice = _median([o.noticed - o.injected for o in outcomes if o.noticed is not None])
            recover = _median([o.recovered - o.mended for o in outcomes if o.recovered is not None])
            print(f"{name:24} {len(outcomes):5} {notice:>10} {recover:>11}")
        print("Medians. Notice: from the fault to the tracker's word of it.")
        print("Recover: from the restart or mending to the next round, or to a tracker's takeover.")
        total = sum(map(len, self.outcomes.values()))
        print(f"{total} faults in {self.passed} jobs that passed; {self.failed} jobs failed")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description=__doc__,
        epilog="example: %(prog)s --faults 50 --seed 1",
    )
    parser.add_argument("--faults", type=int, default=500, help="how many must land (default 500)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first-job", type=int, default=0, help="to repeat a job that failed")
    parser.add_argument("--parallel", type=int, default=8, help="jobs side by side (default 8)")
    parser.add_argument("--timeout", type=float, default=3, help="the tracker's (default 3)")
    parser.add_argument("--keep-going", action="store_true", help="even after a job has failed")
    options = parser.parse_args()

    campaign = Campaign(options, Path(tempfile.mkdtemp(prefix="treering-chaos-")))
    try:
        with ThreadPoolExecutor(options.parallel) as pool:
            try:
                for thread in [pool.submit(campaign.work) for _ in range(options.parallel)]:
                    thread.result()
            finally:
                campaign.stopping = True
    finally:
        if not campaign.failed:
            shutil.rmtree(campaign.folder)
    campaign.report()
    return 1 if campaign.failed else 0


if __name__ == "__main__":
    sys.exit(main())

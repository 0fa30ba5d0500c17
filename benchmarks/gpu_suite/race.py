"""Times the contenders on one work after another, in turns, within a deadline."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .results import Entry, Results
from .server import Answer
from .workers import Build, Contender, Worker
from .works import XGBOOST_MODES, Work

FIRST_LOAD_SECONDS = 60  # The first import of a large library may come from a slow disk.
LOAD_SECONDS = 25
LEAST_REPEATS = 3  # Treering and its main peer get so many, even at the cost of later works.
COLD_LOAD_SECONDS = 4  # what loading takes in a cold repeat, once the libraries are cached
RUN_SECONDS = 45  # for a run of treering or of its main peer
OTHER_RUN_SECONDS = 12  # for a run of another peer, unless the work's share of time is longer
CHECK_SHARE = 0.2  # of a work's time, for the comparison with the CPU and the profile
MOST_TIMEOUTS = 3  # After so many, a contender is left out of the remaining works.
OURS = Contender("treering")


@dataclass(frozen=True)
class Settings:
    build: Build
    scratch: Path
    cores: int
    repeats: int
    rows_on_host: bool
    checks: bool  # whether to compare with the CPU, and to time the kernels
    aim: float  # when the benchmark should end, on the monotonic clock
    deadline: float  # when whatever still runs is stopped


def plan_repeats(
    costs: Mapping[Contender, float], favoured: set[Contender], most: int, seconds: float
) -> Counter[Contender]:
    """How many more runs fit. The favoured contenders get theirs first, and then the quickest."""
    counts: Counter[Contender] = Counter()
    for first in (True, False):
        group = sorted(
            (each for each in costs if (each in favoured) == first), key=costs.__getitem__
        )
        for _ in range(most):
            for contender in group:
                if costs[contender] <= seconds:
                    seconds -= costs[contender]
                    counts[contender] += 1
    return counts


class Race:
    def __init__(self, settings: Settings, results: Results) -> None:
        self.settings, self.results = settings, results
        self.workers: dict[Contender, Worker] = {}  # They stay from one warm work to the next.
        self.profilers: dict[Contender, Worker] = {}
        self.timeouts: Counter[Contender] = Counter()

    def stop_workers(self) -> None:
        for workers in (self.workers, self.profilers):
            for worker in workers.values():
                worker.process.kill()  # all at once, since each takes a while to end
            while workers:
                workers.popitem()[1].stop()

    def run(self, work: Work, contenders: list[Contender], seconds: float) -> None:
        """Every contender runs once. The repeats are cut to what fits in `seconds`."""
        self.work, self.seconds = work, seconds
        end = time.monotonic() + seconds
        checks = self.settings.checks and not work.cpu_threads
        self.entries = {each: self.results.entry(work, str(each)) for each in contenders}
        for contender, entry in self.entries.items():
            if self.timeouts[contender] >= MOST_TIMEOUTS:
                entry.problem = {"failed": f"it had run out of time in {MOST_TIMEOUTS} works"}
        work.shape.write(self.settings.scratch)
        if work.cpu_threads:
            self.stop_workers()
        if checks and not work.cold:
            self.start_profilers()
        self.load(self.running())

        costs = {each: self.run_once(each, first=True) for each in self.running()}
        left = end - time.monotonic() - (CHECK_SHARE * seconds if checks else 0)
        if work.cold:
            left -= COLD_LOAD_SECONDS * (self.settings.repeats - 1)
        favoured = {each for each in costs if self.is_favoured(each)}
        costs = {each: costs[each] for each in self.running()}
        counts = plan_repeats(costs, favoured, self.settings.repeats - 1, left)
        if time.monotonic() < self.settings.aim:
            counts |= Counter(
                dict.fromkeys(favoured, min(LEAST_REPEATS, self.settings.repeats) - 1)
            )
        for repeat in range(max(counts.values(), default=0)):
            turn = [each for each in self.running() if counts[each] > repeat]
            if work.cold:
                self.load(turn)
            for contender in turn:
                self.run_once(contender, first=False)

        if checks and not work.cold:
            self.check(max(end - time.monotonic(), CHECK_SHARE * seconds))
        if work.cold or work.cpu_threads:
            self.stop_workers()

    def running(self) -> list[Contender]:
        return [each for each, entry in self.entries.items() if not entry.problem]

    def is_favoured(self, contender: Contender) -> bool:
        main_peers = ("hessboost",) if self.work.cpu_threads else XGBOOST_MODES
        return contender.is_ours or contender.trainer in main_peers

    def within(self, seconds: float) -> float:
        slowness = 10 if self.settings.build.simulated else 1
        return min(time.monotonic() + seconds * slowness, self.settings.deadline)

    def device_of(self, contender: Contender) -> str:
        """Only treering can use the simulator, so there the peers use the CPU."""
        stands_in = self.settings.build.simulated and not contender.is_ours
        return "cpu" if self.work.cpu_threads or stands_in else "cuda"

    def start(self, contender: Contender, **variables: str) -> Worker:
        threads = self.work.cpu_threads or self.settings.cores
        device = self.device_of(contender)
        return Worker(contender, device, threads, self.settings.build, **variables)

    def order_load(self, worker: Worker, warm_up: bool) -> None:
        on_host = self.settings.rows_on_host or self.work.cold or self.work.cpu_threads
        worker.order("load", self.work, self.settings.scratch, not on_host, warm_up)

    def load(self, contenders: list[Contender]) -> None:
        """The processes get ready side by side, and all are idle before any is timed."""
        for contender in contenders:
            if contender not in self.workers or not self.workers[contender].alive:
                self.workers[contender] = self.start(contender)
            self.order_load(self.workers[contender], warm_up=not self.work.cold)
        imported = all(each.trainer in self.results.versions for each in contenders)
        deadline = self.within(LOAD_SECONDS if imported else FIRST_LOAD_SECONDS)
        for contender in contenders:
            if answer := self.answer_of(contender, deadline):
                self.results.versions[contender.trainer] = answer["version"]
        for contender, profiler in list(self.profilers.items()):
            if "version" not in (answer := profiler.answer(deadline)):
                self.entries[contender].kernels = answer
                self.profilers.pop(contender).stop()

    def answer_of(self, contender: Contender, deadline: float) -> Answer | None:
        """Records a failure, and then returns None."""
        answer = self.workers[contender].answer(deadline)
        if "failed" not in answer and "unsupported" not in answer:
            return answer
        late = answer.pop("late", False)
        self.timeouts[contender] += late
        if late and deadline >= self.settings.deadline:
            answer = {"skipped": "the benchmark's time ran out"}
        self.entries[contender].problem = answer
        self.results.save()
        return None

    def run_once(self, contender: Contender, first: bool) -> float:
        """Returns the seconds that a further run would cost."""
        entry: Entry = self.entries[contender]
        if entry.problem or (not first and time.monotonic() > self.settings.deadline):
            return 0
        limit = RUN_SECONDS if self.is_favoured(contender) else max(OTHER_RUN_SECONDS, self.seconds)
        self.workers[contender].order("run", first)
        answer = self.answer_of(contender, self.within(min(limit, RUN_SECONDS)))
        ended = time.monotonic()
        if self.work.cold:
            self.workers.pop(contender).stop()  # so that the next one finds the GPU closed
        if answer is None:
            return 0
        entry.add(answer)
        self.results.save()
        return float(answer["seconds"]) * 1.1 + 0.05 + time.monotonic() - ended

    def profile_path(self, contender: Contender) -> Path:
        number = list(self.entries).index(contender)
        return self.settings.scratch / f"{self.work.name}-{number}-kernels.json"

    def start_profilers(self) -> None:
        """A profile needs its own process, since it covers all of one and slows it."""
        for contender in filter(lambda each: each.is_ours, self.running()):
            self.profilers[contender] = self.start(
                contender,
                TREERING_GPU_PROFILE=str(self.profile_path(contender)),
                CUDA_MODULE_LOADING="EAGER",  # or a kernel's first launch would include its loading
            )
            self.order_load(self.profilers[contender], warm_up=False)

    def check(self, seconds: float) -> None:
        """The CPU repeats treering's work while the GPU, under the profile, does so too."""
        ours = self.workers[OURS] if OURS in self.running() else None
        if ours and self.work.task != "train":
            ours.order("save_model")
            ours.answer(self.within(RUN_SECONDS))
        if ours:
            ours.order("compare_with_cpu", seconds)
        while self.profilers:
            contender, profiler = self.profilers.popitem()
            entry, path = self.entries[contender], self.profile_path(contender)
            if not entry.problem:
                profiler.order("run_for_profile")
                answer = profiler.answer(self.within(RUN_SECONDS))
                profiler.finish()
                if "failed" in answer:
                    entry.kernels = answer
                else:
                    entry.kernels = json.loads(path.read_text()) if path.exists() else {}
            profiler.stop()
        if ours:
            self.entries[OURS].cpu = ours.answer(self.within(seconds + RUN_SECONDS))
        self.results.save()

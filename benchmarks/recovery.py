"""What being recoverable costs, how long a recovery takes, and what a slow worker costs."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from chaos.pauses import running_a_fifth_of_the_time
from timing import Row, Settings, race, scratch
from worker import parameters
from workloads import Workload

WORKERS = 2


def command(settings: Settings, workload: Workload, data: Path, *options: object) -> list[str]:
    params = parameters(workload, max(1, settings.cores // WORKERS), "cpu")
    words = [settings.build / "treering", "train", "--data", data, "--label", 0]
    words += ["--rounds", workload.rounds, "--workers", WORKERS, *options]
    words += ["--model", data.with_name("model.json")]
    return [*map(str, words), *(f"{name}={value}" for name, value in params.items())]


@contextmanager
def watched(words: list[str]) -> Iterator[tuple[int, Callable[[str], float]]]:
    """Gives the job's id, and a function that returns when a line that matches has come."""
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as job:

        def time_of(pattern: str) -> float:
            if not any(re.search(pattern, line) for line in job.stdout or ()):
                raise RuntimeError(f"the job ended with no line like {pattern}")
            return time.perf_counter()

        try:
            yield job.pid, time_of
        finally:
            job.terminate()


def all_rounds(settings: Settings, workload: Workload, data: Path, way: str) -> float:
    """From the end of the first round to the end of the last."""
    with scratch() as folder:
        options = {
            "no restarts": ["--max-restarts", "0"],
            "checkpoints": ["--checkpoint-dir", str(folder)],
        }
        with watched(command(settings, workload, data, *options.get(way, []))) as (_, time_of):
            first = time_of(r"^\[0\]")
            return time_of(rf"^\[{workload.rounds - 1}\]") - first


def kill_halfway(words: list[str], rounds: int) -> tuple[float, float]:
    """The seconds to the first round, and from the kill to the first round after the recovery."""
    start = time.perf_counter()
    with watched(words) as (launcher, time_of):
        first = time_of(r"^\[0\]") - start
        victim = psutil.Process(launcher).children()[-1]
        killed = time_of(rf"^\[{rounds // 2}\]")
        victim.kill()
        time_of("recovered in")
        return first, time_of(r"^\[") - killed


def whole_job(words: list[str], is_slowed: bool, balance: str = "on") -> float:
    """From its start to its end. From the first round on, one worker may be paused."""
    start = time.perf_counter()
    with watched(["env", f"TREERING_BALANCE={balance}", *words]) as (launcher, time_of):
        time_of(r"^\[0\]")
        if not is_slowed:
            return time_of("treering: saved") - start
        with running_a_fifth_of_the_time(psutil.Process(launcher).children()[-1]):
            return time_of("treering: saved") - start


def slow_worker(settings: Settings) -> Iterator[Row]:
    """One of two workers runs a fifth of the time. The ratio is over one such worker alone."""
    for name in settings.among("tall", "wide"):
        workload = settings.workload(name)
        with scratch() as folder:
            two = command(settings, workload, workload.write_text(folder))
            runs = {
                "one worker": partial(whole_job, [*two, "--workers", "1"], False),
                "two, one of them slow": partial(whole_job, two, True),
                "the same, with no moves": partial(whole_job, two, True, "off"),
            }
            yield from race(settings.take_turns(runs), workload=name)


def recovery(settings: Settings) -> Iterator[Row]:
    workload = settings.workload("tall")
    with scratch() as folder:
        data = workload.write_text(folder)
        ways = ("no restarts", "recoverable", "checkpoints")
        runs = {way: partial(all_rounds, settings, workload, data, way) for way in ways}
        yield from race(settings.take_turns(runs), what="rounds with no fault")
        endless = replace(workload, rounds=10**6)
        run = partial(kill_halfway, command(settings, endless, data), workload.rounds)
        first, resumed = zip(*settings.take_turns({"kill": run})["kill"], strict=True)
        seconds = {"start to first round": list(first), "kill to next round": list(resumed)}
        yield from race(seconds, what="a killed worker")

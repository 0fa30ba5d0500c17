"""Jobs whose ranks are threads of the test, or processes that run a script."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import harness
from treering import collective
from treering.tracker import RabitTracker

PRELUDE = """
import os, signal, sys, time
from pathlib import Path
import numpy as np
import treering as xgb
from treering import collective, rabit
task, attempt = (int(os.environ.get(f"DMLC_{name}", 0)) for name in ("TASK_ID", "NUM_ATTEMPT"))
"""


def started_tracker(workers, **options):
    tracker = RabitTracker(n_workers=workers, host_ip="127.0.0.1", **options)
    tracker.start()
    return tracker


def on_threads(work, arguments):
    """Runs `work` for each argument at once, and returns the finished futures."""
    with ThreadPoolExecutor(len(arguments)) as pool:
        return [pool.submit(work, argument) for argument in arguments]


def _as_ranks(workers, work):
    tracker = started_tracker(workers)

    def member(rank):
        with collective.CommunicatorContext(**tracker.worker_args(), dmlc_task_id=rank):
            return work(rank)

    return tracker, on_threads(member, range(workers))


def results(workers, work):
    """What `work(rank)` returns on each rank."""
    tracker, futures = _as_ranks(workers, work)
    values = [future.result() for future in futures]
    tracker.wait_for()
    return values


def errors(workers, work):
    """The text of what is raised on each rank."""
    tracker, futures = _as_ranks(workers, work)
    tracker.free()
    assert all(future.exception() for future in futures)
    return [str(future.exception()) for future in futures]


def script(text):
    """The command that runs it."""
    return harness.script(PRELUDE + textwrap.dedent(text))


def run(command, workers=2, *options, **variables):
    variables = {"OPENBLAS_NUM_THREADS": 1, **variables}
    return harness.treering("run", "-np", workers, *options, "--", *command, **variables)


def submit(command, workers, *options, **variables):
    return harness.Process(
        harness.DMLC_SUBMIT,
        "--cluster=local",
        f"--num-workers={workers}",
        *options,
        *command,
        **{"OPENBLAS_NUM_THREADS": 1, **variables},
    )

"""Allreduce beside Open MPI and Gloo, on each transport."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from timing import LIMIT_SECONDS, Row, Settings, race, scratch

SIZES = (8, 4 << 10, 256 << 10, 4 << 20, 64 << 20)

Times = dict[int, float]  # by size


def _run(commands: Sequence[Sequence[object]], **variables: str) -> Times:
    with ExitStack() as stack:
        processes = []
        for command in commands:
            words = list(map(str, command))
            process = subprocess.Popen(words, env=os.environ | variables, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        output = b"".join(process.communicate(timeout=LIMIT_SECONDS)[0] for process in processes)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
    if not rows or any(process.returncode != 0 for process in processes):
        raise RuntimeError(f"{commands[0][0]} failed: {output.decode()}")
    return {row["bytes"]: row["seconds"] for row in rows}


def _sizes(settings: Settings) -> list[int]:
    return [size for size in SIZES if size * settings.shrink <= SIZES[-1]]


def treering(
    settings: Settings, workers: int, transport: str, *options: str, encryption: str = "on"
) -> Times:
    command = [settings.build / "treering", "bench", "allreduce", "--json", "--workers", workers]
    command += ["--sizes", ",".join(map(str, _sizes(settings))), *options]
    return _run([command], TREERING_TRANSPORT=transport, TREERING_ENCRYPTION=encryption)


def _mpirun(settings: Settings, workers: int, transport: str) -> list[object]:
    layer = "vader" if transport == "shm" else "tcp"
    command: list[object] = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", workers]
    for name, value in (("pml", "ob1"), ("btl", f"self,{layer}")):
        command += ["--mca", name, value]
    for name in ("btl_tcp_if_include", "oob_tcp_if_include"):
        command += ["--mca", name, "lo"]
    # So that it keeps to our cores, and knows when it must share them.
    command += ["--mca", "mpi_yield_when_idle", int(workers > settings.cores)]
    if workers > settings.cores or settings.cores < (os.cpu_count() or 0):
        command += ["--bind-to", "none"]
    return command


def open_mpi(settings: Settings, workers: int, transport: str) -> Times:
    program = [settings.build / "treering-bench-mpi", *_sizes(settings)]
    return _run([[*_mpirun(settings, workers, transport), *program]])


def _script(settings: Settings, library: str) -> list[object]:
    script = Path(__file__).with_name("allreduce_script.py")
    return [sys.executable, script, library, *_sizes(settings)]


def from_python(
    settings: Settings, workers: int, transport: str, restarts: int = 0, encryption: str = "on"
) -> Times:
    command = [settings.build / "treering", "run", "-np", workers, "--max-restarts", restarts, "--"]
    variables = {"TREERING_TRANSPORT": transport, "TREERING_ENCRYPTION": encryption}
    return _run([[*command, *_script(settings, "treering")]], **variables)


def mpi4py(settings: Settings, workers: int, transport: str) -> Times:
    return _run([[*_mpirun(settings, workers, transport), *_script(settings, "mpi4py")]])


def gloo(settings: Settings, workers: int) -> Times:
    program = settings.build / "treering-bench-gloo"
    with scratch() as folder:
        return _run([[program, i, workers, folder, *_sizes(settings)] for i in range(workers)])


def _race_by_size(
    settings: Settings, runs: Mapping[str, Callable[[], Times]], **facts: object
) -> Iterator[Row]:
    times = settings.take_turns(runs)
    for size in _sizes(settings):
        seconds = {name: [run[size] for run in each] for name, each in times.items()}
        yield from race(seconds, **facts, bytes=size)


def allreduce(settings: Settings) -> Iterator[Row]:
    for transport in ("shm", "tcp"):
        for workers in settings.workers:
            ours = partial(treering, settings, workers, transport)
            runs = {
                "treering": ours,
                "treering, logged": partial(ours, "--keep-log"),
                "Open MPI": partial(open_mpi, settings, workers, transport),
            }
            if transport == "tcp":
                runs["treering, unencrypted"] = partial(ours, encryption="off")
                runs["Gloo"] = partial(gloo, settings, workers)
            yield from _race_by_size(settings, runs, transport=transport, workers=workers)


def python_allreduce(settings: Settings) -> Iterator[Row]:
    """Both libraries leave the input as it is, and return the sum in a new array."""
    for transport in ("shm", "tcp"):
        for workers in settings.workers:
            ours = partial(from_python, settings, workers, transport)
            runs = {
                "treering": ours,
                "treering, logged": partial(ours, restarts=3),
                "mpi4py": partial(mpi4py, settings, workers, transport),
            }
            if transport == "tcp":
                runs["treering, unencrypted"] = partial(ours, encryption="off")
            yield from _race_by_size(settings, runs, transport=transport, workers=workers)

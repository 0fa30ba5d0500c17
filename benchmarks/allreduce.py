"""Allreduce beside Open MPI and Gloo, on each transport."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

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


def open_mpi(settings: Settings, workers: int, transport: str) -> Times:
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
    return _run([[*command, settings.build / "treering-bench-mpi", *_sizes(settings)]])


def gloo(settings: Settings, workers: int) -> Times:
    program = settings.build / "treering-bench-gloo"
    with scratch() as folder:
        return _run([[program, i, workers, folder, *_sizes(settings)] for i in range(workers)])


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
            times = settings.take_turns(runs)
            for size in _sizes(settings):
                seconds = {name: [run[size] for run in each] for name, each in times.items()}
                yield from race(seconds, transport=transport, workers=workers, bytes=size)

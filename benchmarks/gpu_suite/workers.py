"""Starts the trainers' processes, so that one's crash or hang harms no other."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .server import Answer

BENCHMARKS = Path(__file__).resolve().parents[1]
EXIT_SECONDS = 10


@dataclass(frozen=True)
class Contender:
    trainer: str
    variant: str = ""  # treering's TREERING_GPU_TUNING

    def __str__(self) -> str:
        return f"{self.trainer}[{self.variant}]" if self.variant else self.trainer

    @property
    def is_ours(self) -> bool:
        return self.trainer == "treering"


@dataclass(frozen=True)
class Build:
    """A build folder or an unpacked bundle's, and how to use the programs in it."""

    folder: Path
    simulated: bool

    def program(self, name: str) -> Path:
        return self.folder / (f"{name}-simulated" if self.simulated else name)

    def environment(self) -> dict[str, str]:
        package, libraries = self.folder / "python", [self.folder / "lib"]
        if self.simulated:
            package = self.folder / "simulated" / "python"
            libraries += [self.folder, self.folder / "simulated"]
        environment = with_paths(dict(os.environ), "LD_LIBRARY_PATH", libraries)
        return with_paths(environment, "PYTHONPATH", [package])


def with_paths(environment: dict[str, str], name: str, paths: list[Path]) -> dict[str, str]:
    inherited = [environment[name]] if environment.get(name) else []
    return environment | {name: os.pathsep.join([*map(str, paths), *inherited])}


class Worker:
    """One process that runs server.py. After a failure it is stopped, since CUDA's errors stick."""

    def __init__(
        self, contender: Contender, device: str, threads: int, build: Build, **variables: str
    ) -> None:
        environment = build.environment() if contender.is_ours else dict(os.environ)
        environment = with_paths(environment, "PYTHONPATH", [BENCHMARKS]) | variables
        if contender.variant:
            environment["TREERING_GPU_TUNING"] = contender.variant
        self.connection, theirs = multiprocessing.Pipe()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = [str(theirs.fileno()), contender.trainer, device, str(threads)]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "gpu_suite.server", *arguments],
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
            )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def order(self, method: str, *arguments: Any) -> None:
        self.ordered_at = time.monotonic()
        try:
            self.connection.send((method, arguments))
        except OSError:
            self.stop()  # `answer` reports why.

    def answer(self, deadline: float) -> Answer:
        """If the process fails, dies or is late, the answer has the key "failed"."""
        answer: Answer
        try:
            if self.connection.poll(max(deadline - time.monotonic(), 0)):
                answer = self.connection.recv()
            else:
                waited = time.monotonic() - self.ordered_at
                answer = {"failed": f"it was stopped after {waited:.0f} s", "late": True}
        except (EOFError, OSError):
            self.finish()
            size = os.fstat(self.log.fileno()).st_size
            tail = os.pread(self.log.fileno(), 400, max(size - 400, 0)).decode(errors="replace")
            answer = {"failed": f"it ended with status {self.process.returncode}: {tail.strip()}"}
        if "failed" in answer:
            self.stop()
        return answer

    def finish(self) -> None:
        """Lets the process end by itself, which writes any profile."""
        self.connection.close()
        try:
            self.process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.stop()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

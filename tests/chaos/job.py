"""One job, with each process on a host of its own, and the supervisor that watches it."""

import os
import re
import secrets
import selectors
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from signal import SIGUSR2

from .network import Network
from .programs import BIT_FLIPPER, TREERING, Program

PORT = 9091
PATIENCE = 60  # seconds; what takes longer is a hang
PACKETS_PER_SECOND = 200
UNPACED = 100_000


class JobError(Exception):
    """A hang, an exit that no fault explains, or a difference from the reference."""


@dataclass
class Process:
    name: str
    popen: subprocess.Popen[bytes]
    may_fail: bool = False
    status: int | None = None
    output: str = ""
    unread: bytes = b""


class Job:
    """Worker N runs on host N, and the tracker on the last host."""

    def __init__(self, program: Program, folder: Path, timeout: float) -> None:
        folder.mkdir(parents=True)
        self.program, self.folder, self.timeout = program, folder, timeout
        self.rejoin_timeout = 3 * timeout if program.shrinks else PATIENCE
        self.ranks = range(program.workers)
        self.tracker_host = program.workers
        self.workers: dict[int, Process] = {}
        self.notices: list[tuple[float, str]] = []  # what trackers said, and when
        self.rounds: list[int] = []  # in the order printed
        self.lines_may_be_lost = not program.trains
        self._token = secrets.token_hex()
        self._processes: list[Process] = []
        self._selector = selectors.DefaultSelector()
        self._start = time.monotonic()
        self.network = Network(program.workers + 1)
        self._log = (folder / "log").open("w", buffering=1)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            if process.status is None:
                process.popen.kill()
                process.popen.communicate()
        self._selector.close()
        self._log.close()
        self.network.close()

    def now(self) -> float:
        return time.monotonic() - self._start

    def log(self, text: str, source: str = "chaos") -> None:
        self._log.write(f"{self.now():8.3f} {source}: {text}\n")

    @property
    def round(self) -> int:
        return self.rounds[-1] if self.rounds else -1

    def start(self) -> None:
        self.network.pace(self.ranks, PACKETS_PER_SECOND)
        self.start_tracker()
        self.start_workers(self.ranks)
        self.await_rounds()

    def start_tracker(self) -> None:
        options = (
            f"--workers {self.program.workers} --timeout {self.timeout} --port {PORT} "
            f"--rejoin-timeout {self.rejoin_timeout} --host {Network.address(self.tracker_host)}"
        )
        command = [TREERING, "tracker", *options.split()]
        self.tracker = self._spawn("tracker", self.tracker_host, command, {})
        self.wait("the tracker to listen", lambda: "DMLC_NUM_WORKER" in self.tracker.output)

    def start_workers(self, ranks: Iterable[int]) -> None:
        for rank in ranks:
            variables = {
                "DMLC_TRACKER_URI": Network.address(self.tracker_host),
                "DMLC_TRACKER_PORT": str(PORT),
                "DMLC_TASK_ID": str(rank),
                "LD_PRELOAD": BIT_FLIPPER,
            }
            self.workers[rank] = self._spawn(f"rank {rank}", rank, self.program.command, variables)

    def _spawn(self, name: str, host: int, command: list[str], extra: dict[str, str]) -> Process:
        popen = subprocess.Popen(
            [*self.network.enter(host), "setpriv", "--pdeathsig", "KILL", *command],
            cwd=self.folder,
            env={**os.environ, "TREERING_TOKEN": self._token, **extra},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        process = Process(f"{name} (pid {popen.pid})", popen)
        self._processes.append(process)
        assert popen.stdout
        self._selector.register(popen.stdout, selectors.EVENT_READ, process)
        self.log("started", process.name)
        return process

    def signal(self, processes: Iterable[Process], signal: int) -> None:
        for process in processes:
            self.log(f"signal {signal} to {process.name}")
            process.popen.send_signal(signal)

    def flip_bit(self, rank: int) -> None:
        """In the next bytes that it sends to a peer."""
        self.signal([self.workers[rank]], SIGUSR2)

    def kill(self, processes: list[Process], signal: int = 9) -> None:
        for process in processes:
            process.may_fail = True
        self.signal(processes, signal)
        self.await_exits(processes)

    def _watch(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            process: Process = key.data
            data = os.read(key.fd, 1 << 16)
            *lines, process.unread = (process.unread + data).split(b"\n")
            for line in lines:
                self._hear(process, line.decode(errors="replace"))
            if not data:
                self._selector.unregister(key.fileobj)
                process.popen.communicate()
                process.status = process.popen.returncode
                self.log(f"exited with status {process.status}", process.name)
                if process.status != 0 and not process.may_fail:
                    raise JobError(f"{process.name} exited with {process.status}: {process.output}")

    def _hear(self, process: Process, line: str) -> None:
        self.log(line, process.name)
        if match := re.match(r"\[(\d+)\]\t", line):
            number = int(match[1])
            if self.program.lines[number : number + 1] != [line]:
                raise JobError(f"{line!r} is not the reference's line")
            self.rounds.append(number)
            return
        process.output += line + "\n"
        if process.name.startswith("tracker"):
            self.notices.append((self.now(), line))

    def sleep(self, seconds: float) -> None:
        end = self.now() + seconds
        while (left := end - self.now()) > 0:
            self._watch(left)

    def wait(self, what: str, condition: Callable[[], object]) -> float:
        """Returns the time at which the condition held."""
        deadline = self.now() + PATIENCE
        while not condition():
            if all(process.status is not None for process in self._processes):
                raise JobError(f"the job ended during the wait for {what}")
            if self.now() > deadline:
                raise JobError(f"hang: waited {PATIENCE} s for {what}")
            self._watch(0.1)
        return self.now()

    def await_exits(self, processes: list[Process]) -> float:
        names = ", ".join(process.name for process in processes)
        return self.wait(f"{names} to exit", lambda: all(p.status is not None for p in processes))

    def said(self, pattern: str, since: float = 0) -> list[float]:
        return [when for when, line in self.notices if when >= since and re.search(pattern, line)]

    def await_notice(self, pattern: str, since: float) -> float:
        self.wait(f"the tracker to say {pattern!r}", lambda: self.said(pattern, since))
        return self.said(pattern, since)[0]

    def await_rounds(self) -> float:
        """Returns when the next round came. Two more show that it was no old line in transit."""
        before = len(self.rounds)
        first = self.wait("a round", lambda: len(self.rounds) > before)
        self.wait("more rounds", lambda: len(self.rounds) > before + 2)
        return first

    def finish(self) -> None:
        """Lets the job end at full speed, and compares it with the reference."""
        self.network.pace(self.ranks, UNPACED)
        self.await_exits(self._processes)
        result = self.folder / "result"
        if not result.exists() or result.read_bytes() != self.program.result:
            raise JobError(f"{result} is missing, or differs from the reference")
        if not self.lines_may_be_lost and self.rounds != list(range(len(self.program.lines))):
            raise JobError("the rounds were not printed once each, in order")

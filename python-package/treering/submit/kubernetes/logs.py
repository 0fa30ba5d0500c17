"""Forwards the logs of a job's pods."""

import re
import subprocess
import threading
import time
from collections import OrderedDict
from typing import IO

from ..output import STDERR, STDOUT, notice, write
from .kubectl import Kubectl
from .manifests import CONTAINER
from .pods import Pod

# Each followed log needs a kubectl process. Higher ranks show their last lines only if they fail.
RANKS_FOLLOWED = 8
LAST_LINES = 20
MAX_LINE_BYTES = 1 << 20
DRAIN_SECONDS = 30
ROUNDS_REMEMBERED = 1 << 18
ROUND = re.compile(r"\[\d+\]\t")
MILESTONE = re.compile(r"treering: milestone (\d{1,20}) (\d{1,20}) (\d{1,20})\n")
STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (.*)", re.DOTALL)


class _Rounds:
    """Finds the round lines that a replacement of pod 0 repeats, since its tracker is new."""

    def __init__(self) -> None:
        self._shown_by: OrderedDict[int, str] = OrderedDict()

    def is_repeat(self, line: str, pod: Pod) -> bool:
        if not ROUND.match(line):
            return False
        first = self._shown_by.setdefault(hash(line), pod.uid)
        if len(self._shown_by) > ROUNDS_REMEMBERED:
            self._shown_by.popitem(last=False)
        return first != pod.uid


class _Log:
    """One pod's log. If its stream breaks, the next one starts at the last line's timestamp."""

    def __init__(self, kubectl: Kubectl, pod: Pod, rounds: _Rounds) -> None:
        self._rounds = rounds
        self._kubectl = kubectl
        self._pod = pod
        self._process: subprocess.Popen[bytes] | None = None
        self._reader = threading.Thread()
        self._stamp = ""
        self._in_notice = False
        self._has_warned = False
        self._last_activity = time.monotonic()
        self.is_last_read = False
        self.milestone: tuple[int, ...] = ()

    @property
    def is_reading(self) -> bool:
        return self._reader.is_alive()

    def read(self, to_the_end: bool) -> None:
        """Starts following the log or, with `to_the_end`, reading what it holds now."""
        words = ["logs", self._pod.name, f"--container={CONTAINER}", "--timestamps"]
        words += [f"--since-time={self._stamp}"] if self._stamp else []
        words += [f"--tail={LAST_LINES}"] if self._pod.task >= RANKS_FOLLOWED else []
        words += [] if to_the_end else ["--follow"]
        self.is_last_read = to_the_end
        self._last_activity = time.monotonic()
        self._process = subprocess.Popen(
            self._kubectl.command(*words),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._copy, args=[self._process], daemon=True)
        self._reader.start()

    def _copy(self, process: "subprocess.Popen[bytes]") -> None:
        with process:
            assert process.stdout
            kubectl_error = self._copy_lines(process.stdout)
        if process.returncode > 0 and not self._has_warned and b"NotFound" not in kubectl_error:
            self._has_warned = True
            text = kubectl_error.decode(errors="replace").strip()
            notice(f"cannot read the log of pod {self._pod.name}: {text}")

    def _copy_lines(self, stream: IO[bytes]) -> bytes:
        """Shows the pod's lines, and returns the last line that came from kubectl itself."""
        shown, kubectl_error, cut = self._stamp, b"", False
        while data := stream.readline(MAX_LINE_BYTES):
            line = data.decode(errors="replace")
            if cut:
                line = f"{self._stamp} {line}"
            cut = len(data) == MAX_LINE_BYTES and not data.endswith(b"\n")
            if not (match := STAMPED.match(line)):
                kubectl_error = data
            elif not (cut or data.endswith(b"\n") or self.is_last_read):
                break  # the next stream has the whole line
            elif match[1] > shown:
                shown, self._stamp = "", max(self._stamp, match[1])
                self._last_activity = float("inf")  # time spent blocked in a write does not count
                self._show(match[2].removesuffix("\n") + "\n")
                self._last_activity = time.monotonic()
        return kubectl_error

    def _show(self, line: str) -> None:
        if self._pod.task > 0:
            write(STDERR, f"[rank {self._pod.task}] {line}")
            return
        if found := MILESTONE.fullmatch(line):
            self.milestone = tuple(map(int, found.groups()))
            return
        # A pod's log mixes stdout and stderr, so treering's notices are recognised by their prefix.
        indented = line.startswith("  ")
        self._in_notice = line.startswith("treering: ") or (self._in_notice and indented)
        if not self._rounds.is_repeat(line, self._pod):
            write(STDERR if self._in_notice else STDOUT, line)

    def wait(self) -> None:
        while self.is_reading and time.monotonic() - self._last_activity < DRAIN_SECONDS:
            time.sleep(0.02)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._reader.join(1)


class Logs:
    def __init__(self, kubectl: Kubectl) -> None:
        self._kubectl = kubectl
        self._logs: dict[str, _Log] = {}
        self._rounds = _Rounds()

    @property
    def milestone(self) -> tuple[int, ...]:
        """How far the job has come. Work that is done again after a loss does not raise it."""
        return max((log.milestone for log in self._logs.values()), default=())

    def update(self, pods: list[Pod]) -> None:
        wanted = [p for p in pods if p.started and (p.task < RANKS_FOLLOWED or p.status)]
        tails = sum(p.task >= RANKS_FOLLOWED and p.uid in self._logs for p in wanted)
        for pod in wanted:
            if pod.uid not in self._logs:
                tails += pod.task >= RANKS_FOLLOWED
                if pod.task >= RANKS_FOLLOWED and tails > RANKS_FOLLOWED:
                    continue
                self._logs[pod.uid] = _Log(self._kubectl, pod, self._rounds)
            log = self._logs[pod.uid]
            if not log.is_reading and not log.is_last_read:
                log.read(to_the_end=pod.status is not None)

    def drain(self, pods: list[Pod]) -> None:
        """Shows all that these pods have written so far."""
        for pod in pods:
            if (log := self._logs.get(pod.uid)) and not log.is_last_read:
                if pod.status is not None:
                    log.wait()
                log.stop()
                log.read(to_the_end=True)
        for log in self._logs.values():
            if log.is_last_read:
                log.wait()

    def stop(self) -> None:
        for log in self._logs.values():
            log.stop()

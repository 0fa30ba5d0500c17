"""Starts, watches and stops a Dask worker's training threads, as the scheduler asks."""

import asyncio
import contextlib
import os
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from distributed import Worker
from distributed.comm import get_address_host
from distributed.worker import _worker_cvar, thread_state

from .._supervision._member import Member, Tracker
from .._supervision._messages import Failure, News, Order, Request, WantsGpus
from ..matrix import DMatrix
from ._parts import Part, matrix_of, unchanged
from ._service import NAME, Service

STOP_SECONDS = 10  # to wait for a thread, which cannot stop while the user's code runs
_LEASE_SECONDS = 300  # after which a member that the scheduler does not ask about is stopped


class _Host:
    def __init__(self, worker: Worker, request: Request, parts: list[Part]) -> None:
        self.name = f"the Dask worker {worker.address}"
        self._worker, self._request, self._parts = worker, request, parts

    def enter_thread(self) -> None:
        """Sets the thread up as a task's, so that callbacks can use get_worker and get_client."""
        thread_state.execution_state = self._worker.execution_state
        _worker_cvar.set(self._worker)

    def check_parts(self) -> None:
        for note, part in zip(self._request.parts, self._parts, strict=True):
            unchanged(part, self._request.name_of(note), note.rows, note.checksum)

    def matrix(self, index: int) -> DMatrix:
        notes = self._request.parts
        own = [i for i, note in enumerate(notes) if note.set == index]
        matrix = matrix_of([self._parts[i] for i in own])
        matrix._table.set_places([(notes[i].first_row, notes[i].rows) for i in own])
        return matrix

    def release_parts(self) -> None:
        self._parts.clear()


@dataclass
class _Running:
    member: Member
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    lease: asyncio.TimerHandle | None = None

    async def wait(self, seconds: float) -> None:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self.ended.wait(), seconds)

    def news(self, first_round: int | None, first_line: int) -> News:
        member = self.member
        outcome = member.outcome if self.ended.is_set() else None
        lines = member.lines_from(first_line)
        rounds = [] if first_round is None else member.store.entries_from(first_round)
        next_line = lines[-1][0] + 1 if lines else first_line
        return News([line for _, line in lines], rounds, outcome, next_line)


class Members(Service):
    """A worker extension, whose coroutines the scheduler calls through `ask`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._running: dict[str, _Running] = {}
        # A stop can overtake its start, whose member would then keep threads for a whole lease.
        self._stopped: deque[str] = deque(maxlen=1000)

    async def start(
        self, attempt: str, order: Order
    ) -> dict[str, Any] | Failure | WantsGpus | None:
        """Returns the tracker's address and token, or None if stopped or a part has moved away."""
        if order.request.on_gpus is None and os.getenv("TREERING_GPUS", "") not in ("", "0"):
            return WantsGpus()
        parts: list[Any] = []
        for note in order.request.parts:
            if note.key not in self._worker.data:
                return None
            parts.append(self._worker.data[note.key])
            await asyncio.sleep(0)  # that may have read from disk
        if attempt in self._stopped:
            return None
        hosted, tracker = None, order.tracker
        if tracker is None:
            try:
                hosted, tracker = self._host_tracker(order)
            except ValueError as error:
                return Failure.of(error, f"the Dask worker {self._worker.address}")
        threads = max(1, self._worker.state.nthreads // (len(self._running) + 1))
        running = _Running(Member(order, _Host(self._worker, order.request, parts), threads))
        self._running[attempt] = running
        self._renew(attempt)
        loop = asyncio.get_running_loop()

        def on_end() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(running.ended.set)

        running.member.start(tracker, hosted, on_end)
        return tracker

    def _host_tracker(self, order: Order) -> tuple[Tracker, dict[str, Any]]:
        """Starts a tracker on this worker's own interface, which its peers are known to reach."""
        worker, config = self._worker, order.request.config
        if worker.address.startswith("inproc:"):
            host = listens_on = "127.0.0.1"
        else:
            host = get_address_host(worker.contact_address or worker.address)
            listens_on = get_address_host(worker.listen_address)
            if listens_on in ("", "0.0.0.0", "::"):
                listens_on = "::" if ":" in host else "0.0.0.0"
        tracker = Tracker(
            order.workers, listens_on, config.tracker_port or 0, timeout=config.tracker_timeout
        )
        tracker.start()
        return tracker, {**tracker.worker_args(), "dmlc_tracker_uri": host}

    async def news(
        self, attempt: str, first_round: int | None, first_line: int, seconds: float
    ) -> News | None:
        """Waits up to `seconds` for the attempt to end, and reports. None means it is unknown."""
        if (running := self._running.get(attempt)) is None:
            return None
        self._renew(attempt)
        await running.wait(seconds)
        return running.news(first_round, first_line)

    async def stop(self, attempt: str, first_round: int, first_line: int) -> News:
        self._stopped.append(attempt)
        if (running := self._drop(attempt)) is None:
            return News()
        await running.wait(STOP_SECONDS)
        return running.news(first_round, first_line)

    async def close(self) -> None:
        stopped = [self._drop(attempt) for attempt in list(self._running)]
        await asyncio.gather(*(running.wait(STOP_SECONDS) for running in stopped if running))

    def _renew(self, attempt: str) -> None:
        running = self._running[attempt]
        if running.lease:
            running.lease.cancel()
        running.lease = asyncio.get_running_loop().call_later(_LEASE_SECONDS, self._drop, attempt)

    def _drop(self, attempt: str) -> _Running | None:
        if running := self._running.pop(attempt, None):
            running.member.cancel_token.cancel()
            if running.lease:
                running.lease.cancel()
        return running


def install(worker: Worker) -> None:
    if NAME not in worker.extensions:
        members = worker.extensions[NAME] = Members(worker)
        worker.handlers[NAME] = members.answer

"""Starts, watches and stops a Dask worker's training threads, as the scheduler asks."""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

from distributed import Worker
from distributed.comm import get_address_host
from distributed.worker import _worker_cvar, thread_state

from .._supervision._member import MatrixOf, Member, Tracker
from .._supervision._messages import Failure, News, Order, Request, WantsGpus
from ..matrix import DMatrix
from ._parts import Part, matrix_of, unchanged
from ._service import NAME, Service

STOP_SECONDS = 10  # to wait for a thread, which cannot stop while the user's code runs
_LEASE_SECONDS = 300  # after which a member that the scheduler does not ask about is stopped


@contextlib.contextmanager
def _rows(worker: Worker, request: Request, parts: list[Part]) -> Iterator[MatrixOf]:
    """Checks the parts on the member's thread, and lets go of them when the member has ended."""
    # The thread is set up as a task's, so that callbacks can use get_worker and get_client.
    thread_state.execution_state = worker.execution_state
    _worker_cvar.set(worker)
    notes = request.parts

    def matrix(index: int) -> DMatrix:
        own = [i for i, note in enumerate(notes) if note.set == index]
        joined = matrix_of([parts[i] for i in own])
        joined._table.set_places([(notes[i].first_row, notes[i].rows) for i in own])
        return joined

    try:
        for i, note in enumerate(notes):
            unchanged(parts[i], request.name_of(note), note.rows, note.checksum)
        yield matrix
    finally:
        parts.clear()


class Members(Service):
    """A worker extension, whose coroutines the scheduler calls through `ask`."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._running: dict[str, Member] = {}
        self._leases: dict[str, asyncio.TimerHandle] = {}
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
            await asyncio.sleep(0)  # reading a spilled part blocks the event loop
        if attempt in self._stopped:
            return None
        place = f"the Dask worker {self._worker.address}"
        hosted, tracker = None, order.tracker
        if tracker is None:
            try:
                hosted, tracker = self._host_tracker(order)
            except ValueError as error:
                return Failure.of(error, place)
        threads = max(1, self._worker.state.nthreads // (len(self._running) + 1))
        member = self._running[attempt] = Member(order, place, threads)
        self._renew(attempt)
        member.start(tracker, hosted, _rows(self._worker, order.request, parts))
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
        if (member := self._running.get(attempt)) is None:
            return None
        self._renew(attempt)
        await member.wait(seconds)
        return member.news(first_round, first_line)

    async def stop(self, attempt: str, first_round: int, first_line: int) -> News:
        self._stopped.append(attempt)
        if (member := self._drop(attempt)) is None:
            return News()
        await member.wait(STOP_SECONDS)
        return member.news(first_round, first_line)

    async def close(self) -> None:
        stopped = [self._drop(attempt) for attempt in list(self._running)]
        await asyncio.gather(*(member.wait(STOP_SECONDS) for member in stopped if member))

    def _renew(self, attempt: str) -> None:
        if lease := self._leases.get(attempt):
            lease.cancel()
        loop = asyncio.get_running_loop()
        self._leases[attempt] = loop.call_later(_LEASE_SECONDS, self._drop, attempt)

    def _drop(self, attempt: str) -> Member | None:
        if member := self._running.pop(attempt, None):
            member.cancel_token.cancel()
            self._leases.pop(attempt).cancel()
        return member


def install(worker: Worker) -> None:
    if NAME not in worker.extensions:
        members = worker.extensions[NAME] = Members(worker)
        worker.handlers[NAME] = members.answer

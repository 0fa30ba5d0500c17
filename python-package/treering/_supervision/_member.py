"""Runs one worker's side of an attempt, on a thread of its own so that it needs no task slot."""

import asyncio
import itertools
import pickle
import secrets
import threading
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from .. import _core, _membership, collective
from .._membership import LineKind
from .._training._outputs import OutputOptions, Outputs
from ..config import config_context
from ..matrix import DMatrix
from ..tracker import RabitTracker
from ._messages import MOST_LINES, Failure, Line, News, Order
from ._outputs import WorkerOutputs


@dataclass
class Work:
    """What every worker does with its rows of each set."""

    function: Callable[[list[DMatrix], Outputs], Any]
    settings: dict[str, Any]  # the caller's `get_config()`
    outputs: OutputOptions = field(default_factory=OutputOptions)
    rounds: int = 0  # how many it is to train


class Tracker(RabitTracker):
    @staticmethod
    def _new_token() -> str:
        return secrets.token_hex(32)  # a new token keeps out the last attempt's workers


def _describe(error: BaseException) -> tuple[int, str]:
    """Always gives status 1, so that peers raise a plain `Error`, which counts as indirect."""
    words = "".join(traceback.format_exception_only(error)).strip()
    return 1, _membership.encodable(words)[: _membership.LONGEST_TEXT]


MatrixOf = Callable[[int], DMatrix]
"""Makes a matrix of this worker's rows of the set with the given index."""
Rows = AbstractContextManager[MatrixOf]


class Member:
    """Its methods are called on the worker's event loop. `place` names the worker in messages."""

    def __init__(self, order: Order, place: str, threads: int) -> None:
        self._order, self._place, self._threads = order, place, threads
        folder = order.request.checkpoint_dir or b"the scheduler's memory"
        self._store = _core.MemoryStore(order.rounds, order.rounds_done, folder)
        self._lines: deque[tuple[int, Line]] = deque(maxlen=MOST_LINES)
        self._line_numbers = itertools.count()
        self._outcome: bytes | Failure | None = None
        self._ended = asyncio.Event()
        self.cancel_token = _core.CancelToken()

    def start(self, tracker: dict[str, Any], hosted: Tracker | None, rows: Rows) -> None:
        """Starts the thread, which enters `rows` before it joins the job."""
        loop = asyncio.get_running_loop()

        def run() -> None:
            self.cancel_token.bind_to_this_thread()
            try:
                with rows as matrix_of:
                    self._outcome = self._take_part(tracker, matrix_of)
            except BaseException as error:
                self._outcome = Failure.of(error, self._place)
            finally:
                if hosted:
                    hosted.free()
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(self._ended.set)

        threading.Thread(target=run, name="treering-training", daemon=True).start()

    def _take_part(self, tracker: dict[str, Any], matrix_of: MatrixOf) -> bytes:
        order, config = self._order, self._order.request.config
        arguments = {**tracker, "dmlc_task_id": order.rank, "dmlc_num_worker": order.workers}
        settings = collective._settings(
            config.update_worker_args(config.get_comm_config(arguments))
        )
        settings |= {"DMLC_NUM_ATTEMPT": "0", "TREERING_LAUNCHED": "1"}
        with _membership.supervised(settings, _describe, self._add_line):
            work: Work = pickle.loads(order.request.work)
            threads = work.settings["nthread"] or self._threads
            outputs = WorkerOutputs(work.outputs, order, self._store)
            with config_context(**{**work.settings, "nthread": threads}):
                sets = range(len(order.request.set_names))
                result = work.function([matrix_of(index) for index in sets], outputs)
            return bytes(cloudpickle.dumps((result, outputs.records))) if order.rank == 0 else b""

    def _add_line(self, kind: LineKind, text: str) -> None:
        self._lines.append((next(self._line_numbers), (kind, text)))

    async def wait(self, seconds: float) -> None:
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)

    def news(self, first_round: int | None, first_line: int) -> News:
        """Returns the rounds and lines from the given ones on, and drops the earlier lines."""
        outcome = self._outcome if self._ended.is_set() else None
        while self._lines and self._lines[0][0] < first_line:
            self._lines.popleft()
        lines = self._lines.copy()  # the member's thread may be adding to them
        rounds = [] if first_round is None else self._store.entries_from(first_round)
        next_line = lines[-1][0] + 1 if lines else first_line
        return News([line for _, line in lines], rounds, outcome, next_line)

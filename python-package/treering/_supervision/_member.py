"""Runs one worker's side of an attempt, on a thread of its own so that it needs no task slot."""

import itertools
import pickle
import secrets
import threading
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import cloudpickle

from .. import _core, _membership, collective
from .._membership import LineKind
from .._training._outputs import OutputOptions, Outputs
from ..config import config_context
from ..matrix import DMatrix
from ..tracker import RabitTracker
from ._messages import MOST_LINES, Failure, Line, Order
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


class Host(Protocol):
    """What a member needs from the scheduler's worker that it runs in."""

    name: str  # for messages

    def enter_thread(self) -> None:
        """Called first, on the member's thread."""

    def check_parts(self) -> None:
        """Refuses parts whose rows are not those that the order describes."""

    def matrix(self, index: int) -> DMatrix:
        """This worker's rows of a set."""

    def release_parts(self) -> None: ...


class Member:
    def __init__(self, order: Order, host: Host, threads: int) -> None:
        self.order = order
        place = order.request.checkpoint_dir or b"the scheduler's memory"
        self.store = _core.MemoryStore(order.rounds, order.rounds_done, place)
        self._lines: deque[tuple[int, Line]] = deque(maxlen=MOST_LINES)
        self._line_numbers = itertools.count()
        self.outcome: bytes | Failure | None = None
        self.cancel_token = _core.CancelToken()
        self._host, self._threads = host, threads

    def start(
        self, tracker: dict[str, Any], hosted: Tracker | None, on_end: Callable[[], None]
    ) -> None:
        def run() -> None:
            self.cancel_token.bind_to_this_thread()
            self._host.enter_thread()
            try:
                self.outcome = self._take_part(tracker)
            except BaseException as error:
                self.outcome = Failure.of(error, self._host.name)
            finally:
                self._host.release_parts()
                if hosted:
                    hosted.free()
                on_end()

        threading.Thread(target=run, name="treering-training", daemon=True).start()

    def _take_part(self, tracker: dict[str, Any]) -> bytes:
        self._host.check_parts()
        order, config = self.order, self.order.request.config
        arguments = {**tracker, "dmlc_task_id": order.rank, "dmlc_num_worker": order.workers}
        settings = collective._settings(
            config.update_worker_args(config.get_comm_config(arguments))
        )
        settings |= {"DMLC_NUM_ATTEMPT": "0", "TREERING_LAUNCHED": "1"}
        with _membership.supervised(settings, _describe, self._hear):
            work: Work = pickle.loads(order.request.work)
            threads = work.settings["nthread"] or self._threads
            outputs = WorkerOutputs(work.outputs, order, self.store)
            with config_context(**{**work.settings, "nthread": threads}):
                sets = range(len(order.request.set_names))
                result = work.function([self._host.matrix(index) for index in sets], outputs)
            return bytes(cloudpickle.dumps((result, outputs.records))) if order.rank == 0 else b""

    def _hear(self, kind: LineKind, text: str) -> None:
        self._lines.append((next(self._line_numbers), (kind, text)))

    def lines_from(self, first: int) -> list[tuple[int, Line]]:
        """Returns the numbered lines of output from `first` on, and drops the earlier ones."""
        while self._lines and self._lines[0][0] < first:
            self._lines.popleft()
        return list(self._lines.copy())

"""One worker's share of one attempt. It has a thread of its own, and so needs no task slot."""

import itertools
import pickle
import secrets
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
from distributed import Worker
from distributed.worker import _worker_cvar, thread_state

from .. import _core, _membership, collective
from .._membership import LineKind
from .._supervision._messages import MOST_LINES, Failure, Line, Order
from .._supervision._outputs import WorkerOutputs
from .._training._outputs import OutputOptions, Outputs
from ..config import config_context
from ..matrix import DMatrix
from ..tracker import RabitTracker
from ._parts import Part, matrix_of, unchanged


@dataclass
class Work:
    """What every worker does with its rows of each set."""

    function: Callable[[list[DMatrix], Outputs], Any]
    settings: dict[str, Any]  # the caller's `get_config()`
    outputs: OutputOptions = field(default_factory=OutputOptions)


class Tracker(RabitTracker):
    @staticmethod
    def _new_token() -> str:
        return secrets.token_hex(32)  # or the last attempt's workers could join this one


def _describe(error: BaseException) -> tuple[int, str]:
    """With status 1, the peers raise a plain `Error`, which tells theirs from the cause."""
    words = "".join(traceback.format_exception_only(error)).strip()
    return 1, _membership.encodable(words)[: _membership.LONGEST_TEXT]


class Member:
    def __init__(self, order: Order, worker: Worker, parts: Sequence[Part], threads: int) -> None:
        self.order = order
        place = order.request.checkpoint_dir or b"the scheduler's memory"
        self.store = _core.MemoryStore(order.rounds, order.rounds_done, place)
        self._lines: deque[tuple[int, Line]] = deque(maxlen=MOST_LINES)
        self._line_numbers = itertools.count()
        self.outcome: bytes | Failure | None = None
        self.brake = _core.Brake()
        self._worker, self._parts, self._threads = worker, list(parts), threads

    def start(
        self, tracker: dict[str, Any], hosted: Tracker | None, on_end: Callable[[], None]
    ) -> None:
        def run() -> None:
            self.brake.fit_to_this_thread()
            # As in a task, so that callbacks can use get_worker, get_client, events and queues.
            thread_state.execution_state = self._worker.execution_state
            _worker_cvar.set(self._worker)
            try:
                self.outcome = self._take_part(tracker)
            except BaseException as error:
                self.outcome = Failure.of(error, f"the Dask worker {self._worker.address}")
            finally:
                self._parts.clear()
                if hosted:
                    hosted.free()
                on_end()

        threading.Thread(target=run, name="treering-training", daemon=True).start()

    def _take_part(self, tracker: dict[str, Any]) -> bytes:
        self._check_parts()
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
                result = work.function([self._matrix(index) for index in sets], outputs)
            return bytes(cloudpickle.dumps((result, outputs.records))) if order.rank == 0 else b""

    def _check_parts(self) -> None:
        request = self.order.request
        for note, part in zip(request.parts, self._parts, strict=True):
            unchanged(part, request.name_of(note), note.rows, note.checksum)

    def _matrix(self, index: int) -> DMatrix:
        notes = self.order.request.parts
        own = [i for i, note in enumerate(notes) if note.set == index]
        matrix = matrix_of([self._parts[i] for i in own])
        matrix._table.set_places([(notes[i].first_row, notes[i].rows) for i in own])
        return matrix

    def _hear(self, kind: LineKind, text: str) -> None:
        self._lines.append((next(self._line_numbers), (kind, text)))

    def lines_from(self, first: int) -> list[tuple[int, Line]]:
        """With their numbers. Earlier ones are forgotten."""
        while self._lines and self._lines[0][0] < first:
            self._lines.popleft()
        return list(self._lines.copy())

"""Rabit's names for what `treering.collective` does."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace, TracebackType
from typing import Any, TypeVar

from . import _core, _membership, collective
from .collective import (
    get_processor_name,
    get_rank,
    get_world_size,
    is_distributed,
    version_number,
)

__all__ = [
    "BITOR",
    "MAX",
    "MIN",
    "SUM",
    "Op",
    "RabitContext",
    "allreduce",
    "broadcast",
    "checkpoint",
    "finalize",
    "get_processor_name",
    "get_rank",
    "get_world_size",
    "init",
    "is_distributed",
    "load_checkpoint",
    "tracker_print",
    "version_number",
]

_T = TypeVar("_T")

MAX, MIN, SUM = collective.Op.MAX, collective.Op.MIN, collective.Op.SUM
BITOR = collective.Op.BITWISE_OR
Op = SimpleNamespace(MAX=MAX, MIN=MIN, SUM=SUM, OR=BITOR)
_BY_NUMBER = dict(enumerate((MAX, MIN, SUM, BITOR)))

_OLD_NAMES = {
    "rabit_tracker_uri": "dmlc_tracker_uri",
    "rabit_tracker_port": "dmlc_tracker_port",
    "rabit_task_id": "dmlc_task_id",
    "rabit_num_trial": "dmlc_num_attempt",
}


class _Drill(threading.local):
    """Kills this worker at the moments that `mock=` arguments name."""

    deaths: Sequence[tuple[int, ...]] = ()
    calls = 0

    def count(self, call: str) -> None:
        job = _membership.current()
        now = (job.rank, job.version, self.calls, job.attempt)
        self.calls += 1
        if now in self.deaths:
            moment = ",".join(map(str, now))
            print(f"treering: mock={moment} kills rank {job.rank} in {call}", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGKILL)


_drill = _Drill()


def _moment(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != 4 or not all(part.isdecimal() for part in parts):
        raise _core.InputError(f"mock={text} must be RANK,VERSION,SEQNO,ATTEMPT")
    return tuple(map(int, parts))


def _parse(args: Sequence[str | bytes] | None) -> tuple[dict[str, str], list[tuple[int, ...]]]:
    settings, deaths = {}, []
    for word in sys.argv[1:] if args is None else args:
        name, equals, value = os.fsdecode(word).partition("=")
        name = _OLD_NAMES.get(name, name.lower())
        if equals and name == "mock":
            deaths.append(_moment(value))
        elif equals and name in collective._ARGUMENTS:
            settings[name] = "" if value == "NULL" else value
    return settings, deaths


def init(args: Sequence[str | bytes] | None = None, lib: str = "standard") -> None:
    """Joins the job that the environment describes, unless this thread is in one.

    `args`, by default the command line, may hold `NAME=VALUE` for the arguments of
    `collective.init`, and `mock=RANK,VERSION,SEQNO,ATTEMPT` to kill that rank at that call. Other
    words are ignored, and so is `lib`: one engine does it all.
    """
    if is_distributed():
        return
    settings, deaths = _parse(args)
    collective.init(**settings)
    _drill.deaths, _drill.calls = deaths, 0


def finalize() -> None:
    """Waits for all ranks and leaves the job."""
    _drill.count("finalize")
    collective.finalize()
    _drill.deaths = ()


class RabitContext(collective.CommunicatorContext):
    """A `CommunicatorContext` that takes its arguments as `init` does."""

    def __init__(self, args: Sequence[str | bytes] | None = None) -> None:
        settings, self._deaths = _parse(args)
        super().__init__(**settings)

    def __enter__(self) -> dict[str, Any]:
        settings = super().__enter__()
        _drill.deaths, _drill.calls = self._deaths, 0
        return settings

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        if error is None:
            _drill.count("finalize")
        _drill.deaths = ()
        super().__exit__(kind, error, frames)


def tracker_print(msg: Any) -> None:
    """Prints a line at the tracker."""
    collective.communicator_print(msg)


def broadcast(data: _T, root: int) -> _T:
    """The `data` of rank `root`, which may be anything that pickles."""
    _drill.count("broadcast")
    return collective.broadcast(data, root)


def allreduce(data: _T, op: int, prepare_fun: Callable[[_T], object] | None = None) -> _T:
    """Combines all ranks' arrays into a new one of the same shape.

    `prepare_fun(data)` first fills `data` in place, unless the result is replayed.
    """
    if not isinstance(op, collective.Op) and op not in _BY_NUMBER:
        raise _core.InputError(f"op is {op!r}, but must be MAX, MIN, SUM or BITOR")
    _drill.count("allreduce")
    chosen = op if isinstance(op, collective.Op) else _BY_NUMBER[op]
    return collective._allreduce(data, chosen, prepare_fun)


def checkpoint(global_model: object, local_model: object = None) -> None:
    """Keeps state for restarted workers. See `collective.checkpoint`."""
    _drill.count("checkpoint")
    collective.checkpoint(global_model, local_model)
    _drill.calls = 0


def load_checkpoint(with_local: bool = False) -> tuple[Any, ...]:
    """`(version, global_model)` or `(version, global_model, local_model)`; None at version 0."""
    _drill.calls = 0
    return collective.load_checkpoint(with_local)

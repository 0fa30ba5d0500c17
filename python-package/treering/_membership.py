"""Tracks each thread's membership of a job, and ends it when the script fails, forks or exits."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Literal, NamedTuple

from . import _core

LONGEST_TEXT = 1 << 19  # characters in one message to the tracker
_FAILED, _WRONG_INPUT = 1, 2
_SHOWN = "_treering_shown"

LineKind = Literal["round", "text", "warning", "notice", "bar"]
Listener = Callable[[LineKind, str], None]


class _Place(threading.local):
    communicator: _core.Communicator | None = None
    earlier_error: BaseException | None = None
    listener: Listener | None = None
    chosen = False  # whether the script has said which job this thread is in
    joined_for_process: _core.Communicator | None = None
    told_rank = 0  # what `get_rank` last returned to the script


class Seat(NamedTuple):
    """A worker's rank, and the number of workers."""

    rank: int
    size: int


_place = _Place()
# Set while the whole process is a worker among others, rather than only one of its threads.
_seat_of_process: Seat | None = None


def bystander() -> Seat | None:
    """Returns the process's rank and size if another thread joined the job, and else None."""
    return None if _place.chosen else _seat_of_process


def seat() -> Seat:
    """Returns this thread's rank and size, or those of the thread that joined for the process."""
    return bystander() or Seat(current().rank, current().size)


def tell_rank() -> int:
    """Returns this thread's rank, and records that the script has seen it."""
    _place.told_rank = seat().rank
    return _place.told_rank


def _check_new_first_rank(communicator: _core.Communicator) -> None:
    """Fails the job if this worker has become rank 0, but its script still holds another rank."""
    if communicator.may_shrink and communicator.rank == 0 and _place.told_rank != 0:
        communicator.end(
            _FAILED,
            f"rank {_place.told_rank} became rank 0 when the job shrank, but the script did not "
            "ask for its rank again, so rank 0's results may not have been written\n  next: call "
            "get_rank() after training, where the script saves the model",
        )


def refuse_bystander() -> None:
    """Refuses a thread outside its process's job, which would mistake one shard for all rows."""
    if found := bystander():
        raise _core.InputError(
            f"this process is rank {found.rank} of {found.size} workers, but another thread joined "
            "the job\n  next: make the call on that thread, or inside `with "
            "treering.collective.alone():` if it is meant for this worker only"
        )


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Makes this thread a job of one for a `with` block, as for a model of this worker's own."""
    before = _place.communicator, _place.chosen
    _place.communicator, _place.chosen = None, True
    try:
        yield
    finally:
        _place.communicator, _place.chosen = before


def current() -> _core.Communicator:
    """Returns this thread's communicator. Outside a job it is local, and keeps checkpoints."""
    refuse_bystander()
    if _place.communicator is None:
        _place.communicator = _core.Communicator()
    return _place.communicator


def distributed() -> _core.Communicator | None:
    """This thread's communicator, if it has a tracker."""
    communicator = _place.communicator
    return communicator if communicator is not None and communicator.distributed else None


def _script(settings: dict[str, str]) -> str:
    """Returns the name of the script that was started as this worker, or "" if there is none."""
    if "DMLC_TRACKER_URI" in settings or threading.current_thread() is not threading.main_thread():
        return ""  # the process may be a worker of any framework
    return encodable(Path(getattr(sys.modules["__main__"], "__file__", "")).name)


def join(settings: dict[str, str]) -> None:
    """Waits for the job to form. `settings` win over the environment."""
    global _seat_of_process
    if distributed():
        raise _core.Error("this thread is in a job already; call finalize() before joining another")
    _place.communicator = _core.Communicator.join(settings, _describe, _script(settings))
    _place.chosen, _place.told_rank = True, 0
    _place.earlier_error = getattr(sys, "last_value", None)
    if not (communicator := distributed()):
        return
    _watch_the_process()
    # A further thread that names its own tracker is one of several ranks in this process.
    is_main = threading.current_thread() is threading.main_thread()
    if communicator.size > 1 and (is_main or "DMLC_TRACKER_URI" not in settings):
        _seat_of_process, _place.joined_for_process = seat(), communicator


@contextlib.contextmanager
def supervised(
    settings: dict[str, str],
    describe: Callable[[BaseException], tuple[int, str]],
    listener: Listener,
) -> Iterator[None]:
    """Joins a job without installing exception or exit hooks. Output goes to `listener`."""
    communicator = _core.Communicator.join(settings, describe, "")
    _place.communicator, _place.listener, _place.chosen = communicator, listener, True
    try:
        yield
        communicator.finalize()
    except BaseException as error:
        communicator.end(*describe(error))
        raise
    finally:
        _place.listener = None
        _leave()


def tell_supervisor(kind: LineKind, text: str) -> bool:
    """Sends a line to this thread's supervisor. Returns False if it has no supervisor."""
    if _place.listener is not None:
        _place.listener(kind, text)
    return _place.listener is not None


def finalize() -> None:
    """Waits for all ranks and leaves the job. Write results first: nobody is restarted after it."""
    communicator = current()
    communicator.check_outside_work()
    _flush()
    try:
        if communicator.distributed:
            _check_new_first_rank(communicator)
            communicator.finalize()
    except BaseException as error:
        leave_after(error)
        raise
    _leave()


def end_job(error: BaseException) -> None:
    """Ends the job for all ranks, unless the error is one that a restart could cure."""
    if (communicator := distributed()) and (failure := _describe(error)):
        shown = communicator.end(*failure) or ""
        # The job may have ended over an earlier error, which the script caught.
        if _last_words(error) in shown:
            vars(error)[_SHOWN] = True


def leave_after(error: BaseException) -> None:
    """As `end_job`, and then leaves."""
    try:
        end_job(error)
    finally:
        _leave()


def _leave() -> None:
    global _seat_of_process
    communicator = current()
    communicator.leave()
    if communicator is _place.joined_for_process:
        _seat_of_process = _place.joined_for_process = None
    _place.communicator, _place.chosen = None, False


def encodable(text: str) -> str:
    """Escapes lone surrogates, which a file's name may contain and UTF-8 cannot encode."""
    return text.encode(errors="backslashreplace").decode()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # missing, broken or closed
            stream.flush()


def _last_words(error: BaseException) -> str:
    words = "".join(traceback.format_exception_only(type(error), error))
    return encodable(words).rstrip()[-LONGEST_TEXT:]


def _describe(error: BaseException) -> tuple[int, str] | None:
    """Converts an error to the job's exit status and message, or None if only this worker ends."""
    _flush()  # a launcher is about to end this process
    if isinstance(error, _core.WorkerError | SystemExit):
        return None
    report = traceback.TracebackException.from_exception(error)
    # An exception that is on its way up has yet to see the outer frames.
    caller = error.__traceback__.tb_frame.f_back if error.__traceback__ else sys._getframe(1)
    if caller:
        report.stack[:0] = traceback.extract_stack(caller)
    status = _WRONG_INPUT if isinstance(error, _core.InputError) else _FAILED
    return status, encodable("".join(report.format())).rstrip()[-LONGEST_TEXT:]


def _was_shown(error: BaseException | None) -> bool:
    if error is None or bystander():
        return False
    leave_after(error)
    return _SHOWN in vars(error)


@functools.cache
def _watch_the_process() -> None:
    process_hook, thread_hook = sys.excepthook, threading.excepthook

    def on_error(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        if not _was_shown(error):
            process_hook(kind, error, frames)

    def on_error_in_thread(details: threading.ExceptHookArgs) -> None:
        if not _was_shown(details.exc_value):
            thread_hook(details)

    sys.excepthook, threading.excepthook = on_error, on_error_in_thread
    atexit.register(_on_exit)


def _on_exit() -> None:
    if not (communicator := distributed()):
        return
    error = getattr(sys, "last_value", None)
    if error is not None and error is not _place.earlier_error:  # the script replaced our hook
        leave_after(error)
    else:
        _check_new_first_rank(communicator)
        communicator.finalize_at_exit()


def _forget_the_job() -> None:
    global _seat_of_process
    _place.communicator = _place.joined_for_process = _seat_of_process = None


# A forked child is no member of its parent's job.
os.register_at_fork(after_in_child=_forget_the_job)

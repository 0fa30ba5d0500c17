"""Collectives that outlast the loss of workers.

Every rank makes the same calls in the same order, and gets the same bits. A restarted worker runs
the script from the top and is handed the earlier results. Collectives are made on the thread that
joined the job. Outside a job, everything here works as in a job of one.
"""

import functools
import operator
import os
import pickle
import socket
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from types import TracebackType
from typing import Any, TypeVar, cast

import numpy as np

from . import _core, _membership
from ._arrays._tensors import on_gpu, to_host
from ._membership import alone, finalize

__all__ = [
    "CommunicatorContext",
    "Config",
    "Op",
    "allgather",
    "allreduce",
    "alone",
    "barrier",
    "broadcast",
    "checkpoint",
    "communicator_print",
    "finalize",
    "get_processor_name",
    "get_rank",
    "get_world_size",
    "init",
    "is_distributed",
    "load_checkpoint",
    "signal_error",
    "version_number",
]

_T = TypeVar("_T")
_Argument = int | float | str | None

# For each job and GPU. They keep NCCL set up from call to call, until the job is left.
_gpu_allreduces: weakref.WeakKeyDictionary[_core.Communicator, dict[int, _core.GpuAllreduce]] = (
    weakref.WeakKeyDictionary()
)

# The variables that each argument of `init` stands for.
_ARGUMENTS = {
    "dmlc_tracker_uri": ["DMLC_TRACKER_URI"],
    "dmlc_tracker_port": ["DMLC_TRACKER_PORT"],
    "dmlc_task_id": ["DMLC_TASK_ID"],
    "dmlc_num_worker": ["DMLC_NUM_WORKER"],
    "dmlc_num_attempt": ["DMLC_NUM_ATTEMPT"],
    "dmlc_worker_port": ["DMLC_WORKER_PORT"],
    "dmlc_timeout": ["TREERING_TIMEOUT", "TREERING_STALL_TIMEOUT"],
    "treering_token": ["TREERING_TOKEN"],
    "treering_log_limit": ["TREERING_LOG_LIMIT"],
    "dmlc_communicator": [],
    "dmlc_retry": [],
    "dmlc_nccl_path": [],
}


class Op(IntEnum):
    """How `allreduce` combines values. The bitwise ones are for integers and booleans."""

    MAX = 0
    MIN = 1
    SUM = 2
    BITWISE_AND = 3
    BITWISE_OR = 4
    BITWISE_XOR = 5


@dataclass
class Config:
    """Settings for a job's tracker and workers, for code that starts both.

    `worker_port` is where a worker takes its peers' links, or a function that each calls for it.
    """

    retry: int | None = None
    timeout: int | None = None
    tracker_host_ip: str | None = None
    tracker_port: int | None = None
    tracker_timeout: int | None = None
    worker_port: Callable[[], int] | int | None = None

    def get_comm_config(self, args: dict[str, Any]) -> dict[str, Any]:
        """Adds what all workers share to `args`, and returns it."""
        shared = {"dmlc_retry": self.retry, "dmlc_timeout": self.timeout}
        args.update({name: value for name, value in shared.items() if value is not None})
        return args

    def update_worker_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """Adds this worker's port to `args`, and returns it."""
        if (port := self.worker_port) is not None:
            args["dmlc_worker_port"] = port() if callable(port) else port
        return args


def _settings(args: dict[str, _Argument]) -> dict[str, str]:
    given = {name.lower(): str(value) for name, value in args.items() if value is not None}
    if given.get("dmlc_communicator", "rabit") != "rabit":
        raise _core.InputError(
            f"dmlc_communicator={given['dmlc_communicator']} is not supported; only 'rabit' is"
        )
    if unknown := sorted(given.keys() - _ARGUMENTS.keys()):
        raise _core.InputError(f"init has no argument {unknown[0]}; it has {', '.join(_ARGUMENTS)}")
    settings = {variable: value for name, value in given.items() for variable in _ARGUMENTS[name]}
    address = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT")
    if any(
        os.environ.get(name, value) != value for name, value in settings.items() if name in address
    ):
        # The environment describes another job.
        return dict.fromkeys(("DMLC_TASK_ID", "DMLC_NUM_WORKER", "DMLC_NUM_ATTEMPT"), "") | settings
    return settings


def init(**args: _Argument) -> None:
    """Joins a job on this thread, and waits for it to form.

    Without arguments it is the job that the environment describes, or else a job of one. The
    arguments, in either case, are those from `RabitTracker.worker_args()`, and:

    - `dmlc_task_id`: a number is the rank. Names are sorted. Without it the tracker chooses.
    - `dmlc_timeout`: seconds to wait for the tracker, and for a peer that is late for a call.
    - `dmlc_worker_port`: where this worker takes its peers' links.
    """
    _membership.join(_settings(args))


class CommunicatorContext:
    """Calls `init(**args)` and `finalize()` around a block. An exception out of it ends the job."""

    def __init__(self, **args: _Argument) -> None:
        self.args = args

    def __enter__(self) -> dict[str, _Argument]:
        init(**self.args)
        return self.args

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            finalize()
        else:
            _membership.leave_after(error)


def signal_error() -> None:
    """Ends the job for all ranks, and raises here."""
    error = _core.Error("the script called signal_error()")
    _membership.end_job(error)
    raise error


def get_rank() -> int:
    """This worker's number, from 0.

    Under `--min-workers`, reading, training and scoring may change it. Ask for it again after them.
    """
    return _membership.tell_rank()


def get_world_size() -> int:
    """The number of workers."""
    return _membership.seat().size


def is_distributed() -> bool:
    """Whether this thread, or its whole process, is in a job with a tracker."""
    return _membership.distributed() is not None or _membership.bystander() is not None


def get_processor_name() -> str:
    """This machine's host name."""
    return socket.gethostname()


def communicator_print(msg: Any) -> None:
    """Prints a line at the tracker, or here if there is none. A restart prints it again."""
    _print_at_tracker(str(msg).strip())


def _print_at_tracker(line: str) -> None:
    if _membership.tell_supervisor("text", line):
        return
    if not (communicator := _membership.distributed()):
        print(line, flush=True)
        return
    text = _membership.encodable(line) + "\n"
    for start in range(0, len(text), _membership.LONGEST_TEXT):
        communicator.print(text[start : start + _membership.LONGEST_TEXT])


def _print_once(line: str, round_number: int = 0) -> None:
    """Shows rank 0's line about a round once for the job, however often restarts give it."""
    communicator = _membership.distributed()
    # If rank 0 may be lost for good, all ranks send the line, so that none goes missing with it.
    is_silent = communicator and communicator.rank != 0 and not communicator.may_shrink
    if is_silent or _membership.tell_supervisor("round", line):
        return
    if communicator and len(line) <= _membership.LONGEST_TEXT:
        communicator.print_once(_membership.encodable(line), round_number)
    else:
        _print_at_tracker(line)


def _communicator() -> _core.Communicator:
    """Returns the job's communicator, or outside a job a new one, so that no error persists."""
    _membership.refuse_bystander()
    return _membership.distributed() or _core.Communicator()


def _pickled(value: object) -> bytes:
    return pickle.dumps(value, protocol=pickle.HIGHEST_PROTOCOL)


def broadcast(data: _T, root: int) -> _T:
    """The `data` of rank `root`, which may be anything that pickles. Others' `data` is ignored.

    Use the result on the root too: after a restart it is what the job was given the first time.
    """
    communicator, root = _communicator(), operator.index(root)
    if not 0 <= root < communicator.size:
        raise _core.InputError(f"root is {root}, but the ranks are 0 to {communicator.size - 1}")
    ours = _pickled(data) if communicator.rank == root else b""
    result = communicator.broadcast(ours, root)
    return data if result == ours else pickle.loads(result)


def allreduce(data: _T, op: Op) -> _T:
    """Combines all ranks' arrays value by value, into a new one of the same shape, type and kind.

    `data` is a NumPy array, or a tensor of PyTorch, JAX, CuPy or another library with DLPack. One
    that is on a GPU stays there if the workers can use NCCL.
    """
    # An array that needs no conversion goes straight on, since a small sum takes a microsecond.
    values: object = data
    if type(values) is np.ndarray and values.flags.c_contiguous:
        dtype, reducer = _reduction(values.dtype, op)
        if dtype == values.dtype:
            result: Any = np.empty(values.shape, dtype)
            _communicator().allreduce(values, result, reducer, None)
            return cast(_T, result)
    return _allreduce(data, Op(op), None)


@functools.lru_cache(maxsize=256)
def _reduction(dtype: np.dtype[Any], op: Op) -> tuple[np.dtype[Any], _core.Reducer]:
    """Returns the type in which such values are combined, and what combines them."""
    dtype = _type_to_reduce_in(dtype, op := Op(op))
    return dtype, _core.Reducer.of(op.name, dtype.kind, dtype.itemsize)


def _type_to_reduce_in(dtype: np.dtype[Any], op: Op) -> np.dtype[Any]:
    if dtype.kind == "b" and op != Op.SUM:
        return np.dtype(np.uint8)
    if dtype.name in ("float16", "bfloat16"):
        dtype = np.dtype(np.float32)
    if dtype.kind not in ("iuf" if op in (Op.MAX, Op.MIN, Op.SUM) else "iu"):
        raise TypeError(f"allreduce cannot do {op.name} on {dtype} values; convert them first")
    return dtype.newbyteorder("=")


def _allreduce_on_gpu(values: _core.GpuArray, op: Op) -> _core.GpuArray:
    kind = _type_to_reduce_in(np.dtype(values.dtype), op).kind
    communicator = _communicator()
    by_device = _gpu_allreduces.setdefault(communicator, {})
    if values.device not in by_device:
        by_device[values.device] = _core.GpuAllreduce(values.device)
    return by_device[values.device].run(communicator, values, op.name, kind)


def _allreduce(data: _T, op: Op, prepare: Callable[[_T], object] | None) -> _T:
    restored: _T
    if prepare is None and (found := on_gpu(data)):
        array, back = found
        restored = back(_allreduce_on_gpu(array, op))
        return restored
    values, restore = to_host(data)
    dtype, reducer = _reduction(values.dtype, op)
    result = np.array(values, dtype, order="C")

    def fill() -> None:
        if prepare:
            prepare(data)
            result[...] = to_host(data)[0]

    _communicator().allreduce(result, result, reducer, fill)
    restored = restore(result.astype(values.dtype, copy=False))
    return restored


def _gather_objects(mine: _T) -> list[_T]:
    """Returns every rank's value, in rank order. Collective."""
    if not is_distributed():
        return [mine]
    return [pickle.loads(part) for part in _communicator().allgather(_pickled(mine))]


def allgather(data: _T) -> _T:
    """All ranks' arrays or tensors, joined along the first dimension in rank order.

    That dimension may differ between ranks. The type and shape of an empty one do not count.
    """
    values, restore = to_host(data)
    parts = _gather_objects(np.atleast_1d(values))
    filled = {rank: part for rank, part in enumerate(parts) if len(part)} or {0: parts[0]}
    if len({part.shape[1:] for part in filled.values()}) > 1:
        shapes = ", ".join(f"rank {rank} has {part.shape}" for rank, part in filled.items())
        raise _core.InputError(f"allgather's shapes may differ in the first place only: {shapes}")
    restored: _T = restore(np.concatenate(list(filled.values())))
    return restored


def barrier() -> None:
    """Returns when every rank has called it."""
    _communicator().barrier()


def checkpoint(global_model: object, local_model: object = None) -> None:
    """Keeps state for restarted workers in the job's memory, and drops the results logged so far.

    `global_model` must be the same on every rank. Either all ranks give `local_model`, or none.
    """
    local = None if local_model is None else _pickled(local_model)
    _membership.current().checkpoint(_pickled(global_model), local)


def load_checkpoint(with_local: bool = False) -> tuple[Any, ...]:
    """`(version, global_model)`, with `local_model` added if asked for.

    The version is the number of checkpoints so far. While it is 0, the models are None. Call this
    before the loop that takes checkpoints; a restarted worker repeats the calls before it.
    """
    version, *states = _membership.current().load_checkpoint(bool(with_local))
    return version, *(pickle.loads(s) if version else None for s in states[: 1 + bool(with_local)])


def version_number() -> int:
    """The number of the checkpoint that this worker last took or loaded."""
    return _membership.current().version

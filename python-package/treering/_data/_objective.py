"""Calls a custom objective, with arrays in the memory that holds the training rows."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from .. import _core
from .._arrays._gpu import Kind, gpu_array, is_on_gpu, reshaped
from .._core import GpuArray
from . import _info

# The table whose objective this thread is in, if its rows are on a GPU, and that GPU.
_in_objective: ContextVar[tuple[_core.Table, int] | None] = ContextVar("objective", default=None)


def call_objective(
    objective: Callable[[Any], tuple[Any, Any]],
    margins: _info.Numbers,
    table: _core.Table,
    kind: Kind,
) -> tuple[_info.Numbers, _info.Numbers]:
    """`margins` and both results are rows by outputs. The results may be in either memory."""
    rows, outputs = margins.shape
    shape = (rows,) if outputs == 1 else (rows, outputs)
    gpu = table.gpu
    if gpu is None:
        gradients, hessians = objective(_info.on_host(margins).reshape(shape))
    else:
        token = _in_objective.set((table, gpu))
        try:
            gradients, hessians = objective(kind(reshaped(_on_gpu(margins, gpu), shape)))
        finally:
            _in_objective.reset(token)
    return (
        _shaped(gradients, (rows, outputs), "gradients"),
        _shaped(hessians, (rows, outputs), "hessians"),
    )


def field_for_objective(table: _core.Table, field: str) -> GpuArray | None:
    """A copy of a table's field on its rows' GPU, if its objective is running and it is set."""
    running = _in_objective.get()
    if running is None or running[0] is not table:
        return None
    flat = _info.stored(table, field)
    if flat.size == 0:
        return None
    columns = max(flat.size // table.rows, 1)
    turned = _on_gpu(flat, running[1]).reshaped((columns, flat.size // columns)).transposed()
    copy = GpuArray.join_rows([turned])
    return copy if columns > 1 else copy.reshaped((flat.size,))


def _on_gpu(values: _info.Numbers, gpu: int) -> GpuArray:
    if isinstance(values, GpuArray) and values.device == gpu:
        return values
    return GpuArray.from_host(_info.on_host(values), gpu)


def _shaped(values: Any, shape: tuple[int, int], name: str) -> _info.Numbers:
    what = f"the objective's {name}"
    array = gpu_array(values, what) if is_on_gpu(values) else np.asarray(values, dtype=np.float32)
    flat = array.size == shape[0] * shape[1] and array.shape in {(array.size,), (array.size, 1)}
    if array.shape != shape and not flat:
        raise ValueError(
            f"{what} have the shape {array.shape}, but must have {shape}: "
            "one for each row and output"
        )
    return _info.with_shape(array, *shape)

"""Converts other libraries' tensors to NumPy arrays or `GpuArray`s, and results back again."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import GpuArray, InputError
from ._gpu import as_kind_of, gpu_array, is_cudf, is_on_gpu, to_numpy
from ._host import is_a

Restore = Callable[[NDArray[Any]], Any]
_DLPACK_CPU = 1
_CONVERTING_KINDS = (("torch", "Tensor"), ("jax", "Array"), ("cupy", "ndarray"))


def to_host(data: Any) -> tuple[NDArray[Any], Restore]:
    """Returns the values, perhaps without a copy, and a function that converts a result back."""
    if isinstance(data, np.ndarray):
        return data, lambda result: result
    if is_a(data, "torch", "Tensor"):
        return _from_torch(data)
    if is_a(data, "jax", "Array"):
        # DLPack cannot export an array on several devices, nor NumPy import bfloat16 through it.
        return np.asarray(data), lambda result: sys.modules["jax"].device_put(result, data.sharding)
    if is_a(data, "cupy", "ndarray"):
        return _from_cupy(data)
    if is_on_gpu(data) and not is_cudf(data):
        return _from_gpu(data)
    if hasattr(data, "__dlpack__"):
        return _from_dlpack(data)
    raise TypeError(
        f"expected a NumPy array or a tensor with DLPack, but got {type(data).__name__}; "
        "wrap it in numpy.array()"
    )


def on_gpu(data: Any) -> tuple[GpuArray, Callable[[GpuArray], Any]] | None:
    """Returns a contiguous `GpuArray` without 16-bit floats, and a function to convert back.

    Returns None unless the values are on one usable GPU, and need no conversion on the host.
    """
    if not is_on_gpu(data) or is_cudf(data):
        return None
    try:
        array = gpu_array(data, "the array")
    except InputError:  # as from a build without CUDA, or for an array on several GPUs
        return None
    if array.size == 0:
        return None
    is_half = array.dtype in ("float16", "bfloat16")
    if array.contiguous and not is_half:
        return array, lambda result: as_kind_of(result, data)
    if not any(is_a(data, *kind) for kind in _CONVERTING_KINDS):
        return None
    array = gpu_array(_converted(data, "float32" if is_half else data.dtype), "the array")
    if not array.contiguous:
        return None
    return array, lambda result: _converted(as_kind_of(result, data), data.dtype)


def _converted(data: Any, dtype: Any) -> Any:
    """Has the tensor's own library make a contiguous tensor of `dtype`, on the GPU."""
    if is_a(data, "torch", "Tensor"):
        dtype = getattr(sys.modules["torch"], dtype) if isinstance(dtype, str) else dtype
        return data.detach().to(dtype).contiguous()
    if is_a(data, "jax", "Array"):
        return data.astype(dtype)
    with data.device:
        return data.astype(dtype, order="C", copy=False)


def _from_torch(data: Any) -> tuple[NDArray[Any], Restore]:
    torch = sys.modules["torch"]
    host = data.detach().cpu().resolve_neg()
    if host.dtype == torch.bfloat16:
        host = host.float()
    return np.from_dlpack(host), lambda result: torch.from_numpy(result).to(data.device, data.dtype)


def _from_cupy(data: Any) -> tuple[NDArray[Any], Restore]:
    def restore(result: NDArray[Any]) -> Any:
        with data.device:
            return sys.modules["cupy"].asarray(result)

    return data.get(), restore


def _from_gpu(data: Any) -> tuple[NDArray[Any], Restore]:
    try:
        array = gpu_array(data, f"this {type(data).__name__} is not in host memory")
    except InputError as error:
        raise TypeError(str(error)) from None
    if array.dtype == "bfloat16":
        raise TypeError(f"this {type(data).__name__} holds bfloat16; convert it to float32 first")

    def restore(result: NDArray[Any]) -> Any:
        return as_kind_of(GpuArray.from_host(np.asarray(result, order="C"), array.device), data)

    return to_numpy(array), restore


def _from_dlpack(data: Any) -> tuple[NDArray[Any], Restore]:
    if data.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError(f"this {type(data).__name__} is not in host memory; copy it there first")
    library = data.__array_namespace__() if hasattr(data, "__array_namespace__") else np
    return np.from_dlpack(data), library.from_dlpack

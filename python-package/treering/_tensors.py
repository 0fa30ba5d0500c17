"""Brings another library's tensor to the host as a NumPy array, and a result back to its kind."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import is_a

Restore = Callable[[NDArray[Any]], Any]
_DLPACK_CPU = 1


def to_host(data: Any) -> tuple[NDArray[Any], Restore]:
    """The values, which may share the tensor's memory, and the way back for a new array."""
    if isinstance(data, np.ndarray):
        return data, lambda result: result
    if is_a(data, "torch", "Tensor"):
        return _from_torch(data)
    if is_a(data, "jax", "Array"):
        # DLPack has no form for an array that is spread over devices, nor NumPy for bfloat16.
        return np.asarray(data), lambda result: sys.modules["jax"].device_put(result, data.sharding)
    if is_a(data, "cupy", "ndarray"):
        return _from_cupy(data)
    if hasattr(data, "__dlpack__"):
        return _from_dlpack(data)
    raise TypeError(
        f"expected a NumPy array or a tensor with DLPack, but got {type(data).__name__}; "
        "wrap it in numpy.array()"
    )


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


def _from_dlpack(data: Any) -> tuple[NDArray[Any], Restore]:
    if data.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError(f"this {type(data).__name__} is not in host memory; copy it there first")
    library = data.__array_namespace__() if hasattr(data, "__array_namespace__") else np
    return np.from_dlpack(data), library.from_dlpack

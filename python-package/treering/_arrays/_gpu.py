"""Arrays on a GPU: those of CuPy, PyTorch and JAX, and any with DLPack or the CUDA array interface.

`gpu_array` makes a `GpuArray` that refers to the caller's memory, once the work that the caller has
queued on it is done. `as_kind_of` hands a `GpuArray` back. Neither copies anything.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import GpuArray, InputError
from ._host import is_a

_DLPACK_CUDA = (2, 13)  # device memory, and managed memory

Kind = Callable[[GpuArray], Any]


def is_on_gpu(value: Any) -> bool:
    """Returns whether `value` is an array on an NVIDIA GPU, or a cuDF frame or series."""
    if isinstance(value, np.ndarray | list | tuple):
        return False
    if is_a(value, "jax", "Array"):
        return any(device.platform == "gpu" for device in value.devices())
    if is_cudf(value):
        return True
    if hasattr(type(value), "__dlpack_device__"):
        try:
            return value.__dlpack_device__()[0] in _DLPACK_CUDA
        except (TypeError, ValueError):  # as from an Arrow array with nulls
            return False
    # Frames of cudf.pandas have the CUDA array interface too, but are treated as pandas frames.
    return not is_a(value, "pandas", "DataFrame", "Series") and hasattr(
        value, "__cuda_array_interface__"
    )


def is_cudf(value: object) -> bool:
    return is_a(value, "cudf", "DataFrame", "Series", "Index")


def holds_numbers(series: Any) -> bool:
    """Returns whether a cuDF series has booleans, integers or floats."""
    return getattr(series.dtype, "kind", "O") in "biuf"


def gpu_array(value: Any, what: str) -> GpuArray:
    """Returns a zero-copy view of any value that passes `is_on_gpu`, except a cuDF frame."""
    if isinstance(value, GpuArray):
        return value
    try:
        if is_a(value, "cudf", "Series", "Index"):
            return _from_cudf(value)
        # CuPy's array interface gives its stream and allows negative strides, but lacks bfloat16.
        plain_cupy = is_a(value, "cupy", "ndarray") and value.dtype.kind in "biuf"
        if hasattr(value, "__dlpack__") and not plain_cupy:
            return _from_dlpack(value)
        interface = value.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise InputError("it has a mask; put NaN where values are missing")
        return _from_interface(interface, value)
    except (InputError, BufferError) as error:
        raise InputError(f"{what}: {error}") from None


def _from_dlpack(value: Any) -> GpuArray:
    if is_a(value, "torch", "Tensor"):
        value = value.detach().resolve_neg()
    elif is_a(value, "jax", "Array") and len(value.devices()) > 1:
        raise InputError("it is spread over several GPUs; move it to one with jax.device_put")

    def export_to(stream: int) -> Any:
        try:
            return value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # a library from before DLPack 1.0
            return value.__dlpack__(stream=stream)

    kind, device = value.__dlpack_device__()
    if kind not in _DLPACK_CUDA:
        raise InputError("it is not on an NVIDIA GPU; copy it to the host")
    return GpuArray.from_dlpack(int(device), export_to)


def _from_interface(interface: Any, owner: object) -> GpuArray:
    dtype = np.dtype(interface["typestr"])
    return GpuArray.from_interface(
        owner,
        interface["data"][0] or 0,
        dtype.name if dtype.isnative else dtype.str,
        interface["shape"],
        interface.get("strides"),
        interface.get("stream"),
    )


def _from_cudf(series: Any) -> GpuArray:
    """Returns the values of a numeric series, or the codes of a categorical one."""
    if is_a(series, "cudf", "Index"):
        series = series.to_series()
    if len(series) == 0:
        return GpuArray.from_interface(series, 0, "bool", (0,), None, None)
    values = series.cat.codes if series.dtype.name == "category" else series
    if not holds_numbers(values):
        raise InputError(f"it has the type {series.dtype}; convert it to numbers")
    array = _from_interface(values.__cuda_array_interface__, values)
    if series.null_count == 0:
        return array
    # The interface's own bit mask lacks the offset of a sliced column, and so cannot be used.
    nulls = series.isna()
    return array.with_nulls(_from_interface(nulls.__cuda_array_interface__, nulls))


def kind_of(given: Any) -> Kind:
    """Returns a converter from `GpuArray` to `given`'s library. It does not keep `given` alive.

    For cuDF, that is CuPy. Where the library is unknown, it is CuPy if that is imported, and else
    the `GpuArray` itself.
    """
    kind: Kind = _as_cupy
    if is_a(given, "torch", "Tensor"):
        kind = sys.modules["torch"].from_dlpack
    elif is_a(given, "jax", "Array"):
        kind = sys.modules["jax"].numpy.from_dlpack
    elif isinstance(given, GpuArray):
        kind = _as_it_is
    elif hasattr(type(given), "__array_namespace__") and not is_a(given, "cupy", "ndarray"):
        kind = given.__array_namespace__().from_dlpack
    return kind


def as_kind_of(result: GpuArray, given: Any) -> Any:
    return kind_of(given)(result)


def _as_it_is(result: GpuArray) -> GpuArray:
    return result


def _as_cupy(result: GpuArray) -> Any:
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return result
    with cupy.cuda.Device(result.device):
        return cupy.from_dlpack(result)


def to_numpy(array: GpuArray) -> NDArray[Any]:
    """Copies to the host, in the same dtype. NumPy has no bfloat16, so that becomes float32."""
    memory, first = array.fetch_bytes()
    dtype = np.dtype("uint16" if array.dtype == "bfloat16" else array.dtype)
    strides = [stride * dtype.itemsize for stride in array.element_strides]
    values: NDArray[Any] = (
        np.ndarray(array.shape, dtype, memory, first, strides)
        if array.size > 0
        else np.empty(array.shape, dtype)
    )
    if array.dtype == "bfloat16":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values


def copied_to_host(value: Any, what: str) -> Any:
    """Copies a GPU array to NumPy and cuDF to pandas. Any other value is returned unchanged."""
    if is_cudf(value):
        return value.to_pandas()
    return to_numpy(gpu_array(value, what)) if is_on_gpu(value) else value


def reshaped(array: GpuArray, shape: tuple[int, ...]) -> GpuArray:
    """Reshapes to at most two dimensions. A non-contiguous array gives a float32 copy."""
    if array.shape == shape:
        return array
    return (array if array.contiguous else GpuArray.join_rows([array])).reshaped(shape)

"""Arrays in the memory of the simulated GPU, which behave as those of CuPy and PyTorch do.

A test that uses them is marked `@on_simulator()`, and so runs in a process of its own that imports
the simulated module. Every array is filled on a stream of its own, which the simulator runs only
once something waits for it. So a consumer that forgets to wait reads garbage.
"""

import contextlib
import ctypes
import functools
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, Process

_CUDA, _NON_BLOCKING, _ANY_DIRECTION = 2, 1, 4
_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


def simulator_environment(gpus=2):
    """The variables under which a Python process uses the simulator, and finds this module."""
    tests = Path(__file__).resolve().parent
    paths = [BUILD / "simulated" / "python", tests, tests.parent / "system"]
    return {"PYTHONPATH": os.pathsep.join(map(str, paths)), "TREERING_SIMULATED_GPUS": gpus}


def on_simulator(gpus=2, **variables):
    """Runs a test in a new process. Its arguments must be literals."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            call = (
                f"from {test.__module__} import {test.__name__} as t; t.__wrapped__(**{arguments})"
            )
            Process(sys.executable, "-c", call, **simulator_environment(gpus), **variables).finish()

        return pytest.mark.cuda(run)

    return decorate


@functools.cache
def _runtime():
    return ctypes.CDLL(str(BUILD / "libgpu_simulator.so"))


def _call(name, *arguments):
    status = getattr(_runtime(), name)(*arguments)
    assert status == 0, f"{name} failed with {status}"


def _made_by(name, *arguments):
    handle = ctypes.c_void_p()
    _call(name, ctypes.byref(handle), *arguments)
    return handle


def current_device():
    number = ctypes.c_int()
    _call("cudaGetDevice", ctypes.byref(number))
    return number.value


@contextlib.contextmanager
def device_scope(number):
    before = current_device()
    _call("cudaSetDevice", number)
    try:
        yield
    finally:
        _call("cudaSetDevice", before)


def free_memory(gpus=2):
    """The free bytes of each GPU."""
    free, total = (ctypes.c_size_t * gpus)(), ctypes.c_size_t()
    for number in range(gpus):
        with device_scope(number):
            _call("cudaMemGetInfo", ctypes.byref(free, 8 * number), ctypes.byref(total))
    return list(free)


class _Counters(ctypes.Structure):
    """The first fields of gpu_simulator::Counters, and room for the others."""

    _fields_ = (
        ("launches", ctypes.c_uint64),
        ("synchronisations", ctypes.c_uint64),
        ("bytes_to_device", ctypes.c_uint64),
        ("bytes_to_host", ctypes.c_uint64),
        ("bytes_on_device", ctypes.c_uint64),
        ("bytes_between_devices", ctypes.c_uint64),
        ("allocations", ctypes.c_uint64),
        ("bytes_in_use", ctypes.c_uint64),
        ("bytes_pinned", ctypes.c_uint64),
        ("open_devices", ctypes.c_uint64),
        ("collectives", ctypes.c_uint64),
        ("others", ctypes.c_uint64 * 64),
    )


def counters():
    read = _runtime()["_ZN13gpu_simulator8countersEv"]
    read.restype = _Counters
    return read()


def bytes_over_bus(work):
    """What crosses between the host and the GPUs while `work` is called."""
    before = counters()
    work()
    after = counters()
    return (
        after.bytes_to_device + after.bytes_to_host - before.bytes_to_device - before.bytes_to_host
    )


class _Memory:
    def __init__(self, content, device):
        self.free = _runtime().cudaFree
        with device_scope(device):
            self.address = _made_by("cudaMalloc", ctypes.c_size_t(max(len(content), 1)))
            self.stream = _made_by("cudaStreamCreateWithFlags", _NON_BLOCKING)
            size = ctypes.c_size_t(len(content))
            _call("cudaMemcpyAsync", self.address, content, size, _ANY_DIRECTION, self.stream)

    def __del__(self):
        self.free(self.address)


class _Tensor(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    )


exported = {}
"""The DLPack tensors that no consumer has let go of yet, by address."""
_DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(exported.__delitem__)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_DELETER))  # a consumer may call it at exit
_CAPSULE_NAME = ctypes.create_string_buffer(b"dltensor")
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Array:
    """A copy of `values` on a GPU. Slices and `T` are views, as in NumPy."""

    def __init__(self, values, device=0):
        # An array on the host with the same layout works out the offsets and strides of views.
        self._layout = np.array(values, order="C")
        self._owner = _Memory(self._layout.tobytes(), device)
        self.address, self.stream = self._owner.address.value, self._owner.stream
        self.device_number = device

    @classmethod
    def from_dlpack(cls, source):
        """For contiguous tensors. The capsule stays the owner."""
        capsule = source.__dlpack__(stream=1)
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        assert (tensor.device_type, tensor.device) == tuple(source.__dlpack_device__())
        kind = next(kind for kind, code in _KINDS.items() if code == tensor.code)
        array = cls.__new__(cls)
        array._layout = np.empty(tensor.shape[: tensor.ndim], f"{kind}{tensor.bits // 8}")
        strides = tuple(step * array.dtype.itemsize for step in tensor.strides[: tensor.ndim])
        assert (
            array._layout.size == 0
            or np.ndarray(array.shape, array.dtype, array._layout, 0, strides).flags.c_contiguous
        )
        array._owner, array.stream, array.device_number = capsule, ctypes.c_void_p(1), tensor.device
        array.address = (tensor.data or 0) + tensor.byte_offset
        return array

    def _view(self, layout):
        view = type(self).__new__(type(self))
        moved = layout.ctypes.data - self._layout.ctypes.data
        vars(view).update(vars(self), _layout=layout, address=self.address + moved)
        return view

    def __getitem__(self, key):
        layout = self._layout[key]
        assert layout.size == 0 or np.may_share_memory(layout, self._layout), "only views"
        return self._view(layout)

    def reshape(self, *shape):
        assert self._layout.flags.c_contiguous
        return self._view(self._layout.reshape(*shape))

    def __len__(self):
        return len(self._layout)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __reduce__(self):
        return type(self), (self.get(), self.device_number)

    T = property(lambda self: self._view(self._layout.T))
    shape = property(lambda self: self._layout.shape)
    ndim = property(lambda self: self._layout.ndim)
    dtype = property(lambda self: self._layout.dtype)

    def get(self):
        """A copy on the host."""
        if self._layout.size == 0:
            return self._layout.copy()
        low, high = np.lib.array_utils.byte_bounds(self._layout)
        before = self._layout.ctypes.data - low
        content = ctypes.create_string_buffer(high - low)
        source, size = ctypes.c_void_p(self.address - before), ctypes.c_size_t(high - low)
        with device_scope(self.device_number):
            _call("cudaMemcpyAsync", content, source, size, _ANY_DIRECTION, self.stream)
        return np.ndarray(self.shape, self.dtype, content, before, self._layout.strides).copy()


class InterfaceArray(_Array):
    """Has only `__cuda_array_interface__`, as Numba's arrays."""

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self._layout.size else 0, False),
            "strides": None if self._layout.flags.c_contiguous else self._layout.strides,
            "stream": self.stream.value,
        }


class DlpackArray(_Array):
    """Has only DLPack. With `bfloat16` set, its 16-bit integers are the bits of such floats."""

    bfloat16 = False

    def __dlpack_device__(self):
        return _CUDA, self.device_number

    def __dlpack__(self, *, stream):
        # PyTorch refuses to export from any other device than the current one.
        assert current_device() == self.device_number
        event = _made_by("cudaEventCreateWithFlags", 2)
        _call("cudaEventRecord", event, self.stream)
        _call("cudaStreamWaitEvent", ctypes.c_void_p(stream), event, 0)
        _call("cudaEventDestroy", event)
        size, integers = self.dtype.itemsize, ctypes.c_int64 * self.ndim
        tensor = _Tensor(
            *(self.address, _CUDA, self.device_number, self.ndim),
            *(_BFLOAT if self.bfloat16 else _KINDS[self.dtype.kind], 8 * size, 1),
            integers(*self.shape),
            integers(*(stride // size for stride in self._layout.strides)),
            deleter=_DELETER,
        )
        exported[ctypes.addressof(tensor)] = tensor, self
        return _new_capsule(ctypes.addressof(tensor), _CAPSULE_NAME, None)


class CupyArray(InterfaceArray, DlpackArray):
    def __array_function__(self, function, _, arguments, keywords):
        """NumPy hands such calls to the array's own library, which Dask relies on."""

        def on_host(value):
            if isinstance(value, list | tuple):
                return type(value)(map(on_host, value))
            return value.get() if isinstance(value, CupyArray) else value

        result = function(*on_host(arguments), **keywords)
        return CupyArray(result, self.device_number) if isinstance(result, np.ndarray) else result

    def astype(self, dtype):
        return CupyArray(self.get().astype(dtype), self.device_number)


class TorchTensor(DlpackArray):
    def detach(self):
        return self

    def resolve_neg(self):
        return self


def install(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def fake_cupy():
    """Makes `import cupy` work, and returns the module."""
    return install(
        "cupy",
        ndarray=CupyArray,
        asarray=CupyArray,
        asnumpy=CupyArray.get,
        from_dlpack=CupyArray.from_dlpack,
        cuda=types.SimpleNamespace(Device=device_scope),
    )


def fake_torch():
    """Makes `import torch` work, and returns the module."""
    return install(
        "torch", Tensor=TorchTensor, tensor=TorchTensor, from_dlpack=TorchTensor.from_dlpack
    )

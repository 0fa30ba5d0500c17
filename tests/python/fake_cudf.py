"""The part of cuDF's public interface that the package uses, on the simulated GPU.

It follows the source of cuDF 26.08: a null's place holds an arbitrary value, the array interface
names no stream, its bit mask ignores the offset of a slice, and a categorical series has none.
"""

import types

import numpy as np
import pandas as pd
from gpu_arrays import InterfaceArray, fake_cupy, install

_UNDER_NULLS = 1


def _finished(values):
    """cuDF works on the default stream, so a consumer has no other to wait for."""
    array = InterfaceArray(values)
    array[:1].get()
    return array


class Series:
    ndim = 1

    def __init__(self, data):
        self._host = data = pd.Series(data)
        nulls = data.isna().to_numpy()
        self.null_count, self.shape = int(nulls.sum()), data.shape
        self.dtype = getattr(data.dtype, "numpy_dtype", data.dtype)
        self._nulls = Series(nulls) if self.null_count else None
        self._values = None
        if isinstance(self.dtype, pd.CategoricalDtype):
            codes = Series(data.cat.codes.astype("Int8").mask(nulls))
            categories = types.SimpleNamespace(to_pandas=lambda: data.cat.categories)
            self.cat = types.SimpleNamespace(codes=codes, categories=categories)
        elif self.dtype.kind in "biuf":
            self._values = _finished(
                data.to_numpy(self.dtype, na_value=self.dtype.type(_UNDER_NULLS))
            )
            self._mask = _finished(np.zeros(64, np.uint8))

    @property
    def __cuda_array_interface__(self):
        if self._values is None:
            raise TypeError(f"{self.dtype} does not support `__cuda_array_interface__`")
        interface = self._values.__cuda_array_interface__ | {"strides": (self.dtype.itemsize,)}
        del interface["stream"]
        return interface | ({"mask": self._mask} if self.null_count else {})

    def __len__(self):
        return len(self._host)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def __arrow_c_stream__(self, requested_schema=None):
        raise AssertionError("this would copy the series to the host")

    def isna(self):
        return Series(np.zeros(len(self), bool)) if self._nulls is None else self._nulls

    def head(self, rows):
        return Series(self._host.head(rows))

    def to_frame(self):
        return DataFrame(self._host.to_frame(), [self])

    def to_pandas(self):
        return self._host


class DataFrame:
    ndim = 2

    def __init__(self, data, series=None):
        self._host, self.columns, self.shape = data, data.columns, data.shape
        self._series = [Series(own) for _, own in data.items()] if series is None else series
        self.iloc = None  # only looked for

    __len__ = Series.__len__
    __array__ = Series.__array__
    __arrow_c_stream__ = Series.__arrow_c_stream__
    to_pandas = Series.to_pandas

    def head(self, rows):
        return DataFrame(self._host.head(rows))

    def items(self):
        return zip(self.columns, self._series, strict=True)

    def __getitem__(self, key):
        by_name = dict(self.items())
        if isinstance(key, list):
            return DataFrame(self._host[key], [by_name[name] for name in key])
        return by_name[key]

    def drop(self, *, columns):
        return self[[name for name in self.columns if name != columns]]


def fake_cudf():
    """Makes `import cudf` work, which imports CuPy too, and returns the module."""
    fake_cupy()
    return install("cudf", DataFrame=DataFrame, Series=Series, Index=type("Index", (), {}))

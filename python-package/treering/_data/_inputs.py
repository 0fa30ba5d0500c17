"""Converts any kind of data in memory to a table."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from .._arrays._gpu import Kind, gpu_array, is_on_gpu, kind_of
from .._arrays._host import check_two_dimensions, dense_table, is_sparse, sparse_table
from . import _info
from ._frames import as_frame, frame_table
from ._model_categories import Categories


@dataclass
class Input:
    table: _core.Table
    types: list[str] = field(default_factory=list)  # as in `feature_types`, if they are known
    info: dict[str, Any] = field(default_factory=dict)  # for `set_info`
    kind: Kind = field(default_factory=lambda: kind_of(None))  # converts results on a GPU
    doubts: _core.FileDoubts | None = None  # ambiguities in a text file, for a model to check
    # Reads the shard of any rank and number of workers. It is set only if the job may shrink.
    read_shard: "Callable[[int, int], Input] | None" = None

    def set_types(self, feature_types: Iterable[str]) -> None:
        if isinstance(feature_types, Categories):
            feature_types = feature_types._types_for(self.table.names)
        types = _info.checked_types(feature_types, self.table.features)
        if types and self.table.features == 0:
            return  # a worker with no data takes its columns from the others
        self.table.categorical = [name == "c" for name in types]
        self.types = types

    def set_names(self, feature_names: Iterable[str]) -> None:
        names = _info.checked_names(feature_names)
        if self.table.features > 0:
            self.table.names = names


def missing_value(missing: float | None) -> float:
    if missing is None:
        return float("nan")
    if isinstance(missing, str | bytes):
        raise TypeError(f"missing is {missing!r}; give a number")
    with np.errstate(over="ignore"):
        return float(np.float32(missing))


def gpu_table(data: Any, missing: float) -> _core.Table:
    array = gpu_array(data, "data")
    check_two_dimensions(array.shape)
    table = _core.Table(array.shape[1])
    table.add_on_gpu([array], missing)
    return table


def from_memory(
    data: Any,
    missing: float,
    enable_categorical: bool,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | None = None,
) -> Input:
    frame = as_frame(data)
    if frame is None:
        read = gpu_table if is_on_gpu(data) else sparse_table if is_sparse(data) else dense_table
        result = Input(read(data, missing))
        if read is gpu_table:
            result.kind = kind_of(data)
    else:
        table = frame_table(frame, missing, enable_categorical)
        result = Input(table, [column.type for column in frame.columns])
        feature_names = frame.names if feature_names is None else feature_names
    if not math.isnan(missing):
        result.table.note_missing(missing)
    if feature_names is not None:
        result.set_names(feature_names)
    if feature_types is not None:
        result.set_types(feature_types)
    return result

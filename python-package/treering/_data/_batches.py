"""Builds a table from batches of rows: those of a `DataIter`, a stream or a lazy frame."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import kind_of
from .._core import GpuArray
from . import _info, _large_numbers
from ._arrow import batches_of
from ._frame_columns import ALL_COLUMNS, Request
from ._frames import as_frame
from ._inputs import Input, from_memory
from ._local_path import local_path

_Part = NDArray[Any] | GpuArray


class DataIter(ABC):
    """Feeds a `DMatrix` or `QuantileDMatrix` with data that need not fit in memory.

    The batches are gone through once. Their values are kept, as float32, in temporary files with
    no name: beside `cache_prefix` if that is given, and else in TMPDIR. Without `cache_prefix`, the
    first 8 MiB stay in memory, and batches on a GPU are copied within it. The other arguments have
    no effect.
    """

    cache_prefix: str | os.PathLike[str] | None = None

    def __init__(
        self,
        cache_prefix: str | os.PathLike[str] | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Calls `input_data(data=..., label=...)` and returns True, or returns False at the end.

        `input_data` takes the keywords of `DMatrix.set_info`. Nothing refers to its arguments once
        it returns.
        """


def refuse_feature_weights(feature_weights: Any) -> None:
    if feature_weights is not None:
        raise _core.InputError(
            "feature_weights is not supported; columns are sampled with equal weights"
        )


class Batches:
    """Joins batches into one table."""

    def __init__(
        self,
        missing: float,
        enable_categorical: bool,
        spill: _core.Spill | None,
        path: str = "",
        request: Request = ALL_COLUMNS,
    ) -> None:
        self._path = path  # if set, errors name this instead of the batch
        self._missing = missing
        self._enable_categorical = enable_categorical
        self._spill = spill
        self._request = request
        self._table = _core.Table()
        self._types: list[str] = []
        self._kind = kind_of(None)
        self._info: dict[str, list[_Part]] = {}
        self._large_numbers = _core.LargeNumbers()
        self.count = 0

    def add(
        self,
        *,
        data: Any,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        feature_weights: Any = None,
        **info: Any,
    ) -> None:
        refuse_feature_weights(feature_weights)
        if unknown := sorted(set(info) - {*_info.FLOAT_FIELDS, "group", "qid"}):
            raise TypeError(f"input_data() got an unexpected keyword argument {unknown[0]!r}")
        self.count += 1
        try:
            self.append(data, feature_names, feature_types, info)
        except _core.InputError as error:
            place = self._path or f"batch {self.count}"
            raise _core.InputError(f"{place}: {error}") from None

    @property
    def rows(self) -> int:
        return self._table.rows

    def append(
        self,
        data: Any,
        feature_names: Iterable[str] | None,
        feature_types: Iterable[str] | None,
        info: dict[str, Any],
    ) -> None:
        """As `add`, but errors do not say which batch it is."""
        if frame := as_frame(data, self._request):
            data = frame
            if self.rows == 0 and frame.rows > 0:
                self._request = Request(self._request.threads, frozenset(frame.names))
        batch = from_memory(
            data, self._missing, self._enable_categorical, feature_names, feature_types
        )
        if batch.table.rows > 0:
            self._add_info({k: v for k, v in info.items() if v is not None}, batch.table.rows)
        if self.rows == 0 and batch.table.features > 0:
            self._types, self._kind = batch.types, batch.kind
        self._table.append_values(batch.table, self._spill)
        _large_numbers.note(self._large_numbers, data, batch.table, self._table.names)

    def _add_info(self, info: dict[str, Any], rows: int) -> None:
        if self._table.rows > 0 and info.keys() != self._info.keys():
            name = min(info.keys() ^ self._info.keys())
            raise _core.InputError(f"only some batches have {name}; give it to all or none")
        for name, values in info.items():
            part = _checked_part(name, values, rows, "group" in info or "qid" in info)
            parts = self._info.setdefault(name, [])
            if parts and _columns(parts[0]) != _columns(part):
                raise _core.InputError(f"{name} has other columns than in an earlier batch")
            parts.append(GpuArray.join_rows([part]) if isinstance(part, GpuArray) else part.copy())

    def finish(self) -> Input:
        self._large_numbers.keep_in(self._table)
        types = self._types
        if flags := self._table.categorical:
            types = types + ["float"] * (len(flags) - len(types))
            types = ["c" if flag else name for flag, name in zip(flags, types, strict=True)]
        info = {name: _joined(parts) for name, parts in self._info.items()}
        return Input(self._table, types, info, self._kind)


def _columns(part: _Part) -> int:
    return part.shape[1] if part.ndim == 2 else 1


def _joined(parts: list[_Part]) -> _Part:
    """Concatenates the parts. The result is on a GPU if all of them are on the same one."""
    on_gpu = [part for part in parts if isinstance(part, GpuArray)]
    if len(on_gpu) == len(parts) and len({part.device for part in on_gpu}) == 1:
        return GpuArray.join_rows(on_gpu)
    on_host = [_info.on_host(part) for part in parts]
    return np.concatenate([part.reshape(len(part), -1) for part in on_host] if on_gpu else on_host)


def _checked_part(name: str, values: Any, rows: int, has_queries: bool) -> _Part:
    part: _Part
    if name == "group":
        part = np.diff(_info.starts_of_groups(values))
    elif name == "qid":
        part = _info.identifiers(values, name)
    elif name in ("label", "base_margin"):
        part = _info.by_row(values, rows, name)
    else:
        part = _info.vector(values, name)
    covered = _info.on_host(part).sum() if name == "group" else len(part)
    if covered != rows and not (name == "weight" and has_queries):
        raise _core.InputError(f"{name} is for {covered} rows, but there are {rows}")
    return part


def from_iterator(
    iterator: DataIter, missing: float, enable_categorical: bool, threads: int
) -> Input:
    if prefix := iterator.cache_prefix:
        # The added letter makes a prefix that ends in a slash name the folder, not its parent.
        spill = _core.Spill(str(Path(f"{local_path(prefix)}x").parent), threads)
    else:
        spill = _core.Spill.temporary(may_use_memory=False, threads=threads)
    batches = Batches(missing, enable_categorical, spill, request=Request(threads))
    iterator.reset()
    more = True
    while more:
        before = batches.count
        more = iterator.next(batches.add)
        if bool(more) != (batches.count > before):
            raise _core.InputError(
                f"{type(iterator).__name__}.next() returned {more!r}; it must return True after "
                "calling input_data, and False at the end"
            )
    iterator.reset()
    return batches.finish()


def from_stream(stream: Any, batches: Batches, feature_names: Iterable[str] | None) -> Input:
    """Reads an Arrow stream or a lazy frame, and lets go of each batch before it reads the next."""
    names = None if feature_names is None else _info.checked_names(feature_names)
    with closing(batches_of(stream)) as all_batches:
        for batch in all_batches:
            first_row = batches.rows
            try:
                batches.append(batch, names, None, {})
            except _core.InputError as error:
                place = f"the batch that starts at row {first_row}: " if first_row > 0 else ""
                raise _core.InputError(f"{place}{error}") from None
            del batch
    return batches.finish()

"""The rows that a model is trained on, scored on or applied to."""

import functools
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _core, collective
from ._arrays._host import Floats
from ._data import _info, _large_numbers
from ._data._arrow import is_stream
from ._data._batches import Batches, DataIter, from_iterator, from_stream, refuse_feature_weights
from ._data._files import from_path
from ._data._frame_columns import Frame, Request
from ._data._frames import as_frame
from ._data._info import FLOAT_FIELDS
from ._data._inputs import Input, from_memory, missing_value
from ._data._objective import field_for_objective
from ._data._slices import take_rows
from .config import get_config

__all__ = ["DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix"]

_Matrix = TypeVar("_Matrix", bound="DMatrix")


def _no_such_field(field: str, known: Iterable[str]) -> Exception:
    return _core.InputError(f"there is no field {field!r}; use one of {', '.join(known)}")


def _threads(nthread: int) -> int:
    """The threads that copy a matrix's values, where 0 means all."""
    return operator.index(nthread) if nthread > 0 else max(int(get_config()["nthread"]), 0)


def chosen_max_bin(max_bin: int | None, ref: Any, kind: type) -> int | None:
    """Checks the arguments of a quantile matrix. Without `max_bin`, it has that of `ref`."""
    if ref is not None and not isinstance(ref, kind):
        raise TypeError(f"ref is a {type(ref).__name__}; give the training {kind.__name__}")
    if max_bin is None:
        return getattr(ref, "_max_bin", None)
    if not 2 <= operator.index(max_bin) <= _core.MAX_BINS:
        raise _core.InputError(f"max_bin is {max_bin}; it must be from 2 to {_core.MAX_BINS}")
    return int(max_bin)


class DMatrix:
    """Rows of features, with their labels and weights. In a job, this worker's rows.

    It holds a copy of all that it is given. Feature values of over 8 MiB go into a temporary file,
    or stay in memory if there is no room for one. The bins that training makes are kept for the
    next training.

    Args:
        data: A NumPy array or a list of rows, a SciPy sparse matrix, a pandas, Polars or Arrow
            table, an Arrow stream, a `DataIter`, or the path of CSV, TSV, libsvm or Parquet files.
            A CuPy, PyTorch or JAX array on a GPU stays there, and so does a cuDF frame.
        label: A value for each row, or a column for each target. With a path, this and the other
            values for each row may be a column's name.
        weight: For each row or, with queries, for each query.
        base_margin: Where each row's margins start, in place of the base score.
        missing: A value that counts as missing, as NaN always does.
        feature_names: By default, the names of the columns.
        feature_types: "c" for a categorical column; "float", "q", "int" or "i" for numbers.
        group: The number of rows in each query.
        qid: Each row's query. The rows of a query must be together.
        label_lower_bound: With `label_upper_bound`, the interval for `survival:aft`.
        enable_categorical: If false, a data frame's categorical and text columns are refused.
        split: In a job, whether each worker reads only its part of a path, which makes the call
            collective. If false, it reads all of it. When the job shrinks or grows under
            `--min-workers`, the matrix takes this worker's new part.
        nthread: The most threads that convert and copy the values.
        silent: Has no effect.
    """

    _max_bin: int | None = None
    _job: _core.Communicator | None = None  # if it may shrink, and the rows come from a path
    _may_be_trained_on = True
    _spills_paths = False  # or else values that were read into memory stay there
    _shard: _core.Table

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        *,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
        split: bool = True,
    ) -> None:
        refuse_feature_weights(feature_weights)
        if data_split_mode != 0:
            raise _core.InputError("data_split_mode must be 0: workers share rows, not columns")
        given = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
        info = {name: values for name, values in given.items() if values is not None}
        value = missing_value(missing)
        threads = -1 if nthread is None else nthread
        if isinstance(data, DataIter):
            if info:
                raise _core.InputError(f"with a DataIter, pass {min(info)} with each batch")
            source = from_iterator(data, value, enable_categorical, _threads(threads))
            source.table.keep_bins()
        elif isinstance(data, str | os.PathLike):
            columns = {name: info.pop(name) for name in given if isinstance(info.get(name), str)}
            source = from_path(os.fsdecode(data), columns, value, split)
            self._hold_from_path(source.table, threads)
        elif not isinstance(data, np.ndarray | Frame) and is_stream(data):
            spill = self._spill(threads)
            batches = Batches(value, enable_categorical, spill, request=Request(_threads(threads)))
            source, feature_names = from_stream(data, batches, feature_names), None
            source.table.keep_bins()
        else:
            if not isinstance(data, np.ndarray | Frame):
                data = as_frame(data, Request(_threads(threads))) or data
            source = from_memory(data, value, enable_categorical, feature_names, feature_types)
            if self._may_be_trained_on and source.table.rows > 1:
                _large_numbers.keep(data, source.table)
            feature_names = feature_types = None
            self._hold(source.table, threads)
        self._adopt(source)
        self.missing = float("nan") if missing is None else missing
        self.nthread = threads
        self.silent = silent
        if source.read_shard is not None:
            self._follow_job(source.read_shard)
        self.set_info(**info, feature_names=feature_names, feature_types=feature_types)

    def _spill(self, nthread: int) -> _core.Spill:
        return _core.Spill.temporary(may_use_memory=True, threads=_threads(nthread))

    def _hold(self, table: _core.Table, nthread: int) -> None:
        table.hold_values(self._spill(nthread))
        table.keep_bins()

    def _hold_from_path(self, table: _core.Table, nthread: int) -> None:
        if self._spills_paths and not table.is_spilled:
            table.hold_values(self._spill(nthread))
        table.keep_bins()

    def _follow_job(self, read_shard: Callable[[int, int], Input]) -> None:
        """Lets this matrix, and a training on it, read another shard when the workers change."""
        kind, nthread = type(self), self.nthread  # the table must not refer back to `self`

        @functools.lru_cache(maxsize=1)
        def read(rank: int, size: int) -> _core.Table:
            source = read_shard(rank, size)
            kind._from_input(source)._hold_from_path(source.table, nthread)
            return source.table

        self._job = job = collective._communicator()
        self._shard.set_origin(job.rank, job.size, read)

    @property
    def _table(self) -> _core.Table:
        if self._job is not None:
            self._shard = self._shard.other_shard(self._job.rank, self._job.size) or self._shard
        return self._shard

    def _note_changed_rows(self) -> None:
        self._shard.forget_origin()
        self._version += 1

    def _adopt(self, source: Input) -> None:
        self._shard = source.table
        self._types = source.types
        self._kind = source.kind
        self._doubts = source.doubts
        self._version = 0
        self.missing, self.nthread, self.silent = float("nan"), -1, False
        self.set_info(**source.info)

    def _check_doubts(self, model: _core.Model, by_name: bool = True) -> None:
        """Refuses a text file that needed an option to be read as the model's training rows."""
        if self._doubts is not None:
            self._doubts.check(self._table, model, by_name)

    @classmethod
    def _from_input(cls: type[_Matrix], source: Input) -> _Matrix:
        matrix = cls.__new__(cls)
        matrix._adopt(source)
        return matrix

    def __copy__(self: _Matrix) -> _Matrix:
        """A matrix with its own labels and the like, which shares the feature values."""
        copy = type(self).__new__(type(self))
        copy.__dict__.update(self.__dict__, _shard=self._table.copy())
        return copy

    def __deepcopy__(self: _Matrix, memo: object) -> _Matrix:
        return self.__copy__()

    def __reduce__(self) -> Any:
        raise TypeError("a DMatrix cannot be pickled; pickle the data that it was made from")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.num_row()} rows and {self.num_col()} columns>"

    def num_row(self) -> int:
        """The number of rows on this worker."""
        return self._table.rows

    def num_col(self) -> int:
        """The number of features."""
        return self._table.features

    def num_nonmissing(self) -> int:
        """The number of values that are present. They are counted on each call."""
        return self._table.count_values()

    def save_binary(self, fname: object, silent: bool = True) -> None:
        """Refused: there is no binary format for matrices."""
        raise NotImplementedError(
            "there is no binary format for a DMatrix; keep the rows as Parquet, CSV or libsvm"
        )

    def get_data(self) -> Any:
        """A copy of the values that are present, as a SciPy CSR matrix. Categories are codes."""
        from scipy.sparse import csr_matrix

        counts, features, values = self._table.entries()
        offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return csr_matrix((values, features, offsets), shape=(self.num_row(), self.num_col()))

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, by which they are matched with a model's."""
        return self._table.names or None

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        Input(self._table).set_names(() if names is None else names)
        self._version += 1

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types. Only "c", for categorical, changes how one is used."""
        return list(self._types) or ["c" if c else "float" for c in self._table.categorical] or None

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        source = Input(self._table)
        source.set_types(() if types is None else types)
        self._types = source.types
        self._version += 1

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Sets those that are not None. They mean the same as in the constructor."""
        refuse_feature_weights(feature_weights)
        if group is not None and qid is not None:
            raise _core.InputError("group and qid say the same thing; give only one of them")
        floats = (label, weight, base_margin, label_lower_bound, label_upper_bound)
        for field, values in zip(FLOAT_FIELDS, floats, strict=True):
            if values is not None:
                self.set_float_info(field, values)
        if group is not None:
            self.set_uint_info("group", group)
        if qid is not None:
            self.set_uint_info("qid", qid)
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_types is not None:
            self.feature_types = feature_types

    def get_float_info(self, field: str) -> Floats:
        """A copy of label, weight, base_margin, label_lower_bound or label_upper_bound.

        It is empty if the field is not set, and has two dimensions if it has several columns.
        Within a custom objective, it is on the GPU if the rows are.
        """
        if field == "feature_weights":
            return np.empty(0, np.float32)
        if field not in FLOAT_FIELDS:
            raise _no_such_field(field, FLOAT_FIELDS)
        if (on_gpu := field_for_objective(self._table, FLOAT_FIELDS[field])) is not None:
            return cast(Floats, self._kind(on_gpu))
        flat: Floats = getattr(self._table, FLOAT_FIELDS[field])
        if field in ("label", "base_margin") and flat.size > self.num_row():
            return np.ascontiguousarray(flat.reshape(-1, self.num_row()).T)  # it is column-major
        return flat

    def set_float_info(self, field: str, data: Any) -> None:
        """Sets one of the fields of `get_float_info`. Empty data clears it."""
        if field == "feature_weights":
            refuse_feature_weights(data)
        if field not in FLOAT_FIELDS:
            raise _no_such_field(field, FLOAT_FIELDS)
        if field in ("label", "base_margin"):
            values = _info.by_row(data, self.num_row(), field)
        else:
            values = _info.vector(data, field)
        _info.store(self._table, FLOAT_FIELDS[field], values)
        if field == "label":
            self._table.targets = values.shape[1]
            self._table.classes = []
        self._note_changed_rows()

    set_float_info_npy2d = set_float_info

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """With "group_ptr": where each query starts, and where the last one ends."""
        if field != "group_ptr":
            raise _no_such_field(field, ["group_ptr"])
        return self._table.query_starts

    def set_uint_info(self, field: str, data: Any) -> None:
        """Sets the queries, as "group", "qid" or "group_ptr"."""
        if field == "qid":
            _info.set_queries(self._table, data)
        elif field in ("group", "group_ptr"):
            if field == "group_ptr":
                data = np.diff(_info.identifiers(data, field).astype(np.float64))
            self._table.query_starts = _info.starts_of_groups(data)
            self._table.outer_queries = []
        else:
            raise _no_such_field(field, ["group", "qid", "group_ptr"])
        self._note_changed_rows()

    def get_label(self) -> Floats:
        """The labels, with a column for each target if there are several."""
        return self.get_float_info("label")

    def get_weight(self) -> Floats:
        """The weights, as they were given."""
        return self.get_float_info("weight")

    def get_base_margin(self) -> Floats:
        """The base margins, with a column for each output if there are several."""
        return self.get_float_info("base_margin")

    def get_group(self) -> NDArray[np.uint32]:
        """The number of rows in each query."""
        return np.diff(self._table.query_starts)

    def set_label(self, label: Any) -> None:
        """Sets a label for each row, or a column of them for each target."""
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        """Sets a weight for each row or, with queries, for each query."""
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        """Sets where each row's margins start, in place of the base score."""
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        """Sets the number of rows in each query."""
        self.set_uint_info("group", group)

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """A matrix of some rows, in the order given.

        Args:
            rindex: Row numbers, which may repeat, or a boolean for each row.
            allow_groups: Must be true if there are queries. Rows of one query that stay next to
                each other remain a query.
        """
        table = take_rows(self._table, rindex, allow_groups, self._spill(self.nthread))
        table.keep_bins()
        part = DMatrix._from_input(Input(table, self._types, kind=self._kind, doubts=self._doubts))
        part._max_bin = self._max_bin
        return part


class BorrowedMatrix(DMatrix):
    """A matrix that reads the caller's arrays in place, for use within one call such as `fit`."""

    def _hold(self, table: _core.Table, nthread: int) -> None:
        """Copies nothing."""


class MatrixToPredict(BorrowedMatrix):
    """It skips the checks that only training needs."""

    _may_be_trained_on = False


def with_features(data: Any, names: Iterable[str], nthread: int) -> Any:
    """Converts only the columns of a frame that a model with these feature names needs.

    Other data is returned as it is. Either may be given to `MatrixToPredict`.
    """
    return as_frame(data, Request(_threads(nthread), frozenset(names), only_known=True)) or data


class QuantileDMatrix(DMatrix):
    """A `DMatrix` with a number of bins of its own, which keeps only bins in memory.

    The bins are made when the first training starts, from all workers' rows, and later trainings
    reuse them. Raw values of over 8 MiB are kept in a temporary file, if there is room for one.
    Scores and predictions come from those exact values, so `ref` only lends its `max_bin`, and
    `max_quantile_batches` has no effect.
    """

    _spills_paths = True

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **arguments: Any,
    ) -> None:
        self.max_bin, self._max_bin = max_bin, chosen_max_bin(max_bin, ref, DMatrix)
        super().__init__(data, label, **arguments)


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """The same as `QuantileDMatrix`, which keeps its raw values on disk anyway."""

    def __init__(
        self, data: DataIter, *, cache_host_ratio: float | None = None, **arguments: Any
    ) -> None:
        super().__init__(data, **arguments)

"""Agrees on a classifier's labels over all workers, encodes them, and stores them in the model."""

import json
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import copied_to_host, gpu_array, holds_numbers, is_cudf, is_on_gpu
from .._core import GpuArray
from .._data._pandas import category_type
from ..booster import Booster
from ..collective import _gather_objects
from ._input import collected

# The command reads and writes these names too. They are text unless the type attribute is set.
_NAMES_ATTRIBUTE = "treering_classes"
_TYPE_ATTRIBUTE = "treering_class_type"
# A GPU finds the classes with a flag for each integer between the lowest and the highest label.
_WIDEST_ON_GPU = 2**20


@dataclass
class _Summary:
    """The distinct labels that one worker found in one set."""

    labels: list[Any]
    dtype: np.dtype[Any]
    columns: int


@dataclass
class _OnGpu:
    """Labels that are whole numbers, and stay on their GPU."""

    values: GpuArray
    distinct: NDArray[Any]

    @property
    def columns(self) -> int:
        return self.values.shape[1] if self.values.ndim == 2 else 1


Labels = NDArray[Any] | _OnGpu


def _on_gpu(y: Any) -> _OnGpu | None:
    """Returns None for labels that the host must encode, or report an error for."""
    if is_cudf(y):
        columns = [y] if y.ndim == 1 else [series for _, series in y.items()]
        if len(y) == 0 or not columns or not all(map(holds_numbers, columns)):
            return None
        arrays = [gpu_array(series, "y") for series in columns]
        values = arrays[0] if len(arrays) == 1 else GpuArray.join_columns(arrays, [])
    elif is_on_gpu(y):
        values = gpu_array(y, "y")
    else:
        return None
    if values.ndim not in (1, 2) or not (found := values.distinct_whole_numbers(_WIDEST_ON_GPU)):
        return None
    return _OnGpu(values, np.array(found).astype(values.dtype.replace("bfloat16", "float32")))


def label_array(y: Any) -> Labels:
    """Converts y. On the host the result is flat, unless each row has several labels."""
    if (on_gpu := _on_gpu(y)) is not None:
        return on_gpu
    y = collected(copied_to_host(y, "y"))
    array = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if array.ndim not in (1, 2):
        raise ValueError(f"y must have a label or a row of labels for each row, not {array.shape}")
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _summarise(y: Labels) -> _Summary:
    if isinstance(y, _OnGpu):
        return _Summary(list(y.distinct[: _core.MAX_CLASSES + 1]), y.distinct.dtype, y.columns)
    # Objects may not be comparable, and sorting them all would be slow.
    labels = list(dict.fromkeys(y.flat) if y.dtype.kind == "O" else np.unique(y))
    return _Summary(labels[: _core.MAX_CLASSES + 1], y.dtype, y.shape[1] if y.ndim == 2 else 1)


def distinct_labels(y: Any) -> NDArray[Any]:
    """Returns a short stand-in for `y`, with the same distinct labels, dtype and columns."""
    summary = _summarise(label_array(y))
    labels = np.fromiter(summary.labels, summary.dtype, len(summary.labels))
    return labels if summary.columns == 1 else labels[:, np.newaxis].repeat(summary.columns, axis=1)


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)


def _is_number(label: Any) -> bool:
    return isinstance(label, numbers.Real | np.bool_)


def _check(label: Any) -> None:
    if _is_missing(label):
        raise ValueError("y contains NaN or another missing label; drop those rows")
    if isinstance(label, complex | np.complexfloating):
        raise ValueError("Complex data not supported: y must hold classes")
    if _is_number(label) and not float(label).is_integer():
        raise ValueError(
            f"Unknown label type: y holds {label}, so it is continuous or has an infinity; use "
            "XGBRegressor, or give the classes as text or whole numbers"
        )


def _merge(parts: Sequence[_Summary]) -> NDArray[Any]:
    labels = [label for part in parts for label in part.labels]
    for label in labels:
        _check(label)
    try:
        ordered = sorted(set(labels))
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(f"y mixes labels of the types {kinds}; convert them to one") from None
    if len(ordered) > _core.MAX_CLASSES:
        raise ValueError(f"y has more than {_core.MAX_CLASSES} classes; is XGBRegressor meant?")
    if not ordered:
        return np.arange(0)
    dtype = np.result_type(*(part.dtype for part in parts if part.labels))
    if dtype.kind == "O" and all(map(_is_number, ordered)):
        return np.array([int(label) for label in ordered])
    return np.fromiter(ordered, dtype) if dtype.kind == "O" else np.array(ordered, dtype)


def _are_among(labels: NDArray[Any], classes: Any) -> bool:
    return set(labels.tolist()) <= set(np.asarray(classes).tolist())


def _are_codes(classes: NDArray[Any], count: int) -> bool:
    return classes.dtype.kind in "biuf" and _are_among(classes, range(count))


def _choose(found: NDArray[Any], known: NDArray[Any] | None, least: int) -> NDArray[Any]:
    if known is not None:
        # XGBoost's models store only the number of classes, not their names.
        unnamed = _are_codes(known, len(known)) and len(found) == len(known)
        return found if unnamed and not _are_codes(found, len(known)) else known
    if _are_codes(found, max(len(found), least)):
        return np.arange(max(len(found), least))
    if len(found) == 1:
        raise ValueError(f"y has only one class, {found.tolist()[0]!r}; a classifier needs two")
    return found


def agree_on_classes(
    sets: Sequence[Labels], known: NDArray[Any] | None, num_class: int
) -> NDArray[Any]:
    """Returns the sorted training labels of all workers, or `known` when a model is continued.

    Collective, and raises on all ranks together.
    """
    mine = [_summarise(y) for y in sets]
    workers = _gather_objects(mine)
    if any(len(worker) != len(mine) for worker in workers):
        raise ValueError("every worker must give eval_set as many pairs, even if they have no rows")
    found = [_merge(parts) for parts in zip(*workers, strict=True)]
    if any(worker[0].columns > 1 for worker in workers):
        if not all(_are_codes(labels, 2) for labels in found):
            raise ValueError("a y of several columns must hold only 0 and 1, for no and yes")
        return np.arange(2)
    classes = _choose(found[0], known, max(num_class, 2))
    for index, labels in enumerate(found):
        if unknown := labels[np.isnan(_positions(labels, classes))].tolist():
            raise ValueError(
                f"{f'eval_set[{index - 1}]' if index else 'y'} has the label {unknown[0]!r}, which "
                f"is not among the model's classes {np.array2string(classes, threshold=20)}; "
                "drop those rows, or train a new model on rows of every class"
            )
    return classes


def encode(y: Labels, classes: NDArray[Any]) -> NDArray[np.float32] | GpuArray:
    """Replaces each label with its index in `classes`, which must contain them all."""
    if not isinstance(y, _OnGpu):
        return _encode_on_host(y, classes)
    keys = y.distinct.astype(np.float32).tolist()
    codes = _encode_on_host(y.distinct, classes).tolist()
    if keys == codes:
        return y.values
    return GpuArray.join_columns([y.values], [(place, keys, codes) for place in range(y.columns)])


def _positions(distinct: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.float32]:
    """Returns each label's index in `classes`, or NaN. Labels match as categories do."""
    exact = {label: code for code, label in enumerate(classes)}
    places: list[int | None] = [exact.get(label) for label in distinct]
    if None in places:
        near = _core.match_classes(
            [_text(label) for label in distinct],
            category_type(distinct),
            [_text(label) for label in classes],
            classes.dtype.kind in "iuf",
        )
        places = [a if a is not None else b for a, b in zip(places, near, strict=True)]
    return np.array(places, np.float32)


def _encode_on_host(y: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.float32]:
    if y.size == 0:
        return np.zeros(y.shape, np.float32)
    if {y.dtype.kind, classes.dtype.kind} <= set("biuf"):
        order = np.argsort(classes)
        return order[np.searchsorted(classes, y, sorter=order)].astype(np.float32)
    if y.dtype.kind != "O":
        distinct = np.unique(y)
        return _positions(distinct, classes)[np.searchsorted(distinct, y)]
    distinct = np.fromiter(dict.fromkeys(y.flat), object)
    codes = dict(zip(distinct, _positions(distinct, classes).tolist(), strict=True))
    return np.fromiter((codes[label] for label in y.flat), np.float32).reshape(y.shape)


def spelt_as(y: Any, classes: NDArray[Any]) -> Any:
    """Respells text labels to match `classes`, say without padding. Others are unchanged."""
    labels = label_array(y)
    if isinstance(labels, _OnGpu) or {labels.dtype.kind, classes.dtype.kind} <= set("biuf"):
        return y
    codes = _encode_on_host(labels, classes)
    known = ~np.isnan(codes)
    if known.all():
        return classes[codes.astype(np.intp)]
    spelt = labels.astype(object)
    spelt[known] = classes[codes[known].astype(np.intp)]
    return spelt


def _text(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def class_attributes(classes: NDArray[Any]) -> dict[str, str]:
    """Returns attributes that name the classes. 0, 1, 2... need none, so the model is `train`'s."""
    if _are_codes(classes, len(classes)):
        return {}
    whole = classes.dtype.kind in "iuf"
    names = [str(int(label)) if whole else _text(label) for label in classes]
    attributes = {_NAMES_ATTRIBUTE: json.dumps(names, separators=(",", ":"), ensure_ascii=False)}
    if whole or classes.dtype.kind == "M":
        attributes[_TYPE_ATTRIBUTE] = "int" if whole else classes.dtype.name
    return attributes


def read_classes(booster: Booster, count: int) -> NDArray[Any]:
    """Returns the model's class names, or the integers below `count` if it has none."""
    text, kind = booster.attr(_NAMES_ATTRIBUTE), booster.attr(_TYPE_ATTRIBUTE)
    if text is None:
        return np.arange(count)
    names = json.loads(text)
    if kind == "int":
        return np.array([int(name) for name in names])
    return np.array(names, dtype=kind if kind and kind.startswith("datetime64") else object)

"""Checks the arguments of `fit` and `predict`, with the errors that scikit-learn expects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import InputError
from .._training._outputs import OutputOptions
from ..booster import Booster
from ..callback import TrainingCallback
from ..matrix import DMatrix


@dataclass(eq=False)
class FitSet:
    """The rows to train on, or one entry of `eval_set`."""

    X: Any
    y: Any
    weight: Any = None
    base_margin: Any = None
    group: Any = None
    qid: Any = None

    def is_same(self, other: "FitSet") -> bool:
        return all(value is getattr(other, name) for name, value in vars(self).items())


@dataclass
class Fitting:
    """The arguments of one `fit`, which each kind of estimator adjusts before training."""

    sets: list[FitSet]  # training set first; that same object again if it is in eval_set
    params: dict[str, Any]
    start: Booster | None
    callbacks: list[TrainingCallback]
    verbose: Any
    outputs: OutputOptions
    classes: NDArray[Any] | None = None  # only for a classifier


_EVAL_ARGUMENTS = {
    "weight": "sample_weight_eval_set",
    "base_margin": "base_margin_eval_set",
    "group": "eval_group",
    "qid": "eval_qid",
}


def validation_sets(eval_set: Sequence[Any] | None, **lists: Sequence[Any] | None) -> list[FitSet]:
    """Pairs `eval_set` with `lists`, whose keywords are FitSet's fields, entry by entry."""
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("eval_set must be a list of pairs, such as [(X_valid, y_valid)]")
    sets = [FitSet(*pair) for pair in pairs]
    for field, values in lists.items():
        if values is None:
            continue
        if len(values) != len(sets):
            raise ValueError(
                f"{_EVAL_ARGUMENTS[field]} has {len(values)} entries and eval_set has {len(sets)}; "
                "give one for each pair in eval_set"
            )
        for rows, value in zip(sets, values, strict=True):
            setattr(rows, field, value)
    return sets


def collected(data: Any) -> Any:
    """Collects a lazy Polars frame and converts array-likes to NumPy. Other data is unchanged."""
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        return data.collect()
    if isinstance(data, list | tuple) or (
        hasattr(data, "__array__") and not hasattr(data, "shape")
    ):
        return np.asarray(data)
    return data


def checked_features(X: Any) -> Any:
    if not hasattr(X, "__arrow_c_stream__") and not hasattr(X, "__arrow_c_array__"):
        X = collected(X)
    if isinstance(X, np.ndarray):
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported: X must hold real numbers")
        if X.ndim != 2:
            raise ValueError(
                f"X must have rows and columns, but its shape is {X.shape}. Reshape your data: "
                "X.reshape(-1, 1) is one feature, and X.reshape(1, -1) is one row"
            )
    return X


def check_a_label_for_each_row(X: Any, y: Any) -> None:
    """Rejects surplus labels, which a `DMatrix` could mistake for several targets."""
    rows: Sequence[int] = getattr(X, "shape", ())
    labels: Sequence[int] = getattr(y, "shape", ())
    if rows and labels and labels[0] > rows[0]:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {rows[0]} and {labels[0]}; give y a "
            "label, or a row of labels, for each row of X"
        )


def check_something_to_learn(data: DMatrix) -> None:
    """Rejects data with no features or no weight. Not for a job, where a shard may be empty."""
    if data.num_col() == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({data.num_row()}, 0)) while a minimum of 1 is required."
        )
    if data._table.all_weights_are_zero():
        raise ValueError("every sample_weight is zero; give some rows a weight")

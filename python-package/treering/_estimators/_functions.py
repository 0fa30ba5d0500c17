"""Turns objectives and metrics of the form `f(y_true, y_pred)` into those that `train` takes."""

import inspect
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays._gpu import copied_to_host
from ..matrix import DMatrix

Function = Callable[..., Any]


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


def call_with_rows(function: Function, predictions: Any, data: DMatrix) -> Any:
    weights = data.get_weight()
    if len(weights) == 0:
        return function(data.get_label(), predictions)
    parameters = inspect.signature(function).parameters.values()
    if not any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters):
        raise ValueError(
            f"the rows have weights, but {_name_of(function)} has no `sample_weight` parameter; "
            "add one"
        )
    return function(data.get_label(), predictions, sample_weight=weights)


def _call_with_queries(metric: Function, predictions: Any, data: DMatrix) -> float:
    """Returns the metric's weighted mean over queries. A query with a single row scores 1."""
    labels, weights = data.get_label(), data.get_weight()
    starts = data.get_uint_info("group_ptr")
    scores = [
        metric(labels[begin:end], predictions[begin:end]) if end - begin > 1 else 1.0
        for begin, end in pairwise(starts)
    ]
    if weights.size == len(labels):
        weights = weights[starts[:-1]]
    return float(np.average(scores, weights=weights if weights.size else None))


def score_on_host(metric: Function, y: Any, predictions: Any, weights: Any) -> float:
    """Calls a scikit-learn metric, after copying any GPU arrays to the host."""
    y, predictions = copied_to_host(y, "y"), copied_to_host(predictions, "predictions")
    return float(metric(y, predictions, sample_weight=copied_to_host(weights, "sample_weight")))


def _listed(eval_metric: Any) -> list[Any]:
    if eval_metric is None:
        return []
    metrics = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]
    if not all(isinstance(metric, str) or callable(metric) for metric in metrics):
        raise TypeError(
            f"eval_metric must be a name, a function or a list of those, not {eval_metric!r}"
        )
    return metrics


def metric_names(eval_metric: Any) -> list[str]:
    """Returns the names of the built-in metrics in an estimator's `eval_metric`."""
    return [metric for metric in _listed(eval_metric) if isinstance(metric, str)]


def _is_score_of_sklearn(function: Any) -> bool:
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    name = _name_of(function)
    return module.startswith("sklearn.metrics") and name.endswith(("_score", "_corrcoef"))


def rising_functions(eval_metric: Any) -> dict[str, bool]:
    """Maps the name of each function in `eval_metric` to whether higher is known to be better."""
    return {_name_of(f): _is_score_of_sklearn(f) for f in _listed(eval_metric) if callable(f)}


def metric_for_train(eval_metric: Any, by_query: bool) -> Function | None:
    """Combines the functions in an estimator's `eval_metric` into one metric for `train`."""
    metrics = [metric for metric in _listed(eval_metric) if callable(metric)]
    names = [_name_of(metric) for metric in metrics]
    if len(set(names)) < len(names):
        raise ValueError(f"the functions in eval_metric need different names, but are {names}")
    call = _call_with_queries if by_query else call_with_rows

    def evaluate(predictions: Any, data: DMatrix) -> list[tuple[str, float]]:
        return [(_name_of(metric), float(call(metric, predictions, data))) for metric in metrics]

    return evaluate if metrics else None

"""A Booster's predictions, in the shapes that XGBoost gives them."""

import operator
from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import as_kind_of
from .._core import GpuArray, InputError, PredictionKind


def kind_of(margin: bool, leaf: bool, contributions: bool, interactions: bool) -> PredictionKind:
    """Returns the kind of prediction that the flags ask for, and refuses more than one."""
    asked = {
        PredictionKind.MARGIN: margin,
        PredictionKind.LEAF: leaf,
        PredictionKind.CONTRIBUTIONS: contributions,
        PredictionKind.INTERACTIONS: interactions,
    }
    kinds = [kind for kind, wanted in asked.items() if wanted]
    if len(kinds) > 1:
        raise InputError(
            "give only one of output_margin, pred_leaf, pred_contribs and pred_interactions"
        )
    return kinds[0] if kinds else PredictionKind.VALUE


def rounds_of(model: _core.Model, iteration_range: Sequence[int] | None) -> range:
    """The rounds in `iteration_range`, where an end of 0 stands for the model's."""
    begin, end = (0, 0) if iteration_range is None else map(operator.index, iteration_range)
    if not 0 <= begin <= (end or model.rounds) <= model.rounds:
        raise InputError(
            f"iteration_range is ({begin}, {end}), but the model's rounds go from 0 to "
            f"{model.rounds}"
        )
    return range(begin, end or model.rounds)


def axes(
    width: int, model: _core.Model, kind: PredictionKind, rounds: int, strict: bool
) -> list[int]:
    """Returns XGBoost's shape for a row of `width` values. One output has an axis if `strict`."""
    if kind in (PredictionKind.CONTRIBUTIONS, PredictionKind.INTERACTIONS):
        outputs = [model.outputs] if strict or model.outputs > 1 else []
        size = width // model.outputs  # for the data's columns, which may be more than the model's
        return outputs + ([size] if kind == PredictionKind.CONTRIBUTIONS else [isqrt(size)] * 2)
    if kind == PredictionKind.LEAF and strict:
        parallel, left_over = divmod(width, max(rounds, 1) * model.outputs)
        if left_over:
            raise InputError(
                "strict_shape needs as many trees in each round; narrow iteration_range"
            )
        return [rounds, model.outputs, parallel]
    return [] if width == 1 and not strict else [width]


def beside(values: NDArray[np.float32] | GpuArray, data: Any, gpu: int | None) -> Any:
    """Predictions for `data`, which is on a GPU, as an array of its library on that GPU.

    They come from the host only under device=cpu, or if there are no rows. Without rows, `gpu` is
    None.
    """
    if not isinstance(values, GpuArray):
        if gpu is None:
            gpu = int(data.__dlpack_device__()[1]) if hasattr(data, "__dlpack_device__") else 0
        values = GpuArray.from_host(values, gpu)
    return as_kind_of(values, data)

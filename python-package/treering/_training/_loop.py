"""Training with callbacks around each round, for `train` and `cv`."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._booster._arguments import Metric, Objective
from ..booster import Booster
from ..callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from ._outputs import OutputOptions, Outputs
from ._packed_model import PackedModel
from ._run import Fold, Run, Score, Watcher


class Callbacks(Watcher):
    def __init__(
        self, callbacks: Sequence[TrainingCallback], model: Any, outputs: Outputs | None = None
    ) -> None:
        if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
            raise TypeError("every callback must be a treering.callback.TrainingCallback")
        self.history: EvalsLog = {}
        self.model = model
        self._callbacks = list(dict.fromkeys(callbacks))
        self.outputs = outputs or Outputs(OutputOptions())
        self.may_stop_early = any(isinstance(each, EarlyStopping) for each in callbacks)
        self._epoch = 0

    def call(self, method: str) -> None:
        kind = type(self.model) if isinstance(self.model, PackedModel) else Booster
        for callback in self._callbacks:
            self.model = getattr(callback, method)(self.model)
            if not isinstance(self.model, kind):
                raise TypeError(f"{type(callback).__name__}.{method} must return the model")

    def before_round(self) -> bool:
        return any(
            each.before_iteration(self.model, self._epoch, self.history) for each in self._callbacks
        )

    def after_round(self, scores: list[list[Score]], is_stored: bool) -> bool:
        for by_fold in zip(*scores, strict=True):
            name, metric, value = by_fold[0]
            entry: Any = value
            if isinstance(self.model, PackedModel):
                values = np.array([score[2] for score in by_fold])
                entry = float(values.mean()), float(values.std())
            self.history.setdefault(name, {}).setdefault(metric, []).append(entry)
        epoch = self._epoch
        self._epoch += 1
        is_quiet = self.outputs.is_from_earlier_run(epoch, is_stored)
        return any(
            each.after_iteration(self.model, epoch, self.history)
            for each in self._callbacks
            if not (is_quiet and isinstance(each, EvaluationMonitor))
        )

    def recorded(self, run: _core.RunRecord) -> None:
        self.outputs.recorded(run)


def run_rounds(
    folds: Sequence[Fold],
    rounds: int,
    callbacks: Callbacks,
    obj: Objective | None,
    metric: Metric | None,
) -> None:
    if not 0 <= operator.index(rounds) < 2**31:
        raise ValueError(f"num_boost_round is {rounds}, but must be 0 or more")
    outputs = callbacks.outputs
    run = Run(folds, obj is not None, metric is not None, **outputs.driver_options())
    has_bar = outputs.has_bar(run.native.is_silent)
    with contextlib.closing(run), outputs.showing(has_bar) as draw:
        bar = _core.ProgressDisplay(callbacks.may_stop_early, draw) if has_bar else None
        run.advance(folds, operator.index(rounds), callbacks, obj, metric, bar)
    callbacks.call("after_training")

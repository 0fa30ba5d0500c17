"""Training with callbacks around each round, for `train` and `cv`."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from ..booster import Booster
from ..callback import EvalsLog, TrainingCallback
from ._journal import Journal
from ._packed_model import PackedModel
from ._run import Fold, Metric, Objective, Run, Score, Watcher


class Callbacks(Watcher):
    def __init__(self, callbacks: Sequence[TrainingCallback], model: Any) -> None:
        if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
            raise TypeError("every callback must be a treering.callback.TrainingCallback")
        self.history: EvalsLog = {}
        self.model = model
        self._callbacks = list(dict.fromkeys(callbacks))
        self._epoch = 0

    def store(self) -> _core.MemoryStore | None:
        return next((each.store for each in self._callbacks if isinstance(each, Journal)), None)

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

    def after_round(self, scores: list[list[Score]]) -> bool:
        for by_fold in zip(*scores, strict=True):
            name, metric, value = by_fold[0]
            entry: Any = value
            if isinstance(self.model, PackedModel):
                values = np.array([score[2] for score in by_fold])
                entry = float(values.mean()), float(values.std())
            self.history.setdefault(name, {}).setdefault(metric, []).append(entry)
        self._epoch += 1
        return any(
            each.after_iteration(self.model, self._epoch - 1, self.history)
            for each in self._callbacks
        )


def run_rounds(
    folds: Sequence[Fold],
    rounds: int,
    callbacks: Callbacks,
    obj: Objective | None,
    metric: Metric | None,
) -> None:
    if not 0 <= operator.index(rounds) < 2**31:
        raise ValueError(f"num_boost_round is {rounds}, but must be 0 or more")
    run = Run(folds, obj is not None, metric is not None, callbacks.store())
    run.advance(folds, operator.index(rounds), callbacks, obj, metric)
    del run
    callbacks.call("after_training")

"""The arguments of a training apart from its rows, for `train`, the estimators and Dask."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .._booster._arguments import Evals, Metric, Objective
from .._booster._parameters import Parameters
from ..booster import Booster
from ..callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from ..matrix import DMatrix
from ._loop import Fold, Loop
from ._outputs import Outputs

StartModel: TypeAlias = str | os.PathLike[str] | Booster | bytes | bytearray | None


def all_callbacks(
    callbacks: Sequence[TrainingCallback] | None,
    verbose_eval: bool | int | None,
    early_stopping_rounds: int | None,
    maximize: bool | None,
    show_stdv: bool = False,
) -> list[TrainingCallback]:
    """Returns the user's callbacks, followed by those that the other arguments stand for."""
    hooks = list(callbacks or [])
    if verbose_eval:
        hooks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        hooks.append(EarlyStopping(early_stopping_rounds, maximize=maximize))
    return hooks


def one_metric(feval: Metric | None, custom_metric: Metric | None) -> Metric | None:
    if feval is not None and custom_metric is not None:
        raise ValueError("give custom_metric or feval, but not both")
    return custom_metric or feval


@dataclass
class Plan:
    params: Parameters
    rounds: int
    start: StartModel
    objective: Objective | None
    metric: Metric | None
    callbacks: list[TrainingCallback]

    def train(
        self, dtrain: DMatrix, evals: Evals | None, outputs: Outputs
    ) -> tuple[Booster, EvalsLog]:
        booster = Booster(model_file=self.start)
        booster._set_training_params(self.params)
        booster.set_attr(best_iteration=None, best_score=None)
        loop = Loop(booster, self.callbacks, outputs)
        loop.run([Fold(loop.model, dtrain, evals)], self.rounds, self.objective, self.metric)
        return loop.model, loop.history

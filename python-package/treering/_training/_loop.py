"""Runs the native driver for `train` and `cv`, and calls the user's functions around each round."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core, _warnings, collective
from .._booster import _parameters
from .._booster._arguments import (
    Evals,
    Metric,
    Objective,
    check_training_matrix,
    checked_evals,
    native_metric,
    native_objective,
)
from ..booster import Booster
from ..callback import EarlyStopping, EvalsLog, EvaluationMonitor, TrainingCallback
from ..matrix import DMatrix
from ._outputs import Outputs
from ._packed_model import PackedModel


class Fold:
    """A booster, and the rows that it trains and is scored on."""

    def __init__(self, booster: Booster, dtrain: DMatrix, evals: Evals | None) -> None:
        check_training_matrix(dtrain)
        self.booster = booster
        self.matrices = [dtrain]
        self._scored: dict[str, int] = {}  # maps each name in `evals` to an index into `matrices`
        self._names = ["train"]
        for matrix, name in checked_evals(evals, DMatrix):
            if name in self._scored:
                raise ValueError(f"two sets in evals are called {name!r}; give each its own name")
            if matrix is not dtrain:
                self.matrices.append(matrix)
                self._names.append(name)
            elif 0 not in self._scored.values():
                self._names[0] = name  # the report and the bar use the caller's name too
            self._scored[name] = 0 if matrix is dtrain else len(self.matrices) - 1
        self._versions = [matrix._version for matrix in self.matrices]
        self._parameters = self._present_parameters()

    def _present_parameters(self) -> _parameters.Texts:
        dtrain = self.matrices[0]
        defaults = _parameters.defaults(dtrain._max_bin)
        return self.booster._learner.training_params(dtrain._table, defaults)

    def native(self, custom_objective: bool, custom_metric: bool) -> _core.Fold:
        return _core.Fold(
            self.booster._learner,
            self._parameters,
            [(name, rows._table) for name, rows in zip(self._names, self.matrices, strict=True)],
            0 in self._scored.values(),
            custom_objective,
            custom_metric,
        )

    def named(self, scores: list[tuple[int, str, float]]) -> list[tuple[str, str, float]]:
        """Replaces the sets' indices with their names, and puts them in the order of `evals`."""
        return [
            (name, metric, value)
            for name, scored in self._scored.items()
            for index, metric, value in scores
            if index == scored
        ]

    def pass_on_changes(self, driver: _core.Driver, index: int) -> None:
        """Gives the driver the parameters that callbacks have set, and refuses changed rows."""
        if [matrix._version for matrix in self.matrices] != self._versions:
            raise ValueError(
                "a DMatrix was changed during training, which would not see the change; "
                "change it between calls of Booster.update instead"
            )
        if (parameters := self._present_parameters()) != self._parameters:
            driver.set_params(index, parameters)
            self._parameters = parameters


class Loop:
    """One training of `model`, which is a Booster or the folds of `cv`.

    The constructor calls the callbacks' `before_training`, which may replace `model`. The native
    driver calls the methods that follow `run` by name.
    """

    def __init__(self, model: Any, callbacks: Sequence[TrainingCallback], outputs: Outputs) -> None:
        if not all(isinstance(callback, TrainingCallback) for callback in callbacks):
            raise TypeError("every callback must be a treering.callback.TrainingCallback")
        self.model = model
        self.history: EvalsLog = {}
        self._callbacks = list(dict.fromkeys(callbacks))
        self._outputs = outputs
        self._epoch = 0
        self._pass_model_through("before_training")

    def _pass_model_through(self, method: str) -> None:
        kind = type(self.model) if isinstance(self.model, PackedModel) else Booster
        for callback in self._callbacks:
            self.model = getattr(callback, method)(self.model)
            if not isinstance(self.model, kind):
                raise TypeError(f"{type(callback).__name__}.{method} must return the model")

    def run(
        self, folds: Sequence[Fold], rounds: int, objective: Objective | None, metric: Metric | None
    ) -> None:
        if not 0 <= (rounds := operator.index(rounds)) < 2**31:
            raise ValueError(f"num_boost_round is {rounds}, but must be 0 or more")
        self._folds, self._objective, self._metric = folds, objective, metric
        learners = [fold.booster._learner for fold in folds]
        may_stop_early = any(isinstance(each, EarlyStopping) for each in self._callbacks)
        self._driver = _core.Driver(
            [fold.native(objective is not None, metric is not None) for fold in folds],
            **self._outputs.driver_options(),
        )
        try:
            has_bar = self._outputs.has_bar(self._driver.is_silent)
            with self._outputs.showing(has_bar) as draw:
                bar = _core.ProgressDisplay(may_stop_early, draw) if has_bar else None
                self._driver.advance(collective._communicator(), rounds, learners, self, bar)
        finally:
            # This frees the rows and unlocks the checkpoints, even if a traceback keeps `self`.
            del self._driver
        self._pass_model_through("after_training")

    def may_miss_rounds(self) -> bool:
        """Returns True if the code that runs between rounds does the same on every worker."""
        is_ours = (type(each).__module__ == TrainingCallback.__module__ for each in self._callbacks)
        return self._metric is None and all(is_ours)

    def before_round(self) -> bool:
        """Returns True to stop."""
        stop = any(
            each.before_iteration(self.model, self._epoch, self.history) for each in self._callbacks
        )
        for index, fold in enumerate(self._folds):
            fold.pass_on_changes(self._driver, index)
        return stop

    def after_round(self, scores: list[list[tuple[int, str, float]]], is_stored: bool) -> bool:
        """Takes each fold's scores as (set, metric, value), and returns True to stop."""
        named = (fold.named(of_fold) for fold, of_fold in zip(self._folds, scores, strict=True))
        for by_fold in zip(*named, strict=True):
            name, metric, value = by_fold[0]
            entry: Any = value
            if isinstance(self.model, PackedModel):
                values = np.array([score[2] for score in by_fold])
                entry = float(values.mean()), float(values.std())
            self.history.setdefault(name, {}).setdefault(metric, []).append(entry)
        epoch = self._epoch
        self._epoch += 1
        is_quiet = self._outputs.is_from_earlier_run(epoch, is_stored)
        return any(
            each.after_iteration(self.model, epoch, self.history)
            for each in self._callbacks
            if not (is_quiet and isinstance(each, EvaluationMonitor))
        )

    def recorded(self, run: _core.RunRecord) -> None:
        self._outputs.recorded(run)

    def objective_of(self, fold: int) -> Callable[..., Any]:
        assert self._objective is not None
        return native_objective(self._objective, self._folds[fold].matrices[0])

    def metric_of(self, fold: int) -> Callable[..., Any]:
        assert self._metric is not None
        return native_metric(self._metric, self._folds[fold].matrices)

    def warn(self, text: str) -> bool:
        """Returns False to leave the warning to the job's tracker, which shows it once."""
        if collective.get_world_size() > 1 and not self._outputs.is_supervised:
            return False
        _warnings.warn(text)
        return True

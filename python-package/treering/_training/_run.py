"""Drives the native training, and stands between it and the user's functions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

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
from ..matrix import DMatrix

Score: TypeAlias = tuple[str, str, float]
"""A set's name, a metric's name, and the value."""


class Fold:
    """A booster, and the rows that it trains and is scored on."""

    def __init__(self, booster: Booster, dtrain: DMatrix, evals: Evals | None = None) -> None:
        check_training_matrix(dtrain)
        self.booster = booster
        self.matrices = [dtrain]
        self.names = ["train"]
        self.scored: list[tuple[str, int]] = []
        for matrix, name in checked_evals(evals, DMatrix):
            if any(name == known for known, _ in self.scored):
                raise ValueError(f"two sets in evals are called {name!r}; give each its own name")
            if matrix is not dtrain:
                self.matrices.append(matrix)
                self.names.append(name)
            elif not any(index == 0 for _, index in self.scored):
                self.names[0] = name  # the report and the bar use the caller's name too
            self.scored.append((name, 0 if matrix is dtrain else len(self.names) - 1))

    def versions(self) -> list[int]:
        return [matrix._version for matrix in self.matrices]

    def parameters(self) -> list[tuple[str, str]]:
        dtrain = self.matrices[0]
        defaults = _parameters.defaults(dtrain._max_bin)
        return self.booster._learner.training_params(dtrain._table, defaults)

    def native(self, custom_objective: bool, custom_metric: bool) -> _core.Fold:
        sets = [
            (name, matrix._table) for name, matrix in zip(self.names, self.matrices, strict=True)
        ]
        scores_training_set = any(index == 0 for _, index in self.scored)
        return _core.Fold(
            self.booster._learner,
            self.parameters(),
            sets,
            scores_training_set,
            custom_objective,
            custom_metric,
        )


class Watcher:
    """What happens around each round. Both return True to stop."""

    def before_round(self) -> bool:
        return False

    def after_round(self, scores: list[list[Score]], is_stored: bool) -> bool:
        """Gets each fold's scores, and whether an earlier job trained the round."""
        return False

    def recorded(self, run: _core.RunRecord) -> None:
        """Called on rank 0 at the end, if there is a report or a trace."""


class Run:
    """Keeps the binned rows and the margins from one `advance` to the next."""

    def __init__(
        self,
        folds: Sequence[Fold],
        custom_objective: bool,
        custom_metric: bool,
        **options: Any,
    ) -> None:
        self.parameters = [fold.parameters() for fold in folds]
        self.is_supervised = "store" in options
        self.native = _core.Driver(
            [fold.native(custom_objective, custom_metric) for fold in folds], **options
        )

    def close(self) -> None:
        """Frees the rows and unlocks the checkpoints, even if a traceback keeps this object."""
        del self.native

    def set_params(self, folds: Sequence[Fold]) -> None:
        for index, fold in enumerate(folds):
            parameters = fold.parameters()
            if parameters != self.parameters[index]:
                self.native.set_params(index, parameters)
                self.parameters[index] = parameters

    def advance(
        self,
        folds: Sequence[Fold],
        rounds: int,
        watcher: Watcher,
        objective: Objective | None = None,
        metric: Metric | None = None,
        bar: _core.ProgressDisplay | None = None,
    ) -> None:
        self.set_params(folds)
        models = [fold.booster._learner for fold in folds]
        observer = _Observer(self, folds, watcher, objective, metric)
        self.native.advance(collective._communicator(), rounds, models, observer, bar)


class _Observer:
    """The native code calls its methods by name."""

    def __init__(
        self,
        run: Run,
        folds: Sequence[Fold],
        watcher: Watcher,
        objective: Objective | None,
        metric: Metric | None,
    ) -> None:
        self._run, self._folds, self._watcher = run, folds, watcher
        self._objective, self._metric = objective, metric
        self._versions = [fold.versions() for fold in folds]

    def before_round(self) -> bool:
        stop = self._watcher.before_round()
        if [fold.versions() for fold in self._folds] != self._versions:
            raise ValueError(
                "a DMatrix was changed during training, which would not see the change; "
                "change it between calls of Booster.update instead"
            )
        self._run.set_params(self._folds)
        return stop

    def after_round(self, scores: list[list[tuple[int, str, float]]], is_stored: bool) -> bool:
        return self._watcher.after_round(
            [
                [
                    (name, metric, value)
                    for name, index in fold.scored
                    for own, metric, value in of_fold
                    if own == index
                ]
                for fold, of_fold in zip(self._folds, scores, strict=True)
            ],
            is_stored,
        )

    def recorded(self, run: _core.RunRecord) -> None:
        self._watcher.recorded(run)

    def objective_of(self, fold: int) -> Callable[..., Any]:
        assert self._objective is not None
        return native_objective(self._objective, self._folds[fold].matrices[0])

    def metric_of(self, fold: int) -> Callable[..., Any]:
        assert self._metric is not None
        return native_metric(self._metric, self._folds[fold].matrices)

    def warn(self, text: str) -> bool:
        """Returns False to leave the warning to the job's tracker, which shows it once."""
        if collective.get_world_size() > 1 and not self._run.is_supervised:
            return False
        _warnings.warn(text)
        return True

"""Hooks that `train` and `cv` call around each round.

Inside a job they run on every rank, with the same scores, and a restarted worker runs them again
over the rounds that it missed. So they must make no collective call.
"""

import math
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _core, _membership, collective
from ._data._local_path import is_url, path_or_url
from .config import get_config

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

EvalsLog: TypeAlias = dict[str, dict[str, list[Any]]]
"""Set, metric, then a score for each round: a float, or (mean, deviation) in `cv`."""


def _at_least(lowest: int, name: str, value: float) -> None:
    if not value >= lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value!r}")


def _is_cv(model: Any) -> bool:
    return hasattr(model, "cvfolds")


def _last_round(model: Any) -> int:
    """Callbacks must not count from the model that `before_training` saw.

    A replacement worker may have loaded a later one than the job started from. Its model is then
    taken back to the job's start, before the first round.
    """
    return int(model.num_boosted_rounds()) - 1


class TrainingCallback:
    """The base of all callbacks. Override any of its methods.

    `model` is the Booster; in `cv` it stands for all folds, whose boosters are
    `model.cvfolds[i].bst`. `epoch` counts from 0 in each training, also in a continued one.
    """

    EvalsLog: TypeAlias = EvalsLog

    def before_training(self, model: Any) -> Any:
        """Returns the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Returns the model that the caller gets."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns True to stop before this round."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns True to stop after this round, whose scores are the last in `evals_log`."""
        return False


class LearningRateScheduler(TrainingCallback):
    """Sets the learning rate after each round, from a function of the epoch or from a sequence.

    As in XGBoost, the first round has the parameters' rate, and the rate for epoch `i` takes effect
    in round `i + 1`.
    """

    _loaded_rounds = 0

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and np.ndim(learning_rates) != 1:
            raise TypeError(
                "learning_rates must be a function of the epoch or a sequence of numbers, not "
                + type(learning_rates).__name__
            )
        self._rates = learning_rates

    def learning_rates(self, epoch: int) -> float:
        """The rate that is set after `epoch`."""
        if callable(self._rates):
            return self._rates(epoch)
        if epoch >= len(self._rates):
            raise IndexError(
                f"learning_rates has {len(self._rates)} rates, but training has reached round "
                f"{epoch + 1}; give one for each round"
            )
        return self._rates[epoch]

    def before_training(self, model: Any) -> Any:
        self._loaded_rounds = model.num_boosted_rounds()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        try:
            model.set_param("learning_rate", self.learning_rates(epoch))
        except IndexError:
            # A replacement that was taken back to the job's start may have rates only for the
            # rounds after the model that it loaded. It then gets its peers' rates.
            if _last_round(model) - epoch >= self._loaded_rounds:
                raise
        return False


def _named_or_last(entries: Mapping[str, Any], name: str | None, kind: str) -> str:
    if not name:
        return next(reversed(list(entries)))
    if name not in entries:
        raise ValueError(f"there is no {kind} named {name!r} to stop on; there are {list(entries)}")
    return name


class EarlyStopping(TrainingCallback):
    """Stops when a score has not improved for `rounds` rounds.

    The model gets `best_iteration`, which counts the rounds that it had before, and `best_score`.
    One object can serve many trainings, one after the other.

    Args:
        rounds: How many rounds to wait for an improvement.
        metric_name: The metric to watch; by default the last.
        data_name: The set to watch; by default the last.
        maximize: Whether higher is better. By default it is so for scikit-learn's scores in an
            estimator's `eval_metric`, for interval-regression-accuracy, and for names that begin
            with auc, map, ndcg or pre, unless they begin with mape or pred or end in error or loss.
        save_best: Drop the rounds after the best one from the returned model. Not for `cv`.
        min_delta: A score must beat the best by more than this.
    """

    _rising_functions: frozenset[str] = frozenset()  # an estimator's `fit` sets their names

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        _at_least(0, "rounds", rounds)
        _at_least(0, "min_delta", min_delta)
        self.rounds = rounds
        self.metric_name = metric_name
        self.data = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta
        self._start_afresh(0)

    def _start_afresh(self, starting_round: int) -> None:
        self.starting_round = starting_round
        self.current_rounds = 0  # since the last improvement
        self.stopping_history: EvalsLog = {}  # every watched score
        self.best_scores: EvalsLog = {}  # those that were improvements
        self._rule: _core.EarlyStopping | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rule": None}  # it is native, and each training makes its own

    def _rule_for(self, metric: str) -> _core.EarlyStopping:
        if self._rule is None:
            maximize = self.maximize
            if maximize is None:
                maximize = metric in self._rising_functions or _core.is_maximised(metric)
            patience = math.ceil(min(self.rounds, sys.maxsize))
            self._rule = _core.EarlyStopping(patience, bool(maximize), float(self.min_delta))
        return self._rule

    def before_training(self, model: Any) -> Any:
        if self.save_best and _is_cv(model):
            raise ValueError("save_best makes no sense in cv, which returns no model; leave it out")
        self._start_afresh(model.num_boosted_rounds())
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log:
            raise ValueError(
                "early stopping needs at least 1 validation dataset; pass evals to train, or "
                "eval_set to fit"
            )
        data = _named_or_last(evals_log, self.data, "dataset")
        metric = _named_or_last(evals_log[data], self.metric_name, "metric")
        entry = evals_log[data][metric][-1]
        score = float(entry[0] if isinstance(entry, tuple) else entry)
        self.stopping_history.setdefault(data, {}).setdefault(metric, []).append(entry)
        rule = self._rule_for(metric)
        if rule.add(_last_round(model), score):
            self.best_scores.setdefault(data, {}).setdefault(metric, []).append(entry)
            for booster in [fold.bst for fold in model.cvfolds] if _is_cv(model) else [model]:
                rule.mark(booster._learner)
        self.current_rounds = rule.rounds_since_best
        return rule.should_stop

    def after_training(self, model: Any) -> Any:
        if self._rule is None or self._rule.best is None:
            return model
        iteration, score = self._rule.best
        if math.isnan(score) and get_config()["verbosity"] > 0:
            warnings.warn(
                "early stopping saw only NaN scores, so best_iteration means nothing; check that "
                "the metric is defined on the validation set",
                stacklevel=2,
            )
        if self.save_best:
            model = model[: iteration + 1]
            self._rule.mark(model._learner)
        return model


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round, and of the last.

    Args:
        rank: The worker that calls `logger`.
        period: Rounds between lines.
        show_stdv: Add the deviation over the folds of `cv`.
        logger: Takes each line, with its line end. By default a line goes to standard output, or
            to the job's tracker, once however often workers restart.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] | None = None,
    ) -> None:
        _at_least(1, "period", period)
        self.printer_rank = rank
        self.period = period
        self.show_stdv = show_stdv
        self._logger = logger
        self._unprinted: tuple[str, int] | None = None  # a line, and the model's round

    def _format(self, score: Any) -> str:
        if not isinstance(score, tuple):
            return f"{score:.5f}"
        return f"{score[0]:.5f}+{score[1]:.5f}" if self.show_stdv else f"{score[0]:.5f}"

    def _print(self) -> None:
        if self._unprinted is None:
            return
        (line, round_number), self._unprinted = self._unprinted, None
        if self._logger is None:
            collective._print_once(line, round_number)
        elif _membership.seat().rank == self.printer_rank:
            self._logger(line + "\n")

    def before_training(self, model: Any) -> Any:
        self._unprinted = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if evals_log:
            line = f"[{epoch}]" + "".join(
                f"\t{data}-{metric}:{self._format(scores[-1])}"
                for data, metrics in evals_log.items()
                for metric, scores in metrics.items()
            )
            self._unprinted = line, _last_round(model)
            if epoch % self.period == 0:
                self._print()
        return False

    def after_training(self, model: Any) -> Any:
        self._print()
        return model


class TrainingCheckPoint(TrainingCallback):
    """Saves the model after epochs `interval`, `2 * interval` and so on. Rank 0 writes.

    A file that cannot be written is a warning, and training goes on.

    Args:
        directory: A folder, which is made if it is missing, or the URL of one in an object store.
        name: Files are called `NAME_ROUND.ubj` or `NAME_ROUND.pkl`, where ROUND is the model's
            last, counted from 0.
        as_pickle: Pickle the Booster, which keeps its parameters too.
        interval: Rounds between files.
    """

    default_format = "ubj"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        _at_least(1, "interval", interval)
        self._directory = path_or_url(directory) or "."
        self._name = name
        self._as_pickle = as_pickle
        self._interval = interval

    def _prepare(self, name: str) -> bytes:
        """Returns the path of a file in the folder, and makes the folder if it is a local one."""
        if not is_url(self._directory):
            Path(self._directory).mkdir(parents=True, exist_ok=True)
        return os.fsencode(f"{self._directory.rstrip('/')}/{name}")

    def before_training(self, model: Any) -> Any:
        if _is_cv(model):
            raise ValueError("TrainingCheckPoint saves one model, and cv has several; leave it out")
        if _membership.seat().rank == 0:
            path = self._prepare(f"{self._name}_trial")
            try:
                _core.check_writable(path)
            except _core.InputError as error:
                raise _core.InputError(
                    f"cannot write checkpoints in {self._directory}; give a folder that takes "
                    f"files\n  cause: {error}"
                ) from None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch == 0 or epoch % self._interval != 0 or _membership.seat().rank != 0:
            return False
        stem = f"{self._name}_{_last_round(model)}"
        suffix = "pkl" if self._as_pickle else self.default_format
        content = pickle.dumps(model) if self._as_pickle else bytes(model.save_raw(suffix))
        try:
            _core.write_atomically(self._prepare(f"{stem}.{suffix}"), content)
        except (OSError, _core.Error) as error:
            text = f"{error}; earlier checkpoints stay, and later ones will be tried"
            if not _membership.tell_supervisor("warning", text):
                warnings.warn(text, stacklevel=2)
        return False

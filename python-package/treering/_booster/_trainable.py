"""The part of a Booster that trains and scores one round at a time."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from .. import _core, _warnings, collective
from .._training._run import (
    Evals,
    Fold,
    Metric,
    Objective,
    Run,
    Watcher,
    checked_evals,
    native_metric,
)
from ..matrix import DMatrix
from . import _parameters
from ._constraint_columns import ConstraintColumns


@dataclass
class _Resumable:
    run: Run
    dtrain: weakref.ref[DMatrix]
    state: tuple[Any, ...]


class Trainable:
    """The base of Booster."""

    _handle: _core.Model
    _constraint_columns: ConstraintColumns = MappingProxyType({})  # older pickles have none

    def __init__(self) -> None:
        self._params: dict[str, Any] = {}
        self._run: _Resumable | None = None

    def num_boosted_rounds(self) -> int:
        raise NotImplementedError

    def set_param(self, params: _parameters.Parameters | str, value: Any = None) -> None:
        """Sets parameters from a dictionary or pairs, or one by its name.

        A trained model takes `objective` and `base_score` at once, which changes its predictions.
        The others are checked when they are next used. In a callback, they count from the next
        round.
        """
        given: dict[str, Any] = {}
        _parameters.add(given, {params: value} if isinstance(params, str) else params)
        self._change_model(given)
        self._add_params(given)

    def _add_params(self, params: _parameters.Parameters) -> None:
        """Unlike `set_param`, it leaves the model its objective and its base score."""
        given: dict[str, Any] = {}
        _parameters.add(given, params)
        _parameters.add(self._params, given)
        self._constraint_columns = {
            k: v for k, v in self._constraint_columns.items() if k not in given
        }

    def _change_model(self, params: Mapping[str, Any]) -> None:
        """Gives a trained model those of the parameters that it holds itself."""
        setters = {"objective": _core.set_objective, "base_score": _core.set_base_score}
        for name, setter in setters.items():
            if name in params and self._handle.outputs:
                setter(self._handle, _parameters.text_of(params[name]))

    def _replace_param(self, name: str, value: Any) -> None:
        """Unlike in `set_param`, None restores the default and metrics do not add up."""
        self._params.pop(name, None)
        self.set_param(name, value)

    def _state(self, dtrain: DMatrix, custom: bool) -> tuple[Any, ...]:
        """While it stays the same, the last step's bins and margins still hold."""
        params: Mapping[str, Any] = {
            name: value
            for name, value in self._params.items()
            if _parameters.OWN_NAMES.get(name) != "eta"
        }
        return (
            self.num_boosted_rounds(),
            dtrain._version,
            custom,
            _parameters.as_text(params),
            collective.is_distributed(),
        )

    def update(self, dtrain: DMatrix, iteration: int, fobj: Objective | None = None) -> None:
        """Adds one round. Inside a job, every rank must call it.

        `iteration` is not used: random choices follow from the rounds that the model has.
        """
        fold = Fold(self, dtrain)
        custom = fobj is not None
        last, self._run = self._run, None
        if last and last.dtrain() is dtrain and last.state == self._state(dtrain, custom):
            run = last.run
        else:
            del last  # first, as it holds much memory
            run = Run([fold], custom, False)
        run.advance([fold], 1, Watcher(), fobj)
        self._run = _Resumable(run, weakref.ref(dtrain), self._state(dtrain, custom))

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int = 0,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: Objective | None = None,
    ) -> None:
        """As `update`, with a gradient and a hessian for each row and output."""
        if (fobj is None) == (grad is None or hess is None):
            raise TypeError("boost needs either grad and hess, or fobj")
        self.update(dtrain, iteration, fobj or (lambda _margins, _rows: (grad, hess)))

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """Scores some sets, as in `"[3]\\ttest-rmse:0.25"`. Inside a job, every rank must call it.

        `feval` gets margins unless `output_margin` is false.
        """
        pairs = checked_evals(evals, DMatrix)
        if not pairs:
            return f"[{iteration}]"
        for matrix, _ in pairs:
            matrix._check_doubts(self._handle)
        scores, warning = _core.evaluate(
            collective._communicator(),
            self._handle,
            _parameters.as_text(self._params),
            [(name, matrix._table) for matrix, name in pairs],
            native_metric(feval, [matrix for matrix, _ in pairs]) if feval else None,
            output_margin,
        )
        _warnings.warn(warning)
        return f"[{iteration}]" + "".join(
            f"\t{pairs[index][1]}-{metric}:{value:.17f}" for index, metric, value in scores
        )

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """As `eval_set`, for one set."""
        return self.eval_set([(data, name)], iteration)

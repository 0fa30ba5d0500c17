"""The part of a Booster that holds its parameters, and trains and scores one round at a time."""

from typing import Any

import numpy as np

from .. import _core, _warnings, collective
from ..matrix import DMatrix, with_features
from . import _parameters
from ._arguments import (
    Evals,
    Metric,
    Objective,
    check_training_matrix,
    checked_evals,
    native_metric,
    native_objective,
)


class Trainable:
    """The base of Booster. All of its state is in the native Learner."""

    _learner: _core.Learner

    @property
    def _model(self) -> _core.Model:
        """The model as it is now. Holding it through a round would make that round copy it."""
        return self._learner.model

    @property
    def _params(self) -> dict[str, Any]:
        """A copy of the parameters that were given, as text."""
        return _parameters.merged(self._learner.params)

    def _frame_for_model(self, data: Any, by_name: bool = True) -> Any:
        """Converts a frame for a prediction, on the model's threads. Other data stays as it is."""
        if isinstance(data, np.ndarray):
            return data
        given = [v for k, v in self._learner.params if _parameters.OWN_NAMES.get(k) == "nthread"]
        threads = int(given[-1]) if given and given[-1].isdecimal() else 0
        return with_features(data, self._model.feature_names if by_name else (), threads)

    def set_param(self, params: _parameters.Parameters | str, value: Any = None) -> None:
        """Sets parameters from a dictionary or pairs, or one by its name.

        A trained model takes `objective` and `base_score` at once, which changes its predictions.
        The others are checked when they are next used. In a callback, they count from the next
        round.
        """
        given = {params: value} if isinstance(params, str) else params
        self._learner.set_params(_parameters.as_text(given))

    def _set_training_params(self, params: _parameters.Parameters) -> None:
        """Sets parameters without changing the model. Metrics replace the earlier ones."""
        given = _parameters.merged(params)
        if "eval_metric" in given:
            self._learner.erase_param("eval_metric")
        self._learner.add_params(_parameters.as_text(given))

    def _replace_param(self, name: str, value: Any) -> None:
        """Sets one parameter. None restores its default, and metrics replace the earlier ones."""
        self._learner.erase_param(name)
        self.set_param(name, value)

    def update(self, dtrain: DMatrix, iteration: int, fobj: Objective | None = None) -> None:
        """Adds one round. Inside a job, every rank must call it.

        `iteration` is not used: random choices follow from the rounds that the model has.
        """
        self._add_rounds(dtrain, 1, fobj)

    def _add_rounds(self, dtrain: DMatrix, rounds: int, objective: Objective | None) -> None:
        check_training_matrix(dtrain)
        for warning in self._learner.update(
            collective._communicator(),
            dtrain._table,
            rounds,
            None if objective is None else native_objective(objective, dtrain),
            _parameters.defaults(dtrain._max_bin),
        ):
            _warnings.warn(warning)

    def _settle_base_score(self, dtrain: DMatrix) -> None:
        """Gives an empty model the outputs and the base score that a custom objective gets."""
        self._add_rounds(dtrain, 0, lambda margins, _rows: (margins, margins))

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
        if fobj is None and collective._communicator().may_shrink:
            raise _core.InputError(
                "this program cannot go on with fewer workers, since grad and hess cover only the "
                "rows that a worker has now\n  next: leave --min-workers out, or pass fobj"
            )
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
            matrix._check_doubts(self._model)
        scores, warning = self._learner.evaluate(
            collective._communicator(),
            [(name, matrix._table) for matrix, name in pairs],
            native_metric(feval, [matrix for matrix, _ in pairs]) if feval else None,
            bool(output_margin),
            _parameters.defaults(),
        )
        _warnings.warn(warning)
        return f"[{iteration}]" + "".join(
            f"\t{pairs[index][1]}-{metric}:{value:.17f}" for index, metric, value in scores
        )

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """As `eval_set`, for one set."""
        return self.eval_set([(data, name)], iteration)

"""Estimators for scikit-learn's pipelines, searches and other tools."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

if find_spec("sklearn") is None:
    raise ImportError("the estimators need scikit-learn: pip install scikit-learn")

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from ._estimators._classifier import XGBClassifier
from ._estimators._functions import score_on_host
from ._estimators._input import Fitting
from ._estimators._model import XGBModel
from ._estimators._params import show_inherited_parameters
from ._estimators._ranker import XGBRanker

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]


@show_inherited_parameters
class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for one number to a row, or several. See `XGBModel` for the parameters."""

    _kind = "regressor"

    def __init__(
        self, *, objective: str | Callable[..., Any] | None = "reg:squarederror", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination."""
        return score_on_host(r2_score, y, self.predict(X), sample_weight)


class _Forest(XGBModel):
    """Grows all `n_estimators` trees in one round, each on its own sample."""

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        return {**super().get_xgb_params(), "num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1

    def _prepare(self, fitting: Fitting) -> None:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise NotImplementedError(
                "a forest has one round, so it takes no early_stopping_rounds or callbacks; for "
                "boosted forests, give num_parallel_tree to XGBClassifier or XGBRegressor"
            )
        super()._prepare(fitting)


@show_inherited_parameters
class XGBRFClassifier(_Forest, XGBClassifier):
    """A random forest of `n_estimators` trees for each output. See `XGBClassifier`."""


@show_inherited_parameters
class XGBRFRegressor(_Forest, XGBRegressor):
    """A random forest of `n_estimators` trees for each target. See `XGBRegressor`."""

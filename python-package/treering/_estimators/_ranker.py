"""The estimator that orders the rows of each query."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .. import collective
from .._booster._arguments import Metric
from .._training._outputs import OutputPath, output_options
from ..booster import Booster
from ..matrix import DMatrix
from ._functions import metric_for_train, metric_names
from ._input import FitSet, Fitting, collected, validation_sets
from ._model import XGBModel
from ._params import show_inherited_parameters

Self = TypeVar("Self", bound="XGBRanker")


def _split_off_qid(X: Any) -> tuple[Any, Any]:
    X = collected(X)
    if "qid" not in getattr(X, "column_names", getattr(X, "columns", ())):
        return X, None
    rest = X.drop(columns="qid") if hasattr(X, "iloc") else X.drop(["qid"])
    return rest, X["qid"]


def with_queries(rows: FitSet, name: str) -> FitSet:
    X, column = _split_off_qid(rows.X)
    ways = sum(way is not None for way in (column, rows.qid, rows.group))
    if ways != 1:
        raise ValueError(
            f"{name} needs its queries in exactly one way, not {ways}: as `qid`, as `group`, or as "
            "a column of X named qid"
        )
    return rows if column is None else replace(rows, X=X, qid=column)


def last_score(booster: Booster, metric: Metric | None, data: DMatrix) -> float:
    """Returns the value of `metric`, or else of the booster's last, over all workers' rows."""
    line = booster.eval_set([(data, "score")], feval=metric, output_margin=False)
    return float(line.rpartition(":")[2])


@show_inherited_parameters
class XGBRanker(XGBModel):
    """Boosted trees that score rows, so that those of one query can be put in order.

    A data frame may carry the queries in a column named `qid`, which is no feature. That lets
    scikit-learn's tools split and score it. A function in `eval_metric` is called for each query.

    See `XGBModel` for the parameters.
    """

    _kind = "ranker"

    def __init__(self, *, objective: str = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(  # type: ignore[override]
        self: Self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Booster | XGBModel | str | os.PathLike[str] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        checkpoint_dir: OutputPath = None,
        report: OutputPath = None,
        trace: OutputPath = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains a new model on rows that are sorted by query. See also `XGBModel.fit`.

        Args:
            group: The number of rows in each query.
            qid: Or each row's query.
            sample_weight: A weight for each query.
            eval_group, eval_qid: The same for each pair in `eval_set`.
        """
        valid = validation_sets(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            group=eval_group,
            qid=eval_qid,
        )
        rows = FitSet(X, y, sample_weight, base_margin, group, qid)
        outputs = output_options(checkpoint_dir, report, trace, progress, xgb_model)
        return self._fit(self._fitting(rows, valid, xgb_model, feature_weights, verbose, outputs))

    def _prepare(self, fitting: Fitting) -> None:
        if not isinstance(self.objective, str) or not self.objective.startswith("rank:"):
            raise ValueError(
                f"XGBRanker takes rank:ndcg, rank:map or rank:pairwise, not {self.objective!r}; "
                "for others, use train with a DMatrix that has qid"
            )
        given, *valid = fitting.sets
        rows = with_queries(given, "the training set")
        fitting.sets = [rows] + [
            rows if other is given else with_queries(other, f"eval_set[{index}]")
            for index, other in enumerate(valid)
        ]

    def _features_to_predict(self, X: Any) -> Any:
        return super()._features_to_predict(_split_off_qid(X)[0])

    def _booster_to_score(self) -> Booster:
        booster = self.get_booster()
        booster = booster[: self._rounds_to_use(None)[1] or booster.num_boosted_rounds()]
        if names := metric_names(self.eval_metric):
            booster.set_param("eval_metric", names[-1])
        return booster

    def score(self, X: Any, y: Any, *, qid: Any = None, group: Any = None) -> float:
        """The last metric's value, with the rounds that `predict` uses. Collective inside a job.

        The queries come from `qid`, from `group`, or from X's column named qid.
        """
        data = self._matrix_to_predict(with_queries(FitSet(X, y, group=group, qid=qid), "score"))
        metric = metric_for_train(self.eval_metric, by_query=True)
        booster = self._booster_to_score()
        if metric is None or collective.is_distributed():
            return last_score(booster, metric, data)
        # Unlike `eval_set`, this takes any labels that the function takes.
        predictions = booster.predict(data, validate_features=data.feature_names is not None)
        return float(metric(predictions, data)[-1][1])

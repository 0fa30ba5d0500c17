"""The scikit-learn classifier."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from ..booster import Booster
from ..callback import EvalsLog, TrainingCallback
from ._class_results import ClassResults
from ._functions import score_on_host
from ._input import Fitting
from ._labels import agree_on_classes, class_attributes, encode, label_array, read_classes, spelt_as
from ._model import IterationRange, XGBModel, learner_config
from ._params import show_inherited_parameters

_BINARY, _MULTICLASS = "binary:logistic", "multi:softprob"
_BINARY_METRICS, _MULTICLASS_METRICS = ("logloss", "error"), ("mlogloss", "merror")


def _classes_of(booster: Booster) -> NDArray[Any]:
    count = int(learner_config(booster)["learner_model_param"]["num_class"])
    return read_classes(booster, max(count, 2))


class _NameClasses(TrainingCallback):
    """Stores the class names. It runs first, so that users' checkpoints have them too."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self.attributes = class_attributes(classes)

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        self.after_training(model)
        return False

    def after_training(self, model: Any) -> Any:
        if not self.attributes.items() <= model.attributes().items():
            model.set_attr(**self.attributes)
        return model


@show_inherited_parameters
class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Boosted trees for two classes, for many, or for several yes-or-no labels to a row.

    Labels may be text, whole numbers, or anything else that can be sorted. `classes_` has them in
    the order of the columns of `predict_proba`; custom objectives and metrics get positions in it.
    With more than two classes, the objective is `multi:softprob` unless it is `multi:softmax`.

    See `XGBModel` for the parameters.
    """

    _kind = "classifier"

    def __init__(
        self, *, objective: str | Callable[..., Any] | None = "binary:logistic", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        return tags

    @cached_property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        return _classes_of(self.get_booster())

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that `train` and `cv` take, with the objective that `fit` chose."""
        params = super().get_xgb_params()
        open_choice = params.get("objective", "") in (None, _BINARY)
        if open_choice and self.__sklearn_is_fitted__() and len(self.classes_) > 2:
            params["objective"] = _MULTICLASS
        return params

    def _prepare(self, fitting: Fitting) -> None:
        params = fitting.params
        if self.objective in (None, _BINARY) and params.get("objective") == _MULTICLASS:
            del params["objective"]  # an earlier fit chose it, not the user
        labels = [label_array(rows.y) for rows in fitting.sets]
        known = None if fitting.start is None else _classes_of(fitting.start)
        classes = agree_on_classes(labels, known, int(params.get("num_class", 0)))
        for rows, y in zip(fitting.sets, labels, strict=True):
            rows.y = encode(y, classes)

        objective = params.setdefault("objective", _BINARY)
        if len(classes) > 2 and objective != "multi:softmax":
            params["objective"] = _MULTICLASS
        one_of_many = str(params["objective"]).startswith("multi:")
        if one_of_many:
            params["num_class"] = len(classes)
        else:
            params.pop("num_class", None)
        if len(fitting.sets) == 1:
            # Nothing is scored, so drop unsuitable metrics. Many scripts name one only to silence
            # an old warning of XGBoost's.
            unsuited = _BINARY_METRICS if one_of_many else _MULTICLASS_METRICS
            params["eval_metric"] = [m for m in params.get("eval_metric", ()) if m not in unsuited]
        fitting.callbacks.insert(0, _NameClasses(classes))
        fitting.classes = classes

    def _finish(self, fitting: Fitting, booster: Booster, history: EvalsLog) -> None:
        super()._finish(fitting, booster, history)
        assert fitting.classes is not None
        self.classes_ = fitting.classes  # keeps y's dtype, which the model does not store

    def _adopt(self, booster: Booster, history: EvalsLog) -> None:
        super()._adopt(booster, history)
        self.classes_ = _classes_of(booster)
        self.n_classes_ = len(self.classes_)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Any:
        """The likeliest of `classes_` for each row, or a row of 0 and 1 for several labels.

        See `XGBModel.predict` for the arguments.
        """
        if output_margin:
            return super().predict(X, True, validate_features, base_margin, iteration_range)
        results = ClassResults(self.get_booster()._model.objective)
        scores = super().predict(
            X, results.needs_margins, validate_features, base_margin, iteration_range
        )
        return results.choices(scores, self.classes_)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Any:
        """Each row's probability of each of `classes_`, or of a 1 in each of several labels.

        See `XGBModel.predict` for the arguments.
        """
        results = ClassResults(self.get_booster()._model.objective)
        scores = super().predict(
            X, results.needs_margins, validate_features, base_margin, iteration_range
        )
        return results.probabilities(scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the fraction of rows whose class is predicted correctly."""
        return score_on_host(self._accuracy, y, self.predict(X), sample_weight)

    def _accuracy(self, y: Any, predicted: Any, **options: Any) -> float:
        return float(accuracy_score(spelt_as(y, self.classes_), predicted, **options))

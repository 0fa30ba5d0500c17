"""The base class of the estimators: fitting, prediction, inspection, saving and loading."""

import json
import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from .. import collective
from .._arrays._host import is_mapped
from .._booster._parameters import HELD_BY_MODEL
from .._core import Error
from .._data._batches import refuse_feature_weights
from .._data._column_order import is_reordering, names_of_columns, reordered_array, reordered_types
from .._data._inputs import missing_value
from .._training._outputs import OutputOptions, OutputPath, Outputs, output_options
from .._training._plan import Plan, all_callbacks
from ..booster import Booster
from ..callback import EarlyStopping, EvalsLog
from ..config import config_context
from ..matrix import BorrowedMatrix, DMatrix, MatrixToPredict
from ._functions import call_with_rows, metric_for_train, metric_names, rising_functions
from ._input import (
    FitSet,
    Fitting,
    check_a_label_for_each_row,
    check_something_to_learn,
    checked_features,
    collected,
    validation_sets,
)
from ._params import EstimatorParams

Self = TypeVar("Self", bound="XGBModel")
IterationRange = tuple[int, int]

# The attribute in which XGBoost's estimators record their kind in a model file.
_KIND_ATTRIBUTE = "scikit_learn"
_MISSING_ATTRIBUTE = "treering_missing"


def learner_config(booster: Booster) -> Any:
    return json.loads(booster.save_config())["learner"]


class XGBModel(EstimatorParams):
    """The base of the scikit-learn estimators.

    Most parameters are those of `train`, where None stands for the default; any other of them can
    be given as a keyword too. These are the estimators' own, or differ:

    Args:
        n_estimators: Rounds; 100 by default.
        objective: A name, or `f(y_true, margins)` that returns gradients and hessians. Where rows
            have weights, it also gets `sample_weight`.
        eval_metric: A name, a function `f(y_true, y_pred)` as in `sklearn.metrics`, or a list of
            those. Early stopping knows which of scikit-learn's functions are to be maximised; for
            your own, see `callback.EarlyStopping`.
        early_stopping_rounds: Stop when the last metric on the last of `eval_set` has not improved
            for so many rounds. Prediction then uses the rounds up to `best_iteration`.
        callbacks: See `treering.callback`.
        random_state: A seed, or a NumPy generator from which each `fit` draws one.
        n_jobs: Threads; all by default. The model does not depend on it.
        importance_type: What `feature_importances_` measures; "gain" by default.
        missing, enable_categorical, feature_types: As for `DMatrix`.
        feature_weights: Not supported; `fit` refuses them.
    """

    _kind: ClassVar[str | None] = None
    # The columns given to `fit`, if it continued a model whose features are in another order.
    _reordered_columns: Sequence[str] = ()
    # The `feature_types` that `load_model` set, and the features that they are for.
    _loaded_types: tuple[Any, Sequence[str]] = (None, ())
    _loaded_missing = np.nan  # what `load_model` set `missing` to

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def get_booster(self) -> Booster:
        """The fitted model."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call fit or load_model first"
            )
        return self._Booster

    def __setattr__(self, name: str, value: Any) -> None:
        """Parameters such as `n_jobs` and `eval_metric` also reach a model that is already fitted.

        `set_params` comes through here too.
        """
        changed = self._params_set_by(name, value) if self.__sklearn_is_fitted__() else ()
        super().__setattr__(name, value)
        if changed:
            self._pass_to_booster(changed)

    def _training_params(self) -> dict[str, Any]:
        params = {**self.get_xgb_params(), "eval_metric": metric_names(self.eval_metric) or None}
        return {name: value for name, value in params.items() if value is not None}

    def _pass_to_booster(self, names: Collection[str]) -> None:
        params = self._training_params()
        # Those that the model holds would change what its trees mean, and wait for the next `fit`.
        for name in sorted(set(names) - HELD_BY_MODEL):
            self._Booster._replace_param(name, params.get(name))

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: "Booster | XGBModel | str | os.PathLike[str] | None" = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        checkpoint_dir: OutputPath = None,
        report: OutputPath = None,
        trace: OutputPath = None,
        progress: bool | None = None,
    ) -> Self:
        """Trains a new model. Inside a job, every rank calls it with its own rows.

        Args:
            X: Anything that `DMatrix` takes from memory.
            y: A label for each row, or a column for each target.
            sample_weight: A weight for each row.
            base_margin: Each row's margin before the first tree.
            eval_set: Pairs (X, y) to score in each round, as `validation_0` and so on.
            verbose: Print those scores; a number prints every so many rounds.
            xgb_model: A model, or its file, to add `n_estimators` rounds to. It stays as it is.
            sample_weight_eval_set, base_margin_eval_set: An entry for each pair in `eval_set`.
            feature_weights: As in the constructor.
            checkpoint_dir, report, trace, progress: As for `train`.
        """
        valid = validation_sets(
            eval_set, weight=sample_weight_eval_set, base_margin=base_margin_eval_set
        )
        rows = FitSet(X, y, sample_weight, base_margin)
        outputs = output_options(checkpoint_dir, report, trace, progress, xgb_model)
        return self._fit(self._fitting(rows, valid, xgb_model, feature_weights, verbose, outputs))

    def _fitting(
        self,
        rows: FitSet,
        valid: list[FitSet],
        start: Any,
        feature_weights: Any,
        verbose: Any,
        outputs: OutputOptions,
    ) -> Fitting:
        if rows.y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if feature_weights is not None and self.feature_weights is not None:
            raise ValueError("feature_weights is given to both the constructor and fit; drop one")
        refuse_feature_weights(self.feature_weights if feature_weights is None else feature_weights)
        if isinstance(start, XGBModel):
            start = start.get_booster()
        elif start is not None and not isinstance(start, Booster):
            start = Booster(model_file=start)
        return Fitting(
            sets=[rows, *(rows if rows.is_same(other) else other for other in valid)],
            params=self._training_params(),
            start=start,
            callbacks=list(self.callbacks or []),
            verbose=verbose,
            outputs=outputs,
        )

    def _prepare(self, fitting: Fitting) -> None:
        """Lets each kind of estimator check and adjust the arguments of `fit`."""

    def _fit(self: Self, fitting: Fitting) -> Self:
        with config_context(verbosity=self.verbosity):
            self._prepare(fitting)
            rows, *valid = fitting.sets
            data = self._matrix(rows, rows)
            if not collective.is_distributed():
                check_something_to_learn(data)
            evals = [
                (data if other is rows else self._matrix(other, rows), f"validation_{index}")
                for index, other in enumerate(valid)
            ]
            plan = self._training_plan(fitting)
            self._finish(fitting, *plan.train(data, evals, Outputs(fitting.outputs)))
        return self

    def _training_plan(self, fitting: Fitting) -> Plan:
        rising = rising_functions(self.eval_metric)
        for callback in fitting.callbacks:
            if isinstance(callback, EarlyStopping):
                callback._rising_functions = frozenset(name for name in rising if rising[name])
        maximize = next(reversed(rising.values()), False) or None
        return Plan(
            fitting.params,
            self.get_num_boosting_rounds(),
            fitting.start,
            partial(call_with_rows, self.objective) if callable(self.objective) else None,
            metric_for_train(self.eval_metric, by_query=self._kind == "ranker"),
            all_callbacks(fitting.callbacks, fitting.verbose, self.early_stopping_rounds, maximize),
        )

    def _finish(self, fitting: Fitting, booster: Booster, history: EvalsLog) -> None:
        self._adopt(booster, history)
        if fitting.start is not None:
            columns = names_of_columns(fitting.sets[0].X)
            if is_reordering(columns, booster.feature_names or ()):
                self._reordered_columns = columns

    def _feature_types_of(self, rows: FitSet, training: FitSet) -> Any:
        """Reorders `feature_types`, which are in the training set's order, for the given rows."""
        if self.feature_types is None:
            return None
        loaded, features = self._loaded_types
        given_for = features if self.feature_types is loaded else names_of_columns(training.X)
        names = names_of_columns(rows.X) or names_of_columns(training.X)
        return reordered_types(self.feature_types, given_for, names)

    def _matrix(self, rows: FitSet, training: FitSet) -> DMatrix:
        X, y = checked_features(rows.X), collected(rows.y)
        check_a_label_for_each_row(X, y)
        # A validation set is read in every round, and a mapped file could be truncated meanwhile.
        return (DMatrix if rows is not training and is_mapped(X) else BorrowedMatrix)(
            X,
            y,
            weight=collected(rows.weight),
            base_margin=rows.base_margin,
            group=rows.group,
            qid=rows.qid,
            missing=self.missing,
            nthread=self.n_jobs,
            feature_types=self._feature_types_of(rows, training),
            enable_categorical=self.enable_categorical,
        )

    def _adopt(self, booster: Booster, history: EvalsLog) -> None:
        self._Booster = booster
        self._reordered_columns = ()
        if history:
            self.evals_result_ = history
        elif hasattr(self, "evals_result_"):
            del self.evals_result_

    def _features_to_predict(self, X: Any) -> Any:
        expected = self.n_features_in_
        if isinstance(X, DMatrix):
            raise TypeError(
                "X must be an array or a frame; give a DMatrix to get_booster().predict"
            )
        X = checked_features(X)
        # If X has column names, the booster gives a better error, which names the missing one.
        shape: Sequence[int] = getattr(X, "shape", ())
        if not hasattr(X, "columns") and len(shape) == 2 and shape[1] != expected:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{expected} features as input"
            )
        if self._reordered_columns and not names_of_columns(X):
            features = self.get_booster().feature_names or ()
            return reordered_array(X, self._reordered_columns, features)
        return X

    def _matrix_to_predict(self, rows: FitSet) -> DMatrix:
        """Omits `feature_types`, since the model has them and X's columns may be reordered."""
        return MatrixToPredict(
            self.get_booster()._frame_for_model(self._features_to_predict(rows.X)),
            collected(rows.y),
            group=rows.group,
            qid=rows.qid,
            missing=self.missing,
            enable_categorical=self.enable_categorical,
        )

    def _rounds_to_use(self, iteration_range: IterationRange | None) -> IterationRange:
        if iteration_range is not None and iteration_range[1] != 0:
            return iteration_range
        best = self.get_booster().attr("best_iteration")
        first = 0 if iteration_range is None else iteration_range[0]
        return first, 0 if best is None else int(best) + 1

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Any:
        """A prediction for each row, or a row of them where there are several outputs.

        For rows on a GPU it is an array there, of the same library. cuDF gives a CuPy array.

        Args:
            X: The rows. Categories are matched by name, and an unseen one counts as missing.
            output_margin: Give the sums of the leaves, before the objective's link function.
            validate_features: Check the column names against those of training.
            base_margin: Each row's margin before the first tree.
            iteration_range: The first round to use and the one after the last. By default all, or
                those up to `best_iteration` after early stopping.
        """
        if self._reordered_columns and names_of_columns(X) == self._reordered_columns:
            validate_features = True  # only then are the columns matched by name
        with config_context(verbosity=self.verbosity):
            return self.get_booster().inplace_predict(
                self._features_to_predict(X),
                iteration_range=self._rounds_to_use(iteration_range),
                predict_type="margin" if output_margin else "value",
                missing=self.missing,
                validate_features=validate_features,
                base_margin=base_margin,
            )

    def apply(self, X: Any, iteration_range: IterationRange | None = None) -> NDArray[Any]:
        """The leaf that each row reaches in each tree. The arguments are those of `predict`."""
        with config_context(verbosity=self.verbosity):
            data = self._matrix_to_predict(FitSet(X, None))
            return self.get_booster().predict(
                data,
                pred_leaf=True,
                validate_features=data.feature_names is not None,
                iteration_range=self._rounds_to_use(iteration_range),
            )

    def evals_result(self) -> EvalsLog:
        """The scores of each round, as in `{"validation_0": {"rmse": [0.9, 0.7]}}`."""
        if not hasattr(self, "evals_result_"):
            raise Error("there are no scores; call fit with eval_set first")
        return self.evals_result_

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns' names in training. Absent if they had none."""
        names = self._reordered_columns or self.get_booster().feature_names
        if names is None:
            raise AttributeError("there is no feature_names_in_, as X had no column names")
        return np.array(names, dtype=object)

    @property
    def best_iteration(self) -> int:
        """The best round, counted from 0. Absent without early stopping."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The score of `best_iteration`."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each column's share of the importance that `importance_type` names."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        numbered = [f"f{index}" for index in range(self.n_features_in_)]
        names = self._reordered_columns or booster.feature_names or numbered
        shares = np.array([scores.get(name, 0) for name in names], dtype=np.float64)
        return (shares / (shares.sum() or 1)).astype(np.float32)

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The base score of each output."""
        text = learner_config(self.get_booster())["learner_model_param"]["base_score"]
        return np.array(json.loads(text), dtype=np.float32, ndmin=1)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes the model, without the parameters, to a file that XGBoost loads too."""
        marked = self.get_booster().copy()
        marked.set_attr(**{_KIND_ATTRIBUTE: json.dumps({"_estimator_type": self._kind})})
        # The model lacks this marker if `missing` was set after `fit`, or by an older pickle.
        markers = json.loads(marked.attr(_MISSING_ATTRIBUTE) or "[]")
        markers.append(str(missing_value(self.missing)))
        marked.set_attr(**{_MISSING_ATTRIBUTE: json.dumps(markers)})
        marked.save_model(fname)

    def load_model(self, fname: str | os.PathLike[str] | bytes | bytearray) -> None:
        """Loads a model from a file or from its bytes. XGBoost's models load too."""
        booster = Booster(model_file=fname)
        kind = json.loads(booster.attr(_KIND_ATTRIBUTE) or "{}").get("_estimator_type")
        if kind and self._kind and kind != self._kind:
            raise TypeError(f"the model is a {kind}, which {type(self).__name__} cannot load")
        booster.set_attr(**{_KIND_ATTRIBUTE: None})
        self._adopt(booster, {})
        self._pass_to_booster(self._training_params().keys() - {"num_parallel_tree"})
        self.objective = learner_config(booster)["objective"]["name"]
        self.feature_types = booster.feature_types
        self._loaded_types = self.feature_types, booster.feature_names or ()
        if np.isnan(missing_value(self.missing)) or self.missing == self._loaded_missing:
            markers = booster._model.missing
            self.missing = self._loaded_missing = markers[0] if markers else np.nan
        if "c" in (self.feature_types or ()):
            self.enable_categorical = True

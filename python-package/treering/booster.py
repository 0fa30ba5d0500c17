"""A model, with XGBoost's methods to predict with it, look into it, and store it."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from types import EllipsisType
from typing import IO, TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _core, _warnings, collective
from ._arrays._gpu import is_on_gpu
from ._booster import _booster_config, _parameters, _prediction, _trees
from ._booster._trainable import Trainable
from ._core import InputError, PredictionKind
from ._data._info import with_shape
from ._data._local_path import path_bytes
from ._data._model_categories import Categories
from .config import get_config
from .matrix import DMatrix, MatrixToPredict

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
ModelSource = PathLike | bytes | bytearray | memoryview


def _texts(values: Sequence[str] | None, name: str) -> list[str]:
    texts = [] if values is None else list(values)
    if isinstance(values, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"{name} must be a list of strings")
    return texts


def _refuse_xgboosts(value: object, advice: str) -> None:
    """Refuses an object of XGBoost's clearly, since its class has the same name as ours."""
    if type(value).__module__.startswith("xgboost."):
        raise TypeError(f"this {type(value).__name__} is XGBoost's; {advice}")


class Booster(Trainable):
    """A model and the parameters for training it further. Threads may predict with it at once.

    Args:
        params: XGBoost's parameters, as a dictionary or as pairs.
        cache: The matrices that it will train on and score.
        model_file: The path or the bytes of a saved model, or a Booster to copy.
    """

    def __init__(
        self,
        params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "Booster | ModelSource | None" = None,
    ) -> None:
        if isinstance(params, str | os.PathLike | bytes | bytearray):
            raise TypeError("Booster's first argument is params; load with Booster(model_file=...)")
        self._learner = _core.Learner()
        # Training has its own warning that a GPU is missing.
        self._warn_of_fallback = False
        self._has_cache = bool(cache)
        for matrix in cache or ():
            if not isinstance(matrix, DMatrix):
                raise TypeError(f"cache takes DMatrix objects, not {type(matrix).__name__}")
        if isinstance(model_file, Booster):
            self._take_after(model_file, model_file._model)
        elif model_file is not None:
            self.load_model(model_file)
        elif cache:
            self.feature_names = cache[0].feature_names
        self.set_param(params or {})

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Sequence[int] = (0, 0),
        strict_shape: bool = False,
    ) -> NDArray[np.float32]:
        """Predicts for each row. Columns and categories are matched to the model's by name.

        Rows that are on a GPU are read there, unless `device` is "cpu". The result is a NumPy array
        wherever the rows are.

        Args:
            data: The rows. Their `base_margin`, if any, replaces the base score. A model that
                was trained with one needs one.
            output_margin: Give sums of leaves, before the objective's transformation.
            pred_leaf: Give the id of the leaf in each tree.
            pred_contribs: Give each column's SHAP value and then the bias. They sum to the margin.
            approx_contribs: Use Saabas's quick method in place of SHAP values.
            pred_interactions: Give a square of SHAP interaction values.
            validate_features: If false, columns go by position whatever their names.
            training: Let a Booster that has no model yet settle and give its starting margins,
                which is collective. Outside a job, one that has a `cache` gives them anyway.
            iteration_range: The first round to use and the one after the last, or 0 for the end.
            strict_shape: Keep the axis of outputs even if there is one. Leaves then have the axes
                rows, rounds, outputs and parallel trees.
        """
        if not isinstance(data, DMatrix):
            _refuse_xgboosts(data, "make a treering.DMatrix from the same rows")
            raise TypeError(
                f"predict takes a DMatrix, not {type(data).__name__}; try inplace_predict"
            )
        kind = _prediction.kind_of(output_margin, pred_leaf, pred_contribs, pred_interactions)
        booster = self
        if not self._model.outputs and (training or self._has_cache):
            # A copy is used, so that a later `update` can still fit the base score to the labels.
            booster = self if training else self._copy_to_start()
            booster._settle_base_score(data)
        if validate_features and self.feature_names and not data.feature_names:
            raise InputError(
                "feature_names mismatch: the model's features have names, and the data's do not; "
                "name them, or pass validate_features=False to go by position"
            )
        values: NDArray[np.float32] = booster._predict(
            data, kind, iteration_range, strict_shape, validate_features, approx_contribs
        )
        return values

    def _copy_to_start(self) -> "Booster":
        if collective.is_distributed():
            raise InputError(
                "the model is empty; for its starting margins inside a job, have every rank call "
                "predict with training=True"
            )
        return self.copy()

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Sequence[int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> NDArray[np.float32] | Any:
        """As `predict`, for an array, a sparse matrix or a frame.

        For rows on a GPU, the result is an array of their library on that GPU, and nothing passes
        through the host. A cuDF frame gives a CuPy array.

        Args:
            predict_type: "value" or "margin".
            missing: The value that stands for a missing one, besides NaN and the model's own.
            base_margin: Margins to start from in place of the base score.
        """
        if predict_type not in ("value", "margin"):
            raise InputError(f"predict_type is {predict_type!r}; use value or margin")
        if isinstance(data, DMatrix | str | os.PathLike):
            raise TypeError("inplace_predict takes data in memory; give a DMatrix to predict")
        if isinstance(data, np.ndarray) and data.ndim == 1 and self.num_features() == 1:
            data = data[:, np.newaxis]
        rows = self._frame_for_model(data, validate_features)
        matrix = MatrixToPredict(rows, missing=missing, base_margin=base_margin)
        by_name = self.feature_names and matrix.feature_names
        features = self.num_features()
        if validate_features and not by_name and features not in (0, matrix.num_col()):
            raise InputError(
                f"Feature shape mismatch: the model has {features} features, and the data has "
                f"{matrix.num_col()}"
            )
        kind = PredictionKind[predict_type.upper()]
        on_gpu = is_on_gpu(data)
        values = self._predict(
            matrix, kind, iteration_range, strict_shape, validate_features, stay_on_gpu=on_gpu
        )
        return _prediction.beside(values, data, matrix._table.gpu) if on_gpu else values

    def _predict(
        self,
        data: DMatrix,
        kind: PredictionKind,
        iteration_range: Sequence[int],
        strict_shape: bool,
        by_name: bool,
        approximate: bool = False,
        stay_on_gpu: bool = False,
    ) -> Any:
        learner = self._learner  # another thread may train or load meanwhile
        model = learner.model
        rounds = _prediction.rounds_of(model, iteration_range)
        data._check_doubts(model, bool(by_name))
        values, warning, rows_warning = learner.predict(
            data._table,
            kind,
            rounds.start,
            rounds.stop,
            bool(approximate),
            bool(by_name),
            stay_on_gpu,
            _parameters.defaults(),
        )
        if warning and self._warn_of_fallback and get_config()["verbosity"] > 0:
            self._warn_of_fallback = False
            warnings.warn(warning, stacklevel=3)
        if rows_warning:
            _warnings.warn(rows_warning)
        rows, width = values.shape
        axes = _prediction.axes(width, model, kind, len(rounds), strict_shape)
        return with_shape(values, rows, *axes)

    def get_score(self, fmap: PathLike = "", importance_type: str = "weight") -> dict[str, float]:
        """The importance of each feature that the trees split on.

        Args:
            fmap: A file that names the features, with a line `index name type` for each.
            importance_type: Of those splits, the count ("weight"), the mean "gain" or "cover", or
                the "total_gain" or "total_cover".
        """
        features = _trees.features_of(self._model, fmap)
        scores = self._model.importance(importance_type)
        return {features.name(index): score for index, score in scores.items()}

    def get_fscore(self, fmap: PathLike = "") -> dict[str, float]:
        """How many splits use each feature."""
        return self.get_score(fmap)

    def get_dump(
        self, fmap: PathLike = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot". `with_stats` adds gains and covers."""
        features = _trees.features_of(self._model, fmap)
        return _trees.dumps(self._model, features, bool(with_stats), dump_format)

    def dump_model(
        self,
        fout: PathLike | IO[str],
        fmap: PathLike = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Writes `get_dump` to a path or an open file. A dump cannot be loaded."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            _core.write_atomically(path_bytes(fout), text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: PathLike = "") -> "pd.DataFrame":
        """A row for each node. A leaf's value is in the column Gain."""
        return _trees.node_frame(self._model, _trees.features_of(self._model, fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: PathLike = "", bins: int | None = None, as_pandas: bool = True
    ) -> "NDArray[np.float64] | pd.DataFrame":
        """Counts a feature's thresholds. Each bin that has any gives its upper edge and count."""
        values = _trees.thresholds(self._model, _trees.features_of(self._model, fmap), feature)
        distinct = len(set(values))
        counts, edges = np.histogram(values, max(min(distinct, bins or distinct), 1))
        table: NDArray[np.float64] = np.column_stack([edges[1:], counts])[counts > 0]
        if not as_pandas or find_spec("pandas") is None:
            return table
        import pandas as pd

        return pd.DataFrame(table, columns=["SplitValue", "Count"])

    def save_model(self, fname: PathLike) -> None:
        """Saves JSON, or UBJSON if the name ends in .ubj.

        If that fails, an older file stays as it was, and the error names a copy of the model in a
        temporary folder.
        """
        self._model.save(path_bytes(fname))

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """The bytes that `save_model` would write, as "json" or "ubj"."""
        if raw_format not in ("json", "ubj"):
            raise InputError(f"raw_format is {raw_format!r}; use json or ubj")
        return bytearray(self._model.to_bytes(binary=raw_format == "ubj"))

    def load_model(self, fname: ModelSource) -> None:
        """Takes the model from a path or from bytes, in either format, ours or XGBoost's."""
        if isinstance(fname, bytes | bytearray | memoryview):
            model = _core.Model.from_bytes(bytes(fname))
        elif isinstance(fname, str | os.PathLike):
            model = _core.Model.from_file(path_bytes(fname))
        else:
            _refuse_xgboosts(fname, "give the bytes from its Booster's save_raw()")
            raise TypeError(f"a model comes from a path or bytes, not {type(fname).__name__}")
        learner = _core.Learner(model, self._learner)
        for name in _parameters.HELD_BY_MODEL:
            learner.erase_param(name)
        self._learner = learner
        self._warn_of_fallback = True

    def save_config(self) -> str:
        """The parameters, as JSON in XGBoost's layout."""
        return _booster_config.to_config(self._model, self._learner.params)

    def load_config(self, config: str) -> None:
        """Replaces the parameters with those from `save_config`, ours or XGBoost's."""
        params = _parameters.as_text(_booster_config.from_config(config))
        self._learner.set_params(params)  # for the model's objective and base score
        self._learner.params = params

    def attr(self, key: str) -> str | None:
        """One of the texts that are saved with the model."""
        return self.attributes().get(key)

    def attributes(self) -> dict[str, str]:
        """All the texts that are saved with the model."""
        return self._model.attributes

    def set_attr(self, /, **kwargs: Any) -> None:
        """Keeps values with the model, as text. None removes one."""
        for key, value in kwargs.items():
            self._learner.set_attribute(key, None if value is None else str(value))

    def _mark_of_stopping(self, key: str) -> str:
        if (value := self.attr(key)) is None:
            raise AttributeError(f"{key} exists only after training with early stopping")
        return value

    @property
    def best_iteration(self) -> int:
        """The round, from 0, that scored best under early stopping."""
        return int(self._mark_of_stopping("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The score of `best_iteration`."""
        return float(self._mark_of_stopping("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> list[str] | None:
        """The features' names, if they have any."""
        return self._model.feature_names or None

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._learner.set_feature_names(_texts(names, "feature_names"))

    @property
    def feature_types(self) -> list[str] | None:
        """For each feature, "c" if it is categorical, and else a kind of number such as "float"."""
        return self._model.feature_types or None

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        self._learner.set_feature_types(_texts(types, "feature_types"))

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The model's categories. They can always be exported, so the argument changes nothing."""
        return Categories(self._model)

    def without_category_names(self) -> "Booster":
        """A copy that takes categories as their codes in `get_categories`, as Treelite needs."""
        twin = self.copy()
        twin._learner.forget_category_names()
        return twin

    def with_one_base_score(self) -> "Booster":
        """A copy that predicts the same, and that XGBoost before 3.1 reads rightly.

        Each output's base score is moved into the leaves of its first tree.
        """
        return self._with_model(self._model.with_one_base_score())

    def num_boosted_rounds(self) -> int:
        """The rounds trained so far."""
        return self._model.rounds

    def num_features(self) -> int:
        """The columns that the model takes, or 0 before training."""
        return self._model.features

    def __getitem__(self, rounds: SupportsIndex | slice | EllipsisType) -> "Booster":
        """A Booster with some of the rounds. It has the base score, but no `best_iteration`."""
        count = self.num_boosted_rounds()

        def place(index: SupportsIndex | EllipsisType | None, otherwise: int) -> int:
            if index is None or isinstance(index, EllipsisType):
                return otherwise
            at = operator.index(index)
            if not -count <= at <= count:
                raise IndexError(f"round {at} is out of range for a model of {count} rounds")
            return at + count if at < 0 else at

        if isinstance(rounds, tuple):
            raise InputError("a Booster has only one axis, its rounds")
        if isinstance(rounds, slice):
            begin, end = place(rounds.start, 0), place(rounds.stop or None, count)
            step = 1 if rounds.step is None else operator.index(rounds.step)
        else:
            begin, step = place(rounds, 0), 1
            end = count if isinstance(rounds, EllipsisType) else place(begin + 1, 0)
        if begin >= end or step < 1:
            raise InputError(f"the slice {begin}:{end}:{step} must go forwards and hold a round")
        part = Booster()
        part._take_after(self, self._model.slice(begin, end, min(step, count)))
        return part

    def __iter__(self) -> Iterator["Booster"]:
        return (self[index] for index in range(self.num_boosted_rounds()))

    def _take_after(self, other: "Booster", model: _core.Model) -> None:
        self.__dict__.update(other.__dict__)
        self._learner = _core.Learner(model, other._learner)

    def _with_model(self, model: _core.Model) -> "Booster":
        twin = object.__new__(type(self))
        twin._take_after(self, model)
        return twin

    def copy(self) -> "Booster":
        """A Booster with the same model and parameters. Changing one leaves the other as it is."""
        return self._with_model(self._model)

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> "Booster":
        return self.copy()

    def reset(self) -> "Booster":
        """Frees the training state and the margins kept between calls, and returns this Booster."""
        self._learner.reset()
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__ | {"_warn_of_fallback": True}
        learner = self._learner
        del state["_learner"]
        model = learner.model
        saved: bytes | tuple[Any, ...] = (
            model.to_bytes(binary=True)
            if model.outputs
            else (model.attributes, model.feature_names, model.feature_types)
        )
        columns = learner.constraint_columns
        return state | {"_handle": saved, "_params": self._params, "_constraint_columns": columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {name: value for name, value in state.items() if name != "_run"}  # first release
        saved, params = state.pop("_handle"), state.pop("_params")
        columns = state.pop("_constraint_columns", {})
        self.__dict__.update(state)
        if isinstance(saved, bytes):
            self._learner = _core.Learner(_core.Model.from_bytes(saved))
        else:
            self._learner = _core.Learner()
            attributes, self.feature_names, self.feature_types = saved
            self.set_attr(**attributes)
        self._learner.params = _parameters.as_text(params)
        self._learner.constraint_columns = columns

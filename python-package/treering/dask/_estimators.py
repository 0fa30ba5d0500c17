"""The estimators, for Dask's arrays and DataFrames."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from inspect import iscoroutine
from typing import Any, ClassVar, TypeVar

import numpy as np
from distributed import Client
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from .. import sklearn
from .._arrays._gpu import as_kind_of
from .._core import GpuArray
from .._estimators._functions import metric_for_train, score_on_host
from .._estimators._input import FitSet, Fitting
from .._estimators._labels import distinct_labels, encode, label_array
from .._estimators._model import IterationRange, XGBModel
from .._estimators._params import show_inherited_parameters
from .._estimators._ranker import last_score, with_queries
from .._supervision._member import Work
from ..collective import Config
from ..config import get_config
from ._alignment import is_array, persist_together
from ._calls import call, client_or_default, off_the_loop
from ._collections import Blocks, check_collection, gather, is_frame, start_blocks
from ._jobs import run_job
from ._matrix import DaskDMatrix, checked_fields
from ._prediction import Predictor, predict_lazily
from ._training import train_with

Self = TypeVar("Self", bound="DaskModel")


async def _start_each(client: Client, sets: Sequence[FitSet]) -> dict[FitSet, Blocks]:
    """Starts computing the sets. A set that occurs twice is computed once."""
    blocks = {}
    for rows in dict.fromkeys(sets):
        check_collection(rows.y, "y")
        fields = checked_fields(
            data=rows.X,
            label=rows.y,
            weight=rows.weight,
            base_margin=rows.base_margin,
            group=rows.group,
            qid=rows.qid,
        )
        blocks[rows] = await start_blocks(client, fields)
    return blocks


def _numbered(classes: NDArray[Any], y: Any) -> Any:
    """Encodes labels as class indices. GPU labels keep their library, so Dask can move them."""
    codes = encode(label_array(y), classes)
    return as_kind_of(codes, y) if isinstance(codes, GpuArray) else codes


def _call_method(
    model: XGBModel, method: str, options: dict[str, Any], rows: Any, base_margin: Any
) -> Any:
    margin = {} if base_margin is None else {"base_margin": base_margin}
    return getattr(model, method)(rows, **options, **margin)


class DaskModel(XGBModel):
    """The base of the estimators for Dask. See `XGBModel` for the parameters.

    `fit` and `predict` take Dask collections, and the predictions are lazy collections. With an
    asynchronous client, await both.

    Args:
        coll_cfg: As for `treering.dask.train`.
        client: Sets the property of that name. It is no parameter.
    """

    _local: ClassVar[type[XGBModel]]  # the same estimator for data in memory
    _client: Client | None = None

    def __init__(self, *, coll_cfg: Config | None = None, **kwargs: Any) -> None:
        self.client = kwargs.pop("client", None)
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg

    @property
    def client(self) -> Client:
        """The default one, unless another is set. It is not pickled or cloned."""
        return client_or_default(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = None if client is None else client_or_default(client)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_client"}

    def __await__(self: Self) -> Generator[Any, None, Self]:
        async def itself() -> Self:
            return self

        return itself().__await__()

    def _settings(self) -> dict[str, Any]:
        return get_config() | ({} if self.verbosity is None else {"verbosity": self.verbosity})

    def _fit(self, fitting: Fitting) -> Any:
        client = self.client
        return call(client, partial(self._fit_on, client, fitting, self._settings()))

    async def _fit_on(
        self: Self, client: Client, fitting: Fitting, settings: dict[str, Any]
    ) -> Self:
        blocks = await self._start_sets(client, fitting)
        number_labels = None if fitting.classes is None else partial(_numbered, fitting.classes)
        matrices = {
            rows: await self._load(client, rows, own, number_labels, fitting.sets[0])
            for rows, own in blocks.items()
        }
        dtrain, *valid = (matrices[rows] for rows in fitting.sets)
        evals = [(matrix, f"validation_{index}") for index, matrix in enumerate(valid)]
        plan = self._training_plan(fitting)
        result = await train_with(
            client, dtrain, evals, plan, fitting.outputs, settings, self.coll_cfg
        )
        self._finish(fitting, result["booster"], result["history"])
        return self

    async def _start_sets(self, client: Client, fitting: Fitting) -> dict[FitSet, Blocks]:
        """Prepares the fitting, and starts to compute its sets."""
        self._prepare(fitting)
        return await _start_each(client, fitting.sets)

    async def _load(
        self,
        client: Client,
        rows: FitSet,
        blocks: Blocks,
        number_labels: Callable[[Any], Any] | None = None,
        training: FitSet | None = None,
    ) -> DaskDMatrix:
        matrix = DaskDMatrix.__new__(DaskDMatrix)
        # Rows that a fitted model scores need no types, since it has them.
        types = None if training is None else self._feature_types_of(rows, training)
        matrix._describe(rows.X, self.missing, self.enable_categorical, None, types)
        await matrix._load(client, blocks, number_labels)
        return matrix

    def _lazily(self, method: str, X: Any, base_margin: Any = None, **options: Any) -> Any:
        local: Any = self._local.__new__(self._local)
        vars(local).update(vars(self), _Booster=self.get_booster().copy(), _client=None)
        local.callbacks = local.eval_metric = None  # they may be large, or not pickle
        predictor = Predictor(partial(_call_method, local, method, options), self._settings())

        def build() -> Any:
            result = predict_lazily(predictor, X, base_margin)
            as_array = is_frame(result) and (result.ndim == 2 or method == "apply")
            return result.to_dask_array() if as_array else result

        client = self.client
        return call(client, partial(off_the_loop, client, build))

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Any:
        """A lazy array, or for a DataFrame and one value to a row, a Series with its index.

        See `XGBModel.predict` for the arguments.
        """
        return self._lazily(
            "predict",
            X,
            base_margin,
            output_margin=output_margin,
            validate_features=validate_features,
            iteration_range=iteration_range,
        )

    def apply(self, X: Any, iteration_range: IterationRange | None = None) -> Any:
        """A lazy array of the leaf that each row reaches in each tree."""
        return self._lazily("apply", X, iteration_range=iteration_range)

    def _score_by(self, metric: Callable[..., float], X: Any, y: Any, weights: Any) -> Any:
        """Only the predictions, labels and weights come to the client."""
        client, lazy = self.client, self.predict(X)

        async def score() -> float:
            predictions = await lazy if iscoroutine(lazy) else lazy
            columns = [y, predictions, weights]
            places = [i for i, column in enumerate(columns) if is_array(column) or is_frame(column)]
            start = partial(persist_together, client, [columns[place] for place in places])
            for place, column in zip(places, await off_the_loop(client, start), strict=True):
                future = await off_the_loop(client, partial(client.compute, column))
                columns[place] = await client.gather(future)
            return score_on_host(metric, *columns)

        return call(client, score)


@show_inherited_parameters
class DaskXGBRegressor(DaskModel, sklearn.XGBRegressor):
    """`XGBRegressor` on a Dask cluster. See `DaskModel`."""

    _local = sklearn.XGBRegressor

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The coefficient of determination."""
        return self._score_by(r2_score, X, y, sample_weight)


@show_inherited_parameters
class DaskXGBClassifier(DaskModel, sklearn.XGBClassifier):
    """`XGBClassifier` on a Dask cluster. See `DaskModel`."""

    _local = sklearn.XGBClassifier

    async def _start_sets(self, client: Client, fitting: Fitting) -> dict[FitSet, Blocks]:
        """Finds the classes from each partition's distinct labels, without fetching the others."""
        sets = fitting.sets
        blocks = await _start_each(client, sets)
        fitting.sets = []
        for rows in sets:
            labels = client.map(distinct_labels, blocks[rows]["label"], pure=False)
            found = await gather(client, labels)
            fitting.sets.append(FitSet(None, np.concatenate([y for y in found if y.size] or found)))
        self._prepare(fitting)
        fitting.sets = sets
        return blocks

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The accuracy: the fraction of rows whose class is predicted correctly."""
        return self._score_by(self._accuracy, X, y, sample_weight)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Any:
        """A lazy array of each row's probability of each of `classes_`."""
        return self._lazily(
            "predict_proba",
            X,
            base_margin,
            validate_features=validate_features,
            iteration_range=iteration_range,
        )


@show_inherited_parameters
class DaskXGBRanker(DaskModel, sklearn.XGBRanker):
    """`XGBRanker` on a Dask cluster. See `DaskModel`.

    Queries come as `qid`, or as a column of that name, and `sample_weight` has a value for each
    row. A query is never split, so `allow_group_split` has no effect.
    """

    _local = sklearn.XGBRanker

    def __init__(self, *, allow_group_split: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.allow_group_split = allow_group_split

    def score(self, X: Any, y: Any, *, qid: Any = None, group: Any = None) -> Any:
        """The last metric's value over all queries. See `XGBRanker.score`."""
        client = self.client
        rows = with_queries(FitSet(X, y, group=group, qid=qid), "score")
        metric = metric_for_train(self.eval_metric, by_query=True)
        score_here = partial(last_score, self._booster_to_score(), metric)
        work = Work(lambda matrices, _outputs: score_here(matrices[0]), self._settings())

        async def score() -> Any:
            blocks = await _start_each(client, [rows])
            sets = [(await self._load(client, rows, blocks[rows]), "score")]
            return await run_job(client, sets, work, self.coll_cfg)

        return call(client, score)


@show_inherited_parameters
class DaskXGBRFRegressor(DaskXGBRegressor, sklearn.XGBRFRegressor):
    """`XGBRFRegressor` on a Dask cluster. See `DaskModel`."""

    _local = sklearn.XGBRFRegressor


@show_inherited_parameters
class DaskXGBRFClassifier(DaskXGBClassifier, sklearn.XGBRFClassifier):
    """`XGBRFClassifier` on a Dask cluster. See `DaskModel`."""

    _local = sklearn.XGBRFClassifier

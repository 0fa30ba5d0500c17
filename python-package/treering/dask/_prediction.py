"""Predictions as lazy collections, with a partition for each of the data's."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client, Future
from numpy.typing import NDArray

from .._arrays._gpu import is_cudf, is_on_gpu
from .._arrays._host import is_a
from .._core import InputError
from .._data._frame_columns import Request
from .._data._frames import as_frame
from ..booster import Booster
from ..config import config_context, get_config
from ..matrix import MatrixToPredict
from ._alignment import aligned_blocks, is_array
from ._calls import call, client_or_default, off_the_loop
from ._collections import by_rows, columns_of, is_frame
from ._matrix import DaskDMatrix
from ._parts import Part, matrix_of, unchanged

Model: TypeAlias = "Booster | Mapping[str, Any] | Future[Any]"


class Predictor:
    """Calls `function(rows, base_margin)` with the caller's settings, by default on one thread."""

    def __init__(self, function: Callable[[Any, Any], NDArray[Any]], settings: dict[str, Any]):
        self._function = function
        self._settings = {**settings, "nthread": settings["nthread"] or 1}

    def predict(self, rows: Any, base_margin: Any = None) -> NDArray[Any]:
        with config_context(**self._settings):
            return self._function(rows, base_margin)

    def in_graph(self) -> Any:
        """Returns one graph node for all partitions. Unlike scattered data, it survives losses."""
        return delayed(self, name=f"treering-model-{uuid4().hex}", traverse=False)


def _as_array(rows: Any, predictor: Predictor, base_margin: Any = None) -> NDArray[Any]:
    return predictor.predict(rows, base_margin)


def _indexed_like(rows: Any, values: NDArray[Any]) -> Any:
    library = sys.modules["cudf" if is_cudf(rows) else "pandas"]
    if values.ndim == 1:
        return library.Series(values, index=rows.index, name=0, dtype=values.dtype)
    return library.DataFrame(values, index=rows.index)


def _no_rows(data: Any, columns: int) -> Any:
    """Returns an empty partition, whose prediction shows the type and shape of the others'."""
    if is_frame(data):
        return data._meta
    if is_on_gpu(data._meta):
        return np.empty_like(data._meta, np.float32, shape=(0, columns))
    return np.empty((0, columns), np.float32)


def _as_frame(rows: Any, predictor: Predictor, base_margin: Any = None) -> Any:
    return _indexed_like(rows, predictor.predict(rows, base_margin))


def _stacked(
    predictor: Predictor, sample: NDArray[Any], rows: Sequence[float], *blocks: Sequence[Any]
) -> Any:
    """Returns a lazy array of predictions. `blocks` are the data's, and any base margins'."""
    model, name = predictor.in_graph(), uuid4().hex
    arrays = [
        da.from_delayed(
            delayed(_as_array)(data, model, *margin, dask_key_name=f"treering-predict-{name}-{i}"),
            (count, *sample.shape[1:]),
            meta=sample,
        )
        for i, (count, data, *margin) in enumerate(zip(rows, *blocks, strict=True))
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _as_partitions(
    predictor: Predictor, meta: Any, divisions: Any, data: Sequence[Any], margins: Sequence[Any]
) -> Any:
    import dask.dataframe as dd

    model = predictor.in_graph()
    frames = [delayed(_as_frame)(rows, model, own) for rows, own in zip(data, margins, strict=True)]
    return dd.from_delayed(frames, meta, divisions, verify_meta=False)


def predict_lazily(predictor: Predictor, data: Any, base_margin: Any = None) -> Any:
    """A frame gives a Series or a DataFrame with its index, unless more axes are needed."""
    columns = columns_of(data)
    data = by_rows(data, "data", data)
    sample = predictor.predict(_no_rows(data, columns))
    margins = [] if base_margin is None else [by_rows(base_margin, "base_margin", data)]
    if margins and margins[0].npartitions != data.npartitions:
        raise InputError(
            f"base_margin has {margins[0].npartitions} partitions, but the data has "
            f"{data.npartitions}; take both from one persisted frame, or partition them alike"
        )
    meta = _indexed_like(data._meta, sample) if is_frame(data) and sample.ndim <= 2 else None
    if meta is not None and not margins:
        from ._file_partitions import with_files_apart

        return with_files_apart(
            data.map_partitions(_as_frame, predictor.in_graph(), meta=meta, enforce_metadata=False)
        )
    if margins:
        blocks = [aligned_blocks(each) for each in (data, *margins)]
    else:
        blocks = [list(data.to_delayed().ravel() if is_array(data) else data.to_delayed())]
    if meta is not None:
        return _as_partitions(predictor, meta, data.divisions, *blocks)
    rows = data.chunks[0] if is_array(data) else [np.nan] * len(blocks[0])
    return _stacked(predictor, sample, rows, *blocks)


async def _booster_of(client: Client, model: Model) -> Booster:
    found = await client.gather(model) if isinstance(model, Future) else model
    if isinstance(found, Mapping):
        found = found.get("booster")
    if not isinstance(found, Booster):
        raise TypeError(
            "model must be a Booster, the result of train, or a future of either, not "
            + type(found).__name__
        )
    return found.copy()  # the graph is lazy, and the caller may go on training the original


def _with_blanks(booster: Booster, rows: Any, options: dict[str, Any]) -> Any:
    """SHAP values have a place for every column, so those that the model lacks are only emptied."""
    if not options["validate_features"] or not is_a(rows, "pandas", "DataFrame"):
        return rows
    request = Request(known=frozenset(booster.feature_names or ()), only_known=True)
    if places := request.places_to_read(rows.columns):
        rows = rows.iloc[:, places].reindex(columns=rows.columns)
    return as_frame(rows, Request(known=request.known))


def _predict_rows(
    booster: Booster, missing: float, options: dict[str, Any], rows: Any, base_margin: None
) -> NDArray[Any]:
    if isinstance(rows, Part):
        matrix = matrix_of([rows])
    elif options["pred_contribs"] or options["pred_interactions"]:
        matrix = MatrixToPredict(_with_blanks(booster, rows, options), missing=missing)
    else:
        frame = booster._frame_for_model(rows, options["validate_features"])
        matrix = MatrixToPredict(frame, missing=missing)
    if matrix.num_row() == 0:  # an empty partition may have no column names
        options = {**options, "validate_features": False}
    return booster.predict(matrix, **options)


def _predict_in_place(
    booster: Booster, options: dict[str, Any], rows: Any, base_margin: Any
) -> Any:
    return booster.inplace_predict(rows, base_margin=base_margin, **options)


def predict(
    client: Client | None,
    model: Model,
    data: Any,
    *,
    output_margin: bool = False,
    missing: float = np.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: Sequence[int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    """`Booster.predict` for each partition, when the result is computed.

    Args:
        client: None for the default one. If it is asynchronous, await the collection.
        model: A Booster, the result of `train`, or a future of either.
        data: A `DaskDMatrix`, a Dask array or a Dask DataFrame.
        missing: As for `DMatrix`. A `DaskDMatrix` has its own.

    Returns:
        For a DataFrame, a Series or DataFrame with its index if that can hold the result.
        Otherwise an array.
    """
    own, settings = client_or_default(client), get_config()
    options = {
        "output_margin": output_margin,
        "pred_leaf": pred_leaf,
        "pred_contribs": pred_contribs,
        "approx_contribs": approx_contribs,
        "pred_interactions": pred_interactions,
        "validate_features": validate_features,
        "iteration_range": iteration_range,
        "strict_shape": strict_shape,
    }

    async def build() -> Any:
        booster = await _booster_of(own, model)
        predictor = Predictor(partial(_predict_rows, booster, missing, options), settings)
        if not isinstance(data, DaskDMatrix):
            return await off_the_loop(own, partial(predict_lazily, predictor, data))
        summaries = (await data)._summaries
        rows = [summary.rows for summary in summaries]
        parts = [
            delayed(unchanged)(part, f"partition {number}", summary.rows, summary.checksum)
            for number, (part, summary) in enumerate(zip(data._parts, summaries, strict=True))
        ]
        sample = predictor.predict(np.empty((0, data.num_col()), np.float32))
        return await off_the_loop(own, partial(_stacked, predictor, sample, rows, parts))

    return call(own, build)


def inplace_predict(
    client: Client | None,
    model: Model,
    data: Any,
    *,
    iteration_range: Sequence[int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    """`Booster.inplace_predict` for each partition of a Dask array or DataFrame. See `predict`."""
    own, settings = client_or_default(client), get_config()
    options: dict[str, Any] = {
        "iteration_range": iteration_range,
        "predict_type": predict_type,
        "missing": missing,
        "validate_features": validate_features,
        "strict_shape": strict_shape,
    }

    async def build() -> Any:
        booster = await _booster_of(own, model)
        predictor = Predictor(partial(_predict_in_place, booster, options), settings)
        return await off_the_loop(own, partial(predict_lazily, predictor, data, base_margin))

    return call(own, build)

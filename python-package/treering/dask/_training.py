"""`train`, over the partitions of a `DaskDMatrix`."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

from distributed import Client

from .. import _core, training
from .._booster import _parameters
from .._booster._arguments import Metric, Objective, checked_evals
from .._supervision._member import Work
from .._training._outputs import OutputOptions, OutputPath, Outputs, output_options
from ..booster import Booster
from ..callback import EvalsLog, TrainingCallback
from ..collective import Config
from ..config import get_config
from ..matrix import DMatrix
from ._calls import call, client_or_default
from ._jobs import run_job
from ._matrix import DaskDMatrix

Evals = Sequence[tuple[DaskDMatrix, str]]


class TrainReturnT(TypedDict):
    """The model, and the scores by set, metric and round."""

    booster: Booster
    history: EvalsLog


def _train_here(
    options: dict[str, Any],
    scored: list[tuple[int, str]],
    max_bin: int | None,
    matrices: list[DMatrix],
    outputs: Outputs,
) -> TrainReturnT:
    matrices[0]._max_bin = max_bin
    history: EvalsLog = {}
    booster = training._train(
        outputs,
        **options,
        dtrain=matrices[0],
        evals=[(matrices[index], name) for index, name in scored],
        evals_result=history,
    )
    return {"booster": booster, "history": history}


def _asks_for_gpus(params: dict[str, Any], start: Booster | None) -> bool | None:
    given = {**(start._params if start is not None else {}), **params}
    return _core.asks_for_gpus(_parameters.as_text(given))


async def train_with(
    client: Client,
    dtrain: DaskDMatrix,
    evals: Evals,
    options: dict[str, Any],
    outputs: OutputOptions,
    settings: dict[str, Any],
    config: Config | None,
) -> TrainReturnT:
    """`options` are the other arguments of `treering.train`."""
    sets = {dtrain: "train"}
    for matrix, name in evals:
        sets.setdefault(matrix, name)
    scored = [(list(sets).index(matrix), name) for matrix, name in evals]
    work = Work(partial(_train_here, options, scored, dtrain._max_bin), settings, outputs)
    on_gpus = _asks_for_gpus(options["params"], options["xgb_model"])
    if on_gpus is None and any(summary.on_gpu for summary in (await dtrain)._summaries):
        on_gpus = True
    result: TrainReturnT = await run_job(client, list(sets.items()), work, config, on_gpus)
    result["booster"]._warn_of_fallback = False  # training has warned
    return result


def train(
    client: Client | None,
    params: _parameters.Parameters,
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    evals: Evals | None = None,
    *,
    obj: Objective | None = None,
    feval: Metric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: str | os.PathLike[str] | Booster | bytes | bytearray | None = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
    coll_cfg: Config | None = None,
    checkpoint_dir: OutputPath = None,
    report: OutputPath = None,
    trace: OutputPath = None,
    progress: bool | None = None,
) -> Any:
    """Trains on the workers that hold the rows, and goes on if some of them are lost.

    The arguments are those of `treering.train`. Each worker has its own copy of the callbacks, and
    after a loss, new copies are run over the rounds so far. Scores are printed here.

    Args:
        client: None for the default one.
        coll_cfg: Ports and timeouts, where the defaults do not suit.
        checkpoint_dir, report, trace: Paths on this machine, which the workers need not see.
        progress: The bar is drawn here too.

    Returns:
        `{"booster": ..., "history": ...}`, or an awaitable of it if the client is asynchronous.
    """
    client = client_or_default(client)
    if not isinstance(dtrain, DaskDMatrix):
        raise TypeError(f"the training data must be a DaskDMatrix, not {type(dtrain).__name__}")
    pairs = checked_evals(evals, DaskDMatrix)
    merged: dict[str, Any] = {}
    _parameters.add(merged, params)
    options = {
        "params": merged,
        "num_boost_round": num_boost_round,
        "obj": obj,
        "feval": feval,
        "maximize": maximize,
        "early_stopping_rounds": early_stopping_rounds,
        "xgb_model": None if xgb_model is None else Booster(model_file=xgb_model),
        "verbose_eval": verbose_eval,
        "callbacks": list(callbacks or []),
        "custom_metric": custom_metric,
    }
    outputs = output_options(checkpoint_dir, report, trace, progress)
    return call(
        client, partial(train_with, client, dtrain, pairs, options, outputs, get_config(), coll_cfg)
    )

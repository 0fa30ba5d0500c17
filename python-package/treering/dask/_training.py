"""`train`, over the partitions of a `DaskDMatrix`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

from distributed import Client

from .. import _core
from .._booster import _parameters
from .._booster._arguments import Metric, Objective, checked_evals
from .._supervision._member import Work
from .._training._outputs import OutputOptions, OutputPath, Outputs, output_options
from .._training._plan import Plan, StartModel, all_callbacks, one_metric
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
    plan: Plan,
    scored: list[tuple[int, str]],
    max_bin: int | None,
    matrices: list[DMatrix],
    outputs: Outputs,
) -> tuple[Booster, EvalsLog]:
    matrices[0]._max_bin = max_bin
    return plan.train(matrices[0], [(matrices[index], name) for index, name in scored], outputs)


async def train_with(
    client: Client,
    dtrain: DaskDMatrix,
    evals: Evals,
    plan: Plan,
    outputs: OutputOptions,
    settings: dict[str, Any],
    config: Config | None,
) -> TrainReturnT:
    """The plan's start model must be loaded already, since the workers may not see its file."""
    sets = {dtrain: "train"}
    for matrix, name in evals:
        sets.setdefault(matrix, name)
    scored = [(list(sets).index(matrix), name) for matrix, name in evals]
    work = Work(partial(_train_here, plan, scored, dtrain._max_bin), settings, outputs, plan.rounds)
    earlier = plan.start._params if isinstance(plan.start, Booster) else {}
    on_gpus = _core.asks_for_gpus(_parameters.as_text(earlier | dict(plan.params)))
    if on_gpus is None and any(summary.on_gpu for summary in (await dtrain)._summaries):
        on_gpus = True
    booster, history = await run_job(client, list(sets.items()), work, config, on_gpus)
    booster._warn_of_fallback = False  # the training has given that warning
    return {"booster": booster, "history": history}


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
    xgb_model: StartModel = None,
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
    start = None if xgb_model is None else Booster(model_file=xgb_model)
    metric = one_metric(feval, custom_metric)
    hooks = all_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize)
    plan = Plan(_parameters.merged(params), num_boost_round, start, obj, metric, hooks)
    outputs = output_options(checkpoint_dir, report, trace, progress, xgb_model)
    return call(
        client, partial(train_with, client, dtrain, pairs, plan, outputs, get_config(), coll_cfg)
    )

"""Cross-validation, with all folds trained in step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._booster import _parameters
from ._training._folds import make_folds
from ._training._loop import Fold, Loop
from ._training._outputs import OutputOptions, Outputs
from ._training._packed_model import CVPack, PackedModel
from ._training._plan import all_callbacks
from .booster import Booster
from .callback import EarlyStopping, EvalsLog, TrainingCallback
from .matrix import DMatrix

__all__ = ["cv"]


def _table(
    history: EvalsLog, params: Mapping[str, Any], rounds: int | None, as_pandas: bool
) -> Any:
    default = str(params.get("disable_default_eval_metric")).lower() not in ("1", "true")
    built_in = len(set(params.get("eval_metric", ()))) or int(default)
    # As in XGBoost, custom metrics come after the built-in ones of both sets.
    columns = {
        f"{data}-{metric}-{statistic}": [pair[index] for pair in scores[:rounds]]
        for kind in (slice(built_in), slice(built_in, None))
        for data, metrics in history.items()
        for metric, scores in list(metrics.items())[kind]
        for index, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas:
        return columns
    try:
        import pandas
    except ModuleNotFoundError:
        return columns
    return pandas.DataFrame(columns)


def cv(
    params: _parameters.Parameters,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
) -> Any:
    """Scores parameters on rows that each fold holds out. Inside a job, every rank calls it.

    Args:
        params, num_boost_round, obj, custom_metric, maximize, callbacks: As for `train`.
        dtrain: All rows. Its queries, if it has any, stay whole.
        nfold: The number of folds.
        stratified: Give each fold the same share of each class. Such folds are always shuffled.
        folds: A scikit-learn splitter, or pairs of training and test rows, instead of the above.
            Inside a job, rows are numbered across all workers, in rank order.
        metrics: Replaces the `eval_metric` of `params`.
        early_stopping_rounds: Stop when the last metric's mean over the test sets has not improved
            for so many rounds. The result then ends with the best round.
        fpreproc: Gets each fold's `(dtrain, dtest, params)`, and returns those to use.
        as_pandas: Return a DataFrame, if pandas is installed, and not a dict of lists.
        verbose_eval: Print each round's scores; a number prints every so many rounds.
        show_stdv: Print the deviations too.
        seed, shuffle: Whether and how rows are shuffled before they are cut into folds.

    Returns:
        A row for each round, with columns such as `train-rmse-mean` and `test-rmse-std`.
    """
    if not isinstance(dtrain, DMatrix):
        raise TypeError(f"dtrain must be a DMatrix, not {type(dtrain).__name__}")
    shared = _parameters.merged(params)
    default_metrics = shared.pop("eval_metric", [])
    metrics = ([metrics] if isinstance(metrics, str) else list(metrics or ())) or default_metrics
    fold_params, packs = [], []
    for train, test in make_folds(dtrain, nfold, folds, stratified, shuffle, seed):
        own = dict(shared)
        if fpreproc is not None:
            train, test, own = fpreproc(train, test, own)
        fold_params.append(_parameters.merged(own, {"eval_metric": metrics or None}))
        packs.append(
            CVPack(Booster(fold_params[-1]), train, test, [(train, "train"), (test, "test")])
        )

    hooks = all_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv)
    model = PackedModel(packs)
    loop = Loop(model, hooks, Outputs(OutputOptions()))
    in_step = [Fold(pack.bst, pack.dtrain, pack.watchlist) for pack in packs]
    loop.run(in_step, num_boost_round, obj, custom_metric)

    best = model.attr("best_iteration")
    stopped = model.num_boosted_rounds() < num_boost_round or any(
        isinstance(hook, EarlyStopping) and hook.current_rounds >= hook.rounds for hook in hooks
    )
    rounds = int(best) + 1 if stopped and best is not None else None
    return _table(loop.history, fold_params[0], rounds, as_pandas)

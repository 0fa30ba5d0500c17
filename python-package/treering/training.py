"""Trains a model, with the arguments of XGBoost's `train`."""

from collections.abc import Sequence

from ._booster._arguments import Evals, Metric, Objective
from ._booster._parameters import Parameters
from ._training._outputs import OutputPath, Outputs, output_options
from ._training._plan import Plan, StartModel, all_callbacks, one_metric
from .booster import Booster
from .callback import EvalsLog, TrainingCallback
from .matrix import DMatrix

__all__ = ["train"]


def train(
    params: Parameters,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Evals | None = None,
    obj: Objective | None = None,
    feval: Metric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: StartModel = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
    *,
    checkpoint_dir: OutputPath = None,
    report: OutputPath = None,
    trace: OutputPath = None,
    progress: bool | None = None,
) -> Booster:
    """Trains a model. Inside a job every rank calls it with its own rows, and gets the same model.

    Args:
        params: XGBoost's parameters, as a dictionary or as pairs.
        dtrain: The training rows.
        num_boost_round: The rounds to add.
        evals: Pairs of rows and a name, which are scored after each round.
        obj: `obj(margins, dtrain)` returns a gradient and a hessian for each of this worker's rows
            and outputs. Each may depend only on its own row.
        feval: The old name of `custom_metric`.
        maximize: Whether a higher score is better for early stopping.
        early_stopping_rounds: Stop when the last set's last metric has not improved for so many
            rounds. The model keeps all rounds, and has `best_iteration`.
        evals_result: Is filled with the scores, by set and metric.
        verbose_eval: Print the scores in every round, in every so many, or never.
        xgb_model: A model to train on from, which stays as it is.
        callbacks: Called in this order around each round.
        custom_metric: `custom_metric(predictions, rows)` returns `(name, value)`, or a list of
            those. It gets margins if `obj` is given. Inside a job it gets all workers' predictions,
            and rows that have their labels, weights and groups but no features.
        checkpoint_dir: A folder that keeps the rounds as they are trained, also on an exception,
            Ctrl-C or SIGTERM. The same call goes on from them, on any number of workers, and gives
            the model of an unbroken run. Callbacks first see the stored rounds again.
        report: A file for the scores, times and faults: a page if its name ends in .html, and
            otherwise JSON. A notebook also shows the page.
        trace: A file for each rank's phases and steps, which Perfetto opens.
        progress: One bar for the job, in a terminal or a notebook, and never in a log. By default
            there is one unless the training is very short or `verbosity` is 0.
    """
    outputs = Outputs(output_options(checkpoint_dir, report, trace, progress, xgb_model))
    hooks = all_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize)
    plan = Plan(params, num_boost_round, xgb_model, obj, one_metric(feval, custom_metric), hooks)
    booster, history = plan.train(dtrain, evals, outputs)
    if evals_result is not None:
        evals_result.update(history)
    return booster

"""A hand-written loop of `update`, `eval` and `predict` beside XGBoost's, at two lengths."""

import time
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import treering
import xgboost
from timing import Row, Settings, race
from worker import parameters
from workloads import Labels, Matrix

ROUNDS = (100, 400)


def timed(
    library: ModuleType, params: dict[str, Any], sets: list[tuple[Matrix, Labels]], rounds: int
) -> float:
    train, valid = (library.DMatrix(*rows) for rows in sets)
    start = time.perf_counter()
    booster = library.Booster(params, [train, valid])
    for turn in range(rounds):
        booster.update(train, turn)
        booster.eval(valid)
        booster.predict(train, output_margin=True)
    return time.perf_counter() - start


def loop(settings: Settings) -> Iterator[Row]:
    for name in settings.among("tall", "small"):
        workload = settings.workload(name)
        params = parameters(workload, settings.cores, "cpu")
        sets = [workload.training_rows(), workload.test_rows()]
        for rounds in ROUNDS:
            runs = {
                library.__name__: partial(timed, library, params, sets, rounds)
                for library in (treering, xgboost)
            }
            yield from race(settings.take_turns(runs), workload=name, rounds=rounds)

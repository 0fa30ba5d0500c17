"""The sets, objective and metric that a training is given, as the native module takes them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from .. import _core
from .._arrays._host import Floats
from .._data._info import Numbers
from .._data._inputs import Input
from .._data._objective import call_objective
from ..matrix import DMatrix

Evals: TypeAlias = Sequence[tuple[DMatrix, str]]
Objective: TypeAlias = Callable[[Any, DMatrix], tuple[Any, Any]]
Metric: TypeAlias = Callable[[Any, DMatrix], Any]
_Matrix = TypeVar("_Matrix")


def checked_evals(
    evals: Sequence[tuple[_Matrix, str]] | None, kind: type[_Matrix]
) -> list[tuple[_Matrix, str]]:
    pairs = [] if evals is None else list(evals)
    for pair in pairs:
        if not (
            isinstance(pair, Sequence)
            and len(pair) == 2
            and isinstance(pair[0], kind)
            and isinstance(pair[1], str)
        ):
            raise TypeError(f"evals must be a list of ({kind.__name__}, name) pairs")
    return pairs


def check_training_matrix(dtrain: object) -> None:
    if not isinstance(dtrain, DMatrix):
        raise TypeError(f"the training data must be a DMatrix, not {type(dtrain).__name__}")


def native_objective(
    objective: Objective, matrix: DMatrix
) -> Callable[[Numbers], tuple[Numbers, Numbers]]:
    return lambda margins: call_objective(
        lambda given: objective(given, matrix), margins, matrix._table, matrix._kind
    )


def native_metric(
    metric: Metric, matrices: Sequence[DMatrix]
) -> Callable[[int, Floats, _core.Table | None], list[tuple[str, float]]]:
    def call(
        index: int, predictions: Floats, all_rows: _core.Table | None
    ) -> list[tuple[str, float]]:
        rows = matrices[index] if all_rows is None else DMatrix._from_input(Input(all_rows))
        result = metric(predictions[:, 0] if predictions.shape[1] == 1 else predictions, rows)
        try:
            return [
                (str(name), float(value))
                for name, value in (result if isinstance(result, list) else [result])
            ]
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"a custom metric must return (name, number) or a list of those, not {result!r}"
            ) from error

    return call

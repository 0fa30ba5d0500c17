"""Keeps a frame's predictions in the partitions of the frame.

Dask tunes a query by joining Parquet files into fewer partitions, and joins more of them the fewer
columns it reads. After `frame["guess"] = predictions` it may read the frame twice, with other
columns each time. The two are then joined differently, and rows get NaN or another row's value. So
a query that holds predictions is not tuned. The user's other queries are.
"""

from typing import Any

from dask._collections import new_collection
from dask.dataframe.dask_expr._expr import Blockwise
from dask.dataframe.dask_expr.io.parquet import ReadParquet


class Untuned(Blockwise):
    """Stands for its operand. It rises to the root as the query is simplified, and ends tuning."""

    _parameters = ["frame"]  # noqa: RUF012

    @staticmethod
    def operation(frame: Any) -> Any:
        return frame

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if isinstance(parent, Untuned):
            return self
        operands = (each.frame if isinstance(each, Untuned) else each for each in parent.operands)
        return Untuned(type(parent)(*operands))  # type: ignore[no-untyped-call]

    def rewrite(self, kind: str, rewritten: Any) -> Any:
        return self.frame if kind == "tune" else super().rewrite(kind, rewritten)

    def _lower(self) -> Any:
        return self.frame


def with_files_apart(predictions: Any) -> Any:
    if not any(isinstance(each, ReadParquet) for each in predictions.expr.walk()):
        return predictions
    return new_collection(Untuned(predictions.expr))  # type: ignore[no-untyped-call]

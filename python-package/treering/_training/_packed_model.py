"""The folds of `cv`, as callbacks see them."""

from dataclasses import dataclass
from typing import Any

from .._booster._arguments import Evals
from .._booster._parameters import Parameters
from ..booster import Booster
from ..matrix import DMatrix


@dataclass
class CVPack:
    """One fold of `cv`, as callbacks see it."""

    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix
    watchlist: Evals


class PackedModel:
    """What callbacks get in `cv` in place of a Booster. Changes go to all folds."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds

    def set_param(self, params: Parameters | str, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds()

    @property
    def best_iteration(self) -> int:
        return self.cvfolds[0].bst.best_iteration

    @property
    def best_score(self) -> float:
        return self.cvfolds[0].bst.best_score

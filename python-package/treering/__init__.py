"""Gradient-boosted trees: one model for any workers, threads, devices and faults.

The names are XGBoost's, so `import treering as xgb` is usually the only change that a script needs.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import _core, callback, collective, core, rabit, tracker
from ._core import Error, InputError, WorkerError
from ._data import _model_categories
from .booster import Booster
from .config import config_context, get_config, set_config
from .cross_validation import cv
from .matrix import DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from .plotting import plot_importance, plot_tree, to_graphviz
from .tracker import RabitTracker
from .training import train

if TYPE_CHECKING:
    from .sklearn import XGBClassifier as XGBClassifier
    from .sklearn import XGBModel as XGBModel
    from .sklearn import XGBRanker as XGBRanker
    from .sklearn import XGBRegressor as XGBRegressor
    from .sklearn import XGBRFClassifier as XGBRFClassifier
    from .sklearn import XGBRFRegressor as XGBRFRegressor

__version__ = _core.version()

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "Error",
    "ExtMemQuantileDMatrix",
    "InputError",
    "QuantileDMatrix",
    "RabitTracker",
    "WorkerError",
    "callback",
    "collective",
    "config_context",
    "core",
    "cv",
    "get_config",
    "plot_importance",
    "plot_tree",
    "rabit",
    "set_config",
    "to_graphviz",
    "tracker",
    "train",
]

# They need scikit-learn, which is optional and takes a second to import.
_ESTIMATORS = (
    "XGBClassifier",
    "XGBModel",
    "XGBRanker",
    "XGBRegressor",
    "XGBRFClassifier",
    "XGBRFRegressor",
)

# Pickles of the first release name the modules that held its classes.
sys.modules[f"{__name__}._model_categories"] = _model_categories
for _old_name in ("_batches", "_classifier", "_estimator", "_ranker"):
    sys.modules[f"{__name__}.{_old_name}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name in ("dask", "sklearn"):
        return import_module(f".{name}", __name__)
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".sklearn", __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *_ESTIMATORS]

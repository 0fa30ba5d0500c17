"""Calls each trainer with equal parameters, by the fastest route that its manual gives.

A library that would quietly use the CPU in place of the GPU raises an error here.
"""

import hashlib
import importlib
import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from worker import ETA, lightgbm_parameters, parameters
from workloads import Matrix

from .works import Work

# Called after each round. Training stops if it returns true.
AfterRound = Callable[[], bool]


class UnsupportedError(Exception):
    """The library lacks a feature that the work needs."""


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def to_gpu(array: Any) -> Any:
    """`cupy.asarray` is slower for a large array, since it first copies it to pinned memory."""
    copy = importlib.import_module("cupy").empty(array.shape, array.dtype)
    copy.set(array)
    return copy


def to_host(array: Any) -> Any:
    if on_gpu(array):
        return importlib.import_module("cupy").asarray(array).get()
    return np.asarray(array)


def module_of(trainer: str) -> str:
    return trainer.partition("-")[0]


class Library:
    """One trainer, set up for one work."""

    def __init__(self, trainer: str, work: Work, device: str, threads: int) -> None:
        self.module: Any = importlib.import_module(module_of(trainer))
        self.trainer, self.work, self.device, self.threads = trainer, work, device, threads
        self.params = self.parameters()

    def parameters(self) -> dict[str, Any]:
        """In XGBoost's spelling, unless a subclass has another."""
        work = self.work
        params = parameters(work.shape, self.threads, self.device)
        params |= {"max_bin": work.max_bin, "colsample_bytree": work.column_share}
        if work.shape.query_rows:
            params["objective"] = "rank:ndcg"
        if work.leaves:
            params |= {"grow_policy": "lossguide", "max_leaves": work.leaves, "max_depth": 0}
        if work.auc_rows:
            params["eval_metric"] = "auc"
        return params

    def query_sizes(self, rows: int) -> Any:
        size = self.work.shape.query_rows
        return np.full(rows // size, size, np.int32) if size else None

    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        raise NotImplementedError

    def train(self, matrix: Any, valid: Any, rounds: int, after_round: AfterRound) -> Any:
        raise NotImplementedError

    def score(self, model: Any, x: Matrix) -> Any:
        """Predictions for the test rows, which are on the host. This is not timed."""
        return model.predict(x)

    def predict(self, model: Any, x: Matrix, labels: Any, shap: bool) -> Any:
        raise UnsupportedError("its prediction on a GPU is not measured")

    def check_device(self, model: Any) -> None:
        """Raises an error if the model was trained on another device than the one asked for."""


class LikeXgboost(Library):
    def options(self) -> dict[str, Any]:
        shape = self.work.shape
        options: dict[str, Any] = {"nthread": self.threads}
        if shape.categorical:
            types = ["q"] * (shape.features - shape.categorical) + ["c"] * shape.categorical
            options |= {"feature_types": types, "enable_categorical": True}
        return options

    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        options = self.options() | {"group": self.query_sizes(len(labels))}
        return self.module.QuantileDMatrix(
            x, labels, max_bin=self.work.max_bin, ref=reference, **options
        )

    def train(self, matrix: Any, valid: Any, rounds: int, after_round: AfterRound) -> Any:
        class Callback(self.module.callback.TrainingCallback):  # type: ignore[misc,name-defined]
            def after_iteration(self, *_: Any) -> bool:
                return after_round()

        evals = [] if valid is None else [(valid, "valid")]
        return self.module.train(
            self.params, matrix, rounds, evals=evals, verbose_eval=False, callbacks=[Callback()]
        )

    def score(self, model: Any, x: Matrix) -> Any:
        return model.predict(self.module.DMatrix(x, **self.options()))

    def predict(self, model: Any, x: Matrix, labels: Any, shap: bool) -> Any:
        if shap:
            return model.predict(self.module.DMatrix(x, **self.options()), pred_contribs=True)
        return model.inplace_predict(x)


class Treering(LikeXgboost):
    def __init__(self, trainer: str, work: Work, device: str, threads: int) -> None:
        super().__init__(trainer, work, device, threads)
        warnings.filterwarnings("error", ".*the CPU takes over")

    @staticmethod
    def digest(model: Any, rounds: int) -> str:
        """The hash of the model's first rounds."""
        part = model if rounds == model.num_boosted_rounds() else model[:rounds]
        return hashlib.sha256(part.save_raw("ubj")).hexdigest()


class Xgboost(LikeXgboost):
    def __init__(self, trainer: str, work: Work, device: str, threads: int) -> None:
        super().__init__(trainer, work, device, threads)
        for name in ["xgboost.data", *(["cupy"] if device == "cuda" else [])]:
            importlib.import_module(name)  # Otherwise a cold run would include the import.
        if trainer == "xgboost-pool":
            if device != "cuda":
                raise UnsupportedError("this mode needs a GPU")
            self.module.set_config(use_cuda_async_pool=True)

    def moved(self, array: Any) -> Any:
        """XGBoost is fastest if dense rows are copied to the GPU before it sees them."""
        return to_gpu(array) if self.device == "cuda" and isinstance(array, np.ndarray) else array

    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        if self.device == "cuda" and self.work.shape.ones_per_row:
            # A QuantileDMatrix would find the cuts of rows on the host with the CPU.
            return self.module.DMatrix(x, labels, **self.options())
        return super().matrix(self.moved(x), self.moved(labels), reference)

    def predict(self, model: Any, x: Matrix, labels: Any, shap: bool) -> Any:
        return super().predict(model, self.moved(x), labels, shap)

    def check_device(self, model: Any) -> None:
        used = json.loads(model.save_config())["learner"]["generic_param"]["device"]
        if not used.startswith(self.device):
            raise RuntimeError(f"it trained on {used}, and not on {self.device}")


class Hessboost(Library):
    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        for array in (x, x.base):
            if array is not None:
                array.flags.writeable = False  # It reads such an array in place.
        rows = self.module.DMatrix(x, labels, copy=False)
        return self.module.BinnedMatrix(rows, self.work.max_bin)

    def train(self, matrix: Any, valid: Any, rounds: int, after_round: AfterRound) -> Any:
        return self.module.train(self.params | {"tree_method": "hist"}, matrix, rounds)


class LikeLightgbm(Library):
    def parameters(self) -> dict[str, Any]:
        work = self.work
        params = lightgbm_parameters(work.shape, self.threads, self.device)
        params |= {"max_bin": work.max_bin - 1, "colsample_bytree": work.column_share}
        params["metric"] = "auc" if work.auc_rows else "None"
        if work.shape.query_rows:
            params |= {"objective": "lambdarank", "lambdarank_truncation_level": 32}
        if work.leaves:
            params |= {"num_leaves": work.leaves, "max_depth": -1}
        if work.shape.categorical:
            params["max_cat_threshold"] = 64
        return params

    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        shape = self.work.shape
        categorical = list(range(shape.features - shape.categorical, shape.features))
        return self.module.Dataset(
            x,
            to_host(labels),
            reference=reference,
            group=self.query_sizes(len(labels)),
            categorical_feature=categorical or "auto",
            params=self.params,
        ).construct()

    def train(self, matrix: Any, valid: Any, rounds: int, after_round: AfterRound) -> Any:
        return self.module.train(
            self.params,
            matrix,
            rounds,
            valid_sets=None if valid is None else [valid],
            callbacks=[lambda _: after_round()],
            keep_training_booster=True,  # Otherwise it writes the model as text and reads it back.
        )


class Falcata(LikeLightgbm):
    def parameters(self) -> dict[str, Any]:
        mode, precision = {
            "falcata": ("none", "fp32"),
            "falcata-fp64": ("none", "fp64"),
            "falcata-quantised": ("stochastic", "fp32"),
        }[self.trainer]
        if self.device == "cpu" and self.trainer != "falcata":
            raise UnsupportedError("this mode needs a GPU")
        params = super().parameters() | {"quant_mode": mode, "cuda_precision": precision}
        params["device_type"] = params.pop("device")
        return params


class Bonsai(Library):
    def parameters(self) -> dict[str, Any]:
        work, shape = self.work, self.work.shape
        lacking = {
            "sparse rows": shape.ones_per_row,
            "categorical splits": shape.categorical,
            "ranking": shape.query_rows,
            "AUC during training": work.auc_rows,
        }
        for feature, needed in lacking.items():
            if needed:
                raise UnsupportedError(f"it has no {feature}")
        grower = "leafwise" if work.leaves else "depthwise"
        params = {
            "dispatch.grower_name": f"cuda_{grower}" if self.device == "cuda" else grower,
            "dispatch.objective_name": "logloss",
            "booster.learning_rate": ETA,
            "tree.max_depth": work.leaves - 1 if work.leaves else shape.depth,
            "tree.max_leaves": work.leaves or 2**shape.depth,
            "tree.min_data_in_leaf": 1,
            "tree.feature_fraction": float(work.column_share),
            "parallel.n_threads": self.threads,
        }
        if shape.classes > 2:
            params |= {"dispatch.objective_name": "softmax", "objective.n_classes": shape.classes}
        return params

    def matrix(self, x: Matrix, labels: Any, reference: Any = None) -> Any:
        bins = {"max_bin": self.work.max_bin - 1} if reference is None else {"reference": reference}
        return self.module.Dataset(x, labels, device=self.device, n_threads=self.threads, **bins)

    def train(self, matrix: Any, valid: Any, rounds: int, after_round: AfterRound) -> Any:
        self.training_matrix = matrix if self.work.task != "train" else None
        return self.module.train(self.params | {"booster.n_iters": rounds}, matrix)

    def score(self, model: Any, x: Matrix) -> Any:
        return model.predict_proba(x)

    def predict(self, model: Any, x: Matrix, labels: Any, shap: bool) -> Any:
        """It predicts on a GPU only for rows that were binned with the model's cuts."""
        matrix = self.matrix(x, labels, self.training_matrix)
        return model.pred_contribs(matrix) if shap else model.predict(matrix)


LIBRARIES: dict[str, type[Library]] = {
    "treering": Treering,
    "xgboost": Xgboost,
    "falcata": Falcata,
    "bonsai": Bonsai,
    "hessboost": Hessboost,
    "lightgbm": LikeLightgbm,
}

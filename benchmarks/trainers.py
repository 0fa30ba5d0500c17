"""Runs each trainer in fresh processes, timed from arrays in memory to the finished model.

Peers are imported where they are used, since a machine with a GPU may have neither.
"""

import multiprocessing
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import Matrix, Workload

ETA = 0.1
BINS = 256
LIMIT_SECONDS = 1800


@dataclass(frozen=True)
class Run:
    """One way to train a workload."""

    trainer: str
    workers: int
    threads: int
    device: str = "cpu"

    def train(self, workload: Workload, folder: Path, build: Path) -> float:
        """Returns the seconds, and leaves the model in `folder`."""
        if self.trainer == "treering":
            return self._treering(workload, folder, build)
        with ProcessPoolExecutor(self.workers, multiprocessing.get_context("spawn")) as pool:
            if self.trainer.startswith("lightgbm"):
                return pool.submit(self._lightgbm, workload, folder).result(LIMIT_SECONDS)
            if self.workers == 1:
                return pool.submit(self._xgboost, workload, folder, {}).result(LIMIT_SECONDS)
            import xgboost

            tracker = xgboost.RabitTracker(self.workers, host_ip="127.0.0.1")
            tracker.start()
            job = tracker.worker_args()
            work = [pool.submit(self._xgboost, workload, folder, job) for _ in range(self.workers)]
            tracker.wait_for(LIMIT_SECONDS)
            return max(worker.result(LIMIT_SECONDS) for worker in work)

    def predict(self, folder: Path, x: Matrix) -> Any:
        if self.trainer.startswith("lightgbm"):
            import lightgbm

            return lightgbm.Booster(model_file=folder / "model.txt").predict(x)
        import xgboost

        return xgboost.Booster(model_file=folder / "model.json").inplace_predict(x)

    def _params(self, workload: Workload) -> dict[str, Any]:
        return {
            "objective": "binary:logistic",
            "eta": ETA,
            "max_depth": workload.depth,
            "max_bin": BINS,
            "nthread": self.threads,
            "device": self.device,
        }

    def _treering(self, workload: Workload, folder: Path, build: Path) -> float:
        command = [build / "treering-bench-train", folder, workload.features, workload.rounds]
        command += [folder / "model.json"]
        command += [f"{name}={value}" for name, value in self._params(workload).items()]
        if self.workers > 1:
            command = [build / "treering", "run", "-np", self.workers, "--", *command]
        output = subprocess.check_output(list(map(str, command)), timeout=LIMIT_SECONDS)
        return float(output.split()[0])

    def _xgboost(self, workload: Workload, folder: Path, job: dict[str, Any]) -> float:
        import xgboost

        if self.trainer == "xgboost-cupy":
            import cupy
        x, labels = workload.load(folder)
        with xgboost.collective.CommunicatorContext(**job) if job else nullcontext():
            rank = xgboost.collective.get_rank()
            share = slice(*(len(labels) * edge // self.workers for edge in (rank, rank + 1)))
            x, labels = x[share], labels[share]
            if job:
                xgboost.collective.allreduce(labels[:1].copy(), xgboost.collective.Op.SUM)
            start = time.perf_counter()
            if self.trainer == "xgboost-cupy":
                x, labels = cupy.asarray(x), cupy.asarray(labels)
            if self.trainer == "xgboost-dmatrix":
                data = xgboost.DMatrix(x, labels, nthread=self.threads)
            else:
                data = xgboost.QuantileDMatrix(x, labels, max_bin=BINS, nthread=self.threads)
            model = xgboost.train(self._params(workload), data, workload.rounds)
            seconds = time.perf_counter() - start
            if rank == 0:
                model.save_model(folder / "model.json")
        return seconds

    def _lightgbm(self, workload: Workload, folder: Path) -> float:
        import lightgbm

        x, labels = workload.load(folder)
        params = {
            **self._params(workload),
            "objective": "binary",
            "max_bin": BINS - 1,  # LightGBM's largest that fits a byte
            "num_leaves": 2**workload.depth,
            "min_data_in_leaf": 1,
            "min_sum_hessian_in_leaf": 1,
            "lambda_l2": 1,
            "use_quantized_grad": self.trainer == "lightgbm-quantised",
            "verbosity": -1,
        }
        start = time.perf_counter()
        model = lightgbm.train(params, lightgbm.Dataset(x, labels), workload.rounds)
        seconds = time.perf_counter() - start
        model.save_model(folder / "model.txt")
        return seconds

"""The process of one trainer. It answers orders, each of which names a method of `Server`."""

import gc
import hashlib
import importlib
import os
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from .libraries import LIBRARIES, Library, Treering, UnsupportedError, module_of, to_gpu, to_host
from .works import Work

Answer = dict[str, Any]

WARM_UP_ROWS = 50_000
WARM_UP_ROUNDS = 2
# Trainers import these if they can, which takes seconds, and need none of them here.
UNUSED_PACKAGES = ("sklearn", "dask", "matplotlib")


def wait_until_idle() -> None:
    """OpenMP's threads spin for a while after their work, which would slow the next trainer."""
    for _ in range(30):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.005:
            return


class Server:
    def __init__(self, trainer: str, device: str) -> None:
        self.trainer, self.device = trainer, device
        self.threads = len(os.sched_getaffinity(0))

    def load(self, work: Work, scratch: Path, rows_on_gpu: bool, warm_up: bool) -> Answer:
        """Does all that is not timed."""
        self.work, self.scratch = work, scratch
        self.x: Any = None
        self.model: Any = None
        self.library = self.library_on(self.device)
        x, labels = work.shape.read(scratch)
        self.rows_on_gpu = rows_on_gpu and not work.shape.ones_per_row
        if self.rows_on_gpu:
            importlib.import_module("cupy").get_default_memory_pool().free_all_blocks()
            self.x, self.labels = to_gpu(x), to_gpu(labels)
        else:
            self.x, self.labels = x.copy(), labels  # A mapped file would add page faults.
        if warm_up and work.task != "train":
            self.model, _ = self.train(self.library, self.x, self.labels, work.model_rows)
            self.predict()
        elif warm_up:
            self.train(self.library, self.x, self.labels, WARM_UP_ROWS, WARM_UP_ROUNDS)
        return {"version": getattr(self.library.module, "__version__", "unknown")}

    def library_on(self, device: str) -> Library:
        return LIBRARIES[module_of(self.trainer)](self.trainer, self.work, device, self.threads)

    def wait_for_gpu(self) -> None:
        if self.rows_on_gpu:
            importlib.import_module("cupy").cuda.runtime.deviceSynchronize()

    def train(
        self,
        library: Library,
        x: Any,
        labels: Any,
        rows: int = 0,
        rounds: int = 0,
        stop_after_seconds: float = float("inf"),
    ) -> tuple[Any, Answer]:
        """Trains on the first so many rows, for so many rounds. With 0, it takes the work's."""
        if rows:
            x, labels = x[:rows], labels[:rows]
        round_ends: list[float] = []

        def after_round() -> bool:
            round_ends.append(time.perf_counter())
            return round_ends[-1] - start > stop_after_seconds

        self.wait_for_gpu()
        start = time.perf_counter()
        matrix, valid = library.matrix(x, labels), None
        if count := self.work.auc_rows:
            valid = library.matrix(x[:count], labels[:count], matrix)
        built = time.perf_counter()
        model = library.train(matrix, valid, rounds or self.work.shape.rounds, after_round)
        self.wait_for_gpu()
        end = time.perf_counter()
        library.check_device(model)
        # Most trainers finish their set-up within the first round, so the later rounds give its
        # true length. For one without callbacks, the set-up is the making of its matrix.
        in_rounds = end - built
        if (count := len(round_ends)) > 1:
            in_rounds = min((round_ends[-1] - round_ends[0]) * count / (count - 1), in_rounds)
        times = {"seconds": end - start, "setup": end - start - in_rounds, "rounds": in_rounds}
        return model, times

    def predict(self) -> Answer:
        work = self.work
        x, labels = self.x[: work.predicted_rows], self.labels[: work.predicted_rows]
        self.wait_for_gpu()
        start = time.perf_counter()
        values = self.library.predict(self.model, x, labels, work.task == "shap")
        self.wait_for_gpu()
        answer: Answer = {"seconds": time.perf_counter() - start}
        if isinstance(self.library, Treering):
            answer["sha256"] = self.digest_of_predictions(values)
        return answer

    def digest_of_predictions(self, values: Any) -> str:
        checked = np.ascontiguousarray(to_host(values)[: self.work.checked_rows])
        return hashlib.sha256(checked.data).hexdigest()

    def run(self, with_quality: bool) -> Answer:
        """One timed run."""
        if self.work.task != "train":
            answer = self.predict()
        else:
            self.model = None
            gc.collect()
            self.model, answer = self.train(self.library, self.x, self.labels)
            if isinstance(self.library, Treering):
                answer["sha256"] = Treering.digest(self.model, self.work.shape.rounds)
        if with_quality:
            x, labels = self.work.shape.read_test(self.scratch)
            predictions = to_host(self.library.score(self.model, x))
            answer["quality"] = self.work.shape.quality(labels, predictions)
        return answer

    def run_for_profile(self) -> Answer:
        """Only the work's own kernels may run, so a model that is to predict comes from a file."""
        if self.work.task == "train":
            return self.train(self.library, self.x, self.labels)[1]
        self.model = self.library.module.Booster(self.library.params, model_file=self.model_file())
        return self.predict()

    def model_file(self) -> Path:
        return self.scratch / f"{self.work.name}.ubj"

    def save_model(self) -> Answer:
        self.model.save_model(self.model_file())
        return {}

    def compare_with_cpu(self, seconds: float) -> Answer:
        """Repeats treering's last run on the CPU, for as many rounds as the time allows."""
        work, cpu = self.work, self.library_on("cpu")
        x, labels = work.shape.read(self.scratch)
        if work.task == "train":
            model, _ = self.train(cpu, x, labels, stop_after_seconds=seconds)
            count, total, unit = model.num_boosted_rounds(), work.shape.rounds, "rounds"
            if count < total:
                model = model[:count]
            digests = [Treering.digest(each, count) for each in (self.model, model)]
        else:
            count, total, unit = work.checked_rows, work.predicted_rows, "rows"
            model = cpu.module.Booster(cpu.params, model_file=self.model.save_raw())
            values = cpu.predict(model, x[:count], None, work.task == "shap")
            digests = [self.predict()["sha256"], self.digest_of_predictions(values)]
        compared = f"all {total} {unit}" if count == total else f"first {count} of {total} {unit}"
        gpu, on_cpu = digests
        return {"same": gpu == on_cpu, "compared": compared, "gpu": gpu, "cpu": on_cpu}


def main() -> None:
    descriptor, trainer, device, threads = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
    sys.modules.update(dict.fromkeys(UNUSED_PACKAGES))  # type: ignore[arg-type]
    server, connection = Server(trainer, device), Connection(int(descriptor))
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            answer = getattr(server, method)(*arguments)
        except UnsupportedError as error:
            answer = {"unsupported": str(error)}
        except Exception as error:
            traceback.print_exc()
            answer = {"failed": f"{type(error).__name__}: {error}"[:400]}
        wait_until_idle()
        connection.send(answer)


if __name__ == "__main__":
    main()

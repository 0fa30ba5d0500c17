"""Runs each trainer in fresh processes, timed from arrays in memory to the finished model.

Peers are imported where they are used, since a machine with a GPU may have neither.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from timing import LIMIT_SECONDS
from worker import parameters
from workloads import Matrix, Workload


@dataclass(frozen=True)
class Hosts:
    """Where the workers run: the words that put a command on each host, and the first's address."""

    entries: Sequence[Sequence[str]] = ((),)
    address: str = "127.0.0.1"
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    seconds: float
    bytes: int  # the peak beyond the arrays, over all workers


@dataclass(frozen=True)
class Run:
    """One way to train a workload. The model is left in the workload's folder."""

    trainer: str
    workers: int
    threads: int
    device: str = "cpu"

    def __str__(self) -> str:
        return f"{self.trainer} {self.workers}x{self.threads}"

    def train(self, workload: Workload, folder: Path, hosts: Hosts | None = None) -> Outcome:
        """From Python."""
        hosts = hosts or Hosts()
        order = {**asdict(self), "workload": asdict(workload), "folder": str(folder)}
        order |= {"address": hosts.address, "job": None}
        script = Path(__file__).with_name("worker.py")
        with ExitStack() as stack:
            workers = []
            for index in range(self.workers):
                entry = hosts.entries[index % len(hosts.entries)]
                command = [*entry, sys.executable, str(script), json.dumps(order)]
                worker = subprocess.Popen(
                    command, stdout=subprocess.PIPE, env={**os.environ, **hosts.variables}
                )
                stack.enter_context(worker)
                stack.callback(worker.kill)
                workers.append(worker)
                if index == 0 and self.workers > 1 and worker.stdout:
                    line = next((x for x in worker.stdout if x.startswith(b"{")), None)
                    if line is None:
                        raise RuntimeError(f"{self} failed before its job began")
                    order["job"] = json.loads(line)
            outputs = [worker.communicate(timeout=LIMIT_SECONDS)[0] for worker in workers]
        if any(worker.returncode != 0 for worker in workers):
            raise RuntimeError(f"{self} failed")
        lines = [line for output in outputs for line in output.splitlines()]
        each = [Outcome(**json.loads(line)) for line in lines if line.startswith(b"{")]
        return Outcome(max(one.seconds for one in each), sum(one.bytes for one in each))

    def profile(self, workload: Workload, folder: Path, build: Path) -> dict[str, Any]:
        """Treering without Python. Returns what train_arrays.cc prints."""
        command = [build / "treering-bench-train", folder, workload.features, workload.rounds]
        command += [folder / "model.json"]
        params = parameters(workload, self.threads, self.device)
        command += [f"{name}={value}" for name, value in params.items()]
        if self.workers > 1:
            command = [build / "treering", "run", "-np", self.workers, "--", *command]
        return dict(
            json.loads(subprocess.check_output(list(map(str, command)), timeout=LIMIT_SECONDS))
        )

    def predict(self, folder: Path, x: Matrix) -> Any:
        if self.trainer.startswith("lightgbm"):
            import lightgbm

            return lightgbm.Booster(model_file=folder / "model.txt").predict(x)
        import xgboost

        return xgboost.Booster(model_file=folder / "model.json").inplace_predict(x)

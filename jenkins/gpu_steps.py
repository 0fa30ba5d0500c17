"""The steps of the GPU check. Each takes an empty folder, and returns what it has to report."""

import json
import math
import os
import random
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpu_flights import NAMES, thin_out, write_flights
from gpu_machine import CheckError, Command, Job, Machine, NotRunError, Variables

Step = Callable[[Path], str]
ROOT = Path(__file__).resolve().parents[1]
ARRAY_TESTS = ROOT / "tests/python/test_real_gpu_arrays.py"
SIMULATED_FLIGHTS_STEP = 100  # The simulator trains on one flight in so many.
LAYOUTS = ["1,1,1,1", "2,2", "1,3", "4"]
# Each worker notes its process id. With its own host id, NCCL lets it share a GPU with the others.
NOTE_PID = "echo $$ >pid.$DMLC_TASK_ID"
OWN_HOST = "export NCCL_HOSTID=worker-$DMLC_TASK_ID"
ONE_GPU_TESTS = "GpuDevice.*:GpuPrediction.*:GpuOrder.*:GpuSorter.*Stored:GpuSorter.*Together"
# One of these holds nearly all of a GPU's memory, so nothing may run beside them.
STREAMING_TESTS = "GpuStreaming.*"
# racecheck is too slow for all of them. These use shared memory in every way that the kernels do.
RACE_TESTS = "GpuDevice.*SharedMemory:GpuDevice.*ManyCategories:GpuPrediction.*FullTrees*"


def write_table(path: Path, rows: int) -> None:
    """Dense, gappy, rare and text columns, with a label that depends on each kind."""
    rng = random.Random(1)
    with path.open("w") as table:
        table.write("a,b,c,gappy,rare,town,label\n")
        for _ in range(rows):
            a, b, c = (round(rng.gauss(0, 1), 4) for _ in range(3))
            gappy, rare = (round(rng.random(), 3) if rng.random() < p else "" for p in (0.7, 0.1))
            town = rng.randrange(40)
            score = math.sin(2 * a) + b * c + (gappy == "") - (rare != "") + town % 3 - 1
            table.write(f"{a},{b},{c},{gappy},{rare},t{town},{int(score + rng.gauss(0, 1) > 0)}\n")


def count_passes(output: str) -> str:
    passed = re.search(r"PASSED +\] ([1-9]\d*) test", output)
    if not passed:
        raise CheckError("no test ran")
    return f"{passed.group(1)} tests"


def kill_a_worker(job: Job) -> None:
    """The victim is frozen first, so that its peers are waiting for it when it dies."""
    job.wait_for("[0]\t")
    victim = int((job.folder / "pid.0").read_text())
    os.kill(victim, signal.SIGSTOP)
    time.sleep(0.5)
    os.kill(victim, signal.SIGKILL)


def check_result(job: Job, layout: str, transport: str, expected: Path, restarts: int) -> str:
    job.finish()
    report: dict[str, Any] = json.loads((job.folder / "run.json").read_text())
    gpus = [int(count) for count in layout.split(",")]
    alone = len(gpus) == 1 and transport == "tcp"
    wanted = {"gpus": gpus, "transport": "none" if alone else transport, "restarts": restarts}
    if (found := {name: report[name] for name in wanted}) != wanted:
        raise job.fail(f"the report has {found}, not {wanted}")
    if (job.folder / "model.json").read_bytes() != expected.read_bytes():
        raise job.fail("the model differs from the CPU's")
    return "the CPU's bytes"


class Steps:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.table = machine.scratch / "table.csv"
        self.rounds = 3 if machine.simulated else 15
        self.expected = machine.scratch / "expected.json"
        self.expected_of_flights = machine.scratch / "expected-of-flights.json"

    def side_by_side(self) -> dict[str, Step]:
        steps: dict[str, Step] = {}
        for tool in [] if self.machine.simulated else ["racecheck", "memcheck", "synccheck"]:
            steps[f"compute-sanitizer {tool}"] = partial(self.sanitizer, tool)
        steps["tests of CUB and arithmetic"] = partial(self.tests, "treering-cuda-tests", "*")
        for layout in [*LAYOUTS, "2,0,1"]:
            steps[f"GPUs {layout} over tcp"] = partial(self.layout, layout, "tcp")
        for layout in LAYOUTS:
            steps[f"flights {layout} over tcp"] = partial(self.flights, layout, "tcp")
        if ARRAY_TESTS.exists() and not self.machine.simulated:
            steps["CuPy, PyTorch and JAX"] = self.arrays
        return steps

    def in_turn(self) -> dict[str, Step]:
        """Processes take turns on a GPU, which slows NCCL and the many small trainings."""
        steps: dict[str, Step] = {}
        for layout in LAYOUTS:
            steps[f"GPUs {layout} over nccl"] = partial(self.layout, layout, "nccl")
        for layout in LAYOUTS:
            steps[f"flights {layout} over nccl"] = partial(self.flights, layout, "nccl")
        steps["tests over NCCL"] = partial(self.tests, "treering-gpu-tests", "*/nccl")
        steps["example of allreduce"] = self.example
        steps["streaming from the host"] = partial(
            self.tests, "treering-gpu-tests", STREAMING_TESTS
        )
        others = f"-*/nccl:{STREAMING_TESTS}"
        steps["tests without NCCL"] = partial(self.tests, "treering-gpu-tests", others)
        return steps

    def arguments(self) -> Command:
        depth = 3 if self.machine.simulated else 8
        data = ["--data", self.table, "--valid", self.table, "--rounds", self.rounds]
        params = f"objective=binary:logistic eval_metric=auc subsample=0.8 max_depth={depth}"
        return ["train", *data, *params.split(), "--report", "run.json"]

    def arguments_for_flights(self) -> Command:
        rounds, depth = (6, 3) if self.machine.simulated else (100, 8)
        training, valid = (self.machine.scratch / name for name in NAMES)
        data = ["--data", training, "--valid", valid, "--label", "arrival", "--rounds", rounds]
        params = ["objective=binary:logistic", f"max_depth={depth}"]
        return ["train", *data, *params, "--report", "run.json"]

    def train_on_cpu(self, folder: Path, arguments: Command, model: Path) -> str:
        command = [self.machine.build / "treering", *arguments, "--model", model, "nthread=1"]
        self.machine.run(folder, command, {})
        return f"sha256 {json.loads((folder / 'run.json').read_text())['model_sha256'][:16]}"

    def reference(self, folder: Path) -> str:
        write_table(self.table, 2_000 if self.machine.simulated else 200_000)
        return self.train_on_cpu(folder, self.arguments(), self.expected)

    def reference_for_flights(self, folder: Path) -> str:
        self.machine.require_gpu()
        try:
            write_flights(self.machine.scratch)
        except ImportError as error:
            raise NotRunError(f"{error}; run make python-demo") from error
        for name in NAMES if self.machine.simulated else []:
            thin_out(self.machine.scratch / name, SIMULATED_FLIGHTS_STEP)
        return self.train_on_cpu(folder, self.arguments_for_flights(), self.expected_of_flights)

    def tests(self, program: str, pattern: str, folder: Path) -> str:
        command = [self.machine.program(program), f"--gtest_filter={pattern}"]
        variables = self.machine.nccl_variables() if pattern == "*/nccl" else {}
        variables["TREERING_TEST_EFFORT"] = "1" if self.machine.simulated else "8"
        return count_passes(self.machine.run(folder, command, variables))

    def sanitizer(self, tool: str, folder: Path) -> str:
        pattern = RACE_TESTS if tool == "racecheck" else ONE_GPU_TESTS
        tests = [self.machine.program("treering-gpu-tests"), f"--gtest_filter={pattern}"]
        places = f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin"
        if not (sanitizer := shutil.which("compute-sanitizer", path=places)):
            raise NotRunError("compute-sanitizer is not on the PATH")
        command = [sanitizer, "--tool", tool, "--error-exitcode", 1, *tests]
        return count_passes(self.machine.run(folder, command, {}))

    def job(self, layout: str, transport: str, program: Command) -> tuple[Command, Variables]:
        one_each = set(layout.split(",")) == {"1"}
        variables = self.machine.nccl_variables(one_each) if transport == "nccl" else {}
        script = [NOTE_PID, *([OWN_HOST] if self.machine.shares_gpus else []), 'exec "$@"']
        command: list[object] = [sys.executable, ROOT / "tracker/dmlc-submit", "--cluster=local"]
        command += [f"--num-workers={len(layout.split(','))}", f"--gpus-per-worker={layout}"]
        command += ["sh", "-c", "; ".join(script), "sh", *program]
        path = os.pathsep.join([str(self.machine.build), *os.get_exec_path()])  # for the launcher
        return command, variables | {"TREERING_TRANSPORT": transport, "PATH": path}

    def training(
        self, layout: str, transport: str, arguments: Command
    ) -> tuple[Command, Variables]:
        program = [self.machine.program("treering"), *arguments, "device=cuda"]
        return self.job(layout, transport, program)

    def layout(self, layout: str, transport: str, folder: Path) -> str:
        with self.machine.start(folder, *self.training(layout, transport, self.arguments())) as job:
            return check_result(job, layout, transport, self.expected, restarts=0)

    def flights(self, layout: str, transport: str, folder: Path) -> str:
        """The job of the demo, with a worker killed."""
        training = self.training(layout, transport, self.arguments_for_flights())
        if not self.expected_of_flights.exists():
            raise NotRunError("the CPU has not trained on the flights")
        with self.machine.start(folder, *training) as job:
            kill_a_worker(job)
            result = check_result(job, layout, transport, self.expected_of_flights, restarts=1)
            recoveries = re.findall(r"recovered in [0-9.]+ s", job.output)
            return ", ".join([f"{result} after a kill", *recoveries])

    def example(self, folder: Path) -> str:
        program = [self.machine.program("treering-example-gpu-allreduce")]
        output = self.machine.run(folder, *self.job("1,1,1,1", "nccl", program))
        if "the sum is 10, by NCCL" not in output:
            raise CheckError(f"it printed {output!r}")
        return "the right sum"

    def arrays(self, folder: Path) -> str:
        self.machine.require_gpu()
        needs = ["pytest", "cupy", "torch", "jax"]
        if missing := [name for name in needs if not find_spec(name)]:
            raise NotRunError(f"this Python lacks {', '.join(missing)}")
        package = self.machine.build / "python"
        if not any((package / "treering" / f"_core{end}").exists() for end in EXTENSION_SUFFIXES):
            raise NotRunError("treering's module is for another Python; see gpu-bundle.sh --help")
        # The project's own settings for pytest need packages that this machine may lack.
        command = [sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", "-rfEs", ARRAY_TESTS]
        command += ["--noconftest", "-c", os.devnull, "-p", "no:cacheprovider"]
        paths = filter(None, [str(package), os.environ.get("PYTHONPATH")])
        variables = {"PYTHONPATH": os.pathsep.join(paths), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        output = self.machine.run(folder, command, variables)
        summary = output.splitlines()[-1]
        if "skipped" in summary:
            raise NotRunError(f"{summary}\n{output}")
        return summary

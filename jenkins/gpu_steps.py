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
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpu_machine import CheckError, Command, Job, Machine, NotRunError, Variables

Step = Callable[[Path], str]
LAYOUTS = ["1,1,1,1", "2,2", "1,3", "4"]
# Each worker notes its process id. With its own host id, NCCL lets it share a GPU with the others.
NOTE_PID = "echo $$ >pid.$DMLC_TASK_ID"
OWN_HOST = "export NCCL_HOSTID=worker-$DMLC_TASK_ID"
ONE_GPU_TESTS = "GpuDevice.*:GpuWalker.*"
# racecheck is too slow for all of them. These use shared memory in every way that the kernels do.
RACE_TESTS = "GpuDevice.*AcrossTiles*:GpuDevice.*SharedMemory:GpuDevice.*ManyCategories"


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


class Steps:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.table = machine.scratch / "table.csv"
        self.rounds = 6 if machine.simulated else 60
        self.expected = machine.scratch / "expected.json"

    def side_by_side(self) -> dict[str, Step]:
        steps: dict[str, Step] = {}
        for tool in [] if self.machine.simulated else ["racecheck", "memcheck", "synccheck"]:
            steps[f"compute-sanitizer {tool}"] = partial(self.sanitizer, tool)
        steps["tests of CUB and arithmetic"] = partial(self.tests, "treering-cuda-tests", "*")
        for layout in [*LAYOUTS, "2,0,1"]:
            steps[f"GPUs {layout} over tcp"] = partial(self.layout, layout, "tcp")
        return steps

    def in_turn(self) -> dict[str, Step]:
        """Processes take turns on a GPU, which slows NCCL and the many small trainings."""
        steps: dict[str, Step] = {} if self.machine.simulated else {"timing": self.timing}
        for layout in LAYOUTS:
            steps[f"GPUs {layout} over nccl"] = partial(self.layout, layout, "nccl")
        for layout in ["1,1,1,1", "1,3"]:
            steps[f"GPUs {layout} with a kill"] = partial(self.kill, layout)
        steps["tests over NCCL"] = partial(self.tests, "treering-gpu-tests", "*/nccl")
        steps["example of allreduce"] = self.example
        steps["tests without NCCL"] = partial(self.tests, "treering-gpu-tests", "-*/nccl")
        return steps

    def arguments(self) -> Command:
        depth = 3 if self.machine.simulated else 8
        data = ["--data", self.table, "--valid", self.table, "--rounds", self.rounds]
        params = f"objective=binary:logistic eval_metric=auc subsample=0.8 max_depth={depth}"
        return ["train", *data, *params.split(), "--report", "run.json"]

    def reference(self, folder: Path) -> str:
        write_table(self.table, 2_000 if self.machine.simulated else 200_000)
        command = [self.machine.build / "treering", *self.arguments(), "--model", self.expected]
        self.machine.run(folder, [*command, "nthread=1"], {})
        return f"sha256 {json.loads((folder / 'run.json').read_text())['model_sha256'][:16]}"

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
        options = ["-np", len(layout.split(",")), "--gpus-per-worker", layout]
        command = [self.machine.build / "treering", "run", *options, "--"]
        command += ["sh", "-c", "; ".join(script), "sh", *program]
        return command, variables | {"TREERING_TRANSPORT": transport}

    def training(self, layout: str, transport: str) -> tuple[Command, Variables]:
        return self.job(layout, transport, [self.machine.program("treering"), *self.arguments()])

    def check_result(self, job: Job, layout: str, transport: str, restarts: int) -> str:
        job.finish()
        report: dict[str, Any] = json.loads((job.folder / "run.json").read_text())
        gpus = [int(count) for count in layout.split(",")]
        alone = len(gpus) == 1 and transport == "tcp"
        wanted = {"gpus": gpus, "transport": "none" if alone else transport, "restarts": restarts}
        if (found := {name: report[name] for name in wanted}) != wanted:
            raise job.fail(f"the report has {found}, not {wanted}")
        if (job.folder / "model.json").read_bytes() != self.expected.read_bytes():
            raise job.fail("the model differs from the CPU's")
        return "the CPU's bytes"

    def layout(self, layout: str, transport: str, folder: Path) -> str:
        with self.machine.start(folder, *self.training(layout, transport)) as job:
            return self.check_result(job, layout, transport, restarts=0)

    def kill(self, layout: str, folder: Path) -> str:
        """The victim is frozen first, so that its peers are waiting for it when it dies."""
        with self.machine.start(folder, *self.training(layout, "nccl")) as job:
            job.wait_for("[1]\t")
            victim = int((folder / "pid.0").read_text())
            os.kill(victim, signal.SIGSTOP)
            time.sleep(0.5)
            os.kill(victim, signal.SIGKILL)
            result = self.check_result(job, layout, "nccl", restarts=1)
            return f"{result}, {' '.join(re.findall(r'recovered in [0-9.]+ s', job.output))}"

    def example(self, folder: Path) -> str:
        program = [self.machine.program("treering-example-gpu-allreduce")]
        output = self.machine.run(folder, *self.job("1,1,1,1", "nccl", program))
        if "the sum is 10, by NCCL" not in output:
            raise CheckError(f"it printed {output!r}")
        return "the right sum"

    def timing(self, folder: Path) -> str:
        program = self.machine.program("treering")
        if find_spec("numpy") and find_spec("scipy"):
            script = Path(__file__).resolve().parents[1] / "benchmarks" / "compare_gpu.py"
            seconds = min(self.machine.deadline - time.monotonic() - 30, 200) / 2
            command = [sys.executable, "-B", script, "--build", self.machine.build]
            return "\n" + self.machine.run(folder, [*command, "--seconds", seconds], {})
        times = []
        for device in ["cpu", "cuda"]:
            self.machine.run(folder, [program, *self.arguments(), f"device={device}"], {})
            times.append(
                f"{device} {json.loads((folder / 'run.json').read_text())['seconds']:.2f} s"
            )
        return f"{', '.join(times)}, on a small table; the benchmark needs NumPy and SciPy"

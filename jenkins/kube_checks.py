"""What run_pods.py checks. Each check returns what it has to report."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from gpu_steps import write_table
from kube_control_plane import ControlPlane
from kube_image import IMAGE, SIMULATED_PACKAGE
from kube_pods import CPU, GPU, SUBMIT, PodTest
from kube_sandbox import PATIENCE, ROOT, ClusterError

NAMESPACE = "test"
HERE = [f"--kube-namespace={NAMESPACE}", f"--kube-worker-image={IMAGE}"]
ODD_TEXT = ["a b", "$(HOME)", "$$", "$", "'\"\\", "two\nlines", "--dash", "", "é😀"]


def write_libsvm(path: Path, rows: int) -> None:
    rng = random.Random(rows)
    with path.open("w") as file:
        for _ in range(rows):
            present = [column for column in range(12) if rng.random() < 0.4]
            score = sum((-1) ** column for column in present if column < 4) + rng.gauss(0, 0.6)
            print(int(score > 0), *(f"{column}:1" for column in present), file=file)


@dataclass
class Submitted:
    cluster: ControlPlane
    process: "subprocess.Popen[bytes]"
    folder: Path

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self) -> str:
        return (self.folder / "stderr").read_text()

    def require(self, holds: object, what: str) -> None:
        if not holds:
            output = f"{self.stdout[-500:]}\n{self.stderr[-3000:]}"
            raise ClusterError(f"expected {what}. dmlc-submit's last lines:\n{output}")

    def wait_for(self, text: str, count: int = 1) -> None:
        def seen() -> bool:
            return (self.stdout + self.stderr).count(text) >= count

        self.cluster.sandbox.wait_until(text, lambda: self.process.poll() is not None or seen())
        self.require(seen(), repr(text))

    def break_log_streams(self) -> None:
        children = psutil.Process(self.process.pid).children()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                if "--follow" in child.cmdline():
                    child.kill()

    def finish(self, status: int = 0) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        self.require(self.process.poll() == status, f"status {status}, not {self.process.poll()}")
        left = self.cluster.get(NAMESPACE, "jobs,pods,services,secrets")
        self.require(not left, f"nothing left, not {[item['metadata']['name'] for item in left]}")


class Checks:
    def __init__(self, cluster: ControlPlane, build: Path, data: Path) -> None:
        self.cluster = cluster
        self.build = build
        self.data = data
        write_table(data / "table.csv", 20_000)
        write_libsvm(data / "train.txt", 500)
        write_libsvm(data / "test.txt", 150)
        shutil.copy(ROOT / "tests" / "distributed" / "classic.py", data)

    def all(self) -> dict[str, Callable[[], str]]:
        return {
            "cpu, deleting pods 1 and 0": self.deleted_pods,
            **{f"{pods.name}, simulated": partial(self.layout, pods) for pods in GPU},
            "odd text, and the user": self.odd_text,
            "bad input": self.bad_input,
            "a high rank's last lines": self.high_rank,
            "a crash in every attempt": self.crashes,
            "no such command": self.no_such_command,
            "no such image": self.no_such_image,
            "Ctrl-C, and resuming": self.interrupt,
        }

    @contextlib.contextmanager
    def submit(self, pods: PodTest, *options: str) -> Iterator[Submitted]:
        folder = self.cluster.sandbox.folder
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            process = subprocess.Popen(
                [*self.cluster.sandbox.in_network, *SUBMIT, *pods.arguments(*HERE, *options)],
                env=os.environ | self.cluster.variables,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        try:
            yield Submitted(self.cluster, process, folder)
        finally:
            process.terminate()
            process.wait(PATIENCE)

    def alone(self, pods: PodTest) -> tuple[bytes, str]:
        """The model and the output of one process on the CPU."""
        program = {"python": sys.executable, "treering": f"{self.build}/treering"}[pods.command[0]]
        variables = {"PYTHONPATH": str(self.build / "python"), "CUDA_VISIBLE_DEVICES": ""}
        command = [program, *pods.command[1:]]
        result = subprocess.run(
            command,
            cwd=self.data,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if result.returncode != 0:
            raise ClusterError(f"one process alone failed:\n{result.stderr}")
        model = (self.data / "model.json").read_bytes()
        for pattern in ("*.json", "dump.*"):
            for path in self.data.glob(pattern):
                path.unlink()
        return model, result.stdout

    def require_model(self, job: Submitted, model: bytes) -> None:
        path = self.data / "model.json"
        job.require(path.exists() and path.read_bytes() == model, "the model of one process")

    def deleted_pods(self) -> str:
        model, output = self.alone(CPU)
        with self.submit(CPU) as job:
            job.wait_for("[5]\t")
            job.break_log_streams()
            for task in (1, 0):
                job.wait_for("\ttrain-", count=job.stdout.count("\ttrain-") + 20)
                selector = f"batch.kubernetes.io/job-completion-index={task}"
                self.cluster.kubectl("delete", "pod", "-n", NAMESPACE, "-l", selector)
                job.wait_for("recovered", count=2 - task)
            job.finish()
            self.require_model(job, model)
            report = json.loads((self.data / "run.json").read_text())
            job.require(report["workers"] == CPU.workers, "all workers at the end")
            job.require(job.stdout == output, "each round's line, once")
            recoveries = ", ".join(re.findall(r"recovered in [0-9.]+ s", job.stderr))
        return f"the bytes and round lines of one process; {recoveries}"

    def layout(self, pods: PodTest) -> str:
        model, output = self.alone(pods)
        # The stand-in for NCCL works through shared memory, which pods do not share.
        transport = "nccl" if pods.workers == 1 else "tcp"
        variables = {
            "PYTHONPATH": f"{SIMULATED_PACKAGE}:/opt/numpy",
            "TREERING_SIMULATED_GPUS": 4,
            "TREERING_TRANSPORT": transport,
        }
        with self.submit(pods, *(f"--env={name}={v}" for name, v in variables.items())) as job:
            job.finish()
            self.require_model(job, model)
            job.require(job.stdout == output, "the output of one process")
            job.require("warning" not in job.stderr.lower(), "no fallback to the CPU")
            if pods.workers > 1:  # a job of one does not list its devices
                ranks = re.findall(r"^  rank \d+ on \S+: (.*)", job.stderr, re.MULTILINE)
                gpus = ",".join(str(line.count("cuda:")) for line in ranks)
                job.require(gpus == pods.gpus, f"the GPUs {pods.gpus}")
        return f"the CPU's bytes, over {transport}"

    def odd_text(self) -> str:
        show = "import json, os, sys; print(json.dumps([os.getuid(), os.getenv('ODD'), *sys.argv]))"
        odd = "".join(ODD_TEXT)
        pods = PodTest("text", 1, ["python", "-c", show, *ODD_TEXT])
        with self.submit(pods, f"--env=ODD={odd}") as job:
            job.finish()
            job.require(json.loads(job.stdout) == [10001, odd, "-c", *ODD_TEXT], "the same text")
        return "unchanged, and not root"

    def bad_input(self) -> str:
        script = 'echo "$JOB_COMPLETION_INDEX" >>starts; exec treering train --data absent.csv'
        with self.submit(PodTest("bad-input", 2, ["sh", "-c", script])) as job:
            job.finish(status=2)
            job.require("absent.csv" in job.stderr, "the file's name")
            starts = (self.data / "starts").read_text().split()
            job.require(len(starts) == len(set(starts)), "no restart")
        return "status 2, and no restart"

    def high_rank(self) -> str:
        script = (
            '[ "$JOB_COMPLETION_INDEX" = 8 ] || exec sleep infinity; printf "\\033cno end"; exit 2'
        )
        with self.submit(PodTest("high-rank", 9, ["sh", "-c", script])) as job:
            job.finish(status=2)
            job.require("[rank 8] \\x1bcno end\n" in job.stderr, "its line")
        return "shown, with escapes made harmless"

    def crashes(self) -> str:
        pods = PodTest("crashes", 1, ["sh", "-c", 'echo "attempt $DMLC_NUM_ATTEMPT"; exit 7'])
        with self.submit(pods, "--max-restarts=1") as job:
            job.finish(status=1)
            job.require(job.stdout == "attempt 0\nattempt 1\n", "two attempts")
        return "status 1 after --max-restarts"

    def no_such_command(self) -> str:
        with self.submit(PodTest("no-command", 2, ["absent"])) as job:
            job.finish(status=2)
            job.require('"absent": executable file not found' in job.stderr, "the cause")
        return "status 2"

    def no_such_image(self) -> str:
        options = ["--kube-worker-image=localhost/absent:1", "--rejoin-timeout=30"]
        with self.submit(PodTest("no-image", 1, ["treering"]), *options) as job:
            job.finish(status=2)
            job.require("localhost/absent:1" in job.stderr, "the image's name")
        return "status 2"

    def interrupt(self) -> str:
        model, _ = self.alone(CPU)
        pods = PodTest("resumed", 2, [*CPU.command, "--checkpoint-dir", "saved"])
        with self.submit(pods) as job:
            job.wait_for("[20]\t")
            job.process.send_signal(signal.SIGINT)
            job.finish(status=128 + signal.SIGINT)
        with self.submit(pods) as job:
            job.finish()
            self.require_model(job, model)
            rounds = json.loads((self.data / "run.json").read_text())["resumed_from"]
            job.require(rounds > 20, "rounds from the checkpoint")
        return f"the bytes of one process, from round {rounds}"

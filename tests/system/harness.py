"""Runs the built command as a user does."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TREERING_BUILD", ROOT / "build")).resolve()
TREERING = BUILD / "treering"
DMLC_SUBMIT = ROOT / "tracker/dmlc-submit"
KILL_SWITCH = BUILD / "libkill_switch.so"
STORED = ROOT / "tests/stored"
PATIENCE = 300  # seconds; it only ends a test that hangs


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.003)
    return value


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


started = []


class Process:
    """A command in the background. Whatever is left of it is killed after the test."""

    def __init__(self, *command, **variables):
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.process = psutil.Popen(
            [str(word) for word in command],
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
        )
        self._seen = set()
        started.append(self)

    def _read(self, index):
        return os.pread(self._files[index].fileno(), 1 << 25, 0).decode(errors="replace")

    @property
    def stdout(self):
        return self._read(0)

    @property
    def stderr(self):
        return self._read(1)

    def descendants(self):
        """Those that were ever seen, and still live."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._seen.update(self.process.children(recursive=True))
        return [process for process in self._seen if is_alive(process)]

    def worker(self, task):
        (found,) = (p for p in self.descendants() if p.environ().get("DMLC_TASK_ID") == str(task))
        return found

    def wait_for(self, pattern):
        def search():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.stdout + self.stderr, re.MULTILINE)
            assert match or not ended, self.stderr
            return match

        return wait_until(search)

    def finish(self, status=0):
        wait_until(lambda: self.process.poll() is not None)
        assert self.process.returncode == status, self.stderr
        return self

    def scores(self, name):
        return [float(value) for value in re.findall(rf"\t{name}:(\S+)", self.stdout)]

    def close(self):
        for process in [*self.descendants(), self.process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        for file in self._files:
            file.close()


def kill_at(*moments):
    """The variables with which workers die at these moments; see kill_switch.cc."""
    return {"LD_PRELOAD": KILL_SWITCH, "KILL_AT": " ".join(moments)}


def kill_together(processes):
    """None of them gets to see another die."""
    for process in processes:
        process.suspend()
    for process in processes:
        process.kill()


def script(text):
    """The command that runs it."""
    Path("script.py").write_text(textwrap.dedent(text))
    return [sys.executable, "script.py"]


def places(job):
    """By task, from the lines `TASK HOST` that it printed."""
    lines = sorted((int(task), host) for task, host in map(str.split, job.stdout.splitlines()))
    return [host for _, host in lines]


def treering(*args, **variables):
    return Process(TREERING, *args, **variables)


def train(*args, **variables):
    """Trains to the end. The result also has the bytes of model.json."""
    Path("model.json").unlink(missing_ok=True)
    job = treering("train", *args, **variables).finish()
    job.model = Path("model.json").read_bytes()
    return job


def refusal(*args, **variables):
    return treering(*args, **variables).finish(status=2).stderr


def predict(data, *options):
    lines = treering("predict", "--model", "model.json", "--data", data, *options).finish().stdout
    return np.loadtxt(lines.splitlines(), delimiter=",", dtype=np.float32)


def report():
    return json.loads(Path("run.json").read_text())


def start_tracker(workers, *options):
    """A tracker of its own, and the variables that its workers need."""
    tracker = treering("tracker", "--workers", workers, *options)
    tracker.wait_for(r"^DMLC_NUM_WORKER=\d+\n")
    return tracker, dict(line.split("=") for line in tracker.stdout.splitlines())


def start_by_hand(args, *options, workers=2):
    """Returns once training is under way."""
    tracker, variables = start_tracker(workers, *options)
    started = [treering("train", *args, DMLC_TASK_ID=task, **variables) for task in range(workers)]
    tracker.wait_for(r"^\[3\]")
    return tracker, variables, started


def make_table(rows, seed=0, classes=0):
    """Numbers, gaps and text, with a label that depends on all of them."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.standard_normal(rows).round(4),
            "count": rng.integers(0, 20, rows),
            "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows).round(3)),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "town": rng.choice([f"town {i}" for i in range(30)], rows),
        }
    )
    signal = np.sin(2 * table["size"]) + table["count"] / 10 - 1 + table.gappy.fillna(-0.5)
    signal += (table.colour == "red") - table.town.str.endswith(("1", "4", "7")) * 1.5
    signal += 0.5 * rng.standard_normal(rows)
    table["label"] = pd.qcut(signal, classes, labels=False) if classes else signal.round(4)
    return table


def save(table, path="train.csv", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, **{"index": False, **options})
    return path


def saved_rounds(folder="saved"):
    """The first and the end of the rounds in each segment of a checkpoint, by their names."""
    names = sorted(file.name for file in Path(folder).glob("rounds-*.checkpoint"))
    return [tuple(map(int, name.split("-")[1:3])) for name in names]


def stored_job():
    """The arguments of the run that made the files in STORED."""
    rows = (f"{i * 7 % 23},{'abcdef'[i % 6]},{i % 5 or ''},{i * i % 11}\n" for i in range(60))
    Path("train.csv").write_text("x,kind,gappy,label\n" + "".join(rows))
    return [
        "--data",
        "train.csv",
        "--report",
        "run.json",
        "max_depth=2",
        "--checkpoint-dir",
        "saved",
    ]


def with_late_rows_changed(path):
    """Its size and first lines stay, so only reading it shows the change."""
    text = Path(path).read_text()
    start = len(text) // 4
    return text[:start] + text[start:].replace("town 11", "town 12")

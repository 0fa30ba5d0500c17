"""What the jobs run, and what each gives when nothing disturbs it."""

import os
import random
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("TREERING_BUILD", HERE.parents[1] / "build")).resolve()
TREERING = str(BUILD / "treering")
BIT_FLIPPER = str(BUILD / "libbit_flipper.so")
NAMES = ("train", "train-shrinking", "train-checkpointed", "plain", "plain-local")
MIN_WORKERS = 2
LOCAL_REPLICAS = 2


@dataclass(frozen=True)
class Program:
    """Its command prints a line for each round, and writes the file `result`."""

    name: str
    workers: int
    command: list[str]
    lines: list[str]
    result: bytes

    @property
    def trains(self) -> bool:
        return self.name.startswith("train")

    @property
    def shrinks(self) -> bool:
        return "--min-workers" in self.command

    @property
    def resumes(self) -> bool:
        return "--checkpoint-dir" in self.command

    @property
    def most_lost(self) -> int:
        """How many workers it can lose at once."""
        return min(self.workers - 1, LOCAL_REPLICAS if "local" in self.command else self.workers)


def _trainer(folder: Path, rounds: int) -> list[str]:
    rng = random.Random(0)
    rows = ["a,b,colour,label"]
    for _ in range(600):
        a, b, colour = rng.random(), rng.random(), rng.choice(["red", "green", "blue"])
        rows.append(f"{a:.3f},{b:.3f},{colour},{a * b + (colour == 'red') + rng.random():.3f}")
    data = folder / "train.csv"
    data.write_text("\n".join(rows) + "\n")
    options = f"--rounds {rounds} --model result max_depth=2 max_bin=32 subsample=0.7 nthread=1"
    return [TREERING, "train", "--data", str(data), *options.split()]


def _hash_chain(rounds: int, state: str) -> list[str]:
    library = str(BUILD / "libtreering-rabit.so")
    command = [sys.executable, "-IS", str(HERE / "hash_chain.py"), library, str(rounds), state]
    # A sanitizer's runtime must be there from the start, and would report Python's own leaks.
    needed = subprocess.check_output(["ldd", library], text=True)
    if re.search(r"lib[at]san", needed):
        runtimes = re.findall(r"lib(?:[at]san|stdc\+\+)\S* => (\S+)", needed)
        preloaded = ":".join([*runtimes, BIT_FLIPPER])
        return ["env", f"LD_PRELOAD={preloaded}", "LSAN_OPTIONS=detect_leaks=0", *command]
    return command


def prepare(name: str, workers: int, rounds: int, folder: Path) -> Program:
    """Makes the reference in a new folder. The trainer's comes from one process."""
    folder = folder.resolve()
    folder.mkdir(parents=True)
    if name.startswith("train"):
        reference = _trainer(folder, rounds)
        options = {
            "train-shrinking": ["--min-workers", str(MIN_WORKERS)],
            "train-checkpointed": ["--checkpoint-dir", "checkpoints"],
        }
        command = reference + options.get(name, [])
    else:
        command = _hash_chain(rounds, "local" if name == "plain-local" else "global")
        reference = [TREERING, "run", "-np", str(workers), "--max-restarts", "0", "--", *command]
    run = subprocess.run(reference, cwd=folder, capture_output=True, text=True, timeout=300)
    if run.returncode != 0:
        raise RuntimeError(f"{name} fails with no fault at all:\n{run.stderr}")
    lines = run.stdout.splitlines()
    return Program(name, workers, command, lines, (folder / "result").read_bytes())

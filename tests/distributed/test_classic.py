"""classic.py under dmlc-submit, against one process on the CPU."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, DMLC_SUBMIT, Process

LAYOUTS = [[1, 1, 1, 1], [2, 2], [1, 3], [4]]
COMMAND = [sys.executable, Path(__file__).with_name("classic.py"), "train.txt", "test.txt"]


def write_libsvm(path, rows, seed):
    rng = np.random.default_rng(seed)
    present = rng.random((rows, 12)) < 0.4
    labels = present[:, :4] @ [2, -2, 1, -1] + rng.standard_normal(rows) > 0
    with Path(path).open("w") as file:
        for label, row in zip(labels, present, strict=True):
            print(int(label), *(f"{column}:1" for column in np.flatnonzero(row)), file=file)


def check(workers, *options, **variables):
    write_libsvm("train.txt", 500, seed=0)
    write_libsvm("test.txt", 150, seed=1)
    alone = Process(*COMMAND, CUDA_VISIBLE_DEVICES="").finish()
    model, dump = Path("model.json").read_bytes(), Path("dump.0.txt").read_text()
    assert 3 < len(alone.scores("eval-logloss")) < 20
    assert "gain=" in dump
    Path("model.json").unlink()
    Path("dump.0.txt").unlink()

    submit = [DMLC_SUBMIT, "--cluster=local", f"--num-workers={workers}"]
    job = Process(*submit, *options, *COMMAND, **variables).finish()
    assert [Path(f"dump.{rank}.txt").read_text() for rank in range(workers)] == [dump] * workers
    assert Path("model.json").read_bytes() == model
    assert job.stdout == alone.stdout
    assert "restarting" not in job.stderr
    return job


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_without_gpus(workers):
    job = check(workers, CUDA_VISIBLE_DEVICES="")
    assert job.stderr.count("the CPU takes over") == 1


@pytest.mark.cuda
@pytest.mark.parametrize("gpus", LAYOUTS, ids=str)
def test_each_layout_of_four_gpus(gpus):
    job = check(
        len(gpus),
        f"--gpus-per-worker={','.join(map(str, gpus))}",
        PYTHONPATH=BUILD / "simulated" / "python",
        TREERING_SIMULATED_GPUS=4,
        TREERING_TRANSPORT="nccl",  # a forced transport that cannot be had is an error
    )
    assert "warning" not in job.stderr.lower()
    if len(gpus) > 1:  # a job of one does not list its devices
        ranks = re.findall(r"^  rank \d+ on \S+: (.*)", job.stderr, re.MULTILINE)
        assert [line.count("cuda:") for line in ranks] == gpus
        assert "transport: nccl" in job.stderr

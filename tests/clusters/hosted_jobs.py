"""What the tests of jobs without a launcher of ours share."""

import random
import socket
from pathlib import Path

import harness

LAX_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_rmaps_base_oversubscribe": 1,
}
SCRIPT = """
import sys
import numpy as np
import treering as xgb

with xgb.collective.CommunicatorContext():
    rank, size = xgb.collective.get_rank(), xgb.collective.get_world_size()
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 5))
    y = x[:, 0] * x[:, 1] + rng.standard_normal(3000)
    own = np.array_split(np.arange(3000), size)[rank]
    booster = xgb.train({"subsample": 0.7}, xgb.DMatrix(x[own], y[own]), 10)
    if rank == 0:
        booster.save_model(f"{size}.json")
"""


def script(text=SCRIPT):
    return harness.script(text)


def short_job():
    """The command, and what it gives alone."""
    args = ["--data", harness.save(harness.make_table(2000)), "--rounds", 8, "subsample=0.7"]
    reference = harness.train(*args)
    Path("model.json").unlink()
    return [harness.TREERING, "train", *args, "--report", "run.json"], reference


def gave(reference, workers):
    assert Path("model.json").read_bytes() == reference.model
    return harness.report()["workers"] == workers


def free_port():
    """Below those that the system hands out, so that it stays free."""
    while True:
        with socket.socket() as probe:
            port = random.SystemRandom().randrange(20_000, 30_000)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port

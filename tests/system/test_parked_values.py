"""Files whose values are too many to keep in memory until they are binned."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import TREERING, Process, make_table, save, train, treering

ROWS, EMPTY_COLUMNS = 30_000, 400  # 48 MB as floats


def widened(table):
    empty = pd.DataFrame(np.nan, table.index, [f"empty {i}" for i in range(EMPTY_COLUMNS)])
    return pd.concat([table, empty], axis=1)


def wide_table():
    valid = make_table(ROWS, seed=1)
    valid.loc[ROWS - 7 :, "town"] = "a new town"
    save(widened(make_table(ROWS)))
    save(widened(valid), "valid.csv")
    return ["--data", "train.csv", "--valid", "valid.csv", "--missing", 3]


def wide_libsvm():
    rng = np.random.default_rng(0)
    lines = [
        f"{rng.random():.2f} " + " ".join(f"{i}:{v}" for i, v in enumerate(rng.integers(1, 9, 300)))
        for _ in range(200)
    ]
    Path("train.svm").write_text("\n".join(lines * 100))
    # The start model's marker makes the parked values change after they were written.
    rows = np.column_stack([rng.random(50), rng.integers(1, 9, (50, 300))])
    np.savetxt("start.csv", rows, fmt="%g", delimiter=",")
    treering("train", "--data", "start.csv", "--missing", 3, "--model", "start.json").finish()
    return ["--data", "train.svm", "--init-model", "start.json"]


def spill_files(process):
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return [link for link in links if str(link.readlink()).startswith(f"{Path.cwd()}/spill/")]


@pytest.mark.parametrize("make_args", [wide_table, wide_libsvm])
def test_the_model_is_that_of_values_in_memory(make_args):
    args = [*make_args(), "--rounds", 6, "max_depth=3"]
    Path("spill").mkdir()
    in_memory = train(*args, TMPDIR="absent")
    for more in ([], ["--workers", 3]):
        parked = train(*args, *more, TMPDIR="spill")
        assert (parked.model, parked.stdout) == (in_memory.model, in_memory.stdout)
    limited = ["sh", "-c", 'ulimit -f 8000; exec "$@"', "sh", TREERING, "train", *args]
    assert Process(*limited, TMPDIR="spill").finish().stdout == in_memory.stdout
    assert not list(Path("spill").iterdir())


def test_only_the_validation_sets_files_outlast_binning():
    args = [*wide_table(), "--rounds", 10**6, "nthread=1"]
    Path("spill").mkdir()
    job = treering("train", *args, TMPDIR=Path("spill").resolve())
    job.wait_for(r"^\[0\]")
    assert len(spill_files(job.process)) == 1

"""Each fuzzer links and runs: its script lists the sources itself, apart from CMake."""

import re

import pytest
from harness import ROOT, Process

FOLDER = ROOT / "tests/fuzz"
TARGETS = sorted(path.name.removesuffix("_fuzzer.cc") for path in FOLDER.glob("*_fuzzer.cc"))


@pytest.mark.full
@pytest.mark.parametrize("target", TARGETS)
def test_fuzzer_runs(target):
    run = Process(FOLDER / "run", target, 60, "-seed=1", "-runs=2000").finish()
    assert re.search(r"^Done [1-9]\d* runs", run.stderr, re.MULTILINE)

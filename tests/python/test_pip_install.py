"""`pip install .` gives the package and both commands."""

import os
import re
import sys
from pathlib import Path

from harness import BUILD, ROOT, Process, make_table, save, train

SCRIPT = """
from importlib import metadata
from pathlib import Path
import treering as xgb

with xgb.collective.CommunicatorContext():
    xgb.train({}, xgb.DMatrix("train.csv"), 3).save_model(f"{xgb.collective.get_rank()}.json")
    if xgb.collective.get_rank() == 0:
        Path("seen").write_text(f"{xgb.__file__}\\n{metadata.version('treering')}")
"""


def as_the_build():
    """With the same flags, the compiler's cache has every object."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    names = "TREERING_WERROR|TREERING_CUDA|CMAKE_CXX_COMPILER|CMAKE_CXX_FLAGS_RELEASE"
    found = re.findall(rf"^({names}):\w+=(.*)$", cache, re.MULTILINE)
    found.append(("TREERING_ALL_GPUS", "OFF"))
    return [f"--config-settings=cmake.define.{name}={value}" for name, value in found]


def test_a_script_runs_under_the_installed_dmlc_submit():
    prefix = Path("fresh").resolve()
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", "--ignore-installed", "--prefix", prefix]
    pip = Process(
        *command, *offline, *as_the_build(), ROOT, CMAKE_BUILD_PARALLEL_LEVEL=os.cpu_count()
    )
    # Without that cache, it takes as long as a whole build.
    pip.process.wait()
    pip.finish()

    (package,) = prefix.glob("lib*/python*/site-packages/treering")
    assert "class Model" in (package / "_core.pyi").read_text()
    assert (package / "py.typed").exists()
    assert {path.name for path in (prefix / "bin").iterdir()} == {"treering", "dmlc-submit"}
    assert {path.name.partition("-")[0] for path in package.parent.iterdir()} == {"treering"}

    expected = train("--data", save(make_table(300)), "--rounds", 3).model
    Path("script.py").write_text(SCRIPT)
    only_there = {"PATH": prefix / "bin", "PYTHONPATH": package.parent}
    submit = ["dmlc-submit", "--cluster=local", "--num-workers=2", sys.executable, "script.py"]
    Process(*submit, **only_there).finish()
    assert [Path(f"{rank}.json").read_bytes() for rank in range(2)] == [expected] * 2
    module, version = Path("seen").read_text().splitlines()
    assert Path(module).parent == package
    assert Process("treering", "--version", **only_there).finish().stdout == f"treering {version}\n"

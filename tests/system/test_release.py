"""Each way to install with pip runs the main job from outside the checkout.

test_programs.py does the same for `cmake --install`.
"""

import os
import re
import sys
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from harness import ROOT, Process, make_table, save, train

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

DIST = ROOT / "build/dist"  # from `make wheel`
SCRIPT = """
import treering as xgb

with xgb.collective.CommunicatorContext():
    model = xgb.train({}, xgb.DMatrix("train.csv"), 500)
    if xgb.collective.get_rank() == 0:
        model.save_model("python.json")
"""


class Installation:
    """A fresh environment. It borrows NumPy, as the tests fetch nothing."""

    def __init__(self, *what, builds=False, **variables):
        self.home = Path("fresh").resolve()
        Process(sys.executable, "-m", "venv", "--without-pip", self.home).finish()
        (self.packages,) = self.home.glob("lib/python*/site-packages")
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
        # A build needs the tools of the tests' own Python.
        where = ["--python", self.home, "install"]
        where = ["install", "--prefix", self.home] if builds else where
        installing = Process(sys.executable, "-m", "pip", *where, *offline, *what, **variables)
        installing.process.wait()  # for as long as a whole build takes
        installing.finish()
        numpy = metadata.distribution("numpy")
        for top in {file.parts[0] for file in numpy.files} - {".."}:
            (self.packages / top).symlink_to(numpy.locate_file(top))

    def run(self, *command):
        return Process(*command, PATH=f"{self.home}/bin:/usr/bin:/bin", PYTHONPATH="")

    def check_the_main_job(self):
        args = ["--data", save(make_table(20_000)), "--rounds", 500]
        expected = train(*args).model
        job = self.run("treering", "train", *args, "--workers", 3, "--model", "command.json")
        job.wait_for(r"^\[3\]")
        job.worker(1).kill()
        assert "recovered in" in job.finish().stderr
        Path("script.py").write_text(SCRIPT)
        submit = ["dmlc-submit", "--cluster=local", "--num-workers=2", "python", "script.py"]
        self.run(*submit).finish()
        assert Path("command.json").read_bytes() == Path("python.json").read_bytes() == expected

    def check_parquet_in_a_bucket(self, bucket):
        table = make_table(3000)
        expected = train("--data", save(table), "--rounds", 20).model
        bucket.put({"sales/0.parquet": table.assign(id=table.index).to_parquet()})
        places = ["--checkpoint-dir", f"{bucket.url}/run", "--model", f"{bucket.url}/model.json"]
        command = ["treering", "train", "--data", f"{bucket.url}/sales", "--ignore", "id", *places]
        variables = {"PATH": f"{self.home}/bin:/usr/bin:/bin", "PYTHONPATH": ""}
        bucket.run(*command, "--rounds", 20, "--workers", 8, **variables).finish()
        assert bucket.get("model.json") == expected
        count = f"import treering; print(treering.DMatrix('{bucket.url}/sales').num_row())"
        assert bucket.run("python", "-c", count, **variables).finish().stdout == "3000\n"

    def findings(self):
        text = self.run("treering", "doctor").finish().stdout
        return dict(re.findall(r"^  (\S.*?)  +(.*)$", text, re.M))


def test_the_wheel_needs_only_the_systems_libraries_and_serves_with_and_without_a_gpu(bucket):
    (wheel,) = DIST.glob("treering-*-manylinux*.whl")
    installed = Installation(wheel)
    installed.check_parquet_in_a_bucket(bucket)
    installed.check_the_main_job()

    binaries = [installed.home / "bin/treering", *installed.packages.glob("tr*/_*.so")]
    assert len(binaries) == 2
    for binary in binaries:
        found = re.findall(r"lib([\w+]+)\S* => (\S+)", Process("ldd", binary).finish().stdout)
        outside = {name for name, path in found if not path.startswith(str(installed.home))}
        assert outside <= {"c", "m", "z", "stdc++", "gcc_s"}

    assert "for sm_75 sm_80 sm_90 sm_100 sm_120, with PTX" in installed.findings()["build"]
    assert "nvidia-nccl" in next(installed.packages.glob("treering-*/METADATA")).read_text()
    installed.run(
        "treering", "train", "--data", "train.csv", "--rounds", 500, "device=cuda"
    ).finish()
    assert Path("model.json").read_bytes() == Path("command.json").read_bytes()


def test_the_wheel_has_the_notices_and_the_sdist_no_build():
    (wheel,), (sdist,) = DIST.glob("*.whl"), DIST.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive, tarfile.open(sdist) as source:
        names, tops = archive.namelist(), {name.split("/")[1] for name in source.getnames()}
    notices = {Path(name).name for name in names if "/licenses/third-party/" in name}
    assert not any(".libs/" in name for name in names)
    assert {"fmt", "hwy", "isal", "sodium", "ssl", "xxhash", "zstd"} <= notices
    assert {"asio", "cli11", "cub", "cuda-runtime", "nanobind", "nlohmann-json"} <= notices
    assert not {"build", ".venv"} & tops


def test_the_last_commit_installs_from_git_with_clang_and_without_cuda(bucket):
    installed = Installation(
        f"git+file://{ROOT}",
        "--config-settings=cmake.define.TREERING_CUDA=OFF",
        builds=True,
        CXX="clang++-19",
        CMAKE_BUILD_PARALLEL_LEVEL=os.cpu_count(),
    )
    installed.check_parquet_in_a_bucket(bucket)
    installed.check_the_main_job()
    assert re.fullmatch(r"Clang 19.*; no CUDA", installed.findings()["build"])

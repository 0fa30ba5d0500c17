"""The bundle for machines with a GPU, as far as it runs without one."""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Process

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder elsewhere")
    Process(ROOT / "jenkins/gpu-bundle.sh", folder / "b.tar.xz", TREERING_BUILD=BUILD).finish()
    Process("tar", "-xf", folder / "b.tar.xz", "-C", folder).finish()
    return folder / "treering-gpu-check"


def check(bundle, *args, status, **variables):
    run = Process(bundle / "jenkins/gpu-check.sh", *args, **variables).finish(status)
    assert Path("gpu-report.txt").read_text() == run.stdout
    return run.stdout


def test_it_needs_only_the_runtimes_of_c_and_cpp(bundle):
    path = {"LD_LIBRARY_PATH": f"{bundle}/build/lib:{bundle}/build:{bundle}/build/simulated"}
    modules = list((bundle / "build").rglob("_core*.so"))
    assert len(modules) >= 2
    for program in [*(bundle / "build").glob("treering*"), *modules]:
        listing = subprocess.check_output(["ldd", program], env=path, text=True)
        needs = re.findall(r"(\S+)\.so\S* => (.*)", listing)
        outside = {name for name, file in needs if not file.startswith(str(bundle))}
        assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"}, program


def test_without_a_gpu_nothing_counts_as_passed(bundle):
    report = check(bundle, status=3, CUDA_VISIBLE_DEVICES="")
    assert "GPUs: none" in report
    assert re.search(r"^1 passed, 0 failed, \d\d not run", report, re.MULTILINE)


def test_its_jobs_pass_on_the_simulator_and_the_report_says_so(bundle):
    # ctest runs the test programs that this leaves out.
    steps = "GPUs|example|tests over NCCL|streaming"
    report = check(bundle, "--simulated", "--only", steps, status=0)
    assert re.search(r"^passed +streaming from the host", report, re.MULTILINE)
    assert "THE SIMULATOR" in report
    assert report.count("the CPU's bytes") == 9


def test_the_flights_give_the_cpus_bytes_in_every_layout_with_a_worker_killed(bundle):
    report = check(bundle, "--simulated", "--only", "flights", status=0)
    passed = re.findall(r"^passed +flights (\S+) over (\w+) .*bytes after a kill", report, re.M)
    assert sorted(passed) == sorted(product(["1,1,1,1", "2,2", "1,3", "4"], ["nccl", "tcp"]))


def test_its_benchmark_runs_from_the_bundle_and_names_the_commit(bundle):
    options = ["--simulated", "--only", "small", "--trainers", "treering", "--repeats", 1]
    Process(sys.executable, bundle / "benchmarks/gpu.py", *options, PYTHONPATH="").finish()
    results = json.loads(Path("gpu-trial.json").read_text())
    assert results["works"]["small"]["trainers"]["treering"]["cpu"]["same"]
    assert results["commit"] == (bundle / "COMMIT").read_text().strip()


def test_a_fault_fails_it(bundle):
    fault = {"TREERING_SIMULATED_NCCL_SETUP": "fail"}
    report = check(bundle, "--simulated", "--only", "GPUs 2,2", status=1, **fault)
    assert re.search(r"passed +GPUs 2,2 over tcp.*\nFAILED +GPUs 2,2 over nccl", report)
    assert "set-up failed" in report

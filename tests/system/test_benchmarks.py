"""The benchmarks run, on few rows. Nothing here looks at how long anything takes."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Process

FOLDER = ROOT / "benchmarks"


def run_suite(suite, workload):
    options = ["--suites", suite, "--workloads", workload, "--workers", 2, "--repeats", 1]
    options += ["--shrink", 100, "--build", BUILD, "--output", "."]
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "tests")])
    Process(sys.executable, FOLDER / "compare.py", *options, PYTHONPATH=path).finish()
    return json.loads(Path(f"{suite}.json").read_text())["rows"]


def test_training_compares_like_with_like():
    rows = run_suite("training", "sparse")
    assert [(row["contender"], row["workers"]) for row in rows[-2:]] == [
        ("treering", 2),
        ("xgboost", 2),
    ]
    losses = [row["logloss"] for row in rows if "failed" not in row]
    assert losses == pytest.approx([losses[0]] * len(losses), rel=0.02)
    assert Path("training.png").read_bytes().startswith(b"\x89PNG")


def test_allreduce_has_every_peer():
    found = {(row["transport"], row["contender"]) for row in run_suite("allreduce", "tall")}
    assert found > {("shm", "Open MPI"), ("tcp", "Open MPI"), ("tcp", "Gloo"), ("shm", "treering")}


@pytest.mark.full
@pytest.mark.parametrize(
    "suite",
    [
        *("loop", "phases", "loading", "prediction", "memory", "matrices"),
        *("file_memory", "paging"),
        *("python_allreduce", "recovery", "slow_worker"),
        *("scaling", "encryption", "slow_link", "projection", "parquet"),
    ],
)
def test_the_other_suites(suite):
    assert len(run_suite(suite, "tall")) > 1


@pytest.mark.full
def test_the_largest_run_learns():
    (row,) = run_suite("hundred_million", "tall")
    assert row["logloss"] < 0.65


def test_run_and_time_ends_with_its_result():
    cpu = min(os.sched_getaffinity(0))
    Path("mine.sh").write_text(f"WORKERS=2\nTHREADS=1\nCPUS=({cpu} {cpu})\nTARGET_AUC=0.76\n")
    script, variables = FOLDER / "run_and_time.sh", {"DATA_DIR": "data", "VENV": sys.prefix}
    run = Process(script, "mine.sh", USER="someone", **variables).finish()
    assert re.fullmatch(r"RESULT,flights-mine,,[\d.]+,someone,[\d-]+ [\d:]+\n", run.stdout)
    *earlier, last = map(float, re.findall(r"valid-auc:(\S+)", run.stderr))
    assert max(earlier) < 0.76 <= last
    assert "two-cores" in Process(script, "absent", **variables).finish(status=2).stderr


def run_gpu_benchmark(*options, status=0, packages=ROOT / "tests", **variables):
    command = [sys.executable, FOLDER / "gpu.py", "--simulated", "--build", BUILD, *options]
    run = Process(*command, PYTHONPATH=packages, **variables).finish(status)
    return run, json.loads(Path("gpu-trial.json").read_text())


@pytest.mark.cuda
def test_the_gpu_benchmark_runs_every_work_on_the_simulator():
    run, results = run_gpu_benchmark("--trainers", "treering", "xgboost", "--repeats", 2)
    assert "SIMULATOR" in results["gpu"]
    assert "SIMULATOR" in run.stdout
    assert results["ratios"] == {}
    assert results["skipped"] == results["faults"] == []
    assert results["limits"]["launch_and_wait_us"] > 0
    assert {"tall-cold", "tall-warm", "prediction", "shap", "cpu-1"} < results["works"].keys()
    for name, work in results["works"].items():
        ours, theirs = work["trainers"]["treering"], work["trainers"]["xgboost"]
        metric = "ndcg@10" if name == "ranking" else "logloss"
        assert ours[metric] == pytest.approx(theirs[metric], rel=0.15), name
        assert re.search(rf"^{name} +[\d.]+ +[12] +[\d.]+x", run.stdout, re.MULTILINE)
        if not name.startswith(("cpu", "tall-cold")):
            assert ours["cpu"]["same"], name
    for name in ("tall-warm", "prediction"):
        kernels = results["works"][name]["trainers"]["treering"]["kernels"]
        assert sum(kernel["launches"] for kernel in kernels.values()) > 0


@pytest.mark.cuda
def test_a_peers_crash_is_recorded_and_a_variant_that_fails_is_a_fault():
    Path("peers").mkdir()
    Path("peers/falcata.py").write_text("import os\nos.write(2, b'it broke')\nos._exit(7)")
    options = ["--only", "small", "--trainers", "treering", "falcata", "--no-checks"]
    options += ["--variant", "upload_bytes=4096", "--variant", "absent=1"]
    _, results = run_gpu_benchmark(*options, status=1, packages=Path("peers").resolve())
    trainers = results["works"]["small"]["trainers"]
    assert trainers["falcata"] == {"repeats": 0, "failed": "it ended with status 7: it broke"}
    assert trainers["treering[upload_bytes=4096]"]["sha256"] == trainers["treering"]["sha256"]
    (fault,) = results["faults"]
    assert re.match(r"small: treering\[absent=1\] failed: .*TREERING_GPU_TUNING", fault)


@pytest.mark.cuda
def test_a_peer_that_hangs_is_stopped_at_the_deadline():
    Path("peers").mkdir()
    Path("peers/bonsai.py").write_text("import signal\nsignal.pause()")
    options = ["--only", "small|auc", "--trainers", "bonsai", "--seconds", 3]
    _, results = run_gpu_benchmark(*options, status=1, packages=Path("peers").resolve())
    assert "small" in results["skipped"]
    for work in results["works"].values():
        assert "time ran out" in work["trainers"]["bonsai"]["skipped"]


@pytest.mark.cuda
def test_a_simulated_run_cannot_replace_the_results_of_a_real_gpu():
    options = ["--simulated", "--output", FOLDER / "results/gpu.json"]
    assert "on real GPUs" in Process(sys.executable, FOLDER / "gpu.py", *options).finish(2).stderr


def test_repeats_go_to_the_favoured_trainers_first_and_then_to_the_quickest(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    from gpu_suite.race import plan_repeats

    costs = {"ours": 1, "main peer": 3, "slow": 5, "quick": 2}
    favoured = {"ours", "main peer"}
    assert plan_repeats(costs, favoured, 4, seconds=9) == {"ours": 3, "main peer": 2}
    assert plan_repeats(costs, favoured, 4, seconds=21) == {"ours": 4, "main peer": 4, "quick": 2}
    assert plan_repeats(costs, favoured, 4, seconds=-1) == {}

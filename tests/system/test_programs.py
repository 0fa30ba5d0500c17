"""Programs of the user's own, on Rabit's API and on ours."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Process, kill_at, treering

DRILL = BUILD / "treering-drill"
CALLS_IN_A_STEP = 6


def launch(program, *args, workers=4, options=(), **variables):
    return treering("run", "-np", workers, *options, "--", program, *args, **variables)


def checksums(*args, **options):
    run = launch(DRILL, *args, **options).finish()
    return set(re.findall(r"checksum (\d+)", run.stdout)), run.stderr


@pytest.mark.parametrize("kind", ["local", "lazy"])
@pytest.mark.parametrize("rank", range(4))
def test_a_kill_at_each_version_and_sequence(rank, kind):
    expected, _ = checksums(kind)
    assert len(expected) == 1
    # A step's last call is its checkpoint, or in the last step Finalize.
    for version in range(3):
        for call in range(CALLS_IN_A_STEP + 1):
            found, stderr = checksums(kind, f"mock={rank},{version},{call},0")
            assert (found, stderr.count("was killed")) == (expected, 1), (version, call)


@pytest.mark.parametrize("task", [0, 3])
def test_a_kill_at_every_message_also_inside_checkpoints(task):
    expected, _ = checksums()
    for nth in range(1, 1000):
        switch = kill_at(f"{task}:0:send:{nth}")
        found, stderr = checksums(**switch)
        assert found == expected, nth
        if "was killed" not in stderr:
            break
    assert 60 < nth < 999


@pytest.mark.parametrize(
    "mocks",
    [
        pytest.param(["1,2,1,0", "1,0,1,1", "1,2,0,2"], id="again-while-replaying"),
        pytest.param(["0,1,3,0", "1,1,3,0"], id="with-one-of-its-copies"),
        pytest.param(["0,1,2,0", "1,1,3,0", "2,1,4,0", "3,1,5,0"], id="each-in-turn"),
        pytest.param([f"{rank},2,0,0" for rank in range(4)], id="all"),
    ],
)
def test_several_kills(mocks):
    found, stderr = checksums("together", *(f"mock={mock}" for mock in mocks))
    assert (found, stderr.count("was killed")) == (checksums()[0], len(mocks))


def test_without_local_state_one_survivor_is_enough():
    found, stderr = checksums("lazy", *(f"mock={rank},2,3,0" for rank in (0, 1, 3)))
    assert found == checksums("lazy")[0]
    assert "going on from checkpoint 2" in stderr


def test_a_rank_lost_with_both_its_copies_is_a_named_error():
    run = launch(DRILL, "together", *(f"mock={rank},2,0,0" for rank in (0, 1, 3))).finish(status=1)
    assert "the local state of rank 3 at checkpoint 2 is lost" in run.stderr


@pytest.mark.parametrize("restarts", [0, 3])
@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("check", r"error: rank 1 on \S+: row 7 is bad"),
        ("finalize", r"different collective calls\n(.*(finalize|allreduce \(sum\)).*\n){2}"),
    ],
)
def test_a_workers_own_error_is_the_cause(how, cause, restarts):
    run = launch(DRILL, how, options=["--max-restarts", restarts]).finish(status=1)
    assert re.search(cause, run.stderr)
    assert run.stderr.count("error") == 1
    assert "restarting" not in run.stderr
    assert "checksum" not in run.stdout


def test_a_restarted_worker_that_makes_other_calls_ends_the_job():
    stderr = launch(DRILL, "stray", "mock=1,1,2,0").finish(status=1).stderr
    assert re.search(r"now: broadcast of 1 byte.*\n  before: allreduce \(sum\) of 9,000", stderr)


@pytest.mark.parametrize(
    ("limit", "scope"), [(100_000, "before the next one"), (1000, "any fault")]
)
def test_past_the_logs_limit_it_warns_once_and_a_fault_is_an_error(limit, scope):
    found, stderr = checksums(TREERING_LOG_LIMIT=limit)
    assert found == checksums()[0]
    assert stderr.count("warning") == stderr.count(scope) == 1
    run = launch(DRILL, "local", "mock=2,1,3,0", TREERING_LOG_LIMIT=limit)
    assert "kept no log" in run.finish(status=1).stderr


def test_a_slow_worker_is_named_and_never_evicted():
    run = launch(DRILL, "dawdle", options=["--timeout", 2], TREERING_SLOW_NOTICE=3)
    run.wait_for(r"the others have waited \d+ s for rank 1 on [^\s,]+, alive")
    Path("go-on").touch()
    assert "lost" not in run.finish().stderr
    assert run.stderr.count("waited") == 1


def test_what_a_program_prints_cannot_steer_the_terminal():
    assert "\\x1b[2Jgone\n" in launch(DRILL, "escape").finish().stdout


def test_alone_it_is_a_job_of_one_and_a_wrong_mock_is_refused():
    assert re.findall(r"\d+", Process(DRILL).finish().stdout) == list(checksums(workers=1)[0])
    assert "RANK,VERSION" in Process(DRILL, "mock=1,2").finish(status=2).stderr


def test_the_kmeans_example_recovers():
    kmeans = BUILD / "treering-example-kmeans"
    centres = launch(kmeans).finish().stdout
    numbers = [float(word) for word in centres.split() if word != "centre"]
    assert numbers == pytest.approx([0, 0, 10, 5, 20, 10], abs=0.05)
    assert launch(kmeans, "mock=1,2,0,0", "mock=0,0,0,0").finish().stdout == centres


def test_the_logistic_regression_example_recovers():
    program = BUILD / "treering-example-logistic-regression"
    weights = launch(program).finish().stdout
    assert [float(word) for word in weights.split()[1:]] == pytest.approx([1, -2, 0.5], abs=0.05)
    run = launch(program, **kill_at("2:0:send:300")).finish()
    assert run.stdout == weights
    assert re.search(r"going on from checkpoint [1-9]", run.stderr)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, so that no path can have been built in."""
    folder = tmp_path_factory.mktemp("installed")
    Process("cmake", "--install", BUILD, "--prefix", folder / "first").finish()
    return (folder / "first").rename(folder / "moved")


def test_a_cmake_project_finds_each_library(prefix):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(theirs CXX)
        find_package(treering 0.1 REQUIRED)
        add_executable(old {ROOT}/examples/kmeans.cc)
        set_target_properties(old PROPERTIES CXX_STANDARD 11)
        target_link_libraries(old treering::rabit)
        add_executable(new {ROOT}/examples/logistic_regression.cc)
        target_link_libraries(new treering::collective)
        add_executable(trees {ROOT}/examples/boosting.cc)
        target_link_libraries(trees treering::treering)
    """)
    Process("cmake", "-B", "theirs", f"-DCMAKE_PREFIX_PATH={prefix}").finish()
    Process("cmake", "--build", "theirs").finish()
    submit = [prefix / "bin/dmlc-submit", "--cluster=local", "--num-workers=2"]
    assert "centre" in Process(*submit, "theirs/old", "mock=1,1,1,0").finish().stdout
    assert "weights" in Process("theirs/new").finish().stdout
    assert "mean absolute error 0.0" in Process("theirs/trees", "alone.json").finish().stdout
    kill = kill_at("1:0:send:400")
    assert "was killed" in Process(*submit, "theirs/trees", **kill).finish().stderr
    assert Path("model.json").read_bytes() == Path("alone.json").read_bytes()


def test_a_c_program_builds_with_pkg_config_and_recovers(prefix):
    (file,) = prefix.rglob("treering-rabit.pc")
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", file], text=True).split()
    Process("cc", "-std=c99", "-Wall", "-Werror", ROOT / "tests/programs/drill.c", *flags).finish()
    run = launch("./a.out", "mock=2,2,1,0", workers=3).finish()
    assert (run.stdout, run.stderr.count("was killed")) == ("18 201 2 1\n", 1)

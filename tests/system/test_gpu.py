"""The command on simulated GPUs: real processes, and the kernels that ship."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BUILD,
    DMLC_SUBMIT,
    ROOT,
    Process,
    kill_at,
    make_table,
    report,
    save,
    train,
    treering,
)

pytestmark = pytest.mark.cuda

SIMULATED = BUILD / "treering-simulated"
LAYOUTS = [[1, 1, 1, 1], [2, 2], [1, 3], [4]]
ROUNDS, DEPTH = 3, 3
# auc gathers both sets' predictions in each round, and their labels in the first.
COLLECTIVES_IN_A_ROUND = 2 + DEPTH + 2
COLLECTIVES_IN_THE_FIRST_ROUND = COLLECTIVES_IN_A_ROUND + 2


def simulated(*args, **variables):
    return Process(SIMULATED, *args, **{"TREERING_SIMULATED_GPUS": 4, **variables})


class GpuJob:
    def __init__(self, *parameters, rounds=ROUNDS):
        table = make_table(900, classes=2)
        self.args = ["--data", save(table[:800]), "--valid", save(table[800:], "valid.csv")]
        self.args += ["--rounds", rounds, "--report", "run.json", f"max_depth={DEPTH}"]
        self.args += ["objective=binary:logistic", "subsample=0.8", "eval_metric=auc"]
        self.args += parameters
        self.reference = train(*self.args)
        Path("model.json").unlink()

    def submit(self, gpus, *args, only=None, **variables):
        """`only` maps "task:attempt", or a task for its first attempt, to its own variables."""
        script = "".join(
            f'[ "$DMLC_TASK_ID:$DMLC_NUM_ATTEMPT" = {who} ] && export {setting}; '
            for key, setting in (only or {}).items()
            for who in [key if isinstance(key, str) else f"{key}:0"]
        )
        return Process(
            DMLC_SUBMIT,
            "--cluster=local",
            f"--num-workers={len(gpus)}",
            f"--gpus-per-worker={','.join(map(str, gpus))}",
            *["sh", "-c", script + 'exec "$@"', "sh", SIMULATED, "train", *self.args, *args],
            **{"TREERING_SIMULATED_GPUS": 4, **variables},
        )

    def check(self, run):
        run.finish()
        assert Path("model.json").read_bytes() == self.reference.model
        assert run.stdout == self.reference.stdout
        Path("model.json").unlink()
        return run

    def run(self, gpus, *args, **options):
        run = self.check(self.submit(gpus, *args, **options))
        assert report()["gpus"] == gpus
        return run

    def run_alone(self, *args, **variables):
        return self.check(simulated("train", *self.args, *args, **variables))


@pytest.fixture
def job():
    return GpuJob()


def devices_by_rank(run):
    ranks = re.findall(r"^  rank \d+ on \S+: (.*)", run.stderr, re.MULTILINE)
    return [[int(number) for number in re.findall(r"cuda:(\d+)", line)] for line in ranks]


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_partitioning_is_reported_as_a_phase_of_its_own(policy):
    args = ["--data", save(make_table(300)), "--rounds", 2, "--report", "run.json"]
    simulated("train", *args, "device=cuda", "max_depth=3", f"grow_policy={policy}").finish()
    assert report()["phases"]["partitioning"] > 0


@pytest.mark.parametrize("transport", ["nccl", "tcp"])
@pytest.mark.parametrize("gpus", LAYOUTS, ids=str)
def test_each_layout_gives_the_bytes_of_the_cpu(job, gpus, transport):
    run = job.run(gpus, TREERING_TRANSPORT=transport, TREERING_SIMULATED_SEED=len(gpus))
    expected = "none" if (gpus, transport) == ([4], "tcp") else transport
    assert report()["transport"] == expected
    assert f"transport: {expected}" in run.stderr
    assert [len(devices) for devices in devices_by_rank(run)] == gpus
    assert sorted(d for devices in devices_by_rank(run) for d in devices) == [0, 1, 2, 3]
    assert "warning" not in run.stderr
    assert "instead of NCCL" not in run.stderr


def test_cpu_workers_join_in_and_count_as_one_gpu(job):
    run = job.run([3, 0, 1])
    assert report()["transport"] == "shm"
    assert run.stderr.count("instead of NCCL, as rank 1") == 1
    assert report()["rows_by_rank"] == pytest.approx([480, 160, 160], abs=15)


@pytest.mark.parametrize(
    ("args", "devices"),
    [
        (["device=cuda"], [[0]]),
        (["device=cuda:2"], [[2]]),
        (["tree_method=gpu_hist", "gpu_id=1", "n_gpus=2"], [[1, 2]]),
        (["device=cuda", "n_gpus=-1"], [[0, 1, 2, 3]]),
        (["device=cuda", "--workers", 3], [[0], [1], [2]]),
        (["device=cuda", "n_gpus=-1", "--workers", 2], [[0, 1], [2, 3]]),
        (["device=cpu", "n_gpus=2", "--workers", 2, "--gpus-per-worker", 1], []),
        (["device=cpu", "gpu_id=0", "tree_method=gpu_hist"], []),
        (["n_gpus=0", "--workers", 2, "--gpus-per-worker", 1], [[0], [1]]),
        (["device=cuda:1", "gpu_id=-1"], [[1]]),
    ],
    ids=str,
)
def test_each_way_to_ask_for_gpus(job, args, devices):
    assert devices_by_rank(job.run_alone(*args)) == devices


def test_more_workers_than_gpus_share_them_without_nccl(job):
    run = job.run_alone("device=cuda", "--workers", 3, TREERING_SIMULATED_GPUS=2)
    assert devices_by_rank(run) == [[0], [1], [0]]
    assert report()["transport"] == "shm"
    assert re.search(r"instead of NCCL, as rank 0 on \S+ and rank 2 on \S+ share a GPU", run.stderr)


@pytest.mark.parametrize("gpus", LAYOUTS, ids=str)
def test_a_kill_inside_nccl_restarts_only_that_worker(job, gpus):
    victim = len(gpus) - 1
    nth = gpus[victim] * (1 + COLLECTIVES_IN_THE_FIRST_ROUND + 4)
    run = job.run(gpus, only={victim: f"TREERING_SIMULATED_NCCL_KILL={nth}"})
    assert run.stderr.count("was lost: it was killed") == report()["restarts"] == 1
    # A worker that is alone may die before its first round has reached the launcher.
    assert re.search(f"going on from round {1 if victim else '[01]'}", run.stderr)
    assert report()["transport"] == "nccl"


def test_a_kill_inside_each_nccl_call_from_set_up_through_the_second_round(job):
    for nth in range(1, 2 + COLLECTIVES_IN_THE_FIRST_ROUND + COLLECTIVES_IN_A_ROUND):
        job.run([1, 2], only={0: f"TREERING_SIMULATED_NCCL_KILL={nth}"})
        assert (report()["restarts"], report()["transport"]) == (1, "nccl"), nth


def flips(collectives):
    return "TREERING_SIMULATED_NCCL_FLIP=" + ",".join(map(str, collectives))


DAMAGE = r"rank (\d) on \S+ received damaged data over NCCL on cuda:(\d); linking up again"


def test_a_bit_that_one_gpu_receives_flipped_is_mended_in_each_call_of_two_rounds(job):
    for nth in range(2, 2 + COLLECTIVES_IN_THE_FIRST_ROUND + COLLECTIVES_IN_A_ROUND):
        second_gpu = {1: flips([2 * nth])}
        run = job.run([1, 2], only=second_gpu, TREERING_SIMULATED_SEED=nth)
        assert re.findall(DAMAGE, run.stderr) == [("1", "2")], nth
        assert (report()["restarts"], report()["transport"]) == (0, "nccl"), nth
        assert "damaged data over NCCL" in str(report()["faults"])


@pytest.mark.parametrize(
    ("policy", "sent"), [("depthwise", 0), ("depthwise", 1), ("lossguide", 0), ("lossguide", 1)]
)
def test_many_flipped_bits_in_one_training_change_no_byte(policy, sent):
    job = GpuJob(f"grow_policy={policy}", rounds=16)
    # The gaps leave room for a round, and differ so that the flips meet different calls.
    collectives = itertools.accumulate(20 + step % 7 for step in range(30))
    run = job.run([1, 1], only={1: flips(collectives)}, TREERING_SIMULATED_NCCL_FLIP_SENT=sent)
    assert len(re.findall(DAMAGE, run.stderr)) >= 4
    assert report()["restarts"] == 0


def test_a_worker_with_no_tracker_mends_damage_between_its_gpus_unless_it_persists(job):
    run = job.run_alone("n_gpus=2", TREERING_SIMULATED_NCCL_FLIP="9,50")
    assert len(re.findall(DAMAGE, run.stderr)) == 2

    always = ",".join(map(str, range(1, 500)))
    run = simulated("train", *job.args, "n_gpus=2", TREERING_SIMULATED_NCCL_FLIP=always)
    assert "were damaged 5 times in a row" in run.finish(status=1).stderr
    assert not Path("model.json").exists()


@pytest.mark.parametrize("gpus", [*LAYOUTS[:3], [2, 0]], ids=str)
def test_a_kill_inside_a_sum_over_tcp(job, gpus):
    def survive(nth):
        switch = kill_at(f"0:0:send:{nth}")
        run = job.run(gpus, TREERING_TRANSPORT="tcp", **switch)
        assert report()["restarts"] == 1
        return "going on from round 0" not in run.stderr

    # Steps are shorter than a round, so one of them lands in the second or third.
    assert any(survive(nth) for nth in range(40 * len(gpus), 1000, 7 * len(gpus)))


def test_a_worker_whose_nccl_does_not_abort_exits_to_be_restarted(job):
    only = {0: "TREERING_SIMULATED_NCCL_KILL=9", 1: "TREERING_SIMULATED_NCCL_ABORT=hang"}
    # A worker that heard of the kill before it made the call would rightly go on.
    run = job.run(
        [1, 1, 1], only=only, TREERING_NCCL_TIMEOUT=5, TREERING_SIMULATED_NCCL_KILL_WAITS=1
    )
    assert "NCCL did not abort" in run.stderr
    assert report()["restarts"] == 2


@pytest.mark.parametrize("workers", [[], ["--workers", 2]], ids=str)
@pytest.mark.parametrize("set_up", [{}, {"TREERING_SIMULATED_NCCL_SETUP": "hang"}], ids=len)
def test_an_abort_that_hangs_with_no_call_under_way_is_left_behind(job, workers, set_up):
    hang = {"TREERING_SIMULATED_NCCL_ABORT": "hang", "TREERING_NCCL_TIMEOUT": 4, **set_up}
    run = job.run_alone("n_gpus=2", *workers, **hang)
    assert report()["restarts"] == 0
    assert (report()["transport"] != "nccl") == ("its set-up hung" in run.stderr) == bool(set_up)


def test_an_old_nccl_is_not_used(job):
    Path("old.cc").write_text('extern "C" int ncclGetVersion(int* v) { *v = 22105; return 0; }')
    Process("c++", "-shared", "-fPIC", "old.cc", "-o", "old.so").finish()
    run = job.run([1, 1], TREERING_NCCL_LIBRARY="./old.so")
    assert "has NCCL 2.21, and 2.24 is needed" in run.stderr


def test_dead_links_of_large_sums_show_in_the_trial(job):
    dead = {"TREERING_SIMULATED_NCCL_DEAD_LINKS": "channels", "TREERING_NCCL_TIMEOUT": 3}
    assert "its set-up hung" in job.run([1, 1], **dead).stderr
    assert (report()["transport"], report()["restarts"]) == ("shm", 0)


def test_ptx_that_the_driver_cannot_compile_is_one_error_and_no_restart(job):
    future = {"TREERING_SIMULATED_CAPABILITY": 150, "TREERING_SIMULATED_NEWEST_PTX": 80}
    run = job.submit([1, 1], **future).finish(status=1)
    assert "restarting" not in run.stderr
    assert run.stderr.count("the kernels of this build do not run on cuda:") == 1
    assert "update the NVIDIA driver, build with -DCMAKE_CUDA_ARCHITECTURES=150" in run.stderr


@pytest.mark.parametrize(
    ("setting", "gpus", "restarts", "message"),
    [
        ("CUDA_VISIBLE_DEVICES=3", [2, 1], 1, "goes on with what it sees"),
        ("CUDA_VISIBLE_DEVICES=", [2, 0], 1, "the CPU takes over"),
        ("TREERING_SIMULATED_MEMORY=100000", [2, 2], 2, "too little memory"),
    ],
)
def test_a_replacement_with_worse_gpus_costs_no_progress(job, setting, gpus, restarts, message):
    only = {1: "TREERING_SIMULATED_NCCL_KILL=28", "1:1": setting}
    run = job.check(job.submit([2, 2], only=only))
    assert (report()["gpus"], report()["restarts"]) == (gpus, restarts)
    assert message in run.stderr
    assert "going on from round 1" in run.stderr


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("TREERING_NCCL_LIBRARY=missing.so", r"rank 1 on \S+ cannot load NCCL \(missing.so"),
        ("TREERING_NCCL_LIBRARY=libm.so.6", r"rank 1 on \S+ has an NCCL without"),
        ("NCCL_COMM_BLOCKING=1", r"rank 1 on \S+ has NCCL_COMM_BLOCKING set"),
        ("TREERING_SIMULATED_NCCL_SETUP=fail", r"its set-up failed for rank"),
        ("TREERING_SIMULATED_NCCL_SETUP=hang", r"its set-up hung for 3 s"),
    ],
)
def test_all_fall_back_if_one_rank_cannot_use_nccl(job, setting, reason):
    run = job.run([1, 2, 1], only={1: setting}, TREERING_NCCL_TIMEOUT=3)
    assert (report()["transport"], report()["restarts"]) == ("shm", 0)
    assert len(re.findall(f"on the host instead of NCCL, as {reason}", run.stderr)) == 1

    forced = job.submit(
        [1, 1], only={1: setting}, TREERING_NCCL_TIMEOUT=3, TREERING_TRANSPORT="nccl"
    )
    forced.finish(status=1 if "SETUP" in setting else 2)
    assert re.search(f"TREERING_TRANSPORT is nccl, but {reason}", forced.stderr)


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"TREERING_SIMULATED_DRIVER": 0}, "there is no NVIDIA driver"),
        ({"TREERING_SIMULATED_DRIVER": 12040}, "driver is too old (it has CUDA 12.4"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "no GPU is visible"),
        ({"TREERING_SIMULATED_CAPABILITY": 70}, "7.0, and CUDA 13 needs 7.5; use a T4 or a later"),
    ],
)
def test_without_a_usable_gpu_the_cpu_takes_over(job, variables, reason):
    run = job.run_alone("device=cuda", "--workers", 2, **variables)
    assert run.stderr.count("warning") == run.stderr.count(reason) == 1
    assert report()["gpus"] == [0, 0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["device=cuda:4"], "there is no cuda:4"),
        (["device=cuda", "n_gpus=5"], "asks for 5 GPUs, but sees 4"),
        (["gpu_id=3", "n_gpus=2"], "asks for 2 GPUs from cuda:3 on"),
        (["--workers", 3, "--gpus-per-worker", "1,3"], "--gpus-per-worker"),
        (["--workers", 2, "--gpus-per-worker", "1,x"], "--gpus-per-worker"),
    ],
    ids=str,
)
def test_gpus_that_do_not_exist_are_refused(job, args, message):
    assert message in simulated("train", *job.args, *args).finish(status=2).stderr
    assert not Path("model.json").exists()


def test_too_little_memory_is_an_error_that_says_how_much_is_enough(job):
    run = job.submit([1, 1], TREERING_SIMULATED_MEMORY=100_000).finish(status=1)
    assert "restarting" not in run.stderr
    needed = float(re.search(r"too little memory: ([\d.]+) MiB is needed", run.stderr).group(1))
    job.submit([1, 1], TREERING_SIMULATED_MEMORY=int((needed - 0.2) * 2**20)).finish(status=1)
    job.run([1, 1], TREERING_SIMULATED_MEMORY=int((needed + 0.1) * 2**20))


STREAMING = r"warning: on \S+, training needs .* so ([\d.]+) MiB of rows stream from host memory"


class WideJob(GpuJob):
    """Its bins take 0.5 MiB, and the values of its validation set 2 MiB."""

    def __init__(self):
        table = np.random.default_rng(1).integers(0, 9, (4096, 129))
        np.savetxt("wide.csv", table, fmt="%d", delimiter=",")
        self.args = ["--data", "wide.csv", "--valid", "wide.csv", "--rounds", 2, "max_depth=2"]
        self.args += ["--report", "run.json"]
        self.reference = train(*self.args)
        Path("model.json").unlink()


def streamed_mebibytes(run):
    return [float(amount) for amount in re.findall(STREAMING, run.stderr)]


def test_a_gpu_streams_what_it_has_no_room_for_and_refuses_what_cannot_stream():
    job = WideJob()
    small = {"TREERING_GPU_TUNING": "upload_bytes=20000"}

    def streamed_with(memory):
        run = job.run_alone("device=cuda", TREERING_SIMULATED_MEMORY=int(memory * 2**20), **small)
        return streamed_mebibytes(run)

    run = simulated("train", *job.args, "device=cuda", TREERING_SIMULATED_MEMORY=300_000, **small)
    error = run.finish(status=1).stderr
    least = float(re.search(r"too little memory: ([\d.]+) MiB is needed", error).group(1)) + 0.1
    assert least < 1
    assert not Path("model.json").exists()
    assert streamed_with(least) == [2.5]
    assert 2 < streamed_with(least + 0.45)[0] < 2.5
    assert streamed_with(least + 1.5) == [2]
    assert streamed_with(least + 4) == []


def test_workers_that_stream_say_so_once_and_recover_from_a_kill():
    job = WideJob()
    little = {"TREERING_GPU_TUNING": "memory_bytes=500000"}
    run = job.run([1, 2], only={1: "TREERING_SIMULATED_NCCL_KILL=13"}, **little)
    assert (report()["restarts"], report()["transport"]) == (1, "nccl")
    assert len(streamed_mebibytes(run)) == 1


def test_rows_that_cannot_be_pinned_are_refused_at_the_start():
    limits = {"TREERING_SIMULATED_MEMORY": 1_500_000, "TREERING_SIMULATED_PINNED_MEMORY": 10**6}
    run = WideJob().submit([1], TREERING_GPU_TUNING="upload_bytes=20000", **limits).finish(status=1)
    assert re.search(r"2\.\d MiB of pinned memory is needed, .*\n.*next: use more", run.stderr)
    assert "restarting" not in run.stderr
    assert not Path("model.json").exists()


def test_gpus_without_room_for_all_rows_leave_auc_to_the_host():
    args = ["--data", save(make_table(100_000, classes=2)[["label", "size"]]), "--rounds", 2]
    args += ["objective=binary:logistic", "max_depth=2", "eval_metric=auc"]
    reference = train(*args)
    Path("model.json").unlink()
    run = simulated("train", *args, "n_gpus=4", TREERING_SIMULATED_MEMORY=4_000_000).finish()
    assert (Path("model.json").read_bytes(), run.stdout) == (reference.model, reference.stdout)


def test_all_ranks_leave_auc_to_the_host_if_one_has_no_room_for_all_rows(job):
    job.run([1, 1], only={1: "TREERING_GPU_TUNING=memory_bytes=100000"})
    assert (report()["transport"], report()["restarts"]) == ("nccl", 0)


@pytest.mark.parametrize("transport", ["nccl", "tcp"])
@pytest.mark.parametrize("launch", [1, 45, 113, 120])  # two in set-up, and two in a round
def test_a_sticky_cuda_error_restarts_that_worker(job, launch, transport):
    only = {1: f"TREERING_SIMULATED_FAIL_LAUNCH={launch}"}
    run = job.run([2, 1], only=only, TREERING_TRANSPORT=transport)
    assert re.search(r"\[rank 1\].* CUDA failed to .* on cuda:2", run.stderr)
    assert report()["restarts"] == 1


@pytest.mark.parametrize(
    "kind", [[], ["--margin"], ["--leaf"], ["--class"], ["--contribs"]], ids=str
)
def test_prediction_on_a_gpu_prints_what_the_cpu_prints(kind):
    data = save(make_table(1500, classes=3))
    train("--data", data, "--rounds", 4, "objective=multi:softprob")
    args = ["predict", "--model", "model.json", "--data", data, *kind]
    run = simulated(*args, "--device", "cuda:1").finish()
    assert (run.stdout, run.stderr) == (treering(*args).finish().stdout, "")
    broken = simulated(*args, "--device", "cuda", TREERING_SIMULATED_FAIL_LAUNCH=1)
    assert "CUDA failed" in broken.finish(status=1).stderr


def test_indices_in_the_millions():
    rows = (f"{i % 3} {i % 5 * 999_999}:{i % 7} 5000000:{i % 4}\n" for i in range(200))
    Path("train.libsvm").write_text("".join(rows))
    args = ["--data", "train.libsvm", "--valid", "train.libsvm", "--rounds", 2, "max_depth=3"]
    expected = train(*args)
    run = simulated("train", *args, "device=cuda").finish()
    assert (Path("model.json").read_bytes(), run.stdout) == (expected.model, expected.stdout)


def test_a_program_builds_against_the_installed_gpu_group_and_recovers():
    Process("cmake", "--install", BUILD, "--prefix", "installed").finish()
    cache = (BUILD / "CMakeCache.txt").read_text()
    toolkit = Path(re.search(r"^TREERING_CUDART:\w+=(.*)", cache, re.M).group(1)).parents[1]
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(theirs CXX)
        find_package(treering 0.1 REQUIRED)
        add_executable(sum {ROOT}/examples/gpu_allreduce.cc)
        target_include_directories(sum PRIVATE {toolkit}/include)
        target_link_libraries(sum treering::treering {BUILD}/libgpu_simulator.so)
    """)
    Process("cmake", "-B", "theirs", f"-DCMAKE_PREFIX_PATH={Path.cwd()}/installed").finish()
    Process("cmake", "--build", "theirs").finish()

    # The installed library holds the real CUDA runtime, so its twin takes its place.
    program = f"LD_LIBRARY_PATH={BUILD}/simulated/lib exec theirs/sum"
    kill = '[ "$DMLC_TASK_ID:$DMLC_NUM_ATTEMPT" = 2:0 ] && export TREERING_SIMULATED_NCCL_KILL=2;'
    run = simulated("run", "-np", 4, "--", "sh", "-c", kill + program).finish()
    assert (run.stdout, run.stderr.count("restarting")) == ("the sum is 10, by NCCL\n", 1)
    run = simulated("run", "-np", 3, "--", "sh", "-c", program, TREERING_SIMULATED_GPUS=2).finish()
    assert run.stdout == "the sum is 6, by the host\n"
    assert re.search(r"instead of NCCL, as rank 0 on \S+ and rank 2 on \S+ share a GPU", run.stderr)

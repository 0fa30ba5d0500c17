"""`collective.allreduce` of arrays on simulated GPUs, in real jobs. NumPy's are the oracle."""

import os
import signal
import sys

import gpu_arrays as gpu
import numpy as np
import pytest
from harness import TREERING, Process
from treering import collective
from treering.collective import Op

pytestmark = pytest.mark.cuda

WORKERS = 3


def run_job(program, **variables):
    """Each worker calls `program(rank)`, and has the GPU with its number."""
    call = f"import {__name__} as t; t.work(t.{program.__name__})"
    command = [TREERING, "run", "-np", WORKERS, "--", sys.executable, "-c", call]
    return Process(*command, **gpu.simulator_environment(WORKERS), **variables).finish()


def work(program):
    with collective.CommunicatorContext():
        program(collective.get_rank())


def values_of(rank, dtype):
    return np.random.default_rng(rank).integers(0, 40, (5, 30)).astype(dtype)


def all_values(dtype):
    return np.array([values_of(rank, dtype) for rank in range(WORKERS)])


def reduced(given, op=Op.SUM):
    """The result, and the bytes that crossed the bus."""
    results = []
    crossed = gpu.bytes_over_bus(lambda: results.append(collective.allreduce(given, op)))
    return results[0], crossed


def every_kind_and_type(rank):
    over_nccl = os.environ["TREERING_TRANSPORT"] == "nccl"
    for kind in (gpu.fake_torch().tensor, gpu.fake_cupy().asarray):
        for dtype in ("i1", "u1", "i4", "u8", "f4", "f8"):
            for op, oracle in [(Op.SUM, np.sum), (Op.MIN, np.min), (Op.MAX, np.max)]:
                given = kind(values_of(rank, dtype), rank)
                result, crossed = reduced(given, op)
                assert (type(result), result.dtype, result.device_number) == (kind, dtype, rank)
                assert crossed == (0 if over_nccl else 2 * values_of(rank, dtype).nbytes)
                np.testing.assert_array_equal(result.get(), oracle(all_values(dtype), axis=0))
                np.testing.assert_array_equal(given.get(), values_of(rank, dtype))
    assert gpu.current_device() == 0


@pytest.mark.parametrize("transport", ["nccl", "tcp"])
def test_arrays_stay_on_their_gpu_over_nccl_and_keep_their_kind(transport):
    run_job(every_kind_and_type, TREERING_TRANSPORT=transport)


class ConvertingTensor(gpu.TorchTensor):
    """With the two conversions that PyTorch makes on the GPU. These make them on the host."""

    def to(self, dtype):
        return (
            self
            if dtype == self.dtype
            else type(self)(self.get().astype(dtype), self.device_number)
        )

    def contiguous(self):
        return type(self)(self.get(), self.device_number)


def awkward_arrays(rank):
    gpu.fake_cupy()
    total = all_values("f2").sum(axis=0, dtype="f4")
    for view in (np.s_[:], np.s_[:, ::2], np.s_[:0]):
        for dtype in ("f2", "i2", "f4"):
            result = collective.allreduce(
                gpu.InterfaceArray(values_of(rank, dtype), rank)[view], Op.SUM
            )
            assert result.dtype == dtype
            np.testing.assert_array_equal(result.get(), total[view])
    flags = gpu.DlpackArray(values_of(rank, "i4") < 9, rank)
    for op in (Op.MAX, Op.BITWISE_OR):
        np.testing.assert_array_equal(
            collective.allreduce(flags, op).get(), (all_values("i4") < 9).any(axis=0)
        )
    with pytest.raises(TypeError, match="cannot do SUM on bool"):
        collective.allreduce(flags, Op.SUM)
    assert collective.allgather(flags).get().shape == (5 * WORKERS, 30)

    # This stand-in has no `cpu()`, and so cannot go by way of the host.
    gpu.install(
        "torch",
        Tensor=ConvertingTensor,
        float32=np.float32,
        from_dlpack=ConvertingTensor.from_dlpack,
    )
    for dtype in ("f2", "f4"):
        result = collective.allreduce(ConvertingTensor(values_of(rank, dtype), rank).T, Op.SUM)
        assert (type(result), result.dtype) == (ConvertingTensor, dtype)
        np.testing.assert_array_equal(result.get(), total.T)

    values = values_of(rank, "f4")
    mixed = collective.allreduce(values if rank == 1 else gpu.CupyArray(values, rank), Op.SUM)
    np.testing.assert_array_equal(mixed if rank == 1 else mixed.get(), total)


def test_strides_narrow_types_and_a_rank_on_the_host():
    run_job(awkward_arrays)


def steps_with_faults(rank):
    gpu.fake_cupy()
    attempt = int(os.environ["DMLC_NUM_ATTEMPT"])
    if (rank, attempt) == (1, 0):
        os.environ["TREERING_SIMULATED_NCCL_KILL"] = "4"  # after the trial and two calls
    state = gpu.CupyArray(np.array([1, 2]), rank)
    for step in range(5):
        if (rank, attempt, step) == (0, 0, 4):
            os.kill(os.getpid(), signal.SIGKILL)
        state = collective.allreduce(state, Op.SUM)
        assert state.get().tolist() == [3 ** (step + 1), 2 * 3 ** (step + 1)]
    child = os.fork()
    if child == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_kills_inside_nccl_and_between_calls_change_no_result():
    run = run_job(steps_with_faults, TREERING_TRANSPORT="nccl")
    assert run.stderr.count("restarting") == 2
    assert "gpu simulator" not in run.stderr


FLIP_EVERY = 6  # which leaves room for a new trial, and for the two calls that floats take


def every_reduction_with_flips(rank):
    gpu.fake_cupy()
    if rank == 1:
        flipped = range(FLIP_EVERY, 1000, FLIP_EVERY)
        os.environ["TREERING_SIMULATED_NCCL_FLIP"] = ",".join(map(str, flipped))
    random = np.random.default_rng(0)
    for dtype in ("u1", "i4", "i8", "f4", "f8"):
        for op, oracle in [(Op.SUM, np.add), (Op.MIN, np.minimum), (Op.MAX, np.maximum)]:
            for count in (1, 257, 20_001):
                # Sums of these integers wrap around, and those of the floats depend on the order.
                if dtype[0] == "f":
                    values = random.random((WORKERS, count), dtype)
                else:
                    values = random.integers(0, np.iinfo(dtype).max, (WORKERS, count), dtype)
                result = collective.allreduce(gpu.CupyArray(values[rank], rank), op).get()
                orders = [oracle.reduce(np.roll(values, i, 0), dtype=dtype) for i in range(WORKERS)]
                assert (result == np.array(orders)).any(axis=0).all()
    if rank == 1:
        print(gpu.counters().collectives // FLIP_EVERY)


def test_each_flipped_bit_is_reported_and_changes_no_result():
    run = run_job(every_reduction_with_flips, TREERING_TRANSPORT="nccl")
    assert run.stderr.count("received damaged data over NCCL on cuda:1") == int(run.stdout) > 15
    assert run.stderr.count("linking up again") == int(run.stdout)
    assert "restarting" not in run.stderr


def only_integers_stay_on_the_gpu(rank):
    gpu.fake_cupy()
    for dtype, crossings in [("i4", 0), ("f4", 2)]:
        result, crossed = reduced(gpu.CupyArray(values_of(rank, dtype), rank))
        assert crossed == crossings * values_of(rank, dtype).nbytes
        np.testing.assert_array_equal(result.get(), all_values(dtype).sum(axis=0))


def test_floats_go_through_the_host_if_nccl_may_not_repeat_its_order():
    run_job(only_integers_stay_on_the_gpu, NCCL_ALGO="NVLS")


@gpu.on_simulator()
def test_outside_a_job_the_result_is_a_copy_on_the_gpu():
    given = gpu.fake_cupy().asarray(np.float32(2.5), 1)
    result, crossed = reduced(given)
    assert (result.get(), result.shape, result.device_number, crossed) == (2.5, (), 1, 0)
    assert result.address != given.address

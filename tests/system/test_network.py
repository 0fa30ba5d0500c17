"""Faults of the network, between hosts in namespaces. `finish` compares with the reference."""

import re
import sys

import pytest
from chaos.job import Job
from chaos.programs import prepare
from harness import ROOT, Process

TIMEOUT = 3
ROUNDS = 400

either_program = pytest.mark.parametrize("job", ["train", "plain-local"], indirect=True)


@pytest.fixture
def job(request, tmp_path):
    """Four workers, some rounds into their work."""
    program = prepare(getattr(request, "param", "train"), 4, ROUNDS, tmp_path / "reference")
    with Job(program, tmp_path / "job", TIMEOUT) as job:
        job.start()
        yield job


def names_ranks(text, *ranks):
    return {int(rank) for rank in re.findall(r"rank (\d+)", text)} == set(ranks)


@either_program
def test_a_link_that_resets_is_made_again(job):
    job.network.reset(1, 3)
    job.await_notice("linking up again", 0)
    job.finish()
    assert not job.said("was lost")


@either_program
def test_a_link_that_flips_a_bit_is_made_again(job):
    job.flip_bit(1)
    job.await_notice("bytes were damaged on the way; linking up again", 0)
    job.finish()
    assert not job.said("was lost")


@either_program
def test_a_black_link_that_is_mended_costs_no_worker(job):
    cut = job.now()
    job.network.cut([1], [3])
    assert job.await_notice("linking up again", cut) - cut < 10
    job.network.mend()
    job.finish()
    assert not job.said("was lost")


def test_a_link_that_stays_black_fails_the_job_and_names_both_ends(job):
    everyone = [job.tracker, *job.workers.values()]
    for process in everyone:
        process.may_fail = True
    cut = job.now()
    job.network.cut([1], [3])
    assert job.await_exits(everyone) - cut < 30
    assert [process.status for process in everyone] == [1] * 5
    (cause,) = re.findall(r"cause: (.*)", job.tracker.output)
    assert names_ranks(cause, 1, 3)
    assert job.network.address(1) in cause
    assert not (job.folder / "result").exists()


def test_workers_beyond_a_partition_give_up_and_are_replaced(job):
    stranded = [job.workers[2], job.workers[3]]
    for process in stranded:
        process.may_fail = True
    job.network.cut([2, 3], [0, 1, job.tracker_host])
    job.await_exits(stranded)
    for process in stranded:
        assert process.status == 1
        assert f"the tracker at {job.network.address(job.tracker_host)}" in process.output
    job.await_notice("rank 2.* was lost: it sent nothing", 0)
    job.await_notice("rank 3.* was lost: it sent nothing", 0)
    job.network.mend()
    job.start_workers([2, 3])
    job.finish()


def test_a_tracker_that_was_cut_off_evicts_nobody_and_serves_again(job):
    job.lines_may_be_lost = True
    job.network.cut([job.tracker_host], job.ranks)
    job.sleep(1.7 * TIMEOUT)
    job.await_rounds()
    job.network.mend()
    job.sleep(1 + TIMEOUT)
    assert not job.said("sent nothing")
    job.kill([job.workers[0]])
    job.start_workers([0])
    job.finish()


def test_a_short_run_of_the_chaos_script(tmp_path):
    options = ["--faults", 15, "--parallel", 5]
    run = Process(
        sys.executable, "-m", "chaos", *options, PYTHONPATH=ROOT / "tests", TMPDIR=tmp_path
    )
    assert re.search(r"^15 faults .* 0 jobs failed$", run.finish().stdout, re.MULTILINE)

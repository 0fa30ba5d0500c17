"""`treering status`, and `treering doctor` on one machine."""

import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest
from harness import (
    BUILD,
    Process,
    make_table,
    refusal,
    save,
    start_by_hand,
    start_tracker,
    treering,
    wait_until,
)

STUCK = """
import time
import numpy as np
from treering import collective

with collective.CommunicatorContext():
    collective.load_checkpoint()
    collective.checkpoint("state")
    collective.barrier()
    print("ready", flush=True)
    if collective.get_rank() == 1:
        time.sleep(3600)
    collective.allreduce(np.zeros(1000), collective.Op.SUM)
"""


def endless():
    return ["--data", save(make_table(2000)), "--rounds", 10**7, "nthread=1"]


def address(variables):
    return f"127.0.0.1:{variables['DMLC_TRACKER_PORT']}"


def await_status(condition, *args):
    """Ranks tell the tracker what they do with their next heartbeat."""

    def look():
        status = json.loads(treering("status", "--json", *args).finish().stdout)
        return condition(status["ranks"]) and status

    return wait_until(look)


def test_it_shows_who_waits_for_a_frozen_worker():
    _, variables, workers = start_by_hand(endless(), "--timeout", 3600)
    await_status(lambda ranks: all("round" in rank["at"] for rank in ranks), address(variables))
    workers[1].process.suspend()
    waiting, frozen = await_status(
        lambda ranks: ranks[0]["seconds_waiting"] and ranks[1]["seconds_since_heartbeat"] > 4,
        address(variables),
    )["ranks"]
    assert (waiting["waiting_for"], waiting["devices"]) == (1, "CPU (1 thread)")
    assert frozen["waiting_for"] is None
    assert (frozen["pid"], frozen["host"]) == (workers[1].process.pid, socket.gethostname())
    text = treering("status", address(variables)).finish().stdout
    assert "last heartbeat" in text
    assert re.search(r"^0 .* round \d+ +[\d.]+ s ago .* as call \d+ of generation 1$", text, re.M)


def test_it_shows_a_lost_worker_and_the_fault():
    tracker, variables, workers = start_by_hand(endless())
    workers[1].process.kill()
    tracker.wait_for("was lost")
    text = treering("status", address(variables)).finish().stdout
    assert re.search(r"^1 .* lost\b", text, re.M)
    assert re.search(r"^fault at [\d.]+ s, rank 1: its connection closed$", text, re.M)


def test_asking_takes_no_place_in_a_job_that_has_yet_to_form():
    tracker, variables = start_tracker(1)
    assert "not joined" in treering("status", address(variables)).finish().stdout
    treering("train", "--data", save(make_table(50)), DMLC_TASK_ID=0, **variables).finish()
    tracker.finish()


@pytest.mark.parametrize("named", ["launcher", "worker"])
def test_a_process_leads_to_a_launched_program_that_is_stuck(named):
    job = treering("run", "-np", 2, "--", sys.executable, "-c", STUCK)
    job.wait_for("(?s)ready.*ready")
    pid = job.process.pid if named == "launcher" else job.worker(1).pid
    waiting, stuck = await_status(
        lambda ranks: (
            ranks[0]["collective"].startswith("allreduce (sum) of 1,000 float64 values")
            and ranks[0]["waiting_for"] == 1
            and ranks[1]["collective"].startswith("barrier")
            and (ranks[1]["at"], ranks[1]["waiting_for"]) == ("checkpoint 1", None)
        ),
        *("--pid", pid),
    )["ranks"]
    assert [waiting["pid"], stuck["pid"]] == [job.worker(task).pid for task in (0, 1)]


def test_a_job_that_cannot_be_asked_gets_a_reason():
    tracker, variables = start_tracker(2)
    assert "another token" in refusal("status", address(variables), TREERING_TOKEN="wrong")
    tracker.process.kill()
    tracker.process.wait()
    assert "cannot reach" in treering("status", address(variables)).finish(status=1).stderr
    assert "name the job in one way" in refusal("status")
    assert "port too" in refusal("status", "127.0.0.1")
    assert "no job is named" in refusal("status", "--job", "slurm-1.0")
    assert "variables of a job" in refusal("status", "--pid", Process("sleep", 600).process.pid)


def findings(text):
    return dict(re.findall(r"^  (\S.*?)  +(.*)$", text, re.M))


def test_the_doctor_describes_this_machine():
    core = min(os.sched_getaffinity(0))
    doctor = Process("taskset", "-c", core, "env", "-i", BUILD / "treering", "doctor")
    found = findings(doctor.finish().stdout)
    assert found["CPU"].startswith("1 core to use (1 in the affinity mask")
    assert "lo 127.0.0.1" in found["interfaces"]
    assert found["scheduler"] == "none"
    assert {"build", "SIMD", "shared memory", "NVIDIA driver", "GPUs", "NCCL"} < found.keys()


@pytest.mark.parametrize(
    ("variables", "scheduler"),
    [
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_LOCAL_SIZE=1", "mpirun"),
        ("SLURM_JOB_ID=7 SLURM_JOB_NODELIST=node[1-3]", "a Slurm allocation of 3 nodes"),
        ("KUBERNETES_SERVICE_HOST=127.0.0.1", "Kubernetes, with no job"),
    ],
)
def test_the_doctor_names_the_scheduler(variables, scheduler):
    doctor = treering("doctor", **dict(pair.split("=") for pair in variables.split()))
    assert findings(doctor.finish().stdout)["scheduler"] == scheduler


def test_a_wrong_setting_is_a_finding_among_the_others():
    doctor = treering("doctor", TREERING_INTERFACE="absent0", TREERING_SIMD="mmx")
    found = findings(doctor.finish().stdout)
    problems = {name for name in found if found[name].startswith("PROBLEM")}
    assert problems - {"NCCL"} == {"SIMD", "interfaces"}  # NCCL is given the interface too


@pytest.mark.cuda
def test_the_doctor_finds_gpus_and_nccl():
    doctor = Process(BUILD / "treering-simulated", "doctor", TREERING_SIMULATED_GPUS=2)
    found = findings(doctor.finish().stdout)
    assert re.fullmatch(r"cuda:0 .*, cuda:1 .*", found["GPUs"])
    assert re.fullmatch(r"2\.\d+\.\d+", found["NCCL"])
    assert found["NVIDIA driver"].startswith("for CUDA 1")


@pytest.mark.parametrize(("workers", "links"), [(1, 0), (5, 10)])
def test_in_a_job_the_doctor_tests_all_pairs(workers, links):
    job = treering("run", "-np", workers, "--", BUILD / "treering", "doctor").finish()
    assert f"{links} of {links} work, 0 slow" in job.stdout
    assert (job.stdout.count("NCCL  "), job.stdout.count("MB/s")) == (1, links)
    assert findings(job.stdout)["scheduler"] == "treering's launcher"
    assert not list(Path().iterdir())


def test_a_doctor_that_cannot_join_its_job_still_describes_the_machine():
    _, variables = start_tracker(2)
    doctor = treering("doctor", DMLC_TASK_ID=0, TREERING_TOKEN="wrong", **variables).finish(2)
    assert findings(doctor.stdout)["scheduler"] == "a tracker at DMLC_TRACKER_URI"

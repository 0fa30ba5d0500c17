"""Jobs in which task 0 hosts the tracker, from the variables that each scheduler sets."""

import os
import signal
import socket
from contextlib import closing
from pathlib import Path

import pytest
from chaos.network import Network
from harness import TREERING, Process, refusal, report, treering, wait_until
from hosted_jobs import free_port, gave, script, short_job

JOBS = Path("config/treering/jobs")


def slurm(task, workers, job=7, nodes=1):
    return {
        "SLURM_JOB_ID": job,
        "SLURM_STEP_ID": 0,
        "SLURM_PROCID": task,
        "SLURM_STEP_NUM_TASKS": workers,
        "SLURM_STEP_NUM_NODES": nodes,
        "SLURM_NTASKS": 99,
    }


def pmi(task, workers):
    return {"PMI_RANK": task, "PMI_SIZE": workers, "MPI_LOCALNRANKS": workers}


def master(task, workers, port, host="127.0.0.1"):
    return {"MASTER_ADDR": host, "MASTER_PORT": port - 1, "RANK": task, "WORLD_SIZE": workers}


def at(workers, port, host="127.0.0.1"):
    return {"DMLC_TRACKER_URI": host, "DMLC_TRACKER_PORT": port, "DMLC_NUM_WORKER": workers}


def indexed(task, workers, port, host="127.0.0.1"):
    return {**at(workers, port, host), "JOB_COMPLETION_INDEX": task}


SCHEDULERS = {
    "srun": lambda task, port: slurm(task, 3),
    "pmi": lambda task, port: pmi(task, 3),
    "kubeflow": lambda task, port: master(task, 3, port),
    "torchrun inside srun": lambda task, port: {
        **slurm(0, 2),
        **master(task, 3, port, "a-name-that-is-not-needed.invalid"),
        "LOCAL_WORLD_SIZE": 3,
        "TORCHELASTIC_RUN_ID": "none",
    },
    "mpirun whose proxy is a task of srun": lambda task, port: {**slurm(0, 1), **pmi(task, 3)},
    "mpirun inside a pod": lambda task, port: {**master(0, 1, port), **pmi(task, 3)},
    "a launcher of ranks inside srun": lambda task, port: {**slurm(0, 2), **master(task, 3, port)},
    "indexed job": lambda task, port: indexed(task, 3, port),
    "our own pods": lambda task, port: {**indexed(task, 3, port), "DMLC_TASK_ID": task},
    "dmlc names alone": lambda task, port: {
        **at(3, port),
        "DMLC_TASK_ID": task,
        "TREERING_TIMEOUT": 15,
    },
}


def start(command, variables_of, tasks=(2, 1, 0)):
    return {task: Process(*command, **variables_of(task)) for task in tasks}


def finish(workers, status=0):
    for worker in workers.values():
        worker.finish(status)
    return workers


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_command_needs_no_tracker(scheduler):
    command, reference = short_job()
    port = free_port()
    workers = finish(start(command, lambda task: SCHEDULERS[scheduler](task, port)))
    assert gave(reference, 3)
    assert [workers[task].stdout for task in range(3)] == [reference.stdout, "", ""]
    assert not list(JOBS.glob("*"))


@pytest.mark.parametrize("named_by", ["the proxy", "the working folder"])
def test_status_finds_the_job_of_a_process_under_hydra(named_by):
    proxy = script("""
        import os, socket, subprocess, sys
        own, given = socket.socketpair()
        variables = {**os.environ, "PMI_FD": str(given.fileno())}
        subprocess.run(sys.argv[3:], env=variables, pass_fds=[given.fileno()])
    """)
    option = "--control-port" if named_by == "the proxy" else "--other"
    command = [*proxy, option, "node:1", *short_job()[0], "--rounds", 10**7, "nthread=1"]
    workers = start(command, lambda task: pmi(task, 2), (0, 1))
    workers[0].wait_for(r"^\[3\]")
    (worker,) = workers[1].descendants()
    status = Process("env", "--chdir=/", TREERING, "status", "--pid", worker.pid).finish()
    assert status.stdout.count("working") == 2


@pytest.mark.parametrize("scheduler", ["srun", "kubeflow"])
def test_jobs_follow_one_another_in_one_step(scheduler):
    command = script("""
        import numpy as np
        from treering import collective
        for job in range(4):
            with collective.CommunicatorContext():
                total = collective.allreduce(np.array([job]), collective.Op.SUM)
                collective.communicator_print(total[0]) if collective.get_rank() == 2 else None
    """)
    port = free_port()
    workers = finish(start(command, lambda task: SCHEDULERS[scheduler](task, port)))
    assert workers[0].stdout.split() == ["0", "3", "6", "9"]


@pytest.mark.parametrize("scheduler", ["srun", "kubeflow"])
def test_neither_a_failed_job_nor_a_forked_child_spoils_the_next(scheduler):
    command = script("""
        import multiprocessing, numpy as np
        from treering import collective
        pools = []
        for job in range(4):
            try:
                with collective.CommunicatorContext():
                    if job == 0 and collective.get_rank() == 1:
                        raise ValueError("a bad trial")
                    print(collective.allreduce(np.array([job]), collective.Op.SUM)[0], flush=True)
                    if job == 1:
                        pools.append(multiprocessing.get_context("fork").Pool(1))
            except Exception as error:
                print("a bad trial" in str(error), flush=True)
    """)
    port = free_port()
    workers = finish(start(command, lambda task: SCHEDULERS[scheduler](task, port)))
    assert [worker.stdout.split() for worker in workers.values()] == [["True", "3", "6", "9"]] * 3


def test_a_script_that_never_finalizes_still_shows_its_last_words():
    command = script("""
        from treering import collective
        collective.init()
        collective.communicator_print(f"from {collective.get_rank()}")
    """)
    workers = finish(start(command, lambda task: slurm(task, 3)))
    assert sorted(workers[0].stdout.splitlines()) == ["from 0", "from 1", "from 2"]


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 4},  # a batch script
        {**slurm(0, 4), "SLURM_STEP_ID": 4294967290},  # salloc's shell
        slurm(0, 1),
        {"JOB_COMPLETION_INDEX": 3},
        {"RANK": "captain", "WORLD_SIZE": 2},
        {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1, "WORLD_SIZE": 2},
    ],
)
def test_a_process_that_is_no_task_of_several_runs_alone(variables):
    command, reference = short_job()
    Process(*command, **variables).finish()
    assert gave(reference, 1)


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        (slurm(3, 3), "SLURM_PROCID is 3 and SLURM_STEP_NUM_TASKS is 3"),
        (master("x", 2, 9), "RANK is 'x'"),
        (master(1, 2, 65536), "MASTER_PORT + 1 is no port"),
        ({**master(1, 2, 9), "MASTER_PORT": ""}, "MASTER_PORT must be set too"),
    ],
)
def test_wrong_variables_are_named(variables, named):
    assert named in refusal("train", "--data", "x", **variables)


def test_a_step_of_one_task_takes_the_same_options():
    command, reference = short_job()
    Process(*command, "--timeout", 60, "--min-workers", 1, **slurm(0, 1)).finish()
    assert gave(reference, 1)


def test_a_task_that_never_comes_is_named_early():
    command, _ = short_job()
    variables = {**slurm(0, 3), "TREERING_SLOW_NOTICE": 0.5}
    errors = Process(*command, "--rejoin-timeout", 2, **variables).finish(status=1).stderr
    assert errors.count("rank 1 and 1 more have yet to join") == 1
    assert "see in that task's log" in errors


def test_a_task_does_not_start_workers_of_its_own():
    assert "srun says" in refusal("train", "--data", "x", "--workers", 2, **slurm(0, 2))


def test_two_jobs_of_one_user_keep_apart():
    command = script("""
        import os, numpy as np
        from treering import collective
        with collective.CommunicatorContext():
            job = np.array([int(os.environ["SLURM_JOB_ID"])])
            print(collective.allreduce(job, collective.Op.SUM)[0])
    """)
    jobs = {job: start(command, lambda task, job=job: slurm(task, 3, job)) for job in (1, 2)}
    for job, workers in jobs.items():
        assert [worker.stdout for worker in finish(workers).values()] == [f"{3 * job}\n"] * 3


def test_the_address_is_private_and_that_of_a_killed_job_does_no_harm():
    command, reference = short_job()
    killed = Process(*command, **slurm(0, 3))
    (file,) = wait_until(lambda: list(JOBS.glob("slurm-7.0")))
    assert JOBS.stat().st_mode & 0o077 == 0
    assert file.read_text().split()[0] == "127.0.0.1"
    killed.process.kill()
    old = JOBS / "slurm-1.0"
    old.touch()
    os.utime(old, (0, 0))
    finish(start(command, lambda task: slurm(task, 3)))
    assert gave(reference, 3)
    assert not list(JOBS.iterdir())


def test_tasks_without_a_shared_home_are_told_what_to_set():
    command, reference = short_job()
    lonely = Process(*command, **slurm(1, 2), XDG_CONFIG_HOME="other", TREERING_TIMEOUT=0.3)
    for name in ("TREERING_TOKEN", "DMLC_TRACKER_URI", "DMLC_TRACKER_PORT"):
        assert name in lonely.finish(status=1).stderr

    given = {**at("", free_port()), "TREERING_TOKEN": "secret", "HOME": "", "XDG_CONFIG_HOME": ""}
    finish(start(command, lambda task: {**slurm(task, 3), **given}))
    assert gave(reference, 3)


def test_another_homes_secret_is_named():
    command, _ = short_job()
    port = free_port()
    Process(*command, **master(0, 2, port))
    other = Process(*command, **master(1, 2, port), XDG_CONFIG_HOME="other")
    assert "TREERING_TOKEN" in other.finish(status=2).stderr


def test_a_port_in_use_beside_pytorchs_is_passed_over():
    command, reference = short_job()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        finish(start(command, lambda task: master(task, 3, port)))
    assert gave(reference, 3)


def test_a_chosen_port_that_is_in_use_is_named_to_every_task():
    command, _ = short_job()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for task in start(command, lambda task: indexed(task, 3, port)).values():
            errors = task.finish(status=1).stderr
            assert f"127.0.0.1:{port}" in errors
            assert "DMLC_TRACKER_PORT" in errors


@pytest.mark.parametrize("scheduler", ["srun", "kubeflow"])
@pytest.mark.parametrize("failing", [0, 2])
def test_all_tasks_hear_why_one_could_not_start(scheduler, failing):
    command, _ = short_job()
    port = free_port()
    tasks = [
        Process(
            *command,
            *(["--init-model", "absent.json"] if task == failing else []),
            **SCHEDULERS[scheduler](task, port),
        )
        for task in range(3)
    ]
    for number, task in enumerate(tasks):
        assert "absent.json" in task.finish(status=2).stderr
        assert (f"rank {failing} could not start" in task.stderr) == (number != failing)


def test_a_tracker_in_task_0_logs_the_jobs_progress_when_asked(long_job):
    port = free_port()
    command = [TREERING, "train", *long_job[0]]
    tasks = start(command, lambda task: {**indexed(task, 3, port), "TREERING_LOG_MILESTONES": 1})
    tasks[0].wait_for(r"^treering: milestone 0 0 \d+$")


def test_a_tracker_that_somebody_started_is_used():
    command, reference = short_job()
    port = free_port()
    tracker = treering("tracker", "--workers", 3, "--port", port)
    tracker.wait_for("DMLC_NUM_WORKER")
    finish(start(command, lambda task: indexed(task, 3, port)))
    assert gave(reference, 3)
    assert tracker.finish().stdout.endswith(reference.stdout)


def test_an_error_in_one_task_reaches_all():
    command, _ = short_job()
    workers = start(command, lambda task: slurm(task, 3), tasks=(0, 2))
    workers[1] = Process(*command, "max_depth=2", **slurm(1, 3))
    assert all("max_depth=2" in worker.stderr for worker in finish(workers, 2).values())


@pytest.mark.parametrize("lost", [0, 2])
def test_a_pod_that_comes_back_rejoins(long_job, lost):
    """Even later than the timeout, and even if it took the tracker with it."""
    args, reference = long_job
    port = free_port()
    command = [TREERING, "train", *args, "--timeout", 4, "--rejoin-timeout", 200]
    workers = start(command, lambda task: indexed(task, 3, port))
    workers[0].wait_for(r"^\[3\]")
    workers[lost].process.terminate()
    workers[lost] = Process(
        "sh", "-c", 'sleep 6; exec "$@"', "-", *command, **indexed(lost, 3, port)
    )
    finish(workers)
    assert gave(reference, 3)


@pytest.mark.parametrize(("lost", "named"), [(0, "is gone"), (1, "srun restarts no worker")])
def test_nobody_waits_for_a_replacement_that_cannot_come(long_job, lost, named):
    workers = start([TREERING, "train", *long_job[0]], lambda task: slurm(task, 3))
    workers[0].wait_for(r"^\[3\]")
    workers.pop(lost).process.kill()
    assert all(named in worker.stderr for worker in finish(workers, 1).values())
    assert Path("model.json").read_text() == "an older model"


def test_a_frozen_task_0_is_not_waited_for(long_job):
    command = [TREERING, "train", *long_job[0], "--timeout", 3]
    workers = start(command, lambda task: slurm(task, 3), tasks=[0])
    wait_until(lambda: list(JOBS.glob("slurm-7.0")))
    workers |= start(command, lambda task: slurm(task, 3), tasks=[1, 2])
    workers[0].wait_for(r"^\[3\]")
    workers.pop(0).process.send_signal(signal.SIGSTOP)
    for worker in finish(workers, 1).values():
        assert "task 0, which hosts it, sent nothing for 3 s" in worker.stderr


def test_a_task_0_that_freezes_at_the_very_end_fails_nothing():
    command = script("""
        import os, signal, threading, time
        from pathlib import Path
        from treering import collective
        with collective.CommunicatorContext():
            if collective.get_rank() == 0:
                threading.Timer(1, os.kill, [os.getpid(), signal.SIGSTOP]).start()
            while collective.get_rank() == 1 and not Path("go").exists():
                time.sleep(0.02)
    """)
    port = free_port()
    patience = {"TREERING_TIMEOUT": 3, "TREERING_REJOIN_TIMEOUT": 60}
    workers = start(command, lambda task: {**master(task, 2, port), **patience}, tasks=[0, 1])
    wait_until(lambda: workers[0].process.status() == "stopped")
    Path("go").touch()
    workers[1].finish()


def test_a_frozen_pod_0_that_wakes_goes_on(long_job):
    args, reference = long_job
    port = free_port()
    command = [TREERING, "train", *args, "--timeout", 3, "--rejoin-timeout", 200]
    workers = start(command, lambda task: indexed(task, 3, port))
    workers[0].wait_for(r"^\[3\]")
    pid = workers[0].process.pid
    Process("sh", "-c", f"kill -STOP {pid}; sleep 6; kill -CONT {pid}").finish()
    assert "recovered" in finish(workers)[0].stderr
    assert gave(reference, 3)


def test_under_srun_survivors_may_go_on(long_job):
    args, reference = long_job
    workers = start([TREERING, "train", *args, "--min-workers", 2], lambda task: slurm(task, 3))
    workers[0].wait_for(r"^\[3\]")
    workers.pop(1).process.kill()
    assert finish(workers)[0].stdout == reference.stdout
    assert gave(reference, 2)


@pytest.mark.parametrize("scheduler", ["srun", "kubeflow", "torchrun", "indexed job"])
def test_tasks_on_several_hosts(scheduler):
    command, reference = short_job()
    first = Network.address(0)
    variables_of = {
        "srun": lambda task: slurm(task, 3, nodes=3),
        "kubeflow": lambda task: {
            **master(task, 3, 9000, first if task else "localhost"),
            "KUBERNETES_SERVICE_HOST": "set",
        },
        "torchrun": lambda task: {
            **master(task, 3, 9000, first if task else "localhost"),
            "LOCAL_WORLD_SIZE": 1,
        },
        "indexed job": lambda task: indexed(task, 3, 9000, first),
    }[scheduler]
    with closing(Network(3)) as network:
        finish({t: Process(*network.enter(t), *command, **variables_of(t)) for t in (2, 1, 0)})
    assert gave(reference, 3)
    assert report()["restarts"] == 0

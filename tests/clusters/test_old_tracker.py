"""Our workers under the stock dmlc-submit, and under the tracker of XGBoost 1.7."""

import re
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from chaos.network import Network
from harness import KILL_SWITCH, TREERING, Process, report, wait_until
from hosted_jobs import LAX_MPI, gave, script, short_job

STOCK = Path(sys.prefix, "stock-dmlc-submit", "dmlc-submit")
OLD_XGBOOST = Path(sys.prefix, "xgboost-releases", "1.7.6")

# It asks the routing table for its own address, so it gets a namespace where all routes lead to
# loopback.
ALONE = [
    *("unshare", "-Urn", "sh", "-c"),
    "PATH=$PATH:/sbin; ip link set lo up && ip route add local default dev lo src 127.0.0.1 &&"
    ' exec "$@"',
    "-",
]

TRACKER = """
import sys
from xgboost.tracker import RabitTracker
tracker = RabitTracker(sys.argv[1], int(sys.argv[2]), sortby="task")
tracker.start(int(sys.argv[2]))
print("port", tracker.port, flush=True)
tracker.join()
"""


def stock(command, *options, **variables):
    assert STOCK.is_file(), "run scripts/install-xgboost-releases"
    words = [sys.executable, STOCK, "--cluster=local", "--num-workers=3", *options, *command]
    return Process(*ALONE, *words, **variables)


def rounds(text):
    return re.findall(r"\[\d+\]\t.*", text)


def old_tracker(workers, host="127.0.0.1", enter=()):
    tracker = Process(*enter, sys.executable, "-c", TRACKER, host, workers, PYTHONPATH=OLD_XGBOOST)
    return tracker, {
        "DMLC_TRACKER_URI": host,
        "DMLC_TRACKER_PORT": tracker.wait_for(r"port (\d+)")[1],
    }


def ended_cleanly(tracker):
    return "Traceback" not in tracker.finish().stderr


def test_the_stock_script_runs_the_command():
    command, reference = short_job()
    job = stock(command)
    assert ended_cleanly(job)
    assert gave(reference, 3)
    assert rounds(job.stderr) == rounds(reference.stdout)


def test_the_stock_script_runs_a_python_script():
    command = script()
    Process(*command).finish()
    assert ended_cleanly(stock(command))
    assert Path("3.json").read_bytes() == Path("1.json").read_bytes()


def test_the_stock_scripts_back_end_for_mpi():
    command, reference = short_job()
    assert ended_cleanly(stock(command, "--cluster=mpi", **LAX_MPI))
    assert gave(reference, 3)


def test_the_stock_scripts_restart_recovers():
    command, reference = short_job()
    wrapper = Path("worker.sh")
    wrapper.write_text(
        '#!/bin/sh\ncase "$*" in *DMLC_NUM_ATTEMPT*) touch restarted; exec "$@";; esac\n'
        f'DMLC_NUM_ATTEMPT=0 LD_PRELOAD={KILL_SWITCH} exec "$@"\n'
    )
    wrapper.chmod(0o755)
    job = stock(["./worker.sh", *command], "--local-num-attempt=1", KILL_AT="1:0:send:150")
    assert ended_cleanly(job)
    assert Path("restarted").exists()
    assert gave(reference, 3)


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_xgboosts_tracker(workers):
    command, reference = short_job()
    tracker, variables = old_tracker(workers)
    for worker in [Process(*command, **variables) for _ in range(workers)]:
        assert worker.finish().stdout == ""
    assert ended_cleanly(tracker)
    assert rounds(tracker.stdout) == rounds(reference.stdout)
    assert gave(reference, workers)


def test_workers_on_other_hosts_than_the_tracker():
    command, reference = short_job()
    with closing(Network(3)) as network:
        tracker, variables = old_tracker(3, network.address(1), network.enter(1))
        for worker in [Process(*network.enter(host), *command, **variables) for host in range(3)]:
            worker.finish()
        assert ended_cleanly(tracker)
    assert gave(reference, 3)


def under_way(args, **more):
    tracker, variables = old_tracker(3)

    def start(task):
        return Process(TREERING, "train", *args, DMLC_TASK_ID=task, **variables, **more)

    workers = [start(task) for task in range(3)]
    tracker.wait_for(r"^\[3\]")
    return tracker, workers, start


@pytest.mark.parametrize("lost", [0, 1])
def test_a_replacement_recovers(long_job, lost):
    args, reference = long_job
    tracker, workers, start = under_way(args)
    workers[lost].process.kill()
    workers[lost] = start(lost)
    for worker in workers:
        worker.finish()
    assert ended_cleanly(tracker)
    assert gave(reference, 3)
    assert lost == 0 or report()["restarts"] == 1


def test_a_worker_that_is_killed_in_a_call_does_not_hang_the_old_tracker(long_job):
    args, reference = long_job
    tracker, workers, start = under_way(args)
    tracker.process.suspend()  # so that rank 0 is left in the middle of printing a line
    port = int(tracker.wait_for(r"port (\d+)")[1])
    wait_until(
        lambda: any(
            c.raddr and c.raddr.port == port and c.status == "ESTABLISHED"
            for c in psutil.net_connections("tcp")
        )
    )
    workers[0].process.kill()
    tracker.process.resume()
    for worker in [start(0), *workers[1:]]:
        worker.finish()
    assert ended_cleanly(tracker)
    assert gave(reference, 3)


@pytest.mark.parametrize("lost", range(3))
def test_a_kill_just_after_the_stock_script_has_given_out_the_ranks(long_job, lost):
    args, reference = long_job
    job = stock(["exec", TREERING, "train", *args], "--local-num-attempt=1")
    job.wait_for("All of 3 nodes getting started")
    job.worker(lost).kill()
    assert ended_cleanly(job)
    assert gave(reference, 3)


@pytest.mark.parametrize(("lost", "named"), [(0, "is gone"), (2, "was not replaced")])
def test_without_one_all_fail_and_the_tracker_ends(long_job, lost, named):
    tracker, workers, _ = under_way(long_job[0], TREERING_REJOIN_TIMEOUT=8)
    workers[lost].process.kill()
    del workers[lost]
    assert all(named in worker.finish(status=1).stderr for worker in workers)
    tracker.finish()


def test_rank_0_does_not_outlast_a_worker_that_cannot_join():
    command, _ = short_job()
    _, variables = old_tracker(2)
    first = Process(*command, DMLC_TASK_ID=0, TREERING_TIMEOUT=3, **variables)
    other = Process(*command, DMLC_TASK_ID=1, XDG_CONFIG_HOME="other", **variables)
    assert "another token" in other.finish(status=2).stderr
    assert "rank 1 did not join in 3 s" in first.finish(status=1).stderr


def test_bad_input_ends_the_tracker_too():
    tracker, variables = old_tracker(2)
    for worker in [Process(TREERING, "train", "--data", "absent", **variables) for _ in range(2)]:
        assert "absent" in worker.finish(status=2).stderr
    assert ended_cleanly(tracker)

"""How a script that uses the collective ends, or is restarted. Real processes and signals."""

import re
import signal
from pathlib import Path

import pytest
from harness import Process, is_alive, start_tracker, treering, wait_until
from python_jobs import run, script

FAILING = """
def culprit():
    raise RuntimeError("on " + "purpose")

def main():
    print("before", task)
    collective.barrier()
    if task == 1:
        {fault}
    collective.barrier()

{start}
"""
STARTS = {
    "context": "with collective.CommunicatorContext():\n    main()",
    "bare": "rabit.init()\nmain()\nrabit.finalize()",
    "no-finalize": "rabit.init()\nmain()",
}


def failing(fault, start):
    return run(script(FAILING.format(fault=fault, start=STARTS.get(start, start))))


@pytest.mark.parametrize(
    ("fault", "start"),
    [
        ("culprit()", "context"),
        ("culprit()", "bare"),
        ("rabit.allreduce(np.ones(1), rabit.SUM, lambda _: culprit())", "bare"),
        ("culprit()", "rabit.init()\nsys.excepthook = lambda *_: None\nmain()"),
        (
            "culprit()",
            "import threading\nthreading.Thread(target=lambda: (rabit.init(), main())).start()",
        ),
    ],
    ids=["context", "bare", "inside-a-call", "another-hook", "thread"],
)
def test_an_uncaught_exception_ends_the_job_and_is_shown_once(fault, start):
    job = failing(fault, start).finish(status=1)
    assert job.stderr.count("RuntimeError: on purpose") == job.stderr.count("Traceback") == 1
    assert re.search(r"(?s)error: rank 1 on .*, in main\n.*, in culprit\n", job.stderr)
    assert "restarting" not in job.stderr
    assert "before 1" in job.stdout


@pytest.mark.parametrize("start", ["context", "no-finalize"])
@pytest.mark.parametrize("fault", ["raise xgb._core.WorkerError('my GPU')", "sys.exit(3)"])
def test_a_worker_that_fails_by_itself_is_restarted(fault, start):
    job = failing(f"if attempt == 0: {fault}", start).finish()
    assert job.stderr.count("restarting it") == 1
    assert ("WorkerError: my GPU" in job.stderr) == ("GPU" in fault)


@pytest.mark.parametrize(
    "ending", ["rabit.init()", "with collective.CommunicatorContext():\n    sys.exit()"]
)
def test_a_clean_exit_finalizes_in_silence(ending):
    assert run(script(ending)).finish().stderr == ""


def test_a_clean_exit_that_comes_too_soon_ends_the_job():
    job = failing("sys.exit()", "bare").finish(status=1)
    assert "finalize" in job.stderr
    assert "barrier" in job.stderr


def test_an_error_after_one_that_was_caught_is_shown_too():
    start = "rabit.init()\ntry:\n    main()\nexcept xgb.Error:\n    [][0]"
    fault = "signal.signal(signal.SIGTERM, signal.SIG_IGN); collective.signal_error()"
    job = failing(fault, start).finish(status=1)
    assert "called signal_error" in job.stderr
    assert "IndexError" in job.stderr


def test_checkpoints_and_replay_under_rabits_drills():
    command = script("""
        rabit.init()
        seed = rabit.broadcast(os.getpid(), 0)
        version, total, own = rabit.load_checkpoint(with_local=True)
        total, own = total or 0, own or []
        for step in range(version, 4):
            collective._print_once(f"step {step}")
            total += rabit.allreduce(np.zeros(1), rabit.SUM, lambda a: a.fill(task + step))[0]
            own.append(task)
            collective._print_once(f"total {total}")
            rabit.checkpoint(total, own)
            assert rabit.version_number() == step + 1
        Path(f"rank{task}").write_text(f"{seed} {total} {own}")
        rabit.finalize()
    """)
    drills = ["mock=0,0,1,0", "mock=0,2,1,1", "mock=1,2,0,0", "mock=2,4,0,0"]
    job = run([*command, *drills], 3).finish()
    assert job.stderr.count("restarting it") == len(drills)
    totals = [3.0, 9.0, 18.0, 30.0]
    assert job.stdout == "".join(f"step {i}\ntotal {total}\n" for i, total in enumerate(totals))
    seed = Path("rank0").read_text().split()[0]
    for rank in range(3):
        assert Path(f"rank{rank}").read_text() == f"{seed} 30.0 {[rank] * 4}"


def test_a_rabit_context_takes_drills():
    command = script("""
        with rabit.RabitContext():
            assert rabit.broadcast(task, 0) == 0
    """)
    job = run([*command, "mock=1,0,0,0", "mock=0,0,1,0"]).finish()
    assert "kills rank 1 in broadcast" in job.stderr
    assert "kills rank 0 in finalize" in job.stderr


def test_a_text_too_long_for_the_tracker_is_printed_all_the_same():
    command = script("""
        with collective.CommunicatorContext():
            if task == 0:
                collective.communicator_print("x" * 9_000_000)
            collective.barrier()
    """)
    job = run(command).finish()
    assert (job.stdout.count("x"), job.stderr) == (9_000_000, "")


@pytest.mark.parametrize("limit", [{"TREERING_LOG_LIMIT": 1000}, {}], ids=["exceeded", "enough"])
def test_a_result_counts_against_the_logs_limit(limit):
    command = script("""
        with collective.CommunicatorContext():
            collective.broadcast(bytes(2000), 0)
            collective.barrier()
            if (task, attempt) == (1, 0):
                os.kill(os.getpid(), signal.SIGKILL)
    """)
    job = run(command, **limit).finish(status=1 if limit else 0)
    assert ("kept no log" in job.stderr) == ("warning: the results" in job.stderr) == bool(limit)


def test_lines_are_shown_once_across_a_restart_of_the_tracker():
    command = script("""
        with collective.CommunicatorContext():
            collective._print_once("first")
            collective.barrier()
            while (task, attempt) == (0, 0):
                collective.communicator_print("rank 0 is back")
                time.sleep(0.05)
            collective._print_once("second")
    """)
    old, variables = start_tracker(2)
    workers = [Process(*command, DMLC_TASK_ID=task, **variables) for task in range(2)]
    old.wait_for("^first")
    old.process.kill()
    old.finish(status=-signal.SIGKILL)
    new = treering("tracker", "--workers", 2, "--port", variables["DMLC_TRACKER_PORT"])
    new.wait_for("^rank 0 is back")
    workers[0].process.kill()
    again = Process(*command, DMLC_TASK_ID=0, DMLC_NUM_ATTEMPT=1, **variables)
    assert again.finish().stdout == ""
    assert re.findall("first|second", new.finish().stdout) == ["second"]


def test_a_forked_child_is_no_member_and_does_no_harm():
    command = script("""
        import multiprocessing
        rabit.init()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(rabit.get_world_size) == 1
        if (child := os.fork()) == 0:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        assert rabit.allreduce(np.ones(1), rabit.SUM)[0] == 2
    """)
    assert "restarting" not in run(command).finish().stderr


def test_forked_workers_of_a_tracker_in_their_parent():
    command = script("""
        import multiprocessing
        multiprocessing.set_start_method("fork")
        def work(args):
            with collective.CommunicatorContext(**args):
                collective.communicator_print(collective.allgather(np.array([rabit.get_rank()])))
        tracker = xgb.tracker.RabitTracker(n_workers=2, host_ip="127.0.0.1")
        tracker.start()
        for _ in range(2):
            multiprocessing.Process(target=work, args=[tracker.worker_args()]).start()
        tracker.wait_for()
    """)
    assert Process(*command).finish().stdout == "[0 1]\n" * 2


@pytest.mark.parametrize("restarts", [0, 1])
def test_the_last_lines_of_a_killed_worker_are_shown_by_a_launcher_that_is_behind(restarts):
    command = script("""
        rabit.init()
        if attempt == 0:
            Path("joined").touch()
            while not Path("go").exists():
                time.sleep(0.01)
            for number in range(200):
                collective.communicator_print(f"{number:02000}")
            os.kill(os.getpid(), signal.SIGKILL)
        rabit.finalize()
    """)
    job = run(command, 1, "--max-restarts", restarts)
    wait_until(Path("joined").exists)
    worker = job.worker(0)
    job.process.suspend()
    Path("go").touch()
    wait_until(lambda: not is_alive(worker) and worker.num_threads() == 1)  # wholly dead
    job.process.resume()
    assert list(map(int, job.finish(status=1 - restarts).stdout.split())) == list(range(200))


@pytest.mark.parametrize("interrupted", [False, True], ids=["failed", "interrupted"])
def test_what_a_worker_prints_as_the_job_is_stopped_is_shown(interrupted):
    command = script("""
        def stop(*_):
            collective.communicator_print(f"rank {task} stops")
            os._exit(0)
        rabit.init()
        signal.signal(signal.SIGTERM, stop)
        Path(f"ready{task}").touch()
        time.sleep(600)
    """)
    job = run(command, 2, "--max-restarts", 0)
    wait_until(lambda: Path("ready0").exists() and Path("ready1").exists())
    if interrupted:
        job.process.terminate()
    else:
        job.worker(1).kill()
    assert "rank 0 stops" in job.finish(status=143 if interrupted else 1).stdout

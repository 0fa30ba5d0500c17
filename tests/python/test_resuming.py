"""Scripts that go on after a stop: with `checkpoint_dir`, or from a `TrainingCheckPoint`."""

import json
import pickle
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import treering as xgb
from harness import Process, report, wait_until
from python_jobs import run, script

ROWS = """
all_rows = np.random.default_rng(0).random((300, 4))
all_rows[:, 0] += all_rows[:, 1]

def own(rows):
    rows = np.array_split(rows, collective.get_world_size())[collective.get_rank()]
    return xgb.DMatrix(rows[:, 1:], rows[:, 0])
"""


def finished_lines(job):
    return [line for line in job.stdout.splitlines() if line.startswith("[")]


# The script's words are the round that it waits in, and the way in which it is run.
RESUMABLE = (
    ROWS
    + """
import threading

class Wait(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if str(epoch) == sys.argv[1]:
            Path(f"waiting{task}").touch()
            while not Path("go").exists():
                time.sleep(0.01)

def main():
    with collective.CommunicatorContext():
        schedule = xgb.callback.LearningRateScheduler(lambda epoch: 0.9**epoch)
        model = xgb.train(
            {"subsample": 0.7}, own(all_rows[:200]), 99, [(own(all_rows[200:]), "valid")],
            early_stopping_rounds=12, callbacks=[schedule, Wait()],
            checkpoint_dir=None if "unsaved" in sys.argv else "saved", report="run.json",
        )
        if collective.get_rank() == 0:
            model.save_model("model.json")

if "handler" in sys.argv:
    signal.signal(signal.SIGTERM, lambda *_: Path("go").touch())
signal.signal(signal.SIGINT, signal.default_int_handler)  # even if the tests' shell ignores it
if "thread" in sys.argv:
    thread = threading.Thread(target=main)
    thread.start()
    thread.join()
else:
    main()
"""
)


@pytest.fixture
def unbroken():
    job = Process(*script(RESUMABLE), "never", "unsaved").finish()
    job.model = Path("model.json").read_bytes()
    Path("model.json").unlink()
    assert report()["best_iteration"] < 9 < report()["rounds"] < 99
    return job


@pytest.mark.parametrize(
    ("way", "number", "status"),
    [
        ("main", signal.SIGTERM, 143),
        ("thread", signal.SIGTERM, 143),
        ("main", signal.SIGINT, -signal.SIGINT),
    ],
)
def test_a_signal_saves_every_round(unbroken, way, number, status):
    job = Process(*script(RESUMABLE), 9, way)
    wait_until(Path("waiting0").exists)
    job.process.send_signal(number)
    job.finish(status)
    resumed = Process(*script(RESUMABLE), "never").finish()
    assert (Path("model.json").read_bytes(), report()["resumed_from"]) == (unbroken.model, 10)
    assert finished_lines(resumed) == finished_lines(unbroken)[10:]
    assert "resuming from 10 rounds in saved" in resumed.stderr


def test_the_scripts_own_handler_runs_though_its_main_thread_is_blocked(unbroken):
    job = Process(*script(RESUMABLE), 9, "thread", "handler")
    wait_until(Path("waiting0").exists)
    job.process.terminate()
    job.finish()
    assert Path("model.json").read_bytes() == unbroken.model


def test_a_job_that_is_stopped_past_its_best_round_resumes_on_other_workers(unbroken):
    job = run([*script(RESUMABLE), 9], 3)
    wait_until(Path("waiting0").exists)
    job.process.terminate()
    job.finish(143)
    run([*script(RESUMABLE), "never"], 2).finish()
    assert (Path("model.json").read_bytes(), report()["resumed_from"]) == (unbroken.model, 10)


def test_a_scripts_job_keeps_its_folder_from_a_training_that_is_alone(unbroken):
    job = run([*script(RESUMABLE), 9], 2)
    wait_until(Path("waiting0").exists)
    with pytest.raises(xgb.InputError, match="another run is keeping its checkpoints in 'saved'"):
        xgb.train({}, xgb.DMatrix(np.eye(9), np.arange(9)), checkpoint_dir="saved")
    Path("go").touch()
    job.finish()
    assert Path("model.json").read_bytes() == unbroken.model


def test_two_trainings_in_one_process_do_not_share_a_folder():
    rows = xgb.DMatrix(np.eye(9), np.arange(9))

    class Intrude(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            xgb.train({}, rows, 1, checkpoint_dir="saved")

    with pytest.raises(xgb.InputError, match="another run is keeping its checkpoints"):
        xgb.train({}, rows, 1, callbacks=[Intrude()], checkpoint_dir="saved")


def test_rounds_with_changed_parameters_and_a_custom_metric_are_resumed():
    values = np.random.default_rng(0).random((200, 4))
    rows = xgb.DMatrix(values[:, 1:], values[:, 0])

    class Grow(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            model.set_param({"max_depth": 1 + epoch, "num_parallel_tree": 1 + epoch % 2})

    def train(rounds, **options):
        history = {}
        options |= {"callbacks": [Grow()], "evals_result": history}
        options["custom_metric"] = lambda predictions, _: ("top", predictions.max())
        model = xgb.train({"max_depth": 1}, rows, rounds, [(rows, "train")], **options)
        return model.save_raw(), history

    train(4, checkpoint_dir="saved")
    assert train(6, checkpoint_dir="saved", report="run.json") == train(6)
    assert report()["resumed_from"] == 4


def test_an_exception_saves_and_another_training_is_refused():
    class Fail(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return epoch == 4 and 1 / 0

    rows, history = xgb.DMatrix(np.eye(9), np.arange(9)), {}
    options = {"evals": [(rows, "train")], "checkpoint_dir": "saved"}
    with pytest.raises(ZeroDivisionError) as held:  # its traceback must not keep the folder locked
        xgb.train({}, rows, 8, callbacks=[Fail()], **options)
    with pytest.raises(xgb.InputError, match="another run: it has max_depth=6"):
        xgb.train({"max_depth": 2}, rows, 8, **options)
    model = xgb.train({}, rows, 8, evals_result=history, report="run.json", **options)
    assert held.tb is not None
    assert model.save_raw() == xgb.train({}, rows, 8).save_raw()
    assert (report()["resumed_from"], len(history["train"]["rmse"])) == (5, 8)


def test_a_fault_before_the_first_round_lets_no_job_into_anothers_folder():
    text = (
        ROWS
        + """
with collective.CommunicatorContext():
    if task == 1 and attempt == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    xgb.train({}, own(all_rows), checkpoint_dir="saved")
"""
    )

    class SecondJob(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            self.job = run(script(text)).finish(status=2)

    second = SecondJob()
    xgb.train({}, xgb.DMatrix(np.eye(2), [0, 1]), 1, callbacks=[second], checkpoint_dir="saved")
    assert "another run is keeping its checkpoints in 'saved'" in second.job.stderr


# The script's words are those of `settings`. Each victim dies once, after the round `at`.
LATEST = (
    ROWS
    + """
import json, pickle
settings = json.loads(sys.argv[1])

class Die(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == settings.get("at"):
            self.die()
        if [task, attempt, epoch] == settings.get("then"):
            os.kill(os.getpid(), signal.SIGKILL)

    def die(self):
        if attempt == 0 and task in settings.get("victims", []):
            Path(f"dying{task}").touch()
            while not all(Path(f"dying{each}").exists() for each in settings["victims"]):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

# A notebook's bar is drawn once the workers have agreed on their start, and before rows are binned.
Path(f"pid{task}-{attempt}").write_text(str(os.getpid()))
if has_bar := settings.get("kill_peer_in_set_up", False) and (task, attempt) == (0, 1):
    from unittest.mock import Mock

    def display(*_, **__):
        if peers:
            os.kill(peers.pop(), signal.SIGKILL)

    peers = [int(Path("pid1-0").read_text())]
    notebook = sys.modules["IPython"] = sys.modules["IPython.display"] = Mock(display=display)
    notebook.get_ipython().display_formatter.active_types = ["text/html"]

with collective.CommunicatorContext():
    files = sorted(Path("models").glob("model_*"), key=lambda file: int(file.stem[6:]))
    start = None
    if files:
        load = pickle.loads if settings.get("pickle") else bytes
        start = xgb.Booster(model_file=load(files[-1].read_bytes()))
    done = start.num_boosted_rounds() if start else 0
    rounds = 20 - done if settings.get("rest") else 20
    callbacks = [
        xgb.callback.TrainingCheckPoint(
            "models", interval=settings.get("interval", 3), as_pickle=settings.get("pickle", False)
        ),
        Die(),
    ]
    if settings.get("schedule"):
        callbacks.append(xgb.callback.LearningRateScheduler(lambda epoch: 0.5 * 0.9**epoch))
    params = {"subsample": 0.7}
    if form := settings.get("offset"):
        rates = [0.5 * 0.9**number for number in range(21)]
        params["eta"], later = rates[done], rates[done + 1 :]
        by_epoch = later if form == "list" else lambda epoch: 0.5 * 0.9 ** (done + 1 + epoch)
        callbacks.append(xgb.callback.LearningRateScheduler(by_epoch))
    model = xgb.train(
        params, own(all_rows[:200]), rounds, [(own(all_rows[200:]), "valid")],
        xgb_model=start, callbacks=callbacks, early_stopping_rounds=settings.get("patience"),
        progress=has_bar,
    )
    if settings.get("at") == "end":
        Die().die()
    Path(f"rank{task}.ubj").write_bytes(model.save_raw())
"""
)


def with_latest(workers, **settings):
    """The job, with each rank's model and the files of the checkpoints."""
    job = run([*script(LATEST), json.dumps(settings)], workers).finish()
    job.models = {Path(f"rank{task}.ubj").read_bytes() for task in range(workers)}
    job.files = {}
    for file in Path("models").iterdir():
        content = file.read_bytes()
        job.files[file.name] = pickle.loads(content).save_raw() if ".pkl" in file.name else content
    return job


def start_with(files):
    for file in Path("models").iterdir():
        file.unlink()
    for name, content in files.items():
        Path("models", name).write_bytes(content)


@pytest.mark.parametrize(
    ("settings", "victim", "at", "is_continued"),
    [
        ({}, 1, 10, False),
        ({"rest": True, "patience": 9, "schedule": True}, 0, 7, False),
        ({"rest": True, "pickle": True, "schedule": True}, 0, 10, False),
        ({"rest": True, "patience": 9}, 0, 7, True),
        ({"rest": True}, 1, "end", True),
        ({"rest": True, "offset": "function"}, 0, 7, False),
        ({"rest": True, "offset": "list"}, 1, 10, True),
    ],
)
def test_a_replacement_may_load_a_later_model_than_its_peers(settings, victim, at, is_continued):
    expected, earlier = with_latest(1, **settings), {}
    if is_continued:
        start_with(earlier := {"model_3.ubj": expected.files["model_3.ubj"]})
        expected = with_latest(1, **settings)
    start_with(earlier)
    job = with_latest(2, **settings, victims=[victim], at=at)
    assert job.stderr.count("was killed") == 1
    assert (job.models, job.files, job.stdout) == (expected.models, expected.files, expected.stdout)
    if at != "end":
        (position,) = re.findall(r"recovered in .* s; going on from round (\d+)", job.stderr)
        assert int(position) == at + 1 + 4 * is_continued


def test_the_last_veteran_may_be_lost_while_a_replacement_sets_up():
    expected = with_latest(1, rest=True)
    start_with({})
    job = with_latest(2, rest=True, victims=[0], at=7, kill_peer_in_set_up=True)
    assert job.stderr.count("was killed") == 2
    assert job.models == expected.models


def test_a_job_stops_once_no_worker_knows_its_schedule_and_the_next_run_finishes():
    settings = {"rest": True, "offset": "function"}
    expected = with_latest(1, **settings)
    start_with({})
    # Both replacements load model_6.ubj, so they would agree on the wrong rates.
    faults = {**settings, "victims": [0], "at": 7, "then": [1, 0, 8]}
    job = run([*script(LATEST), json.dumps(faults)]).finish(status=2)
    assert "the parameters depend on the model that the script loaded" in job.stderr
    assert with_latest(2, **settings).models == expected.models


@pytest.mark.parametrize(("interval", "positions"), [(12, [13]), (99, range(1, 17))])
def test_when_all_workers_die_the_job_names_its_round_and_shows_each_score(interval, positions):
    expected = with_latest(1, rest=True, interval=interval)
    start_with({})
    job = with_latest(2, rest=True, interval=interval, victims=[0, 1], at=15)
    assert job.models == expected.models
    assert job.scores("valid-rmse") == expected.scores("valid-rmse")
    assert "no worker survived, so the program starts from the top" in job.stderr
    (position,) = re.findall(r"going on from round (.*)", job.stderr)
    assert int(position) in positions


def test_the_launcher_gives_a_script_with_checkpoints_time_to_stop():
    text = """
class Linger(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        collective.communicator_print("ready")
        time.sleep(1000)

def leave_slowly(*_):
    time.sleep(4)
    Path("left").touch()
    os._exit(0)

signal.signal(signal.SIGTERM, leave_slowly)
with collective.CommunicatorContext():
    xgb.train({}, own(all_rows), callbacks=[Linger()], checkpoint_dir="saved")
"""
    job = run(script(ROWS + text), 1)
    job.wait_for("ready")
    job.process.terminate()
    job.finish(status=143)
    assert Path("left").exists()

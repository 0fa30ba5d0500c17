"""Scripts under --min-workers. Their workers are real processes, which die by SIGKILL."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import treering as xgb
from harness import Process, kill_at, make_table, save, start_tracker, with_late_rows_changed
from python_jobs import run, script

SHRINKING = ["--max-restarts", 0, "--min-workers", 1]
PARAMS = {"objective": "binary:logistic", "max_depth": 3, "subsample": 0.7}
ROWS, VALID_ROWS = 900, 300

# Each argument TASK:PLACE kills that task at that place.
HELPERS = f"""
PARAMS = {PARAMS}

def at(place):
    if f"{{task}}:{{place}}" in sys.argv and attempt == 0:
        os.kill(os.getpid(), signal.SIGKILL)

class Rounds(xgb.callback.TrainingCallback):
    def before_iteration(self, model, epoch, evals_log):
        at(f"round{{epoch}}")

def save(model):
    if collective.get_rank() == 0:
        model.save_model("model.json")
        print("saved by", task)

collective.init()
"""

WHOLE = """
def objective(margins, matrix):
    p = 1 / (1 + np.exp(-margins))
    return p - matrix.get_label(), p * (1 - p)

def metric(margins, matrix):
    return "wrong", np.sum((margins > 0) != matrix.get_label())

at("start")
rows = xgb.QuantileDMatrix("train.{0}")
at("read")
valid, unseen = xgb.DMatrix("valid.{0}"), xgb.DMatrix("valid.{0}")
at("before")
model = xgb.train(PARAMS, rows, 4, [(valid, "valid")], objective, custom_metric=metric,
                  callbacks=[Rounds()])
at("between")
model = xgb.train(PARAMS, rows, 2, [(valid, "valid")], xgb_model=model)
for step in range(2):
    at(f"step{{step}}")
    model.update(rows, step)
at("scoring")
model.set_attr(score=model.eval(valid))
rank = collective.get_rank()
np.save(f"scores-{{rank}}", [unseen.get_label(), model.predict(unseen)])
assert collective.allreduce(np.array([rows.num_row()]), collective.Op.SUM)[0] == 900
save(model)
"""

SIMPLE = """
rows = xgb.DMatrix("train.csv")
model = xgb.train(PARAMS, rows, 6, [(rows, "train")], callbacks=[Rounds()])
at("after")
save(model)
"""


@pytest.fixture(autouse=True)
def table():
    table = make_table(ROWS + VALID_ROWS, classes=2)
    for name, rows in (("train", table[:ROWS]), ("valid", table[ROWS:])):
        save(rows, f"{name}.csv")
    return table


def shrinking(text, *kills, workers=3, options=SHRINKING, **variables):
    return run([*script(HELPERS + text), *kills], workers, *options, **variables)


def results(job):
    """Takes the model, the round lines and the predictions that a job has left."""
    files = sorted(Path().glob("scores-*.npy"))
    scores = np.hstack([np.load(file) for file in files]).tolist() if files else None
    found = Path("model.json").read_bytes(), re.findall(r"(?m)^\[.*", job.stdout), scores
    for file in [*files, Path("model.json")]:
        file.unlink()
    return found


def alone(text):
    return results(Process(*script(HELPERS + text)).finish())


@pytest.mark.parametrize(
    ("suffix", "kills", "saver"),
    [
        ("csv", ["0:round2", "1:between"], 2),
        ("csv", ["0:start", "2:before"], 1),
        ("csv", ["1:step1", "0:scoring"], 2),
        ("parquet", ["2:read", "0:round1"], 1),
    ],
)
def test_the_survivors_reach_the_same_model_lines_and_predictions(table, suffix, kills, saver):
    if suffix == "parquet":
        table[:ROWS].to_parquet("train.parquet", row_group_size=200)
        table[ROWS:].to_parquet("valid.parquet")
    expected = alone(WHOLE.format(suffix))
    job = shrinking(WHOLE.format(suffix), *kills).finish()
    assert results(job) == expected
    assert re.findall(r"saved by (\d)", job.stdout) == [str(saver)]
    assert "going on with 1 worker" in job.stderr


def test_a_loss_inside_any_collective_gives_the_same_model():
    expected = alone(SIMPLE)
    for nth in (30, 95, 170):
        job = shrinking(SIMPLE, **kill_at(f"{nth % 3}:0:send:{nth}")).finish()
        assert results(job) == expected, nth
        assert "going on with 2 workers" in job.stderr, nth


def test_a_worker_is_restarted_after_the_job_has_shrunk():
    text = WHOLE.format("csv").replace('at("start")', "if task == 0: sys.exit(3)")
    job = shrinking(text, "2:step1", options=["--max-restarts", 1, "--min-workers", 2]).finish()
    assert results(job) == alone(WHOLE.format("csv"))


def test_queries_and_the_names_given_to_columns_outlast_a_loss():
    Path("a.libsvm").write_text(
        "".join(f"{i * i % 3} qid:{i // 7} 0:{i % 11} 1:{i % 4}\n" for i in range(400))
    )
    text = """
rows = xgb.DMatrix("a.libsvm", feature_names=["x", "kind"], feature_types=["float", "c"])
save(xgb.train({"objective": "rank:ndcg"}, rows, 4, [(rows, "train")], callbacks=[Rounds()]))
"""
    found = results(shrinking(text, "1:round2").finish())
    assert found == alone(text)
    assert json.loads(found[0])["learner"]["feature_names"] == ["x", "kind"]


def test_a_loss_after_training_fails_the_job_only_if_nobody_saves():
    job = shrinking(SIMPLE, "1:after").finish()
    assert "rank 1 was lost outside of training" in job.stderr
    assert xgb.Booster(model_file="model.json").num_boosted_rounds() == 6
    stderr = shrinking(SIMPLE, "0:after").finish(status=1).stderr
    assert "its results may not have been written" in stderr


@pytest.mark.parametrize("ending", ["", "collective.finalize()"])
def test_a_script_that_keeps_its_old_rank_does_not_succeed_without_a_model(ending):
    text = "rank = collective.get_rank()\n" + SIMPLE.replace("save(", "if rank == 0: save(")
    stderr = shrinking(text + ending, "0:round2", workers=2).finish(status=1).stderr
    assert "call get_rank() after training" in stderr


def test_a_lost_workers_own_values_are_never_left_out_of_a_sum():
    text = SIMPLE + "collective.allreduce(np.ones(1), collective.Op.SUM)"
    stderr = shrinking(text, "1:after", workers=2).finish(status=1).stderr
    assert "no other worker has its values" in stderr


def test_a_file_that_changes_under_the_survivors_is_an_error():
    table = make_table(20_000, classes=2)
    Path("other.csv").write_text(with_late_rows_changed(save(table)))
    text = SIMPLE.replace("model =", "if task == 1: os.rename('other.csv', 'train.csv')\nmodel =")
    stderr = shrinking(text, "1:round2", workers=2).finish(status=2).stderr
    assert "'train' has other rows than the job started with" in stderr


@pytest.mark.parametrize(
    "step",
    [
        "xgb.train(PARAMS, xgb.DMatrix(np.eye(4), [0, 1, 0, 1]), callbacks=[Rounds()])",
        "xgb.train(PARAMS, rows, evals=[(xgb.DMatrix('valid.csv', split=False), 'valid')])",
        "rows.set_weight(np.ones(rows.num_row()))\nxgb.train(PARAMS, rows, evals=[(rows, 'a')])",
        "xgb.Booster().boost(rows, 0, *np.ones((2, rows.num_row())))",
        "collective.load_checkpoint()",
    ],
    ids=["array", "not-split", "weights", "gradients", "checkpoints"],
)
def test_what_no_other_worker_could_rebuild_is_refused_before_any_round(step):
    job = shrinking(f"rows = xgb.DMatrix('train.csv')\n{step}", workers=2).finish(status=2)
    assert "cannot go on with fewer workers" in job.stderr
    assert job.stdout == ""


def test_a_script_of_collectives_is_refused_at_its_first_sum():
    job = shrinking("collective.allreduce(np.ones(1), collective.Op.SUM)", workers=2)
    assert "has read no set from a path" in job.finish(status=2).stderr


def test_a_worker_returns_during_the_training_that_lost_it_but_not_later():
    text = """
class Until(xgb.callback.TrainingCallback):
    def __init__(self, file):
        self.file = Path(file)

    def after_iteration(self, model, epoch, evals_log):
        time.sleep(0.02)
        return self.file.exists()

rows = xgb.DMatrix("train.csv")
model = xgb.train(PARAMS, rows, 10**6, [(rows, "a")], callbacks=[Until("one")])
print("rows", rows.num_row(), flush=True)
xgb.train(PARAMS, rows, 10**6, [(rows, "b")], callbacks=[Until("two")])
xgb.train(PARAMS, rows, 10**6, [(rows, "c")], callbacks=[Until("three")])
save(model)
"""
    tracker, variables = start_tracker(2, "--min-workers", 1, "--rejoin-timeout", 3)

    def start(task):
        """The worker joins only when told to, so that a slow start cannot count as a loss."""
        worker = Process(*command, DMLC_TASK_ID=task, **variables)
        worker.wait_for("imported")
        return worker

    waiting = "print('imported', flush=True)\nwhile not Path('go').exists(): time.sleep(0.01)\n"
    command = script(HELPERS.replace("collective.init", waiting + "collective.init") + text)
    survivor, lost = start(0), start(1)
    Path("go").touch()
    tracker.wait_for(r"^\[1\]")
    lost.process.kill()
    tracker.wait_for("going on with 1 worker(.|\n)*recovered")
    returner = start(1)
    tracker.wait_for("returns to(.|\n)*recovered")
    Path("one").touch()
    counts = [int(worker.wait_for(r"rows (\d+)")[1]) for worker in (survivor, returner)]
    assert sum(counts) == ROWS
    assert min(counts) > 0

    tracker.wait_for("b-logloss")
    returner.process.kill()
    tracker.wait_for("(going on with 1 worker(.|\n)*){2}recovered")
    Path("two").touch()
    tracker.wait_for("c-logloss")
    assert "cannot take this worker back" in start(1).finish(status=1).stderr
    Path("three").touch()
    for process in (survivor, tracker):
        process.finish()
    model = xgb.Booster(model_file="model.json")
    unbroken = xgb.train(PARAMS, xgb.DMatrix("train.csv"), model.num_boosted_rounds())
    assert model.save_raw() == unbroken.save_raw()

"""Training across workers from Python: always what one process gives."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import treering as xgb
from harness import Process, kill_at, make_table, save
from python_jobs import errors, results, run, script, submit
from treering import collective

STEP = int(os.environ.get("TREERING_KILL_STEP", 53))  # messages between kills; 1 takes minutes
MIXED = """
class Halve(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        model.set_param("eta", 0.9 / (epoch + 2))
        return False

def worst(predictions, data):
    return "worst", float(np.abs(predictions - data.get_label()).max())

def squared(predictions, data):
    return predictions - data.get_label(), np.ones_like(predictions)

with collective.CommunicatorContext():
    rank, size = collective.get_rank(), collective.get_world_size()
    train, valid = xgb.DMatrix("train.txt"), xgb.DMatrix("valid.txt")
    rows = collective.allreduce(np.array([train.num_row()]), collective.Op.SUM)[0]
    watch = [(train, "train"), (valid, "valid")]
    version, models = collective.load_checkpoint()
    if version == 0:
        params = {"max_depth": 3, "eta": 1.5, "subsample": 0.8}
        models = [xgb.train(params, train, 30, watch, custom_metric=worst, early_stopping_rounds=2)]
        collective.checkpoint(models)
    depth = collective.broadcast(2 if rank == 0 else None, 0)
    params = {"max_depth": depth}
    models.append(xgb.train(params, train, 3, watch, obj=squared, callbacks=[Halve()]))
    own = np.array_split(np.load("rows.npy"), size)[rank]
    data = xgb.DMatrix(own[:, 1:], own[:, 0])
    models.append(xgb.train({"max_depth": 1}, data, 2, [(data, "own")], xgb_model=models[0]))
    for step in range(2):
        models[1].update(train, step)
    scores = models[1].eval(valid)
    xgb.cv({"max_depth": 1}, data, 2, nfold=2, verbose_eval=True, as_pandas=False)
    predictions = collective.allgather(models[2].predict(data))
    parts = [rows, models[0].best_iteration, scores, predictions.tolist()]
    Path(f"rank{rank}").write_text(repr(parts + [bytes(m.save_raw("json")) for m in models]))
"""


class MixedScript:
    def __init__(self):
        rows = np.random.default_rng(0).random((400, 4)).round(2)
        rows[:, 0] += rows[:, 1]
        np.save("rows.npy", rows[:100])
        for name, part in {"train.txt": rows[100:300], "valid.txt": rows[300:]}.items():
            Path(name).write_text("".join("{} 0:{} 1:{} 2:{}\n".format(*row) for row in part))
        self.command = script(MIXED)
        self.lines = Process(*self.command).finish().stdout
        self.result = Path("rank0").read_text()
        assert 7 < len(self.lines.splitlines()) < 35  # it stops early

    def survive(self, *moments, workers=2, launch=run):
        """Returns how many of the kills took place."""
        for path in Path().glob("rank?"):
            path.unlink()
        switch = kill_at(*moments)
        job = launch(self.command, workers, **switch).finish()
        assert job.stdout == self.lines, moments
        for rank in range(workers):
            assert Path(f"rank{rank}").read_text() == self.result, moments
        self.stderr = job.stderr
        return job.stderr.count("was killed")


@pytest.mark.parametrize("task", range(2))
def test_kills_from_joining_to_finishing(task):
    job = MixedScript()
    places = set()
    for nth in range(1 + task, 10_000, STEP):
        if not job.survive(f"{task}:0:send:{nth}"):
            break
        places.update(re.findall(r"going on from (.*)", job.stderr))
    # These last for several steps each. Shorter ones can be missed, as heartbeats shift the count.
    assert places >= {"round 0", "round 3"}
    assert nth > 500


def test_many_kills_in_one_job_under_dmlc_submit():
    moments = ["0:0:send:150", "0:1:send:12", "0:2:send:90", "1:0:pread:1", "2:0:send:400"]
    assert MixedScript().survive(*moments, workers=3, launch=submit) == len(moments)


DIES_AT = """
    class Dies(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            if epoch == {} and task == 0:
                collective.communicator_print("dying")  # which waits for earlier messages to leave
                os.kill(os.getpid(), signal.SIGKILL)
    with collective.CommunicatorContext():
        xgb.train({{}}, xgb.DMatrix(np.eye(4), np.arange(4)), 12, callbacks=[Dies()])
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_rounds_that_are_trained_again_do_not_refill_the_restarts(workers):
    job = run(script(DIES_AT.format(5)), workers, "--max-restarts", 2).finish(status=1)
    assert re.findall(r"restarting it \((.*)\)", job.stderr) == ["1 of 2", "2 of 2"]


def test_a_script_that_gets_further_each_time_is_restarted_each_time():
    job = run(script(DIES_AT.format("3 * attempt + 3")), 1, "--max-restarts", 1).finish()
    assert job.stderr.count("restarting it (1 of 1)") == 3


def test_a_script_that_adds_to_its_own_model_and_always_dies_is_given_up():
    command = script("""
        rabit.init()
        start = "model.json" if Path("model.json").exists() else None
        data = xgb.DMatrix(np.eye(4), np.arange(4))
        xgb.train({}, data, 3, xgb_model=start).save_model("model.json")
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert "no restarts left" in run(command, 1, "--max-restarts", 2).finish(status=1).stderr


def test_an_exception_in_a_callback_ends_the_job_with_its_traceback():
    command = script("""
        class Broken(xgb.callback.TrainingCallback):
            def after_iteration(self, model, epoch, evals_log):
                return (task, epoch) == (1, 2) and 1 / 0
        rabit.init()
        xgb.train({}, xgb.DMatrix(np.eye(4), np.arange(4)), 5, callbacks=[Broken()])
    """)
    text = run(command).finish(status=1).stderr
    assert text.count("Traceback") == text.count("ZeroDivisionError") == 1
    assert re.search(r"(?s)rank 1 on .*in <module>.*in after_iteration", text)
    assert "restarting" not in text


def test_wrong_input_ends_the_job_with_status_2_and_the_scripts_line():
    command = script("""
        rabit.init()
        data = xgb.DMatrix(np.eye(2), [0, 1 + task])
        xgb.train({"objective": "binary:logistic"}, data)
    """)
    text = run(command).finish(status=2).stderr
    assert text.count("Traceback") == text.count("InputError") == 1
    assert "in <module>" in text


@pytest.mark.parametrize("place", ["obj", "custom_metric", "callbacks"])
def test_a_collective_inside_training_is_an_error(place):
    class Calls(xgb.callback.TrainingCallback):
        def after_iteration(self, *_):
            collective.barrier()

    def work(_):
        data = xgb.DMatrix(np.eye(4), np.arange(4))
        hook = [Calls()] if place == "callbacks" else Calls().after_iteration
        xgb.train({}, data, 2, [(data, "train")], **{place: hook})

    assert all("called inside another" in error for error in errors(2, work))


def history(params, train, valid, rounds=1, **options):
    log = {}
    options.update(evals_result=log, verbose_eval=False)
    booster = xgb.train(params, train, rounds, [(valid, "valid")], **options)
    return log["valid"], booster


def mean_error(predictions, data):
    if not len(predictions):
        raise ValueError("no rows")
    return "mean", float(np.mean(np.abs(predictions - data.get_label())))


def test_a_custom_metric_is_over_all_rows_and_no_mean_of_means():
    def work(rank):
        rows, error = [(900, 0.1), (100, 0.5)][rank]
        train = xgb.DMatrix(np.zeros((5, 1)), np.zeros(5))
        valid = xgb.DMatrix(np.zeros((rows, 1)), np.full(rows, error))
        return history({"base_score": 0}, train, valid, custom_metric=mean_error)[0]["mean"]

    assert results(2, work) == [pytest.approx([0.14])] * 2


def test_auc_is_over_all_rows():
    def work(rank):
        scores = [[0.1, 0.2], [0.8, 0.9]][rank]
        data = xgb.DMatrix(np.zeros((2, 1)), [0, 1], base_margin=scores)
        return history({"objective": "binary:logistic", "eval_metric": "auc"}, data, data)[0]

    assert results(2, work) == [{"auc": [0.75]}] * 2


def test_all_stop_together_where_one_process_would():
    x = np.tile([[0.0], [1.0]], (10, 1))

    def stop(train_rows, targets):
        train = xgb.DMatrix(x[train_rows], x[train_rows, 0])
        valid = xgb.DMatrix(np.ones((len(targets), 1)), targets)
        _, booster = history({"eta": 0.1}, train, valid, 60, early_stopping_rounds=2)
        return booster.best_iteration, booster.save_raw("json")

    targets = [0.6, 0.95]
    together = stop(slice(20), targets)
    assert stop(slice(20), targets[:1])[0] < together[0] < stop(slice(20), targets[1:])[0]
    parts = [slice(7), slice(7, 20)]
    assert results(2, lambda rank: stop(parts[rank], [targets[rank]])) == [together] * 2


def matrix(table):
    features = table.drop(columns="label").astype({"colour": "category", "town": "category"})
    return xgb.DMatrix(features, table.label, enable_categorical=True)


def test_all_validation_rows_on_one_worker_of_four():
    table = make_table(500)

    def train(own, valid):
        log, booster = history({}, matrix(own), matrix(valid), 3, custom_metric=mean_error)
        return log, booster.save_raw("json")

    def work(rank):
        return train(table[100 * rank : 100 * rank + 100], table[400 if rank == 2 else 500 :])

    assert results(4, work) == [train(table[:400], table[400:])] * 4


def test_each_worker_has_categories_of_its_own():
    table = pd.DataFrame({"letter": [*"abab", *"bcbc"], "label": [0, 1, 0, 1, 1, 5, 1, 5]})

    def train(rows):
        data = xgb.DMatrix(rows[["letter"]].astype("category"), rows.label, enable_categorical=True)
        return xgb.train({}, data, 3).save_raw("json")

    assert results(2, lambda rank: train(table[4 * rank : 4 * rank + 4])) == [train(table)] * 2


def test_files_that_were_sharded_by_hand():
    table = make_table(300)[["label", "size", "count"]]
    paths = [save(table[:100], "0.csv"), save(table[100:], "1.csv")]
    for error in errors(2, lambda rank: xgb.DMatrix(paths[rank])):
        assert "differ" in error
        assert "split=False" in error

    def train(path, **options):
        return xgb.train({}, xgb.DMatrix(path, **options), 3).save_raw("json")

    assert results(2, lambda rank: train(paths[rank], split=False)) == [train(save(table))] * 2

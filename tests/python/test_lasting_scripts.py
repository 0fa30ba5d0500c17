"""Scripts whose workers all die, whose objectives keep state, or whose rows move."""

import sys
from pathlib import Path

import harness
import pytest
from chaos.pauses import running_a_fifth_of_the_time
from harness import Process, make_table, save, start_tracker
from python_jobs import run, script

DIES = """
class Dies(xgb.callback.TrainingCallback):
    def __init__(self, tasks):
        self.tasks = tasks

    def after_iteration(self, model, epoch, history):
        if epoch == 6 and attempt == 0 and task in self.tasks and len(sys.argv) > 1:
            time.sleep(0.3)  # so that the others have finished this round too
            os.kill(os.getpid(), signal.SIGKILL)

def shard(seed):
    rows = np.random.default_rng(seed).random((400, 3))
    rows = np.array_split(rows, collective.get_world_size())[collective.get_rank()]
    return xgb.DMatrix(rows, rows.sum(axis=1))

collective.init()
"""
SAVES = """
if collective.get_rank() == 0:
    model.save_model("model.json")
collective.finalize()
"""


def same_after_a_fault(text):
    command = script(DIES + text + SAVES)
    run(command).finish()
    expected = Path("model.json").read_bytes()
    Path("model.json").unlink()
    job = run([*command, "die"]).finish()
    assert "was lost" in job.stderr
    assert Path("model.json").read_bytes() == expected
    return job


def test_a_script_whose_workers_all_died_goes_on_from_its_rounds():
    job = same_after_a_fault("""
first = xgb.train({}, shard(0), 3)
model = xgb.train({"subsample": 0.5}, shard(1), 10, xgb_model=first, callbacks=[Dies({0, 1})])
""")
    assert "going on from round 10" in job.stderr


def test_a_script_that_makes_other_rows_at_its_next_start_is_refused():
    command = script(DIES + "xgb.train({}, shard(attempt), 10, callbacks=[Dies({0, 1})])")
    assert "has other rows than the job started" in run([*command, "die"]).finish(2).stderr


TRIALS = """
from treering.callback import LearningRateScheduler
for n in [n for n in range(4) if not Path(f"trial-{{n}}.json").exists()]:
    options = {{"dtrain": shard(0), "callbacks": [], {difference}}}
    options["callbacks"].append(Dies({{0, 1}} if n == 1 else {{}}))
    model = xgb.train({{}}, num_boost_round=10, evals=[(options["dtrain"], "train")],
                      early_stopping_rounds=20, **options)
    if collective.get_rank() == 0:
        model.save_model(f"trial-{{n}}.json")
"""
DIFFERENCES = {
    "rows": '"dtrain": shard(n)',
    "csv": '"dtrain": xgb.DMatrix(f"{n}.csv")',
    "parquet": '"dtrain": xgb.DMatrix(f"{n}.parquet")',
    "objective": '"obj": lambda m, rows: (m - rows.get_label() + n, np.ones_like(m))',
    "rows' gradients": '"obj": lambda m, _: (m - (np.arange(len(m)) % 4 == n), np.ones_like(m))',
    "metric": '"custom_metric": lambda m, rows: ("off", abs(float(m.mean()) - n / 2))',
    "schedule": '"callbacks": [LearningRateScheduler(lambda at: 0.3 / (1 + n * (at > 2)))]',
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_script_may_skip_the_trainings_that_it_has_saved(difference):
    def take_models():
        files = sorted(Path().glob("trial-*.json"))
        models = [file.read_bytes() for file in files]
        for file in files:
            file.unlink()
        return models

    for n in range(4):
        save(make_table(300, n), f"{n}.csv")
        make_table(300, n).to_parquet(f"{n}.parquet")
    command = script(DIES + TRIALS.format(difference=DIFFERENCES[difference]))
    run(command).finish()
    expected = take_models()
    assert len(set(expected)) == 4
    assert "no worker survived" in run([*command, "die"]).finish().stderr
    assert take_models() == expected


def test_a_checkpoint_gets_none_of_a_skipped_trainings_rounds():
    difference = DIFFERENCES["objective"] + ', "checkpoint_dir": f"saved-{n}"'
    dies_first = "if (n, attempt, len(sys.argv)) == (1, 0, 2): time.sleep(0.3); os._exit(9)"
    trials = TRIALS.replace("    options = ", f"    {dies_first}\n    options = ")
    command = script(DIES + trials.format(difference=difference))
    run([*command, "die"]).finish()
    expected = Path("trial-1.json").read_bytes()
    Path("trial-1.json").unlink()
    assert "resuming from 10 rounds" in run(command).finish().stderr
    assert Path("trial-1.json").read_bytes() == expected


OBJECTIVE = """
random = np.random.default_rng({seed})
def objective(margins, rows):
    return (margins - rows.get_label()) * random.uniform(0.5, 1), np.ones_like(margins)
model = xgb.train({{}}, shard(0), 10, obj=objective, callbacks=[Dies({tasks})])
"""


@pytest.mark.parametrize("tasks", [{1}, {0, 1}], ids=["one", "all"])
def test_an_objective_that_keeps_state_gives_the_same_model(tasks):
    same_after_a_fault(OBJECTIVE.format(seed=0, tasks=tasks))


def test_an_objective_that_does_not_repeat_is_refused_after_a_fault():
    command = script(DIES + OBJECTIVE.format(seed=None, tasks={1}))
    assert "gave other gradients for round 0" in run([*command, "die"]).finish(2).stderr


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_arrives_later_is_no_part_of_a_scripts_job(suffix):
    Path("parts").mkdir()
    for name, seed in (("parts/b", 0), ("later", 1)):
        getattr(make_table(500, seed), f"to_{suffix}")(f"{name}.{suffix}", index=False)
    same_after_a_fault(f"""
rows = xgb.DMatrix("parts", label="label")
collective.barrier()
if len(sys.argv) > 1 and (task, attempt) == (0, 0):
    Path("later.{suffix}").rename("parts/a.{suffix}")
model = xgb.train({{}}, rows, 10, callbacks=[Dies({{0, 1}})])
""")


def test_two_scripts_do_not_form_one_job():
    tracker, variables = start_tracker(2)
    workers = []
    for task, name in enumerate(["fit.py", "tune.py"]):
        Path(name).write_text("import treering\ntreering.collective.init()\n")
        workers.append(Process(sys.executable, name, DMLC_TASK_ID=task, **variables))
    assert "has script=tune.py" in tracker.finish(status=2).stderr
    assert all("workers differ" in worker.finish(status=1).stderr for worker in workers)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_from_paths_move(suffix):
    for name, table in (("train", make_table(20_000)), ("valid", make_table(2000, seed=1))):
        save(table, f"{name}.csv")
        table.to_parquet(f"{name}.parquet", row_group_size=3000)
    command = script(f"""
        collective.init()
        rows = xgb.DMatrix("train.{suffix}", label="label")
        valid = xgb.DMatrix("valid.{suffix}", label="label")
        before = rows.num_row()
        schedule = xgb.callback.LearningRateScheduler(lambda epoch: 0.3 / (1 + epoch % 3))
        model = xgb.train({{"max_depth": 4, "subsample": 0.8}}, rows, 10**6,
                          evals=[(valid, "valid")], early_stopping_rounds=1000,
                          callbacks=[schedule], report="run.json")
        assert rows.num_row() == before
        model.save_model(f"{{collective.get_world_size()}}-{{collective.get_rank()}}.json")
        collective.finalize()
    """)
    alone = Process(*command).finish()
    job = run(command)
    job.wait_for(r"^\[0\]")
    with running_a_fifth_of_the_time(job.worker(0)):
        job.finish()
    assert harness.report()["rows_by_rank"] == [0, 20_000]
    assert job.stdout == alone.stdout
    for rank in range(2):
        assert Path(f"2-{rank}.json").read_bytes() == Path("1-0.json").read_bytes()


def test_rows_from_a_pipe_stay_where_they_are():
    save(make_table(5000))
    command = script("""
        import threading
        collective.init()
        Path(f"{task}").mkdir()
        os.chdir(f"{task}")
        os.mkfifo("pipe")
        text = Path("../train.csv").read_text()
        threading.Thread(target=Path("pipe").write_text, args=[text]).start()
        rows = xgb.DMatrix("pipe")
        xgb.train({"max_depth": 3}, rows, 10**6, evals=[(rows, "train")])
    """)
    job = run(command)
    job.wait_for(r"^\[0\]")
    with running_a_fifth_of_the_time(job.worker(1)):
        job.wait_for(rf"^\[{len(job.stdout.splitlines()) + 2000}\]")
    assert "moved" not in job.stderr


def test_a_worker_that_lends_its_parameters_to_a_replacement_is_not_set_aside():
    save(make_table(5000))
    Path("saved").mkdir()
    command = script("""
        from treering.callback import LearningRateScheduler, TrainingCheckPoint
        collective.init()
        start = xgb.Booster(model_file="saved/model_100.ubj") if attempt else None
        done = start.num_boosted_rounds() if start else 0
        def rate(epoch):
            if (epoch, task, attempt) == (150, 1, 0):
                os.kill(os.getpid(), signal.SIGKILL)
            return 0.3 if epoch < 2000 else 0.1 + done / 1000
        callbacks = [LearningRateScheduler(rate), TrainingCheckPoint("saved", interval=100)]
        rows = xgb.DMatrix("train.csv")
        model = xgb.train({"max_depth": 2}, rows, 2100 - done, xgb_model=start, callbacks=callbacks)
        model.save_model(f"{collective.get_world_size()}.json")
        collective.finalize()
    """)
    job = run(command)
    job.wait_for("going on from round")
    with running_a_fifth_of_the_time(job.worker(0)):
        job.finish()
    Process(*command).finish()
    assert Path("2.json").read_bytes() == Path("1.json").read_bytes()

"""A script's progress bar, report and trace: in a terminal, in a log and in a notebook."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import treering as xgb
from harness import TREERING, report
from python_jobs import results, script
from screens import BAR, Terminal, assert_one_bar_and_the_report, notebook

TALKING = """
class Talk(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if task == 0:
            print("from the callback", epoch, flush=True)

stream = sys.stdout
with collective.CommunicatorContext():
    rows = xgb.DMatrix(np.eye(9), np.arange(9))
    xgb.train({}, rows, 3, [(rows, "train")], callbacks=[Talk()], progress=eval(sys.argv[1]))
assert sys.stdout is stream
"""
X = np.random.default_rng(0).random((60, 3))


@pytest.mark.parametrize("launcher", [[], [TREERING, "run", "-np", 2, "--"]])
def test_a_terminal_has_one_bar_below_all_that_is_printed(launcher):
    terminal = Terminal(*launcher, *script(TALKING), True).finish()
    assert any(" 3/3, " in bar and "train-rmse" in bar for bar in BAR.findall(terminal.raw))
    assert "\x1b" not in terminal.screen
    lines = terminal.screen.splitlines()
    assert [line[:3] for line in lines if "train-rmse" in line] == ["[0]", "[1]", "[2]"]
    assert {f"from the callback {epoch}" for epoch in range(3)} <= set(lines)


@pytest.mark.parametrize(("progress", "redirect"), [(False, ""), (True, "2>log")])
def test_there_is_no_bar_in_a_log_or_against_the_callers_wish(progress, redirect):
    Path("log").touch()
    raw = Terminal(*script(TALKING), progress, redirect=redirect).finish().raw
    assert "[2]\ttrain-rmse" in raw
    assert "training [" not in raw + Path("log").read_text()


def test_a_notebook_has_one_bar_for_a_job_and_shows_the_report():
    with notebook() as run:
        run("""
            import time, numpy as np, treering as xgb
            from concurrent.futures import ThreadPoolExecutor
            X = np.random.default_rng(0).random((60, 3))
        """)
        shown = run("""
            xgb.train({}, xgb.DMatrix(X, X[:, 0]), 9, progress=True, report="run.json");
        """)
        assert_one_bar_and_the_report(shown, 9)
        assert report()["rounds"] == 9

        shown = run("""
            tracker = xgb.RabitTracker(n_workers=2, host_ip="127.0.0.1")
            tracker.start()
            def work(rank):
                with xgb.collective.CommunicatorContext(**tracker.worker_args()):
                    xgb.train({}, xgb.DMatrix(X, X[:, 0]), 5, progress=True, report="run.html")
            list(ThreadPoolExecutor(2).map(work, range(2)));
        """)
        assert_one_bar_and_the_report(shown, 5)

        slow = """
            def slow(margins, rows):
                time.sleep(0.3)
                return margins, np.ones_like(margins)
            xgb.train(%s, xgb.DMatrix(X, X[:, 0]), 2, obj=slow);
        """
        assert run(slow % {})[-1][2].startswith("finished")
        assert run(slow % {"verbosity": 0}) == []


def test_a_job_writes_one_report_and_one_trace():
    def work(rank):
        rows = xgb.DMatrix(X[rank::2], X[rank::2, 0])
        xgb.train({}, rows, 4, [(rows, "own")], report=Path("run.json"), trace="trace.json")

    results(2, work)
    assert (report()["workers"], len(report()["metrics"]["own-rmse"])) == (2, 4)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events} == {1, 2}


@pytest.mark.parametrize(
    "name", ["XGBRegressor", "XGBClassifier", "XGBRanker", "XGBRFRegressor", "XGBRFClassifier"]
)
def test_every_estimator_resumes_and_reports(name):
    queries = {"qid": np.arange(60) // 6} if name == "XGBRanker" else {}
    outputs = {"checkpoint_dir": "saved", "report": "run.json", "trace": "trace.json"}
    models = [
        getattr(xgb, name)(n_estimators=3).fit(X, X[:, 0] > 0.5, **queries, **options)
        for options in ({}, outputs, outputs | {"progress": True})
    ]
    assert len({bytes(model.get_booster().save_raw()) for model in models}) == 1
    assert report()["resumed_from"] == report()["rounds"] > 0
    assert json.loads(Path("trace.json").read_text())


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"report": True}, TypeError, "report is True; give a path"),
        ({"checkpoint_dir": ""}, xgb.InputError, "checkpoint_dir is empty"),
        ({"trace": "missing/trace.json"}, xgb.InputError, "missing/trace.json"),
        ({"report": "same", "trace": "./same"}, xgb.InputError, "its own file"),
    ],
)
def test_a_wrong_path_is_refused_before_any_round(options, error, words):
    with pytest.raises(error, match=words):
        xgb.train({}, xgb.DMatrix(X, X[:, 0]), obj=pytest.fail, **options)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("output", ["report", "trace", "checkpoint_dir"])
def test_no_output_overwrites_the_data_or_becomes_part_of_it(name, output):
    path = Path("data", name)
    path.parent.mkdir()
    frame = pd.DataFrame(X, columns=["label", "a", "b"])
    frame.to_csv(path, index=False) if name == "rows.csv" else frame.to_parquet(path)
    before = path.read_bytes()
    valid = xgb.DMatrix("data", label="label")
    train = xgb.DMatrix(frame[["a", "b"]], frame["label"])
    place = "data" if output == "checkpoint_dir" else path
    with pytest.raises(xgb.InputError, match="would overwrite or become part of"):
        xgb.train({}, train, 2, [(valid, "valid")], **{output: place})
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.parametrize("place", ["old.csv", "new.csv"])
def test_a_glob_is_protected_in_a_folder_whose_name_has_wildcards(place, monkeypatch):
    Path("work[1]").mkdir()
    monkeypatch.chdir("work[1]")
    Path("old.csv").write_text("label,a\n0,1\n1,2\n")
    with pytest.raises(xgb.InputError, match="would overwrite or become part of"):
        xgb.train({}, xgb.DMatrix("*.csv"), 1, report=place)


def test_no_report_overwrites_the_start_model():
    xgb.XGBRegressor(n_estimators=1).fit(X, X[:, 0]).save_model("model.json")
    with pytest.raises(xgb.InputError, match="would overwrite xgb_model"):
        xgb.train({}, xgb.DMatrix(X, X[:, 0]), 1, xgb_model="model.json", report="./model.json")
    with pytest.raises(xgb.InputError, match="would overwrite xgb_model"):
        xgb.XGBRegressor().fit(X, X[:, 0], xgb_model=Path("model.json"), trace="model.json")

"""Checkpoints, reports, traces and the progress bar of a training on Dask."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import treering as xgb
import treering.dask as dxgb
from dask_clusters import TABLE, Crash, Gate, alone, dealt, local_client, matrix, on_dask, split
from harness import Process, report, script
from screens import assert_one_bar_and_the_report, notebook

HERE = Path(__file__).parent
PATHS = f"import sys; sys.path += {[str(HERE), str(HERE.parent / 'system')]}\n"


def schedule():
    return xgb.callback.LearningRateScheduler([0.9**epoch for epoch in range(12)])


def test_a_stopped_client_resumes_on_other_workers_who_never_see_its_folder(capfd):
    command = script(
        PATHS
        + """
from dask_clusters import *
with local_client(workers=2) as client:
    schedule = xgb.callback.LearningRateScheduler([0.9**epoch for epoch in range(12)])
    on_dask(client, matrix(client), callbacks=[schedule, Gate(5)], checkpoint_dir="saved")
"""
    )
    first = Process(*command)
    first.wait_for(r"^\[4\]")
    first.process.terminate()
    first.finish(128 + signal.SIGTERM)

    Path("elsewhere").mkdir()
    outputs = {"checkpoint_dir": "saved", "report": "run.json", "trace": "trace.json"}
    with local_client(processes=True) as client:
        client.run(os.chdir, Path("elsewhere").resolve())
        found = on_dask(client, matrix(client), callbacks=[schedule(), Crash(8, 0)], **outputs)
    out, err = capfd.readouterr()
    assert found == alone(callbacks=[schedule()])
    run = report()
    assert run["resumed_from"] in (5, 6)
    assert f"resuming from {run['resumed_from']} rounds in saved" in err
    assert err.count("resuming from") == 1
    assert [int(line[1:].partition("]")[0]) for line in out.splitlines()] == [
        *range(run["resumed_from"], 12)
    ]
    assert run["metrics"]["train-rmse"] == found[1]["train"]["rmse"]
    assert (run["restarts"], run["faults_survived"]) == (1, 1)
    assert "was lost" in run["faults"][0]["cause"]
    assert run["faults"][0]["seconds"] < run["seconds"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("fault") == 1
    assert list(Path("elsewhere").iterdir()) == []

    # One process can go on from the same folder.
    assert alone(callbacks=[schedule()], **outputs) == found
    assert report()["resumed_from"] == 12


def test_notices_count_only_the_stored_rounds_that_are_asked_for(capfd):
    alone(checkpoint_dir="saved")
    with local_client(workers=2, processes=True) as client:
        found = on_dask(client, matrix(client), 5, callbacks=[Crash(2, 0)], checkpoint_dir="saved")
    assert found == alone(rounds=5)
    err = capfd.readouterr().err
    assert "resuming from 5 rounds in saved" in err
    assert "going on from round 5 on" in err


def test_a_folder_belongs_to_one_training():
    with local_client(workers=2) as client, ThreadPoolExecutor(1) as pool:
        data, gate = matrix(client), Gate(2)
        training = pool.submit(on_dask, client, data, callbacks=[gate], checkpoint_dir="saved")
        try:
            gate.wait()
            with pytest.raises(xgb.InputError, match="another run is keeping its checkpoints"):
                on_dask(client, data, checkpoint_dir="saved")
        finally:
            gate.open()
        training.result()
        with pytest.raises(xgb.InputError, match="in saved is from another run"):
            on_dask(client, data, params={}, checkpoint_dir="saved")
        with pytest.raises(xgb.InputError, match="missing/run"):
            on_dask(client, data, report="missing/run.html")

        estimator = dxgb.DaskXGBRegressor(n_estimators=3, client=client)
        for _ in range(2):
            estimator.fit(*split(dealt(client, TABLE)), checkpoint_dir="fit", report="run.json")
        assert report()["resumed_from"] == 3


def test_the_clients_notebook_has_one_bar_and_the_report():
    with notebook() as run:
        run(PATHS + "from dask_clusters import *")
        shown = run("""
            with local_client(workers=2) as client:
                on_dask(client, matrix(client), progress=True, report="run.html")
        """)
    assert_one_bar_and_the_report(shown, 12)
    assert "<svg" in Path("run.html").read_text()

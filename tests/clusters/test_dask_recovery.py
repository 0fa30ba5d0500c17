"""Dask workers that die, leave and come back."""

import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
import treering as xgb
import treering.dask as dxgb
from dask_clusters import (
    PARAMS,
    TABLE,
    Crash,
    Gate,
    alone,
    dealt,
    holders,
    is_at_rest,
    local_client,
    matrix,
    on_dask,
    split,
)
from distributed import Queue, get_worker
from harness import Process, wait_until


@pytest.fixture(scope="module")
def processes():
    with local_client(processes=True) as client:
        yield client


@pytest.fixture
def nursed(processes):
    """Its workers are processes, which their nannies restart."""
    processes.wait_for_workers(3)
    return processes


@pytest.fixture
def client():
    """Its workers are threads, which stay away once they are lost."""
    with local_client() as client:
        yield client


def lose(client, *workers):
    """As when a machine is gone: nothing is handed over."""

    async def remove(dask_scheduler):
        for worker in workers:
            await dask_scheduler.remove_worker(worker, stimulus_id="test")

    client.run_on_scheduler(remove)


@contextlib.contextmanager
def held(client, data, epoch=5, **options):
    """Gives the future of a training that waits in a round for as long as the block lasts."""
    gate = Gate(epoch)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(on_dask, client, data, callbacks=[gate], **options)
        try:
            wait_until(lambda: gate.reached.exists() or training.done())
            yield training
        finally:
            gate.open()


def rounds_kept(client):
    def count(dask_scheduler):
        (training,) = dask_scheduler.plugins["treering"].trainings.values()
        return len(training.progress.rounds)

    return client.run_on_scheduler(count)


def test_killed_workers_cost_no_round_and_callbacks_stay_in_step(nursed, capsys):
    trained = Path("trained").resolve()

    class Deeper(xgb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            model.set_param({"max_depth": 1 + epoch // 2})
            return False

    def objective(margins, rows):
        return margins - rows.get_label(), np.ones_like(margins)

    def wave(predictions, rows):
        if xgb.collective.is_distributed() and xgb.collective.get_rank() == 0:
            with trained.open("a") as file:
                file.write("round\n")
        return "wave", float(predictions @ np.arange(len(predictions)))

    callbacks = [Deeper(), xgb.callback.LearningRateScheduler(lambda epoch: 1 / (2 + epoch))]
    options = {"obj": objective, "custom_metric": wave}
    crashes = [Crash(4, rank=1), Crash(8, rank=0)]  # the second takes the tracker with it
    found = on_dask(nursed, matrix(nursed), callbacks=callbacks + crashes, **options)
    out, err = capsys.readouterr()
    assert found == alone(callbacks=callbacks, **options)
    assert all(crash.done.exists() for crash in crashes)
    assert [line.split("\t")[0] for line in out.splitlines()] == [f"[{i}]" for i in range(12)]
    assert err.count("was lost; going on from round") == 2
    assert len(trained.read_text().split()) <= 12 + len(crashes)
    wait_until(lambda: is_at_rest(nursed))


def test_early_stopping_remembers_the_rounds_before_a_loss(nursed):
    train, valid = TABLE[:2400], TABLE[2400:]
    options = {"n_estimators": 99, "early_stopping_rounds": 4, "learning_rate": 0.9, **PARAMS}
    local = xgb.XGBRegressor(**options).fit(*split(train), eval_set=[split(valid)])
    crash = Crash(local.best_iteration + 2, rank=2)
    estimator = dxgb.DaskXGBRegressor(**options, callbacks=[crash])
    estimator.client = nursed
    estimator.fit(*split(dealt(nursed, train)), eval_set=[split(dealt(nursed, valid))])
    assert crash.done.exists()
    assert estimator.get_booster().save_raw() == local.get_booster().save_raw()
    assert estimator.evals_result() == local.evals_result()


def test_a_worker_comes_back_under_a_new_address_before_training(nursed):
    data = matrix(nursed)
    worker = holders(nursed, data)[0]
    os.kill(nursed.run(os.getpid)[worker], signal.SIGKILL)
    wait_until(lambda: worker not in nursed.nthreads() and len(nursed.nthreads()) == 3)
    assert on_dask(nursed, data) == alone()
    wait_until(lambda: is_at_rest(nursed))


def test_callbacks_can_use_dask_as_in_a_task(nursed):
    queue = Queue(client=nursed)

    class Report(xgb.callback.TrainingCallback):
        def after_training(self, model):
            queue.put(get_worker().address)
            return model

    data = matrix(nursed)
    on_dask(nursed, data, callbacks=[Report()])
    assert sorted(queue.get(batch=True)) == holders(nursed, data)


def test_a_frozen_worker_is_left_behind_once_dask_gives_it_up(nursed):
    data = matrix(nursed)
    worker = holders(nursed, data)[1]
    process = nursed.run(os.getpid)[worker]
    with held(nursed, data) as training:
        os.kill(process, signal.SIGSTOP)
        lose(nursed, worker)
    try:
        assert training.result() == alone()
    finally:
        os.kill(process, signal.SIGKILL)
    wait_until(lambda: len(nursed.nthreads()) == 3)


def test_a_worker_goes_away_for_good_before_training(client):
    data = matrix(client)
    lose(client, holders(client, data)[0])
    assert on_dask(client, data) == alone()
    assert len(holders(client, data)) == 2
    wait_until(lambda: is_at_rest(client))


def test_losing_every_worker_loses_no_round(client, capsys):
    # Not dealt: Dask would not give tasks that prefer lost workers to one that comes later.
    data = dxgb.DaskDMatrix(client, *split(dd.from_pandas(TABLE, npartitions=7)))
    with held(client, data) as training:
        wait_until(lambda: rounds_kept(client) == 6)
        lose(client, *client.nthreads())
        client.cluster.scale(4)
    assert training.result() == alone()
    assert "going on from round 6 on 1 worker" in capsys.readouterr().err


def test_waiting_for_workers_has_a_limit(client):
    data = matrix(client)
    lose(client, *holders(client, data))
    with pytest.raises(xgb.Error, match="after 1 s, no worker has come to compute partition 0"):
        on_dask(client, data, coll_cfg=xgb.collective.Config(tracker_timeout=1))


def test_retiring_workers_is_no_failure(client, capsys):
    client.cluster.scheduler.allowed_failures = 0
    frame = dd.from_delayed(client.scatter([TABLE[i : i + 500] for i in range(0, 3000, 500)]))
    data = dxgb.DaskDMatrix(client, *split(frame))
    with held(client, data) as training:
        assert len(client.retire_workers(holders(client, data)[:2])) == 2
    assert training.result() == alone()
    assert "has left; going on" in capsys.readouterr().err


def test_an_adaptive_cluster_keeps_workers_for_as_long_as_they_train(client):
    with held(client, matrix(client)) as training:
        adaptive = client.cluster.adapt(minimum=1, maximum=3, interval="1h", wait_count=1)
        client.sync(adaptive.adapt)
        assert len(client.nthreads()) == 3
    assert training.result() == alone()
    client.sync(adaptive.adapt)
    wait_until(lambda: len(client.nthreads()) == 1)


def test_scattered_data_that_is_lost_is_an_error(client):
    frame = dd.from_delayed(client.scatter([TABLE[i : i + 500] for i in range(0, 3000, 500)]))
    data = dxgb.DaskDMatrix(client, *split(frame))
    with held(client, data) as training:
        lose(client, *holders(client, data)[:2])
    with pytest.raises(xgb.Error, match=r"partition \d of the set 'train' is gone and cannot be"):
        training.result()
    with pytest.raises(xgb.Error, match="gone and cannot be computed again"):
        dxgb.DaskDMatrix(client, *split(frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[1:], "came back different: 399 rows, not 400"),
        (lambda rows: rows[::-1], "came back different: its rows changed"),
        (lambda rows: rows.assign(label=0.0), "came back different: its rows changed"),
        (lambda rows: 1 / 0, "could not be computed again: ZeroDivisionError"),
    ],
)
def test_data_that_comes_back_different_is_an_error(client, change, message):
    later = Path("later").resolve()
    frame = dealt(client, TABLE[:2400]).map_partitions(
        lambda rows: change(rows) if later.exists() else rows, meta=TABLE[:0]
    )
    data = dxgb.DaskDMatrix(client, *split(frame))
    later.touch()
    lose(client, holders(client, data)[0])
    with pytest.raises(xgb.Error, match=rf"partition \d of the set 'train' .*{message}"):
        on_dask(client, data)


def test_predictions_notice_data_that_comes_back_different(client):
    later = Path("later").resolve()
    frame = dealt(client, TABLE).map_partitions(
        lambda rows: rows[1:] if later.exists() else rows, meta=TABLE[:0]
    )
    data = dxgb.DaskDMatrix(client, *split(frame))
    model = dxgb.train(client, {}, data, 1, [(data, "train")])
    later.touch()
    lose(client, holders(client, data)[0])
    with pytest.raises(xgb.InputError, match="came back different"):
        dxgb.predict(client, model, data).compute()


def test_partitions_that_are_pinned_to_a_lost_worker_move(client):
    workers = sorted(client.nthreads())
    pinned = [
        client.submit(lambda rows: rows, TABLE[1000 * index :][:1000], workers=[worker], pure=False)
        for index, worker in enumerate(workers)
    ]
    data = dxgb.DaskDMatrix(client, *split(dd.from_delayed(pinned, TABLE[:0], verify_meta=False)))
    lose(client, workers[1])
    done = Path("done").resolve()
    busy = client.submit(wait_until, done.exists)
    assert on_dask(client, data) == alone()
    done.touch()
    busy.result()
    wait_until(lambda: is_at_rest(client))


def test_losses_without_progress_have_a_limit(client):
    client.cluster.scheduler.allowed_failures = 1
    data, folder = matrix(client), Path.cwd()
    started, go = folder / "started", folder / "go"

    class NeverStarts(xgb.callback.TrainingCallback):
        def before_training(self, model):
            if xgb.collective.get_rank() == 0:  # the others wait for it
                started.touch()
                wait_until(go.exists)
            return model

    def team(dask_scheduler):
        (training,) = dask_scheduler.plugins["treering"].trainings.values()
        return list(training.attempt.team)

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(on_dask, client, data, callbacks=[NeverStarts()])
        for _ in range(2):
            wait_until(started.exists)
            started.unlink()
            lose(client, client.run_on_scheduler(team)[0])
        training.exception()
        go.touch()
    with pytest.raises(xgb.Error, match="workers were lost 2 times with no round trained"):
        training.result()


ENDLESS = """
import signal, sys, time
import dask.array as da, treering.dask as dxgb
from distributed import Client

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
client = Client(sys.argv[1])
x = da.random.default_rng(0).random((900, 3), chunks=(100, 3))
data = dxgb.DaskDMatrix(client, x, x[:, 0])
try:
    dxgb.train(client, {}, data, 10**9, evals=[(data, "train")])
except KeyboardInterrupt:
    print("interrupted", flush=True)
    time.sleep(3600)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_training_stops_when_its_client_is_interrupted_or_dies(client, number):
    script = Process(sys.executable, "-c", ENDLESS, client.scheduler.address)
    script.wait_for(r"^\[3\]")
    script.process.send_signal(number)
    if number == signal.SIGINT:
        script.wait_for("^interrupted")
    wait_until(lambda: is_at_rest(client))
    assert script.stdout.endswith("\ninterrupted\n") == (number == signal.SIGINT)
    assert on_dask(client, matrix(client)) == alone()

"""Training on Dask gives what one process gives. The workers share this process."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import treering as xgb
import treering.dask as dxgb
from dask_clusters import (
    LOOPBACK,
    PARAMS,
    TABLE,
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
from distributed import Client, LocalCluster, get_client, worker_client
from harness import wait_until
from treering._supervision._messages import WantsGpus
from treering.dask._worker import Members

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 5)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2]


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


def test_a_frame_gives_the_bytes_and_prints_each_round_once(client, capsys):
    data = matrix(client)
    assert len(holders(client, data)) == 3
    assert (data.num_row(), data.num_col()) == (3000, 5)
    model, history = on_dask(client, data)
    assert (model, history) == alone()
    assert capsys.readouterr().out.splitlines() == [
        f"[{epoch}]\ttrain-rmse:{score:.5f}" for epoch, score in enumerate(history["train"]["rmse"])
    ]
    wait_until(lambda: is_at_rest(client))


def test_training_moves_no_data(client):
    data = matrix(client)

    def received(dask_worker):
        return dask_worker.state.transfer_incoming_count_total

    before = client.run(received)
    on_dask(client, data)
    assert client.run(received) == before


@pytest.mark.parametrize("sparse", [False, True])
def test_arrays_in_any_chunks_with_weights_margins_and_two_targets(client, sparse):
    given = {"label": np.c_[Y, -Y], "weight": RNG.random(900), "base_margin": X[:, :2]}
    features = np.where(X > 1, 0, X)
    options = {"feature_names": list("abcde"), "missing": None if sparse else 0}
    lazy = da.from_array(features, chunks=(130, -1 if sparse else 2))
    if sparse:
        lazy, features = lazy.map_blocks(scipy.sparse.csr_matrix), scipy.sparse.csr_matrix(features)
    fields = {name: da.from_array(values, chunks=77) for name, values in given.items()}
    data = dxgb.DaskQuantileDMatrix(client, lazy, **fields, **options, max_bin=17)
    reference = xgb.train(PARAMS, xgb.QuantileDMatrix(features, **given, **options, max_bin=17))
    assert dxgb.train(None, PARAMS, data)["booster"].save_raw() == reference.save_raw()


def test_survival_bounds(client):
    bounds = {"label_lower_bound": np.exp(Y), "label_upper_bound": 2 * np.exp(Y)}
    lazy = {name: da.from_array(values, chunks=200) for name, values in bounds.items()}
    data, params = (
        dxgb.DaskDMatrix(client, da.from_array(X, 200), **lazy),
        {"objective": "survival:aft"},
    )
    reference = xgb.train(params, xgb.DMatrix(X, **bounds))
    assert dxgb.train(client, params, data)["booster"].save_raw() == reference.save_raw()


def test_each_partition_has_its_own_categories(client):
    table = TABLE.sort_values("town")
    partitions = [table[start : start + 400].copy() for start in range(0, 3000, 400)]
    for index, rows in enumerate(partitions):
        present = sorted(set(rows.town), reverse=index % 2 == 1)
        rows["town"] = rows.town.cat.set_categories(present)
    assert on_dask(client, matrix(client, partitions)) == alone(table)


@pytest.mark.parametrize("in_arrow", [False, True])
def test_text_and_vectors_mean_what_they_do_in_one_process(client, in_arrow):
    table = TABLE.sort_values("town").astype({"town": "str", "colour": object})
    vectors = np.c_[table.label, -table.label].round().tolist()
    table["v"] = [None] * 400 + vectors[400:]  # the first partition does not show their length
    if in_arrow:
        table = pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)
    more = table.drop(columns="label").assign(notes=[{"a": 1}] * len(table))
    with dask.config.set({"dataframe.convert-string": False}):  # which would turn lists into text
        data, lazy = matrix(client, table), dealt(client, more)
    assert data.num_col() == 7
    model, history = on_dask(client, data)
    assert (model, history) == alone(table)
    booster = xgb.Booster(model_file=model)
    for predict in (dxgb.predict, dxgb.inplace_predict):
        found = predict(client, booster, lazy).compute()
        np.testing.assert_array_equal(found, booster.inplace_predict(more))
    shares = dxgb.predict(client, booster, lazy, pred_contribs=True).compute().to_numpy()
    expected = booster.predict(xgb.DMatrix(split(table)[0]), pred_contribs=True)
    np.testing.assert_array_equal(shares, np.insert(expected, 7, 0, axis=1))


def test_a_list_of_categories_that_all_partitions_declare_is_kept(client):
    table = TABLE.assign(colour=TABLE.colour.cat.set_categories(["red", "pink", "green", "blue"]))
    partitions = [table[:700], table[:0], table[700:1500], table[1500:]]
    assert on_dask(client, matrix(client, partitions)) == alone(table) != alone()


def test_all_that_one_worker_holds_is_empty_partitions(client):
    none = TABLE[:0]
    data = matrix(client, [none, TABLE[:700], TABLE[700:1500], none, none, TABLE[1500:], none])
    assert len(holders(client, data)) == 3
    assert on_dask(client, data) == alone()


def test_validation_rows_on_a_worker_without_training_rows_stop_all_together(client):
    first, second, third = sorted(client.nthreads())
    train, valid = TABLE[:2400], TABLE[2400:]
    data, scored = (
        dxgb.DaskDMatrix(client, *split(dealt(client, rows, workers)))
        for rows, workers in [(train, [first, second]), (valid, [third])]
    )
    params, history = {**PARAMS, "eta": 0.9}, {}
    options = {"early_stopping_rounds": 3, "verbose_eval": False}
    evals = [(xgb.DMatrix(*split(valid)), "valid")]
    reference = xgb.train(
        params, xgb.DMatrix(*split(train)), 99, evals, evals_result=history, **options
    )
    result = dxgb.train(client, params, data, 99, evals=[(scored, "valid")], **options)
    assert reference.num_boosted_rounds() < 99
    assert (result["booster"].save_raw(), result["history"]) == (reference.save_raw(), history)


def test_a_model_is_continued_with_custom_functions_that_see_the_rows_in_order(client):
    def by_position(predictions, rows):
        places = np.arange(len(predictions))
        return [("p", float(predictions @ places)), ("y", float(rows.get_label() @ places))]

    options = {
        "xgb_model": alone(rounds=3)[0],
        "obj": lambda margins, rows: (margins - rows.get_label(), np.ones_like(margins)),
        "custom_metric": by_position,
        "callbacks": [xgb.callback.LearningRateScheduler(lambda epoch: 1 / (2 + epoch))],
    }
    assert on_dask(client, matrix(client), **options) == alone(**options)


def test_queries_may_span_partitions(client):
    sizes = [7, 393, 30, 1000, 1, 169, *[25] * 56]  # one ends with a partition, one covers another
    ids = np.repeat(RNG.permutation(len(sizes)), sizes)
    table = TABLE.assign(label=(TABLE.label > 0).astype(int), query=ids, weight=1 + ids % 3)
    params = {**PARAMS, "objective": "rank:ndcg", "lambdarank_pair_method": "mean"}

    def layout(predictions, rows):
        starts, weights = rows.get_uint_info("group_ptr"), rows.get_weight()
        return "layout", float((starts[:-1] * weights[starts[:-1]]) @ predictions[starts[:-1]])

    def arguments(rows):
        features = rows.drop(columns=["label", "query", "weight"])
        return {"data": features, "label": rows.label, "qid": rows["query"], "weight": rows.weight}

    data, history = xgb.DMatrix(**arguments(table)), {}
    reference = xgb.train(
        params, data, 12, [(data, "train")], evals_result=history, custom_metric=layout
    )
    data = dxgb.DaskDMatrix(client, **arguments(dealt(client, table)))
    found = on_dask(client, data, params=params, custom_metric=layout)
    assert found == (reference.save_raw("json"), history)


def test_without_queries_a_ranking_metric_breaks_ties_in_the_order_of_the_rows(client):
    table = TABLE.assign(label=(TABLE.label > 0).astype(int))
    params = {"max_depth": 1, "eval_metric": "ndcg"}
    assert on_dask(client, matrix(client, table), 2, params) == alone(table, 2, params)


def test_features_and_labels_of_a_shuffled_frame_stay_together(client):
    frame = dd.from_pandas(TABLE, npartitions=5).shuffle("count")
    data = dxgb.DaskDMatrix(client, *split(frame))
    assert on_dask(client, data, params={}) == alone(params={})


def test_five_fits_at_once_and_four_more_from_inside_tasks(client):
    tables = [TABLE[: 3000 - 200 * index] for index in range(9)]

    def fit(own, table):
        data = dxgb.DaskDMatrix(own, *split(dd.from_pandas(table, npartitions=5)))
        return on_dask(own, data, verbose_eval=False)

    def fit_in_a_task(table, secede):
        if not secede:
            return fit(get_client(), table)
        with worker_client() as own:
            return fit(own, table)

    tasks = client.map(fit_in_a_task, tables[5:], [False, False, False, True])
    with ThreadPoolExecutor(5) as pool:
        results = list(pool.map(lambda table: fit(client, table), tables[:5]))
    assert results + client.gather(tasks) == [alone(table) for table in tables]


def test_cancelling_the_task_of_a_training_stops_it(client):
    gate = Gate(3)
    task = client.submit(
        lambda: on_dask(None, matrix(get_client()), 10**9, callbacks=[gate], verbose_eval=False)
    )
    gate.wait()
    gate.open()
    task.cancel()
    wait_until(lambda: is_at_rest(client))


def test_an_asynchronous_client_trains_predicts_and_cancels():
    async def main():
        async with (
            LocalCluster(n_workers=2, processes=False, asynchronous=True, **LOOPBACK) as cluster,
            Client(cluster, asynchronous=True) as client,
        ):
            x, y = da.from_array(X, 200), da.from_array(Y, 200)
            data, gate = await dxgb.DaskDMatrix(client, x, y), Gate(3)
            endless = asyncio.create_task(dxgb.train(client, {}, data, 10**9, callbacks=[gate]))
            await asyncio.to_thread(gate.wait)
            gate.open()
            endless.cancel()
            with pytest.raises(asyncio.CancelledError):
                await endless
            await asyncio.to_thread(wait_until, lambda: is_at_rest(client))
            result = await dxgb.train(client, PARAMS, data, 5)
            estimator = await dxgb.DaskXGBRegressor(n_estimators=5, **PARAMS)
            estimator.client = client
            assert await estimator.fit(x, y) is estimator
            lazy = [await dxgb.predict(client, result, data), await estimator.predict(x)]
            return await client.gather(client.compute(lazy))

    expected = xgb.train(PARAMS, xgb.DMatrix(X, Y), 5).inplace_predict(X)
    np.testing.assert_array_equal(asyncio.run(main()), [expected, expected])


def test_a_cluster_without_sockets(monkeypatch):
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")  # or it probes
    options = {**LOOPBACK, "protocol": "inproc", "host": None}
    with LocalCluster(n_workers=2, processes=False, **options) as cluster, Client(cluster) as own:
        assert on_dask(own, matrix(own)) == alone()


def test_one_warning_that_there_is_no_gpu(client, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.warns(UserWarning, match="the CPU takes over") as caught:
        assert on_dask(client, matrix(client), params={**PARAMS, "device": "cuda"}) == alone()
    assert sum("the CPU takes over" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("ignore:.*the CPU takes over")
@pytest.mark.parametrize(("params", "variable"), [({"device": "cuda"}, None), ({}, "1")])
def test_trainings_on_gpus_take_turns_and_others_pass(
    client, monkeypatch, capsys, params, variable
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if variable:
        monkeypatch.setenv("TREERING_GPUS", variable)
    monkeypatch.setattr("treering.dask._supervisor._NOTICE_SECONDS", 0)
    data, gate = matrix(client), Gate(3)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(on_dask, client, data, params=PARAMS | params, callbacks=[gate])
        gate.wait()
        second = pool.submit(on_dask, client, data, params=PARAMS | params)
        try:
            wait_until(lambda: second.done() or "to free the GPUs" in capsys.readouterr().err)
            on_the_cpu = on_dask(client, data, params=PARAMS | {"device": "cpu"})
            assert not second.done()
        finally:
            gate.open()
    assert first.result() == second.result() == on_the_cpu


def test_one_worker_wants_gpus_while_another_is_slow_to_start(client, monkeypatch):
    start, stop = Members.start, Members.stop
    slow, stopped, late_answers = [], [], []

    async def noted_stop(self, *arguments):
        news = await stop(self, *arguments)
        stopped.append(self)
        return news

    async def uneven_start(self, attempt, order):
        if order.request.on_gpus or order.rank == 0:
            return await start(self, attempt, order)
        if order.rank == 1:
            await asyncio.to_thread(wait_until, lambda: slow)
            return WantsGpus()
        slow.append(self)
        await asyncio.to_thread(wait_until, lambda: self in stopped)
        late_answers.append(await start(self, attempt, order))
        return late_answers[0]

    monkeypatch.setattr(Members, "start", uneven_start)
    monkeypatch.setattr(Members, "stop", noted_stop)
    assert on_dask(client, matrix(client)) == alone()
    wait_until(lambda: late_answers)
    assert late_answers == [None]
    wait_until(lambda: is_at_rest(client))


def test_what_workers_print_comes_out_at_the_client(client, capsys):
    class Hello(xgb.callback.TrainingCallback):
        def after_training(self, model):
            xgb.collective.communicator_print(f"rank {xgb.collective.get_rank()}")
            return model

    on_dask(client, matrix(client), callbacks=[Hello()], verbose_eval=False)
    assert sorted(capsys.readouterr().out.splitlines()) == ["rank 0", "rank 1", "rank 2"]


def test_one_workers_exception_is_raised_as_itself(client):
    def objective(margins, rows):
        return (margins, margins * 0 + 1) if xgb.collective.get_rank() != 2 else {}["absent"]

    data = matrix(client)
    with pytest.raises(KeyError, match="absent") as caught:
        on_dask(client, data, obj=objective)
    assert "on the Dask worker tcp://" in str(caught.value.__cause__)
    assert "in objective" in str(caught.value.__cause__)
    wait_until(lambda: is_at_rest(client))
    assert on_dask(client, data) == alone()


def test_a_failed_import_says_where_to_install(client, monkeypatch):
    data = matrix(client)
    for module, place in [("_worker", r"worker tcp://\S+"), ("_supervisor", "scheduler")]:
        monkeypatch.setitem(sys.modules, f"treering.dask.{module}", None)
        with pytest.raises(xgb.Error, match=f"the Dask {place} cannot import treering"):
            on_dask(client, data)


def test_labels_and_weights_are_matched_by_position_however_they_are_cut(client):
    def cut(rows, *ends):
        return dealt(client, [rows[begin:end] for begin, end in pairwise([0, *ends, 3000])])

    features, labels = split(TABLE)
    weights = 1 + np.arange(3000) % 3
    data = dxgb.DaskDMatrix(
        client,
        cut(features, 0, 700, 700, 1500, 3000),
        cut(labels, 100, 100, 200, 1500, 2999),
        weight=da.from_array(weights, 1300),
    )
    expected = xgb.train(PARAMS, xgb.DMatrix(features, labels, weight=weights), 12)
    assert on_dask(client, data)[0] == expected.save_raw("json")


def test_parquet_files_which_dask_joins_by_the_columns_that_are_read(client):
    table = pd.DataFrame(X, columns=list("abcde")).assign(label=Y)
    dd.from_pandas(table, npartitions=6).to_parquet("rows")
    frame = dd.read_parquet(Path("rows").resolve())
    features, labels = split(frame)
    for pair in [(features, labels), (features, labels.persist())]:
        assert on_dask(client, dxgb.DaskDMatrix(client, *pair)) == alone(table)

    model = dxgb.DaskXGBRegressor(n_estimators=3, client=client).fit(features.values, labels.values)
    local = xgb.XGBRegressor(n_estimators=3).fit(X, Y)
    assert model.score(features.values, labels.values) == local.score(X, Y)
    ordered = frame.sort_values("a")
    assert model.score(*split(ordered)) == pytest.approx(local.score(X, Y))
    found = model.predict(features, base_margin=frame["a"]).compute()
    assert found.index.equals(table.index)
    assert (found == local.predict(X, base_margin=X[:, 0])).all()


@pytest.mark.parametrize("write_index", [True, False])
def test_predictions_stay_with_their_rows_of_parquet_files(client, write_index):
    table = pd.DataFrame(X, columns=list("abcde")).assign(label=Y, unused=0)
    dd.from_pandas(table, npartitions=6).to_parquet("rows", write_index=write_index)
    frame = dd.read_parquet(Path("rows").resolve(), columns=[*"abcde", "label"])
    booster = xgb.train({}, xgb.DMatrix(table[list("abcde")], Y), 3)
    expected = booster.inplace_predict(table[list("abcde")])
    predictions = dxgb.predict(client, booster, frame.drop(columns="label"))
    frame["guess"] = predictions
    frame["twice"] = 2 * predictions
    frame[["guess"]].to_parquet(Path("guesses").resolve())
    for found in [
        frame["guess"].compute(),
        frame["guess"].values.compute(),
        frame["guess"].persist().compute(),
        frame["twice"].compute() / 2,
        client.gather(client.compute([frame["label"], frame["guess"]]))[1],
        dd.read_parquet(Path("guesses").resolve())["guess"].compute(),
    ]:
        np.testing.assert_array_equal(found, expected)
    assert frame["guess"].count().compute() == len(frame) == len(X)
    np.testing.assert_array_equal(frame["guess"].head(3), expected[:3])
    rows = dxgb.DaskDMatrix(client, frame[["a", "guess"]], frame["label"])
    assert on_dask(client, rows) == alone(table.assign(guess=expected)[["a", "guess", "label"]])


FRAME = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": Y, "text": "a"}), npartitions=3)
WRONG = {
    "must be a Dask array": {"label": Y},
    r"label has \d+ rows, but the data has 900": {"label": FRAME.y[FRAME.y > 0]},
    "label has 5 rows, but": {"data": da.from_array(X), "label": da.ones(5)},
    "two dimensions": {"data": da.from_array(Y)},
    r"partition \d: the column 'text' has text": {"data": FRAME, "enable_categorical": False},
    "give each row's query as qid": {"group": FRAME.y},
    "are not together": {"qid": da.arange(900, chunks=300) // 10 % 60},
    "the set 'train' has no rows": {"data": FRAME[FRAME.y > 99][["x"]], "label": None},
    "there are no labels": {"label": None},
    "the label of row": {"label": FRAME.y / 0},
}


@pytest.mark.parametrize("message", WRONG)
def test_wrong_data_is_named(client, message):
    arguments = {"data": FRAME[["x"]], "label": FRAME.y, **WRONG[message]}
    with pytest.raises((TypeError, xgb.InputError), match=message):
        dxgb.train(client, {}, dxgb.DaskDMatrix(client, **arguments))


def test_partitions_with_vectors_of_two_lengths_are_refused_by_name(client):
    partitions = [pd.DataFrame({"v": [[1.0] * length], "label": 1}) for length in (2, 3)]
    with (
        dask.config.set({"dataframe.convert-string": False}),
        pytest.raises(ValueError, match="partition 0: the column 'v' has vectors of length 2"),
    ):
        matrix(client, partitions)


def test_wrong_arguments_are_named(client):
    data = matrix(client)
    with pytest.raises(xgb.InputError, match="max_dept"):
        dxgb.train(client, {"max_dept": 3}, data)
    with pytest.raises(TypeError, match="must be a DaskDMatrix"):
        dxgb.train(client, {}, xgb.DMatrix(X, Y))
    with pytest.raises(TypeError, match="evals must be"):
        dxgb.train(client, {}, data, evals=[data])
    with pytest.raises(TypeError, match=r"must be a distributed\.Client"):
        dxgb.train({}, data, 10)
    with pytest.raises(xgb.InputError, match="port is 70000"):
        dxgb.train(client, {}, data, coll_cfg=xgb.collective.Config(tracker_port=70000))


def test_the_memory_parameters_reach_the_workers(client):
    data = matrix(client)
    assert on_dask(client, data, params=PARAMS | {"memory_limit": "64G"}) == alone()
    with pytest.raises(ValueError, match="memory_limit is 1M, but this worker needs"):
        on_dask(client, data, params=PARAMS | {"memory_limit": "1M"})

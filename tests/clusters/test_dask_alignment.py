"""Collections from one frame keep their rows together, whatever Dask does to compute them."""

import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import treering as xgb
import treering.dask as dxgb
from dask_clusters import LOOPBACK, local_client
from distributed import Client, LocalCluster

RNG = np.random.default_rng(0)
FEATURES = ["a", "b"]
TABLE = pd.DataFrame(RNG.random((600, 4), np.float32), columns=[*FEATURES, "weight", "margin"])
TABLE = TABLE.assign(label=TABLE.a * 3 + TABLE.margin, key=RNG.integers(0, 20, 600))


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


@pytest.fixture(autouse=True)
def disk_shuffles():
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        yield


def late(rows):
    """Makes the partitions arrive in another order each time."""
    time.sleep(np.random.default_rng().random() / 50)
    return rows


def shuffled():
    return dd.from_pandas(TABLE, npartitions=6).map_partitions(late, meta=TABLE[:0]).shuffle("key")


def as_array(collection):
    return collection.to_dask_array()


def as_it_is(collection):
    return collection


def alone():
    """Nothing is drawn by row, so the order of the rows does not change the model."""
    rows = xgb.DMatrix(TABLE[FEATURES], TABLE.label, TABLE.weight, TABLE.margin)
    return xgb.train({}, rows, 3)


def assert_trains_aligned(client, frame, features, others):
    rows = dxgb.DaskDMatrix(
        client,
        features(frame[FEATURES]),
        others(frame.label),
        weight=others(frame.weight),
        base_margin=others(frame.margin),
        feature_names=FEATURES,
    )
    assert dxgb.train(client, {}, rows, 3)["booster"].save_raw() == alone().save_raw()


@pytest.mark.parametrize("features", [as_array, as_it_is])
@pytest.mark.parametrize("others", [as_array, as_it_is])
def test_training_after_a_disk_shuffle(client, features, others):
    assert_trains_aligned(client, shuffled(), features, others)


def test_an_array_from_a_disk_shuffle_fits_labels_from_a_p2p_shuffle(client):
    frame = shuffled()
    x = as_array(frame[FEATURES])
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        assert_trains_aligned(client, frame, lambda _: x, as_it_is)


def test_an_array_and_a_series_share_a_source_that_differs_each_time(client):
    draw = dask.delayed(lambda begin: TABLE[begin : begin + 200].sample(frac=1))
    frame = dd.from_delayed([draw(begin) for begin in (0, 200, 400)], meta=TABLE[:0])
    assert_trains_aligned(client, frame, as_array, as_it_is)


def test_queries_after_a_disk_shuffle(client):
    frame = shuffled().map_partitions(pd.DataFrame.sort_values, "key", kind="stable")
    params = {"objective": "rank:pairwise", "base_score": 0}
    rows = dxgb.DaskDMatrix(client, as_array(frame[FEATURES]), frame.label > 2, qid=frame.key)
    table = TABLE.sort_values("key", kind="stable")
    plain = xgb.DMatrix(table[FEATURES].to_numpy(), table.label > 2, qid=table.key)
    model = dxgb.train(client, params, rows, 3)["booster"]
    assert model.save_raw() == xgb.train(params, plain, 3).save_raw()


def test_prediction_and_score_after_a_disk_shuffle(client):
    frame, booster = shuffled(), alone()
    x, plain = as_array(frame[FEATURES]), TABLE[FEATURES].to_numpy()
    found = dxgb.inplace_predict(client, booster, x, base_margin=frame.margin).compute()
    expected = booster.inplace_predict(plain, base_margin=TABLE.margin)
    np.testing.assert_array_equal(np.sort(found), np.sort(expected))

    model = dxgb.DaskXGBRegressor(n_estimators=3).fit(x, frame.label)
    local = xgb.XGBRegressor(n_estimators=3).fit(plain, TABLE.label)
    score = model.score(x, frame.label, frame.weight)
    assert score == pytest.approx(local.score(plain, TABLE.label, TABLE.weight), rel=1e-5)


def test_a_partition_in_a_mapped_file_is_copied(client, tmp_path):
    x, y = TABLE[FEATURES].to_numpy(), TABLE.label.to_numpy()
    np.save("x.npy", x)
    block = dask.delayed(np.load)(tmp_path / "x.npy", mmap_mode="r")
    rows = dxgb.DaskDMatrix(client, da.from_delayed(block, x.shape, x.dtype), da.from_array(y))
    np.load("x.npy", mmap_mode="r+")[:] = 0
    model = dxgb.train(client, {}, rows, 3)["booster"]
    assert model.save_raw() == xgb.train({}, xgb.DMatrix(x, y), 3).save_raw()


def test_a_worker_in_the_users_process_copies_its_partitions(monkeypatch):
    monkeypatch.setattr("distributed.utils._get_ip", lambda *_, **__: "127.0.0.1")  # or it probes
    x, y = TABLE[FEATURES].to_numpy(copy=True), TABLE.label.to_numpy()
    expected = xgb.train({}, xgb.DMatrix(x, y), 3).save_raw()
    options = {**LOOPBACK, "protocol": "inproc", "host": None, "n_workers": 1, "processes": False}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as own:
        data = da.from_delayed(own.scatter(x), x.shape, x.dtype)
        rows = dxgb.DaskDMatrix(own, data, da.from_array(y))
        x[:] = 0
        assert dxgb.train(own, {}, rows, 3)["booster"].save_raw() == expected

"""Rows, labels and weights that are given on a GPU, on the simulator. NumPy's are the oracle."""

import gc
import sys
from itertools import pairwise
from pathlib import Path

import gpu_arrays as gpu
import numpy as np
import pytest
import treering as xgb
from gpu_arrays import DlpackArray, InterfaceArray, on_simulator
from harness import TREERING, Process
from treering._arrays._gpu import as_kind_of, gpu_array, is_on_gpu, to_numpy

PARAMS = {"max_depth": 2, "max_bin": 16}
PROTOCOLS = (InterfaceArray, DlpackArray)


def problem(rows=150, columns=4):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    y = x[:, 0] - x[:, 1] * x[:, 2]
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, y


def values_of(matrix):
    entries = matrix._table.entries()
    return matrix.num_row(), matrix.num_col(), [part.tolist() for part in entries]


def assert_same_rows(matrix, expected):
    assert values_of(matrix) == values_of(expected)
    assert matrix._table.checksum() == expected._table.checksum()
    for field in ("label", "weight", "base_margin"):
        np.testing.assert_array_equal(matrix.get_float_info(field), expected.get_float_info(field))


def model_of(matrix, rounds=2, **params):
    return bytes(xgb.train(PARAMS | params, matrix, rounds).save_raw("json"))


def refusal_of(work, *arguments, **keywords):
    with pytest.raises(xgb.InputError) as caught:
        work(*arguments, **keywords)
    return str(caught.value)


@on_simulator()
def test_every_type_is_rounded_as_numpy_rounds_it():
    rng = np.random.default_rng(0)
    bits = np.frombuffer(rng.bytes(8 * 63), np.uint8)
    for name in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]:
        x = (bits % 2 == 0 if name == "?" else bits.view(name))[:63].reshape(21, 3)
        if name == "f8":
            x = rng.normal(size=(21, 3)) * 10.0 ** rng.integers(-50, 50, (21, 3))
        for kind in PROTOCOLS:
            matrix = xgb.DMatrix(kind(x), kind(x)[:, 1])
            assert_same_rows(matrix, xgb.DMatrix(x, x[:, 1]))
    halves = np.arange(2**16, dtype=np.uint16)[::7].reshape(-1, 1)
    assert_same_rows(xgb.DMatrix(DlpackArray(halves.view("f2"))), xgb.DMatrix(halves.view("f2")))
    brain_floats = DlpackArray(halves)
    brain_floats.bfloat16 = True
    widened = (halves.astype(np.uint32) << 16).view(np.float32)
    assert_same_rows(xgb.DMatrix(brain_floats), xgb.DMatrix(widened))
    np.testing.assert_array_equal(to_numpy(gpu_array(brain_floats, "x")), widened)


@on_simulator()
def test_any_strides_and_a_missing_value():
    x = np.round(problem(37, 9)[0])
    views = [np.s_[:], np.s_[::2], np.s_[::-1, ::-2], np.s_[3:4], np.s_[:, 2:3], np.s_[:0]]
    for kind in PROTOCOLS:
        for missing in (None, 0, -1):
            for view in [*views, np.s_[:, :0]]:
                matrix = xgb.DMatrix(kind(x)[view], missing=missing)
                assert_same_rows(matrix, xgb.DMatrix(x[view], missing=missing))
            assert_same_rows(
                xgb.DMatrix(kind(x).T, missing=missing), xgb.DMatrix(x.T, missing=missing)
            )
        for view in views:
            np.testing.assert_array_equal(to_numpy(gpu_array(kind(x)[view], "x")), x[view])


@on_simulator()
def test_float32_rows_are_copied_within_the_gpu_and_let_go_of():
    x, y = problem()
    rows, labels = DlpackArray(x), DlpackArray(y)
    before = gpu.counters().bytes_in_use
    matrix = xgb.DMatrix(rows, labels)
    assert gpu.counters().bytes_in_use == before + x.nbytes + y.nbytes
    del rows, labels
    gc.collect()
    assert len(gpu.exported) == 0
    assert_same_rows(matrix, xgb.DMatrix(x, y))
    del matrix
    gc.collect()
    assert (len(gpu.exported), gpu.counters().bytes_in_use) == (0, 0)


@on_simulator()
def test_a_second_training_on_a_gpu_reuses_the_cuts():
    x, y = problem()
    matrix = xgb.QuantileDMatrix(DlpackArray(x), y)
    launches, models = [], []
    for _ in range(2):
        before = gpu.counters().launches
        models.append(xgb.train({}, matrix, 1).save_raw())
        launches.append(gpu.counters().launches - before)
    assert models == [xgb.train({"device": "cpu"}, xgb.DMatrix(x, y), 1).save_raw()] * 2
    assert launches[1] < launches[0] - 10


@on_simulator()
def test_results_go_back_as_the_callers_kind_without_a_copy():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    result = xgb._core.GpuArray.from_host(values, 1)
    assert as_kind_of(result, InterfaceArray(values)) is result
    assert is_on_gpu(result)
    assert not is_on_gpu(values)
    address = result.__cuda_array_interface__["data"][0]
    assert result.__cuda_array_interface__["typestr"] == "<f4"
    for given in (gpu.fake_torch().tensor(values), gpu.fake_cupy().asarray(values)):
        back = as_kind_of(result, given)
        assert (type(back), back.device_number, back.address) == (type(given), 1, address)
    del result
    np.testing.assert_array_equal(back.get(), values)
    assert gpu.current_device() == 0


@on_simulator()
def test_wrong_arrays_are_refused():
    x, y = problem()

    class Changed:
        def __init__(self, **fields):
            self.array = InterfaceArray(x)
            self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | fields

    address = InterfaceArray(x).address
    for data, words in [
        (DlpackArray(x.astype(np.complex64)), "data: its type is not"),
        (InterfaceArray(x.astype(">f4")), "data: its type is not"),
        (DlpackArray(y), "reshape it to two dimensions"),
        (Changed(mask=DlpackArray(x > 0)), "put NaN where values are missing"),
        (Changed(strides=(18, 4)), "strides are not whole elements"),
        (Changed(strides=(16,)), "strides do not fit"),
        (Changed(data=(address + 2, False)), "not aligned"),
        (Changed(data=(x.ctypes.data, False)), "no GPU has memory at its address"),
        (Changed(shape=(2**40, 2**40)), "more elements than any GPU"),
    ]:
        assert words in refusal_of(xgb.DMatrix, data)
    for info in ({"label": y[1:]}, {"label": x[None]}, {"weight": x}):
        on_gpu = {name: DlpackArray(values) for name, values in info.items()}
        assert refusal_of(xgb.DMatrix, x, **on_gpu) == refusal_of(xgb.DMatrix, x, **info)


def objectives(x, y):
    """Parameters, and the matrix's other arguments. Each fits its base score in another way."""
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, len(y)) / 2
    return [
        ({}, {"label": np.where(y > 1, -0.0, y)}),
        ({}, {"label": np.c_[y, 2 - y], "weight": weights}),
        ({"objective": "binary:logistic", "scale_pos_weight": 3}, {"label": y > 0}),
        ({"objective": "multi:softprob"}, {"label": np.digitize(y, [-1, 1]), "weight": weights}),
        ({"objective": "reg:absoluteerror"}, {"label": y, "weight": weights}),
        ({"objective": "reg:gamma"}, {"label": np.exp(y)}),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.6]}, {"label": y}),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": 0.3},
            {"label": y, "weight": weights},
        ),
        ({}, {"label": np.c_[y, -y], "base_margin": rng.normal(size=2 * len(y))}),
        (
            {"objective": "survival:aft"},
            {"label_lower_bound": np.exp(y), "label_upper_bound": np.exp(y + 1)},
        ),
        (
            {"objective": "rank:ndcg"},
            {"label": y > 0, "qid": np.arange(len(y)) // 10, "weight": 1 + weights[:15]},
        ),
    ]


@on_simulator()
def test_the_model_is_the_one_from_numpy():
    x, y = problem()
    for index, (params, info) in enumerate(objectives(x, y)):
        kind = PROTOCOLS[index % 2]
        expected = model_of(xgb.DMatrix(x, **info), **params)
        matrix = xgb.QuantileDMatrix(kind(x), **{name: kind(one) for name, one in info.items()})
        assert model_of(matrix, **params) == expected, params
        assert model_of(matrix, device="cpu", **params) == expected, params


@on_simulator()
def test_arrays_may_lie_in_different_places():
    x, y = problem()
    weights = np.abs(y)
    expected = model_of(xgb.DMatrix(x, y, weights))
    for places in [(None, 0, 0), (0, None, 0), (0, 0, None), (1, 0, 1), (0, 1, 1)]:
        arrays = [
            values if place is None else DlpackArray(values, place)
            for values, place in zip((x, y, weights), places, strict=True)
        ]
        assert model_of(xgb.DMatrix(*arrays), device="cuda") == expected, places
    arrays = x, np.c_[y, -y], weights, np.c_[y / 2, y / 3]
    matrix = xgb.DMatrix(*map(DlpackArray, arrays))
    assert model_of(matrix, n_gpus=2) == model_of(xgb.DMatrix(*arrays))


@on_simulator()
def test_wrong_values_get_the_errors_that_they_get_on_the_host():
    x, y = problem(300)
    codes = np.abs(np.round(x))

    def changed(values, place, value):
        values = values.astype(np.float64)
        values[place] = value
        return values

    logistic, classes = {"objective": "binary:logistic"}, {"objective": "multi:softmax"}
    for data, info, params in [
        (changed(x, (299, 3), 1e39), {"label": y}, {}),
        (changed(x, (7, 0), -np.inf), {"label": y}, {}),
        (changed(codes, (200, 1), 0.5), {"label": y, "feature_types": list("qcqq")}, {}),
        (changed(codes, (200, 1), -1), {"label": y, "feature_types": list("qcqq")}, {}),
        (changed(codes, (200, 1), 2**16), {"label": y, "feature_types": list("qcqq")}, {}),
        (x, {"label": changed(y, 290, np.nan)}, {}),
        (x, {"label": changed(y > 0, 31, 1.5)}, logistic),
        (x, {"label": changed(y > 0, 31, 0.5)}, classes),
        (x, {"label": y, "weight": changed(y * y, 64, -1)}, {}),
        (x, {"label": y, "weight": changed(y * y, 64, np.inf)}, {}),
        (x, {"label": y, "weight": 0 * y}, {}),
        (x, {"label": y, "weight": y[1:] ** 2}, {}),
        (x, {"label": y, "base_margin": changed(y, 5, np.nan)}, {}),
    ]:
        moved = {k: DlpackArray(v) if isinstance(v, np.ndarray) else v for k, v in info.items()}
        expected = refusal_of(model_of, xgb.DMatrix(data, **info), **params)
        assert refusal_of(model_of, xgb.DMatrix(DlpackArray(data), **moved), **params) == expected


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [1]),
        ({"device": "cuda"}, [1]),
        ({"device": "cuda:0"}, [0]),
        ({"n_gpus": 2}, [0, 1]),
        ({"device": "cpu"}, []),
    ],
)
@on_simulator()
def test_training_goes_to_the_gpu_that_holds_the_rows(params, expected):
    x, y = problem(2000)
    matrix = xgb.DMatrix(DlpackArray(x, 1), y)
    matrix._table.checksum()  # the pool of scratch memory for such passes now exists
    before, taken = gpu.free_memory(), []

    class Look(xgb.callback.TrainingCallback):
        def after_iteration(self, *_):
            taken.extend(np.subtract(before, gpu.free_memory()))

    xgb.train(PARAMS | params, matrix, 1, callbacks=[Look()])
    assert np.flatnonzero(np.array(taken) > y.nbytes).tolist() == expected, taken
    assert gpu.current_device() == 0


@on_simulator()
def test_batches_stay_on_the_gpu_unless_they_have_a_folder():
    x, y = problem()
    info = {"label": np.c_[y, -y], "weight": y * y}

    class Parts(xgb.DataIter):
        def __init__(self, kinds, **options):
            super().__init__(**options)
            self.kinds = kinds

        def reset(self):
            self.done = 0

        def next(self, input_data):
            if self.done == 3:
                return False
            kind, rows = self.kinds[self.done], np.s_[70 * self.done : 70 * self.done + 70]
            input_data(data=kind(x[rows]), **{name: kind(one[rows]) for name, one in info.items()})
            assert not gpu.exported
            self.done += 1
            return True

    expected = xgb.DMatrix(x, **info)
    chosen = [149, 0, 70, 69, 69, 140, 3]
    for parts, place in [
        (Parts([DlpackArray, InterfaceArray, DlpackArray]), 0),
        (Parts([DlpackArray] * 3, cache_prefix="./rows"), None),
        (Parts([DlpackArray, np.array, lambda values: DlpackArray(values, 1)]), None),
    ]:
        matrix = xgb.QuantileDMatrix(parts)
        assert matrix._table.gpu == matrix.slice(chosen)._table.gpu == place
        assert_same_rows(matrix, expected)
        assert_same_rows(matrix.slice(chosen), expected.slice(chosen))
        assert model_of(matrix, device="cuda") == model_of(expected)


@on_simulator()
def test_slices_and_folds():
    x, y = problem()
    info = {"label": np.c_[y, -y], "weight": y * y, "base_margin": np.c_[y / 2, y / 3]}
    expected = xgb.DMatrix(x, **info)
    matrix = xgb.DMatrix(DlpackArray(x), **{name: DlpackArray(one) for name, one in info.items()})
    for chosen in (np.array([5, 149, 5, 0]), y > 0, np.arange(0)):
        part = matrix.slice(InterfaceArray(chosen))
        assert_same_rows(part, expected.slice(chosen))
        assert (part._table.on_gpu("weights") is None) == (chosen.size == 0)
    scores = [xgb.cv(PARAMS, rows, 2, nfold=2, as_pandas=False) for rows in (matrix, expected)]
    assert scores[0] == scores[1]


def frame_with_gaps(rows=120, towns="edcba"):
    import pandas as pd

    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "count": pd.array(rng.integers(-2, 5, rows), "Int64"),
            "sold": pd.array(rng.random(rows) < 0.5, "boolean"),
            "town": pd.Categorical(rng.choice(list(towns[1:]), rows), list(towns)),
            "grade": pd.Categorical(rng.choice([30, 10, 20], rows)),
            "note": pd.array([None] * rows, "string"),
        }
    )
    y = frame["size"] + (frame["town"] == "c") * 3 + (frame["grade"] == 20) * 2
    return frame.mask(rng.random(frame.shape) < 0.1), y


@on_simulator()
def test_cudf_frames_with_nulls_and_categories():
    from fake_cudf import fake_cudf

    cudf = fake_cudf()
    frame, y = frame_with_gaps()
    # Other categories, of which one is new, and the columns in another order.
    other, other_y = frame_with_gaps(60, "bcfa")
    other = other[other.columns[::-1]]
    results = []
    for as_frame, as_series in [(lambda f: f, lambda s: s), (cudf.DataFrame, cudf.Series)]:
        train = xgb.DMatrix(as_frame(frame), as_series(y), missing=0)
        valid = xgb.DMatrix(as_frame(other), as_series(other_y.round().astype("category")))
        scores = {}
        booster = xgb.train(PARAMS, train, 3, [(valid, "v")], evals_result=scores, verbose_eval=0)
        more = xgb.train(PARAMS, valid, 1, xgb_model=booster)
        described = train.feature_names, train.feature_types, values_of(train)
        results.append((described, scores, more.save_raw("json"), more.predict(valid).tolist()))
    assert results[0] == results[1]
    assert train._table.gpu == 0
    assert valid._table.on_gpu("labels") is not None
    assert xgb.DMatrix(cudf.DataFrame(frame[:0]), cudf.Series(y[:0])).num_col() == 6

    def refusals(convert):
        numbers = xgb.DMatrix(convert(frame.assign(town=1.0)))
        return [
            refusal_of(xgb.DMatrix, convert(frame), enable_categorical=False),
            refusal_of(xgb.DMatrix, frame, convert(frame[["town"]])),
            refusal_of(booster.predict, numbers),
        ]

    assert refusals(cudf.DataFrame) == refusals(lambda same: same)
    text = cudf.DataFrame(frame.assign(note="text"))
    assert "'note' has the type" in refusal_of(xgb.DMatrix, text)


@on_simulator()
def test_estimators_fit_and_predict_on_the_gpu():
    import pandas as pd
    from fake_cudf import fake_cudf

    cudf, torch = fake_cudf(), gpu.fake_torch()
    x, y = problem()
    thirds = np.digitize(y, [-1, 1])

    def check(make, labels, kind, methods=("predict", "predict_proba"), **fit):
        def fitted(convert):
            arguments = {name: convert(values) for name, values in fit.items()}
            pairs = [(convert(x[:40]), convert(labels[:40]))] if "qid" not in fit else None
            return make.fit(convert(x), convert(labels), eval_set=pairs, verbose=0, **arguments)

        def outcome(convert, fetch):
            model = fitted(convert)
            results = [fetch(getattr(model, method)(convert(x))) for method in methods]
            queries = {"qid": convert(fit["qid"])} if "qid" in fit else {}
            return (
                model.get_booster().save_raw("json"),
                [(result.dtype, result.tolist()) for result in results],
                model.score(convert(x), convert(labels), **queries),
            )

        assert outcome(kind, kind.get) == outcome(np.asarray, np.asarray)

    small = {"n_estimators": 2, **PARAMS}
    check(xgb.XGBRegressor(**small), y, torch.tensor, ["predict"], sample_weight=y * y)
    check(xgb.XGBRanker(**small), thirds, gpu.CupyArray, ["predict"], qid=np.arange(150) // 10)
    check(xgb.XGBClassifier(**small), y > 0, gpu.CupyArray)
    check(xgb.XGBClassifier(**small), (thirds * 7 - 9).astype(np.int8), torch.tensor)
    check(xgb.XGBClassifier(**small), thirds * 2**40, torch.tensor)
    check(xgb.XGBClassifier(**small), np.c_[y > 0, y > 1], gpu.CupyArray)
    check(xgb.XGBClassifier(objective="multi:softmax", **small), thirds + 1.0, gpu.CupyArray)
    check(xgb.XGBClassifier(objective="binary:logitraw", **small), np.sign(y), torch.tensor)

    frame, words = pd.DataFrame(x), pd.Series(np.array(["c", "a", "b"])[thirds])
    expected = xgb.XGBClassifier(**small).fit(frame, words).predict(frame)
    model = xgb.XGBClassifier(**small).fit(cudf.DataFrame(frame), cudf.Series(words))
    np.testing.assert_array_equal(model.predict(cudf.DataFrame(frame)), expected)
    assert isinstance(model.predict_proba(cudf.DataFrame(frame)), gpu.CupyArray)
    with pytest.raises(ValueError, match="continuous"):
        xgb.XGBClassifier().fit(DlpackArray(x), DlpackArray(y))
    with pytest.raises(ValueError, match="missing label"):
        model.fit(x, cudf.Series(pd.array([None, *thirds[1:]], "Int64")))
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        xgb.XGBRegressor().fit(x, y, DlpackArray(0 * y))


@on_simulator()
def test_nothing_that_grows_with_the_rows_crosses_the_bus():
    cupy = gpu.fake_cupy()

    def traffic(rows):
        x, y = problem(rows)
        x = np.round(x)  # so that the cuts and the trees hardly depend on the number of rows
        x, labels, classes = cupy.asarray(x), cupy.asarray(y), cupy.asarray((y > 0) * 5)
        weights = cupy.asarray(y * y)

        def train(**info):
            matrix = xgb.QuantileDMatrix(x, labels, **info)
            margins = weights[::2] if "base_margin" in info else None
            valid = xgb.DMatrix(x[::2], labels[::2], base_margin=margins)
            xgb.train(PARAMS, matrix, 2, [(valid, "valid")], verbose_eval=False)

        def classify():
            xgb.XGBClassifier(n_estimators=2, **PARAMS).fit(x, classes).predict(x)

        works = [train, classify, lambda: train(weight=weights), lambda: train(base_margin=weights)]
        return np.array([gpu.bytes_over_bus(work) for work in works])

    growth = traffic(6000) - traffic(2000)
    assert (growth < 4000 / 4).all(), growth  # a float for each row would be 16,000


JOB = """
import os
import numpy as np, treering as xgb
from gpu_arrays import DlpackArray
from test_gpu_arrays import PARAMS, problem

class Kill(xgb.callback.TrainingCallback):
    def before_iteration(self, model, epoch, evals_log):
        if (epoch, rank, first_life) == (1, 1, True):
            os.kill(os.getpid(), 9)

x, y = problem()
first_life = os.environ["DMLC_NUM_ATTEMPT"] == "0"
with xgb.collective.CommunicatorContext():
    rank = xgb.collective.get_rank()
    own = np.s_[90:] if rank else np.s_[:90]
    # The replacement has the same rows on the host, so their fingerprints must be the same.
    kind = (lambda values: DlpackArray(values, rank)) if first_life else np.array
    matrix = xgb.DMatrix(kind(x[own]), kind(np.c_[y, -y][own]), base_margin=kind(np.c_[y, y][own]))
    booster = xgb.train(PARAMS | {"subsample": 0.5}, matrix, 3, callbacks=[Kill()])
    booster.save_model(f"{rank}.json")
"""


@pytest.mark.cuda
def test_a_job_with_rows_on_its_gpus_outlasts_a_kill():
    Path("job.py").write_text(JOB)
    command = (TREERING, "run", "-np", 2, "--", sys.executable, "job.py")
    job = Process(*command, **gpu.simulator_environment()).finish()
    assert "transport: nccl" in job.stderr
    assert job.stderr.count("restarting") == 1
    x, y = problem()
    expected = model_of(xgb.DMatrix(x, np.c_[y, -y], base_margin=np.c_[y, y]), 3, subsample=0.5)
    assert Path("0.json").read_bytes() == Path("1.json").read_bytes() == expected


@on_simulator()
def test_dask_partitions_stay_on_the_gpu():
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster
    from treering import dask as dxgb

    cupy = gpu.fake_cupy()
    x, y = problem()
    classes = (y > 0) * 5

    def collection(values, edges=(0, 60, 60, 150)):
        def block(part):
            lazy = dask.delayed(cupy.asarray)(part)
            return da.from_delayed(lazy, part.shape, meta=cupy.asarray(part[:0]))

        return da.concatenate([block(values[a:b]) for a, b in pairwise(edges)])

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=False, **loopback) as cluster, Client(cluster):
        rows = collection(x)
        matrix = dxgb.DaskDMatrix(
            None, rows, collection(y, (0, 100, 150)), weight=collection(y * y)
        )
        assert [summary.on_gpu for summary in matrix._summaries if summary.rows] == [True, True]
        booster = dxgb.train(None, PARAMS, matrix, 2)["booster"]
        assert booster.save_raw("json") == model_of(xgb.DMatrix(x, y, y * y))
        predictions = dxgb.inplace_predict(None, booster, rows)
        assert isinstance(predictions._meta, gpu.CupyArray)
        np.testing.assert_array_equal(predictions.compute().get(), booster.inplace_predict(x))

        small = {"n_estimators": 2, **PARAMS}
        model = dxgb.DaskXGBClassifier(**small).fit(rows, collection(classes))
        expected = xgb.XGBClassifier(**small).fit(x, classes)
        np.testing.assert_array_equal(model.predict(rows).compute().get(), expected.predict(x))
        assert model.score(rows, collection(classes)) == expected.score(x, classes)

"""Rows, labels and weights that are given on a GPU, on the simulator. NumPy's are the oracle."""

import gc

import gpu_arrays as gpu
import numpy as np
import pytest
import treering as xgb
from gpu_arrays import DlpackArray, InterfaceArray, on_simulator
from treering._gpu_arrays import as_kind_of, gpu_array, is_on_gpu, to_numpy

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
    with pytest.raises(xgb.core.XGBoostError) as caught:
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
def test_float32_rows_are_referred_to_and_let_go_of():
    x, y = problem()
    rows, labels = DlpackArray(x), DlpackArray(y)
    before = gpu.counters().bytes_in_use
    matrix = xgb.DMatrix(rows, labels)
    assert gpu.counters().bytes_in_use == before + y.nbytes
    del rows, labels
    gc.collect()
    assert len(gpu.exported) == 1
    assert_same_rows(matrix, xgb.DMatrix(x, y))
    del matrix
    gc.collect()
    assert (len(gpu.exported), gpu.counters().bytes_in_use) == (0, 0)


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
    matrix = xgb.DMatrix(DlpackArray(x), DlpackArray(y), DlpackArray(weights))
    assert model_of(matrix, n_gpus=2) == expected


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

"""Prediction for rows that are on a GPU, on the simulator. The CPU's is the oracle."""

import gc

import fake_cudf
import gpu_arrays as gpu
import numpy as np
import pandas as pd
import pytest
import treering as xgb
from gpu_arrays import on_simulator
from treering._arrays._gpu import gpu_array, to_numpy


def trained(**params):
    """Rows, and a Booster that was trained on the CPU but names no device."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 4)).astype(np.float32)
    y = (x[:, 0] > 0).astype(int) + (x[:, 1] * x[:, 2] > 0)
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, xgb.train({"max_depth": 3, **params}, xgb.DMatrix(x, y), 3)


def assert_same(found, expected):
    found = found if isinstance(found, np.ndarray) else to_numpy(gpu_array(found, "result"))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


@on_simulator()
def test_results_are_arrays_of_the_callers_library_on_the_gpu_of_the_rows():
    cupy, torch = gpu.fake_cupy(), gpu.fake_torch()
    for params in ({}, {"objective": "multi:softprob", "num_class": 3}):
        x, booster = trained(**params)
        margins = booster.inplace_predict(x, predict_type="margin")
        asked = [{}, {"predict_type": "margin", "strict_shape": True}, {"iteration_range": (1, 2)}]
        for kind in (cupy.ndarray, torch.Tensor):
            for options in [*asked, {"base_margin": margins}, {"missing": x[0, 0]}]:
                found = booster.inplace_predict(kind(x, 1), **options)
                assert type(found) is kind
                assert gpu_array(found, "result").device == 1
                assert_same(found, booster.inplace_predict(x, **options))
            for rows in (np.s_[:0], np.s_[::-2]):
                found = booster.inplace_predict(kind(x.astype("f8"), 1)[rows])
                assert type(found) is kind
                assert found.device_number == 1
                assert_same(found, booster.inplace_predict(x[rows]))
    assert gpu.current_device() == 0


@on_simulator()
def test_the_models_marker_of_missing_values_applies_on_the_gpu():
    x, booster = trained()
    expected = booster.inplace_predict(x)
    booster.set_attr(treering_missing='["-999"]')
    rows = gpu.fake_cupy().asarray(np.nan_to_num(x, nan=-999))
    assert_same(booster.inplace_predict(rows), expected)


@on_simulator()
def test_a_repeated_call_moves_nothing_over_the_bus():
    cupy = gpu.fake_cupy()
    x, booster = trained()
    rows, margins = cupy.asarray(x), cupy.asarray(x[:, :1] > 0)
    booster.inplace_predict(rows)
    before = gpu.counters().launches
    assert gpu.bytes_over_bus(lambda: booster.inplace_predict(rows)) == 0
    assert gpu.counters().launches == before + 1
    assert gpu.bytes_over_bus(lambda: booster.inplace_predict(rows, base_margin=margins)) < len(x)


@on_simulator()
def test_the_rows_choose_the_gpu_unless_the_cpu_is_asked_for():
    cupy = gpu.fake_cupy()
    x, booster = trained()
    expected = booster.inplace_predict(x)
    for device, launches in (("cuda:0", 1), ("cpu", 0)):
        booster.set_param({"device": device})
        before = gpu.counters()
        found = booster.inplace_predict(cupy.asarray(x, 1))
        assert gpu.counters().launches - before.launches == launches
        assert gpu.counters().bytes_between_devices == before.bytes_between_devices
        assert gpu_array(found, "result").device == 1
        assert_same(found, expected)
    with pytest.raises(xgb.core.XGBoostError, match="the model has 4 features"):
        booster.inplace_predict(cupy.asarray(x[:, :3]))


@on_simulator()
def test_a_matrix_of_rows_on_a_gpu_gives_numpy_arrays_of_every_kind():
    x, booster = trained(objective="multi:softmax", num_class=3)
    on_host, on_gpu = xgb.DMatrix(x), xgb.DMatrix(gpu.DlpackArray(x, 1))
    kinds = ("output_margin", "pred_leaf", "pred_contribs", "pred_interactions")
    asked = [{}, *({kind: True} for kind in kinds), {"pred_contribs": 1, "approx_contribs": 1}]
    for options in asked:
        before = gpu.counters().launches
        found = booster.predict(on_gpu, **options)
        assert isinstance(found, np.ndarray)
        assert gpu.counters().launches > before
        assert_same(found, booster.predict(on_host, **options))


@on_simulator()
def test_the_columns_and_categories_of_a_cudf_frame_are_matched_by_name():
    cupy, cudf = gpu.fake_cupy(), fake_cudf.fake_cudf()
    x = trained()[0]
    towns = np.random.default_rng(1).choice(list("abcde"), len(x))
    frame = pd.DataFrame({"size": x[:, 0], "town": pd.Categorical(towns)})
    booster = xgb.train({"max_depth": 2}, xgb.DMatrix(frame, np.isin(towns, ["b", "e"])), 2)
    other = frame.assign(town=pd.Categorical(towns, list("edcba")))[["town", "size"]]
    found = booster.inplace_predict(cudf.DataFrame(other))
    assert type(found) is cupy.ndarray
    assert_same(found, booster.inplace_predict(frame))
    shap = booster.predict(xgb.DMatrix(cudf.DataFrame(other)), pred_contribs=True)
    assert_same(shap, booster.predict(xgb.DMatrix(frame), pred_contribs=True)[:, [1, 0, 2]])
    renamed = other.assign(town=other.town.cat.rename_categories({"b": " b", "c": "new"}))
    with pytest.warns(UserWarning, match="'town' has 1 new value: 'new'"):
        found = booster.inplace_predict(cudf.DataFrame(renamed))
    assert_same(found, booster.inplace_predict(frame.assign(town=frame.town.mask(towns == "c"))))


@on_simulator()
def test_the_codes_in_an_array_on_a_gpu_are_checked():
    frame = pd.DataFrame({"size": pd.Categorical([1, 2, 3] * 9)})
    booster = xgb.train({}, xgb.DMatrix(frame, [10, 20, 30] * 9), 2)

    def predict(*codes):
        return booster.inplace_predict(gpu.DlpackArray(np.float32(codes)[:, None]))

    assert_same(predict(0, 1, 2), booster.inplace_predict(frame[:3]))
    with pytest.warns(UserWarning, match="1 new value: '7'"):
        predict(0, 7)
    with pytest.raises(ValueError, match="an array must hold their codes"):
        predict(1, 2, 3)


@on_simulator()
def test_the_model_leaves_the_gpu_when_it_changes_or_goes_and_results_outlive_it():
    x, booster = trained()
    rows = gpu.DlpackArray(x)
    unused = gpu.counters().bytes_in_use
    booster.inplace_predict(rows)
    assert gpu.counters().bytes_in_use > unused
    booster.update(xgb.DMatrix(x, np.arange(len(x))), 3)
    assert gpu.counters().bytes_in_use == unused
    found, expected = booster.inplace_predict(rows), booster.inplace_predict(x)
    del booster
    gc.collect()
    assert_same(found, expected)
    del found
    assert gpu.counters().bytes_in_use == unused

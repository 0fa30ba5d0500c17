"""The guards of the objectives and rows of weight 0 give the CPU's bytes on the simulated GPU."""

import gpu_arrays as gpu
import numpy as np
import treering as xgb
from gpu_arrays import on_simulator

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)).astype(np.float32)
SKEWED = np.exp(4 * X[:, 0] + 9)
OUTLIERS = np.where(np.arange(400) % 50 == 0, 1e9, X[:, 1])
CASES = [
    ({"objective": "binary:logistic", "eta": 1, "min_child_weight": 0}, X[:, 0] > 1.7),
    ({"objective": "reg:squarederror"}, 1e-6 * X[:, 0]),
    ({"objective": "reg:pseudohubererror"}, np.c_[SKEWED, X[:, 1]]),
    ({"objective": "reg:absoluteerror"}, np.c_[X[:, 0], OUTLIERS]),
    ({"objective": "reg:quantileerror", "quantile_alpha": [0.3, 0.8]}, OUTLIERS),
    ({"objective": "reg:squaredlogerror"}, SKEWED),
    ({"objective": "reg:gamma", "grow_policy": "lossguide", "max_leaves": 3}, SKEWED),
    ({"objective": "binary:logitraw", "min_child_weight": 0, "lambda": 0}, X[:, 0] > 2),
    ({"objective": "survival:aft", "aft_loss_distribution": "extreme"}, SKEWED),
]


def outcome(params, place, x, y, weights):
    x, y, weights = (place(np.asarray(values, np.float32)) for values in (x, y, weights))
    timed = params.get("objective") == "survival:aft"
    labels = {"label_lower_bound": y, "label_upper_bound": y} if timed else {"label": y}
    rows, scores = xgb.DMatrix(x, weight=weights, **labels), {}
    model = xgb.train({"max_depth": 2, **params}, rows, 2, [(rows, "all")], evals_result=scores)
    return model.save_raw("json"), scores


@on_simulator()
def test_base_scores_hessians_and_limits_are_the_cpus():
    on_gpu, weights = gpu.fake_torch().tensor, RNG.integers(0, 3, 400)
    for params, y in CASES:
        expected = outcome(params | {"max_bin": 16}, np.asarray, X, y, weights)
        assert outcome(params | {"max_bin": 16}, on_gpu, X, y, weights) == expected, params


@on_simulator()
def test_rows_of_weight_zero_move_no_threshold():
    x, counted = X.copy(), np.arange(400) % 5 > 0
    x[~counted] *= 100
    x[::10, 0], x[counted, 2], x[counted, 3] = np.nan, 1, np.nan
    y, params = X[:, 0] + X[:, 1], {"colsample_bylevel": 0.5}
    expected = outcome(params, np.asarray, x[counted], y[counted], np.ones(320))
    for gpus in (1, 2):
        found = outcome(params | {"device": "cuda", "n_gpus": gpus}, np.asarray, x, y, counted)
        assert found == expected, gpus

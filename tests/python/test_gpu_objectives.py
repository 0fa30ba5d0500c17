"""Custom objectives with arrays on the simulated GPU. NumPy's on the CPU are the oracle."""

import gpu_arrays as gpu
import numpy as np
import pytest
import treering as xgb
from gpu_arrays import on_simulator

PARAMS = {"max_depth": 2, "max_bin": 16}


def problem(rows=150, targets=1):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, 4)).astype(np.float32)
    y = np.squeeze(x[:, :targets] - x[:, 1:2] * x[:, 2:3])
    return x, y, rng.uniform(0.5, 2, rows).astype(np.float32)


def squared(margins, labels, weights):
    weights = weights.reshape(-1, *[1] * (margins.ndim - 1))
    return (margins - labels) * weights, np.ones_like(margins) * weights


def on_host(margins, rows):
    return squared(margins, rows.get_label(), rows.get_weight())


def model_of(matrix, objective, **params):
    return bytes(xgb.train(PARAMS | params, matrix, 3, obj=objective).save_raw("json"))


@pytest.mark.parametrize("params", [{}, {"device": "cuda", "n_gpus": 2}, {"device": "cpu"}])
@pytest.mark.parametrize("targets", [1, 3])
@on_simulator()
def test_rows_on_a_gpu_give_the_objective_arrays_of_their_library_there(params, targets):
    torch = gpu.fake_torch()
    x, y, weights = problem(targets=targets)

    def objective(margins, rows):
        given = margins, rows.get_label(), rows.get_weight()
        assert all(isinstance(a, torch.Tensor) and a.device_number == 1 for a in given)
        assert margins.shape == given[1].shape == y.shape
        gradients, hessians = squared(*(array.get() for array in given))
        return torch.tensor(gradients.astype(np.float64), 1), torch.tensor(hessians.T, 0).T

    matrix = xgb.DMatrix(torch.tensor(x, 1), torch.tensor(y, 1), weights)
    expected = model_of(xgb.DMatrix(x, y, weights), on_host)
    assert model_of(matrix, objective, **params) == expected
    assert isinstance(matrix.get_label(), np.ndarray)

    class OneBatch(xgb.DataIter):
        def reset(self):
            self.batches = [{"data": torch.tensor(x, 1), "label": y, "weight": weights}]

        def next(self, input_data):
            if not self.batches:
                return False
            input_data(**self.batches.pop())
            return True

    assert model_of(xgb.QuantileDMatrix(OneBatch()), objective, **params) == expected


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@on_simulator()
def test_rows_on_the_host_may_get_gradients_from_a_gpu(device):
    matrix = xgb.DMatrix(*problem())

    def objective(margins, rows):
        return tuple(map(gpu.InterfaceArray, on_host(margins, rows)))

    assert model_of(matrix, objective, device=device) == model_of(matrix, on_host)


@on_simulator()
def test_nothing_that_grows_with_the_rows_crosses_the_bus():
    cupy = gpu.fake_cupy()

    def cost(rows):
        x, y, _ = map(cupy.asarray, problem(rows))
        hessians = cupy.asarray(np.ones(rows, np.float32))
        model = xgb.XGBRegressor(n_estimators=2, objective=lambda y, _: (y, hessians), **PARAMS)
        return gpu.bytes_over_bus(lambda: model.fit(x, y))

    assert cost(8000) - cost(4000) < 1000


@on_simulator()
def test_wrong_gradients_from_a_gpu_are_refused():
    cupy = gpu.fake_cupy()
    x, y, _ = problem()
    matrix, ones = xgb.DMatrix(cupy.asarray(x), y), cupy.asarray(np.ones_like(y))
    with pytest.raises(ValueError, match=r"gradients have the shape \(149,\)"):
        model_of(matrix, lambda *_: (ones[1:], ones))
    with pytest.raises(xgb.InputError, match="not finite in round 0"):
        model_of(matrix, lambda *_: (cupy.asarray(y * np.nan), ones))


@pytest.mark.parametrize("gpus", [1, 2])
@on_simulator()
def test_a_hand_written_loop_never_uses_gradients_that_are_out_of_date(gpus):
    """A GPU computes the next round's gradients at the end of each round."""
    x, y, weights = problem()

    def loop(**device):
        rows = xgb.DMatrix(x, y, weight=weights)
        model = xgb.Booster(PARAMS | device, [rows])
        changes = [
            lambda: None,
            lambda: model.set_param("eta", 0.1),
            lambda: rows.set_label(-y),
            lambda: model.update(rows, 0, fobj=on_host),
            lambda: model.set_param("num_parallel_tree", 2),
            lambda: model.set_param("num_parallel_tree", 1),
        ]
        for number, change in enumerate(changes):
            model.update(rows, number)
            change()
        model.update(rows, len(changes))
        return bytes(model.save_raw("json"))

    assert loop(device="cuda", n_gpus=gpus) == loop(device="cpu")

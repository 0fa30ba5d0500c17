"""Real CuPy, PyTorch and JAX on a real GPU. NumPy arrays on the CPU are the oracle.

jenkins/gpu-check.sh runs this file, which needs neither conftest.py nor the harness. The usual test
run does not collect it. A library that is missing is an error here, and not a skip.
"""

import contextlib
import gc
import importlib.util
import os

import numpy as np
import pytest
import treering as xgb

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

PARAMS = {"max_depth": 4}
ROUNDS = 5


class Cupy:
    types = ("bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64")

    def __init__(self):
        import cupy

        self.cupy, self.array_type = cupy, cupy.ndarray

    def to_gpu(self, values):
        return self.cupy.asarray(values)

    def to_host(self, array):
        return array.get()

    @contextlib.contextmanager
    def written_late(self, values):
        """An array that a side stream fills only after a tenth of a second of other work."""
        source, array = self.to_gpu(values), self.cupy.zeros(values.shape, values.dtype)
        ballast = self.cupy.ones(2**28, "float32")
        self.cupy.cuda.Device().synchronize()
        with self.cupy.cuda.Stream(non_blocking=True):
            for _ in range(150):
                ballast *= 1.0
            array += source
            yield array


class Torch:
    types = ("bool", "int8", "uint8", "int16", "int64", "float16", "float32", "float64")

    def __init__(self):
        import torch

        self.torch, self.array_type = torch, torch.Tensor

    def to_gpu(self, values):
        return self.torch.from_numpy(np.array(values, order="C")).cuda()

    def to_host(self, array):
        assert array.is_cuda
        return array.cpu().numpy()

    def as_bfloat16(self, values):
        narrow = self.to_gpu(values).bfloat16()
        return narrow, self.to_host(narrow.float())

    @contextlib.contextmanager
    def written_late(self, values):
        source = self.to_gpu(values)
        array = self.torch.zeros_like(source)
        self.torch.cuda.synchronize()
        with self.torch.cuda.stream(self.torch.cuda.Stream()):
            self.torch.cuda._sleep(200_000_000)  # clock cycles
            array.copy_(source)
            yield array


class Jax:
    types = ("bool", "int8", "uint16", "int32", "float16", "float32")  # it narrows those of 64 bits

    def __init__(self):
        import jax

        self.jax, self.array_type = jax, jax.Array

        def after_other_work(source, ballast):
            ballast = jax.lax.fori_loop(0, 300, lambda _, old: jax.numpy.sin(old), ballast)
            return jax.numpy.where(ballast.max() <= 1, source, 0)

        self.after_other_work = jax.jit(after_other_work)

    def to_gpu(self, values):
        return self.jax.device_put(values, self.jax.devices("gpu")[0])

    def to_host(self, array):
        assert {device.platform for device in array.devices()} == {"gpu"}
        return np.asarray(array)

    def as_bfloat16(self, values):
        narrow = self.to_gpu(values).astype("bfloat16")
        return narrow, self.to_host(narrow.astype("float32"))

    @contextlib.contextmanager
    def written_late(self, values):
        """JAX returns an array before it has computed it, on a stream of its own."""
        yield self.after_other_work(self.to_gpu(values), self.jax.numpy.ones(2**27))


@pytest.fixture(scope="module", params=[Cupy, Torch, Jax], ids=["cupy", "torch", "jax"])
def library(request):
    return request.param()


def problem(rows=20_000, columns=9):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    y = x[:, 0] - x[:, 1] * x[:, 2]
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, y


def model_of(matrix, **params):
    return bytes(xgb.train(PARAMS | params, matrix, ROUNDS).save_raw("json"))


def assert_same_rows(matrix, expected):
    assert (matrix.num_row(), matrix.num_col()) == (expected.num_row(), expected.num_col())
    for ours, theirs in zip(matrix._table.entries(), expected._table.entries(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert matrix._table.checksum() == expected._table.checksum()
    np.testing.assert_array_equal(matrix.get_label(), expected.get_label())


def test_every_type_is_rounded_as_numpy_rounds_it(library):
    rng = np.random.default_rng(0)
    for name in library.types:
        bits = np.frombuffer(rng.bytes(8 * 3003), np.uint8)
        x = (bits % 2 == 0 if name == "bool" else bits.view(name))[:3003].reshape(1001, 3)
        if name == "float64":
            x = rng.normal(size=x.shape) * 10.0 ** rng.integers(-50, 50, x.shape)
        matrix = xgb.DMatrix(library.to_gpu(x), library.to_gpu(x[:, 1]))
        assert matrix._table.gpu == 0
        assert_same_rows(matrix, xgb.DMatrix(x, x[:, 1]))
    if hasattr(library, "as_bfloat16"):
        narrow, widened = library.as_bfloat16(problem()[0])
        assert_same_rows(xgb.DMatrix(narrow), xgb.DMatrix(widened))


def test_a_custom_objective_works_on_the_librarys_arrays(library):
    x, y = problem()
    y = np.column_stack([y, -y])
    kinds = []

    def objective(margins, rows):
        kinds.append(isinstance(margins, library.array_type))
        return margins - rows.get_label(), margins * 0 + 1

    for labels in (y, y[:, 0]):
        matrices = xgb.DMatrix(library.to_gpu(x), library.to_gpu(labels)), xgb.DMatrix(x, labels)
        ours, expected = (xgb.train(PARAMS, each, ROUNDS, obj=objective) for each in matrices)
        assert ours.save_raw("json") == expected.save_raw("json")
    assert kinds == 2 * (ROUNDS * [True] + ROUNDS * [False])


def test_views_and_a_missing_value(library):
    x = np.round(problem(1000, 300)[0])
    views = [lambda a: a[::2], lambda a: a.T, lambda a: a[7:, 1::3], lambda a: a[:0]]
    if not isinstance(library, Torch):  # which has no negative strides
        views.append(lambda a: a[::-1, ::-2])
    for view in views:
        for missing in (None, -1):
            matrix = xgb.DMatrix(view(library.to_gpu(x)), missing=missing)
            assert_same_rows(matrix, xgb.DMatrix(view(x), missing=missing))


def test_the_producers_stream_is_waited_for(library):
    x, y = problem()
    # In the first turn, compiling a kernel could give the stream the time to finish.
    for turn in (1, 2, 3):
        expected = xgb.DMatrix(x * turn, y)
        with library.written_late(x * turn) as late:
            matrix = xgb.DMatrix(late, y)
            checksum = matrix._table.checksum()
        assert checksum == expected._table.checksum()
        with library.written_late(y * turn) as late:
            matrix.set_label(late)
        np.testing.assert_array_equal(matrix.get_label(), y * turn)


def test_the_model_is_the_one_from_numpy_on_the_cpu(library):
    x, y = problem()
    weights = (np.arange(len(y)) % 4 / 2).astype(np.float32)
    for params, info in [
        ({}, {"label": np.c_[y, 2 - y], "weight": weights, "base_margin": np.c_[y, y] / 2}),
        ({"objective": "binary:logistic", "scale_pos_weight": 3}, {"label": y > 0}),
        ({"objective": "multi:softprob"}, {"label": np.digitize(y, [-1, 1]), "weight": weights}),
        ({"objective": "reg:absoluteerror"}, {"label": y, "weight": weights}),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.6]}, {"label": y}),
        ({"objective": "rank:ndcg"}, {"label": y > 0, "qid": np.arange(len(y)) // 10}),
    ]:
        expected = model_of(xgb.DMatrix(x, **info), device="cpu", **params)
        moved = {name: library.to_gpu(values) for name, values in info.items()}
        matrix = xgb.QuantileDMatrix(library.to_gpu(x), **moved)
        gc.collect()  # the matrix alone now keeps the rows alive
        assert model_of(matrix, **params) == expected, params
    assert model_of(matrix, device="cpu", **params) == expected


def test_wrong_values_are_named(library):
    x, y = problem()
    x[12_345, 4], wrong = np.inf, np.where(np.arange(len(y)) == 777, np.nan, y)
    with pytest.raises(xgb.InputError, match="row 12345 has a value in column 4 that is infinite"):
        model_of(xgb.DMatrix(library.to_gpu(x), library.to_gpu(y)))
    with pytest.raises(xgb.InputError, match="the label of row 777 is nan"):
        model_of(xgb.DMatrix(library.to_gpu(x), library.to_gpu(wrong)))


def test_batches_slices_and_folds(library):
    x, y = problem()

    class Parts(xgb.DataIter):
        def reset(self):
            self.starts = [0, 7000, 14_000]

        def next(self, input_data):
            if not self.starts:
                return False
            start = self.starts.pop(0)
            rows = slice(start, start + 7000)
            input_data(data=library.to_gpu(x[rows]), label=library.to_gpu(y[rows]))
            return True

    matrix, expected = xgb.QuantileDMatrix(Parts()), xgb.DMatrix(x, y)
    assert matrix._table.gpu == 0
    assert model_of(matrix) == model_of(expected)
    chosen = np.random.default_rng(0).integers(len(y), size=5000)
    assert_same_rows(matrix.slice(library.to_gpu(chosen)), expected.slice(chosen))
    assert xgb.cv(PARAMS, matrix, 3, as_pandas=False) == xgb.cv(
        PARAMS, expected, 3, as_pandas=False
    )


def test_predictions_come_back_in_the_same_library(library):
    x, y = problem()
    booster = xgb.train(PARAMS, xgb.DMatrix(x, np.c_[y, -y]), ROUNDS)
    for rows in (x, x[:1], x[:0]):
        result = booster.inplace_predict(library.to_gpu(rows))
        gc.collect()
        assert isinstance(result, library.array_type)
        np.testing.assert_array_equal(library.to_host(result), booster.inplace_predict(rows))


def test_a_tensor_with_a_gradient_or_a_lazy_sign():
    torch = Torch().torch
    x = np.nan_to_num(problem()[0])
    tensor = torch.from_numpy(x).cuda()
    assert_same_rows(xgb.DMatrix(tensor.clone().requires_grad_()), xgb.DMatrix(x))
    assert_same_rows(xgb.DMatrix(torch.complex(tensor, tensor).conj().imag), xgb.DMatrix(-x))
    assert_same_rows(xgb.DMatrix(tensor[:1].expand(5, -1)), xgb.DMatrix(x[:1].repeat(5, axis=0)))
    with pytest.raises(xgb.InputError, match="convert it to float32"):
        xgb.DMatrix(torch.complex(tensor, tensor))


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="scikit-learn is missing")
@pytest.mark.parametrize(
    ("objective", "edges"),
    [("binary:logistic", [0]), ("binary:logitraw", [0]), ("multi:softmax", [-1, 1])],
)
def test_classifiers(library, objective, edges):
    x, y = problem()
    y = (np.digitize(y, edges) * 10 - 3).astype(np.int32)
    options = {"objective": objective, "n_estimators": ROUNDS, **PARAMS}
    expected = xgb.XGBClassifier(**options).fit(x, y, eval_set=[(x[:99], y[:99])], verbose=False)
    rows, labels = library.to_gpu(x), library.to_gpu(y)
    model = xgb.XGBClassifier(**options)
    model.fit(rows, labels, eval_set=[(rows[:99], labels[:99])], verbose=False)
    assert model.get_booster().save_raw("json") == expected.get_booster().save_raw("json")
    assert model.evals_result() == expected.evals_result()
    np.testing.assert_array_equal(library.to_host(model.predict(rows)), expected.predict(x))
    chances = library.to_host(model.predict_proba(rows))
    np.testing.assert_array_equal(chances, expected.predict_proba(x))
    assert model.score(rows, labels) == expected.score(x, y)

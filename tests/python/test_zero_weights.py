"""A row of weight 0 changes no byte of the model."""

import numpy as np
import pytest
import python_jobs
import scipy.sparse
import treering

ROWS, EXTRA = 700, 300


def table(seed):
    """The rows that count, and then others that differ from them in every way."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS + EXTRA, 8)).astype(np.float32)
    own, extra = x[:ROWS], x[ROWS:]
    y = x[:, 0] + x[:, 1] + (x[:, 3] > 1) + rng.normal(size=len(x)) / 4
    extra[:, 0] *= 100  # beyond both ends
    extra[::2, 1] = np.nan  # the only gaps of a column with many values
    own[:, 2] = np.round(own[:, 2])  # few distinct values, and many between them
    own[own[:, 3] > 1, 3] = np.nan  # a split on whether there is a value
    extra[:, 3] += 50
    own[:, 4] = 3  # constant
    own[:, 5] = np.nan  # never present
    own[:, 6], extra[:, 6] = 1, np.nan
    own[rng.random(ROWS) < 0.9, 7] = np.nan  # sparse
    y[ROWS:] = rng.normal(size=EXTRA) * 30
    return x, y


def as_sparse(x):
    rows, columns = np.nonzero(~np.isnan(x))
    return scipy.sparse.csr_array((x[rows, columns], (rows, columns)), x.shape)


def model_of(params, x, y, weight, **more):
    rows = treering.DMatrix(x, y, weight=weight, **more)
    return treering.train({"nthread": 1, **params}, rows, 4).save_raw("json")


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
@pytest.mark.parametrize("max_bin", [2, 16, 256, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_thresholds_and_column_samples_stay(form, max_bin, weighted):
    x, y = table(max_bin)
    rng = np.random.default_rng(0)
    own = rng.uniform(0.1, 3, ROWS) if weighted else np.ones(ROWS)
    weight, order = np.r_[own, np.zeros(EXTRA)], rng.permutation(len(x))
    for params in ({"max_bin": max_bin}, {"max_bin": max_bin, "colsample_bynode": 0.6}):
        expected = model_of(params, form(x[:ROWS]), y[:ROWS], own if weighted else None)
        assert model_of(params, form(x[order]), y[order], weight[order]) == expected


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5]},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:pseudohubererror"},
        {"objective": "reg:squaredlogerror"},
        {"objective": "reg:gamma"},
        {"objective": "reg:tweedie"},
    ],
    ids=lambda params: params["objective"],
)
def test_the_base_score_and_the_gradients_stay(params):
    x, y = table(1)
    y = np.r_[np.exp(y[:ROWS] - 3), np.full(EXTRA, 3e38)]
    weight = np.arange(len(x)) < ROWS
    assert model_of(params, x, y, weight) == model_of(params, x[:ROWS], y[:ROWS], None)


def test_a_query_of_weight_zero_changes_nothing():
    x, y = table(2)
    params, y, queries = {"objective": "rank:ndcg"}, y > 0.5, np.arange(len(x)) // 10
    expected = model_of(params, x[:ROWS], y[:ROWS], None, qid=queries[:ROWS])
    assert model_of(params, x, y, np.arange(0, len(x), 10) < ROWS, qid=queries) == expected


def test_a_worker_may_hold_only_such_rows():
    x, y = table(3)
    shares = [(x[ROWS:], y[ROWS:], np.zeros(EXTRA)), (x[:ROWS], y[:ROWS], np.ones(ROWS))]
    models = python_jobs.results(2, lambda rank: model_of({}, *shares[rank]))
    assert models == [model_of({}, x[:ROWS], y[:ROWS], None)] * 2

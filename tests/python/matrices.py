"""What the tests of DMatrix share."""

import numpy as np
import treering as xgb

PARAMS = {"max_depth": 4, "subsample": 0.8, "nthread": 2}
# One round then fits a few distinct rows exactly.
EXACT = {"eta": 1, "lambda": 0, "min_child_weight": 0, "nthread": 1}


def numbers(rows=300, features=5, gaps=True):
    """Small whole numbers, which every type holds exactly, and a label."""
    rng = np.random.default_rng(rows)
    x = rng.integers(0, 50, (rows, features)).astype(np.float32)
    y = x @ rng.standard_normal(features) + rng.standard_normal(rows)
    if gaps:
        x[rng.random(x.shape) < 0.2] = np.nan
    return x, y


def mixed(rows=600):
    """Numbers, gaps and categories, and a label."""
    import harness

    frame = harness.make_table(rows).astype({"colour": "category", "town": "category"})
    return frame, frame.pop("label")


def values(matrix):
    entries = matrix.get_data().tocoo()
    dense = np.full(entries.shape, np.nan, np.float32)
    dense[entries.row, entries.col] = entries.data
    return dense


def fit(matrix, rounds=4, **params):
    return xgb.train({**PARAMS, **params}, matrix, rounds)


def model(matrix, **params):
    """Without the marker of missing values, in which matrices of the same rows may differ."""
    booster = fit(matrix, **params)
    booster.set_attr(treering_missing=None)
    return bytes(booster.save_raw("json"))


def categories_of(booster):
    """For each feature that has named categories, their list."""
    return [names.to_pylist() for _, names in booster.get_categories().to_arrow() if names]


def assert_twins(matrix, plain):
    """They train the same model, and get the same scores and predictions from it."""
    history = {}
    sets = [(matrix, "matrix"), (plain, "plain")]
    booster = xgb.train(PARAMS, plain, 4, evals=sets, evals_result=history, verbose_eval=False)
    assert model(matrix) == model(plain)
    assert history["matrix"] == history["plain"]
    np.testing.assert_array_equal(booster.predict(matrix), booster.predict(plain))


class Feed(xgb.DataIter):
    def __init__(self, batches, **options):
        super().__init__(**options)
        self.batches = batches
        self.reset()

    def reset(self):
        self.rest = iter(self.batches)

    def next(self, input_data):
        batch = next(self.rest, None)
        if batch is not None:
            input_data(**batch)
        return batch is not None

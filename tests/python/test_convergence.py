"""No objective runs away under default settings, whatever the place, size and tails of the labels.

The losses here are NumPy's and SciPy's, since the built-in metrics put a ceiling on each row's.
"""

import numpy as np
import pytest
import python_jobs
import treering
import xgboost
from scipy import special, stats

ROWS = 1200
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 3)).astype(np.float32)
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1])
NOISE, CAUCHY, UNIFORM = RNG.normal(size=ROWS), RNG.standard_cauchy(ROWS), RNG.random(ROWS)

POSITIVE = {
    "plain": np.exp(SIGNAL / 2 + NOISE / 4),
    "shifted": 1e4 + SIGNAL + NOISE / 2,
    "tiny": 1e-3 * np.exp(SIGNAL + NOISE / 2),
    "large": 1e5 * np.exp(SIGNAL / 2 + NOISE / 4),
    "huge": 1e15 * np.exp(SIGNAL / 2 + NOISE / 4),
    "skewed": 100 * np.exp(3 * SIGNAL + NOISE),
    "heavy": np.exp(SIGNAL) * CAUCHY**2,
    "outliers": np.where(UNIFORM < 0.01, 1e9, np.exp(SIGNAL)),
    "group": np.exp(NOISE / 4) * np.where(X[:, 0] > 1.5, 1e-4, 100),
}
WITH_ZEROS = POSITIVE | {"zeros": np.where(SIGNAL + NOISE > 1, 1e3 * np.exp(NOISE / 2), 0)}
REAL = WITH_ZEROS | {
    "negative": 30 * (SIGNAL + NOISE / 2) - 500,
    "cauchy": 5 + SIGNAL + CAUCHY,
    "minute": 1e-6 * (SIGNAL + NOISE / 2),
}
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def squared_log(m, y):
    return (np.log(np.maximum(m + 1, 1e-6)) - np.log1p(y)) ** 2


def tweedie(power):
    def loss(m, y):
        parts = y ** (2 - power) / (1 - power) / (2 - power), np.exp((2 - power) * m) / (2 - power)
        return sum(parts) - y * np.exp((1 - power) * m) / (1 - power)

    return loss


def survival(noise):
    """Every third time is only a lower bound."""

    def loss(m, y):
        z = np.log(y) - m
        tail = -np.exp(z) if noise == "extreme" else NOISES[noise].logsf(z)
        return -np.where(np.arange(len(y)) % 3 == 0, tail, NOISES[noise].logpdf(z))

    return loss


# Each has its parameters, the loss of margins, and the labels that it takes.
OBJECTIVES = {
    "reg:squarederror": ({}, lambda m, y: (m - y) ** 2, REAL),
    "reg:pseudohubererror": ({}, lambda m, y: np.hypot(1, m - y) - 1, REAL),
    "reg:absoluteerror": ({}, lambda m, y: abs(m - y), REAL),
    "reg:quantileerror": (
        {"quantile_alpha": 0.8},
        lambda m, y: np.maximum(0.2 * (m - y), 0.8 * (y - m)),
        REAL,
    ),
    "reg:squaredlogerror": ({}, squared_log, WITH_ZEROS | {"below 0": np.expm1(SIGNAL - 2)}),
    "count:poisson": ({}, lambda m, y: special.kl_div(y, np.exp(m)), WITH_ZEROS),
    "reg:gamma": ({}, lambda m, y: y / np.exp(m) + m - np.log(y) - 1, POSITIVE),
    "reg:tweedie": ({}, tweedie(1.5), WITH_ZEROS),
    "reg:tweedie 1.02": ({"tweedie_variance_power": 1.02}, tweedie(1.02), WITH_ZEROS),
    **{
        f"survival:aft {noise}": ({"aft_loss_distribution": noise}, survival(noise), POSITIVE)
        for noise in NOISES
    },
}
CASES = [(name, kind) for name, (_, _, tables) in OBJECTIVES.items() for kind in tables]


def matrix(library, name, y, rows=slice(None)):
    if not name.startswith("survival"):
        return library.DMatrix(X[rows], y[rows])
    upper = np.where(np.arange(ROWS) % 3 == 0, np.inf, y)
    return library.DMatrix(X[rows], label_lower_bound=y[rows], label_upper_bound=upper[rows])


def train(library, name, y, rounds, rows=slice(None)):
    params = {"objective": name.split()[0], "nthread": 1, **OBJECTIVES[name][0]}
    return library.train(params, matrix(library, name, y, rows), rounds)


def margins(model, x, rounds=0):
    found = model.inplace_predict(x, iteration_range=(0, rounds), predict_type="margin")
    return found.astype(np.float64)


def least_loss_of_a_constant(name, y):
    candidates = np.r_[np.quantile(y, np.linspace(0, 1, 101)), y.mean()]
    if name.startswith(("count", "survival", "reg:gamma", "reg:tweedie")):
        candidates = np.log(candidates[candidates > 0])
    with np.errstate(over="ignore"):
        return OBJECTIVES[name][1](candidates[:, None], y).mean(axis=1).min()


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_training_beats_the_best_constant(name, kind):
    _, loss, tables = OBJECTIVES[name]
    y = tables[kind].astype(np.float32).astype(np.float64)
    model = train(treering, name, y, 100)
    # Those are the default rounds of `train` and of the estimators.
    early, late = (loss(margins(model, X, rounds), y).mean() for rounds in (10, 100))
    assert late <= early < least_loss_of_a_constant(name, y)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_loss_is_xgboosts_where_that_converges(name):
    y, loss = POSITIVE["plain"], OBJECTIVES[name][1]
    ours, theirs = (
        loss(margins(train(library, name, y, 30, slice(0, None, 2)), X), y)[1::2].mean()
        for library in (treering, xgboost)
    )
    assert ours < 1.1 * theirs


@pytest.mark.parametrize("name", ["reg:pseudohubererror", "reg:squaredlogerror"])
@pytest.mark.parametrize("kind", ["shifted", "large", "huge"])
def test_the_unit_of_the_labels_costs_no_accuracy(name, kind):
    y = POSITIVE[kind]
    ours, plain = (
        abs(margins(train(treering, own, y, 50, slice(0, None, 2)), X) - y)[1::2].mean()
        for own in (name, "reg:squarederror")
    )
    assert ours < 1.25 * plain


@pytest.mark.parametrize("name", [name for name in OBJECTIVES if name.endswith("error")])
@pytest.mark.parametrize("unit", [1e-6, 1e-12])
def test_minute_labels_are_learned(name, unit):
    y = unit * POSITIVE["plain"]
    errors = abs(margins(train(treering, name, y, 50, slice(0, None, 2)), X) - y)[1::2]
    assert errors.mean() < 0.6 * abs(y - np.median(y)).mean()


@pytest.mark.parametrize("share", [0.002, 0.05, 0.5, 0.99])
@pytest.mark.parametrize("eta", [0.3, 1])
def test_hinge_makes_fewer_errors_than_a_constant(share, eta):
    """Its result is a class. Its margins swing around -1 and 1, as XGBoost's do."""
    y = np.quantile(SIGNAL + NOISE, 1 - share) < SIGNAL + NOISE
    params = {"objective": "binary:hinge", "eta": eta, "nthread": 1}
    model = treering.train(params, treering.DMatrix(X, y), 100)
    for rounds in (10, 100):
        assert np.mean((margins(model, X, rounds) > 0) != y) < min(y.mean(), 1 - y.mean())


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise", "rank:map"])
def test_ranking_keeps_up_with_xgboost_under_long_steps(objective):
    params = {"objective": objective, "eta": 1, "lambda": 0, "eval_metric": "ndcg", "nthread": 1}

    def score(library):
        rows = library.DMatrix(X, SIGNAL + NOISE > 1.5, qid=np.arange(ROWS) // 20)
        return float(library.train(params, rows, 20).eval(rows).rpartition(":")[2])

    assert score(treering) > score(xgboost) - 0.01


@pytest.mark.parametrize("name", ["reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"])
def test_outliers_leave_the_other_rows_alone(name):
    y = POSITIVE["outliers"]
    assert np.median(abs(margins(train(treering, name, y, 50), X) - y)) < 0.2


@pytest.mark.parametrize("objective", ["binary:logistic", "binary:logitraw", "multi:softprob"])
@pytest.mark.parametrize("share", [1, 0.5], ids=["separable", "mixed"])
def test_a_rare_class_is_learned(objective, share):
    rng = np.random.default_rng(1)
    x = np.repeat(np.arange(100, dtype=np.float32), 500)[:, None]
    y = (x[:, 0] == 40) & (rng.random(len(x)) < share)
    model = treering.train({"objective": objective, "nthread": 1}, treering.DMatrix(x, y), 40)
    found = model.inplace_predict(x[::500])
    chances = (
        special.expit(found) if objective == "binary:logitraw" else found.reshape(100, -1)[:, -1]
    )
    np.testing.assert_allclose(chances, y.reshape(100, -1).mean(axis=1), atol=0.02)


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
@pytest.mark.parametrize("constraints", [None, "(0,1)"])
def test_a_leaf_does_not_swing_at_an_eta_of_1(objective, constraints):
    x = np.c_[np.repeat(np.arange(12), 2000), np.zeros(24_000)]
    y = (x[:, 0] == 4) & (np.arange(len(x)) % 2 == 0)
    params = {"objective": objective, "eta": 1, "monotone_constraints": constraints, "nthread": 1}
    model = treering.train(params, treering.DMatrix(x, y), 20)
    chances = model.inplace_predict(x[::2000]).reshape(12, -1)[:, -1]
    np.testing.assert_allclose(chances, (np.arange(12) == 4) / 2, atol=0.01)


def test_logloss_takes_the_margins_of_logitraw_as_log_odds():
    rows, history = treering.DMatrix(X, SIGNAL + NOISE > 0), {}
    model = treering.train(
        {"objective": "binary:logitraw"}, rows, 3, [(rows, "all")], evals_result=history
    )
    m = margins(model, X)
    expected = np.mean(np.logaddexp(0, m) - rows.get_label() * m)
    assert history["all"]["logloss"][-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("reg:squarederror", "minute"),
        ("reg:pseudohubererror", "large"),
        ("reg:absoluteerror", "outliers"),
        ("reg:squaredlogerror", "skewed"),
        ("reg:gamma", "group"),
        ("survival:aft logistic", "huge"),
    ],
)
def test_the_safeguards_depend_neither_on_the_workers_nor_on_a_pause(name, kind):
    y = REAL[kind]
    shares = [slice(0, 100), slice(100, 100), slice(100, None)]
    models = python_jobs.results(3, lambda rank: train(treering, name, y, 4, shares[rank]))
    first = train(treering, name, y, 2).save_raw()
    models.append(treering.train({}, matrix(treering, name, y), 2, xgb_model=first))
    expected = train(treering, name, y, 4).save_raw()
    assert all(model.save_raw() == expected for model in models)

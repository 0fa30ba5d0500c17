"""A random table is trained on by each route, and the model scores its rows by each route.

The reference is XGBoost's prediction from an array of the model's codes. Every pair of routes must
give those numbers. Only the pairs that `may_refuse` lists may give an error instead.
"""

import json
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import treering
import xgboost
from random_tables import (
    KINDS,
    Table,
    random_table,
    to_arrow,
    to_codes,
    to_csv,
    to_pandas,
    to_polars,
    to_sparse,
    with_plain_text,
)

# Polars holds large integers as plain numbers, so training rightly warns of them.
pytestmark = pytest.mark.filterwarnings("ignore:.*become the same float32")

ROUNDS = 12


def parameters(table):
    classes = len(table.classes)
    objective = {0: "reg:squarederror", 2: "binary:logistic", 3: "multi:softprob"}[classes]
    chosen = {"objective": objective, "eta": 0.5, "max_depth": 5, "min_child_weight": 0.1}
    return chosen | ({"num_class": classes} if classes > 2 else {})


def declared_lists(table):
    return {column.name: column.levels for column in table.columns if column.levels}


def missing(table):
    return np.nan if table.marker is None else table.marker


def integer_categories(table):
    return ",".join(column.name for column in table.columns if "integer" in column.kind)


def frame_of_numbers(table, lists):
    """What XGBoost takes: categories under the model's own names, and times as seconds."""
    frame = pd.DataFrame(to_codes(table, lists), columns=table.names)
    for name, levels in lists.items():
        frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
    return frame


def text_frame(table, rng):
    return with_plain_text(table, to_pandas(table, rng))


def text_stream(table, rng):
    return pa.Table.from_pandas(text_frame(table, rng)).to_reader(rng.integers(20, 500))


# Each trainer writes model.json.


def train_on(table, data, label=None, **options):
    matrix = treering.DMatrix(data, label, missing=missing(table), **options)
    treering.train(parameters(table), matrix, ROUNDS).save_model("model.json")


def train_on_codes(table, convert):
    types = ["c" if column.levels else "q" for column in table.columns]
    array = convert(to_codes(table, declared_lists(table)))
    train_on(table, array, table.label, feature_names=table.names, feature_types=types)


def train_on_csv(table, rng):
    path = to_csv(table, rng, "train.csv", with_label=True)
    train_on(table, f"{path}?categorical={integer_categories(table)}")


def train_with_command(table, rng):
    options = [f"{name}={value}" for name, value in parameters(table).items()]
    options += ["--missing", table.marker] if table.marker else []
    options += ["--categorical", names] if (names := integer_categories(table)) else []
    path = to_csv(table, rng, "train.csv", with_label=True)
    harness.train("--data", path, "--rounds", ROUNDS, "--workers", rng.integers(1, 3), *options)


def train_on_parquet(table, rng):
    to_pandas(table, rng).assign(label=table.labels).to_parquet("train.parquet", row_group_size=150)
    train_on(table, "train.parquet")


def estimator_class(table):
    return treering.XGBClassifier if table.classes else treering.XGBRegressor


def train_estimator(table, rng):
    model = estimator_class(table)(
        n_estimators=ROUNDS, enable_categorical=True, missing=missing(table), **parameters(table)
    )
    model.fit(to_pandas(table, rng), table.labels).save_model("model.json")


def train_xgboost(table, rng):
    frame = frame_of_numbers(table, declared_lists(table))
    matrix = xgboost.DMatrix(frame, table.label, missing=missing(table), enable_categorical=True)
    xgboost.train(parameters(table) | {"nthread": 1}, matrix, ROUNDS).save_model("model.json")


TRAINERS = {
    "pandas": lambda table, rng: train_on(table, to_pandas(table, rng), table.label),
    "polars": lambda table, rng: train_on(table, to_polars(table, rng), table.label),
    "arrow": lambda table, rng: train_on(table, to_arrow(table, rng), table.label),
    "text": lambda table, rng: train_on(table, text_frame(table, rng), table.label),
    "stream": lambda table, rng: train_on(table, text_stream(table, rng), table.label),
    "codes": lambda table, rng: train_on_codes(table, np.asarray),
    "sparse": lambda table, rng: train_on_codes(table, to_sparse),
    "csv": train_on_csv,
    "command": train_with_command,
    "parquet": train_on_parquet,
    "estimator": train_estimator,
    "xgboost": train_xgboost,
}
NAMELESS = ("codes", "sparse")  # their models have no names for categories
WITH_CLASS_NAMES = ("csv", "command", "parquet", "estimator")


@dataclass
class Scoring:
    """Rows to score with the model in model.json."""

    trainer: str
    booster: treering.Booster
    lists: dict[str, list]  # the categories that the model's codes stand for
    in_order: Table  # with the model's order of columns, for the routes that go by position
    table: Table  # with any order
    rng: np.random.Generator

    def codes(self):
        return to_codes(self.in_order, self.lists)

    def predict(self, data):
        return self.booster.predict(treering.DMatrix(data))


def score_with_command(rows):
    path = to_csv(rows.table, rows.rng, "test.csv", with_label=rows.rng.random() < 0.5)
    job = harness.treering("predict", "--model", "model.json", "--data", path)
    if job.process.wait(harness.PATIENCE) == 2:
        raise ValueError(job.stderr)
    return np.loadtxt(job.finish().stdout.splitlines(), delimiter=",")


def score_parquet(rows):
    to_pandas(rows.table, rows.rng).to_parquet("test.parquet", row_group_size=20)
    return rows.predict("test.parquet")


def score_with_estimator(rows, restore=lambda model: model):
    model = estimator_class(rows.table)()
    model.load_model("model.json")
    model, frame = restore(model), to_pandas(rows.table, rows.rng)
    if not rows.table.classes:
        return model.predict(frame)
    scores = model.predict_proba(frame)
    if rows.trainer in WITH_CLASS_NAMES:
        assert model.predict(frame).tolist() == [rows.table.classes[i] for i in scores.argmax(1)]
    return scores[:, 1] if scores.shape[1] == 2 else scores


def score_with_xgboost(rows, data):
    """XGBoost must be told the marker of missing values again."""
    booster = xgboost.Booster({"nthread": 1}, model_file="model.json")
    return booster.inplace_predict(data, missing=missing(rows.table), validate_features=False)


def score_frame_with_xgboost(rows):
    frame = frame_of_numbers(rows.in_order, rows.lists)
    for name, levels in rows.lists.items():
        if rows.trainer not in NAMELESS:
            frame[name] = frame[name].cat.reorder_categories(levels[::-1])
    return score_with_xgboost(rows, frame)


SCORERS = {
    "pandas": lambda rows: rows.booster.inplace_predict(to_pandas(rows.table, rows.rng)),
    "polars": lambda rows: rows.predict(to_polars(rows.table, rows.rng)),
    "arrow": lambda rows: rows.predict(to_arrow(rows.table, rows.rng)),
    "text": lambda rows: rows.booster.inplace_predict(
        text_frame(rows.table, rows.rng).assign(id="one", notes=object())
    ),
    "stream": lambda rows: rows.predict(text_stream(rows.table, rows.rng)),
    "codes": lambda rows: rows.booster.inplace_predict(rows.codes()),
    "sparse": lambda rows: rows.booster.inplace_predict(to_sparse(rows.codes())),
    "csv": lambda rows: rows.predict(to_csv(rows.table, rows.rng, "test.csv", with_label=True)),
    "command": score_with_command,
    "parquet": score_parquet,
    "estimator": score_with_estimator,
    "pickle": lambda rows: score_with_estimator(rows, lambda m: pickle.loads(pickle.dumps(m))),
    "xgboost": score_frame_with_xgboost,
}
BY_CODES = ("codes", "sparse", "xgboost")


def may_refuse(trainer, scorer, table):
    """Whether the model cannot know what the scored table's values mean."""
    kinds = {column.kind for column in table.columns}
    # One side has times, and the other plain numbers, which could count any unit.
    on_seconds = trainer in (*NAMELESS, "xgboost")
    if "date" in kinds and scorer != "xgboost" and on_seconds != (scorer in BY_CODES):
        return True
    if scorer in BY_CODES:
        return False
    # These read integers as plain numbers, and so as float32, before they meet the model.
    if "large integer" in kinds and trainer != "polars" and scorer in ("polars", "csv"):
        return True
    # This model took integers for numbers, and most routes declare them as categories.
    if trainer == "polars" and integer_categories(table):
        return scorer not in ("polars", "csv", "command")
    # Only a declared list says what the codes are.
    has_words = any(column.levels for column in table.columns)
    return trainer in NAMELESS and has_words and scorer not in ("pandas", "estimator", "pickle")


def as_known_to(trainer, table):
    """Puts into the rows what the model's file cannot hold, as its user would have to."""
    columns = list(table.columns)
    for place, column in enumerate(columns):
        if trainer == "xgboost" and not column.levels:
            values = [None if value == table.marker else value for value in column.values]
            columns[place] = replace(column, values=values)
        elif trainer in NAMELESS and column.kind in ("integer", "large integer", "called NA"):
            # In a file, such a model takes an integer as a code, and "NA" as a missing one.
            values = [None if v is None else column.levels.index(v) for v in column.values]
            columns[place] = replace(column, kind="count", values=values, levels=[])
    return replace(table, columns=columns)


def lists_of(booster, trainer, table):
    if trainer in NAMELESS:
        return declared_lists(table)
    found = booster.get_categories().to_arrow()
    return {name: names.to_pylist() for name, names in found if names is not None}


def check_model(trainer, booster, table):
    """A model that had lost a column or a category would agree with itself too easily."""
    learner = json.loads(Path("model.json").read_text())["learner"]
    assert learner["feature_names"] == table.names
    assert booster.get_score().keys() == set(table.names)
    if trainer in ("pandas", "estimator", "xgboost"):
        assert lists_of(booster, trainer, table) == declared_lists(table)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 10)) for seed in range(100)]
)
def test_every_route_scores_alike(seed):
    rng = np.random.default_rng(seed)
    # The first five seeds have every kind twice.
    kinds = [KINDS[(4 * seed + i) % len(KINDS)] for i in range(4)]
    kinds = kinds if seed < 5 else rng.choice(KINDS, rng.integers(2, 6)).tolist()
    table = random_table(rng, kinds)
    faults = []
    for trainer, train in TRAINERS.items():
        train(table, rng)
        booster = treering.Booster(model_file="model.json")
        check_model(trainer, booster, table)
        # So few rows may lack some of the categories.
        chosen = rng.permutation(len(table.label))[: rng.choice([3, 60, 60])]
        in_order = as_known_to(trainer, table).rows(chosen)
        shuffled = in_order.shuffled(rng)
        if trainer in NAMELESS:  # the order of a declared list is then what gives the codes
            by_name = {column.name: column for column in in_order.columns}
            shuffled.columns = [by_name[name] for name in shuffled.names]
        lists = lists_of(booster, trainer, in_order)
        rows = Scoring(trainer, booster, lists, in_order, shuffled, rng)
        expected = score_with_xgboost(rows, rows.codes())
        for scorer, score in SCORERS.items():
            try:
                found = score(rows)
            except ValueError as error:
                if not may_refuse(trainer, scorer, in_order):
                    faults.append(f"{trainer} to {scorer} is refused: {error}")
                continue
            if found.shape != expected.shape or not np.allclose(found, expected, atol=1e-5):
                faults.append(f"{trainer} to {scorer} gives other numbers")
    assert not faults, "\n".join([f"seed {seed}, with {kinds}", *faults])


@pytest.mark.parametrize("seed", range(5))
def test_text_and_times_give_the_model_of_the_csv(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng, ["number", "declared", "date", "accented", "called NA", "boolean"])
    table = replace(table, classes=[])

    def model_by(train):
        train(table, rng)
        return Path("model.json").read_bytes()

    def train_on_lazy_frame(table, rng):
        train_on(table, pl.from_pandas(text_frame(table, rng)).lazy(), table.label)

    def train_on_parquet_with_text(table, rng):
        text_frame(table, rng).assign(label=table.label).to_parquet("text.parquet")
        train_on(table, "text.parquet")

    expected = model_by(train_on_csv)
    routes = TRAINERS["text"], TRAINERS["stream"], train_on_lazy_frame, train_on_parquet_with_text
    assert [model_by(train) == expected for train in routes] == [True] * len(routes)

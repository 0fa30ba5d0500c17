"""Random tables, and the forms in which users hold one: frames, arrays and files."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

LEVELS = {
    "declared": ["low", "mid", "high", "very high"],
    "padded": [" Private", " State-gov", "Self ", " Never worked"],
    "accented": ["Zürich", "São Paulo", "Bern", "東京", "Köln, am Rhein"],
    "called NA": ["NA", "ZA", "null", "DE"],
    "integer": [10, 2, -7, 300],
    "large integer": [20240103, 20240104, 20240105, 20240106],
}
KINDS = ["number", "count", "boolean", "date", *LEVELS]
CLASSES = ["yes", "no", "peut-être"]
MARKER = -999


@dataclass
class Column:
    name: str
    kind: str
    values: list  # None where one is missing
    levels: list  # the categories that a frame declares, in order; some may be unused


@dataclass
class Table:
    columns: list[Column]
    label: np.ndarray  # numbers, or positions in `classes`
    classes: list[str]  # sorted; empty for regression
    marker: int | None  # stands for some of the missing numbers

    def shuffled(self, rng):
        """The same rows, with the columns and each declared list in another order."""
        columns = [
            dataclasses.replace(
                column, levels=[column.levels[i] for i in rng.permutation(len(column.levels))]
            )
            for column in self.columns
        ]
        return dataclasses.replace(
            self, columns=[columns[i] for i in rng.permutation(len(columns))]
        )

    def rows(self, chosen):
        columns = [
            dataclasses.replace(column, values=[column.values[row] for row in chosen])
            for column in self.columns
        ]
        return dataclasses.replace(self, columns=columns, label=self.label[chosen])

    @property
    def names(self):
        return [column.name for column in self.columns]

    @property
    def labels(self):
        """As a user has them: classes are text."""
        return np.array(self.classes, object)[self.label] if self.classes else self.label


def _distinct_values(kind, rng):
    if kind == "number":
        return [0.0, *rng.normal(0, 50, 5).round(2).tolist()]
    if kind == "count":
        return [0, *rng.integers(1, 1000, 5).tolist()]
    if kind == "boolean":
        return [False, True]
    if kind == "date":
        hours = rng.choice(40_000, 5, replace=False) * rng.choice([1, 24])
        return [pd.Timestamp("1965-01-01") + pd.Timedelta(hours=int(hour)) for hour in hours]
    return LEVELS[kind]


def random_table(rng, kinds, rows=400):
    """Each value of each column, and also its absence, has an effect of its own on the label."""
    marker = MARKER if rng.random() < 0.5 else None
    columns, signal = [], np.zeros(rows)
    for place, kind in enumerate(kinds):
        distinct = [*_distinct_values(kind, rng), *[None] * (rng.random() < 0.7)]
        picks = rng.permutation(rows) % len(distinct)
        signal += rng.permutation(np.linspace(-1, 1, len(distinct)))[picks]
        values = [distinct[pick] for pick in picks]
        if marker and kind in ("number", "count"):
            values = [marker if v is None and rng.random() < 0.7 else v for v in values]
        levels = list(LEVELS.get(kind, []))
        if levels and rng.random() < 0.5:
            levels.insert(rng.integers(3), "unused" if isinstance(levels[0], str) else 5)
        columns.append(Column(f"{kind} {place}", kind, values, levels))
    classes = sorted(CLASSES[: rng.choice([0, 2, 3])])
    if classes:
        signal = signal.argsort().argsort() * len(classes) // rows
    return Table(columns, signal if classes else signal.round(4), classes, marker)


def _pandas_column(column, rng):
    if column.levels:
        return pd.Categorical(column.values, column.levels)
    if column.kind == "date":
        unit = rng.choice(["s", "ms", "us", "ns"])
        return pd.Series(column.values, dtype=f"datetime64[{unit}]")
    plain = None not in column.values and rng.random() < 0.5
    types = {"number": ["Float64", "float64"], "count": ["Int64", "int64"]}
    return pd.Series(column.values, dtype=types.get(column.kind, ["boolean", "bool"])[plain])


def to_pandas(table, rng):
    return pd.DataFrame({column.name: _pandas_column(column, rng) for column in table.columns})


def _is_text(column):
    return bool(column.levels) and isinstance(column.levels[0], str)


def to_polars(table, rng):
    """Polars has categories only of text, so integers are plain numbers here."""

    def series(column):
        if _is_text(column):
            dtype = pl.Enum(column.levels) if rng.random() < 0.5 else pl.Categorical
            return pl.Series(column.name, column.values, dtype)
        if column.kind == "date":
            return pl.Series(column.name, pd.Series(column.values, dtype="datetime64[ms]"))
        return pl.Series(column.name, column.values, strict=False)

    return pl.DataFrame([series(column) for column in table.columns])


def to_arrow(table, rng):
    """In two chunks. A dictionary is a declared list, or only each chunk's encoding."""

    def chunks(column):
        if column.levels and rng.random() < 0.5:
            whole = pa.array(pd.Categorical(column.values, column.levels, ordered=True))
        else:
            whole = pa.array(column.values)
        half = len(whole) // 2
        parts = [whole[:half], whole[half:]]
        return pa.chunked_array([p.dictionary_encode() if column.levels else p for p in parts])

    return pa.table({column.name: chunks(column) for column in table.columns})


def with_plain_text(table, frame):
    """The frame from `to_pandas`, with strings in place of its categories of text."""
    return frame.astype({column.name: object for column in table.columns if _is_text(column)})


def _unpadded(value):
    return value.strip() if isinstance(value, str) else value


def to_codes(table, lists):
    """A float64 array. `lists` has the categories of the columns that a model takes as such."""

    def number(column, value):
        if value is None:
            return np.nan
        if column.name in lists:
            return [_unpadded(name) for name in lists[column.name]].index(_unpadded(value))
        return value.timestamp() if column.kind == "date" else value

    return np.array([[number(c, value) for value in c.values] for c in table.columns], float).T


def to_sparse(array):
    """Zeros are stored, since an absent entry is missing."""
    present = ~np.isnan(array)
    return sparse.csr_matrix((array[present], present.nonzero()), array.shape)


def to_csv(table, rng, path, with_label):
    separator = rng.choice([",", ";", "\t"])

    def cell(value):
        if value is None:
            return ""
        text = str(value)
        needs_quotes = text in ("NA", "null") or separator in text
        return f'"{text}"' if needs_quotes else text

    columns = [[column.name, *column.values] for column in table.columns]
    columns.append(["label", *table.labels] if with_label else None)
    rows = zip(*filter(None, columns), strict=True)
    text = "".join(separator.join(map(cell, row)) + "\n" for row in rows)
    Path(path).write_text(text, rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return path

"""A list of categories that the user declared keeps its order and its codes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import python_jobs
import treering as xgb
import xgboost
from matrices import EXACT, Feed, categories_of

LEVELS = ["unused", "low", "mid", "high"]
VALUES = ["high", "low", "mid"] * 4
Y = [30, 10, 20] * 4


def frame(values=VALUES, levels=LEVELS, ordered=False):
    return pd.DataFrame({"c": pd.Categorical(values, levels, ordered)})


def trained(data, y=Y, **options):
    matrix = data if isinstance(data, xgb.DMatrix) else xgb.DMatrix(data, y)
    return xgb.train(EXACT, matrix, 2, **options)


def parquet(table):
    pq.write_table(table, "rows.parquet", row_group_size=5)
    return "rows.parquet"


def polars_parquet(dtype):
    pl.DataFrame({"c": VALUES}, {"c": dtype}).write_parquet("rows.parquet", row_group_size=2)
    return "rows.parquet"


DECLARED = {
    "pandas": frame,
    "polars": lambda: pl.DataFrame({"c": VALUES}, {"c": pl.Enum(LEVELS)}),
    "arrow": lambda: pa.table(frame(ordered=True)),
    "arrow in chunks": lambda: pa.Table.from_batches(pa.table(frame(ordered=True)).to_batches(5)),
    "pandas on arrow": lambda: pa.table(frame(ordered=True)).to_pandas(types_mapper=pd.ArrowDtype),
    "parquet": lambda: parquet(pa.table(frame(ordered=True))),
    "parquet from polars": lambda: polars_parquet(pl.Enum(LEVELS)),
}
ENCODED = {
    "polars": lambda: pl.DataFrame({"c": VALUES}, {"c": pl.Categorical}),
    "arrow": lambda: pa.table(frame()),
    "parquet": lambda: parquet(pa.table({"c": VALUES})),
    "parquet from polars": lambda: polars_parquet(pl.Categorical),
}


@pytest.mark.parametrize("form", DECLARED)
def test_codes_mean_the_same_to_the_frame_to_us_and_to_xgboost(form):
    booster = trained(DECLARED[form]())
    assert categories_of(booster) == [LEVELS]
    assert booster.save_raw() == trained(frame()).save_raw()
    codes = frame().c.cat.codes.to_numpy()[:, None]
    theirs = xgboost.Booster(model_file=booster.save_raw())
    assert booster.inplace_predict(codes) == pytest.approx(Y)
    assert theirs.inplace_predict(frame()) == pytest.approx(Y)
    assert theirs.inplace_predict(codes, validate_features=False) == pytest.approx(Y)


@pytest.mark.parametrize("form", ENCODED)
def test_an_encoding_declares_nothing(form):
    assert categories_of(trained(ENCODED[form]())) == [["high", "low", "mid"]]


def test_declared_integers_stay_integers_for_xgboost():
    rows = frame([3, 1, 2] * 4, [9, 3, 2, 1])
    booster = trained(rows)
    assert categories_of(booster) == [[9, 3, 2, 1]]
    assert xgboost.Booster(model_file=booster.save_raw()).inplace_predict(rows) == pytest.approx(Y)


def arrow_parts(parts):
    return pa.concat_tables(pa.table(part.assign(c=part.c.cat.as_ordered())) for part in parts)


NO_VALUES = pd.DataFrame({"c": [np.nan]})
ENCODED_PART = pl.DataFrame({"c": ["b", "z"]}, {"c": pl.Categorical})
SHARDS = {
    "one list": ([frame(["b"], [*"cba"]), frame(["a"], [*"cba"])], [*"cba"]),
    "no rows": ([frame([], ["x"]), frame(["b"], [*"cba"]), frame([], [])], [*"cba"]),
    "no values": ([NO_VALUES, frame(["b"], [*"cba"]), NO_VALUES], [*"cba"]),
    "two orders": ([frame(["b"], [*"cba"]), frame(["a"], [*"bca"])], [*"abc"]),
    "two lists": ([frame(["b"], [*"db"]), frame(["a"], [*"ca"]), frame(["b"], [*"db"])], [*"abcd"]),
    "an encoding too": ([frame(["b"], [*"cba"]), ENCODED_PART], [*"abcz"]),
    "integers with a gap": ([frame([1], [2, 1]), frame([2.0], [2.0, 1.0])], [2, 1]),
    "fractions": ([frame([10.5], None), frame([2.5, -1.0], None)], ["-1.0", "2.5", "10.5"]),
}


@pytest.mark.parametrize("case", SHARDS)
def test_workers_and_batches_agree_on_one_list(case):
    parts, expected = SHARDS[case]
    batches = [{"data": part, "label": np.arange(len(part))} for part in parts]
    fed = trained(xgb.DMatrix(Feed(batches)))
    assert categories_of(fed) == [expected]
    each = python_jobs.results(len(parts), lambda rank: trained(xgb.DMatrix(**batches[rank])))
    assert [booster.save_raw() for booster in each] == [fed.save_raw()] * len(parts)


def test_chunks_with_different_ordered_dictionaries():
    parts, expected = SHARDS["two lists"]
    assert categories_of(trained(arrow_parts(parts), [1, 2, 1])) == [expected]


def test_slices_and_folds_keep_the_list():
    matrix = xgb.DMatrix(frame(), Y)
    assert categories_of(trained(matrix.slice([0, 1]))) == [LEVELS]
    seen = []

    class Look(xgb.callback.TrainingCallback):
        def after_training(self, model):
            seen.extend(categories_of(fold.bst) for fold in model.cvfolds)
            return model

    xgb.cv(EXACT, matrix, 1, folds=[([0, 1], [2]), ([2], [0])], callbacks=[Look()])
    assert seen == [[LEVELS]] * 2


def test_continued_training_appends_in_the_declared_order():
    first = trained(frame())
    rows = frame(["top", " low", "mid"] * 4, ["top", "mid", "bottom", " low"])
    second = trained(rows, xgb_model=first)
    assert categories_of(second) == [[*LEVELS, "top", "bottom"]]
    assert second.inplace_predict(rows) == pytest.approx(Y)


def test_a_list_that_is_too_long_for_a_model_keeps_what_occurs():
    assert categories_of(trained(frame([7, 3, 5] * 4, range(70_000)))) == [[3, 5, 7]]


def test_a_model_without_names_takes_declared_codes_and_no_arbitrary_ones():
    booster = trained(frame()).without_category_names()
    assert booster.inplace_predict(DECLARED["polars"]()) == pytest.approx(Y)
    frame().c.cat.codes.rename("c").to_frame().assign(label=Y).to_csv("codes.csv", index=False)
    codes = xgb.DMatrix("codes.csv?categorical=c")
    assert booster.predict(codes) == pytest.approx(Y)
    assert trained(codes, xgb_model=booster).inplace_predict(frame()) == pytest.approx(Y)
    encoded = xgb.DMatrix(ENCODED["polars"](), Y)
    for use in (booster.predict, booster.eval, lambda rows: trained(rows, xgb_model=booster)):
        with pytest.raises(ValueError, match="no names for the categories in the column 'c'"):
            use(encoded)

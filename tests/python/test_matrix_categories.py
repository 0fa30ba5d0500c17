"""Categories go by name, whatever a frame or a worker calls their codes."""

import json

import harness
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import python_jobs
import scipy.sparse as sp
import treering as xgb
import xgboost
from matrices import PARAMS, assert_twins, fit, mixed, model, numbers


def reversed_with_unused(frame):
    towns = ["nowhere", *frame.town.cat.categories[::-1]]
    return frame.assign(town=frame.town.cat.set_categories(towns, ordered=True))


def arrow_with_a_dictionary_per_chunk(frame):
    parts = [frame[i : i + 100].astype({"town": str, "colour": str}) for i in range(0, 600, 100)]
    parts = [part.astype({"town": "category", "colour": "category"}) for part in parts]
    return pa.concat_tables(pa.Table.from_pandas(part, preserve_index=True) for part in parts)


FORMS = {
    "reversed": reversed_with_unused,
    "polars": lambda frame: pl.from_pandas(reversed_with_unused(frame)),
    "polars enum": lambda frame: pl.from_pandas(frame).with_columns(
        pl.col("colour").cast(pl.String).cast(pl.Enum(["red", "pink", "green", "blue"]))
    ),
    "arrow": arrow_with_a_dictionary_per_chunk,
    "pandas on arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_frames_own_codes_do_not_matter_to_a_model(form):
    frame, y = mixed()
    frame.loc[::7, "town"] = None
    matrix, plain = xgb.DMatrix(FORMS[form](frame), y), xgb.DMatrix(frame, y)
    booster = fit(plain)
    np.testing.assert_array_equal(booster.predict(matrix), booster.predict(plain))
    assert booster.eval(matrix) == booster.eval(plain)
    if form not in ("reversed", "polars enum"):  # which declare other lists
        assert_twins(matrix, plain)


def test_missing_is_no_categorys_code():
    frame, y = mixed()
    frame = frame[["colour", "town"]]
    assert_twins(xgb.DMatrix(frame, y, missing=0), xgb.DMatrix(frame, y))


def test_the_model_is_that_of_the_command_line():
    frame, y = mixed()
    frame = frame.assign(
        count=(frame["count"] - 5).astype("category"),
        half=(frame["count"] / 2).astype("category"),
        large=(frame["size"] > 0).astype("category"),
        whole=frame["count"].where(frame.gappy > 0.1).astype("category"),
    )
    path = harness.save(frame.assign(label=y))
    settings = [f"{name}={value}" for name, value in PARAMS.items()]
    job = harness.train(
        "--data", path, "--categorical", "count,half,large,whole", "--rounds", 4, *settings
    )
    assert model(xgb.DMatrix(frame, y)) == job.model


def test_workers_with_different_categories():
    shards = [[*"abab"] * 5, [*"cbbc"] * 5]

    def matrix(kinds, order=None):
        frame = pd.DataFrame({"kind": pd.Categorical(kinds, categories=order)})
        return xgb.DMatrix(frame, [ord(kind) ** 2 for kind in kinds])

    whole = matrix(shards[0] + shards[1])
    trained = python_jobs.results(2, lambda rank: fit(matrix(shards[rank])))
    assert [booster.save_raw("json") for booster in trained] == [model(whole)] * 2
    trained[0].save_model("model.json")
    b, c = fit(whole).predict(whole)[-2:]
    assert b != c
    for booster in (trained[0], xgb.Booster(model_file="model.json")):
        assert booster.predict(matrix(["c"])) == c
        assert booster.predict(matrix([*"cb"], [*"cba"])).tolist() == [c, b]


def test_empty_workers_need_no_columns_or_labels():
    frame, y = mixed()
    shards = [
        (np.empty((0, 0)), None),
        (frame[:9], y[:9]),
        (pd.DataFrame(), []),
        (frame[9:], y[9:]),
    ]
    models = python_jobs.results(4, lambda rank: model(xgb.DMatrix(*shards[rank])))
    assert models == [model(xgb.DMatrix(frame, y))] * 4


def test_sparse_shards_may_differ_in_width():
    x, y = numbers(gaps=False)
    x[:100, 3:] = 0
    shards = [(sp.csr_array(x[:100, :3]), y[:100]), (sp.csr_array(x[100:]), y[100:])]
    models = python_jobs.results(2, lambda rank: model(xgb.DMatrix(*shards[rank])))
    assert models == [model(xgb.DMatrix(sp.csr_array(x), y))] * 2


def test_workers_with_different_columns_are_refused():
    frame, y = mixed()
    shards = [frame, frame.rename(columns={"gappy": "gaps"})]
    for error in python_jobs.errors(2, lambda rank: fit(xgb.DMatrix(shards[rank], y))):
        assert "'gappy' as column 2" in error
        assert "'gaps' as column 2" in error


def test_an_unseen_category_is_missing_and_columns_go_by_name():
    frame, y = mixed()
    booster = fit(xgb.DMatrix(frame, y))
    unseen = frame.assign(town=pd.Categorical(["atlantis"] * len(y))).iloc[:, ::-1]
    expected = booster.predict(xgb.DMatrix(frame.assign(town=np.nan)))
    with pytest.warns(UserWarning, match="'town' has 1 new value in 600 rows"):
        np.testing.assert_array_equal(booster.predict(xgb.DMatrix(unseen)), expected)
    assert (expected != booster.predict(xgb.DMatrix(frame))).any()
    with pytest.raises(ValueError, match="'town' has numbers, but in the model it has categories"):
        booster.predict(xgb.DMatrix(frame.assign(town=frame.town.cat.codes)))


def test_continued_training_appends_categories():
    frame, y = mixed()
    late = (frame.colour == "blue").to_numpy()
    early = frame[~late].assign(colour=lambda rows: rows.colour.cat.remove_unused_categories())
    first = fit(xgb.DMatrix(early, y[~late]))
    second = xgb.train(PARAMS, xgb.DMatrix(frame.iloc[:, ::-1], y), 4, xgb_model=first)
    saved = json.loads(second.save_raw("json"))["learner"]["gradient_booster"]["model"]
    assert bytes(saved["cats"]["enc"][3]["values"]) == b"greenredblue"
    matrix = xgb.DMatrix(frame)
    with pytest.warns(UserWarning, match="'blue'"):
        expected = first.predict(matrix)
    np.testing.assert_array_equal(second.predict(matrix, iteration_range=(0, 4)), expected)


def test_raw_codes_mean_the_same_to_xgboost():
    x, y = numbers()
    types = ["c", "q", "c", "q", "q"]
    booster = fit(xgb.DMatrix(x, y, feature_types=types))
    assert '"split_type":[1' in booster.save_raw("json").decode().replace("0,", "")
    booster.save_model("model.json")
    x[:50, [0, 2]] = 70
    theirs = xgboost.Booster(model_file="model.json").predict(
        xgboost.DMatrix(x, feature_types=types)
    )
    for loaded in (booster, xgb.Booster(model_file="model.json")):
        np.testing.assert_allclose(loaded.predict(xgb.DMatrix(x)), theirs, atol=1e-4)


def test_categories_can_be_refused():
    with pytest.raises(ValueError, match="'colour' is categorical; pass enable_categorical=True"):
        xgb.DMatrix(mixed()[0], enable_categorical=False)
    names = pd.DataFrame({"id": pd.Categorical(range(70_000))})
    with pytest.raises(ValueError, match="'id' has more than 65,535"):
        fit(xgb.DMatrix(names, np.zeros(70_000)))
    assert fit(xgb.DMatrix(names[:9], np.zeros(9))).num_boosted_rounds() == 4


def test_text_that_is_all_digits_stays_text_so_that_xgboost_takes_the_same_frame():
    frame = pd.DataFrame({"zip": pd.Categorical(["10115", "9000", "75001"] * 9)})
    model = xgb.train({}, xgb.DMatrix(frame, np.arange(27) % 3), 2)
    theirs = xgboost.Booster(model_file=model.save_raw("json"))
    np.testing.assert_array_equal(theirs.inplace_predict(frame), model.inplace_predict(frame))

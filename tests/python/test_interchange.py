"""Models pass between us, XGBoost's releases and Treelite."""

import json
import os
import subprocess
import sys
from pathlib import Path

import model_kinds as kinds
import numpy as np
import pandas as pd
import pytest
import treelite
import treering
import xgboost

RELEASES = ["1.7.6", "2.1.4", "3.0.5", "3.1.2"]
SINCE_2 = {"quantile", "quantiles", "vectors"}

pytestmark = pytest.mark.filterwarnings("ignore:.*dart.*deprecated")


def assert_same(found, expected):
    assert found.keys() == set(expected)
    for name, values in found.items():
        np.testing.assert_allclose(
            values, expected[name], rtol=1e-5, atol=1e-5, err_msg=name, strict=True
        )


def learner(booster):
    return json.loads(booster.save_raw("json"))["learner"]


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_model_of_xgboost_comes_here_and_goes_back(kind):
    theirs = kinds.train(xgboost, kind)
    expected = kinds.answers(xgboost, theirs, kind)
    ours = treering.Booster(model_file=theirs.save_raw("json"))
    assert_same(kinds.answers(treering, ours, kind), expected)
    assert ours.num_boosted_rounds() == kinds.ROUNDS
    assert treering.Booster(model_file=theirs.save_raw("ubj")).save_raw() == ours.save_raw()
    for form in ("json", "ubj"):
        saved = ours.save_raw(form)
        assert treering.Booster(model_file=saved).save_raw(form) == saved
        back = xgboost.Booster(model_file=saved)
        assert_same(kinds.answers(xgboost, back, kind), expected)
        assert learner(back)["objective"] == learner(theirs)["objective"]


def test_the_pruned_kind_has_deleted_nodes():
    trees = learner(kinds.train(xgboost, "pruned"))["gradient_booster"]["model"]["trees"]
    assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)


@pytest.mark.parametrize("kind", kinds.SHARED)
def test_xgboost_and_treelite_load_our_model(kind):
    ours = kinds.train(treering, kind)
    expected = kinds.answers(treering, ours, kind)
    for name in ("model.json", "model.ubj"):
        ours.save_model(name)
        assert treering.Booster(model_file=name).save_raw("json") == ours.save_raw("json")
        theirs = xgboost.Booster(model_file=name)
        assert_same(kinds.answers(xgboost, theirs, kind), expected)
        imported = treelite.frontend.load_xgboost_model(name)
        margins = treelite.gtil.predict(imported, kinds.features()[0], pred_margin=True, nthread=1)
        np.testing.assert_allclose(margins.ravel(), expected["margins"].ravel(), atol=1e-5)
    assert learner(theirs)["objective"] == learner(kinds.train(xgboost, kind))["objective"]


def loss(booster, kind):
    name, _, score = booster.eval(kinds.matrix(xgboost, kind)).rpartition(":")
    return -float(score) if "ndcg" in name or "map" in name else float(score)


def assert_continues(saved, kind):
    """Our rounds follow theirs, leave those as they were, and lower the loss as XGBoost sees it."""
    Path("start").write_bytes(saved)
    start = treering.Booster(model_file=saved)
    params = kinds.params(kind if kind in kinds.SHARED else "squared")
    longer = treering.train(params, kinds.matrix(treering, kind), 6, xgb_model="start")
    assert longer.num_boosted_rounds() == kinds.ROUNDS + 6
    assert_same(
        kinds.answers(treering, longer[: kinds.ROUNDS], kind), kinds.answers(treering, start, kind)
    )
    before, after = (xgboost.Booster(model_file=model.save_raw()) for model in (start, longer))
    assert_same(kinds.answers(xgboost, after, kind), kinds.answers(treering, longer, kind))
    if kind == "logitraw":
        for model in (before, after):
            model.set_param("eval_metric", "error@0")
    assert loss(after, kind) < loss(before, kind)


@pytest.mark.parametrize("kind", sorted(kinds.KINDS.keys() - {"cox"}))
def test_we_continue_a_model_of_xgboost(kind):
    assert_continues(kinds.train(xgboost, kind).save_raw(), kind)


def python_with(release, *arguments):
    home = Path(sys.prefix, "xgboost-releases", release)
    assert home.is_dir(), "run scripts/install-xgboost-releases"
    environment = os.environ | {"PYTHONPATH": str(home), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], env=environment, check=True)


def run_under(release, *arguments):
    python_with(release, kinds.__file__, release, *arguments)


@pytest.fixture(scope="module", params=RELEASES)
def old_models(request, tmp_path_factory):
    """The folder of an old release's models, and their kinds."""
    release, folder = request.param, tmp_path_factory.mktemp("old")
    names = sorted(kinds.KINDS.keys() - (SINCE_2 if release < "2" else set()))
    run_under(release, "train", folder, *names)
    return folder, names


def test_we_predict_as_an_old_release_did(old_models, subtests):
    folder, names = old_models
    for kind in names:
        expected = dict(np.load(folder / f"{kind}.npz"))
        if kind == "quantiles":  # these releases leave them unsorted
            expected["values"].sort()
        for suffix in ("json", "ubj"):
            with subtests.test(kind=kind, suffix=suffix):
                ours = treering.Booster(model_file=folder / f"{kind}.{suffix}")
                assert_same(kinds.answers(treering, ours, kind), expected)
                back = xgboost.Booster(model_file=ours.save_raw(suffix))
                assert_same(kinds.answers(xgboost, back, kind), expected)


def test_we_continue_a_model_of_an_old_release(old_models):
    folder, _ = old_models
    for kind in ("logistic", "forest", "codes", "pruned", "pairwise", "poisson", "targets"):
        assert_continues((folder / f"{kind}.json").read_bytes(), kind)


@pytest.mark.parametrize("release", RELEASES[1:])
def test_an_old_release_loads_our_model(release):
    models = {kind: kinds.train(treering, kind) for kind in kinds.SHARED}
    for kind, model in models.items():
        if release < "3.1" and len(model[0].get_dump()) > 1:
            models[kind] = model.with_one_base_score()
    for kind, model in models.items():
        model.save_model(f"{kind}.json")
    run_under(release, "load", ".", *models)
    for kind, model in models.items():
        expected = dict(np.load(f"{kind}.npz"))
        if kind == "quantiles":
            expected["values"].sort()
        assert_same(kinds.answers(treering, model, kind), expected)


@pytest.mark.parametrize("release", RELEASES[:3])
def test_an_old_release_refuses_base_scores_that_it_would_misread(release, capfd):
    kinds.train(treering, "targets").save_model("targets.json")
    with pytest.raises(subprocess.CalledProcessError):
        run_under(release, "load", ".", "targets")
    assert "needs XGBoost 3.1 or later" in capfd.readouterr().err


@pytest.mark.parametrize("kind", kinds.SHARED)
def test_base_scores_move_into_the_leaves_without_changing_a_bit(kind):
    model, x = kinds.train(treering, kind), kinds.features()[0]
    np.testing.assert_array_equal(
        model.with_one_base_score().inplace_predict(x), model.inplace_predict(x)
    )


def test_equal_base_scores_are_written_so_that_every_reader_takes_them():
    params = kinds.params("targets") | {"base_score": 3}
    model = treering.train(params, kinds.matrix(treering, "targets"), kinds.ROUNDS)
    model.save_model("targets.json")
    expected = kinds.answers(treering, model, "targets")
    run_under("3.0.5", "load", ".", "targets")
    assert_same(dict(np.load("targets.npz")), expected)
    newest = xgboost.Booster(model_file="targets.json")
    assert_same(kinds.answers(xgboost, newest, "targets"), expected)
    imported = treelite.frontend.load_xgboost_model("targets.json")
    margins = treelite.gtil.predict(imported, kinds.features()[0], pred_margin=True, nthread=1)
    np.testing.assert_allclose(margins.ravel(), expected["margins"].ravel(), atol=1e-5)


def frame(towns, sizes, rows=300):
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "town": pd.Categorical(random.choice(towns, rows)),
            "age": random.integers(0, 50, rows),
            "size": pd.Categorical(random.choice(sizes, rows)),
        }
    )
    return table, table.town.astype(str).str.len() + table["size"].astype(int) % 7 + table.age / 20


@pytest.mark.parametrize("form", ["json", "ubj"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.uint32, np.int64])
def test_named_categories_come_here_and_go_back(form, dtype):
    sizes = np.array([1, 2, 5, np.iinfo(dtype).max], dtype)
    x, y = frame(["Bern", "Genève", "Zug", "Zürich"], sizes)
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(x, y, enable_categorical=True), 3)
    ours = treering.Booster(model_file=theirs.save_raw(form))
    fewer = x[x.town != "Bern"].assign(town=lambda table: table.town.cat.remove_unused_categories())
    expected = theirs.inplace_predict(fewer)
    np.testing.assert_allclose(ours.inplace_predict(fewer), expected, atol=1e-5)
    assert (ours.feature_names, ours.feature_types) == (theirs.feature_names, theirs.feature_types)
    listed = [
        [(name, values and values.to_pylist()) for name, values in found.to_arrow()]
        for found in (booster.get_categories(export_to_arrow=True) for booster in (ours, theirs))
    ]
    assert listed[0] == listed[1]
    back = xgboost.Booster(model_file=ours.save_raw(form))
    wide = fewer.assign(size=fewer["size"].astype(np.int64).astype("category"))
    np.testing.assert_allclose(back.inplace_predict(wide), expected, atol=1e-5)


def test_xgboost_3_1_scores_accented_categories_from_arrow_and_as_codes():
    towns = pd.Categorical(["Zürich", "Bern", "Genève", "Zug"] * 10)
    x = pd.DataFrame({"town": towns})
    params = {"eta": 1, "lambda": 0}
    treering.train(params, treering.DMatrix(x, towns.codes * 10), 3).save_model("model.json")
    text = """
import numpy as np, pyarrow as pa, xgboost
model = xgboost.Booster(model_file="model.json")
table = pa.table({"town": pa.array(["Zürich", "Genève", "Zug", "Bern"]).dictionary_encode()})
np.testing.assert_allclose(model.inplace_predict(table), [30, 10, 20, 0], atol=1e-4)
np.testing.assert_allclose(model.inplace_predict(np.c_[[3, 1]]), [30, 10], atol=1e-4)
"""
    python_with("3.1.2", "-c", text)


def with_names_as_in_3_3(document, towns):
    """Those releases count a pandas category's characters, but store its bytes."""
    lengths = np.cumsum([0, *map(len, towns)])
    values = np.frombuffer("".join(towns).encode(), np.int8)[: lengths[-1]]
    names = {"offsets": lengths.tolist(), "values": values.tolist()}
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][0] = names
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("version", "towns", "garbled"),
    [
        ([3, 1, 0], ["Bern", "Genf", "Zürich"], True),
        ([3, 3, 0], ["Bogotá", "Köln", "Paris"], True),
        ([3, 4, 1], ["Bogotá", "Köln", "Paris"], True),
        ([3, 3, 0], ["Bern", "Genf", "Zug"], False),
    ],
)
def test_names_that_xgboost_garbled_are_refused(version, towns, garbled):
    x, y = frame(towns, [1, 2])
    y += x.town.cat.codes * 10
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(x, y, enable_categorical=True), 3)
    file = with_names_as_in_3_3(json.loads(theirs.save_raw("json")) | {"version": version}, towns)
    if garbled:
        with pytest.raises(treering.InputError, match=r"'town'.*XGBoost 3\.1 to 3\.3"):
            treering.Booster(model_file=file)
    else:
        found = treering.Booster(model_file=file).inplace_predict(x)
        np.testing.assert_allclose(found, theirs.inplace_predict(x), atol=1e-5)


def test_xgboost_finds_the_categories_that_continued_training_appended():
    first = treering.train({}, treering.DMatrix(*frame(["m", "zzz"], [10, 30])), 2)
    more = frame(["aaaaaa", "m", "pp"], [-4, 20, 30])
    data = treering.DMatrix(*more, feature_types=first.get_categories())
    longer = treering.train({}, data, 4, xgb_model=first)
    x, _ = frame(["aaaaaa", "m", "pp", "zzz"], [-4, 10, 20, 30])
    theirs = xgboost.Booster(model_file=longer.save_raw("json"))
    np.testing.assert_allclose(theirs.inplace_predict(x), longer.inplace_predict(x), atol=1e-5)


def test_treelite_takes_named_categories_as_codes():
    x, y = frame(["Bern", "Genève", "Zug"], [3, 10, 20])
    ours = treering.train({}, treering.DMatrix(x, y), 3)
    ours.without_category_names().save_model("model.json")
    codes = x.copy()
    for name, values in ours.get_categories().to_arrow():
        if values is not None:
            codes[name] = [values.to_pylist().index(value) for value in x[name]]
    imported = treelite.frontend.load_xgboost_model("model.json")
    found = treelite.gtil.predict(imported, codes.to_numpy(np.float32), nthread=1)
    np.testing.assert_allclose(found.ravel(), ours.inplace_predict(x), atol=1e-5)


def test_a_base_score_at_the_edge_of_probabilities():
    x = kinds.features()[0]
    params = {"objective": "binary:logistic", "nthread": 1}
    theirs = xgboost.train(params, xgboost.DMatrix(x, np.zeros(len(x))), 2)
    np.testing.assert_allclose(
        treering.Booster(model_file=theirs.save_raw()).inplace_predict(x, predict_type="margin"),
        theirs.inplace_predict(x, predict_type="margin"),
        rtol=1e-5,
    )


def test_bare_words_for_numbers_are_read_and_text_is_left_alone():
    theirs = kinds.train(xgboost, "squared")
    theirs.set_attr(note='a "NaN", -Infinity \\')
    model = json.loads(theirs.save_raw("json"))
    for tree, threshold in zip(
        model["learner"]["gradient_booster"]["model"]["trees"],
        [np.inf, -np.inf, np.nan, 0.0],
        strict=True,
    ):
        tree["split_conditions"][0] = tree["loss_changes"][0] = threshold
    saved = bytearray(json.dumps(model).encode())
    ours, x = treering.Booster(model_file=saved), kinds.features()[0]
    assert ours.attr("note") == theirs.attr("note")
    for source in (saved, ours.save_raw("json")):
        expected = xgboost.Booster(model_file=source).inplace_predict(x)
        np.testing.assert_allclose(ours.inplace_predict(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"booster": "gblinear"}, "booster 'gblinear'"),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.3}, "'reg:expectileerror'"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_what_we_cannot_predict_with_is_refused_by_name(params, named):
    theirs = xgboost.train(params | {"nthread": 1}, kinds.matrix(xgboost, "squared"), 1)
    with pytest.raises(treering.InputError, match=named):
        treering.Booster(model_file=theirs.save_raw())

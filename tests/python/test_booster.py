"""The Booster's methods, beside XGBoost's on the same model."""

import copy
import io
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import model_kinds as kinds
import numpy as np
import pandas as pd
import pytest
import python_jobs
import scipy.sparse
import treering
import xgboost
from harness import BUILD
from treering import Booster, DMatrix, InputError

X = kinds.features()[0]
NAMES = ["a", 'say "b"', "c\\d", "größe", "e"]


def pair(kind):
    theirs = kinds.train(xgboost, kind)
    return Booster(model_file=theirs.save_raw()), theirs


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("kind", ["logistic", "softmax", "forest", "targets", "codes"])
@pytest.mark.parametrize("strict", [False, True])
def test_every_kind_of_prediction_has_the_values_and_shape_of_xgboost(kind, strict):
    ours, theirs = pair(kind)
    outputs = theirs.predict(kinds.matrix(xgboost, kind), output_margin=True).shape[1:]
    margins = np.random.default_rng(0).normal(size=(len(X), *outputs))
    for options in (
        {},
        {"iteration_range": (1, 3)},
        {"iteration_range": (2, 0), "output_margin": True},
        {"pred_leaf": True},
        {"pred_leaf": True, "iteration_range": (0, 1)},
        {"pred_contribs": True, "iteration_range": (0, 3)},
        {"pred_contribs": True, "approx_contribs": True},
        {"pred_interactions": True},
        {"pred_interactions": True, "approx_contribs": True},
    ):
        for base in (None, margins):
            found = [
                booster.predict(
                    library.DMatrix(X, base_margin=base), strict_shape=strict, **options
                )
                for library, booster in ((treering, ours), (xgboost, theirs))
            ]
            assert_close(*found)


def test_inplace_prediction_takes_what_xgboost_takes():
    ours, theirs = pair("softprob")
    filled = np.nan_to_num(X)
    for data, options in [
        (X, {}),
        (X[:1], {}),
        (X.astype(np.float64).tolist(), {"predict_type": "margin"}),
        (np.asfortranarray(X), {"iteration_range": (0, 2)}),
        (filled, {"missing": 0}),
        (scipy.sparse.csr_matrix(filled), {}),
        (pd.DataFrame(X), {"base_margin": filled[:, :3]}),
    ]:
        assert_close(ours.inplace_predict(data, **options), theirs.inplace_predict(data, **options))
    assert ours.inplace_predict(X[:0]).shape == (0, 3)
    narrow = DMatrix(scipy.sparse.csr_matrix(filled[:, :4]))
    padded = xgboost.DMatrix(filled * [1, 1, 1, 1, 0], missing=0)
    assert_close(
        ours.predict(narrow, pred_contribs=True), theirs.predict(padded, pred_contribs=True)
    )


def test_columns_go_by_name_unless_told_otherwise():
    ours, _ = pair("squared")
    expected = ours.inplace_predict(X)
    ours.feature_names = NAMES
    table = pd.DataFrame(X, columns=NAMES)
    assert_close(ours.inplace_predict(table[NAMES[::-1]]), expected)
    assert_close(ours.inplace_predict(X), expected)
    renamed = table.rename(columns={"a": "z"})
    assert_close(ours.inplace_predict(renamed, validate_features=False), expected)
    assert_close(ours.predict(DMatrix(X), validate_features=False), expected)
    with pytest.raises(InputError, match="'a'"):
        ours.inplace_predict(renamed)
    with pytest.raises(InputError, match="validate_features=False"):
        ours.predict(DMatrix(X))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda b: b.predict(DMatrix(X), pred_leaf=True, pred_contribs=True), "only one"),
        (lambda b: b.predict(DMatrix(X), iteration_range=(0, 5)), "from 0 to 4"),
        (lambda b: b.predict(DMatrix(X), iteration_range=(-1, 2)), "iteration_range"),
        (lambda b: b.predict(DMatrix(X), iteration_range=(3, 2)), "iteration_range"),
        (lambda b: b.predict(DMatrix(X, base_margin=X[:, 0] > 0)), "base_margin"),
        (lambda b: b.predict(DMatrix(np.hstack([X, X]))), "10"),
        (lambda b: b.inplace_predict(X[:, :4]), "shape mismatch"),
        (lambda b: b.inplace_predict(X, predict_type="leaf"), "predict_type"),
        (lambda b: b.get_score(importance_type="size"), "'size'"),
        (lambda b: b.get_dump(dump_format="xml"), "'xml'"),
        (lambda b: b.get_dump(dump_format="dot:["), "dictionary"),
        (lambda b: b.get_dump("absent.txt"), "absent.txt"),
        (lambda b: b.get_split_value_histogram("f9"), "'f9'"),
        (lambda b: b.save_raw("deprecated"), "json or ubj"),
        (lambda b: b.save_model("no/folder.json"), "does not exist"),
        (lambda b: b.load_model("absent.json"), "absent.json"),
        (lambda b: b.load_model(b""), "empty"),
        (lambda b: b.load_model(pickle.dumps(b)), "pickle"),
        (lambda b: b.load_model(b"binf\0\0\0?"), "old binary format"),
        (lambda b: b.load_model(f"[{b.get_dump(dump_format='json')[0]}]".encode()), "dump"),
        (lambda b: b.load_config("{}"), "save_config"),
        (lambda b: b.set_attr(treering_classes="red"), "JSON list"),
        (lambda b: setattr(b, "feature_names", ["a"]), "5 features"),
        (lambda b: setattr(b, "feature_names", list("aabcd")), "'a'"),
        (lambda b: setattr(b, "feature_types", ["c"] * 5), "by value"),
        (lambda b: b[2:2], "slice"),
        (lambda b: b[::-1], "slice"),
        (lambda b: Booster().inplace_predict(X), "train it or load"),
        (lambda b: Booster().save_raw(), "train it or load"),
    ],
)
def test_a_wrong_call_is_refused_and_changes_nothing(call, named, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A failed save leaves its model there.
    ours, _ = pair("softprob")
    before = ours.save_raw()
    with pytest.raises(InputError, match=named):
        call(ours)
    assert ours.save_raw() == before


def test_threads_predict_together_while_the_model_is_replaced():
    models = [pair(kind)[0] for kind in ("squared", "softprob")]
    data = DMatrix(X)
    expected = [model.predict(data, pred_contribs=True).tobytes() for model in models]
    shared = models[0].copy()
    shared.set_param("nthread", 3)

    def work(turn):
        shared.set_attr(turn=turn)
        shared.load_model(models[turn % 2].save_raw())
        return shared.predict(data, pred_contribs=True).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(40))) == set(expected)


def test_a_stream_of_batches_follows_the_options_and_the_growing_model():
    data = DMatrix(X, np.nan_to_num(X[:, 0]) > 0)
    model = treering.train({"objective": "binary:logistic"}, data, 3)
    margins = {"predict_type": "margin"}
    for _ in range(3):
        for options in ({}, margins, {"iteration_range": (0, 2)}, {"iteration_range": (1, 2)}, {}):
            fresh = Booster(model_file=model.save_raw()).inplace_predict(X, **options)
            with ThreadPoolExecutor(3) as pool:
                predict = partial(model.inplace_predict, **options)
                batches = list(pool.map(predict, np.array_split(X, len(X) // 20) * 5))
            assert np.concatenate(batches).tobytes() == fresh.tobytes() * 5
        model.update(data, model.num_boosted_rounds())


ON_A_GPU = """
import numpy as np, treering
data = treering.DMatrix(np.load("x.npy"), base_margin=np.load("x.npy")[:, :3] > 0)
cpu, gpu = (treering.Booster({"device": d}, model_file="model.json") for d in ("cpu", "cuda"))
for options in ({}, {"iteration_range": (1, 3)}, {"pred_leaf": True, "iteration_range": (2, 0)}):
    assert cpu.predict(data, **options).tobytes() == gpu.predict(data, **options).tobytes()
"""


@pytest.mark.parametrize(
    ("environment", "warnings"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, 1),
        pytest.param({"PYTHONPATH": str(BUILD / "simulated/python")}, 0, marks=pytest.mark.cuda),
    ],
    ids=["absent", "simulated"],
)
def test_a_gpu_predicts_the_same_bits_and_its_absence_is_told_once(environment, warnings):
    pair("forest")[0].save_model("model.json")
    np.save("x.npy", X)
    command = [sys.executable, "-W", "always", "-c", ON_A_GPU]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("the CPU takes over") == warnings


@pytest.mark.parametrize("kind", ["forest", "codes", "pruned"])
@pytest.mark.parametrize("naming", ["none", "names", "map"])
def test_importances_dumps_and_tables_are_those_of_xgboost(kind, naming):
    ours, theirs = pair(kind)
    types = ["int", "i", "float", "c" if kind == "codes" else "q", "q"]
    fmap = Path("features.txt") if naming == "map" else ""
    if fmap:
        fmap.write_text("".join(f"{i}\tname{i}\t{type_}\n" for i, type_ in enumerate(types)))
    for booster in (ours, theirs) if naming == "names" else ():
        booster.feature_names, booster.feature_types = NAMES, types

    for name in ("weight", "gain", "cover", "total_gain", "total_cover"):
        assert ours.get_score(fmap, name) == pytest.approx(theirs.get_score(fmap, name), rel=1e-5)
    assert list(ours.get_fscore(fmap).items()) == list(theirs.get_fscore(fmap).items())
    style = {
        "edge": {"yes_color": "green"},
        "graph_attrs": {"rankdir": "LR"},
        "leaf_node_params": {"shape": "box", "color": "red"},
    }
    for form in ("text", "json", "dot", f"dot:{style}"):
        for stats in (False, True):
            ours.dump_model("ours", fmap, stats, form)
            theirs.dump_model("theirs", fmap, stats, form)
            assert Path("ours").read_text() == Path("theirs").read_text()
    ours.dump_model(opened := io.StringIO(), fmap, stats, form)
    assert opened.getvalue() == Path("ours").read_text()
    pd.testing.assert_frame_equal(ours.trees_to_dataframe(), theirs.trees_to_dataframe())


def test_the_histogram_of_thresholds():
    ours, theirs = pair("forest")
    for bins in (None, 3):
        pd.testing.assert_frame_equal(
            ours.get_split_value_histogram("f0", bins=bins),
            theirs.get_split_value_histogram("f0", bins=bins),
        )
    with pytest.raises(InputError, match="categorical"):
        pair("codes")[0].get_split_value_histogram("f3")


def test_slices_hold_the_rounds_that_those_of_xgboost_do():
    ours, theirs = pair("forest")
    ours.set_attr(best_iteration=2, best_score=0.5, note="kept")
    for rounds in (0, np.int64(3), slice(1, 3), slice(None, None, 2), slice(2, None), ...):
        assert ours[rounds].get_dump() == theirs[rounds].get_dump()
        assert_close(ours[rounds].inplace_predict(X), theirs[rounds].inplace_predict(X))
    assert [part.get_dump() for part in ours] == [part.get_dump() for part in theirs]
    assert ours[-1].get_dump() == ours[3].get_dump()
    assert ours[::3].num_boosted_rounds() == 2
    assert ours[:2].attributes() == {"note": "kept"}
    for rounds in (4, -5, slice(0, 5)):
        with pytest.raises(IndexError):
            ours[rounds]


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        lambda booster: Booster(model_file=booster),
        lambda booster: pickle.loads(pickle.dumps(booster)),
    ],
)
def test_a_copy_has_everything_and_shares_nothing(duplicate):
    original = kinds.train(treering, "forest", 2)
    original.best_iteration, original.best_score = 1, 0.25
    saved, config = original.save_raw(), original.save_config()
    twin = duplicate(original)
    assert (twin.save_raw(), twin.save_config()) == (saved, config)
    assert (twin.best_iteration, twin.best_score) == (1, 0.25)
    twin.set_attr(best_iteration=None, best_score=None)
    assert not hasattr(twin, "best_iteration")
    twin.reset().update(kinds.matrix(treering, "forest"), 2)
    assert twin.save_raw() == kinds.train(treering, "forest", 3).save_raw()
    twin.set_param("eta", 1)
    assert (original.save_raw(), original.save_config()) == (saved, config)

    blank = Booster({"eta": 0.5})
    blank.set_attr(note="x")
    assert (duplicate(blank).attributes(), duplicate(blank).num_features()) == ({"note": "x"}, 0)


@pytest.mark.parametrize("kind", ["logistic", "forest", "quantiles", "ndcg", "poisson", "aft"])
def test_a_config_of_either_library_trains_the_same_model(kind):
    more = {"learning_rate": 0.125, "monotone_constraints": (1, 0, 0, 0, 0), "seed": 3}
    params, data = kinds.params(kind) | more, kinds.matrix(treering, kind)
    ours = treering.train(params, data, 2)
    theirs = xgboost.train(params, kinds.matrix(xgboost, kind), 2)
    for source in (ours, theirs):
        config = json.loads(source.save_config())["learner"]
        assert config["gradient_booster"]["tree_train_param"]["eta"] == "0.125"
        assert config["learner_train_param"]["objective"] == params["objective"]
        fresh = Booster({"max_depth": 1, "lambda": 9})
        fresh.load_config(source.save_config())
        for turn in range(2):
            fresh.update(data, turn)
        assert fresh.get_dump() == ours.get_dump()


def test_a_configs_defaults_are_xgboosts_and_those_that_training_uses():
    def tree_parameters(booster):
        return json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]

    # With numbers of categories on both sides of the limits on those.
    codes = np.random.default_rng(0).integers(0, [3, 4, 5, 300], (len(X), 4))
    label = kinds.features()[1] + (codes % 2).sum(axis=1)
    types = ["q"] * 5 + ["c"] * 4
    data = treering.DMatrix(np.c_[X, codes], label, feature_types=types, enable_categorical=True)
    plain = treering.train({}, data, 2)
    ours = tree_parameters(plain)
    theirs = tree_parameters(xgboost.train({}, xgboost.DMatrix(X, kinds.features()[1]), 1))
    assert ours == {name: theirs[name].replace("0.300000012", "0.3") for name in ours}
    assert treering.train(ours, data, 2).save_raw() == plain.save_raw()


def test_a_loop_of_our_own_starts_from_the_margins_of_an_empty_booster():
    x, y = np.round(X), kinds.features()[1]
    found = []
    for library in (treering, xgboost):
        data = library.DMatrix(x, y)
        booster = library.Booster({"max_depth": 2, "nthread": 1}, [data])
        for turn in range(3):
            margins = booster.predict(data, output_margin=True, training=True)
            booster.boost(data, turn, grad=margins - y, hess=np.ones_like(y))
        found.append(booster.predict(data))
    assert_close(*found)


def test_the_name_chooses_the_format_and_the_content_tells_it():
    ours, _ = pair("squared")
    for name, form in (("m.json", "json"), ("m.bin", "json"), ("m", "json"), ("m.ubj", "ubj")):
        ours.save_model(Path(name))
        assert Path(name).read_bytes() == ours.save_raw(form)
    assert Booster(model_file=Path("m.ubj").rename("misnamed.json")).save_raw() == ours.save_raw()


def test_a_save_that_fails_leaves_the_old_file():
    ours, _ = pair("squared")
    Path("model.json").write_text("older")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(treering.Error, match=r"model\.json: File too large"):
            ours.save_model("model.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("model.json", "older")]


def test_an_empty_booster_with_a_cache_gives_its_starting_margins_and_stays_empty():
    data = DMatrix(X, np.arange(len(X)))
    booster = Booster({}, [data])
    assert_close(booster.predict(data), np.full(len(X), 0.5, np.float32))
    booster.update(data, 0)
    assert booster.save_raw() == treering.train({}, data, 1).save_raw()


def test_inside_a_job_starting_margins_must_be_asked_for_together():
    def work(rank):
        data = DMatrix(X, np.arange(len(X)))
        Booster({}, [data]).predict(data)

    assert all("training=True" in text for text in python_jobs.errors(1, work))


def test_a_model_of_one_feature_takes_a_flat_array():
    column = np.arange(20.0)
    booster = treering.train({}, DMatrix(column[:, None], column), 2)
    assert_close(booster.inplace_predict(column), booster.inplace_predict(column[:, None]))


def test_a_path_in_place_of_the_parameters_is_refused():
    with pytest.raises(TypeError, match="model_file="):
        Booster("model.json")


def test_xgboosts_objects_are_told_from_ours():
    ours, theirs = pair("logistic")
    with pytest.raises(TypeError, match="DMatrix is XGBoost's"):
        ours.predict(xgboost.DMatrix(X))
    with pytest.raises(TypeError, match=r"Booster is XGBoost's.*save_raw"):
        Booster(model_file=theirs)


def test_prediction_ignores_other_columns_but_needs_the_models():
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).fillna(0)
    booster = treering.train({}, DMatrix(frame, frame.a + frame.b), 3)
    expected = booster.inplace_predict(frame)
    wider = frame.assign(c=1.0, d=2.0)[["b", "c", "a", "d"]]
    sparse = DMatrix(scipy.sparse.csr_matrix(wider.to_numpy()), feature_names=list(wider))
    np.testing.assert_array_equal(booster.predict(DMatrix(wider)), expected)
    np.testing.assert_array_equal(
        booster.predict(sparse), booster.predict(DMatrix(frame, missing=0))
    )
    np.testing.assert_array_equal(booster.inplace_predict(wider.assign(e=object())), expected)
    with pytest.raises(InputError, match="lacks 'a'"):
        booster.inplace_predict(wider.drop(columns="a"))
    numbered = treering.train({}, DMatrix(pd.DataFrame(X[:, 1:3]), frame.a), 1)
    with pytest.raises(InputError, match="has '2', unknown"):
        numbered.inplace_predict(pd.DataFrame(X[:, :3]))

"""`train` and its steps, in one process."""

import json

import numpy as np
import pandas as pd
import pytest
import treering
import xgboost
from harness import ROOT
from treering import _core


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
    table["town"] = pd.Categorical(rng.choice(list("uvwxyz"), 500))
    return treering.DMatrix(table, np.sin(3 * table.a) + table.b * table.c, enable_categorical=True)


def squared(margins, rows):
    return margins - rows.get_label(), np.ones(len(margins))


class Setting(treering.callback.TrainingCallback):
    def __init__(self, epoch, params):
        self.epoch, self.params = epoch, params

    def before_iteration(self, model, epoch, evals_log):
        if epoch == self.epoch:
            model.set_param(self.params)
        return False


def test_the_page_of_parameters_is_the_codes_table():
    assert (ROOT / "docs/parameters.md").read_text() == _core.document_parameters(), (
        "run `make format`"
    )


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_the_table_has_all_of_xgboosts_parameters():
    def names(config):
        for key, value in config.items():
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict):
                    yield from (part if key.endswith("_param") else names(part))

    data = xgboost.DMatrix(np.eye(4), [0, 1, 0, 1])
    known = {*xgboost.XGBRegressor().get_xgb_params(), *xgboost.get_config()}
    for params in [
        {"objective": o}
        for o in ("rank:ndcg", "survival:aft", "reg:tweedie", "reg:pseudohubererror")
    ] + [{"booster": "gblinear"}, {"tree_method": "exact"}]:
        known |= set(names(json.loads(xgboost.train(params, data, 0).save_config())))
    page = _core.document_parameters()
    state = {"num_trees", "num_feature", "updater_seq", "rng_state"}
    assert len(known) > 50
    assert {name for name in known - state if f"`{name}`" not in page} == set()


def test_steps_give_the_bytes_of_train(rows):
    params = {"subsample": 0.6, "base_score": 0.25}
    stepped, boosted = treering.Booster(params, [rows]), treering.Booster(params, [rows])
    for i in range(4):
        stepped.update(rows, i)
        margins = boosted.predict(rows, output_margin=True) if i else np.full(500, 0.25, np.float32)
        boosted.boost(rows, i, *squared(margins, rows))
    expected = treering.train(params, rows, 4).save_raw("json")
    assert stepped.save_raw("json") == boosted.save_raw("json") == expected
    assert treering.train(params, rows, 4, obj=squared).save_raw("json") == expected


def test_a_step_sees_new_labels_and_parameters(rows):
    model = treering.Booster({}, [rows])
    model.update(rows, 0)
    for change in (
        lambda: rows.set_label(-rows.get_label()),
        lambda: model.set_param("max_bin", 4),
        lambda: model.set_param("eta", 1),
    ):
        change()
        expected = treering.train({}, rows, 1, xgb_model=model)
        model.update(rows, 1)
        assert model.save_raw("json") == expected.save_raw("json")


@pytest.mark.parametrize(
    "change",
    [
        {"eta": 0.05},
        {"max_depth": 9, "subsample": 0.5},
        {"num_parallel_tree": 2},
        {"monotone_constraints": {"a": 1}},
    ],
    ids=str,
)
def test_a_callback_may_change_parameters(rows, change):
    first = treering.train({"max_depth": 2}, rows, 2)
    changed = treering.train({"max_depth": 2}, rows, 5, callbacks=[Setting(2, change)])
    assert changed.save_raw("json") == treering.train(change, rows, 3, xgb_model=first).save_raw(
        "json"
    )
    assert first.num_boosted_rounds() == 2


def test_constraints_hold_and_go_by_name(rows):
    params = {
        "monotone_constraints": {"a": -1},
        "interaction_constraints": [["a", "town"], ["b", "c"]],
    }
    model = treering.train(params, rows, 20)
    by_index = {"monotone_constraints": "(-1,)", "interaction_constraints": "[[0, 3], [1, 2]]"}
    assert model.save_raw("json") == treering.train(by_index, rows, 20).save_raw("json")
    used = {
        frozenset(names.dropna()) - {"Leaf"}
        for _, names in model.trees_to_dataframe().groupby("Tree").Feature
    }
    assert all(names <= {"a", "town"} or names <= {"b", "c"} for names in used)
    grid = pd.DataFrame(
        {"a": np.linspace(-3, 3, 99), "b": 0.0, "c": 0.0, "town": pd.Categorical(["u"] * 99)}
    )
    steps = np.diff(model.inplace_predict(grid))
    assert steps.max() <= 0 > steps.min()


def test_evals_keep_their_order_and_are_printed(rows, capsys):
    history = {}
    evals = [(rows.slice(range(50)), "few"), (rows, "all")]
    treering.train(
        [("eval_metric", "mae"), ("eval_metric", "rmse")], rows, 2, evals, evals_result=history
    )
    assert [(name, list(scores)) for name, scores in history.items()] == [
        ("few", ["mae", "rmse"]),
        ("all", ["mae", "rmse"]),
    ]
    assert (
        capsys.readouterr()
        .out.splitlines()[1]
        .startswith(f"[1]\tfew-mae:{history['few']['mae'][1]:.5f}\t")
    )


@pytest.mark.parametrize(
    ("params", "options", "named"),
    [
        ({"max_dept": 3}, {}, "did you mean max_depth"),
        ({"n_estimators": 3}, {}, "pass num_boost_round to train"),
        ({"early_stopping_rounds": 3}, {}, "pass early_stopping_rounds to train"),
        ({"booster": "dart"}, {}, "booster=dart is not supported"),
        ({"rate_drop": 0.1}, {}, "rate_drop is not supported"),
        ({"objective": "survival:cox"}, {}, "survival:cox is not supported"),
        ({"objective": "reg:gamma"}, {}, "above 0 for reg:gamma"),
        ({"objective": "reg:quantileerror"}, {}, "needs quantile_alpha"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1]}, {}, "ascending"),
        ({"objective": "rank:pairwise", "disable_default_eval_metric": 1}, {}, "needs queries"),
        ({"objective": "count:poisson", "base_score": 0}, {}, "above 0"),
        ({"base_score": [1, 2]}, {}, "has 2 values"),
        ({"eval_metric": "ndcg@x"}, {}, "whole number"),
        ({"eval_metric": "auc"}, {}, "from 0 to 1 for auc"),
        ({"monotone_constraints": {"town": 1}}, {}, "no order"),
        ({"monotone_constraints": {"age": 1}}, {}, "'age'"),
        ({"monotone_constraints": (1, 2)}, {}, "-1, 0 or 1"),
        ({"monotone_constraints": (1,) * 5}, {}, "has 5 values"),
        ({"interaction_constraints": [[0, 4]]}, {}, "4 features"),
        ({"interaction_constraints": "[" * 100_000}, {}, "lists of features"),
        ({}, {"obj": lambda m, _: (m[1:], m[1:])}, "one for each row"),
        ({}, {"obj": lambda m, _: (m * np.nan, m)}, "return finite numbers"),
        ({}, {"callbacks": [Setting(1, {"max_bin": 9})]}, "cannot change"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_by_name(rows, params, options, named):
    with pytest.raises(ValueError, match=named):
        treering.train(params, rows, 2, [(rows, "all")], **options)


def test_a_model_that_does_not_fit_is_not_trained_on(rows):
    model = treering.train({"base_score": 0.5}, rows, 1)
    rows.set_label(rows.get_label() > 0)
    with pytest.raises(ValueError, match="reads its base score differently"):
        treering.train({"objective": "binary:logistic"}, rows, 1, xgb_model=model)
    with pytest.raises(ValueError, match="1 output"):
        treering.train({"objective": "multi:softprob"}, rows, 1, xgb_model=model)


def test_metrics_ask_nothing_of_labels_unless_they_are_computed(rows):
    rows.set_group([250, 250])
    assert treering.train({"objective": "rank:pairwise"}, rows, 1).num_boosted_rounds() == 1


def test_a_set_without_labels_is_not_scored_against_zeros():
    fit, bare = treering.DMatrix(np.eye(3), [1, 2, 3]), treering.DMatrix(np.eye(3))
    with pytest.raises(ValueError, match="label"):
        treering.train({}, fit, 1, [(bare, "bare")], obj=squared)


@pytest.mark.parametrize("params", [{"num_class": 0}, {"num_class": 9001}])
def test_eval_refuses_labels_beyond_the_models_classes(params):
    model = treering.train(
        {"objective": "multi:softprob"}, treering.DMatrix(np.eye(3), [0, 1, 2]), 1
    )
    model.set_param(params)
    with pytest.raises(ValueError, match=r"from 0 to 2|but the model has 3"):
        model.eval(treering.DMatrix(np.eye(3), [0, 1, 9000]))


def test_a_change_to_the_rows_during_training_is_not_lost_in_silence(rows):
    class Reweigh(treering.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            rows.set_weight(np.full(500, 2))

    with pytest.raises(ValueError, match="changed during training"):
        treering.train({}, rows, 2, callbacks=[Reweigh()])


def test_a_users_exception_comes_out_as_it_is(rows):
    def broken(predictions, rows):
        raise KeyError("mine")

    for options in ({"obj": broken}, {"custom_metric": broken, "evals": [(rows, "t")]}):
        with pytest.raises(KeyError, match="mine"):
            treering.train({}, rows, 1, **options)

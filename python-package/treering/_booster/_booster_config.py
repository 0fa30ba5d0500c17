"""A Booster's parameters in the JSON layout of XGBoost's `save_config`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _core
from .._core import InputError
from ._parameters import OWN_NAMES, TABLE, Texts

_DEFAULTS = {row.names[0]: row.config_default for row in TABLE if row.config_group}
# The parameters that have no place in XGBoost's layout.
_OTHERS = "other_param"
_XGBOOST_VERSION = [3, 1, 0]


def _defaults_of(heading: str) -> dict[str, str]:
    return {row.names[0]: row.config_default for row in TABLE if row.config_group == heading}


def to_config(model: _core.Model, pairs: Texts) -> str:
    """Returns the JSON text. A value that is not given comes from the model, or is the default."""
    given = {OWN_NAMES.get(name, name): text for name, text in pairs if name != "eval_metric"}
    placed = {"objective"}

    def group(defaults: Mapping[str, str]) -> dict[str, str]:
        placed.update(defaults)
        values = {name: given.get(name, usual) for name, usual in defaults.items()}
        return {alias: values[name] for alias, name in OWN_NAMES.items() if name in values}

    name = given.get("objective", model.objective)
    objective: dict[str, Any] = {"name": name}
    classes = str(model.outputs) if model.outputs_are_classes else given.get("num_class", "0")
    heading, settings = model.objective_group
    if name.startswith("multi:"):
        objective["softmax_multiclass_param"] = {"num_class": classes}
    elif heading and name == model.objective:
        objective[heading] = group(settings)
    scores = ",".join(str(np.float32(score)) for score in model.base_score)
    learner = {
        "generic_param": group(_defaults_of("generic_param")),
        "gradient_booster": {
            "name": "gbtree",
            "gbtree_model_param": group({"num_parallel_tree": str(model.parallel_trees)})
            | {"num_trees": str(model.trees)},
            "gbtree_train_param": group(_defaults_of("gbtree_train_param")),
            "tree_train_param": group(_defaults_of("tree_train_param")),
        },
        "learner_model_param": {
            "base_score": f"[{scores}]" if scores else given.get("base_score", "[0.5]"),
            "boost_from_average": "0" if "base_score" in given else "1",
            "num_class": classes,
            "num_feature": str(model.features),
            "num_target": str(1 if model.outputs_are_classes else max(model.outputs, 1)),
        },
        "learner_train_param": group(_defaults_of("learner_train_param")) | {"objective": name},
        "metrics": [{"name": text} for key, text in pairs if key == "eval_metric"],
        "objective": objective,
        _OTHERS: {name: value for name, value in given.items() if name not in placed},
    }
    return json.dumps({"learner": learner, "version": _XGBOOST_VERSION}, sort_keys=True)


def _is_default(name: str, value: str) -> bool:
    usual = _DEFAULTS[name]
    # XGBoost writes a fraction with the nine digits of the nearest float32.
    return value == usual or ("." in usual and value == f"{np.float32(usual):.9g}")


def _settings(learner: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    booster = learner["gradient_booster"]
    groups = [learner["generic_param"], learner["learner_train_param"], *booster.values()]
    for group in groups:
        if isinstance(group, dict):
            known = ((name, value) for name, value in group.items() if name in _DEFAULTS)
            yield from ((name, value) for name, value in known if not _is_default(name, value))
    for heading, group in learner["objective"].items():
        if heading == "name":
            yield "objective", group
        elif isinstance(group, dict):
            usual = _DEFAULTS | _core.objective_defaults(learner["objective"]["name"])
            yield from ((name, value) for name, value in group.items() if usual.get(name) != value)
    shape = learner["learner_model_param"]
    if shape["num_class"] != "0":
        yield "num_class", shape["num_class"]
    if shape.get("boost_from_average") == "0":
        yield "base_score", shape["base_score"]
    if metrics := [metric["name"] for metric in learner["metrics"]]:
        yield "eval_metric", metrics
    yield from learner.get(_OTHERS, {}).items()


def from_config(config: str) -> dict[str, Any]:
    """Returns the parameters that differ from their defaults. The text may be XGBoost's."""
    try:
        return dict(_settings(json.loads(config)["learner"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"this is not what save_config gives: {error!r}") from error

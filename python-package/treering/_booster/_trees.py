"""A Booster's trees as dumps and tables."""

import ast
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _core
from .._core import InputError
from .._data._info import FEATURE_TYPES
from .._data._local_path import path_bytes

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "Tree": "Int64",
    "Target": "Int64",
    "Node": "Int64",
    "ID": "string",
    "Feature": "string",
    "Split": "Float64",
    "Yes": "string",
    "No": "string",
    "Missing": "string",
    "Gain": "Float64",
    "Cover": "Float64",
    "Category": "object",
}


class Features(NamedTuple):
    """The features' names and types, for dumps. Either list may be empty."""

    names: list[str]
    types: list[str]

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"f{index}"

    def index_of(self, name: str) -> int | None:
        """The inverse of `name`, without a list of what may be millions of features."""
        if self.names:
            return self.names.index(name) if name in self.names else None
        return int(name[1:]) if re.fullmatch(r"f(0|[1-9][0-9]{0,9})", name) else None

    def type(self, index: int) -> str:
        return self.types[index] if self.types else "q"


def features_of(model: _core.Model, fmap: str | os.PathLike[str]) -> Features:
    """Returns the model's features, or those in `fmap`, whose lines are `index name type`."""
    if not model.outputs:
        raise InputError("the model is empty; train it or load one first")
    if not os.fspath(fmap):
        return Features(model.feature_names, model.feature_types)
    try:
        lines = _core.read_file(path_bytes(fmap)).decode("utf-8-sig").splitlines()
    except (InputError, UnicodeError) as error:
        raise InputError(f"cannot read the feature map {fmap}: {error}") from error
    features = Features([], [])
    for number, line in enumerate(lines, 1):
        if not (words := line.split()):
            continue
        if len(words) < 3 or words[0] != str(len(features.names)) or words[-1] not in FEATURE_TYPES:
            raise InputError(
                f"line {number} of {fmap} should hold the index {len(features.names)}, a name, "
                f"and one of the types {', '.join(FEATURE_TYPES)}"
            )
        features.names.append(" ".join(words[1:-1]))
        features.types.append(words[-1])
    if len(features.names) != model.features:
        raise InputError(
            f"{fmap} lists {len(features.names)} features, but the model has {model.features}"
        )
    return features


def _dot_style(text: str) -> _core.DotStyle:
    def quoted(value: object) -> str:
        return str(value).replace('"', '\\"')

    def pairs(group: Mapping[str, object]) -> list[str]:
        return [f'{name}="{quoted(value)}"' for name, value in sorted(group.items())]

    style = _core.DotStyle()
    try:
        groups = ast.literal_eval(text or "{}")
        edge = groups.pop("edge", {})
        style.yes_color = quoted(edge.get("yes_color", style.yes_color))
        style.no_color = quoted(edge.get("no_color", style.no_color))
        style.graph_lines = "".join(
            f"    graph [ {pair} ]\n" for pair in pairs(groups.pop("graph_attrs", {}))
        )
        style.split_attributes, style.leaf_attributes = (
            "".join(f"{pair} " for pair in pairs(groups.pop(name, {})))
            for name in ("condition_node_params", "leaf_node_params")
        )
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise InputError("what follows 'dot:' must be a dictionary of dictionaries") from error
    if groups:
        raise InputError(
            f"'dot:' does not know {', '.join(map(str, groups))}; use edge, graph_attrs, "
            "condition_node_params or leaf_node_params"
        )
    return style


def dumps(model: _core.Model, features: Features, with_stats: bool, dump_format: str) -> list[str]:
    """One text for each tree."""
    name, _, style = dump_format.partition(":")
    if name not in ("text", "json", "dot"):
        raise InputError(f"dump_format is {name!r}; use text, json or dot")
    return model.dump(_core.DumpFormat[name.upper()], with_stats, *features, _dot_style(style))


def _split_fields(tree: dict[str, Any], node: int, features: Features) -> dict[str, Any]:
    left, right = tree["left_children"][node], tree["right_children"][node]
    missing, present = (left, right) if tree["default_left"][node] else (right, left)
    feature, threshold = tree["split_indices"][node], tree["split_conditions"][node]
    fields = {
        "Feature": features.name(feature),
        "Gain": tree["loss_changes"][node],
        "Missing": missing,
    }
    if tree["split_type"][node]:
        return fields | {"Yes": right, "No": left}
    if features.type(feature) == "i":
        return fields | {"Yes": present, "No": missing}
    whole = features.type(feature) == "int"
    split = float(math.ceil(threshold)) if whole else threshold
    return fields | {"Yes": left, "No": right, "Split": split}


def nodes(model: _core.Model, features: Features) -> Iterator[dict[str, Any]]:
    """The nodes by tree and id, each with the columns that apply to it."""
    forest = json.loads(model.to_bytes(binary=False))["learner"]["gradient_booster"]["model"]
    for index, (tree, target) in enumerate(zip(forest["trees"], forest["tree_info"], strict=True)):
        places = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
        listed = {
            node: tree["categories"][start : start + size]
            for node, start, size in zip(*places, strict=True)
        }
        for node in sorted({0, *tree["left_children"], *tree["right_children"]} - {-1}):
            if tree["left_children"][node] == -1:
                fields = {"Feature": "Leaf", "Gain": tree["split_conditions"][node]}
            else:
                fields = _split_fields(tree, node, features)
                fields |= {way: f"{index}-{fields[way]}" for way in ("Yes", "No", "Missing")}
            yield fields | {
                "Tree": index,
                "Target": target,
                "Node": node,
                "ID": f"{index}-{node}",
                "Cover": tree["sum_hessian"][node],
                "Category": listed.get(node),
            }


def node_frame(model: _core.Model, features: Features) -> "pd.DataFrame":
    """A row for each node."""
    import pandas as pd

    return pd.DataFrame(list(nodes(model, features)), columns=list(_COLUMNS)).astype(_COLUMNS)


def thresholds(model: _core.Model, features: Features, feature: str) -> list[float]:
    """Returns the thresholds of all splits on one feature."""
    index = features.index_of(feature)
    if index is None or index >= model.features:
        raise InputError(f"the model has no feature named {feature!r}")
    if features.type(index) == "c":
        raise InputError(f"{feature!r} is categorical, so its splits have no values")
    splits = (node for node in nodes(model, features) if "Split" in node)
    return [split["Split"] for split in splits if split["Feature"] == feature]

"""Reads files of every format, with XGBoost's `path?name=value` options."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import numpy as np

from .. import _core, _membership, collective
from ._inputs import Input
from ._local_path import is_url, path_bytes, path_or_url

_T = TypeVar("_T")

# The option that each keyword of `DMatrix` corresponds to.
_COLUMNS = {
    "label": "label_column",
    "weight": "weight_column",
    "group": "group_column",
    "qid": "group_column",
    "base_margin": "base_margin_column",
}
_TEXT_OPTIONS = (
    "delimiter",
    "quote",
    "decimal",
    "thousands",
    "missing",
    "encoding",
    "skip_lines",
    "header_lines",
)
_OPTIONS = (
    *("format", "header", "indexing_mode", "ignore", "categorical"),
    *_TEXT_OPTIONS,
    *dict.fromkeys(_COLUMNS.values()),
)
_FORMATS = {name: _core.Format[name] for name in ("csv", "tsv", "libsvm", "parquet", "arrow")}
_BOOLEANS = {"0": False, "1": True, "false": False, "true": True}


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False  # the reader will report the error


def _split_uri(uri: str) -> tuple[str, dict[str, str]]:
    """Splits a path from its options. A `?` is a glob wildcard unless key=value follows it."""
    if "\0" in uri:
        raise _core.InputError(f"the path {uri!r} has a null character in it")
    if _exists(uri):
        return uri, {}
    path, mark, query = uri.rpartition("?")
    if not mark or "=" not in query or "/" in query.partition("=")[0]:
        uncached = uri.rpartition("#")[0]
        return uncached if uncached and _exists(uncached) else uri, {}
    given = {}
    for setting in filter(None, query.partition("#")[0].split("&")):
        name, equals, value = setting.partition("=")
        if name not in _OPTIONS or not equals:
            raise _core.InputError(
                f"{setting!r} in {uri!r} is no option; write name=value with one of "
                + ", ".join(_OPTIONS)
            )
        given[name] = unquote(value)
    return path, given


def _chosen(given: dict[str, str], name: str, choices: dict[str, _T]) -> _T:
    if given[name].lower() not in choices:
        raise _core.InputError(
            f"{name} is {given[name]!r}, but must be one of {', '.join(choices)}"
        )
    return choices[given[name].lower()]


def _to_options(given: dict[str, str]) -> _core.DataOptions:
    options = _core.DataOptions()
    if "format" in given:
        options.format = _chosen(given, "format", _FORMATS)
        # Only an explicit format=libsvm proves that a line's first a:b is XGBoost's label:weight.
        options.weighted_labels = options.format == _core.Format.libsvm
    if "header" in given:
        options.header = _chosen(given, "header", _BOOLEANS)
    if "indexing_mode" in given:
        options.first_index = _chosen(given, "indexing_mode", {"0": 0, "1": 1})
    for name in _TEXT_OPTIONS:
        if name in given:
            options.set(name.replace("_", "-"), given[name])
    # XGBoost writes -1 for no column.
    columns = {name: column for name, column in given.items() if column != "-1"}
    if given.get("label_column") == "-1":
        options.want_no_label()
    for role in ("label", "weight", "group", "base_margin"):
        if _COLUMNS[role] in columns:
            setattr(options, role, columns[_COLUMNS[role]])
    for name in ("ignore", "categorical"):
        setattr(options, name, [column for column in given.get(name, "").split(",") if column])
    return options


def _as_list(names: Iterable[str]) -> str:
    return ",".join('"' + name.replace('"', '""') + '"' for name in names)


def _shared_columns(columns: dict[str, str]) -> dict[str, str]:
    """Takes the numeric columns out of `columns`, if the reader could not give each its role.

    That is so if one column has two roles, or if there is a label besides the bounds.
    """
    numeric = {role: name for role, name in columns.items() if role not in ("qid", "group")}
    has_both = {"label", "label_lower_bound"} <= numeric.keys()
    if not has_both and len(set(numeric.values())) == len(numeric):
        return {}
    for role in numeric:
        del columns[role]
    columns["label"] = _as_list(dict.fromkeys(numeric.values()))
    return numeric


def _input_of(table: _core.Table, doubts: _core.FileDoubts, shared: dict[str, str]) -> Input:
    """`shared` are the columns that were read as labels, by their roles."""
    if not shared:
        return Input(table, doubts=doubts)
    names = list(dict.fromkeys(shared.values()))
    values = np.array(table.labels).reshape(len(names), table.rows)
    table.labels, table.targets = np.empty(0, np.float32), 1
    info = {role: values[names.index(name)] for role, name in shared.items()}
    return Input(table, info=info, doubts=doubts)


def _bounds_as_label(columns: dict[str, str]) -> bool:
    roles = ("label_lower_bound", "label_upper_bound")
    bounds = [columns.pop(role) for role in roles if role in columns]
    if len(bounds) == 1:
        raise _core.InputError("name the columns of both label_lower_bound and label_upper_bound")
    if bounds:
        columns["label"] = _as_list(bounds)
    return bool(bounds)


def from_path(uri: str, columns: dict[str, str], missing: float, split: bool) -> Input:
    """Reads the files. With `split`, the call is collective and returns this worker's shard.

    `columns` names the columns that are not features, by their keywords in `DMatrix`.
    """
    if is_url(uri):
        _core.check_no_secret(path_bytes(uri))
    start, mark, rest = uri.partition("?")
    path, given = _split_uri(path_or_url(start) + mark + rest)
    shared = _shared_columns(columns)
    interval = _bounds_as_label(columns)
    for keyword, column in columns.items():
        if given.setdefault(_COLUMNS[keyword], column) != column:
            raise _core.InputError(f"{keyword}={column!r}, but {_COLUMNS[keyword]} is given too")
    options = _to_options(given)
    if not math.isnan(missing):
        options.missing = missing
    first_index_is_given = "indexing_mode" in given
    is_local = not split and _membership.bystander()
    table, doubts, read_shard = _core.read_table(
        _core.Communicator() if is_local else collective._communicator(),
        os.fsencode(path),
        options,
        interval,
        first_index_is_given,
        split,
    )
    result = _input_of(table, doubts, shared)
    if read_shard is not None:
        result.read_shard = lambda rank, size: _input_of(read_shard(rank, size), doubts, shared)
    return result

"""Converts parameters from Python's values to the text that the native code reads."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from ..config import get_config

Parameters: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]
Texts: TypeAlias = list[tuple[str, str]]

TABLE = _core.parameters()
"""The one table of parameters, from src/learn/params/parameter_table.cc."""
OWN_NAMES = {name: row.names[0] for row in TABLE for name in row.names}
"""Each parameter's own name, by any of its names."""
HELD_BY_MODEL = frozenset(name for row in TABLE if row.is_held_by_model for name in row.names)


def _given(params: Parameters) -> Iterator[tuple[str, Any]]:
    pairs = params.items() if isinstance(params, Mapping) else params
    return ((name, value) for name, value in pairs if value is not None)


def merged(*sources: Parameters) -> dict[str, Any]:
    """Returns one dictionary, in which later values replace earlier ones, but metrics add up."""
    result: dict[str, Any] = {}
    for name, value in chain.from_iterable(map(_given, sources)):
        earlier = result.pop(name, [])  # the last of two aliases must count
        result[name] = _metrics(earlier) + _metrics(value) if name == "eval_metric" else value
    return result


def _metrics(value: Any) -> list[str]:
    names = [value] if isinstance(value, str) or callable(value) else list(value)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("eval_metric takes names; pass a function as custom_metric")
    return names


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


def _text_of(value: Any) -> str:
    plain = _plain(value)
    return json.dumps(plain) if isinstance(plain, list | dict) else str(plain)


def as_text(params: Parameters) -> Texts:
    """Converts all values but None to text. Each metric gets a pair of its own."""
    return [
        (str(name), text)
        for name, value in _given(params)
        for text in (_metrics(value) if name == "eval_metric" else [_text_of(value)])
    ]


def defaults(max_bin: int | None = None) -> Texts:
    """Returns this thread's settings and a matrix's `max_bin`, which parameters may override."""
    config = get_config()
    pairs = [(name, str(config[name])) for name in ("verbosity", "nthread")]
    return pairs if max_bin is None else [*pairs, ("max_bin", str(max_bin))]

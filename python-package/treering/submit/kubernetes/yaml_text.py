"""Writes manifests as YAML, which the standard library cannot."""

import json
import re
from collections.abc import Iterator
from typing import Any

_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


def _escape(character: str) -> str:
    if character in '"\\\n\t':
        return json.dumps(character)[1:-1]
    return character if character.isprintable() else f"\\U{ord(character):08x}"


def _scalar(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z/][-A-Za-z0-9_./]*", value) and value.lower() not in _NOT_TEXT:
        return value
    return '"' + "".join(map(_escape, value)) + '"'


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _lines(value: Any) -> Iterator[str]:
    if not _is_nested(value):
        yield _scalar(value)
    elif isinstance(value, list):
        for item in value:
            for number, line in enumerate(_lines(item)):
                yield ("  " if number else "- ") + line
    else:
        for key, item in value.items():
            if _is_nested(item):
                yield f"{_scalar(key)}:"
                yield from ("  " + line for line in _lines(item))
            else:
                yield f"{_scalar(key)}: {_scalar(item)}"


def to_yaml(documents: list[dict[str, Any]]) -> str:
    return "---\n".join("\n".join(_lines(document)) + "\n" for document in documents)

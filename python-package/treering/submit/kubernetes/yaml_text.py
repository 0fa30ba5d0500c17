"""Writes manifests with PyYAML, in such a way that Kubernetes reads every string as a string."""

import re
import sys

import yaml

from .manifests import Object


class _Dumper(yaml.SafeDumper):
    """A subclass, so that adding a representer does not change PyYAML's own SafeDumper."""


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """PyYAML leaves `y`, `1e3` and `0o7` unquoted, but kubectl reads a boolean and two numbers."""
    is_word = re.fullmatch(r"[A-Za-z/][-A-Za-z0-9_./]+", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_word else '"')


_Dumper.add_representer(str, _represent_text)


def to_yaml(objects: list[Object]) -> str:
    return yaml.dump_all(
        objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )

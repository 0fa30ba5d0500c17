"""Resolves the paths that users give."""

import os
import re

from .. import _core


def path_bytes(path: str | os.PathLike[str]) -> bytes:
    """Encodes a path for the native readers and writers, which check URLs themselves."""
    # `pathlib` would drop one of a URL's slashes.
    name = os.path.expanduser(os.fsencode(path))  # noqa: PTH111
    if b"\0" in name:
        raise _core.InputError("a file's name cannot hold a null character")
    return name


def local_path(path: str | os.PathLike[str]) -> str:
    """Expands `~` and a file:// URL, and refuses any other URL."""
    return os.fsdecode(_core.local_path(path_bytes(path)))


def path_or_url(path: str | os.PathLike[str]) -> str:
    """As `local_path`, but the URL of an object is returned as it is."""
    return os.fsdecode(_core.path_or_url(path_bytes(path)))


def is_url(path: str) -> bool:
    """Whether it starts with a scheme, such as s3://."""
    return re.match(r"[A-Za-z]\w*://", path) is not None

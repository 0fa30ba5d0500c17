"""Resolves the paths that users give."""

import os

from .. import _core


def path_bytes(path: str | os.PathLike[str]) -> bytes:
    """Encodes a path for the native readers and writers, which reject URLs themselves."""
    # `pathlib` would drop one of a URL's slashes.
    name = os.path.expanduser(os.fsencode(path))  # noqa: PTH111
    if b"\0" in name:
        raise _core.InputError("a file's name cannot hold a null character")
    return name


def local_path(path: str | os.PathLike[str]) -> str:
    """Expands `~` and a file:// URL, and refuses any other URL."""
    return os.fsdecode(_core.local_path(path_bytes(path)))

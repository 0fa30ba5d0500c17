"""Chooses the reader for a path: Parquet or text."""

import os
from pathlib import Path

from .. import _core
from ._files import read_table
from ._inputs import Input
from ._local_path import local_path


def _files_of(path: str) -> list[Path]:
    try:
        return [Path(os.fsdecode(name)) for name in _core.file_names(os.fsencode(path))]
    except _core.InputError:
        return []  # options may follow the path; if not, the text reader reports the error


def _is_parquet(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            start = stream.read(5)
    except OSError:
        return False  # the text reader will report the error
    # A text file may start with these letters, but not with a control character after them.
    return start[:4] == b"PAR1" and start[4:] not in b"\t\n\r" and start[4:] < b" "


def from_path(path: str, columns: dict[str, str], missing: float, split: bool) -> Input:
    """Reads the files. `columns` names the non-features, by their keywords in `set_info`."""
    start, mark, rest = path.partition("?")
    path = local_path(start) + mark + rest
    bare = path.removesuffix("?format=parquet")
    files = [] if "\0" in path else _files_of(bare)
    if files and (bare != path or _is_parquet(files[0])):
        from ._parquet import read_parquet

        source = read_parquet(bare, files, columns, missing, split)
        source.table.set_path(os.fsencode(bare))
        return source
    return read_table(path, split, missing, **columns)

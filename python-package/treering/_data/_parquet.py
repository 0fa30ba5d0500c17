"""Reads Parquet files. In a job, each worker reads only its own shard."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core, collective
from ._batches import Batches
from ._frames import pandas_notes
from ._inputs import Input

_FOOTER_BYTES = 1 << 16


@dataclass
class _RowGroup:
    fragment: Any
    begin: int  # counted over the rows of all files
    end: int


def _is_text(dtype: Any) -> bool:
    import pyarrow as pa

    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


class _Files:
    def __init__(self, path: str, files: list[Path]) -> None:
        import pyarrow as pa
        from pyarrow import dataset

        self.path = path
        # Folders named like key=value are columns.
        folders = (
            {"partitioning": "hive", "partition_base_dir": path} if Path(path).is_dir() else {}
        )
        found = dataset.dataset([str(file) for file in files], format="parquet", **folders)
        fragments = list(found.get_fragments())
        for fragment in fragments:
            if odd := set(fragment.physical_schema.names) ^ set(fragments[0].physical_schema.names):
                raise _core.InputError(
                    f"only one of {fragments[0].path} and {fragment.path} has the column "
                    f"{min(odd)!r}; give all files the same columns"
                )
        schemas = [found.schema, *(fragment.physical_schema for fragment in fragments)]
        self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        self.index, self.categorical = pandas_notes(found.schema)
        self.groups: list[_RowGroup] = []
        self.rows = 0
        for fragment in fragments:
            for part in fragment.split_by_row_group():
                rows = sum(group.num_rows for group in part.row_groups)
                self.groups.append(_RowGroup(part, self.rows, self.rows + rows))
                self.rows += rows

    def read(self, begin: int, end: int, columns: list[str]) -> Iterator[Any]:
        for group in self.groups:
            first, last = max(begin, group.begin), min(end, group.end)
            if first < last:
                table = group.fragment.to_table(schema=self.schema, columns=columns)
                yield table.slice(first - group.begin, last - first)

    def next_query_start(self, row: int, qid: str) -> int:
        if row in (0, self.rows):
            return row
        row -= 1
        query = None
        for table in self.read(row, self.rows, [qid]):
            ids = np.asarray(table[0])
            query = ids[0] if query is None else query
            if (others := np.flatnonzero(ids != query)).size > 0:
                return row + int(others[0])
            row += len(ids)
        return row

    def features(self, table: Any, names: list[str]) -> Any:
        """Selects the features. Text and pandas' categoricals are encoded as categories."""
        import pyarrow as pa

        table = table.select(names)
        for i, name in enumerate(names):
            column = table[i]
            if pa.types.is_dictionary(column.type):
                continue
            if _is_text(column.type) or name in self.categorical:
                table = table.set_column(i, name, column.dictionary_encode())
        return table


def _fingerprint(files: list[Path]) -> str:
    """Covers the files' sizes and their footers, which have each column's min and max."""
    digest = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        with file.open("rb") as stream:
            stream.seek(max(0, size - _FOOTER_BYTES))
            digest.update(f"{size} ".encode() + stream.read())
    return digest.hexdigest()[:16]


def _roles(source: _Files, columns: dict[str, str]) -> dict[str, str]:
    names = source.schema.names
    roles = {"qid" if role == "group" else role: name for role, name in columns.items()}
    for role, name in roles.items():
        if name not in names:
            raise _core.InputError(
                f"{role}={name!r}: {source.path} has no such column. Its columns are {names[:20]}"
            )
    usual = [n for want in _core.label_names() for n in names if n.lower() == want]
    if usual and usual[0] not in roles.values():
        roles.setdefault("label", usual[0])
    return roles


def _set_text_labels(table: _core.Table, parts: Iterator[Any]) -> None:
    import pyarrow as pa
    from pyarrow import compute

    text = pa.large_string()
    words = pa.chunked_array([c.cast(text) for part in parts for c in part[0].chunks], text)
    classes = words.unique().drop_null().sort()
    table.labels = np.asarray(compute.index_in(words, classes)).astype(np.float32)
    table.classes = classes.to_pylist()


def _edges_of_shard(source: _Files, columns: dict[str, str], rank: int, size: int) -> list[int]:
    edges = [source.rows * (rank + i) // size for i in (0, 1)]
    qid = _roles(source, columns).get("qid")
    return edges if qid is None else [source.next_query_start(edge, qid) for edge in edges]


def _read(source: _Files, columns: dict[str, str], missing: float, edges: list[int]) -> Input:
    roles = _roles(source, columns)
    features = [n for n in source.schema.names if n not in {*source.index, *roles.values()}]
    text_label = "label" in roles and _is_text(source.schema.field(roles["label"]).type)
    label = roles.pop("label") if text_label else None
    batches = Batches(missing, enable_categorical=True, spill=None, path=source.path)
    batches.add(data=source.features(source.schema.empty_table(), features))
    for table in source.read(edges[0], edges[1], [*features, *set(roles.values())]):
        info = {role: table[name] for role, name in roles.items()}
        batches.add(data=source.features(table, features), **info)
    result = batches.finish()
    if label is not None:
        _set_text_labels(result.table, source.read(edges[0], edges[1], [label]))
    return result


def read_parquet(
    path: str, files: list[Path], columns: dict[str, str], missing: float, split: bool
) -> Input:
    """Reads the files. `columns` names the non-features, by their keywords in `set_info`."""
    try:
        import pyarrow as pa
    except ImportError as error:
        raise ImportError(f"{path} is Parquet; to read it, pip install pyarrow") from error

    agreed = None

    def read(edges_in: Callable[[_Files], list[int]]) -> Input:
        try:
            if agreed is not None and _fingerprint(files) != agreed:
                raise _core.InputError(
                    f"{path} has other rows than the job started with\n"
                    "  next: leave the data unchanged while a job runs"
                )
            source = _Files(path, files)
            return _read(source, columns, missing, edges_in(source))
        except (pa.ArrowException, OSError) as error:
            raise _core.InputError(f"cannot read {path} as Parquet: {error}") from None

    def read_shard(rank: int, size: int) -> Input:
        shard = read(lambda source: _edges_of_shard(source, columns, rank, size))
        if size > 1:
            shard.read_rows = lambda first, rows: read(lambda _: [first, first + rows])
        return shard

    if not (split and collective.is_distributed()):
        return read_shard(0, 1)
    job = collective._communicator()
    names, agreed = _core.agree_on_parquet_files(
        job, os.fsencode(path), [os.fsencode(file) for file in files], _fingerprint(files)
    )
    files = [Path(os.fsdecode(name)) for name in names]
    result = read_shard(job.rank, job.size)
    result.read_shard = read_shard if job.may_shrink else None
    return result

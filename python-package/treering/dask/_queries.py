"""Gives each query to the partition in which it starts. Only its other rows move."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from distributed import Client, Future

from .._data import _info
from ._collections import gather, rows_between
from ._parts import Batch, Part, Summary, part_from, summary_of


def _rows(part: Part, begin: int, end: int | None) -> Batch:
    (batch,) = part.batches
    return {name: rows_between(values, begin, end) for name, values in batch.items()}


def _mend(part: Part, given_away: int, *gained: Batch) -> Part:
    return part_from(part.number, part.reading, [_rows(part, given_away, None), *gained])


def _query_ids(part: Part) -> list[Any]:
    ids = np.concatenate([_info.identifiers(batch["qid"], "qid") for batch in part.batches])
    return list(ids[_info.starts_of_runs(ids)[:-1]].tolist())


async def with_whole_queries(
    client: Client, parts: Sequence[Future[Any]], summaries: Sequence[Summary]
) -> tuple[list[Future[Any]], list[Summary]]:
    """Moves rows between neighbouring parts so that no query is divided. The order is kept."""
    given_away: dict[int, int] = {}
    gained: dict[int, list[Future[Any]]] = defaultdict(list)
    owner = None  # the part in which the latest query starts
    for number, summary in enumerate(summaries):
        if summary.rows == 0:
            continue
        if owner is not None and summaries[owner].last_query == summary.first_query:
            rows = given_away[number] = summary.rows_of_first_query
            gained[owner].append(client.submit(_rows, parts[number], 0, rows, pure=False))
            if rows == summary.rows:
                continue
        owner = number
    mended = list(parts)
    for number in {*given_away, *gained}:
        mended[number] = client.submit(
            _mend, parts[number], given_away.get(number, 0), *gained[number], pure=False
        )
    ids = client.map(_query_ids, mended)
    check = client.submit(_info.require_distinct_queries, *ids, pure=False)
    *found, _ = await gather(client, [*client.map(summary_of, mended), check])
    return mended, found

"""On the client: has the scheduler run some work over matrices, and shows what it prints."""

import asyncio
import contextlib
import pickle
import sys
import warnings
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client

from .._core import Error, InputError
from .._supervision._messages import Failure, News, PartNote, Request, ask, installer
from ..collective import Config
from . import _supervisor
from ._matrix import DaskDMatrix
from ._member import Work

_END_SECONDS = 30


def _notes(index: int, matrix: DaskDMatrix, name: str) -> list[PartNote]:
    notes, first_row = [], 0
    for number, (part, summary) in enumerate(zip(matrix._parts, matrix._summaries, strict=True)):
        if summary.rows > 0:
            notes.append(
                PartNote(part.key, index, number, first_row, summary.rows, summary.checksum)
            )
        first_row += summary.rows
    if not notes:
        raise InputError(f"the set {name!r} has no rows")
    return notes


async def run_job(
    client: Client,
    sets: Sequence[tuple[DaskDMatrix, str]],
    work: Work,
    config: Config | None,
    on_gpus: bool | None = False,
) -> Any:
    """Returns what the work returns on the first worker. Cancelling it stops the workers."""
    if config is not None and not isinstance(config, Config):
        raise TypeError(f"coll_cfg must be a collective.Config, not {type(config).__name__}")
    parts = []
    for index, (matrix, set_name) in enumerate(sets):
        parts += _notes(index, await matrix, set_name)
    names = [set_name for _, set_name in sets]
    request = Request(client.id, names, parts, cloudpickle.dumps(work), on_gpus, config or Config())
    if problem := await client.run_on_scheduler(installer(_supervisor.__name__)):
        raise Error(f"the Dask scheduler {problem}")
    scheduler, name = client.scheduler, uuid4().hex
    try:
        await ask(scheduler, "begin", name, request)
        outcome = await _follow(scheduler, name, quiet=work.settings["verbosity"] == 0)
    finally:
        # If this fails the client is cut off, which also ends its trainings.
        with contextlib.suppress(OSError, RuntimeError, asyncio.TimeoutError):
            await asyncio.wait_for(ask(scheduler, "end", name), _END_SECONDS)
    if isinstance(outcome, Failure):
        outcome.throw()
    return pickle.loads(outcome)


async def _follow(scheduler: Any, name: str, quiet: bool) -> bytes | Failure:
    warned = set[str]()
    while True:
        try:
            news: News | None = await ask(scheduler, "news", name)
        except (OSError, RuntimeError) as error:
            raise Error(f"the client lost its connection to the scheduler: {error}") from error
        if news is None:
            raise Error("the training was ended, as the client or the scheduler has closed")
        for kind, text in news.lines:
            if kind in ("round", "text"):
                print(text, flush=True)
            elif kind == "notice" and not quiet:
                print(f"treering: {text}", file=sys.stderr, flush=True)
            elif kind == "warning" and not quiet and text.rpartition(", ")[2] not in warned:
                # Every worker may give the same warning. One may start with the worker's host.
                warned.add(text.rpartition(", ")[2])
                warnings.warn(text, stacklevel=1)
        if news.outcome is not None:
            return news.outcome

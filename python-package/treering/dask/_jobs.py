"""The client's side of a job: it submits work to the scheduler, and shows the job's output."""

import asyncio
import contextlib
import json
import os
import pickle
import sys
import warnings
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client

from .. import _core
from .._core import Error, InputError
from .._supervision._member import Work
from .._supervision._messages import Failure, News, PartNote, Request
from .._supervision._outputs import write_records
from .._training._display import Bar, bar_here
from ..collective import Config
from . import _supervisor
from ._matrix import DaskDMatrix
from ._service import ask, installer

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
    config = Config() if config is None else config
    if not isinstance(config, Config):
        raise TypeError(f"coll_cfg must be a collective.Config, not {type(config).__name__}")
    parts = []
    for index, (matrix, set_name) in enumerate(sets):
        parts += _notes(index, await matrix, set_name)
    names = [set_name for _, set_name in sets]
    _core.check_record_paths(work.outputs.report, work.outputs.trace)
    if problem := await client.run_on_scheduler(installer(_supervisor.__name__)):
        raise Error(f"the Dask scheduler {problem}")
    scheduler, name, quiet = client.scheduler, uuid4().hex, work.settings["verbosity"] == 0
    path = work.outputs.checkpoint_dir
    async with _opened(path) as folder:
        stored = folder.take_entries() if folder else []
        if path and stored and not quiet:
            usable = min(len(stored), work.rounds)
            _notify(f"resuming from {usable} round{'s' * (usable != 1)} in {os.fsdecode(path)}")
        with bar_here(work.outputs.progress) as bar:
            if bar is None:
                work = replace(work, outputs=replace(work.outputs, progress=False))
            pickled = cloudpickle.dumps(work)
            request = Request(
                client.id, names, parts, pickled, on_gpus, config, path, len(stored), work.rounds
            )
            try:
                await ask(scheduler, "begin", name, request, stored)
                outcome = await _follow(scheduler, name, folder, bar, quiet)
            finally:
                # If this fails the client is cut off, which also ends its trainings.
                with contextlib.suppress(OSError, RuntimeError, asyncio.TimeoutError):
                    await asyncio.wait_for(ask(scheduler, "end", name), _END_SECONDS)
            if isinstance(outcome, Failure):
                outcome.throw()
    result, records = pickle.loads(outcome)
    write_records(records)
    return result


@contextlib.asynccontextmanager
async def _opened(path: bytes | None) -> AsyncIterator[_core.SupervisedFolder | None]:
    """Opens and closes a checkpoint folder on another thread, so the event loop never blocks."""
    folder = None if path is None else await asyncio.to_thread(_core.SupervisedFolder, path)
    try:
        yield folder
    finally:
        if folder:
            await asyncio.to_thread(folder.close)


def _notify(text: str) -> None:
    print(f"treering: {text}", file=sys.stderr, flush=True)


async def _follow(
    scheduler: Any, name: str, folder: _core.SupervisedFolder | None, bar: Bar | None, quiet: bool
) -> bytes | Failure:
    warned, rounds = set[str](), 0
    while True:
        try:
            news: News | None = await ask(scheduler, "news", name, rounds if folder else None)
        except (OSError, RuntimeError) as error:
            raise Error(f"the client lost its connection to the scheduler: {error}") from error
        if news is None:
            raise Error("the training was ended, as the client or the scheduler has closed")
        if folder:
            folder.append(news.rounds)
            rounds += len(news.rounds)
        for kind, text in news.lines:
            if kind in ("round", "text"):
                print(text, flush=True)
            elif kind == "bar" and bar:
                bar.draw(*json.loads(text))
            elif kind == "notice" and not quiet:
                _notify(text)
            elif kind == "warning" and not quiet and text.rpartition(", ")[2] not in warned:
                # Every worker may give the same warning. One may start with the worker's host.
                warned.add(text.rpartition(", ")[2])
                warnings.warn(text, stacklevel=1)
        if news.outcome is not None:
            return news.outcome

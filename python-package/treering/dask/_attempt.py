"""Runs one attempt from the scheduler: a job over a fixed set of workers."""

import asyncio
import pickle
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Scheduler
from distributed.protocol import Serialize, Serialized, deserialize

from .._core import Error
from .._supervision._messages import Failure, News, Order, Request, WantsGpus
from .._supervision._progress import Progress, Team
from . import _worker
from ._service import ask, installer

_FIRST_RANK_SECONDS = 0.25  # between its reports, which bounds the work that can be lost
_OTHER_RANKS_SECONDS = 2


class _NoAnswerError(Exception):
    pass


def _result_of_run(reply: dict[str, Any]) -> Any:
    """Deserialises a reply, which the scheduler's connections leave wrapped in one of two ways."""
    result = reply["result"]
    if isinstance(result, Serialized):
        return deserialize(result.header, result.frames)
    return result.data if isinstance(result, Serialize) else result


class Attempt:
    """One attempt at a training. After `run`, the public fields say how it ended."""

    def __init__(
        self,
        scheduler: Scheduler,
        request: Request,
        team: Team,
        progress: Progress,
        patience: float,
    ) -> None:
        self.team = team
        self.result: bytes | None = None
        self.failures: list[Failure] = []
        self.departed: list[str] = []
        self.crashed: list[str] = []  # those of them that took their partitions with them
        self.transient_error: str | None = None  # an error that may clear once Dask catches up
        self.wants_gpus = False
        self._scheduler, self._request, self._progress = scheduler, request, progress
        self._patience = patience
        self._id = uuid4().hex
        self._gone = {address: asyncio.Event() for address in team}
        self._over = asyncio.Event()
        self._tracker: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._round_lines = 0
        self._next_line = dict.fromkeys(team, 0)

    def note_departure(self, address: str) -> None:
        if address not in self.team or self._gone[address].is_set():
            return
        self.departed.append(address)
        tasks = [self._scheduler.tasks.get(part.key) for part in self.team[address]]
        if not all(task and task.who_has for task in tasks):
            self.crashed.append(address)
        self._gone[address].set()
        self._over.set()

    async def run(self) -> None:
        followers = [
            asyncio.create_task(self._follow(rank, address))
            for rank, address in enumerate(self.team)
        ]
        try:
            await self._over.wait()
        finally:
            for follower in followers:
                follower.cancel()
            await asyncio.gather(*(self._stop(address) for address in self.team))

    async def _answer(self, address: str, question: Awaitable[Any], seconds: float) -> Any:
        """Awaits a call to a worker until it departs or `seconds` pass, since the call may hang."""
        asking = asyncio.ensure_future(question)
        gone = asyncio.ensure_future(self._gone[address].wait())
        try:
            await asyncio.wait([asking, gone], timeout=seconds, return_when="FIRST_COMPLETED")
            if not asking.done():
                raise _NoAnswerError(f"the Dask worker {address} does not answer")
            return asking.result()
        except OSError as error:
            raise _NoAnswerError(f"the Dask worker {address} does not answer: {error}") from None
        finally:
            asking.cancel()
            gone.cancel()

    async def _follow(self, rank: int, address: str) -> None:
        try:
            outcome: bytes | Failure | WantsGpus | None = await self._start(rank, address)
            while outcome is None:
                outcome = await self._listen(rank, address)
            if isinstance(outcome, Failure):
                self.failures.append(outcome)
            elif isinstance(outcome, WantsGpus):
                self.wants_gpus = True
            elif rank > 0:
                return
            else:
                self.result = outcome
        except _NoAnswerError as error:
            self.transient_error = str(error)
        except Exception as error:
            failure = Failure.of(error, f"the Dask worker {address}")
            self.failures.append(replace(failure, indirect=False))
        self._over.set()

    async def _start(self, rank: int, address: str) -> Failure | WantsGpus | None:
        worker = self._scheduler.rpc(address)
        install = cloudpickle.dumps(installer(_worker.__name__))
        installing = worker.run(function=install, args=pickle.dumps(()), kwargs=pickle.dumps({}))
        if problem := _result_of_run(await self._answer(address, installing, self._patience)):
            raise Error(f"the Dask worker {address} {problem}")
        progress = self._progress
        order = Order(
            replace(self._request, parts=self.team[address]),
            rank,
            len(self.team),
            None if rank == 0 else await asyncio.shield(self._tracker),
            len(progress.rounds),
            (progress.rounds or progress.stored) if rank == 0 else [],
            progress.seconds(),
            progress.faults,
        )
        reply = await self._answer(address, ask(worker, "start", self._id, order), self._patience)
        if reply is None:
            raise _NoAnswerError(f"the Dask worker {address} no longer holds its partitions")
        if isinstance(reply, Failure | WantsGpus):
            return reply
        if rank == 0:
            self._tracker.set_result(reply)
        return None

    async def _listen(self, rank: int, address: str) -> bytes | Failure | None:
        known = len(self._progress.rounds) if rank == 0 else None
        seconds = _FIRST_RANK_SECONDS if rank == 0 else _OTHER_RANKS_SECONDS
        asking = ask(
            self._scheduler.rpc(address), "news", self._id, known, self._next_line[address], seconds
        )
        news: News | None = await self._answer(address, asking, self._patience)
        if news is None:
            raise _NoAnswerError(f"the Dask worker {address} has given up on this scheduler")
        self._take(address, news, known or 0)
        return news.outcome

    async def _stop(self, address: str) -> None:
        """Stops a worker and takes its last news. One that has left the cluster stops by itself."""
        if self._gone[address].is_set():
            return
        known = len(self._progress.rounds)
        asking = ask(
            self._scheduler.rpc(address), "stop", self._id, known, self._next_line[address]
        )
        try:
            news: News = await self._answer(address, asking, 2 * _worker.STOP_SECONDS)
        except _NoAnswerError as error:
            self.transient_error = str(error)
        except Exception:  # it never got as far as to have our handler
            return
        else:
            self._take(address, news, known)
            if isinstance(news.outcome, Failure):
                self.failures.append(news.outcome)

    def _take(self, address: str, news: News, first_round: int) -> None:
        self._next_line[address] = news.next_line
        progress = self._progress
        progress.add_rounds(first_round, news.rounds)
        for kind, text in news.lines:
            if kind == "round":
                # Each attempt repeats the round lines from the start, so skip those shown.
                self._round_lines += 1
                if self._round_lines <= progress.round_lines:
                    continue
                progress.round_lines += 1
            progress.say((kind, text))

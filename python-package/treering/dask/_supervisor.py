"""Supervises each training from the scheduler, and starts a new attempt after each loss."""

import asyncio
import contextlib
import time
from dataclasses import replace
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from distributed.core import Status

from .._core import Error
from .._supervision._messages import Failure, News, PartNote, Request
from .._supervision._progress import Progress, Team, share_out
from ._attempt import Attempt
from ._service import NAME, Service

_PATIENCE_SECONDS = 600
_LOOK_SECONDS = 0.1
_NEWS_SECONDS = 1
_NOTICE_SECONDS = 20


class Training:
    def __init__(self, supervisor: "Supervisor", request: Request, stored: list[bytes]) -> None:
        self.request = request
        self.progress = Progress(stored)
        self.attempt: Attempt | None = None  # the one under way
        self.outcome: bytes | Failure | None = None
        self._supervisor, self._scheduler = supervisor, supervisor.scheduler
        self._patience = request.config.tracker_timeout or _PATIENCE_SECONDS
        self.task = asyncio.create_task(self._run())
        self.cancelled = False

    async def _run(self) -> None:
        try:
            self.outcome = await self._make_attempts()
        except Exception as error:
            self.outcome = Failure.of(error, "the Dask scheduler")
        self.progress.changed.set()

    async def _make_attempts(self) -> bytes | Failure:
        crashes = 0  # since the last new round
        errors_since: float | None = None
        fault = None
        while True:
            team = await self._await_team()
            before = len(self.progress.rounds)
            if fault:
                workers = f"{len(team)} worker{'s' * (len(team) > 1)}"
                first = min(before or len(self.progress.stored), self.request.rounds)
                self.progress.say(("notice", f"{fault}; going on from round {first} on {workers}"))
            attempt = Attempt(self._scheduler, self.request, team, self.progress, self._patience)
            self.attempt = attempt
            try:
                await attempt.run()
            finally:
                self.attempt = None
            if attempt.result is not None:
                return attempt.result
            if causes := [failure for failure in attempt.failures if not failure.indirect]:
                return causes[0]
            if attempt.wants_gpus:
                self.request, fault = replace(self.request, on_gpus=True), None
                continue

            progressed = len(self.progress.rounds) > before
            crashes = 0 if progressed else crashes + bool(attempt.crashed)
            if progressed or attempt.departed:
                errors_since = None
            if crashes > self._scheduler.allowed_failures:
                raise Error(
                    f"workers were lost {crashes} times with no round trained in between, most "
                    f"recently {attempt.crashed[0]}\n  next: see in its log whether it ran out of "
                    "memory, or raise distributed.scheduler.allowed-failures"
                )
            if attempt.departed:
                verb = "was lost" if attempt.crashed else "has left"
                fault = f"the Dask worker {(attempt.crashed or attempt.departed)[0]} {verb}"
            elif attempt.transient_error:
                errors_since = errors_since or time.monotonic()
                self._check_patience(errors_since, attempt.transient_error)
                fault = attempt.transient_error
                await asyncio.sleep(_NEWS_SECONDS)
            elif progressed:
                fault = "the workers lost touch with each other"
            else:
                return attempt.failures[0]
            self.progress.faults.append((self.progress.seconds(), fault))

    def _check_patience(self, since: float, what: str) -> None:
        if time.monotonic() - since > self._patience:
            raise Error(
                f"after {self._patience} s, {what}\n  next: check the cluster's workers, or wait "
                "longer with coll_cfg=Config(tracker_timeout=SECONDS)"
            )

    async def _await_team(self) -> Team:
        began = idle_since = time.monotonic()
        told = False
        while True:
            holders = {part: self._holders(part) for part in self.request.parts}
            absent = next((part for part, found in holders.items() if not found), None)
            if absent is None:
                team = share_out(holders)
                if not (self.request.on_gpus and self._supervisor.uses_gpus_of(team)):
                    return team
                if not told and (told := time.monotonic() - began > _NOTICE_SECONDS):
                    self.progress.say(("notice", "waiting for another training to free the GPUs"))
            else:
                self._unpin([part for part, found in holders.items() if not found])
            if absent is None or any(w.processing for w in self._scheduler.workers.values()):
                idle_since = time.monotonic()
            else:
                trouble = f"no worker has come to compute {self.request.name_of(absent)}"
                self._check_patience(idle_since, trouble)
                if not told and (told := time.monotonic() - idle_since > _NOTICE_SECONDS):
                    self.progress.say(("notice", f"{trouble}; waiting up to {self._patience} s"))
            await asyncio.sleep(_LOOK_SECONDS)

    def _unpin(self, parts: list[PartNote]) -> None:
        """Lifts tasks' restrictions to workers that are gone, which Dask would wait for forever."""
        scheduler = self._scheduler
        if not scheduler.unrunnable or not scheduler.running:
            return
        ahead = [scheduler.tasks[part.key] for part in parts]
        seen, freed = set(ahead), []
        while ahead:
            task = ahead.pop()
            ahead += (more := (task.waiting_on or set()) - seen)
            seen |= more
            pins = task.worker_restrictions or ()
            if task.state == "no-worker" and pins and scheduler.workers.keys().isdisjoint(pins):
                freed.append(task.key)
        if freed:
            scheduler.set_restrictions(dict.fromkeys(freed))
            scheduler.transitions(dict.fromkeys(freed, "processing"), f"unpin-{time.time()}")

    def _holders(self, part: PartNote) -> list[str]:
        task = self._scheduler.tasks.get(part.key)
        if task is None:
            raise Error(
                f"{self.request.name_of(part)} is gone and cannot be computed again: it was "
                "scattered to a worker that was lost, or was cancelled, as by client.restart\n  "
                "next: make the DaskDMatrix again; to outlast a worker, read it from files"
            )
        if task.state == "erred":
            cause = (task.exception_blame or task).exception_text
            raise Error(f"{self.request.name_of(part)} could not be computed again: {cause}")
        staying = (Status.running, Status.paused)
        return [worker.address for worker in task.who_has or () if worker.status in staying]


class Supervisor(SchedulerPlugin, Service):
    """Clients call `begin`, `news` and `end` through `ask`, and Dask calls the plugin's hooks."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.trainings: dict[str, Training] = {}

    async def begin(self, name: str, request: Request, stored: list[bytes]) -> None:
        if request.client in self.scheduler.clients:
            self.trainings[name] = Training(self, request, stored)

    async def news(self, name: str, first_round: int | None) -> News | None:
        """Returns the new output and, for a client's checkpoints, the rounds from `first_round`."""
        if (training := self.trainings.get(name)) is None:
            return None
        self.scheduler.idle_since = None  # with no tasks to run, the scheduler might shut down
        progress = training.progress
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(progress.changed.wait(), _NEWS_SECONDS)
        progress.changed.clear()
        lines = [progress.lines.popleft() for _ in range(len(progress.lines))]
        rounds = [] if first_round is None else progress.rounds[first_round:]
        return News(lines, rounds, training.outcome)

    async def end(self, name: str) -> None:
        if training := self.trainings.get(name):
            await asyncio.wait([self._cancel(name, training)])

    def _cancel(self, name: str, training: Training) -> asyncio.Task[None]:
        if not training.cancelled:  # a second cancellation would leave its workers running
            training.cancelled = True
            training.task.cancel()
            training.task.add_done_callback(lambda _: self.trainings.pop(name))
        return training.task

    def uses_gpus_of(self, team: Team) -> bool:
        """Returns whether another job has these hosts' GPUs. Sharing them can deadlock NCCL."""
        workers = self.scheduler.workers
        busy = {
            workers[address].host
            for training in self.trainings.values()
            if training.attempt and training.request.on_gpus
            for address in training.attempt.team
            if address in workers
        }
        return any(workers[address].host in busy for address in team)

    def _attempts(self) -> list[Attempt]:
        return [training.attempt for training in self.trainings.values() if training.attempt]

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        for attempt in self._attempts():
            attempt.note_departure(worker)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for name, training in self.trainings.items():
            if training.request.client == client:
                self._cancel(name, training)

    def valid_workers_downscaling(self, scheduler: Scheduler, workers: list[Any]) -> list[Any]:
        """Protects training workers, which run no tasks and so look idle to an adaptive cluster."""
        busy = {address for attempt in self._attempts() for address in attempt.team}
        return [worker for worker in workers if worker.address not in busy]

    async def before_close(self) -> None:
        await asyncio.gather(*(self.end(name) for name in self.trainings))


def install(scheduler: Scheduler) -> None:
    if NAME not in scheduler.plugins:
        supervisor = Supervisor(scheduler)
        scheduler.add_plugin(supervisor, name=NAME)
        scheduler.handlers[NAME] = supervisor.answer

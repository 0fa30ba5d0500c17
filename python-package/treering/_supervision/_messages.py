"""What the client, the scheduler and the workers tell each other about a training.

The client hands the scheduler a `Request`. The scheduler makes attempts, in each of which it gives
an `Order` to every worker that holds rows. `News` flows back the same way.
"""

import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import cloudpickle

from .._core import Error, WorkerError
from .._membership import LineKind
from ..collective import Config

NAME = "treering"  # of our handler, on the scheduler and on the workers
MOST_LINES = 100_000  # that wait to be fetched

Line = tuple[LineKind, str]


@dataclass(frozen=True)
class PartNote:
    """A part that has rows."""

    key: Any
    set: int
    number: int
    first_row: int
    rows: int
    checksum: str


@dataclass(frozen=True)
class Request:
    client: str
    set_names: list[str]
    parts: list[PartNote]
    work: bytes  # only workers unpickle it, and afresh for each attempt
    on_gpus: bool | None  # None if the parameters leave that to the workers
    config: Config

    def name_of(self, part: PartNote) -> str:
        return f"partition {part.number} of the set {self.set_names[part.set]!r}"


@dataclass(frozen=True)
class Order:
    request: Request  # with this worker's parts
    rank: int
    workers: int
    tracker: dict[str, Any] | None  # None for the worker that is to host it
    rounds_done: int
    rounds: list[bytes]  # all of those, for one of the workers


class WantsGpus:
    """The answer to an order that has not waited for its turn, from a worker with TREERING_GPUS."""


@dataclass(frozen=True)
class Failure:
    error: bytes
    where: str
    # Of the links, or the echo of another worker's failure. Any other would only happen again.
    indirect: bool = False

    @classmethod
    def of(cls, error: BaseException, place: str) -> "Failure":
        try:
            pickled = cloudpickle.dumps(error)
            sound = isinstance(pickle.loads(pickled), Exception)
        except Exception:
            sound = False
        if not sound:
            pickled = pickle.dumps(RuntimeError(f"{error!r} was raised on {place}"))
        where = f"on {place}:\n{''.join(traceback.format_exception(error)).rstrip()}"
        return cls(pickled, where, type(error) in (Error, WorkerError))

    def throw(self) -> NoReturn:
        raise pickle.loads(self.error) from Error(self.where)


@dataclass
class News:
    lines: list[Line] = field(default_factory=list)
    rounds: list[bytes] = field(default_factory=list)
    outcome: bytes | Failure | None = None  # the pickled result, once there is one
    next_line: int = 0  # a worker repeats its lines until it is asked for later ones


class Service:
    """Lets `ask` call this object's coroutines through Dask's own connections."""

    async def answer(self, question: bytes) -> bytes:
        method, arguments = pickle.loads(question)
        return pickle.dumps(await getattr(self, method)(*arguments))


def installer(module: str) -> Callable[..., str | None]:
    """For Dask's `run`: calls the module's `install`, and returns what kept it from that."""

    # It is pickled whole, so that it runs even where treering is missing.
    def install(dask_worker: Any = None, dask_scheduler: Any = None) -> str | None:
        from importlib import import_module

        try:
            import_module(module).install(dask_worker or dask_scheduler)
        except ImportError as error:
            return (
                f"cannot import treering.dask: {error}\n  next: install the same treering for the "
                "client, the scheduler and all workers"
            )
        return None

    return install


async def ask(server: Any, method: str, *arguments: Any) -> Any:
    question = cloudpickle.dumps((method, arguments))
    return pickle.loads(await getattr(server, NAME)(question=question))

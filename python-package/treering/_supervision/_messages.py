"""What the client, the scheduler and the workers tell each other about a training.

The client hands the scheduler a `Request`. The scheduler makes attempts, in each of which it gives
an `Order` to every worker that holds rows. `News` flows back the same way.
"""

import pickle
import traceback
from dataclasses import dataclass, field
from typing import Any, NoReturn

import cloudpickle

from .._core import Error, WorkerError
from .._membership import LineKind
from ..collective import Config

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
    checkpoint_dir: bytes | None  # the client's, which it alone reads and writes
    stored_rounds: int  # that the client found there

    def name_of(self, part: PartNote) -> str:
        return f"partition {part.number} of the set {self.set_names[part.set]!r}"


@dataclass(frozen=True)
class Order:
    request: Request  # with this worker's parts
    rank: int
    workers: int
    tracker: dict[str, Any] | None  # None for the worker that is to host it
    rounds_done: int
    # For one of the workers: all of those, or while there are none, the client's stored rounds.
    rounds: list[bytes]
    seconds: float  # since the training began
    faults: list[tuple[float, str]]  # when and why each earlier attempt ended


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

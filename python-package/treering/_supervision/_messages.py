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

MOST_LINES = 100_000  # the limit on lines of output that wait to be fetched

Line = tuple[LineKind, str]


@dataclass(frozen=True)
class PartNote:
    """Identifies a non-empty partition, and gives its place in its set."""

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
    stored_rounds: int  # how many rounds the client found there
    rounds: int  # how many the work asks for, which may be fewer

    def name_of(self, part: PartNote) -> str:
        return f"partition {part.number} of the set {self.set_names[part.set]!r}"


@dataclass(frozen=True)
class Order:
    request: Request  # with this worker's parts
    rank: int
    workers: int
    tracker: dict[str, Any] | None  # None for the worker that is to host it
    rounds_done: int
    # Rank 0 gets the records of the rounds done, or else those from the client's checkpoints.
    rounds: list[bytes]
    seconds: float  # since the training began
    faults: list[tuple[float, str]]  # when and why each earlier attempt ended


class WantsGpus:
    """A worker with TREERING_GPUS replies with this if the attempt has not queued for the GPUs."""


@dataclass(frozen=True)
class Failure:
    error: bytes
    where: str
    # True for a broken link or the effect of a peer's failure. Only those are worth a new attempt.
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

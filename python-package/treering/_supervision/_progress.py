"""What a supervisor keeps of a training from one attempt to the next."""

import asyncio
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from ._messages import MOST_LINES, Line, PartNote

Team = dict[str, list[PartNote]]
"""Each worker's address and parts, by rank."""


@dataclass
class Progress:
    stored: list[bytes]  # the rounds in the client's checkpoints, until the workers have them
    rounds: list[bytes] = field(default_factory=list)
    lines: deque[Line] = field(default_factory=lambda: deque(maxlen=MOST_LINES))
    round_lines: int = 0
    faults: list[tuple[float, str]] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    began: float = field(default_factory=time.monotonic)

    def seconds(self) -> float:
        return time.monotonic() - self.began

    def say(self, line: Line) -> None:
        self.lines.append(line)
        self.changed.set()

    def add_rounds(self, first: int, rounds: list[bytes]) -> None:
        """Appends the round records that are new, since several workers may send the same ones."""
        if new := rounds[len(self.rounds) - first :]:
            self.rounds += new
            self.stored = []
            self.changed.set()


def share_out(holders: dict[PartNote, list[str]]) -> Team:
    """Assigns each partition to the worker with the fewest rows so far, of those that hold it."""
    team: Team = defaultdict(list)
    rows: dict[str, int] = defaultdict(int)
    for part, addresses in holders.items():
        address = min(addresses, key=lambda address: (rows[address], address))
        team[address].append(part)
        rows[address] += part.rows
    return dict(team)

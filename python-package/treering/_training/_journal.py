"""The rounds of a training, kept for whoever must start it again."""

from collections.abc import Sequence

from .. import _core
from ..callback import TrainingCallback


class Journal(TrainingCallback):
    """Keeps the rounds for a supervisor, so that a new job can go on from them.

    `done` rounds are there from earlier jobs. One worker is given them, as `earlier`.
    """

    def __init__(self, earlier: Sequence[bytes], done: int) -> None:
        self.store = _core.MemoryStore(earlier, done)

    def rounds_from(self, first: int) -> list[bytes]:
        """From any thread. `first` is at least `done`."""
        return self.store.entries_from(first)

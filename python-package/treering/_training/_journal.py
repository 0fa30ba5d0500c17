"""The rounds of a training, kept for whoever must start it again."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..callback import EvalsLog, TrainingCallback
from ._run import Run


class Journal(TrainingCallback):
    """Keeps the rounds for a supervisor, so that a new job can go on from them. It comes first.

    `done` rounds are there from earlier jobs. One worker is given them, as `earlier`.
    """

    def __init__(self, earlier: Sequence[bytes], done: int) -> None:
        self._earlier, self._done = earlier, done
        self._new: list[bytes] = []
        self._run: Callable[[], Run | None] = lambda: None

    def attach(self, run: Run) -> None:
        run.native.resume(self._earlier)
        self._run = weakref.ref(run)  # which holds much memory

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch >= self._done and (run := self._run()):
            self._new.append(run.native.save_round(epoch))
        return False

    def rounds_from(self, first: int) -> list[bytes]:
        """From any thread. `first` is at least `done`."""
        return self._new[first - self._done :]

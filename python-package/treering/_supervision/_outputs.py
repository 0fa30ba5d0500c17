"""A supervised training's checkpoints, report, trace and bar, which are all at the client.

The workers may share no disk with it, and may be gone by the time that a checkpoint is needed.
"""

import contextlib
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .. import _core, _membership
from .._training._display import in_notebook, show_page
from .._training._outputs import Draw, OutputOptions, Outputs
from ._messages import Order


@dataclass
class Records:
    """What rank 0 sends to the client at the end."""

    files: list[tuple[str, bytes, bytes]]  # each one's kind, path and content
    page: str | None


class WorkerOutputs(Outputs):
    """Hands the outputs of one worker's attempt to the supervisor, and writes no files."""

    is_supervised = True

    def __init__(self, options: OutputOptions, order: Order, store: _core.MemoryStore) -> None:
        super().__init__(options)
        self.records = Records([], None)
        self._order, self._store = order, store

    def driver_options(self) -> dict[str, Any]:
        return {"store": self._store, "report": self.options.report, "trace": self.options.trace}

    @contextlib.contextmanager
    def showing(self, has_bar: bool) -> Iterator[Draw]:
        def draw(*bar: str | float) -> None:
            _membership.tell_supervisor("bar", json.dumps(bar))

        yield draw

    def is_from_earlier_run(self, epoch: int, is_stored: bool) -> bool:
        """Each attempt gives the lines of the attempts before it, and the supervisor drops them."""
        return epoch < self._order.request.stored_rounds

    def recorded(self, run: _core.RunRecord) -> None:
        run.resumed_from = min(self._order.request.stored_rounds, run.rounds)
        run.add_earlier_attempts(self._order.seconds, self._order.faults)
        if (report := self.options.report) is not None:
            self.records = Records([("report", report, run.report(report))], run.page())
        if (trace := self.options.trace) is not None:
            self.records.files.append(("trace", trace, run.trace()))


def write_records(records: Records) -> None:
    """Writes the report and the trace. A failure only warns, so that the model is not lost."""
    for kind, path, content in records.files:
        try:
            _core.write_atomically(path, content)
        except _core.Error as error:
            print(f"treering: warning: there is no {kind}: {error}", file=sys.stderr)
    if records.page is not None and in_notebook():
        show_page(records.page)

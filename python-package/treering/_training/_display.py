"""Shows a training's progress bar in a terminal or a notebook, and its report in a notebook."""

import contextlib
import html
import io
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from .. import _core

_DELAY_SECONDS = 0.5  # a shorter training has no bar, unless it asks for one


def in_notebook() -> bool:
    """True under an IPython shell that can show HTML, which the one in a terminal cannot."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell is not None and "text/html" in shell.display_formatter.active_types


def _display(text: str, markup: str, **options: Any) -> Any:
    from IPython.display import display

    return display({"text/plain": text, "text/html": markup}, raw=True, **options)


def show_page(page: str) -> None:
    """The page is put in a frame, so that its styles stay apart from the notebook's."""
    style = "width: 100%; height: 640px; border: none; resize: vertical"
    frame = f'<iframe sandbox title="report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    _display("<the training's report>", frame)


class Bar:
    """A progress bar that any thread may draw. `wanted` is the `progress` argument of `train`."""

    def __init__(self, wanted: bool | None) -> None:
        self._began = time.monotonic()
        self._delay = 0 if wanted else _DELAY_SECONDS

    def draw(self, label: str, fraction: float, detail: str) -> None:
        if label and time.monotonic() - self._began >= self._delay:
            self._show(label, fraction, detail)

    def _show(self, label: str, fraction: float, detail: str) -> None:
        raise NotImplementedError

    def close(self, finished: bool) -> None:
        raise NotImplementedError


class NotebookBar(Bar):
    """One output that is updated in place, and stays when the training is over."""

    _handle: Any = None
    _last = (0.0, "")

    def _show(self, label: str, fraction: float, detail: str) -> None:
        self._last = fraction, detail
        text = _core.progress_line(label, fraction, detail)
        markup = f'{label} <progress value="{fraction:.3f}"></progress> {html.escape(detail)}'
        if self._handle is None:
            self._handle = _display(text, markup, display_id=True)
        else:
            _display(text, markup, display_id=self._handle.display_id, update=True)

    def close(self, finished: bool) -> None:
        if self._handle is not None:
            after = f"after {time.monotonic() - self._began:.1f} s"
            self._show(*(("finished", 1.0) if finished else ("stopped", self._last[0])), after)


class _AboveTheBar:
    """Stands in for standard output or error, so that what is printed scrolls above the bar."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self.stream.flush()
        encoded = text.encode(self.stream.encoding, self.stream.errors or "strict")
        _core.write_above_bottom_line(self.stream.fileno(), encoded)
        return len(text)


class TerminalBar(Bar):
    """The terminal's bottom line. Of several trainings at once, only one has it."""

    _line = threading.Lock()
    _has_line = False

    def _show(self, label: str, fraction: float, detail: str) -> None:
        if not self._has_line:
            if not self._line.acquire(blocking=False):
                return
            self._has_line = True
            for name in ("stdout", "stderr"):
                if isinstance(stream := getattr(sys, name), io.TextIOWrapper) and stream.isatty():
                    setattr(sys, name, _AboveTheBar(stream))
        _core.set_bottom_line(_core.progress_line(label, fraction, detail))

    def close(self, finished: bool) -> None:
        if self._has_line:
            _core.set_bottom_line("")
            for name in ("stdout", "stderr"):
                if isinstance(stream := getattr(sys, name), _AboveTheBar):
                    setattr(sys, name, stream.stream)
            self._line.release()


@contextlib.contextmanager
def bar_here(wanted: bool | None, in_terminal: bool = True) -> Iterator[Bar | None]:
    """A bar for this process's notebook or terminal, or None if its output goes to a log."""
    bar: Bar
    if wanted is not False and in_notebook():
        bar = NotebookBar(wanted)
    elif wanted is not False and in_terminal and _core.can_show_progress():
        bar = TerminalBar(wanted)
    else:
        yield None
        return
    finished = False
    try:
        yield bar
        finished = True
    finally:
        bar.close(finished)

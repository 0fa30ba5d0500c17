"""What a training keeps and shows besides its model: checkpoints, a report, a trace and a bar."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import _core, collective
from .._data._local_path import path_or_url
from ._display import bar_here, in_notebook, show_page

OutputPath: TypeAlias = str | os.PathLike[str] | None
Draw: TypeAlias = Callable[[str, float, str], None]
"""Gets a bar's label, the fraction that is done, and the text beside it."""


@dataclass(frozen=True)
class OutputOptions:
    """The four arguments of `train`, as the native module takes them."""

    checkpoint_dir: bytes | None = None
    report: bytes | None = None
    trace: bytes | None = None
    progress: bool | None = False


def _checked_path(name: str, path: OutputPath) -> bytes | None:
    if path is None:
        return None
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} is {path!r}; give a path, or None")
    if not os.fspath(path):
        raise _core.InputError(f"{name} is empty; give a path, or None")
    return os.fsencode(path_or_url(path))


def output_options(
    checkpoint_dir: OutputPath,
    report: OutputPath,
    trace: OutputPath,
    progress: bool | None,
    xgb_model: object,
) -> OutputOptions:
    options = OutputOptions(
        _checked_path("checkpoint_dir", checkpoint_dir),
        _checked_path("report", report),
        _checked_path("trace", trace),
        None if progress is None else bool(progress),
    )
    if isinstance(xgb_model, str | os.PathLike):
        start = os.path.realpath(os.fsencode(path_or_url(xgb_model)))
        if any(
            path and os.path.realpath(path) == start for path in (options.report, options.trace)
        ):
            raise _core.InputError(
                f"the report or trace would overwrite xgb_model, {xgb_model}; give it its own file"
            )
    return options


class Outputs:
    """The outputs of a training whose workers write the files and show the bar themselves."""

    is_supervised = False

    def __init__(self, options: OutputOptions) -> None:
        self.options = options
        self._page: str | None = None

    def driver_options(self) -> dict[str, Any]:
        options = self.options
        return {
            "checkpoint_dir": options.checkpoint_dir,
            "report": options.report,
            "trace": options.trace,
        }

    def has_bar(self, is_silent: bool) -> bool:
        return not is_silent if self.options.progress is None else self.options.progress

    @contextlib.contextmanager
    def showing(self, has_bar: bool) -> Iterator[Draw | None]:
        """Yields a function that draws the bar, or None to leave it to the launcher or tracker."""
        wanted = self.options.progress if has_bar else False
        with bar_here(wanted, in_terminal=not collective.is_distributed()) as bar:
            yield bar.draw if bar else None
        if self._page is not None:
            show_page(self._page)

    def is_from_earlier_run(self, epoch: int, is_stored: bool) -> bool:
        """Returns True for a round from a checkpoint, whose scores are not printed again."""
        return is_stored

    def recorded(self, run: _core.RunRecord) -> None:
        """Called on rank 0 at the end, if there is a report or a trace."""
        if self.options.report is not None and in_notebook():
            self._page = run.page()

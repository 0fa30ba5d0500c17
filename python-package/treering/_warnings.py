"""Warnings from the native code."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

from . import _membership
from .config import get_config


def warn(text: str) -> None:
    """Warns at the user's line, or through the job's supervisor. Empty text is no warning."""
    text = text.removeprefix("warning: ")
    if text and get_config()["verbosity"] > 0 and not _membership.tell_supervisor("warning", text):
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(currentframe()))
        own = sum(1 for _ in takewhile(lambda name: name.startswith("treering."), modules))
        warnings.warn(text, stacklevel=own + 1)

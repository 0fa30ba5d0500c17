"""Writes dmlc-submit's notices and errors, and the lines of pods' logs."""

import contextlib
import os
import re
import threading

STDOUT, STDERR = 1, 2
JOB_FAILED, BAD_INPUT = 1, 2

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_writing = {STDOUT: threading.Lock(), STDERR: threading.Lock()}


class SubmitError(Exception):
    """Ends the submission with a message and an exit status."""

    def __init__(self, message: str, status: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.status = status


def write(stream: int, text: str) -> None:
    """Writes text with its control characters escaped. A closed stream does not end the job."""
    data = _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text).encode(errors="replace")
    with _writing[stream], contextlib.suppress(OSError):
        while data:
            data = data[os.write(stream, data) :]


def notice(text: str) -> None:
    write(STDERR, f"dmlc-submit: {text}\n")

"""Slows a process from outside."""

import contextlib
import threading
import time
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def running_a_fifth_of_the_time(process: psutil.Process) -> Iterator[None]:
    """Pauses the process as a CPU quota does, while the block lasts."""
    ended = threading.Event()

    def pause_again_and_again() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            while not ended.wait(0.02):
                process.suspend()
                time.sleep(0.08)
                process.resume()

    thread = threading.Thread(target=pause_again_and_again)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

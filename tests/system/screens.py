"""A real terminal and a real Jupyter kernel, for tests of what users see."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import termios
import textwrap
import threading
from pathlib import Path

from harness import PATIENCE, Process

ERASE = "\r\x1b[K"
BAR = re.compile(r"\x1b\[\?7l(.*?)\x1b\[\?7h")


class Terminal:
    def __init__(self, *command, redirect="", **variables):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        name = os.ttyname(theirs)
        script = f'exec >{name} 2>&1; exec "$@" {redirect}'
        variables = {"TERM": "xterm", **variables}
        self.job = Process("sh", "-c", script, "sh", *command, **variables)
        self._theirs, self._bytes = theirs, b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while more := os.read(self._ours, 1 << 16):
                self._bytes += more

    @property
    def raw(self):
        return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    def flow(self, action):
        termios.tcflow(self._theirs, action)

    def finish(self, status=0):
        self.job.finish(status)
        os.close(self._theirs)
        self._reader.join()
        os.close(self._ours)
        return self

    @property
    def screen(self):
        """The lines as a user sees them in the end."""
        return "\n".join(line.rpartition(ERASE)[2] for line in self.raw.split("\n"))


@contextlib.contextmanager
def notebook():
    """Gives a function that runs a cell. It returns the cell's displays, as (kind, id, html)."""
    from jupyter_client.manager import start_new_kernel

    variables = {**os.environ, "IPYTHONDIR": str(Path("ipython").resolve())}
    manager, client = start_new_kernel(startup_timeout=PATIENCE, env=variables)

    def run(code):
        messages = []
        reply = client.execute_interactive(
            textwrap.dedent(code), output_hook=messages.append, timeout=PATIENCE
        )["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        shown = [(m["msg_type"], m["content"]) for m in messages if "display" in m["msg_type"]]
        return [
            (kind, each["transient"].get("display_id"), each["data"]["text/html"])
            for kind, each in shown
        ]

    try:
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def assert_one_bar_and_the_report(shown, rounds):
    first, *updates, page = shown
    assert [first[0], page[0]] == ["display_data"] * 2
    assert {(kind, name) for kind, name, _ in updates} == {("update_display_data", first[1])}
    assert f"{rounds}/{rounds}" in updates[-2][2]
    assert updates[-1][2].startswith('finished <progress value="1.000">')
    assert page[2].startswith("<iframe")
    assert "&lt;svg" in page[2]

"""Buckets in a real MinIO, and commands that reach them through a proxy.

Cloud clients look outward by default, so all run in a network namespace that has only loopback.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import uuid
from multiprocessing.connection import Client
from pathlib import Path

from harness import TREERING, Process, script, wait_until

ISOLATED = ["unshare", "-Urn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
VARIABLES = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9001",
    "AWS_ACCESS_KEY_ID": "some-key",
    "AWS_SECRET_ACCESS_KEY": "some-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextlib.contextmanager
def running_store():
    """Yields a function that makes a Bucket. scripts/install-minio installs the server."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("wb") as log,
        subprocess.Popen(
            [*ISOLATED, sys.executable, Path(__file__).with_name("bucket_server.py")],
            cwd=folder,
            env={**os.environ, **VARIABLES},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as server,
    ):
        assert server.stdout.readline(), Path(folder, "log").read_text()
        with Client(f"{folder}/orders") as orders:
            yield lambda: Bucket(server.pid, orders)


class Bucket:
    def __init__(self, pid, orders):
        self._orders = orders
        self.enter = ["nsenter", f"--target={pid}", "-U", "-n", "--preserve-credentials"]
        self.name = f"b{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        wait_until(lambda: self._order("create", self.name))

    def _order(self, name, *args):
        self._orders.send((name, args))
        if isinstance(answer := self._orders.recv(), OSError):
            raise answer
        return answer

    def put(self, objects):
        self._order("put", {f"{self.name}/{key}": content for key, content in objects.items()})

    def get(self, key):
        return self._order("get", f"{self.name}/{key}")

    def keys(self):
        return [path.partition("/")[2] for path in self._order("paths", self.name)]

    def fail(self, pattern, *faults, forever=False):
        """Requests that match, such as "GET /bucket/key bytes=0-9", meet these faults in turn.

        A fault is "403", "500", "503", "reset", "cut", "stall" (until `heal`), or None.
        """
        self._order("fail", pattern, faults, forever)

    def heal(self):
        self._order("heal")

    def requests(self, pattern=""):
        return [request for request, _ in self._order("requests") if re.search(pattern, request)]

    def faults_met(self):
        return [fault for _, fault in self._order("requests") if fault]

    def run(self, *command, **variables):
        """A variable that is None is unset. The user's own settings for any cloud are left out."""
        variables = {**VARIABLES, "HOME": Path.cwd(), **variables}
        given = {name: value for name, value in variables.items() if value is not None}
        own = [name for name in os.environ if re.match("AWS_|AZURE_|GOOGLE_", name)]
        unset = [f"--unset={name}" for name in own if name not in given]
        return Process(*self.enter, "env", *unset, *command, **given)

    def treering(self, *args, **variables):
        return self.run(TREERING, *args, **variables)

    def python(self, text, **variables):
        """The script finds the bucket's URL in `sys.argv[1]`."""
        return self.run(*script(text), self.url, **variables)

"""MinIO behind a proxy that can misbehave. `buckets.py` runs this in a network namespace.

It takes orders on a Unix socket, and ends when its standard input does.
"""

import http.client
import re
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Listener
from pathlib import Path
from urllib.parse import unquote

import pyarrow.fs

MINIO, PROXY = ("127.0.0.1", 9000), ("127.0.0.1", 9001)
KEY, SECRET = "some-key", "some-secret"
ERRORS = {"403": "AccessDenied", "500": "InternalError", "503": "SlowDown"}


class Control:
    """Its own requests go straight to MinIO."""

    def __init__(self):
        self.files = pyarrow.fs.S3FileSystem(
            endpoint_override="http://{}:{}".format(*MINIO),
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            allow_bucket_creation=True,
            allow_delayed_open=True,
            retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        self.lock = threading.Lock()
        self.released = threading.Event()
        self.rules, self.seen = [], []

    def create(self, bucket):
        """Returns False while MinIO is starting."""
        self.heal()
        self.seen = []
        try:
            self.files.create_dir(bucket)
        except OSError:
            return False
        return True

    def put(self, objects):
        def write(path):
            with self.files.open_output_stream(path, compression=None) as stream:
                stream.write(objects[path])

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(write, objects))

    def get(self, path):
        return self.files.open_input_file(path).read()

    def paths(self, folder):
        found = self.files.get_file_info(pyarrow.fs.FileSelector(folder, True, recursive=True))
        return sorted(info.path for info in found if info.is_file)

    def fail(self, pattern, faults, forever):
        with self.lock:
            self.rules.append((pattern, list(faults), forever))

    def heal(self):
        with self.lock:
            self.rules = []
            self.released.set()
            self.released = threading.Event()

    def requests(self):
        return list(self.seen)

    def fault_for(self, request):
        with self.lock:
            for pattern, faults, forever in self.rules:
                if faults and re.search(pattern, request):
                    if forever:
                        faults.append(faults[0])
                    return faults.pop(0), self.released
        return None, None


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int((line := self.rfile.readline()).split(b";")[0], 16):
            parts += [line, self.rfile.read(size + 2)]
        return b"".join([*parts, line, self.rfile.readline()])

    def forward(self, body):
        connection = http.client.HTTPConnection(*MINIO)
        connection.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        for name, value in self.headers.items():
            connection.putheader(name, value)
        connection.endheaders(body)
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        headers = {name.title(): value for name, value in answer.getheaders()}
        headers.pop("Transfer-Encoding", None)
        return answer.status, headers, content

    def serve(self):
        body = self.read_body()
        request = f"{self.command} {unquote(self.path)} {self.headers.get('Range', '')}".strip()
        fault, released = control.fault_for(request)
        control.seen.append((request, fault))
        if fault == "stall":
            released.wait()
        if fault in ERRORS:
            status, headers = int(fault), {}
            content = f"<Error><Code>{ERRORS[fault]}</Code></Error>".encode()
        else:
            status, headers, content = self.forward(body)
        self.close_connection = fault in ("reset", "cut")
        if fault == "reset":  # after the store has done the work
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve


def take_orders(listener):
    connection = listener.accept()
    while True:
        name, args = connection.recv()
        try:
            connection.send(getattr(control, name)(*args))
        except OSError as error:
            connection.send(error)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    minio = subprocess.Popen(
        [
            Path(sys.prefix, "minio/bin/minio"),
            "server",
            "data",
            "--address",
            f"127.0.0.1:{MINIO[1]}",
        ],
        env={
            "HOME": Path.cwd(),
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
        },
        stdout=sys.stderr,
    )
    try:
        control = Control()
        proxy = ThreadingHTTPServer(PROXY, Proxy)
        proxy.socket.listen(128)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        threading.Thread(target=take_orders, args=[Listener("orders")], daemon=True).start()
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        minio.kill()

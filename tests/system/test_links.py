"""What a forwarder on a job's connections can read, and what happens when it flips a bit."""

import contextlib
import random
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import make_table, refusal, save, start_tracker, train, treering

PRIVATE_WORDS = [b"town 17", b"colour", b"train-rmse"]
ARGS = ["--data", "train.csv", "--rounds", 3, "max_depth=3", "nthread=1"]
HANDSHAKE_BYTES = 450  # each way, with TLS's

either_protection = pytest.mark.parametrize("encryption", ["on", "off"])


class Forwarder:
    """Stands before a port on loopback. Its two streams count the bytes of all connections."""

    def __init__(self, target, flip=None):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.seen = [bytearray(), bytearray()]  # towards the target, and back
        self.flip, self.has_flipped = flip, False  # the stream, and the bit in it
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, args=[target], daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self, target):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                threading.Thread(target=self._serve, args=[near, target], daemon=True).start()

    def _serve(self, near, target):
        with near, contextlib.suppress(OSError), socket.create_connection(target) as far:
            back = threading.Thread(target=self._pump, args=[far, near, 1], daemon=True)
            back.start()
            self._pump(near, far, 0)
            back.join()

    def _pump(self, source, sink, stream):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while block := bytearray(source.recv(1 << 16)):
                with self._lock:
                    if self.flip and self.flip[0] == stream:
                        byte, bit = divmod(self.flip[1] - 8 * len(self.seen[stream]), 8)
                        if 0 <= byte < len(block):
                            block[byte] ^= 1 << bit
                            self.has_flipped = True
                    self.seen[stream] += block
                sink.sendall(block)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class WatchedJob:
    """Two workers. One forwarder is between them, and one between task 1 and the tracker."""

    def __init__(self, flips=None, model="model.json", settings=({}, {})):
        flips = flips or {}
        tracker, variables = start_tracker(2, "--timeout", 10)
        variables["TREERING_TRANSPORT"] = "tcp"
        # A bound socket keeps the port from others, and SO_REUSEADDR lets the worker listen on it.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            port = reserved.getsockname()[1]
            targets = {"peer": port, "tracker": int(variables["DMLC_TRACKER_PORT"])}
            self.forwarders = {
                name: Forwarder(("127.0.0.1", target), flips.get(name))
                for name, target in targets.items()
            }
            advertised = f"127.0.0.1:{self.forwarders['peer'].port}"
            own = [
                {"DMLC_WORKER_PORT": port, "TREERING_ADVERTISE": advertised},
                {"DMLC_TRACKER_PORT": self.forwarders["tracker"].port},
            ]
            args = ["train", *ARGS, "--model", model]
            workers = [
                treering(*args, DMLC_TASK_ID=task, **(variables | own[task] | settings[task]))
                for task in range(2)
            ]
            for process in [*workers, tracker]:
                process.finish()
        self.notices, self.model = tracker.stderr, Path(model).read_bytes()
        for process in [*workers, tracker]:
            process.close()
        for forwarder in self.forwarders.values():
            forwarder.close()

    def readable_words(self, link):
        streams = self.forwarders[link].seen
        return [word for word in PRIVATE_WORDS if any(word in stream for stream in streams)]


@pytest.fixture
def expected():
    save(make_table(300))
    return train(*ARGS).model


def test_nothing_is_readable_unless_both_ends_turn_encryption_off(expected):
    off = {"TREERING_ENCRYPTION": "off"}
    for settings in [({}, {}), (off, {}), ({}, off)]:
        job = WatchedJob(settings=settings)
        assert job.model == expected
        assert job.readable_words("peer") == []
    job = WatchedJob(settings=(off, off))
    assert job.model == expected
    assert job.readable_words("peer")
    assert b"127.0.0.1" not in job.forwarders["tracker"].seen[0], "the tracker did not turn it off"


def test_an_unknown_setting_is_refused():
    assert "on or off" in refusal("tracker", "--workers", 1, TREERING_ENCRYPTION="no")


@either_protection
@pytest.mark.parametrize("link", ["peer", "tracker"])
def test_the_job_says_that_it_mended_damage(expected, monkeypatch, encryption, link):
    monkeypatch.setenv("TREERING_ENCRYPTION", encryption)
    # From the tracker, that byte lies in the Assignment.
    total = len(WatchedJob().forwarders[link].seen[1])
    job = WatchedJob({link: (1, 8 * (total // 2 if link == "peer" else total - 200))})
    assert job.model == expected
    assert re.search(r"rank \d.*: bytes were damaged on the way", job.notices)


@either_protection
@pytest.mark.parametrize("flips", [8, pytest.param(500, marks=pytest.mark.full)])
def test_no_flipped_bit_changes_the_model(expected, monkeypatch, encryption, flips):
    monkeypatch.setenv("TREERING_ENCRYPTION", encryption)
    undisturbed = WatchedJob().forwarders

    def flip_one(number):
        rng = random.Random(f"{encryption} {number}")
        link, stream = ["peer", "tracker"][number % 2], number // 2 % 2
        length = len(undisturbed[link].seen[stream])
        # Jobs differ a little in length, so a bit near the end may never come.
        for _ in range(10):
            bit = rng.randrange(8 * (min(length, HANDSHAKE_BYTES) if number % 3 == 0 else length))
            job = WatchedJob({link: (stream, bit)}, f"{number}.json")
            assert job.model == expected, (link, stream, bit)
            if job.forwarders[link].has_flipped:
                return True
        return False

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(flip_one, range(flips)))

"""Strangers on the ports of our own processes, the token's secrecy, and hostile text."""

import contextlib
import hashlib
import os
import random
import re
import socket
import struct
import sys
from pathlib import Path

import psutil
import pytest
from harness import (
    BUILD,
    PATIENCE,
    Process,
    make_table,
    refusal,
    report,
    save,
    start_tracker,
    train,
    treering,
    wait_until,
)
from wire import (
    CHALLENGE_BYTES,
    MAGIC,
    RESPONSE_BYTES,
    VERDICT_BYTES,
    Handshake,
    PlainLink,
    receive,
    with_checksum,
)

TOKEN = "the-secret-of-this-test"
MAX_PENDING_HANDSHAKES = 256
FRAME_OF_4_GIB = struct.pack("<I", 2**32 - 1) + bytes(100)
ESCAPES = "<\x1b[2J\x1b]0;title\x07\x9b31m\x08\x7f>"
ESCAPES_SHOWN = r"<\x1b[2J\x1b]0;title\x07\xc2\x9b31m\x08\x7f>"

on_each_port = pytest.mark.parametrize("target", ["tracker", "worker"])


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TREERING_TOKEN", TOKEN)


@pytest.fixture
def connect():
    """Connects to the port on which one of the test's processes listens."""
    with contextlib.ExitStack() as stack:
        yield lambda address: stack.enter_context(socket.create_connection(address, PATIENCE))


def listening_address(command):
    def find():
        sockets = command.process.net_connections("tcp")
        return [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]

    (address,) = wait_until(find)
    assert address[0] == "127.0.0.1"
    return address


def until_closed(connection):
    return receive(connection, 1 << 20)


def is_open(connection):
    connection.setblocking(False)
    try:
        until_closed(connection)
    except BlockingIOError:
        return True
    finally:
        connection.settimeout(PATIENCE)
    return False


def answer(challenge, token=TOKEN):
    return Handshake(challenge, token).response


def is_let_in(connection, response):
    connection.sendall(response)
    return any(receive(connection, VERDICT_BYTES)[:32])


def peak_memory(command):
    """Resident, and merely reserved, in MiB."""
    status = Path(f"/proc/{command.process.pid}/status").read_text()
    return [int(re.search(rf"{name}:\s*(\d+)", status)[1]) / 1024 for name in ("VmHWM", "VmPeak")]


class HalfStartedJob:
    """A tracker and the first of two workers, both listening. The model goes into a pipe, so the
    job cannot end before `finish` reads it."""

    def __init__(self):
        self.args = ["--data", save(make_table(200)), "--rounds", 3]
        self.reference = train(*self.args)
        os.mkfifo("pipe")
        self.args += ["--model", "pipe", "--report", "run.json"]
        self.tracker, self.variables = start_tracker(2)
        self.worker = self.start_worker(0)
        listening_address(self.worker)

    def start_worker(self, task, **variables):
        return treering("train", *self.args, DMLC_TASK_ID=task, **self.variables, **variables)

    def run_all_rounds(self):
        self.second = self.start_worker(1)
        self.tracker.wait_for(re.escape(self.reference.stdout))

    def finish(self):
        assert Path("pipe").read_bytes() == self.reference.model
        for process in (self.worker, self.second, self.tracker):
            assert not re.search("lost|linking up again|recovered", process.finish().stderr)
        assert report()["restarts"] == 0


@pytest.fixture
def job():
    return HalfStartedJob()


@on_each_port
def test_health_checks_do_not_hold_up_the_start(job, connect, target):
    address = listening_address(getattr(job, target))
    silent = [connect(address) for _ in range(5)]
    for nth in range(100):
        check = connect(address)
        if nth % 2:  # ends with a reset, as load balancers do
            check.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        check.close()
    job.run_all_rounds()
    assert all(map(is_open, silent)), "the job did not wait for them to time out"
    job.finish()


@on_each_port
@pytest.mark.parametrize("linked", [False, True], ids=["forming", "linked"])
def test_junk_is_turned_away_and_takes_no_memory(job, connect, target, linked):
    if linked:
        job.run_all_rounds()
    process = getattr(job, target)
    address = listening_address(process)
    # A request that is shorter than the handshake's response would have to time out.
    request = b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: %b\r\n\r\n" % (b"x" * 100)
    resident, reserved = peak_memory(process)
    for junk in [request, random.Random(0).randbytes(1 << 20), FRAME_OF_4_GIB] * 32:
        stranger = connect(address)
        with contextlib.suppress(ConnectionError):
            stranger.sendall(junk)
        assert not any(until_closed(stranger)[CHALLENGE_BYTES:])
    assert peak_memory(process)[0] < resident + 16  # half of what was sent
    assert peak_memory(process)[1] < reserved + 1024  # a thread's first malloc reserves 128
    if not linked:
        job.run_all_rounds()
    job.finish()


def test_bad_frames_end_only_their_connection_even_with_the_token(monkeypatch, connect):
    monkeypatch.setenv("TREERING_ENCRYPTION", "off")
    job = HalfStartedJob()
    address = listening_address(job.tracker)
    _, reserved = peak_memory(job.tracker)
    endless_string = b"\0" + struct.pack("<Q", 2**32)
    for bad in [FRAME_OF_4_GIB, frame(b""), frame(b"\xff" * 100), frame(endless_string)]:
        link = PlainLink(connect(address), TOKEN)
        link.send(bad)
        assert link.until_closed() == b""
    assert peak_memory(job.tracker)[1] < reserved + 1024
    job.run_all_rounds()
    job.finish()


@on_each_port
@pytest.mark.parametrize("dribble", [b"", b"x"], ids=["idle", "dribbling"])
def test_a_crowd_is_bounded_and_keeps_no_worker_out(job, connect, target, dribble):
    process = getattr(job, target)
    address = listening_address(process)
    descriptors = process.process.num_fds()
    crowd = []
    for nth in range(2 * MAX_PENDING_HANDSHAKES):
        crowd.append(connect(address))
        assert len(receive(crowd[-1], CHALLENGE_BYTES)) == CHALLENGE_BYTES
        for stranger in crowd if nth % 32 == 31 else []:
            with contextlib.suppress(ConnectionError):
                stranger.sendall(dribble)
    assert not any(map(is_open, crowd[:MAX_PENDING_HANDSHAKES])), "the oldest made room"
    assert process.process.num_fds() <= descriptors + MAX_PENDING_HANDSHAKES + 4
    job.run_all_rounds()
    assert all(map(is_open, crowd[-200:])), "the job did not wait for them to time out"
    job.finish()


@on_each_port
def test_wrong_and_replayed_proofs_are_refused(job, connect, target):
    address = listening_address(getattr(job, target))
    honest, wrong, replaying = (connect(address) for _ in range(3))
    overheard = answer(receive(honest, CHALLENGE_BYTES))
    assert is_let_in(honest, overheard)
    assert not is_let_in(wrong, answer(receive(wrong, CHALLENGE_BYTES), "other"))
    receive(replaying, CHALLENGE_BYTES)
    assert not is_let_in(replaying, overheard)
    assert until_closed(wrong) == until_closed(replaying) == b""
    job.run_all_rounds()
    job.finish()


def test_another_jobs_worker_neither_joins_nor_displaces(job):
    for task in range(2):
        errors = job.start_worker(task, TREERING_TOKEN="other-secret").finish(status=2).stderr
        assert "has another token" in errors
        assert "other-secret" not in errors
    job.run_all_rounds()
    job.finish()


def test_a_worker_tells_an_impostor_nothing():
    with socket.create_server(("127.0.0.1", 0)) as impostor:
        impostor.settimeout(PATIENCE)
        address = {"DMLC_TRACKER_URI": "127.0.0.1", "DMLC_TRACKER_PORT": impostor.getsockname()[1]}
        worker = treering("train", "--data", save(make_table(100)), DMLC_TASK_ID=0, **address)
        with impostor.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            connection.sendall(with_checksum(MAGIC + bytes(32)))
            response = receive(connection, RESPONSE_BYTES)
            connection.sendall(with_checksum(response[40:72]))  # its own proof, sent back
            assert until_closed(connection) == b""
    assert TOKEN.encode() not in response
    assert "has another token" in worker.finish(status=2).stderr


def test_the_default_secret_is_private_and_shared_by_one_users_processes(monkeypatch):
    monkeypatch.delenv("TREERING_TOKEN")
    args = ["train", "--data", save(make_table(100)), "--rounds", 2]
    tracker, variables = start_tracker(1)
    secret = Path("config/treering/secret")
    assert secret.stat().st_mode & 0o077 == 0
    assert "token" in refusal(*args, DMLC_TASK_ID=0, XDG_CONFIG_HOME="other-user", **variables)
    worker = treering(*args, DMLC_TASK_ID=0, **variables).finish()
    assert_hidden(secret.read_text(), tracker.finish(), worker)


def assert_hidden(secret, *commands):
    files = [path for path in Path().rglob("*") if path.is_file() and path.name != "secret"]
    texts = [path.read_bytes() for path in files]
    texts += [(command.stdout + command.stderr).encode() for command in commands]
    key = hashlib.sha256(secret.encode())
    for form in (secret.encode(), key.digest(), key.hexdigest().encode()):
        assert not any(form in text for text in texts)


def test_a_launchers_token_is_in_no_arguments_log_or_file():
    os.mkfifo("pipe")
    args = ["--data", save(make_table(200)), "--rounds", 3, "--workers", 2, "--model", "pipe"]
    job = treering("train", *args, "--report", "run.json", "--checkpoint-dir", "saved")
    job.wait_for(r"\ttrain-")
    secret = job.worker(0).environ()["TREERING_TOKEN"]
    assert re.fullmatch("[0-9a-f]{64}", secret)
    for process in [job.process, *job.descendants()]:
        assert secret not in " ".join(process.cmdline())
    Path("model.json").write_bytes(Path("pipe").read_bytes())
    job.finish()
    assert Path("run.json").exists()
    assert list(Path("saved").iterdir())
    assert_hidden(secret, job)


def assert_escaped(text, times):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
    assert text.count(ESCAPES_SHOWN) >= times, text


def test_escapes_in_a_workers_output_are_shown_not_obeyed():
    script = (
        "import os, sys\n"
        "for stream in 1, 2:\n"
        "    for byte in os.fsencode(sys.argv[1]): os.write(stream, bytes([byte]))"
    )
    job = treering("run", "-np", 2, "--", sys.executable, "-c", script, ESCAPES + "é木").finish()
    for text in (job.stdout, job.stderr):
        assert_escaped(text, times=2)
        assert text.count("é木") == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_escapes_in_a_trainers_notices_and_errors(workers):
    folder = Path(ESCAPES)
    folder.mkdir()
    (folder / "round-000001.checkpoint").write_text("torn")
    args = ["--rounds", 1, "--workers", workers]
    job = train("--data", save(make_table(100)), "--checkpoint-dir", folder, *args)
    assert_escaped(job.stderr, times=1)
    assert_escaped(refusal("train", "--data", folder / "missing.csv", *args), times=1)


def frame(body):
    return struct.pack("<I", len(body)) + body


def string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def test_escapes_in_each_message_to_the_tracker(connect, monkeypatch):
    monkeypatch.setenv("TREERING_ENCRYPTION", "off")
    version = treering("--version").finish().stdout.split()[1]
    tracker, _ = start_tracker(1)
    text = string(ESCAPES + "\r")
    peer = text + string("127.0.0.1") + struct.pack("<HIQ", 0, 0, 1)
    peer += text + bytes(16) + bytes(9)  # its cores, machine and wish
    after_peer = struct.pack("<iQ?I?", 0, 1, False, 0, False) + text + bytes(17)
    messages = [  # as in src/net/messages.h
        b"\0" + string(version) + bytes(12) + peer + after_peer,  # Join
        b"\x04" + bytes(8) + text,  # Line
        b"\x08" + text,  # Text
        b"\x05" + string("topic") + text,  # Notice
        b"\x07" + struct.pack("<i", 1) + text,  # Failed, which also shows the host's name
    ]
    worker = PlainLink(connect(listening_address(tracker)), TOKEN)
    worker.send(b"".join(map(frame, messages)))
    tracker.wait_for("error: ")
    worker.connection.close()
    assert_escaped(tracker.finish(status=1).stdout, times=2)
    assert_escaped(tracker.stderr, times=3)


def test_twenty_jobs_at_once_keep_to_themselves():
    def options(nth):
        return ["--data", f"{nth}.csv", "--rounds", 2]

    for nth in range(20):
        save(make_table(100 + nth, seed=nth), f"{nth}.csv")
        os.mkfifo(f"{nth}.pipe")
    # None can end before its model is read, so all twenty are alive together.
    jobs = [
        treering("train", *options(nth), "--workers", 2, "--model", f"{nth}.pipe")
        for nth in range(20)
    ]
    for job in jobs:
        job.wait_for(r"\ttrain-")
    assert len({listening_address(job) for job in jobs}) == 20
    assert len({job.worker(0).environ()["TREERING_TOKEN"] for job in jobs}) == 20
    for nth, job in enumerate(jobs):
        assert Path(f"{nth}.pipe").read_bytes() == train(*options(nth)).model
        assert "lost" not in job.finish().stderr


def test_an_empty_secret_is_refused_and_a_line_end_is_no_part_of_one(monkeypatch):
    monkeypatch.delenv("TREERING_TOKEN")
    secret = Path("config/treering/secret")
    secret.parent.mkdir(parents=True)
    secret.write_text("\n")
    assert "is empty" in treering("tracker", "--workers", 1).finish(status=2).stderr
    secret.write_text("abc\n")
    tracker, variables = start_tracker(1)
    Process(BUILD / "treering-drill", DMLC_TASK_ID=0, TREERING_TOKEN="abc", **variables).finish()
    tracker.finish()

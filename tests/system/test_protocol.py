"""A client that is written from docs/protocol.md gets an answer from the tracker."""

import contextlib
import re
import socket
import struct
import subprocess
import threading

import pytest
from harness import PATIENCE, ROOT, start_tracker
from wire import PlainLink, shake_hands


def kinds(heading):
    table = (ROOT / "docs/protocol.md").read_text().partition(heading)[2].partition("\n\n")[0]
    return {name: int(kind) for kind, name in re.findall(r"\| (\d+) \| `(\w+)`", table)}


def test_the_kinds_are_numbered_as_in_the_source():
    source = (ROOT / "src/net/messages.h").read_text()
    for variant, heading in [("Worker", "| from a worker |"), ("Tracker", "| from the tracker |")]:
        listed = re.search(rf"using {variant}Message =\s*std::variant<(.*?)>", source, re.S)[1]
        names = re.findall(r"[A-Z]\w+", listed)
        assert kinds(heading) == {name: kind for kind, name in enumerate(names)}


def ask_in_plain_text(connection, question):
    link = PlainLink(connection, "secret")
    link.send(question)
    return link.until_closed()


def ask_through_openssl(connection, question):
    """The openssl command takes the connection over after the handshake."""
    key = shake_hands(connection, "secret", allows_plain_text=False)

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while block := source.recv(1 << 16):
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)

    with socket.socket(socket.AF_UNIX) as door:
        door.bind("door")
        door.listen()
        door.settimeout(PATIENCE)
        command = ["openssl", "s_client", "-unix", "door", "-quiet", "-tls1_3", "-psk", key.hex()]
        command += ["-psk_identity", "treering", "-record_padding", "37", "-ignore_unexpected_eof"]
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client,
            door.accept()[0] as near,
        ):
            pumps = [
                threading.Thread(target=pump, args=ends)
                for ends in [(near, connection), (connection, near)]
            ]
            for thread in pumps:
                thread.start()
            answer = client.communicate(question, timeout=PATIENCE)[0]
            for thread in pumps:
                thread.join()
    return answer


@pytest.mark.parametrize("ask", [ask_in_plain_text, ask_through_openssl])
def test_asking_for_the_status(monkeypatch, ask):
    monkeypatch.setenv("TREERING_TOKEN", "secret")
    monkeypatch.setenv("TREERING_ENCRYPTION", "off")
    port = int(start_tracker(3)[1]["DMLC_TRACKER_PORT"])
    with socket.create_connection(("127.0.0.1", port)) as connection:
        answer = ask(connection, struct.pack("<IB", 1, kinds("| from a worker |")["Ask"]))
    length, kind, _, generation, faults, _, ranks = struct.unpack_from("<IBdIQQQ", answer)
    assert (length, kind) == (len(answer) - 4, kinds("| from the tracker |")["Status"])
    assert (generation, faults, ranks) == (0, 0, 3)

"""A client of treering's links, written from docs/protocol.md."""

import contextlib
import hashlib
import hmac
import itertools
import os
import struct

from xxhash import xxh3_64_intdigest

MAGIC = b"treerng\x04"
CHALLENGE_BYTES, RESPONSE_BYTES, VERDICT_BYTES = 48, 80, 40
PROOF_OF_DIALLER, PROOF_OF_LISTENER, LINK_KEY = range(3)


def receive(connection, size):
    """Fewer bytes only if the other side hangs up."""
    received = b""
    with contextlib.suppress(ConnectionError):
        while len(received) < size and (more := connection.recv(size - len(received))):
            received += more
    return received


def with_checksum(message):
    return message + struct.pack("<Q", xxh3_64_intdigest(message))


class Handshake:
    """The dialler's side, towards a tracker."""

    def __init__(self, challenge, token, allows_plain_text=True):
        own = os.urandom(16) + bytes(16) + struct.pack("<Q", allows_plain_text)
        self._signed, self._key = challenge + own, hashlib.sha256(token.encode()).digest()
        self.response = with_checksum(own + self.sign(PROOF_OF_DIALLER))

    def sign(self, purpose):
        return hmac.digest(self._key, self._signed + struct.pack("<Q", purpose), "sha512")[:32]


def shake_hands(connection, token, allows_plain_text=True):
    """Returns the link's key."""
    challenge = receive(connection, CHALLENGE_BYTES)
    assert challenge == with_checksum(MAGIC + challenge[8:-8])
    handshake = Handshake(challenge, token, allows_plain_text)
    connection.sendall(handshake.response)
    assert receive(connection, VERDICT_BYTES) == with_checksum(handshake.sign(PROOF_OF_LISTENER))
    return handshake.sign(LINK_KEY)


class PlainLink:
    """To a listener that has TREERING_ENCRYPTION=off."""

    def __init__(self, connection, token):
        self.connection = connection
        key = shake_hands(connection, token)
        self._out, self._in = (itertools.count(xxh3_64_intdigest(key, side)) for side in (0, 1))

    @staticmethod
    def _header(data, seeds):
        checksum = xxh3_64_intdigest(data, next(seeds) % 2**64)
        return struct.pack("<IIQ", len(data), len(data) ^ 0xFFFFFFFF, checksum)

    def send(self, data):
        self.connection.sendall(self._header(data, self._out) + data)

    def until_closed(self):
        received = b""
        while header := receive(self.connection, 16):
            data = receive(self.connection, int.from_bytes(header[:4], "little"))
            assert header == self._header(data, self._in)
            received += data
        return received

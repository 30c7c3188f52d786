"""Authenticated encryption for multicast, where CURVE does not apply."""

import os
import struct
import time

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from plotcast.errors import MessageError
from plotcast.transport.keys import KEY_REMEDY, Key

BEACON, DATA, STREAM, REQUEST = range(4)
# A time from further off is a replay of an old job, or comes from a host whose clock is wrong.
MOST_CLOCK_SKEW_SECONDS = 120

_MAGIC, _VERSION = b"PM", 1
_HEAD = struct.Struct("<2sB16sBQ")  # magic, version, session, channel, counter
_NONCE = struct.Struct("<IQ")  # channel, counter


def session_of(packet: bytes) -> bytes:
    """Returns the session that a packet claims to be of, which is not yet proved."""
    return packet[3:19]


def is_fresh(sent: float) -> bool:
    return abs(sent - time.time()) < MOST_CLOCK_SKEW_SECONDS


class Sealer:
    """Encrypts one sender's packets. Its random session gives it a key, so no nonce repeats."""

    def __init__(self, key: Key) -> None:
        self._session = os.urandom(16)
        self._cipher = ChaCha20Poly1305(key.derive("multicast", self._session))
        self._counter = 0

    def seal(self, channel: int, plain: bytes) -> bytes:
        self._counter += 1
        head = _HEAD.pack(_MAGIC, _VERSION, self._session, channel, self._counter)
        return head + self._cipher.encrypt(_NONCE.pack(channel, self._counter), plain, head)


class _KnownSession(msgspec.Struct):
    cipher: ChaCha20Poly1305
    counters: dict[int, int]
    heard_at: float = 0.0


class Opener:
    """Decrypts the packets of any number of sessions, and drops those that are replayed."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self._sessions: dict[bytes, _KnownSession] = {}  # only those that proved to have the key

    def open(self, channel: int, packet: bytes) -> tuple[bytes, bytes] | None:
        """Returns the session and the plain message, or None for a replay. Raises MessageError."""
        if len(packet) < _HEAD.size or not packet.startswith(_MAGIC):
            raise MessageError("corrupt: it is not a plotcast message")
        _, version, name, _, counter = _HEAD.unpack_from(packet)
        if version != _VERSION:
            raise MessageError(f"newer format: multicast version {version}; upgrade plotcast here")
        session = self._sessions.get(name) or _KnownSession(
            ChaCha20Poly1305(self._key.derive("multicast", name)), {}
        )
        try:
            nonce = _NONCE.pack(channel, counter)
            plain = session.cipher.decrypt(nonce, packet[_HEAD.size :], packet[: _HEAD.size])
        except InvalidTag:
            raise MessageError(
                f"wrong key: it was not sealed with this {self._key!r}; if the job is yours, "
                f"{KEY_REMEDY}"
            ) from None
        if counter <= session.counters.get(channel, 0):
            return None
        session.counters[channel], session.heard_at = counter, time.monotonic()
        self._sessions[name] = session
        return name, plain

    def knows(self, session: bytes) -> bool:
        return session in self._sessions

    def forget_quiet_sessions(self) -> None:
        """Forgets sessions so old that a replay would be stale, even from a clock that is ahead."""
        since = time.monotonic() - 2 * MOST_CLOCK_SKEW_SECONDS - 1
        self._sessions = {name: s for name, s in self._sessions.items() if s.heard_at > since}

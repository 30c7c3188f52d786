"""The subscribing end of an ipc:// connection, on a plain socket.

A ZeroMQ socket and the monitor that tells of its end take four descriptors, and polling them takes
time for each. This takes one, which can go into a selector. It speaks ZMTP 3.0 without security
(ZeroMQ RFC 23), so to the publisher's XPUB it is an XSUB like any other:

    both send a greeting of 64 bytes, and then the command READY
    this end sends its subscription
    both send frames: a byte of flags, a length of 1 or 8 bytes, and the message
"""

import selectors
import socket
from collections.abc import Iterator

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.transport.sockets import SOCKET_LIMIT_BYTES

_GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\x00")
_READY = b"\x05READY\x0bSocket-Type\x00\x00\x00\x04XSUB"
_LONG, _COMMAND = 2, 4
_READ_BYTES = 256 * KIB
_READS_PER_TURN = 32
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class IpcChannel:
    """One ipc:// connection. While connected, it is in the selector with `owner` as its data."""

    def __init__(
        self, address: str, topic: bytes, selector: selectors.BaseSelector, owner: object
    ) -> None:
        path = address.removeprefix("ipc://")
        self._path = "\0" + path[1:] if path.startswith("@") else path
        self._topic, self._selector, self._owner = topic, selector, owner
        self._socket: socket.socket | None = None
        self._received, self._unsent = bytearray(), bytearray()
        self._is_greeted = self._awaits_room = False

    @property
    def is_connected(self) -> bool:
        return self._socket is not None

    def connect(self) -> None:
        """Connects and greets the publisher. Raises OSError, also if nobody listens there."""
        made = socket.socket(socket.AF_UNIX)
        try:
            made.setblocking(False)
            made.connect(self._path)
            self._selector.register(made, selectors.EVENT_READ, self._owner)
        except OSError:
            made.close()
            raise
        self._socket, self._is_greeted, self._awaits_room = made, False, False
        self._write(_GREETING + _framed(_READY, _COMMAND))

    def messages(self) -> Iterator[bytes]:
        """Yields what has arrived. At a message too large, it hangs up and raises MessageError."""
        if self._unsent:
            self._write(b"")
        for _ in range(_READS_PER_TURN):
            try:
                data = self._socket.recv(_READ_BYTES) if self._socket else b""
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self.close()
                return
            self._received += data
            yield from self._whole_messages()

    def send(self, message: bytes) -> None:
        self._write(_framed(message))

    def close(self) -> None:
        if self._socket:
            self._selector.unregister(self._socket)
            self._socket.close()
        self._socket, self._received, self._unsent = None, bytearray(), bytearray()

    def _whole_messages(self) -> Iterator[bytes]:
        received = self._received
        if not self._is_greeted and len(received) >= len(_GREETING):
            del received[: len(_GREETING)]
            self._is_greeted = True
        while self._is_greeted and received:
            flags = received[0]
            if len(received) < (start := 9 if flags & _LONG else 2):
                return
            if (size := int.from_bytes(received[1:start], "big")) > SOCKET_LIMIT_BYTES:
                self.close()
                raise MessageError(f"oversized: more than {SOCKET_LIMIT_BYTES:,} bytes")
            if len(received) < start + size:
                return
            message = bytes(memoryview(received)[start : start + size])
            del received[: start + size]
            if not flags & _COMMAND:
                yield message
            elif message.startswith(b"\x05READY"):
                # ZeroMQ may take a subscription that comes before its READY for a command.
                self.send(b"\x01" + self._topic)

    def _write(self, data: bytes) -> None:
        if self._socket is None:
            return
        self._unsent += data
        try:
            del self._unsent[: self._socket.send(self._unsent, _NO_SIGNAL)]
        except BlockingIOError:
            pass
        except OSError:  # The publisher is gone, but its last messages can still be read.
            self._unsent.clear()
        if self._awaits_room != bool(self._unsent):
            self._awaits_room = bool(self._unsent)
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
            self._selector.modify(self._socket, events, self._owner)


def _framed(body: bytes, flags: int = 0) -> bytes:
    if len(body) < 256:
        return bytes((flags, len(body))) + body
    return bytes((flags | _LONG,)) + len(body).to_bytes(8, "big") + body

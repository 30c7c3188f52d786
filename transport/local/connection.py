"""A viewer's connection to one publisher."""

import selectors
import time
from collections.abc import Iterator
from typing import BinaryIO

import msgspec
import zmq

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import Ack, Resume
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin
from plotcast.store.attributes import Attribute
from plotcast.support.locks import is_held
from plotcast.transport import descriptors, sockets
from plotcast.transport.local.discovery import EXIT_MARK
from plotcast.transport.local.zmtp import IpcChannel

_RESUME_PAUSE_SECONDS = 0.2
_MESSAGES_PER_TURN = 64


class InprocChannel:
    """To a publisher in this very process, which only ZeroMQ can reach."""

    is_connected = True

    def __init__(self, address: str, topic: bytes, poller: zmq.Poller) -> None:
        self.socket, self._poller = sockets.open_socket(zmq.XSUB), poller
        self.socket.connect(address)
        self.send(b"\x01" + topic)
        poller.register(self.socket, zmq.POLLIN)

    def messages(self) -> Iterator[bytes]:
        return sockets.waiting_messages(self.socket, _MESSAGES_PER_TURN)

    def send(self, message: bytes) -> None:
        self.socket.send(message, zmq.NOBLOCK)

    def close(self) -> None:
        self._poller.unregister(self.socket)
        self.socket.close()


class LocalConnection:
    def __init__(
        self,
        address: str,
        topic: bytes,
        sink: Sink,
        origin: Origin,
        poller: zmq.Poller,
        selector: selectors.BaseSelector,
        entry_file: BinaryIO | None = None,
    ) -> None:
        """`entry_file` is the publisher's entry, if discovery found it."""
        self.incoming = IncomingStream(sink, origin)
        self._topic, self._sink, self._store = topic, sink, sink.store
        self._entry_file = entry_file
        self._resumed_at = time.monotonic()
        self.channel = (
            InprocChannel(address, topic, poller)
            if address.startswith("inproc://")
            else IpcChannel(address, topic, selector, self)
        )
        self.failing_since: float | None = None
        if (error := self.connect()) and error.errno in descriptors.LACKING:
            raise error

    def connect(self) -> OSError | None:
        """Returns why it failed. Nobody may be listening yet."""
        try:
            if isinstance(self.channel, IpcChannel):
                self.channel.connect()
        except OSError as error:
            self.failing_since = self.failing_since or time.monotonic()
            return error
        self.failing_since = None
        return None

    def read(self) -> bool:
        """Store some of what has arrived. False if there was nothing."""
        arrived = False
        try:
            for message in self.channel.messages():
                arrived = True
                self._send(self.incoming.receive(message))
        except MessageError as error:
            self._sink.reject("a message", error)
        return arrived

    def tend(self) -> None:
        now = time.monotonic()
        if self.incoming.needs_resume and now - self._resumed_at > _RESUME_PAUSE_SECONDS:
            self._resumed_at = now
            self._send(self.incoming.resume())

    @property
    def expects_more(self) -> bool:
        return not self.incoming.publishers or bool(self._unfinished())

    @property
    def is_owner_exiting(self) -> bool:
        """It has closed its socket, and keeps its entry until its exit status is in it."""
        presences = self._store.liveness.presences
        return self.is_owner_alive and any(presences[p].awaits_status for p in self._unfinished())

    @property
    def is_owner_alive(self) -> bool:
        """Its entry may have been deleted under it."""
        return self._entry_file is not None and is_held(self._entry_file.fileno())

    def conclude(self) -> None:
        """The publisher is gone."""
        status, liveness = b"", self._store.liveness
        if self._entry_file is not None:
            self._entry_file.readline()
            farewell = self._entry_file.read(envelope.MAX_MESSAGE_BYTES)
            if farewell[:-1].endswith(EXIT_MARK):
                farewell, status = farewell[: -len(EXIT_MARK) - 1], farewell[-1:]
            self.incoming.receive_farewell(farewell)
        for publisher in self._unfinished():
            if status:
                told = Attribute(1, msgspec.msgpack.encode(status[0]))
                liveness.describe(publisher, {"exit_status": told})
            has_closed = liveness.presences[publisher].awaits_status or status
            liveness.hear(publisher, "finished" if has_closed else "dead", age=None)

    def close(self) -> None:
        self.channel.close()
        if self._entry_file is not None:
            self._entry_file.close()

    def _unfinished(self) -> list[str]:
        presences = self._store.liveness.presences
        return [p for p in self.incoming.publishers if not presences[p].ended]

    def _send(self, request: Resume | Ack | None) -> None:
        if request is not None:
            self.channel.send(envelope.pack(self._topic, request))

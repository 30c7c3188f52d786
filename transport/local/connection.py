"""A viewer's connection to one publisher."""

import contextlib
import time
from typing import BinaryIO

import zmq

from plotcast.locks import is_held
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import Ack, Resume
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin
from plotcast.transport import sockets

_RESUME_PAUSE_SECONDS = 0.2
_MESSAGES_PER_TURN = 64


class LocalConnection:
    def __init__(
        self,
        address: str,
        topic: bytes,
        sink: Sink,
        origin: Origin,
        entry_file: BinaryIO | None = None,
    ) -> None:
        """`entry_file` is the publisher's entry, if discovery found it."""
        self.incoming = IncomingStream(sink, origin)
        self.disconnected_at: float | None = None
        self._address = address
        self._topic = topic
        self._store = sink.store
        self._entry_file = entry_file
        self._resumed_at = time.monotonic()
        self.socket = sockets.open_socket(zmq.XSUB)
        try:
            self.monitor = self.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        except zmq.ZMQError:
            self.socket.close()
            raise
        self.socket.connect(address)
        self.socket.send(b"\x01" + topic)

    def read(self) -> bool:
        """Store some of what has arrived. False if there was nothing."""
        arrived = False
        for message in sockets.waiting_messages(self.socket, _MESSAGES_PER_TURN):
            arrived = True
            self._send(self.incoming.receive(message))
        return arrived

    def note_disconnection(self) -> None:
        for _ in sockets.waiting_messages(self.monitor, 64):
            self.disconnected_at = time.monotonic()

    def tend(self) -> None:
        now = time.monotonic()
        if self.incoming.needs_resume and now - self._resumed_at > _RESUME_PAUSE_SECONDS:
            self._resumed_at = now
            self._send(self.incoming.resume())

    def reconnect(self) -> None:
        """ZeroMQ does not come back by itself after it cut a connection."""
        self.disconnected_at = None
        with contextlib.suppress(zmq.ZMQError):
            self.socket.disconnect(self._address)
        self.socket.connect(self._address)

    @property
    def expects_more(self) -> bool:
        return not self.incoming.publishers or bool(self._unfinished())

    @property
    def is_owner_alive(self) -> bool:
        """Its entry may have been deleted under it."""
        return self._entry_file is not None and is_held(self._entry_file.fileno())

    def conclude(self) -> None:
        """The publisher is gone."""
        if self._entry_file is not None:
            self._entry_file.readline()
            self.incoming.receive_farewell(self._entry_file.read(envelope.MAX_MESSAGE_BYTES))
        for publisher in self._unfinished():
            self._store.liveness.hear(publisher, "dead", age=None)

    def close(self) -> None:
        self.socket.disable_monitor()
        self.monitor.close(linger=0)
        self.socket.close()
        if self._entry_file is not None:
            self._entry_file.close()

    def _unfinished(self) -> list[str]:
        presences = self._store.liveness.presences
        return [p for p in self.incoming.publishers if not presences[p].ended]

    def _send(self, request: Resume | Ack | None) -> None:
        if request is not None:
            self.socket.send(envelope.pack(self._topic, request), zmq.NOBLOCK)

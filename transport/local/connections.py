"""A viewer's connections to the publishers on its own host.

LocalConnections reads the registry whenever the viewer's bell rings, and on each `tend`. It opens a
LocalConnection to each publisher that the viewer selects, and closes it when that publisher's entry
has gone. One that cannot be connected to goes on the WaitingList, so that the user is told.
"""

import contextlib
import functools
import math
import selectors
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import BinaryIO

import msgspec
import zmq

from plotcast.errors import MessageError, PlotcastError
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import Ack, Resume
from plotcast.protocol.sink import Origin, Sink
from plotcast.store.attributes import Attribute
from plotcast.store.identity import stands_in_for
from plotcast.support import notices
from plotcast.support.locks import is_held
from plotcast.transport import descriptors, sockets
from plotcast.transport.descriptors import DescriptorWatch, limit_text
from plotcast.transport.local import shared_memory
from plotcast.transport.local.copier import Copier
from plotcast.transport.local.discovery import (
    EXIT_MARK,
    Claim,
    PublisherEntry,
    Registry,
    ViewerEntry,
)
from plotcast.transport.local.journals import Journals
from plotcast.transport.local.zmtp import IpcChannel

_RESUME_PAUSE_SECONDS = 0.2
_MESSAGES_PER_TURN = 64

_RETELL_SECONDS = 10.0
_MOST_NAMED = 5

# A publisher's lock and its connection do not end at the same moment, nor in a fixed order.
_GRACE_SECONDS = 0.25
_PATIENCE_SECONDS = 5.0
DESCRIPTORS_PER_WORKER = 2  # its connection, and its entry


class InprocChannel:
    """Connects to a publisher in this very process. zmtp.py has the same methods for IPC."""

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
    """A viewer's connection to one publisher."""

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
        """Tries to connect, and returns the error if that fails, as when nobody listens yet."""
        try:
            if isinstance(self.channel, IpcChannel):
                self.channel.connect()
        except OSError as error:
            self.failing_since = self.failing_since or time.monotonic()
            return error
        self.failing_since = None
        return None

    def read(self) -> bool:
        """Stores some of what has arrived, and tells whether there was anything."""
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
        """Tells whether the publisher has closed, and keeps its entry for its exit status."""
        presences = self._store.liveness.presences
        return self.is_owner_alive and any(presences[p].awaits_status for p in self._unfinished())

    @property
    def is_owner_alive(self) -> bool:
        """Tells whether the publisher still locks its entry, even if that has been deleted."""
        return self._entry_file is not None and is_held(self._entry_file.fileno())

    def conclude(self) -> None:
        """Reads what a publisher that is gone has left in its entry, and notes how it ended."""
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


class WaitingList:
    """The publishers that a viewer has found but cannot connect to. None may go unnoticed."""

    def __init__(self, sink: Sink) -> None:
        self.entries: dict[str, PublisherEntry] = {}
        self._sink, self._watch, self._once = sink, DescriptorWatch(), notices.Once()
        self._untold: dict[str, PublisherEntry] = {}
        self._told_at = -_RETELL_SECONDS

    def admit(
        self, entries: Sequence[PublisherEntry], cost: int, join: Callable[[PublisherEntry], None]
    ) -> None:
        """Joins as many as there is room for, the oldest first. The rest wait for the next call."""
        before, self.entries = self.entries, {}
        spare = self._watch.spare(cost * len(entries)) if entries else 0
        for entry in entries:
            if (spare := spare - cost) >= 0 and self._joins(entry, join):
                self._sink.unreached.discard(entry.id)
                self._untold.pop(entry.id, None)
                continue
            self.entries[entry.id] = entry
            if entry.id not in before:
                self._sink.unreached.add(entry.id)
                self._sink.stats.rejected += 1
                self._untold[entry.id] = entry
        if time.monotonic() - self._told_at >= _RETELL_SECONDS:
            self.tell()

    def cannot_look(self) -> None:
        if self._once.warn("look", f"cannot look for workers, so some are missed: {limit_text()}"):
            self._sink.stats.rejected += 1

    def cannot_reach(self, entry: PublisherEntry, error: OSError) -> None:
        if entry.id not in self._sink.unreached:
            self._sink.unreached.add(entry.id)
            self._sink.stats.rejected += 1
            who = f"worker {entry.identity.worker} of run {entry.identity.run!r}"
            text = (
                f"cannot connect to {who} at {entry.addresses[-1]} ({error.strerror}), so its "
                "plots are missing; give both a short PLOTCAST_DIR that they share"
            )
            self._once.warn(entry.id, notices.printable(text))

    def tell(self) -> None:
        """Warns of the publishers that were put on the list since the last warning."""
        if not self._untold:
            return
        identities = [entry.identity for entry in self._untold.values()]
        names = notices.listed([f"{i.worker} of run {i.run!r}" for i in identities], _MOST_NAMED)
        notices.warn(
            f"cannot connect to {notices.counted(len(identities), 'worker')} "
            f"({notices.printable(names)}), whose plots are missing until others end: "
            f"{limit_text()}"
        )
        self._untold, self._told_at = {}, time.monotonic()

    def _joins(self, entry: PublisherEntry, join: Callable[[PublisherEntry], None]) -> bool:
        try:
            join(entry)
        except (OSError, zmq.ZMQError):
            return False
        return True


class LocalConnections:
    def __init__(
        self, registry: Registry, entry: ViewerEntry, claim: Claim, poller: zmq.Poller, sink: Sink
    ) -> None:
        self._registry, self._entry, self._claim = registry, entry, claim
        self._selection = entry.selection
        self._topic = entry.id.encode()
        self._poller = poller
        self._sink = sink
        registry.viewers()  # Listing the viewers clears away what killed ones have left.
        discovered = {address for found in registry.publishers() for address in found.addresses}
        self._undiscovered = [a for a in entry.selection.addresses if a not in discovered]
        # A connection's key is its publisher's id, or its address if that has no entry here.
        self._connections: dict[str, LocalConnection] = {}
        self._found: dict[str, PublisherEntry] = {}
        self._inproc: dict[object, LocalConnection] = {}  # by socket
        self._missed_at: dict[str, float] = {}
        self._waiting = WaitingList(sink)
        self._slots = shared_memory.SlotReader(Copier())
        self._selector = selectors.DefaultSelector()
        poller.register(self._selector.fileno(), zmq.POLLIN)
        self._journals = Journals(entry.id, sink)
        self._open_bell()

    @property
    def expects_more(self) -> bool:
        """Tells whether a publisher that was found has not ended yet."""
        connections = (self._connections[key] for key in self._found)
        return bool(self._waiting.entries) or any(
            connection.expects_more for connection in connections
        )

    def handle(self, ready: Collection[object]) -> None:
        someone_moved, with_points = False, set[str]()
        if self._bell.descriptor in ready:
            someone_moved, with_points = self._bell.collect()
        readable = [self._inproc[socket] for socket in ready if socket in self._inproc]
        if self._selector.fileno() in ready:
            readable += [key.data for key, _ in self._selector.select(0)]
        for connection in readable:
            connection.read()
            someone_moved |= not connection.channel.is_connected
        for publisher in with_points:
            if entry := self._found.get(publisher):
                self._journals.read(entry)
        if someone_moved:
            self._look_round()

    def close(self) -> None:
        self._waiting.tell()
        self._found.clear()
        while self._connections:
            self._connections.popitem()[1].close()
        del self._bell
        self._journals.close()
        self._slots.close()
        self._selector.close()

    def tend(self) -> None:
        if self._claim.is_gone:
            with contextlib.suppress(OSError, PlotcastError):  # The next call tries again.
                self._register_again()
        self._look_round()
        for key, connection in self._connections.items():
            connection.tend()
            is_leaving = key in self._missed_at or connection.is_owner_exiting
            if not (connection.channel.is_connected or is_leaving):
                self._reconnect(key, connection)
        self._slots.forget_removed()

    def _look_round(self) -> None:
        """Lets go of the publishers that have ended, and connects to the new ones."""
        known = {key for key in self._found if self._connections[key].is_owner_alive}
        entries = self._registry.publishers(but=known)
        listed = {
            e.id: e for e in entries if self._selection.includes(e.identity, e.addresses, e.run_id)
        }
        if self._selection.runs:  # A run's ranks that have no Publisher go by their script's name.
            heard = [p.identity for p in self._sink.store.liveness.presences.values()]
            heard += [entry.identity for entry in listed.values()]
            listed |= {e.id: e for e in entries if stands_in_for(e.identity, heard)}
        if self._registry.was_short_of_descriptors:
            self._waiting.cannot_look()
            return
        for key in self._found.keys() - known:
            if key in listed:
                self._missed_at.pop(key, None)
            else:
                self._part(key, self._connections[key])
        new = [entry for key, entry in listed.items() if key not in self._connections]
        self._waiting.admit(new, DESCRIPTORS_PER_WORKER, self._join)
        while self._undiscovered:
            address = self._undiscovered.pop()
            self._add(address, address, Origin(address.partition(":")[0]))
        self._journals.tend(self._found)

    def _reconnect(self, key: str, connection: LocalConnection) -> None:
        if key not in self._found:  # Without an entry, only the connection shows that it lives.
            connection.conclude()
            connection.connect()
        elif (error := connection.connect()) is None:
            self._sink.unreached.discard(key)
        elif time.monotonic() - (connection.failing_since or math.inf) > _PATIENCE_SECONDS:
            self._waiting.cannot_reach(self._found[key], error)

    def _open_bell(self) -> None:
        self._bell = self._registry.open_bell(self._entry.id)
        self._poller.register(self._bell.descriptor, zmq.POLLIN)

    def _register_again(self) -> None:
        self._claim.renew(self._entry)
        bell = self._bell
        self._open_bell()
        self._poller.unregister(bell.descriptor)

    def _join(self, entry: PublisherEntry) -> None:
        """Connects to a publisher that has an entry. Raises OSError and ZMQError.

        It is trusted, since only this user can put an entry into the runtime directory.
        """
        reachable = [
            address
            for address in entry.addresses
            if address.startswith("ipc://") or address in sockets.inproc_addresses()
        ]
        if not reachable:
            return
        read_slot = functools.partial(self._slots.read, entry.shared_memory, entry.id)
        origin = Origin(reachable[0].partition(":")[0], trusted=True, read_slot=read_slot)
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as on_failure:
            path = self._registry.path(entry.id, entry.suffix)
            self._add(entry.id, reachable[0], origin, on_failure.enter_context(open(path, "rb")))
            on_failure.pop_all()
            self._found[entry.id] = entry
            self._journals.follow(entry)

    def _add(self, key: str, address: str, origin: Origin, file: BinaryIO | None = None) -> None:
        self._connections[key] = connection = LocalConnection(
            address, self._topic, self._sink, origin, self._poller, self._selector, file
        )
        if isinstance(connection.channel, InprocChannel):
            self._inproc[connection.channel.socket] = connection

    def _part(self, key: str, connection: LocalConnection) -> None:
        """Lets go of a publisher whose entry is gone, once its last messages are read."""
        missed_for = time.monotonic() - self._missed_at.setdefault(key, time.monotonic())
        is_open = connection.expects_more and connection.channel.is_connected
        if is_open and missed_for < _GRACE_SECONDS:
            return
        while connection.read():
            pass
        self._journals.part(self._found[key])
        connection.conclude()
        if isinstance(connection.channel, InprocChannel):
            del self._inproc[connection.channel.socket]
        connection.close()
        del self._connections[key], self._missed_at[key]
        shared_memory.sweep(self._found.pop(key).shared_memory)

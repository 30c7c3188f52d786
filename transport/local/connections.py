"""A viewer's connections to the publishers on its own host."""

import contextlib
import functools
import math
import selectors
import time
from collections.abc import Collection
from typing import BinaryIO

import zmq

from plotcast.errors import PlotcastError
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin
from plotcast.transport import sockets
from plotcast.transport.local import shared_memory
from plotcast.transport.local.connection import InprocChannel, LocalConnection
from plotcast.transport.local.copier import Copier
from plotcast.transport.local.discovery import Claim, PublisherEntry, Registry, ViewerEntry
from plotcast.transport.local.journals import Journals
from plotcast.transport.local.waiting_list import WaitingList

# A publisher's lock and its connection do not end at the same moment, nor in a fixed order.
_GRACE_SECONDS = 0.25
_PATIENCE_SECONDS = 5.0
DESCRIPTORS_PER_WORKER = 2  # its connection, and its entry


class LocalConnections:
    def __init__(
        self, registry: Registry, entry: ViewerEntry, claim: Claim, poller: zmq.Poller, sink: Sink
    ) -> None:
        self._registry, self._entry, self._claim = registry, entry, claim
        self._selection = entry.selection
        self._topic = entry.id.encode()
        self._poller = poller
        self._sink = sink
        registry.viewers()  # listing clears away what killed ones left
        discovered = {address for each in registry.publishers() for address in each.addresses}
        self._undiscovered = [a for a in entry.selection.addresses if a not in discovered]
        # By publisher id, or by address if not discovered.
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
        """Whether a publisher that was found has not ended yet."""
        connections = (self._connections[key] for key in self._found)
        return bool(self._waiting.entries) or any(each.expects_more for each in connections)

    def handle(self, ready: Collection[object]) -> None:
        someone_moved, with_points = False, set[str]()
        if self._bell.descriptor in ready:
            someone_moved, with_points = self._bell.collect()
        readable = [self._inproc[each] for each in ready if each in self._inproc]
        if self._selector.fileno() in ready:
            readable += [key.data for key, _ in self._selector.select(0)]
        for connection in readable:
            connection.read()
            someone_moved |= not connection.channel.is_connected
        for publisher in with_points:
            self._journals.read(publisher)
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
            with contextlib.suppress(OSError, PlotcastError):  # it is tried again
                self._register_again()
        self._look_round()
        for key, connection in self._connections.items():
            connection.tend()
            is_leaving = key in self._missed_at or connection.is_owner_exiting
            if not (connection.channel.is_connected or is_leaving):
                self._reconnect(key, connection)
        self._slots.forget_removed()

    def _look_round(self) -> None:
        """Let go of the publishers that have ended, and connect to the new ones."""
        known = {key for key in self._found if self._connections[key].is_owner_alive}
        listed = {
            entry.id: entry
            for entry in self._registry.publishers(but=known)
            if self._selection.includes(entry.identity, entry.addresses, entry.run_id)
        }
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
        if key not in self._found:  # nothing else tells whether it lives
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
        """Only this user can put an entry into the runtime directory, hence the trust.

        Raises OSError and ZMQError.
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
        """Let go of a publisher whose entry is gone, once its last messages are read."""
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

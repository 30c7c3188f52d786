"""A viewer's connections to the publishers on its own host."""

import contextlib
import time
from collections.abc import Collection

import zmq

from plotcast import notices
from plotcast.errors import MessageError, PlotcastError
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin
from plotcast.transport import sockets
from plotcast.transport.local import shared_memory
from plotcast.transport.local.connection import LocalConnection
from plotcast.transport.local.copier import Copier
from plotcast.transport.local.discovery import Claim, PublisherEntry, Registry, ViewerEntry
from plotcast.transport.local.journals import Journals

# A publisher's lock and its connection do not end at the same moment, nor in a fixed order.
_GRACE_SECONDS = 0.25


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
        self._missed_at: dict[str, float] = {}
        self._once = notices.Once()
        self._copier = Copier()
        self._journals = Journals(entry.id, sink)
        self._open_bell()

    @property
    def expects_more(self) -> bool:
        """Whether a publisher that was found has not ended yet."""
        return any(self._connections[key].expects_more for key in self._found)

    def handle(self, ready: Collection[object]) -> None:
        someone_moved, with_points = False, set[str]()
        if self._bell.descriptor in ready:
            someone_moved, with_points = self._bell.collect()
        for connection in self._connections.values():
            if connection.socket in ready:
                connection.read()
            if connection.monitor in ready:
                connection.note_disconnection()
                someone_moved = True
        for publisher in with_points:
            self._journals.read(publisher)
        if someone_moved:
            self.tend()

    def close(self) -> None:
        self._found.clear()
        while self._connections:
            self._connections.popitem()[1].close()
        del self._bell
        self._journals.close()
        self._copier.close()

    def tend(self) -> None:
        if self._claim.is_gone:
            with contextlib.suppress(OSError, PlotcastError):  # it is tried again
                self._register_again()
        living = {
            entry.id: entry
            for entry in self._registry.publishers()
            if self._selection.includes(entry.identity, entry.addresses, entry.run_id)
        }
        for key, entry in living.items():
            if key not in self._connections:
                self._join(entry)
        while self._undiscovered:
            address = self._undiscovered.pop()
            origin = Origin(address.partition(":")[0])
            self._add(address, LocalConnection(address, self._topic, self._sink, origin))
        for key, connection in list(self._connections.items()):
            connection.tend()
            if key in self._found and key not in living and not connection.is_owner_alive:
                self._part(key, connection)
            elif (
                connection.disconnected_at
                and time.monotonic() - connection.disconnected_at > _GRACE_SECONDS
            ):
                self._mend(key, connection)
        self._journals.tend(self._found)

    def _open_bell(self) -> None:
        self._bell = self._registry.open_bell(self._entry.id)
        self._poller.register(self._bell.descriptor, zmq.POLLIN)

    def _register_again(self) -> None:
        self._claim.renew(self._entry)
        bell = self._bell
        self._open_bell()
        self._poller.unregister(bell.descriptor)

    def _join(self, entry: PublisherEntry) -> None:
        """Only this user can put an entry into the runtime directory, hence the trust."""
        reachable = [
            address
            for address in entry.addresses
            if address.startswith("ipc://") or address in sockets.inproc_addresses()
        ]
        if not reachable:
            return
        slots = shared_memory.SlotReader(entry.shared_memory, entry.id, self._copier)
        origin = Origin(reachable[0].partition(":")[0], trusted=True, read_slot=slots.read)
        try:
            with contextlib.ExitStack() as on_failure:
                path = self._registry.path(entry.id, entry.suffix)
                file = on_failure.enter_context(open(path, "rb"))
                connection = LocalConnection(reachable[0], self._topic, self._sink, origin, file)
                on_failure.pop_all()
        except FileNotFoundError:
            return
        except (OSError, zmq.ZMQError) as error:
            self._once.warn("connect", f"cannot connect to a worker: {error}; raise `ulimit -n`")
            return
        self._found[entry.id] = entry
        self._journals.follow(entry)
        self._add(entry.id, connection)

    def _add(self, key: str, connection: LocalConnection) -> None:
        self._connections[key] = connection
        self._poller.register(connection.socket, zmq.POLLIN)
        self._poller.register(connection.monitor, zmq.POLLIN)

    def _part(self, key: str, connection: LocalConnection) -> None:
        """Let go of a publisher whose entry is gone, once its last messages are read."""
        missed_for = time.monotonic() - self._missed_at.setdefault(key, time.monotonic())
        if (
            connection.expects_more
            and not connection.disconnected_at
            and missed_for < _GRACE_SECONDS
        ):
            return
        while connection.read():
            pass
        self._journals.part(self._found[key])
        connection.conclude()
        self._poller.unregister(connection.socket)
        self._poller.unregister(connection.monitor)
        connection.close()
        del self._connections[key], self._missed_at[key]
        shared_memory.sweep(self._found.pop(key).shared_memory)

    def _mend(self, key: str, connection: LocalConnection) -> None:
        while connection.read():
            pass
        if key not in self._found:
            connection.conclude()
        elif connection.expects_more:  # the publisher lives, so it was ZeroMQ that hung up
            limit = sockets.SOCKET_LIMIT_BYTES
            self._sink.reject("a message", MessageError(f"oversized: more than {limit:,} bytes"))
        connection.reconnect()

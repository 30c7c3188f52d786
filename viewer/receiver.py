"""The receiver thread: finds publishers, and receives and acknowledges their plots."""

import contextlib
import math
import os
import threading
import time

import zmq

from plotcast import notices
from plotcast.errors import MessageError, PlotcastError
from plotcast.limits import Limits
from plotcast.store.inbox import Inbox
from plotcast.store.intake import Origin
from plotcast.store.store import Key, Presence
from plotcast.store.tracks import Snapshot
from plotcast.transport import shared_memory, sockets
from plotcast.transport.discovery import Claim, PublisherEntry, Registry, ViewerEntry
from plotcast.viewer.link import Link

_SCAN_SECONDS = 0.5
_CLOSE_SECONDS = 2.0
# A publisher's lock and its connection do not end at the same moment, nor in a fixed order.
_GRACE_SECONDS = 0.25


class Receiver:
    def __init__(
        self, registry: Registry, entry: ViewerEntry, claim: Claim, limits: Limits, allow_code: bool
    ) -> None:
        self.inbox = Inbox(limits)
        self._registry = registry
        self._entry = entry
        self._claim = claim
        self._topic = entry.id.encode()
        self._pid = os.getpid()
        discovered = {address for each in registry.publishers() for address in each.addresses}
        self._undiscovered = [a for a in entry.selection.addresses if a not in discovered]
        self._allow_code = allow_code
        self._store = self.inbox.store
        self._links: dict[str, Link] = {}  # by publisher id, or by address if not discovered
        self._found: dict[str, PublisherEntry] = {}
        self._missed_at: dict[str, float] = {}
        self._once = notices.Once()
        self._bell = registry.open_bell(entry.id)
        self._waker = sockets.Waker()
        self._poller = zmq.Poller()
        self._stopping = False
        self._news = threading.Condition()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="plotcast-receiver", daemon=True)
        self._thread.start()

    def take_news(self, timeout: float) -> tuple[dict[str, Presence], dict[Key, Snapshot]]:
        """What changed since the last call. Waits up to `timeout` for more than heartbeats."""
        with self._news:
            self._news.wait_for(lambda: self._store.has_news or self._stopping, timeout)
            if self._failure is not None:
                raise PlotcastError("the receiver thread failed") from self._failure
            presences, changed = self._store.take_changed_presences(), self._store.take_changed()
            return presences, {key: self._store.tracks[key].snapshot() for key in changed}

    @property
    def expects_more(self) -> bool:
        """Whether a publisher that was found has not ended yet."""
        with self._news:
            return any(self._links[key].expects_more for key in self._found)

    def close(self) -> None:
        if os.getpid() == self._pid:  # a forked child shares the waker, but not the thread
            self._stopping = True
            self._waker.wake()
            if threading.current_thread() is not self._thread:
                self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            shared_memory.sweep(shared_memory.segment_directory())
            self._receive()
        except Exception as error:  # noqa: BLE001 (poll() raises it in the user's thread)
            self._failure = error
        finally:
            self._claim.release()
            with self._news:
                self._stopping = True
                self._found.clear()
                while self._links:
                    self._links.popitem()[1].close()
                self._news.notify_all()
            os.close(self._bell)
            self.inbox.copier.close()

    def _receive(self) -> None:
        self._poller.register(self._bell, zmq.POLLIN)
        self._poller.register(self._waker.descriptor, zmq.POLLIN)
        scan_at = 0.0
        while not self._stopping:
            wait = max(0, scan_at - time.monotonic())
            ready = dict(self._poller.poll(math.ceil(wait * 1000)))
            if self._bell in ready:
                os.read(self._bell, 4096)
                scan_at = 0.0
            with self._news:
                for link in self._links.values():
                    if link.socket in ready:
                        link.read()
                    if link.monitor in ready:
                        link.note_disconnection()
                        scan_at = 0.0
                if time.monotonic() >= scan_at:
                    self._scan()
                    scan_at = time.monotonic() + _SCAN_SECONDS
                if self._store.has_news:
                    self._news.notify_all()

    def _scan(self) -> None:
        selection = self._entry.selection
        living = {
            entry.id: entry
            for entry in self._registry.publishers()
            if selection.includes(entry.identity, entry.addresses)
        }
        for key, entry in living.items():
            if key not in self._links:
                self._join(entry)
        while self._undiscovered:
            address = self._undiscovered.pop()
            origin = Origin(address.partition(":")[0], trusted=self._allow_code)
            self._add(address, Link(address, self._topic, self.inbox, origin))
        for key, link in list(self._links.items()):
            link.tend()
            if key in self._found and key not in living:
                self._part(key, link)
            elif link.disconnected_at and time.monotonic() - link.disconnected_at > _GRACE_SECONDS:
                self._mend(key, link)

    def _join(self, entry: PublisherEntry) -> None:
        """Only this user can put an entry into the runtime directory, hence the trust."""
        reachable = [
            address
            for address in entry.addresses
            if address.startswith("ipc://") or address in sockets.inproc_addresses()
        ]
        if not reachable:
            return
        slots = shared_memory.SlotReader(entry.shared_memory, entry.id)
        origin = Origin(reachable[0].partition(":")[0], trusted=True, slots=slots)
        try:
            with contextlib.ExitStack() as on_failure:
                path = self._registry.path(entry.id, entry.suffix)
                file = on_failure.enter_context(open(path, "rb"))
                link = Link(reachable[0], self._topic, self.inbox, origin, file)
                on_failure.pop_all()
        except FileNotFoundError:
            return
        except (OSError, zmq.ZMQError) as error:
            self._once.warn("connect", f"cannot connect to a worker: {error}; raise `ulimit -n`")
            return
        self._found[entry.id] = entry
        self._add(entry.id, link)

    def _add(self, key: str, link: Link) -> None:
        self._links[key] = link
        self._poller.register(link.socket, zmq.POLLIN)
        self._poller.register(link.monitor, zmq.POLLIN)

    def _part(self, key: str, link: Link) -> None:
        """Let go of a publisher whose entry is gone, once its last messages are read."""
        missed_for = time.monotonic() - self._missed_at.setdefault(key, time.monotonic())
        if link.expects_more and not link.disconnected_at and missed_for < _GRACE_SECONDS:
            return
        while link.read():
            pass
        link.conclude()
        self._poller.unregister(link.socket)
        self._poller.unregister(link.monitor)
        link.close()
        del self._links[key], self._missed_at[key]
        shared_memory.sweep(self._found.pop(key).shared_memory)

    def _mend(self, key: str, link: Link) -> None:
        while link.read():
            pass
        if key not in self._found:
            link.conclude()
        elif link.expects_more:  # the publisher lives, so it was ZeroMQ that hung up
            limit = sockets.SOCKET_LIMIT_BYTES
            self.inbox.reject("a message", MessageError(f"oversized: more than {limit:,} bytes"))
        link.reconnect()

"""One worker, as the multicast helper of its host views it."""

import os
import time
from collections.abc import Collection

import zmq

from plotcast.limits import Limits
from plotcast.protocol.multicast.transmitter import Source
from plotcast.protocol.sink import Sink
from plotcast.transport.keys import Key
from plotcast.transport.local.connections import LocalConnections
from plotcast.transport.local.discovery import PublisherEntry, Registry, ViewerEntry
from plotcast.transport.multicast.sealing import Sealer

_PATIENCE_SECONDS = 5.0


class _OneWorkersRegistry(Registry):
    """Else the helper would read all entries for each of its workers, again and again."""

    def publishers(self, but: Collection[str] = ()) -> list[PublisherEntry]:
        return [] if but else super().publishers()

    def viewers(self) -> list[ViewerEntry]:
        return []


class ViewedWorker:
    """It has a Store, limits and a session of its own, and all of those go when it has ended."""

    def __init__(self, claim: int, limits: Limits, key: Key) -> None:
        """`claim` is the descriptor of the viewer's entry that the worker has claimed for this."""
        registry, sink = _OneWorkersRegistry(), Sink(limits, frames_per_plot=1)
        entry, self._claim = registry.adopt(claim)
        self.store, self.sealer = sink.store, Sealer(key)
        self.source: Source | None = None
        self.tended_at = self._came_at = time.monotonic()
        self._awaited = zmq.Poller()  # only as a list; the helper polls for all of its workers
        try:
            self._local = LocalConnections(registry, entry, self._claim, self._awaited, sink)
            self._local.tend()
        except BaseException:
            self._claim.release()
            raise

    @property
    def descriptors(self) -> list[int]:
        return [descriptor for descriptor, _ in self._awaited.sockets]

    @property
    def has_died(self) -> bool:
        return any(each.state == "dead" for each in self.store.liveness.presences.values())

    def handle(self, ready: Collection[object]) -> None:
        self._local.handle(ready)

    def tend(self, now: float) -> None:
        self.tended_at = now
        self._local.tend()

    def find_source(self, now: float) -> Source | None:
        """Once the worker has said who it is."""
        if (publisher := next(iter(self.store.liveness.presences), None)) is not None:
            stream = int.from_bytes(os.urandom(7), "little") + 1
            self.source = Source(self.store, publisher, stream, now)
        return self.source

    def is_done(self, now: float) -> bool:
        if self.source is not None:
            return self.source.is_done(now)
        is_awaited = now < self._came_at + _PATIENCE_SECONDS or self._local.expects_more
        return not (is_awaited or self.store.liveness.presences)  # it went before it was seen

    def close(self) -> None:
        self._claim.release()
        self._local.close()

"""The publishers on this host to which a viewer cannot connect. None may go unnoticed."""

import time
from collections.abc import Callable, Sequence

import zmq

from plotcast.protocol.sink import Sink
from plotcast.support import notices
from plotcast.transport.descriptors import DescriptorWatch, limit_text
from plotcast.transport.local.discovery import PublisherEntry

_RETELL_SECONDS = 10.0
_MOST_NAMED = 5


class WaitingList:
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
        """Of those that have come since it last did."""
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

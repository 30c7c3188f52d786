"""What a viewer reads in the journals of this host: new points, and what a mute worker left."""

import contextlib
import time
from collections.abc import Iterator, Mapping

import msgspec

from plotcast.errors import MessageError
from plotcast.journal.directory import FOR_VIEWER, HEAD, Journal, journals_in
from plotcast.journal.reader import MUTE_SECONDS, JournalReader
from plotcast.protocol.sink import Sink
from plotcast.store.attributes import Attribute
from plotcast.support.paths import shm_directory
from plotcast.transport.local.discovery import PublisherEntry

_TRANSPORT = "ipc"
_GAP_SECONDS, _WAKING_SECONDS = 1.5, 1.0
_RETELL_SHARE = 0.05  # A silence is reported again once it has grown by this share.


class Journals:
    def __init__(self, viewer: str, sink: Sink) -> None:
        self._mark, self._sink, self._store = FOR_VIEWER + viewer, sink, sink.store
        self._readers: dict[str, JournalReader] = {}
        self._directory = shm_directory()
        self._tended_at = self._inspects_from = time.time()

    def follow(self, entry: PublisherEntry) -> None:
        """Marks a worker's journal, so that after a kill it is kept until this viewer reads it."""
        journal = Journal(entry.shared_memory, entry.id)
        if entry.id not in self._readers and journal.is_ours and journal.has(HEAD):
            journal.mark(self._mark)
            self._readers[entry.id] = JournalReader(journal)

    def read(self, entry: PublisherEntry) -> None:
        """Stores the new points of a worker that has rung the bell."""
        if entry.id not in self._readers:  # A worker is found before it has made its journal.
            self.follow(entry)
        if entry.id in self._readers and entry.id in self._store.liveness.presences:
            with self._reading():
                self._readers[entry.id].pour_news(self._store)

    def tend(self, found: Mapping[str, PublisherEntry]) -> None:
        # Workers that were suspended along with this viewer get a moment to be heard again.
        earlier, self._tended_at = self._tended_at, time.time()
        if self._tended_at - earlier > _GAP_SECONDS and earlier >= self._inspects_from:
            self._inspects_from = self._tended_at + _WAKING_SECONDS
        for entry in found.values():
            self.follow(entry)
            if self._tended_at >= self._inspects_from:
                with self._reading():
                    self._inspect(entry)
        for journal in journals_in(self._directory):  # A brief job may have died unseen.
            if journal.publisher not in found and journal.has(self._mark) and journal.is_abandoned:
                self._conclude(JournalReader(journal))

    def part(self, entry: PublisherEntry) -> None:
        """Reads the rest of the journal of a worker whose entry has gone, if it has left one."""
        self.follow(entry)
        if (reader := self._readers.pop(entry.id, None)) and reader.journal.is_abandoned:
            self._conclude(reader)

    def close(self) -> None:
        for reader in self._readers.values():
            reader.journal.unmark(self._mark)

    def _conclude(self, reader: JournalReader) -> None:
        known = self._store.liveness.presences.get(reader.journal.publisher)
        if not (known and known.state == "finished"):
            with self._reading():
                reader.conclude(self._store, _TRANSPORT)
        reader.journal.unmark(self._mark)

    def _inspect(self, entry: PublisherEntry) -> None:
        """Reports the silence of a worker that is stopped or holds the GIL.

        Such a worker cannot say so itself. It may not even have said who it is.
        """
        known, now = self._store.liveness.presences.get(entry.id), time.time()
        if entry.id not in self._readers or (known and now - known.last_heard < MUTE_SECONDS):
            return
        reader = self._readers[entry.id]
        since = reader.journal.last_beat()
        told = known and known.about.silence
        seconds = told.seconds if told and told.since == since else 0.0
        if now - since < max(seconds + 0.5, seconds * (1 + _RETELL_SHARE)):
            return
        if (silence := reader.silence(entry.identity.pid)) is None:
            return
        attributes = {"silence": Attribute(int(now * 1000), msgspec.msgpack.encode(silence))}
        reader.journal.describe(attributes)  # This reaches its recording, if it never wakes.
        if not seconds:
            reader.introduce(self._store, _TRANSPORT)
            reader.pour_news(self._store)
        self._store.liveness.describe(entry.id, attributes)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError:  # Its worker has just closed, and removed the journal.
            pass
        except (MessageError, msgspec.DecodeError) as error:
            cause = error if isinstance(error, MessageError) else MessageError(f"corrupt: {error}")
            self._sink.reject("a journal", cause)

"""Appends chunks to one new file."""

import contextlib
import itertools
import os
import time
from array import array
from collections.abc import Iterable

import msgspec

from plotcast.limits import MIB
from plotcast.locks import LockFile, is_locked, remove
from plotcast.recordings import chunks, places
from plotcast.recordings.chunks import Data, Meta, Part, Status, Table
from plotcast.recordings.contents import ContentsBuilder
from plotcast.recordings.index import TableBuilder
from plotcast.recordings.write.batching import Batch
from plotcast.store.attributes import MEMBERSHIP, Attributes
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally


class Writer:
    """A write that raises OSError leaves the file as it was, and may be tried again."""

    path: str

    def __init__(
        self, directory: str, presence: Presence, replaced: str | None = None, edition: int = 0
    ) -> None:
        """With `replaced`, it is a draft that will be renamed to that path."""
        if replaced:
            draft = places.draft_of(replaced)
            with contextlib.suppress(OSError):  # some shared file systems have no locks
                if not is_locked(draft):
                    remove(draft)  # a kill may have left one
            self.path, self._lock = draft, _open(draft)
        else:
            places.make_directory(directory)
            self.path, self._lock = _create(directory, presence.identity)
        self.edition, self.size = edition, 0
        self.contents = ContentsBuilder()
        self.tallies: dict[str, Tally] = {}
        self.sealed_chunks = array("q")
        """The offsets of the data that a copy of the file needs."""
        self.sealed_bytes = 0
        """Of those chunks and their tables."""
        self._checkpoint = self._sealed_at = 0
        self._sealed, self._loose = TableBuilder(is_loose=False), TableBuilder(is_loose=True)
        self._attributes: Attributes = {}
        self._attribute_chunks: dict[str, int] = {}
        try:
            self._append([memoryview(chunks.START)])
            first = msgspec.structs.replace(_introduction(presence, "live"), edition=edition)
            beat = memoryview(chunks.pack_heartbeat(presence.last_heard))
            self._write(first, chunks.Body(0, beat, len(beat), 0))
            self._heartbeat_offset = self.size - len(beat)
            self._write(first)  # without it, the whole file would be useless
        except OSError:
            self.abandon()
            remove(self.path)
            raise

    @property
    def descriptor(self) -> int:
        return self._lock.file.fileno()

    def write_loose(self, presence: Presence, batch: Batch) -> None:
        if self._loose.is_due:
            self.write_checkpoint(presence)
        self._loose.add(self._write(Data(batch.parts), batch.body(), is_loose=True), batch.parts)
        self.count(part.tally for part in batch.parts)

    def write_sealed(self, presence: Presence, batch: Batch) -> int:
        """Returns the chunk's offset."""
        offset = self.copy_sealed(presence, batch.parts, batch.body())
        for part, data in zip(batch.parts, batch.buffers, strict=True):
            self.contents.add(offset, part, data)
        self.count(part.tally for part in batch.parts)
        return offset

    def copy_sealed(self, presence: Presence, parts: list[Part], body: chunks.Body) -> int:
        """Like `write_sealed`, but the contents and the tallies are left to the caller."""
        if self._sealed.is_due:
            self.write_checkpoint(presence)
        offset = self._write(Data(parts), body)
        self._sealed.add(offset, parts)
        self.sealed_chunks.append(offset)
        self.sealed_bytes += self.size - offset
        return offset

    def retire_loose(self) -> None:
        """All of their points are sealed now. The next checkpoint says so."""
        self._loose, self._sealed_at = TableBuilder(is_loose=True), self.size

    def count(self, tallies: Iterable[Tally]) -> None:
        """Keep them for the file's end."""
        for tally in tallies:
            known = self.tallies.get(tally.name)
            if known is None or (tally.logged, tally.dropped) > (known.logged, known.dropped):
                self.tallies[tally.name] = tally

    def write_tallies(self, presence: Presence, tallies: list[Tally]) -> None:
        self._write(Status(presence.last_heard, presence.state, tallies=tallies))
        self.count(tallies)

    def write_heartbeat(self, last_heard: float) -> None:
        """In place, so that an idle job's file does not grow."""
        os.pwrite(self.descriptor, chunks.pack_heartbeat(last_heard), self._heartbeat_offset)

    def write_attributes(self, presence: Presence) -> None:
        """Those that have changed, if any."""
        written = self._attributes
        if news := {k: a for k, a in presence.attributes.items() if written.get(k) is not a}:
            offset = self._write(Status(presence.last_heard, attributes=news))
            self._attribute_chunks |= dict.fromkeys(news, offset)
            self._attributes = presence.attributes

    def write_checkpoint(self, presence: Presence) -> None:
        described = sorted(set(self._attribute_chunks.values()))
        self._write_checkpoint(presence, described=described)

    def write_end(
        self, presence: Presence, *, is_sealed: bool = True, lacks_end: bool = False
    ) -> None:
        """With all tallies once more, since a chunk that carried one may get damaged."""
        contents = self.contents.pack(self.tallies) if is_sealed else None
        self._write_checkpoint(
            presence,
            closed=True,
            lacks_end=lacks_end,
            attributes=presence.attributes,
            contents=contents,
            tallies=[] if contents else list(self.tallies.values()),
        )

    def exit_trailer(self, presence: Presence) -> bytes:
        """Returns a chunk to follow the end, less its last byte, which is the exit status."""
        status = Status(presence.last_heard, presence.state, closed=True, has_exit_status=True)
        body = chunks.Body(0, memoryview(b"\0"), 1, 0)
        return bytes(chunks.pack(self.size, self._checkpoint, status, body)[0])

    def mark_cut_short(self) -> None:
        """Leave the start of a chunk as the end. It takes no room, so it works on a full disk."""
        with contextlib.suppress(OSError):
            os.ftruncate(self.descriptor, self.size + 1)

    @property
    def was_deleted(self) -> bool:
        return os.fstat(self.descriptor).st_nlink == 0

    def restore(self) -> None:
        """A deleted file can still be read through its descriptor, so nothing is lost."""
        places.make_directory(os.path.dirname(self.path))
        deleted, size = self._lock, self.size
        self._lock, self.size = _open(draft := places.draft_of(self.path)), 0
        try:
            for offset in range(0, size, MIB):
                self._append([memoryview(os.pread(deleted.file.fileno(), MIB, offset))])
            os.rename(draft, self.path)
        except OSError:
            self.abandon()
            remove(draft)
            self._lock, self.size = deleted, size
            raise
        deleted.file.close()

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self._lock.file.close()

    def _write_checkpoint(self, presence: Presence, **fields: object) -> None:
        tables = [*self._sealed.write(self._write_table), *self._loose.write(self._write_table)]
        status = msgspec.structs.replace(
            _introduction(presence, presence.state),
            tables=tables,
            sealed=self._sealed_at,
            **fields,
        )
        offset = self.size
        self._append(chunks.pack(offset, offset, status, chunks.NO_BODY))
        self._checkpoint = offset

    def _write_table(self, table: Table) -> int:
        offset = self._write(table, is_loose=table.loose)
        self.sealed_bytes += 0 if table.loose else self.size - offset
        return offset

    def _write(
        self, meta: Meta, body: chunks.Body = chunks.NO_BODY, *, is_loose: bool = False
    ) -> int:
        offset = self.size
        self._append(chunks.pack(offset, self._checkpoint, meta, body, is_loose=is_loose))
        return offset

    def _append(self, buffers: list[memoryview]) -> None:
        end = self.size
        try:
            for buffer in buffers:
                while buffer:
                    written = os.pwrite(self.descriptor, buffer, end)
                    buffer, end = buffer[written:], end + written
        except OSError:
            with contextlib.suppress(OSError):  # half a chunk would only take room
                os.ftruncate(self.descriptor, self.size)
            raise
        self.size = end


def _introduction(presence: Presence, state: State) -> Status:
    membership = {key: each for key, each in presence.attributes.items() if key == MEMBERSHIP}
    writer = os.uname().nodename
    return Status(presence.last_heard, state, presence.identity, writer, attributes=membership)


def _create(directory: str, identity: Identity) -> tuple[str, LockFile]:
    start = places.name_start(identity.run, identity.worker)
    stem = f"{start}{time.strftime('%Y%m%d-%H%M%S')}-{identity.id[:8]}"
    for number in itertools.count(1):
        name = f"{stem}-{number}" if number > 1 else stem
        path = os.path.join(directory, name + chunks.SUFFIX)
        with contextlib.suppress(FileExistsError):
            return path, _open(path)
    raise AssertionError


def _open(path: str) -> LockFile:
    lock = LockFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
    with contextlib.suppress(OSError):  # some shared file systems have no locks
        lock.try_lock()
    return lock

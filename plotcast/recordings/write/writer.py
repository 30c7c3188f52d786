"""Appends chunks to one new file, and keeps its tables of contents."""

import contextlib
import errno
import itertools
import os
import time
from array import array

import msgspec

from plotcast.limits import MIB
from plotcast.recordings import chunks, disks, places
from plotcast.recordings.chunks import Bundled, Data, Exit, Meta, OffsetTable, Status
from plotcast.recordings.contents import ContentsBuilder
from plotcast.recordings.index import TableBuilder
from plotcast.recordings.tallies import Tallies
from plotcast.recordings.write.appender import Appender
from plotcast.recordings.write.backlog import is_frame_kind
from plotcast.recordings.write.batching import Batch
from plotcast.store.attributes import MEMBERSHIP, Attributes
from plotcast.store.code import PACKS
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally
from plotcast.support.importing import import_late
from plotcast.support.locks import is_locked, remove

BEAT_SECONDS = 3.0


class Writer:
    """Writes the chunks of one publisher's file, in the order in which it is told to.

    A write that raises OSError leaves the file as it was, and may be tried again.
    """

    def __init__(
        self,
        directory: str,
        presence: Presence,
        *,
        path: str | None = None,
        edition: int = 0,
        journal: str = "",
        is_mendable: bool = False,
    ) -> None:
        """Makes the file. Without a `path`, it chooses a new name in the directory."""
        if path:
            self.file = Appender(path, is_mendable=is_mendable)
        else:
            places.make_directory(directory)
            self.file = _create(directory, presence.identity, is_mendable)
        self.edition, self.journal = edition, journal
        self.contents = ContentsBuilder()
        self.sealed_chunks = array("q")
        """The offsets of the sealed data chunks, which are what a copy of the file needs."""
        self.sealed_bytes = 0
        """The size of those chunks and of their tables."""
        self.fleeting_bytes = 0
        """The size of the heartbeats and revised attributes, of which only the newest matter."""
        self._checkpoint = self._sealed_at = 0
        self._sealed, self._loose = TableBuilder(is_loose=False), TableBuilder(is_loose=True)
        self._attributes: Attributes = {}
        self._attribute_chunks: dict[str, int] = {}
        self._heard = presence.last_heard
        try:
            self.file.append([memoryview(chunks.START)])
            first = msgspec.structs.replace(
                _introduction(presence, "live"), edition=edition, journal=os.fsencode(journal)
            )
            for _ in range(2):  # If it were lost, the whole file would be useless.
                self._write(first)
        except OSError:
            self.abandon()
            remove(self.path)
            raise

    @classmethod
    def draft(cls, replaced: str, presence: Presence, edition: int, journal: str = "") -> "Writer":
        """Begins a hidden file that will be renamed to that path."""
        return cls("", presence, path=_free_draft(replaced), edition=edition, journal=journal)

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def size(self) -> int:
        return self.file.size

    @property
    def descriptor(self) -> int:
        return self.file.descriptor

    @property
    def tallies(self) -> Tallies:
        return self.contents.tallies

    def write_loose(self, presence: Presence, batch: Batch) -> None:
        if self._loose.is_due:
            self.write_checkpoint(presence)
        meta = batch.described()
        self._loose.add(self._write(meta, batch.body(), is_loose=True), meta)
        self._count(batch)

    def write_sealed(self, presence: Presence, batch: Batch) -> int:
        """Writes a chunk that stays in the file for good, and returns its offset."""
        offset = self.copy_sealed(presence, batch.described(), batch.body())
        self._count(batch)
        if batch.bundle:
            self.contents.add_bundle(offset, batch.bundle)
        else:
            for part, data in zip(batch.parts, batch.buffers, strict=True):
                self.contents.add(offset, part, data)
        return offset

    def copy_sealed(self, presence: Presence, meta: Data | Bundled, body: chunks.Body) -> int:
        """Writes a sealed chunk that is already packed. The caller sees to contents and tallies."""
        if self._sealed.is_due:
            self.write_checkpoint(presence)
        offset = self._write(meta, body)
        self._sealed.add(offset, meta)
        self.sealed_chunks.append(offset)
        self.sealed_bytes += self.size - offset
        return offset

    def retire_loose(self) -> None:
        """Notes that all loose chunks so far are sealed. The next checkpoint tells readers."""
        self._loose, self._sealed_at = TableBuilder(is_loose=True), self.size

    def _count(self, batch: Batch) -> None:
        if batch.bundle:
            self.tallies.add_bundle(batch.bundle)
        self.tallies.add(part.tally for part in batch.parts)

    def write_tallies(self, presence: Presence, tallies: list[Tally]) -> None:
        self._write(Status(presence.last_heard, presence.state, tallies=tallies))
        self.tallies.add(tallies)

    def write_heartbeat(self, last_heard: float, seconds: float = BEAT_SECONDS) -> None:
        """Does nothing if the file has a sign of life from less than `seconds` before."""
        if last_heard - self._heard >= seconds:
            offset = self._write(Status(last_heard))
            self.fleeting_bytes += self.size - offset

    def write_status(self, status: Status) -> None:
        self._write(status)

    def write_attributes(self, presence: Presence) -> None:
        """Writes the attributes that have changed since the last call, if any have."""
        written = self._attributes
        if news := {k: a for k, a in presence.attributes.items() if written.get(k) is not a}:
            offset = self._write(Status(presence.last_heard, attributes=self._stored(news)))
            self.fleeting_bytes += self.size - offset if news.keys() <= written.keys() else 0
            self._attribute_chunks |= dict.fromkeys(news, offset)
            self._attributes = presence.attributes

    def write_checkpoint(self, presence: Presence) -> None:
        described = sorted(set(self._attribute_chunks.values()))
        self._write_checkpoint(presence, described=described)

    def write_end(
        self, presence: Presence, *, is_sealed: bool = True, lacks_end: bool = False
    ) -> None:
        """Writes the last checkpoint. It repeats all tallies, in case a chunk gets damaged."""
        contents = self.contents.pack() if is_sealed else None
        self._write_checkpoint(
            presence,
            closed=True,
            lacks_end=lacks_end,
            attributes=self._stored(presence.attributes),
            contents=contents,
            tallies=[] if contents else self.tallies.all(),
        )

    def exit_trailer(self, presence: Presence) -> bytes:
        """Returns a chunk to follow the end, less its last byte, which is the exit status."""
        meta = Exit(presence.last_heard, presence.state)
        body = chunks.Body(0, memoryview(b"?"), 1, 0)
        return bytes(chunks.pack(self.size, self._checkpoint, meta, body)[0])

    def mark_cut_short(self) -> None:
        """Adds one byte, which reads as a torn chunk and so shows that the file lacks values.

        Extending a file in this way allocates nothing, so it works on a full disk.
        """
        with contextlib.suppress(OSError):
            os.ftruncate(self.descriptor, self.size + 1)

    @property
    def was_deleted(self) -> bool:
        return os.fstat(self.descriptor).st_nlink == 0

    def restore(self) -> None:
        """Makes a deleted file again, from the descriptor through which it can still be read."""
        places.make_directory(os.path.dirname(self.path))
        copy = Appender(_free_draft(self.path), is_mendable=False)
        try:
            self.file.sync()  # The copy must not take over a hole that nobody knows of yet.
            for offset in range(0, self.size, MIB):
                size = min(MIB, self.size - offset)
                copy.append([memoryview(os.pread(self.descriptor, size, offset))])
            copy.sync()
            os.rename(copy.path, self.path)
        except OSError:
            copy.close()
            remove(copy.path)
            raise
        self.abandon()
        copy.path, copy.is_mendable, self.file = self.path, self.file.is_mendable, copy

    def abandon(self) -> None:
        """Lets go of the file as it is, without writing an end."""
        self.file.close()

    def _stored(self, attributes: Attributes) -> Attributes:
        if attributes.keys() & PACKS:  # A job's start need not wait for hashlib and pathlib.
            shared_code = import_late("plotcast.recordings.shared_code")
            attributes = shared_code.with_references(attributes, os.path.dirname(self.path))
        return attributes

    def _write_checkpoint(self, presence: Presence, **fields: object) -> None:
        tables = [*self._sealed.write(self._write_table), *self._loose.write(self._write_table)]
        status = msgspec.structs.replace(
            _introduction(presence, presence.state),
            tables=tables,
            sealed=self._sealed_at,
            **fields,
        )
        offset = self.size
        self.file.append(chunks.pack(offset, offset, status, chunks.NO_BODY))
        self._checkpoint, self._heard = offset, max(self._heard, status.time)

    def _write_table(self, table: OffsetTable) -> int:
        offset = self._write(table, is_loose=table.loose)
        self.sealed_bytes += 0 if table.loose else self.size - offset
        return offset

    def _write(
        self, meta: Meta, body: chunks.Body = chunks.NO_BODY, *, is_loose: bool = False
    ) -> int:
        offset = self.size
        packed = chunks.pack(offset, self._checkpoint, meta, body, is_loose=is_loose)
        part = meta.parts[0] if isinstance(meta, Data) and len(meta.parts) == 1 else None
        self.file.append(packed, part.tally if part and is_frame_kind(part.tally.kind) else None)
        if isinstance(meta, Status):
            self._heard = max(self._heard, meta.time)
        return offset


def put_in_place(draft: Writer, path: str, old: os.stat_result) -> None:
    """Renames a finished draft over the file at `path`, if that is still the `old` one."""
    disks.keep_owner(draft.descriptor, old)
    draft.file.store()  # Otherwise a crash of the host could leave neither file.
    for place, status in ((path, old), (draft.path, os.fstat(draft.descriptor))):
        if not os.path.samestat(os.stat(place), status):
            raise OSError(errno.ESTALE, "another file has taken its place")
    os.rename(draft.path, path)
    draft.file.path = path


def discard(draft: Writer) -> None:
    draft.abandon()
    remove(draft.path)


def _introduction(presence: Presence, state: State) -> Status:
    """Returns a status that says whose file this is, so a reader can start at any checkpoint."""
    membership = {key: value for key, value in presence.attributes.items() if key == MEMBERSHIP}
    writer = os.uname().nodename
    return Status(presence.last_heard, state, presence.identity, writer, attributes=membership)


def _create(directory: str, identity: Identity, is_mendable: bool) -> Appender:
    stem = places.name_start(identity.run, identity.worker) + time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        # The id comes last, since a publisher's files are found by it.
        name = f"{stem}{f'.{number}' if number > 1 else ''}-{identity.id[:8]}{chunks.SUFFIX}"
        with contextlib.suppress(FileExistsError):
            return Appender(os.path.join(directory, name), is_mendable=is_mendable)
    raise AssertionError


def _free_draft(path: str) -> str:
    """Returns the path for a file's draft, after removing one that a killed process left there."""
    draft = places.draft_of(path)
    with contextlib.suppress(OSError):  # Some shared file systems have no locks.
        if not is_locked(draft):
            remove(draft)
    return draft

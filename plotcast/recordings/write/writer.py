"""Appends chunks to one new file."""

import contextlib
import itertools
import os
import time
from collections.abc import Sequence

import msgspec

from plotcast.limits import MIB
from plotcast.locks import LockFile, remove
from plotcast.recordings import chunks, index, places
from plotcast.recordings.chunks import Data, Meta, Part, Status, Table
from plotcast.store.attributes import MEMBERSHIP, Attributes
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally


class _Level(msgspec.Struct):
    """What the next table of one level will hold."""

    plots: index.Plots = {}
    offsets: list[int] = []


class Writer:
    """A write that raises OSError leaves the file as it was, and may be tried again."""

    path: str

    def __init__(
        self, directory: str, presence: Presence, replaced: "Writer | None" = None
    ) -> None:
        """With `replaced`, it is a draft that will be renamed to that one's path."""
        path = replaced and places.draft_of(replaced.path)
        self.edition: int = replaced.edition + 1 if replaced else 0
        places.make_directory(directory)
        self.path, self._lock = (
            (path, _open(path)) if path else _create(directory, presence.identity)
        )
        self.size = 0
        self._checkpoint = 0
        self._levels = [_Level()]
        self._attributes: Attributes = {}
        self._attribute_chunks: dict[str, int] = {}
        try:
            self._append([memoryview(chunks.START)])
            for _ in range(2):  # without it, the whole file would be useless
                self._write(
                    msgspec.structs.replace(_introduction(presence, "live"), edition=self.edition)
                )
        except OSError:
            self.abandon()
            remove(self.path)
            raise

    @property
    def descriptor(self) -> int:
        return self._lock.file.fileno()

    def write_data(self, presence: Presence, parts: list[Part], body: chunks.Body) -> int:
        """Returns the chunk's offset."""
        if len(self._levels[0].offsets) >= index.CHUNKS_PER_TABLE:
            self.write_checkpoint(presence)
        offset = self._write(Data(parts), body)
        index.list_parts(self._levels[0].plots, offset, parts)
        self._levels[0].offsets.append(offset)
        return offset

    def write_status(self, presence: Presence, tallies: list[Tally]) -> None:
        self._write(Status(presence.last_heard, presence.state, tallies=tallies))

    def write_attributes(self, presence: Presence) -> None:
        """Those that have changed, if any."""
        written = self._attributes
        if news := {k: a for k, a in presence.attributes.items() if written.get(k) is not a}:
            offset = self._write(Status(presence.last_heard, attributes=news))
            self._attribute_chunks |= dict.fromkeys(news, offset)
            self._attributes = presence.attributes

    def write_checkpoint(
        self, presence: Presence, tallies: Sequence[Tally] = (), *, last: bool = False
    ) -> None:
        for number, level in enumerate(self._levels):  # the list grows on the way
            if len(level.offsets) < (index.TABLES_PER_TABLE if number else 1):
                continue
            table = Table(number, level.plots)
            offset = self._write(table)
            if number + 1 == len(self._levels):
                self._levels.append(_Level())
            index.list_table(self._levels[number + 1].plots, offset, table)
            self._levels[number + 1].offsets.append(offset)
            self._levels[number] = _Level()
        status = msgspec.structs.replace(
            _introduction(presence, presence.state),
            tallies=list(tallies),
            tables=[offset for level in reversed(self._levels) for offset in level.offsets],
            closed=last,
            attributes=presence.attributes if last else {},
            described=[] if last else sorted(set(self._attribute_chunks.values())),
        )
        self._checkpoint = self._write(status, is_checkpoint=True)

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

    def _write(
        self, meta: Meta, body: chunks.Body = chunks.NO_BODY, *, is_checkpoint: bool = False
    ) -> int:
        offset = self.size
        self._append(chunks.pack(offset, offset if is_checkpoint else self._checkpoint, meta, body))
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

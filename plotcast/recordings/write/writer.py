"""Appends chunks to one new file."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Sequence

import msgspec

from plotcast.locks import LockFile, remove
from plotcast.recordings import chunks, index
from plotcast.recordings.chunks import Data, Meta, Part, Status, Table
from plotcast.store.identity import Identity
from plotcast.store.liveness import Presence, State
from plotcast.store.tally import Tally


class _Level(msgspec.Struct):
    """What the next table of one level will hold."""

    plots: index.Plots = {}
    offsets: list[int] = []


class Writer:
    """A write that raises OSError leaves the file as it was, and may be tried again."""

    def __init__(self, directory: str, presence: Presence) -> None:
        os.makedirs(directory, exist_ok=True)
        self.path, self._lock = _create(directory, presence.identity)
        self.size = 0
        self._checkpoint = 0
        self._levels = [_Level()]
        with contextlib.suppress(OSError):  # some shared file systems have no locks
            self._lock.try_lock()
        try:
            self._append([memoryview(chunks.START)])
            for _ in range(2):  # without it, the whole file would be useless
                self._write(_introduction(presence, "live"))
        except OSError:
            self.abandon()
            remove(self.path)
            raise

    @property
    def descriptor(self) -> int:
        return self._lock.file.fileno()

    @property
    def needs_checkpoint(self) -> bool:
        return len(self._levels[0].offsets) >= index.CHUNKS_PER_TABLE

    def write_data(self, parts: list[Part], buffers: Sequence[memoryview]) -> None:
        offset = self._write(Data(parts), buffers)
        index.list_parts(self._levels[0].plots, offset, parts)
        self._levels[0].offsets.append(offset)

    def write_status(self, presence: Presence, tallies: list[Tally]) -> None:
        self._write(Status(presence.last_heard, presence.state, tallies=tallies))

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
        tables = [offset for level in reversed(self._levels) for offset in level.offsets]
        status = msgspec.structs.replace(
            _introduction(presence, presence.state),
            tallies=list(tallies),
            tables=tables,
            closed=last,
        )
        self._checkpoint = self._write(status, is_checkpoint=True)

    def abandon(self) -> None:
        with contextlib.suppress(OSError):
            self._lock.file.close()

    def _write(
        self, meta: Meta, buffers: Sequence[memoryview] = (), *, is_checkpoint: bool = False
    ) -> int:
        offset = self.size
        self._append(
            chunks.pack(offset, offset if is_checkpoint else self._checkpoint, meta, buffers)
        )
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


def has_file(directory: str, identity: Identity) -> bool:
    with contextlib.suppress(OSError):
        ending = f"-{identity.id[:8]}{chunks.SUFFIX}"
        return any(name.endswith(ending) for name in os.listdir(directory))
    return False


def _introduction(presence: Presence, state: State) -> Status:
    return Status(presence.last_heard, state, presence.identity, os.uname().nodename)


def _create(directory: str, identity: Identity) -> tuple[str, LockFile]:
    words = (
        re.sub(r"[^A-Za-z0-9_]+", "-", each).strip("-")[:40]
        for each in (identity.run, identity.worker)
    )
    stem = "-".join(filter(None, [*words, time.strftime("%Y%m%d-%H%M%S"), identity.id[:8]]))
    for number in itertools.count(1):
        name = f"{stem}-{number}" if number > 1 else stem
        path = os.path.join(directory, name + chunks.SUFFIX)
        with contextlib.suppress(FileExistsError):
            return path, LockFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
    raise AssertionError

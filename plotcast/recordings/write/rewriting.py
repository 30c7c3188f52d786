"""Writes a file anew without what it no longer needs, and renames that over it.

The old file is whole until the rename, and the new one from then on. So a kill or a full disk at
any moment costs nothing but the draft.
"""

import errno
import os
import time
from collections.abc import Collection
from zlib import crc32

from plotcast.recordings import chunks, disks
from plotcast.recordings.chunks import HEADER_BYTES, Data
from plotcast.recordings.write.appender import Appender
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence
from plotcast.support.locks import remove


class Rewriting:
    """Sealed chunks may be added to the old file meanwhile. Each method may raise OSError."""

    def __init__(self, old: Writer, presence: Presence, dropped: Collection[int] = ()) -> None:
        """`dropped` are the offsets of the frames that are left out."""
        self.new = Writer.draft(old.path, presence, old.edition + 1, old.journal)
        self.moved: dict[int, int] = {}
        """Each copied chunk's new offset."""
        self._old, self._presence, self._dropped = old, presence, dropped
        self._next = 0

    def copy(self, until: float) -> bool:
        """False if that monotonic time came first."""
        offsets = self._old.sealed_chunks
        while self._next < len(offsets):
            if time.monotonic() > until:
                return False
            if (offset := offsets[self._next]) not in self._dropped:
                meta, body = _read_chunk(self._old.file, offset)
                self.moved[offset] = self.new.copy_sealed(self._presence, meta.parts, body)
            self._next += 1
        self.new.contents = self._old.contents.moved(self.moved)
        self.new.tallies = dict(self._old.tallies)
        return True

    def replace(self) -> Writer:
        put_in_place(self.new, self._old.path, os.fstat(self._old.descriptor))
        self._old.abandon()
        self.new.file.is_mendable = self._old.file.is_mendable
        return self.new

    def abandon(self) -> None:
        discard(self.new)


def put_in_place(draft: Writer, path: str, old: os.stat_result) -> None:
    disks.keep_owner(draft.descriptor, old)
    draft.file.store()  # or a crash of the host could leave neither file
    for place, status in ((path, old), (draft.path, os.fstat(draft.descriptor))):
        if not os.path.samestat(os.stat(place), status):
            raise OSError(errno.ESTALE, "another file has taken its place")
    os.rename(draft.path, path)
    draft.file.path = path


def discard(draft: Writer) -> None:
    draft.abandon()
    remove(draft.path)


def _read_chunk(file: Appender, offset: int) -> tuple[Data, chunks.Body]:
    """A body that is stored is not checked, but keeps its checksum.

    One that is not may have been dropped by the disk, and can still be mended in the old file.
    """
    descriptor, is_stored = file.descriptor, offset < file.stored
    if header := chunks.unpack_header(os.pread(descriptor, HEADER_BYTES, offset), offset):
        described = os.pread(descriptor, header.meta_bytes, offset + HEADER_BYTES)
        stored = memoryview(os.pread(descriptor, header.stored_bytes, header.body_offset))
        is_whole = len(stored) == header.stored_bytes and crc32(described) == header.meta_checksum
        if is_whole and (is_stored or crc32(stored) == header.body_checksum):
            meta = chunks.META.decode(described)
            assert isinstance(meta, Data)
            return meta, chunks.Body(header.codec, stored, header.raw_bytes, header.body_checksum)
    raise OSError(errno.EIO, f"the chunk at byte {offset:,} is damaged")

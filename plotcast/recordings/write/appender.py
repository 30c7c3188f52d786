"""A file that is only appended to, and that knows how much of it the disk has confirmed.

A write that returns has only reached a cache. NFS and quotas may refuse it later, at fsync or at
close, and by then the kernel has dropped the data. It reports that once, and the next fsync
succeeds. So the chunks since the last good sync are kept in memory, and after a failure nothing
counts as stored until they have been written again. That is called mending. Frames are too large to
keep. One that no longer reads back is replaced by a filler, which is an empty chunk of the same
length.
"""

import contextlib
import os
import threading
from collections import deque
from typing import NamedTuple
from zlib import crc32

from plotcast.recordings import chunks, disks
from plotcast.store.tally import Tally
from plotcast.support.locks import LockFile, take


class _Unstored(NamedTuple):
    """A chunk that was written but is not confirmed yet."""

    offset: int
    buffers: list[memoryview]
    """The chunk's bytes. Of a frame, only the header and the description are kept."""
    nbytes: int
    frame: Tally | None


class Appender:
    """One new file, which is locked while it is open so that readers can tell that it is live.

    Any thread may call `sync`. All other methods belong to one thread. They raise OSError.
    """

    def __init__(self, path: str, *, is_mendable: bool) -> None:
        """Makes the file. Only one that is mendable keeps its chunks until they are stored."""
        self.path = path
        self._lock = LockFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666))
        with contextlib.suppress(OSError):  # Some shared file systems have no locks.
            take(self.descriptor)  # A reader may be asking whether it is locked.
        self.size = 0
        self.stored = 0
        """How many of the file's bytes the disk has confirmed."""
        self.is_mendable = is_mendable
        self.lost_frames: list[tuple[int, Tally]] = []
        """The offset and tally of each frame that `mend` could not save."""
        self._unstored: deque[_Unstored] = deque()
        # These are two counters so that each has only one thread that changes it.
        self._kept_bytes = self._freed_bytes = 0
        self._failure: OSError | None = None
        self._syncing = threading.RLock()

    @property
    def descriptor(self) -> int:
        return self._lock.file.fileno()

    @property
    def unstored_bytes(self) -> int:
        """The memory that is taken by the chunks which wait for a sync."""
        return self._kept_bytes - self._freed_bytes

    @property
    def needs_mending(self) -> bool:
        return self._failure is not None

    def append(self, buffers: list[memoryview], frame: Tally | None = None) -> None:
        """Adds one chunk, with its tally if it is a frame. A failure leaves the file as it was."""
        try:
            end = self._write(buffers, self.size)
        except OSError:
            with contextlib.suppress(OSError):  # Half a chunk would only take room.
                os.ftruncate(self.descriptor, self.size)
            raise
        if self.is_mendable:
            kept = buffers[:1] if frame else buffers
            self._unstored.append(_Unstored(self.size, kept, nbytes := sum(map(len, kept)), frame))
            self._kept_bytes += nbytes
        self.size = end

    def sync(self) -> None:
        """Has the disk confirm what was written so far. The file stays open for more."""
        with self._syncing:
            if not self._lock.file.closed and (self._failure or self.stored < self.size):
                self._confirm(is_last=False)

    def store(self) -> None:
        """Syncs the file and closes the writing descriptor. A duplicate keeps the lock."""
        with self._syncing:
            self._confirm(is_last=True)

    def give_up_mending(self) -> None:
        """Stops keeping chunks, which would fill memory if the disk confirms none until the end."""
        with self._syncing:
            self.is_mendable = False
            self._forget(self.size)

    def mend(self) -> None:
        """Writes again what a failed sync may have dropped. Only this ever overwrites a byte."""
        with self._syncing:
            if self._failure and not self.is_mendable:
                raise OSError(*self._failure.args)
            for place, chunk in enumerate(list(self._unstored)):
                if chunk.frame is None:
                    self._write(chunk.buffers, chunk.offset)
                elif not self._mend_frame(chunk):
                    filler = [chunks.filler_for(chunk.buffers[0], chunk.offset)]
                    self._unstored[place] = chunk._replace(buffers=filler, frame=None)
                    self.lost_frames.append((chunk.offset, chunk.frame))
                    self._write(filler, chunk.offset)
            if os.fstat(self.descriptor).st_size < self.size:  # The last chunk is a filler.
                os.ftruncate(self.descriptor, self.size)
            self._failure = None
            self._confirm(is_last=False)

    def close(self) -> None:
        """Lets go of the file, whether or not it is stored."""
        with self._syncing, contextlib.suppress(OSError):
            self._forget(self.size)
            self._lock.file.close()

    def _confirm(self, *, is_last: bool) -> None:
        if self._failure:
            raise OSError(*self._failure.args)
        size = self.size
        try:
            if is_last:
                disks.sync(self.descriptor)
                writing, self._lock = self._lock, LockFile(os.dup(self.descriptor))
                writing.file.close()
            else:
                disks.sync_open_file(self.descriptor, self.path)
        except OSError as error:
            self._failure = error
            raise
        self.stored = size
        self._forget(size)

    def _forget(self, end: int) -> None:
        while self._unstored and self._unstored[0].offset < end:
            self._freed_bytes += self._unstored.popleft().nbytes

    def _mend_frame(self, chunk: _Unstored) -> bool:
        """Writes a frame again from the kernel's cache. Returns False if it is no longer there."""
        header = chunks.unpack_header(bytes(chunk.buffers[0]), chunk.offset)
        assert header is not None
        body = os.pread(self.descriptor, header.stored_bytes, header.body_offset)
        if len(body) != header.stored_bytes or crc32(body) != header.body_checksum:
            return False
        self._write([*chunk.buffers, memoryview(body)], chunk.offset)
        return True

    def _write(self, buffers: list[memoryview], offset: int) -> int:
        for buffer in buffers:
            while buffer:
                written = os.pwrite(self.descriptor, buffer, offset)
                buffer, offset = buffer[written:], offset + written
        return offset

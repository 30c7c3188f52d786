"""The worker's side of its journal. Where there is no room, segments are private memory."""

import contextlib
import mmap
import os
import struct
import time
from collections import deque
from collections.abc import Iterable

import msgspec
import numpy as np

from plotcast.journal import directory as files
from plotcast.journal.directory import Head, Journal
from plotcast.journal.records import (
    FEW_RECORD_BYTES,
    RECORD,
    RECORD_BYTES,
    Checkpoint,
    PlotCounter,
    pack_record,
)
from plotcast.limits import KIB, MIB
from plotcast.support import locks, notices
from plotcast.support.paths import can_spare
from plotcast.support.signals import reraise_if_from_signal

SegmentMemory = mmap.mmap | bytearray

_SMALLEST, _LARGEST = 64 * KIB, 2 * MIB  # Each segment that waits holds a file descriptor.
# After a segment that filled quickly, the next is twice as large. After a slow one, it is small.
_QUICK_SECONDS, _SLOW_SECONDS = 0.1, 2.0
_ROWS_PER_SEGMENT = 4  # A new file costs as much as writing a thousand records.
_ALWAYS_GRANTED = 4  # So many of the smallest segments are tried, however full the memory is.
_MOST_SPARES = 12
_PATIENCE_SECONDS = 1.0
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_encode_lines = msgspec.json.Encoder().encode_lines


class JournalWriter:
    """Appends records to a journal, hands them to the sender, and deletes them when told to.

    A record is written by adding its size to `end`, and packing it into `segment` just before that,
    all in one line. The scalar call does this itself, with no lock. It relies on the GIL, which
    cannot change hands within a line whose only call is its last. Packing fails if the segment is
    full. All methods of this class need the outbox's lock.

    A segment is first *untaken*. Once `take` has given all of it to the sender, it is only *kept*,
    for the case of a kill. `release` deletes it when others have its points.
    """

    def __init__(self, largest_segment: int) -> None:
        self.segment: SegmentMemory = bytearray()
        self.end = 0
        self.numbers: dict[str, int] = {}
        """The numbers of the scalars that may be written with no lock, by name."""
        self.is_awaited = True
        """Whether a call must wake the sender or a viewer after it has written its record.

        This and `numbers` are here, and not in the outbox, to spare the scalar call a lookup.
        """
        self.files: Journal | None = None
        self.is_stalled = False
        """Whether `take` had to leave some records, since one before them is not written yet."""
        self._largest = max(1, min(_LARGEST, largest_segment) // RECORD_BYTES) * RECORD_BYTES
        self._size, self._begun_at = min(_SMALLEST, self._largest), -_SLOW_SECONDS
        self._untaken: deque[SegmentMemory] = deque()
        # Fresh pages add a tenth to a call's cost, so in a burst some segments are used again.
        self._taken: dict[int, mmap.mmap] = {}
        self._spares: list[tuple[str, mmap.mmap]] = []
        self._kept_sizes: deque[int] = deque()
        self.kept_bytes = 0
        """The size of the segments that have not been released."""
        self._first_kept = self._first_untaken = self._offset = 0
        self._incomplete_until = -1  # Releasing the segments below this ends the known loss.
        self._lock: locks.LockFile | None = None
        self._has_names = True
        self._stalled_at = 0.0

    def open(self, journal: Journal, head: Head, viewers: Iterable[str]) -> None:
        """Makes the files, before the first record. After a kill they wait for those viewers."""
        try:
            os.mkdir(journal.directory, 0o700)
            self._lock = locks.LockFile.create(journal.path(files.LOCK))
            self._lock.try_lock()
            for viewer in viewers:
                journal.mark(files.FOR_VIEWER + viewer)
            journal.write(files.HEAD, msgspec.msgpack.encode(head))
        except OSError as error:
            notices.inform(f"no journal ({error}); a kill would lose the newest points")
            journal.remove()
            self.close()
        else:
            self.files = journal

    def declare(self, counters: Iterable[PlotCounter]) -> None:
        """Writes down new names and their numbers. Call this before their first records."""
        if self.files and self._has_names:
            try:
                lines = _encode_lines([(c.name, c.kind, c.number) for c in counters])
                # Thousands of names may come one by one, and `open` would cost more than the rest.
                descriptor = os.open(self.files.path(files.NAMES), _APPEND, 0o600)
                try:
                    while lines:
                        lines = lines[os.write(descriptor, lines) :]
                finally:
                    os.close(descriptor)
            except OSError:
                self._has_names = False
                self.note_loss()
                reraise_if_from_signal()

    @property
    def is_full(self) -> bool:
        return self.end >= len(self.segment)

    def append(self, number: int, step: int, value: float, moment: float) -> bool:
        """Writes one record. Returns False, and writes nothing, if the segment is full."""
        try:
            self.end = (start := self.end) + 32; pack_record(segment := self.segment, start, number, step, value, moment)  # noqa: E501, E702 # fmt: skip
        except struct.error:
            if start >= len(segment):
                return False
            raise
        return True

    def append_row(self, untimed: memoryview, moment: float) -> None:
        """Writes many records, which are given with a time of 0, and then gives them their time.

        A time is written last, as for a single record, so neither a reader nor a kill can meet a
        record that has a time but is not whole.
        """
        times = np.full(len(untimed) // RECORD_BYTES, moment, "<f8").view(np.uint8).data.cast("q")
        while untimed:
            segment = self.segment
            room = len(segment)
            if (size := min(len(untimed), room - self.end)) <= 0:
                self.add_segment(wanted=len(untimed))
                continue
            part, own_times, target = untimed[:size], times[: size // 32], memoryview(segment)
            time_words = target.cast("q")[3::4]
            # This line makes no call, so no other thread's scalar can come between its steps.
            if self.segment is segment and (at := self.end) + size <= room: self.end = at + size; target[at : at + size] = part; time_words[at // 32 : (at + size) // 32] = own_times; untimed = untimed[size:]  # noqa: E501, E701, E702 # fmt: skip

    def add_segment(self, *, is_private: bool = False, wanted: int = 0) -> None:
        """Begins the next segment, if the current one is full. `wanted` bytes are about to come.

        A signal handler may interrupt this and add a private segment. That one is then used.
        """
        full = self.segment
        if not self.is_full:
            return
        if not is_private:
            self._choose_size(wanted)
        number = self._first_untaken + len(self._untaken)
        mapped = self._map(number) if self.files and not is_private else None
        segment = mapped or bytearray(RECORD_BYTES if is_private else self._size)
        kept = len(mapped or b"")
        if self.segment is not full:
            if self.files:
                self.files.unmark(number)
            return
        # These lines make no call, so no handler can run between them.
        self._untaken += (segment,)
        self._kept_sizes += (kept,) if self.files else ()
        self.kept_bytes += kept
        self.segment, self.end = segment, 0
        if mapped is None:
            self.note_loss()

    def note_loss(self) -> None:
        """Marks the journal incomplete, since something was logged that it does not hold."""
        if self.files and self._incomplete_until < 0:
            self.files.mark(files.INCOMPLETE)
        self._incomplete_until = self._first_untaken + len(self._untaken)

    @property
    def waiting(self) -> int:
        """Returns how many records have not been taken."""
        unused = max(0, len(self.segment) - self.end)
        segments = tuple(self._untaken)  # The sender may take some while a signal handler flushes.
        return (sum(map(len, segments)) - unused - self._offset) // RECORD_BYTES

    def take(self) -> list[memoryview]:
        """Returns the records that are new since the last call, valid until the next `release`."""
        parts, self.is_stalled = [], False
        while self._untaken:
            segment, is_last = self._untaken[0], len(self._untaken) == 1
            rest = memoryview(segment)[self._offset : self.end if is_last else None]
            parts.append(self._begun(rest))
            self._offset += len(parts[-1])
            if is_last or self.is_stalled:
                break
            if isinstance(full := self._untaken.popleft(), mmap.mmap) and self._may_reuse(full):
                self._taken[self._first_untaken] = full
            self._first_untaken, self._offset = self._first_untaken + 1, 0
        return parts

    @property
    def can_release(self) -> bool:
        """Tells whether any segment has been taken whole, and is still kept."""
        return self.files is not None and self._first_kept < self._first_untaken

    def checkpoint(self, counters: list[PlotCounter]) -> tuple[int, bytes]:
        """Returns the arguments with which `release` can later delete all that is taken now."""
        here = Checkpoint(self._first_untaken, self._offset, counters)
        return here.segment, msgspec.msgpack.encode(here)

    def release(self, segment: int, checkpoint: bytes) -> None:
        """Writes the checkpoint, and deletes the segments before that one."""
        assert self.files is not None
        is_written = False
        with contextlib.suppress(OSError):
            self.files.write(files.CHECKPOINT, checkpoint)
            is_written = True
        if not is_written:
            self.note_loss()
        elif self._has_names and 0 <= self._incomplete_until <= segment:
            self.files.unmark(files.INCOMPLETE)
            self._incomplete_until = -1
        for number in range(self._first_kept, segment):
            self.kept_bytes -= self._kept_sizes.popleft()
            if not self._set_aside(number):
                self.files.unmark(number)
        self._first_kept = segment

    def drop_spares(self) -> None:
        """Deletes the segments that were set aside for reuse, if the burst is over."""
        if self.files and time.monotonic() - self._begun_at > _SLOW_SECONDS:
            self._taken.clear()
            while self._spares:
                self.files.unmark(self._spares.pop()[0])

    def close(self, *, keeps_files: bool = False) -> None:
        """Frees the lock. Files that are kept then look like a dead worker's, and are recovered."""
        if self.files and keeps_files:
            for name, _ in self._spares:
                self.files.unmark(name)
        elif self.files:
            self.files.remove()
        if self._lock:
            self._lock.file.close()
        self.files = None
        for held in (self._untaken, self._taken, self._spares):
            held.clear()
        self.segment, self.end, self._offset = bytearray(), 0, 0

    def _choose_size(self, wanted: int) -> None:
        now = time.monotonic()
        if self._untaken and now - self._begun_at < _QUICK_SECONDS:
            self._size = min(self._largest, 2 * self._size)
        elif now - self._begun_at > _SLOW_SECONDS:
            self._size = min(self._largest, _SMALLEST)
        while self._size < min(self._largest, _ROWS_PER_SEGMENT * wanted):
            self._size = min(self._largest, 2 * self._size)
        self._begun_at = now

    def _begun(self, data: memoryview) -> memoryview:
        """Returns the records before the first that is reserved but not yet written.

        Under a profiler, another thread can run between those two steps. The profiler may also end
        that call for good, so the wait for its record is short.
        """
        is_whole = len(data) <= FEW_RECORD_BYTES and all(data.cast("q")[:: RECORD_BYTES // 8])
        if not (is_whole or (numbers := np.frombuffer(data, RECORD)["number"]).all()):
            self._stalled_at = self._stalled_at or time.monotonic()
            if time.monotonic() - self._stalled_at < _PATIENCE_SECONDS:
                self.is_stalled = True
                return data[: int(numbers.argmin()) * RECORD_BYTES]
        self._stalled_at = 0.0
        return data

    def _may_reuse(self, segment: mmap.mmap) -> bool:
        return len(segment) == _LARGEST and len(self._taken) + len(self._spares) < _MOST_SPARES

    def _set_aside(self, number: int) -> bool:
        """Keeps a segment for reuse, if it can. It is renamed first, so that readers can tell."""
        assert self.files is not None
        if (segment := self._taken.pop(number, None)) is None:
            return False
        name = f"{files.SPARE}{number}"
        try:
            os.rename(self.files.path(number), self.files.path(name))
        except OSError:
            return False
        np.frombuffer(segment, np.uint8).fill(0)
        self._spares.append((name, segment))
        return True

    def _map(self, number: int) -> mmap.mmap | None:
        assert self.files is not None
        path = self.files.path(number)
        try:
            if self._spares and self._size == _LARGEST:
                name, spare = self._spares.pop()
                os.rename(self.files.path(name), path)
                return spare
            if not can_spare(self.files.directory, self._size):
                if number - self._first_kept >= _ALWAYS_GRANTED:
                    return None
                self._size = min(self._size, _SMALLEST)
            with open(path, "x+b", buffering=0) as file:
                # Without its pages allocated, a file on a full tmpfs kills its writer with SIGBUS.
                os.posix_fallocate(file.fileno(), 0, self._size)
                return mmap.mmap(file.fileno(), self._size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        except (OSError, AttributeError):  # Not every system has fallocate and MAP_POPULATE.
            locks.remove(path)
            reraise_if_from_signal()
            return None

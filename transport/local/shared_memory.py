"""Shared memory for large frames: a pool of reused slots, and their reader.

A segment is a file in /dev/shm: a generation number, and then room for one frame. The first write
to a new one costs about seven copies, so segments are reused. A Slot names one use of one segment.

    free --borrow--> lent --its last reference goes--> free --outgrown, or closed--> removed

1. The logging call borrows an array in a free segment. That writes the next generation number, and
   the call then copies the frame in.
2. The array goes into the plot object, and so into the outbox, the Store, the recorder's backlog
   and every Update that names its Slot, until the viewer has acknowledged that Update.
3. Nobody gives a slot back. A weak reference does so when the last holder lets go of the array. So
   a frame cannot be overwritten while a viewer that is still connected may read it.
4. The viewer copies the frame out, and checks the generation before and after. That catches a slot
   that was reused after the viewer was dropped, so a frame is never torn.

Most jobs need two segments for each plot, and more while a viewer or the disk is behind. So that
only the first of them is made inside a call, each first use of a segment has a thread make a spare.
A call that needs a spare which is still being made waits for it, which is the quicker way.

If no slot can be had, the frame goes through the socket. If a viewer cannot read one, it asks for
that frame again and uses the socket from then on.

A publisher holds a lock on each of its segments and removes them when it closes. The kernel frees
the locks of one that is killed, and the next plotcast process on the host sweeps its files away.
"""

import contextlib
import itertools
import mmap
import os
import re
import struct
import threading
import time
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import KIB, MIB
from plotcast.store.tracks import Slot
from plotcast.support import locks, notices
from plotcast.support.paths import can_spare, shm_directory
from plotcast.support.platforms import IS_SUPPORTED
from plotcast.support.signals import reraise_if_from_signal
from plotcast.transport.local.copier import Copier

if IS_SUPPORTED:
    import fcntl

SMALLEST_SHARED_FRAME = 256 * KIB
MOST_MAPPINGS = 32  # A viewer keeps so many for all of its workers. Each holds a descriptor.

_GENERATION = struct.Struct("<Q")
_DATA_OFFSET = 4096
_MOST_HEADROOM = 4 * MIB
_LARGEST_MAPPED = 64 * MIB  # Mapping more would only swell the viewer's resident memory.
_LARGEST_SPARE = 64 * MIB  # A spare may never be used, which would waste too much beyond this.
_MAX_SLOTS = 64  # Each holds a file descriptor of the training process.
_NEW_SECONDS = 60.0
_LONGEST_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 5.0
Shape = tuple[int, ...]
Loan = tuple[NDArray[Any], Slot]


def _segment_path(directory: str, owner: str, number: int) -> str:
    return os.path.join(directory, f"plotcast-{os.geteuid()}-{owner}-{number}")


class _SlotSegment:
    def __init__(self, path: str, number: int, capacity: int) -> None:
        """Makes the file, which is quick. It can be lent after `allocate`, which is slow."""
        self.path = path
        self.number = number
        self.capacity = capacity
        self.is_abandoned = False
        self._generation = 0
        self._watch: object = None
        self._next: Loan | None = None
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            # The mapping keeps this lock, which tells `sweep` that the segment is in use.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.ftruncate(self._descriptor, _DATA_OFFSET + capacity)
            self._memory = mmap.mmap(self._descriptor, _DATA_OFFSET + capacity)
        except BaseException:
            self.abandon()
            raise

    def allocate(self) -> None:
        try:
            # Without its pages allocated, a file on a full tmpfs kills its writer with SIGBUS.
            os.posix_fallocate(self._descriptor, 0, _DATA_OFFSET + self.capacity)
        except BaseException:
            self.abandon()
            raise
        os.close(self._descriptor)

    def touch(self) -> None:
        """Takes the faults of the first write. MAP_POPULATE would stall the job's own `mmap`."""
        np.frombuffer(self._memory, np.uint8)[:: mmap.PAGESIZE] = 0

    def abandon(self) -> None:
        """Removes a segment that was never allocated."""
        locks.remove(self.path)
        os.close(self._descriptor)
        self.is_abandoned = True

    def lend(self, shape: Shape, dtype: "np.dtype[Any]", free: "deque[_SlotSegment]") -> Loan:
        """Returns an array in this segment, which goes into `free` when the array is gone."""
        loan, self._next = self._next, None
        # Comparing dtypes by value takes longer, with cold caches, than all else here.
        if loan is None or loan[0].shape != shape or loan[0].dtype is not dtype:
            self._watch = None
            loan = self._prepare(shape, dtype, free)
        _GENERATION.pack_into(self._memory, 0, self._generation)
        return loan

    @property
    def is_unused(self) -> bool:
        return not self._generation

    def fits(self, size: int) -> bool:
        return size <= self.capacity <= 4 * size

    def retire(self) -> None:
        self._watch = None
        self._next = None
        locks.remove(self.path)

    def _prepare(self, shape: Shape, dtype: "np.dtype[Any]", free: "deque[_SlotSegment]") -> Loan:
        def come_back(watch: object) -> None:
            if watch is not self._watch:  # With no GIL, a watch that was dropped may still call.
                return
            # The next frame is most likely of this shape, and this is not the training thread.
            self._next = self._prepare(shape, dtype, free)
            free.append(self)

        self._generation += 1
        array = np.ndarray(shape, dtype, self._memory, _DATA_OFFSET)
        self._watch = weakref.ref(array, come_back)
        return array, Slot(self.number, self._generation)


class SlotPool:
    """Lends arrays in shared memory. A slot returns when the last view of its array is gone."""

    def __init__(self, owner: str, max_bytes: int) -> None:
        self.directory = shm_directory()
        self._owner = owner
        self._max_bytes = max_bytes
        self._lock = threading.RLock()
        self._segments: dict[int, _SlotSegment] = {}
        self._free: deque[_SlotSegment] = deque()  # Callbacks append to it without the lock.
        self._coming: dict[_SlotSegment, threading.Event] = {}  # spares that are being made
        self._numbers = itertools.count(1)
        self._retry_at = 0.0 if hasattr(os, "posix_fallocate") else float("inf")

    def borrow(self, size: int, shape: Shape, dtype: "np.dtype[Any]") -> Loan | None:
        """Returns an array of `size` bytes and its slot, or None if no slot can be had."""
        with self._lock:
            # The newest is tried first, since it is the likeliest to be in the processor's cache.
            if self._free:
                if size <= (newest := self._free.pop()).capacity <= 4 * size:
                    return newest.lend(shape, dtype, self._free)
                self._free.append(newest)
            segment = self._reuse(size) or self._await_spare(size) or self._make(size)
            return None if segment is None else segment.lend(shape, dtype, self._free)

    def order_spare(self, like: Slot) -> None:
        """Has a thread make a segment like that slot's, if none is spare and there is room."""
        with self._lock:
            capacity = model.capacity if (model := self._segments.get(like.number)) else 0
            spares = (*self._coming, *(free for free in self._free.copy() if free.is_unused))
            if not 0 < capacity <= _LARGEST_SPARE or any(spare.fits(capacity) for spare in spares):
                return
            try:
                if self._has_room(capacity):
                    self._start_spare(capacity)
            except OSError:  # A call that needs the segment tries again, and reports the failure.
                reraise_if_from_signal()

    def close(self) -> None:
        with self._lock:
            self._retry_at = float("inf")
            for segment in (*self._segments.values(), *self._coming):
                segment.retire()
            self._segments.clear()
            self._free.clear()
            self._coming.clear()

    def _reuse(self, size: int) -> _SlotSegment | None:
        for segment in reversed(self._free.copy()):
            if segment.fits(size):
                self._free.remove(segment)
                return segment
        return None

    def _await_spare(self, size: int) -> _SlotSegment | None:
        """A spare that has been begun is ready sooner than a new segment would be."""
        for spare, is_over in self._coming.copy().items():
            if spare.fits(size):
                is_over.wait(_LONGEST_WAIT_SECONDS)
                return spare if is_over.is_set() and self._adopt(spare) else None
        return None

    def _make(self, size: int) -> _SlotSegment | None:
        if time.monotonic() < self._retry_at:
            return None
        # A frame that has outgrown its segments, such as a table, is likely to grow again.
        outgrown = [used for used in self._segments.values() if size / 2 < used.capacity < size]
        capacity = size + min(size // 4, _MOST_HEADROOM) if outgrown else size
        for segment in set(outgrown).intersection(self._free.copy()):
            self._retire(segment)
        try:
            while not self._has_room(capacity):
                if not self._free:
                    return None
                self._retire(self._free[0])
            if capacity <= _LARGEST_SPARE and self._has_room(capacity, count=2):
                self._start_spare(capacity)  # Begun any later, it may miss the next frame.
            segment = self._new_segment(capacity)
            segment.allocate()
        except OSError as error:
            reraise_if_from_signal()
            notices.inform(f"no shared memory in {self.directory} ({error}); using the socket")
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None
        self._segments[segment.number] = segment
        return segment

    def _start_spare(self, capacity: int) -> None:
        def make() -> None:
            with contextlib.suppress(OSError):  # A call that needs the segment will report it.
                spare.allocate()
                spare.touch()
            is_over.set()
            with self._lock:
                if self._adopt(spare):
                    self._free.appendleft(spare)  # It is the last to be lent.

        spare, is_over = self._new_segment(capacity), threading.Event()
        try:
            threading.Thread(target=make, name="plotcast-slots", daemon=True).start()
        except RuntimeError:
            reraise_if_from_signal()
            spare.abandon()
        finally:
            if not spare.is_abandoned:
                self._coming[spare] = is_over

    def _adopt(self, spare: _SlotSegment) -> bool:
        """Takes in a spare whose making is over, unless it failed or another has taken it."""
        if self._coming.pop(spare, None) is None or spare.is_abandoned:
            return False
        self._segments[spare.number] = spare
        return True

    def _new_segment(self, capacity: int) -> _SlotSegment:
        number = next(self._numbers)
        return _SlotSegment(_segment_path(self.directory, self._owner, number), number, capacity)

    def _has_room(self, capacity: int, count: int = 1) -> bool:
        coming = [spare.capacity for spare in self._coming]
        taken = coming + [segment.capacity for segment in self._segments.values()]
        if len(taken) + count > _MAX_SLOTS or sum(taken) + count * capacity > self._max_bytes:
            return False
        return can_spare(self.directory, count * capacity + sum(coming))

    def _retire(self, segment: _SlotSegment) -> None:
        self._free.remove(segment)
        self._segments.pop(segment.number, None)
        segment.retire()


class SlotReader:
    """Copies frames out of the slots of a viewer's publishers."""

    def __init__(self, copier: Copier) -> None:
        self._copier = copier
        # A new mapping doubles the cost of a copy, so they are kept, the least recently used first.
        self._mappings: dict[str, mmap.mmap] = {}

    def read(self, directory: str, owner: str, slot: Slot, target: NDArray[np.uint8]) -> None:
        """Fills `target`. Raises OSError unless it got exactly the frame that `slot` names."""
        path = _segment_path(directory, owner, slot.number)
        read = _read_file if len(target) > _LARGEST_MAPPED else self._read_mapping
        if not read(path, _GENERATION.pack(slot.generation), target):
            raise OSError(f"{path} does not hold the announced frame")

    def forget_removed(self) -> None:
        """Drops the mappings of removed segments, whose memory they would otherwise keep."""
        self._mappings = {
            path: memory for path, memory in self._mappings.items() if os.path.exists(path)
        }

    def close(self) -> None:
        self._mappings.clear()
        self._copier.close()

    def _read_mapping(self, path: str, generation: bytes, target: NDArray[np.uint8]) -> bool:
        self._mappings[path] = memory = self._mappings.pop(path, None) or self._map(path)
        if len(memory) < _DATA_OFFSET + len(target) or memory[: len(generation)] != generation:
            return False
        self._copier.copy(np.frombuffer(memory, np.uint8, len(target), _DATA_OFFSET), target)
        return memory[: len(generation)] == generation

    def _map(self, path: str) -> mmap.mmap:
        self.forget_removed()
        if len(self._mappings) >= MOST_MAPPINGS:
            del self._mappings[next(iter(self._mappings))]
        with open(path, "rb", buffering=0) as file:
            try:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except ValueError:
                raise OSError(f"{path} is empty") from None


def _read_file(path: str, generation: bytes, target: NDArray[np.uint8]) -> bool:
    with open(path, "rb") as file:
        file.seek(_DATA_OFFSET)
        is_whole = file.readinto(target.data) == len(target)
        # Generations only rise, so one that is right after the copy was right before it.
        return is_whole and os.pread(file.fileno(), len(generation), 0) == generation


def sweep(directory: str) -> None:
    """Removes the segments that this user's killed publishers left.

    A new segment has no lock for a moment, and is empty until it has one. So an empty file is left
    alone unless it is old.
    """
    pattern = re.compile(rf"plotcast-{os.geteuid()}-[0-9a-f]{{16}}-\d+")
    with contextlib.suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(directory)):
            with contextlib.suppress(OSError):
                status = os.stat(path := os.path.join(directory, name))
                is_new = not status.st_size and time.time() - status.st_mtime < _NEW_SECONDS
                if not (is_new or locks.is_locked(path)):
                    locks.remove(path)

"""The hand-over from training threads to the sender thread."""

import contextlib
import itertools
import struct
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.inputs.values import to_name
from plotcast.journal.records import (
    LAST_STEP,
    RECORD_BYTES,
    PlotCounter,
    RecordCounter,
    unpack_step,
)
from plotcast.journal.writer import JournalWriter
from plotcast.limits import MIB, Limits
from plotcast.plots import KINDS, OBJECT_KINDS, Plot, Scalar
from plotcast.plots.series import POINT_BYTES
from plotcast.plots.style import STYLES_NAME
from plotcast.publisher.stats import KindStats
from plotcast.store.bundles import Bundle, DenseStretch, Ints
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record, Slot
from plotcast.support.signals import reraise_if_from_signal

_MAX_UNBINNED = 256  # This bounds the work that may be left at exit.
_SEGMENTS_PER_QUEUE = 8
_MOST_LAYOUTS = 16
_MOST_COUNTED_BYTES = 4 * MIB  # Counting more records at once would outgrow the CPU's cache.
# The build decides, since a free-threaded Python also has a GIL while it imports an extension.
_HAS_GIL = "t" not in getattr(sys, "abiflags", "")


class QueueFullError(Exception):
    pass


class Parcel(msgspec.Struct):
    """A plot object, for the sender. With no record, only the plot's tally has changed."""

    tally: Tally
    record: Record | None


class Outbox:
    """Holds what has been logged until the sender takes it, within the queue's caps.

    Scalars wait in the journal, and other plots in lists here. A usual scalar does not even call
    this class: `Publisher.scalar` writes it into the journal under its name's number, with no lock,
    and calls `attend` if the journal `is_awaited`. Only a new name or a full segment leads to
    `put_point`, so that is where the cap is tested. All this relies on the GIL. Without one, no
    name gets a number, and each call takes the lock.

    A signal handler may log or flush in the middle of any logging call. So the lock is re-entrant,
    and the steps of each method are ordered so that the outbox is whole wherever one can run.
    """

    def __init__(
        self, limits: Limits, wake: Callable[[], None], ring: Callable[[], bool] = lambda: False
    ) -> None:
        """`ring` tells this host's viewers of a point, and says whether they want the next too."""
        self._most_points = max(1, limits.queue_bytes // POINT_BYTES)
        self.journal = JournalWriter(self._most_points * RECORD_BYTES // _SEGMENTS_PER_QUEUE)
        self.lock = threading.RLock()
        self.stats = {kind: KindStats() for kind in KINDS}
        self.is_open = True
        self.first_step: int | None = None
        """The step of the first scalar that was given one."""
        self._is_setting_up = False
        self.overtaken_room = 0
        """A frame that a newer one has overtaken is kept for the recording, up to so many bytes."""
        self.uncounted = 0
        """How many values were lost since their names were beyond Limits.plots."""
        self._limits = limits
        self._wake, self._ring = wake, ring
        self._sender_waits = self._rings = True
        self._counters: dict[str, PlotCounter] = {}
        self._counter = RecordCounter()
        # The names of recent rows and their records, by the first name and the length.
        self._layouts: dict[tuple[str, int], tuple[list[str], Ints]] = {}
        self._scalar_numbers: dict[str, int] = {}
        self._numbers = itertools.count(1)
        self._unwritten: deque[tuple[int, int, float, float]] = deque()
        self._is_writing = self._is_counting = False
        self._points: list[DenseStretch | Bundle] = []
        self._point_count = 0
        self._series: list[tuple[str, Record]] = []  # histograms, text and styles
        self._series_bytes = 0
        self._frames: dict[str, Record] = {}
        self._frame_bytes = 0
        self._overtaken: list[tuple[str, Record]] = []
        self._overtaken_bytes = 0
        self._with_drops: set[str] = set()

    def attend(self) -> None:
        """Tells this host's viewers and the sender, as far as they wait, of a new point."""
        self.journal.is_awaited = self._rings = self._rings and self._ring()
        self.alert()

    def put_point(self, name: str, step: int | None, value: float, moment: float) -> None:
        with self.lock:
            counter = self.register(name, Scalar.kind)
            if self.journal.is_full and self.waiting_points() >= self._most_points:
                self.drop(name, "Limits.queue_bytes")
            if self.first_step is None:
                self.first_step = step
            self._write(counter, step, value, moment)
            if self.is_open and _HAS_GIL:
                self.journal.numbers[name] = counter.number
        if self.journal.is_awaited:
            self.attend()

    def put_row(
        self,
        names: list[str],
        values: Sequence[float] | NDArray[np.float64],
        step: int | None,
        moment: float,
    ) -> bool:
        """Queues a point for each of the names. The values must be plain numbers.

        Returns False, and queues nothing, if one of them needs `put_point` to say what is wrong.
        No viewer is rung, since the sender can pass a row on sooner than they could read it.
        """
        try:
            if not isinstance(values, np.ndarray):
                values = np.frombuffer(struct.pack(f"{len(values)}d", *values))
        except (struct.error, OverflowError):
            reraise_if_from_signal()
            return False
        with self.lock:
            # Under a signal handler, the call that it interrupted may be writing.
            if self._is_writing or self.waiting_points() + len(names) > self._most_points:
                return False
            if not names or (words := self.records_for(names)) is None:
                return not names
            if self.first_step is None:
                self.first_step = step
            self._is_writing = True
            try:
                words[:, 1], words.view("<f8")[:, 2] = step or 0, values
                self.journal.append_row(words.data.cast("B"), _signed(moment, step))
            finally:
                self._is_writing = False
                self._write_unwritten()
        self.alert()
        return True

    def begin_setup(self) -> None:
        """Keeps the steps up to `end_setup` from settling the run, unless one has done so."""
        with self.lock:
            self._is_setting_up |= self.first_step is None

    def end_setup(self) -> None:
        with self.lock:
            if self._is_setting_up:
                self.count_points()
                self.first_step, self._is_setting_up = None, False

    def first_training_step(self) -> int | None:
        """The heartbeat must not wait for the lock, so a setup is looked for before and after."""
        was_setting_up, step = self._is_setting_up, self.first_step
        return None if was_setting_up or self._is_setting_up else step

    @property
    def has_logged(self) -> bool:
        """Tells whether anything but a style has been logged."""
        return len(self._counters) > (STYLES_NAME in self._counters)

    @property
    def progress(self) -> tuple[int, int]:
        """Returns a value that changes whenever something is logged."""
        return id(self.journal.segment), self.journal.end

    def knows(self, name: object, step: object) -> bool:
        """Tells whether a name and a step can be used as they are, with no conversion."""
        is_step = step is None or (type(step) is int and 0 <= step <= LAST_STEP)
        return is_step and type(name) is str and name in self._counters

    def kind_of(self, name: str) -> str | None:
        return counter.kind if (counter := self._counters.get(name)) else None

    def has_room_for_unbinned(self, nbytes: int) -> bool:
        return (
            len(self._series) < _MAX_UNBINNED
            and self._series_bytes + nbytes <= self._limits.queue_bytes // 2
        )

    def put(
        self, name: str, kind: str, plot: Plot, slot: Slot | None, has_step: bool, seconds: float
    ) -> None:
        """Queues a plot, whose snapshot took `seconds`. Raises QueueFullError and ValueError."""
        nbytes, stats = plot.nbytes, self.stats[kind]
        with self.lock:
            counter = self._counters.get(name)
            if counter is None or counter.kind != kind:
                counter = self.register(name, kind)
            if not has_step:
                plot = msgspec.structs.replace(plot, step=counter.next_step)
            record = Record(counter.logged, plot, slot)
            is_frame = OBJECT_KINDS[kind].is_frame
            if is_frame:
                self._make_room_for_frame(name, nbytes)
            elif self._series_bytes + nbytes > self._limits.queue_bytes:
                self.drop(name, "Limits.queue_bytes")
            # A signal handler can run only at a call. None is made until the record is queued.
            if not has_step and counter.implicit == counter.logged:
                counter.implicit += 1
            counter.logged += 1
            if is_frame:
                self._frames[name] = record
                self._frame_bytes += nbytes
            else:
                self._series_bytes += nbytes
                self._series.append((name, record))
            counter.next_step = plot.step + 1 if plot.step < LAST_STEP else LAST_STEP
            stats.count += 1
            stats.bytes += nbytes
            stats.seconds += seconds
            # The journal notes that it was logged, so that after a kill it counts as missing.
            if self.journal.is_full and self.waiting_points() >= self._most_points:
                self.journal.note_loss()
            else:
                self._write(counter, plot.step if has_step else None, 0.0, plot.time)
        self.alert()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Lets the sender have the lock while a signal handler waits for it.

        The handler runs in the middle of the logging call that holds the lock, so that call cannot
        finish first. Its steps are ordered so that the sender may take what is there at any point.
        """
        lock: Any = self.lock  # it has these methods for the sake of threading.Condition
        is_lent = lock._is_owned() and not self._is_counting
        while is_lent and self._unwritten:  # The handler has left these to the interrupted call.
            record = self._unwritten.popleft()
            while not self.journal.append(*record):
                self.journal.add_segment(is_private=True)
        state = lock._release_save() if is_lent else None
        try:
            yield
        finally:
            if is_lent:
                lock._acquire_restore(state)

    def wake_on_next(self, *, rings: bool) -> None:
        """Has the next value wake the sender. Call it before `take`, so that none is missed."""
        self._rings = rings
        self._sender_waits = self.journal.is_awaited = True

    def take(
        self, checkpoint: Callable[[RecordCounter], None] = lambda _: None
    ) -> list[DenseStretch | Bundle | Parcel]:
        """Empties the outbox, and returns what it held.

        `checkpoint` is called with the counter, while that agrees with the records that were taken.
        """
        with self.lock:
            self.count_points()
            if self.journal.is_stalled:
                self.alert()
            else:
                checkpoint(self._counter)
            points, self._points = self._points, []
            self._point_count = self._series_bytes = self._frame_bytes = 0
            others: list[tuple[str, Record | None]] = [
                *self._series,
                *self._overtaken,
                *self._frames.items(),
            ]
            self._overtaken, self._overtaken_bytes = [], 0
            others += [(name, None) for name in self._with_drops]
            self._frames, self._series, self._with_drops = {}, [], set()
            tally = self._counter.tally
            return [*points, *(Parcel(tally(self._counters[n]), record) for n, record in others)]

    def count_points(self) -> None:
        """Brings the counters up to date with the journal. The caller must hold the lock."""
        self._is_counting = True
        try:
            self._count_points()
        finally:
            self._is_counting = False

    def _count_points(self) -> None:
        stats = self.stats[Scalar.kind]
        for records in _joined(self.journal.take()):
            for points in self._counter.count(records)[0]:
                self._points.append(points)
                self._point_count += len(points.data) // POINT_BYTES
                stats.count += len(points.data) // POINT_BYTES
                stats.bytes += len(points.data)
                if self.first_step is None:
                    self.first_step = _first_given_step(points)

    def last_step(self) -> int | None:
        with self.lock:
            self.count_points()
            return self._counter.last_step()

    @property
    def has_frames(self) -> bool:
        return bool(self._frames)

    def waiting_points(self) -> int:
        with self.lock:
            return self.journal.waiting + self._point_count

    def close(self) -> None:
        """Marks it closed. This takes no lock, so that it is safe in a forked child."""
        self.is_open = False
        self.journal.numbers = {}

    def alert(self) -> None:
        """Wakes the sender, if it is waiting for news."""
        if self._sender_waits:
            self._sender_waits = False
            self._wake()

    def register(self, name: str, kind: str) -> PlotCounter:
        """Ties the name to its kind. Raises ValueError if it has another, or is one too many."""
        counter = self._counters.get(name)
        if counter is None:
            if len(self._counters) >= self._limits.plots:
                self.uncounted += 1
                self.journal.note_loss()
                self.alert()
                raise ValueError(
                    f"there are already {self._limits.plots:,} plots; "
                    "keep steps and ids out of names, or raise Limits.plots"
                )
            (counter,) = self._declare([name], kind)
        elif counter.kind != kind:
            raise ValueError(f"this name is already used for {counter.kind}(); choose another")
        return counter

    def _declare(self, names: list[str], kind: str) -> list[PlotCounter]:
        counters = list(map(PlotCounter, names, itertools.repeat(kind), self._numbers))
        self._counter.declare(counters)
        self.journal.declare(counters)
        # A signal handler may have declared one of them meanwhile, and then its number stands.
        kept = list(map(self._counters.setdefault, names, counters))
        if kind == Scalar.kind:
            self._scalar_numbers.update((c.name, c.number) for c in kept if c.kind == kind)
        return kept

    def records_for(self, names: list[str]) -> Ints | None:
        """Declares the scalars, and returns a record to fill in for each. None if one is bad."""
        try:
            layout = self._layouts.get(key := (names[0], len(names)))
            if layout and layout[0] == names:
                return layout[1]
            found = list(map(self._scalar_numbers.get, names))
            if not all(found):
                new = {to_name(n): None for n, at in zip(names, found, strict=True) if not at}
                is_taken = not self._counters.keys().isdisjoint(new)
                if is_taken or len(self._counters) + len(new) > self._limits.plots:
                    return None
                self._declare(list(new), Scalar.kind)
                found = list(map(self._scalar_numbers.get, names))
            words = np.zeros((len(names), RECORD_BYTES // 8), "<i8")
            words[:, 0] = found
        except (TypeError, ValueError):
            reraise_if_from_signal()
            return None
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[key] = (names.copy(), words)
        return words

    def _write(self, counter: PlotCounter, step: int | None, value: float, moment: float) -> None:
        """Appends a record. A signal handler that logs meanwhile leaves its own to this call."""
        self._unwritten.append((counter.number, step or 0, value, _signed(moment, step)))
        self._write_unwritten()

    def _write_unwritten(self) -> None:
        while self._unwritten and not self._is_writing:
            self._is_writing = True
            try:
                record = self._unwritten.popleft()
                while not self.journal.append(*record):
                    self.journal.add_segment()
            finally:
                self._is_writing = False

    def _make_room_for_frame(self, name: str, nbytes: int) -> None:
        replaced = self._frames.get(name)
        others = self._frame_bytes - (replaced.plot.nbytes if replaced else 0)
        if others and others + nbytes > self._limits.frame_cache_bytes:
            self.drop(name, "Limits.frame_cache_bytes")
        self._sender_waits |= not self._frames  # A frame also ends a long rest.
        if replaced and self._overtaken_bytes + replaced.plot.nbytes <= self.overtaken_room:
            self._overtaken.append((name, replaced))
            self._overtaken_bytes += replaced.plot.nbytes
        self._frame_bytes = others

    def drop(self, name: str, limit: str) -> None:
        """Counts a value as dropped, and raises QueueFullError. The caller must hold the lock."""
        self._counters[name].dropped += 1
        self._with_drops.add(name)
        self.journal.note_loss()
        self.alert()
        raise QueueFullError(f"the queue is full; log less often, or raise {limit}")


def _signed(moment: float, step: int | None) -> float:
    """Returns a record's time, whose sign says whether it has a step. 0 would mark a failure."""
    moment = abs(moment) or 5e-324
    return -moment if step is None else moment


def _joined(parts: list[memoryview]) -> list[bytes] | list[memoryview]:
    """Joins the records of several segments, so that a row which spans them stays one bundle."""
    if len(parts) > 1 and sum(map(len, parts)) <= _MOST_COUNTED_BYTES:
        return [b"".join(parts)]
    return parts


def _first_given_step(points: DenseStretch | Bundle) -> int | None:
    if isinstance(points, Bundle):
        has_step = points.implicit < points.ends
        return _first_given_step(points.stretch(int(has_step.argmax())))
    tally, start, data = points
    if tally.implicit == tally.logged:
        return None
    return int(unpack_step(data, max(0, tally.implicit - start) * POINT_BYTES)[0])

"""The hand-over from training threads to the sender thread."""

import struct
import threading
from collections.abc import Callable

import msgspec
import numpy as np

from plotcast.limits import Limits
from plotcast.plots import KINDS, OBJECT_KINDS, Plot, Scalar
from plotcast.plots.series import POINT, POINT_BYTES, POINT_STRUCT, Points
from plotcast.plots.style import STYLES_NAME
from plotcast.publisher.sending.express import Express
from plotcast.publisher.stats import KindStats
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record, Slot

# A point whose step was omitted carries its time negated, until `take` numbers it.
pack_point = POINT_STRUCT.pack
_unpack_step = struct.Struct("<q").unpack_from

_LAST_STEP = 2**63 - 1
_CHECK_EVERY = 256  # scalars; counting down from here allocates no int
_MAX_UNBINNED = 256  # bounds the work that is left at exit


class QueueFullError(Exception):
    pass


class Parcel(msgspec.Struct):
    """One name's news. With no content, only the tally changed."""

    tally: Tally
    content: bytearray | Record | None


class _Counter(msgspec.Struct):
    kind: str
    logged: int = 0
    dropped: int = 0
    implicit: int = 0
    next_step: int = 0

    def tally(self, name: str) -> Tally:
        return Tally(name, self.kind, self.logged, self.dropped, self.implicit)


class Outbox:
    """Scalars take no lock: under the GIL, appending to a bytearray and cutting its front are
    atomic. A writer appends to `fast[name]`, then takes one from `allowance` or, if that is used
    up, calls `attend`. That one test covers both waking the sender and the queue's cap.
    """

    def __init__(
        self,
        limits: Limits,
        wake: Callable[[], None],
        express: Express | None = None,
    ) -> None:
        self.fast: dict[str, bytearray] = {}
        self.allowance = 0
        self.lock = threading.RLock()  # re-entrant, as a signal handler may log too
        self.stats = {kind: KindStats() for kind in KINDS}
        self.is_open = True
        self.first_step: int | None = None
        """Of the first scalar that had one."""
        self.overtaken_room = 0
        """For a recording, this many bytes of overtaken frames are handed on too."""
        self.uncounted = 0
        """Values under names beyond Limits.plots."""
        self._limits = limits
        self._wake = wake
        self._sender_waits = True
        self._express = express
        self._is_express = False
        self._counters: dict[str, _Counter] = {}
        self._buffers: dict[str, bytearray] = {}
        self._scalar_bytes = 0
        self._check_every = max(1, min(_CHECK_EVERY, limits.queue_bytes // POINT_BYTES // 8))
        self._series: list[tuple[str, Record]] = []  # histograms, text and styles
        self._series_bytes = 0
        self._frames: dict[str, Record] = {}
        self._frame_bytes = 0
        self._overtaken: list[tuple[str, Record]] = []
        self._overtaken_bytes = 0
        self._with_drops: set[str] = set()

    def attend(self, name: str) -> None:
        self._is_express = self._is_express and self._send_express(name)
        self.allowance = 0 if self._is_express else self._check_every - 1
        self._scalar_bytes += (self.allowance + 1) * POINT_BYTES
        if self._scalar_bytes > self._limits.queue_bytes:
            self.fast = {}  # sends every call to `put_point`
        self.alert()

    def put_point(self, name: str, point: bytes, step: int | None) -> None:
        with self.lock:
            self._register(name, Scalar.kind)
            if self._scalar_bytes > self._limits.queue_bytes:
                self._drop(name, "Limits.queue_bytes")
            if self.first_step is None:
                self.first_step = step
            self._buffers.setdefault(name, bytearray()).extend(point)
            if self.is_open:
                self.fast = self._buffers
        if self.allowance > 0:
            self.allowance -= 1
        else:
            self.attend(name)

    @property
    def has_logged(self) -> bool:
        """Styles do not count."""
        return len(self._counters) > (STYLES_NAME in self._counters)

    def knows(self, name: object, step: object) -> bool:
        """Whether both are valid as they are."""
        is_step = step is None or (type(step) is int and 0 <= step <= _LAST_STEP)
        return is_step and type(name) is str and name in self._counters

    def has_room_for_unbinned(self, nbytes: int) -> bool:
        return (
            len(self._series) < _MAX_UNBINNED
            and self._series_bytes + nbytes <= self._limits.queue_bytes // 2
        )

    def put(
        self, name: str, kind: str, plot: Plot, slot: Slot | None, has_step: bool, seconds: float
    ) -> None:
        """Queue a plot, whose snapshot took `seconds`."""
        nbytes, stats = plot.nbytes, self.stats[kind]
        with self.lock:
            counter = self._counters.get(name)
            if counter is None or counter.kind != kind:
                counter = self._register(name, kind)
            if not has_step:
                plot = msgspec.structs.replace(plot, step=counter.next_step)
            record = Record(counter.logged, plot, slot)
            if OBJECT_KINDS[kind].is_frame:
                self._put_frame(name, record, nbytes)
            else:
                if self._series_bytes + nbytes > self._limits.queue_bytes:
                    self._drop(name, "Limits.queue_bytes")
                self._series.append((name, record))
                self._series_bytes += nbytes
            if not has_step and counter.implicit == counter.logged:
                counter.implicit += 1
            counter.logged += 1
            counter.next_step = plot.step + 1 if plot.step < _LAST_STEP else _LAST_STEP
            stats.count += 1
            stats.bytes += nbytes
            stats.seconds += seconds
        self.alert()

    def wake_on_next(self) -> None:
        """Call this before `take`, so that no value can slip in unnoticed between the two."""
        self._sender_waits = self._is_express = True
        self.allowance = 0

    def take(self) -> list[Parcel]:
        with self.lock:
            self._scalar_bytes = self._series_bytes = self._frame_bytes = 0
            filled = [(name, buffer) for name, buffer in self._buffers.items() if buffer]
            parcels = [self._take_points(name, buffer) for name, buffer in filled]
            others: list[tuple[str, Record | None]] = [
                *self._series,
                *self._overtaken,
                *self._frames.items(),
            ]
            self._overtaken, self._overtaken_bytes = [], 0
            others += [(name, None) for name in self._with_drops]
            self._frames, self._series, self._with_drops = {}, [], set()
            return parcels + [Parcel(self._counters[n].tally(n), record) for n, record in others]

    @property
    def has_frames(self) -> bool:
        return bool(self._frames)

    def waiting_points(self) -> int:
        with self.lock:
            return sum(map(len, self._buffers.values())) // POINT_BYTES

    def close(self) -> None:
        """Takes no lock, so that it is safe in a forked child."""
        self.is_open = False
        self.fast = {}

    def _register(self, name: str, kind: str) -> _Counter:
        """Tie the name to its kind. Raises ValueError if it has another, or is one too many."""
        counter = self._counters.get(name)
        if counter is None:
            if len(self._counters) >= self._limits.plots:
                self.uncounted += 1
                self.alert()
                raise ValueError(
                    f"there are already {self._limits.plots:,} plots; "
                    "keep steps and ids out of names, or raise Limits.plots"
                )
            counter = self._counters[name] = _Counter(kind)
        elif counter.kind != kind:
            raise ValueError(f"this name is already used for {counter.kind}(); choose another")
        return counter

    def _send_express(self, name: str) -> bool:
        """False once a point was passed over, since viewers could not use those after it."""
        if not (self._express and self._express.admits() and self.lock.acquire(blocking=False)):
            return False
        try:
            buffer = self._buffers[name]
            end = len(buffer)
            index = self._counters[name].logged + end // POINT_BYTES - 1
            point = buffer[end - POINT_BYTES : end]
        finally:
            self.lock.release()
        if end:
            self._express.send(name, index, point)
        return True

    def alert(self) -> None:
        if self._sender_waits:
            self._sender_waits = False
            self._wake()

    def _put_frame(self, name: str, record: Record, nbytes: int) -> None:
        replaced = self._frames.get(name)
        others = self._frame_bytes - (replaced.plot.nbytes if replaced else 0)
        if others and others + nbytes > self._limits.frame_cache_bytes:
            self._drop(name, "Limits.frame_cache_bytes")
        self._sender_waits |= not self._frames  # a frame also ends a long rest
        if replaced and self._overtaken_bytes + replaced.plot.nbytes <= self.overtaken_room:
            self._overtaken.append((name, replaced))
            self._overtaken_bytes += replaced.plot.nbytes
        self._frames[name] = record
        self._frame_bytes = others + nbytes

    def _drop(self, name: str, limit: str) -> None:
        counter = self._counters[name]
        counter.dropped += 1
        self._with_drops.add(name)
        self.alert()
        raise QueueFullError(f"the queue is full; log less often, or raise {limit}")

    def _take_points(self, name: str, buffer: bytearray) -> Parcel:
        was_express, self._is_express = self._is_express, False  # a finalizer may log meanwhile
        data = buffer[:]
        del buffer[: len(data)]
        count = len(data) // POINT_BYTES
        counter = self._counters[name]
        # The last byte of a point has the sign of its time, and ASCII has no top bit.
        if not data[POINT_BYTES - 1 :: POINT_BYTES].isascii():
            _number_implicit_steps(np.frombuffer(data, POINT), counter)
        if self.first_step is None and counter.implicit < counter.logged + count:
            row = max(0, counter.implicit - counter.logged)
            self.first_step = _unpack_step(data, row * POINT_BYTES)[0]
        counter.logged += count
        self._is_express = was_express
        counter.next_step = min(_unpack_step(data, -POINT_BYTES)[0] + 1, _LAST_STEP)
        stats = self.stats[Scalar.kind]
        stats.count += count
        stats.bytes += len(data)
        return Parcel(counter.tally(name), data)


def _number_implicit_steps(rows: Points, counter: _Counter) -> None:
    """Give each point that has no step the one before it plus 1."""
    steps, times = rows["step"], rows["time"]
    explicit = times > 0
    np.abs(times, out=times)
    positions = np.arange(len(rows))
    leading = int(explicit.argmax()) if explicit.any() else len(rows)
    steps[:leading] = positions[:leading] + counter.next_step
    if leading < len(rows):
        anchors = np.maximum.accumulate(np.where(explicit, positions, 0))[leading:]
        steps[leading:] = steps[anchors] + (positions[leading:] - anchors)
    if counter.implicit == counter.logged:
        counter.implicit += leading

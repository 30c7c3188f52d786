"""What waits to be recorded. Adding never waits; past the caps, values are left out."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from plotcast.limits import MIB, Limits
from plotcast.plots import OBJECT_KINDS, Scalar, Tensors
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.store.store import Key
from plotcast.store.tally import Tally
from plotcast.store.tracks import Indices, Record

_OVERHEAD = 256
_WORTH_WRITING = 4 * MIB
# An automatic recording takes a burst of frames. But once a job has outrun the disk or its budget,
# a long queue would only cost it memory.
_BURST_BYTES, _OUTRUN_BYTES = 128 * MIB, 4 * MIB


class Rows(NamedTuple):
    data: memoryview
    start: int
    end: int
    indices: Indices | None


class Waiting(NamedTuple):
    publisher: str
    tally: Tally
    content: Rows | Record

    @property
    def nbytes(self) -> int:
        content = self.content
        return _OVERHEAD + (len(content.data) if isinstance(content, Rows) else content.plot.nbytes)

    @property
    def first_index(self) -> int:
        return self.content.start if isinstance(self.content, Rows) else self.content.index

    @property
    def values(self) -> int:
        return len(self.content.data) // POINT_BYTES if isinstance(self.content, Rows) else 1


class Backlog:
    """A Store's tap. The Store's thread adds, and the recorder's takes."""

    def __init__(
        self,
        limits: Limits,
        with_frames: bool,
        is_source: bool,
        wants: Callable[[str], bool],
        is_automatic: bool = False,
    ) -> None:
        """Only at the source is a frame that was skipped on the way the recording's loss."""
        self.left_out: Counter[str] = Counter()
        """By kind."""
        self.queued: Counter[str] = Counter()
        """By kind, how many values were taken in and have not been left out since."""
        self.passed_over = 0
        """How many points were left out before the newest that was taken in."""
        self.has_work = threading.Event()
        """Set when it should be written without waiting for more."""
        self._limits, self._with_frames, self._is_source = limits, with_frames, is_source
        self._wants = wants
        self._is_shut, self._is_automatic = False, is_automatic
        self.frame_room = min(limits.recording_queue, _BURST_BYTES if is_automatic else 2**62)
        """Past this, the frames that a newer one has overtaken are left out."""
        self.hurries_frames = True
        self._lock = threading.Lock()
        self._series: list[Waiting] = []
        self._frames: deque[Waiting] = deque()
        self._frames_by_key: Counter[Key] = Counter()
        self._series_bytes = self._frame_bytes = 0
        self._tallies: dict[Key, Tally] = {}

    def note(self, publisher: str, tally: Tally) -> None:
        if self._wants(publisher):
            with self._lock:
                self._tallies[publisher, tally.name] = tally

    def add_points(
        self,
        publisher: str,
        tally: Tally,
        data: memoryview,
        start: int,
        end: int,
        indices: Indices | None,
    ) -> None:
        if self._wants(publisher):
            self._add_series(Waiting(publisher, tally, Rows(data, start, end, indices)))

    def add_record(self, publisher: str, tally: Tally, record: Record, skipped: int) -> None:
        if not self._wants(publisher):
            return
        waiting = Waiting(publisher, tally, record)
        if not record.plot.is_frame:
            self._add_series(waiting)
        elif self._with_frames or tally.kind == Tensors.kind:  # checks look into those
            self._add_frame(waiting, skipped if self._is_source else 0)

    def queued_series(self) -> Counter[str]:
        with self._lock:
            return Counter({k: count for k, count in self.queued.items() if not is_frame_kind(k)})

    def take_series(self) -> tuple[list[Waiting], dict[Key, Tally]]:
        """They count against the cap until `settle` says what became of them."""
        with self._lock:
            taken = self._series, self._tallies
            self._series, self._tallies = [], {}
            return taken

    def settle(
        self, taken: list[Waiting], unwritten: list[Waiting], tallies: dict[Key, Tally]
    ) -> None:
        freed = sum(each.nbytes for each in taken) - sum(each.nbytes for each in unwritten)
        with self._lock:
            self._series[:0] = unwritten
            self._tallies = tallies | self._tallies
            self._series_bytes -= freed

    def take_frame(self) -> Waiting | None:
        with self._lock:
            return self._remove_frame(0) if self._frames else None

    def put_back(self, frame: Waiting) -> None:
        with self._lock:
            self._frames.appendleft(frame)
            self._frames_by_key[_key(frame)] += 1
            self._frame_bytes += frame.nbytes

    def holds(self, like: Waiting, count: int = 1) -> bool:
        """Whether at least that many frames of its plot wait."""
        return self._frames_by_key[_key(like)] >= count

    def publishers_with_frames(self) -> set[str]:
        with self._lock:
            return {publisher for publisher, _ in +self._frames_by_key}

    @property
    def frame_count(self) -> int:
        return len(self._frames)

    def leave_out(self, tally: Tally, values: int = 1) -> None:
        """Counts values that were taken in, but will not be in the file."""
        with self._lock:
            self._count(self.left_out, tally, values)
            self._count(self.queued, tally, -values)

    def abandon(self) -> dict[Key, Tally]:
        """Count all that still waits as left out. Returns the tallies that were not written."""
        series, tallies = self.take_series()
        for waiting in (*series, *iter(self.take_frame, None)):
            self.leave_out(waiting.tally, waiting.values)
        return tallies

    def end_burst(self) -> None:
        if self._is_automatic:
            self.frame_room = min(self.frame_room, _OUTRUN_BYTES)

    def shut(self) -> None:
        """Nothing will be written any more, so nothing is kept."""
        self._is_shut, self.frame_room = True, 0
        self.abandon()

    @staticmethod
    def _count(counter: Counter[str], tally: Tally, values: int) -> None:
        if not is_system(tally.name):  # those are nothing that the job logged
            counter[tally.kind] += values

    def _add_series(self, waiting: Waiting) -> None:
        with self._lock:
            if self._series_bytes > self._limits.queue_bytes or self._is_shut:
                self._count(self.left_out, waiting.tally, waiting.values)
                return
            self._count(self.queued, waiting.tally, waiting.values)
            self.passed_over = self.left_out.get(Scalar.kind, 0)
            self._series.append(waiting)
            self._series_bytes += waiting.nbytes
        if self._series_bytes > min(_WORTH_WRITING, self._limits.queue_bytes // 4):
            self.has_work.set()

    def _add_frame(self, waiting: Waiting, skipped: int) -> None:
        with self._lock:
            if self._is_shut:
                self.left_out[waiting.tally.kind] += 1
                return
            self.queued[waiting.tally.kind] += 1
            self.left_out[waiting.tally.kind] += skipped
            self._frames.append(waiting)
            self._frames_by_key[_key(waiting)] += 1
            self._frame_bytes += waiting.nbytes
            while (
                self._frame_bytes > self.frame_room and (place := self._first_to_go()) is not None
            ):
                kind = self._remove_frame(place).tally.kind
                self.left_out[kind] += 1
                self.queued[kind] -= 1
                self.end_burst()
        if self.hurries_frames:
            self.has_work.set()

    def _first_to_go(self) -> int | None:
        """The newest frame of a plot goes last."""
        is_full = self._frame_bytes > self._limits.recording_queue and len(self._frames) > 1
        for place, each in enumerate(self._frames):
            if self.holds(each, 2) and (is_full or each.tally.kind != Tensors.kind):
                return place
        return 0 if is_full else None

    def _remove_frame(self, place: int) -> Waiting:
        waiting = self._frames[place]
        del self._frames[place]
        self._frames_by_key[_key(waiting)] -= 1
        self._frame_bytes -= waiting.nbytes
        return waiting


def is_frame_kind(kind: str) -> bool:
    return kind in OBJECT_KINDS and OBJECT_KINDS[kind].is_frame


def _key(waiting: Waiting) -> Key:
    return waiting.publisher, waiting.tally.name

"""What waits to be recorded. Adding never waits; past the caps, values are left out."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from plotcast.limits import MIB, Limits
from plotcast.plots import Tensors
from plotcast.plots.series import POINT_BYTES
from plotcast.store.store import Key
from plotcast.store.tally import Tally
from plotcast.store.tracks import Indices, Record

_OVERHEAD = 256
_WORTH_WRITING = 4 * MIB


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
    def values(self) -> int:
        return len(self.content.data) // POINT_BYTES if isinstance(self.content, Rows) else 1


class Backlog:
    """A Store's tap. The Store's thread adds, and the recorder's takes."""

    def __init__(
        self, limits: Limits, with_frames: bool, is_source: bool, wants: Callable[[str], bool]
    ) -> None:
        """Only at the source is a frame that was skipped on the way the recording's loss."""
        self.left_out: Counter[str] = Counter()
        """By kind."""
        self.has_work = threading.Event()
        """Set when it should be written without waiting for more."""
        self._limits, self._with_frames, self._is_source = limits, with_frames, is_source
        self._wants = wants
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

    def publishers_with_frames(self) -> set[str]:
        with self._lock:
            return {publisher for publisher, _ in +self._frames_by_key}

    @property
    def frame_count(self) -> int:
        return len(self._frames)

    def leave_out(self, waiting: Waiting) -> None:
        with self._lock:
            self.left_out[waiting.tally.kind] += waiting.values

    def abandon(self) -> None:
        """Count all that still waits as left out."""
        for waiting in (*self.take_series()[0], *iter(self.take_frame, None)):
            self.leave_out(waiting)

    def _add_series(self, waiting: Waiting) -> None:
        with self._lock:
            if self._series_bytes > self._limits.queue_bytes:
                self.left_out[waiting.tally.kind] += waiting.values
                return
            self._series.append(waiting)
            self._series_bytes += waiting.nbytes
        if self._series_bytes > min(_WORTH_WRITING, self._limits.queue_bytes // 4):
            self.has_work.set()

    def _add_frame(self, waiting: Waiting, skipped: int) -> None:
        with self._lock:
            self.left_out[waiting.tally.kind] += skipped
            self._frames.append(waiting)
            self._frames_by_key[_key(waiting)] += 1
            self._frame_bytes += waiting.nbytes
            while self._frame_bytes > self._limits.recording_queue and len(self._frames) > 1:
                # The newest frame of a plot goes last.
                counts = (self._frames_by_key[_key(each)] for each in self._frames)
                overtaken = next((place for place, count in enumerate(counts) if count > 1), 0)
                self.left_out[self._remove_frame(overtaken).tally.kind] += 1
        self.has_work.set()

    def _remove_frame(self, place: int) -> Waiting:
        waiting = self._frames[place]
        del self._frames[place]
        self._frames_by_key[_key(waiting)] -= 1
        self._frame_bytes -= waiting.nbytes
        return waiting


def _key(waiting: Waiting) -> Key:
    return waiting.publisher, waiting.tally.name

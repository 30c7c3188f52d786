"""The values that wait to be recorded. Adding never waits; past the caps, values are left out."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from plotcast.limits import MIB, Limits
from plotcast.plots import OBJECT_KINDS, Scalar, Tensors
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.store.bundles import Bundle
from plotcast.store.store import Key
from plotcast.store.tally import Tally, highest
from plotcast.store.tracks import Indices, Record

# This is about what Python's own objects take for each waiting entry, in bytes.
_OVERHEAD = 256
_WORTH_WRITING = 4 * MIB
# An automatic recording takes a burst of frames. But once a job has outrun the disk or its budget,
# a long queue would only cost it memory.
_BURST_BYTES, _OUTRUN_BYTES = 128 * MIB, 4 * MIB
_BUNDLE_TALLY = Tally("", Scalar.kind)  # It says only what kind of values wait.


class Rows(NamedTuple):
    """Packed points of one series, with the indices from `start` up to `end`."""

    data: memoryview
    start: int
    end: int
    indices: Indices | None
    """Each point's index, or None if they follow each other without a gap."""


class Waiting(NamedTuple):
    """Some points, a bundle or one plot object, on their way into a file."""

    publisher: str
    tally: Tally
    content: Rows | Bundle | Record

    @classmethod
    def of(cls, publisher: str, bundle: Bundle) -> "Waiting":
        return cls(publisher, _BUNDLE_TALLY, bundle)

    @property
    def nbytes(self) -> int:
        if isinstance(content := self.content, Bundle):
            return _OVERHEAD + content.nbytes
        return _OVERHEAD + (len(content.data) if isinstance(content, Rows) else content.plot.nbytes)

    @property
    def first_index(self) -> int:
        assert not isinstance(self.content, Bundle)
        return self.content.start if isinstance(self.content, Rows) else self.content.index

    @property
    def values(self) -> int:
        return 1 if isinstance(self.content, Record) else len(self.content.data) // POINT_BYTES


class Backlog:
    """The queue between a Store's thread, which adds to it as a tap, and the recorder's thread.

    Series and frames wait apart, each with its own cap. When series reach theirs, new values are
    left out. When frames reach theirs, old ones go first, since the newest of a plot matters most.
    """

    def __init__(
        self,
        limits: Limits,
        with_frames: bool,
        is_source: bool,
        wants: Callable[[str], bool],
        is_automatic: bool = False,
    ) -> None:
        """`is_source` marks a publisher's own recorder, which counts skipped frames as left out."""
        self.left_out: Counter[str] = Counter()
        """How many values of each kind will not be in the file."""
        self.queued: Counter[str] = Counter()
        """How many values of each kind were taken in, and have not been left out since."""
        self.passed_over = 0
        """How many points were left out before the newest that was taken in."""
        self.has_work = threading.Event()
        """This is set when the recorder should write without waiting for more."""
        self._limits, self._with_frames, self._is_source = limits, with_frames, is_source
        self._wants = wants
        self._is_shut, self._is_automatic = False, is_automatic
        self.frame_room = min(limits.recording_queue, _BURST_BYTES if is_automatic else 2**62)
        """Past this many bytes, a frame is left out if a newer one of its plot is waiting."""
        self.hurries_frames = True
        """Whether a new frame wakes the recorder at once."""
        self._lock = threading.Lock()
        self._series: list[Waiting] = []
        self._frames: deque[Waiting] = deque()
        self._frames_by_key: Counter[Key] = Counter()
        self._series_bytes = self._frame_bytes = 0
        self._tallies: dict[Key, Tally] = {}

    def note(self, publisher: str, tally: Tally) -> None:
        """Takes a tally that came without values, so that the file can say what it lacks."""
        if self._wants(publisher):
            with self._lock:
                known = self._tallies.get(key := (publisher, tally.name))
                self._tallies[key] = highest(known, tally) if known else tally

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

    def add_bundle(self, publisher: str, bundle: Bundle) -> None:
        if self._wants(publisher) and not self._add_series(Waiting.of(publisher, bundle)):
            self._note_all(publisher, bundle)

    def _note_all(self, publisher: str, bundle: Bundle) -> None:
        """Takes the tallies of a bundle that is left out."""
        for stretch in () if self._is_shut else bundle.stretches():
            self.note(publisher, stretch.tally)

    def add_record(self, publisher: str, tally: Tally, record: Record, skipped: int) -> None:
        if not self._wants(publisher):
            return
        waiting = Waiting(publisher, tally, record)
        if not record.plot.is_frame:
            self._add_series(waiting)
        elif self._with_frames or tally.kind == Tensors.kind:  # Checks need every one of those.
            self._add_frame(waiting, skipped if self._is_source else 0)

    def queued_series(self) -> Counter[str]:
        with self._lock:
            return Counter({k: count for k, count in self.queued.items() if not is_frame_kind(k)})

    def take_series(self) -> tuple[list[Waiting], dict[Key, Tally]]:
        """Hands over all series and tallies. They count against the cap until `settle`."""
        with self._lock:
            taken = self._series, self._tallies
            self._series, self._tallies = [], {}
            return taken

    def settle(
        self, taken: list[Waiting], unwritten: list[Waiting], tallies: dict[Key, Tally]
    ) -> None:
        """Frees what was written of the `taken` values, and puts the rest back in front."""
        freed = sum(waiting.nbytes for waiting in taken) - sum(
            waiting.nbytes for waiting in unwritten
        )
        with self._lock:
            self._series[:0] = unwritten
            self._tallies = tallies | self._tallies
            self._series_bytes -= freed

    @property
    def is_crowded(self) -> bool:
        """Tells whether so many series wait that nothing else should be done before them."""
        return self._series_bytes > self._limits.queue_bytes // 8

    def take_frame(self) -> Waiting | None:
        with self._lock:
            return self._remove_frame(0) if self._frames else None

    def put_back(self, frame: Waiting) -> None:
        with self._lock:
            self._frames.appendleft(frame)
            self._frames_by_key[_key(frame)] += 1
            self._frame_bytes += frame.nbytes

    def holds(self, like: Waiting, count: int = 1) -> bool:
        """Tells whether at least `count` frames of the same plot as `like` are waiting."""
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
        """Counts all that still waits as left out. Returns the tallies that were not written."""
        series, tallies = self.take_series()
        self.settle([], [], tallies)
        for waiting in (*series, *iter(self.take_frame, None)):
            self.leave_out(waiting.tally, waiting.values)
            if isinstance(waiting.content, Bundle):
                self._note_all(waiting.publisher, waiting.content)
        with self._lock:
            tallies, self._tallies = self._tallies, {}
        return tallies

    def end_burst(self) -> None:
        """Shortens an automatic recording's queue of frames, once the job has outrun it."""
        if self._is_automatic:
            self.frame_room = min(self.frame_room, _OUTRUN_BYTES)

    def shut(self) -> None:
        """Drops all that waits and all that is still to come, once writing has stopped for good."""
        self._is_shut, self.frame_room = True, 0
        self.abandon()

    @staticmethod
    def _count(counter: Counter[str], tally: Tally, values: int) -> None:
        if not is_system(tally.name):  # The job did not log those, so it is not told of their loss.
            counter[tally.kind] += values

    def _add_series(self, waiting: Waiting) -> bool:
        """Returns False if there is no room."""
        with self._lock:
            if self._series_bytes > self._limits.queue_bytes or self._is_shut:
                self._count(self.left_out, waiting.tally, waiting.values)
                return False
            self._count(self.queued, waiting.tally, waiting.values)
            self.passed_over = self.left_out.get(Scalar.kind, 0)
            self._series.append(waiting)
            self._series_bytes += waiting.nbytes
        if self._series_bytes > min(_WORTH_WRITING, self._limits.queue_bytes // 4):
            self.has_work.set()
        return True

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
        """Returns the position of the frame to leave out next, or None if all may stay.

        That is the oldest one that has been overtaken. The newest of a plot, and tensors, go only
        when the whole queue is full.
        """
        is_full = self._frame_bytes > self._limits.recording_queue and len(self._frames) > 1
        for place, frame in enumerate(self._frames):
            if self.holds(frame, 2) and (is_full or frame.tally.kind != Tensors.kind):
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

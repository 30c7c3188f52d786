"""All tracks of some publishers, kept within the limits."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

import msgspec
import numpy as np

from plotcast.errors import EvictedError, MessageError
from plotcast.limits import Limits
from plotcast.plots import OBJECT_KINDS, Scalar
from plotcast.plots.series import MOST_SYSTEM_METRICS, POINT, POINT_BYTES, Points, is_system
from plotcast.store.liveness import Liveness, Presence
from plotcast.store.tally import Tally
from plotcast.store.tracks import (
    Buffer,
    FrameOnDisk,
    Indices,
    ObjectTrack,
    Record,
    ScalarTrack,
    Track,
)
from plotcast.support import notices

Key = tuple[str, str]  # publisher id, plot name

# History past its cap shrinks to this share of it. Snapshots keep the old arrays until the next
# poll, so a larger step would cost memory.
_SHRINK_TO = 0.98
# If shrinking falls short, it is tried again once the history has grown by this factor.
_RETRY_AT = 1.15
_ROWS_PER_TAP = 40_000
_FEW_POINTS = 64
_MOST_NONFINITE_NAMES = 1000  # for each publisher


class Tap(Protocol):
    """A listener, such as a recorder, that is given all that is new to a Store.

    It gets each value once, before any is thinned or evicted.
    """

    def note(self, publisher: str, tally: Tally) -> None: ...
    def add_points(
        self,
        publisher: str,
        tally: Tally,
        data: memoryview,
        start: int,
        end: int,
        indices: Indices | None,
    ) -> None: ...
    def add_record(self, publisher: str, tally: Tally, record: Record, skipped: int) -> None: ...


class Store:
    """A publisher's cache for its viewers, and what a viewer has received."""

    def __init__(
        self, limits: Limits, frames_per_plot: int, older_frames_share: float = 1 / 8
    ) -> None:
        """Frames other than each plot's newest are kept while all fit that share of their cache."""
        self.taps: list[Tap] = []
        self.limits = limits
        self.liveness = Liveness(limits.plots, self._evict_run)
        self.tracks: dict[Key, Track] = {}
        self.names: dict[str, list[str]] = {}
        """The names of each publisher's tracks."""
        self.totals: Counter[str] = Counter()
        """The sum of the ends of each publisher's tracks."""
        self.history_bytes = 0
        self.frame_bytes = 0
        self.refused = 0
        """How often a plot found no room."""
        self._full_at = -1  # the count of endings when no run could give way
        self._frames_per_plot = frames_per_plot
        self._older_frames_bytes = limits.frame_cache_bytes * older_frames_share
        self._unread: dict[Key, list[FrameOnDisk]] = {}
        self._frame_tracks: dict[Key, ObjectTrack] = {}  # least recently updated first
        self._with_older_frames: dict[Key, ObjectTrack] = {}  # in the same order
        self._shrink_above = limits.history_bytes
        self._changed: dict[Key, None] = {}
        self._system_tracks: Counter[str] = Counter()  # by publisher; Limits.plots omits them
        self._system_count = 0
        self._once = notices.Once()

    def note(self, publisher: str, tally: Tally) -> Track:
        """Takes in a tally, and returns its track, which may be new. Raises MessageError."""
        key = (publisher, tally.name)
        track = self.tracks.get(key)
        if track is None:
            track = _new_track(tally)
            self._make_room(publisher, tally.name)
            self.tracks[key] = track
            self.names.setdefault(publisher, []).append(tally.name)
        elif track.tally.kind != tally.kind:
            raise MessageError("corrupt: it contradicts what came before under this name")
        # What comes by a slower way, or round a ring of relays, is no news.
        elif (tally.logged, tally.dropped) > (track.tally.logged, track.tally.dropped):
            if tally.dropped < track.tally.dropped:  # A journal knows of no recent drops.
                tally = msgspec.structs.replace(tally, dropped=track.tally.dropped)
            track.tally = tally
        else:
            return track
        self._changed[key] = None
        for tap in self.taps:
            tap.note(publisher, tally)
        return track

    def add_points(
        self,
        publisher: str,
        tally: Tally,
        data: Buffer,
        start: int,
        end: int,
        indices: Indices | None,
    ) -> None:
        track = self.note(publisher, tally)
        if not isinstance(track, ScalarTrack):
            raise MessageError(f"corrupt: a {tally.kind} cannot have points")
        if end <= track.end:
            return
        self.totals[publisher] += end - track.end
        self._changed[publisher, tally.name] = None
        before, told = track.nbytes, track.end
        track.extend(data, start, end, indices)
        if _may_be_nonfinite(data):
            self._note_nonfinite(publisher, tally.name, data)
        while self.taps and told < end:
            rows, reach, sparse = track.read(told, _ROWS_PER_TAP)
            is_thinned = len(rows) < (reach - told) * POINT_BYTES
            for tap in self.taps:
                tap.add_points(publisher, tally, rows, told, reach, sparse if is_thinned else None)
            told = reach
        self._history_grew(track.nbytes - before)

    def add_series(
        self, publisher: str, tally: Tally, points: Points, indices: Indices | None
    ) -> None:
        """Makes a new track of a whole series, without copying or looking at its points.

        This is for closed files, which are not recorded again and list their non-finite scalars.
        """
        track = self.note(publisher, tally)
        assert isinstance(track, ScalarTrack)
        track.adopt(points, indices)
        self.totals[publisher] += track.end
        self._history_grew(track.nbytes)

    def add_record(self, publisher: str, tally: Tally, record: Record) -> None:
        track = self.note(publisher, tally)
        assert isinstance(track, ObjectTrack)
        key, before, end = (publisher, tally.name), track.nbytes, track.end
        if not track.append(record):
            return
        self.totals[publisher] += track.end - end
        for tap in self.taps if track.end > end else ():
            tap.add_record(publisher, tally, record, record.index - end)
        self._changed[key] = None
        if not track.is_frame:
            self._history_grew(track.nbytes - before)
            return
        track.keep_newest(self._frames_per_plot)
        self.frame_bytes += track.nbytes - before
        for order in (self._frame_tracks, self._with_older_frames):
            order.pop(key, None)
            order[key] = track
        self._evict_frames()

    def expect_frame(self, key: Key, nbytes: int) -> None:
        """Drops a plot's frames before a large one comes that would push them out anyway."""
        if key in self._frame_tracks and nbytes > self._older_frames_bytes:
            self._trim(key, 0)

    def add_on_disk(self, publisher: str, tally: Tally, frame: FrameOnDisk) -> None:
        key, track = (publisher, tally.name), self.note(publisher, tally)
        assert isinstance(track, ObjectTrack)
        if frame.index < tally.logged and not (
            track.on_disk and track.on_disk[-1].index >= frame.index
        ):
            track.on_disk.append(frame)
            self._changed[key] = None
            if frame.index >= track.end:
                self._unread.setdefault(key, []).append(frame)

    def remove_on_disk(self, key: Key, frame: FrameOnDisk) -> None:
        track = self.tracks[key]
        assert isinstance(track, ObjectTrack)
        track.on_disk.remove(frame)
        self._changed[key] = None

    def forget_on_disk(self, publisher: str) -> None:
        """Forgets a publisher's frames on disk, because its file was replaced."""
        for key in ((publisher, name) for name in self.names.get(publisher, ())):
            if isinstance(track := self.tracks[key], ObjectTrack):
                track.on_disk.clear()
                self._unread.pop(key, None)

    def with_frames(self) -> set[str]:
        """Returns the publishers of which a frame has come."""
        return {publisher for publisher, _ in self._frame_tracks}

    def take_unread_frames(self) -> dict[Key, list[FrameOnDisk]]:
        unread, self._unread = self._unread, {}
        return unread

    @contextlib.contextmanager
    def untapped(self) -> Iterator[None]:
        taps, self.taps = self.taps, []
        try:
            yield
        finally:
            self.taps = taps

    def mark_changed(self, key: Key) -> None:
        """Notes that a track's snapshot would differ, although its end has not moved."""
        self._changed[key] = None

    def take_changed(self) -> list[Key]:
        changed, self._changed = self._changed, {}
        return list(changed)

    def clear(self) -> None:
        """Frees the tracks now. A Store is in a cycle with its Liveness, so it is freed late."""
        for tracks in (self.tracks, self._frame_tracks, self._with_older_frames):
            tracks.clear()

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    @property
    def has_news(self) -> bool:
        """Tells whether the untaken changes are more than heartbeats and system metrics."""
        return self.liveness.has_news or not all(is_system(name) for _, name in self._changed)

    def _note_nonfinite(self, publisher: str, name: str, data: Buffer) -> None:
        known = self.liveness.presences[publisher].about.nonfinite
        is_wanted = name not in known and len(known) < _MOST_NONFINITE_NAMES and not is_system(name)
        if is_wanted and not np.isfinite(np.frombuffer(data, POINT)["value"]).all():
            self.liveness.annotate(publisher, nonfinite=known | {name})

    def _make_room(self, publisher: str, name: str) -> None:
        presence = self.liveness.presences[publisher]
        if presence.evicted:
            raise EvictedError
        if is_system(name) and self._system_tracks[publisher] < MOST_SYSTEM_METRICS:
            self._system_tracks[publisher] += 1
            self._system_count += 1
            return
        while len(self.tracks) - self._system_count >= self.limits.plots:
            if not self._evict_run(spare=presence.run_id):
                self.refused += 1
                raise MessageError(f"too many plots: raise Limits.plots from {self.limits.plots:,}")

    def _evict_run(self, spare: str = "") -> bool:
        """Forgets the run that ended longest ago. Returns False if none but `spare` has ended."""
        if self._full_at == self.liveness.endings:
            return False
        runs: dict[str, list[Presence]] = {}
        for presence in self.liveness.presences.values():
            if not presence.evicted:
                runs.setdefault(presence.run_id, []).append(presence)
        ended = {run: members for run, members in runs.items() if all(p.ended for p in members)}
        if not ended:
            self._full_at = self.liveness.endings
        ended.pop(spare, None)
        if not ended:
            return False
        oldest = min(ended.values(), key=lambda members: max(p.last_heard for p in members))
        for presence in oldest:
            self._evict(presence.identity.id)
        self._once.warn(
            "plots",
            f"there are over {self.limits.plots:,} plots, so the runs that ended longest ago give "
            f"way, {oldest[0].identity.run!r} first; raise Limits.plots to keep all",
        )
        return True

    def _evict(self, publisher: str) -> None:
        for key in ((publisher, name) for name in self.names.pop(publisher, ())):
            track = self.tracks.pop(key)
            if key in self._frame_tracks:
                self.frame_bytes -= track.nbytes
            else:
                self.history_bytes -= track.nbytes
            for by_key in (
                self._frame_tracks,
                self._with_older_frames,
                self._unread,
                self._changed,
            ):
                by_key.pop(key, None)
        self._system_count -= self._system_tracks.pop(publisher, 0)
        self.liveness.evict(publisher)

    def _history_grew(self, nbytes: int) -> None:
        self.history_bytes += nbytes
        if self.history_bytes <= self._shrink_above:
            return
        cap = self.limits.history_bytes
        self._once.warn(
            "history",
            f"history passed {cap:,} bytes, so the oldest scalars are thinned (extremes stay) "
            "and the oldest histograms go; raise Limits.history_bytes to keep all",
        )
        target = cap * _SHRINK_TO
        series = [key for key in self.tracks if key not in self._frame_tracks]
        while self.history_bytes > target:
            before = self.history_bytes
            self._shrink_largest(series, target)
            if self.history_bytes >= before:
                break
        # Under a cap too small for a few points of each plot, trying at once again is futile.
        has_failed = self.history_bytes > target
        self._shrink_above = max(cap, int(self.history_bytes * _RETRY_AT)) if has_failed else cap

    def _shrink_largest(self, series: list[Key], target: float) -> None:
        """Short series stay whole for as long as a much longer one can give way."""
        series.sort(key=lambda key: self.tracks[key].nbytes, reverse=True)
        largest = self.tracks[series[0]].nbytes
        for key in series:
            track = self.tracks[key]
            before = track.nbytes
            if self.history_bytes <= target or before < largest / 2:
                return
            track.shrink()
            self.history_bytes += track.nbytes - before
            self._changed[key] = None

    def _evict_frames(self) -> None:
        cap = self.limits.frame_cache_bytes
        while self._with_older_frames and self.frame_bytes > self._older_frames_bytes:
            key, track = next(iter(self._with_older_frames.items()))
            if len(track.records) > 1:
                self._trim(key, len(track.records) - 1)
            else:
                del self._with_older_frames[key]
        if self.frame_bytes > cap:
            self._once.warn(
                "frames",
                f"the newest frames of all plots pass {cap:,} bytes, so the stalest go; "
                "raise Limits.frame_cache_bytes to keep all",
            )
            for key in list(self._frame_tracks)[:-1]:
                if self.frame_bytes > cap:
                    self._trim(key, 0)

    def _trim(self, key: Key, count: int) -> None:
        track = self._frame_tracks[key]
        if len(track.records) > count:
            self.frame_bytes -= track.nbytes
            track.keep_newest(count)
            self.frame_bytes += track.nbytes
            self._changed[key] = None


def _may_be_nonfinite(data: Buffer) -> bool:
    """Returns False if a quick look shows that all values are finite.

    For a few points, that is cheaper than calling numpy. Byte 15 of a point has the sign and the
    top of the exponent, whose bits are all set in a NaN or an infinity.
    """
    if len(data) > _FEW_POINTS * POINT_BYTES:
        return True
    return b"\x7f" in (tops := bytes(data)[15::POINT_BYTES]) or b"\xff" in tops


def _new_track(tally: Tally) -> Track:
    if tally.kind == Scalar.kind:
        return ScalarTrack(tally)
    if tally.kind not in OBJECT_KINDS:
        raise MessageError(f"unknown kind: {tally.kind!r}; upgrade plotcast here")
    return ObjectTrack(tally, OBJECT_KINDS[tally.kind].is_frame)

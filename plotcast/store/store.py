"""All tracks of some publishers, kept within the limits."""

import time

import msgspec

from plotcast import notices
from plotcast.errors import MessageError
from plotcast.limits import Limits
from plotcast.plots import OBJECT_KINDS, Scalar
from plotcast.store.messages import State, Tally
from plotcast.store.tracks import Buffer, Indices, ObjectTrack, Record, ScalarTrack, Track
from plotcast.transport.identity import Identity

Key = tuple[str, str]  # publisher id, plot name

_SHRINK_TO = 0.85  # of the cap, so that shrinking is rare
_OLDER_FRAMES_SHARE = 1 / 8  # of the frame cache


class Presence(msgspec.Struct, frozen=True):
    """One publisher, and when it last gave a sign of life."""

    identity: Identity
    state: State
    last_heard: float
    transport: str


class Store:
    """A publisher's cache for its viewers, and what a viewer has received."""

    def __init__(self, limits: Limits, frames_per_plot: int) -> None:
        self.limits = limits
        self.presences: dict[str, Presence] = {}
        self.tracks: dict[Key, Track] = {}
        self.history_bytes = 0
        self.frame_bytes = 0
        self._frames_per_plot = frames_per_plot
        self._frame_tracks: dict[Key, ObjectTrack] = {}  # least recently updated first
        self._with_older_frames: dict[Key, ObjectTrack] = {}  # likewise
        self._shrink_above = limits.history_bytes
        self._changed: dict[Key, None] = {}
        self._heard: dict[str, None] = {}
        self._state_changed = False
        self._once = notices.Once()

    def greet(self, identity: Identity, transport: str) -> None:
        if identity.id not in self.presences:
            self._check_room(len(self.presences))
            self.presences[identity.id] = Presence(identity, "live", time.time(), transport)
            self._heard[identity.id] = None
            self._state_changed = True

    def set_state(self, publisher: str, state: State, *, heard: bool) -> None:
        known = self.presences[publisher]
        last_heard = time.time() if heard else known.last_heard
        self.presences[publisher] = Presence(known.identity, state, last_heard, known.transport)
        self._heard[publisher] = None
        self._state_changed |= state != known.state

    def note(self, publisher: str, tally: Tally) -> Track:
        """Record the tally, and return its track, which may be new."""
        key = (publisher, tally.name)
        track = self.tracks.get(key)
        if track is None:
            self._check_room(len(self.tracks))
            track = self.tracks[key] = _new_track(tally)
        elif track.tally.kind != tally.kind or track.tally.logged > tally.logged:
            raise MessageError("corrupt: it contradicts what came before under this name")
        track.tally = tally
        self._changed[key] = None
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
        before = track.nbytes
        track.extend(data, start, end, indices)
        self._history_grew(track.nbytes - before)

    def add_record(self, publisher: str, tally: Tally, record: Record) -> None:
        track = self.note(publisher, tally)
        assert isinstance(track, ObjectTrack)
        before = track.nbytes
        track.append(record)
        if not track.is_frame:
            self._history_grew(track.nbytes - before)
            return
        track.keep_newest(self._frames_per_plot)
        self.frame_bytes += track.nbytes - before
        key = (publisher, tally.name)
        for order in (self._frame_tracks, self._with_older_frames):
            order.pop(key, None)
            order[key] = track
        self._evict_frames()

    def take_changed(self) -> list[Key]:
        changed, self._changed = self._changed, {}
        return list(changed)

    def clear(self) -> None:
        for tracks in (self.tracks, self._frame_tracks, self._with_older_frames):
            tracks.clear()

    def take_changed_presences(self) -> dict[str, Presence]:
        heard, self._heard, self._state_changed = self._heard, {}, False
        return {publisher: self.presences[publisher] for publisher in heard}

    @property
    def has_news(self) -> bool:
        """Whether more than heartbeats came since the changes were taken."""
        return bool(self._changed) or self._state_changed

    def _check_room(self, count: int) -> None:
        if count >= self.limits.plots:
            raise MessageError(f"too many plots: raise Limits.plots from {self.limits.plots:,}")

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
        self._shrink_above = max(cap, int(self.history_bytes / _SHRINK_TO))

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
        while self._with_older_frames and self.frame_bytes > cap * _OLDER_FRAMES_SHARE:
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


def _new_track(tally: Tally) -> Track:
    if tally.kind == Scalar.kind:
        return ScalarTrack(tally)
    if tally.kind not in OBJECT_KINDS:
        raise MessageError(f"unknown kind: {tally.kind!r}; upgrade plotcast here")
    return ObjectTrack(tally, OBJECT_KINDS[tally.kind].is_frame)

"""All tracks of some publishers, kept within the limits."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NoReturn, Protocol

import numpy as np

from plotcast.errors import EvictedError, MessageError
from plotcast.limits import MIB, Limits
from plotcast.plots import OBJECT_KINDS, Scalar
from plotcast.plots.series import MOST_SYSTEM_METRICS, POINT, POINT_BYTES, Points, is_system
from plotcast.store.bundles import LONG_STRETCH, Bundle, DenseStretch, Ints, padded
from plotcast.store.liveness import Liveness, Presence
from plotcast.store.shelves import Key as Key
from plotcast.store.shelves import Shelf, Tracks
from plotcast.store.tally import Tally, highest
from plotcast.store.tracks import (
    Buffer,
    FrameOnDisk,
    Indices,
    ObjectTrack,
    Record,
    ScalarTrack,
    Track,
    shrink,
)
from plotcast.support import notices

# History past its cap shrinks to this share of it. Snapshots keep the old arrays until the next
# poll, so a larger step would cost memory.
_SHRINK_TO = 0.98
# If shrinking falls short, it is tried again once the history has grown by this factor.
_RETRY_AT = 1.15
# Bundles cannot be thinned, so they may take only this share of the history.
_BUNDLED_SHARE = 1 / 4
_SHRUNK_TOGETHER = 2 * MIB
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
    def add_bundle(self, publisher: str, bundle: Bundle) -> None: ...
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
        self.shelves: dict[str, Shelf] = {}
        self.tracks = Tracks(self.shelves)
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
        self._plot_count = 0
        self._with_bundles: dict[str, Shelf] = {}
        self._changed_in_bundles: dict[str, Ints] = {}  # by publisher, 1 at each such number
        self.new_bundles: list[tuple[str, Bundle]] | None = None
        """If an owner makes this a list, bundles are added to it, and not to the changed keys."""
        self._once = notices.Once()

    def note(self, publisher: str, tally: Tally) -> Track:
        """Takes in a tally, and returns its track, which may be new. Raises MessageError."""
        shelf = self.shelves.get(publisher)
        track = shelf.get(tally.name) if shelf else None
        if track is None:
            track, shelf = _new_track(tally), self._shelf(publisher)
            self._make_room(publisher, tally.name)
            shelf.add(track)
        elif track.tally.kind != tally.kind:
            raise MessageError("corrupt: it contradicts what came before under this name")
        elif tally.logged > track.tally.logged or tally.dropped > track.tally.dropped:
            tally = track.tally = highest(track.tally, tally)
        else:  # What comes by a slower way, or round a ring of relays, is no news.
            return track
        self._changed[publisher, tally.name] = None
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
        self.shelves[publisher].note_end(track)
        if _has_nonfinite(data):
            self._note_nonfinite(publisher, [tally.name])
        while self.taps and told < end:
            rows, reach, sparse = track.read(told, _ROWS_PER_TAP)
            is_thinned = len(rows) < (reach - told) * POINT_BYTES
            for tap in self.taps:
                tap.add_points(publisher, tally, rows, told, reach, sparse if is_thinned else None)
            told = reach
        self._history_grew(track.nbytes - before)

    def add_bundle(self, publisher: str, bundle: Bundle) -> None:
        """Stores all of a bundle that it can, and then raises the first MessageError, if any."""
        shelf, numbers = self._numbers_for(publisher, bundle)
        ends = shelf.ends(numbers)
        bundle = bundle.from_indices(ends)  # The journal and the socket bring the same rows.
        follows = (bundle.starts == ends) & (bundle.counts > 0) & (bundle.counts < LONG_STRETCH)
        if follows.any():
            own = bundle.select(follows).renumbered(shelf.roster, numbers[follows])
            self._shelve(publisher, shelf, own)
        if follows.all():
            return
        errors = []
        for stretch in bundle.select(~follows & (bundle.ends > ends)).stretches():
            try:
                self.add_counted(publisher, stretch)
            except MessageError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def add_counted(self, publisher: str, points: DenseStretch | Bundle) -> None:
        """Stores points as they come from a journal."""
        if isinstance(points, Bundle):
            self.add_bundle(publisher, points)
        else:
            tally, start, data = points
            self.add_points(publisher, tally, data, start, tally.logged, None)

    def end_of(self, key: Key) -> int:
        """Returns a plot's end, or 0 if there is none. It does not make a scalar's track."""
        if key not in self.tracks:
            return 0
        end = self.shelves[key[0]].end_of(key[1])
        return end if end >= 0 else self.tracks[key].end

    def ends_of(self, publisher: str, bundle: Bundle) -> Ints:
        """Returns the index that each of a bundle's scalars has reached here."""
        shelf = self.shelves.get(publisher) or Shelf()
        return np.maximum(shelf.ends(shelf.roster.translate(bundle)), 0)

    def add_series(
        self, publisher: str, tally: Tally, points: Points, indices: Indices | None
    ) -> None:
        """Makes a new track of a whole series, without copying or looking at its points.

        This is for closed files, which are not recorded again and list their non-finite scalars.
        """
        track = self.note(publisher, tally)
        assert isinstance(track, ScalarTrack)
        track.adopt(points, indices)
        self.shelves[publisher].note_end(track)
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

    def refuse_plot(self) -> NoReturn:
        self.refused += 1
        raise MessageError(f"too many plots: raise Limits.plots from {self.limits.plots:,}")

    def mark_changed(self, key: Key) -> None:
        """Notes that a track's snapshot would differ, although its end has not moved."""
        self._changed[key] = None

    def take_changed(self) -> list[Key]:
        changed = self.take_changed_names().items()
        return [(publisher, name) for publisher, names in changed for name in names]

    def take_changed_names(self) -> dict[str, list[str]]:
        """Returns the same as `take_changed`, by publisher, which is cheaper for many names."""
        keys, self._changed, changed = self._changed, {}, dict[str, list[str]]()
        bundled, self._changed_in_bundles = self._changed_in_bundles, {}
        for publisher, name in keys:
            changed.setdefault(publisher, []).append(name)
        for publisher, marks in bundled.items():
            roster, names = self.shelves[publisher].roster, changed.setdefault(publisher, [])
            marks[[number for name in names if (number := roster.numbers[name]) < len(marks)]] = 0
            names += roster.at(np.flatnonzero(marks))
        return changed

    def clear(self) -> None:
        """Frees the tracks now. A Store is in a cycle with its Liveness, so it is freed late."""
        for tracks in (
            self.shelves,
            self._with_bundles,
            self._frame_tracks,
            self._with_older_frames,
        ):
            tracks.clear()

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._changed_in_bundles or self.new_bundles)

    @property
    def has_news(self) -> bool:
        """Tells whether the untaken changes are more than heartbeats and system metrics."""
        is_news = self.liveness.has_news or bool(self._changed_in_bundles)
        return is_news or not all(is_system(name) for _, name in self._changed)

    def _shelf(self, publisher: str) -> Shelf:
        """Returns the shelf for a publisher's new plots. Raises EvictedError."""
        if self.liveness.presences[publisher].evicted:
            raise EvictedError
        if publisher not in self.shelves:
            shelf = self.shelves[publisher] = Shelf()
            self.names[publisher] = shelf.roster.names
        return self.shelves[publisher]

    def _numbers_for(self, publisher: str, bundle: Bundle) -> tuple[Shelf, Ints]:
        """Numbers a bundle's scalars. New ones that need more than a number are left at -1."""
        shelf = self._shelf(publisher)
        numbers = shelf.roster.translate(bundle)
        if numbers.min() < 0:
            is_new = (numbers < 0) & (bundle.starts == 0) & (bundle.counts < LONG_STRETCH)
            names = itertools.filterfalse(is_system, bundle.roster.at(bundle.numbers[is_new]))
            fitting = list(itertools.islice(names, max(0, self.limits.plots - self._plot_count)))
            shelf.add_names(fitting)
            self._plot_count += len(fitting)
            numbers = shelf.roster.translate(bundle)
        return shelf, numbers

    def _shelve(self, publisher: str, shelf: Shelf, bundle: Bundle) -> None:
        shelf.add_bundle(bundle)
        self.totals[publisher] += len(bundle.points)
        if self.new_bundles is not None:
            self.new_bundles.append((publisher, bundle))
        else:
            marks = self._changed_in_bundles.get(publisher, bundle.numbers[:0])
            marks = (
                marks if len(marks) >= len(shelf.roster) else padded(marks, len(shelf.roster), 0)
            )
            marks[bundle.numbers], self._changed_in_bundles[publisher] = 1, marks
        if not (is_finite := np.isfinite(bundle.points["value"])).all():
            failing = bundle.numbers[~np.logical_and.reduceat(is_finite, bundle.firsts)]
            self._note_nonfinite(publisher, shelf.roster.at(failing))
        for tap in self.taps:
            tap.add_bundle(publisher, bundle)
        waiting = self._with_bundles
        waiting[publisher], room = shelf, self.limits.history_bytes * _BUNDLED_SHARE
        while sum(kept.bundled_bytes for kept in waiting.values()) > room:
            waiting.pop(max(waiting, key=lambda key: waiting[key].bundled_bytes)).unpack()
        self._history_grew(bundle.points.nbytes)

    def _note_nonfinite(self, publisher: str, names: list[str]) -> None:
        known = self.liveness.presences[publisher].about.nonfinite
        new = [name for name in names if name not in known and not is_system(name)]
        room = max(0, _MOST_NONFINITE_NAMES - len(known))
        # Losses have room of their own, since thousands of other names may be NaN in a healthy job.
        losses = [name for name in new[room:] if "loss" in name.lower()]
        if taken := (new[:room] + losses)[: max(0, 2 * _MOST_NONFINITE_NAMES - len(known))]:
            self.liveness.annotate(publisher, nonfinite=known.union(taken))

    def _make_room(self, publisher: str, name: str) -> None:
        presence = self.liveness.presences[publisher]
        if is_system(name) and self._system_tracks[publisher] < MOST_SYSTEM_METRICS:
            self._system_tracks[publisher] += 1
            return
        while self._plot_count >= self.limits.plots:
            if not self._evict_run(spare=presence.run_id):
                self.refuse_plot()
        self._plot_count += 1

    def forget(self, publishers: Iterable[str]) -> None:
        """Forgets those of these publishers that have ended."""
        for presence in map(self.liveness.presences.get, publishers):
            if presence and presence.ended and not presence.evicted:
                self._evict(presence.identity.id)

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
        shelf = self.shelves.pop(publisher, None) or Shelf()
        for by_publisher in (self.names, self._with_bundles, self._changed_in_bundles):
            by_publisher.pop(publisher, None)
        self.history_bytes -= shelf.untaken_bytes
        for track in shelf.tracks():
            key = (publisher, track.tally.name)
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
        self._plot_count -= len(shelf.roster) - self._system_tracks.pop(publisher, 0)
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
        series = [
            (publisher, track)
            for publisher, shelf in self.shelves.items()
            for track in shelf.tracks()
            if not (isinstance(track, ObjectTrack) and track.is_frame)
        ]
        while self.history_bytes > target:
            before = self.history_bytes
            self._shrink_largest(series, target)
            if self.history_bytes >= before:
                break
        # If the cap has no room for a few points of each plot, trying again at once is futile.
        has_failed = self.history_bytes > target
        self._shrink_above = max(cap, int(self.history_bytes * _RETRY_AT)) if has_failed else cap

    def _shrink_largest(self, series: list[tuple[str, Track]], target: float) -> None:
        """Short series stay whole for as long as a much longer one can give way."""
        series.sort(key=lambda pair: pair[1].nbytes, reverse=True)
        least, first = series[0][1].nbytes / 2, 0
        while first < len(series) and series[first][1].nbytes >= least:
            if (excess := self.history_bytes - target) <= 0:
                return
            # A track gives up less than half of its bytes, so all of these are needed.
            count = int(min(2 * excess, _SHRUNK_TOGETHER) // max(1, series[first][1].nbytes)) or 1
            batch = [pair for pair in series[first : first + count] if pair[1].nbytes >= least]
            tracks, first = [track for _, track in batch], first + count
            self.history_bytes -= sum(track.nbytes for track in tracks)
            shrink(tracks)
            self.history_bytes += sum(track.nbytes for track in tracks)
            self._changed.update(((owner, track.tally.name), None) for owner, track in batch)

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


def _has_nonfinite(data: Buffer) -> bool:
    # For a few points, a look at their bytes is cheaper than calling numpy. Byte 15 of a point has
    # the sign and the top of the exponent, whose bits are all set in a NaN or an infinity.
    if len(data) <= _FEW_POINTS * POINT_BYTES:
        tops = bytes(data)[15::POINT_BYTES]
        if b"\x7f" not in tops and b"\xff" not in tops:
            return False
    return not np.isfinite(np.frombuffer(data, POINT)["value"]).all()


def _new_track(tally: Tally) -> Track:
    if tally.kind == Scalar.kind:
        return ScalarTrack(tally)
    if tally.kind not in OBJECT_KINDS:
        raise MessageError(f"unknown kind: {tally.kind!r}; upgrade plotcast here")
    return ObjectTrack(tally, OBJECT_KINDS[tally.kind].is_frame)

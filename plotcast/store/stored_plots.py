"""The plots that stay in closed recordings. Memory holds those shown, and a few besides."""

import itertools
import weakref
from collections.abc import Collection, Iterator

import msgspec

from plotcast.limits import MIB, Limits
from plotcast.plots.series import POINT_BYTES, Points
from plotcast.store.resuming import ResumedLine
from plotcast.store.runs import WorkerKey
from plotcast.store.store import Key
from plotcast.store.summaries import Stored
from plotcast.store.tracks import Snapshot
from plotcast.support import notices

_RECENT_BYTES = 16 * MIB
_PLOTS_PER_CAP = 4  # if not everything fits, one plot of all runs gets this part of the cap
_LONG = 8192  # points; from here a series is dearer to read again than to keep track of
_OVERHEAD = 512


class _Plot(msgspec.Struct):
    """What has been read under one name."""

    share: float
    """Of each series, what there is room for."""
    snapshots: dict[str, Snapshot] = {}
    lines: dict[WorkerKey, ResumedLine] = {}
    nbytes: int = 0


class StoredPlots:
    def __init__(self, limits: Limits) -> None:
        self.files: dict[str, Stored] = {}
        """By publisher."""
        self._limits, self._cap, self._once = limits, limits.history_bytes, notices.Once()
        self._total: int | None = None
        self._recent: dict[str, _Plot] = {}  # least recently used first
        self._recent_bytes = 0
        self._in_use: dict[Key, tuple[weakref.ref[Points], Snapshot]] = {}

    def __copy__(self) -> "StoredPlots":
        copy = StoredPlots(self._limits)
        copy.files, copy._in_use, copy._once = dict(self.files), self._in_use, self._once
        return copy

    def add(self, publisher: str, stored: Stored) -> None:
        self.files[publisher], self._total = stored, None

    def keep(self, publishers: Collection[str]) -> None:
        self.files = {each: file for each, file in self.files.items() if each in publishers}
        self._total, self._recent, self._recent_bytes, self._in_use = None, {}, 0, {}

    def loggers(self, name: str) -> Iterator[str]:
        return (publisher for publisher, file in self.files.items() if name in file.plots)

    def has(self, publisher: str, name: str) -> bool:
        return publisher in self.files and name in self.files[publisher].plots

    def snapshot(self, publisher: str, name: str) -> Snapshot:
        plot = self._plot(name)
        if (snapshot := plot.snapshots.get(publisher)) is None:
            snapshot = self._read(publisher, name, plot.share)
            snapshot = plot.snapshots[publisher] = self._within_caps(snapshot, plot.nbytes)
            nbytes = _OVERHEAD + snapshot.points.nbytes + sum(p.nbytes for p in snapshot.plots)
            plot.nbytes += nbytes
            self._recent_bytes += nbytes
            while self._recent_bytes > min(self._cap, _RECENT_BYTES) and len(self._recent) > 1:
                self._recent_bytes -= self._recent.pop(next(iter(self._recent))).nbytes
        return snapshot

    def line(self, worker: WorkerKey, name: str) -> ResumedLine:
        """It holds copies of the points, so it goes when they do."""
        lines = self._plot(name).lines
        return lines.get(worker) or lines.setdefault(worker, ResumedLine(name))

    def _within_caps(self, snapshot: Snapshot, used: int) -> Snapshot:
        """The plot objects of one name, over all runs, keep within their cap."""
        field = "frame_cache_bytes" if snapshot.is_frame else "history_bytes"
        room, plots = getattr(self._limits, field) - used, snapshot.plots
        sizes = itertools.accumulate(each.nbytes for each in reversed(plots))
        if (gone := sum(size > room for size in sizes)) == 0:
            return snapshot
        self._warn(field)
        implicit = max(0, snapshot.implicit - gone)
        missing = snapshot.missing + gone
        return msgspec.structs.replace(
            snapshot, plots=plots[gone:], implicit=implicit, missing=missing
        )

    def _warn(self, field: str) -> None:
        text = f"a plot of all runs does not fit into memory; raise Limits.{field} to show it whole"
        self._once.warn(field, text)

    def _plot(self, name: str) -> _Plot:
        plot = self._recent.pop(name) if name in self._recent else _Plot(self._share(name))
        self._recent[name] = plot
        return plot

    def _share(self, name: str) -> float:
        held = sum(self.files[each].summaries.of(name).held for each in self.loggers(name))
        if (share := self._cap / _PLOTS_PER_CAP / max(1, held * POINT_BYTES)) >= 1:
            return 1.0
        if self._total is None:
            self._total = sum(sum(each.summaries.held().values()) for each in self.files.values())
        if self._total * POINT_BYTES <= self._cap:
            return 1.0
        self._warn("history_bytes")
        return share

    def _read(self, publisher: str, name: str, share: float) -> Snapshot:
        if (known := self._in_use.get((publisher, name))) and (points := known[0]()) is not None:
            return msgspec.structs.replace(known[1], points=points)
        snapshot = self.files[publisher].read(name, share)
        if len(points := snapshot.points) > _LONG:
            bare = msgspec.structs.replace(snapshot, points=points[:0].copy())
            self._in_use[publisher, name] = (weakref.ref(points), bare)
        return snapshot

"""Joins the processes of a worker that came back into one line.

Each process has tracks of its own, and nothing in them is changed. runs.py decides which processes
are one worker. This module makes the line that is shown, from the oldest process to the newest.

With explicit steps, the later process wins. Say the first logs steps 0 to 150 and crashes, and the
second starts from a checkpoint at step 100. The line keeps steps 0 to 99 of the first, and takes
the rest from the second. If the second later logs a lower step, the cut moves back to that one.

Without steps, the line goes on. A process cannot know where its predecessor stopped, so it counts
omitted steps from 0, and its tally says how many of its first values were counted so (`implicit`).
Those are moved to follow the earlier line's last step, and replace nothing.

If the later process uses the name for another kind of plot, only its values are shown.

A live line is joined again at every poll, so that must not copy it all. The earlier processes are
joined once. The newest one's points are appended to that, until one of them moves the cut or a
track is thinned; only then is the line made anew.
"""

import functools
from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.plots import Plot
from plotcast.plots.series import POINT, Points
from plotcast.store.tracks import Snapshot

Steps = NDArray[np.int64]
_Plot = TypeVar("_Plot", bound=Plot)


class ResumedLine:
    """All processes of one worker. However many they are, it keeps two copies of their points."""

    def __init__(self) -> None:
        self._earlier: list[Snapshot] = []
        self._settled: Snapshot | None = None
        self._newest = _Join()

    def join(self, parts: Sequence[Snapshot]) -> Snapshot:
        *earlier, newest = parts
        if self._settled is None or earlier != self._earlier:
            self._earlier = earlier
            self._settled = functools.reduce(lambda old, new: _Join().join(old, new), earlier)
        return self._newest.join(self._settled, newest)


class _Join:
    """While only the later process adds points, joining costs no more than those points."""

    def __init__(self) -> None:
        self._sources: object = None
        self._lineage = object()
        self._rows: Points = np.empty(0, POINT)
        self._size = self._taken = 0
        self._highest_kept: int | None = None

    def join(self, earlier: Snapshot, later: Snapshot) -> Snapshot:
        if earlier.kind != later.kind:
            return later
        missing = earlier.missing + later.missing
        if earlier.plots or later.plots:
            plots = _join_plots(earlier.plots, later.plots, later.implicit)
            on_disk = _join_plots(earlier.on_disk, later.on_disk, later.on_disk_implicit)
            return Snapshot(later.kind, missing, 0, plots=plots, on_disk=on_disk)
        sources = (earlier.lineage, len(earlier.points), later.lineage)
        if sources != self._sources or self._supersedes_more(later):
            self._sources = sources
            self._start(earlier.points, later)
        added = later.points[self._taken :].copy()
        _continue(earlier.points["step"], added["step"], max(0, later.implicit - self._taken))
        self._append(added)
        self._taken = len(later.points)
        points = self._rows[: self._size]
        points.flags.writeable = False
        return Snapshot(later.kind, missing, 0, points, (), self._lineage)

    def _supersedes_more(self, later: Snapshot) -> bool:
        explicit = later.points["step"][max(self._taken, later.implicit) :]
        return self._highest_kept is not None and bool((explicit <= self._highest_kept).any())

    def _start(self, earlier: Points, later: Snapshot) -> None:
        self._rows = earlier[_kept(earlier["step"], later.points["step"][later.implicit :])]
        self._size, self._taken, self._lineage = len(self._rows), 0, object()
        self._highest_kept = int(self._rows["step"].max()) if self._size else None

    def _append(self, points: Points) -> None:
        needed = self._size + len(points)
        if needed > len(self._rows):
            held, self._rows = self._rows[: self._size], np.empty(2 * needed, POINT)
            self._rows[: self._size] = held
        self._rows[self._size : needed] = points
        self._size = needed


def _join_plots(
    earlier: Sequence[_Plot], later: Sequence[_Plot], implicit: int
) -> tuple[_Plot, ...]:
    old, new = (np.array([plot.step for plot in each], np.int64) for each in (earlier, later))
    keep = _kept(old, new[implicit:])
    _continue(old, new, implicit)
    kept = [plot for plot, stays in zip(earlier, keep, strict=True) if stays]
    added = [
        plot if plot.step == step else msgspec.structs.replace(plot, step=step)
        for plot, step in zip(later, new.tolist(), strict=True)
    ]
    return (*kept, *added)


def _kept(old: Steps, explicit: Steps) -> NDArray[np.bool_]:
    return old < explicit.min() if len(explicit) else np.ones(len(old), bool)


def _continue(old: Steps, new: Steps, implicit: int) -> None:
    if len(old):
        new[:implicit] += old[-1:] + 1

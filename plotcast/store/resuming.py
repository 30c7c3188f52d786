"""Joins the processes of a worker that came back into one line.

Each process has tracks of its own, and nothing in them is changed. runs.py decides which processes
are one worker. This module makes the line that is shown, from the oldest process to the newest.

With explicit steps, the later process wins. Say the first logs steps 0 to 150 and crashes, and the
second starts from a checkpoint at step 100. The line keeps steps 0 to 99 of the first, and takes
the rest from the second. The other 51 are superseded: they are counted, and can still be read.

A line that starts over is not resumed. If the second process also logs `hp_metric` at step 0, as
the first did, both points stay. A process may also say exactly what it replaces; see Membership.

Without steps, the line goes on. A process cannot know where its predecessor stopped, so it counts
omitted steps from 0, and its tally says how many of its first values were counted so (`implicit`).
Those are moved to follow the earlier line's last step, and replace nothing.

If the later process uses the name for another kind of plot, all earlier values are superseded.

A live line is joined again at every poll, so that must not copy it all. The earlier processes are
joined once. The newest one's points are appended to that, until the cut becomes known or a track is
thinned; only then is the line made anew.
"""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.plots import Plot
from plotcast.plots.series import POINT, Points
from plotcast.store.attributes import Membership
from plotcast.store.tracks import Snapshot

Steps = NDArray[np.int64]
Session = tuple[Snapshot, Membership]
"""What one process of a worker logged under the name, and how it goes on from the earlier ones."""
_Plot = TypeVar("_Plot", bound=Plot)


class ResumedLine:
    """One worker's line. However many processes it joins, it keeps two copies of their points."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._earlier: list[Session] = []
        self._settled: Snapshot | None = None
        self._newest = _Join(name)

    def join(self, sessions: Sequence[Session]) -> Snapshot:
        *earlier, newest = sessions
        if self._settled is None or earlier != self._earlier:
            self._earlier, self._settled = earlier, earlier[0][0]
            for session in earlier[1:]:
                self._settled = _Join(self._name).join(self._settled, *session)
        return self._newest.join(self._settled, *newest)


class _Join:
    """Joins two snapshots. While only the later one grows, that costs only its new points."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._sources: object = None
        self._lineage = object()
        self._rows: Points = np.empty(0, POINT)
        self._replaced = self._rows
        self._size = self._taken = 0

    def join(self, earlier: Snapshot, later: Snapshot, membership: Membership) -> Snapshot:
        if earlier.kind != later.kind:
            return msgspec.structs.replace(later, superseded=earlier.superseded + earlier.count)
        if earlier.plots or later.plots:
            return self._join_plots(earlier, later, membership)
        old = earlier.points["step"]
        cut = self._cut(old, later.points["step"][later.implicit :], membership)
        if (sources := (earlier.lineage, len(old), later.lineage, cut)) != self._sources:
            self._sources = sources
            self._start(earlier, _kept(old, cut))
        added = later.points[self._taken :].copy()
        _continue(old, added["step"], max(0, later.implicit - self._taken))
        self._append(added)
        self._taken = len(later.points)
        points = self._rows[: self._size]
        points.flags.writeable = False
        is_counted = all(part.implicit == len(part.points) for part in (earlier, later))
        return Snapshot(
            later.kind,
            earlier.missing + later.missing,
            self._size if is_counted else 0,
            points,
            lineage=self._lineage,
            superseded=earlier.superseded + len(self._replaced) - len(earlier.superseded_points),
            superseded_points=self._replaced,
        )

    def _cut(self, old: Steps, explicit: Steps, membership: Membership) -> int | None:
        """Returns the step from which the old values give way, or None if all stay."""
        if membership.purge_step is not None:
            return membership.purge_step
        if membership.cuts is not None:
            return membership.cuts.get(self._name)
        if not (len(old) and len(explicit)):
            return None
        first, resumed_at = int(explicit[0]), membership.began
        starts_over = resumed_at is not None and first < resumed_at and first <= old[0]
        return None if starts_over else first

    def _start(self, earlier: Snapshot, kept: NDArray[np.bool_]) -> None:
        self._rows = earlier.points[kept]
        self._replaced = np.concatenate([earlier.superseded_points, earlier.points[~kept]])
        self._replaced.flags.writeable = False
        self._size, self._taken, self._lineage = len(self._rows), 0, object()

    def _append(self, points: Points) -> None:
        needed = self._size + len(points)
        if needed > len(self._rows):
            held, self._rows = self._rows[: self._size], np.empty(2 * needed, POINT)
            self._rows[: self._size] = held
        self._rows[self._size : needed] = points
        self._size = needed

    def _join_plots(self, earlier: Snapshot, later: Snapshot, membership: Membership) -> Snapshot:
        implicit = later.on_disk_implicit if later.on_disk else later.implicit
        explicit = _steps(later.on_disk or later.plots)[implicit:]
        old = _steps(earlier.on_disk or earlier.plots)
        cut = self._cut(old, explicit, membership)
        return Snapshot(
            later.kind,
            earlier.missing + later.missing,
            0,
            plots=_spliced(earlier.plots, later.plots, later.implicit, cut),
            on_disk=_spliced(earlier.on_disk, later.on_disk, later.on_disk_implicit, cut),
            superseded=earlier.superseded + int(np.count_nonzero(~_kept(old, cut))),
        )


def _spliced(
    earlier: Sequence[_Plot], later: Sequence[_Plot], implicit: int, cut: int | None
) -> tuple[_Plot, ...]:
    old, new = _steps(earlier), _steps(later)
    _continue(old, new, implicit)
    kept = [plot for plot, stays in zip(earlier, _kept(old, cut), strict=True) if stays]
    added = [
        plot if plot.step == step else msgspec.structs.replace(plot, step=step)
        for plot, step in zip(later, new.tolist(), strict=True)
    ]
    return (*kept, *added)


def _steps(plots: Sequence[Plot]) -> Steps:
    return np.array([plot.step for plot in plots], np.int64)


def _kept(old: Steps, cut: int | None) -> NDArray[np.bool_]:
    return np.ones(len(old), bool) if cut is None else old < cut


def _continue(old: Steps, new: Steps, implicit: int) -> None:
    """Moves the first `implicit` new steps, which were counted from 0, to follow the old ones."""
    if len(old):
        new[:implicit] += old[-1:] + 1

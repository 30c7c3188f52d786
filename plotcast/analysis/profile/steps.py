"""Tells which step a worker had reached at which time, by one of the scalars that it logged.

Samples have only times, since a rank that logs nothing knows no step.
"""

import itertools
from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from plotcast.plots import Scalar
from plotcast.plots.series import Points, is_system
from plotcast.store.runs import WorkerKey
from plotcast.store.samples import MOST_STEP_SERIES
from plotcast.store.traces import TraceCatalog

Floats = NDArray[np.float64]
Steps = Sequence[float | None] | slice

_MOST_NAMES, _MOST_POINTS = 64, 50_000


class StepClock:
    def __init__(self, points: Points, restarts: list[float]) -> None:
        """`restarts` are the times at which a process of the worker began."""
        self.times = times = np.maximum.accumulate(points["time"])
        steps = points["step"].astype(np.float64)
        self._reached = np.maximum.accumulate(steps)
        # From the last step of one process to the first of the next, the job starts up.
        is_break = np.diff(np.searchsorted(sorted(restarts), times)) > 0
        self._made = np.append(0, np.where(is_break, 0, np.diff(steps).clip(0)).cumsum())
        self._broken = np.append(0, np.where(is_break, np.diff(times), 0).cumsum())
        self.first, self.last = int(points["step"][0]), int(points["step"].max())

    def time_of(self, step: float) -> float:
        """Returns when that step was logged, or the nearest that was."""
        steps, firsts = np.unique(self._reached, return_index=True)
        if step >= self.last:  # Its steps may start over, as with each epoch.
            return float(self.times[-1])
        return float(np.interp(step, steps, self.times[firsts]))

    def step_at(self, moment: float) -> int:
        return min(self.last, round(float(np.interp(moment, self.times, self._reached))))

    def steps_between(self, starts: Floats, ends: Floats) -> Floats:
        before, after = (np.interp(edge, self.times, self._made) for edge in (starts, ends))
        return np.asarray(after - before)

    def is_stepping(self, starts: Floats, ends: Floats) -> NDArray[np.bool_]:
        """Tells for each span of time whether it lies between two steps of one process."""
        before, after = (np.interp(edge, self.times, self._broken) for edge in (starts, ends))
        is_inside = (starts >= self.times[0]) & (ends <= self.times[-1])
        return np.asarray(is_inside & (after <= before))


def ends_of(steps: Steps | None) -> tuple[float | None, float | None]:
    """Returns the first and the last step of what a user gave. Raises TypeError."""
    if steps is None:
        return None, None
    ends = (steps.start, steps.stop) if isinstance(steps, range | slice) else steps
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not (is_pair and all(end is None or isinstance(end, Real) for end in ends)):
        raise TypeError(
            f"steps must be the first and the last, as in (100, 200), not {steps!r:.80}"
        )
    return ends[0], ends[1]


def clock_of(catalog: TraceCatalog, worker: WorkerKey) -> StepClock | None:
    """Of the worker's longest series, it takes the one that has come furthest.

    Series that were never given a step count only if there are no others, as for a run's `step`.
    """
    runs = catalog.runs
    publishers = runs.processes_of(worker) if worker in runs.arrivals else ()
    logged = (name for p in publishers for name in catalog.names_of(p) if not is_system(name))
    names = dict.fromkeys(itertools.islice(logged, _MOST_NAMES))
    traces = [
        t for name in names if (t := catalog.trace_of(name, worker)) and t.kind == Scalar.kind
    ]
    longest = sorted(traces, key=lambda trace: -trace.size)[:MOST_STEP_SERIES]
    series = [
        content
        for content in (trace.content for trace in longest)
        if len(points := content.points) > 1 and np.ptp(_fewer(points)["step"]) > 0
    ]
    if not series:
        return None
    given = [content for content in series if content.implicit < len(content.points)] or series
    furthest = max(int(content.points["step"][-1]) for content in given)
    # The longest is the finest clock, and one that is logged seldom may be a little ahead of it.
    points = _fewer(
        next(c.points for c in given if c.points["step"][-1] >= furthest - abs(furthest) / 2)
    )
    points = points[np.isfinite(points["time"])]
    restarts = [runs.presences[publisher].identity.started for publisher in publishers[1:]]
    return StepClock(points, restarts) if len(points) > 1 else None


def _fewer(points: Points) -> Points:
    stride = len(points) // _MOST_POINTS + 1
    return points if stride == 1 else np.concatenate([points[:-1:stride], points[-1:]])

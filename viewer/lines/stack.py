"""Thousands of scalars, reduced to a grid of names and steps that keeps every spike.

All their points may not fit into memory, and a numpy call for each name would make frames slow. So
a Stack holds no points. It takes those that are new, of many series in one array, and adds them to
an ExtremeGrid. That is finer than any panel, so a panel of another size reads nothing again.
"""

import itertools
import math
import operator
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plotcast.plots import Scalar
from plotcast.plots.series import POINT, Points
from plotcast.plots.style import Bounds, Style
from plotcast.store.runs import WorkerKey
from plotcast.store.traces import Trace, TraceCatalog
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.extremes import ExtremeGrid, Ints

MOST_ROWS = 512
_COLUMNS, _FEWEST_COLUMNS = 1024, 256
_POINTS_AT_ONCE = 1 << 16  # so many stay in the processor's cache
_PER_DOUBLING = 2.0**32  # positions, on a log axis
_NEGLIGIBLE = 1e-30


class Reduction(NamedTuple):
    """The parts of a style that decide what a Stack holds."""

    xlim: Bounds | None
    log_x: bool
    log_y: bool
    smoothing: float
    is_relative: bool

    @classmethod
    def of(cls, style: Style) -> "Reduction":
        logs = (style.xscale == "log", style.yscale == "log")
        return cls(style.xlim, *logs, style.smoothing or 0, bool(style.relative))


class Stack:
    """The scalars of some names and workers. Each worker belongs to a lane, which has its rows."""

    def __init__(
        self, names: Sequence[str], lanes: Mapping[WorkerKey, int], reduction: Reduction
    ) -> None:
        self.names, self.lanes, self.reduction = names, lanes, reduction
        self.workers = list(lanes)
        self.names_per_row = -(-len(names) // MOST_ROWS)
        self.rows = -(-len(names) // self.names_per_row)
        count = max(lanes.values(), default=0) + 1
        shape = (count * self.rows, max(_FEWEST_COLUMNS, _COLUMNS // count))
        self.raw = ExtremeGrid(*shape)
        self.smooth = ExtremeGrid(*shape) if reduction.smoothing else self.raw
        self.unread = len(names)
        """How many names have not been read once yet."""
        self.is_stale = False
        """Whether it must be made anew, as when a resume has replaced some of its points."""
        self.loggers: set[WorkerKey] = set()
        """The workers that have any of the names."""
        self.missing = self.superseded = 0
        self.last_step: int | None = None
        self.first_nonfinite: tuple[int, int] | None = None
        """The step and the series of the first value in view that is not finite."""
        # A series is one worker's part of one name. These arrays have an entry for each.
        size = len(names) * len(lanes)
        self.nonfinite, self.not_positive = np.zeros((2, size), np.int64)
        self._typical, self._averages, self._weights = np.zeros((3, size))
        self._numbers = {worker: number for number, worker in enumerate(lanes)}
        self._first_rows = np.array(list(lanes.values()), np.int64) * self.rows
        self._taken: dict[int, tuple[object, int, int, int]] = {}
        self._revisions: list[int | None] = [None] * len(names)
        self._due: deque[int] = deque()
        self._parts: dict[int, bytes] = {}  # by series
        self._waiting = self._points = self._points_at_first = 0

    @property
    def is_behind(self) -> bool:
        """Whether `follow` ran out of time."""
        return bool(self._due)

    def follow(self, catalog: TraceCatalog, seconds: float = math.inf) -> None:
        """Takes in what is new. After `seconds` it stops, and the next call goes on from there."""
        if not self._due:
            revisions = list(map(catalog.revisions.get, self.names))
            has_changed = map(operator.ne, revisions, self._revisions)
            self._due.extend(itertools.compress(itertools.count(), has_changed))
            self._revisions = revisions
        deadline = time.monotonic() + seconds
        while self._due and not self.is_stale:
            self._read(catalog, self._due.popleft())
            if time.monotonic() > deadline:
                break
        self._flush()
        if self.unread:
            self.unread, self._points_at_first = len(self._due), self._points
        # What is typical of a name is worked out again whenever the points have doubled.
        self.is_stale |= self.reduction.is_relative and self._points > 2 * self._points_at_first

    def traces(self, catalog: TraceCatalog, place: int) -> Iterator[tuple[int, Trace]]:
        """Yields the traces of the name at this place, each with the number of its series."""
        name, is_alone = self.names[place], len(self.workers) == 1
        # Asking for one worker's trace is quicker than having them listed.
        found = [catalog.trace_of(name, self.workers[0])] if is_alone else catalog.traces(name)
        for trace in filter(None, found):
            number = self._numbers.get((trace.run_id, trace.worker))
            if number is not None and trace.kind == Scalar.kind:
                yield place * len(self.workers) + number, trace

    def typical(self, series: int) -> float:
        """Returns the number by which the values of a series are divided."""
        return float(self._typical[series]) or 1.0

    def in_view(self, steps: Ints) -> Ints | slice:
        """Returns which of the steps the grid takes."""
        if not (self.reduction.xlim or self.reduction.log_x):
            return slice(None)
        low, high = self.reduction.xlim or (None, None)
        low = max(1, low or 1) if self.reduction.log_x else low
        is_inside = (steps >= (-math.inf if low is None else low)) & (
            steps <= (math.inf if high is None else high)
        )
        return np.flatnonzero(is_inside)

    def rows_of(self, series: Ints) -> Ints:
        places, workers = np.divmod(series, len(self.workers))
        rows: Ints = self._first_rows[workers] + places // self.names_per_row
        return rows

    def positions(self, steps: Ints) -> Ints:
        """Returns the steps' positions in the grid, which are evenly spaced on the axis."""
        return (np.log2(steps) * _PER_DOUBLING).astype(np.int64) if self.reduction.log_x else steps

    def xs(self, origin: int) -> tuple[Floats, tuple[float, float] | None]:
        """Returns the x of each column's middle and of the two ends, counted from `origin`."""
        grid = self.raw
        if grid.ends is None:
            return np.empty(0), None
        width, ends = 1 << grid.shift, np.array([float(end - origin) for end in grid.ends])
        start = float((grid.first << grid.shift) - origin) + (width - 1) / 2
        middles = (start + np.arange(grid.used) * float(width)).clip(*ends)
        if self.reduction.log_x:
            middles, ends = 2 ** (middles / _PER_DOUBLING), np.rint(2 ** (ends / _PER_DOUBLING))
        return middles, (float(ends[0]), float(ends[1]))

    def _read(self, catalog: TraceCatalog, place: int) -> None:
        for series, trace in self.traces(catalog, place):
            content = trace.content
            points, known = content.points, self._taken.get(series)
            lineage, start, missing, superseded = known or (content.lineage, 0, 0, 0)
            if not known:
                self.loggers.add((trace.run_id, trace.worker))
            elif lineage is None or lineage != content.lineage or len(points) < start:
                # Thinning and filling a gap keep what the grid shows. Anything else may not.
                self.is_stale |= content.missing == missing or content.superseded != superseded
                for counts in (self.nonfinite, self.not_positive, self._averages, self._weights):
                    counts[series] = 0
                start = 0
            self.missing += content.missing - missing
            self.superseded += content.superseded - superseded
            self._taken[series] = (
                content.lineage,
                len(points),
                content.missing,
                content.superseded,
            )
            for first in range(start, len(points), _POINTS_AT_ONCE):
                part = self._parts[series] = points[first : first + _POINTS_AT_ONCE].tobytes()
                self._waiting += len(part)
                if self._waiting >= _POINTS_AT_ONCE * POINT.itemsize:
                    self._flush()

    def _flush(self) -> None:
        parts, self._parts, self._waiting = self._parts, {}, 0
        if not parts:
            return
        points: Points = np.frombuffer(b"".join(parts.values()), POINT)
        own = np.fromiter(parts, np.int64, len(parts))
        lengths = np.fromiter(map(len, parts.values()), np.int64, len(parts)) // POINT.itemsize
        steps, values, starts = points["step"].copy(), points["value"].copy(), lengths.cumsum()
        starts -= lengths
        self._points += len(points)
        newest = int(steps[starts + lengths - 1].max())
        self.last_step = newest if self.last_step is None else max(newest, self.last_step)
        self.nonfinite[own] += np.add.reduceat(~np.isfinite(values), starts, dtype=np.int64)
        if log := self.reduction.log_y:
            is_low = (values <= 0) & (values > -np.inf)
            self.not_positive[own] += np.add.reduceat(is_low, starts, dtype=np.int64)
        rows, shown = self.rows_of(own).repeat(lengths), self.in_view(steps)
        where, series = (rows[shown], self.positions(steps[shown])), own.repeat(lengths)[shown]
        if len(odd := np.flatnonzero(~np.isfinite(values[shown]))):
            odd_steps = steps[shown][odd]
            first = int(odd_steps.min()), int(series[odd[odd_steps == odd_steps.min()]].min())
            self.first_nonfinite = min(first, self.first_nonfinite or first)
        with np.errstate(all="ignore"):
            if self.reduction.is_relative:
                values /= self._sizes(own, values, starts).repeat(lengths)
            self.raw.add(*where, values[shown], series, log)
            if self.smooth is not self.raw:
                smoothed = self._smoothed(own, values, starts, lengths)
                self.smooth.add(*where, smoothed[shown], series, log)

    def _sizes(self, own: Ints, values: Floats, starts: Ints) -> Floats:
        """Returns each series' geometric mean, which a spike hardly moves."""
        logs = np.log(abs(values))
        counts = np.add.reduceat(is_usable := np.isfinite(logs), starts, dtype=np.int64)
        means = np.exp(np.add.reduceat(np.where(is_usable, logs, 0), starts) / counts)
        known = self._typical[own]
        sizes = self._typical[own] = np.where(known > 0, known, np.nan_to_num(means))
        return np.where(sizes > 0, sizes, 1)

    def _smoothed(self, own: Ints, values: Floats, starts: Ints, lengths: Ints) -> Floats:
        """Returns what a Smoother for each series would, in one parallel scan over them all."""
        weight, is_finite = self.reduction.smoothing, np.isfinite(values)
        decays = np.where(is_finite, weight, 1.0)
        sums = np.stack([np.where(is_finite, values, 0), is_finite]) * (1 - weight)
        sums[:, starts] += decays[starts] * np.stack([self._averages[own], self._weights[own]])
        decays[starts], reach = 0, 1
        while decays.max() > _NEGLIGIBLE:
            sums[:, reach:] += decays[reach:] * sums[:, :-reach]
            decays[reach:] *= decays[:-reach].copy()
            reach *= 2
        self._averages[own], self._weights[own] = sums[:, starts + lengths - 1]
        return np.where(is_finite, sums[0] / sums[1], values)

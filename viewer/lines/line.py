"""One worker's series as x and y: smoothed, summarised if it is long, and ready to be searched."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.plots.series import Points
from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.lines import pyramid as block
from plotcast.viewer.lines.cache import GrowingArray, cache
from plotcast.viewer.lines.joining import join, join_field
from plotcast.viewer.lines.pyramid import BLOCK, Pyramid
from plotcast.viewer.lines.samples import Samples

# So many values stay in the processor's cache between two passes.
_SMOOTHED_AT_ONCE = 1 << 15
_NEGLIGIBLE = 1e-300

# For a line of up to so many points, summaries would save nothing.
SHORT = 8192
_FIRST_BLOCKS = 1024
_BOUNDS = [block.X_LOW, block.X_HIGH, block.LOW, block.HIGH]
# The pointer picks among the points within so many logical pixels to each side.
_REACH = 2
_LOW_BITS = 2**32 - 1


class Smoother:
    """The debiased exponential moving average. Non-finite values stay, and do not affect it."""

    def __init__(self, weight: float) -> None:
        self.array = GrowingArray()
        self._weight = weight
        self._average = 0.0
        self._count = 0

    def follow(self, values: Floats) -> Floats:
        """Returns the average at each value. The values must begin with the previous call's."""
        for start in range(len(self.array.rows), len(values), _SMOOTHED_AT_ONCE):
            part = values[start : start + _SMOOTHED_AT_ONCE].copy()
            finite = np.isfinite(part)
            if finite.any():
                with np.errstate(all="ignore"):
                    part[finite] = self._advance(part[finite])
            self.array.append(part)
        return self.array.rows[: len(values)]

    def _advance(self, values: Floats) -> Floats:
        """Returns the averages of further values, without a Python loop over them.

        It is a parallel scan: after the pass with a given `reach`, each sum covers twice that many
        values.
        """
        sums = values * (1 - self._weight)
        sums[0] += self._weight * self._average
        reach, decay = 1, self._weight
        while reach < len(sums) and decay > _NEGLIGIBLE:
            sums[reach:] += decay * sums[:-reach]
            reach, decay = 2 * reach, decay * decay
        counts = np.arange(self._count + 1, self._count + len(sums) + 1)
        self._average, self._count = float(sums[-1]), self._count + len(sums)
        return np.asarray(sums / -np.expm1(counts * np.log(self._weight)))


class Abscissa(NamedTuple):
    """What is on the x axis. Huge steps are counted from `origin`, to stay exact as floats."""

    field: Literal["step", "time"] = "step"
    origin: int | float = 0
    scalar: Snapshot | None = None
    """If given, x is this series' value at each point's step."""

    def of(self, points: Points) -> Floats:
        column = points[self.field]
        if self.field == "time":  # another program may send any float
            return np.asarray(np.nan_to_num(column - self.origin))
        if not self.origin:
            return column.astype(np.float64)
        origin = int(self.origin)
        high, low = (column >> 32) - (origin >> 32), (column & _LOW_BITS) - (origin & _LOW_BITS)
        return np.asarray(high * 2.0**32 + low)


class _Summary:
    """What is cached of one long line."""

    def __init__(self, smoothing: float) -> None:
        self.pyramid = Pyramid()
        self.smoother = Smoother(smoothing) if smoothing else None
        self.x_count = self.settled = 0
        """How many points the scalar on x had, and how many rows no further one could move."""

    @property
    def nbytes(self) -> int:
        return self.pyramid.nbytes + (self.smoother.array.rows.nbytes if self.smoother else 0)


class Line:
    """A series, or only its `last` newest points. Smoothing always starts at the first point."""

    def __init__(
        self, content: Snapshot, abscissa: Abscissa, smoothing: float = 0.0, last: int = 0
    ) -> None:
        self.points = content.points
        self.values: Floats = self.points["value"]
        self._abscissa = abscissa
        self._join = join(content, abscissa.scalar) if abscissa.scalar else None
        count = len(self.points)
        self._joined = self._join.array.rows if self._join else None
        self.held = self._join.held if self._join else 0
        """How many points lie before the first value of the scalar on x, or after its last."""
        self._first = first = max(0, count - last) if last else 0
        self._pyramid: Pyramid | None = None
        if count <= SHORT:
            if smoothing:
                self.values = Smoother(smoothing).follow(self.values)
        else:
            self._follow(content, smoothing)
        if self._pyramid is None or count - first <= SHORT:
            self._coarse = Samples(*self._read(slice(first, None)))
            return
        inner_first, inner_end = -(-first // BLOCK), count // BLOCK
        rows = np.concatenate(
            [np.arange(first, inner_first * BLOCK), np.arange(inner_end * BLOCK, count)]
        )
        blocks = self._pyramid.cover(inner_first, inner_end, _FIRST_BLOCKS)
        self._coarse = Samples(*self._read(rows), rows, blocks)

    def x_range(self, log: bool) -> tuple[float, float] | None:
        """Returns the lowest and highest x, or None if a log axis has no place for any point."""
        x, _, rows, blocks = self._coarse
        if rows is not None:
            lowest = blocks[:, block.X_LOW_POSITIVE if log else block.X_LOW]
            x = np.concatenate([x, lowest[np.isfinite(lowest)], blocks[:, block.X_HIGH]])
        x = x[x > 0] if log else x
        return (float(x.min()), float(x.max())) if len(x) else None

    def count_nonfinite(self) -> int:
        _, y, rows, blocks = self._coarse
        count = len(y) - int(np.count_nonzero(np.isfinite(y)))
        if rows is not None:
            count += int(blocks[:, block.SIZE].sum() - blocks[:, block.FINITE].sum())
        return count

    def count_not_positive(self) -> int:
        _, y, _, blocks = self._coarse
        return int(np.count_nonzero((y <= 0) & (y > -np.inf)) + blocks[:, block.NOT_POSITIVE].sum())

    def count_beyond(self, x_span: Span, low: float, high: float) -> int:
        """Counts the finite values in view that lie outside the range from `low` to `high`."""
        rows, blocks, count = self._coarse.rows, self._coarse.blocks, 0
        single = [np.arange(self._first, len(self.points)) if rows is None else rows]
        while len(blocks) and self._pyramid:
            left, right, least, most = blocks[:, _BOUNDS].T
            matters = (
                (right >= x_span.low) & (left <= x_span.high) & ((least < low) | (most > high))
            )
            is_in_view = (left >= x_span.low) & (right <= x_span.high)
            whole = matters & is_in_view & ((most < low) | (least > high))
            count += int(blocks[whole, block.FINITE].sum())
            blocks = blocks[matters & ~whole]
            lowest = blocks[:, block.SIZE] == BLOCK
            single.append(_rows_of(blocks[lowest]))
            blocks = blocks[:0] if lowest.all() else self._pyramid.children(blocks[~lowest])
        x, y = self._read(np.concatenate(single))
        is_in_view = (x >= x_span.low) & (x <= x_span.high)
        return count + int(np.count_nonzero(is_in_view & np.isfinite(y) & ((y < low) | (y > high))))

    def samples(self, span: Span, columns: int) -> Samples:
        """Splits each block in view until it is at most a column wide, or into its points."""
        rows, blocks = self._coarse.rows, self._coarse.blocks
        if rows is None or self._pyramid is None:
            return self._coarse
        single, narrow = [rows], []
        while True:
            left, right = span.share(blocks[:, [block.X_LOW, block.X_HIGH]]).T
            with np.errstate(invalid="ignore"):
                wide = (right >= 0) & (left <= 1) & (right - left > 1 / columns)
            if not wide.any():
                narrow.append(blocks)
                break
            narrow.append(blocks[~wide])
            lowest = wide & (blocks[:, block.SIZE] == BLOCK)
            single.append(_rows_of(blocks[lowest]))
            if not (higher := wide & ~lowest).any():
                break
            blocks = self._pyramid.children(blocks[higher])
        rows = np.concatenate(single)
        return Samples(*self._read(rows), rows, np.concatenate(narrow))

    def row_near(self, axes: Axes, x: float, y: float) -> int:
        """Returns the row that the pointer picks. Where points are dense, its height counts too.

        That lets a user pick a spike.
        """
        rows = self._rows_around(axes.x_at(x - _REACH), axes.x_at(x + _REACH))
        xs, ys = self._read(rows)
        across = abs(axes.xs(xs) - x)
        within = across <= _REACH
        if within.sum() > 2 * _REACH:
            distances = abs(axes.marked_ys(ys) - y)
            return int(rows[np.where(within, distances, np.inf).argmin()])
        return int(rows[across.argmin()])

    def row_at(self, x: float) -> int:
        rows = self._rows_around(x, x)
        return int(rows[abs(self._read(rows)[0] - x).argmin()])

    def x_of(self, row: int) -> float:
        return float(self.xs(slice(row, row + 1 or None))[0])

    def xs(self, rows: Any) -> Floats:
        """Returns the x of some rows, which are given as a slice or an array."""
        if self._joined is not None:
            return np.array(self._joined[rows])
        return self._abscissa.of(self.points[rows])

    def rows_in(self, low: float, high: float) -> range:
        """Returns the rows with x in that range and their neighbours, or all if x goes back."""
        first, count = self._first, len(self.points)
        if not self.ascends:
            return range(first, count)
        start, end = self._search(np.array([low, np.nextafter(high, np.inf)])).tolist()
        return range(max(first, start - 1), min(count, end + 1))

    def at(self, x: Floats) -> Floats:
        """Returns the line's height at each x, or NaN. Several points at one x give their mean."""
        if self._coarse.rows is None and self.ascends:
            own_x, y = self._coarse.x, self._coarse.y
        elif self.ascends:
            starts, ends = self._search(x), self._search(np.nextafter(x, np.inf))
            many = ends - starts > 1
            rows = [starts - 1, starts, ends, *map(np.arange, starts[many], ends[many])]
            own_x, y = self._read(
                np.unique(np.concatenate(rows).clip(self._first, len(self.points) - 1))
            )
        else:
            own_x, y = self._sorted
        heights = np.asarray(np.interp(x, own_x, y, np.nan, np.nan))
        starts, ends = own_x.searchsorted(x), own_x.searchsorted(x, "right")
        for place in np.flatnonzero(ends - starts > 1).tolist():
            values = y[starts[place] : ends[place]]
            values = values[np.isfinite(values)]
            heights[place] = (values / len(values)).sum() if len(values) else np.nan
        return np.where(np.isfinite(heights), heights, np.nan)

    @functools.cached_property
    def ascends(self) -> bool:
        """Whether x never goes back, as far as the coarsest blocks tell."""
        x = self._coarse.outline()[0]
        return bool((x[:-1] <= x[1:]).all())

    @functools.cached_property
    def _sorted(self) -> tuple[Floats, Floats]:
        x, y = self._read(slice(self._first, None))
        order = x.argsort(kind="stable")
        return x[order], y[order]

    def _search(self, x: Floats) -> NDArray[np.intp]:
        """Returns for each x the first row that is not below it, without reading all rows."""
        if self._coarse.rows is None:
            return self._first + self._coarse.x.searchsorted(x)
        rows, size = np.full(len(x), self._first), len(self.points) - self._first
        while size > 1:
            half = size // 2
            rows, size = rows + half * (self.xs(rows + half) < x), size - half
        return np.asarray(rows + (self.xs(rows) < x))

    def _rows_around(self, low: float, high: float) -> NDArray[np.intp]:
        rows = self.rows_in(low, high)
        return np.arange(rows.start, rows.stop)

    def _follow(self, content: Snapshot, smoothing: float) -> None:
        """Brings the cached pyramid and smoothing up to date with the points."""
        field, origin, scalar = self._abscissa
        source = scalar and (scalar.lineage or object(), join_field(content, scalar))
        key: tuple[object, ...] = (content.lineage or object(), field, origin, source, smoothing)
        summary = cache.get(key, lambda: _Summary(smoothing))
        if summary.smoother:
            self.values = summary.smoother.follow(self.values)
        if joined := self._join:
            if summary.x_count > joined.counts[1]:  # A paused view lags, and gets its own.
                summary = cache.get(key := (*key, joined.counts), lambda: _Summary(0))
            if summary.x_count != joined.counts[1]:
                summary.pyramid.truncate(summary.settled if joined.is_ordered else 0)
            summary.x_count, summary.settled = joined.counts[1], joined.settled
        summary.pyramid.follow(self._read, len(self.points))
        cache.account(key)
        self._pyramid = summary.pyramid

    def _read(self, rows: Any) -> tuple[Floats, Floats]:
        return self.xs(rows), np.ascontiguousarray(self.values[rows])


def _rows_of(blocks: Floats) -> NDArray[np.intp]:
    """Returns the rows that these blocks of the lowest level stand for."""
    return (blocks[:, block.START, np.newaxis].astype(np.intp) + np.arange(BLOCK)).ravel()

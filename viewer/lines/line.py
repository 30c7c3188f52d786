"""One worker's series as x and y."""

import bisect
from collections import OrderedDict
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import MIB
from plotcast.plots.series import Points
from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.lines import pyramid as block
from plotcast.viewer.lines.pyramid import BLOCK, Pyramid
from plotcast.viewer.lines.samples import Samples
from plotcast.viewer.lines.smoothing import Smoother

SHORT = 8192  # points; up to here, summaries would save nothing
_FIRST_BLOCKS = 1024
_REACH = 2  # logical pixels to each side of the pointer
_LOW_BITS = 2**32 - 1
_CACHE_BYTES = 512 * MIB  # more than one view of a full history needs


class Abscissa(NamedTuple):
    """What is on x. Huge steps are counted from `origin`, so that floats hold them exactly."""

    field: Literal["step", "time"] = "step"
    origin: int | float = 0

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
    """What is kept between frames. It refers to no points, so it keeps none alive."""

    def __init__(self, smoothing: float) -> None:
        self.pyramid = Pyramid()
        self.smoother = Smoother(smoothing) if smoothing else None
        self.nbytes = 0


class _Summaries:
    def __init__(self) -> None:
        self._by_use: OrderedDict[object, _Summary] = OrderedDict()
        self._nbytes = 0

    def get(self, key: object, smoothing: float) -> _Summary:
        summary = self._by_use.get(key) or self._by_use.setdefault(key, _Summary(smoothing))
        self._by_use.move_to_end(key)
        return summary

    def account(self, summary: _Summary) -> None:
        nbytes = summary.pyramid.nbytes
        nbytes += summary.smoother.column.rows.nbytes if summary.smoother else 0
        self._nbytes += nbytes - summary.nbytes
        summary.nbytes = nbytes
        while self._nbytes > _CACHE_BYTES and len(self._by_use) > 1:
            self._nbytes -= self._by_use.popitem(last=False)[1].nbytes


_summaries = _Summaries()


class Line:
    """With `last`, only that many of the newest points. Smoothing still starts at the first."""

    def __init__(
        self, content: Snapshot, abscissa: Abscissa, smoothing: float = 0.0, last: int = 0
    ) -> None:
        self.points = content.points
        self.values: Floats = self.points["value"]
        self._abscissa = abscissa
        count = len(self.points)
        self._first = first = max(0, count - last) if last else 0
        self._pyramid: Pyramid | None = None
        if count <= SHORT:
            if smoothing:
                self.values = Smoother(smoothing).follow(self.values)
        else:
            self._follow(content.lineage or object(), smoothing)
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
        """None if a log axis has no place for any point."""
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
            starts = blocks[lowest, block.START].astype(np.intp)
            single.append((starts[:, np.newaxis] + np.arange(BLOCK)).ravel())
            if not (higher := wide & ~lowest).any():
                break
            blocks = self._pyramid.children(blocks[higher])
        rows = np.concatenate(single)
        return Samples(*self._read(rows), rows, np.concatenate(narrow))

    def row_near(self, axes: Axes, x: float, y: float) -> int:
        """The closest of the points just under the pointer, so that a spike can be picked."""
        rows = self._rows_around(axes.x_at(x - _REACH), axes.x_at(x + _REACH))
        xs, ys = self._read(rows)
        across = abs(axes.xs(xs) - x)
        within = across <= _REACH
        if within.sum() > 2 * _REACH:
            distances = np.nan_to_num(abs(axes.ys(ys) - y), nan=abs(axes.area.top - y))
            return int(rows[np.where(within, distances, np.inf).argmin()])
        return int(rows[across.argmin()])

    def row_at(self, x: float) -> int:
        rows = self._rows_around(x, x)
        return int(rows[abs(self._read(rows)[0] - x).argmin()])

    def x_of(self, row: int) -> float:
        return float(self._abscissa.of(self.points[row : row + 1])[0])

    def _rows_around(self, low: float, high: float) -> NDArray[np.intp]:
        """All rows in the range, and their neighbours."""
        first, count = self._first, len(self.points)
        if self._coarse.rows is None or not self._ascends():
            return np.arange(first, count)
        start = bisect.bisect_left(range(count), low, first, key=self.x_of)
        end = bisect.bisect_right(range(count), high, start, key=self.x_of)
        return np.arange(max(first, start - 1), min(count, end + 1))

    def _ascends(self) -> bool:
        """As far as the coarsest blocks tell."""
        x = self._coarse.outline()[0]
        return bool((x[:-1] <= x[1:]).all())

    def _follow(self, lineage: object, smoothing: float) -> None:
        summary = _summaries.get((lineage, self._abscissa, smoothing), smoothing)
        if summary.smoother:
            self.values = summary.smoother.follow(self.values)
        summary.pyramid.follow(self._read, len(self.points))
        _summaries.account(summary)
        self._pyramid = summary.pyramid

    def _read(self, rows: Any) -> tuple[Floats, Floats]:
        return self._abscissa.of(self.points[rows]), np.ascontiguousarray(self.values[rows])

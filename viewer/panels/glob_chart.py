"""What a panel of a glob shows, and its values as text, apart from how a front draws them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray

from plotcast.plots.base import Array
from plotcast.support import notices
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.colours import Shading, ramp
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.drawing.reduction import fitting_span
from plotcast.viewer.drawing.scales import EXACT_STEPS, Floats, Span
from plotcast.viewer.drawing.shortening import distinct_parts
from plotcast.viewer.drawing.theme import NOT_FINITE as MAGENTA
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.lines.extremes import NOT_FINITE, ExtremeGrid, Ints
from plotcast.viewer.panels.scene import LabelledText, Reading, Scene

_MOST_COMPARED = 16  # workers in a read-out
_NOTABLE = 0.1  # of the range of colours
# The ends of viridis would be lost on a light or a dark card.
_LINE_COLOURS = ramp(*(colormaps["viridis"](share) for share in (0.12, 0.3, 0.5, 0.7, 0.88)))


class Cells(NamedTuple):
    """One lane of a grid, with its rows and columns joined to suit a picture."""

    low: Floats
    high: Floats
    flags: NDArray[np.uint8]
    row_ends: Ints
    """The grid's rows of the n-th row reach from the n-th entry to the next."""
    column_ends: Ints
    """The same for the columns. Only those that have a point are here."""
    slots: Ints
    """For each column, its place among the equal parts of the x axis."""


class Spot(NamedTuple):
    """A cell of the raw grid, and which of its values is meant: "low", "high" or "flag"."""

    row: int
    column: int
    part: str
    series: int | None = None
    """If set, the spot means this series, and not the one that the grid lists for its cell."""


class GlobChart:
    """The ranges and cells of a panel of a glob. Making one adds the scene's remarks."""

    def __init__(self, scene: Scene) -> None:
        assert scene.glob is not None
        self._catalog, self._tags = scene.glob.catalog, scene.glob.workers
        self.stack = stack = scene.glob.stack
        self.first_name, self.has_lanes = scene.glob.first_name, len(scene.glob.lanes) > 1
        filled = sorted({stack.lanes[worker] for worker in stack.loggers}) or [0]
        self.lanes = {lane: scene.glob.lanes[lane] for lane in filled}
        """The look of each lane whose workers logged any of the names."""
        style, ends = scene.style, stack.raw.ends
        self.is_map = style.together != "lines"
        is_huge = ends is not None and abs(ends[0]) >= EXACT_STEPS and not stack.reduction.log_x
        self.origin = ends[0] if ends and is_huge else 0
        self.xs, reach = stack.xs(self.origin)
        """The x of each column of the grid."""
        self.x_span = fitting_span([reach], 0, stack.reduction.log_x)
        self.x_span = self.x_span.with_room_to_grow() if scene.growing else self.x_span
        low, high = (end if end is None else end - self.origin for end in style.xlim or (None,) * 2)
        self.x_span = self.x_span.limited((low, high))
        span = self._value_span(stack.raw)
        self.values = (span.rounded_outward() if scene.growing else span).limited(style.ylim)
        colours = scene.colours()
        self._line_colours = colours or _LINE_COLOURS
        is_plain = self.values.log or style.ylim
        self.shading = (
            Shading(self.values, colours or colormaps["viridis"])
            if is_plain
            else Shading.fitting(self.values.low, self.values.high, colours)
        )
        self._remark(scene)

    def line_colours(self, shares: Floats) -> Floats:
        """Returns the colours of the lines that lie so far along the order of names."""
        return np.asarray(self._line_colours(shares))

    def colour_of(self, row: int) -> Colour:
        red, green, blue, _ = map(float, self._line_colours(row / max(1, self.stack.rows - 1)))
        return red, green, blue, 1.0

    def cells(self, grid: ExtremeGrid, lane: int, most_rows: int, slots: int) -> Cells:
        """Joins a lane's cells into at most so many rows, and by `slots` equal parts of x."""
        count, rows = self.stack.rows, max(1, min(self.stack.rows, most_rows))
        row_ends = lane * count + np.arange(rows + 1) * count // rows
        slot_of = (self.x_span.share(self.xs) * slots).clip(0, slots - 1).astype(np.int64)
        starts = np.flatnonzero(np.diff(slot_of, prepend=-1))
        joined: list[Array] = []
        for pick, array in ((np.fmin, grid.low), (np.fmax, grid.high), (np.bitwise_or, grid.flags)):
            part = array[:, : grid.used]
            if rows < count:
                ends = zip(row_ends[:-1].tolist(), row_ends[1:].tolist(), strict=True)
                part = np.array([pick.reduce(part[first:end]) for first, end in ends])
            else:
                part = part[row_ends[0] : row_ends[-1]]
            joined.append(pick.reduceat(part, starts, 1) if len(starts) < grid.used else part)
        low, high, flags = joined
        kept = np.flatnonzero((~np.isnan(low) | (flags > 0)).any(axis=0))
        column_ends = np.append(starts[kept], grid.used)
        return Cells(
            low[:, kept],
            high[:, kept],
            flags[:, kept],
            row_ends,
            column_ends,
            slot_of[starts[kept]],
        )

    def shows_low(self, cells: Cells) -> NDArray[np.bool_]:
        """Tells which cells show their lowest value, as it dips below what is usual in the row.

        All others show their highest. Whichever is farther out would turn noise into speckles.
        """
        low, high = self.shading.span.share(cells.low), self.shading.span.share(cells.high)
        dip, rise = _row_medians(low) - low, high - _row_medians(high)
        return np.asarray(dip > np.maximum(rise, -2 * rise) + _NOTABLE)

    def extent(self, cells: Cells, slots: int) -> tuple[Floats, Floats]:
        """Returns each row's lowest and highest height in each slot, as shares of the y axis.

        Points are joined by straight lines, except across a value that has no place on the axis.
        """
        found = []
        before, after = neighbours(cells)
        wanted = np.arange(slots)
        left = (cells.slots.searchsorted(wanted, "right") - 1).clip(0)
        right = cells.slots.searchsorted(wanted).clip(max=len(cells.slots) - 1)
        before, after = before[:, left], after[:, right]
        start, end = cells.slots[before], cells.slots[after]
        along = np.where(
            (start <= wanted) & (wanted <= end),
            (wanted - start) / np.maximum(end - start, 1),
            np.nan,
        )
        for pick, values in ((np.fmin, cells.low), (np.fmax, cells.high)):
            shares = self.values.share(values).clip(-9, 9)
            heights = np.take_along_axis(shares, before, 1)
            heights += along * (np.take_along_axis(shares, after, 1) - heights)
            joints = (heights[:, 1:] + heights[:, :-1]) / 2
            pick(heights[:, 1:], joints, out=heights[:, 1:])
            pick(heights[:, :-1], joints, out=heights[:, :-1])
            found.append(heights)
        return found[0], found[1]

    def spot_in(self, cells: Cells, rows: slice, column: int, part: str) -> Spot | None:
        """Returns where the low, the high or a flag of these cells comes from."""
        top, left = int(cells.row_ends[rows.start]), int(cells.column_ends[column])
        block = np.s_[top : cells.row_ends[rows.stop], left : cells.column_ends[column + 1]]
        grid = self.stack.raw
        flags = grid.flags[block]
        values = -grid.low[block] if part == "low" else grid.high[block]
        if (is_grave := flags & NOT_FINITE > 0).any() and part == "flag":
            values = is_grave.astype(float)
        elif np.isnan(values).all():
            values, part = np.where(flags > 0, 1.0, np.nan), "flag"
        elif part == "flag":
            part = "high"
        if np.isnan(values).all():
            return None
        row, column = divmod(int(np.nanargmax(values)), values.shape[1])
        return Spot(top + row, left + column, part)

    def landmarks(self) -> list[Spot]:
        """Returns the highest value, and the first that is not finite, if there are such."""
        grid, found = self.stack.raw, []
        tops = np.fmax.reduce(grid.high[:, : grid.used], axis=1, initial=np.nan)
        if not np.isnan(tops).all():
            row = int(np.nanargmax(tops))
            found.append(Spot(row, int(np.nanargmax(grid.high[row])), "high"))
        if self.stack.first_nonfinite:
            step, series = self.stack.first_nonfinite
            column = (self.stack.positions(np.array([step])).item() >> grid.shift) - grid.first
            found.append(
                Spot(self.stack.rows_of(np.array([series])).item(), column, "flag", series)
            )
        return found

    def point_at(self, spot: Spot) -> tuple[int, int, float] | None:
        """Returns the series, step and value behind a spot. It reads just that series."""
        stack, grid = self.stack, self.stack.raw
        owners = {"low": grid.low_owner, "high": grid.high_owner, "flag": grid.flag_owner}
        owner = int(owners[spot.part][spot.row, spot.column])
        series = owner if spot.series is None else spot.series
        trace = dict(stack.traces(self._catalog, series // len(stack.workers))).get(series)
        if trace is None:
            return None
        points = trace.content.points
        points = points[stack.in_view(points["step"])]
        points = points[stack.positions(points["step"]) >> grid.shift == grid.first + spot.column]
        if not len(points):  # it has been thinned since
            return None
        values, is_finite = points["value"], np.isfinite(points["value"])
        if spot.part == "flag":
            place = values.argmin() if is_finite.all() else is_finite.argmin()
        else:
            is_placed = is_finite & (values > 0) if self.values.log else is_finite
            place = np.where(is_placed, values if spot.part == "low" else -values, np.inf).argmin()
        step, value, _ = points[place].item()
        return series, step, value

    def labels(self, places: Iterable[int]) -> tuple[str, ...]:
        """Returns the names at these places, without the parts that they share."""
        return tuple(distinct_parts([self.stack.names[place] for place in places]))

    def name_of(self, series: int) -> str:
        return self.stack.names[series // len(self.stack.workers)]

    def summary(self, spot: Spot) -> tuple[str, str]:
        """Returns the words for a landmark, and its name."""
        if (point := self.point_at(spot)) is None:
            return "", ""
        series, step, value = point
        what = numbers.number(value / self.stack.typical(series))
        if spot.part == "high":
            what = f"highest {what}{'×' * self.stack.reduction.is_relative}"
        return f"{what} at step {numbers.integer(step)} in", self.name_of(series)

    def read(self, spot: Spot | None) -> Reading | None:
        """Returns the name, step and value at a spot, and then other workers' at that step."""
        if spot is None or (point := self.point_at(spot)) is None:
            return None
        stack, (series, step, value) = self.stack, point
        found = [(series, value)]
        others = list(stack.traces(self._catalog, series // len(stack.workers)))
        for other, trace in others[:_MOST_COMPARED]:
            points = trace.content.points
            if other != series and len(same := points["value"][points["step"] == step]):
                found.append((other, float(same[-1])))
        entries = []
        for number, own in found:
            text = numbers.number(own, 6)
            if stack.reduction.is_relative:
                text += f"  ({numbers.number(own / stack.typical(number), 3)}× its typical size)"
            entries.append(LabelledText(self._tags[number % len(stack.workers)], text))
        if len(others) > _MOST_COMPARED:
            entries.append(LabelledText(None, f"{len(others):,} workers logged it"))
        return Reading(f"{self.name_of(series)}  ·  step {numbers.integer(step)}", entries)

    def _value_span(self, grid: ExtremeGrid) -> Span:
        low = np.fmin.reduce(grid.low[:, : grid.used], axis=None, initial=np.nan)
        high = np.fmax.reduce(grid.high[:, : grid.used], axis=None, initial=np.nan)
        found = None if np.isnan(low) else (float(low), float(high))
        return fitting_span([found], 0 if self.is_map else 0.06, self.stack.reduction.log_y)

    def _remark(self, scene: Scene) -> None:
        stack, glob = self.stack, scene.glob
        assert glob is not None
        scene.report_odd(int(stack.nonfinite.sum()), int(stack.not_positive.sum()))
        if stack.unread:
            scene.alerts.append(f"reading, {1 - stack.unread / len(stack.names):.0%}")
        if scene.style.x not in (None, "step"):
            scene.notes.append("by step")
        if stack.reduction.log_x:
            scene.notes.append("x above 0")
        if not self.is_map and stack.names_per_row > 1:
            scene.notes.append(f"bands of {stack.names_per_row:,} names")
        if len(self.lanes) < len(runs := {run for run, _ in stack.loggers}):
            scene.counts.append(f"extremes of {len(runs):,} runs")
        elif len(self.lanes) < len(stack.loggers):
            scene.notes.append(f"extremes of {len(stack.loggers):,} workers")
        if stack.last_step is not None:
            scene.notes.append(numbers.steps([stack.last_step]))
        whole = notices.counted(len(glob.names), "name")
        shown = len(stack.names)
        scene.notes.append(whole if shown == len(glob.names) else f"{shown:,} of {whole}")
        if stack.missing:
            scene.alerts.append(f"{stack.missing:,} missing")
        if stack.superseded:
            scene.counts.append(f"{stack.superseded:,} superseded")
        if stack.reduction.smoothing:
            scene.counts.append(f"smoothed {stack.reduction.smoothing}")
        if stack.reduction.is_relative:
            scene.counts.append("relative")


class HeatMap:
    """One lane as `rows` by `slots` cells. Each takes the nearest point of its row."""

    def __init__(self, chart: GlobChart, lane: int, most_rows: int, slots: int) -> None:
        self._chart = chart
        self.cells = cells = chart.cells(chart.stack.raw, lane, most_rows, slots)
        self.rows, self.slots = len(cells.low), slots
        self.values = np.full((self.rows, slots), np.nan)
        """NaN where there is no value with a colour."""
        self.flags = np.zeros((self.rows, slots), np.uint8)
        self._columns = np.full((self.rows, slots), -1)
        if not len(cells.slots):
            return
        wanted = np.arange(cells.slots[0], cells.slots[-1] + 1)
        nearest = ((cells.slots[1:] + cells.slots[:-1]) / 2).searchsorted(wanted)
        before, after = (side[:, nearest] for side in neighbours(cells))
        is_nearer = wanted - cells.slots[before] <= cells.slots[after] - wanted
        columns = np.where(is_nearer, before, after)
        # A row is blank before its first point and after its last.
        is_within = (before <= nearest) & (nearest <= after)
        self._shows_low = chart.shows_low(cells)
        values = np.where(self._shows_low, cells.low, cells.high)
        if chart.stack.smooth is not chart.stack.raw:
            smooth = chart.cells(chart.stack.smooth, lane, most_rows, slots).high
            gaps = abs(chart.shading.span.share(values) - chart.shading.span.share(smooth))
            # A line has its raw points behind it. Here a spike would be gone, so it stays raw.
            values = np.where(gaps <= 3 * _row_medians(gaps) + _NOTABLE, smooth, values)
        self.values[:, wanted] = np.where(is_within, np.take_along_axis(values, columns, 1), np.nan)
        self.flags[:, wanted] = is_within * np.take_along_axis(cells.flags, columns, 1)
        self._columns[:, wanted] = np.where(is_within, columns, -1)

    def pixels(self, not_positive: Colour) -> Pixels:
        """Returns a pixel for each cell. One without a point is clear."""
        span, is_blank = self._chart.shading.span, np.isnan(self.values)
        pixels = self._chart.shading.pixels(self.values.clip(span.low, span.high))
        pixels[is_blank] = 0
        pixels[is_blank & (self.flags > 0)] = to_bytes(faded(not_positive, 0.5))
        pixels[self.flags & NOT_FINITE > 0] = to_bytes(MAGENTA)
        return pixels

    def spot_at(self, row: int, slot: int) -> Spot | None:
        if (column := int(self._columns[row, slot])) < 0:
            return None
        part = "low" if self._shows_low[row, column] else "high"
        part = "flag" if self.flags[row, slot] & NOT_FINITE else part
        return self._chart.spot_in(self.cells, slice(row, row + 1), column, part)

    def spot_of_column(self, slot: int) -> Spot | None:
        """Returns a value in the slot that is not finite, or else the highest."""
        if (column := int(self._columns[:, slot].max())) < 0:
            return None
        return self._chart.spot_in(self.cells, slice(0, self.rows), column, "flag")

    def place_of(self, spot: Spot) -> tuple[int, int] | None:
        """Returns the row and slot that show a spot, or None if it is in another lane."""
        cells = self.cells
        if not cells.row_ends[0] <= spot.row < cells.row_ends[-1]:
            return None
        column = int(cells.column_ends.searchsorted(spot.column, "right")) - 1
        return int(cells.row_ends.searchsorted(spot.row, "right")) - 1, int(cells.slots[column])


def neighbours(cells: Cells) -> tuple[Ints, Ints]:
    """Returns for each cell the nearest column on either side in which its row has a point.

    Where one side has none, it gives the far end of the row, which lies on the wrong side.
    """
    has_point, count = ~np.isnan(cells.low) | (cells.flags > 0), cells.low.shape[1]
    columns = np.arange(count)
    before = np.maximum.accumulate(np.where(has_point, columns, -1), axis=1)
    after = np.minimum.accumulate(np.where(has_point, columns, count)[:, ::-1], axis=1)[:, ::-1]
    return before % count, after % count


def _row_medians(values: Floats) -> Floats:
    """Returns each row's median. Unlike `np.nanmedian`, it is quick and never warns."""
    middles = np.count_nonzero(~np.isnan(values), axis=1)[:, np.newaxis] // 2
    return np.take_along_axis(np.sort(values, axis=1), middles, 1)

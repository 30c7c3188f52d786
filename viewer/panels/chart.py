"""What a panel of scalars shows, and its values as text, apart from how a front draws them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plotcast.plots.style import scalar_on_x
from plotcast.support import notices
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import EXACT_STEPS, Span, Ticks
from plotcast.viewer.lines.band import bounding
from plotcast.viewer.lines.joining import join_field
from plotcast.viewer.lines.line import Abscissa, Line
from plotcast.viewer.lines.mean import (
    Mean,
    MeanLine,
    mean_at,
    mean_line,
    mean_of,
    mean_outline,
    positions_of_equals,
)
from plotcast.viewer.lines.outliers import fences
from plotcast.viewer.lines.samples import Outline
from plotcast.viewer.panels.marks import StepMark, placed
from plotcast.viewer.panels.scene import (
    MOST_OVERLAID,
    LabelledText,
    Layer,
    LayerGroup,
    Lines,
    Look,
    Reading,
    Scene,
)

_LONGEST_NAME = 24  # characters, in a note


def scalar_groups(scene: Scene) -> list[LayerGroup]:
    names = len({layer.name for layer in scene.layers})
    merge = len(scene.layers) > (names if names > 1 else MOST_OVERLAID)
    return scene.groups(merge=merge, across_runs=True)


def is_number(scene: Scene) -> bool:
    """Returns whether all series have just one point, and so are shown as numbers."""
    return all(len(layer.content.points) == 1 for layer in scene.layers)


class Chart:
    """The lines and ranges of a panel of scalars.

    Making one fills in `scene.lines` and its notes.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene, self.style = scene, scene.style
        self.scalar = None if is_number(scene) else scalar_on_x(scene.style)
        """The name of the scalar on x, if there is one."""
        self._lacking: list[Look] = []
        self._groups = self._placeable(scalar_groups(scene))
        first_step = int(scene.layers[0].content.points["step"][0])
        is_by_step = not self.scalar and self.style.x != "time"
        is_huge = abs(first_step) >= EXACT_STEPS and is_by_step and self.style.xscale != "log"
        scene.quantity = self.scalar or ("step" if is_by_step else "time")
        self.origin = first_step if is_huge else 0
        self.lines = scene.lines = [
            self._lines_of(group, self.style.smoothing or 0, self.style.last or 0)
            for group in self._groups
        ]
        self.is_marked = self._remark()
        """Whether some values have no place on y, and need a mark."""
        self.x_span = self._x_span()
        self.usual = (-math.inf, math.inf)
        """The range outside which `y_span` has left outliers off the axis."""

    def legend(self) -> list[LabelledText]:
        entries = [_legend_entry(lines, len(self.lines)) for lines in self.lines]
        return entries + [LabelledText(look, "no x") for look in self._lacking]

    def x_ticks(self, most: int) -> Ticks:
        if self.scalar:
            return self.x_span.ticks(most)
        if self.style.x == "time":
            return self.x_span.time_ticks(most)
        return self.x_span.step_ticks(most, self.origin)

    def x_label(self) -> str:
        """Returns the label of the x axis, which is empty for steps and for time."""
        if not self.scalar:
            return ""
        lines = [line for group in self.lines for line in group.raw]
        layers = [layer for group in self.lines for layer in group.layers]
        parts = [self.scalar]
        if held := sum(line.held for line in lines):
            parts.append(f"{notices.counted(held, 'point')} held at its ends")
        if not all(line.ascends for line in lines):
            parts.append("goes back")
        if any(layer.x and join_field(layer.content, layer.x) == "time" for layer in layers):
            parts.append("matched by time")
        return "  ·  ".join(parts)

    def step_marks(self) -> list[tuple[float, StepMark]]:
        """Returns the x of each finding, warning and resume of the runs that are drawn."""
        if not self.scene.marks:
            return []
        pairs = (pair for own in self.lines for pair in zip(own.layers, own.raw, strict=True))
        lines = {layer.run_id: line for layer, line in pairs}
        return placed(
            self.scene.marks, lines, self.origin if self.scene.quantity == "step" else None
        )

    def outlines(self, columns: int) -> list[list[Outline]]:
        """Returns for each of `lines` its one outline, or the outlines that bound its band."""
        return [self.outlines_of(lines, self.x_span, columns) for lines in self.lines]

    def outlines_of(self, lines: Lines, x_span: Span, columns: int) -> list[Outline]:
        outlines = [
            lines.raw[places[0]].samples(x_span, columns).outline()
            if len(places) == 1
            else mean_outline([lines.raw[place] for place in places], x_span, columns)
            for places in positions_of_equals(lines.runs or range(len(lines.raw)))
        ]
        return bounding(outlines, self.style.yscale == "log")

    def mean_line(self, lines: Lines, axes: Axes, columns: int) -> MeanLine:
        """Returns the mean of the lines, which is smoothed if the style says so."""
        means = [line.samples(axes.x, columns).means() for line in lines.smooth]
        return mean_line(axes, means, lines.runs)

    def y_span(self, outlines: Sequence[Outline], columns: int) -> Span:
        """Fits y to the outlines, before the style's limits. Call it once: it counts outliers."""
        span = self._fitted(outlines, 0.1 if self.is_marked else 0.04)
        if self.style.outliers == "ignore":
            span = self._without_outliers(columns) or span
        return span

    def whole(self) -> tuple[list[Lines], Span]:
        """Returns the lines with all their points, whatever `last` is, and their range on x."""
        whole = [self._lines_of(group, 0, 0) for group in self._groups]
        return whole, self._reach(whole)

    def _placeable(self, groups: list[LayerGroup]) -> list[LayerGroup]:
        """Leaves out and counts the runs that lack the scalar on x. If all do, x is the step."""
        if not self.scalar:
            return groups
        name, layers = repr(self.scalar[:_LONGEST_NAME]), self.scene.layers
        if not any(layer.x for layer in layers):
            self.scene.alerts.append(f"no {name}; by step")
            self.scalar = None
            return groups
        if lacking := {layer.run_id for layer in layers if not layer.x}:
            self.scene.alerts.append(f"{notices.counted(len(lacking), 'run')} without {name}")
        groups = [LayerGroup(look, [layer for layer in own if layer.x]) for look, own in groups]
        self._lacking = [group.look for group in groups if not group.layers]
        return [group for group in groups if group.layers]

    def _lines_of(self, group: LayerGroup, smoothing: float, last: int) -> Lines:
        def line(layer: Layer, smoothing: float) -> Line:
            x = Abscissa("step", self.origin, layer.x if self.scalar else None)
            x = Abscissa("time", layer.started) if self.style.x == "time" else x
            return Line(layer.content, x, smoothing, last)

        raw = [line(layer, 0) for layer in group.layers]
        smooth = [line(layer, smoothing) for layer in group.layers] if smoothing else raw
        return Lines(group.look, group.layers, raw, smooth)

    def _remark(self) -> bool:
        """Adds the scene's notes and alerts. Returns whether some values have no place on y."""
        scene, style = self.scene, self.style
        lines = [line for group in self.lines for line in group.raw]
        nonfinite = sum(line.count_nonfinite() for line in lines)
        if is_number(scene):
            scene.report_odd(nonfinite)
            return False
        is_log = style.yscale == "log"
        not_positive = sum(line.count_not_positive() for line in lines) if is_log else 0
        scene.report_odd(nonfinite, not_positive)
        if style.xscale == "log" and any(
            line.x_range(False) != line.x_range(True) for line in lines
        ):
            scene.notes.append("x above 0")
        if style.trend:
            scene.notes.append(f"trend of degree {style.trend}")
        if style.smoothing:
            scene.notes.append(f"smoothed {style.smoothing}")
        if style.last:
            scene.notes.append(f"last {style.last:,}")
        if len(lines) > len(self.lines):
            scene.notes.append("mean, min–max")
        return bool(nonfinite or not_positive)

    def _reach(self, all_lines: list[Lines]) -> Span:
        log = self.style.xscale == "log"
        return fitting_span(
            (line.x_range(log) for lines in all_lines for line in lines.raw), 0, log
        )

    def _x_span(self) -> Span:
        span, limits = self._reach(self.lines), self.style.xlim
        if self.scene.growing and not self.style.last:
            span = span.with_room_to_grow()
        if limits is None:
            return span
        low, high = (None if end is None else end - self.origin for end in limits)
        return span.limited((low, high))

    def _fitted(self, outlines: Sequence[Outline], margin: float) -> Span:
        log, (low, high, _) = self.style.yscale == "log", self.x_span
        if self.style.xlim is None and not self.x_span.log:
            ranges = [plottable_range(y, log) for _, y in outlines]
        else:
            ranges = [plottable_range(y[(x >= low) & (x <= high)], log) for x, y in outlines]
        if not any(ranges):  # zoomed in between two points
            ranges = [plottable_range(y[abs(x - low).argsort()[:2]], log) for x, y in outlines]
        span = fitting_span(ranges, margin, log)
        return span.rounded_outward() if self.scene.growing else span

    def _without_outliers(self, columns: int) -> Span | None:
        """Returns the range of y without the outliers, or None if there are none."""
        log, lines = (
            self.style.yscale == "log",
            [line for group in self.lines for line in group.raw],
        )
        samples = [line.samples(self.x_span, columns) for line in lines]
        low, high = fences(samples, self.x_span, log)
        outlines = [sampled.outline() for sampled in samples]
        usual = [(x, np.where((y >= low) & (y <= high), y, np.nan)) for x, y in outlines]
        span = self._fitted(usual, 0.1)
        # An end that the user chose hides what the user wanted hidden.
        chosen = self.style.ylim or (None, None)
        low = span.low if chosen[0] is None else -math.inf
        high = span.high if chosen[1] is None else math.inf
        count = sum(line.count_beyond(self.x_span, low, high) for line in lines)
        if log and low > 0:  # those have their own count
            count -= sum(line.count_beyond(self.x_span, math.ulp(0), math.inf) for line in lines)
        if not count:
            return None
        self.usual = (low, high)
        self.scene.counts.append(notices.counted(count, "outlier"))
        return span


def _legend_entry(lines: Lines, entries: int) -> LabelledText:
    digits = 4 if entries < 4 else 3
    if not lines.is_mean:
        return LabelledText(lines.look, numbers.number(float(lines.raw[0].values[-1]), digits))
    mean = lines.mean_at(lines.end)
    value, present = numbers.number(float(mean.value[0]), digits), int(mean.members[0])
    if entries < 3:
        count = f"({lines.share(present)})"
    else:
        count = f"n={present:,}" + (f"/{lines.members:,}" if present < lines.members else "")
    return LabelledText(Look(lines.look.label or "mean", lines.look.colour), f"{value}  {count}")


class Value(NamedTuple):
    """What one of a chart's lines has at the point that is nearest to some x."""

    x: float
    y: float
    step: int
    text: str


class Number(NamedTuple):
    """A series of one point, or the mean of several such."""

    look: Look
    value: float
    detail: str


def value_near(lines: Lines, x: float, picked: tuple[Line, int] | None = None) -> Value:
    """Returns the value nearest to x. Among several there, `picked` is the pointer's choice."""
    if picked is None or picked[0] not in lines.raw:
        nearest = ((line, line.row_at(x)) for line in lines.raw)
        picked = min(nearest, key=lambda pair: abs(pair[0].x_of(pair[1]) - x))
    line, row = picked
    x, is_smoothed = line.x_of(row), lines.smooth is not lines.raw
    if lines.is_mean:
        mean = lines.mean_at(x)
        y = float(mean.value[0])
        smoothed = float(lines.mean_at(x, smoothed=True).value[0]) if is_smoothed else y
        text = f"{numbers.number(y, 6)}  ({_behind(lines, mean)})"
        if lines.runs and len(lines.raw) > lines.members:
            text += f"  {mean_at(lines.raw, x).members[0]:,} of {len(lines.raw):,} workers"
    else:
        y, smoothed = float(line.values[row]), float(lines.smooth[0].values[row])
        text = numbers.number(y, 6)
    if is_smoothed:
        text += f"  (smoothed {numbers.number(smoothed)})"
    return Value(x, y, int(line.points["step"][row]), text)


def read(axes: Axes, lines: Sequence[Lines], scalar: str | None, x: float, y: float) -> Reading:
    """Reads the lines at these logical pixels, the nearest first. `scalar` is the one on x."""

    def distance(own_x: float, own_y: float) -> float:
        rise = axes.marked_ys(own_y) - y
        return float(np.hypot(4 * (axes.xs(own_x) - x), rise))

    # The nearest point of all sets the x at which the other lines are read.
    points = ((line, line.row_near(axes, x, y)) for group in lines for line in group.raw)
    line, row = min(points, key=lambda p: distance(p[0].x_of(p[1]), p[0].values[p[1]]))
    step, _, when = line.points[row].item()
    values = [(group.look, value_near(group, line.x_of(row), (line, row))) for group in lines]
    values.sort(key=lambda pair: distance(pair[1].x, pair[1].y))
    entries, marks = [], []
    for look, value in values:
        elsewhere = "" if value.step == step else f"  at step {numbers.integer(value.step)}"
        entries.append(LabelledText(look, value.text + elsewhere))
        place = (float(axes.xs(value.x)), float(axes.ys(value.y)))
        if axes.area.grown(1).holds(*place):
            marks.append((*place, look.colour))
    title = [f"step {numbers.integer(step)}", numbers.clock(when)]
    if scalar:
        title.insert(0, f"{scalar} {numbers.number(line.x_of(row), 6)}")
    return Reading("  ·  ".join(title), entries, marks)


def single_numbers(all_lines: Sequence[Lines]) -> list[Number]:
    """Returns a number for each group of one-point series, even if their steps differ."""
    steps = [{int(line.points["step"][0]) for line in lines.raw} for lines in all_lines]
    has_one_step = len(set().union(*steps)) == 1
    found = []
    for lines, own_steps in zip(all_lines, steps, strict=True):
        value, details = float(lines.raw[0].values[0]), []
        if lines.is_mean:
            mean = mean_of(np.array([line.values for line in lines.raw]), lines.runs)
            value, details = float(mean.value[0]), [_behind(lines, mean)]
        if not has_one_step:
            details.append(numbers.steps(own_steps))
        found.append(Number(lines.look, value, ", ".join(details)))
    return found


def _behind(lines: Lines, mean: Mean) -> str:
    low, high = float(mean.low[0]), float(mean.high[0])
    text = f"mean of {lines.share(int(mean.members[0]))}"
    is_one = low == high or math.isnan(low)
    return text if is_one else f"{text}, {numbers.number(low)} to {numbers.number(high)}"

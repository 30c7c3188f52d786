"""The values of a panel of scalars, as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.lines.line import Line
from plotcast.viewer.lines.mean import Mean, mean_at, mean_of
from plotcast.viewer.panels.scene import Entry, Lines, Look, Reading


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
    """`picked` is a point that the pointer chose among those at the same x."""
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
    """At these logical pixels, with the nearest line first. `scalar` is the one on x."""

    def distance(own_x: float, own_y: float) -> float:
        rise = axes.marked_ys(own_y) - y
        return float(np.hypot(4 * (axes.xs(own_x) - x), rise))

    # The nearest point of all sets the x at which the other lines are read.
    points = ((line, line.row_near(axes, x, y)) for each in lines for line in each.raw)
    line, row = min(points, key=lambda p: distance(p[0].x_of(p[1]), p[0].values[p[1]]))
    step, _, when = line.points[row].item()
    values = [(each.look, value_near(each, line.x_of(row), (line, row))) for each in lines]
    values.sort(key=lambda pair: distance(pair[1].x, pair[1].y))
    entries, marks = [], []
    for look, value in values:
        elsewhere = "" if value.step == step else f"  at step {numbers.integer(value.step)}"
        entries.append(Entry(look, value.text + elsewhere))
        place = (float(axes.xs(value.x)), float(axes.ys(value.y)))
        if axes.area.grown(1).holds(*place):
            marks.append((*place, look.colour))
    title = [f"step {numbers.integer(step)}", numbers.clock(when)]
    if scalar:
        title.insert(0, f"{scalar} {numbers.number(line.x_of(row), 6)}")
    return Reading("  ·  ".join(title), entries, marks)


def single_numbers(all_lines: Sequence[Lines]) -> list[Number]:
    """For series of one point. Final scores are averaged even if their steps differ."""
    steps = [{int(line.points["step"][0]) for line in each.raw} for each in all_lines]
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

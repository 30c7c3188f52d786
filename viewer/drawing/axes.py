"""Linear axes with a grid and tick labels."""

import functools
import math
import sys
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from plotcast.viewer.drawing import numbers, theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter

Floats = NDArray[np.float64]
Ticks = list[tuple[float, str]]  # the share of the axis at which each lies, and its label

_TICK_SPACING_X, _TICK_SPACING_Y = 60, 30
_LARGEST = sys.float_info.max


class Span(NamedTuple):
    """A range of values. They are halved before subtracting, so that nothing overflows."""

    low: float
    high: float

    @classmethod
    def around(cls, low: float, high: float, margin: float = 0.0) -> "Span":
        """Never empty, also for a constant."""
        half = high / 2 - low / 2
        if half <= max(abs(low) * 1e-14, 1e-305):
            extra = abs(low) / 10 if abs(low) > 1e-300 else 1.0
        else:
            extra = half * (2 * margin)
        return cls(max(low - extra, -_LARGEST), min(high + extra, _LARGEST))

    def share(self, values: ArrayLike) -> Floats:
        halves = np.multiply(values, 0.5, dtype=np.float64)
        return np.asarray((halves - self.low / 2) / (self.high / 2 - self.low / 2))

    def ticks(self, most: int, *, whole: bool = False) -> Ticks:
        # The locator fails near the ends of the float range, so it works on a scaled copy.
        magnitude = math.floor(math.log10(max(abs(self.low), abs(self.high))))
        unit = 1.0 if abs(magnitude) < 10 else 10.0**magnitude
        low, high = self.low / unit, self.high / unit
        found = np.asarray(_locator(max(2, most), whole).tick_values(low, high)).tolist()
        inside = [tick for tick in found if low <= tick <= high]
        labels = numbers.tick_labels([tick * unit for tick in inside])
        return [((t - low) / (high - low), label) for t, label in zip(inside, labels, strict=True)]


def step_ticks(first: int, last: int, most: int) -> Ticks:
    """In integers throughout, since steps past 2**53 have no exact float."""
    if first == last:
        return [(0.5, numbers.integer(first))]
    found = _locator(max(2, most), True).tick_values(0, float(last - first))
    spacing = max(1, round(float(f"{found[1] - found[0]:.1g}")))
    steps = range(-(-first // spacing) * spacing, last + 1, spacing)
    if spacing >= 1000 and len(steps) > 1 and max(-first, last) < 2**53:
        labels = numbers.tick_labels([float(step) for step in steps])
    else:
        labels = [numbers.integer(step) for step in steps]
    return [((s - first) / (last - first), label) for s, label in zip(steps, labels, strict=True)]


def room_for_ticks(box: Box) -> tuple[int, int]:
    """How many intervals fit across and up."""
    return int(box.width / _TICK_SPACING_X), int(box.height / _TICK_SPACING_Y)


def draw_axes(painter: Painter, box: Box, x_ticks: Ticks, y_ticks: Ticks) -> Box:
    """Draw the grid and its labels into `box`, and return the area that is left for data."""
    widest = max((painter.measure(label, theme.TICK_SIZE) for _, label in y_ticks), default=0)
    # Rounded up, so that the data does not jump sideways whenever a label changes.
    area = box.inset(left=max(32, math.ceil(widest / 8) * 8) + 6, top=2, right=4, bottom=18)
    xs: list[float] = []
    ys: list[float] = []
    for share, label in y_ticks:
        y = area.bottom - share * area.height
        xs += [area.left, area.right, math.nan]
        ys += [y, y, math.nan]
        painter.text(area.left - 6, y, label, theme.MUTED, theme.TICK_SIZE, align="right")
    free_from = box.left
    for share, label in x_ticks:
        x = area.left + share * area.width
        xs += [x, x, math.nan]
        ys += [area.top, area.bottom, math.nan]
        half = painter.measure(label, theme.TICK_SIZE) / 2
        x = min(x, box.right + 8 - half)
        if x - half >= free_from:
            painter.text(x, area.bottom + 11, label, theme.MUTED, theme.TICK_SIZE, align="centre")
            free_from = x + half + 8
    painter.line(xs, ys, theme.GRID, 1, crisp=True)
    painter.line([area.left, area.right], [area.bottom] * 2, theme.BORDER, 1, crisp=True)
    return area


@functools.cache
def _locator(most: int, whole: bool) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)

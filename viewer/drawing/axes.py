"""Axes: a grid with tick labels, and the mapping between values and pixels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats, Span, Ticks
from plotcast.viewer.drawing.theme import TICK_SIZE

_TICK_SPACING_X, _TICK_SPACING_Y = 60, 30
# Points are moved in to this many times the area's size, since renderers overflow farther out.
_FAR = 1e4


class Axes(NamedTuple):
    """An area of a panel, with the ranges of values that it shows."""

    area: Box
    x: Span
    y: Span
    downward: bool = False
    """Whether y grows towards the bottom, as rows do."""
    scrolls: bool = False
    """Whether it is a list of rows, which can be moved but not zoomed."""
    origin: float = 0.0
    """The value that x is counted from."""
    turns: bool = False
    """Whether it is a point cloud, which a drag turns.

    The low ends of `x` and `y` are then the camera's angles.
    """

    def xs(self, values: ArrayLike) -> Floats:
        return self.area.left + _near(self.x.share(values)) * self.area.width

    def ys(self, values: ArrayLike) -> Floats:
        rise = _near(self.y.share(values)) * self.area.height
        return self.area.top + rise if self.downward else self.area.bottom - rise

    def marked_ys(self, values: ArrayLike) -> Floats:
        """Returns the heights at which values are marked: at an edge if they are off the axis.

        A NaN is marked at the top.
        """
        top, bottom = self.area.top, self.area.bottom
        return np.asarray(np.clip(np.nan_to_num(self.ys(values), nan=top), top, bottom))

    def x_at(self, x: float) -> float:
        return self.x.value_at((x - self.area.left) / self.area.width)

    def y_at(self, y: float) -> float:
        rise = y - self.area.top if self.downward else self.area.bottom - y
        return self.y.value_at(rise / self.area.height)


def room_for_ticks(box: Box) -> tuple[int, int]:
    """Returns how many intervals fit across and up. A large panel spaces them more widely."""
    across, up = box.width / _TICK_SPACING_X, box.height / _TICK_SPACING_Y
    return int(min(across, 4 + across / 3)), int(min(up, 4 + up / 3))


def tick_indent(painter: Painter, y_ticks: Ticks) -> float:
    """Returns the width for the y labels, rounded up so that the data stays put as they change."""
    widest = max((painter.measure(label, TICK_SIZE) for _, label in y_ticks), default=0)
    return max(32, math.ceil(widest / 8) * 8) + 6


def draw_axes(painter: Painter, box: Box, x_ticks: Ticks, y_ticks: Ticks) -> Box:
    """Draws the grid and its labels into `box`, and returns the area that is left for data."""
    theme = painter.theme
    area = box.inset(left=tick_indent(painter, y_ticks), top=2, right=4, bottom=18)
    xs: list[float] = []
    ys: list[float] = []
    free_below = math.inf
    for share, label in y_ticks:
        y = area.bottom - share * area.height
        xs += [area.left, area.right, math.nan]
        ys += [y, y, math.nan]
        if y <= free_below:
            painter.text(area.left - 6, y, label, theme.muted, TICK_SIZE, align="right")
            free_below = y - TICK_SIZE
    free_from = box.left
    for share, label in x_ticks:
        x = area.left + share * area.width
        xs += [x, x, math.nan]
        ys += [area.top, area.bottom, math.nan]
        half = painter.measure(label, TICK_SIZE) / 2
        x = min(x, box.right + 8 - half)
        if x - half >= free_from:
            painter.text(x, area.bottom + 11, label, theme.muted, TICK_SIZE, align="centre")
            free_from = x + half + 8
    painter.line(xs, ys, theme.grid, 1, crisp=True)
    painter.line([area.left, area.right], [area.bottom] * 2, theme.border, 1, crisp=True)
    return area


def draw_axis_labels(painter: Painter, box: Box, xlabel: str, ylabel: str) -> Box:
    """Writes the names of the axes along the box's edges, and returns the rest of the box."""
    rest = box.inset(left=15 if ylabel else 0, bottom=14 if xlabel else 0)
    (x, y), muted = rest.middle, painter.theme.muted
    if xlabel:
        text = painter.shorten(xlabel, rest.width, TICK_SIZE)
        painter.text(x, box.bottom - 5, text, muted, TICK_SIZE, align="centre")
    if ylabel:
        text = painter.shorten(ylabel, rest.height, TICK_SIZE)
        painter.text(box.left + 5, y, text, muted, TICK_SIZE, align="centre", upright=True)
    return rest


def _near(shares: Floats) -> Floats:
    return np.minimum(np.maximum(shares, -_FAR), _FAR)

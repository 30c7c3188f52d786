"""Scalars: one line per worker."""

import numpy as np
from matplotlib.path import Path

from plotcast.plots.series import Points
from plotcast.viewer.drawing import numbers, theme
from plotcast.viewer.drawing.axes import Floats, Span, draw_axes, room_for_ticks, step_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import envelope, finite_range
from plotcast.viewer.drawing.theme import Colour
from plotcast.viewer.panels.layers import Layer, Remarks, draw_legend

_LINE_WIDTH = 1.5
_MOST_DOTS = 24
_DOT = Path.unit_circle()
_UP = Path([(-1, -0.8), (1, -0.8), (0, 1)])
_DOWN = Path([(-1, 0.8), (1, 0.8), (0, -1)])
_ARM = [(0.7, 1), (1, 0.7), (0.3, 0), (1, -0.7), (0.7, -1), (0, -0.3)]
_CROSS = Path(_ARM + [(-x, -y) for x, y in _ARM])


class _Line:
    """Contiguous columns, on which numpy is several times faster than on rows."""

    def __init__(self, points: Points) -> None:
        self.steps = np.ascontiguousarray(points["step"])
        self.values = np.ascontiguousarray(points["value"])
        self.ascends = bool((self.steps[:-1] <= self.steps[1:]).all())
        self.first = int(self.steps[0] if self.ascends else self.steps.min())
        self.last = int(self.steps[-1] if self.ascends else self.steps.max())
        self.finite = np.isfinite(self.values)
        self.nonfinite = len(points) - int(np.count_nonzero(self.finite))
        self.range = finite_range(self.values)


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    lines = [_Line(layer.content.points) for layer in layers]
    digits = 4 if len(lines) < 4 else 3
    latest = [numbers.number(line.values[-1], digits) for line in lines]
    box = draw_legend(painter, box, layers, latest)
    nonfinite = sum(line.nonfinite for line in lines)
    if nonfinite:
        remarks.alerts.append(f"{nonfinite:,} not finite")
    first, last = min(line.first for line in lines), max(line.last for line in lines)
    bounds = [bound for line in lines for bound in line.range or ()]
    span = Span.around(min(bounds, default=0), max(bounds, default=0), 0.1 if nonfinite else 0.04)
    across, up = room_for_ticks(box)
    area = draw_axes(
        painter, box, step_ticks(first, last, across), span.ticks(up) if bounds else []
    )
    for layer, line in zip(layers, lines, strict=True):
        # Unsigned, the difference of any two 64-bit steps is exact.
        shares = (line.steps - np.int64(first)).view(np.uint64) / float(max(1, last - first))
        if first == last:
            shares += 0.5
        ys = area.bottom - span.share(line.values) * area.height
        if line.nonfinite:
            ys[~line.finite] = np.nan
            _mark_nonfinite(painter, area, shares, line.values, layer.colour)
        if len(ys) <= area.width:
            _stroke(painter, area.left + shares * area.width, ys, line.ascends, layer.colour)
        else:
            order = slice(None) if line.ascends else line.steps.argsort(kind="stable")
            colour = layer.colour if len(layers) == 1 else theme.faded(layer.colour, 0.7)
            _fill_envelope(painter, area, shares[order], ys[order], colour)


def _stroke(painter: Painter, xs: Floats, ys: Floats, ascends: bool, colour: Colour) -> None:
    few = len(xs) <= _MOST_DOTS
    if not ascends:  # a line that ran backwards would show values that never were
        turns = np.flatnonzero(xs[1:] < xs[:-1]) + 1
        xs, ys = np.insert(xs, turns, np.nan), np.insert(ys, turns, np.nan)
    painter.line(xs, ys, colour, _LINE_WIDTH)
    gaps = np.isnan(np.concatenate([[np.nan], ys, [np.nan]]))
    dotted = ~gaps[1:-1] if few else ~gaps[1:-1] & gaps[:-2] & gaps[2:]
    if dotted.any():
        painter.marks(xs[dotted], ys[dotted], _DOT, 4.5, colour)


def _fill_envelope(painter: Painter, area: Box, shares: Floats, ys: Floats, colour: Colour) -> None:
    """Filling the outline of a dense line is far cheaper than stroking the line."""
    columns = painter.size_of(area)[0]
    top, bottom = envelope(shares * columns, ys, columns)
    for _ in range(round(painter.scale) - 1):  # a spike is a logical pixel wide at any scale
        top[1:], bottom[1:] = np.fmin(top[1:], top[:-1]), np.fmax(bottom[1:], bottom[:-1])
    absent = np.isnan(top)
    top -= _LINE_WIDTH / 2
    bottom += _LINE_WIDTH / 2
    top[absent] = bottom[absent] = area.bottom
    borders = (round(area.left * painter.scale) + np.arange(columns + 1)) / painter.scale
    xs = borders.repeat(2)[1:-1]
    outline = np.concatenate([top, bottom[::-1]]).repeat(2)
    painter.fill(np.concatenate([xs, xs[::-1]]), outline, colour)


def _mark_nonfinite(
    painter: Painter, area: Box, shares: Floats, values: Floats, colour: Colour
) -> None:
    for where, shape, y in (
        (np.isnan(values), _CROSS, area.top + 5),
        (values == np.inf, _UP, area.top + 5),
        (values == -np.inf, _DOWN, area.bottom - 5),
    ):
        xs = area.left + np.unique(np.rint(shares[where] * area.width))
        if len(xs):
            painter.marks(xs, np.full(len(xs), y), shape, 9, colour)

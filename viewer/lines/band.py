"""The band from the lowest to the highest of many lines."""

import functools
from collections.abc import Sequence

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.lines.mean import positions_of_equals
from plotcast.viewer.lines.samples import Outline

# So few lines are not merged, since their band shows where they cross between two points.
_FEW_LINES = 8


def bounding(outlines: Sequence[Outline], log: bool) -> list[Outline]:
    """Returns fewer outlines with the same extremes.

    An outline that has a value off the axis is not merged with others.
    """
    if len(outlines) <= _FEW_LINES:
        return list(outlines)
    bounds, least = [], 0 if log else -np.inf
    for alike in positions_of_equals([x.tobytes() for x, _ in outlines]):
        x, ys = outlines[alike[0]][0], [outlines[position][1] for position in alike]
        low, high = functools.reduce(np.minimum, ys), functools.reduce(np.maximum, ys)
        if not ((low > least) & (high < np.inf)).all():
            is_plain = [bool(((y > least) & (y < np.inf)).all()) for y in ys]
            bounds += [(x, y) for y, plain in zip(ys, is_plain, strict=True) if not plain]
            if not (ys := [y for y, plain in zip(ys, is_plain, strict=True) if plain]):
                continue
            low, high = functools.reduce(np.minimum, ys), functools.reduce(np.maximum, ys)
        bounds += [(x, low), (x, high)] if len(ys) > 1 else [(x, low)]
    return bounds


def draw_band(
    painter: Painter, axes: Axes, outlines: Sequence[Outline], colour: Colour, among: int
) -> None:
    """Draws a band. The more bands it is `among`, the fainter it is, so the means still show."""
    top = bottom = np.full(painter.size_of(axes.area)[0], np.nan)
    for x, y in outlines:
        xs, ys = strokes.to_pixels(axes, x, y)
        order = xs.argsort(kind="stable")
        highest, lowest = strokes.column_extremes(painter, axes.area, xs[order], ys[order])
        top, bottom = np.fmin(top, highest), np.fmax(bottom, lowest)
    strokes.fill_columns(
        painter, axes.area, top, bottom, faded(colour, max(0.14, 0.5 / max(2, among)))
    )

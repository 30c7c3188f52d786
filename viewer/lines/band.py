"""Many lines as their mean, inside the band from the lowest to the highest."""

from collections.abc import Sequence

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.lines.samples import Means

Outline = tuple[Floats, Floats]


def draw_band(painter: Painter, axes: Axes, outlines: Sequence[Outline], colour: Colour) -> None:
    top = bottom = np.full(painter.size_of(axes.area)[0], np.nan)
    for x, y in outlines:
        xs, ys = strokes.to_pixels(axes, x, y)
        order = xs.argsort(kind="stable")
        highest, lowest = strokes.column_extremes(painter, axes.area, xs[order], ys[order])
        top, bottom = np.fmin(top, highest), np.fmax(bottom, lowest)
    strokes.fill_columns(painter, axes.area, top, bottom, faded(colour, 0.25))


def mean_line(axes: Axes, lines: Sequence[Means]) -> Means:
    """At each logical pixel that has points, the mean over the lines that reach it."""
    columns = [_by_column(axes, line) for line in lines if len(line.x)]
    if not columns:
        return Means(*np.empty((3, 0)))
    numbers, x, _ = map(np.concatenate, zip(*columns, strict=True))
    grid, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    values = np.array([np.interp(grid, at, y, np.nan, np.nan) for at, _, y in columns])
    reach = np.count_nonzero(~np.isnan(values), axis=0)
    with np.errstate(all="ignore"):
        x = np.asarray(np.bincount(places, x / counts[places]), np.float64)
        return Means(x, np.nansum(values / reach, axis=0), np.ones(len(grid)))


def _by_column(axes: Axes, line: Means) -> tuple[Floats, Floats, Floats]:
    """The occupied columns' numbers, and the mean x and y in each."""
    numbers, places = np.unique(np.floor(axes.xs(line.x)), return_inverse=True)
    shares = line.weights / np.bincount(places, line.weights)[places]
    x, y = (np.bincount(places, shares * values).astype(np.float64) for values in line[:2])
    return numbers, x, y

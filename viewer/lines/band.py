"""Many lines as their mean, inside the band from the lowest to the highest.

The ranks of a job mostly log the same steps. Lines with the same x are therefore combined first,
which costs a small part of drawing each.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.lines.samples import Means

Outline = tuple[Floats, Floats]

_FEW_LINES = 8  # the band of so few shows where they cross between two points


def bounding(outlines: Sequence[Outline], log: bool) -> list[Outline]:
    """Fewer outlines with the same extremes. One with a value that has no place stays as it is."""
    if len(outlines) <= _FEW_LINES:
        return list(outlines)
    bounds, least = [], 0 if log else -np.inf
    for alike in _with_same([x for x, _ in outlines]):
        x, ys = outlines[alike[0]][0], [outlines[each][1] for each in alike]
        low, high = functools.reduce(np.minimum, ys), functools.reduce(np.maximum, ys)
        if not ((low > least) & (high < np.inf)).all():
            is_plain = [bool(((y > least) & (y < np.inf)).all()) for y in ys]
            bounds += [(x, y) for y, plain in zip(ys, is_plain, strict=True) if not plain]
            if not (ys := [y for y, plain in zip(ys, is_plain, strict=True) if plain]):
                continue
            low, high = functools.reduce(np.minimum, ys), functools.reduce(np.maximum, ys)
        bounds += [(x, low), (x, high)] if len(ys) > 1 else [(x, low)]
    return bounds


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
    if not (lines := [line for line in lines if len(line.x)]):
        return Means(*np.empty((3, 0)))
    shares, columns = [], []
    for alike in _with_same([line.x for line in lines], [line.weights for line in lines]):
        x, _, weights = lines[alike[0]]
        mean = sum(lines[each].y / len(alike) for each in alike)
        shares.append(len(alike) / len(lines))
        columns.append(_by_column(axes, Means(x, np.asarray(mean), weights)))
    grid = np.unique(np.concatenate([numbers for numbers, _, _ in columns]))
    x, y, present, reach = np.zeros((4, len(grid)))
    with np.errstate(all="ignore"):
        for share, (numbers, own_x, own_y) in zip(shares, columns, strict=True):
            places = grid.searchsorted(numbers)
            x[places] += share * own_x
            present[places] += share
            reached = slice(places[0], places[-1] + 1)
            y[reached] += share * np.interp(grid[reached], numbers, own_y)
            reach[reached] += share
        return Means(x / present, y / reach, np.ones(len(grid)))


def _with_same(*arrays: Sequence[Floats]) -> Iterator[list[int]]:
    """The positions at which each of these sequences has equal arrays."""
    positions: dict[tuple[bytes, ...], list[int]] = {}
    for position, own in enumerate(zip(*arrays, strict=True)):
        positions.setdefault(tuple(map(np.ndarray.tobytes, own)), []).append(position)
    return iter(positions.values())


def _by_column(axes: Axes, line: Means) -> tuple[Floats, Floats, Floats]:
    """The occupied columns' numbers, and the mean x and y in each."""
    numbers, places = np.unique(np.floor(axes.xs(line.x)), return_inverse=True)
    shares = line.weights / np.bincount(places, line.weights)[places]
    x, y = (np.bincount(places, shares * values).astype(np.float64) for values in line[:2])
    return numbers, x, y

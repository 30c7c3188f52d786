"""Lines and bands of any density, and the marks for values that have no place on an axis."""

import numpy as np
from matplotlib.path import Path

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.reduction import envelope
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import Colour

LINE_WIDTH = 1.5
OVERHANG = 3  # how far lines and dots may reach out of their area
DOT = Path.unit_circle()
_UP = Path([(-1, -0.8), (1, -0.8), (0, 1)])
_DOWN = Path([(-1, 0.8), (1, 0.8), (0, -1)])
_ARM = [(0.7, 1), (1, 0.7), (0.3, 0), (1, -0.7), (0.7, -1), (0, -0.3)]
CROSS = Path(_ARM + [(-x, -y) for x, y in _ARM])
_ABOVE = Path([(-1, -0.3), (0, 0.8), (1, -0.3), (0.65, -0.7), (0, 0.05), (-0.65, -0.7)])
_BELOW = Path(-np.asarray(_ABOVE.vertices))
# A line that travels more than so many widths and heights of its area is too costly to stroke.
_LONGEST_WAY = 200
# A dense line is cheap to stroke if it goes up and down by at most so many heights of its area.
_CALM = 3


def to_pixels(axes: Axes, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Returns the points' positions. One that has no place on the axes gets the height NaN."""
    xs, ys = axes.xs(x), axes.ys(y)
    placeable = np.isfinite(y)
    for span, values in ((axes.x, x), (axes.y, y)):
        if span.log:
            placeable &= values > 0
    ys[~placeable] = np.nan
    return xs, ys


def draw_series(
    painter: Painter, area: Box, xs: Floats, ys: Floats, colour: Colour, *, most_dots: float = 0
) -> None:
    """Draws a line that breaks where x goes back, since a stroke there would show false values."""
    ascends = bool((xs[:-1] <= xs[1:]).all())
    if ascends and len(xs) and (xs[0] < area.left or xs[-1] > area.right):
        first, last = xs.searchsorted(area.left), xs.searchsorted(area.right, "right")
        xs, ys = xs[max(0, first - 1) : last + 1], ys[max(0, first - 1) : last + 1]
    if not ascends:
        inside = (xs >= area.left) & (xs <= area.right)
        if np.count_nonzero(inside) > area.width:
            order = xs.argsort(kind="stable")
            _draw_dense(painter, area, xs[order], ys[order], colour)
            return
        turns = np.flatnonzero(xs[1:] < xs[:-1]) + 1
        xs, ys = np.insert(xs, turns, np.nan), np.insert(ys, turns, np.nan)
    elif len(xs) > area.width:
        _draw_dense(painter, area, xs, ys, colour)
        return
    draw_path(painter, xs, ys, colour, dotted=len(xs) <= most_dots)


def draw_wandering(
    painter: Painter, area: Box, xs: Floats, ys: Floats, colour: Colour, *, most_dots: float = 0
) -> None:
    """Draws a line in logged order, for an x that may go back and forth.

    It breaks where x starts over. A line that is too tangled to stroke is drawn as its points.
    """
    ways = np.nan_to_num(abs(np.diff(xs)) / area.width + abs(np.diff(ys)) / area.height)
    if ways.clip(max=2).sum() < _LONGEST_WAY:
        moves = np.diff(xs)
        is_alone = np.append(0, moves[:-1]) >= 0  # An x that keeps falling does not start over.
        turns = 1 + np.flatnonzero((moves < -area.width / 4) & is_alone)
        xs, ys = np.insert(xs, turns, np.nan), np.insert(ys, turns, np.nan)
        draw_path(painter, xs, ys, colour, dotted=len(xs) <= most_dots)
        return
    width, height = painter.size_of(area)
    columns = (xs - area.left) * ((width - 1) / area.width)
    rows = (ys - area.top) * ((height - 1) / area.height)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    covered = np.zeros((height, width), np.bool_)
    covered[rows[inside].astype(np.intp), columns[inside].astype(np.intp)] = True
    for _ in range(round(LINE_WIDTH * painter.scale) - 1):
        covered[1:] |= covered[:-1].copy()
        covered[:, 1:] |= covered[:, :-1].copy()
    painter.picture(area, covered[..., np.newaxis] * to_bytes(colour))


def draw_path(painter: Painter, xs: Floats, ys: Floats, colour: Colour, *, dotted: bool) -> None:
    """Strokes a line. A point between two gaps always gets a dot, since no stroke would show it."""
    painter.line(xs, ys, colour, LINE_WIDTH)
    gaps = np.isnan(np.concatenate([[np.nan], xs + ys, [np.nan]]))
    dots = ~gaps[1:-1] if dotted else ~gaps[1:-1] & gaps[:-2] & gaps[2:]
    if dots.any():
        painter.marks(xs[dots], ys[dots], DOT, 4.5, colour)


def column_extremes(painter: Painter, area: Box, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """Returns the top and bottom of a line in each column of real pixels. `xs` must ascend."""
    columns = painter.size_of(area)[0]
    return envelope((xs - area.left) * (columns / area.width), ys, columns)


def fill_columns(painter: Painter, area: Box, top: Floats, bottom: Floats, colour: Colour) -> None:
    """Draws a dense line by filling its columns, which is far cheaper than stroking it."""
    for _ in range(round(painter.scale) - 1):  # a spike is a logical pixel wide at any scale
        top = np.fmin(top, np.append(top[0], top[:-1]))
        bottom = np.fmax(bottom, np.append(bottom[0], bottom[:-1]))
    highest, lowest = area.top - OVERHANG, area.bottom + OVERHANG
    top, bottom = (
        np.maximum(top - LINE_WIDTH / 2, highest),
        np.minimum(bottom + LINE_WIDTH / 2, lowest),
    )
    painter.columns(area.left, top, bottom, colour)


def mark_unplaceable(painter: Painter, axes: Axes, x: Floats, y: Floats, colour: Colour) -> None:
    """Marks NaN and +inf at the top, and -inf at the bottom, as also 0 or less on a log axis."""
    top, bottom = axes.area.top + 5, axes.area.bottom - 5
    _mark(painter, axes, x[np.isnan(y)], top, CROSS, colour)
    _mark(painter, axes, x[y == np.inf], top, _UP, colour)
    _mark(painter, axes, x[y <= 0 if axes.y.log else y == -np.inf], bottom, _DOWN, colour)


def mark_outliers(
    painter: Painter, axes: Axes, x: Floats, y: Floats, usual: tuple[float, float], colour: Colour
) -> None:
    """Marks each value outside the `usual` range, at the edge beyond which it lies."""
    placeable = (y > (0 if axes.y.log else -np.inf)) & (y < np.inf)
    _mark(painter, axes, x[placeable & (y > usual[1])], axes.area.top + 2, _ABOVE, colour, 12)
    _mark(painter, axes, x[placeable & (y < usual[0])], axes.area.bottom - 2, _BELOW, colour, 12)


def _mark(
    painter: Painter,
    axes: Axes,
    x: Floats,
    height: float,
    shape: Path,
    colour: Colour,
    size: int = 9,
) -> None:
    if len(x):
        xs = np.unique(np.rint(axes.xs(x)))
        xs = xs[(xs >= axes.area.left - 1) & (xs <= axes.area.right + 1)]
        painter.marks(xs, np.full(len(xs), height), shape, size, colour)


def _draw_dense(painter: Painter, area: Box, xs: Floats, ys: Floats, colour: Colour) -> None:
    top, bottom = column_extremes(painter, area, xs, ys)
    if _is_calm(top, bottom, area.height):
        # Where such a line is steep, filled columns would look thin and stepped.
        middles = area.left + (np.arange(len(top)) + 0.5) * (area.width / len(top))
        painter.line(middles, (top + bottom) / 2, colour, LINE_WIDTH)
    else:
        fill_columns(painter, area, top, bottom, colour)


def _is_calm(top: Floats, bottom: Floats, height: float) -> bool:
    """Tells whether a stroke through the columns' middles is cheap, and hides no spike or gap."""
    thickness = bottom - top
    present = np.flatnonzero(thickness >= 0)
    if len(present) < 2 or present[-1] - present[0] >= len(present):
        return False
    if (thickness := thickness[present]).sum() > _CALM * height:
        return False
    rises = np.diff(top[present] + thickness / 2)
    covered = abs(np.append(rises, 0) + np.append(0, rises))
    return bool((thickness <= covered + LINE_WIDTH).all())

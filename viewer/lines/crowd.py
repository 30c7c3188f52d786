"""Hundreds of lines, each in its own colour, painted together.

Stroking each costs far more than its points do, and most are hidden by later ones anyway. So they
are laid end to end as one long line, whose extremes in every column are found at once.
"""

from collections.abc import Sequence

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import envelope
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import Colour
from plotcast.viewer.lines.samples import Outline

# From so many lines on, they are painted together.
CROWD = 200
# A line with fewer points is drawn with dots, and so by itself.
_FEWEST_POINTS = 25
_POINTS_AT_ONCE = 50_000  # bounds the temporary arrays


def fits_crowd(axes: Axes, x: Floats) -> bool:
    """Tells whether a line can join the crowd: it is within the axes, and never goes back."""
    is_inside = len(x) >= _FEWEST_POINTS and axes.x.low <= x[0] and x[-1] <= axes.x.high
    return bool(is_inside and (x[:-1] <= x[1:]).all())


def draw_crowd(
    painter: Painter, axes: Axes, outlines: Sequence[Outline], colours: Sequence[Colour]
) -> None:
    """Paints the lines as one picture, in which later lines cover earlier ones."""
    box = axes.area.inset(top=-strokes.OVERHANG, bottom=-strokes.OVERHANG)
    width, height = painter.size_of(box)
    owners = np.zeros((width, height), np.int32)  # each pixel's line, from 1
    half, longest = strokes.LINE_WIDTH / 2, max(len(x) for x, _ in outlines)
    at_once = max(1, _POINTS_AT_ONCE // max(width, longest))
    for first in range(0, len(outlines), at_once):
        top, bottom = _extremes(axes, outlines[first : first + at_once], width)
        lines, columns = np.nonzero(top <= bottom)
        starts, ends = (
            ((edge[lines, columns] + shift - box.top) * (height / box.height)).clip(0, height)
            for edge, shift in ((top, -half), (bottom, half))
        )
        starts = np.rint(starts).astype(np.intp)
        lengths = np.rint(ends).astype(np.intp) - starts
        places = (columns * height + starts - (lengths.cumsum() - lengths)).repeat(lengths)
        places += np.arange(len(places))
        owners.reshape(-1)[places] = (first + 1 + lines).repeat(lengths)
    palette = np.rint(255 * np.array([(0, 0, 0, 0), *colours])).astype(np.uint8)
    painter.picture(box, palette[owners.T])


def _extremes(axes: Axes, outlines: Sequence[Outline], width: int) -> tuple[Floats, Floats]:
    """Returns the top and bottom of each line in each column."""
    lengths = np.array([len(x) for x, _ in outlines])
    xs, ys = strokes.to_pixels(axes, *map(np.concatenate, zip(*outlines, strict=True)))
    columns = ((xs - axes.area.left) * (width / axes.area.width)).clip(0, width - 1e-6)
    # Without a spare column, one line's last column would touch the next line's first point.
    stride = width + 1
    columns += np.arange(len(outlines)).repeat(lengths) * stride
    ends = lengths.cumsum()
    # A NaN after each line keeps it apart from the next.
    columns, ys = np.insert(columns, ends, columns[ends - 1] + 1e-4), np.insert(ys, ends, np.nan)
    top, bottom = envelope(columns, ys, len(outlines) * stride)
    return top.reshape(-1, stride)[:, :width], bottom.reshape(-1, stride)[:, :width]

"""A mean may jump where a run or worker enters or leaves it. A ring marks each such place."""

from collections.abc import Sequence

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour, faded
from plotcast.viewer.lines.mean import MeanLine
from plotcast.viewer.panels.legend import overlap

_RING = 8  # logical pixels
_MOST_LABELS = 8
_LABEL_HEIGHT = 12


def mark_jumps(painter: Painter, axes: Axes, means: Sequence[tuple[MeanLine, Colour]]) -> None:
    """Draws the rings. Where there is room, a label says how many are in the mean from there."""
    labels = []
    for mean, colour in means:
        if (mean.lines == mean.lines[0]).all() and (mean.members == mean.members[0]).all():
            continue
        xs, ys = strokes.to_pixels(axes, mean.x, mean.y)
        starts = 1 + np.flatnonzero((np.diff(mean.members) != 0) | (np.diff(mean.lines) != 0))
        lengths = np.diff(xs[starts].clip(max=axes.area.right), append=axes.area.right)
        is_seen = (xs[starts] >= axes.area.left) & (xs[starts] <= axes.area.right + 1)
        is_seen &= np.isfinite(ys[starts])
        starts, lengths = starts[is_seen], lengths[is_seen]
        _, apart = np.unique(xs[starts] // _RING, return_index=True)
        for size, fill in ((_RING, colour), (_RING - 3, painter.theme.card)):
            painter.marks(xs[starts[apart]], ys[starts[apart]], strokes.DOT, size, fill)
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            labels.append((length, xs[start], ys[start], _label(mean, start), colour))
    taken: list[Box] = []
    for _, x, y, text, colour in sorted(labels, reverse=True)[:_MOST_LABELS]:  # longest first
        width, area = painter.measure(text, TICK_SIZE) + 2, axes.area
        top = y - _LABEL_HEIGHT - 6 if y - _LABEL_HEIGHT - 6 > area.top else y + 6
        box = Box(min(x - 2, area.right - width), top, width, _LABEL_HEIGHT)
        if area.grown(1).holds(x, y) and not any(overlap(box, other) for other in taken):
            taken.append(box)
            painter.rectangle(box, faded(painter.theme.card, 0.75))
            painter.text(box.left + 1, box.middle[1], text, colour, TICK_SIZE)


def _label(mean: MeanLine, start: int) -> str:
    if mean.members[start] != mean.members[start - 1]:
        return f"n={mean.members[start]:,}"
    return f"{mean.lines[start]:,} workers"

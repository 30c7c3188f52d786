"""A grid of coloured cells, with labels and, where they fit, values."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from plotcast.plots.base import Array
from plotcast.plots.style import Bounds
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import extreme_blocks
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import LIGHT, TICK_SIZE

Labels = Sequence[str] | None
CellTexts = Callable[[int, int], Sequence[str]]
"""A function that returns the lines of text for a row and column, the most important first."""

_LINE = TICK_SIZE + 2
_SMALLEST_TYPE = 7
_REDUCED_CELL = 3  # logical pixels


def crop(length: int, bounds: Bounds | None) -> slice:
    """Returns the whole cells that the bounds cover, and at least one."""
    low, high = bounds or (None, None)
    start = min(max(0, round(low or 0)), length - 1)
    return slice(start, length if high is None else min(max(round(high), start + 1), length))


def cell_axes(area: Box, rows: slice, columns: slice) -> Axes:
    return Axes(area, Span(columns.start, columns.stop), Span(rows.start, rows.stop), downward=True)


def cell_at(axes: Axes, x: float, y: float) -> tuple[int, int]:
    return (
        int(min(max(axes.y_at(y), axes.y.low), axes.y.high - 1)),
        int(min(max(axes.x_at(x), axes.x.low), axes.x.high - 1)),
    )


def visible_cells(values: Array, area: Box) -> Floats:
    """Joins cells that are smaller than a pixel into ones so large that a lone spike shows."""
    height, width = (
        length if length <= room else max(1, int(room / _REDUCED_CELL))
        for length, room in zip(values.shape, (area.height, area.width), strict=True)
    )
    return extreme_blocks(values, height, width)


def draw_cells(
    painter: Painter, area: Box, values: Array, shading: Shading, cell_texts: CellTexts
) -> None:
    rows, columns = values.shape
    pixels = shading.pixels(visible_cells(values, area))
    painter.picture(area, pixels)
    line_count = int((area.height / rows - 1) / _LINE)
    if not line_count or area.width / columns < 20:
        return
    texts = [cell_texts(row, column) for row in range(rows) for column in range(columns)]
    line_count = min(line_count, len(texts[0]))
    for line in reversed(range(line_count)):
        if (
            max(painter.measure(lines[line], TICK_SIZE) for lines in texts) + 2
            > area.width / columns
        ):
            line_count = line
    dark = (pixels[..., :3] @ np.array([0.3, 0.59, 0.11]) < 140).ravel()
    for lines, cell, on_dark in zip(texts, area.cells(columns, rows, 0), dark, strict=True):
        x, y = cell.middle
        for line in range(line_count):
            height = y + (line - (line_count - 1) / 2) * _LINE
            colour = LIGHT.card if on_dark else LIGHT.ink
            painter.text(x, height, lines[line], colour, TICK_SIZE - bool(line), align="centre")


def draw_labels(
    painter: Painter, box: Box, shape: tuple[int, ...], rows: Labels, columns: Labels
) -> Box:
    """Writes the labels of rows and columns, and returns the area for the cells.

    If labels would overlap, only every n-th is written.
    """
    muted = painter.theme.muted
    left = 0.0
    if rows:
        left = min(_longest(painter, rows, box.height), box.width * 0.3) + 5
    bottom, upright = 0.0, False
    if columns:
        longest = _longest(painter, columns, box.width)
        upright = longest + 3 > (box.width - left) / shape[1] and longest > 1.5 * _LINE
        bottom = (min(longest, box.height * 0.3) if upright else _LINE) + 5
    area = box.inset(left=left, bottom=bottom)
    size = _type_size(area.height / shape[0])
    row_labels = tuple(label for _, label in _spaced(rows or (), area.height))
    for index, label in _spaced(rows or (), area.height):
        y = area.top + (index + 0.5) * area.height / shape[0]
        painter.text(
            area.left - 4,
            y,
            painter.shorten(label, left - 4, size, among=row_labels),
            muted,
            size,
            align="right",
        )
    room = area.width if upright else area.width / 2
    size = _type_size(area.width / shape[1])
    column_labels = tuple(label for _, label in _spaced(columns or (), room))
    for index, label in _spaced(columns or (), room):
        x = area.left + (index + 0.5) * area.width / shape[1]
        if upright:
            text = painter.shorten(label, bottom - 4, size, among=column_labels)
            painter.text(x, area.bottom + 4, text, muted, size, align="right", upright=True)
        else:
            painter.text(x, area.bottom + 10, label, muted, size, align="centre")
    return area


def _type_size(room: float) -> int:
    """Returns a smaller type size than usual if that lets every label fit."""
    return int(room) if _SMALLEST_TYPE <= room < TICK_SIZE else TICK_SIZE


def _spaced(labels: Sequence[str], room: float) -> list[tuple[int, str]]:
    fits = len(labels) * _SMALLEST_TYPE <= room
    stride = 1 if fits else math.ceil(len(labels) * _LINE / room)
    return [(index, labels[index][:200]) for index in range(0, len(labels), stride)]


def _longest(painter: Painter, labels: Sequence[str], room: float) -> float:
    return max(painter.measure(label, TICK_SIZE) for _, label in _spaced(labels, room))

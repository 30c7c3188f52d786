"""A grid of coloured cells, with labels and, where they fit, values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import colormaps

from plotcast.plots.base import Array
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.axes import Floats, Span
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.reduction import extreme_blocks

Labels = Sequence[str] | None

_LINE = theme.TICK_SIZE + 2
_SMALLEST_TYPE = 7
_REDUCED_CELL = 3  # logical pixels


def colourise(shares: Floats, colour_map: str) -> Pixels:
    finite = np.isfinite(shares)
    pixels: Pixels = colormaps[colour_map](np.where(finite, shares, 0), bytes=True)
    pixels[~finite] = to_bytes(theme.NOT_FINITE)
    return pixels


def visible_cells(values: Array, area: Box) -> Floats:
    """Cells that are reduced anyway are made large enough for a lone spike to be seen."""
    height, width = (
        length if length <= room else max(1, int(room / _REDUCED_CELL))
        for length, room in zip(values.shape, (area.height, area.width), strict=True)
    )
    return extreme_blocks(values, height, width)


def draw_heatmap(
    painter: Painter,
    box: Box,
    values: Array,
    span: Span,
    colour_map: str,
    labels: tuple[Labels, Labels],
    cell_text: Callable[[int, int], str],
) -> None:
    rows, columns = values.shape
    area = _draw_labels(painter, box, values.shape, *labels)
    pixels = colourise(span.share(visible_cells(values, area)), colour_map)
    painter.picture(area, pixels)
    if area.height / rows < _LINE + 2 or area.width / columns < 20:
        return
    texts = [cell_text(row, column) for row in range(rows) for column in range(columns)]
    if max(painter.measure(text, theme.TICK_SIZE) for text in texts) + 2 > area.width / columns:
        return
    dark = (pixels[..., :3] @ np.array([0.3, 0.59, 0.11]) < 140).ravel()
    for text, cell, on_dark in zip(texts, area.cells(columns, rows, 0), dark, strict=True):
        colour = theme.CARD if on_dark else theme.INK
        painter.text(*cell.middle, text, colour, theme.TICK_SIZE, align="centre")


def _draw_labels(
    painter: Painter, box: Box, shape: tuple[int, ...], rows: Labels, columns: Labels
) -> Box:
    """Labels that would overlap are skipped evenly. Returns the area for the cells."""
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
    for index, label in _spaced(rows or (), area.height):
        y = area.top + (index + 0.5) * area.height / shape[0]
        text = painter.shorten(label, left - 4, size)
        painter.text(area.left - 4, y, text, theme.MUTED, size, align="right")
    room = area.width if upright else area.width / 2
    size = _type_size(area.width / shape[1])
    for index, label in _spaced(columns or (), room):
        x = area.left + (index + 0.5) * area.width / shape[1]
        if upright:
            text = painter.shorten(label, bottom - 4, size)
            painter.text(x, area.bottom + 4, text, theme.MUTED, size, align="right", upright=True)
        else:
            painter.text(x, area.bottom + 10, label, theme.MUTED, size, align="centre")
    return area


def _type_size(room: float) -> int:
    """Smaller type where that fits every label."""
    return int(room) if _SMALLEST_TYPE <= room < theme.TICK_SIZE else theme.TICK_SIZE


def _spaced(labels: Sequence[str], room: float) -> list[tuple[int, str]]:
    fits = len(labels) * _SMALLEST_TYPE <= room
    stride = 1 if fits else math.ceil(len(labels) * _LINE / room)
    return [(index, labels[index][:200]) for index in range(0, len(labels), stride)]


def _longest(painter: Painter, labels: Sequence[str], room: float) -> float:
    return max(painter.measure(label, theme.TICK_SIZE) for _, label in _spaced(labels, room))

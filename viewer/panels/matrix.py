"""Matrices: each worker's newest, on one shared colour scale."""

import numpy as np

from plotcast.plots import Matrix
from plotcast.viewer.drawing import numbers, theme
from plotcast.viewer.drawing.axes import Span
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.heatmap import colourise, draw_heatmap
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.panels.layers import Layer, Remarks, side_by_side


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    arrays = [layer.latest.data for layer in layers]
    if nonfinite := sum(array.size - np.count_nonzero(np.isfinite(array)) for array in arrays):
        remarks.alerts.append(f"{nonfinite:,} not finite")
    bounds = [bound for array in arrays for bound in finite_range(array) or ()]
    low, high = min(bounds, default=0), max(bounds, default=0)
    if low < 0 < high:  # white is zero
        span, colour_map = Span.around(-max(-low, high), max(-low, high)), "RdBu_r"
    else:
        span, colour_map = Span.around(low, high), "viridis"
    remarks.notes.append("×".join(map(str, arrays[0].shape)))
    box = _draw_colour_bar(painter, box, span, colour_map)
    for layer, cell in side_by_side(painter, box, layers, 1.3, remarks):
        _draw_matrix(painter, cell, layer.latest, span, colour_map)


def _draw_matrix(painter: Painter, box: Box, matrix: Matrix, span: Span, colour_map: str) -> None:
    def cell_text(row: int, column: int) -> str:
        return numbers.number(float(matrix.data[row, column]), 3)

    labels = (matrix.rows, matrix.columns)
    draw_heatmap(painter, box, matrix.data, span, colour_map, labels, cell_text)


def _draw_colour_bar(painter: Painter, box: Box, span: Span, colour_map: str) -> Box:
    ticks = span.ticks(int(box.height / 40))
    widest = max((painter.measure(label, theme.TICK_SIZE) for _, label in ticks), default=0)
    bar = Box(box.right - widest - 12, box.top + 4, 8, box.height - 8)
    painter.picture(bar, colourise(np.linspace(1, 0, 128)[:, np.newaxis], colour_map))
    for share, label in ticks:
        y = bar.bottom - share * bar.height
        painter.text(bar.right + 4, y, label, theme.MUTED, theme.TICK_SIZE)
    return box.inset(right=widest + 22)

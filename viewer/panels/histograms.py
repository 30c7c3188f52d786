"""Grids of histograms, merged over each run's workers."""

import functools
from collections.abc import Iterator

from plotcast.plots import Histogram, Histograms
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import fitting_span
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.panels.histogram import Bins, draw_outline, merged, read_bins
from plotcast.viewer.panels.histogram import records as bin_records
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.rows import visible_rows
from plotcast.viewer.panels.scene import LayerGroup, Record, Scene

_SMALLEST_CELL = (52, 38)
_TYPE_SIZE = 9
_UNLIKE = 10  # rows whose ranges differ by this factor cannot share an axis


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    groups = scene.groups(merge=True, alike=lambda own: own.latest.rows or len(own.latest.counts))
    scene.report_odd(sum(int(layer.latest.nonfinite.sum()) for layer in scene.layers))
    for group, cell in side_by_side(painter, box.inset(top=2), scene, 1.5, groups):
        _draw_grid(painter, cell, scene, group)


def records(grid: Histograms) -> Iterator[Record]:
    for row in range(len(grid.counts)):
        label = grid.rows[row] if grid.rows else row
        yield from ((label, *record) for record in bin_records(_row(grid, row)))


def _draw_grid(painter: Painter, box: Box, scene: Scene, group: LayerGroup) -> None:
    grids: list[Histograms] = [layer.latest for layer in group.layers]
    count = len(grids[0].counts)
    most_columns = max(1, int(box.width / _SMALLEST_CELL[0]))
    most_rows = max(1, int(box.height / _SMALLEST_CELL[1]))
    columns, rows = box.best_grid(min(count, most_columns * most_rows), 1.5)
    lines = visible_rows(scene, box, -(-count // columns), rows)
    shown = range(lines.start * columns, min(count, lines.stop * columns))
    if len(shown) < count:
        scene.notes.append(f"rows {shown.start:,}–{shown.stop - 1:,} of {count:,}")
    all_bins = [merged([_row(grid, row) for grid in grids]) for row in shown]
    spans = [Span.around(*bins.edges[[0, -1]].tolist()) for bins in all_bins]
    whole = fitting_span((span[:2] for span in spans), 0, False)
    widths = sorted(span.high / 2 - span.low / 2 for span in spans)
    is_shared = (
        scene.style.xlim or widths[len(widths) // 2] > (whole.high / 2 - whole.low / 2) / _UNLIKE
    )
    if is_shared:
        spans = [whole.limited(scene.style.xlim)] * len(spans)
    is_noted = bool(is_shared) and len(group.layers) == len(scene.layers)
    if is_noted:
        scene.notes.append(_range_text(spans[0]))
    cells = box.cells(columns, rows, 6)
    labels = tuple(grids[0].rows[row] if grids[0].rows else str(row) for row in shown)
    for row, bins, span, cell in zip(shown, all_bins, spans, cells, strict=False):
        label = painter.shorten(labels[row - shown.start], cell.width, _TYPE_SIZE, among=labels)
        is_broken = any(grid.nonfinite[row] for grid in grids)
        _draw_cell(painter, cell, scene, group, bins, span, label, is_broken, not is_noted)


def _draw_cell(
    painter: Painter,
    cell: Box,
    scene: Scene,
    group: LayerGroup,
    bins: Bins,
    span: Span,
    label: str,
    is_broken: bool,
    shows_range: bool,
) -> None:
    theme = painter.theme
    area = cell.inset(top=12, bottom=12 if shows_range else 0)
    painter.text(
        cell.left, cell.top + 5, label, theme.alert if is_broken else theme.muted, _TYPE_SIZE
    )
    if shows_range and painter.measure(text := _range_text(span), _TYPE_SIZE) <= cell.width + 4:
        painter.text(cell.left, cell.bottom - 5, text, theme.muted, _TYPE_SIZE)
    painter.line([area.left, area.right], [area.bottom] * 2, theme.border, 1, crisp=True)
    axes = Axes(area, span, Span(0, max(1, float(bins.counts.max()))))
    if bins.counts.any():
        draw_outline(painter, axes, bins, group.look.colour, 0.45)
    scene.probes.append((cell, functools.partial(read_bins, axes, [(group.look, bins)], label)))


def _row(grid: Histograms, row: int) -> Histogram:
    return Histogram(step=grid.step, time=grid.time, counts=grid.counts[row], edges=grid.edges[row])


def _range_text(span: Span) -> str:
    return f"{numbers.number(span.low, 2)} to {numbers.number(span.high, 2)}"

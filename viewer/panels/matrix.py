"""Matrices: each worker's newest, on one shared colour scale."""

import functools
from collections.abc import Iterator

from plotcast.plots import Matrix
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading, draw_colour_bar, shows_classes
from plotcast.viewer.drawing.heatmap import cell_at, cell_axes, crop, draw_cells, draw_labels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import count_nonfinite, finite_range
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Reading, Record, Scene


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    arrays = [layer.latest.data for layer in scene.layers]
    scene.report_odd(sum(map(count_nonfinite, arrays)))
    ends = [end for array in arrays for end in finite_range(array) or ()]
    logged = (layer.latest.cmap for layer in scene.layers)
    colours = scene.colours(next(filter(None, logged), None))
    shading = Shading.fitting(min(ends, default=0), max(ends, default=0), colours)
    if all(shows_classes(colours, array) for array in arrays):
        shading = shading._replace(is_of_classes=True)
    box = draw_colour_bar(painter, box, shading)
    for group, cell in side_by_side(painter, box, scene, 1.3, facts=_facts):
        _draw_matrix(painter, cell, scene, group.layers[0].latest, shading)


def _facts(group: LayerGroup) -> list[str]:
    return ["×".join(map(str, group.layers[0].latest.data.shape))]


def records(plot: Matrix) -> Iterator[Record]:
    for row, values in zip(plot.rows or range(len(plot.data)), plot.data, strict=True):
        cells = zip(plot.columns or range(len(values)), values.tolist(), strict=True)
        yield from ((row, column, value) for column, value in cells)


def _draw_matrix(
    painter: Painter, box: Box, scene: Scene, matrix: Matrix, shading: Shading
) -> None:
    rows, columns = map(crop, matrix.data.shape, (scene.style.ylim, scene.style.xlim))
    values = matrix.data[rows, columns]
    is_zoomed = values.shape != matrix.data.shape
    labels = [
        given[part] if given else [*map(str, range(part.start, part.stop))] if is_zoomed else None
        for given, part in ((matrix.rows, rows), (matrix.columns, columns))
    ]
    area = draw_labels(painter, box, values.shape, *labels)
    draw_cells(
        painter, area, values, shading, lambda r, c: [numbers.number(float(values[r, c]), 3)]
    )
    axes = cell_axes(area, rows, columns)
    scene.offer(axes, functools.partial(_read, axes, matrix))


def _read(axes: Axes, matrix: Matrix, x: float, y: float) -> Reading:
    row, column = cell_at(axes, x, y)
    row_name = matrix.rows[row] if matrix.rows else f"row {row}"
    column_name = matrix.columns[column] if matrix.columns else f"column {column}"
    value = numbers.number(float(matrix.data[row, column]), 6)
    return Reading(f"{row_name}, {column_name}", [LabelledText(None, value)])

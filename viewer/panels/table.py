"""Tables: the rows of all workers, one after the other."""

from plotcast.plots.table import Cell as Value
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.rows import Cell, Row, badge, distinct, draw_table
from plotcast.viewer.panels.scene import Group, Scene


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    groups: dict[tuple[str, ...], Group] = {}
    for layer in scene.layers:
        groups.setdefault(layer.latest.columns, Group(layer.look, [])).layers.append(layer)
    if len(groups) == 1:
        _draw_group(painter, box, scene, *groups.values())
    else:
        for group, cell in side_by_side(painter, box, scene, 3, list(groups.values())):
            _draw_group(painter, cell, scene, group)


def _draw_group(painter: Painter, box: Box, scene: Scene, group: Group) -> None:
    layers = distinct(scene, group.layers, lambda plot: plot.packed.data)
    several = len(layers) > 1
    rows = [(layer.look, row) for layer in layers for row in layer.latest.rows]

    def row_at(number: int) -> Row:
        look, values = rows[number]
        cells = [_cell(value) for value in values]
        return Row([badge(look), *cells] if several else cells)

    columns = list(layers[0].latest.columns)
    draw_table(painter, box, scene, ["", *columns] if several else columns, len(rows), row_at)


def _cell(value: Value) -> Cell:
    if isinstance(value, float):
        return Cell(numbers.number(value, 5), is_number=True)
    if type(value) is int:
        return Cell(str(value).replace("-", "−"), is_number=True)  # ids and years take no commas
    return Cell("" if value is None else str(value))

"""Tables, with rows as tall as their images and their text need."""

import math

from plotcast.plots.table import Cell as Value
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.rows import LINE_HEIGHT, Cell, Row, badge, draw_table
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.panels.table_rows import CellImage, JoinedRow, joined

_SAMPLED_ROWS = 20
_CHARACTER_WIDTH, _LONG_TEXT = 6.5, 24
_IMAGE_LINES, _MOST_LINES = 4, 12


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    columns, rows, has_several = joined(scene)

    def row_at(number: int) -> Row:
        cells = [_cell(value, scene) for value in rows[number].values]
        return Row([badge(rows[number].look), *cells] if has_several else cells)

    header = ["", *columns] if has_several else columns
    wanted = max((_lines(row, box.width) for row in rows[:_SAMPLED_ROWS]), default=1)
    room = int(box.height / LINE_HEIGHT / min(4, len(rows) + 1))
    draw_table(painter, box, scene, header, len(rows), row_at, lines=max(1, min(wanted, room)))


def _lines(row: JoinedRow, width: float) -> int:
    """A guess, since measuring is slow."""
    long = [len(each) for each in row.values if isinstance(each, str) and len(each) > _LONG_TEXT]
    room = max(width / 3, width - 60 * (len(row.values) - len(long))) / max(1, len(long))
    lines = min(_MOST_LINES, math.ceil(max(long, default=1) * _CHARACTER_WIDTH / room))
    has_image = any(isinstance(each, CellImage) for each in row.values)
    return max(lines, _IMAGE_LINES if has_image else 1)


def _cell(value: Value | CellImage, scene: Scene) -> Cell:
    if isinstance(value, CellImage):
        return Cell(value.text, image=value.values(scene))
    if isinstance(value, float):
        return Cell(numbers.number(value, 5), is_number=True)
    if type(value) is int:
        return Cell(str(value).replace("-", "−"), is_number=True)  # ids and years take no commas
    return Cell("" if value is None else str(value))

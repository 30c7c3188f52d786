"""Series of one point, such as a final score, as numbers."""

import math

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.rows import Cell, Row, badge, draw_table
from plotcast.viewer.panels.scalar_reading import Number, single_numbers
from plotcast.viewer.panels.scene import Entry, Reading, Scene

_SMALLEST_CELL = (110, 64)
_MOST_CELLS = 9
_TYPE_SIZES = (44, 32, 24, 18, 13)
_DIGITS = 6


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    found = single_numbers(scene.lines)
    texts = [numbers.number(each.value, _DIGITS) for each in found]
    width = max(_SMALLEST_CELL[0], *(painter.measure(e.detail, TICK_SIZE) for e in found[:9]))
    cells = box.cells(*box.best_grid(min(len(found), _MOST_CELLS), width / _SMALLEST_CELL[1]), 6)
    is_cramped = cells[0].width < width or cells[0].height < _SMALLEST_CELL[1]
    if len(found) > (1 if is_cramped else _MOST_CELLS):
        _draw_rows(painter, box, scene, found)
        return
    sizes = (size for size in _TYPE_SIZES if size + 50 <= cells[0].height)
    fitting = (s for s in sizes if max(painter.measure(t, s) for t in texts) <= cells[0].width - 16)
    size, labels = next(fitting, _TYPE_SIZES[-1]), tuple(each.look.label for each in found)
    for number, text, cell in zip(found, texts, cells, strict=False):
        x, y = cell.middle
        if number.look.label:
            look = shortened(painter, number.look, cell.width - 10, labels)
            draw_badge(painter, x - badge_width(painter, look.label) / 2, y - size / 2 - 14, look)
        painter.text(x, y, text, _colour(painter, number), size, align="centre")
        detail = painter.shorten(number.detail, cell.width, TICK_SIZE)
        painter.text(x, y + size / 2 + 13, detail, painter.theme.muted, TICK_SIZE, align="centre")
    exact = Reading("value", [Entry(e.look, f"{e.value!r}  {e.detail}".strip()) for e in found])
    scene.probes.append((box, lambda _x, _y: exact))


def _draw_rows(painter: Painter, box: Box, scene: Scene, found: list[Number]) -> None:
    columns = 3 if any(each.detail for each in found) else 2

    def row_at(place: int) -> Row:
        number = found[place]
        value = Cell(numbers.number(number.value, _DIGITS), True, _colour(painter, number))
        detail = Cell(number.detail, colour=painter.theme.muted)
        return Row([badge(number.look), value, detail][:columns])

    draw_table(painter, box, scene, [""] * columns, len(found), row_at)


def _colour(painter: Painter, number: Number) -> Colour | None:
    return None if math.isfinite(number.value) else painter.theme.alert

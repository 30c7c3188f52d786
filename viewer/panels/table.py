"""Tables."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from plotcast.plots import Table
from plotcast.plots.base import Array
from plotcast.plots.table import Cell
from plotcast.plots.table import Cell as Value
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.rows import LINE_HEIGHT, Cell, Row, badge, distinct, draw_table
from plotcast.viewer.panels.scene import Look, Scene

_MOST_CELLS = 5_000_000  # a browser's tab has only so much memory
_SAMPLED_ROWS = 20
_CHARACTER_WIDTH, _LONG_TEXT = 6.5, 24
_IMAGE_LINES, _MOST_LINES = 4, 12


class CellImage(NamedTuple):
    table: str
    """Its id among the scene's media."""
    number: int
    text: str

    def values(self, scene: Scene) -> Array:
        return Table.image(scene.media[self.table], self.number)


class JoinedRow(NamedTuple):
    look: Look
    values: list[Cell | CellImage]


class Joined(NamedTuple):
    columns: list[str]
    rows: list[JoinedRow]
    has_several: bool
    """Whether its rows need their labels."""


def joined(scene: Scene) -> Joined:
    """Columns are matched by name. Rows of different tables that begin alike come together."""
    has_steps = bool(scene.style.history)
    layers = scene.layers if has_steps else distinct(scene, scene.layers, _content)
    tables = [(e, table) for e in layers for table in (e.history if has_steps else [e.latest])]
    named = [_numbered(table.columns) for _, table in tables]
    columns = list(dict.fromkeys(column for each in named for column in each))
    alike: dict[object, list[JoinedRow]] = {}
    count, most = 0, _MOST_CELLS // len(columns)
    for (layer, table), own in zip(tables, named, strict=True):
        logged: list[list[Cell | CellImage]] = list(map(list, table.text_rows))
        if table.places is not None:
            scene.media[table_id := layer.id_of(table, table.pixels)] = table
            for number, (row, column) in enumerate(table.places[:, :2].tolist()):
                logged[row][column] = CellImage(table_id, number, str(logged[row][column]))
        places, seen = [own.get(column) for column in columns], Counter[object]()
        step: list[Cell | CellImage] = [table.step] if has_steps else []
        for row in logged[: max(0, most - count)]:
            first = row[0].text if isinstance(row[0], CellImage) else row[0]
            seen[first] += 1
            values = step + [None if place is None else row[place] for place in places]
            key = (first, seen[first]) if len(tables) > 1 else None
            alike.setdefault(key, []).append(JoinedRow(layer.look, values))
        count += len(logged)
    if count > most:
        scene.alerts.append(f"{most:,} of {count:,} rows; the CSV has all")
    names = [*(["step"] if has_steps else []), *(name for name, _ in columns)]
    return Joined(names, [row for rows in alike.values() for row in rows], len(layers) > 1)


def _content(table: Table) -> object:
    return table.columns, table.packed.data, None if table.pixels is None else table.pixels.data


def _numbered(names: Sequence[str]) -> dict[tuple[str, int], int]:
    """The place of each column, by its name and how many before it have that name."""
    seen: Counter[str] = Counter()
    places = {}
    for place, name in enumerate(names):
        places[name, seen[name]] = place
        seen[name] += 1
    return places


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

"""Tables. Those of a panel's runs, workers and steps are joined, so that rows can be compared."""

import math
import sys
from collections import Counter
from collections.abc import Sequence

from plotcast.plots import Table
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.pictures import plain_pixels
from plotcast.viewer.panels.picture_grid import to_picture
from plotcast.viewer.panels.scene import Layer, Look, MediaFile, Record, Scene
from plotcast.viewer.panels.sheet import (
    AnyCell,
    Cell,
    CellImage,
    Sheet,
    SheetRow,
    badges,
    distinct_layers,
    numbered,
    value_of,
)

_MOST_CELLS = 5_000_000  # a browser's tab has only so much memory


def sheet(scene: Scene) -> Sheet:
    """Matches columns by name, and puts together the rows of different tables that begin alike."""
    has_steps = bool(scene.style.history)
    layers = scene.layers if has_steps else distinct_layers(scene, _content)
    tables = [(layer, table) for layer in layers for table in _shown_tables(layer, scene)]
    headings = [numbered(table.columns) for _, table in tables]
    columns = list(dict.fromkeys(column for own in headings for column in own))
    alike: dict[object, list[tuple[Look, list[AnyCell], Record]]] = {}
    count, most = 0, sys.maxsize if scene.is_whole else _MOST_CELLS // len(columns)
    for (layer, table), own in zip(tables, headings, strict=True):
        logged, origin = _with_images(table, layer, scene), layer.origin_of(table)
        places, seen = [own.get(column) for column in columns], Counter[object]()
        step: list[AnyCell] = [table.step] if has_steps else []
        for row in logged[: max(0, most - count)]:
            first = row[0].text if isinstance(row[0], Cell) else row[0]
            seen[first] += 1
            values = step + [None if place is None else row[place] for place in places]
            key = (first, seen[first]) if len(tables) > 1 else None
            alike.setdefault(key, []).append((layer.look, values, origin))
        count += len(logged)
    if count > most:
        scene.alerts.append(f"{most:,} of {count:,} rows; the CSV has all")
    rows = [row for group in alike.values() for row in group]
    labels = badges(layer.look for layer in layers) if len(layers) > 1 else {}

    def row_at(place: int) -> SheetRow:
        look, values, _ = rows[place]
        cells = [value if type(value) is str else _cell(value) for value in values]
        return [labels[look], *cells] if labels else cells

    def record_at(place: int) -> Record:
        _, values, origin = rows[place]
        return *origin, *map(value_of, values[has_steps:])

    names = [name for name, _ in columns]
    return Sheet(
        [*([""] if labels else []), *(["step"] if has_steps else []), *names],
        # The types count too, since 1 and True are equal but are shown differently.
        [(look, values, hash(tuple(map(type, values)))) for look, values, _ in rows],
        row_at,
        wraps=True,
        record_columns=(*Layer.ORIGIN_COLUMNS, *names),
        record_at=record_at,
    )


def serve(table: Table, part: str) -> MediaFile:
    """Returns the image of a cell. `part` is its number."""
    if not part.isdecimal():
        raise LookupError(part)
    suffix, picture = to_picture(plain_pixels(table.image(int(part))))
    return suffix, iter([picture])


def _shown_tables(layer: Layer, scene: Scene) -> Sequence[Table]:
    return layer.history if scene.style.history else [layer.latest]


def _with_images(table: Table, layer: Layer, scene: Scene) -> list[list[AnyCell]]:
    rows: list[list[AnyCell]] = list(map(list, table.text_rows))
    if table.places is not None and table.pixels is not None:
        scene.media[media_id := layer.id_of(table, table.pixels)] = table
        for number, (row, column) in enumerate(table.places[:, :2].tolist()):
            image = CellImage(table, media_id, number)
            rows[row][column] = Cell(str(rows[row][column]), image=image)
    return rows


def _cell(value: AnyCell) -> AnyCell:
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return Cell(numbers.number(value), value)
    return value


def _content(table: Table) -> object:
    return table.columns, table.packed.data, None if table.pixels is None else table.pixels.data

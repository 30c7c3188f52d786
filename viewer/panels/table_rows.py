"""The tables of a panel's runs, workers and steps as one, so that their rows can be compared."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from plotcast.plots import Table
from plotcast.plots.base import Array
from plotcast.plots.table import Cell
from plotcast.viewer.panels.rows import distinct
from plotcast.viewer.panels.scene import Look, Scene

_MOST_CELLS = 5_000_000  # a browser's tab has only so much memory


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

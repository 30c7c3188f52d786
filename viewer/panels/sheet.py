"""The one model of a panel that is rows of text, such as a table, a log or the workers.

A kind of plot says what its rows are by making a `Sheet`. The fronts only lay it out: as pixels
(rows.py and text.py), in the page (web/updates.py), in the terminal (terminal/cards.py), on the
pages of a document (export/pages.py) and in the report (export/markup.py). So they cannot disagree
about a column, an order or a word.

A cell never holds markup. Each front must show its text as text, by the escaping that it needs.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from plotcast.plots import Table
from plotcast.plots.base import Array
from plotcast.store.runs import natural_order
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.theme import Colour
from plotcast.viewer.drawing.wrapping import wrapped
from plotcast.viewer.panels import markdown
from plotcast.viewer.panels.legend import briefest
from plotcast.viewer.panels.scene import Layer, Look, Record, RowChoice, Scene

_LONGEST_PHRASE = 30  # characters, beside a title


class CellImage(NamedTuple):
    table: Table
    media_id: str
    """The table's id in `Scene.media`, by which a page fetches the image."""
    number: int

    @property
    def values(self) -> Array:
        return self.table.image(self.number)


class Cell(msgspec.Struct, frozen=True):
    """A cell that is more than a plain text or number."""

    text: str
    number: float | None = None
    """The exact number behind the text. The cell is sorted by it, and aligned as a number."""
    brief: str | None = None
    """A shorter text, for a front that is short of room."""
    is_rounded: bool = False
    """Whether the text is `number` rounded, so that such a front may round it further."""
    colour: Colour | None = None
    is_badge: bool = False
    """Whether the text is the label of a run or worker, which is shown on its colour."""
    tints_row: bool = False
    """Whether the cell tells of trouble, so that its whole row should stand out."""
    time: float | None = None
    """A time that follows the text. It is kept apart since a page shows it in the reader's zone."""
    image: CellImage | None = None
    is_markdown: bool = False


# A table may have millions of cells, so those that need no more stay the values that were logged.
AnyCell = Cell | str | float | None
SheetRow = Sequence[AnyCell]


class Sheet(NamedTuple):
    """Columns and rows. A row is made only when it is asked for, since most are out of sight."""

    columns: Sequence[str]
    """The headings. That of a column of badges is empty."""
    keys: Sequence[object]
    """A key for each row. Equal keys mean equal rows, so a page is sent only those that are new."""
    row_at: Callable[[int], SheetRow]
    is_log: bool = False
    """Whether the rows are entries, oldest first, each with a long text in its last cell."""
    wraps: bool = False
    """Whether its cells may have long texts or images, for which a picture makes rows taller."""
    longest_name: str = ""
    """Set if each row begins with a name, which a narrow picture then puts on a line of its own."""
    spare_columns: int = 0
    """So many of the last columns are left out of a picture that is too narrow for them."""
    record_columns: Sequence[str] = ()
    record_at: Callable[[int], Record] = lambda _: ()
    """Gives a row as the CSV has it, under `record_columns`: exact, and with its origin."""

    def rows(self) -> Iterator[SheetRow]:
        """Yields the rows in the order in which they are shown. A log has the newest first."""
        places = range(len(self.keys))
        return map(self.row_at, reversed(places) if self.is_log else places)


def chosen_places(sheet: Sheet, choice: RowChoice) -> Sequence[int]:
    """Returns the places of the rows that pass the search, in order, as static/sheet.js does."""
    places: Sequence[int] = range(len(sheet.keys))
    if words := choice.search.split():
        holds = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE).search
        places = [n for n in places if any(map(holds, map(text_of, sheet.row_at(n))))]
    columns = numbered(sheet.columns)
    if choice.column is None or (column := columns.get((choice.column, choice.repeat))) is None:
        return places
    figures, texts, empty = dict[int, float](), dict[int, str](), []
    for place in places:
        value = value_of(sheet.row_at(place)[column])
        if value is None or value == "":
            empty.append(place)
        elif isinstance(value, str):
            texts[place] = natural_order(value.lower())
        else:
            figures[place] = value
    return [
        *sorted(figures, key=figures.__getitem__, reverse=choice.descends),
        *sorted(texts, key=texts.__getitem__, reverse=choice.descends),
        *empty,
    ]


def as_chosen(sheet: Sheet, scene: Scene) -> Sheet:
    """Returns the sheet as the user has searched and sorted it, and counts the rows left."""
    places = chosen_places(sheet, scene.rows)
    if search := " ".join(scene.rows.search.split()):
        phrase = search if len(search) <= _LONGEST_PHRASE else search[:_LONGEST_PHRASE] + "…"
        scene.counts.append(f"{len(places):,} of {len(sheet.keys):,} have “{phrase}”")
    return sheet._replace(keys=places, row_at=lambda place: sheet.row_at(places[place]))


def records_of(make_sheet: Callable[[Scene], Sheet]) -> Callable[[Scene], Iterator[Record]]:
    """Makes the CSV of a kind that has a sheet: the rows that are shown, in their order."""

    def records(scene: Scene) -> Iterator[Record]:
        if scene.is_empty:
            yield Layer.ORIGIN_COLUMNS
            return
        sheet = make_sheet(msgspec.structs.replace(scene, is_whole=True))
        yield sheet.record_columns
        yield from map(sheet.record_at, chosen_places(sheet, scene.rows))

    return records


def numbered(names: Sequence[str]) -> dict[tuple[str, int], int]:
    """Returns each name's place, by the name and by how many before it are the same."""
    seen: Counter[str] = Counter()
    places = {}
    for place, name in enumerate(names):
        places[name, seen[name]] = place
        seen[name] += 1
    return places


def badges(looks: Iterable[Look]) -> dict[Look, Cell]:
    """Returns a cell for each look. Its brief text is the least that tells it from the others."""
    looks = list(looks)
    briefs = briefest(look.label for look in looks)
    return {
        look: Cell(look.label, brief=briefs[look.label], colour=look.colour, is_badge=True)
        for look in looks
    }


def distinct_layers(scene: Scene, content: Callable[[Any], object]) -> list[Layer]:
    """Returns only the first layer if all logged the same, as workers do with their weights."""
    layers = scene.layers
    first = content(layers[0].latest)
    others = layers[1:]
    if scene.is_whole or not others or any(content(layer.latest) != first for layer in others):
        return layers
    runs = len({layer.run_id for layer in layers})
    scene.counts.append(f"same for {runs} runs" if runs > 1 else f"same for {len(layers)} workers")
    return layers[:1]


def text_of(cell: AnyCell) -> str:
    """Returns the cell's whole text, with its time in this host's zone."""
    if not isinstance(cell, Cell):
        return "" if cell is None else str(cell)
    return cell.text if cell.time is None else f"{cell.text} {numbers.clock(cell.time)}".strip()


def lines_of(cell: AnyCell, width: int) -> list[str]:
    """Returns the cell's text in lines of at most `width` characters."""
    if isinstance(cell, Cell) and cell.is_markdown:
        return [line.text for line in markdown.to_lines(cell.text, width)] or [""]
    return wrapped(text_of(cell), width)


def value_of(cell: AnyCell) -> str | float | None:
    """Returns the cell as a CSV holds it: its exact number if it has one, or else its text."""
    if not isinstance(cell, Cell):
        return cell
    if cell.number is None:
        return text_of(cell)
    return None if math.isnan(cell.number) else cell.number


def colour_of(cell: AnyCell) -> Colour | None:
    return cell.colour if isinstance(cell, Cell) else None


def image_of(cell: AnyCell) -> Array | None:
    return cell.image.values if isinstance(cell, Cell) and cell.image else None


def is_numeric(cell: AnyCell) -> bool:
    return cell.number is not None if isinstance(cell, Cell) else isinstance(cell, int | float)

"""Rows of styled characters. Nothing here reads markup, and `span` defuses escape codes."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style

from plotcast.support.notices import printable
from plotcast.viewer.drawing.shortening import Places, cut, places_among
from plotcast.viewer.drawing.theme import DARK, Colour, css
from plotcast.viewer.panels.legend import shorter_forms

Row = list[Segment]

PLAIN = Style()
BOLD, DIM, CHOSEN = Style(bold=True), Style(dim=True), Style(reverse=True, bold=True)
GOOD, CAUTION, ALERT = Style(color="green"), Style(color="yellow"), Style(color="red", bold=True)
GAP = 2
THEME = DARK  # most terminals are
_LONGEST_NAME = 400


class Size(NamedTuple):
    width: int
    height: int


class StyledCell(NamedTuple):
    """One cell of a table, with the text and the style that the terminal gives it."""

    text: str
    style: Style = PLAIN
    is_number: bool = False


@functools.lru_cache(maxsize=1024)
def coloured(colour: Colour) -> Style:
    return Style(color=css(colour))


def span(text: str, style: Style = PLAIN) -> Segment:
    return Segment(printable(text), style)


def width_of(row: Iterable[Segment]) -> int:
    return sum(segment.cell_length for segment in row)


def shortened(text: str, width: int, places: Places = ()) -> str:
    """Fits the text into `width` by cutting out its middle. The words at `places` stay."""
    shown, keep = printable(text), min(len(text), width)
    while cell_len(shown) > width and keep > 0:
        shown, keep = (
            printable(cut(text, keep, places if len(text) < _LONGEST_NAME else ())),
            keep - 1,
        )
    return shown if cell_len(shown) <= width else "…"[: max(0, width)]


def short_label(label: str, width: int, among: tuple[str, ...]) -> str:
    """Fits a label into `width`, and keeps what tells it from the labels it is `among`."""
    for forms in shorter_forms(among):
        if cell_len(forms[label]) <= width:
            break
    return shortened(forms[label], width, places_among(forms[label], tuple(forms.values())))


def fitted(row: Row, width: int) -> Row:
    """Pads or cuts the row to exactly that width. A cut is marked with an ellipsis."""
    if width_of(row) > width > 0:
        return [*Segment.adjust_line_length(row, width - 1, PLAIN), span("…", DIM)]
    return Segment.adjust_line_length(row, max(0, width), PLAIN)


def boxed(rows: Sequence[Row], size: Size) -> list[Row]:
    padded = itertools.chain(rows, itertools.repeat([]))
    return [fitted(row, size.width) for row in itertools.islice(padded, max(0, size.height))]


def apart(left: Row, right: Row, width: int, filler: str = " ") -> Row:
    """Returns a row with one part at each end. If both do not fit, the left one is cut."""
    room = width - width_of(right)
    if width_of(left) > room:
        return fitted([*fitted(left, room), *right], width)
    return [*left, span(filler * (room - width_of(left)), DIM), *right]


def wrapped(text: str, width: int, style: Style = PLAIN) -> list[Row]:
    """Breaks the text into rows. Every character stays, so code keeps its indents."""
    lines = map(printable, text.expandtabs(4).split("\n"))
    return [[Segment(part, style)] for line in lines for part in chop_cells(line, width) or [""]]


def centred(text: str, size: Size, style: Style = DIM) -> list[Row]:
    rows = wrapped(text, max(1, size.width), style)
    indented = [[span(" " * ((size.width - width_of(row)) // 2)), *row] for row in rows]
    return [*[[]] * ((size.height - len(rows)) // 2), *indented]


def column_widths(table: Sequence[Sequence[StyledCell]], widest: int) -> list[int]:
    columns = zip(*table, strict=True)
    return [
        min(widest, max(cell_len(printable(cell.text)) for cell in column)) for column in columns
    ]


def table_row(cells: Sequence[StyledCell], widths: Sequence[int], style: Style = PLAIN) -> Row:
    row = []
    for cell, width in zip(cells, widths, strict=True):
        text = shortened(cell.text, width)
        padding = " " * (width - cell_len(text))
        text = padding + text if cell.is_number else text + padding
        row += [Segment(text, cell.style + style), Segment(" " * GAP, style)]
    return row[:-1]


def shifted(row: Row, columns: int) -> Row:
    """Returns the row without its first `columns` columns."""
    if columns >= (width := width_of(row)):
        return []
    return list(Segment.divide(row, [columns, width]))[-1] if columns else row

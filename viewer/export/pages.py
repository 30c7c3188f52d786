"""Lays out a Sheet on pages that are as many and as large as its whole text needs."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from plotcast.plots.base import Array
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing import lettering
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TEXT_SIZE, Colour, faded
from plotcast.viewer.drawing.vector import Draw
from plotcast.viewer.panels.picture_grid import draw_thumbnail
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.panels.sheet import (
    AnyCell,
    Sheet,
    as_chosen,
    colour_of,
    image_of,
    is_numeric,
    lines_of,
    text_of,
)
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

Size = tuple[float, float]

DEFAULT_SIZE = (720, 450)
_LINE_HEIGHT = 16
_MARGINS = (32, 70)  # of the card, with its title and a failed check
_GAP, _WIDEST_COLUMN, _WIDEST_LINE = 2, 60, 1200  # characters
_MOST_CELLS = 50_000
_IMAGE_COLUMNS, _IMAGE_LINES = 12, 4


class Page(NamedTuple):
    size: Size
    draw: Draw


class _Piece(NamedTuple):
    """A text or an image within a line."""

    column: int
    """Where it starts, in characters from the left."""
    text: str
    colour: Colour | None = None
    image: Array | None = None


class _Line(NamedTuple):
    row: int
    pieces: Sequence[_Piece]


def pages_of(
    panels: Panels, key: PanelKey, size: Size | None, per_page: int, most_pages: int
) -> Iterator[Page]:
    """Yields the pages of one panel, which for a kind without a sheet is just its card.

    A page grows with its rows, up to `per_page` lines, and says which rows it has.
    """
    size = size or DEFAULT_SIZE
    make_sheet = key.entry.sheet
    if make_sheet is None or (scene := panels.scene(key, panels.theme)).is_empty:
        yield Page(size, functools.partial(draw_card, panels, key=key))
        return
    sheet = as_chosen(make_sheet(scene), scene)
    room, most = int((size[0] - _MARGINS[0]) / _character_width()), per_page * most_pages
    header, lines = _entries(sheet, room, most) if sheet.is_log else _table(sheet, scene, most)
    is_cut = len(lines) > most or len(sheet.keys) > (lines[-1].row + 1 if lines else 0)
    lines = lines[:most]
    for first in range(0, max(1, len(lines)), per_page):
        own = lines[first : first + per_page]
        pieces = (piece for line in (*header, *own) for piece in line.pieces)
        characters = max((piece.column + cell_len(piece.text) for piece in pieces), default=0)
        needed = (characters * _character_width(), (len(header) + len(own)) * _LINE_HEIGHT)
        width, height = (max(s, n + m) for s, n, m in zip(size, needed, _MARGINS, strict=True))
        said = Scene([], scene.style, notes=list(scene.notes), alerts=list(scene.alerts))
        said.counts += scene.counts
        if is_cut or len(own) < len(lines):
            said.counts.append(
                f"rows {own[0].row + 1:,}–{own[-1].row + 1:,} of {len(sheet.keys):,}"
            )
        if is_cut:
            said.alerts.append("too long to save whole; the CSV has all")
        body = functools.partial(_draw, [*header, *own], said)
        yield Page((width, height), functools.partial(draw_card, panels, key=key, body=body))


def _entries(sheet: Sheet, room: int, most: int) -> tuple[list[_Line], list[_Line]]:
    lines: list[_Line] = []
    for number, (*about, text) in enumerate(sheet.rows()):
        heading = "  ·  ".join(filter(None, map(text_of, about)))
        lines.append(_Line(number, [_Piece(0, heading, colour_of(about[0]))]))
        start = text[: room * (most + 1)] if isinstance(text, str) else text
        wrapped = lines_of(start, room)
        lines += [_Line(number, [_Piece(0, part)]) for part in wrapped]
        if len(lines) > most:
            break
    return [], lines


def _table(sheet: Sheet, scene: Scene, most: int) -> tuple[list[_Line], list[_Line]]:
    count = min(len(sheet.keys), most, max(1, _MOST_CELLS // len(sheet.columns)))
    rows = [sheet.columns, *map(sheet.row_at, range(count))]
    texts = [list(map(_lines_in_table, row)) for row in rows]
    starts = [0]
    for column in zip(*texts, strict=True):
        starts.append(starts[-1] + max(cell_len(text) for cell in column for text in cell) + _GAP)
    shown = sum(end <= _WIDEST_LINE for end in starts[1:])
    if shown < len(sheet.columns):
        scene.alerts.append(f"{shown:,} of {len(sheet.columns):,} columns; the CSV has all")
    at_right = [any(map(is_numeric, column)) for column in zip(*rows, strict=True)]
    lines = []
    for number, (row, cells) in enumerate(zip(rows, texts, strict=True), -1):
        for depth in range(max(map(len, cells[:shown]))):
            pieces = []
            for n in (n for n in range(shown) if depth < len(cells[n])):
                text = cells[n][depth]
                start = starts[n + 1] - _GAP - cell_len(text) if at_right[n] else starts[n]
                image = None if depth else image_of(row[n])
                pieces.append(_Piece(start, text, colour_of(row[n]), image))
            lines.append(_Line(number, pieces))
    return [line for line in lines if line.row < 0], [line for line in lines if line.row >= 0]


def _lines_in_table(cell: AnyCell) -> list[str]:
    if image_of(cell) is not None:
        return [" " * _IMAGE_COLUMNS] * _IMAGE_LINES
    return lines_of(cell, _WIDEST_COLUMN)


@functools.cache
def _character_width() -> float:
    return lettering.width("m" * 100, TEXT_SIZE * 2, "mono") / 200 + 0.1


def _draw(lines: list[_Line], said: Scene, painter: Painter, box: Box, scene: Scene) -> None:
    scene.notes += said.notes
    scene.alerts += said.alerts
    scene.counts += said.counts
    theme = painter.theme
    for number, (row, _) in enumerate(lines):
        top = box.top + 4 + number * _LINE_HEIGHT
        if row % 2 == 0:
            stripe = Box(box.left - 4, top, box.width + 8, _LINE_HEIGHT)
            painter.rectangle(stripe, faded(theme.muted, 0.06))
    for number, (row, pieces) in enumerate(lines):
        top = box.top + 4 + number * _LINE_HEIGHT
        for column, text, colour, image in (piece for piece in pieces if piece.text):
            ink = colour or (theme.muted if row < 0 else theme.ink)
            x = box.left + column * _character_width()
            painter.text(x, top + _LINE_HEIGHT / 2, text, ink, face="mono")
            if image is not None:  # smaller if the page ends within its row
                height = min(_IMAGE_LINES, len(lines) - number) * _LINE_HEIGHT - 2
                place = Box(x, top + 1, _IMAGE_COLUMNS * _character_width(), height)
                draw_thumbnail(painter, place, image)

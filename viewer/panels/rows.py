"""Rows that may be too many for their panel: scrolling, and tables."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plotcast.plots.base import Array
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour, faded
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.picture_grid import draw_thumbnail
from plotcast.viewer.panels.scene import Entry, Layer, Look, Reading, Scene

LINE_HEIGHT, _ROW_HEIGHT = 13, 18
_RAISE = 14
_GAP = 10
_NARROWEST = 28


class Cell(NamedTuple):
    text: str
    is_number: bool = False
    colour: Colour | None = None
    is_badge: bool = False
    image: Array | None = None


class Row(NamedTuple):
    cells: Sequence[Cell]
    tint: Colour | None = None


def badge(look: Look) -> Cell:
    return Cell(look.label, colour=look.colour, is_badge=True)


def distinct(scene: Scene, layers: list[Layer], content: Callable[[Any], object]) -> list[Layer]:
    """Only the first, if all workers logged the same, as they do with settings and weights."""
    first = content(layers[0].latest)
    if len(layers) == 1 or any(content(layer.latest) != first for layer in layers[1:]):
        return layers
    scene.notes.append(f"same for {len(layers)} workers")
    return layers[:1]


def visible_rows(scene: Scene, area: Box, count: int, room: int) -> range:
    """As many as there is room for, from the one that the panel is scrolled to."""
    first = round((scene.style.ylim or (0, 0))[0] or 0)
    first = max(0, min(first, count - room))
    if count > room:
        rows = Span(first, first + room)
        scene.axes.append(Axes(area, Span(0, 1), rows, downward=True, scrolls=True))
    return range(first, min(count, first + room))


def draw_scroll_bar(painter: Painter, area: Box, shown: range, count: int) -> None:
    if len(shown) < count:
        height = max(12, area.height * len(shown) / count)
        top = area.top + (area.height - height) * shown.start / (count - len(shown))
        painter.rounded(Box(area.right + 4, top, 3, height), 1.5, faded(painter.theme.muted, 0.5))


def draw_table(
    painter: Painter,
    box: Box,
    scene: Scene,
    header: Sequence[str],
    count: int,
    row_at: Callable[[int], Row],
    raised: int = 0,
    lines: int = 1,
) -> None:
    """The first `raised` cells of each row get a line of their own, above the others.

    Each cell has room for so many `lines`.
    """
    theme, inner = painter.theme, _ROW_HEIGHT + (lines - 1) * LINE_HEIGHT
    height = inner + (_RAISE if raised else 0)
    area = box.inset(top=_ROW_HEIGHT + 4 if any(header) else 4)
    room = max(1, int(area.height / height))
    area = area._replace(height=room * height)
    shown = visible_rows(scene, area, count, room)
    rows = [row_at(number) for number in shown]
    if len(shown) < count:
        scene.notes.append(f"rows {shown.start + 1:,}–{shown.stop:,} of {count:,}")
    draw_scroll_bar(painter, area, shown, count)
    end = min(len(header), raised + max(1, int((box.width + _GAP) / (_NARROWEST + _GAP))))
    if end < len(header):
        scene.alerts.append(f"{end} of {len(header)} columns")
    for number, row in enumerate(rows):
        stripe = Box(area.left - 4, area.top + number * height, area.width + 7, height)
        if row.tint or number % 2 == 0:
            painter.rectangle(stripe, faded(row.tint or theme.muted, 0.16 if row.tint else 0.06))
    for columns, drop in ((range(raised), 0), (range(raised, end), height - inner)):
        titles = [header[column] if column >= raised else "" for column in columns]
        cells = [[row.cells[column] for row in rows] for column in columns]
        widths, gap = _widths(painter, box.width, titles, cells, inner)
        left = box.left
        for title, column, width in zip(titles, cells, widths, strict=True):
            at_right = any(cell.is_number for cell in column)
            _draw_cell(
                painter, left, box.top + 12, width, Cell(title, colour=theme.muted), at_right
            )
            texts = tuple(cell.text for cell in column)
            for number, cell in enumerate(column):
                y = area.top + number * height + drop + _ROW_HEIGHT / 2
                if cell.image is not None:
                    top = y - _ROW_HEIGHT / 2 + 1
                    draw_thumbnail(painter, Box(left, top, width, inner - 2), cell.image)
                    continue
                is_wrapped = lines > 1 and not (cell.is_badge or cell.is_number)
                parts = painter.wrap(cell.text, width + 0.5, lines, TICK_SIZE) if is_wrapped else ()
                for depth, text in enumerate(parts or [cell.text]):
                    own, below = cell._replace(text=text), y + depth * LINE_HEIGHT
                    _draw_cell(painter, left, below, width, own, at_right, texts)
            left += width + (_GAP / 2 if columns.stop == raised else gap)
    scene.probes.append((area, functools.partial(_read, area, height, header, rows)))


def _widths(
    painter: Painter, room: float, header: Sequence[str], cells: list[list[Cell]], height: float
) -> tuple[list[float], float]:
    """Each column's width, and the gap between them. The widest give way first."""

    def width(cell: Cell) -> float:
        if cell.image is not None:
            return float((height - 2) * min(3, cell.image.shape[1] / cell.image.shape[0]))
        text = painter.shorten(cell.text, room, TICK_SIZE)
        return badge_width(painter, text) if cell.is_badge else painter.measure(text, TICK_SIZE)

    wanted = [max(map(width, [Cell(t), *each])) for t, each in zip(header, cells, strict=False)]
    gaps = max(1, len(wanted) - 1)
    left, cap = room - _GAP * gaps, room
    for done, each in enumerate(sorted(wanted)):
        if each * (len(wanted) - done) > left:
            cap = left / (len(wanted) - done)
            break
        left -= each
    widths = [min(each, cap) for each in wanted]
    return widths, min((room - sum(widths)) / gaps, 8 * _GAP)


def _draw_cell(
    painter: Painter,
    left: float,
    y: float,
    width: float,
    cell: Cell,
    at_right: bool,
    among: tuple[str, ...] = (),
) -> None:
    if cell.is_badge and cell.colour:
        look = shortened(painter, Look(cell.text, cell.colour), width - 7, among)
        draw_badge(painter, left, y, look)
        return
    text = painter.shorten(cell.text, width + 0.5, TICK_SIZE, among=among)
    x = left + (width if at_right else 0)
    painter.text(x, y, text, cell.colour, TICK_SIZE, align="right" if at_right else "left")


def _read(
    area: Box, height: float, header: Sequence[str], rows: list[Row], _: float, y: float
) -> Reading | None:
    """The whole row, since its cells may be cut short."""
    if (number := int((y - area.top) / height)) >= len(rows):
        return None
    texts = [
        f"{t}: {c.text}" if t else c.text for t, c in zip(header, rows[number].cells, strict=True)
    ]
    return Reading(texts[0], [Entry(None, text) for text in texts[1:]])

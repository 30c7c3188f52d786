"""Lays out a Sheet as pixels, and scrolls rows that are too many for their panel."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import TICK_SIZE, faded
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.picture_grid import draw_thumbnail
from plotcast.viewer.panels.scene import LabelledText, Look, Reading, Scene
from plotcast.viewer.panels.sheet import AnyCell, Cell, Sheet, SheetRow, text_of

_LINE_HEIGHT, _ROW_HEIGHT, _NAME_HEIGHT = 13, 18, 14
_GAP = 10
_NARROWEST_COLUMN, _USUAL_COLUMN = 28, 49
_ROOM_FOR_DETAIL = 560  # a panel that is no wider shows the cells' brief texts
_DIGITS, _FEWER_DIGITS = 5, 3
_SAMPLED_ROWS = 20
_CHARACTER_WIDTH, _LONG_TEXT = 6.5, 24
_IMAGE_LINES, _MOST_LINES = 4, 12


def visible_rows(scene: Scene, area: Box, count: int, room: int) -> range:
    """Returns as many rows as there is room for, from the one that the panel is scrolled to."""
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


def drawing_of(make_sheet: Callable[[Scene], Sheet]) -> Callable[[Painter, Box, Scene], None]:
    """Returns the drawing function of a kind that is no more than its sheet."""
    return lambda painter, box, scene: draw_table(painter, box, scene, make_sheet(scene))


def draw_table(painter: Painter, box: Box, scene: Scene, sheet: Sheet) -> None:
    """Draws the rows that the panel is scrolled to, all as tall as the first few need."""
    theme, header, count = painter.theme, sheet.columns, len(sheet.keys)
    lines = _lines_per_row(sheet, box) if sheet.wraps else 1
    raised = _raised_columns(painter, sheet, box)
    inner = _ROW_HEIGHT + (lines - 1) * _LINE_HEIGHT
    height = inner + (_NAME_HEIGHT if raised else 0)
    area = box.inset(top=_ROW_HEIGHT + 4 if any(header) else 4)
    room = max(1, int(area.height / height))
    area = area._replace(height=room * height)
    shown = visible_rows(scene, area, count, room)
    is_narrow = box.width <= _ROOM_FOR_DETAIL
    rows = [[_as_drawn(cell, is_narrow) for cell in sheet.row_at(place)] for place in shown]
    if len(shown) < count:
        scene.notes.append(f"rows {shown.start + 1:,}–{shown.stop:,} of {count:,}")
    draw_scroll_bar(painter, area, shown, count)
    end = min(len(header), raised + max(1, int((box.width + _GAP) / (_NARROWEST_COLUMN + _GAP))))
    if end < len(header):
        scene.alerts.append(f"{end} of {len(header)} columns")
    titles = [header[place] if place >= raised else "" for place in range(end)]
    columns = [[row[place] for row in rows] for place in range(end)]
    wanted = [
        _width_wanted(painter, box.width, title, column, inner)
        for title, column in zip(titles, columns, strict=True)
    ]
    if end == len(header) and sum(wanted[raised:]) + _GAP * (end - raised - 1) > box.width:
        end -= sheet.spare_columns
    for number, row in enumerate(rows):
        tint = next((cell.colour for cell in row if cell.tints_row), None)
        stripe = Box(area.left - 4, area.top + number * height, area.width + 7, height)
        if tint or number % 2 == 0:
            painter.rectangle(stripe, faded(tint or theme.muted, 0.16 if tint else 0.06))
    for part, drop in ((slice(raised), 0), (slice(raised, end), height - inner)):
        widths, gap = _widths(box.width, wanted[part])
        left = box.left
        for title, column, width in zip(titles[part], columns[part], widths, strict=True):
            at_right = any(cell.number is not None for cell in column)
            heading = Cell(title, colour=theme.muted)
            _draw_cell(painter, left, box.top + 12, width, heading, at_right)
            texts = tuple(cell.text for cell in column)
            for number, cell in enumerate(column):
                y = area.top + number * height + drop + _ROW_HEIGHT / 2
                if cell.image:
                    place = Box(left, y - _ROW_HEIGHT / 2 + 1, width, inner - 2)
                    draw_thumbnail(painter, place, cell.image.values)
                    continue
                is_wrapped = lines > 1 and not cell.is_badge and cell.number is None
                parts = painter.wrap(cell.text, width + 0.5, lines, TICK_SIZE) if is_wrapped else ()
                for depth, text in enumerate(parts or [cell.text]):
                    line, below = replace(cell, text=text), y + depth * _LINE_HEIGHT
                    _draw_cell(painter, left, below, width, line, at_right, texts)
            left += width + (_GAP / 2 if part.stop == raised else gap)
    scene.probes.append((area, functools.partial(_read, area, height, header, rows)))


def _as_drawn(cell: AnyCell, is_narrow: bool) -> Cell:
    """Returns the cell with the text to draw. A picture cannot scroll sideways, so it rounds."""
    if isinstance(cell, float):
        return Cell(numbers.number(cell, _DIGITS), cell)
    if isinstance(cell, int):
        return Cell(str(cell).replace("-", "−"), cell)  # ids and years take no commas
    if not isinstance(cell, Cell):
        return Cell(text_of(cell))
    if is_narrow and cell.is_rounded and cell.number is not None:
        return replace(cell, text=numbers.number(cell.number, _FEWER_DIGITS))
    if is_narrow and cell.brief and not cell.is_badge:  # a badge is shortened as far as it must be
        return replace(cell, text=cell.brief)
    return replace(cell, text=text_of(cell))


def _lines_per_row(sheet: Sheet, box: Box) -> int:
    sample = itertools.islice(sheet.rows(), _SAMPLED_ROWS)
    wanted = max((_lines_wanted(row, box.width) for row in sample), default=1)
    return max(1, min(wanted, int(box.height / _LINE_HEIGHT / min(4, len(sheet.keys) + 1))))


def _lines_wanted(row: SheetRow, width: float) -> int:
    """Guesses from the lengths of the texts, since measuring them is slow."""
    cells = [cell for cell in row if not (isinstance(cell, Cell) and cell.is_badge)]
    long = [len(cell) for cell in cells if isinstance(cell, str) and len(cell) > _LONG_TEXT]
    room = max(width / 3, width - 60 * (len(cells) - len(long))) / max(1, len(long))
    lines = min(_MOST_LINES, math.ceil(max(long, default=1) * _CHARACTER_WIDTH / room))
    has_image = any(isinstance(cell, Cell) and cell.image for cell in cells)
    return max(lines, _IMAGE_LINES if has_image else 1)


def _raised_columns(painter: Painter, sheet: Sheet, box: Box) -> int:
    """Returns how many leading columns get a line of their own, since the names need the room."""
    if not sheet.longest_name:
        return 0
    leading = 1 if sheet.columns[0] else 2  # a badge goes with the name
    texts = (sheet.longest_name[:200], sheet.columns[leading - 1])
    names = max(painter.measure(text, TICK_SIZE) for text in texts)
    return leading if names + _USUAL_COLUMN * (len(sheet.columns) - 1) > box.width else 0


def _width_wanted(
    painter: Painter, room: float, title: str, column: list[Cell], height: float
) -> float:
    def width(cell: Cell) -> float:
        if cell.image:
            rows, columns, _ = cell.image.values.shape
            return float((height - 2) * min(3, columns / rows))
        text = painter.shorten(cell.text, room, TICK_SIZE)
        return badge_width(painter, text) if cell.is_badge else painter.measure(text, TICK_SIZE)

    return max(map(width, [Cell(title), *column]))


def _widths(room: float, wanted: list[float]) -> tuple[list[float], float]:
    """Returns each column's width, and the gap between them. The widest columns give way first."""
    gaps = max(1, len(wanted) - 1)
    left, cap = room - _GAP * gaps, room
    for done, width in enumerate(sorted(wanted)):
        if width * (len(wanted) - done) > left:
            cap = left / (len(wanted) - done)
            break
        left -= width
    widths = [min(width, cap) for width in wanted]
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
    area: Box, height: float, header: Sequence[str], rows: list[list[Cell]], _: float, y: float
) -> Reading | None:
    """Reads out the whole row under the pointer, since its cells may be cut short."""
    if (number := int((y - area.top) / height)) >= len(rows):
        return None
    texts = [
        f"{title}: {cell.text}" if title else cell.text
        for title, cell in zip(header, rows[number], strict=True)
    ]
    return Reading(texts[0], [LabelledText(None, text) for text in texts[1:]])

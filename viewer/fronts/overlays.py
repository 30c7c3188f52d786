"""What the window draws over its panels: readings, the zoom's outline, and help."""

from collections.abc import Sequence

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.strokes import DOT
from plotcast.viewer.drawing.theme import faded
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.scene import Entry, Reading
from plotcast.viewer.state.controls import Point

_LINE = 19
_PADDING = 9
_MOST_ENTRIES = 16
_WIDEST_TEXT = 420


def draw_reading(painter: Painter, reading: Reading, cell: Box, pointer: Point) -> None:
    for x, y, colour in reading.marks:
        painter.marks([cell.left + x], [cell.top + y], DOT, 10, painter.theme.card)
        painter.marks([cell.left + x], [cell.top + y], DOT, 7, colour)
    title = painter.shorten(reading.title, _WIDEST_TEXT, face="bold")
    entries = list(reading.entries[:_MOST_ENTRIES])
    if more := len(reading.entries[_MOST_ENTRIES:]):
        entries.append(Entry(None, f"and {more:,} more"))
    labels = tuple(look.label for look, _ in entries if look)
    rows = [
        (
            shortened(painter, look, 140, labels) if look and look.label else None,
            painter.shorten(text, _WIDEST_TEXT),
        )
        for look, text in entries
    ]
    indent = max((badge_width(painter, look.label) + 6 for look, _ in rows if look), default=0)
    widths = [painter.measure(title, face="bold"), *(indent + painter.measure(t) for _, t in rows)]
    width, height = max(widths) + 2 * _PADDING, len(widths) * _LINE + _PADDING
    left = (
        pointer[0] + 16 if pointer[0] + 16 + width < painter.box.right else pointer[0] - 16 - width
    )
    box = Box(
        max(0, left), max(0, min(pointer[1] + 12, painter.box.bottom - height)), width, height
    )
    painter.framed(box, 6)
    x, y = box.left + _PADDING, box.top + (_PADDING + _LINE) / 2
    painter.text(x, y, title, face="bold")
    for number, (look, text) in enumerate(rows, 1):
        if look:
            draw_badge(painter, x, y + number * _LINE, look)
        painter.text(x + indent, y + number * _LINE, text)


def draw_selection(painter: Painter, box: Box) -> None:
    painter.rectangle(box, faded(painter.theme.hues[0], 0.2))


def draw_help(painter: Painter, rows: Sequence[tuple[str, str]]) -> None:
    theme = painter.theme
    painter.rectangle(painter.box, faded(theme.page, 0.7))
    line = min(_LINE + 3, painter.box.height / (len(rows) + 2))
    (x, y), height = painter.box.middle, (len(rows) + 1) * line
    box = Box(x - 210, y - height / 2, 420, height)
    painter.framed(box, 8)
    for number, (keys, effect) in enumerate(rows, 1):
        painter.text(box.left + 130, box.top + number * line, keys, align="right", face="bold")
        painter.text(box.left + 146, box.top + number * line, effect, theme.muted)

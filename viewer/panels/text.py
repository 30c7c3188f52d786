"""Text: the entries of all workers, newest first, in a fixed-width face."""

import functools
import itertools
import sys

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TEXT_SIZE, TICK_SIZE
from plotcast.viewer.drawing.wrapping import wrapped
from plotcast.viewer.panels.legend import draw_badge, shortened
from plotcast.viewer.panels.markdown import TextLine, to_lines
from plotcast.viewer.panels.rows import draw_scroll_bar, visible_rows
from plotcast.viewer.panels.scene import Layer, Look, Record, Scene
from plotcast.viewer.panels.sheet import AnyCell, Cell, Sheet, SheetRow, colour_of, text_of

_MOST_RENDERED = 2000  # older entries of Markdown stay plain, since a page gets all at once
_LINE_HEIGHT = 16
_MOST_DRAWN_ENTRIES = 200
_MOST_DRAWN_CHARACTERS = 20_000  # of one entry


def sheet(scene: Scene, newest: int = sys.maxsize) -> Sheet:
    """Lists the `newest` entries of each worker. A text is decoded when its row is asked for."""
    entries = [(layer, plot) for layer in scene.layers for plot in layer.history[-newest:]]
    entries.sort(key=lambda entry: entry[1].time)

    def row_at(place: int) -> SheetRow:
        look, plot = entries[place][0].look, entries[place][1]
        is_rendered = plot.markdown and len(entries) - place <= _MOST_RENDERED
        return [
            Cell(look.label, colour=look.colour, is_badge=True),
            Cell(f"step {numbers.integer(plot.step)}", plot.step),
            Cell("", plot.time, time=plot.time),
            Cell(plot.text, is_markdown=True) if is_rendered else plot.text,
        ]

    def record_at(place: int) -> Record:
        layer, plot = entries[place]
        return *layer.origin_of(plot), plot.text

    return Sheet(
        ("", "step", "time", "text"),
        [(layer.look, plot.step, id(plot.utf8)) for layer, plot in entries],
        row_at,
        is_log=True,
        record_columns=(*Layer.ORIGIN_COLUMNS, "text"),
        record_at=record_at,
    )


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    held = sum(len(layer.history) for layer in scene.layers)
    if held > _MOST_DRAWN_ENTRIES:
        scene.notes.append(f"newest {_MOST_DRAWN_ENTRIES} of {held:,}")
    entries = itertools.islice(sheet(scene, _MOST_DRAWN_ENTRIES).rows(), _MOST_DRAWN_ENTRIES)
    characters = max(4, int(box.width / (painter.measure("m" * 50, TEXT_SIZE, face="mono") / 50)))
    room = max(1, int((box.height - 2) / _LINE_HEIGHT))
    scrolled = (scene.style.ylim or (0, 0))[0] or 0
    lines: list[TextLine | list[AnyCell]] = []
    count = 0.0
    for number, (*heading, body) in enumerate(entries, 1):
        is_markdown = isinstance(body, Cell) and body.is_markdown
        start = text_of(body)[: _MOST_DRAWN_CHARACTERS + 1]
        lines += [heading, *_lines(start, is_markdown, characters)]
        count = len(lines) * min(held, _MOST_DRAWN_ENTRIES) / number
        if len(lines) > max(0, scrolled) + room:  # the rest is only estimated, for the scroll bar
            break
    area = Box(box.left, box.top + 2, box.width, room * _LINE_HEIGHT)
    shown = visible_rows(scene, area, len(lines), room)
    labels = tuple(layer.look.label for layer in scene.layers)
    draw_scroll_bar(painter, area, shown, round(count))
    for place, line in enumerate(lines[shown.start : shown.stop]):
        y = area.top + (place + 0.5) * _LINE_HEIGHT
        if isinstance(line, TextLine):
            face: Face = "bold" if line.is_heading else "mono"
            painter.text(
                area.left, y, painter.shorten(line.text, area.width + 6, face=face), face=face
            )
        else:
            _draw_heading(painter, area, y, line, labels)


def _draw_heading(
    painter: Painter, area: Box, y: float, cells: SheetRow, labels: tuple[str, ...]
) -> None:
    x, (badge, *others) = area.left, cells
    if (label := text_of(badge)) and (colour := colour_of(badge)):
        look = shortened(painter, Look(label, colour), area.width / 2, labels)
        x += draw_badge(painter, x, y, look) + 5
    text = painter.shorten("  ·  ".join(map(text_of, others)), area.right - x, TICK_SIZE)
    x += painter.text(x, y, text, painter.theme.muted, TICK_SIZE)
    painter.line([min(x + 6, area.right), area.right], [y, y], painter.theme.grid, 1, crisp=True)


@functools.lru_cache(maxsize=512)
def _lines(text: str, is_markdown: bool, width: int) -> list[TextLine]:
    if len(text) > _MOST_DRAWN_CHARACTERS:
        text = text[:_MOST_DRAWN_CHARACTERS] + " …"
    return to_lines(text, width) if is_markdown else list(map(TextLine, wrapped(text, width)))

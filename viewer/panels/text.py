"""Text: the newest entries of all workers, newest first, in a fixed-width face."""

import functools
from typing import NamedTuple

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import TEXT_SIZE, TICK_SIZE
from plotcast.viewer.drawing.wrapping import wrapped
from plotcast.viewer.panels.legend import draw_badge, shortened
from plotcast.viewer.panels.markdown import Line, to_lines
from plotcast.viewer.panels.rows import draw_scroll_bar, visible_rows
from plotcast.viewer.panels.scene import Look, Scene

_LINE_HEIGHT = 16
_MOST_ENTRIES = 200
_MOST_BYTES = 20_000  # of one entry


class _Heading(NamedTuple):
    look: Look
    step: int


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    entries = [
        (layer.look, plot) for layer in scene.layers for plot in layer.history[-_MOST_ENTRIES:]
    ]
    entries.sort(key=lambda entry: entry[1].time, reverse=True)
    held = sum(len(layer.history) for layer in scene.layers)
    if held > _MOST_ENTRIES:
        scene.notes.append(f"newest {_MOST_ENTRIES} of {held:,}")
    characters = max(4, int(box.width / (painter.measure("m" * 50, TEXT_SIZE, face="mono") / 50)))
    room = max(1, int((box.height - 2) / _LINE_HEIGHT))
    needed = (scene.style.ylim or (0, 0))[0] or 0
    lines: list[Line | _Heading] = []
    count = 0.0
    for number, (look, plot) in enumerate(entries[:_MOST_ENTRIES]):
        start = plot.utf8[: _MOST_BYTES + 1].tobytes()
        lines += [_Heading(look, plot.step), *_lines(start, plot.markdown, characters)]
        count = len(lines) * min(len(entries), _MOST_ENTRIES) / (number + 1)
        if len(lines) > max(0, needed) + room:  # the rest is only estimated, for the scroll bar
            break
    area = Box(box.left, box.top + 2, box.width, room * _LINE_HEIGHT)
    shown = visible_rows(scene, area, len(lines), room)
    labels = tuple(layer.look.label for layer in scene.layers)
    draw_scroll_bar(painter, area, shown, round(count))
    for place, line in enumerate(lines[shown.start : shown.stop]):
        x, y = area.left, area.top + (place + 0.5) * _LINE_HEIGHT
        if isinstance(line, Line):
            face: Face = "bold" if line.is_heading else "mono"
            painter.text(x, y, painter.shorten(line.text, area.width + 6, face=face), face=face)
            continue
        if line.look.label:
            x += (
                draw_badge(painter, x, y, shortened(painter, line.look, area.width / 2, labels)) + 5
            )
        x += painter.text(
            x, y, f"step {numbers.integer(line.step)}", painter.theme.muted, TICK_SIZE
        )
        painter.line([x + 6, area.right], [y, y], painter.theme.grid, 1, crisp=True)


@functools.lru_cache(maxsize=512)
def _lines(utf8: bytes, is_markdown: bool, characters: int) -> list[Line]:
    text = utf8[:_MOST_BYTES].decode(errors="replace") + (" …" if len(utf8) > _MOST_BYTES else "")
    return to_lines(text, characters) if is_markdown else list(map(Line, wrapped(text, characters)))

"""The window's content, and what keys and the pointer do to it. It knows no toolkit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from plotcast.viewer.dashboard.grid import Dashboard, capacity, fitting_grid
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.drawing.strokes import DOT
from plotcast.viewer.drawing.theme import faded
from plotcast.viewer.fronts.pdf_saver import PdfSaver
from plotcast.viewer.panels.legend import badge_width, draw_badge, shortened
from plotcast.viewer.panels.scene import LabelledText, Reading
from plotcast.viewer.state import shortcuts
from plotcast.viewer.state.controls import Controls, Point, selection
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_PAGE_TURNS = {"pagedown": 1, "right": 1, "down": 1, "pageup": -1, "left": -1, "up": -1}
_HELP = (*shortcuts.HELP, ("wheel, arrows", "turn pages; Ctrl + wheel zooms"), ("q", "quit"))
_NOTCH = 72  # logical pixels
_LINE = 19
_PADDING = 9
_MOST_ENTRIES = 16
_WIDEST_TEXT = 420


class _Target(NamedTuple):
    panel: PanelKey
    cell: Box
    axes: Axes | None

    def local(self, point: Point) -> Point:
        return point[0] - self.cell.left, point[1] - self.cell.top


class _Drag(NamedTuple):
    target: _Target
    axes: Axes
    start: Point
    pans: bool


class WindowContent:
    """Draws the window and acts on input. Points are logical pixels from the top left."""

    def __init__(self, panels: Panels, waiting_text: str, pdf_saver: PdfSaver) -> None:
        self.panels = panels
        self.has_quit = False
        self._controls = Controls(panels)
        self._dashboard = Dashboard(panels, waiting_text)
        self._pdf_saver = pdf_saver
        self._page = 0
        self._pointer: Point | None = None
        self._drag: _Drag | None = None
        self._is_typing = self._shows_help = self._shows_system = False

    def render(self, size: tuple[int, int], scale: float) -> Pixels:
        self.panels.refresh()
        width, height = size[0] / scale, size[1] / scale - self._dashboard.banner_height
        enlarged, keys = self.panels.view.enlarged, self.panels.keys
        per_page = math.prod(capacity(width, height))
        pages = max(1, math.ceil(len(keys) / per_page))
        if self._shows_system != self.panels.view.system:  # turn to those panels, or back
            self._shows_system = self.panels.view.system
            places = (n for n, key in enumerate(keys) if self.panels.is_system(key))
            self._page = next(places, 0) // per_page
        self._page = min(max(0, self._page), pages - 1)
        if enlarged is not None and enlarged in self.panels:
            shown, grid, pages = [enlarged], (1, 1), 1
        else:
            shown = keys[self._page * per_page :][:per_page]
            grid = fitting_grid(min(len(keys), per_page), width, height)
        page = self._dashboard.render(shown, size, grid, scale, self._note(pages))
        if not (self._pointer or self._shows_help):
            return page
        painter = Raster(*size, scale, self.panels.theme)
        painter.pixels[:] = page
        self._draw_overlays(painter)
        return painter.pixels

    def press(self, key: str) -> None:
        target = self._target()
        showed_help, self._shows_help = self._shows_help, False
        if self._is_typing:
            self._type(key)
        elif key == "escape" and showed_help:
            pass  # it has only closed the help
        elif key == "q":
            self.has_quit = True
        elif key == "?":
            self._shows_help = not showed_help
        elif key == "/":
            self._is_typing = True
        elif key == "p":
            self._pdf_saver.begin(self.panels)
        elif key in _PAGE_TURNS:
            self._turn(_PAGE_TURNS[key])
        elif target is None:
            shortcuts.press(self._controls, key, None, None)
        else:
            at = self._pointer and target.local(self._pointer)
            shortcuts.press(self._controls, key, target.panel, target.axes, at)

    def move(self, point: Point | None) -> None:
        """Follows the pointer. `point` is None when it has left the window."""
        if point or not self._drag:
            self._pointer = point
        if point and self._drag and self._drag.pans:
            target, axes, start, _ = self._drag
            self._controls.pan(target.panel, axes, start, target.local(point))

    def push(self, point: Point, *, pans: bool, twice: bool) -> None:
        self._pointer = point
        if (target := self._target()) is None:
            return
        if twice:
            self._drag = None
            self._controls.reset_zoom(target.panel)
        elif target.axes:
            self._drag = _Drag(
                target,
                target.axes,
                target.local(point),
                pans or target.axes.scrolls or target.axes.turns,
            )

    def release(self, point: Point) -> None:
        drag, self._drag = self._drag, None
        if drag and not drag.pans:
            self._controls.zoom(drag.target.panel, drag.axes, drag.start, drag.target.local(point))

    def scroll(self, point: Point, down: int, *, zooms: bool) -> None:
        self._pointer = point
        target = self._target()
        if not (zooms or self.panels.view.enlarged):
            self._turn(down)
        elif target and target.axes:
            self._controls.wheel(target.panel, target.axes, target.local(point), down * _NOTCH)

    def _turn(self, pages: int) -> None:
        enlarged, keys = self.panels.view.enlarged, self.panels.keys
        if enlarged in keys:
            self._controls.change(enlarged=keys[(keys.index(enlarged) + pages) % len(keys)])
        else:
            self._page += pages

    def _type(self, key: str) -> None:
        typed = self.panels.view.filter
        edits = {"escape": "", "backspace": typed[:-1]}
        self._is_typing = key not in ("enter", "escape")
        self._controls.change(filter=edits.get(key, typed + key if len(key) == 1 else typed))

    def _target(self) -> _Target | None:
        for panel, (cell, scene) in self._dashboard.scenes.items():
            is_under = self._pointer is not None and cell.holds(*self._pointer)
            if panel in self.panels and (is_under or panel == self.panels.view.enlarged):
                x, y = self._pointer or (0, 0)
                return _Target(panel, cell, scene.axes_at(x - cell.left, y - cell.top))
        return None

    def _note(self, pages: int) -> str:
        view = self.panels.view
        typed = f"{view.filter}_" if self._is_typing else view.filter
        parts = [
            self._pdf_saver.status,
            f"filter: {typed}" if typed else "",
            "linked" if view.linked else "",
            "PAUSED" if view.paused else "",
            f"page {self._page + 1} of {pages}" if pages > 1 else "",
            "? for keys",
        ]
        return "  ·  ".join(filter(None, parts))

    def _draw_overlays(self, painter: Raster) -> None:
        target, pointer = self._target(), self._pointer
        if self._shows_help:
            draw_help(painter, _HELP)
        elif pointer and self._drag:
            target, axes, start, pans = self._drag
            if not pans and (box := selection(axes.area, start, target.local(pointer))):
                left, top = box.left + target.cell.left, box.top + target.cell.top
                draw_selection(painter, box._replace(left=left, top=top))
        elif pointer and target:
            _, scene = self._dashboard.scenes[target.panel]
            if reading := scene.read(*target.local(pointer)):
                draw_reading(painter, reading, target.cell, pointer)


def draw_reading(painter: Painter, reading: Reading, cell: Box, pointer: Point) -> None:
    for x, y, colour in reading.marks:
        painter.marks([cell.left + x], [cell.top + y], DOT, 10, painter.theme.card)
        painter.marks([cell.left + x], [cell.top + y], DOT, 7, colour)
    title = painter.shorten(reading.title, _WIDEST_TEXT, face="bold")
    entries = list(reading.entries[:_MOST_ENTRIES])
    if more := len(reading.entries[_MOST_ENTRIES:]):
        entries.append(LabelledText(None, f"and {more:,} more"))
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

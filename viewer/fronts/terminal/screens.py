"""The screens of panels and of text. Each returns from `press` whether the key was its own."""

import itertools
from collections.abc import Callable
from typing import Protocol

from plotcast.support import notices
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cards import PanelCursor, can_show, card_rows
from plotcast.viewer.fronts.terminal.cells import DIM, Row, Size, span
from plotcast.viewer.fronts.terminal.charts import ACROSS
from plotcast.viewer.state import shortcuts
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.view import WORKERS_PANEL, PanelKey

_SMALLEST_PANEL = Size(38, 9)
_MOST_COLUMNS = 4
_FAR = 10**9


def rows_moved(key: str, page: int) -> int | None:
    moves = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -_FAR, "end": _FAR}
    return moves.get(key)


class Screen(Protocol):
    def render(self, size: Size) -> list[Row]: ...
    def press(self, key: str) -> bool: ...


class TextScreen:
    def __init__(self, rows_of: Callable[[int], list[Row]]) -> None:
        """`rows_of` is given the width."""
        self._rows_of = rows_of
        self._skipped = self._page = 0

    def render(self, size: Size) -> list[Row]:
        rows, self._page = self._rows_of(size.width), max(1, size.height - 1)
        if len(rows) <= size.height:
            return rows
        spare = len(rows) - self._page
        first = self._skipped = max(0, min(self._skipped, spare))
        said = f"lines {first + 1:,}–{first + self._page:,} of {len(rows):,}; the arrows scroll"
        return [*rows[first : first + self._page], [span(said, DIM)]]

    def press(self, key: str) -> bool:
        moved = rows_moved(key, self._page)
        self._skipped = max(0, self._skipped + (moved or 0))
        return moved is not None


class PanelScreen:
    """Shows one panel alone. The arrows read its lines, or scroll its rows."""

    def __init__(self, controls: Controls, key: PanelKey) -> None:
        self.key = key
        self._controls, self._pointer = controls, PanelCursor()
        self._axes: Axes | None = None
        self._size = Size(1, 1)

    def render(self, size: Size) -> list[Row]:
        panels, self._size = self._controls.panels, size
        if self.key not in panels:
            return []
        rows, scene = card_rows(panels, self.key, size, self._pointer, has_focus=False)
        self._axes = next(iter(scene.axes), None)
        return rows

    def press(self, key: str) -> bool:
        pointer, axes = self._pointer, self._axes
        right = {"left": -1, "right": 1}.get(key)
        if right and axes:
            moved = (
                1 if pointer.cursor is None else pointer.cursor + right * ACROSS / axes.area.width
            )
            pointer.cursor = min(max(moved, 0), 1)
        elif right:
            pointer.across = max(0, pointer.across + right * self._size.width // 4)
        elif (not axes or axes.downward) and (
            down := rows_moved(key, max(1, self._size.height - 2))
        ):
            pointer.down = max(0, pointer.down + min(down, 100_000))
        elif self.key in self._controls.panels and self.key != WORKERS_PANEL and _is_aimed(key):
            at = None
            if axes and pointer.cursor is not None:
                at = (pointer.cursor * axes.area.width, axes.area.middle[1])
            shortcuts.press(self._controls, key, self.key, axes, at)
        else:
            return False
        return True


class PlotsScreen:
    """Shows as many panels as fit, of which one has the focus."""

    def __init__(self, controls: Controls, waiting_text: str) -> None:
        self.note = ""
        self._controls, self._panels, self._waiting_text = controls, controls.panels, waiting_text
        self._focus: PanelKey | None = None
        self._enlarged: PanelScreen | None = None
        self._axes: Axes | None = None
        self._grid = (1, 1)
        self._listed: tuple[list[PanelKey], list[PanelKey]] = ([], [])

    def render(self, size: Size) -> list[Row]:
        panels, keys, self.note = self._panels, self._keys(), ""
        if (enlarged := panels.view.enlarged) in keys and enlarged:
            if self._enlarged is None or self._enlarged.key != enlarged:
                self._enlarged, self._focus = PanelScreen(self._controls, enlarged), enlarged
            return self._enlarged.render(size)
        self._enlarged = None
        others = len(panels.keys) - len(keys) - (WORKERS_PANEL in panels.keys)
        self.note = f"{notices.counted(others, 'plot')} for --web only" if others else ""
        if panels.arrangement.members.keys() == {WORKERS_PANEL}:
            return cells.centred("Nothing is logged. v shows what the job printed.", size)
        if not keys:
            why = "No plot matches the filter." if panels.view.filter else "No line, table or text."
            return cells.centred(why if panels.arrangement.members else self._waiting_text, size)
        columns = max(
            1, min(len(keys), _MOST_COLUMNS, (size.width + 2) // (_SMALLEST_PANEL.width + 2))
        )
        rows = max(1, min(-(-len(keys) // columns), size.height // _SMALLEST_PANEL.height))
        self._grid, per_page = (columns, rows), columns * rows
        page = self._place(keys) // per_page
        if len(keys) > per_page:
            pages = f"page {page + 1} of {-(-len(keys) // per_page)}"
            self.note = " · ".join(filter(None, [self.note, pages]))
        cell = Size((size.width + 2) // columns - 2, size.height // rows)
        cards = [self._card(key, cell, keys) for key in keys[page * per_page :][:per_page]]
        return [
            list(itertools.chain.from_iterable([*part, span("  ")] for part in parts))[:-1]
            for first in range(0, len(cards), columns)
            for parts in zip(*cards[first : first + columns], strict=True)
        ]

    def press(self, key: str) -> bool:
        keys, (columns, rows) = self._keys(), self._grid
        if not keys:
            return False
        moves = {"left": -1, "right": 1, "up": -columns, "down": columns}
        moved = moves.get(key) or rows_moved(key, 1 if self._enlarged else columns * rows)
        if self._enlarged and self._enlarged.press(key):
            return True
        if moved:
            self._focus = keys[min(max(0, self._place(keys) + moved), len(keys) - 1)]
            self._controls.change(enlarged=self._enlarged and self._focus)
        elif _is_aimed(key):
            self._focus = keys[self._place(keys)]
            shortcuts.press(self._controls, key, self._focus, self._axes)
        return bool(moved) or _is_aimed(key)

    def _keys(self) -> list[PanelKey]:
        if self._listed[0] is not (keys := self._panels.keys):
            self._listed = (keys, [key for key in keys if can_show(key) and key != WORKERS_PANEL])
        return self._listed[1]

    def _place(self, keys: list[PanelKey]) -> int:
        return keys.index(self._focus) if self._focus in keys else 0

    def _card(self, key: PanelKey, size: Size, keys: list[PanelKey]) -> list[Row]:
        has_focus = key == keys[self._place(keys)]
        rows, scene = card_rows(self._panels, key, size, PanelCursor(), has_focus=has_focus)
        if has_focus:
            self._axes = next(iter(scene.axes), None)
        return rows


def _is_aimed(key: str) -> bool:
    """Returns whether the key is a shortcut that acts on one panel, and suits a terminal."""
    is_pan = key in ("shift+left", "shift+right", "shift+up", "shift+down")
    return is_pan or key == "enter" or (len(key) == 1 and key in "slkteonmgbiz+=-,.")

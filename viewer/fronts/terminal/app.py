"""Textual's part: it takes the terminal, shows rows, and passes keys on."""

import sys
from collections.abc import Callable
from typing import TextIO

from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from plotcast.viewer.fronts.terminal.cells import Row, Size


class NewRows(Message):
    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.rows = rows


class _RowsWidget(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []

    def show(self, rows: list[Row]) -> None:
        """Repaints only the rows that changed, since the terminal may be far away."""
        before, self._rows = self._rows, rows
        for number, row in enumerate(rows):
            if number >= len(before) or row != before[number]:
                self.refresh(Region(0, number, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else []
        return Strip(row).simplify().adjust_cell_length(self.size.width, self.rich_style)


class TerminalApp(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    CSS = "Screen { background: ansi_default; color: ansi_default; overflow: hidden; }"

    def __init__(self, started: Callable[[], None], tell: Callable[[str | Size], None]) -> None:
        """`tell` is given each key, as matplotlib names it, and each new size."""
        super().__init__(ansi_color=True)
        self._on_started, self._tell = started, tell
        self._widget = _RowsWidget()
        self._streams: tuple[TextIO, TextIO] = (sys.stdout, sys.stderr)

    def compose(self) -> ComposeResult:
        yield self._widget

    def on_mount(self) -> None:
        sys.stdout, sys.stderr = self._streams  # Textual would drop what is printed
        self._on_started()

    def on_resize(self, event: events.Resize) -> None:
        self._tell(Size(*event.size))

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        if event.key == "ctrl+l":
            self._widget.refresh()
        else:
            self._tell(event.character if event.is_printable and event.character else event.key)

    def on_paste(self, event: events.Paste) -> None:
        self._tell(f"paste:{event.text}")

    def on_new_rows(self, message: NewRows) -> None:
        self._widget.show(message.rows)

"""One panel with its title, as rows of characters."""

import itertools

import msgspec
import numpy as np
from rich.style import Style

from plotcast.support import notices
from plotcast.viewer.dashboard.card import failures_of, remark, why_empty
from plotcast.viewer.fronts.terminal import cells, charts
from plotcast.viewer.fronts.terminal.cells import (
    ALERT,
    BOLD,
    CHOSEN,
    DIM,
    Row,
    Size,
    StyledCell,
    span,
)
from plotcast.viewer.fronts.terminal.globs import glob_rows
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.panels.sheet import (
    AnyCell,
    Cell,
    Sheet,
    colour_of,
    is_numeric,
    lines_of,
    text_of,
)
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_WIDEST_COLUMN = 200


class PanelCursor(msgspec.Struct):
    """Where the user is within an enlarged panel."""

    cursor: float | None = None
    """Where values are read, as a share of the x axis."""
    down: int = 0
    across: int = 0


def can_show(key: PanelKey) -> bool:
    return bool(key.entry.has_scalars or key.entry.sheet or key.entry.as_curve)


def card_rows(
    panels: Panels, key: PanelKey, size: Size, pointer: PanelCursor, *, has_focus: bool
) -> tuple[list[Row], Scene]:
    scene = Scene([], panels.style(key))
    failures = [[span(f"✗ {failure}", ALERT)] for failure in failures_of(panels, key)[:2]]
    room = Size(size.width, size.height - 1 - len(failures))
    try:
        with np.errstate(all="ignore"):
            scene = panels.scene(key, panels.theme)
            scene.style = msgspec.structs.replace(scene.style, trend=None)  # braille has no dashes
            body = _body(panels, key, scene, room, pointer)
    except Exception as error:  # noqa: BLE001 (one panel must not end the viewer)
        body = cells.centred(f"This plot cannot be drawn: {notices.describe(error)}", room, ALERT)
    remark(panels, key, scene)
    title = _title(panels, key, scene, size.width, CHOSEN if has_focus else BOLD)
    return cells.boxed([title, *cells.boxed(body, room), *failures], size), scene


def _body(
    panels: Panels, key: PanelKey, scene: Scene, size: Size, pointer: PanelCursor
) -> list[Row]:
    kind = key.entry
    if scene.is_empty:
        return cells.centred(why_empty(panels, key), size)
    if kind.sheet:
        sheet = kind.sheet(scene)
        return (_entries if sheet.is_log else _table)(sheet, scene, size, pointer)
    if kind.as_curve:
        curves = [kind.as_curve(layer.latest) for layer in scene.layers]
        return charts.curve_rows(scene, curves, size)
    if kind.is_glob:
        rows, pointer.down = glob_rows(scene, size, pointer.cursor, pointer.down)
        return rows
    return charts.scalar_rows(scene, size, pointer.cursor)


def _entries(sheet: Sheet, scene: Scene, size: Size, pointer: PanelCursor) -> list[Row]:
    rows: list[Row] = []
    for *about, text in sheet.rows():
        if len(rows) > pointer.down + size.height:
            break
        rows.append(
            [span(f"{cell.text}  ", cell.style + DIM) for cell in map(_cell, about) if cell.text]
        )
        most = (pointer.down + size.height + 1) * size.width
        shown = text[:most] if isinstance(text, str) else "\n".join(lines_of(text, size.width))
        rows += cells.wrapped(shown, size.width)
    pointer.down = max(0, min(pointer.down, len(rows) - size.height))
    if len(rows) > pointer.down + size.height:
        scene.counts.append("more below")
    return rows[pointer.down :]


def _table(sheet: Sheet, scene: Scene, size: Size, pointer: PanelCursor) -> list[Row]:
    count, room = len(sheet.keys), max(1, size.height - 1)
    first = pointer.down = max(0, min(pointer.down, count - room))
    body = [list(map(_cell, sheet.row_at(n))) for n in range(first, min(count, first + room))]
    if len(body) < count:
        scene.counts.append(f"rows {first + 1:,}–{first + len(body):,} of {count:,}")
    header = [
        StyledCell(name, DIM, any(row[n].is_number for row in body))
        for n, name in enumerate(sheet.columns)
    ]
    widths = cells.column_widths([header, *body], _WIDEST_COLUMN)
    rows = [cells.table_row(row, widths) for row in (header, *body)]
    pointer.across = max(0, min(pointer.across, cells.width_of(rows[0]) - size.width))
    return [cells.shifted(row, pointer.across) for row in rows]


def _cell(cell: AnyCell) -> StyledCell:
    brief = cell.brief if isinstance(cell, Cell) and cell.is_badge else None
    style = cells.coloured(colour) if (colour := colour_of(cell)) else cells.PLAIN
    return StyledCell(brief or text_of(cell), style, is_numeric(cell))


def _title(panels: Panels, key: PanelKey, scene: Scene, width: int, style: Style) -> Row:
    """Returns the title's row. Alerts and counts always show; notes only if they fit."""
    said = [span(f"  {text}", ALERT) for text in dict.fromkeys(scene.alerts)]
    said += [span(f"  {text}", DIM) for text in scene.counts]
    notes = (span(f"  {text}", DIM) for text in dict.fromkeys(reversed(scene.notes)))
    room = width - min(len(key.title), width * 2 // 3)
    for note in itertools.takewhile(
        lambda candidate: cells.width_of([candidate, *said]) <= room, notes
    ):
        said.insert(0, note)
    telling = panels.arrangement.telling.of(key.title)
    title = cells.shortened(key.title, max(width // 4, width - cells.width_of(said)), telling)
    return [span(title, style), span(" " * (width - cells.width_of([span(title), *said]))), *said]

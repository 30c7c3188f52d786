"""The table of runs, and a run's page."""

from collections.abc import Callable
from typing import NamedTuple

from plotcast.analysis.expressions.parser import spelled
from plotcast.analysis.runs import wording
from plotcast.analysis.runs.measures import Measure
from plotcast.analysis.runs.queries import is_metric
from plotcast.analysis.runs.run import NAME, OUTCOME, TAGS, Run, Value
from plotcast.support import notices
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import (
    BOLD,
    CHOSEN,
    DIM,
    PLAIN,
    Row,
    Size,
    StyledCell,
    span,
)
from plotcast.viewer.fronts.terminal.findings import finding_rows
from plotcast.viewer.fronts.terminal.screens import TextScreen, rows_moved
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.run_table import NOTATION, DrawnGroup

_WIDEST_COLUMN, _LONGEST_ID = 28, 6
_OUTCOMES = {"running": cells.GOOD, "finished": DIM, "failed": cells.ALERT, "killed": cells.ALERT}
_HINT = "Space show · u only · s sort · g group · c colour · 1-9 top · Enter open"


class _Entry(NamedTuple):
    """A row of the table, which is one run or the heading of a group."""

    runs: list[Run]
    group: DrawnGroup | None = None

    @property
    def key(self) -> object:
        return repr(self.group.drawn.keys) if self.group else self.runs[0].id


class RunsScreen:
    def __init__(self, controls: Controls) -> None:
        self._panels, self._runs = controls.panels, controls.runs
        self._chosen: object = None  # It is an entry's key, since the rows of live runs move.
        self._column = self._first = 0
        self._page_height = 1
        self._details = TextScreen(self._page_rows)

    @property
    def chosen_run(self) -> str | None:
        """The id of the run whose page is open, or else of the one in the chosen row."""
        if page := self._panels.view.runs.page:
            return page
        entries = self._entries()
        return entries[self._chosen_row(entries)].runs[0].id if entries else None

    def render(self, size: Size) -> list[Row]:
        table, entries, columns = self._panels.table, self._entries(), self._columns()
        if self._panels.view.runs.page in table.runs:
            return self._details.render(size)
        self._page_height, chosen_row = max(1, size.height - 3), self._chosen_row(entries)
        self._first = max(
            0,
            min(self._first, chosen_row, len(entries) - self._page_height),
            chosen_row - self._page_height + 1,
        )
        self._column = min(self._column, len(columns) - 1)
        header = [self._heading(column, n == self._column) for n, column in enumerate(columns)]
        body = [
            self._cells(entry, columns) for entry in entries[self._first :][: self._page_height]
        ]
        widths = cells.column_widths([header, *body], _WIDEST_COLUMN)
        kept = _in_sight(widths, self._column, size.width)
        rows = [
            cells.table_row([row[n] for n in kept], [widths[n] for n in kept], style)
            for number, row in enumerate([header, *body], self._first - 1)
            for style in [CHOSEN if number == chosen_row and row is not header else PLAIN]
        ]
        said = [f"{len(table.rows):,} of {notices.counted(len(table.runs), 'run')}"]
        said.append(f"{len(self._panels.selection.shown):,} shown")
        if hidden := len(columns) - len(kept):
            said.append(f"{notices.counted(hidden, 'more column')} to the side")
        status = (
            span(table.problem.split("\n")[0], cells.ALERT)
            if table.problem
            else span(" · ".join(said))
        )
        return [
            *cells.boxed(rows, Size(size.width, self._page_height + 1)),
            [status],
            [span(_HINT, DIM)],
        ]

    def press(self, key: str) -> bool:
        """Returns whether this screen has a use for the key. Raises ValueError for a mistake."""
        runs, choice, entries = self._runs, self._panels.view.runs, self._entries()
        if choice.page is not None:
            if key in ("enter", "escape"):
                runs.open_page(None)
            return key in ("enter", "escape") or self._details.press(key)
        if not entries:
            return False
        chosen_row, columns = self._chosen_row(entries), self._columns()
        entry, column = entries[chosen_row], spelled(columns[min(self._column, len(columns) - 1)])
        ids = [run.id for run in entry.runs]
        if moved := rows_moved(key, self._page_height):
            self._chosen = entries[min(max(0, chosen_row + moved), len(entries) - 1)].key
        elif key in ("left", "right"):
            self._column = min(
                max(0, self._column + (key == "right") - (key == "left")), len(columns) - 1
            )
        elif key == " ":
            runs.set_shown(ids, self._panels.selection.shown.isdisjoint(ids))
        elif key == "u" or (key == "enter" and entry.group):
            runs.show_only(ids)
        elif key == "enter":
            self._details = TextScreen(self._page_rows)
            runs.open_page(ids[0])
        elif key == "s":
            self._keeping_column(lambda: runs.sort_by(column))
        elif key == "g":
            others = [other for other in choice.group_by if other != column]
            keys = others if column in choice.group_by else [*others, column]
            self._keeping_column(lambda: runs.group_by(keys))
        elif key == "c":
            runs.colour_by("" if choice.colour_by == column else column)
        elif key == "0":
            runs.show_only([])
        elif key in tuple("123456789"):
            runs.show_top(int(key))
        else:
            return False
        return True

    def _keeping_column(self, change: Callable[[], None]) -> None:
        """Sorts or groups, and then goes to the top of the chosen column, wherever that now is."""
        columns = self._columns()
        chosen = columns[min(self._column, len(columns) - 1)]
        change()
        columns, self._chosen = self._columns(), None
        self._column = columns.index(chosen) if chosen in columns else 0

    def _columns(self) -> list[Value]:
        return list(dict.fromkeys([NAME, OUTCOME, *self._panels.table.columns, TAGS]))

    def _entries(self) -> list[_Entry]:
        table = self._panels.table
        if not table.groups:
            return [_Entry([run]) for run in table.rows]
        return [
            entry
            for group in self._panels.groups()
            for entry in (_Entry(group.runs, group), *(_Entry([run]) for run in group.runs))
        ]

    def _chosen_row(self, entries: list[_Entry]) -> int:
        return next((n for n, entry in enumerate(entries) if entry.key == self._chosen), 0)

    def _heading(self, column: Value, is_chosen: bool) -> StyledCell:
        order = next((key for key in self._panels.table.order if key.value == column), None)
        mark = "" if order is None else "▼" if order.is_descending else "▲"
        return StyledCell(
            mark + wording.heading_of(column),
            CHOSEN if is_chosen else DIM,
            is_metric(column),
        )

    def _cells(self, entry: _Entry, columns: list[Value]) -> list[StyledCell]:
        panels, run = self._panels, entry.runs[0]
        tag = panels.selection.groups.get(run.id) if entry.group else None
        style = cells.coloured((tag or panels.labels.runs[run.id]).look(panels.theme).colour)
        mark = "○" if panels.selection.shown.isdisjoint(member.id for member in entry.runs) else "●"
        if group := entry.group:
            first = [
                StyledCell(f"{mark} {tag.label if tag else ''}", style + BOLD),
                StyledCell(group.outcomes, BOLD),
            ]
            texts = [wording.group_text(group.drawn, column, NOTATION) for column in columns[2:]]
        else:
            outcome, missing = run.outcome, panels.table.missing_points(run)
            name = f"{'  ' if panels.table.groups else ''}{mark} {run.name}"
            first = [
                StyledCell(f"{name} {run.id[:_LONGEST_ID]}", style),
                StyledCell(
                    outcome + (f", lacks {missing:,}" if missing else ""),
                    _OUTCOMES.get(outcome, cells.CAUTION),
                ),
            ]
            texts = [wording.cell_text(c, run.value(c), NOTATION) for c in columns[2:]]
        rest = zip(texts, columns[2:], strict=True)
        return [
            *first,
            *(StyledCell(t, BOLD if group else PLAIN, isinstance(c, Measure)) for t, c in rest),
        ]

    def _page_rows(self, width: int) -> list[Row]:
        run = self._panels.table.runs[str(self._panels.view.runs.page)]
        about = [run.name, run.id, run.outcome, run.value(TAGS)]
        rows = cells.wrapped(" · ".join(filter(None, about)), width, BOLD)
        if run.note:
            rows += cells.wrapped(run.note, width)
        rows += finding_rows(self._panels.findings(), width)
        for heading, texts in wording.sections_of(run).items():
            rows += [[], [span(heading, BOLD)]] if texts else []
            for key, text in texts.items():
                rows += cells.wrapped(f"  {key}: {text}", width)
        return rows


def _in_sight(widths: list[int], chosen: int, room: int) -> list[int]:
    """Returns the first column and as many others as fit, with the chosen one among them."""
    for start in range(1, max(1, chosen) + 1):
        kept = [0]
        for column in range(start, len(widths)):
            if sum(widths[n] + cells.GAP for n in kept) + widths[column] > room and kept[1:]:
                break
            kept.append(column)
        if chosen in kept:
            break
    return kept

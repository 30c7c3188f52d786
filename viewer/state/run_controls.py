"""What a user can do to the table of runs. Each method raises ValueError for a mistake."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from plotcast.analysis.expressions.parser import parse_columns, parse_condition, spelled
from plotcast.analysis.runs.queries import SortKey, best_first, is_metric
from plotcast.analysis.runs.run import Value
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import Brush


class RunControls:
    """Changes a view's choice of runs. A column is given as in expressions, or as a bare word."""

    def __init__(self, panels: Panels) -> None:
        self._panels = panels

    def filter(self, where: str) -> None:
        if where.strip():
            parse_condition(where, "", self._panels.table.vocabulary)
        self._change(where=where.strip())

    def brush(self, column: str, brush: Brush | None) -> None:
        brushes, name = dict(self._panels.view.runs.brushes), spelled(self._value(column))
        brushes.pop(name, None)
        self._change(brushes=brushes | ({name: brush} if brush else {}))

    def clear_brushes(self) -> None:
        self._change(brushes={})

    def sort_by(self, column: str, is_descending: bool | None = None) -> None:
        """With no direction, it puts what is likely best first, or else turns the order round."""
        value, order = self._value(column), self._panels.table.order
        if is_descending is None:
            is_sorted = bool(order) and order[0].value == value
            first = best_first(value).is_descending
            is_descending = not order[0].is_descending if is_sorted else first
        self._change(sort=_sort_text(SortKey(value, is_descending)))

    def set_columns(self, columns: Sequence[str] | None) -> None:
        """Chooses the columns, or goes back to the default ones for None.

        A column that is sorted by or brushed always shows, so one that is taken away loses that.
        """
        choice, table = self._panels.view.runs, self._panels.table
        if columns is None:
            self._change(columns=None)
            return
        chosen = self._spelled(columns)
        before = map(spelled, table.columns) if choice.columns is None else choice.columns
        removed = set(before).difference(chosen)
        kept = [key for key in table.order if spelled(key.value) not in removed]
        if choice.top and kept != table.order:  # In another order, other runs would be the top.
            self._change(only=tuple(sorted(self._panels.selection.shown)), top=None)
        brushes = {name: brush for name, brush in choice.brushes.items() if name not in removed}
        self._change(columns=chosen, sort=", ".join(map(_sort_text, kept)), brushes=brushes)

    def group_by(self, columns: Sequence[str]) -> None:
        self._change(group_by=self._spelled(columns))

    def colour_by(self, column: str) -> None:
        self._change(colour_by=spelled(self._value(column)) if column else "")

    def show_only(self, runs: Sequence[str]) -> None:
        self._show(only=tuple(runs))

    def show_all(self) -> None:
        self._show()

    def show_top(self, count: int) -> None:
        """Draws the first few runs or groups. An unsorted table is sorted by its first metric."""
        table = self._panels.table
        metrics = [column for column in table.columns if is_metric(column)]
        if metrics and not table.order:
            self.sort_by(spelled(metrics[0]))
        self._show(top=count)

    def set_shown(self, runs: Sequence[str], is_shown: bool) -> None:
        view, choice = self._panels.view, self._panels.view.runs
        if choice.only is None and choice.top is None:
            # It lists the hidden runs and not the shown, so that those which start later are drawn.
            hidden = _with(view.hidden_runs, runs, not is_shown)
            self._panels.view = replace(view, hidden_runs=hidden)
            self._change(page=None)
            return
        self._change(page=None)
        drawn = sorted(self._panels.selection.shown) if choice.only is None else choice.only
        self._show(only=_with(drawn, runs, is_shown))

    def open_page(self, run: str | None) -> None:
        """Opens a run's page, with its system metrics unfolded, or closes it for None."""
        view = self._panels.view
        output = replace(view.output, run=None, worker=None, at=None) if run else view.output
        self._panels.view = replace(view, system=run is not None, output=output)
        self._change(page=run)

    def _show(self, *, only: tuple[str, ...] | None = None, top: int | None = None) -> None:
        self._panels.view = replace(self._panels.view, hidden_runs=())
        self._change(only=only, top=top, page=None)

    def _change(self, **fields: Any) -> None:
        view = self._panels.view
        is_closed = view.runs.page is not None and fields.get("page", "") is None
        runs = replace(view.runs, **fields)
        self._panels.view = replace(view, runs=runs, system=view.system and not is_closed)
        self._panels.refresh()

    def _value(self, column: str) -> Value:
        """Parses a column. One that the table has is taken even if no run has it any more."""
        table = self._panels.table
        listed = {spelled(value): value for value in table.columns}
        return listed.get(column) or parse_columns(column, "", table.vocabulary)[0].value

    def _spelled(self, columns: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelled(self._value(column)) for column in columns))


def _sort_text(key: SortKey) -> str:
    return ("-" if key.is_descending else "") + spelled(key.value)


def _with(runs: Sequence[str], changed: Sequence[str], is_in: bool) -> tuple[str, ...]:
    """Returns the runs with the `changed` ones added, or taken away."""
    removed = set(changed)
    return (*(run for run in runs if run not in removed), *(changed if is_in else ()))

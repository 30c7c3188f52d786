"""Gives the columns their roles, where their cells fit what their headings say."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from plotcast.importers.metric_logs import columns
from plotcast.importers.metric_logs.cells import Cells, is_whole
from plotcast.importers.metric_logs.columns import Roles
from plotcast.importers.metric_logs.sheets import Sheet

Who = tuple[str, str]
"""A run and a worker."""

_EARLIEST_TIME = 1e9  # a smaller number under `time` is a duration, and so a metric


class Layout(NamedTuple):
    roles: Roles
    columns: list[str]
    epoch: str | None
    """If it is not the step."""
    row_numbers: set[str]
    spellings: dict[str, str]
    """The column with a role that each of these stands for, as `Step` may for `step`."""
    run_labels: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    epoch_spans: Mapping[Who, tuple[int, int]] | None = None
    """The first epoch and the length of each, if steps start over in every epoch."""


def survey(sheet: Sheet, cells: Cells) -> Layout:
    """Also teaches `cells` the file's notation."""
    firsts: dict[str, Any] = {}
    shapes: set[frozenset[str]] = set()
    not_digits: set[str] = set()
    for _, row in sheet.rows():
        if (shape := frozenset(row)) not in shapes:
            shapes.add(shape)
            firsts |= {column: cell for column, cell in row.items() if column not in firsts}
        for cell in row.values():
            if isinstance(cell, str):
                cells.notation.learn(cell)
        not_digits.update(c for c in sheet.indexes if not row.get(c, "0").strip().isdigit())

    def meet(one: str | None, other: str | None) -> bool:
        return any(one in shape and other in shape for shape in shapes)

    roles = columns.find_roles(firsts)._replace(step=_step(sheet, cells, list(firsts)))
    if not meet(roles.name, roles.value):
        roles = roles._replace(name=None)
    if roles.time and not roles.name and (cells.time(firsts[roles.time]) or 0) < _EARLIEST_TIME:
        roles = roles._replace(time=None)
    if roles.phase and not str(firsts[roles.phase]).strip().isalpha():
        roles = roles._replace(phase=None)
    by_key = {columns.key_of(column): column for column in roles if column}
    spellings = {
        column: usual
        for column in firsts
        if (usual := by_key.get(columns.key_of(column))) and not meet(column, usual)
    }
    epoch = next(filter(columns.is_epoch, columns.step_columns(firsts)), None)
    epoch = epoch if roles.step not in (None, epoch) else None
    return Layout(roles, list(firsts), epoch, set(sheet.indexes) - not_digits, spellings)


def _step(sheet: Sheet, cells: Cells, headings: list[str]) -> str | None:
    def counts(column: str) -> Iterator[int | float | None]:
        return (cells.count(line, row.get(column, "")) for line, row in sheet.rows())

    of_text = None  # reading by it fails, with a message that names it
    for column in columns.step_columns(headings):
        if not columns.is_step(column):
            found = {cells.is_number(row.get(column, "")) for _, row in sheet.rows()}
            steps = set(counts(column)) if found == {True} else set()
            if len(steps) > 1 and all(map(is_whole, steps)):
                return column
        elif all(count is None for count in counts(column)):
            of_text = of_text or column
        elif columns.is_epoch(column) and any(count and count % 1 for count in counts(column)):
            of_text = None
        elif not (columns.may_be_total(column) and _is_setting(sheet, column)):
            return column
    return of_text


def _is_setting(sheet: Sheet, column: str) -> bool:
    """As in a first line of `{"epochs": 10, "lr": 0.1}`."""
    rows = (row for _, row in sheet.rows())
    next(rows)
    return {column in row for row in rows} == {False}

"""The table of runs, as a page gets it. static/run_list.js reads it."""

from typing import Any, NamedTuple

from plotcast.analysis import facts
from plotcast.analysis.expressions.parser import spelled
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import Field, Measure, Value
from plotcast.reading.groups import Group
from plotcast.viewer.drawing.theme import Theme, css
from plotcast.viewer.state import run_facts
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.run_table import OUTCOME, heading_of

_FIELDS = (Field("started"), Field("workers"), Field("note"))


class _Row(NamedTuple):
    name: str
    label: str
    outcome: str
    tags: list[str]
    colour: str
    is_shown: bool
    lacking: int
    cells: list[str | None]


class Listing:
    """What the page has. It gets only the rows and the parts that changed."""

    def __init__(self, panels: Panels) -> None:
        self._panels = panels
        self._rows: dict[str, _Row] = {}
        self._parts: dict[str, object] = {}

    def news(self, theme: Theme) -> dict[str, Any]:
        panels, table = self._panels, self._panels.table
        rows = {run.id: self._row(run, theme) for run in table.matching}
        changed = {run: row for run, row in rows.items() if self._rows.get(run) != row}
        parts = {
            "columns": list(map(_column, table.columns)),
            "sort": [(spelled(each.value), each.is_descending) for each in table.order],
            "problem": table.problem,
            "options": {
                "settings": [*map(_column, table.settings), *map(_column, _FIELDS)],
                "metrics": list(map(_column, table.metrics)),
            },
            "legend": [
                (tag.label, css(tag.look(theme).colour))
                for tag in panels.selection.colouring.legend
            ],
            "matching": list(rows),
            "listed": [run.id for run in table.rows],
            "groups": [self._group(each, theme) for each in table.groups],
        }
        news = {name: part for name, part in parts.items() if self._parts.get(name) != part}
        self._rows, self._parts = rows, dict(parts)
        return news | {"rows": changed} if changed else news

    def _row(self, run: Subject, theme: Theme) -> _Row:
        panels, table = self._panels, self._panels.table
        return _Row(
            run.runs.name(run.id),
            run.runs.label(run.id),
            run.value(OUTCOME),
            facts.tags_of(run.runs, run.id),
            css(panels.labels.runs[run.id].look(theme).colour),
            run.id in panels.selection.shown,
            table.lacking(run),
            [run_facts.exact(run.value(column)) for column in table.columns],
        )

    def _group(self, group: Group, theme: Theme) -> dict[str, Any]:
        panels = self._panels
        tag = panels.selection.groups.get(group.runs[0].id)
        return {
            "label": tag.label if tag else "",
            "colour": css(tag.look(theme).colour if tag else theme.muted),
            "runs": [run.id for run in group.runs],
            "outcomes": group.outcomes_text,
            "cells": [run_facts.group_text(group, column) for column in panels.table.columns],
        }


def _column(value: Value) -> tuple[str, str, str]:
    kind = "metric" if isinstance(value, Measure) else "time" if value == _FIELDS[0] else "setting"
    return spelled(value), heading_of(value), kind

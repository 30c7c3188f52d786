"""What surrounds a page's panels: the table of runs, the workers' chips, findings and a run's page.

The viewer filters, sorts and groups, so that all fronts agree. The page gets the result as the
messages that static/runs.js handles, and sends back the requests in run_requests.py.
"""

from typing import Any, NamedTuple

import msgspec

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.analysis.expressions.parser import spelled
from plotcast.analysis.runs import wording
from plotcast.analysis.runs.queries import best_first, is_metric
from plotcast.analysis.runs.run import ABSENT, COLUMN_FIELDS, ID, Field, Run, Value
from plotcast.sources.overviews import edit_directories
from plotcast.store.attributes import Edit
from plotcast.store.configs import to_text
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.viewer.drawing.theme import Theme, css
from plotcast.viewer.fronts.web import run_requests as requests
from plotcast.viewer.fronts.web.comparison import comparison_of
from plotcast.viewer.fronts.web.protocol import pack
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.panels.legend import briefest
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.run_table import FIXED_COLUMNS, NOTATION, cell_of
from plotcast.viewer.subscriber import FrontSubscriber

_PERIOD_SECONDS, _TIME_SHARE = 1.0, 0.03  # These hold for news that the user did not cause.
_TABLE_FROM = 3  # From this many runs on, the table lists them in place of the chips.
_MOST_CHIPS, _MOST_CHIPS_IN_ORDER, _MOST_RUNS_WITH_CHIPS, _MOST_NAMES = 512, 16, 16, 6
_MOST_FINDINGS = 20
_MOST_COMPARED = 50
_ENDINGS = ("finished", "ended", "dead", "failed", "interrupted")
_OFFERED_FIELDS = [field for field in COLUMN_FIELDS.values() if field not in (ID, *FIXED_COLUMNS)]


class Workspace:
    """Tells one page about the runs, and does what it asks for them."""

    def __init__(
        self,
        controls: Controls,
        send_window: SendWindow,
        subscriber: FrontSubscriber,
        may_edit: bool,
    ) -> None:
        self._controls, self._panels, self._send_window = controls, controls.panels, send_window
        self._subscriber, self._may_edit = subscriber, may_edit
        self._listing = _Listing(self._panels)
        self._told_health = self._told_choices = self._told_content = object()
        self._mistake = ""
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)

    def tell(self, theme: Theme) -> None:
        """Sends what has changed: at once after a choice, and otherwise as often as is cheap."""
        panels, view, state = self._panels, self._panels.view, self._send_window.state
        total, shown = len(panels.catalog.runs.started), panels.selection.shown
        table = view.workspace.table or ("open" if total >= _TABLE_FROM else "closed")
        state("frame", table=table, total=total, shown=len(shown), mistake=self._mistake)
        choices = (view.runs, view.workspace, table, theme, view.paused, shown)
        has_chosen, self._told_choices = choices != self._told_choices, choices
        if self._told_health is not panels.health() or has_chosen:
            self._told_health = panels.health()
            state("roster", **_roster(panels, theme))
            state("findings", **_findings(panels))
        if not has_chosen and self._allowance.wait:
            return
        is_listed = table != "closed" or view.workspace.section == "charts"
        needs_table = is_listed or view.workspace.section or view.runs.page
        content = (needs_table and panels.table.revision, panels.labels.layout)
        if not has_chosen and content == self._told_content:
            return
        self._told_content = content
        with self._allowance.working():
            if is_listed and (news := self._listing.news(theme)):
                self._send_window.send(pack({"type": "listing", "news": news}, b""), binary=True)
            state("run", page=_run_page(panels, theme))
            state("differences", differences=_differences(panels, theme))

    def act(self, request: requests.Request) -> None:
        runs = self._controls.runs
        match request:
            case requests.FilterRuns(text):
                self._filter(text)
            case requests.Sort(column, descends):
                runs.sort_by(column, descends)
            case requests.SetColumns(columns):
                runs.set_columns(columns)
            case requests.GroupBy(columns):
                runs.group_by(columns)
            case requests.ColourBy(column):
                runs.colour_by(column)
            case requests.Narrow(None):
                runs.clear_brushes()
            case requests.Narrow(str(column), brush):
                runs.brush(column, brush)
            case requests.Show(list(only)):
                runs.show_only(only)
            case requests.Show(None, int(top)):
                runs.show_top(top)
            case requests.Show():
                runs.show_all()
            case requests.Tick(ids, is_shown):
                runs.set_shown(ids, is_shown)
            case requests.Visit(run):
                runs.open_page(run)
            case requests.Arrange(workspace):
                self._controls.change(workspace=workspace)
            case requests.EditRun():
                self._edit(request)

    def _filter(self, text: str) -> None:
        """Keeps a mistake for showing under the field, where the mark of its column lines up."""
        try:
            self._controls.runs.filter(text)
            self._mistake = ""
        except ValueError as error:
            self._mistake = str(error)

    def _edit(self, request: requests.EditRun) -> None:
        if not self._may_edit:
            raise ValueError("only the page itself can edit runs; otherwise use plotcast edit")

        def change(known: Edit) -> Edit:
            note = known.note if request.note is None else request.note
            name, tags = request.name or known.name, known.tags | request.tags
            return msgspec.structs.replace(known, name=name, tags=tags, note=note)

        self._subscriber.edit(request.run, change)
        self._controls.change(paused=False)  # A paused page would not show the edit.


class _ListedRun(NamedTuple):
    """A row of the table, in the order in which static/run_list.js unpacks it."""

    name: str
    label: str
    outcome: str
    tags: list[str]
    colour: str
    is_shown: bool
    missing_points: int
    cells: list[str | None]
    """The exact texts. The page rounds them, and its charts take their numbers from them."""
    worded: dict[str, str]
    """The texts to show in place of the cells of fields that have their own wording."""


class _Listing:
    """Remembers the table that the page has, so that it is sent only the parts that changed."""

    def __init__(self, panels: Panels) -> None:
        self._panels = panels
        self._rows: dict[str, _ListedRun] = {}
        self._parts: dict[str, object] = {}

    def news(self, theme: Theme) -> dict[str, Any]:
        panels, table = self._panels, self._panels.table
        rows = {run.id: self._row(run, theme) for run in table.matching}
        changed = {run_id: row for run_id, row in rows.items() if self._rows.get(run_id) != row}
        parts = {
            "columns": list(map(_column, table.columns)),
            "sort": [(spelled(key.value), key.is_descending) for key in table.order],
            "problem": table.problem,
            "options": {
                "settings": [*map(_column, table.settings), *map(_column, _OFFERED_FIELDS)],
                "metrics": list(map(_column, table.metrics)),
                "results": [spelled(m) for m in table.metrics if m.name not in table.scalars],
            },
            "legend": [
                (tag.label, css(tag.look(theme).colour))
                for tag in panels.selection.colouring.legend
            ],
            "matching": list(rows),
            "listed": [run.id for run in table.rows],
            "groups": self._groups(theme),
        }
        news = {name: part for name, part in parts.items() if self._parts.get(name) != part}
        self._rows, self._parts = rows, dict(parts)
        return news | {"rows": changed} if changed else news

    def _row(self, run: Run, theme: Theme) -> _ListedRun:
        panels, table = self._panels, self._panels.table
        cells = {column: cell_of(run, column) for column in table.columns}
        return _ListedRun(
            run.name,
            run.label,
            run.outcome,
            run.tags,
            _colour_of(panels, run.id, theme),
            run.id in panels.selection.shown,
            table.missing_points(run),
            [None if cell is ABSENT else to_text(cell) for cell in cells.values()],
            {
                column.name: wording.cell_text(column, cell, NOTATION)
                for column, cell in cells.items()
                if isinstance(column, Field) and column.wording
            },
        )

    def _groups(self, theme: Theme) -> list[dict[str, Any]]:
        panels, described = self._panels, []
        columns, tags = panels.table.columns, panels.selection.groups
        briefs = briefest(dict.fromkeys(tag.label for tag in tags.values()))
        for group in panels.groups():
            tag = tags.get(group.runs[0].id)
            row = {
                "label": tag.label if tag else "",
                "brief": briefs[tag.label] if tag else "",
                "colour": css(tag.look(theme).colour if tag else theme.muted),
                "runs": [run.id for run in group.runs],
                "outcomes": group.outcomes,
                "cells": [wording.group_text(group.drawn, column, NOTATION) for column in columns],
            }
            described.append(row)
        return described


def _column(column: Value) -> tuple[str, str, str, bool]:
    """Returns a column's id, its heading, the kind of its cells, and whether more is better."""
    is_time = isinstance(column, Field) and column.type == "time"
    kind = "metric" if is_metric(column) else "time" if is_time else "setting"
    return spelled(column), wording.heading_of(column), kind, best_first(column).is_descending


def _colour_of(panels: Panels, run_id: str, theme: Theme) -> str:
    return css(panels.labels.runs[run_id].look(theme).colour)


def _run_page(panels: Panels, theme: Theme) -> dict[str, Any] | None:
    if (run_id := panels.view.runs.page) is None:
        return None
    if (run := panels.table.runs.get(run_id)) is None:
        return {"id": run_id}
    sections = wording.sections_of(run).items()
    return {
        "id": run.id,
        "name": run.name,
        "colour": _colour_of(panels, run.id, theme),
        "outcome": run.outcome,
        "started": run.started,
        "workers": len(run.workers),
        "tags": run.tags,
        "note": run.note,
        "isRecorded": bool(edit_directories(run.processes)),
        "sections": [(heading, list(texts.items())) for heading, texts in sections],
    }


def _differences(panels: Panels, theme: Theme) -> dict[str, Any] | None:
    if panels.view.workspace.section != "differences":
        return None
    shown = [run for run in panels.table.rows if run.id in panels.selection.shown]
    runs = shown[:_MOST_COMPARED]
    return {
        "runs": [(run.id, run.name, _colour_of(panels, run.id, theme)) for run in runs],
        "more": len(shown) - len(runs),
        "comparison": comparison_of(shown, panels.table.runs.values(), panels.catalog),
        "sections": [(heading, *found) for heading, found in wording.differences(runs).items()],
    }


def _findings(panels: Panels) -> dict[str, Any]:
    findings, has_several_runs = panels.findings(), len(panels.catalog.runs.started) > 1
    shown = [
        {
            "kind": finding.kind,
            "isGrave": finding.stops_run,
            "isWarning": isinstance(finding, RunWarning),
            "run": finding.run if has_several_runs else "",
            "headline": finding.headline,
            "details": finding.details,
            "stack": finding.stack,
            "culprit": {"run": finding.run_id, "worker": finding.worker},
        }
        for finding in findings[:_MOST_FINDINGS]
    ]
    return {"findings": shown, "more": len(findings) - len(shown)}


def _roster(panels: Panels, theme: Theme) -> dict[str, Any]:
    """Returns the page's title, and a chip for each worker of the runs that need them."""
    by_run: dict[str, list[Health]] = {}
    for health in panels.health():
        by_run.setdefault(health.run_id, []).append(health)
    listed = list(by_run)
    if len(by_run) >= _TABLE_FROM:  # A run of one worker is then told well enough by its row.
        listed = [run for run in listed if len(by_run[run]) > 1 and run in panels.selection.shown]
        listed.sort(key=lambda run: not any(health.is_troubled for health in by_run[run]))
    names = dict.fromkeys(map(panels.catalog.runs.name, by_run))
    return {
        "title": notices.listed(list(names), _MOST_NAMES),
        "activity": _activity(panels, by_run),
        "several": len(by_run) > 1,
        "runs": [_chips(panels, theme, run, by_run[run]) for run in listed[:_MOST_RUNS_WITH_CHIPS]],
        "more": len(listed[_MOST_RUNS_WITH_CHIPS:]),
    }


def _activity(panels: Panels, by_run: dict[str, list[Health]]) -> str:
    """Returns one word for the header: the gravest trouble of a live run, or else of the newest."""
    if not by_run:
        return "waiting"
    live = [own for own in by_run.values() if any(h.condition not in _ENDINGS for h in own)]
    watched = live or [by_run[max(by_run, key=panels.catalog.runs.started.__getitem__)]]
    troubles = (health.condition for own in watched for health in own if health.is_troubled)
    return min(troubles, key=gravest_first, default="live" if live else "ended")


def _chips(panels: Panels, theme: Theme, run_id: str, workers: list[Health]) -> dict[str, Any]:
    kept = [health for n, health in enumerate(workers) if n < _MOST_CHIPS or health.is_troubled]
    if len(workers) > _MOST_CHIPS_IN_ORDER:  # Those in trouble must be seen without scrolling.
        kept.sort(key=lambda health: gravest_first(health.condition))
    return {
        "run": run_id,
        "label": panels.catalog.runs.label(run_id),
        "colour": _colour_of(panels, run_id, theme),
        "shown": run_id in panels.selection.shown,
        "count": len(workers),
        "workers": [
            (
                health.worker,
                css(panels.labels.workers[run_id, health.worker].look(theme).colour),
                health.condition,
                *health.wording,
            )
            for health in kept
        ],
    }

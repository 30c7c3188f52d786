"""One page's workspace: what it is told about runs, and what it may do to them."""

import time
from typing import Any

import msgspec

from plotcast.analysis import facts
from plotcast.sources.editing import edit_directories
from plotcast.store.attributes import Edit
from plotcast.viewer.drawing.theme import Theme, css
from plotcast.viewer.fronts.web import run_requests as requests
from plotcast.viewer.fronts.web.protocol import pack
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.fronts.web.workspace import roster
from plotcast.viewer.fronts.web.workspace.listing import Listing
from plotcast.viewer.state import run_facts
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.state.run_table import OUTCOME
from plotcast.viewer.subscriber import FrontSubscriber

_PERIOD_SECONDS, _TIME_SHARE = 1.0, 0.03  # for news that the user did not cause
_MOST_COMPARED = 50


class Workspace:
    def __init__(
        self,
        controls: Controls,
        send_window: SendWindow,
        subscriber: FrontSubscriber,
        may_edit: bool,
    ) -> None:
        self._controls, self._panels, self._send_window = controls, controls.panels, send_window
        self._subscriber, self._may_edit = subscriber, may_edit
        self._listing = Listing(self._panels)
        self._health = self._choices = self._content = object()
        self._mistake = ""
        self._due = 0.0

    def tell(self, theme: Theme) -> None:
        panels, view, state = self._panels, self._panels.view, self._send_window.state
        total = len(panels.catalog.runs.started)
        table = view.workspace.table or ("open" if total >= roster.TABLE_FROM else "closed")
        shown = len(panels.selection.shown)
        state("frame", table=table, total=total, shown=shown, mistake=self._mistake)
        choices = (view.runs, view.workspace, table, theme, view.paused, panels.selection.shown)
        if self._health is not panels.health() or choices != self._choices:
            self._health = panels.health()
            state("roster", **roster.roster_of(panels, theme))
            state("findings", **roster.findings_of(panels))
        started, is_news = time.monotonic(), choices == self._choices
        self._choices = choices
        if is_news and started < self._due:
            return
        is_listed = table != "closed" or view.workspace.section == "charts"
        needs_table = is_listed or view.workspace.section or view.runs.page
        content = (needs_table and panels.table.revision, panels.labels.layout)
        if is_news and content == self._content:
            return
        self._content = content
        if is_listed and (news := self._listing.news(theme)):
            self._send_window.send(pack({"type": "listing", "news": news}, b""), binary=True)
        state("run", page=self._page(theme))
        state("differences", differences=self._differences(theme))
        self._due = started + max(_PERIOD_SECONDS, (time.monotonic() - started) / _TIME_SHARE)

    def act(self, request: requests.Request) -> None:
        runs = self._controls.runs
        match request:
            case requests.Where(text):
                self._filter(text)
            case requests.Sort(column):
                runs.sort_by(column)
            case requests.Columns(columns):
                runs.set_columns(columns)
            case requests.Group(columns):
                runs.group_by(columns)
            case requests.Colour(column):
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
            case requests.Edit():
                self._edit(request)

    def _filter(self, text: str) -> None:
        """A mistake is shown under its field, where the mark of its column lines up."""
        try:
            self._controls.runs.filter(text)
            self._mistake = ""
        except ValueError as error:
            self._mistake = str(error)

    def _edit(self, request: requests.Edit) -> None:
        if not self._may_edit:
            raise ValueError("only the page itself can edit runs; otherwise use plotcast edit")

        def change(known: Edit) -> Edit:
            note = known.note if request.note is None else request.note
            name, tags = request.name or known.name, known.tags | request.tags
            return msgspec.structs.replace(known, name=name, tags=tags, note=note)

        self._subscriber.edit(request.run, change)
        self._controls.change(paused=False)  # or the edit would not show

    def _page(self, theme: Theme) -> dict[str, Any] | None:
        panels, chosen = self._panels, self._panels.view.runs.page
        if chosen is None:
            return None
        if (run := panels.table.subjects.get(chosen)) is None:
            return {"id": chosen}
        runs = run.runs
        return {
            "id": run.id,
            "name": runs.name(run.id),
            "colour": css(panels.labels.runs[run.id].look(theme).colour),
            "outcome": run.value(OUTCOME),
            "started": runs.started[run.id],
            "workers": len(facts.workers_of(runs, run.id)),
            "tags": facts.tags_of(runs, run.id),
            "note": runs.edit(run.id).note,
            "isRecorded": bool(edit_directories(runs.members(run.id))),
            "sections": [
                (heading, list(texts.items()))
                for heading, texts in run_facts.sections_of(run).items()
            ],
        }

    def _differences(self, theme: Theme) -> dict[str, Any] | None:
        panels = self._panels
        if panels.view.workspace.section != "differences":
            return None
        shown = [run for run in panels.table.rows if run.id in panels.selection.shown]
        runs = shown[:_MOST_COMPARED]
        return {
            "runs": [
                (run.id, run.runs.name(run.id), css(panels.labels.runs[run.id].look(theme).colour))
                for run in runs
            ],
            "more": len(shown) - len(runs),
            "sections": [(name, *found) for name, found in run_facts.differences(runs).items()],
        }

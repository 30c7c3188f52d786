"""One page's workspace: what it is told about runs, and what it may do to them."""

from typing import Any

from plotcast.analysis.health import gravest_first
from plotcast.viewer.drawing.theme import Theme
from plotcast.viewer.fronts.web.send_window import SendWindow
from plotcast.viewer.fronts.web.workspace import requests
from plotcast.viewer.panels.workers import condition_text
from plotcast.viewer.state.controls import Controls
from plotcast.viewer.subscriber import FrontSubscriber

_MOST_CHIPS, _MOST_IN_ORDER = 512, 16
_MOST_FINDINGS = 20


class Workspace:
    def __init__(
        self,
        controls: Controls,
        send_window: SendWindow,
        subscriber: FrontSubscriber,
        may_edit: bool,
    ) -> None:
        self._controls, self._panels, self.send_window = controls, controls.panels, send_window
        self._told_health: object = None

    def tell(self, theme: Theme) -> None:
        self._tell_workers()
        self._tell_findings()

    def act(self, request: requests.Request) -> None:
        runs = self._controls.runs
        match request:
            case requests.Where(text):
                runs.filter(text)
            case requests.Sort(column):
                runs.sort_by(column)

    def _tell_workers(self) -> None:
        panels, health = self._panels, self._panels.health()
        if health is self._told_health:
            return
        self._told_health = health
        runs: dict[str, dict[str, Any]] = {
            run: {
                "run": run,
                "name": panels.catalog.runs.name(run),
                "label": panels.catalog.runs.label(run),
                "hue": tag.hue,
                "count": 0,
                "workers": [],
            }
            for run, tag in panels.labels.runs.items()
        }
        for each in health:
            runs[each.run_id]["count"] += 1
            if runs[each.run_id]["count"] <= _MOST_CHIPS or each.is_troubled:
                hue = panels.labels.workers[each.run_id, each.worker].hue
                chip = (each.worker, hue, each.condition, condition_text(each))
                runs[each.run_id]["workers"].append(chip)
        for run in runs.values():
            if run["count"] > _MOST_IN_ORDER:  # so that those in trouble need no scrolling
                run["workers"].sort(key=lambda chip: gravest_first(chip[2]))
        self.send_window.state("roster", runs=list(runs.values()))

    def _tell_findings(self) -> None:
        panels, findings = self._panels, self._panels.findings()
        has_many = len(panels.catalog.runs.started) > 1
        shown = [
            {
                "kind": each.kind,
                "run": each.run if has_many else "",
                "lines": each.text.split("\n"),
                "stack": each.stack,
            }
            for each in findings[:_MOST_FINDINGS]
        ]
        self.send_window.state("findings", findings=shown, more=len(findings) - len(shown))

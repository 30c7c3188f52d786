"""The chips at the top of the page, and its findings."""

from typing import Any

from plotcast.analysis.diagnosis.health import Health, gravest_first
from plotcast.support import notices
from plotcast.viewer.drawing.theme import Theme, css
from plotcast.viewer.panels.workers import condition_parts
from plotcast.viewer.state.panels import Panels

TABLE_FROM = 3
"""So many runs are listed in the table, instead of as chips."""
_MOST_CHIPS, _MOST_IN_ORDER, _MOST_RUNS, _MOST_NAMES = 512, 16, 16, 6
_MOST_FINDINGS = 20
_ENDINGS = ("finished", "ended", "dead", "failed", "interrupted")


def roster_of(panels: Panels, theme: Theme) -> dict[str, Any]:
    runs, by_run = panels.catalog.runs, dict[str, list[Health]]()
    for each in panels.health():
        by_run.setdefault(each.run_id, []).append(each)
    listed = list(by_run)
    if len(by_run) >= TABLE_FROM:
        listed = [run for run in listed if len(by_run[run]) > 1 and run in panels.selection.shown]
        listed.sort(key=lambda run: not any(each.is_troubled for each in by_run[run]))
    is_over = all(each.condition in _ENDINGS for each in panels.health())
    return {
        "title": notices.listed(list(dict.fromkeys(map(runs.name, by_run))), _MOST_NAMES),
        "activity": "waiting" if not by_run else "ended" if is_over else "live",
        "several": len(by_run) > 1,
        "runs": [_chips(panels, theme, run, by_run[run]) for run in listed[:_MOST_RUNS]],
        "more": len(listed[_MOST_RUNS:]),
    }


def findings_of(panels: Panels) -> dict[str, Any]:
    findings, has_many = panels.findings(), len(panels.catalog.runs.started) > 1
    shown = [
        {
            "kind": each.kind,
            "run": each.run if has_many else "",
            "lines": each.text.split("\n"),
            "stack": each.stack,
        }
        for each in findings[:_MOST_FINDINGS]
    ]
    return {"findings": shown, "more": len(findings) - len(shown)}


def _chips(panels: Panels, theme: Theme, run: str, workers: list[Health]) -> dict[str, Any]:
    kept = [each for n, each in enumerate(workers) if n < _MOST_CHIPS or each.is_troubled]
    if len(workers) > _MOST_IN_ORDER:  # so that those in trouble need no scrolling
        kept.sort(key=lambda each: gravest_first(each.condition))
    return {
        "run": run,
        "label": panels.catalog.runs.label(run),
        "colour": css(panels.labels.runs[run].look(theme).colour),
        "shown": run in panels.selection.shown,
        "count": len(workers),
        "workers": [
            (
                each.worker,
                css(panels.labels.workers[run, each.worker].look(theme).colour),
                each.condition,
                *condition_parts(each),
            )
            for each in kept
        ],
    }

"""Applies the rules to a board that is drawn: while it runs, and at its end."""

import math
from collections.abc import Callable

from plotcast.analysis.checks.baseline import RUN, compared_names, open_baseline
from plotcast.analysis.checks.results import evaluate, expectation
from plotcast.analysis.checks.rules import Judgement, Rules, Verdict
from plotcast.analysis.checks.verdicts import describe, judge, judge_panels
from plotcast.analysis.expressions.measures import Measurements
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import FINDINGS
from plotcast.plots.style import Style
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.fronts.draw_budget import DrawBudget
from plotcast.viewer.panels.custom_attempts import attempts
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import View

_PERIOD_SECONDS = 0.25


class LiveChecks:
    """A front that shows nothing. Under `fail_fast` it gives up once a check can no longer hold."""

    is_open = True
    stays_open = False

    def __init__(
        self, rules: Rules, catalog: TraceCatalog, give_up: Callable[[], None] = lambda: None
    ) -> None:
        self._rules, self._catalog, self._give_up = rules, catalog, give_up
        self._baseline_runs: set[str] | None = None
        self._budget = DrawBudget(_PERIOD_SECONDS, share=0.1)
        self._seen_revision = 0
        self._given_up: Verdict | None = None
        self._needs_no_news = any(FINDINGS in check.values for check in rules.checks)  # a hang

    def update(self, changed: bool) -> float:
        self._add_baseline()
        is_seen = self._seen_revision == self._catalog.revision and not self._needs_no_news
        if not self._rules.fail_fast or self._given_up or is_seen:
            return math.inf
        if not self._budget.wait:
            self._seen_revision = self._catalog.revision
            with self._budget.working():
                self._look_for_final_failures()
        return self._budget.wait

    def close(self) -> None:
        pass

    def conclude(self, archive: Archive, progress: Progress = ignore_progress) -> Judgement:
        """Also marks the plots that failed."""
        self._add_baseline()
        verdicts, findings = judge(self._rules, archive, progress)
        if failed := self._given_up:  # ending a hung job may have left no trace of the hang
            verdicts = [failed if v.check == failed.check and v.passed else v for v in verdicts]
        if self._rules.strict:
            verdicts.append(judge_panels(self._panel_errors()))
        for verdict in verdicts:
            for name in verdict.failing_plots:
                self._catalog.mark_failure(name, verdict.check)
        return Judgement(verdicts, findings)

    def _add_baseline(self) -> None:
        """Not before the first data, for which it would be taken."""
        if self._rules.baseline and self._baseline_runs is None and self._catalog.revisions:
            archive = open_baseline(self._rules).as_new_run(RUN)
            archive.pour(self._catalog, compared_names(archive, self._rules))
            self._baseline_runs = set(archive.runs.ids())

    def _look_for_final_failures(self) -> None:
        runs = self._catalog.runs
        judged = [run for run in runs.ids() if run not in (self._baseline_runs or ())]
        measurements = Measurements(value for check in self._rules.checks for value in check.values)
        measurements.add(self._catalog, set(judged))
        for check in self._rules.checks:
            results = (
                evaluate(check.condition, Subject(runs, run, measurements)) for run in judged
            )
            if final := [each for found in results for each in found if each.is_final]:
                notices.tell(
                    notices.printable(f"{check.text} can no longer hold: {describe(final)}")
                )
                expected = expectation(check.condition)
                self._given_up = Verdict(check.text, False, expected, describe(final))
                self._give_up()
                return

    def _panel_errors(self) -> dict[str, str]:
        panels, painter = Panels(self._catalog, View(style=Style(panel=""))), Raster(640, 400, 1)
        panels.refresh()
        attempts.end_rests()
        errors = ((key.title, draw_card(panels, painter, key).error) for key in panels.keys)
        return {title: error for title, error in errors if error}

"""Applies the rules to a board that is drawn: while it runs, and at its end."""

import math
from collections.abc import Callable

from plotcast.analysis.checks.baseline import BASELINE_NAME, compared_names, open_baseline
from plotcast.analysis.checks.results import evaluate, expectation
from plotcast.analysis.checks.rules import Judgement, Rules, Verdict
from plotcast.analysis.checks.verdicts import describe, judge, judge_panels
from plotcast.analysis.runs.measures import Measure, Measurements
from plotcast.analysis.runs.run import FINDINGS, runs_of
from plotcast.plots import Scalar
from plotcast.plots.style import Style
from plotcast.sources.archive import Archive
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import View

_PERIOD_SECONDS, _TIME_SHARE, _SAVED_SECONDS = 0.25, 0.1, 0.05
_TRACES_PER_LOOK = 2000  # The page and the window wait while the checks look.
# All panels of scalars are drawn by the same code, and any series of numbers can be drawn.
_MOST_TRIED_LINES = 100


class LiveChecks:
    """A front that shows nothing. Under `fail_fast` it gives up once a check can no longer hold."""

    is_open = True
    stays_open = False

    def __init__(
        self, rules: Rules, catalog: TraceCatalog, give_up: Callable[[], None] = lambda: None
    ) -> None:
        self._rules, self._catalog, self._give_up = rules, catalog, give_up
        self._baseline_runs: set[str] | None = None
        self._allowance = Allowance(_TIME_SHARE, savings=_SAVED_SECONDS, shortest=_PERIOD_SECONDS)
        self._seen_revision = 0
        self._looks = self._looks_since_news = 0
        self._turns = 1  # how many looks it takes to see all plots of the widest glob
        self._given_up: Verdict | None = None
        # A job hangs without any news, so `healthy` can fail with time alone.
        self._needs_no_news = any(FINDINGS in check.values for check in rules.checks)

    def update(self, changed: bool) -> float:
        self._add_baseline()
        if self._seen_revision != self._catalog.revision:
            self._seen_revision, self._looks_since_news = self._catalog.revision, 0
        is_seen = self._looks_since_news >= self._turns and not self._needs_no_news
        if not self._rules.fail_fast or self._given_up or is_seen:
            return math.inf
        if not self._allowance.wait:
            self._looks, self._looks_since_news = self._looks + 1, self._looks_since_news + 1
            with self._allowance.working():
                self._look_for_final_failures()
        return self._allowance.wait

    def close(self) -> None:
        pass

    def conclude(self, archive: Archive, progress: Progress = ignore_progress) -> Judgement:
        """Judges the rules on the archive, and marks the plots that failed on the board."""
        self._add_baseline()
        verdicts, findings = judge(self._rules, archive, progress)
        if failed := self._given_up:  # Ending a hung job may have left no trace of the hang.
            verdicts = [failed if v.check == failed.check and v.passed else v for v in verdicts]
        if self._rules.strict:
            verdicts.append(self._judge_panels())
        for verdict in verdicts:
            for name in verdict.failing_plots:
                self._catalog.mark_failure(name, verdict.check)
        return Judgement(verdicts, findings)

    def _add_baseline(self) -> None:
        """Adds the baseline as a run. Before the first plot, it would pass for the job's data."""
        if self._rules.baseline and self._baseline_runs is None and self._catalog.revisions:
            archive = open_baseline(self._rules).as_new_run(BASELINE_NAME)
            archive.pour(self._catalog, compared_names(archive, self._rules))
            self._baseline_runs = set(archive.runs.ids())

    def _look_for_final_failures(self) -> None:
        runs = runs_of(
            self._catalog.runs, Measurements(catalog=self._catalog, narrow=self._in_turn)
        )
        runs = [run for run in runs if run.id not in (self._baseline_runs or ())]
        for check in self._rules.checks:
            results = (result for run in runs for result in evaluate(check.condition, run))
            if seen := describe([result for result in results if result.is_final]):
                notices.tell(notices.printable(f"{check.text} can no longer hold: {seen}"))
                self._given_up = Verdict(check.text, False, expectation(check.condition), seen)
                self._give_up()
                return

    def _in_turn(self, measure: Measure, names: list[str]) -> list[str]:
        """Returns those of a glob's names whose turn it is. One of them is enough to fail a check.

        The Store flags the series that have a NaN or an infinity, so those need not wait.
        """
        registry = self._catalog.runs
        most = max(1, _TRACES_PER_LOOK * len(registry.started) // len(registry.arrivals))
        if len(names) <= most:
            return names
        flagged = set[str]().union(*(p.about.nonfinite for p in registry.presences.values()))
        if measure.function == "finite" and not flagged:
            objects = {name for name, kind in self._catalog.kinds if kind != Scalar.kind}
            names = list(filter(objects.__contains__, names))
        turns = max(1, math.ceil(len(names) / most))
        self._turns = max(self._turns, turns)
        urgent = list(filter(flagged.__contains__, names))[:most]
        return list(dict.fromkeys([*urgent, *names[self._looks % turns :: turns]]))

    def _judge_panels(self) -> Verdict:
        panels, painter = Panels(self._catalog, View(style=Style(panel=""))), Raster(640, 400, 1)
        panels.refresh()
        panels.custom_plots.end_rests()
        untried = set([key for key in panels.keys if key.kind == Scalar.kind][_MOST_TRIED_LINES:])
        tried = (key for key in panels.keys if key not in untried)
        errors = ((key.title, draw_card(panels, painter, key).error) for key in tried)
        return judge_panels({title: error for title, error in errors if error}, len(untried))

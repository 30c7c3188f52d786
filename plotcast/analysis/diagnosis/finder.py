"""Gives all findings of a run, causes first, and its warnings.

To add a kind of finding, write a function that takes the RunEvidence and yields Findings, and list
it in `_FINDERS`. Every front, `healthy` and the notifier then have it. A kind of warning yields
RunWarnings, and is listed in `_WARNERS`.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator

from plotcast.analysis.code import code_of
from plotcast.analysis.diagnosis.divergence import divergence
from plotcast.analysis.diagnosis.endings import first_ending
from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import Finding, named
from plotcast.analysis.diagnosis.hangs import hang
from plotcast.analysis.diagnosis.input_waits import input_waits
from plotcast.analysis.diagnosis.logged import Logged
from plotcast.analysis.diagnosis.resources import filling
from plotcast.analysis.diagnosis.slowdown import slowdown
from plotcast.analysis.diagnosis.stragglers import stragglers
from plotcast.store.activity import Alert, Place
from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs
from plotcast.store.traces import TraceCatalog
from plotcast.support import notices
from plotcast.support.allowance import Allowance

_PERIOD_SECONDS, _TIME_SHARE = 0.5, 0.02
_WARNING_PERIOD_SECONDS, _TURN_SECONDS = 2.0, 0.1
_Finder = Callable[[RunEvidence], Iterable[Finding]]


class LiveFinder:
    """Keeps a viewer's findings and warnings current, at a small share of its time.

    It looks again at once when a worker comes or ends. Otherwise it looks as often as is cheap,
    since a job hangs without any news.
    """

    def __init__(self, *, is_interactive: bool = False) -> None:
        """A front that asks again by itself gets the warnings of many runs over several turns."""
        self.is_behind = False
        """Whether some runs have yet to be looked at for warnings."""
        self._turn_seconds = _TURN_SECONDS if is_interactive else math.inf
        self._found: list[Finding] = []
        self._basis: object = None
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)
        self._warned: dict[str, tuple[object, list[Finding]]] = {}  # by run, with their basis
        self._warning = Allowance(_TIME_SHARE, shortest=_WARNING_PERIOD_SECONDS)

    def findings(self, catalog: TraceCatalog) -> list[Finding]:
        """Returns the findings of all runs, and then their warnings."""
        basis = (id(catalog), catalog.runs.revision)
        if basis != self._basis or not self._allowance.wait:
            with self._allowance.working():
                self._basis, self._found = basis, catalog_findings(catalog)
        is_due = not self._warning.wait
        with self._warning.working() if is_due else contextlib.nullcontext():
            return [*self._found, *self._warnings(catalog, is_due)]

    def _warnings(self, catalog: TraceCatalog, is_due: bool) -> list[Finding]:
        """Looks at a run again only after news of it, and at once only if it has just ended."""
        registry, began = catalog.runs, time.monotonic()
        logged, known, self._warned = Logged(catalog), self._warned, {}
        self.is_behind = False
        for run_id in reversed(registry.ids()):
            members = registry.members(run_id)
            has_ended = all(member.ended for member in members)
            basis = (has_ended, registry.label(run_id), has_ended and _news(catalog, members))
            entry = known.get(run_id)
            if entry is None and time.monotonic() - began > self._turn_seconds:
                self.is_behind = True
                continue
            if entry is None or entry[0] != basis or (is_due and not has_ended):
                entry = (basis, warnings_of(registry, run_id, logged))
            self._warned[run_id] = entry
        return [warning for _, own in reversed(self._warned.values()) for warning in own]


def _news(catalog: TraceCatalog, members: list[Presence]) -> list[object]:
    """Returns what changes when more is heard or read of a run that has ended."""
    arrivals = (catalog.latest_news.get(member.identity.id, (0.0,))[0] for member in members)
    return [*arrivals, *((member.last_heard, id(member.source)) for member in members)]


def catalog_findings(catalog: TraceCatalog) -> list[Finding]:
    """Returns the findings of all runs in the catalog, run by run."""
    logged, registry = Logged(catalog), catalog.runs
    return [found for run_id in registry.ids() for found in findings_of(registry, run_id, logged)]


def findings_of(registry: Runs, run_id: str, logged: Logged) -> list[Finding]:
    return _found_by(_FINDERS, RunEvidence(registry, run_id, logged))


def catalog_warnings(catalog: TraceCatalog) -> list[Finding]:
    logged, registry = Logged(catalog), catalog.runs
    return [found for run_id in registry.ids() for found in warnings_of(registry, run_id, logged)]


def warnings_of(registry: Runs, run_id: str, logged: Logged) -> list[Finding]:
    return _found_by(_WARNERS, RunEvidence(registry, run_id, logged))


def _found_by(finders: Iterable[_Finder], evidence: RunEvidence) -> list[Finding]:
    registry, run_id = evidence.registry, evidence.run_id
    label = registry.label(run_id)
    found = [finding.in_run(run_id, label) for finder in finders for finding in finder(evidence)]
    return [f.with_source(code_of(registry, run_id)) if f.file else f for f in found]


def _stops(evidence: RunEvidence) -> Iterator[Finding]:
    """Yields what stopped the run: a hang, the first exception or kill, or both if unrelated.

    A worker that is killed or gives up in a hung job is a victim, and is named with the hang.
    """
    hung = hang(evidence)
    workers = [worker for worker in evidence.workers if not worker.is_late]
    if hung:
        yield hung
        may_have_ended = any(worker.error and not worker.lost_a_peer for worker in workers)
    else:
        may_have_ended = any(worker.outcome in ("failed", "killed") for worker in workers)
    if not may_have_ended or (ended := first_ending(evidence)) is None:
        return
    if not hung or (ended.kind != "killed" and ended.causes.keys().isdisjoint(hung.causes)):
        yield ended


def _nonfinite(evidence: RunEvidence) -> Iterator[Finding]:
    """Yields the first series that turned NaN or infinite.

    Workers are compared by step, since their clocks differ. Series are compared by time, since
    their steps do.
    """
    if not (onsets := evidence.logged.onsets.get(evidence.run_id)):
        return
    name = min(onsets, key=lambda series: min(onsets[series]).time)
    first = min(onsets[name])
    at_once = [onset.worker for onset in onsets[name] if onset.step == first.step]
    details = [f"{named(at_once)} logged it for {name}"]
    if later := [onset.worker for onset in onsets[name] if onset.step != first.step]:
        details.append(f"{named(later)} followed")
    if other_series := [series for series in onsets if series != name]:
        details.append(f"then also in {notices.listed(other_series, 3)}")
    yield Finding(
        kind="nonfinite",
        headline=f"first had {'NaN' if math.isnan(first.value) else 'an infinity'}",
        details=details,
        causes=dict.fromkeys([first.worker, *at_once], Place()),
        place=Place(),
        step=first.step,
    )


def _alerts(evidence: RunEvidence) -> Iterator[Finding]:
    """Yields the job's own alerts, oldest first. Ranks that say the same at one step share one."""
    registry = evidence.registry
    alike: dict[tuple[str, int | None], dict[str, Alert]] = {}
    for process in reversed(registry.by_priority(evidence.run_id)):
        for alert in process.about.alerts:
            worker = registry.worker_of(process.identity.id)[1]
            alike.setdefault((alert.text, alert.step), {})[worker] = alert
    for by_worker in sorted(alike.values(), key=lambda said: min(a.time for a in said.values())):
        first = next(iter(by_worker.values()))
        text = " ".join(first.text.split())
        yield Finding(
            kind="alert",
            headline="alert",
            details=[f"{named(by_worker)} said: {text}"],
            causes={worker: alert.place for worker, alert in by_worker.items()},
            place=first.place,
            step=first.step,
            topic=text,
        )


_FINDERS = (_stops, _nonfinite, stragglers, _alerts)
_WARNERS = (divergence, filling, slowdown, input_waits)

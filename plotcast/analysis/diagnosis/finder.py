"""All findings of a run, causes first."""

import functools
import time
from collections.abc import Iterator

from plotcast.analysis.diagnosis.endings import first_ending
from plotcast.analysis.diagnosis.finding import STOPS, Draft, Finding, named
from plotcast.analysis.diagnosis.hangs import hang
from plotcast.analysis.diagnosis.logged import Logged, NonFinite
from plotcast.analysis.diagnosis.stragglers import straggler
from plotcast.analysis.diagnosis.workers import current_workers
from plotcast.store.activity import Alert, Place
from plotcast.store.runs import Runs
from plotcast.store.traces import TraceCatalog
from plotcast.support import environment, notices

_PERIOD_SECONDS, _TIME_SHARE = 0.5, 0.02


class LiveFinder:
    """Looks again when a worker comes or ends, and else only as often as is cheap."""

    def __init__(self) -> None:
        self._found: list[Finding] = []
        self._basis: object = None
        self._due = 0.0

    def findings(self, catalog: TraceCatalog) -> list[Finding]:
        basis, started = (id(catalog), catalog.runs.revision), time.monotonic()
        if basis != self._basis or started >= self._due:
            self._basis, self._found = basis, catalog_findings(catalog)
            self._due = started + max(_PERIOD_SECONDS, (time.monotonic() - started) / _TIME_SHARE)
        return self._found


def catalog_findings(catalog: TraceCatalog) -> list[Finding]:
    logged, runs = Logged(catalog), catalog.runs
    return [each for run in runs.ids() for each in findings_of(runs, run, logged)]


def findings_of(runs: Runs, run: str, logged: Logged) -> list[Finding]:
    workers = current_workers(runs, run)
    reaches = functools.cache(lambda: logged.reaches(run, (each.name for each in workers)))
    hung, ended = hang(workers, reaches, environment.seconds("hang_after")), None
    # Who is killed or gives up in a hung job is named with the hang.
    if any(w.error and not w.lost_a_peer for w in workers) or (
        not hung and any(each.outcome in ("failed", "killed") for each in workers)
    ):
        ended = first_ending(workers, reaches())
    if hung and ended and (ended.kind == "killed" or set(ended.workers) & set(hung.workers)):
        ended = None
    drafts = [hung, ended, _nonfinite(logged.nonfinite.get(run, {})), straggler(workers)]
    return [each.of(run, runs.label(run)) for each in (*drafts, *_alerts(runs, run)) if each]


def first_cause(findings: list[Finding]) -> Finding | None:
    return next((each for each in findings if each.kind in STOPS), None)


def _nonfinite(by_name: dict[str, list[NonFinite]]) -> Draft | None:
    """Workers are compared by step, since clocks differ; names by time, since their steps do."""
    if not by_name:
        return None
    name = min(by_name, key=lambda each: min(by_name[each]).time)
    first = min(by_name[name])
    alike = [each.worker for each in by_name[name] if each.step == first.step]
    value = "NaN" if first.value != first.value else "an infinity"
    lines = [f"{named(alike)} logged it for {name}"]
    if later := [each.worker for each in by_name[name] if each.step != first.step]:
        lines.append(f"{named(later)} followed")
    if others := [each for each in by_name if each != name]:
        lines.append(f"then also in {notices.listed(others, 3)}")
    workers = list(dict.fromkeys([first.worker, *alike]))
    return Draft("nonfinite", f"first had {value}", workers, first.step, Place(), lines)


def _alerts(runs: Runs, run: str) -> Iterator[Draft]:
    """Ranks that say the same share one."""
    said: dict[tuple[str, int | None], dict[str, Alert]] = {}
    for presence in reversed(runs.by_priority(run)):
        for alert in presence.about.alerts:
            worker = runs.worker_of(presence.identity.id)[1]
            said.setdefault((alert.text, alert.step), {})[worker] = alert
    for by_worker in sorted(said.values(), key=lambda each: min(a.time for a in each.values())):
        alert = next(iter(by_worker.values()))
        lines = [f"{named(by_worker)} said: {' '.join(alert.text.split())}"]
        yield Draft("alert", "alert", list(by_worker), alert.step, alert.place, lines)

"""A front that shows nothing: it posts each finding, and each run's end, to a webhook."""

import time
from collections.abc import Hashable, Iterator
from typing import Any

from plotcast.analysis.diagnosis.finder import LiveFinder, catalog_findings
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.facts import outcome_of
from plotcast.store.traces import TraceCatalog
from plotcast.support.notices import printable
from plotcast.viewer.fronts.webhook import Webhook

_SETTLE_SECONDS = 1.5  # the cause may be heard of after its consequences
_PERIOD_SECONDS = 0.5


class Notifier:
    is_open = True
    stays_open = False

    def __init__(self, catalog: TraceCatalog, webhook: Webhook, since: float) -> None:
        """Runs that had ended by `since` are no news."""
        self._catalog, self._webhook, self._since = catalog, webhook, since
        self._finder = LiveFinder()
        self._first_seen: dict[Hashable, float] = {}
        self._posted: set[Hashable] = set()
        self._due = 0.0

    def update(self, changed: bool) -> float:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PERIOD_SECONDS
            news = dict(self._news(self._finder.findings(self._catalog)))
            self._first_seen = {key: self._first_seen.get(key, now) for key in news}
            for key, message in news.items():
                if now - self._first_seen[key] >= _SETTLE_SECONDS:
                    self._post(key, message)
        return self._due - now

    def close(self) -> None:
        for key, message in self._news(catalog_findings(self._catalog)):
            self._post(key, message)
        self._webhook.close()

    def _post(self, key: Hashable, message: dict[str, Any]) -> None:
        self._posted.add(key)
        self._webhook.post(message)

    def _news(self, findings: list[Finding]) -> Iterator[tuple[Hashable, dict[str, Any]]]:
        runs = self._catalog.runs
        current = {
            runs.worker_of(publisher)[0]
            for publisher, each in runs.presences.items()
            if not each.ended or not each.is_from_file or each.last_heard >= self._since
        }
        for finding in findings:
            if finding.run_id in current and (key := _key(finding)) not in self._posted:
                yield key, {"text": finding.report, "event": "finding", "finding": finding}
        for run in filter(current.__contains__, runs.ids()):
            ending = (run, runs.members(run)[-1].identity.id)
            if ending not in self._posted and (outcome := outcome_of(runs, run)) != "running":
                name = printable(f"{runs.label(run)} {run[:6]}")
                facts = {"event": "end", "run": runs.label(run), "run_id": run, "outcome": outcome}
                yield ending, {"text": f"{name} has ended: {outcome}", **facts}


def _key(finding: Finding) -> Hashable:
    """Its text changes as a hang goes on, and as more workers join in."""
    if finding.kind == "alert":
        return finding.run_id, finding.kind, finding.text.partition(" said: ")[2]
    if finding.kind == "nonfinite":
        return finding.run_id, finding.kind
    step = None if finding.kind in ("exception", "killed") else finding.step
    return finding.run_id, finding.kind, finding.worker, finding.line, step

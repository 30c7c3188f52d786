"""A front that shows nothing: it posts each finding, warning and end of a run to a webhook."""

import time
from collections.abc import Hashable, Iterator

from plotcast.analysis.diagnosis.finder import LiveFinder, catalog_findings, catalog_warnings
from plotcast.analysis.diagnosis.finding import Finding
from plotcast.analysis.diagnosis.warning import RunWarning
from plotcast.analysis.runs.run import Run
from plotcast.store.identity import short_id
from plotcast.store.traces import TraceCatalog
from plotcast.support.allowance import Allowance
from plotcast.support.notices import printable
from plotcast.viewer.fronts.webhook import Message, Webhook

# News is posted only once it has lasted this long, since a cause may be heard after its victims.
_SETTLE_SECONDS = 1.5
_PERIOD_SECONDS, _TIME_SHARE = 0.5, 0.1


class Notifier:
    is_open = True
    stays_open = False

    def __init__(self, catalog: TraceCatalog, webhook: Webhook, since: float) -> None:
        """Nothing is posted about recorded runs that had ended by the Unix time `since`."""
        self._catalog, self._webhook, self._since = catalog, webhook, since
        self._finder = LiveFinder(is_interactive=True)
        self._first_seen: dict[Hashable, float] = {}
        self._posted: set[Hashable] = set()
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)

    def update(self, changed: bool) -> float:
        if not self._allowance.wait:
            with self._allowance.working():
                news = dict(self._news(self._finder.findings(self._catalog)))
            now = time.monotonic()
            self._first_seen = {key: self._first_seen.get(key, now) for key in news}
            for key, message in news.items():
                if now - self._first_seen[key] >= _SETTLE_SECONDS:
                    self._post(key, message)
        return self._allowance.wait

    def close(self) -> None:
        found = [*catalog_findings(self._catalog), *catalog_warnings(self._catalog)]
        for key, message in self._news(found):
            self._post(key, message)
        self._webhook.close()

    def _post(self, key: Hashable, message: Message) -> None:
        self._posted.add(key)
        self._webhook.post(message)

    def _news(self, findings: list[Finding]) -> Iterator[tuple[Hashable, Message]]:
        """Yields each message that has not been posted, with a key that tells it from others."""
        registry = self._catalog.runs
        current = {
            registry.worker_of(publisher)[0]
            for publisher, presence in registry.presences.items()
            if not (presence.ended and presence.is_from_file) or presence.last_heard >= self._since
        }
        for finding in findings:
            event = "warning" if isinstance(finding, RunWarning) else "finding"
            # A job that has ended in an early hang will not come out of it.
            is_due = not finding.is_early or (
                event == "finding" and Run(registry, finding.run_id).outcome != "running"
            )
            if finding.run_id in current and is_due and finding.identity not in self._posted:
                message = {"text": finding.report, "event": event, event: finding.to_json()}
                yield finding.identity, message
        for run in (Run(registry, run_id) for run_id in registry.ids() if run_id in current):
            key = (run.id, run.processes[-1].identity.id)  # A run that is resumed ends again.
            if key not in self._posted and run.outcome != "running":
                text = printable(f"{run.label} {short_id(run.id)} has ended: {run.outcome}")
                about = {"run": run.label, "run_id": run.id, "outcome": run.outcome}
                yield key, {"text": text, "event": "end", **about}

"""`--where` for a viewer. A live run comes and goes as its values change."""

import time
from collections.abc import Mapping

import msgspec

from plotcast.analysis.expressions.matching import matches
from plotcast.analysis.expressions.measures import Measurements
from plotcast.analysis.expressions.subjects import Subject
from plotcast.analysis.expressions.syntax import Expression
from plotcast.sources.replay import News
from plotcast.store.liveness import Presence
from plotcast.store.store import Key
from plotcast.store.traces import TraceCatalog
from plotcast.store.tracks import Snapshot

_PERIOD_SECONDS = 0.25


class RunFilter:
    """Stands between a receiver and a catalog, and passes on only the runs that match."""

    def __init__(self, where: Expression) -> None:
        self._where, self._all = where, TraceCatalog()
        self._snapshots: dict[str, dict[Key, Snapshot]] = {}  # by publisher
        self._shown: set[str] = set()
        self._unjudged: set[str] = set()
        self._judge_at = 0.0

    @property
    def expects_more(self) -> bool:
        """A live run that does not match may yet do so."""
        return bool(self._unjudged) or not all(p.ended for p in self._all.runs.presences.values())

    def pass_on(self, presences: Mapping[str, Presence], snapshots: Mapping[Key, Snapshot]) -> News:
        self._all.absorb(presences, snapshots)
        for key, snapshot in snapshots.items():
            self._snapshots.setdefault(key[0], {})[key] = snapshot
        self._unjudged |= {*presences, *(publisher for publisher, _ in snapshots)}
        news: News = (
            {
                p: each if each.evicted else self._fixed(p)
                for p, each in presences.items()
                if p in self._shown
            },
            {key: each for key, each in snapshots.items() if key[0] in self._shown},
        )
        for publisher in (p for p, each in presences.items() if each.evicted):
            self._snapshots.pop(publisher, None)
            self._shown.discard(publisher)
        if self._unjudged and (started := time.monotonic()) >= self._judge_at:
            self._judge(news)
            self._judge_at = started + max(_PERIOD_SECONDS, 10 * (time.monotonic() - started))
        return news

    def _judge(self, news: News) -> None:
        runs, measurements = self._all.runs, Measurements(self._where.values)
        changed = {runs.memberships[p].run_id for p in self._unjudged if p in runs.memberships}
        self._unjudged = set()
        measurements.add(self._all, changed)
        for run in (each for each in runs.ids() if each in changed):
            members = [each.identity.id for each in runs.members(run)]
            if matches(self._where.condition, Subject(runs, run, measurements)):
                for publisher in (each for each in members if each not in self._shown):
                    news[0][publisher] = self._fixed(publisher)
                    news[1].update(self._snapshots.get(publisher, {}))
                self._shown.update(members)
                continue
            for publisher in self._shown.intersection(members):
                news[0][publisher] = msgspec.structs.replace(self._fixed(publisher), evicted=True)
                for key in self._snapshots.get(publisher, ()):
                    news[1].pop(key, None)
            self._shown.difference_update(members)

    def _fixed(self, publisher: str) -> Presence:
        """A guess at its run depends on publishers that are not passed on."""
        runs = self._all.runs
        presence, membership = runs.presences[publisher], runs.memberships[publisher]
        about = msgspec.structs.replace(presence.about, membership=membership)
        return msgspec.structs.replace(presence, about=about)

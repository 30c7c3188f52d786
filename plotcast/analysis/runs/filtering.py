"""Applies a viewer's `--where`, under which a live run comes and goes as its values change."""

from collections.abc import Mapping

import msgspec

from plotcast.analysis.runs.measures import Measurements
from plotcast.analysis.runs.queries import Where
from plotcast.analysis.runs.run import Run
from plotcast.store.liveness import Presence
from plotcast.store.store import Key
from plotcast.store.traces import News, TraceCatalog
from plotcast.store.tracks import Snapshot
from plotcast.support.allowance import Allowance

_PERIOD_SECONDS, _TIME_SHARE = 0.25, 0.1


class RunFilter:
    """Stands between a receiver and a viewer's catalog, and passes on only the runs that match.

    It keeps all news in a catalog of its own, to judge the runs by. When a run comes to match, all
    that it has logged so far is passed on. When it no longer does, it is passed on as evicted.
    """

    def __init__(self, where: Where) -> None:
        self._where, self._all = where, TraceCatalog()
        self._snapshots_by_publisher: dict[str, dict[Key, Snapshot]] = {}
        self._shown: set[str] = set()
        self._unjudged: set[str] = set()  # These publishers have had news since the last judging.
        self._allowance = Allowance(_TIME_SHARE, shortest=_PERIOD_SECONDS)

    @property
    def expects_more(self) -> bool:
        """Whether a run that does not match may yet do so."""
        presences = self._all.runs.presences.values()
        return bool(self._unjudged) or not all(presence.ended for presence in presences)

    def pass_on(self, presences: Mapping[str, Presence], snapshots: Mapping[Key, Snapshot]) -> News:
        self._all.absorb(presences, snapshots)
        for key, snapshot in snapshots.items():
            self._snapshots_by_publisher.setdefault(key[0], {})[key] = snapshot
        self._unjudged |= {*presences, *(publisher for publisher, _ in snapshots)}
        news: News = (
            {
                publisher: presence
                if presence.evicted or presence.identity.stands_in
                else self._pinned(publisher)
                for publisher, presence in presences.items()
                if publisher in self._shown
            },
            {key: snapshot for key, snapshot in snapshots.items() if key[0] in self._shown},
        )
        for publisher, presence in presences.items():
            if presence.evicted:
                self._snapshots_by_publisher.pop(publisher, None)
                self._shown.discard(publisher)
        if self._unjudged and not self._allowance.wait:
            with self._allowance.working():
                self._judge(news)
        return news

    def _judge(self, news: News) -> None:
        """Adds to the news that runs have come to match, or no longer do."""
        registry, measurements = self._all.runs, Measurements(catalog=self._all)
        changed = {registry.worker_of(p)[0] for p in self._unjudged if p in registry.presences}
        self._unjudged = set()
        presences, snapshots = news
        for run_id in filter(changed.__contains__, registry.ids()):
            run = Run(registry, run_id, measurements)
            matches = self._where.matches(run)
            visitors = (stand_in for stand_in, _ in registry.visitors(run_id))
            at_home = (s for s in visitors if registry.worker_of(s.identity.id)[0] == run_id)
            for publisher in (process.identity.id for process in (*run.processes, *at_home)):
                own = self._snapshots_by_publisher.get(publisher, {})
                if matches and publisher not in self._shown:
                    self._shown.add(publisher)
                    presences[publisher] = self._pinned(publisher)
                    snapshots.update(own)
                elif not matches and publisher in self._shown:
                    self._shown.remove(publisher)
                    evicted = msgspec.structs.replace(self._pinned(publisher), evicted=True)
                    presences[publisher] = evicted
                    for key in own:
                        snapshots.pop(key, None)

    def _pinned(self, publisher: str) -> Presence:
        """Returns its presence, with the run that it was given here.

        That run may depend on publishers which are not passed on, so the viewer's catalog could not
        work it out again.
        """
        registry = self._all.runs
        presence, membership = registry.presences[publisher], registry.memberships[publisher]
        if presence.identity.stands_in:
            return presence
        about = msgspec.structs.replace(presence.about, membership=membership)
        return msgspec.structs.replace(presence, about=about)

"""What findings need from a run's plots: how far each worker came, and the first NaN."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from plotcast.store.runs import WorkerKey
from plotcast.store.traces import TraceCatalog

_MOST_LIVE_NAMES = 256  # a viewer asks every second


class Reach(NamedTuple):
    step: int
    name: str
    """Of the plot with the highest step."""
    is_given: bool = True
    """A step that was only counted says less."""


class NonFinite(NamedTuple):
    step: int
    time: float
    worker: str
    value: float


class Logged:
    """It is given catalogs one after the other, or one that it reads only as far as needed."""

    def __init__(self, live: TraceCatalog | None = None) -> None:
        self.nonfinite: dict[str, dict[str, list[NonFinite]]] = {}
        """By run and name: each worker's first."""
        self._reaches: dict[WorkerKey, Reach] = {}
        self._unread = live
        if live:
            self._add_nonfinite(live)

    def add(self, catalog: TraceCatalog) -> None:
        self._add_nonfinite(catalog)
        self._add_reaches(catalog, catalog.revisions)

    def reaches(self, run: str, workers: Iterable[str]) -> dict[str, Reach]:
        if catalog := self._unread:
            self._unread = None
            self._add_reaches(catalog, itertools.islice(catalog.revisions, _MOST_LIVE_NAMES))
        return {each: self._reaches[run, each] for each in workers if (run, each) in self._reaches}

    def _add_reaches(self, catalog: TraceCatalog, names: Iterable[str]) -> None:
        for name in names:
            for trace in catalog.traces(name):
                content, key = trace.content, (trace.run_id, trace.worker)
                if newest := content.newest:
                    counted = max(content.implicit, content.on_disk_implicit)
                    reach = Reach(newest[0], name, counted < content.count)
                    known = self._reaches.get(key, reach)
                    self._reaches[key] = max(known, reach, key=lambda r: (r.is_given, r))

    def _add_nonfinite(self, catalog: TraceCatalog) -> None:
        runs = catalog.runs
        flagged = {
            (name, runs.worker_of(publisher))
            for publisher, presence in runs.presences.items()
            for name in presence.about.nonfinite
        }
        for name in sorted({name for name, _ in flagged} & catalog.revisions.keys()):
            for trace in catalog.traces(name):
                if (name, (trace.run_id, trace.worker)) not in flagged:
                    continue
                points = trace.content.points
                if not (is_finite := np.isfinite(points["value"])).all():
                    step, value, moment = points[is_finite.argmin()].item()
                    found = self.nonfinite.setdefault(trace.run_id, {}).setdefault(name, [])
                    found.append(NonFinite(step, moment, trace.worker, value))


def step_of(worker: str, reaches: Mapping[str, Reach]) -> int | None:
    """For one that logs nothing, its run's."""
    own = reaches.get(worker)
    return own.step if own else max((each.step for each in reaches.values()), default=None)

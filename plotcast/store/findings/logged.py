"""What findings need from a run's plots: how far each worker came, and the first NaN."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from plotcast.plots.style import is_plot
from plotcast.store.runs import WorkerKey
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog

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
    """It is given summaries and catalogs one after the other, or one catalog that it reads only as
    far as needed.
    """

    def __init__(self, live: TraceCatalog | None = None) -> None:
        self.nonfinite: dict[str, dict[str, list[NonFinite]]] = {}
        """By run and name: each worker's first."""
        self._reaches: dict[WorkerKey, Reach] = {}
        self._summaries: dict[WorkerKey, Summaries] = {}
        self._live = live
        if live:
            self._add_nonfinite(live)

    def add(self, catalog: TraceCatalog) -> None:
        self._add_nonfinite(catalog)
        for name in catalog.revisions:
            for trace in catalog.traces(name):
                self._add_trace(name, trace)

    def add_summaries(self, worker: WorkerKey, summaries: Summaries) -> None:
        """They stand for all of that worker's plots."""
        self._summaries[worker] = summaries
        for name in sorted(summaries.nonfinite):
            own = summaries.of(name)
            first = NonFinite(own.nonfinite_step, own.nonfinite_time, worker[1], own.nonfinite)
            self.nonfinite.setdefault(worker[0], {}).setdefault(name, []).append(first)

    def reaches(self, run: str, workers: Iterable[str]) -> dict[str, Reach]:
        keys, live = [(run, each) for each in workers], self._live
        for key in keys:
            if summaries := self._summaries.get(key) or (live and live.summaries_of(key)):
                self._add_last_steps(key, summaries)
            elif live:
                for name in itertools.islice(live.revisions, _MOST_LIVE_NAMES):
                    if trace := live.trace_of(name, key):
                        self._add_trace(name, trace)
        return {key[1]: self._reaches[key] for key in keys if key in self._reaches}

    def _add_trace(self, name: str, trace: Trace) -> None:
        if newest := (content := trace.content).newest:
            counted = max(content.implicit, content.on_disk_implicit)
            reach = Reach(newest[0], name, counted < content.count)
            self._add_reach((trace.run_id, trace.worker), reach)

    def _add_last_steps(self, worker: WorkerKey, summaries: Summaries) -> None:
        for name in (each for each in summaries.layout if is_plot(each)):
            if (own := summaries.of(name)).held:
                self._add_reach(worker, Reach(own.last_step, name, own.implicit < own.logged))

    def _add_reach(self, worker: WorkerKey, reach: Reach) -> None:
        known = self._reaches.get(worker, reach)
        self._reaches[worker] = max(known, reach, key=lambda each: (each.is_given, each))

    def _add_nonfinite(self, catalog: TraceCatalog) -> None:
        runs, flagged = catalog.runs, dict[WorkerKey, set[str]]()
        for publisher, presence in runs.presences.items():
            if presence.about.nonfinite:
                flagged.setdefault(runs.worker_of(publisher), set()).update(
                    presence.about.nonfinite
                )
        for worker in runs.in_order(flagged.keys() - self._summaries.keys()):
            if summaries := catalog.summaries_of(worker):
                self.add_summaries(worker, summaries)
                continue
            for name in sorted(flagged[worker]):
                if not (trace := catalog.trace_of(name, worker)):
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

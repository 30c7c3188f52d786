"""What findings need from a run's plots: how far each worker came, and the first NaN."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from plotcast.analysis.diagnosis.nonfinite import Onset, onset_in, onsets_of, undecided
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
        """By run and name: where it went wrong for each worker."""
        self.undecided: set[str] = set()
        """The names whose points have to be added, although their summaries were."""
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
        self.undecided |= undecided(summaries)
        for name, onset in onsets_of(summaries).items():
            self._add_onset(worker, name, onset)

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
        for worker in runs.in_order(flagged):
            if worker not in self._summaries and (stored := catalog.summaries_of(worker)):
                self.add_summaries(worker, stored)
            summaries = self._summaries.get(worker)
            has_ended = runs.presences[runs.processes_of(worker)[-1]].ended
            for name in sorted(undecided(summaries) if summaries else flagged[worker]):
                trace = catalog.trace_of(name, worker)
                if trace and (onset := onset_in(name, trace.content.points, has_ended=has_ended)):
                    self._add_onset(worker, name, onset)

    def _add_onset(self, worker: WorkerKey, name: str, onset: Onset) -> None:
        found = NonFinite(onset.step, onset.time, worker[1], onset.value)
        self.nonfinite.setdefault(worker[0], {}).setdefault(name, []).append(found)


def step_of(worker: str, reaches: Mapping[str, Reach]) -> int | None:
    """For one that logs nothing, its run's."""
    own = reaches.get(worker)
    return own.step if own else max((each.step for each in reaches.values()), default=None)

"""What findings need from a run's plots: how far each worker came, and where a series broke.

Not every NaN or infinity is a sign of trouble, since healthy jobs log them all the time. A
precision is NaN until there is a positive, fp16 overflows now and then on purpose, and a best loss
starts as infinity. What no healthy job has is such a loss, or a series that had finite values and
then stays without them. Only those two count as broken.
"""

import itertools
import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plotcast.analysis.diagnosis.curves import Curves
from plotcast.plots.series import Points
from plotcast.plots.style import is_plot
from plotcast.sources.archive import Archive
from plotcast.store.runs import WorkerKey
from plotcast.store.summaries import Summaries
from plotcast.store.traces import Trace, TraceCatalog

_MOST_LIVE_NAMES = 256  # A viewer asks every second, so it cannot look at all of a large board.
_MOST_UNDECIDED = 1000  # A Store flags as many of one publisher's series, besides its losses.
_LOSS = re.compile(r"loss(?![_\- ]?scale)", re.IGNORECASE)
_BEST_SO_FAR = re.compile(r"(?<![a-z])(best|min|lowest)(?![a-z])", re.IGNORECASE)
# A series is broken after this many points in a row. A live job needs more, as it may yet recover.
_LIVE_STREAK, _LAST_INFINITIES = 10, 3


class Reach(NamedTuple):
    """The highest step that a worker has logged, and the name of the plot that has it."""

    step: int
    name: str
    is_given: bool = True
    """Whether the job gave the step. One that plotcast only counted up says less."""


class Onset(NamedTuple):
    """The point from which one worker's series is broken."""

    step: int
    time: float
    worker: str
    value: float


class Logged:
    """Collects the reaches and the onsets of some runs.

    A viewer passes its catalog, which is then read only as far as is needed. A reader of recordings
    cannot hold all plots at once, so it adds summaries, onsets and traces one after the other.
    """

    def __init__(self, live: TraceCatalog | None = None) -> None:
        self.onsets: dict[str, dict[str, list[Onset]]] = {}
        """The onset of each worker's broken series, by run and then by name."""
        self.undecided: set[str] = set()
        """The names whose summaries cannot tell if they are broken, so their points are needed."""
        self.archive: Archive | None = None
        """Where a reader of recordings lets warnings read what they need."""
        self._reaches: dict[WorkerKey, Reach] = {}
        self._summaries: dict[WorkerKey, Summaries] = {}
        self._live = live
        if live:
            self.add_onsets(live)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self._live or self.archive or TraceCatalog())

    def add_summaries(self, worker: WorkerKey, summaries: Summaries) -> None:
        """Adds the summaries of all that a worker logged, which stand in for its plots."""
        self._summaries[worker] = summaries
        self.undecided |= _undecided(summaries)
        for name in sorted(filter(_is_loss, summaries.nonfinite)):
            loss = summaries.of(name)
            self._add_onset(worker, name, loss.nonfinite_step, loss.nonfinite, loss.nonfinite_time)

    def reaches(self, run_id: str, workers: Iterable[str]) -> dict[str, Reach]:
        """Returns the reach of each of those workers that has logged anything."""
        keys, live = [(run_id, worker) for worker in workers], self._live
        for key in keys:
            if summaries := self._summaries.get(key) or (live and live.summaries_of(key)):
                self._add_last_steps(key, summaries)
            elif live:
                for name in itertools.islice(live.revisions, _MOST_LIVE_NAMES):
                    if trace := live.trace_of(name, key):
                        self.add_trace(name, trace)
        return {key[1]: self._reaches[key] for key in keys if key in self._reaches}

    def add_trace(self, name: str, trace: Trace) -> None:
        if newest := (content := trace.content).newest:
            counted = max(content.implicit, content.on_disk_implicit)
            reach = Reach(newest[0], name, counted < content.count)
            self._add_reach((trace.run_id, trace.worker), reach)

    def _add_last_steps(self, worker: WorkerKey, summaries: Summaries) -> None:
        columns = map(summaries.column, ("held", "implicit", "logged", "last_step"))
        ends = (
            (implicit < logged, step, name)
            for name, held, implicit, logged, step in zip(summaries.layout, *columns, strict=True)
            if held and is_plot(name)
        )
        if furthest := max(ends, default=None):
            is_given, step, name = furthest
            self._add_reach(worker, Reach(step, name, is_given))

    def _add_reach(self, worker: WorkerKey, new: Reach) -> None:
        known = self._reaches.get(worker)
        if known is None or (new.is_given, new) > (known.is_given, known):
            self._reaches[worker] = new

    def add_onsets(self, catalog: TraceCatalog) -> None:
        """Looks only at the series that the Store has flagged for a NaN or an infinity."""
        registry, flagged = catalog.runs, dict[WorkerKey, set[str]]()
        for publisher, presence in registry.presences.items():
            if names := presence.about.nonfinite:
                flagged.setdefault(registry.worker_of(publisher), set()).update(names)
        for worker in registry.in_order(flagged):
            if worker not in self._summaries and (stored := catalog.summaries_of(worker)):
                self.add_summaries(worker, stored)
            summaries = self._summaries.get(worker)
            has_ended = registry.presences[registry.processes_of(worker)[-1]].ended
            for name in sorted(_undecided(summaries) if summaries else flagged[worker]):
                if trace := catalog.trace_of(name, worker):
                    points = trace.content.points
                    if (row := _first_broken_row(name, points, has_ended=has_ended)) is not None:
                        self._add_onset(worker, name, *points[row].item())

    def _add_onset(
        self, worker: WorkerKey, name: str, step: int, value: float, time: float
    ) -> None:
        onset = Onset(step, time, worker[1], value)
        self.onsets.setdefault(worker[0], {}).setdefault(name, []).append(onset)


def _is_loss(name: str) -> bool:
    return bool(_LOSS.search(name)) and not _BEST_SO_FAR.search(name)


def _first_broken_row(name: str, points: Points, *, has_ended: bool) -> int | None:
    finite_rows = np.flatnonzero(is_finite := np.isfinite(points["value"]))
    if len(finite_rows) == len(points):
        return None
    if _is_loss(name):
        return int(is_finite.argmin())
    if not len(finite_rows):
        return None
    start = int(finite_rows[-1]) + 1
    streak = points["value"][start:]
    needed = 1 if np.isnan(streak).any() else _LAST_INFINITIES
    longest_recovered = int(np.diff(finite_rows).max(initial=1)) - 1
    needed = max(needed if has_ended else _LIVE_STREAK, 3 * longest_recovered)
    return start if len(streak) >= needed else None


def _undecided(summaries: Summaries) -> set[str]:
    """Returns the series that are no loss and do not end finite. Only their points can tell.

    When a large model diverges, that is all of them. A finding names only the first few, so only
    the earliest are taken, and of those first the ones that began finite.
    """
    plots = ((name, summaries.of(name)) for name in summaries.nonfinite)
    ranked = sorted(
        (not math.isfinite(plot.first), plot.nonfinite_time, name)
        for name, plot in plots
        if not math.isfinite(plot.last)
    )
    others = (name for *_, name in ranked if not _is_loss(name))
    return set(itertools.islice(others, _MOST_UNDECIDED))

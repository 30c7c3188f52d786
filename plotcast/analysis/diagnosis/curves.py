"""The few series that warnings are made from: a run's losses, and one that gives its pace.

Findings need no points of a closed recording, and a table of a thousand runs must not read any. So
these are read only when a run's warnings are asked for.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from plotcast.plots import Scalar
from plotcast.plots.style import is_plot
from plotcast.sources.archive import Archive
from plotcast.store.runs import WorkerKey
from plotcast.store.summaries import Summary
from plotcast.store.traces import Trace, TraceCatalog

# The cap on names holds for all runs together, and separately for losses, epochs and so on.
_MOST_NAMES, _MOST_WORKERS = 64, 8
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TELLING = re.compile("loss|epoch|rew|return|episode")
# The losses of two players, or of an agent that makes its own data, rise in healthy jobs.
_OF_A_GAME = frozenset({
    *("gan", "d", "g", "disc", "discriminator", "gen", "generator", "adv", "adversarial"),
    *("critic", "actor", "policy", "pg", "value", "vf", "q", "qf", "td", "dqn", "ppo"),
})  # fmt: skip
_OF_AN_AGENT = frozenset({"rew", "reward", "rewards", "return", "returns", "episode", "episodic"})
_HELD_OUT = frozenset({"val", "valid", "validation", "eval", "test", "dev"})


class Curve(NamedTuple):
    name: str
    trace: Trace
    summary: Summary | None
    """Its ends and extremes, if they are known without reading it."""


def words_of(name: str) -> set[str]:
    return {word.lower() for word in _WORDS.findall(name)}


def is_held_out(name: str) -> bool:
    return bool(words_of(name) & _HELD_OUT)


class _Names:
    """Picks from the names of all runs, which may be 50,000, the few that warnings look at."""

    def __init__(self, names: Collection[str]) -> None:
        self.count = len(names)
        telling = itertools.compress(names, map(_TELLING.search, map(str.lower, names)))
        words = {n: words_of(n) for n in sorted(telling, key=len)[: 4 * _MOST_NAMES]}
        self.losses = [name for name in words if "loss" in name.lower()][:_MOST_NAMES]
        self.epochs = [name for name in words if name.lower().endswith("epoch")][:_MOST_NAMES]
        self.of_games = [name for name in self.losses if words[name] & _OF_A_GAME]
        self.of_games += [name for name in words if words[name] & _OF_AN_AGENT][:_MOST_NAMES]
        self.all = {*self.losses, *self.epochs, *self.of_games}


_names_by_catalog: WeakKeyDictionary[TraceCatalog, _Names] = WeakKeyDictionary()


class Curves:
    """Gives those series from a viewer's catalog, or reads them from an archive."""

    def __init__(self, source: TraceCatalog | Archive) -> None:
        self.source = source

    @cached_property
    def catalog(self) -> TraceCatalog:
        """Has at least the series that this class gives, and reads a closed file only on demand."""
        if isinstance(self.source, TraceCatalog):
            return self.source
        # The copy has gaps of its own, so what a warning cannot read changes no exit status.
        archive = self.source.holding(self.source.overviews)
        wanted = self._names.all | archive.longest_scalars()
        return archive.catalog(wanted.__contains__, for_drawing=True)

    def losses(self, workers: Iterable[WorkerKey]) -> list[Curve]:
        return self._curves(self._names.losses, workers)

    def epochs(self, workers: Iterable[WorkerKey]) -> list[Curve]:
        return self._curves(self._names.epochs, workers)

    def is_game(self, workers: Iterable[WorkerKey]) -> bool:
        """Tells whether the names are those of a GAN or of reinforcement learning."""
        return bool(self._curves(self._names.of_games, workers))

    def pacing(self, workers: Collection[WorkerKey]) -> Curve | None:
        """Returns the series with the most points. Among those that are alike, a loss wins."""
        curves = self.losses(workers)
        for worker in self._first_of(workers):
            names = map(self.catalog.names_of, self.catalog.runs.processes_of(worker))
            plots = filter(is_plot, itertools.chain.from_iterable(names))
            curves += self._curves(list(itertools.islice(plots, _MOST_NAMES)), [worker])
        most = max((curve.trace.size for curve in curves), default=0)
        return next((curve for curve in curves if curve.trace.size >= most / 2), None)

    @cached_property
    def _names(self) -> _Names:
        source = self.source
        if isinstance(source, Archive):
            return _Names(source.kinds)
        known = _names_by_catalog.get(source)
        if known is None or known.count != len(source.revisions):
            known = _names_by_catalog[source] = _Names(source.revisions)
        return known

    def _first_of(self, workers: Iterable[WorkerKey]) -> Iterator[WorkerKey]:
        known = (worker for worker in workers if worker in self.catalog.runs.arrivals)
        return itertools.islice(known, _MOST_WORKERS)

    def _curves(self, names: Collection[str], workers: Iterable[WorkerKey]) -> list[Curve]:
        if not names:
            return []
        catalog, found = self.catalog, []
        for worker in self._first_of(workers):
            stored = catalog.summaries_of(worker)
            for name in filter(stored.layout.__contains__, names) if stored else names:
                trace = catalog.trace_of(name, worker)
                if trace and trace.kind == Scalar.kind and trace.size:
                    found.append(Curve(name, trace, stored.of(name) if stored else None))
        return found

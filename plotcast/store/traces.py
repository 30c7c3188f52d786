"""Traces: what each worker logged under each name. A Board and all drawing read from here."""

import copy
import operator
import time
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, TypeVar

import msgspec

from plotcast.plots import Series, StyleRule
from plotcast.plots.style import Style
from plotcast.store.liveness import Presence
from plotcast.store.resuming import ResumedLine
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.store import Key
from plotcast.store.tracks import Snapshot

_Copied = TypeVar("_Copied")


class Trace(msgspec.Struct, frozen=True, eq=False):
    """What one worker logged under one name, over all of its processes."""

    run: str
    worker: str
    content: Snapshot

    @property
    def series(self) -> Series:
        points = self.content.points
        return Series(points["step"], points["value"], points["time"], self.content.missing)


class TraceCatalog:
    def __init__(self) -> None:
        self.runs = Runs()
        self.revisions: dict[str, int] = {}
        """For each plot name, in order of arrival, a number that grows when the plot changes."""
        self.revision = 0
        """Grows with every change, also of a worker's state."""
        self.kinds: dict[tuple[str, str], None] = {}
        """Each name with each kind that it has, in order of arrival."""
        self.styles: dict[str, Style] = {}
        """The jobs' rules, by name or glob. It is replaced when they change."""
        self.failures: dict[str, list[str]] = {}
        """By plot name: the checks that it failed."""
        self.latest_news: dict[WorkerKey, tuple[float, Snapshot]] = {}
        """When each worker's last values came, by this host's clock, and one of their plots."""
        self._snapshots: dict[Key, Snapshot] = {}
        self._loggers: dict[str, dict[WorkerKey, None]] = {}  # by plot name
        self._traces: dict[str, tuple[int, list[Trace]]] = {}  # made on demand, for a revision
        self._fetch: Callable[[list[Key]], Mapping[Key, Snapshot]] | None = None
        self._outdated: set[Key] = set()
        self._resumed: dict[tuple[WorkerKey, str], ResumedLine] = {}

    def absorb(
        self,
        presences: Mapping[str, Presence],
        snapshots: Mapping[Key, Snapshot],
        deferred: Set[Key] = frozenset(),
    ) -> bool:
        """Take in news. False if it was no more than heartbeats."""
        changed = bool(snapshots)
        for presence in presences.values():
            changed |= self.runs.admit(presence)
        self.revision += changed
        newest: dict[str, Snapshot] = {}
        for key, snapshot in snapshots.items():
            if snapshot.kind == StyleRule.kind:
                self._restyle(snapshot.plots)
                continue
            publisher, name = key
            if key not in self._snapshots:
                self._loggers.setdefault(name, {})[self.runs.worker_of(publisher)] = None
                self.kinds[name, snapshot.kind] = None
            self._snapshots[key] = newest[publisher] = snapshot
            self.revisions[name] = self.revision
        self._outdated |= deferred
        self.revisions |= dict.fromkeys(map(operator.itemgetter(1), deferred), self.revision)
        now = time.time()
        self.latest_news |= {self.runs.worker_of(each): (now, newest[each]) for each in newest}
        return changed

    def defer(self, fetch: Callable[[list[Key]], Mapping[Key, Snapshot]]) -> Set[Key]:
        """Returns the growing set of tracks whose changes may come without a snapshot."""
        self._fetch = fetch
        return self._snapshots.keys()

    def frozen(self) -> "TraceCatalog":
        """A copy that later news does not reach. It shares the data, which never changes."""
        self._catch_up(list(self._outdated))
        frozen = _detached(self)
        frozen.runs = _detached(self.runs)
        frozen._resumed, frozen._outdated = {}, set()
        return frozen

    def mark_failure(self, name: str, text: str) -> None:
        if name in self.revisions and text not in self.failures.setdefault(name, []):
            self.failures[name].append(text)
            self.revision += 1
            self.revisions[name] = self.revision

    def traces(self, name: str) -> list[Trace]:
        revision, traces = self._traces.get(name, (None, []))
        if revision != self.revisions.get(name):
            workers = self.runs.in_order(self._loggers[name])
            self._catch_up(
                [(each, name) for worker in workers for each in self.runs.processes_of(worker)]
            )
            traces = [self._trace(name, worker) for worker in workers]
            self._traces[name] = (self.revisions[name], traces)
        return traces

    def _catch_up(self, keys: list[Key]) -> None:
        if self._fetch and (outdated := [key for key in keys if key in self._outdated]):
            self._snapshots.update(self._fetch(outdated))
            self._outdated.difference_update(outdated)

    def _trace(self, name: str, worker: WorkerKey) -> Trace:
        keys = ((process, name) for process in self.runs.processes_of(worker))
        parts = [self._snapshots[key] for key in keys if key in self._snapshots]
        if len(parts) == 1:
            return Trace(*worker, parts[0])
        return Trace(*worker, self._resumed.setdefault((worker, name), ResumedLine()).join(parts))

    def _restyle(self, rules: Iterable[Any]) -> None:
        if (styles := self.styles | {rule.pattern: rule.style for rule in rules}) != self.styles:
            self.styles = styles


def _detached(original: _Copied) -> _Copied:
    copied = copy.copy(original)
    for field, value in vars(original).items():
        setattr(copied, field, _copy_containers(value))
    return copied


def _copy_containers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_containers(each) for key, each in value.items()}
    return list(value) if isinstance(value, list) else value

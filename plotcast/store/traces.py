"""Traces: what each worker logged under each name. A Board and all drawing read from here."""

import copy
import functools
import operator
import time
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, TypeVar

import msgspec

from plotcast.plots import Series, StyleRule
from plotcast.plots.series import Columns, columns_of, is_system
from plotcast.plots.style import Style
from plotcast.store.liveness import Presence
from plotcast.store.resuming import Part, ResumedLine
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.store import Key
from plotcast.store.system import SystemMetrics
from plotcast.store.tracks import Snapshot

_Copied = TypeVar("_Copied")


class Trace(msgspec.Struct, frozen=True, eq=False):
    """What one worker logged under one name, over all of its processes."""

    run: str
    """Its label."""
    worker: str
    content: Snapshot
    run_id: str

    @property
    def series(self) -> Series:
        content = self.content
        superseded = Columns(*columns_of(content.superseded_points))
        return Series(*columns_of(content.points), content.missing, superseded)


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
        self.latest_news: dict[str, tuple[float, Snapshot]] = {}
        """When each publisher's last values came, by this host's clock, and one of their plots."""
        self.system = SystemMetrics()
        self._snapshots: dict[Key, Snapshot] = {}
        self._loggers: dict[str, dict[str, None]] = {}  # the publishers, by plot name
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
        rejoined = self.runs.rejoined
        changed = self.runs.admit(presences.values())
        if any(is_system(name) for _, name in snapshots):
            self.system.absorb({key: each for key, each in snapshots.items() if is_system(key[1])})
            snapshots = {key: each for key, each in snapshots.items() if not is_system(key[1])}
        changed |= bool(snapshots)
        self.revision += changed
        if any(each.evicted for each in presences.values()):
            self._forget_evicted()
        if self.runs.rejoined != rejoined:
            self.revisions = dict.fromkeys(self.revisions, self.revision)
        newest: dict[str, Snapshot] = {}
        for key, snapshot in snapshots.items():
            if snapshot.kind == StyleRule.kind:
                self._restyle(snapshot.plots)
                continue
            publisher, name = key
            if key not in self._snapshots:
                self._loggers.setdefault(name, {})[publisher] = None
                self.kinds[name, snapshot.kind] = None
            self._snapshots[key] = newest[publisher] = snapshot
            self.revisions[name] = self.revision
        self._outdated |= deferred
        self.revisions |= dict.fromkeys(map(operator.itemgetter(1), deferred), self.revision)
        now = time.time()
        self.latest_news |= {each: (now, newest[each]) for each in newest}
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
        frozen.runs.naming, frozen.runs.hues = (
            _detached(self.runs.naming),
            _detached(self.runs.hues),
        )
        frozen.system = _detached(self.system)
        frozen._resumed, frozen._outdated = {}, set()
        return frozen

    def mark_failure(self, name: str, text: str) -> None:
        if name in self.revisions and text not in self.failures.setdefault(name, []):
            self.failures[name].append(text)
            self.revision += 1
            self.revisions[name] = self.revision

    def revision_of(self, name: str) -> int:
        return self.system.revisions[name] if is_system(name) else self.revisions[name]

    def traces(self, name: str) -> list[Trace]:
        if is_system(name):
            joined = self.system.by_worker(name, self.runs).items()
            return [Trace(self.runs.label(run), w, content, run) for (run, w), content in joined]
        revision, traces = self._traces.get(name, (None, []))
        if revision != self.revisions.get(name):
            workers = self.runs.in_order(
                dict.fromkeys(map(self.runs.worker_of, self._loggers[name]))
            )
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
        parts: list[Part] = []
        for process in self.runs.processes_of(worker):
            membership, snapshot = (
                self.runs.memberships[process],
                self._snapshots.get((process, name)),
            )
            if snapshot is None and parts and membership.purge_step is not None:
                snapshot = _nothing_of(parts[-1][0].kind)  # a purge is of all plots
            if snapshot is not None:
                parts.append((snapshot, membership))
        content = parts[0][0]
        if len(parts) > 1:
            content = self._resumed.setdefault((worker, name), ResumedLine(name)).join(parts)
        return Trace(self.runs.label(worker[0]), worker[1], content, worker[0])

    def _forget_evicted(self) -> None:
        known = self.runs.presences
        for key in [key for key in self._snapshots if key[0] not in known]:
            publisher, name = key
            del self._snapshots[key], self._loggers[name][publisher]
            self._outdated.discard(key)
            self.latest_news.pop(publisher, None)
            if not self._loggers[name]:
                del self._loggers[name], self.revisions[name]
        self.kinds = {(name, kind): None for name, kind in self.kinds if name in self.revisions}
        self._traces, self._resumed = {}, {}
        self.system.keep(known)

    def _restyle(self, rules: Iterable[Any]) -> None:
        if (styles := self.styles | {rule.pattern: rule.style for rule in rules}) != self.styles:
            self.styles = styles


@functools.cache
def _nothing_of(kind: str) -> Snapshot:
    return Snapshot(kind, missing=0, implicit=0)


def _detached(original: _Copied) -> _Copied:
    copied = copy.copy(original)
    for field, value in vars(original).items():
        setattr(copied, field, _copy_containers(value))
    return copied


def _copy_containers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_containers(each) for key, each in value.items()}
    return list(value) if isinstance(value, list) else value

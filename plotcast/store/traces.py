"""Traces: what each worker logged under each name. A Board and all drawing read from here."""

import copy
import functools
import operator
import time
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, TypeVar

import msgspec

from plotcast.limits import Limits
from plotcast.plots import Scalar, Series, StyleRule
from plotcast.plots.series import Columns, columns_of, is_system
from plotcast.plots.style import Style
from plotcast.store.liveness import Presence
from plotcast.store.resuming import Part, ResumedLine
from plotcast.store.runs import Runs, WorkerKey
from plotcast.store.store import Key
from plotcast.store.stored_plots import StoredPlots
from plotcast.store.summaries import Layout, Summaries
from plotcast.store.system import SystemMetrics
from plotcast.store.tracks import Snapshot

_Copied = TypeVar("_Copied")
_MOST_LISTED = 32  # names; with a thousand stored runs, even their lists of traces are large


class Trace(msgspec.Struct, frozen=True, eq=False):
    """What one worker logged under one name, over all of its processes."""

    run: str
    """Its label."""
    worker: str
    source: Snapshot | Callable[[], Snapshot]
    run_id: str
    kind: str
    size: int
    """How many points it has, or about as many. Unlike `content`, this reads no file."""

    @property
    def content(self) -> Snapshot:
        return self.source if isinstance(self.source, Snapshot) else self.source()

    @property
    def series(self) -> Series:
        content = self.content
        superseded = Columns(*columns_of(content.superseded_points))
        return Series(*columns_of(content.points), content.missing, superseded)


class TraceCatalog:
    def __init__(self, limits: Limits | None = None) -> None:
        """The limits are for the plots that are read on demand."""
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
        self._stored = StoredPlots(limits or Limits())
        self._samples: dict[Key, None] = {}  # the stored system metrics that were read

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
        self._list_stored(presences)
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
            self._traces.pop(name, None)  # they may hold a large frame that is outdated now
            self.revisions[name] = self.revision
        for key in deferred - self._outdated:  # or each would keep an outgrown array alive
            if old := self._snapshots.get(key):
                self._snapshots[key] = _nothing_of(old.kind)
                self._traces.pop(key[1], None)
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
        frozen._resumed, frozen._outdated, frozen._traces = {}, set(), {}
        frozen._stored = copy.copy(self._stored)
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
            joined = self._system(name).by_worker(name, self.runs).items()
            return [self._held(worker, content) for worker, content in joined]
        revision, traces = self._traces.get(name, (None, []))
        if revision != self.revisions.get(name):
            loggers = (*self._loggers.get(name, ()), *self._stored.loggers(name))
            workers = self.runs.in_order(dict.fromkeys(map(self.runs.worker_of, loggers)))
            self._catch_up(
                [(each, name) for worker in workers for each in self.runs.processes_of(worker)]
            )
            traces = [self._trace(name, worker) for worker in workers]
            self._traces.pop(name, None)
            self._traces[name] = (self.revisions[name], traces)
            if self._stored.files and len(self._traces) > _MOST_LISTED:
                del self._traces[next(iter(self._traces))]
        return traces

    def trace_of(self, name: str, worker: WorkerKey) -> Trace | None:
        keys = [(each, name) for each in self.runs.processes_of(worker)]
        self._catch_up(keys)
        is_logged = any(key in self._snapshots or self._stored.has(*key) for key in keys)
        return self._trace(name, worker) if is_logged else None

    def summaries_of(self, worker: WorkerKey) -> Summaries | None:
        """If all that it logged is in one closed recording."""
        first, *later = self.runs.processes_of(worker)
        return None if later or not (file := self._stored.files.get(first)) else file.summaries

    def _list_stored(self, presences: Mapping[str, Presence]) -> None:
        layouts: dict[int, Layout] = {}
        for publisher, presence in presences.items():
            stored = None if presence.evicted else presence.about.stored
            if stored and self._stored.files.get(publisher) is not stored:
                self._stored.add(publisher, stored)
                layouts[id(stored.plots)] = stored.plots
        for name, (_, kind) in (pair for each in layouts.values() for pair in each.items()):
            if is_system(name):
                self.system.revisions[name] = self.system.revisions.get(name, 0) + 1
            elif kind != StyleRule.kind:
                self.kinds[name, kind], self.revisions[name] = None, self.revision

    def _system(self, name: str) -> SystemMetrics:
        """Stored ones are small, so they stay once they are read."""
        unread = [(p, name) for p in self._stored.loggers(name) if (p, name) not in self._samples]
        self.system.absorb({key: self._stored.files[key[0]].read(name, 1.0) for key in unread})
        self._samples |= dict.fromkeys(unread)
        return self.system

    def _catch_up(self, keys: list[Key]) -> None:
        if self._fetch and (outdated := [key for key in keys if key in self._outdated]):
            self._snapshots.update(self._fetch(outdated))
            self._outdated.difference_update(outdated)

    def _trace(self, name: str, worker: WorkerKey) -> Trace:
        processes = self.runs.processes_of(worker)
        if not any(self._stored.has(each, name) for each in processes):
            return self._held(worker, self._joined(name, worker, self._resumed_line))
        kind, size = "", 0
        for process in processes:
            if self._stored.has(process, name):
                summaries = self._stored.files[process].summaries
                kind = summaries.layout[name][1]
                size += summaries.of(name).held if kind == Scalar.kind else 0
            elif snapshot := self._snapshots.get((process, name)):
                kind, size = snapshot.kind, size + len(snapshot.points)
        source = functools.partial(self._joined, name, worker, self._stored.line)
        return Trace(self.runs.label(worker[0]), worker[1], source, worker[0], kind, size)

    def _held(self, worker: WorkerKey, content: Snapshot) -> Trace:
        run, name = worker
        return Trace(self.runs.label(run), name, content, run, content.kind, len(content.points))

    def _resumed_line(self, worker: WorkerKey, name: str) -> ResumedLine:
        return self._resumed.setdefault((worker, name), ResumedLine(name))

    def _joined(
        self, name: str, worker: WorkerKey, line: Callable[[WorkerKey, str], ResumedLine]
    ) -> Snapshot:
        parts: list[Part] = []
        for process in self.runs.processes_of(worker):
            membership, snapshot = (
                self.runs.memberships[process],
                self._snapshots.get((process, name)),
            )
            if self._stored.has(process, name):  # it is whole, so it has all that came otherwise
                snapshot = self._stored.snapshot(process, name)
            if snapshot is None and parts and membership.purge_step is not None:
                snapshot = _nothing_of(parts[-1][0].kind)  # a purge is of all plots
            if snapshot is not None:
                parts.append((snapshot, membership))
        return line(worker, name).join(parts) if len(parts) > 1 else parts[0][0]

    def _forget_evicted(self) -> None:
        known = self.runs.presences
        for key in [key for key in self._snapshots if key[0] not in known]:
            publisher, name = key
            del self._snapshots[key], self._loggers[name][publisher]
            self._outdated.discard(key)
            self.latest_news.pop(publisher, None)
            if not self._loggers[name]:
                del self._loggers[name]
        self._stored.keep(known)
        layouts = {id(each.plots): each.plots for each in self._stored.files.values()}
        names = set(self._loggers).union(*layouts.values())
        self.revisions = {name: each for name, each in self.revisions.items() if name in names}
        self.kinds = {(name, kind): None for name, kind in self.kinds if name in self.revisions}
        self._traces, self._resumed = {}, {}
        self._samples = {key: None for key in self._samples if key[0] in known}
        self.system.keep(known)

    def _restyle(self, rules: Iterable[Any]) -> None:
        if (styles := self.styles | {rule.pattern: rule.whole for rule in rules}) != self.styles:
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

"""Sorts publishers into runs and workers, and their tracks into traces."""

import bisect
import copy
import functools
import operator
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any

import msgspec

from plotcast.plots import Series, StyleRule
from plotcast.plots.style import Style
from plotcast.store.messages import ENDED, State
from plotcast.store.roster import Presence
from plotcast.store.splicing import Splice
from plotcast.store.store import Key
from plotcast.store.tracks import Snapshot
from plotcast.transport.identity import Identity, unused_name

WorkerKey = tuple[str, str]  # run label, worker name
_CLOCK_SLACK_SECONDS = 2.0
_START_SLACK_SECONDS = 600.0  # between the nodes of one job


class WorkerStatus(msgspec.Struct, frozen=True):
    """A worker's newest process. `last_heard` is in Unix seconds."""

    run: str
    worker: str
    host: str
    pid: int
    state: State
    last_heard: float
    transport: str

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Trace(msgspec.Struct, frozen=True, eq=False):
    """What one worker logged under one name, over all of its processes."""

    run: str
    worker: str
    content: Snapshot

    @property
    def series(self) -> Series:
        points = self.content.points
        return Series(points["step"], points["value"], points["time"], self.content.missing)


class Catalog:
    def __init__(self) -> None:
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
        self.started: dict[str, float] = {}
        """By run: when its first publisher was made."""
        self.latest_news: dict[WorkerKey, tuple[float, Snapshot]] = {}
        """When each worker's last values came, by this host's clock, and one of their plots."""
        self._presences: dict[str, Presence] = {}
        self._run_labels: dict[tuple[str, str], str] = {}  # by run name and launch
        self._newest_label: dict[str, str] = {}  # by run name
        self._worker_of: dict[str, WorkerKey] = {}
        self._processes: dict[WorkerKey, list[str]] = {}  # oldest first
        self._snapshots: dict[Key, Snapshot] = {}
        self._loggers: dict[str, dict[WorkerKey, None]] = {}  # by plot name
        self._traces: dict[str, tuple[int, list[Trace]]] = {}  # made on demand, for a revision
        self._fetch: Callable[[list[Key]], Mapping[Key, Snapshot]] | None = None
        self._outdated: set[Key] = set()
        self._splices: dict[Key, Splice] = {}

    def absorb(
        self,
        presences: Mapping[str, Presence],
        snapshots: Mapping[Key, Snapshot],
        deferred: Set[Key] = frozenset(),
    ) -> bool:
        """Take in news. False if it was no more than heartbeats."""
        changed = bool(snapshots)
        for publisher, presence in presences.items():
            known = self._presences.get(publisher)
            changed |= known is None or known.state != presence.state
            self._presences[publisher] = presence
            if known is None:
                self._enrol(presence.identity)
        self.revision += changed
        newest: dict[str, Snapshot] = {}
        for key, snapshot in snapshots.items():
            if snapshot.kind == StyleRule.kind:
                self._restyle(snapshot.plots)
                continue
            publisher, name = key
            if key not in self._snapshots:
                self._loggers.setdefault(name, {})[self._worker_of[publisher]] = None
                self.kinds[name, snapshot.kind] = None
            self._snapshots[key] = newest[publisher] = snapshot
            self.revisions[name] = self.revision
        self._outdated |= deferred
        self.revisions |= dict.fromkeys(map(operator.itemgetter(1), deferred), self.revision)
        now = time.time()
        self.latest_news |= {self._worker_of[each]: (now, newest[each]) for each in newest}
        return changed

    def defer(self, fetch: Callable[[list[Key]], Mapping[Key, Snapshot]]) -> Set[Key]:
        """Returns the growing set of tracks whose changes may come without a snapshot."""
        self._fetch = fetch
        return self._snapshots.keys()

    def frozen(self) -> "Catalog":
        """A copy that later news does not reach. It shares the data, which never changes."""
        self._catch_up(list(self._outdated))
        frozen = copy.copy(self)
        for field, value in vars(self).items():
            setattr(frozen, field, _copy_containers(value))
        frozen._splices, frozen._outdated = {}, set()
        return frozen

    def runs(self) -> list[str]:
        return list(dict.fromkeys(self._run_labels.values()))

    @property
    def arrivals(self) -> Collection[WorkerKey]:
        """The workers, in order of arrival."""
        return self._processes.keys()

    @property
    def launches(self) -> set[str]:
        return {launch for _, launch in self._run_labels}

    def worker_of(self, publisher: str) -> WorkerKey:
        return self._worker_of[publisher]

    def ranks(self) -> list[WorkerKey]:
        """The workers that are not another one's child process."""
        return [
            w for w, ids in self._processes.items() if not self._presences[ids[0]].identity.parent
        ]

    def mark_failure(self, name: str, text: str) -> None:
        if name in self.revisions and text not in self.failures.setdefault(name, []):
            self.failures[name].append(text)
            self.revision += 1
            self.revisions[name] = self.revision

    def workers(self) -> list[WorkerStatus]:
        return [self._status(worker) for worker in self._in_order(self._processes)]

    def traces(self, name: str) -> list[Trace]:
        revision, traces = self._traces.get(name, (None, []))
        if revision != self.revisions.get(name):
            workers = self._in_order(self._loggers[name])
            self._catch_up([(each, name) for worker in workers for each in self._processes[worker]])
            traces = [self._trace(name, worker) for worker in workers]
            self._traces[name] = (self.revisions[name], traces)
        return traces

    def _catch_up(self, keys: list[Key]) -> None:
        if self._fetch and (outdated := [key for key in keys if key in self._outdated]):
            self._snapshots.update(self._fetch(outdated))
            self._outdated.difference_update(outdated)

    def _trace(self, name: str, worker: WorkerKey) -> Trace:
        keys = ((process, name) for process in self._processes[worker])
        first, *later = (key for key in keys if key in self._snapshots)
        content = self._snapshots[first]
        for key in later:
            content = self._splices.setdefault(key, Splice()).join(content, self._snapshots[key])
        return Trace(*worker, content)

    def _restyle(self, rules: Iterable[Any]) -> None:
        if (styles := self.styles | {rule.pattern: rule.style for rule in rules}) != self.styles:
            self.styles = styles

    def _enrol(self, identity: Identity) -> None:
        launch = (identity.run, identity.launch)
        if launch not in self._run_labels and (joined := self._run_of_other_nodes(identity)):
            self._run_labels[launch] = joined
        elif launch not in self._run_labels:
            if not (identity.resume and identity.run in self._newest_label):
                self._newest_label[identity.run] = unused_name(identity.run, set(self.runs()))
            self._run_labels[launch] = self._newest_label[identity.run]
        run = self._run_labels[launch]
        self.started[run] = min(self.started.get(run, identity.started), identity.started)
        worker = self._worker_of[identity.id] = (run, self._name_for(identity, run))
        bisect.insort(
            self._processes.setdefault(worker, []),
            identity.id,
            key=lambda process: self._presences[process].identity.started,
        )

    def _run_of_other_nodes(self, identity: Identity) -> str | None:
        """The newest run with this rendezvous, unless this rank shows that to be an earlier job."""
        if identity.rendezvous is None:
            return None
        for publisher, (run, _) in reversed(self._worker_of.items()):
            other = self._presences[publisher]
            if (other.identity.run, other.identity.rendezvous) == (
                identity.run,
                identity.rendezvous,
            ):
                gap = identity.started - max(other.identity.started, other.last_heard)
                is_recent = gap < _START_SLACK_SECONDS
                return run if is_recent and (run, identity.worker) not in self._processes else None
        return None

    def _name_for(self, identity: Identity, run: str) -> str:
        """Twins on one host have told themselves apart. Those on two hosts could not."""
        new, taken = self._presences[identity.id], set[str]()
        while True:
            name = unused_name(identity.worker, taken)
            others = (self._presences[each] for each in self._processes.get((run, name), ()))
            if not any(_run_side_by_side(new, other) for other in others):
                return name
            taken.add(name)

    def _status(self, worker: WorkerKey) -> WorkerStatus:
        newest = self._presences[self._processes[worker][-1]]
        host, pid = newest.identity.host, newest.identity.pid
        return WorkerStatus(*worker, host, pid, newest.state, newest.last_heard, newest.transport)

    def _in_order(self, workers: Collection[WorkerKey]) -> Collection[WorkerKey]:
        if len(workers) < 2:
            return workers
        position = {run: index for index, run in enumerate(self.runs())}
        return sorted(workers, key=lambda worker: (position[worker[0]], natural_order(worker[1])))


def _copy_containers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy_containers(each) for key, each in value.items()}
    return list(value) if isinstance(value, list) else value


def _run_side_by_side(one: Presence, other: Presence) -> bool:
    first, second = sorted((one, other), key=lambda presence: presence.identity.started)
    overlap = first.last_heard - second.identity.started
    hosts_differ = one.identity.host != other.identity.host
    return hosts_differ and (first.state == "live" or overlap > _CLOCK_SLACK_SECONDS)


@functools.lru_cache(maxsize=4096)
def natural_order(text: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)

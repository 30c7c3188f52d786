"""Sorts publishers into runs and workers, and gives each a label."""

import bisect
import functools
import re
from collections.abc import Collection, Sequence

import msgspec

from plotcast.store.identity import Identity, unused_name
from plotcast.store.liveness import ENDED, Presence, State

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


class Runs:
    def __init__(self) -> None:
        self.started: dict[str, float] = {}
        """By run: when its first publisher was made."""
        self._presences: dict[str, Presence] = {}
        self._run_labels: dict[tuple[str, str], str] = {}  # by run name and launch
        self._newest_label: dict[str, str] = {}  # by run name
        self._worker_of: dict[str, WorkerKey] = {}
        self._processes: dict[WorkerKey, list[str]] = {}

    def labels(self) -> list[str]:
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

    def processes_of(self, worker: WorkerKey) -> Sequence[str]:
        """The ids of its publishers, oldest first."""
        return self._processes[worker]

    def ranks(self) -> list[WorkerKey]:
        """The workers that are not another one's child process."""
        return [
            w for w, ids in self._processes.items() if not self._presences[ids[0]].identity.parent
        ]

    def workers(self) -> list[WorkerStatus]:
        return [self._status(worker) for worker in self.in_order(self._processes)]

    def admit(self, presence: Presence) -> bool:
        """True if it is new, or its state is."""
        known = self._presences.get(presence.identity.id)
        self._presences[presence.identity.id] = presence
        if known is None:
            self._place(presence.identity)
        return known is None or known.state != presence.state

    def _place(self, identity: Identity) -> None:
        launch = (identity.run, identity.launch)
        if launch not in self._run_labels and (joined := self._run_of_other_nodes(identity)):
            self._run_labels[launch] = joined
        elif launch not in self._run_labels:
            if not (identity.resume and identity.run in self._newest_label):
                self._newest_label[identity.run] = unused_name(identity.run, set(self.labels()))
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

    def in_order(self, workers: Collection[WorkerKey]) -> Collection[WorkerKey]:
        if len(workers) < 2:
            return workers
        position = {run: index for index, run in enumerate(self.labels())}
        return sorted(workers, key=lambda worker: (position[worker[0]], natural_order(worker[1])))


def _run_side_by_side(one: Presence, other: Presence) -> bool:
    first, second = sorted((one, other), key=lambda presence: presence.identity.started)
    overlap = first.last_heard - second.identity.started
    hosts_differ = one.identity.host != other.identity.host
    return hosts_differ and (first.state == "live" or overlap > _CLOCK_SLACK_SECONDS)


@functools.lru_cache(maxsize=4096)
def natural_order(text: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)

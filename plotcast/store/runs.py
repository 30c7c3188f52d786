"""The registry of which process belongs to which run and worker.

Each publisher states its run and worker in its membership, and mostly that is all. There are three
corrections. A child process moves with its parent, whose run may be settled after the child has
ended. A process that has another's run id by accident gets a run of its own. And two processes
that claim one worker but ran side by side become two workers, so that neither hides the other.

Stand-ins state no run, and are joined to one by stand_ins.py. Only one that is a worker there is a
member of the run. Others have a run and a worker too, but are not among its processes.
"""

import functools
import math
import re
from collections.abc import Collection, Iterable, Sequence

import msgspec

from plotcast.errors import AmbiguousError
from plotcast.store.attributes import Edit, Membership
from plotcast.store.configs import Config, merged
from plotcast.store.identity import IMPORTED_HOST, derived_id, is_id_of, unused_name
from plotcast.store.labels import Hues, RunLabels
from plotcast.store.liveness import ENDED, Presence, State
from plotcast.store.stand_ins import Visit, Visits, seat

WorkerKey = tuple[str, str]  # run id, worker name
_CLOCK_SLACK_SECONDS = 2.0


class WorkerStatus(msgspec.Struct, frozen=True):
    """A worker's newest process. `run` is its run's label, and `last_heard` in Unix seconds."""

    run: str
    worker: str
    host: str
    pid: int
    state: State
    last_heard: float
    transport: str
    run_id: str
    outcome: str

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Runs:
    """Runs are known by their ids. A publisher may move to another until it has settled its own."""

    def __init__(self) -> None:
        self.started: dict[str, float] = {}
        """When each run's first publisher was made."""
        self.presences: dict[str, Presence] = {}
        self.memberships: dict[str, Membership] = {}
        """Each publisher's membership, with the corrections that the module describes."""
        self.launches: dict[str, None] = {}
        """The ids of all launches that were seen, also those of runs that were evicted."""
        self.revision = 0
        """Grows with all news but heartbeats and samples."""
        self.layout = 0
        """Grows when the workers or the labels change."""
        self.rejoined = 0
        """Grows when what was logged before has to be joined or labelled anew."""
        self.naming, self.hues = RunLabels(), Hues()
        self.wanted: Collection[str] = ()
        """The runs that a viewer was asked for, if not all. It hears other jobs' stand-ins too."""
        self.read_at = math.inf
        """When the presences were read, if they are not kept current."""
        self._stand_ins: dict[str, Presence] = {}  # also those that are in no run
        self._seats: dict[str, Visits] = {}
        self._visitors: dict[str, list[str]] = {}  # by run
        self._members: dict[str, dict[str, None]] = {}  # by run, in order of arrival
        self._names: dict[str, str] = {}
        self._children: dict[str, set[str]] = {}  # by the publisher that they inherited
        self._worker_of: dict[str, WorkerKey] = {}
        self._processes: dict[WorkerKey, list[str]] = {}
        self._order: dict[WorkerKey, int] | None = None  # made on demand
        # The pairs of publishers that were seen to run at once, which may not show after they end.
        self._side_by_side: dict[tuple[str, str], None] = {}

    def ids(self) -> list[str]:
        """Returns the runs' ids, in order of arrival."""
        return list(self._members)

    def labels(self) -> list[str]:
        return [self.naming.labels[run] for run in self._members]

    def label(self, run: str) -> str:
        return self.naming.labels[run]

    def name(self, run: str) -> str:
        return self._names[run]

    def find(self, text: str) -> str | None:
        """Returns the id of the run with that label, numbered name, id, or start of an id."""
        for by_id in (self.naming.labels, self.naming.numbered):
            if found := [run for run, label in by_id.items() if label == text]:
                return found[0]
        if text in self._members:
            return text
        if len(found := [run for run in self._members if is_id_of(text, run)]) > 1:
            raise AmbiguousError(f"{len(found)} ids start with {text!r}: {', '.join(found[:8])}")
        return found[0] if found else None

    @property
    def arrivals(self) -> Collection[WorkerKey]:
        """The workers, in order of arrival."""
        return self._processes.keys()

    def worker_of(self, publisher: str) -> WorkerKey:
        return self._worker_of[publisher]

    def processes_of(self, worker: WorkerKey) -> Sequence[str]:
        """Returns the ids of a worker's publishers, oldest first."""
        return self._processes[worker]

    def members(self, run: str) -> list[Presence]:
        """Returns a run's publishers, oldest first."""
        presences = (self.presences[publisher] for publisher in self._members[run])
        return sorted(presences, key=lambda presence: presence.identity.started)

    def visitors(self, run: str) -> list[tuple[Presence, Visit]]:
        """Returns the stand-ins that have a part in the run, oldest first."""
        return [(self.presences[s], self._seats[s][run]) for s in self._visitors.get(run, ())]

    def has_publisher(self, worker: WorkerKey) -> bool:
        return not all(self.presences[p].identity.stands_in for p in self._processes[worker])

    def lives_on(self, publisher: str) -> bool:
        """Tells whether a Publisher's process is known to be alive, though that may have closed."""
        visitors = self.visitors(self._worker_of[publisher][0])
        process = self.presences[publisher].identity.process
        return any(
            s.identity.process == process and v.is_current and not s.ended for s, v in visitors
        )

    def config(self, run: str) -> Config:
        configs = (presence.about.config for presence in self.by_priority(run))
        return functools.reduce(merged, configs, {})

    def edit(self, run: str) -> Edit:
        edits = (presence.about.edit for presence in self.members(run))
        return next(filter(None, edits), Edit())

    def by_priority(self, run: str) -> list[Presence]:
        """Returns a run's publishers, with the one whose word counts most at the end.

        That is the newest process of the lowest rank.
        """

        def rank(presence: Presence) -> str:
            return natural_order(self._worker_of[presence.identity.id][1])

        return sorted(self.members(run), key=rank, reverse=True)

    def ranks(self) -> list[WorkerKey]:
        """Returns the workers that are not another one's child process."""
        return [
            w for w, ids in self._processes.items() if not self.presences[ids[0]].identity.parent
        ]

    def workers(self) -> list[WorkerStatus]:
        return [self._status(worker) for worker in self._places()]

    @property
    def have_ended(self) -> bool:
        """Tells whether every worker has ended."""
        return all(self.presences[ids[-1]].ended for ids in self._processes.values())

    def in_order(self, workers: Collection[WorkerKey]) -> Collection[WorkerKey]:
        return sorted(workers, key=self._places().__getitem__) if len(workers) > 1 else workers

    def admit(self, presences: Iterable[Presence]) -> bool:
        """Takes in changed presences, and returns True if they are more than heartbeats."""
        has_news, changed = False, dict[str, None]()
        described: list[Presence] = []
        needs_seating = False
        for presence in presences:
            publisher = presence.identity.id
            known = self.presences.get(publisher) or self._stand_ins.get(publisher)
            needs_seating |= known is None or _seating(known) != _seating(presence)
            if presence.identity.stands_in:
                self._stand_ins[publisher], self.launches[presence.identity.launch] = presence, None
                if publisher in self.presences:
                    self.presences[publisher] = presence
                    has_news |= known is None or _differ(known, presence)
                    if known and known.about.edit != presence.about.edit:
                        changed[self.memberships[publisher].run_id] = None
                if presence.evicted:
                    del self._stand_ins[publisher]
                continue
            if presence.evicted:
                changed |= self._move(publisher, None) if known else {}
                continue
            self.presences[publisher] = presence
            has_news |= known is None or _differ(known, presence)
            if known is None or _placing(known) != _placing(presence):
                self.launches[presence.identity.launch] = None
                described.append(presence)
        for presence in described:
            changed |= self._move(presence.identity.id, presence.about.membership)
        for presence in described:
            changed |= self._reunite(presence.identity.id)
        changed |= self._split_strangers(changed)
        is_reseated = bool(self._stand_ins or self._seats) and (needs_seating or bool(changed))
        if is_reseated:
            changed |= self._seat_stand_ins()
        if changed:
            self._arrange(changed)
        if is_reseated:
            self._attach_guests()
        self.revision += has_news or bool(changed)
        return has_news or bool(changed)

    def _seat_stand_ins(self) -> dict[str, None]:
        """Moves the stand-ins to the runs that they now belong to. Returns the changed runs."""
        publishers = {
            run: own
            for run in self._members
            if (own := [member for member in self.members(run) if not member.identity.stands_in])
        }
        stand_ins = sorted(self._stand_ins.values(), key=lambda s: s.identity.started)
        before, self._seats = self._seats, seat(stand_ins, publishers, self.wanted)
        changed: dict[str, None] = {}
        for stand_in in (
            s for s in {**before, **self._seats} if before.get(s) != self._seats.get(s)
        ):
            if left := self.memberships.pop(stand_in, None):
                self._members.get(left.run_id, {}).pop(stand_in, None)
                changed |= {left.run_id: None} if left.run_id in self._members else {}
            if stand_in not in self._seats:
                del self.presences[stand_in], self._worker_of[stand_in]
                continue
            presence = self.presences[stand_in] = self._stand_ins[stand_in]
            run, visit = next(reversed(self._seats[stand_in].items()))
            self.memberships[stand_in] = msgspec.structs.replace(
                presence.about.membership, run_id=run, worker=visit.worker, continues=True, cuts={}
            )
            self._members.setdefault(run, {}).update(
                {stand_in: None} if visit.kind == "worker" else {}
            )
            changed[run] = None
        if not changed.keys() <= self.started.keys() | publishers.keys():
            # A run of stand-ins is made after the others that came with it, though it may be older.
            starts = {
                run: [p.identity.started for p in publishers.get(run) or self.members(run)]
                for run in self._members
            }
            self._members = dict(
                sorted(self._members.items(), key=lambda pair: starts[pair[0]][:1])
            )
        self._visitors = {}
        for stand_in in (s.identity.id for s in stand_ins):
            for run in self._seats.get(stand_in, ()):
                self._visitors.setdefault(run, []).append(stand_in)
        return changed

    def _attach_guests(self) -> None:
        """Gives each stand-in that is no worker to its own Publisher's worker, or else to any."""
        for stand_in in self._seats:
            members = self._members[self.memberships[stand_in].run_id]
            if stand_in not in members:
                process = self.presences[stand_in].identity.process
                own = (m for m in members if self.presences[m].identity.process == process)
                self._worker_of[stand_in] = self._worker_of[next(own, next(iter(members)))]

    def _places(self) -> dict[WorkerKey, int]:
        """Returns the workers by run and rank, each with its place in that order."""
        if self._order is None:
            position = {run: index for index, run in enumerate(self._members)}
            ordered = sorted(self._processes, key=lambda w: (position[w[0]], natural_order(w[1])))
            self._order = {worker: place for place, worker in enumerate(ordered)}
        return self._order

    def _reunite(self, publisher: str) -> dict[str, None]:
        """Moves child processes to their parent's run, which may be settled after they ended."""
        if parent := self.memberships[publisher].follows:
            self._children.setdefault(parent, set()).add(publisher)
        changed: dict[str, None] = {}
        if (head := self.memberships.get(parent or publisher)) is None:
            return changed
        for child in [publisher] if parent else self._children.get(publisher, ()):
            if (own := self.memberships.get(child)) and own.run_id != head.run_id:
                changed |= self._move(child, msgspec.structs.replace(own, run_id=head.run_id))
        return changed

    def _move(self, publisher: str, membership: Membership | None) -> dict[str, None]:
        """Puts a publisher into a run, or forgets it if that is None. Returns the changed runs."""
        changed: dict[str, None] = {}
        if before := self.memberships.pop(publisher, None):
            changed[before.run_id] = self._members[before.run_id].pop(publisher)
        if membership:
            self.memberships[publisher] = membership
            changed[membership.run_id] = None
            self._members.setdefault(membership.run_id, {})[publisher] = None
        else:
            del self.presences[publisher], self._worker_of[publisher]
            self._children.pop(publisher, None)
            self.rejoined += 1
        return changed

    def _split_strangers(self, runs: Collection[str]) -> dict[str, None]:
        """Gives a run of its own to each process that has another's run id and worker by accident.

        Hosts that cannot see each other's recordings derive the same id for two experiments.
        Returns the runs that have changed.
        """
        changed: dict[str, None] = {}
        waiting = [run for run in runs if len(self._members[run]) > 1]
        while waiting:
            run, processes = waiting.pop(), dict[str, list[str]]()
            other = derived_id(run, "apart", 0)
            for presence in (p for p in self.members(run) if not p.identity.stands_in):
                publisher, own = presence.identity.id, self.memberships[presence.identity.id]
                earlier = processes.setdefault(own.worker, [])
                is_derived = presence.identity.host != IMPORTED_HOST
                if own.continues or not is_derived or self._goes_on(presence, earlier):
                    earlier.append(publisher)
                else:
                    changed |= self._move(publisher, msgspec.structs.replace(own, run_id=other))
                    changed |= self._reunite(publisher)
            waiting += [other] if other in changed else []
        return changed

    def _arrange(self, changed: Collection[str]) -> None:
        placed, labels = dict(self._worker_of), dict(self.naming.labels)
        processes: dict[WorkerKey, list[str]] = {}
        for run in changed:
            if members := self.members(run):
                first = next((p for p in members if not p.identity.stands_in), members[0])
                self.started[run] = first.identity.started
                self._names[run] = self.edit(run).name or first.identity.run
                for presence in members:
                    self._place(presence, processes)
            else:
                del self._members[run]
                self.started.pop(run, None)  # A child may have left the run as soon as it came.
                self._names.pop(run, None)
        kept = {
            w: ids for w, ids in self._processes.items() if w[0] not in changed or w in processes
        }
        self._processes, self._order = kept | processes, None
        self.naming.update({run: self._names[run] for run in self._members}, changed, self.config)
        self.hues.update(self._members, self._processes)
        self.layout += 1
        self.rejoined += (
            any(len(ids) > 1 for ids in processes.values())
            or not placed.items() <= self._worker_of.items()
            or not labels.items() <= self.naming.labels.items()
        )

    def _place(self, new: Presence, processes: dict[WorkerKey, list[str]]) -> None:
        """Gives a process to the worker that it names, or to `NAME (2)` if it does not continue
        that worker's earlier processes.
        """
        publisher, taken = new.identity.id, set[str]()
        membership = self.memberships[publisher]
        while True:
            worker = (membership.run_id, unused_name(membership.worker, taken))
            if self._goes_on(new, processes.setdefault(worker, [])):
                processes[worker].append(publisher)
                self._worker_of[publisher] = worker
                return
            taken.add(worker[1])

    def _goes_on(self, new: Presence, earlier: list[str]) -> bool:
        """Tells whether a process continues those earlier ones of its worker.

        Its own word is not enough, since on another host it may not know of them.
        """
        earlier = [process for process in earlier if not self.presences[process].identity.stands_in]
        if not earlier or new.identity.stands_in:
            return True
        pair = (earlier[-1], new.identity.id)
        if pair in self._side_by_side or _overlap(self.presences[earlier[-1]], new):
            self._side_by_side[pair] = None
            return False
        own, first = self.memberships[new.identity.id], self.memberships[earlier[0]]
        if own.continues:
            return True
        starts_over = own.began is not None and first.began is not None and own.began <= first.began
        return not starts_over and all(digest in first.configs for digest in own.configs[-1:])

    def _status(self, worker: WorkerKey) -> WorkerStatus:
        (run, name), newest = worker, self.presences[self._processes[worker][-1]]
        return WorkerStatus(
            run=self.label(run),
            worker=name,
            host=newest.identity.host,
            pid=newest.identity.pid,
            state=newest.state,
            last_heard=newest.last_heard,
            transport=newest.transport,
            run_id=run,
            outcome=newest.outcome,
        )


def _differ(known: Presence, new: Presence) -> bool:
    if known.state != new.state or known.source is not new.source:
        return True
    return known.about is not new.about and known.about.unsampled() != new.about.unsampled()


def _seating(presence: Presence) -> tuple[object, ...]:
    """Returns what the seats of stand-ins depend on, beside the memberships."""
    return presence.about.role, presence.state, presence.outcome, presence.evicted


def _placing(presence: Presence) -> tuple[object, ...]:
    """Returns all that a publisher's run, worker and label depend on."""
    about = presence.about
    return about.membership, about.config, about.edit


def _overlap(first: Presence, second: Presence) -> bool:
    """Tells whether two processes ran at once on different hosts.

    On one host they would have seen each other, and chosen different names.
    """
    overlap = first.last_heard - second.identity.started
    is_heard = first.state == "live" and not first.is_from_file
    hosts_differ = first.identity.host != second.identity.host
    return hosts_differ and (is_heard or overlap > _CLOCK_SLACK_SECONDS)


@functools.lru_cache(maxsize=1 << 17)
def natural_order(text: str) -> str:
    """Returns a sort key that puts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)


def is_left_behind(runs: Runs, presence: Presence) -> bool:
    """Tells whether a process's job was started again after it, perhaps with fewer workers."""
    identity = presence.identity
    run, worker = runs.worker_of(identity.id)
    if runs.processes_of((run, worker))[-1] != identity.id:
        return True
    first = runs.processes_of((run, "0")) if (run, "0") in runs.arrivals else []
    if len(first) < 2 or not presence.ended:
        return False
    again = runs.presences[first[-1]].identity
    return again.started > presence.last_heard and again.launch != identity.launch

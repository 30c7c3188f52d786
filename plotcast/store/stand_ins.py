"""Joins stand-ins to runs.

A stand-in speaks for a watched process that has no Publisher open. It cannot know which run its job
has open, least of all on another host, so each reader works that out from the Roles. The first row
that applies decides.

    the stand-in's process                         is
    ---------------------------------------------  -----------------------------------------------
    has had Publishers itself                      a twin of each, and speaks once that has closed
    shares its job with a Publisher                a worker of each run that they had open
    is a rank that a Publisher's process started   the same
    started ranks, and waits for them              a helper of their run
    finished, in a launch that has another run     a helper of that run, as a script that prepares
                                                   the data is
    any other                                      a worker of a run that is named for its script

A helper adds its output, and nothing else. A stand-in may visit many runs of a sweep in turn. It is
*current* in those that no later run has followed, and only there do its state and its end count.
Its file belongs to the last of these, which is its *home*.
"""

import bisect
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from plotcast.store.activity import Role
from plotcast.store.identity import is_among
from plotcast.store.liveness import Presence

_NO_ROLE = Role()


class Visit(NamedTuple):
    """What a stand-in is to one run."""

    kind: Literal["worker", "twin", "helper"]
    worker: str
    since: float = -math.inf
    until: float = math.inf
    """What it printed between these times is the run's."""

    @property
    def is_current(self) -> bool:
        return self.until == math.inf


Visits = dict[str, Visit]
"""The runs of one stand-in, by id. Its home is the last."""


class _Span(NamedTuple):
    start: float
    end: float


def role_of(presence: Presence) -> Role:
    return presence.about.role or _NO_ROLE


def seat(
    stand_ins: Collection[Presence],
    publishers: Mapping[str, Sequence[Presence]],
    wanted: Collection[str] = (),
) -> dict[str, Visits]:
    """Returns the visits of each stand-in that has any. `publishers` are by run, the oldest first.

    If some runs are `wanted`, a live stand-in of another name makes no run of its own.
    """
    runs = _Publishers(publishers)
    seats = {s.identity.id: visits for s in stand_ins if (visits := runs.visits_of(s))}
    children: dict[str, list[Presence]] = {}
    for stand_in in stand_ins:
        children.setdefault(role_of(stand_in).parent, []).append(stand_in)
    launchers = [s for s in stand_ins if _is_launcher(s, children, runs)]
    for launcher in launchers:
        if launcher.identity.process not in runs.by_process:
            seats.pop(launcher.identity.id, None)
    apart = {launcher.identity.id for launcher in launchers} | seats.keys()
    by_launch: dict[str, list[list[Presence]]] = {}
    for job in _jobs([s for s in stand_ins if s.identity.id not in apart]):
        first = job[0]
        is_named = not wanted or is_among(wanted, first.identity.run, first.run_id)
        is_wanted = is_named or first.is_from_file or first.identity.launch in runs.by_launch
        # If all of them have published, their run is recorded somewhere else.
        if is_wanted and not all(role_of(stand_in).has_published for stand_in in job):
            by_launch.setdefault(first.identity.launch, []).append(job)
    for launch, jobs in by_launch.items():
        seats |= _seat_launch(jobs, runs.by_launch.get(launch, []), runs, children)
    for launcher in sorted(launchers, key=lambda s: -s.identity.started):
        if launcher.identity.id not in seats:
            process = launcher.identity.process or ""
            theirs = [
                run
                for child in children.get(process, ())
                for run in seats.get(child.identity.id, ())
            ]
            if last := [*theirs, *runs.by_parent.get(process, ())][-1:]:
                seats[launcher.identity.id] = {last[0]: Visit("helper", launcher.identity.run)}
    return _one_for_each_process(stand_ins, seats)


class _Publishers:
    """The runs that have Publishers, with ways to look them up."""

    def __init__(self, by_run: Mapping[str, Sequence[Presence]]) -> None:
        self.by_run = by_run
        self.spans = {
            run: _Span(own[0].identity.started, max(map(_end, own))) for run, own in by_run.items()
        }
        self.by_process: dict[str | None, dict[str, Presence]] = {}
        self.by_job: dict[str, list[tuple[str, Presence]]] = {}
        self.by_parent: dict[str, list[str]] = {}
        self.by_launch: dict[str, list[str]] = {}
        for run in sorted(by_run, key=self.spans.__getitem__):
            for presence in (p for p in by_run[run] if not p.identity.parent):
                role = role_of(presence)
                self.by_process.setdefault(presence.identity.process, {})[run] = presence
                self.by_parent.setdefault(role.parent, []).append(run)
                self.by_launch.setdefault(presence.identity.launch, []).append(run)
                for job in role.jobs:
                    self.by_job.setdefault(job, []).append((run, presence))

    def visits_of(self, stand_in: Presence) -> Visits:
        role, started, end = role_of(stand_in), stand_in.identity.started, _end(stand_in)
        if own := self.by_process.get(stand_in.identity.process):
            return self._in_turn(
                {r: Visit("twin", p.about.membership.worker) for r, p in own.items()}
            )
        fellows = [pair for job in role.jobs for pair in self.by_job.get(job, ())]
        if role.jobs and not fellows:
            fellows = list(self.by_process.get(role.parent, {}).items())
        runs = [r for r, p in fellows if role_of(p).started <= end and started <= _end(p)]
        return self._in_turn({run: Visit("worker", self._name_in(run, stand_in)) for run in runs})

    def _name_in(self, run: str, stand_in: Presence) -> str:
        """Returns its worker's name, which is `rank N` if the script that spawned it is `N`."""
        name, parent = _rank_of(stand_in), role_of(stand_in).parent
        is_taken = any(
            (other.identity.process, other.about.membership.worker) == (parent, name)
            for other in self.by_run[run]
        )
        return f"rank {name}" if is_taken else name

    def _in_turn(self, visits: Visits) -> Visits:
        """Divides a stand-in's life among its runs."""
        spans = {run: self.spans[run] for run in sorted(visits, key=self.spans.__getitem__)}
        ends = [-math.inf, *sorted(span.end for span in spans.values())]
        last_start = max((span.start for span in spans.values()), default=0.0)
        return {
            run: visits[run]._replace(
                since=ends[bisect.bisect_left(ends, span.start, 1) - 1],
                until=span.end if span.end < last_start else math.inf,
            )
            for run, span in spans.items()
        }


def _is_launcher(
    stand_in: Presence, children: Mapping[str, list[Presence]], runs: _Publishers
) -> bool:
    """Tells whether it has started other watched processes, and only waits for them."""
    process, role = stand_in.identity.process or "", role_of(stand_in)
    published = (p for run in runs.by_parent.get(process, ()) for p in runs.by_run[run])
    own = [*children.get(process, ()), *(p for p in published if role_of(p).parent == process)]
    if any(
        (p.identity.pid, p.identity.host) == (stand_in.identity.pid, stand_in.identity.host)
        for p in own
    ):
        return True  # It has become that process, by an exec.
    roles = list(map(role_of, own))
    # Lightning's rank 0 starts the other ranks, and is one of them.
    is_fellow = any(set(role.jobs) & set(other.jobs) for other in roles)
    if not own or (is_fellow and all(other.rank != role.rank for other in roles)):
        return False
    return _is_done(stand_in) or not all(map(_is_done, own))


def _jobs(stand_ins: list[Presence]) -> list[list[Presence]]:
    """Groups the ranks that belong together, with those of their restarts, oldest first."""
    jobs: list[list[Presence]] = []
    by_name: dict[str, list[Presence]] = {}
    for stand_in in sorted(stand_ins, key=lambda s: (s.identity.started, s.identity.id)):
        identity = stand_in.identity
        names = (*role_of(stand_in).jobs, identity.process or identity.id)
        for job in (by_name[name] for name in names if name in by_name):
            if job[0].identity.launch == identity.launch or identity.started <= max(map(_end, job)):
                job.append(stand_in)
                break
        else:
            jobs.append(job := [stand_in])
        by_name |= dict.fromkeys(names, job)
    return jobs


def _seat_launch(
    jobs: list[list[Presence]],
    published: list[str],
    runs: _Publishers,
    children: Mapping[str, list[Presence]],
) -> dict[str, Visits]:
    """Seats the jobs of one launch that have no Publisher. `published` are the launch's runs."""

    def weight(job: list[Presence]) -> tuple[bool, float]:
        # An agent is heard for longer than its process lived, by the time of its own imports.
        ends = ((s.about.ending and s.about.ending.time) or s.last_heard for s in job)
        seconds = max(ends) - job[0].identity.started
        return job[0].identity.process not in children, seconds

    main = None if published else max(jobs, key=weight)
    seats: dict[str, Visits] = {}
    for job in jobs:
        if job is main or not all(map(_is_done, job)):
            run = job[0].run_id
            seats |= {s.identity.id: {run: Visit("worker", _rank_of(s))} for s in job}
            continue
        later = (run for run in published if runs.spans[run].start > job[0].identity.started)
        run = main[0].run_id if main else next(later, published[-1])
        seats |= {s.identity.id: {run: Visit("helper", s.identity.run)} for s in job}
    return seats


def _one_for_each_process(
    stand_ins: Iterable[Presence], seats: dict[str, Visits]
) -> dict[str, Visits]:
    """Turns each stand-in that a later one of its process has replaced into a helper.

    If an agent is killed, its process starts another. Of the first, only the output counts.
    """
    seen = set()
    for stand_in in sorted(
        stand_ins, key=lambda s: (s.state != "dead", s.last_heard), reverse=True
    ):
        identity = stand_in.identity
        if identity.process in seen and identity.id in seats:
            visits = seats[identity.id].items()
            seats[identity.id] = {run: visit._replace(kind="helper") for run, visit in visits}
        seen.add(identity.process or identity.id)
    return seats


def _rank_of(stand_in: Presence) -> str:
    return role_of(stand_in).rank[:100] or stand_in.about.membership.worker


def _is_done(presence: Presence) -> bool:
    return presence.outcome in ("finished", "unknown")


def _end(presence: Presence) -> float:
    return presence.last_heard if presence.ended else math.inf

"""What is known of a run's workers, from which its outcome and its findings follow."""

import functools
import math
import re
import signal
import time

import msgspec

from plotcast.analysis.diagnosis.collectives import standings
from plotcast.analysis.diagnosis.logged import Logged, Reach
from plotcast.store.activity import Activity, Collective, LastWords, Outlived, Place
from plotcast.store.attributes import Ending
from plotcast.store.liveness import OUTCOMES, Presence
from plotcast.store.runs import Runs, WorkerKey, is_left_behind, natural_order
from plotcast.store.stand_ins import role_of

BEAT_SLACK_SECONDS = 2.5  # A heartbeat comes every second, so smaller gaps in time prove nothing.
WATCH_ALL = (
    "to see every rank, start the job with `plotcast run`, and on several hosts add --listen"
)

_PEER_ERROR = re.compile(
    r"(gloo|nccl|c10d|\bDist\w+Error).*(by peer|timed? ?out|broken pipe|remote|read error)"
    r"|BrokenBarrierError|monitoredBarrier",
    re.IGNORECASE | re.DOTALL,
)
_TIMED_OUT = re.compile("timed? ?out", re.IGNORECASE)
_WATCHDOG = re.compile("Watchdog caught collective operation timeout")
_BARE_STATUS = re.compile(r"(exit status|SystemExit:) \d+")
_WAITED_SECONDS = 1.5
_MOST_RANKS = 1_000_000  # A worker may report any number.
_WELL = ("finished", "unknown")
_NO_WORDS = LastWords()


class Worker:
    """One worker of a run, as its newest process last described itself.

    A process may have a stand-in beside its Publisher, called its twin. That knows how the process
    died, and speaks alone once the Publisher has closed.
    """

    def __init__(
        self, name: str, presence: Presence, twin: Presence | None, outlived: Outlived | None
    ) -> None:
        self.has_closed = twin is not None and presence.ended and presence.outcome in _WELL
        self.memory = presence.about.memory or (twin.about.memory if twin else None)
        """A Publisher's report comes first, since it leaves out what plotcast itself holds."""
        if twin and self.has_closed:
            presence, twin = twin, None
        self.name, self.presence, self.outcome = name, presence, presence.outcome
        self.about = about = presence.about
        outside = presence if presence.identity.stands_in else twin
        self.death, self.words = about.death, about.last_words or _NO_WORDS
        self.outlived = outlived
        """The report of whoever first saw it die, if anybody did."""
        seen = outside.about if outside else about
        is_untold = outside is presence or not about.ending
        if is_untold and seen.ending and seen.ending.outcome == "killed":
            self.outcome, self.death = "killed", seen.death or about.death
            self.words = seen.last_words or self.words
            known = seen.signal or (outlived.signal if outlived else 0)
            first_seen = min(seen.ending.time, (outlived or seen.ending).time)
            self.outlived = Outlived(presence.identity.id, first_seen, known)
        witnessed = self.outlived.signal if self.outlived else 0
        self.signal = about.signal or witnessed or self.words.signal
        self.error = _explained(about.ending, self.words) if self.outcome == "failed" else None
        self.lost_a_peer = bool(self.error and is_peer_error(self.error.text))
        """Whether its error only says that another rank is gone, which makes it a victim."""
        # A heartbeat ends a Publisher's silence. A stand-in's comes from its agent, and does not.
        silence = about.silence if presence.state != "finished" else None
        has_woken = silence and presence.last_heard > silence.since + BEAT_SLACK_SECONDS
        self.silence = (None if has_woken else silence) or (seen.silence if outside else None)
        self.activity = _last_pause(about.activity) if presence.ended else about.activity
        """What it is doing. If it has ended, this is the pause in which it was told to end."""
        self.is_ahead = self.is_behind = False
        """Whether it has started more, or fewer, collectives than another rank of some group."""
        self.is_late = False
        """Whether it ended after the run had been closed, which does not count against the run."""

    @property
    def place(self) -> Place:
        """The place where it raised or crashed, or else where it was last seen."""
        if self.error:
            return self.error.place
        if self.crash:
            return self.crash
        return self.about.activity.place if self.about.activity else Place()

    @property
    def crash(self) -> Place | None:
        is_own = self.outcome == "killed" and self.signal == self.words.signal
        return self.words.crash if is_own and not self.was_aborted else None

    @property
    def still(self) -> float:
        """The seconds for which it has neither moved nor logged."""
        return self.activity.still if self.activity else 0.0

    @property
    def calls(self) -> list[Collective]:
        return (
            [call for group in self.activity.groups for call in group.calls]
            if self.activity
            else []
        )

    @property
    def waits(self) -> bool:
        """Whether it waits for other ranks, or did so when it ended."""
        if self.lost_a_peer or any(call.is_pending for call in self.calls):
            return True
        if self.activity and self.activity.waits:
            # A barrier that is not torch's is no excuse for being behind in torch's collectives.
            is_own_barrier = self.place.call == "threading.wait"  # multiprocessing's uses it too
            return not (is_own_barrier and self.is_behind) or self.is_ahead
        return self.is_ahead and self.still > 0

    @property
    def is_free(self) -> bool:
        """Whether the flight recorder shows that it waits for no other rank."""
        has_none = bool(self.calls) or bool(self.activity and self.activity.has_pending is False)
        return has_none and not self.waits

    @property
    def was_aborted(self) -> bool:
        """Whether NCCL's watchdog ended it, for having waited too long for the others."""
        if self.outcome != "killed":
            return False
        has_waited = self.signal == signal.SIGABRT and self.waits and self.still >= _WAITED_SECONDS
        return has_waited or any(map(_WATCHDOG.search, self.words.clues))

    @property
    def timed_out(self) -> bool:
        """Whether it gave up waiting for a collective."""
        return self.was_aborted or bool(
            self.lost_a_peer and self.error and _TIMED_OUT.search(self.error.text)
        )

    @property
    def ended_at(self) -> float:
        ending = self.about.ending
        return min(
            self.dead_by, ending.time if ending and ending.time else self.presence.last_heard
        )

    @property
    def dead_by(self) -> float:
        """The time at which it was first seen to be dead, or infinity if it never was."""
        noticed = self.death.noticed if self.death else math.inf
        return min(noticed, self.outlived.time if self.outlived else math.inf)

    def died_before(self, moment: float) -> bool:
        was_long_gone = self.presence.last_heard < moment - BEAT_SLACK_SECONDS
        return self.dead_by < moment or (was_long_gone and not (self.silence or self.outlived))

    def mute_seconds(self, waited_until: float) -> float:
        """Returns how long it lived without a heartbeat.

        For a dead worker, only the time until `waited_until` counts, when the last of the other
        ranks stopped waiting.
        """
        presence = self.presence
        if self.silence:
            return self.silence.seconds
        if presence.state == "dead":
            return max(0.0, min(self.dead_by, waited_until) - presence.last_heard)
        is_silent = presence.state == "silent" and not presence.is_from_file
        return time.time() - presence.last_heard if is_silent and self.outcome == "running" else 0.0


class RunEvidence:
    """All that a finder may look at for one run."""

    def __init__(self, registry: Runs, run_id: str, logged: Logged) -> None:
        self.registry, self.run_id, self.logged = registry, run_id, logged
        self.workers = current_workers(registry, run_id)

    @functools.cached_property
    def worker_keys(self) -> list[WorkerKey]:
        """The workers that may have logged, in order of rank."""
        keys = ((self.run_id, worker.name) for worker in self.workers)
        return [k for k in keys if k in self.registry.arrivals and self.registry.has_publisher(k)]

    @property
    def has_ended(self) -> bool:
        return all(worker.outcome != "running" or worker.has_closed for worker in self.workers)

    @functools.cached_property
    def reaches(self) -> dict[str, Reach]:
        """How far each worker that logged has come. This reads plots, so ask only when needed."""
        names = (worker.name for worker in self.workers)
        known = self.registry.arrivals
        return self.logged.reaches(self.run_id, (n for n in names if (self.run_id, n) in known))

    @functools.cached_property
    def unheard(self) -> list[str]:
        """The ranks that the launcher has started, but of which no process is known."""
        size = max((w.activity.ranks for w in self.workers if w.activity), default=0)
        heard = {role_of(w.presence).rank or w.name for w in self.workers}
        expected = list(map(str, range(min(_MOST_RANKS, size))))
        return [rank for rank in expected if rank not in heard] if heard & set(expected) else []

    @property
    def last_step(self) -> int | None:
        """The highest step that any worker has logged."""
        return max((reach.step for reach in self.reaches.values()), default=None)

    def is_recent(self, moment: float, seconds: float) -> bool:
        """Tells whether the evidence was gathered within that many seconds of the moment.

        Reading many runs takes a while, and what a worker says meanwhile is not in the evidence.
        """
        now = time.time()
        return min(now, self.registry.read_at) - seconds < moment < now + seconds

    def step_of(self, worker: str) -> int | None:
        """Returns the worker's highest step, or the run's if that worker logs nothing."""
        return self.reaches[worker].step if worker in self.reaches else self.last_step


def is_peer_error(text: str) -> bool:
    return bool(_PEER_ERROR.search(text))


def has_bare_status(ending: Ending | None) -> bool:
    return ending is not None and bool(_BARE_STATUS.fullmatch(ending.text))


def current_workers(registry: Runs, run_id: str) -> list[Worker]:
    """Returns the workers that count for the run's outcome and findings, in order of rank."""
    members = registry.members(run_id)
    reports = (report for member in members for report in member.about.outlived)
    # Of the reports of one death the last wins: one that knows the signal, and then the earliest.
    ordered = sorted(reports, key=lambda report: (bool(report.signal), -report.time))
    deaths = {report.publisher: report for report in ordered}
    visitors = [pair for pair in registry.visitors(run_id) if pair[1].is_current]
    twins = {s.identity.process: s for s, visit in visitors if visit.kind == "twin"}
    named = [
        (registry.worker_of(p.identity.id)[1], p) for p in _deciding_processes(registry, run_id)
    ]
    # A rank is at home in one run, though its job may have several open.
    elsewhere = {
        visit.worker: stand_in
        for stand_in, visit in visitors
        if visit.kind == "worker" and registry.worker_of(stand_in.identity.id)[0] != run_id
    }
    workers = [
        Worker(
            name,
            p,
            None if p.identity.parent else twins.get(p.identity.process),
            deaths.get(p.identity.id),
        )
        for name, p in (elsewhere | dict(named)).items()
    ]
    compared = standings({w.name: w.activity.groups for w in workers if w.activity})
    for worker in workers:
        worker.is_ahead, worker.is_behind = (
            worker.name in compared.ahead,
            worker.name in compared.behind,
        )
    if visitors and not any(w.outcome == "running" and w.waits and w.still for w in workers):
        _mark_late(workers, [member for member in members if not member.identity.stands_in])
    return sorted(workers, key=lambda worker: natural_order(worker.name))


def outcome_of(registry: Runs, run_id: str) -> str:
    """Returns the gravest outcome among the run's workers, leaving out the victims of Ctrl-C.

    In a run that has Publishers, a stand-in counts only if it came to a bad end in time.
    """
    processes = _deciding_processes(registry, run_id)
    outcomes = {process.outcome for process in processes if not process.identity.stands_in}
    if "interrupted" not in outcomes and not registry.visitors(run_id):
        return min(outcomes, key=OUTCOMES.index, default="unknown")
    workers = current_workers(registry, run_id)
    has_publishers = any(not member.identity.stands_in for member in registry.members(run_id))
    outcomes = set()
    for worker in workers:
        is_harmless = worker.outcome in ("running", *_WELL) or worker.is_late
        if not (worker.presence.identity.stands_in and has_publishers) or not (
            is_harmless or worker.has_closed
        ):
            outcomes.add(worker.outcome)
    outcomes |= {p.outcome for p in processes if not p.identity.stands_in and p.outcome in _WELL}
    if "interrupted" in outcomes and was_interrupted(workers):
        outcomes -= {"failed", "killed"}
    return min(outcomes, key=OUTCOMES.index, default="unknown")


def was_interrupted(workers: list[Worker]) -> bool:
    """Tells whether Ctrl-C explains how all of these workers ended.

    After Ctrl-C, some ranks lose their peers and a launcher kills others. None of them is a cause,
    unless it raised an error of its own or was dead already.
    """
    endings = (worker.about.ending for worker in workers if worker.outcome == "interrupted")
    moment = min((ending.time for ending in endings if ending), default=None)
    return moment is not None and not any(
        (worker.error and not worker.lost_a_peer)
        or (worker.outcome == "killed" and worker.died_before(moment))
        for worker in workers
    )


def _last_pause(last: Activity | None) -> Activity | None:
    """Returns the pause before the last, if the last one looks like a part of shutting down."""
    if last is None or (before := last.before) is None or before.still <= last.still:
        return last
    is_hang = not (last.waits or last.wait or last.is_busy) and last.still >= (
        last.hang_after or math.inf
    )
    return last if is_hang and (before.is_busy or before.wait == "timed") else before


def _mark_late(workers: list[Worker], publishers: list[Presence]) -> None:
    """Marks the stand-ins that ended after every other process had closed its Publisher.

    A Publisher that was open until its process ended never counts as closed, since it has left the
    outcome to the whole job.
    """

    def open_until(publisher: Presence) -> float:
        ending = publisher.about.ending
        has_closed = publisher.ended and ending and ending.outcome in _WELL and not ending.by_status
        return publisher.last_heard if has_closed else math.inf

    for worker in (w for w in workers if w.presence.identity.stands_in) if publishers else ():
        others = (p for p in publishers if p.identity.process != worker.presence.identity.process)
        worker.is_late = worker.ended_at > max(map(open_until, others), default=-math.inf)


def _explained(ending: Ending | None, words: LastWords) -> Ending | None:
    """Returns the ending, with the exception that was printed in place of a bare exit status.

    A child of multiprocessing prints its traceback, and then exits with such a status.
    """
    if ending and words.raised and has_bare_status(ending):
        return msgspec.structs.replace(ending, text=words.raised.text, place=words.raised.place)
    return ending


def _deciding_processes(registry: Runs, run_id: str) -> list[Presence]:
    """Leaves out processes from before a restart, and those that never close, like a loader's."""
    return [
        process
        for process in registry.members(run_id)
        if not is_left_behind(registry, process)
        and not (process.ends_unclosed and process.outcome == "unknown")
    ]

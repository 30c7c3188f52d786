"""What is known of a run's workers, from which its outcome and its findings follow."""

import functools
import math
import re
import time

from plotcast.analysis.diagnosis.logged import Logged, Reach
from plotcast.store.activity import Outlived, Place
from plotcast.store.liveness import OUTCOMES, Presence
from plotcast.store.runs import Runs, is_left_behind, natural_order

BEAT_SLACK_SECONDS = 2.5  # A heartbeat comes every second, so smaller gaps in time prove nothing.
_PEER_ERROR = re.compile(
    r"(gloo|nccl|c10d|\bDist\w+Error).*(by peer|timed? ?out|broken pipe|remote|read error)"
    r"|BrokenBarrierError|monitoredBarrier",
    re.IGNORECASE | re.DOTALL,
)


class Worker:
    """One worker of a run, as its newest process last described itself."""

    def __init__(self, name: str, presence: Presence, outlived: Outlived | None) -> None:
        self.name, self.presence, self.outcome = name, presence, presence.outcome
        self.about = about = presence.about
        self.outlived = outlived
        """The report of the sibling that first saw it die, if any did."""
        self.error = about.ending if self.outcome == "failed" else None
        self.lost_a_peer = bool(self.error and _PEER_ERROR.search(self.error.text))
        """Whether its error only says that another rank is gone, which makes it a victim."""
        silence = about.silence if presence.state != "finished" else None
        has_woken = silence and presence.last_heard > silence.since + BEAT_SLACK_SECONDS
        self.silence = None if has_woken else silence
        self.activity = last = about.activity
        """What it is doing. If it has ended, this is the pause in which it was told to end."""
        if last and last.before and presence.ended and last.before.still > last.still:
            self.activity = last.before

    @property
    def place(self) -> Place:
        """The place where it raised, or else where it was last seen."""
        if self.error:
            return self.error.place
        return self.about.activity.place if self.about.activity else Place()

    @property
    def still(self) -> float:
        """The seconds for which it has neither moved nor logged."""
        return self.activity.still if self.activity else 0.0

    @property
    def waits(self) -> bool:
        """Whether it waits for other ranks, or did so when it ended."""
        return self.lost_a_peer or bool(self.activity and self.activity.waits)

    @property
    def dead_by(self) -> float:
        """The time at which it was first seen to be dead, or infinity if it never was."""
        noticed = self.about.death.noticed if self.about.death else math.inf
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
        return time.time() - presence.last_heard if is_silent else 0.0


class RunEvidence:
    """All that a finder may look at for one run."""

    def __init__(self, registry: Runs, run_id: str, logged: Logged) -> None:
        self.registry, self.run_id, self.logged = registry, run_id, logged
        self.workers = current_workers(registry, run_id)

    @functools.cached_property
    def reaches(self) -> dict[str, Reach]:
        """How far each worker that logged has come. This reads plots, so ask only when needed."""
        return self.logged.reaches(self.run_id, (worker.name for worker in self.workers))

    @property
    def last_step(self) -> int | None:
        """The highest step that any worker has logged."""
        return max((reach.step for reach in self.reaches.values()), default=None)

    def step_of(self, worker: str) -> int | None:
        """Returns the worker's highest step, or the run's if that worker logs nothing."""
        return self.reaches[worker].step if worker in self.reaches else self.last_step


def current_workers(registry: Runs, run_id: str) -> list[Worker]:
    """Returns the workers that count for the run's outcome and findings, in order of rank."""
    reports = (report for member in registry.members(run_id) for report in member.about.outlived)
    # Of the reports of one death the last wins: one that knows the signal, and then the earliest.
    ordered = sorted(reports, key=lambda report: (bool(report.signal), -report.time))
    deaths = {report.publisher: report for report in ordered}
    workers = [
        Worker(registry.worker_of(process.identity.id)[1], process, deaths.get(process.identity.id))
        for process in _deciding_processes(registry, run_id)
    ]
    return sorted(workers, key=lambda worker: natural_order(worker.name))


def outcome_of(registry: Runs, run_id: str) -> str:
    """Returns the gravest outcome among the run's workers, leaving out the victims of Ctrl-C."""
    outcomes = {process.outcome for process in _deciding_processes(registry, run_id)}
    if "interrupted" in outcomes and was_interrupted(current_workers(registry, run_id)):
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


def _deciding_processes(registry: Runs, run_id: str) -> list[Presence]:
    """Leaves out processes from before a restart, and those that never close, like a loader's."""
    return [
        process
        for process in registry.members(run_id)
        if not is_left_behind(registry, process)
        and not (process.ends_unclosed and process.outcome == "unknown")
    ]

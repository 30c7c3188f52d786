"""The processes that count for a run's outcome and findings, and what is known of each."""

import math
import re
import time

from plotcast.store.activity import Outlived, Place
from plotcast.store.liveness import Presence
from plotcast.store.runs import Runs, is_left_behind, natural_order

BEAT_SLACK_SECONDS = 2.5  # a heartbeat comes every second
_PEER_ERROR = re.compile(
    r"(gloo|nccl|c10d|\bDist\w+Error).*(by peer|timed? ?out|broken pipe|remote|read error)"
    r"|BrokenBarrierError|monitoredBarrier",
    re.IGNORECASE | re.DOTALL,
)


class Worker:
    """Its newest process."""

    def __init__(self, name: str, presence: Presence, outlived: Outlived | None) -> None:
        self.name, self.presence, self.outcome = name, presence, presence.outcome
        self.about = about = presence.about
        self.outlived = outlived
        """From the sibling that first saw it die."""
        self.error = about.ending if self.outcome == "failed" else None
        self.lost_a_peer = bool(self.error and _PEER_ERROR.search(self.error.text))
        silence = about.silence if presence.state != "finished" else None
        has_woken = silence and presence.last_heard > silence.since + BEAT_SLACK_SECONDS
        self.silence = None if has_woken else silence
        self.activity = now = about.activity
        """If it has ended, the pause that it was ended in."""
        if now and now.before and presence.ended and now.before.still > now.still:
            self.activity = now.before

    @property
    def place(self) -> Place:
        """Where it was last seen."""
        if self.error:
            return self.error.place
        return self.about.activity.place if self.about.activity else Place()

    @property
    def still(self) -> float:
        return self.activity.still if self.activity else 0.0

    @property
    def waits(self) -> bool:
        """For other ranks, or did when it ended."""
        return self.lost_a_peer or bool(self.activity and self.activity.waits)

    @property
    def dead_by(self) -> float:
        """When it was first seen to be dead."""
        noticed = self.about.death.noticed if self.about.death else math.inf
        return min(noticed, self.outlived.time if self.outlived else math.inf)

    def died_before(self, moment: float) -> bool:
        was_long_gone = self.presence.last_heard < moment - BEAT_SLACK_SECONDS
        return self.dead_by < moment or (was_long_gone and not (self.silence or self.outlived))

    def mute_seconds(self, waited_until: float) -> float:
        """For how long it lived without a word. Other ranks were waiting until `waited_until`."""
        presence = self.presence
        if self.silence:
            return self.silence.seconds
        if presence.state == "dead":
            return max(0.0, min(self.dead_by, waited_until) - presence.last_heard)
        is_silent = presence.state == "silent" and not presence.is_from_file
        return time.time() - presence.last_heard if is_silent else 0.0


def current_workers(runs: Runs, run: str) -> list[Worker]:
    """By rank."""
    notes = (note for each in runs.members(run) for note in each.about.outlived)
    first = {
        note.publisher: note for note in sorted(notes, key=lambda n: (bool(n.signal), -n.time))
    }
    workers = [
        Worker(runs.worker_of(each.identity.id)[1], each, first.get(each.identity.id))
        for each in deciding(runs, run)
    ]
    return sorted(workers, key=lambda worker: natural_order(worker.name))


def deciding(runs: Runs, run: str) -> list[Presence]:
    """Returns the processes whose outcomes make up the run's."""
    current = (member for member in runs.members(run) if not is_left_behind(runs, member))
    return [p for p in current if not (p.ends_unclosed and p.outcome == "unknown")]


def was_interrupted(workers: list[Worker]) -> bool:
    """After Ctrl-C, some ranks lose their peers and a launcher kills others. None is a cause."""
    endings = (each.about.ending for each in workers if each.outcome == "interrupted")
    moment = min((each.time for each in endings if each), default=None)
    return moment is not None and not any(
        (each.error and not each.lost_a_peer)
        or (each.outcome == "killed" and each.died_before(moment))
        for each in workers
    )

"""Finds the worker that raised or vanished first. Those that ended because of it are no cause."""

import contextlib
import math
import signal

from plotcast.analysis.diagnosis.evidence import (
    BEAT_SLACK_SECONDS,
    RunEvidence,
    Worker,
    was_interrupted,
)
from plotcast.analysis.diagnosis.finding import Finding, sentences, waiting_in, within

_FULL_MEMORY = 0.9
_LONGEST_LATER_ERROR = 100
_WAITING_SECONDS = 1.0


def first_ending(evidence: RunEvidence) -> Finding | None:
    workers = evidence.workers
    if was_interrupted(workers):
        return None
    failed = [worker for worker in workers if worker.error]
    first = min((w for w in failed if not w.lost_a_peer), key=_raised_at, default=None)
    killed = _first_killed(workers)
    if killed and (first is None or killed[0].died_before(_raised_at(first))):
        kind, headline, causes = "killed", "killed", killed
        details = sentences({worker.name: _how_it_vanished(worker) for worker in killed})
    elif first := first or min(failed, key=_raised_at, default=None):
        phrase = _how_it_failed(first)
        alike = [worker for worker in failed if _how_it_failed(worker) == phrase]
        kind, headline, causes = "exception", "failed", sorted(alike, key=_raised_at)
        details = sentences({worker.name: phrase for worker in alike})
        if first.lost_a_peer:
            details.append("the cause is in another process, of which nothing is known here")
    else:
        return None
    places = {worker.name: worker.place for worker in causes}
    others = [worker for worker in workers if worker.name not in places]
    return Finding(
        kind=kind,
        headline=headline,
        details=details + sentences({worker.name: consequence(worker) for worker in others}),
        causes=places,
        waiting={worker.name: worker.place for worker in others if _is_left_waiting(worker)},
        place=causes[0].place,
        step=evidence.step_of(causes[0].name),
        topic=(causes[0].name, causes[0].place.line),
    )


def consequence(worker: Worker) -> str:
    """Returns a phrase for what became of a worker that is not the cause, or "" if it is well."""
    if worker.lost_a_peer:
        return f"gave up on it{waiting_in(worker.place)}"
    if worker.error:
        return f"then raised {_error_text(worker)[:_LONGEST_LATER_ERROR]}{within(worker.place)}"
    if worker.outcome == "killed":
        return "was|were killed after that"
    if _is_left_waiting(worker):
        return f"waits|wait for it{waiting_in(worker.place)}"
    return ""


def _is_left_waiting(worker: Worker) -> bool:
    return worker.outcome == "running" and worker.waits and worker.still >= _WAITING_SECONDS


def _first_killed(workers: list[Worker]) -> list[Worker]:
    """Returns the worker that was killed first, or several if nothing shows their order."""
    killed = [worker for worker in workers if worker.outcome == "killed"]
    if witnessed := [worker for worker in killed if worker.outlived]:
        first = min(witnessed, key=lambda worker: worker.dead_by)
        # A scheduler or launcher ends all ranks with SIGTERM, in no meaningful order.
        if _signal_of(first) != signal.SIGTERM or any(worker.error for worker in workers):
            return [first]
    earliest = min((worker.presence.last_heard for worker in killed), default=0.0)
    return [w for w in killed if w.presence.last_heard < earliest + BEAT_SLACK_SECONDS]


def _raised_at(worker: Worker) -> float:
    return worker.error.time if worker.error else math.inf


def _error_text(worker: Worker) -> str:
    return " ".join(worker.error.text.split()) if worker.error else ""


def _how_it_failed(worker: Worker) -> str:
    if _error_text(worker).startswith("exit status"):
        return f"failed with {_error_text(worker)}{within(worker.place)}"
    return f"failed{within(worker.place)} with {_error_text(worker)}"


def _how_it_vanished(worker: Worker) -> str:
    about, how = worker.about, "vanished without closing"
    if about.death and about.death.is_out_of_memory:
        how = "was|were killed for lack of memory"
    elif number := _signal_of(worker):
        how = f"was|were killed by {_signal_name(number)}"
    elif worker.presence.is_remote and not (about.death or worker.outlived):
        how = "was|were killed or cut off"
    if about.memory and about.memory.share >= _FULL_MEMORY:
        how += f", with memory {about.memory.share:.0%} full"
    place = within(worker.place, with_call=True)
    return f"{how}, last seen{place}" if place else how


def _signal_of(worker: Worker) -> int:
    return worker.about.signal or (worker.outlived.signal if worker.outlived else 0)


def _signal_name(number: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"

"""Which worker raised or vanished first. Those that ended because of it are not the cause."""

import contextlib
import math
import signal
from collections.abc import Mapping

from plotcast.analysis.diagnosis.finding import Draft, grouped, waiting_in, within
from plotcast.analysis.diagnosis.logged import Reach, step_of
from plotcast.analysis.diagnosis.workers import BEAT_SLACK_SECONDS, Worker, was_interrupted

_FULL_MEMORY = 0.9
_LONGEST_LATER_ERROR = 100
_WAITING_SECONDS = 1.0


def first_ending(workers: list[Worker], reaches: Mapping[str, Reach]) -> Draft | None:
    if was_interrupted(workers):
        return None
    raised = [each for each in workers if each.error and not each.lost_a_peer]
    killed = _first_killed(workers)
    first = min(raised, key=_raised_at, default=None)
    if killed and not (first and not killed[0].died_before(_raised_at(first))):
        kind, headline, causes, lines = "killed", "killed", killed, grouped(killed, _vanishing)
    elif first := first or min((w for w in workers if w.error), key=_raised_at, default=None):
        said = _raising(first)
        alike = [each for each in workers if each.error and _raising(each) == said]
        kind, headline, lines = "exception", "failed", grouped(alike, _raising)
        causes = sorted(alike, key=_raised_at)
        if first.lost_a_peer:
            lines.append("the cause is in another process, of which nothing is known here")
    else:
        return None
    blamed = set(causes)
    others = [each for each in workers if each not in blamed and consequence(each)]
    names = [each.name for each in causes]
    lines += grouped(others, consequence)
    return Draft(kind, headline, names, step_of(names[0], reaches), causes[0].place, lines)


def consequence(worker: Worker) -> str:
    """What became of a worker that is not the cause. Empty if it is well."""
    if worker.lost_a_peer:
        return f"gave up on it{waiting_in(worker.place)}"
    if worker.error:
        return f"then raised {_said(worker)[:_LONGEST_LATER_ERROR]}{within(worker.place)}"
    if worker.outcome == "killed":
        return "was|were killed after that"
    if worker.outcome == "running" and worker.waits and worker.still >= _WAITING_SECONDS:
        return f"waits|wait for it{waiting_in(worker.place)}"
    return ""


def _first_killed(workers: list[Worker]) -> list[Worker]:
    """Several if nothing tells them apart."""
    killed = [each for each in workers if each.outcome == "killed"]
    if seen := [each for each in killed if each.outlived]:
        first = min(seen, key=lambda each: each.dead_by)
        # A scheduler or launcher ends all ranks with SIGTERM, in no meaningful order.
        if _signal_of(first) != signal.SIGTERM or any(each.error for each in workers):
            return [first]
    earliest = min((each.presence.last_heard for each in killed), default=0.0)
    return [each for each in killed if each.presence.last_heard < earliest + BEAT_SLACK_SECONDS]


def _raised_at(worker: Worker) -> float:
    return worker.error.time if worker.error else math.inf


def _said(worker: Worker) -> str:
    return " ".join(worker.error.text.split()) if worker.error else ""


def _raising(worker: Worker) -> str:
    if _said(worker).startswith("exit status"):
        return f"failed with {_said(worker)}{within(worker.place)}"
    return f"failed{within(worker.place)} with {_said(worker)}"


def _vanishing(worker: Worker) -> str:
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

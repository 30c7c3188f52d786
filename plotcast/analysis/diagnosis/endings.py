"""Finds the worker that raised or vanished first. Those that ended because of it are no cause."""

import contextlib
import math
import re
import signal
from collections.abc import Iterable

from plotcast.analysis.diagnosis.evidence import (
    BEAT_SLACK_SECONDS,
    WATCH_ALL,
    RunEvidence,
    Worker,
    has_bare_status,
    was_interrupted,
)
from plotcast.analysis.diagnosis.finding import Finding, named, sentences, waiting_in, within
from plotcast.analysis.diagnosis.resources import what_had_grown

_FULL_MEMORY = 0.9
_LONGEST_LATER_ERROR, _MOST_QUOTED = 100, 3
_WAITING_SECONDS = 1.0
_AT_ONCE_SECONDS = 0.05
_AGENT_SECONDS = 5.0
# A rank may close its connections this long before it says that it has failed.
_CAUSE_SECONDS = 15.0
# Gloo aborts the rank that receives more than it expects, whichever rank has the wrong size.
_OTHER_SIZE = re.compile(r"preamble\.length")


def first_ending(evidence: RunEvidence) -> Finding | None:
    workers = [worker for worker in evidence.workers if not worker.is_late]
    if was_interrupted(workers):
        return None
    failed = [worker for worker in workers if worker.error]
    first = min((w for w in failed if not w.lost_a_peer), key=_raised_at, default=None)
    killed, doubt = _first_killed(workers), None
    if killed and (first is None or killed[0].died_before(_raised_at(first))):
        if _may_yet_be_explained(killed, workers, evidence):
            return None
        kind, headline, ended = "killed", "killed", killed
        details = sentences({worker.name: _how_it_vanished(worker) for worker in killed})
        if any(_OTHER_SIZE.search(clue) for clue in killed[0].words.clues):
            doubt = "the ranks have passed tensors of different sizes to one collective"
        elif evidence.unheard and all(map(_may_be_launchers_work, killed)):
            doubt = _cause_is_unseen(evidence)
    elif first := first or min(failed, key=_raised_at, default=None):
        phrase = _how_it_failed(first)
        alike = [worker for worker in failed if _how_it_failed(worker) == phrase]
        kind, headline, ended = "exception", "failed", sorted(alike, key=_raised_at)
        details = sentences({worker.name: phrase for worker in alike})
        doubt = _cause_is_unseen(evidence) if first.lost_a_peer else None
        is_fresh = evidence.is_recent(_raised_at(first), _CAUSE_SECONDS)
        if doubt and is_fresh and any(worker.outcome == "running" for worker in workers):
            return None
    else:
        return None
    places = {worker.name: worker.place for worker in ended}
    others = [worker for worker in evidence.workers if worker.name not in places]
    details += what_had_grown(evidence, ended[0])
    details += quoted(ended, with_last_lines=has_bare_status(ended[0].error))
    details += [doubt] if doubt else sentences({w.name: consequence(w) for w in others})
    return Finding(
        kind=kind,
        headline=headline,
        details=details,
        causes={} if doubt else places,
        waiting={worker.name: worker.place for worker in others if _is_left_waiting(worker)},
        place=ended[0].place,
        step=evidence.step_of(ended[0].name),
        topic=(ended[0].name, ended[0].place.line),
        # If only an agent was killed, its process lives on and is about to start another.
        may_pass=all(w.presence.identity.stands_in and not w.about.ending for w in ended),
    )


def consequence(worker: Worker) -> str:
    """Returns a phrase for what became of a worker that is not the cause, or "" if it is well."""
    if worker.lost_a_peer or worker.timed_out:
        return f"gave up on it{waiting_in(worker.place)}"
    if worker.error:
        return f"then raised {_error_text(worker)[:_LONGEST_LATER_ERROR]}{within(worker.place)}"
    if worker.outcome == "killed":
        return "was|were killed after that"
    if _is_left_waiting(worker):
        return f"waits|wait for it{waiting_in(worker.place)}"
    return ""


def quoted(workers: Iterable[Worker], *, with_last_lines: bool = False) -> list[str]:
    """Returns the lines of output that explain something, of the first worker that has any."""
    for worker in workers:
        lines = worker.words.clues or (worker.words.lines if with_last_lines else ())
        said = _error_text(worker)
        if new := [line for line in lines if " ".join(line.split())[-80:] not in said]:
            return [f"{named([worker.name])} printed: {line}" for line in new[:_MOST_QUOTED]]
    return []


def _cause_is_unseen(evidence: RunEvidence) -> str:
    if unheard := evidence.unheard:
        return f"the cause may be in {named(unheard)}, of which nothing was heard; {WATCH_ALL}"
    return "the cause is in another process, of which nothing is known here"


def _may_be_launchers_work(worker: Worker) -> bool:
    """Whether it may have been ended because some other rank had failed."""
    is_starved = worker.death and worker.death.is_out_of_memory
    return not (is_starved or worker.crash) and worker.signal in (0, signal.SIGTERM, signal.SIGABRT)


def _may_yet_be_explained(
    killed: list[Worker], workers: list[Worker], evidence: RunEvidence
) -> bool:
    """Tells whether the death that caused these may have yet to be reported.

    An agent takes a moment to report its process's death. A launcher has ended the others by then,
    and a viewer sees at once that a Publisher is gone.
    """
    is_fresh = evidence.is_recent(killed[0].dead_by, _AGENT_SECONDS)
    has_agent = any(w.outcome == "running" and w.presence.identity.stands_in for w in workers)
    return is_fresh and has_agent and all(map(_may_be_launchers_work, killed))


def _is_left_waiting(worker: Worker) -> bool:
    return worker.outcome == "running" and worker.waits and worker.still >= _WAITING_SECONDS


def _first_killed(workers: list[Worker]) -> list[Worker]:
    """Returns the worker that was killed first, or several if nothing shows their order."""
    killed = [worker for worker in workers if worker.outcome == "killed"]
    killed = [worker for worker in killed if not worker.was_aborted] or killed
    if crashed := [worker for worker in killed if worker.crash]:
        return [min(crashed, key=lambda worker: worker.dead_by)]
    if witnessed := [worker for worker in killed if worker.outlived]:
        first = min(witnessed, key=lambda worker: worker.dead_by)
        # A scheduler or launcher ends all ranks with one signal, in no meaningful order.
        if first.signal != signal.SIGTERM or any(worker.error for worker in workers):
            at_once = (w for w in witnessed if w.dead_by < first.dead_by + _AT_ONCE_SECONDS)
            return [worker for worker in at_once if worker.signal == first.signal]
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
    if worker.crash:
        return f"crashed with {_signal_name(worker.signal)}{within(worker.crash, with_call=True)}"
    if worker.death and worker.death.is_out_of_memory:
        how = "was|were killed for lack of memory"
    elif worker.signal:
        how = f"was|were killed by {_signal_name(worker.signal)}"
    elif worker.presence.is_remote and not (worker.death or worker.outlived):
        how = "was|were killed or cut off"
    if about.memory and about.memory.share >= _FULL_MEMORY:
        how += f", with memory {about.memory.share:.0%} full"
    place = within(worker.place, with_call=True)
    return f"{how}, last seen{place}" if place else how


def _signal_name(number: int) -> str:
    with contextlib.suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"

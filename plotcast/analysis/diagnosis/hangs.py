"""Finds whether a run hangs, which worker is the cause, and where the others wait for it.

A rank is *still* while it logs nothing, starts no collective, and its stack stays the same. It
*waits* for the others if it has a collective pending, has started more of them than another rank,
or is inside one. The first row that applies decides.

    the evidence                                        the cause
    --------------------------------------------------  -----------------------------------------
    a rank waits while an exception is on its way out   that rank, with its exception
    the ranks made different calls under one number     those that differ from a majority
    a rank gave up on a collective                      the rank that was not waiting then
    some ranks are still, and do not wait               those, if nobody else could be the cause
    all wait                                            one that has finished, or has never joined

Where the evidence is missing, the finding says what is known and names nobody.

Being still is not enough, since a job may sleep or compute for hours. How long a rank may be still
depends on whether it can go on by itself, and on whether others wait for it; see `_Rank.patience`.

For a rank that has ended, its last report counts. So a recording still shows the hang that its job
was killed for.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from plotcast.analysis.diagnosis.collectives import Mismatch, first_mismatch, sort_of
from plotcast.analysis.diagnosis.endings import consequence, quoted
from plotcast.analysis.diagnosis.evidence import (
    BEAT_SLACK_SECONDS,
    WATCH_ALL,
    RunEvidence,
    Worker,
    is_peer_error,
)
from plotcast.analysis.diagnosis.finding import (
    Finding,
    collective_in,
    named,
    sentences,
    waiting_in,
    within,
)
from plotcast.store.activity import Activity, Collective, Place
from plotcast.store.stand_ins import role_of
from plotcast.support import environment
from plotcast.support.durations import duration

_USUAL_SECONDS, _EARLY_SECONDS = 60.0, 15.0
_RHYTHM_FACTOR = 3  # A rank may be still for this many times the longest pause that it came out of.
_PATIENT_FACTOR = 10
# Pauses this close in length may have begun together, since a report of one can lag by 5%.
_AS_LONG_SHARE = 0.9
_LONGEST_SECONDS = 1e9  # A worker may report any number.
_TOLD_TO_END = re.compile("SystemExit|SIGTERM")
_UNSAMPLED = Activity(Place())
_SKIPPED = "perhaps after skipping a collective"
_NO_NUMBERS = (
    "which of them the others wait for cannot be told, since they do not count their collectives; "
    "PyTorch does, and says more with TORCH_FR_BUFFER_SIZE=2000"
)


class _Patience(NamedTuple):
    """After how many still seconds there is a finding, and after how many it ends the job."""

    shown: float
    final: float


class _Rank:
    """A worker that has not finished, with how long it has been still."""

    def __init__(self, worker: Worker, hang_after: float | None, waited_until: float) -> None:
        self.worker, self.name, self._chosen = worker, worker.name, hang_after
        self.activity = activity = worker.activity or _UNSAMPLED
        mute, silence = worker.mute_seconds(waited_until), worker.silence
        self.is_mute = mute >= BEAT_SLACK_SECONDS
        self.is_stopped = bool(silence and silence.is_stopped)
        self.waits = (worker.waits or worker.timed_out) and not self.is_mute
        self.seconds = worker.still + (mute if self.is_mute else 0.0)
        self.place = activity.place if activity.still else worker.place
        self.usual = hang_after or max(_USUAL_SECONDS, _RHYTHM_FACTOR * activity.longest_pause)
        self.early = hang_after or max(_EARLY_SECONDS, _RHYTHM_FACTOR * activity.longest_pause)
        self.outlook = "busy" if activity.is_busy else activity.wait
        if self.is_mute:
            is_busy = activity.is_busy or (silence and silence.is_running)
            self.outlook = "" if self.is_stopped else "busy" if is_busy else "outside"

    def patience(self, *, is_awaited: bool) -> _Patience:
        """Returns how long it may be still. One that seems well gets ten times the user's limit."""
        usual, long = self.usual, _PATIENT_FACTOR * self.usual
        if self._chosen:
            seems_well = self.outlook == "busy" or (self.outlook == "timed" and not is_awaited)
            return _Patience(long, long) if seems_well else _Patience(usual, usual)
        if self.outlook == "":
            return _Patience(self.early if is_awaited else usual, usual)
        if is_awaited:
            return (
                _Patience(long, math.inf) if self.outlook == "busy" else _Patience(self.early, long)
            )
        return _Patience(usual if self.outlook == "outside" else math.inf, math.inf)

    @property
    def for_unseen(self) -> float:
        """How long it may wait for a rank that cannot be seen, before that ends the job."""
        return self._chosen or _PATIENT_FACTOR * self.usual

    @property
    def has_own_error(self) -> bool:
        """Whether it raised for a reason other than a lost peer, or being told to end."""
        error = self.worker.error
        return bool(error and not self.worker.lost_a_peer and not _TOLD_TO_END.search(error.text))

    @property
    def is_left_waiting(self) -> bool:
        return bool(
            self.waits and self.seconds and not (self.worker.error or self.worker.timed_out)
        )

    @property
    def culprit_place(self) -> Place:
        """The line to look at, which may be in the thread or the child that it waits for."""
        is_helpers = self.activity.awaits_helper and self.activity.helpers and not self.is_mute
        return self.activity.helpers[0].place if is_helpers else self.place

    def has_waited(self, seconds: float) -> bool:
        """Tells whether it behaves like a victim of a rank that has been stuck for that long."""
        has_waited = self.waits and self.seconds >= min(self.early, seconds) / 2
        return self.worker.lost_a_peer or self.worker.timed_out or has_waited


class _Case:
    """The ranks of one run, and the ways to word what is found about them."""

    def __init__(self, evidence: RunEvidence) -> None:
        self.evidence = evidence
        self.workers = workers = [w for w in evidence.workers if not w.presence.identity.parent]
        waiting = (w for w in workers if w.waits and (w.still or w.lost_a_peer))
        waited_until = max((worker.presence.last_heard for worker in waiting), default=0.0)
        # One rank's limit holds for all, since another may have been stopped before it could say.
        reported = (worker.activity.hang_after for worker in workers if worker.activity)
        hang_after = environment.seconds("hang_after") or next(filter(None, reported), None)
        unfinished = (worker for worker in workers if worker.outcome not in ("finished", "unknown"))
        self.ranks = [_Rank(worker, hang_after, waited_until) for worker in unfinished]
        for rank in self.ranks if len(workers) == 1 and not evidence.unheard else ():
            rank.waits = False  # It may be in `backward`, but there is nobody to wait for.

    def fellows_of(self, rank: _Rank) -> list[_Rank]:
        """Returns the ranks of its job, without an evaluator or the script that spawned them."""
        is_placed = bool(role_of(rank.worker.presence).jobs)
        return [r for r in self.ranks if bool(role_of(r.worker.presence).jobs) == is_placed]

    def finding(
        self,
        details: list[str],
        causes: Mapping[str, Place],
        timed: _Rank,
        patience: _Patience,
        *,
        place: Place | None = None,
        headline: str | None = None,
        kind: str = "hang",
        says_waiting: bool = True,
    ) -> Finding:
        """`timed` is the rank whose stillness says how long the hang has lasted."""
        evidence, others = self.evidence, [r for r in self.ranks if r.name not in causes]
        if causes and says_waiting:
            affected = {rank.name: _how_it_is_affected(rank, len(causes)) for rank in others}
            details = details + sentences(affected)
        telling = sorted(self.workers, key=lambda worker: worker.name not in causes)
        silences = (w.silence.step for w in self.workers if w.name in causes and w.silence)
        steps = [step for step in (*map(evidence.step_of, causes), *silences) if step is not None]
        step = max(steps, default=evidence.last_step)
        place = place or next(iter(causes.values()), Place())
        return Finding(
            kind=kind,
            headline=headline or _hung_for(timed.seconds),
            details=details + quoted(telling),
            causes=causes,
            waiting={rank.name: rank.place for rank in others if rank.is_left_waiting},
            place=place,
            step=step,
            topic=(next(iter(causes), None), place.line, step),
            may_pass=timed.seconds < patience.final,
            is_early=timed.seconds < min(patience.final, timed.usual),
        )

    def nobody(self, ranks: list[_Rank], timed: _Rank, patience: _Patience, why: str) -> Finding:
        """Says where those ranks are, and why no cause can be named."""
        details = sentences({rank.name: _where_it_is(rank) for rank in ranks})
        if unheard := self.evidence.unheard:
            why = f"nothing has been heard from {named(unheard)}, so the cause cannot be told"
            why += f"; {WATCH_ALL}"
        return self.finding([*details, why], {}, timed, patience, place=ranks[0].place)


def hang(evidence: RunEvidence) -> Finding | None:
    """Returns the hang, or the exception that has led to one."""
    if all(worker.outcome in ("finished", "unknown") for worker in evidence.workers):
        return None
    case = _Case(evidence)
    return (
        _raised_and_waits(case)
        or _out_of_step(case)
        or _gave_up(case)
        or _stuck(case)
        or _all_waiting(case)
    )


def _raised_and_waits(case: _Case) -> Finding | None:
    """A rank that has raised may wait in `finally: barrier()`, and so never exit."""
    errors = {
        rank: error
        for rank in case.ranks
        if (error := rank.activity.error) and rank.waits and not is_peer_error(error.text)
    }
    first = next(iter(errors), None)
    if first is None or not all(rank.waits for rank in case.fellows_of(first)):
        return None
    timed = max(case.fellows_of(first), key=lambda rank: rank.seconds)
    if timed.seconds < timed.early and not any(rank.worker.timed_out for rank in case.ranks):
        return None
    phrases = {
        rank.name: f"failed{within(error.place)} with {' '.join(error.text.split())}"
        for rank, error in errors.items()
    }
    details = [*sentences(phrases), f"it has not exited, but waits{waiting_in(first.place)}"]
    causes = {rank.name: error.place for rank, error in errors.items()}
    patience = _Patience(timed.early, timed.usual)
    return case.finding(details, causes, timed, patience, headline="failed", kind="exception")


def _out_of_step(case: _Case) -> Finding | None:
    ranks = {rank.name: rank for rank in case.ranks if not rank.has_own_error}
    mismatch = first_mismatch({name: r.activity.groups for name, r in ranks.items()})
    if (mismatch := mismatch or _mismatch_in_stacks(ranks)) is None:
        return None
    timed = max((ranks[name] for name in mismatch.calls), key=lambda rank: rank.seconds)
    has_timed_out = any(rank.worker.timed_out for rank in case.ranks)
    if timed.seconds < timed.early and not has_timed_out:
        return None
    calls = dict(sorted(mismatch.calls.items(), key=lambda pair: pair[0] not in mismatch.odd))
    shows_sizes = len({call.operation for call in calls.values()}) < len(
        set(map(sort_of, calls.values()))
    )
    phrases = {
        name: f"called {call.operation}{f' on {call.sizes}' * shows_sizes}{within(call.place)}"
        for name, call in calls.items()
    }
    is_default = mismatch.group.name == "0"
    number = f"collective {mismatch.number}" + (
        "" if is_default else f" of group {mismatch.group.name[:16]}"
    )
    first, *rest = sentences(phrases)
    details = [f"the ranks differ at {number}: {first}", *rest]
    causes = {name: calls[name].place for name in mismatch.odd}
    patience = _Patience(timed.early, 0.0 if has_timed_out else timed.usual)
    place = next(iter(calls.values())).place
    return case.finding(details, causes, timed, patience, place=place, says_waiting=False)


def _mismatch_in_stacks(ranks: Mapping[str, _Rank]) -> Mismatch | None:
    """Without a flight recorder, ranks with one number may still be seen in different calls."""
    groups = {}
    for name, rank in ranks.items():
        own, operation = rank.activity.groups, collective_in(rank.place)
        if len(own) != 1 or own[0].calls or not (operation and rank.activity.waits):
            return None
        call = Collective(own[0].number, operation, rank.place, is_pending=True)
        groups[name] = [msgspec.structs.replace(own[0], calls=(call,))]
    return first_mismatch(groups)


def _gave_up(case: _Case) -> Finding | None:
    """A collective has timed out, so the job itself has judged it a hang, and no limit applies."""
    victims = [rank for rank in case.ranks if rank.worker.timed_out]
    if not victims or any(rank.has_own_error for rank in case.ranks):
        return None
    timed, moment = max(victims, key=lambda r: r.seconds), min(r.worker.ended_at for r in victims)
    fellows = [rank for rank in case.fellows_of(timed) if rank not in victims]
    if any(r.worker.outcome == "killed" and r.worker.dead_by < moment - 1 for r in fellows):
        return None
    suspects = [rank for rank in fellows if not rank.waits] or [
        # One that came back too late has found the others gone.
        rank
        for rank in fellows
        if rank.worker.lost_a_peer and rank.activity.absence and not _was_waiting(rank)
        if rank.activity.absence.seconds >= timed.seconds / 2
    ]
    patience = _Patience(0.0, 0.0)
    if not (causes := _evident(suspects, case)):
        finished = any(worker.outcome == "finished" for worker in case.workers)
        why = _NO_NUMBERS if suspects else "no rank was seen to hold them up; the network may have"
        return None if finished else case.nobody([*victims, *fellows], timed, patience, why)
    places, phrases = {}, {}
    for rank in causes:
        absence = rank.activity.absence
        if rank.seconds >= max(1.0, timed.seconds / 2) and not (rank.outlook == "busy" and absence):
            places[rank.name], phrases[rank.name] = rank.culprit_place, _how_it_is_stuck(rank)
        else:
            places[rank.name] = place = absence.place if absence else rank.place
            phrases[rank.name] = f"was|were still{within(place)}" if place.file else "came too late"
    return case.finding(sentences(phrases), places, timed, patience)


def _was_waiting(rank: _Rank) -> bool:
    worker, activity = rank.worker, rank.activity
    is_pending = any(c.is_pending for c in worker.calls) if worker.calls else activity.has_pending
    return bool(activity.still and (activity.waits or is_pending or worker.is_ahead))


def _stuck(case: _Case) -> Finding | None:
    """Judges the ranks that are still, and wait for no other."""
    free = [rank for rank in case.ranks if not rank.waits and not rank.has_own_error]
    for first in sorted(free, key=lambda rank: (not rank.is_mute, -rank.seconds)):
        if first.seconds >= first.early and (found := _stuck_at(first, case)):
            return found
    return None


def _stuck_at(first: _Rank, case: _Case) -> Finding | None:
    fellows, evidence = case.fellows_of(first), case.evidence
    waiters = [rank for rank in fellows if rank.has_waited(first.seconds)]
    patience = first.patience(is_awaited=bool(waiters))
    if first.seconds < patience.shown:
        return None
    stuck = [
        rank
        for rank in fellows
        if not (rank.waits or rank.has_own_error)
        and rank.seconds >= rank.patience(is_awaited=bool(waiters)).shown
    ]
    is_alone = first.is_stopped or (_is_overtaken(first, case) and not first.activity.groups)
    moving = [
        rank for rank in case.ranks if rank not in stuck and not rank.has_waited(first.seconds)
    ]
    # If the other ranks go on, a mute one cannot be waiting for them.
    do_others_go_on = all(
        r.worker.outcome == "running" and not r.seconds for r in fellows if r is not first
    )
    if is_alone or (first.is_mute and do_others_go_on and not evidence.unheard):
        causes = [rank for rank in stuck if rank.is_stopped] or [first]
    elif any(rank in fellows or not role_of(first.worker.presence).jobs for rank in moving):
        return None
    elif not (causes := _evident(stuck, case)):
        patience = _Patience(first.usual, max(patience.final, first.for_unseen))
        return (
            case.nobody([*stuck, *waiters], first, patience, _NO_NUMBERS)
            if first.seconds >= first.usual
            else None
        )
    details = sentences({rank.name: _how_it_is_stuck(rank) for rank in causes})
    details += _more_about(causes[0])
    return case.finding(details, {r.name: r.culprit_place for r in causes}, causes[0], patience)


def _is_overtaken(stuck: _Rank, case: _Case) -> bool:
    """Whether another rank went on to later steps, well after this one had come to stand still.

    Ranks that stop together are often some steps apart, which does not show who stopped whom.
    """
    reaches = case.evidence.reaches
    if (own := reaches.get(stuck.name)) is None:
        return False
    about_as_long = _AS_LONG_SHARE * stuck.seconds - BEAT_SLACK_SECONDS
    with_it = {rank.name for rank in case.ranks if rank.seconds > max(0.0, about_as_long)}
    # An evaluator may well wait while trainers go on, but it logs under other names.
    return any(
        reach.name == own.name and reach.step > own.step and name not in with_it
        for name, reach in reaches.items()
    )


def _evident(suspects: list[_Rank], case: _Case) -> list[_Rank]:
    """Returns those of the suspects that cannot themselves be waiting for another rank.

    Under NCCL a victim looks stuck too, at some line that is no collective.
    """
    if stopped := [rank for rank in suspects if rank.is_stopped]:
        return stopped
    if free := [rank for rank in suspects if rank.worker.is_free and not rank.is_mute]:
        return [rank for rank in free if rank.worker.is_behind] or free
    if case.evidence.unheard:
        return []
    if behind := [rank for rank in suspects if rank.worker.is_behind and not rank.is_mute]:
        return behind
    may_be_victims = any(r.activity.ranks > 1 or r.outlook == "outside" for r in suspects)
    return suspects if len(suspects) == 1 or not may_be_victims else []


def _all_waiting(case: _Case) -> Finding | None:
    """Judges a run in which every unfinished rank is in a collective, or gave up on one."""
    waiting = [rank for rank in case.ranks if rank.waits and not rank.has_own_error]
    if not waiting:
        return None
    timed = max(waiting, key=lambda rank: rank.seconds)
    ranks, seconds = case.fellows_of(timed), timed.seconds
    if any(rank.has_own_error or not rank.has_waited(seconds) for rank in ranks):
        return None
    # A rank that was killed before it had waited for long is why the others wait.
    if any(r.worker.outcome == "killed" and r.seconds < seconds / 2 for r in ranks):
        return None
    gave_up = any(rank.worker.lost_a_peer or rank.worker.timed_out for rank in ranks)
    is_placed, unheard = bool(role_of(timed.worker.presence).jobs), case.evidence.unheard
    finished = [
        *(
            w
            for w in case.workers
            if w.outcome == "finished" and bool(role_of(w.presence).jobs) == is_placed
        ),
        *(r.worker for r in ranks if r.worker.is_behind and _is_in(r, "destroy_process_group")),
    ]
    patience = _Patience(timed.early, 0.0 if gave_up else timed.usual)
    if finished and (gave_up or seconds >= timed.early):
        causes = {worker.name: worker.place for worker in finished}
        details = sentences(dict.fromkeys(causes, f"has|have finished, {_SKIPPED}"))
        headline = None if seconds >= timed.early else "fell out of step"
        return case.finding(details, causes, timed, patience, headline=headline)
    is_joining = all(_is_in(rank, "init_process_group") for rank in ranks)
    if unheard:
        patience = _Patience(timed.early if is_joining else timed.usual, timed.for_unseen)
        if "0" in unheard and not is_joining:  # That is the rank which validates and saves.
            patience = _Patience(timed.for_unseen, timed.for_unseen)
    else:
        patience = _Patience(timed.usual, timed.usual)
    if seconds < patience.shown:
        return None
    if is_joining and len(unheard) == 1:
        details = [f"{named(unheard)} is missing: it has not joined, and nothing was heard from it"]
        return case.finding(details, dict.fromkeys(unheard, Place()), timed, patience)
    why = "none is seen to hold the others up; if the network does, NCCL_DEBUG=WARN may say so"
    return case.nobody(ranks, timed, patience, why)


def _is_in(rank: _Rank, function: str) -> bool:
    return any(frame.startswith(f"{function},") for frame in rank.place.stack)


def _how_it_is_stuck(rank: _Rank) -> str:
    place, activity = within(rank.place, with_call=True), rank.activity
    if rank.is_mute:
        if rank.is_stopped:
            how = "is|are stopped by a signal"
        elif rank.worker.silence:
            how = "does|do not answer, as in a call that holds the GIL"
        else:
            how = "does|do not answer"
        return f"{how}, last seen{place}" if place else how
    if activity.awaits_helper and activity.helpers:
        helper = activity.helpers[0]
        return f"is|are stuck{within(helper.place, with_call=True)}, in its {_sort_of(helper.name)}"
    return f"is|are {'busy, but still' if rank.outlook == 'busy' else 'stuck'}{place}"


def _sort_of(helper: str) -> str:
    """Leaves out the pid, so that ranks whose loaders are stuck alike share one sentence."""
    return "child process" if helper.startswith("process ") else helper


def _more_about(rank: _Rank) -> Iterable[str]:
    activity = rank.activity
    if rank.is_mute:
        return
    if activity.awaits_helper and activity.helpers:
        yield f"it waits for {activity.helpers[0].name}{within(rank.place, with_call=True)}"
    for helper in activity.helpers[activity.awaits_helper :][:2]:
        yield f"its {helper.name} stands still{within(helper.place, with_call=True)}"
    if error := activity.error:
        yield f"it is handling {' '.join(error.text.split())[:200]}, raised{within(error.place)}"


def _where_it_is(rank: _Rank) -> str:
    if rank.worker.timed_out or rank.worker.lost_a_peer:
        return f"gave up{waiting_in(rank.place)}"
    if not rank.waits:
        return (
            _how_it_is_stuck(rank)
            if rank.is_mute
            else f"stands|stand still{within(rank.place, with_call=True)}"
        )
    return f"waits|wait{waiting_in(rank.place)}{_pending(rank)}"


def _pending(rank: _Rank) -> str:
    """Names the collective, if the rank waits for it at some later line."""
    call = next((call for call in rank.worker.calls if call.is_pending), None)
    if call is None or (call.place.file, call.place.line) == (rank.place.file, rank.place.line):
        return ""
    return f", after {call.operation}{within(call.place)}"


def _how_it_is_affected(rank: _Rank, causes: int) -> str:
    if rank.is_left_waiting:
        whom = "it" if causes == 1 else "them"
        return f"waits|wait for {whom}{waiting_in(rank.place)}{_pending(rank)}"
    if rank.seconds >= rank.usual and not (rank.worker.error or rank.worker.timed_out):
        return f"is|are also still{within(rank.place, with_call=True)}"
    return consequence(rank.worker)


def _hung_for(seconds: float) -> str:
    return f"hung for {duration(min(max(1.0, seconds), _LONGEST_SECONDS), whole=True)}"

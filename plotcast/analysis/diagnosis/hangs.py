"""Finds whether a run hangs, which worker is stuck, and where the others wait for it.

A rank is *still* while it logs nothing and its stack stays the same. It is *stuck* once it has been
still for longer than its limit, which follows from the job's own rhythm. A hang has two shapes:

- Some rank is stuck outside a collective. It is the cause, provided that the others are held up by
  it or have gone on past its step. Otherwise it may be an evaluator that waits for work.
- Every rank waits in a collective, so each of them is a victim. The cause is then a rank that has
  finished, was never heard, or is in another collective than the rest. If there is no such rank,
  nobody is named.

For a rank that has ended, its last report counts. So a recording still shows the hang that its job
was killed for.
"""

import re
from collections import Counter
from collections.abc import Mapping

from plotcast.analysis.diagnosis.endings import consequence
from plotcast.analysis.diagnosis.evidence import BEAT_SLACK_SECONDS, RunEvidence, Worker
from plotcast.analysis.diagnosis.finding import Finding, named, sentences, waiting_in, within
from plotcast.analysis.diagnosis.logged import Reach
from plotcast.store.activity import Activity, Place
from plotcast.support import environment
from plotcast.support.durations import duration

_SHORTEST_SECONDS = 60.0
_RHYTHM_FACTOR = 3  # A rank may be still for this many times the longest pause that it came out of.
_BUSY_FACTOR = 10
# A worker may report any number, so these two bound the work and the text.
_MOST_RANKS, _LONGEST_SECONDS = 1_000_000, 1e9
_TIMED_OUT = re.compile("timed? ?out", re.IGNORECASE)
_TOLD_TO_END = re.compile("SystemExit|SIGTERM")
_UNSAMPLED = Activity(Place())
_SKIPPED = "perhaps after skipping a collective"


class _Rank:
    """A worker, with how long it has been still and how long it may be."""

    def __init__(self, worker: Worker, hang_after: float | None, waited_until: float) -> None:
        self.worker, self.name = worker, worker.name
        self.activity = activity = worker.activity or _UNSAMPLED
        mute = worker.mute_seconds(waited_until)
        self.is_mute = mute >= BEAT_SLACK_SECONDS
        self.is_stopped = bool(worker.silence and worker.silence.is_stopped)
        self.is_busy = activity.is_busy and not self.is_stopped
        self.waits = worker.waits and not self.is_mute
        self.seconds = worker.still + (mute if self.is_mute else 0.0)
        self.place = activity.place if activity.still else worker.place
        self.has_chosen_limit = bool(hang_after)
        self.limit = hang_after or max(_SHORTEST_SECONDS, _RHYTHM_FACTOR * activity.longest_pause)
        self.limit *= _BUSY_FACTOR if self.is_busy else 1

    @property
    def has_own_error(self) -> bool:
        """Whether it raised for a reason other than a lost peer, or being told to end."""
        error = self.worker.error
        return bool(error and not self.worker.lost_a_peer and not _TOLD_TO_END.search(error.text))

    @property
    def is_left_waiting(self) -> bool:
        return bool(self.waits and self.seconds and not self.worker.error)

    def is_held_up(self, seconds: float) -> bool:
        """Tells whether it behaves like a victim of a rank that has been stuck for that long."""
        has_waited = self.waits and self.seconds >= min(self.limit, seconds) / 2
        return self.worker.lost_a_peer or has_waited or self.seconds >= self.limit


def hang(evidence: RunEvidence) -> Finding | None:
    workers = [worker for worker in evidence.workers if not worker.presence.identity.parent]
    ranks = _unfinished_ranks(workers)
    stuck = [rank for rank in ranks if rank.seconds >= rank.limit and not rank.has_own_error]
    if alone := [rank for rank in stuck if not rank.waits]:
        return _stuck_alone(alone, ranks, evidence)
    gave_up = [rank for rank in ranks if rank.worker.lost_a_peer]
    if not (stuck or gave_up):
        return None
    seconds = max(rank.seconds for rank in (*stuck, *gave_up))
    if any(rank.has_own_error or not rank.is_held_up(seconds) for rank in ranks):
        return None
    # A rank that was killed before it had waited for long is why the others wait.
    if any(rank.worker.outcome == "killed" and rank.seconds < seconds / 2 for rank in ranks):
        return None
    return _all_waiting(ranks, workers, evidence, seconds, is_stuck=bool(stuck))


def _unfinished_ranks(workers: list[Worker]) -> list[_Rank]:
    waiting = (
        worker for worker in workers if worker.waits and (worker.still or worker.lost_a_peer)
    )
    waited_until = max((worker.presence.last_heard for worker in waiting), default=0.0)
    # One rank's limit holds for all, since another may have been stopped before it could report.
    reported = (worker.activity.hang_after for worker in workers if worker.activity)
    hang_after = environment.seconds("hang_after") or next(filter(None, reported), None)
    unfinished = (worker for worker in workers if worker.outcome not in ("finished", "unknown"))
    ranks = [_Rank(worker, hang_after, waited_until) for worker in unfinished]
    if any(w.lost_a_peer and w.error and _TIMED_OUT.search(w.error.text) for w in workers):
        for rank in ranks:  # A collective has timed out, so the job itself has judged it a hang.
            rank.limit = min(rank.limit, 1.0)
    return ranks


def _stuck_alone(alone: list[_Rank], ranks: list[_Rank], evidence: RunEvidence) -> Finding | None:
    """Judges a run in which the ranks in `alone` are stuck outside any collective."""
    causes = [rank for rank in alone if rank.is_mute] or _at_rarest_line(alone) or alone
    places, first = {rank.name: rank.place for rank in causes}, causes[0]
    others = [rank for rank in ranks if rank.name not in places]
    # An evaluator may well wait while trainers go on, but it logs under other names.
    is_overtaken = (own := evidence.reaches.get(first.name)) and any(
        reach.name == own.name and reach.step > own.step for reach in evidence.reaches.values()
    )
    if not (is_overtaken or first.is_mute or all(r.is_held_up(first.seconds) for r in others)):
        return None
    details = sentences({rank.name: _how_it_is_stuck(rank) for rank in causes})
    details += sentences({rank.name: _how_it_is_affected(rank) for rank in others})
    silence = first.worker.silence
    steps = [evidence.step_of(first.name), silence.step if silence else None]
    last_step = max((step for step in steps if step is not None), default=None)
    return _finding(_hung_for(first.seconds), details, places, others, first.place, last_step)


def _all_waiting(
    ranks: list[_Rank],
    workers: list[Worker],
    evidence: RunEvidence,
    seconds: float,
    *,
    is_stuck: bool,
) -> Finding | None:
    """Judges a run in which every unfinished rank is in a collective, or gave up on one."""
    headline, place, names_a_cause = _hung_for(seconds), ranks[0].worker.place, True
    if causes := {worker.name: worker.place for worker in workers if worker.outcome == "finished"}:
        headline = headline if is_stuck else "fell out of step"
        details = sentences(dict.fromkeys(causes, f"has|have finished, {_SKIPPED}"))
    elif not is_stuck:
        return None
    elif absent := _never_heard(ranks, workers):
        # Rank 0 is the one that validates and saves, and here it cannot be seen doing so.
        patience = _BUSY_FACTOR if "0" in absent and not ranks[0].has_chosen_limit else 1
        if seconds < patience * min(rank.limit for rank in ranks):
            return None
        causes, place = dict.fromkeys(absent, Place()), Place()
        details = [f"nothing has been heard from {named(absent)}"]
    elif odd := _at_rarest_line(ranks) or _ahead(ranks, evidence.reaches):
        causes, place = {rank.name: rank.worker.place for rank in odd}, odd[0].worker.place
        details = sentences(
            {name: f"is|are out of step{waiting_in(at)}, {_SKIPPED}" for name, at in causes.items()}
        )
    else:
        causes, names_a_cause = {ranks[0].name: place} if len(ranks) == 1 else {}, False
        details = sentences({r.name: f"waits|wait{waiting_in(r.worker.place)}" for r in ranks})
    others = [rank for rank in ranks if rank.name not in causes]
    if names_a_cause:
        details += sentences({rank.name: _how_it_is_affected(rank) for rank in others})
    steps = [evidence.reaches[name].step for name in causes if name in evidence.reaches]
    return _finding(
        headline, details, causes, others, place, max(steps, default=evidence.last_step)
    )


def _finding(
    headline: str,
    details: list[str],
    causes: dict[str, Place],
    others: list[_Rank],
    place: Place,
    step: int | None,
) -> Finding:
    return Finding(
        kind="hang",
        headline=headline,
        details=details,
        causes=causes,
        waiting={rank.name: rank.place for rank in others if rank.is_left_waiting},
        place=place,
        step=step,
        topic=(next(iter(causes), None), place.line, step),
    )


def _at_rarest_line(ranks: list[_Rank]) -> list[_Rank]:
    """Returns the ranks at the line where the fewest are, or none if no one line is the rarest."""
    lines = [(rank.place.file, rank.place.line) for rank in ranks]
    rarest = Counter(lines).most_common()[::-1]
    if len(rarest) < 2 or rarest[0][1] == rarest[1][1]:
        return []
    return [rank for rank, line in zip(ranks, lines, strict=True) if line == rarest[0][0]]


def _ahead(ranks: list[_Rank], reaches: Mapping[str, Reach]) -> list[_Rank]:
    """Returns the few ranks that are a step ahead, as those that skipped a collective are."""
    steps = {rank.name: reaches[rank.name].step for rank in ranks if rank.name in reaches}
    furthest = max(steps.values(), default=0)
    ahead = [rank for rank in ranks if steps.get(rank.name) == furthest]
    return ahead if len(ahead) <= len(steps) / 2 else []


def _never_heard(ranks: list[_Rank], workers: list[Worker]) -> list[str]:
    """Returns the ranks that the launcher has started, but of which no process is known."""
    heard = {worker.name for worker in workers}
    world_size = min(_MOST_RANKS, max(rank.activity.ranks for rank in ranks))
    expected = list(map(str, range(world_size)))
    return [name for name in expected if name not in heard] if heard <= set(expected) else []


def _how_it_is_stuck(rank: _Rank) -> str:
    place = within(rank.place, with_call=True)
    if not rank.is_mute:
        return f"is|are {'busy, but still' if rank.is_busy else 'stuck'}{place}"
    if rank.is_stopped:
        how = "is|are stopped by a signal"
    elif rank.worker.silence:
        how = "does|do not answer, as in a call that holds the GIL"
    else:
        how = "does|do not answer"
    return f"{how}, last seen{place}" if place else how


def _how_it_is_affected(rank: _Rank) -> str:
    if rank.is_left_waiting:
        return f"waits|wait for it{waiting_in(rank.place)}"
    if rank.seconds >= rank.limit and not rank.worker.error:
        return f"is|are also still{within(rank.place, with_call=True)}"
    return consequence(rank.worker)


def _hung_for(seconds: float) -> str:
    return f"hung for {duration(min(max(1.0, seconds), _LONGEST_SECONDS), whole=True)}"

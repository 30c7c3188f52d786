"""Whether a run hangs, which worker is stuck, and where the others wait for it."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

from plotcast.analysis.diagnosis.endings import consequence
from plotcast.analysis.diagnosis.finding import Draft, grouped, lasting, named, waiting_in, within
from plotcast.analysis.diagnosis.logged import Reach, step_of
from plotcast.analysis.diagnosis.workers import BEAT_SLACK_SECONDS, Worker
from plotcast.store.activity import Activity, Place

_SHORTEST_SECONDS = 60.0
_RHYTHM_FACTOR = 3  # times the longest pause that a worker has come out of
_BUSY_FACTOR = 10
_MOST_RANKS = 1_000_000
_TIMED_OUT = re.compile("timed? ?out", re.IGNORECASE)
_TOLD_TO_END = re.compile("SystemExit|SIGTERM")
_UNSAMPLED = Activity(Place())

Reaches = Callable[[], Mapping[str, Reach]]


class _Rank:
    def __init__(self, worker: Worker, hang_after: float | None, waited_until: float) -> None:
        self.worker, self.name = worker, worker.name
        self.activity = activity = worker.activity or _UNSAMPLED
        mute = worker.mute_seconds(waited_until)
        self.is_mute = mute >= BEAT_SLACK_SECONDS
        self.is_stopped = bool(worker.silence and worker.silence.is_stopped)
        self.waits = worker.waits and not self.is_mute
        self.seconds = worker.still + (mute if self.is_mute else 0.0)
        self.chosen_limit = hang_after
        self.limit = self.chosen_limit or max(
            _SHORTEST_SECONDS, _RHYTHM_FACTOR * activity.longest_pause
        )
        self.place = activity.place if activity.still else worker.place
        self.is_busy = activity.is_busy and not self.is_stopped
        self.limit *= _BUSY_FACTOR if self.is_busy else 1

    def is_held_up(self, seconds: float) -> bool:
        """By a rank that has been stuck for so long."""
        is_waiting = self.waits and self.seconds >= min(self.limit, seconds) / 2
        return self.worker.lost_a_peer or is_waiting or self.seconds >= self.limit


def hang(workers: list[Worker], reaches: Reaches, hang_after: float | None) -> Draft | None:
    """For a worker that has ended, its last state counts."""
    workers = [each for each in workers if not each.presence.identity.parent]
    waiting = (w.presence.last_heard for w in workers if w.waits and (w.still or w.lost_a_peer))
    waited_until = max(waiting, default=0.0)
    # A rank may have been stopped before it could say what its job was told.
    told = (each.activity.hang_after for each in workers if each.activity)
    hang_after = hang_after or next(filter(None, told), None)
    ranks = [_Rank(each, hang_after, waited_until) for each in workers]
    ranks = [each for each in ranks if each.worker.outcome not in ("finished", "unknown")]
    if any(w.lost_a_peer and w.error and _TIMED_OUT.search(w.error.text) for w in workers):
        for rank in ranks:  # the job's own time-out has judged
            rank.limit = min(rank.limit, 1.0)
    stuck = [each for each in ranks if each.seconds >= each.limit and not _has_own_error(each)]
    if alone := [each for each in stuck if not each.waits]:
        return _stuck_alone(alone, ranks, reaches())
    gave_up = [each for each in ranks if each.worker.lost_a_peer]
    if not (stuck or gave_up):
        return None
    seconds = max(each.seconds for each in (*stuck, *gave_up))
    if any(_has_own_error(each) or not each.is_held_up(seconds) for each in ranks):
        return None
    if any(each.worker.outcome == "killed" and each.seconds < seconds / 2 for each in ranks):
        return None
    return _all_waiting(ranks, workers, reaches(), seconds, is_stuck=bool(stuck))


def _stuck_alone(
    alone: list[_Rank], ranks: list[_Rank], reaches: Mapping[str, Reach]
) -> Draft | None:
    causes = [each for each in alone if each.is_mute] or _minority(alone) or alone
    seconds, own = causes[0].seconds, reaches.get(causes[0].name)
    blamed = set(causes)
    others = [each for each in ranks if each not in blamed]
    # An evaluator may well wait while trainers go on, but it logs under other names.
    is_overtaken = own and any(r.name == own.name and r.step > own.step for r in reaches.values())
    if not (is_overtaken or causes[0].is_mute or all(e.is_held_up(seconds) for e in others)):
        return None
    by_name = {each.name: each for each in ranks}
    lines = grouped([each.worker for each in causes], lambda w: _stuck_text(by_name[w.name]))
    lines += grouped(
        [each.worker for each in others if _other_text(each)],
        lambda w: _other_text(by_name[w.name]),
    )
    silence = causes[0].worker.silence
    steps = [step_of(causes[0].name, reaches), silence.step if silence else None]
    step = max((each for each in steps if each is not None), default=None)
    names = [each.name for each in causes]
    return Draft("hang", _hung(seconds), names, step, causes[0].place, lines)


def _all_waiting(
    ranks: list[_Rank],
    workers: list[Worker],
    reaches: Mapping[str, Reach],
    seconds: float,
    *,
    is_stuck: bool,
) -> Draft | None:
    """Each rank that is left is in a collective, or gave up on one."""
    causes, place, headline = list[str](), Place(), _hung(seconds)
    if finished := [each for each in workers if each.outcome == "finished"]:
        causes = [each.name for each in finished]
        headline = headline if is_stuck else "fell out of step"
        lines = grouped(
            finished, lambda _: "has|have finished, perhaps after skipping a collective"
        )
        place = ranks[0].worker.place
    elif not is_stuck:
        return None
    elif causes := _absent(ranks, workers):
        # Rank 0 is the one that validates and saves, and here it cannot be seen doing so.
        patience = _BUSY_FACTOR if "0" in causes and not ranks[0].chosen_limit else 1
        if seconds < patience * min(each.limit for each in ranks):
            return None
        lines = [f"nothing has been heard from {named(causes)}"]
    elif odd := _minority(ranks) or _ahead(ranks, reaches):
        causes, place = [each.name for each in odd], odd[0].worker.place
        lines = grouped(
            [each.worker for each in odd],
            lambda w: (
                f"is|are out of step{waiting_in(w.place)}, perhaps after skipping a collective"
            ),
        )
    else:
        place = ranks[0].worker.place
        lines = grouped([e.worker for e in ranks], lambda w: f"waits|wait{waiting_in(w.place)}")
        causes = [ranks[0].name] if len(ranks) == 1 else []
        ranks = []
    blamed = set(causes)
    by_name = {each.name: each for each in ranks if each.name not in blamed}
    lines += grouped([e.worker for e in by_name.values()], lambda w: _other_text(by_name[w.name]))
    steps = [reaches[name].step for name in causes if name in reaches]
    step = max(steps or [each.step for each in reaches.values()], default=None)
    return Draft("hang", headline, causes, step, place, lines)


def _has_own_error(rank: _Rank) -> bool:
    error = rank.worker.error
    return bool(error and not rank.worker.lost_a_peer and not _TOLD_TO_END.search(error.text))


def _minority(ranks: list[_Rank]) -> list[_Rank]:
    """Those at the one place where the fewest are, if they are not all at one."""
    places = [(each.place.file, each.place.line) for each in ranks]
    rarest = Counter(places).most_common()[::-1]
    if len(rarest) < 2 or rarest[0][1] == rarest[1][1]:
        return []
    return [each for each, place in zip(ranks, places, strict=True) if place == rarest[0][0]]


def _ahead(ranks: list[_Rank], reaches: Mapping[str, Reach]) -> list[_Rank]:
    """A rank that skips a collective gets a step ahead of the others."""
    steps = {each.name: reaches[each.name].step for each in ranks if each.name in reaches}
    furthest = max(steps.values(), default=0)
    ahead = [each for each in ranks if steps.get(each.name) == furthest]
    return ahead if len(ahead) <= len(steps) / 2 else []


def _absent(ranks: list[_Rank], workers: list[Worker]) -> list[str]:
    names = {each.name for each in workers}
    every = [str(n) for n in range(min(_MOST_RANKS, max(e.activity.ranks for e in ranks)))]
    return [name for name in every if name not in names] if names <= set(every) else []


def _stuck_text(rank: _Rank) -> str:
    worker = rank.worker
    place = within(rank.place, with_call=True)
    if not rank.is_mute:
        return f"is|are {'busy, but still' if rank.is_busy else 'stuck'}{place}"
    if rank.is_stopped:
        how = "is|are stopped by a signal"
    elif worker.silence:
        how = "does|do not answer, as in a call that holds the GIL"
    else:
        how = "does|do not answer"
    return f"{how}, last seen{place}" if place else how


def _other_text(rank: _Rank) -> str:
    worker = rank.worker
    if rank.waits and not worker.error and rank.seconds:
        return f"waits|wait for it{waiting_in(rank.place)}"
    if rank.seconds >= rank.limit and not worker.error:
        return f"is|are also still{within(rank.place, with_call=True)}"
    return consequence(worker)


def _hung(seconds: float) -> str:
    return f"hung for {lasting(seconds)}"

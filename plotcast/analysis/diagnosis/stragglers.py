"""Finds the worker that the others keep waiting for.

In a synchronous job all ranks have the same step time, so pace cannot tell the slow one. And where
paces do differ, nobody waits, so the slower worker costs the others nothing. The evidence is in the
sampled stacks instead: a straggler works for a larger share of its time than the others, and they
wait for that much more. That work must also be extra: a rank that alone reads the loss starts each
collective last, but spends no more time than the others at any line where it works.

All ranks sample at the same moments, so it is also known which of them was *last* at each one: it
worked, and had started fewer collectives than all the others. That shows a straggler even where the
others' waiting looks like work, and it shows a slow rank that changes from step to step.

Those shares are estimates, and a viewer compares them again and again for as long as the job runs.
Among so many comparisons, some would look significant by chance. So the threshold grows with their
number, in such a way that a healthy job has a fixed, small chance of ever raising an alarm.
"""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import Finding, named, within
from plotcast.store.activity import Place, Profile, Shares
from plotcast.store.runs import natural_order

_LEAST_COST = 0.10  # A straggler costs at least this share of a usual step.
_FEWEST_SAMPLES = 30
# This is the chance of an alarm in a healthy job, over all its ranks and its whole life.
_FALSE_ALARMS = 0.002
_LOOKS_PER_DOUBLING = 4  # Looks at nearly the same samples count as one comparison.
_MOST_COMPARED = 64
# Some rank is always the last. If a whole step's time were as uneven as a loader's often is, two
# ranks would wait for each other for this share of it, so only more than that is a finding.
_USUAL_WAITING = 0.42
_MOST_OF_ONE, _LEAST_AT_LINE = 0.75, 0.6
_LEAST_LAST_THERE = 0.25
_WAITS, _FIRST_PLACE = 1, 3  # among a Profile's states
_MOST_TICKS = 2000
_LEAST_LEVEL = 0.1  # Ranks whose numbers are level more seldom than this count different things.


class _Lateness(NamedTuple):
    """How often each rank was the last, in the moments at which nearly all were sampled."""

    ticks: int
    by_worker: Counter[str]
    by_place: Counter[Place]
    by_both: Counter[tuple[str, Place]]
    leads: Counter[tuple[str, Place]]
    """How much more often than not a worker was ahead of another, when it was at that place."""
    is_counted: bool
    """Whether it rests on the numbers of collectives, and not on stacks alone."""

    @property
    def takes_turns(self) -> bool:
        total = self.by_worker.total()
        is_often = total > 2 * _LEAST_COST * self.ticks
        return is_often and max(self.by_worker.values()) <= _MOST_OF_ONE * total

    def excess(self, worker: str) -> float:
        """Returns the share of time for which that worker is last more often than any other."""
        if not self.is_counted or self.ticks < _FEWEST_SAMPLES:
            return 0.0
        others = (count for name, count in self.by_worker.items() if name != worker)
        return (self.by_worker[worker] - max(others, default=0)) / self.ticks

    def excess_at(self, worker: str, place: Place, share: float) -> float:
        """Returns `excess` if the worker is last at a place where it spends `share` of its time.

        A rank that alone waits for its device is last too, but only at the lines that follow.
        """
        is_last_there = self.by_both[worker, place] >= _LEAST_LAST_THERE * share * self.ticks
        return self.excess(worker) if is_last_there else 0.0

    def without_leads(self, worker: str, shares: Shares) -> Shares:
        """Counts as waiting the places where the worker is mostly ahead, and so holds nobody up.

        Its monitor takes such a place for work, if it also waits there for its own device.
        """
        behind = tuple(pair for pair in shares.places if self.leads[worker, pair[0]] <= 0)
        moved = sum(n for _, n in shares.places) - sum(n for _, n in behind)
        return msgspec.structs.replace(
            shares, waiting=shares.waiting + moved, working=shares.working - moved, places=behind
        )


def stragglers(evidence: RunEvidence) -> Iterator[Finding]:
    """Yields at most one: that of the whole job, or else that of its last few hundred samples."""
    profiles = {w.name: w.about.profile for w in evidence.workers if w.about.profile}
    hosts = {w.presence.identity.host for w in evidence.workers if w.about.profile}
    lateness = _lateness(profiles, is_one_host=len(hosts) == 1)
    found = _changing_straggler(lateness)
    for is_recent in (False, True):
        found = found or _steady_straggler(profiles, lateness, is_recent=is_recent)
    if found:
        yield found


def _steady_straggler(
    profiles: Mapping[str, Profile], lateness: _Lateness, *, is_recent: bool
) -> Finding | None:
    shares = {name: p.recent if is_recent else p.whole for name, p in profiles.items()}
    shares = {name: s for name, s in shares.items() if _usual_samples(s) >= _FEWEST_SAMPLES}
    if len(shares) < 2:
        return None
    suspect = max(shares, key=lambda name: lateness.by_worker[name])
    if lateness.excess(suspect) < _LEAST_COST:
        if lateness.takes_turns:
            return None
        suspect = max(shares, key=lambda name: shares[name].working / shares[name].samples)
    samples = max(_FEWEST_SAMPLES, profiles[suspect].whole.samples)
    comparisons = len(shares) * (math.log2(samples) * _LOOKS_PER_DOUBLING + samples / 100)
    own = lateness.without_leads(suspect, shares.pop(suspect))
    others = list(shares.values())[:_MOST_COMPARED]
    late_at = functools.partial(lateness.excess_at, suspect)
    if not (found := _cost_and_place(own, others, comparisons, late_at)):
        return None
    cost, place = found
    return Finding(
        kind="straggler",
        headline=f"{'lately ' * is_recent}loses {cost:.0%} of its time to a straggler",
        details=[
            f"worker {suspect} is slower{within(place, with_call=True)}",
            f"{named(shares)} {'waits' if len(shares) == 1 else 'wait'} for it",
        ],
        causes={suspect: place},
        place=place,
        topic=(suspect, place.line),
        may_pass=True,
    )


def _changing_straggler(lateness: _Lateness) -> Finding | None:
    ticks, late = lateness.ticks, lateness.by_worker.total()
    if ticks < _FEWEST_SAMPLES or not lateness.by_place:
        return None
    share, (place, at_place) = late / ticks, lateness.by_place.most_common(1)[0]
    is_sure = share - _USUAL_WAITING > _least_z(ticks / 10) * math.sqrt(0.25 / ticks)
    if not (is_sure and lateness.takes_turns and at_place >= _LEAST_AT_LINE * late):
        return None
    return Finding(
        kind="straggler",
        headline=f"loses {share:.0%} of its time to stragglers",
        details=[
            f"a different worker is slow at each step{within(place, with_call=True)}",
            f"{named(sorted(lateness.by_worker, key=natural_order))} take turns",
        ],
        causes={},
        place=place,
        topic=(None, place.line),
        may_pass=True,
    )


def _lateness(profiles: Mapping[str, Profile], *, is_one_host: bool) -> _Lateness:
    """Counts which rank was the last at each moment at which nearly all were sampled.

    Without numbers of collectives, the last rank is the only one that works. That can be told only
    among ranks that share one host's clock.
    """
    timed = {name: profile for name, profile in profiles.items() if profile.states}
    first = max((p.tick for p in timed.values()), default=0)
    end = min((p.tick + min(len(p.states), len(p.numbers)) for p in timed.values()), default=0)
    moments = []
    for tick in range(first, min(end, first + _MOST_TICKS)):
        seen = {
            name: (state, p.numbers[tick - p.tick])
            for name, p in timed.items()
            if (state := p.states[tick - p.tick])
        }
        if len(seen) >= max(2, 0.9 * len(timed)):
            moments.append(seen)
    numbers = [{number for _, number in seen.values()} for seen in moments]
    level = sum(len(at_once) == 1 for at_once in numbers)
    is_counted = len(set().union(*numbers)) > 1 and level >= _LEAST_LEVEL * len(moments)
    found = _Lateness(len(moments), Counter(), Counter(), Counter(), Counter(), is_counted)
    for seen in moments if is_counted or is_one_host else ():
        last = [name for name, (state, _) in seen.items() if state != _WAITS]
        if is_counted:
            # Only a number's lowest byte is reported, so they are compared around the first one.
            middle = next(iter(seen.values()))[1] - 128
            leads = {name: (number - middle) % 256 for name, (_, number) in seen.items()}
            lowest = min(leads.values())
            behind = [name for name, lead in leads.items() if lead == lowest]
            last = behind if behind[0] in last else []
            for name, (state, _) in seen.items():
                if place := _place_of(timed[name], state):
                    found.leads[name, place] += 1 if leads[name] > lowest else -1
        if len(last) == 1:
            found.by_worker[last[0]] += 1
            if place := _place_of(timed[last[0]], seen[last[0]][0]):
                found.by_place[place] += 1
                found.by_both[last[0], place] += 1
    return found


def _place_of(profile: Profile, state: int) -> Place | None:
    places = profile.recent.places
    return places[state - _FIRST_PLACE][0] if 0 <= state - _FIRST_PLACE < len(places) else None


def _least_z(comparisons: float) -> float:
    return math.sqrt(2 * math.log(comparisons / _FALSE_ALARMS))


def _cost_and_place(
    own: Shares,
    others: Sequence[Shares],
    comparisons: float,
    late_at: Callable[[Place, float], float],
) -> tuple[float, Place] | None:
    """Returns the share of time that a worker costs the others, and where it spends that time.

    `late_at` is its `excess_at`. Returns None if the cost is small, or may be chance.
    """
    their_samples = sum(other.samples for other in others)
    least_z = _least_z(comparisons)

    def excess(own_count: float, their_counts: list[float]) -> tuple[float, float]:
        """Returns how far its share is above the others' median, and that in standard errors."""
        share = min(1.0, own_count / own.samples)
        shares = [count / other.samples for count, other in zip(their_counts, others, strict=True)]
        usual = min(1.0, max(0.0, statistics.median(shares)))
        variance = max(share * (1 - share), usual * (1 - usual), 0.02) / own.samples
        variance += usual * (1 - usual) / their_samples
        return share - usual, (share - usual) / math.sqrt(variance)

    # Where the others do the same work while a collective is pending, it is not extra.
    overlapped = [
        sum(_samples_at(at, other.overlapped) for at, _ in own.places) for other in others
    ]
    theirs = [other.working + also for other, also in zip(others, overlapped, strict=True)]
    worked, worked_z = excess(own.working, theirs)
    waited = -excess(own.waiting, [other.waiting for other in others])[0]
    places = [
        (*excess(count, [_samples_at(place, (*o.places, *o.overlapped)) for o in others]), place)
        for place, count in own.places
    ]
    extra, extra_z, place = max(places, key=lambda p: p[0], default=(0.0, 0.0, Place()))
    least = _LEAST_COST * max(0.5, _usual_samples(own) / own.samples)
    is_sure, is_extra = worked_z > least_z, extra_z > least_z and extra >= least
    cost = max(
        min(worked, waited) * (is_sure or is_extra), min(extra, late_at(place, extra)) * is_extra
    )
    # With few samples, a line that all ranks run can lead by chance. So of the lines that come
    # close, the one that differs most surely is named.
    close = ((z, at) for more, z, at in places if more >= extra / 2)
    _, place = max(close, key=lambda pair: pair[0], default=(0.0, place))
    return (cost, place) if cost >= least else None


def _usual_samples(shares: Shares) -> float:
    """Returns how many samples fell in usual steps, and not in long pauses such as validation."""
    return min(shares.samples, shares.working + shares.waiting)


def _samples_at(place: Place, counts: Sequence[tuple[Place, float]]) -> float:
    return sum(n for at, n in counts if (at.file, at.line) == (place.file, place.line))

"""Finds the worker that the others keep waiting for.

In a synchronous job all ranks have the same step time, so pace cannot tell the slow one. And where
paces do differ, nobody waits, so the slower worker costs the others nothing. The evidence is in the
sampled stacks instead: a straggler works for a larger share of its time than the others, and they
wait for that much more. That work must also be extra: a rank that alone reads the loss starts each
collective last, but spends no more time than the others at any line where it works.

If the slow rank changes from step to step, all have the same shares. But they sample at the same
moments, so it shows in how often one of them works while all the others wait for it.

Those shares are estimates, and a viewer compares them again and again for as long as the job runs.
Among so many comparisons, some would look significant by chance. So the threshold grows with their
number, in such a way that a healthy job has a fixed, small chance of ever raising an alarm.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import Finding, named, within
from plotcast.store.activity import Place, Profile, Shares

_LEAST_COST = 0.10  # A straggler costs at least this share of a usual step.
_FEWEST_SAMPLES = 30
_FALSE_ALARMS = (
    0.002  # This is the chance for a healthy job, over all its ranks and its whole life.
)
_LOOKS_PER_DOUBLING = 4  # Looks at nearly the same samples count as one comparison.
_MOST_COMPARED = 64
# Some rank is always the last. If a whole step's time were as uneven as a loader's often is, two
# ranks would wait for each other for this share of it, so only more than that is a finding.
_USUAL_WAITING = 0.42
_MOST_OF_ONE, _LEAST_AT_LINE = 0.75, 0.6
_WAITS, _FIRST_PLACE = 1, 3  # among a Profile's states
_MOST_TICKS = 2000


def stragglers(evidence: RunEvidence) -> Iterator[Finding]:
    """Yields at most one: that of the whole job, or else that of its last few hundred samples."""
    profiles = {w.name: w.about.profile for w in evidence.workers if w.about.profile}
    for is_recent in (False, True):
        shares = {name: p.recent if is_recent else p.whole for name, p in profiles.items()}
        shares = {name: s for name, s in shares.items() if _usual_samples(s) >= _FEWEST_SAMPLES}
        if len(shares) < 2:
            continue
        suspect = max(shares, key=lambda name: shares[name].working / shares[name].samples)
        samples = max(_FEWEST_SAMPLES, profiles[suspect].whole.samples)
        comparisons = len(shares) * (math.log2(samples) * _LOOKS_PER_DOUBLING + samples / 100)
        own = shares.pop(suspect)
        if found := _cost_and_place(own, list(shares.values())[:_MOST_COMPARED], comparisons):
            cost, place = found
            lately = "lately " if is_recent else ""
            yield Finding(
                kind="straggler",
                headline=f"{lately}loses {cost:.0%} of its time to a straggler",
                details=[
                    f"worker {suspect} is slower{within(place, with_call=True)}",
                    f"{named(shares)} {'waits' if len(shares) == 1 else 'wait'} for it",
                ],
                causes={suspect: place},
                place=place,
                topic=(suspect, place.line),
                may_pass=True,
            )
            return
    hosts = {w.presence.identity.host for w in evidence.workers if w.about.profile}
    yield from _changing_straggler(profiles, is_one_host=len(hosts) == 1)


def _changing_straggler(profiles: Mapping[str, Profile], *, is_one_host: bool) -> Iterator[Finding]:
    """Other hosts' clocks may be off, which makes the same rank seem last every time."""
    timed = {name: profile for name, profile in profiles.items() if profile.states}
    if len(timed) < 2:
        return
    first = max(profile.tick for profile in timed.values())
    end = min(
        profile.tick + min(len(profile.states), len(profile.numbers)) for profile in timed.values()
    )
    ticks, slow, places = 0, Counter[str](), Counter[Place]()
    for tick in range(first, min(end, first + _MOST_TICKS)):
        seen = [(name, p) for name, p in timed.items() if p.states[tick - p.tick]]
        if len(seen) < max(2, 0.9 * len(timed)):
            continue
        ticks += 1
        working = [(name, p) for name, p in seen if p.states[tick - p.tick] != _WAITS]
        if len(working) != 1:
            continue
        name, own = working[0]
        leads = ((p.numbers[tick - p.tick] - own.numbers[tick - own.tick]) % 256 for _, p in seen)
        if is_one_host or sum(0 < lead < 128 for lead in leads) == len(seen) - 1:
            slow[name] += 1
            if 0 <= (index := own.states[tick - own.tick] - _FIRST_PLACE) < len(own.recent.places):
                places[own.recent.places[index][0]] += 1
    if ticks < _FEWEST_SAMPLES or not places:
        return
    share, (place, at_place) = slow.total() / ticks, places.most_common(1)[0]
    is_sure = share - _USUAL_WAITING > _least_z(ticks / 10) * math.sqrt(0.25 / ticks)
    takes_turns = max(slow.values()) <= _MOST_OF_ONE * slow.total()
    if is_sure and takes_turns and at_place >= _LEAST_AT_LINE * slow.total():
        yield Finding(
            kind="straggler",
            headline=f"loses {share:.0%} of its time to stragglers",
            details=[
                f"a different worker is slow at each step{within(place, with_call=True)}",
                f"{named(name for name in timed if name in slow)} take turns",
            ],
            causes={},
            place=place,
            topic=(None, place.line),
            may_pass=True,
        )


def _least_z(comparisons: float) -> float:
    return math.sqrt(2 * math.log(comparisons / _FALSE_ALARMS))


def _cost_and_place(
    own: Shares, others: Sequence[Shares], comparisons: float
) -> tuple[float, Place] | None:
    """Returns the share of time that a worker costs the others, and where it spends that time.

    Returns None if the cost is small, or could be chance.
    """
    their_samples = sum(other.samples for other in others)
    least_z = _least_z(comparisons)

    def excess(own_count: float, their_counts: list[float]) -> tuple[float, bool]:
        """Returns how far its share is above the others' median, and whether that is no chance."""
        share = min(1.0, own_count / own.samples)
        shares = [count / other.samples for count, other in zip(their_counts, others, strict=True)]
        usual = min(1.0, max(0.0, statistics.median(shares)))
        variance = max(share * (1 - share), usual * (1 - usual), 0.02) / own.samples
        variance += usual * (1 - usual) / their_samples
        return share - usual, share - usual > least_z * math.sqrt(variance)

    # Where the others do the same work while a collective is pending, it is not extra.
    overlapped = [
        sum(_samples_at(at, other.overlapped) for at, _ in own.places) for other in others
    ]
    theirs = [other.working + also for other, also in zip(others, overlapped, strict=True)]
    worked, is_sure = excess(own.working, theirs)
    waited = -excess(own.waiting, [other.waiting for other in others])[0]
    places = [
        (*excess(count, [_samples_at(place, (*o.places, *o.overlapped)) for o in others]), place)
        for place, count in own.places
    ]
    extra, is_sure_of_place, place = max(places, key=lambda p: p[0], default=(0.0, False, Place()))
    least = _LEAST_COST * max(0.5, _usual_samples(own) / own.samples)
    if min(worked, waited) < least or not (is_sure or (is_sure_of_place and extra >= least)):
        return None
    return min(worked, waited), place


def _usual_samples(shares: Shares) -> float:
    """Returns how many samples fell in usual steps, and not in long pauses such as validation."""
    return min(shares.samples, shares.working + shares.waiting)


def _samples_at(place: Place, counts: Sequence[tuple[Place, float]]) -> float:
    return sum(n for at, n in counts if (at.file, at.line) == (place.file, place.line))

"""Finds the worker that the others keep waiting for.

In a synchronous job all ranks have the same step time, so pace cannot tell the slow one. And where
paces do differ, nobody waits, so the slower worker costs the others nothing. The evidence is in the
sampled stacks instead: a straggler works for a larger share of its time than the others, and they
wait for that much more.

Those shares are estimates, and a viewer compares them again and again for as long as the job runs.
Among so many comparisons, some would look significant by chance. So the threshold grows with their
number, in such a way that a healthy job has a fixed, small chance of ever raising an alarm.
"""

import math
import statistics
from collections.abc import Iterator, Sequence

from plotcast.analysis.diagnosis.evidence import RunEvidence
from plotcast.analysis.diagnosis.finding import Finding, named, within
from plotcast.store.activity import Place, Shares

_LEAST_COST = 0.10  # A straggler costs at least this share of a usual step.
_FEWEST_SAMPLES = 30
_FALSE_ALARMS = (
    0.002  # This is the chance for a healthy job, over all its ranks and its whole life.
)
_LOOKS_PER_DOUBLING = 4  # Looks at nearly the same samples count as one comparison.
_MOST_COMPARED = 64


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


def _cost_and_place(
    own: Shares, others: Sequence[Shares], comparisons: float
) -> tuple[float, Place] | None:
    """Returns the share of time that a worker costs the others, and where it spends that time.

    Returns None if the cost is small, or could be chance.
    """
    their_samples = sum(other.samples for other in others)
    least_z = math.sqrt(2 * math.log(comparisons / _FALSE_ALARMS))

    def excess(own_count: float, their_counts: list[float]) -> tuple[float, bool]:
        """Returns how far its share is above the others' median, and whether that is no chance."""
        share = min(1.0, own_count / own.samples)
        shares = [count / other.samples for count, other in zip(their_counts, others, strict=True)]
        usual = min(1.0, max(0.0, statistics.median(shares)))
        variance = max(share * (1 - share), usual * (1 - usual), 0.02) / own.samples
        variance += usual * (1 - usual) / their_samples
        return share - usual, share - usual > least_z * math.sqrt(variance)

    worked, is_sure = excess(own.working, [other.working for other in others])
    waited = -excess(own.waiting, [other.waiting for other in others])[0]
    places = [
        (*excess(count, [_samples_at(place, other) for other in others]), place)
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


def _samples_at(place: Place, shares: Shares) -> float:
    return sum(n for at, n in shares.places if (at.file, at.line) == (place.file, place.line))

"""Which worker the others keep waiting for, from the shares of their time that ranks work."""

import math
import statistics
from collections.abc import Sequence

from plotcast.analysis.diagnosis.finding import Draft, named, within
from plotcast.analysis.diagnosis.workers import Worker
from plotcast.store.activity import Place, Shares

_LEAST_COST = 0.10  # of a usual step
_FEWEST_SAMPLES = 30
_FALSE_ALARMS = 0.002  # for a healthy job, over all of its ranks and all looks at it
_LOOKS_PER_DOUBLING = 4
_MOST_COMPARED = 64


def straggler(workers: list[Worker]) -> Draft | None:
    """Over the whole job, or else over its last few hundred samples."""
    profiles = {each.name: each.about.profile for each in workers if each.about.profile}
    for is_recent in (False, True):
        shares = {name: p.recent if is_recent else p.whole for name, p in profiles.items()}
        shares = {name: each for name, each in shares.items() if _usual(each) >= _FEWEST_SAMPLES}
        if len(shares) < 2:
            continue
        name = max(shares, key=lambda each: shares[each].working / shares[each].samples)
        samples = max(_FEWEST_SAMPLES, profiles[name].whole.samples)
        looks = math.log2(samples) * _LOOKS_PER_DOUBLING + samples / 100
        tests = len(shares) * looks
        own = shares.pop(name)
        if found := _judged(own, list(shares.values())[:_MOST_COMPARED], tests):
            cost, place = found
            headline = (
                f"{'lately ' if is_recent else ''}loses {cost:.0%} of its time to a straggler"
            )
            verb = "waits" if len(shares) == 1 else "wait"
            lines = [
                f"worker {name} is slower{within(place, with_call=True)}",
                f"{named(shares)} {verb} for it",
            ]
            return Draft("straggler", headline, [name], None, place, lines)
    return None


def _judged(own: Shares, others: Sequence[Shares], tests: float) -> tuple[float, Place] | None:
    """The share of the time that it costs, and where. It must not be chance."""
    theirs = sum(each.samples for each in others)
    least_z = math.sqrt(2 * math.log(tests / _FALSE_ALARMS))

    def excess(count: float, counts: list[float]) -> tuple[float, bool]:
        share = min(1.0, count / own.samples)
        shares = [each / other.samples for each, other in zip(counts, others, strict=True)]
        usual = min(1.0, max(0.0, statistics.median(shares)))
        variance = max(share * (1 - share), usual * (1 - usual), 0.02) / own.samples
        variance += usual * (1 - usual) / theirs
        return share - usual, share - usual > least_z * math.sqrt(variance)

    cost, is_sure = excess(own.working, [each.working for each in others])
    waited = -excess(own.waiting, [each.waiting for each in others])[0]
    places = [
        (*excess(count, [_count_at(place, each) for each in others]), place)
        for place, count in own.places
    ]
    extra, is_sure_of_place, place = max(places, key=lambda p: p[0], default=(0.0, False, Place()))
    least = _LEAST_COST * max(0.5, _usual(own) / own.samples)
    if min(cost, waited) < least or not (is_sure or (is_sure_of_place and extra >= least)):
        return None
    return min(cost, waited), place


def _usual(shares: Shares) -> float:
    return min(shares.samples, shares.working + shares.waiting)


def _count_at(place: Place, shares: Shares) -> float:
    return sum(n for each, n in shares.places if (each.file, each.line) == (place.file, place.line))

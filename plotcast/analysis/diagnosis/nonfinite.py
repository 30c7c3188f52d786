"""Which NaN or infinity is a sign of trouble.

Healthy jobs log them all the time. A precision is NaN until there is a positive, fp16 overflows now
and then on purpose, and a best loss starts as infinity. What no healthy job does is to have such a
loss, or a series that had values and then stays without.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from plotcast.plots.series import Points
from plotcast.store.summaries import Summaries

_LOSS = re.compile(r"loss(?![_\- ]?scale)", re.IGNORECASE)
_BEST_SO_FAR = re.compile(r"(?<![a-z])(best|min|lowest)(?![a-z])", re.IGNORECASE)
# How many in a row it takes. While the job runs, a finite value may still follow.
_LIVE_STREAK, _LAST_INFINITIES = 10, 3


class Onset(NamedTuple):
    step: int
    value: float
    time: float


def is_loss(name: str) -> bool:
    return bool(_LOSS.search(name)) and not _BEST_SO_FAR.search(name)


def onset_in(name: str, points: Points, *, has_ended: bool) -> Onset | None:
    """Returns the point at which the series went wrong, if it did."""
    finite_rows = np.flatnonzero(is_finite := np.isfinite(points["value"]))
    if len(finite_rows) == len(points):
        return None
    if is_loss(name):
        return Onset(*points[is_finite.argmin()].item())
    if not len(finite_rows):
        return None
    streak = points[finite_rows[-1] + 1 :]
    needed = 1 if np.isnan(streak["value"]).any() else _LAST_INFINITIES
    longest_recovered = int(np.diff(finite_rows).max(initial=1)) - 1
    needed = max(needed if has_ended else _LIVE_STREAK, 3 * longest_recovered)
    return Onset(*streak[0].item()) if len(streak) >= needed else None


def undecided(summaries: Summaries) -> set[str]:
    """Returns the names of the series for which only their points can tell."""
    others = (name for name in summaries.nonfinite if not is_loss(name))
    return {name for name in others if not math.isfinite(summaries.of(name).last)}


def onsets_of(summaries: Summaries) -> dict[str, Onset]:
    """By name, for all series but the `undecided` ones."""
    losses = ((name, summaries.of(name)) for name in sorted(summaries.nonfinite) if is_loss(name))
    return {name: Onset(s.nonfinite_step, s.nonfinite, s.nonfinite_time) for name, s in losses}

"""Tells whether an amount of memory or disk has been growing at a steady rate.

Healthy jobs use more at times: they start up, validate, fill a cache, or write a checkpoint before
they delete the last. So a stretch of time is cut into equal parts, and only their lowest values
count. Growth is steady if those floors climb by about equal steps, up to now, and do not flatten.

This runs in the worker, because that looks far more often than it records. It only reports; whether
a growth is worth a warning is for `analysis/diagnosis/resources.py` to say.
"""

import bisect
import itertools
import math
import statistics
from typing import NamedTuple

_PARTS = 7
_SHORTEST_SECONDS, _LONGER = 10.0, 1.15
_LEAST_BYTES = 32e6
_LOWEST_STEP, _HIGHEST_STEP = 0.4, 2.0  # times the mean step
_FLATTEST = 0.88  # The later half must climb this share of what the earlier did.
_FASTER_BEFORE = 1.2
_LEAST_EXPLAINED = 0.75
_POINTS_PER_AGE, _THINNED_EVERY = 48, 128
# Growth may pause for this share of its age, as it does during validation.
_PAUSE_SHARE, _SHORTEST_PAUSE_SECONDS = 0.2, 5.0


class Climb(NamedTuple):
    since: float
    until: float
    rate: float
    """In bytes a second."""


class Gauge:
    """Follows one amount. Its history gets sparser with age, so a month has under 1,000 points."""

    def __init__(self) -> None:
        self.climb: Climb | None = None
        self.surge = 0.0
        """How fast the last reading raised the peak, in bytes a second; 0 if it did not."""
        self._highest = -math.inf
        self._times: list[float] = []
        self._values: list[float] = []
        self._added = 0

    def add(self, now: float, value: float, *, is_full: bool = False) -> None:
        """Takes a reading. While `is_full`, an ended climb is kept, as it explains what follows."""
        has_risen = bool(self._values) and value > self._values[-1]
        seconds = now - self._times[-1] if self._times else 0.0
        self.surge = max(0.0, value - self._highest) / seconds if seconds else 0.0
        self._highest = max(self._highest, value)
        self._times.append(now)
        self._values.append(value)
        self._added += 1
        if self._added % _THINNED_EVERY == 0:
            self._thin(now)
        known, found = self.climb, self._longest_climb() if has_risen else None
        if known and not is_full:
            pause = max(_SHORTEST_PAUSE_SECONDS, _PAUSE_SHARE * (known.until - known.since))
            known = known if now - known.until <= pause else None
        if known and found and found.since > known.since:
            found = found._replace(since=known.since) if self._goes_on(known, found) else None
        self.climb = found or known

    def part_of(self, whole: Climb) -> Climb | None:
        """Returns this amount's climb, if it makes up most of that of a total that includes it.

        It may be too uneven to count by itself: a child's copied pages are noticed all at once.
        """
        part = (whole.until - whole.since) / _PARTS
        if len(floors := self._floors(whole.since, part, _PARTS)) < _PARTS:
            return None
        rate = statistics.median(b - a for a, b in itertools.pairwise(floors)) / part
        is_alike = _LEAST_EXPLAINED <= rate / whole.rate <= 1 / _LEAST_EXPLAINED
        return whole._replace(rate=min(rate, whole.rate)) if is_alike else None

    def _goes_on(self, known: Climb, found: Climb) -> bool:
        """Tells whether a climb that is steady only lately has the rate of the whole."""
        part = (found.until - known.since) / _PARTS
        floors = self._floors(known.since, part, _PARTS)
        if len(floors) < _PARTS:
            return False
        early, late = floors[_PARTS // 2] - floors[0], floors[-1] - floors[_PARTS // 2]
        rate = (early + late) / part / (_PARTS - 1)
        return 0.6 * found.rate <= rate <= 1.1 * found.rate and late >= _FLATTEST * early

    def _longest_climb(self) -> Climb | None:
        times, values = self._times, self._values
        now, seconds = times[-1], times[-1] - times[0]
        while seconds >= _SHORTEST_SECONDS:
            has_grown = values[-1] - values[bisect.bisect_left(times, now - seconds)] > _LEAST_BYTES
            since, part = now - seconds, seconds / _PARTS
            step = self._steady_step(since, part) if has_grown else None
            if step and not self._was_faster(since, part, step):
                return Climb(since, now, step / part)
            seconds /= _LONGER
        return None

    def _steady_step(self, since: float, part: float) -> float | None:
        if len(floors := self._floors(since, part, _PARTS)) < _PARTS:
            return None
        steps = [later - earlier for earlier, later in itertools.pairwise(floors)]
        mean, half = (floors[-1] - floors[0]) / len(steps), len(steps) // 2
        is_steady = (
            mean * _PARTS > _LEAST_BYTES
            and _LOWEST_STEP * mean <= min(steps) <= max(steps) <= _HIGHEST_STEP * mean
            and sum(steps[half:]) >= _FLATTEST * sum(steps[:half])
            and self._values[-1] - floors[-1] >= mean / 2
        )
        return mean if is_steady else None

    def _was_faster(self, since: float, part: float, step: float) -> bool:
        """A cache that fills ever more slowly looks steady over a short enough stretch."""
        floors = self._floors(since - 3 * part, part, 4)
        steps = [later - earlier for earlier, later in itertools.pairwise(floors)]
        is_gentle = len(steps) == 3 and all(step / 2 < earlier < 3 * step for earlier in steps[1:])
        return is_gentle and sum(steps[1:]) > 2 * step * _FASTER_BEFORE

    def _floors(self, since: float, part: float, count: int) -> list[float]:
        """Returns the lowest value of each part that has any."""
        edges = (bisect.bisect_left(self._times, since + n * part) for n in range(count + 1))
        return [min(self._values[a:b]) for a, b in itertools.pairwise(edges) if a < b]

    def _thin(self, now: float) -> None:
        times, values = self._times[:1], self._values[:1]
        for moment, value in zip(self._times[1:], self._values[1:], strict=True):
            if moment - times[-1] >= (now - moment) / _POINTS_PER_AGE:
                times.append(moment)
                values.append(value)
            else:
                values[-1] = min(values[-1], value)
        self._times, self._values = times, values

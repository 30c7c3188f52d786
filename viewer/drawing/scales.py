"""Ranges of values, and where their ticks lie."""

import functools
import math
import sys
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from plotcast.plots.style import Bounds
from plotcast.viewer.drawing import numbers

Floats = NDArray[np.float64]
Ticks = list[tuple[float, str]]  # the share of the axis at which each lies, and its label

# From this step on, an axis counts from an origin, since floats would soon round the steps.
EXACT_STEPS = 2**52
_LARGEST = sys.float_info.max
_SMALLEST_POWER, _LARGEST_POWER = -323.3, 308.25
# No step is this large, so an axis that reaches it was given that limit by its user.
_BEYOND_STEPS = 1e30
_TIME_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


class Span(NamedTuple):
    """The range of values on an axis. It halves values before subtracting, to avoid overflow."""

    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, low: float, high: float, margin: float = 0.0, log: bool = False) -> "Span":
        """Returns a span that holds both values, with a margin. Its length is never zero."""
        if log:
            ends = [math.log10(low), math.log10(high)]
            extra = (ends[1] - ends[0]) * margin if ends[1] - ends[0] > 1e-12 else 1
            return cls(min(low, _power(ends[0] - extra)), max(high, _power(ends[1] + extra)), True)
        half = high / 2 - low / 2
        if half <= max(abs(low) * 1e-14, 1e-305):
            extra = abs(low) / 10 if abs(low) > 1e-300 else 1.0
        else:
            extra = half * (2 * margin)
        return cls(max(low - extra, -_LARGEST), min(high + extra, _LARGEST))

    def limited(self, bounds: Bounds | None) -> "Span":
        """Returns the span with the given ends. A log axis ignores an end at or below 0."""
        if bounds is None:
            return self
        low, high = (None if end is None or (self.log and end <= 0) else end for end in bounds)
        if low is None:
            low = self.low if high is None else min(self.low, high)
        return Span.around(low, max(self.high, low) if high is None else high, 0, self.log)

    def with_room_to_grow(self) -> "Span":
        """Returns a span up to 26% longer, which stays the same while `high` grows within it."""
        low, high = self._plotted()
        if not 1e-300 < high - low < 1e300:
            return self
        return self._reaching(None, low + 2 ** (math.ceil(3 * math.log2(high - low)) / 3))

    def rounded_outward(self) -> "Span":
        """Returns a span up to an eighth longer at each end, so that small changes move no end."""
        low, high = self._plotted()
        if not 1e-300 < high - low < 1e300:
            return self
        unit = 2.0 ** math.floor(math.log2((high - low) / 8))
        return self._reaching(math.floor(low / unit) * unit, math.ceil(high / unit) * unit)

    def _plotted(self) -> tuple[float, float]:
        return (math.log10(self.low), math.log10(self.high)) if self.log else (self.low, self.high)

    def _reaching(self, low: float | None, high: float) -> "Span":
        unplotted = _power if self.log else float
        low = self.low if low is None else min(self.low, unplotted(low))
        return Span(low, max(self.high, unplotted(high)), self.log)

    def share(self, values: ArrayLike) -> Floats:
        """Returns how far along each value lies, from 0 to 1.

        On a log axis, values at or below 0 give -inf.
        """
        with np.errstate(all="ignore"):
            if self.log:
                low, high = math.log10(self.low), math.log10(self.high)
                powers = np.log10(np.maximum(values, 0, dtype=np.float64))
                return np.asarray((powers - low) / (high - low))
            halves = np.multiply(values, 0.5, dtype=np.float64)
            return np.asarray((halves - self.low / 2) / (self.high / 2 - self.low / 2))

    def value_at(self, share: float) -> float:
        if self.log:
            return _power(math.log10(self.low) * (1 - share) + math.log10(self.high) * share)
        value = 2 * (self.low / 2 + (self.high / 2 - self.low / 2) * share)
        return min(max(value, -_LARGEST), _LARGEST)

    def ticks(self, most: int, *, whole: bool = False) -> Ticks:
        if self.log and self.high / self.low >= 8:
            return self._decades(max(2, most))
        # The locator fails near the ends of the float range, so it works on a scaled copy.
        magnitude = math.floor(math.log10(max(abs(self.low), abs(self.high))))
        if magnitude < -307:
            return [(0.0, numbers.number(self.low)), (1.0, numbers.number(self.high))]
        unit = 1.0 if abs(magnitude) < 10 else 10.0**magnitude
        low, high = self.low / unit, self.high / unit
        found = _locate(low, high, most, whole)
        inside = [tick * unit for tick in found if low <= tick <= high]
        return list(zip(self.share(inside).tolist(), numbers.tick_labels(inside), strict=True))

    def step_ticks(self, most: int, origin: int = 0) -> Ticks:
        """Returns ticks for steps counted from `origin`. They stay exact past 2**53."""
        if self.log or max(-self.low, self.high) > _BEYOND_STEPS:
            return self.ticks(most, whole=True)
        first, last = origin + math.ceil(self.low), origin + math.floor(self.high)
        spacing = 1
        if last > first:
            found = _locate(0, float(last - first), most, True)
            spacing = max(1, round(float(f"{found[1] - found[0]:.1g}")))
        steps = range(-(-first // spacing) * spacing, last + 1, spacing)
        if spacing >= 1000 and len(steps) > 1 and max(-first, last) < 2**53:
            labels = numbers.tick_labels([float(step) for step in steps])
        else:
            labels = [numbers.integer(step) for step in steps]
        shares = self.share([float(step - origin) for step in steps]).tolist()
        return list(zip(shares, labels, strict=True))

    def time_ticks(self, most: int) -> Ticks:
        """Returns ticks for seconds, in the largest unit of which the range has a few."""
        length = self.low if self.log else self.high - self.low
        seconds, unit = next((pair for pair in _TIME_UNITS if length >= 3 * pair[0]), (1, "s"))
        scaled = Span(self.low / seconds, self.high / seconds, self.log)
        return [(share, f"{label} {unit}") for share, label in scaled.ticks(most)]

    def _decades(self, most: int) -> Ticks:
        first, last = math.floor(math.log10(self.low)), math.floor(math.log10(self.high))
        decades = math.log10(self.high) - math.log10(self.low)
        stride = math.ceil(decades / most)
        is_roomy = decades * 3 <= most or decades < 2
        factors = (1, 2, 3, 5, 7) if decades * 7 <= most else (1, 2, 5) if is_roomy else (1,)
        powers = range(-(-first // stride) * stride, last + 1, stride)
        found = [float(f"{factor}e{power}") for power in powers for factor in factors]
        inside = [tick for tick in found if self.low <= tick <= self.high]
        is_wide = not (inside[0] >= 1e-3 and inside[-1] <= 1e6) if inside else False
        labels = map(numbers.power if is_wide else numbers.number, inside)
        return list(zip(self.share(inside).tolist(), labels, strict=True))


def _power(exponent: float) -> float:
    return float(10 ** min(max(exponent, _SMALLEST_POWER), _LARGEST_POWER))


@functools.lru_cache(maxsize=256)  # most panels have the same steps, and ranges rarely change
def _locate(low: float, high: float, most: int, whole: bool) -> tuple[float, ...]:
    return tuple(np.asarray(_locator(max(2, most), whole).tick_values(low, high)).tolist())


@functools.cache
def _locator(most: int, whole: bool) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)

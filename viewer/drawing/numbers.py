"""Numbers as short text."""

import math
import time
from collections.abc import Collection, Sequence


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if 10**digits <= abs(value) < 1e7:
        return _typeset(f"{value:,.0f}")
    if 0 < abs(value) < 1e-3:  # shorter than its leading zeros
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        return _typeset(f"{float(mantissa):g}e{exponent}")
    return _typeset(f"{value:.{digits}g}")


def tick_labels(ticks: Sequence[float]) -> list[str]:
    """Returns labels for evenly spaced values, with just enough digits to be exact."""
    if len(ticks) < 2:
        return [number(tick) for tick in ticks]
    last_digit = math.floor(math.log10(ticks[1] - ticks[0]) + 0.01)
    first_digit = math.floor(math.log10(max(abs(ticks[0]), abs(ticks[-1]))))
    ticks = [0.0 if abs(tick) < (ticks[1] - ticks[0]) / 1000 else tick for tick in ticks]
    for suffix, power in (("G", 9), ("M", 6), ("k", 3)):
        if max(4, power) <= first_digit < power + 3 and last_digit >= power - 2:
            decimals = max(0, power - last_digit)
            return [_typeset(f"{t / 10**power:.{decimals}f}{suffix}") if t else "0" for t in ticks]
    if first_digit >= -4 and last_digit <= 3:
        return [_typeset(f"{tick:,.{max(0, -last_digit)}f}") for tick in ticks]
    return [_typeset(f"{tick:.{first_digit - last_digit}e}") if tick else "0" for tick in ticks]


def power(value: float) -> str:
    """Returns a value as one digit and an exponent, for an axis of many decades."""
    return "1" if value == 1 else _typeset(f"{value:.0e}")


def percent(share: float) -> str:
    """Returns a share as a percentage. Only all and none come out as 100% and 0%."""
    if math.isnan(share):
        return "–"
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def spread(values: Sequence[float]) -> str:
    """Returns the text for one value, or for the mean and the range of several."""
    mean = number(sum(value / len(values) for value in values), 6)
    return f"{mean}  ({number(min(values))} to {number(max(values))})" if len(values) > 1 else mean


def clock(seconds: float) -> str:
    """Returns the local time, with the date unless it is today."""
    try:
        moment = time.localtime(seconds)
    except (OverflowError, OSError, ValueError):
        return "unknown time"
    return time.strftime(
        "%H:%M:%S" if moment[:3] == time.localtime()[:3] else "%b %d %H:%M", moment
    )


def integer(value: int) -> str:
    return _typeset(f"{value:,}")


def steps(found: Collection[int]) -> str:
    low, high = integer(min(found)), integer(max(found))
    return f"step {low}" if low == high else f"steps {low} to {high}"


def _typeset(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    return (f"{mantissa}e{int(exponent)}" if exponent else mantissa).replace("-", "−")

"""Reduces data to the pixels that there are, without losing a spike."""

import numpy as np
from numpy.typing import NDArray

from plotcast.plots.base import Array

Floats = NDArray[np.float64]


def finite_range(values: Array) -> tuple[float, float] | None:
    if not values.size:
        return None
    low, high = float(values.min()), float(values.max())
    if np.isfinite(low) and np.isfinite(high):
        return low, high
    return finite_range(values[np.isfinite(values)])


def envelope(xs: Floats, ys: Floats, columns: int) -> tuple[Floats, Floats]:
    """The lowest and highest point of a line in each column, NaN where it is absent.

    `xs` ascends and counts in columns. A NaN in `ys` breaks the line.
    """
    borders = np.arange(columns + 1.0)
    crossings = np.interp(borders, xs, ys, left=np.nan, right=np.nan)
    low, high = np.fmin(crossings[:-1], crossings[1:]), np.fmax(crossings[:-1], crossings[1:])
    starts = xs.searchsorted(borders)
    starts[0], starts[-1] = 0, len(xs)
    occupied = starts[:-1] < starts[1:]
    starts = starts[:-1][occupied]
    low[occupied] = np.fmin(low[occupied], np.fmin.reduceat(ys, starts))
    high[occupied] = np.fmax(high[occupied], np.fmax.reduceat(ys, starts))
    return low, high


def extreme_blocks(values: Array, height: int, width: int) -> Floats:
    """At most `height` × `width` cells, each its block's value farthest from the typical one.

    A block that holds a NaN or an infinity comes out non-finite.
    """
    low = high = values
    for axis, most in enumerate((height, width)):
        if values.shape[axis] > most:
            starts = np.arange(most) * values.shape[axis] // most
            low, high = (
                np.minimum.reduceat(low, starts, axis),
                np.maximum.reduceat(high, starts, axis),
            )
    if low is high:
        return values.astype(np.float64)
    low, high = low.astype(np.float64), high.astype(np.float64)
    with np.errstate(all="ignore"):
        middles = low / 2 + high / 2
        finite = np.isfinite(middles)
        typical = np.median(middles[finite]) if finite.any() else 0.0
        return np.where(finite, np.where(middles >= typical, high, low), np.nan)

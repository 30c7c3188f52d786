"""Reduces data to the pixels that there are, without losing a spike."""

from collections.abc import Iterable, Iterator

import numpy as np

from plotcast.plots.base import Array
from plotcast.viewer.drawing.scales import Floats, Span

PIECE_VALUES = 1 << 18
# Rounding must not push the first or last point out, so the outer columns are this much wider.
_SLACK = 1e-6


def finite_range(values: Array) -> tuple[float, float] | None:
    if not values.size:
        return None
    low, high = float(values.min()), float(values.max())
    if np.isfinite(low) and np.isfinite(high):
        return low, high
    ends = [end for p in _pieces(values) for end in finite_range(p[np.isfinite(p)]) or ()]
    return (min(ends), max(ends)) if ends else None


def count_nonfinite(values: Array) -> int:
    pieces = _pieces(values) if values.dtype.kind == "f" else ()
    return sum(piece.size - int(np.count_nonzero(np.isfinite(piece))) for piece in pieces)


def _pieces(values: Array) -> Iterator[Array]:
    """Yields all values, in parts so small that a copy of one does not matter."""
    if values.size <= PIECE_VALUES:
        yield values
    elif len(values) == 1:
        yield from _pieces(values[0])
    else:
        yield from _pieces(values[: len(values) // 2])
        yield from _pieces(values[len(values) // 2 :])


def plottable_range(values: Array, log: bool) -> tuple[float, float] | None:
    return finite_range(values[values > 0] if log else values)


def fitting_span(ranges: Iterable[tuple[float, float] | None], margin: float, log: bool) -> Span:
    ends = [end for bounds in ranges for end in bounds or ()] or [float(log)]
    return Span.around(min(ends), max(ends), margin, log)


def envelope(xs: Floats, ys: Floats, columns: int) -> tuple[Floats, Floats]:
    """Returns the lowest and highest point of a line in each column, or NaN where it is absent.

    `xs` ascends and counts in columns. A NaN in `ys` breaks the line.
    """
    borders = np.arange(columns + 1.0)
    crossings = np.interp(borders, xs, ys, left=np.nan, right=np.nan)
    low, high = np.fmin(crossings[:-1], crossings[1:]), np.fmax(crossings[:-1], crossings[1:])
    borders[0], borders[-1] = -_SLACK, columns + _SLACK
    starts = xs.searchsorted(borders)
    ys = ys[: starts[-1]]
    occupied = starts[:-1] < starts[1:]
    starts = starts[:-1][occupied]
    low[occupied] = np.fmin(low[occupied], np.fmin.reduceat(ys, starts))
    high[occupied] = np.fmax(high[occupied], np.fmax.reduceat(ys, starts))
    return low, high


def extreme_blocks(values: Array, height: int, width: int) -> Floats:
    """Reduces a matrix to at most `height` × `width` cells, keeping spikes.

    Each cell is the value in its block that is farthest from the typical one. A block that holds a
    NaN or an infinity comes out as NaN.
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

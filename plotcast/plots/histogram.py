"""Histograms."""

import math
import sys
from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require

_FEWEST_BINS = 8
_MOST_BINS = 128
_FEW_WHOLE_NUMBERS = 32


class Histogram(Plot, frozen=True, kw_only=True):
    """`counts[i]` values lie from `edges[i]` up to `edges[i + 1]`; the last bin is closed."""

    kind: ClassVar[str] = "histogram"
    is_frame: ClassVar[bool] = False

    counts: Array
    edges: Array
    nonfinite: int = 0

    def __post_init__(self) -> None:
        require(self.counts.ndim == 1 and len(self.counts), "a row of counts is needed")
        require(self.counts.dtype in (np.int64, np.float64), "counts must be int64 or float64")
        require(self.edges.shape == (len(self.counts) + 1,), "one edge more than counts is needed")
        require(self.edges.dtype == np.float64, "edges must be float64")


def bin_values(values: Array, step: int, time: float) -> Histogram:
    """Bin a flat array, which is sorted in place.

    One sort gives up the GIL once. `np.histogram` does so for each block, and beside a busy
    training thread every return to Python costs 5 ms.
    """
    values.sort()
    finite = values
    if values.dtype.kind == "f":
        infinity = values.dtype.type(np.inf)
        finite = values[values.searchsorted(-infinity, "right") : values.searchsorted(infinity)]
    edges = _edges(finite) if len(finite) else np.array([0.0, 1.0])
    counts = np.diff(_count_below(finite, edges[1:-1]), prepend=0, append=len(finite))
    return Histogram(
        step=step,
        time=time,
        counts=counts.astype(np.int64),
        edges=edges,
        nonfinite=len(values) - len(finite),
    )


def _edges(ordered: Array) -> Array:
    """Freedman–Diaconis bins within limits. Whole numbers get bins of whole widths."""
    count = len(ordered)
    low, high = float(ordered[0]), float(ordered[-1])
    if low == high:
        margin = max(0.5, abs(low) * 1e-9)
        return np.clip([low - margin, high + margin], -sys.float_info.max, sys.float_info.max)
    # Halved, so that the differences of huge values stay finite.
    half_spread = float(ordered[3 * count // 4]) / 2 - float(ordered[count // 4]) / 2
    half_span = high / 2 - low / 2
    wanted = half_span / half_spread / 2 * count ** (1 / 3) if half_spread else math.sqrt(count)
    bins = math.ceil(min(max(wanted, _FEWEST_BINS), _MOST_BINS))
    if ordered.dtype.kind != "f" and max(-low, high) < 2**51:
        width = 1 if high - low < _FEW_WHOLE_NUMBERS else math.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)
    shares = np.linspace(0, 1, bins + 1)
    with np.errstate(all="ignore"):
        return np.unique(np.clip(low * (1 - shares) + high * shares, low, high))


def _count_below(ordered: Array, edges: Array) -> Array:
    """Each edge is rounded up to the values' type; else numpy would convert all the values."""
    with np.errstate(all="ignore"):
        if ordered.dtype.kind == "f":
            keys = edges.astype(ordered.dtype)
            keys = np.where(keys < edges, np.nextafter(keys, ordered.dtype.type(np.inf)), keys)
        else:
            keys = np.ceil(edges).astype(ordered.dtype)
    return ordered.searchsorted(keys)

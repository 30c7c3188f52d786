"""Histograms, grids of them, and how values are put into their bins."""

import math
import sys
from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require

_FEWEST_BINS = 8
_MOST_BINS = 128
_FEW_WHOLE_NUMBERS = 32
_MOST_BINS_IN_GRID = 32
_VALUES_AT_ONCE = 1 << 20  # bounds the temporary arrays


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
    """Returns the histogram of a flat array, which it sorts in place.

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
    """Chooses the bins by the Freedman–Diaconis rule. Whole numbers get bins of whole widths."""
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
    """Counts the values below each edge.

    The edges are rounded up to the values' type, since numpy would otherwise convert all values to
    the edges' type.
    """
    with np.errstate(all="ignore"):
        if ordered.dtype.kind == "f":
            keys = edges.astype(ordered.dtype)
            keys = np.where(keys < edges, np.nextafter(keys, ordered.dtype.type(np.inf)), keys)
        else:
            keys = np.ceil(edges).astype(ordered.dtype)
    return ordered.searchsorted(keys)


class Histograms(Plot, frozen=True, kw_only=True):
    """A histogram for each row of a matrix. Each has its own edges and `nonfinite` count."""

    kind: ClassVar[str] = "histograms"

    counts: Array
    edges: Array
    nonfinite: Array
    rows: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        require(self.counts.ndim == 2 and self.counts.size, "a matrix of counts is needed")
        rows, bins = self.counts.shape
        require(self.counts.dtype == self.nonfinite.dtype == np.int64, "counts must be int64")
        require(self.edges.dtype == np.float64, "edges must be float64")
        require(
            (self.edges.shape, self.nonfinite.shape) == ((rows, bins + 1), (rows,))
            and (self.rows is None or len(self.rows) == rows),
            "edges, nonfinite and rows must fit the counts",
        )


def bin_rows(matrix: Array, rows: tuple[str, ...] | None, step: int, time: float) -> Histograms:
    """Returns a histogram for each row.

    It bins many rows in each call into numpy, since beside a busy training thread each call can
    cost 5 ms.
    """
    length = matrix.shape[1]
    bins = min(max(round(2 * length ** (1 / 3)), _FEWEST_BINS), _MOST_BINS_IN_GRID)
    stride = max(1, _VALUES_AT_ONCE // length)
    parts = [_bin(matrix[start : start + stride], bins) for start in range(0, len(matrix), stride)]
    counts, edges = map(np.concatenate, zip(*parts, strict=True))
    return Histograms(
        step=step,
        time=time,
        counts=counts,
        edges=edges,
        nonfinite=length - counts.sum(axis=1),
        rows=rows,
    )


def _bin(matrix: Array, bins: int) -> tuple[Array, Array]:
    finite = np.isfinite(matrix)
    # Halved, so that the differences of huge values stay finite.
    halves = np.where(finite, np.multiply(matrix, 0.5, dtype=np.float64), np.nan)
    low, high = (
        np.nan_to_num(extreme.reduce(halves, axis=1, keepdims=True))
        for extreme in (np.fmin, np.fmax)
    )
    margin = np.where(low == high, np.maximum(0.25, abs(low) * 1e-9), 0)
    largest = np.finfo(np.float64).max / 2
    low, high = np.maximum(low - margin, -largest), np.minimum(high + margin, largest)
    places = np.minimum(np.nan_to_num((halves - low) / (high - low)) * bins, bins - 1)
    places = places.astype(np.int64) + bins * np.arange(len(matrix))[:, np.newaxis]
    counts = np.bincount(places[finite], minlength=bins * len(matrix)).astype(np.int64)
    edges = np.minimum(low + (high - low) * np.linspace(0, 1, bins + 1), high)
    return counts.reshape(-1, bins), 2 * edges


def bins_of_buckets(low: float, high: float, limits: Array, counts: Array) -> tuple[Array, Array]:
    """Converts a TensorBoard histogram, which has only right limits, to counts and edges.

    The outer buckets are cut to the range of the values, `low` to `high`.
    """
    require(
        limits.ndim == 1 and limits.shape == counts.shape,
        "bucket_limits and bucket_counts must be as many",
    )
    edges = np.clip(np.concatenate([[low], limits]), low, high)
    return tidy_bins(counts, edges)


def tidy_bins(counts: Array, edges: Array) -> tuple[Array, Array]:
    """Removes bins of no width. Their counts go to the next bin, or at the end to the last."""
    require(np.isfinite(edges).all(), "the limits, min and max must be finite")
    require((edges[:-1] <= edges[1:]).all(), "the limits must be ascending")
    require(np.isfinite(counts).all() and (counts >= 0).all(), "a count is negative or not finite")
    distinct = np.unique(edges).astype(np.float64)
    if len(distinct) == 1:
        margin = max(0.5, abs(distinct[0]) * 1e-9)
        merged, distinct = np.array([counts.sum()], np.float64), distinct + [-margin, margin]
    else:
        places = np.minimum(distinct.searchsorted(edges[:-1]), len(distinct) - 2)
        merged = np.bincount(places, counts, len(distinct) - 1).astype(np.float64)
    is_whole = (merged == np.rint(merged)).all() and merged.max() < 2**53
    return merged.astype(np.int64) if is_whole else merged, distinct

"""Grids of histograms: one for each row of a matrix."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require

_FEWEST_BINS, _MOST_BINS = 8, 32
_VALUES_AT_ONCE = 1 << 20  # bounds the temporary arrays


class Histograms(Plot, frozen=True, kw_only=True):
    """Each row of `counts` has its own row of `edges`, and its own number in `nonfinite`."""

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
    """Many rows per call into numpy: beside a busy training thread, each call can cost 5 ms."""
    length = matrix.shape[1]
    bins = min(max(round(2 * length ** (1 / 3)), _FEWEST_BINS), _MOST_BINS)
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

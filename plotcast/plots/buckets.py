"""TensorBoard's histograms, which have right limits and no left edge."""

import numpy as np

from plotcast.plots.base import Array, require


def bins_of_buckets(low: float, high: float, limits: Array, counts: Array) -> tuple[Array, Array]:
    """Counts and edges. The outer buckets are cut to the values' range, `low` to `high`."""
    require(
        limits.ndim == 1 and limits.shape == counts.shape,
        "bucket_limits and bucket_counts must be as many",
    )
    edges = np.clip(np.concatenate([[low], limits]), low, high)
    return tidy_bins(counts, edges)


def tidy_bins(counts: Array, edges: Array) -> tuple[Array, Array]:
    """A bin of no width gives its count to the next one, or at the end to the one before."""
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

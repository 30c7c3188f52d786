"""Thins old points so that a line looks the same from afar."""

import numpy as np
from numpy.typing import NDArray

_SLICE_ROWS = 1 << 18  # bounds the temporary arrays


def survivors(
    values: NDArray[np.float64], indices: NDArray[np.int64], buckets: int
) -> NDArray[np.intp]:
    """The rows to keep: the first, and each bucket's extremes and first NaN, +inf and -inf.

    Buckets span a power of two of the original indices. Thinning again therefore merges whole
    buckets, and old history stays as dense as the newer.
    """
    shift = int(indices[-1] // buckets).bit_length()
    kept = [np.zeros(1, np.intp)]
    for start in range(0, len(values), _SLICE_ROWS):
        part = slice(start, start + _SLICE_ROWS)
        kept.extend(start + rows for rows in _landmarks(values[part], indices[part] >> shift))
    return np.unique(np.concatenate(kept))


def _landmarks(values: NDArray[np.float64], bucket: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    starts = _first_of_each(bucket)
    lengths = np.diff(starts, append=len(values))
    finite = np.where(np.isfinite(values), values, np.nan)
    with np.errstate(invalid="ignore"):
        marks = [
            finite == np.repeat(np.fmin.reduceat(finite, starts), lengths),
            finite == np.repeat(np.fmax.reduceat(finite, starts), lengths),
            np.isnan(values),
            values == np.inf,
            values == -np.inf,
        ]
    return [rows[_first_of_each(bucket[rows])] for rows in map(np.flatnonzero, marks)]


def _first_of_each(bucket: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(bucket, prepend=-1))

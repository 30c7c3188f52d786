"""Averages large images down before they become pixels, since converting takes many copies."""

import itertools

import numpy as np
from numpy.typing import NDArray

from plotcast.plots.base import Array
from plotcast.viewer.drawing.reduction import PIECE_VALUES
from plotcast.viewer.drawing.scales import Floats

Mask = NDArray[np.bool_]

_LARGE_PIXELS = 1 << 20


def shrunk(batch: Array, height: int, width: int) -> tuple[Array, Mask | None]:
    """Reduces a large (N, H, W, C) batch to that size. Also returns a mask of non-finite pixels.

    Each pixel is the mean of a block's finite values, and is in the mask if the block has any
    other. The mask is None if it would be empty.
    """
    count, rows, columns, channels = batch.shape
    if count * rows * columns <= _LARGE_PIXELS or (rows <= height and columns <= width):
        finite = np.isfinite(batch) if batch.dtype.kind == "f" else None
        return batch, None if finite is None or finite.all() else np.asarray(~finite.all(axis=-1))
    tops, lefts = _borders(rows, height), _borders(columns, width)
    means = np.empty((count, len(tops) - 1, len(lefts) - 1, channels))
    bad = np.zeros(means.shape[:3], bool)
    blocks_at_once = max(1, PIECE_VALUES * means.size // batch.size // (count * channels))
    for row, (top, bottom) in enumerate(itertools.pairwise(tops.tolist())):
        for first in range(0, len(lefts) - 1, blocks_at_once):
            borders = lefts[first : first + blocks_at_once + 1]
            place = np.s_[:, row, first : first + blocks_at_once]
            strip = batch[:, top:bottom, borders[0] : borders[-1]]
            means[place], bad[place] = _block_means(strip, borders - borders[0])
    if batch.dtype == np.uint8:
        return np.rint(means, out=means).astype(np.uint8), None
    return means, bad if bad.any() else None


def _borders(length: int, most: int) -> NDArray[np.intp]:
    blocks = min(length, most)
    return np.arange(blocks + 1) * length // blocks


def _block_means(strip: Array, borders: NDArray[np.intp]) -> tuple[Floats, Mask | bool]:
    """Returns the means of one row of blocks, and which of the blocks have a non-finite value."""

    def sums(values: Array) -> Floats:
        kind = np.uint32 if values.dtype == np.uint8 and values.shape[1] < 1 << 24 else np.float64
        return np.add.reduceat(values.sum(axis=1, dtype=kind), borders[:-1], 1, np.float64)

    sizes = strip.shape[1] * np.diff(borders)[:, np.newaxis]
    with np.errstate(all="ignore"):
        if strip.shape[-1] != 4 and np.isfinite(means := sums(strip) / sizes).all():
            return means, False
        finite = np.isfinite(strip)
        values, weights = np.where(finite, strip, 0).astype(np.float64), finite / sizes.max()
        if strip.shape[-1] == 4:  # the colour of a transparent pixel must not show
            opacity = values[..., 3:].clip(0)
            weights[..., :3] *= opacity / (opacity.max() or 1)
        means = np.nan_to_num(sums(values * weights) / sums(weights))
        return means, np.asarray(sums(~finite).any(axis=-1))

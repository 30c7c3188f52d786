"""The few thousand points that look exactly like a whole line."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines import pyramid as block

Outline = tuple[Floats, Floats]

_NO_BLOCKS: Floats = np.empty((0, block.FIELDS))


class Means(NamedTuple):
    """Averages of finite values, in no order, with how many points each stands for.

    Where no value is finite, both the weight and y are 0.
    """

    x: Floats
    y: Floats
    weights: Floats


class Samples(NamedTuple):
    """Single points with their rows, and blocks that are too narrow to be told apart."""

    x: Floats
    y: Floats
    rows: NDArray[np.intp] | None = None
    blocks: Floats = _NO_BLOCKS

    def outline(self) -> Outline:
        """Returns x and y in logged order. A block gives its two ends and its extremes."""
        blocks = self.blocks
        if self.rows is None:
            return self.x, self.y
        middles = blocks[:, block.X_LOW] / 2 + blocks[:, block.X_HIGH] / 2
        x = np.stack([blocks[:, block.X_LOW], middles, middles, blocks[:, block.X_HIGH]], axis=1)
        y = blocks[:, [block.FIRST, block.LOW, block.HIGH, block.LAST]]
        finite = blocks[:, block.FINITE]
        y[finite == 0, 1:3] = y[finite == 0, :1]
        places = 8 * blocks[:, block.START].astype(np.intp)
        parts = [
            (8 * self.rows, self.x, self.y),
            ((places[:, np.newaxis] + [0, 1, 2, 7]).ravel(), x.ravel(), y.ravel()),
        ]
        for where, values in _oddities(blocks):
            parts.append((places[where] + 3, middles[where], values[where]))
        order, x, y = map(np.concatenate, zip(*parts, strict=True))
        order = order.argsort(kind="stable")
        return x[order], y[order]

    def means(self) -> Means:
        if self.rows is None and np.isfinite(self.y).all():
            return Means(self.x, self.y, np.ones(len(self.x)))
        blocks = self.blocks
        weights = np.concatenate([np.ones(len(self.x)), blocks[:, block.FINITE]])
        x = np.concatenate([self.x, blocks[:, block.X_LOW] / 2 + blocks[:, block.X_HIGH] / 2])
        y = np.concatenate([self.y, blocks[:, block.TOTAL]]) / np.maximum(weights, 1)
        finite = np.isfinite(y)
        return Means(x, np.where(finite, y, 0), weights * finite)


def _oddities(blocks: Floats) -> list[tuple[NDArray[np.bool_], Floats]]:
    """Returns further values that blocks must show, each with a mask of the blocks that have it.

    They are the non-finite ones, which need a mark, and the lowest positive one, for a log axis.
    """
    found = []
    nonfinite = blocks[:, block.SIZE] - blocks[:, block.FINITE]
    if nonfinite.any():
        nans, above = blocks[:, block.NANS], blocks[:, block.PLUS_INFINITIES]
        for counts, value in ((nans, np.nan), (above, np.inf), (nonfinite - nans - above, -np.inf)):
            found.append((counts > 0, np.full(len(blocks), value)))
    if (straddles := (blocks[:, block.LOW] <= 0) & (blocks[:, block.HIGH] > 0)).any():
        found.append((straddles, blocks[:, block.LOW_POSITIVE]))
    return found

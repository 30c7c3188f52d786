"""Summaries of ever larger blocks of a line's points, kept up as it grows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.cache import GrowingArray

Read = Callable[[Any], tuple[Floats, Floats]]
"""A function that returns the x and y of some rows, which are given as a slice or an array."""

BLOCK, FAN_OUT = 64, 4
# A block is a row of these. They are grouped by how they combine: least, greatest and sum.
START, X_LOW, X_LOW_POSITIVE, LOW, LOW_POSITIVE = range(5)
X_HIGH, HIGH = range(5, 7)
SIZE, FINITE, TOTAL, NANS, PLUS_INFINITIES, NOT_POSITIVE = range(7, 13)
FIRST, LAST = range(13, 15)
FIELDS = 15

_ROWS_AT_ONCE = 1 << 16  # bounds the temporary arrays


class Pyramid:
    """Level k holds the complete blocks of `BLOCK * FAN_OUT**k` rows."""

    def __init__(self) -> None:
        self.levels = [GrowingArray(FIELDS)]

    @property
    def nbytes(self) -> int:
        return sum(level.rows.nbytes for level in self.levels)

    def follow(self, read: Read, rows: int) -> None:
        """Adds the blocks that have been completed, now that the line has so many rows."""
        end = rows // BLOCK * BLOCK
        for start in range(len(self.levels[0].rows) * BLOCK, end, _ROWS_AT_ONCE):
            x, y = read(slice(start, min(end, start + _ROWS_AT_ONCE)))
            self.levels[0].append(_summarise(x.reshape(-1, BLOCK), y.reshape(-1, BLOCK), start))
        for number, level in enumerate(self.levels):  # the list grows on the way
            if len(level.rows) < FAN_OUT:
                return
            if number + 1 == len(self.levels):
                self.levels.append(GrowingArray(FIELDS))
            done, complete = len(self.levels[number + 1].rows), len(level.rows) // FAN_OUT
            if done == complete:
                return
            children = level.rows[done * FAN_OUT : complete * FAN_OUT]
            self.levels[number + 1].append(_combine(children.reshape(-1, FAN_OUT, FIELDS)))

    def truncate(self, rows: int) -> None:
        """Forgets the blocks that reach past so many rows."""
        for number, level in enumerate(self.levels):
            level.truncate(rows // (BLOCK * FAN_OUT**number))

    def cover(self, first: int, end: int, most: int) -> Floats:
        """Returns blocks that cover exactly the lowest-level blocks from `first` up to `end`.

        It takes them from levels so high that there are little more than `most`.
        """
        parts = []
        for level in self.levels:
            inner_first, inner_end = -(-first // FAN_OUT), end // FAN_OUT
            if end - first <= most or inner_first >= inner_end:
                parts.append(level.rows[first:end])
                break
            parts += [level.rows[first : inner_first * FAN_OUT]]
            parts += [level.rows[inner_end * FAN_OUT : end]]
            first, end = inner_first, inner_end
        return np.concatenate(parts)

    def children(self, blocks: Floats) -> Floats:
        """Returns the blocks that these consist of. None of them may be of the lowest level."""
        parts = []
        for size in np.unique(blocks[:, SIZE]).tolist():
            child_size = int(size) // FAN_OUT
            level = self.levels[((child_size // BLOCK).bit_length() - 1) // 2]
            firsts = blocks[blocks[:, SIZE] == size, START].astype(np.intp) // child_size
            parts.append(level.rows[(firsts[:, np.newaxis] + np.arange(FAN_OUT)).ravel()])
        return np.concatenate(parts)


def _summarise(x: Floats, y: Floats, start: int) -> Floats:
    blocks = np.zeros((len(x), FIELDS))
    blocks[:, START], blocks[:, SIZE] = np.arange(start, start + x.size, BLOCK), BLOCK
    blocks[:, FIRST], blocks[:, LAST] = y[:, 0], y[:, -1]
    blocks[:, X_LOW], blocks[:, X_HIGH] = x.min(axis=1), x.max(axis=1)
    blocks[:, X_LOW_POSITIVE] = x.min(axis=1, where=x > 0, initial=np.inf)
    finite = np.isfinite(y)
    if finite.all():  # the usual case, and several times faster
        blocks[:, LOW], blocks[:, HIGH], blocks[:, FINITE] = y.min(axis=1), y.max(axis=1), BLOCK
    else:
        blocks[:, LOW] = y.min(axis=1, where=finite, initial=np.inf)
        blocks[:, HIGH] = y.max(axis=1, where=finite, initial=-np.inf)
        blocks[:, FINITE], blocks[:, NANS] = finite.sum(axis=1), np.isnan(y).sum(axis=1)
        blocks[:, PLUS_INFINITIES] = (y == np.inf).sum(axis=1)
    with np.errstate(all="ignore"):
        blocks[:, TOTAL] = y.sum(axis=1, where=finite)
    if blocks[:, LOW].min() > 0:
        blocks[:, LOW_POSITIVE] = blocks[:, LOW]
    else:
        blocks[:, LOW_POSITIVE] = np.where(y > 0, y, np.inf).min(axis=1)
        blocks[:, NOT_POSITIVE] = (finite & (y <= 0)).sum(axis=1)
    return blocks


def _combine(children: Floats) -> Floats:
    with np.errstate(all="ignore"):
        parts = [
            children[:, :, START:X_HIGH].min(axis=1),
            children[:, :, X_HIGH:SIZE].max(axis=1),
            children[:, :, SIZE:FIRST].sum(axis=1),
        ]
    return np.concatenate([*parts, children[:, :1, FIRST], children[:, -1:, LAST]], axis=1)

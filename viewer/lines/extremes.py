"""A grid with the lowest and the highest value of many series, by row and by step."""

import numpy as np
from numpy.typing import NDArray

from plotcast.viewer.drawing.scales import Floats

Ints = NDArray[np.int64]

NAN, ABOVE, BELOW, NOT_POSITIVE = 1, 2, 4, 8
"""The flags of a cell, for values that have no place on an axis. ABOVE and BELOW are infinite."""
NOT_FINITE = NAN | ABOVE | BELOW


class ExtremeGrid:
    """Takes points in any order. Adding one twice changes nothing.

    A column holds the positions that agree in all but their last `shift` bits. When the points
    outgrow the columns, neighbours are joined, so that no point has to be read again.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self.shift = self.first = 0
        """The first column holds the position `first << shift`."""
        self.ends: tuple[int, int] | None = None
        """The lowest and the highest position so far."""
        self._allocate((rows, columns))

    @property
    def used(self) -> int:
        """How many columns lie between the ends."""
        return (self.ends[1] >> self.shift) - self.first + 1 if self.ends else 0

    def add(self, rows: Ints, positions: Ints, values: Floats, series: Ints, log: bool) -> None:
        """`series` numbers each point's owner. With `log`, only values above 0 are placed."""
        if not len(values):
            return
        self._cover(int(positions.min()), int(positions.max()))
        cells = rows * self.low.shape[1] + ((positions >> self.shift) - self.first)
        is_placed = np.isfinite(values) & (values > 0) if log else np.isfinite(values)
        if not is_placed.all():
            odd = np.flatnonzero(~is_placed)
            kinds = [np.isnan(values[odd]), values[odd] == np.inf, values[odd] == -np.inf]
            flags = np.select(kinds, [NAN, ABOVE, BELOW], NOT_POSITIVE).astype(np.uint8)
            self._flag(cells[odd], flags, series[odd])
            values = np.where(is_placed, values, np.nan)
        starts = np.flatnonzero(
            np.concatenate([[True], (cells[1:] != cells[:-1]) | (series[1:] != series[:-1])])
        )
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        self._extend(cells[starts], low, high, series[starts], series[starts])

    def _allocate(self, shape: tuple[int, ...]) -> None:
        self.low, self.high = np.full((2, *shape), np.nan)
        self.flags = np.zeros(shape, np.uint8)
        self.low_owner, self.high_owner, self.flag_owner = np.zeros((3, *shape), np.int32)
        """The series from which each cell has its low, its high and its gravest flag."""

    def _extend(self, cells: Ints, low: Floats, high: Floats, of_low: Ints, of_high: Ints) -> None:
        for pick, held, owners, values, series in (
            (np.fmin, self.low.ravel(), self.low_owner.ravel(), low, of_low),
            (np.fmax, self.high.ravel(), self.high_owner.ravel(), high, of_high),
        ):
            with np.errstate(invalid="ignore"):
                pick.at(held, cells, values)
            wins = held[cells] == values
            owners[cells[wins]] = series[wins]

    def _flag(self, cells: Ints, flags: NDArray[np.uint8], series: Ints) -> None:
        held = self.flags.ravel()
        np.bitwise_or.at(held, cells, flags)
        wins = (flags & NOT_FINITE > 0) | (held[cells] == NOT_POSITIVE)
        self.flag_owner.ravel()[cells[wins]] = series[wins]

    def _cover(self, lowest: int, highest: int) -> None:
        """Moves and joins the columns until they reach from one position to the other."""
        used, columns, shift = self.used, self.low.shape[1], self.shift
        if self.ends:
            lowest, highest = min(lowest, self.ends[0]), max(highest, self.ends[1])
        while (highest >> shift) - (lowest >> shift) >= columns:
            shift += 1
        moved = ((self.first + np.arange(used)) >> (shift - self.shift)) - (lowest >> shift)
        has_moved = (shift, lowest >> shift) != (self.shift, self.first)
        self.ends, self.shift, self.first = (lowest, highest), shift, lowest >> shift
        if used and has_moved:
            cells = (np.arange(len(self.low))[:, np.newaxis] * columns + moved).ravel()
            old = (self.low, self.high, self.low_owner, self.high_owner, self.flag_owner)
            low, high, of_low, of_high, of_flags = (array[:, :used].ravel() for array in old)
            flags = self.flags[:, :used].ravel()
            self._allocate(self.low.shape)
            self._extend(cells, low, high, of_low, of_high)
            self._flag(cells[flags > 0], flags[flags > 0], of_flags[flags > 0])

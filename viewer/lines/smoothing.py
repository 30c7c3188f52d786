"""The debiased exponential moving average."""

import numpy as np

from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.column import Column

_ROWS_AT_ONCE = 1 << 15  # stays in the cache between the passes
_NEGLIGIBLE = 1e-300


class Smoother:
    """Non-finite values stay as they are, and leave the average alone."""

    def __init__(self, weight: float) -> None:
        self.column = Column()
        self._weight = weight
        self._average = 0.0
        self._count = 0

    def follow(self, values: Floats) -> Floats:
        """The average at each value. Each call's values must begin with those of the last."""
        for start in range(len(self.column.rows), len(values), _ROWS_AT_ONCE):
            part = values[start : start + _ROWS_AT_ONCE].copy()
            finite = np.isfinite(part)
            if finite.any():
                with np.errstate(all="ignore"):
                    part[finite] = self._advance(part[finite])
            self.column.append(part)
        return self.column.rows[: len(values)]

    def _advance(self, values: Floats) -> Floats:
        """A scan: after the pass with `reach`, each sum covers twice that many values."""
        sums = values * (1 - self._weight)
        sums[0] += self._weight * self._average
        reach, decay = 1, self._weight
        while reach < len(sums) and decay > _NEGLIGIBLE:
            sums[reach:] += decay * sums[:-reach]
            reach, decay = 2 * reach, decay * decay
        counts = np.arange(self._count + 1, self._count + len(sums) + 1)
        self._average, self._count = float(sums[-1]), self._count + len(sums)
        return np.asarray(sums / -np.expm1(counts * np.log(self._weight)))

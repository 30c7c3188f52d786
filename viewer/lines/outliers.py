"""Finds values so far from the rest that an axis which held them would show nothing else."""

from collections.abc import Sequence

import numpy as np

from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.lines import pyramid as block
from plotcast.viewer.lines.samples import Samples

# The usual values are those that remain without this share of the points at each end.
_TAIL = 0.1
# An outlier is farther from them than so many times their range. The start of an ordinary loss
# curve is not.
_REACH = 3
# Among fewer points than this, none counts as unusual.
_FEWEST = 4
_MOST_VALUES, _LEAST_PER_LINE = 20_000, 32


def fences(lines: Sequence[Samples], x_span: Span, log: bool) -> tuple[float, float]:
    """Returns the bounds beyond which a point in view is an outlier. All lines weigh the same."""
    most = max(_LEAST_PER_LINE, _MOST_VALUES // len(lines))
    parts = [part for line in lines if len((part := _typical(line, x_span, log, most))[0])]
    longest = max((len(values) for values, _ in parts), default=0)
    if longest < _FEWEST:
        return -np.inf, np.inf
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    order = values.argsort()
    shares = weights[order].cumsum() / len(parts)
    tail = max(_TAIL, 1.01 / longest)  # at least one point of each line
    low, high = values[order[shares.searchsorted([tail, 1 - tail])]]
    with np.errstate(all="ignore"):
        if log:
            factor = (high / low) ** _REACH
            return float(low / factor), float(high * factor)
        return float(low - _REACH * (high - low)), float(high + _REACH * (high - low))


def _typical(line: Samples, x_span: Span, log: bool, most: int) -> tuple[Floats, Floats]:
    """Returns some values in view, and weights that add up to 1.

    A block is represented by its first value.
    """
    x, y, weights = line.x, line.y, np.ones(len(line.x))
    if len(blocks := line.blocks):
        x, y, weights = (
            np.concatenate([own, blocks[:, field]])
            for own, field in ((x, block.X_LOW), (y, block.FIRST), (weights, block.SIZE))
        )
    usable = (x >= x_span.low) & (x <= x_span.high) & (y > (0 if log else -np.inf)) & (y < np.inf)
    rows = np.flatnonzero(usable)
    if len(rows) > most:  # Every n-th row could fall in step with a period of the line.
        rows = rows[(np.arange(most) * 0.6180339887 % 1 * len(rows)).astype(np.intp)]
    return y[rows], weights[rows] / max(1, weights[rows].sum())

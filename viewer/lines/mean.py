"""The mean of several lines, as the picture, the legend and every read-out have it.

A line is in the mean wherever it is drawn with a finite value: at its own points, and on the
straight stretch between two of them. So it counts also where it logs less often than the others,
but not before its start, after its end, or at a NaN. Where lines belong to several runs, each run
is averaged first, so that all weigh the same.
"""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.reduction import envelope
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.lines import pyramid as block
from plotcast.viewer.lines.line import Line
from plotcast.viewer.lines.samples import Means, Outline

Counts = NDArray[np.intp]
Runs = Sequence[Hashable] | None
"""The run of each line. With None, each line counts for itself."""


class Mean(NamedTuple):
    """The mean and range of some lines at each x. They are NaN where no line has a value."""

    value: Floats
    low: Floats
    high: Floats
    members: Counts
    """How many runs are in the mean at each x, or how many lines if no runs were given."""


class MeanLine(NamedTuple):
    """The mean as it is drawn, with a point for each column that has any."""

    x: Floats
    y: Floats
    members: Counts
    lines: Counts
    """How many lines the members have at each x."""


def mean_at(lines: Sequence[Line], x: ArrayLike, runs: Runs = None) -> Mean:
    at = np.atleast_1d(np.asarray(x, np.float64))
    return mean_of(np.array([line.at(at) for line in lines]), runs)


def mean_of(values: Floats, runs: Runs = None) -> Mean:
    """Returns the mean of `values`, which has a row for each line, leaving out non-finite ones."""
    values = np.where(np.isfinite(values), values, np.nan)
    if runs is not None:
        values = _by_run(values, np.ones(len(values), np.intp), runs)
    mean, members = _average(values, np.ones(len(values), np.intp))
    return Mean(mean, np.fmin.reduce(values), np.fmax.reduce(values), members)


def mean_line(axes: Axes, lines: Sequence[Means], runs: Runs = None) -> MeanLine:
    """Returns the mean in each logical pixel that has points.

    The ranks of a job mostly log the same steps. Lines with the same x are therefore combined
    first, which costs a small part of reducing each.
    """
    owners = runs or [None] * len(lines)
    shapes = [
        (run, line.x.tobytes(), line.weights.tobytes())
        for run, line in zip(owners, lines, strict=True)
    ]
    bundles = list(positions_of_equals(shapes))
    columns = []
    for alike in bundles:
        x, _, weights = lines[alike[0]]
        mean = sum(lines[position].y / len(alike) for position in alike)
        columns.append(_by_column(axes, Means(x, np.asarray(mean), weights)))
    numbers, places = np.unique(
        np.concatenate([column[0] for column in columns]), return_inverse=True
    )
    shares = 1 / np.bincount(places)[places]
    grid = np.bincount(places, shares * np.concatenate([column[1] for column in columns]))
    values = np.empty((len(bundles), len(grid)))
    for row, (own_numbers, x, y) in zip(values, columns, strict=True):
        row[:] = np.interp(grid, x, y, np.nan, np.nan)
        row[numbers.searchsorted(own_numbers)] = y
    sizes = np.array([len(alike) for alike in bundles])
    mean, present = _average(values, sizes)
    if runs is None:
        return MeanLine(grid.astype(np.float64), mean, present, present)
    values = _by_run(values, sizes, [runs[alike[0]] for alike in bundles])
    mean, members = _average(values, np.ones(len(values), np.intp))
    return MeanLine(grid.astype(np.float64), mean, members, present)


def mean_outline(lines: Sequence[Line], span: Span, columns: int) -> Outline:
    """Returns the mean as one line. Of long lines it averages the extremes, to keep spikes."""
    samples = [line.samples(span, columns) for line in lines]
    blocks = np.concatenate([sampled.blocks for sampled in samples])
    if not ((blocks[:, block.X_HIGH] >= span.low) & (blocks[:, block.X_LOW] <= span.high)).any():
        ends = blocks[:, [block.X_LOW, block.X_HIGH]].ravel()
        x = np.unique(np.concatenate([ends, *(sampled.x for sampled in samples)]))
        return x, mean_at(lines, x).value
    extremes = []
    for x, y in (sampled.outline() for sampled in samples):
        order = x.argsort(kind="stable")
        finite = np.where(np.isfinite(y), y, np.nan)[order]
        extremes.append(envelope(np.nan_to_num(span.share(x[order]) * columns), finite, columns))
    y = mean_of(np.array(extremes).transpose(0, 2, 1).reshape(len(lines), -1)).value
    return _middles(span, columns).repeat(2), y


def positions_of_equals(items: Sequence[Hashable]) -> Iterator[list[int]]:
    """Groups the positions of the items that are equal, in the order of their first appearance."""
    positions: dict[Hashable, list[int]] = {}
    for position, item in enumerate(items):
        positions.setdefault(item, []).append(position)
    return iter(positions.values())


def _average(values: Floats, sizes: Counts) -> tuple[Floats, Counts]:
    """Returns each column's mean and count, where each row stands for `sizes` lines.

    It weighs before it sums, so that nothing overflows.
    """
    weights = np.isfinite(values) * sizes[:, np.newaxis]
    counts = weights.sum(axis=0)
    with np.errstate(all="ignore"):
        mean = (values * (weights / counts)).sum(axis=0, where=weights > 0)
    # Rounding must not make the mean of equal values differ from them.
    return mean.clip(np.fmin.reduce(values), np.fmax.reduce(values)), counts


def _by_run(values: Floats, sizes: Counts, runs: Sequence[Hashable]) -> Floats:
    return np.array(
        [
            values[rows[0]] if len(rows) == 1 else _average(values[rows], sizes[rows])[0]
            for rows in positions_of_equals(runs)
        ]
    )


def _by_column(axes: Axes, line: Means) -> tuple[Floats, Floats, Floats]:
    """Returns the numbers of the occupied columns, and the mean x and y in each.

    The y is NaN in a column that has no finite one.
    """
    numbers, places = np.unique(np.floor(axes.xs(line.x)), return_inverse=True)
    totals = np.bincount(places, line.weights)
    weights = np.where(totals[places] > 0, line.weights, 1)
    shares = weights / np.bincount(places, weights)[places]
    x, y = (np.bincount(places, shares * values).astype(np.float64) for values in line[:2])
    return numbers, x, np.where(totals > 0, y, np.nan)


@functools.lru_cache(maxsize=8)
def _middles(span: Span, columns: int) -> Floats:
    return np.array([span.value_at((column + 0.5) / columns) for column in range(columns)])

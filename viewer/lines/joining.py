"""Another scalar on the x axis: its value at each point of a line.

A point takes the value that was logged for its step. Between two logged steps the value is
interpolated, and before the first or after the last it is held, so that every point has a place.
If a step repeats, its nth point takes its nth value. Where the step has more values than points,
the first values are passed over, since a validation loss belongs to the end of its step's batches.
"""

import bisect
from typing import Literal

import numpy as np

from plotcast.analysis.runs.history import share_steps
from plotcast.plots.base import Array
from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.cache import GrowingArray, cache

_ROWS_AT_ONCE = 1 << 16  # bounds the temporary arrays
# For series of up to so many points, caching the result would save nothing.
_SHORT = 512


class Join:
    """The x of each point of a line, kept up as the line and the scalar grow.

    The two are matched by their keys, which are steps or times.
    """

    def __init__(self) -> None:
        self.array = GrowingArray()
        self.counts = (0, 0)
        """How many points of the line and of the scalar it has seen."""
        self.is_ordered = True
        """Whether the keys of both have only ever risen."""
        self.settled = 0
        """While it is ordered, no later value of the scalar can change the rows below this one."""
        self.held = 0
        """How many points lie before the scalar's first value or after its last."""
        # This is the scalar's first row that the unsettled points still need.
        self._anchor = 0
        # These are the scalar's first and last keys.
        self._reach: tuple[float, float] | None = None
        self._last_value = 0.0

    @property
    def nbytes(self) -> int:
        return self.array.rows.nbytes

    def follow(self, keys: Array, x_keys: Array, x_values: Floats) -> None:
        """Takes in what is new. Each call's arrays must begin with those of the call before.

        At least one of `x_values` must be finite.
        """
        (seen, x_seen), self.counts = self.counts, (len(keys), len(x_keys))
        if (seen, x_seen) == self.counts:
            return
        news = (keys[max(0, seen - 1) :], x_keys[max(0, x_seen - 1) :])
        self.is_ordered &= all((added[:-1] <= added[1:]).all() for added in news)
        if not self.is_ordered:
            self._join_unordered(keys, x_keys, x_values)
        elif x_seen == len(x_keys) and self._reach and keys[seen] > self._reach[1]:
            self.array.append(np.full(len(keys) - seen, self._last_value))
            self.held += len(keys) - seen
        else:
            self._join_ordered(keys, x_keys, x_values)

    def _join_ordered(self, keys: Array, x_keys: Array, x_values: Floats) -> None:
        rows = self._anchor + np.flatnonzero(np.isfinite(x_values[self._anchor :]))
        known, values = x_keys[rows], x_values[rows]
        pending = np.ascontiguousarray(keys[self.settled :])
        self.array.truncate(self.settled)
        self.array.append(np.nan_to_num(values_at(pending, known, values)))
        limit = min(pending[-1], known[-1])
        self.settled += int(pending.searchsorted(limit))
        self._anchor = int(rows[max(0, known.searchsorted(limit) - 1)])
        first, last = self._reach = (self._reach[0] if self._reach else known[0], known[-1])
        self._last_value = float(values[-1])
        self.held = bisect.bisect_left(keys, first) + len(keys) - bisect.bisect_right(keys, last)

    def _join_unordered(self, keys: Array, x_keys: Array, x_values: Floats) -> None:
        rows = np.flatnonzero(np.isfinite(x_values))
        rows = rows[x_keys[rows].argsort(kind="stable")]
        known, order, x = x_keys[rows], keys.argsort(kind="stable"), np.empty(len(keys))
        x[order] = np.nan_to_num(values_at(keys[order], known, x_values[rows]))
        self.array.truncate(0)
        self.array.append(x)
        self.settled, self.held = 0, int(np.count_nonzero((keys < known[0]) | (keys > known[-1])))


def join_field(line: Snapshot, scalar: Snapshot) -> Literal["step", "time"]:
    """Returns the field by which two series are matched."""
    return "step" if share_steps(line, scalar) else "time"


def join(line: Snapshot, scalar: Snapshot) -> Join:
    field, counts = join_field(line, scalar), (len(line.points), len(scalar.points))
    arrays = (line.points[field], scalar.points[field], scalar.points["value"])
    if max(counts) <= _SHORT or line.lineage is None or scalar.lineage is None:
        (joined := Join()).follow(*arrays)
        return joined
    key: tuple[object, ...] = (line.lineage, scalar.lineage, field)
    joined = cache.get(key, Join)
    if joined.counts[0] > counts[0] or joined.counts[1] > counts[1]:  # A paused view lags.
        joined = cache.get(key := (*key, counts), Join)
    joined.follow(*arrays)
    cache.account(key)
    return joined


def values_at(keys: Array, known: Array, values: Floats) -> Floats:
    """Returns the value at each of `keys`, given the `values` at the `known` keys.

    Both `keys` and `known` must ascend.
    """
    has_more = 0 < len(keys) < len(known) and known[len(keys)] == keys[-1]
    if not has_more and np.array_equal(keys, known[: len(keys)]):  # It is usual, and much faster.
        return values[: len(keys)]
    x = np.empty(len(keys))
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        part = keys[start : start + _ROWS_AT_ONCE]
        first, end = known.searchsorted(part), known.searchsorted(part, "right")
        rows = np.arange(start, start + len(part))
        nth = first + rows - keys.searchsorted(part)
        nth_last = end + rows - keys.searchsorted(part, "right")
        before, after = np.maximum(first - 1, 0), np.minimum(end, len(known) - 1)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num((part - known[before]) / (known[after] - known[before]))
            between = values[before] + (values[after] - values[before]) * shares.clip(0, 1)
        own = values[np.minimum(np.maximum(nth, nth_last), end - 1)]
        x[start : start + len(part)] = np.where(first < end, own, between)
    return x

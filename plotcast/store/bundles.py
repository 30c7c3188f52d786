"""Bundles: the points of many scalars in a few arrays, so that a name costs no Python.

A job that logs thousands of names a step would spend microseconds on each, at every stage from the
journal to the file. So where a batch has many names, it goes through all of them as one bundle. A
bundle means just what its stretches would mean one by one, and whoever has no use for its speed
takes it apart with `stretches`.

A bundle names its scalars by their numbers in a roster. Each stage has a roster of its own, and
looks a name up only the first time that it comes.
"""

import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plotcast.plots import Scalar
from plotcast.plots.series import POINT, POINT_BYTES, Points
from plotcast.store.tally import Tally

Ints = NDArray[np.int64]

FEWEST_NAMES = 64
"""With fewer names than this, a batch is cheaper to handle name by name."""
LONG_STRETCH = 2048
"""So many points of one scalar are worth handling by themselves."""
_OPAQUE = np.dtype(f"V{POINT_BYTES}")  # numpy moves these several times faster than their fields.
_NO_NUMBERS: Ints = np.empty(0, np.int64)


class Roster:
    """Numbers distinct names from 0. It only grows, so other threads may read it."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self._tables: weakref.WeakKeyDictionary[Roster, Ints] | None = None
        self.extend(list(names))

    def __len__(self) -> int:
        return len(self.names)

    def add(self, name: str) -> int:
        self.names.append(name)
        self.numbers[name] = number = len(self.names) - 1
        return number

    def extend(self, names: Sequence[str]) -> None:
        first = len(self.names)
        self.names += names
        self.numbers.update(zip(names, itertools.count(first)))

    def at(self, numbers: Ints) -> list[str]:
        return list(map(self.names.__getitem__, numbers.tolist()))

    def translate(self, bundle: "Bundle") -> Ints:
        """Returns the numbers that a bundle's scalars have here, with -1 for those without."""
        if self._tables is None:
            self._tables = weakref.WeakKeyDictionary()
        other = bundle.roster
        table = self._tables.get(other, _NO_NUMBERS)
        if len(table) < len(other):
            table = self._tables[other] = padded(table, len(other), -1)
        own = table[bundle.numbers]
        if own.min() < 0:
            unknown = bundle.numbers[own < 0]
            table[unknown] = list(map(self.numbers.get, other.at(unknown), itertools.repeat(-1)))
            own = table[bundle.numbers]
        return own


class DenseStretch(NamedTuple):
    """The points of one scalar with the indices from `start` up to its tally's `logged`."""

    tally: Tally
    start: int
    data: memoryview


class Bundle:
    """One stretch of points for each of some scalars. It is never changed.

    It says nothing of dropped values. Those are told by tallies.
    """

    def __init__(
        self,
        roster: Roster,
        numbers: Ints,
        starts: Ints,
        counts: Ints,
        implicit: Ints,
        points: Points,
    ) -> None:
        """`points` has each scalar's `counts` points in turn. `implicit` is as in a Tally."""
        self.roster, self.numbers, self.points = roster, numbers, points
        self.starts, self.counts, self.implicit = starts, counts, implicit

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def names(self) -> list[str]:
        return self.roster.at(self.numbers)

    @property
    def ends(self) -> Ints:
        return self.starts + self.counts

    @property
    def firsts(self) -> Ints:
        """Where each stretch begins in `points`."""
        return firsts_of(self.counts)

    @property
    def data(self) -> memoryview:
        return self.points.view(np.uint8).data

    @functools.cached_property
    def nbytes(self) -> int:
        columns = (self.numbers, self.starts, self.counts, self.implicit)
        return self.points.nbytes + sum(len(column) * column.strides[0] for column in columns)

    def renumbered(self, roster: Roster, numbers: Ints) -> "Bundle":
        """Returns the same points by another roster, in a form that is cheap to keep."""
        starts, counts, implicit = map(_shared_if_equal, (self.starts, self.counts, self.implicit))
        return Bundle(roster, numbers, starts, counts, implicit, self.points)

    def select(self, wanted: NDArray[np.bool_]) -> "Bundle":
        if wanted.all():
            return self
        points = self.points.view(_OPAQUE)[wanted.repeat(self.counts)].view(POINT)
        return self._part(wanted, points)

    def from_indices(self, indices: Ints) -> "Bundle":
        """Returns it without each scalar's points below its index. A stretch may become empty."""
        if not (skipped := np.clip(indices - self.starts, 0, self.counts)).any():
            return self
        is_kept = np.arange(len(self.points)) >= (self.firsts + skipped).repeat(self.counts)
        points = self.points.view(_OPAQUE)[is_kept].view(POINT)
        starts, counts = self.starts + skipped, self.counts - skipped
        return Bundle(self.roster, self.numbers, starts, counts, self.implicit, points)

    def split(self, most_names: int, most_points: int) -> Iterator["Bundle"]:
        """Yields it in parts. Only a stretch that is too long by itself passes `most_points`."""
        if len(self) <= most_names and len(self.points) <= most_points:
            yield self
            return
        reached, first, row = self.counts.cumsum(), 0, 0
        while first < len(self):
            fitting = int(reached.searchsorted(row + most_points, "right"))
            last = min(max(fitting, first + 1), first + most_names)
            end = int(reached[last - 1])
            yield self._part(slice(first, last), self.points[row:end])
            first, row = last, end

    def stretch(self, position: int) -> DenseStretch:
        row = int(self.counts[:position].sum())
        points = self.points[row : row + self.counts[position]]
        return next(self._part(slice(position, position + 1), points).stretches())

    def stretches(self) -> Iterator[DenseStretch]:
        data, at = self.data, 0
        columns = (column.tolist() for column in (self.starts, self.counts, self.implicit))
        for name, start, count, implicit in zip(self.names, *columns, strict=True):
            tally = Tally(name, Scalar.kind, start + count, 0, implicit)
            yield DenseStretch(tally, start, data[at : (at := at + count * POINT_BYTES)])

    def _part(self, which: slice | NDArray[np.bool_], points: Points) -> "Bundle":
        starts, counts, implicit = self.starts[which], self.counts[which], self.implicit[which]
        return Bundle(self.roster, self.numbers[which], starts, counts, implicit, points)


def merged(bundles: Sequence[Bundle]) -> Bundle:
    """Joins bundles of one roster, which must be in the order of their indices.

    A scalar whose stretches leave a gap comes out with one for each side of it, side by side. Such
    a result cannot be stored, or merged again, until those are taken out.
    """
    if len(bundles) == 1:
        return bundles[0]
    if joined := _merged_rows(bundles):
        return joined
    size = len(bundles[0].roster)
    totals, implicit, ends = np.zeros(size, np.int64), np.zeros(size, np.int64), np.full(size, -1)
    for bundle in bundles:
        totals[bundle.numbers] += bundle.counts
    places, points = firsts_of(totals), np.empty(totals.sum(), _OPAQUE)
    beginnings = []
    for bundle in bundles:
        numbers, counts = bundle.numbers, bundle.counts
        rows = at = places[numbers]
        if len(bundle.points) > len(bundle):
            rows = (at - bundle.firsts).repeat(counts) + np.arange(len(bundle.points))
        points[rows] = bundle.points.view(_OPAQUE)
        begins = ends[numbers] != bundle.starts
        beginnings.append((at[begins], numbers[begins], bundle.starts[begins]))
        places[numbers], ends[numbers] = at + counts, bundle.ends
        implicit[numbers] = bundle.implicit
    firsts, numbers, starts = map(np.concatenate, zip(*beginnings, strict=True))
    order = firsts.argsort()
    numbers, counts = numbers[order], np.diff(firsts[order], append=len(points))
    roster = bundles[0].roster
    return Bundle(roster, numbers, starts[order], counts, implicit[numbers], points.view(POINT))


def _merged_rows(bundles: Sequence[Bundle]) -> Bundle | None:
    """Joins bundles by a transposition, if they are whole rows of one table."""
    first, last = bundles[0], bundles[-1]
    for before, after in itertools.pairwise(bundles):
        is_next = np.array_equal(after.numbers, first.numbers) and np.array_equal(
            after.starts, before.ends
        )
        if not is_next:
            return None
    if not all(is_uniform(bundle.counts) for bundle in bundles):
        return None
    columns = [bundle.points.view(_OPAQUE).reshape(len(first), -1) for bundle in bundles]
    points = np.concatenate(columns, axis=1).reshape(-1).view(POINT)
    counts = repeated(len(points) // len(first), len(first))
    return Bundle(first.roster, first.numbers, first.starts, counts, last.implicit, points)


def firsts_of(counts: Ints) -> Ints:
    firsts: Ints = counts.cumsum() - counts
    return firsts


def padded(column: Ints, length: int, fill: int) -> Ints:
    """Returns a longer copy. It has room to spare, so that growing by one name stays cheap."""
    longer = np.full(max(length, len(column) * 3 // 2), fill, np.int64)
    longer[: len(column)] = column
    return longer


def is_uniform(column: Ints) -> bool:
    return not (column.strides[0] and np.count_nonzero(column != column[0]))


def repeated(number: int, length: int) -> Ints:
    """Returns a column that has the number everywhere, and takes the memory of one."""
    return np.ndarray(length, np.int64, np.int64(number).tobytes(), strides=(0,))


def _shared_if_equal(column: Ints) -> Ints:
    return repeated(column[0], len(column)) if is_uniform(column) else column

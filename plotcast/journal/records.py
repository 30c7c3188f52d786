"""A journal's records, and how they are counted into series."""

import struct
import sys
from collections import deque
from collections.abc import Iterable

import msgspec
import numpy as np

from plotcast.plots import Scalar
from plotcast.plots.series import POINT, POINT_BYTES, Points
from plotcast.store.bundles import (
    FEWEST_NAMES,
    Bundle,
    DenseStretch,
    Ints,
    Roster,
    firsts_of,
    padded,
)
from plotcast.store.tally import Tally

# A record is the number of a plot's name, from 1, and then a point. If the call gave no step, the
# time is negated. For a plot that is no scalar, a record only says that a value was logged.
RECORD = np.dtype(
    {
        "names": ["number", "point", "time"],
        "formats": ["<i8", f"V{POINT_BYTES}", "<i8"],
        "offsets": [0, 8, 24],
    }
)
RECORD_BYTES = RECORD.itemsize
LAST_STEP = 2**63 - 1
# Up to these sizes, calls into numpy cost more than they save, above all on cold caches.
_FEW_BYTES, FEW_RECORD_BYTES = 64 * POINT_BYTES, 256 * RECORD_BYTES
_NO_TIME = bytes(8)

# Native floats are packed faster.
pack_record = struct.Struct("qqdd" if sys.byteorder == "little" else "<qqdd").pack_into
_split_records = struct.Struct(f"<q{POINT_BYTES}s").iter_unpack
unpack_step = struct.Struct("<q").unpack_from


class PlotCounter(msgspec.Struct, array_like=True, gc=False):
    """Counts the values of one plot, which gives each record its index and a missing step."""

    name: str
    kind: str
    number: int
    logged: int = 0
    dropped: int = 0
    implicit: int = 0
    next_step: int = 0

    def tally(self) -> Tally:
        return Tally(self.name, self.kind, self.logged, self.dropped, self.implicit)


class Checkpoint(msgspec.Struct, frozen=True):
    """Where readers start: a place in a segment, and the counters as they stood before it."""

    segment: int = 0
    offset: int = 0
    counters: list[PlotCounter] = []


class RecordCounter:
    """Turns a journal's records into the stretches of its scalars, by counting them.

    A point without a step is given the step before it plus 1. The counts of scalars are kept in
    arrays, so that many can be counted at once; `settled` puts them into their PlotCounters.
    """

    def __init__(self, counters: Iterable[PlotCounter] = ()) -> None:
        self.plots: dict[int, PlotCounter] = {}
        """All that were declared, by number."""
        self._roster, self._scalars = Roster(), list[PlotCounter]()
        # A signal handler may declare a name while others are counted, so the arrays grow later.
        self._declared: deque[PlotCounter] = deque()
        self._places: Ints = np.full(1, -1)  # Each number's place in the roster, or -1.
        self._logged = self._implicit = self._next_step = self._places[:0]
        self.declare(list(counters))

    def declare(self, counters: list[PlotCounter]) -> None:
        self.plots.update((counter.number, counter) for counter in counters)
        self._declared.extend(counters)

    def count(
        self, data: bytes | memoryview
    ) -> tuple[list[DenseStretch | Bundle], list[tuple[PlotCounter, memoryview]]]:
        """Returns the scalars' points, and the records of other plots, which it does not count.

        The record of a failed call has no time, and is skipped, as is one of an unknown number.
        """
        if self._declared:
            self._admit([self._declared.popleft() for _ in range(len(self._declared))])
        news: list[DenseStretch | Bundle] = []
        words = memoryview(data).cast("q")
        if len(data) <= FEW_RECORD_BYTES and len(set(words[:: RECORD_BYTES // 8])) < FEWEST_NAMES:
            groups = _few_by_number(data)
        else:
            numbers, counts, points = _sorted_by_number(data)
            if len(numbers) >= FEWEST_NAMES:
                is_listed = (numbers > 0) & (numbers < len(self._places))
                places = self._places[np.where(is_listed, numbers, 0)]
                if (is_scalar := places >= 0).all():
                    return [self._count_many(places, counts, points)], []
                if is_scalar.any():
                    own = points[is_scalar.repeat(counts)]
                    news.append(self._count_many(places[is_scalar], counts[is_scalar], own))
                numbers, points = numbers[~is_scalar], points[~is_scalar.repeat(counts)]
                counts = counts[~is_scalar]
            view, at = points.view(np.uint8).data, 0
            groups = [
                (number, view[at : (at := at + count * POINT_BYTES)])
                for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)
            ]
        others = []
        for number, own_points in groups:
            if (counter := self.plots.get(number)) and counter.kind == Scalar.kind:
                news.append(self._count_one(counter, own_points))
            elif counter:
                others.append((counter, own_points))
        return news, others

    def tally(self, counter: PlotCounter) -> Tally:
        if counter.number < len(self._places) and (place := self._places.item(counter.number)) >= 0:
            counter.logged, counter.implicit = self._logged.item(place), self._implicit.item(place)
        return counter.tally()

    def settled(self) -> list[PlotCounter]:
        """Returns all counters, with their counts up to date."""
        columns = (column.tolist() for column in (self._logged, self._implicit, self._next_step))
        for counter, logged, implicit, next_step in zip(self._scalars, *columns, strict=False):
            counter.logged, counter.implicit, counter.next_step = logged, implicit, next_step
        return list(self.plots.values())

    def last_step(self) -> int | None:
        """Returns the step that the job has reached: the highest of its scalars' last steps.

        Scalars that were never given a step count only if there are no others.
        """
        for counts in (self._implicit < self._logged, self._logged > 0):
            if counts.any():
                return int(self._next_step[counts].max()) - 1
        return None

    def _admit(self, counters: list[PlotCounter]) -> None:
        scalars = [counter for counter in counters if counter.kind == Scalar.kind]
        first, size = len(self._roster), max(counter.number for counter in counters) + 1
        self._roster.extend([scalar.name for scalar in scalars])
        self._scalars += scalars
        if size > len(self._places):
            self._places = padded(self._places, size, -1)
        if (end := len(self._roster)) > len(self._logged):
            self._logged, self._implicit, self._next_step = (
                padded(column, end, 0) for column in (self._logged, self._implicit, self._next_step)
            )
        self._places[[scalar.number for scalar in scalars]] = np.arange(first, end)
        self._logged[first:end] = [scalar.logged for scalar in scalars]
        self._implicit[first:end] = [scalar.implicit for scalar in scalars]
        self._next_step[first:end] = [scalar.next_step for scalar in scalars]

    def _count_one(self, counter: PlotCounter, data: memoryview) -> DenseStretch:
        place, count = self._places.item(counter.number), len(data) // POINT_BYTES
        start = self._logged.item(place)
        # The last byte of a point has the sign of its time, and ASCII has no top bit.
        if len(data) > _FEW_BYTES:
            lacks_steps = np.frombuffer(data, POINT)["time"].min() < 0
        else:
            lacks_steps = not bytes(data)[POINT_BYTES - 1 :: POINT_BYTES].isascii()
        if lacks_steps:
            self._number_steps(np.array([place]), np.array([count]), np.frombuffer(data, POINT))
        self._logged[place] = start + count
        self._next_step[place] = min(unpack_step(data, -POINT_BYTES)[0] + 1, LAST_STEP)
        return DenseStretch(self.tally(counter), start, data)

    def _count_many(self, places: Ints, counts: Ints, points: Points) -> Bundle:
        starts = self._logged[places]
        if points["time"].min() < 0:
            self._number_steps(places, counts, points)
        self._logged[places] = starts + counts
        last_steps = points["step"][counts.cumsum() - 1]
        self._next_step[places] = last_steps + (last_steps < LAST_STEP)
        return Bundle(self._roster, places, starts, counts, self._implicit[places], points)

    def _number_steps(self, places: Ints, counts: Ints, points: Points) -> None:
        """Fills in the missing steps. `points` has the `counts` of each scalar in turn."""
        steps, times = points["step"], points["time"]
        has_step, firsts, rows = times > 0, firsts_of(counts), np.arange(len(points))
        np.abs(times, out=times)
        if not has_step.any():
            steps[:] = (self._next_step[places] - firsts).repeat(counts) + rows
            leading = counts
        else:
            # Each step is counted from the last given one, or else from its scalar's first point.
            steps[firsts] = np.where(has_step[firsts], steps[firsts], self._next_step[places])
            anchors = np.where(has_step, rows, 0)
            anchors[firsts] = firsts
            np.maximum.accumulate(anchors, out=anchors)
            steps[:] = steps[anchors] + (rows - anchors)
            leading = np.add.reduceat(~has_step[anchors], firsts, dtype=np.int64)
        self._implicit[places] += leading * (self._implicit[places] == self._logged[places])


def _few_by_number(data: bytes | memoryview) -> list[tuple[int, memoryview]]:
    groups: dict[int, bytearray] = {}
    for number, point in _split_records(data):
        if not point.endswith(_NO_TIME):
            groups.setdefault(number, bytearray()).extend(point)
    return [(number, memoryview(groups[number])) for number in sorted(groups)]


def _sorted_by_number(data: bytes | memoryview) -> tuple[Ints, Ints, Points]:
    """Returns the distinct numbers, how many points each has, and a copy of those in turn."""
    records = np.frombuffer(data, RECORD)
    if np.count_nonzero(records["time"]) < len(records):
        records = records[records["time"] != 0]
    numbers = records["number"]
    if np.count_nonzero(numbers[1:] < numbers[:-1]):
        # numpy sorts 16 bits in linear time.
        keys = numbers.astype(np.uint16) if numbers.max() < 2**16 else numbers
        order = keys.argsort(kind="stable")
        numbers, points = numbers[order], records["point"][order]
    else:
        points = records["point"].copy()
    is_first = np.ones(len(numbers) + 1, bool)
    np.not_equal(numbers[1:], numbers[:-1], out=is_first[1:-1])
    bounds = is_first.nonzero()[0]
    return numbers[bounds[:-1]], bounds[1:] - bounds[:-1], points.view(POINT)

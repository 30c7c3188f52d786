"""A journal's records, and how they are counted into series."""

import struct
import sys
from collections.abc import Iterable

import msgspec
import numpy as np

from plotcast.plots import Scalar
from plotcast.plots.series import POINT, POINT_BYTES, Points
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


class PlotCounter(msgspec.Struct, array_like=True):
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

    def count(self, points: memoryview) -> None:
        """Counts the points. One without a step is given, in place, the step before it plus 1."""
        # The last byte of a point has the sign of its time, and ASCII has no top bit.
        if len(points) > _FEW_BYTES:
            lacks_steps = np.frombuffer(points, POINT)["time"].min() < 0
        else:
            lacks_steps = not bytes(points)[POINT_BYTES - 1 :: POINT_BYTES].isascii()
        if lacks_steps:
            self._number_steps(np.frombuffer(points, POINT))
        self.logged += len(points) // POINT_BYTES
        self.next_step = min(unpack_step(points, -POINT_BYTES)[0] + 1, LAST_STEP)

    def _number_steps(self, rows: Points) -> None:
        steps, times = rows["step"], rows["time"]
        explicit = times > 0
        np.abs(times, out=times)
        positions = np.arange(len(rows))
        leading = int(explicit.argmax()) if explicit.any() else len(rows)
        steps[:leading] = positions[:leading] + self.next_step
        if leading < len(rows):
            anchors = np.maximum.accumulate(np.where(explicit, positions, 0))[leading:]
            steps[leading:] = steps[anchors] + (positions[leading:] - anchors)
        if self.implicit == self.logged:
            self.implicit += leading


class Checkpoint(msgspec.Struct, frozen=True):
    """Where readers start: a place in a segment, and the counters as they stood before it."""

    segment: int = 0
    offset: int = 0
    counters: list[PlotCounter] = []


def last_step(counters: Iterable[PlotCounter]) -> int | None:
    """Returns the step that the job has reached: the highest of its scalars' last steps.

    Scalars that were never given a step count only if there are no others.
    """
    scalars = (counter for counter in counters if counter.kind == Scalar.kind and counter.logged)
    stepped = [(scalar.implicit < scalar.logged, scalar.next_step - 1) for scalar in scalars]
    return max(stepped)[1] if stepped else None


def by_number(data: bytes | memoryview) -> list[tuple[int, memoryview]]:
    """Groups records into the points of each name. A failed call's has no time, and is skipped."""
    if len(data) <= FEW_RECORD_BYTES:
        groups: dict[int, bytearray] = {}
        for number, point in _split_records(data):
            if not point.endswith(_NO_TIME):
                groups.setdefault(number, bytearray()).extend(point)
        return [(number, memoryview(groups[number])) for number in sorted(groups)]
    records = np.frombuffer(data, RECORD)
    if np.count_nonzero(records["time"]) < len(records):
        records = records[records["time"] != 0]
    if not len(records):
        return []
    numbers = records["number"]
    if not np.count_nonzero(numbers != numbers[0]):
        return [(int(numbers[0]), records["point"].copy().view(np.uint8).data)]
    # numpy sorts 16 bits in linear time.
    order = (numbers.astype(np.uint16) if numbers.max() < 2**16 else numbers).argsort(kind="stable")
    numbers, points = numbers[order], records["point"][order].view(np.uint8).data
    starts = [0, *((numbers[1:] != numbers[:-1]).nonzero()[0] + 1).tolist()]
    return [
        (number, points[start * POINT_BYTES : end * POINT_BYTES])
        for number, start, end in zip(
            numbers[starts].tolist(), starts, [*starts[1:], len(numbers)], strict=True
        )
    ]

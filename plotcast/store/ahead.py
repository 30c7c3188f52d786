"""Points that came before earlier ones did, as multicast sends them to a late viewer.

They are shown at once. But they are no part of what their track passes on, since recorders and
relays need each point once and in the order of the indices.
"""

import bisect
from collections.abc import Iterator
from operator import attrgetter

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.plots.series import POINT, POINT_BYTES, Points

_SEGMENT_OVERHEAD = 256
# Rows that fill a gap are shown by copying the whole line. On a longer one than this, they wait
# until they are that share of it, so that catching up does not cost the square of its length.
_ALWAYS_COPIED_ROWS = 1 << 16
_HIDDEN_SHARE = 1 / 4
_END = attrgetter("end")


class Segment(msgspec.Struct):
    """The rows of the indices from `start` up to `end`, and their indices if it is thinned."""

    start: int
    end: int
    data: bytearray | memoryview
    indices: NDArray[np.int64] | None

    @property
    def nbytes(self) -> int:
        thinned = 0 if self.indices is None else self.indices.nbytes
        return _SEGMENT_OVERHEAD + len(self.data) + thinned

    def rows_below(self, index: int) -> int:
        if self.indices is None:
            return max(0, min(index, self.end) - self.start)
        return int(self.indices.searchsorted(index))

    def part(self, start: int, end: int) -> "Segment":
        """Returns a copy of the rows between those indices."""
        first, last = self.rows_below(start), self.rows_below(end)
        indices = None if self.indices is None else self.indices[first:last].copy()
        return Segment(
            start, end, bytearray(self.data[first * POINT_BYTES : last * POINT_BYTES]), indices
        )


class RowsAhead:
    """The segments that one track has beyond its first gap."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        """They are in order, and do not overlap."""
        self.nbytes = 0
        self._rows = 0
        self._shown: Points | None = None  # the track's rows and then these, with room to grow
        self._shown_rows = 0
        self._lineage = object()
        self._hidden_before = 0

    def add(self, segment: Segment) -> None:
        """Keeps the rows of a segment that are not here yet."""
        for start, end in list(self.gaps(segment.start, segment.end)):
            self._insert(segment.part(start, end))

    def gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yields the ranges between those indices that no segment covers."""
        segments = self.segments
        for position in range(bisect.bisect_right(segments, start, key=_END), len(segments)):
            if segments[position].start >= end:
                break
            if segments[position].start > start:
                yield start, segments[position].start
            start = segments[position].end
        if start < end:
            yield start, end

    def drop_below(self, index: int) -> None:
        count = bisect.bisect_right(self.segments, index, key=_END)
        for segment in self.segments[:count]:
            self._count(segment, -1)
        del self.segments[:count]
        if self.segments and (first := self.segments[0]).start < index:
            self.segments[0] = first.part(index, first.end)
            self._count(first, -1)
            self._count(self.segments[0], 1)

    def rows_below(self, index: int) -> int:
        return sum(segment.rows_below(index) for segment in self.segments)

    def after(self, earlier: Points, *, exact: bool) -> tuple[Points, object]:
        """Returns the track's `earlier` points followed by these rows, and the line's lineage.

        Unless `exact` is set, a long line may leave out rows that came into a gap.
        """
        hidden = self._hidden(len(earlier))
        may_wait = self._shown_rows > _ALWAYS_COPIED_ROWS and not exact
        if self._shown is None or hidden > (self._shown_rows * _HIDDEN_SHARE if may_wait else 0):
            parts = [earlier.view(np.uint8), *(np.frombuffer(s.data, "u1") for s in self.segments)]
            self._shown = np.concatenate(parts).view(POINT)
            self._shown_rows, self._lineage = len(self._shown), object()
        points = self._shown[: self._shown_rows]
        points.flags.writeable = False
        return points, self._lineage

    def show_all_if_idle(self, earlier_rows: int) -> bool:
        """Has the next line show the rows that were left out, if no more came since the last call.

        Returns True if it does.
        """
        before, self._hidden_before = self._hidden_before, self._hidden(earlier_rows)
        if self._shown is None or not 0 < before == self._hidden_before:
            return False
        self.forget_shown()
        return True

    def forget_shown(self) -> None:
        self._shown = None

    def _hidden(self, earlier_rows: int) -> int:
        return abs(earlier_rows + self._rows - self._shown_rows)

    def _insert(self, new: Segment) -> None:
        position = bisect.bisect_right(self.segments, new.start, key=_END)
        if position == len(self.segments):
            self._show(new)
        self._count(new, 1)
        last = self.segments[position - 1] if position else None
        if last and last.end == new.start and last.indices is None and new.indices is None:
            assert isinstance(last.data, bytearray)
            last.data += new.data
            last.end = new.end
            self.nbytes -= _SEGMENT_OVERHEAD
        else:
            self.segments.insert(position, new)

    def _show(self, newest: Segment) -> None:
        """Appends rows to the line that is shown, which keeps its lineage."""
        if self._shown is None:
            return
        used, rows = self._shown_rows, np.frombuffer(newest.data, POINT)
        self._shown_rows += len(rows)
        if self._shown_rows > len(self._shown):
            held, self._shown = self._shown[:used], np.empty(2 * self._shown_rows, POINT)
            self._shown[:used] = held
        self._shown[used : self._shown_rows] = rows

    def _count(self, segment: Segment, sign: int) -> None:
        self._rows += sign * (len(segment.data) // POINT_BYTES)
        self.nbytes += sign * segment.nbytes

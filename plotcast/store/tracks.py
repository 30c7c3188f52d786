"""A track holds what one process logged under one name, each value under its index."""

import bisect
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast.plots import OBJECT_KINDS, Custom, Plot
from plotcast.plots.series import POINT, POINT_BYTES, Points
from plotcast.store.ahead import RowsAhead, Segment
from plotcast.store.tally import Tally

Indices = NDArray[np.int64]
Buffer = bytearray | memoryview

_NO_POINTS: Points = np.empty(0, POINT)
_NO_POINTS.flags.writeable = False
_NO_BYTES = memoryview(bytearray())
_NO_INDICES: Indices = np.empty(0, np.int64)
_ROWS_PER_BUCKET = 32
_SLICE_ROWS = 1 << 18  # Thinning takes this many at a time, which bounds its temporary arrays.
_LARGE_COPY = 1 << 16  # From this many bytes numpy copies, since it does so without the GIL.
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]


class Slot(msgspec.Struct, frozen=True):
    """Names one use of one segment of shared memory."""

    number: _Number
    generation: _Number


class Record(msgspec.Struct, frozen=True):
    """A plot object with its index."""

    index: int
    plot: Plot
    slot: Slot | None = None
    """Where the plot's array lies in shared memory. Holding the record keeps the slot."""


class FrameOnDisk(Plot, frozen=True, kw_only=True):
    """A frame that is in a recording, and is read when it is needed."""

    index: int
    size: int
    fetch: Callable[[], Plot]

    def load(self) -> Plot:
        """Reads the frame, and gives it this step, which a resume may have moved.

        Raises RecordingError.
        """
        return msgspec.structs.replace(self.fetch(), step=self.step)


class Snapshot(msgspec.Struct, frozen=True, eq=False, gc=False):
    """A track at one moment. It never changes, so another thread may read it."""

    kind: str
    missing: int
    """For a series, values that are not held; for frames, those that were skipped."""
    implicit: int
    """How many of the first held values have steps that were counted from 0."""
    points: Points = _NO_POINTS
    plots: tuple[Plot, ...] = ()
    lineage: object = None
    """Of two snapshots with the same lineage, the points of one begin with those of the other."""
    on_disk: tuple[FrameOnDisk, ...] = ()
    """All frames that are on disk, the held ones included."""
    on_disk_implicit: int = 0
    superseded: int = 0
    """How many values a later process of the worker has replaced."""
    superseded_points: Points = _NO_POINTS

    @property
    def count(self) -> int:
        """How many values are held or on disk."""
        return len(self.points) + (len(self.on_disk) or len(self.plots))

    @property
    def newest(self) -> tuple[int, float] | None:
        """The step and time of the last value that is held."""
        if self.plots:
            return self.plots[-1].step, self.plots[-1].time
        return self.points[-1].item()[::2] if len(self.points) else None

    @property
    def is_frame(self) -> bool:
        return self.kind in OBJECT_KINDS and OBJECT_KINDS[self.kind].is_frame


class Track(ABC):
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.end = 0
        """Every index below this is either held or gone for good."""
        self.nbytes = 0

    @abstractmethod
    def shrink(self) -> None:
        """Gives up a good part of the oldest values, if any can go."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...


class ScalarTrack(Track):
    """The points of a scalar, as the rows of one array.

    Rows are only ever appended, or moved to a new array, so views of them stay valid.
    They come and go as bytes: on a few rows, each call into numpy costs more than the copy.
    """

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._size = 0
        self._lineage = object()
        # The indices of the first rows, if some are missing. The rest are consecutive up to `end`.
        self._sparse = _NO_INDICES
        self.ahead: RowsAhead | None = None
        """The rows that came after a gap beyond `end`. Snapshots have them, but `nbytes` not."""
        self._rows = self._readable = _NO_POINTS
        self._bytes = _NO_BYTES

    def adopt(self, points: Points, indices: Indices | None) -> None:
        """Takes an array as the rows of an empty track. `indices` are theirs, if it is thinned."""
        self._use(points)
        self._size = self.end = len(points)
        if indices is not None:
            self._sparse, self.end = indices, int(indices[-1]) + 1
        self.nbytes = points.nbytes + self._sparse.nbytes

    def extend(self, data: Buffer, start: int, end: int, indices: Indices | None) -> None:
        """Adds the rows from index `start` up to `end`, less the first ones if those are here."""
        if indices is not None or start > self.end:
            indices = np.arange(start, end) if indices is None else indices
            known = int(indices.searchsorted(self.end))
            self._sparse = np.concatenate([self._indices(self._size), indices[known:]])
        else:
            known = self.end - start
        self._append(data[known * POINT_BYTES :] if known else data)
        self.end = end
        if self.ahead is not None:
            self.ahead.drop_below(end)
            self.ahead = self.ahead if self.ahead.segments else None

    def hold_ahead(self, segment: Segment) -> None:
        """Shows rows that reach past `end` while earlier ones are missing.

        Once the gap is closed, the caller adds them again through the Store.
        """
        self.ahead = self.ahead or RowsAhead()
        is_partly_here = segment.start < self.end
        self.ahead.add(segment.part(self.end, segment.end) if is_partly_here else segment)

    def show_all_if_idle(self) -> bool:
        """Returns True if the next snapshot will have rows ahead that the last one left out."""
        return self.ahead is not None and self.ahead.show_all_if_idle(self._size)

    def reserve(self, rows: int) -> None:
        if rows > len(self._rows):
            held = self._bytes[: self._size * POINT_BYTES]
            self._allocate(rows)
            self._append(held)

    def read(self, start: int, most: int) -> tuple[memoryview, int, Indices | None]:
        """Returns the rows from index `start` on, the next index, and their indices if thinned."""
        dense_start = self._dense_start
        if start >= dense_start:
            end, indices = min(self.end, start + most), None
            first = self._size - (self.end - start)
            last = first + end - start
        else:
            first = int(self._sparse.searchsorted(start))
            last = min(first + most, len(self._sparse))
            end = int(self._sparse[last]) if last < len(self._sparse) else dense_start
            indices = self._sparse[first:last]
        return self._bytes[first * POINT_BYTES : last * POINT_BYTES], end, indices

    def read_between(self, start: int, end: int, most: int, *, from_end: bool) -> Segment:
        """Returns a view of the first or last `most` rows between those indices."""
        first, last = self._rows_below(start), self._rows_below(end)
        if last - first > most and from_end:
            start = self._index_of(first := last - most)
        elif last - first > most:
            end = self._index_of(last := first + most)
        indices = None
        if last - first < end - start:
            dense = np.arange(max(start, self._dense_start), end)
            indices = np.concatenate([self._sparse[first:last], dense])
        return Segment(start, end, self._bytes[first * POINT_BYTES : last * POINT_BYTES], indices)

    def shrink(self) -> None:
        self.shrink_together([self])

    @staticmethod
    def shrink_together(tracks: "Sequence[ScalarTrack]") -> None:
        """Thins the older rows of each track. Short ones are cheaper together than one by one."""
        cuts = [(track, cut) for track in tracks if (cut := track._cut()) >= 2]
        if not cuts:
            return
        indices = [track._indices(max(cut, len(track._sparse))) for track, cut in cuts]
        kept = _survivors_of_each(
            [track._rows["value"][:cut] for track, cut in cuts],
            [own[:cut] for own, (_, cut) in zip(indices, cuts, strict=True)],
            [max(1, track._size // _ROWS_PER_BUCKET) for track, _ in cuts],
        )
        for (track, cut), own, keep in zip(cuts, indices, kept, strict=True):
            track._thin(cut, own, keep)

    def _cut(self) -> int:
        """Returns the row before which to thin: all thinned rows, and half of the others."""
        thinned = len(self._sparse)
        return min(thinned + (self._size - thinned) // 2, self._size - 1)

    def _thin(self, cut: int, indices: Indices, keep: NDArray[np.intp]) -> None:
        self._sparse = np.concatenate([indices[keep], indices[cut:]])
        old, recent = (
            self._rows.take(keep),
            self._bytes[cut * POINT_BYTES : self._size * POINT_BYTES],
        )
        self._lineage = object()
        if self.ahead is not None:
            self.ahead.forget_shown()
        # Spare room is kept small, since in a short array it lies on pages that are in use.
        self._allocate((len(old) + self._size - cut) * 9 // 8)
        self._append(old.view(np.uint8).data)
        self._append(recent)

    def snapshot(self) -> Snapshot:
        tally, points, lineage = self.tally, self._readable[: self._size], self._lineage
        implicit = self._rows_below(tally.implicit) if tally.implicit else 0
        if self.ahead is not None:
            is_mixed = 0 < tally.implicit < tally.logged
            points, lineage = self.ahead.after(points, exact=is_mixed)
            if tally.implicit:
                counted = implicit + self.ahead.rows_below(tally.implicit)
                implicit = counted if is_mixed else len(points)
        missing = tally.logged + tally.dropped - len(points)
        return Snapshot(tally.kind, missing, implicit, points, (), lineage)

    def _rows_below(self, index: int) -> int:
        thinned = int(self._sparse.searchsorted(index)) if len(self._sparse) else 0
        return thinned + max(0, min(index, self.end) - self._dense_start)

    def _index_of(self, row: int) -> int:
        return int(self._sparse[row]) if row < len(self._sparse) else self.end - (self._size - row)

    @property
    def _dense_start(self) -> int:
        return self.end - (self._size - len(self._sparse))

    def _indices(self, rows: int) -> Indices:
        dense = np.arange(self._dense_start, self._dense_start + rows - len(self._sparse))
        return np.concatenate([self._sparse, dense])

    def _allocate(self, rows: int) -> None:
        """Starts over, empty. In a long array, spare room costs no memory until it is written."""
        self._use(np.empty(rows, POINT))

    def _use(self, rows: Points) -> None:
        self._rows = rows
        self._bytes = self._rows.view(np.uint8).data
        self._readable = self._rows.view()
        self._readable.flags.writeable = False
        self._size = 0

    def _append(self, data: Buffer) -> None:
        used = self._size * POINT_BYTES
        needed = used + len(data)
        if needed > len(self._bytes):
            held = self._bytes[:used]
            # A track that was thinned will be again, before it has doubled.
            room = used * 5 // 4 if len(self._sparse) else used * 2
            self._allocate(max(16, max(needed, room) // POINT_BYTES))
            self._append(held)
        if len(data) < _LARGE_COPY:
            self._bytes[used:needed] = data
        else:
            self._rows.view(np.uint8)[used:needed] = np.frombuffer(data, np.uint8)
        self._size = needed // POINT_BYTES
        self.nbytes = needed + self._sparse.nbytes


class ObjectTrack(Track):
    """Frames, or a series of objects such as histograms."""

    def __init__(self, tally: Tally, is_frame: bool) -> None:
        super().__init__(tally)
        self.is_frame = is_frame
        self.records: list[Record] = []
        self.on_disk: list[FrameOnDisk] = []
        self._received = 0

    def append(self, record: Record) -> bool:
        """Adds a record, and returns False if the track had it already."""
        if record.index >= self.end:
            self.records.append(record)
            self.end = record.index + 1
            self.nbytes += record.plot.nbytes
            self._received += 1
        elif self.records and _gains_trust(self.records[-1], record):
            self.records[-1] = record
        else:
            return False
        return True

    def predecessor_end(self, index: int) -> int:
        """Returns the index after the held record that comes before `index`, or 0."""
        position = self._position(index)
        return self.records[position - 1].index + 1 if position else 0

    def next_record(self, start: int) -> Record | None:
        """Returns the record that a viewer with all indices below `start` should get next."""
        if not self.records or self.records[-1].index < start:
            return None
        return self.records[-1 if self.is_frame else self._position(start)]

    def keep_newest(self, count: int) -> None:
        if (excess := len(self.records) - count) > 0:
            self.nbytes -= sum(record.plot.nbytes for record in self.records[:excess])
            del self.records[:excess]

    def shrink(self) -> None:
        self.keep_newest(max(1, len(self.records) * 3 // 4))

    def snapshot(self) -> Snapshot:
        tally = self.tally
        present = max(self._received, len(self.on_disk)) if self.is_frame else len(self.records)
        return Snapshot(
            tally.kind,
            missing=tally.logged + tally.dropped - present,
            implicit=self._position(tally.implicit),
            plots=tuple(record.plot for record in self.records),
            on_disk=tuple(self.on_disk),
            on_disk_implicit=bisect.bisect_left(
                self.on_disk, tally.implicit, key=lambda frame: frame.index
            ),
        )

    def _position(self, index: int) -> int:
        return bisect.bisect_left(self.records, index, key=lambda record: record.index)


def shrink(tracks: Sequence[Track]) -> None:
    ScalarTrack.shrink_together([track for track in tracks if isinstance(track, ScalarTrack)])
    for track in tracks:
        if not isinstance(track, ScalarTrack):
            track.shrink()


def _gains_trust(held: Record, new: Record) -> bool:
    """Tells whether a custom plot that a relay delivered first has now come from its own job."""
    was, now = (isinstance(plot, Custom) and plot.trusted for plot in (held.plot, new.plot))
    return now and not was and (held.index, held.plot.nbytes) == (new.index, new.plot.nbytes)


def survivors(
    values: NDArray[np.float64], indices: NDArray[np.int64], buckets: int
) -> NDArray[np.intp]:
    """Returns the rows to keep, so that a thinned line looks the same from afar.

    They are the first row, and each bucket's extremes and first NaN, +inf and -inf. Buckets span a
    power of two of the original indices. Thinning again therefore merges whole buckets,
    and old history stays as dense as the newer.
    """
    shift = _bucket_shift(indices, buckets)
    kept = [np.zeros(1, np.intp)]
    for start in range(0, len(values), _SLICE_ROWS):
        part = slice(start, start + _SLICE_ROWS)
        kept.extend(start + rows for rows in _landmarks(values[part], indices[part] >> shift))
    return np.unique(np.concatenate(kept))


def _survivors_of_each(
    values: list[NDArray[np.float64]], indices: list[Indices], buckets: list[int]
) -> list[NDArray[np.intp]]:
    """Returns the `survivors` of several series, from one pass over all of them."""
    if len(values) == 1:
        return [survivors(values[0], indices[0], buckets[0])]
    lengths = list(map(len, values))
    bounds = [0, *itertools.accumulate(lengths)]
    shifts = np.repeat(list(map(_bucket_shift, indices, buckets)), lengths)
    # Each series' buckets are numbered on from those of the one before.
    bucket = (np.concatenate(indices) >> shifts) + np.repeat(np.cumsum(buckets) - buckets, lengths)
    is_kept = np.zeros(bounds[-1], bool)
    is_kept[bounds[:-1]] = True
    for rows in _landmarks(np.concatenate(values), bucket):
        is_kept[rows] = True
    return [is_kept[first:end].nonzero()[0] for first, end in itertools.pairwise(bounds)]


def _bucket_shift(indices: Indices, buckets: int) -> int:
    return (indices.item(-1) // buckets).bit_length()


def _landmarks(values: NDArray[np.float64], bucket: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    starts = _bucket_starts(bucket)
    lengths = np.diff(starts, append=len(values))
    is_finite = np.isfinite(values)
    finite = values if is_finite.all() else np.where(is_finite, values, np.nan)
    with np.errstate(invalid="ignore"):
        marks = [
            finite == np.repeat(np.fmin.reduceat(finite, starts), lengths),
            finite == np.repeat(np.fmax.reduceat(finite, starts), lengths),
        ]
        if finite is not values:
            marks += [np.isnan(values), values == np.inf, values == -np.inf]
    return [rows[_bucket_starts(bucket[rows])] for rows in map(np.flatnonzero, marks)]


def _bucket_starts(bucket: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(bucket, prepend=-1))

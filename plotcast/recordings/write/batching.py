"""Sorts one publisher's values into chunks, and keeps the points that have yet to be sealed."""

import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from plotcast.limits import KIB
from plotcast.plots import Plot, Video
from plotcast.plots.series import POINT, POINT_BYTES
from plotcast.protocol import encoding
from plotcast.protocol.messages import Piece, Stretch
from plotcast.recordings import bundling, chunks
from plotcast.recordings.chunks import Bundled, Data, Part
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.store.bundles import LONG_STRETCH, Bundle, merged
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record

CHUNK_BYTES = chunks.LARGEST_BLOCK
_BLOCK_ROWS = CHUNK_BYTES // POINT_BYTES
# A plot with less than this to write shares a chunk with others.
_SHARED_BYTES = 64 * KIB
# Sealed series are read one at a time, so only the shortest share a chunk, and only a small one.
_SEALED_SHARED_BYTES, _SHORTEST_BLOCK = 4 * KIB, 8
# Reading one series of a sealed bundle decodes all of them, and a page does that for each run of a
# sweep. So sealing makes small bundles, unless there would be too many to write quickly.
_SMALL_BUNDLE_BYTES, _LARGE_BUNDLE_BYTES, _FEW_BUNDLES = 24 * KIB, 256 * KIB, 64
_NO_DATA = memoryview(b"")


class Batch:
    """The content of one chunk. A block holds one series, in columns."""

    def __init__(self, *, is_block: bool = False) -> None:
        self.parts: list[Part] = []
        self.buffers: list[memoryview] = []
        """The bytes of each part."""
        self.sources: list[Waiting] = []
        """The entries that went into it, so that the caller can tell what has been written."""
        self.bundle: Bundle | None = None
        """A bundle has a chunk to itself, with no other parts."""
        self.nbytes = 0
        self._is_block = is_block
        # This is the size of one frame of a video, which always has a chunk to itself.
        self._frame_distance = 0

    def add(self, run: list[Waiting]) -> "Batch":
        """Adds one plot object, or rows that follow each other, as one part."""
        tally, first, last = run[-1].tally, run[0].content, run[-1].content
        if isinstance(first, Rows) and isinstance(last, Rows):
            views = [entry.content.data for entry in run if isinstance(entry.content, Rows)]
            data = views[0] if len(views) == 1 else memoryview(b"".join(views))
            steps = np.frombuffer(data, POINT)["step"]
            bounds = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
            if first.indices is not None:
                data = memoryview(b"".join((data, first.indices.view(np.uint8).data)))
            self.add_part(Part(tally, Stretch(first.start, last.end, len(steps)), *bounds), data)
        elif isinstance(first, Bundle):
            self.bundle, self.buffers = first, [first.data]
        elif isinstance(first, Record):
            plot = first.plot
            description, payload = encoding.encode(plot)
            piece = Piece(
                first.index, plot.step, plot.time, len(payload), 0, len(payload), description
            )
            self.add_part(Part(tally, piece, plot.step, plot.step), payload, plot)
        self.sources += run
        return self

    def add_part(self, part: Part, data: memoryview, plot: Plot | None = None) -> "Batch":
        """Adds an encoded part. Pass a video's `plot` too, so that it is compressed as a video."""
        if isinstance(plot, Video) and plot.array.nbytes == len(data):
            after_time = plot.array.shape[plot.layout.index("T") + 1 :]
            self._frame_distance = math.prod(after_time) * plot.array.itemsize
        self.parts.append(part)
        self.buffers.append(data)
        self.nbytes += len(data) + 64
        return self

    def described(self) -> Data | Bundled:
        return bundling.describe(self.bundle) if self.bundle else Data(self.parts)

    def body(self) -> chunks.Body:
        if self._frame_distance and len(self.buffers) == 1:
            return chunks.to_frames(self.buffers[0], self._frame_distance)
        return chunks.to_block(self.buffers[0]) if self._is_block else chunks.to_body(self.buffers)


def batches(waiting: Iterable[Waiting], *, as_blocks: bool = False) -> Iterator[Batch]:
    """Yields the chunks for these values, with each plot's values in order.

    With `as_blocks`, every series that is long enough gets a block of its own, as sealing needs.
    Bundles go first, so pass them through `regrouped`.
    """
    by_name: dict[str, list[Waiting]] = {}
    for entry in waiting:
        if isinstance(entry.content, Bundle):
            yield Batch(is_block=entry.values >= _SHORTEST_BLOCK).add([entry])
        else:
            by_name.setdefault(entry.tally.name, []).append(entry)
    batch, room = Batch(), _SEALED_SHARED_BYTES if as_blocks else _SHARED_BYTES
    for values in by_name.values():
        for run in _runs(values):
            is_block = as_blocks and _is_long_and_dense(run)
            if batch.parts and (is_block or batch.nbytes + _size(run) > room):
                yield batch
                batch = Batch()
            if is_block:
                yield Batch(is_block=True).add(run)
            else:
                batch.add(run)
    if batch.parts:
        yield batch


def regrouped(points: list[Waiting], most_bytes: int = CHUNK_BYTES) -> list[Waiting]:
    """Returns the same points with no scalar in two bundles, or both in and outside one.

    Chunks for these can be written in any order. Each bundle has at most `most_bytes` of points.
    """
    rows = [entry for entry in points if isinstance(entry.content, Rows)]
    if not (bundles := [entry.content for entry in points if isinstance(entry.content, Bundle)]):
        return points
    whole, publisher = merged(bundles), points[0].publisher
    is_apart = np.bincount(whole.numbers, minlength=len(whole.roster)) > 1
    is_apart[[whole.roster.numbers[entry.tally.name] for entry in rows]] = True
    stays = ~is_apart[whole.numbers] & (whole.counts < LONG_STRETCH)
    for tally, start, data in () if stays.all() else whole.select(~stays).stretches():
        for at in range(0, len(data), _BLOCK_ROWS * POINT_BYTES):
            first, own = start + at // POINT_BYTES, data[at : at + _BLOCK_ROWS * POINT_BYTES]
            stretch = Rows(own, first, first + len(own) // POINT_BYTES, None)
            rows.append(Waiting(publisher, tally, stretch))
    rows.sort(key=lambda entry: entry.first_index)
    parts = whole.select(stays).split(bundling.MOST_NAMES, most_bytes // POINT_BYTES)
    return [*(Waiting.of(publisher, part) for part in parts if part), *rows]


def _continues(first: object, last: object, new: object) -> bool:
    """Tells whether `new` follows the rows from `first` to `last`, and fits into their chunk."""
    if not (isinstance(first, Rows) and isinstance(last, Rows) and isinstance(new, Rows)):
        return False
    is_dense = last.indices is None and new.indices is None and last.end == new.start
    return is_dense and (new.end - first.start) * POINT_BYTES <= CHUNK_BYTES


def _runs(values: list[Waiting]) -> Iterator[list[Waiting]]:
    """Splits one plot's values into the stretches that can each be one part of a chunk."""
    run: list[Waiting] = []
    for entry in values:
        if run and not _continues(run[0].content, run[-1].content, entry.content):
            yield run
            run = []
        run.append(entry)
    yield run


def _size(run: list[Waiting]) -> int:
    return sum(entry.nbytes for entry in run)


def _is_long_and_dense(run: list[Waiting]) -> bool:
    first = run[0].content
    is_dense = isinstance(first, Rows) and first.indices is None
    rows = sum(entry.values for entry in run)
    return is_dense and _SHORTEST_BLOCK <= rows <= _BLOCK_ROWS


class _LooseRows(msgspec.Struct, gc=False):
    """Points of one series that follow each other, and that will be sealed as one block."""

    tally: Tally
    bounds: Rows
    """Their indices. Its own `data` is empty."""
    data: bytearray


class LoosePoints:
    """A copy of the points in a file's loose chunks, so that sealing need not read them back."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._runs: dict[str, list[_LooseRows]] = {}
        self._bundles: dict[Bundle, None] = {}

    def __bool__(self) -> bool:
        return bool(self._runs or self._bundles)

    def __iter__(self) -> Iterator[Waiting]:
        """Yields all points, regrouped for sealing."""
        if self._bundles:
            size = min(_LARGE_BUNDLE_BYTES, max(_SMALL_BUNDLE_BYTES, self.nbytes // _FEW_BUNDLES))
            points = regrouped(list(self._held()), size)
            self.nbytes, self._runs, self._bundles = 0, {}, {}
            self.add(points)
        return self._held()

    def _held(self) -> Iterator[Waiting]:
        yield from [Waiting.of("", bundle) for bundle in self._bundles]
        # These are copies, since a bytearray cannot grow while there is a view of it.
        for run in [run for runs in self._runs.values() for run in runs]:
            yield Waiting("", run.tally, run.bounds._replace(data=memoryview(bytes(run.data))))

    def add(self, written: Iterable[Waiting]) -> None:
        for _, tally, rows in written:
            if isinstance(rows, Bundle):
                self._bundles[rows] = None
                self.nbytes += rows.nbytes
                continue
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name) or self._runs.setdefault(tally.name, [])
            if runs and _continues((last := runs[-1]).bounds, last.bounds, rows):
                last.tally, last.bounds = tally, Rows(_NO_DATA, last.bounds.start, rows.end, None)
                last.data += rows.data
            else:
                runs.append(_LooseRows(tally, rows._replace(data=_NO_DATA), bytearray(rows.data)))
            self.nbytes += len(rows.data)

    def remove(self, sealed: Iterable[Waiting]) -> None:
        for _, tally, rows in sealed:
            if isinstance(rows, Bundle):
                del self._bundles[rows]
                self.nbytes -= rows.nbytes
                continue
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name)
            while runs and runs[0].bounds.end <= rows.end:
                self.nbytes -= len(runs.pop(0).data)
            if not runs:
                self._runs.pop(tally.name, None)

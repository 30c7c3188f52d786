"""The points that are in a file's loose chunks, kept until they are sealed."""

import math
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from plotcast.limits import KIB
from plotcast.plots import Video
from plotcast.plots.series import POINT, POINT_BYTES
from plotcast.protocol import encoding
from plotcast.protocol.messages import Piece, Stretch
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Part
from plotcast.recordings.write.backlog import Rows, Waiting
from plotcast.store.tally import Tally

CHUNK_BYTES = chunks.LARGEST_BLOCK
_SHARED_BYTES = 64 * KIB  # less than this of one plot shares a chunk with others
# Sealed series are read one at a time, so only the shortest share a chunk, and only a small one.
_SEALED_SHARED_BYTES, _SHORTEST_BLOCK = 4 * KIB, 8
_NO_DATA = memoryview(b"")


class Batch:
    def __init__(self, *, is_block: bool = False) -> None:
        self.parts: list[Part] = []
        self.buffers: list[memoryview] = []
        """One for each part."""
        self.sources: list[Waiting] = []
        self.nbytes = 0
        self._is_block = is_block
        self._frame_distance = 0  # of a video, which has a chunk to itself

    def add(self, run: list[Waiting]) -> "Batch":
        """One plot object, or rows that follow each other."""
        tally, first, last = run[-1].tally, run[0].content, run[-1].content
        if isinstance(first, Rows) and isinstance(last, Rows):
            views = [each.content.data for each in run if isinstance(each.content, Rows)]
            data = views[0] if len(views) == 1 else memoryview(b"".join(views))
            steps = np.frombuffer(data, POINT)["step"]
            bounds = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
            if first.indices is not None:
                data = memoryview(b"".join((data, first.indices.view(np.uint8).data)))
            self.add_part(Part(tally, Stretch(first.start, last.end, len(steps)), *bounds), data)
        elif not isinstance(first, Rows):
            plot = first.plot
            description, payload = encoding.encode(plot)
            piece = Piece(
                first.index, plot.step, plot.time, len(payload), 0, len(payload), description
            )
            self.add_part(Part(tally, piece, plot.step, plot.step), payload)
            if isinstance(plot, Video):
                after_time = plot.array.shape[plot.layout.index("T") + 1 :]
                self._frame_distance = math.prod(after_time) * plot.array.itemsize
        self.sources += run
        return self

    def add_part(self, part: Part, data: memoryview) -> "Batch":
        self.parts.append(part)
        self.buffers.append(data)
        self.nbytes += len(data) + 64
        return self

    def body(self) -> chunks.Body:
        if self._frame_distance and len(self.buffers) == 1:
            return chunks.to_frames(self.buffers[0], self._frame_distance)
        return chunks.to_block(self.buffers[0]) if self._is_block else chunks.to_body(self.buffers)


def batches(waiting: Iterable[Waiting], *, as_blocks: bool = False) -> Iterator[Batch]:
    """Each plot's values stay in order."""
    by_name: dict[str, list[Waiting]] = {}
    for each in waiting:
        by_name.setdefault(each.tally.name, []).append(each)
    batch, room = Batch(), _SEALED_SHARED_BYTES if as_blocks else _SHARED_BYTES
    for values in by_name.values():
        for run in _runs(values):
            is_block = as_blocks and _is_long_and_dense(run)
            if batch.parts and (is_block or batch.nbytes + sum(e.nbytes for e in run) > room):
                yield batch
                batch = Batch()
            if is_block:
                yield Batch(is_block=True).add(run)
            else:
                batch.add(run)
    if batch.parts:
        yield batch


def _continues(first: object, last: object, new: object) -> bool:
    """Whether `new` fits into the chunk of the rows from `first` to `last`."""
    if not (isinstance(first, Rows) and isinstance(last, Rows) and isinstance(new, Rows)):
        return False
    is_dense = last.indices is None and new.indices is None and last.end == new.start
    return is_dense and (new.end - first.start) * POINT_BYTES <= CHUNK_BYTES


def _runs(values: list[Waiting]) -> Iterator[list[Waiting]]:
    run: list[Waiting] = []
    for each in values:
        if run and not _continues(run[0].content, run[-1].content, each.content):
            yield run
            run = []
        run.append(each)
    yield run


def _is_long_and_dense(run: list[Waiting]) -> bool:
    first = run[0].content
    is_dense = isinstance(first, Rows) and first.indices is None
    rows = sum(each.values for each in run)
    return is_dense and _SHORTEST_BLOCK <= rows <= CHUNK_BYTES // POINT_BYTES


class _Run(msgspec.Struct, gc=False):
    tally: Tally
    bounds: Rows
    """Without data."""
    data: bytearray


class LoosePoints:
    def __init__(self) -> None:
        self.nbytes = 0
        self._runs: dict[str, list[_Run]] = {}

    def __len__(self) -> int:
        """How many series have some."""
        return len(self._runs)

    def __iter__(self) -> Iterator[Waiting]:
        """Of copies, as a bytearray cannot grow while there is a view of it."""
        for run in [run for runs in self._runs.values() for run in runs]:
            yield Waiting("", run.tally, run.bounds._replace(data=memoryview(bytes(run.data))))

    def add(self, written: Iterable[Waiting]) -> None:
        for _, tally, rows in written:
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name) or self._runs.setdefault(tally.name, [])
            if runs and _continues((last := runs[-1]).bounds, last.bounds, rows):
                last.tally, last.bounds = tally, Rows(_NO_DATA, last.bounds.start, rows.end, None)
                last.data += rows.data
            else:
                runs.append(_Run(tally, rows._replace(data=_NO_DATA), bytearray(rows.data)))
            self.nbytes += len(rows.data)

    def remove(self, sealed: Iterable[Waiting]) -> None:
        for _, tally, rows in sealed:
            assert isinstance(rows, Rows)
            runs = self._runs.get(tally.name)
            while runs and runs[0].bounds.end <= rows.end:
                self.nbytes -= len(runs.pop(0).data)
            if not runs:
                self._runs.pop(tally.name, None)

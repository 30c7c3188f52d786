"""Sorts one publisher's waiting values into chunks."""

from collections.abc import Iterator

import numpy as np

from plotcast.limits import KIB
from plotcast.plots.series import POINT, POINT_BYTES
from plotcast.protocol import encoding
from plotcast.protocol.messages import Piece, Stretch
from plotcast.recordings.chunks import Part
from plotcast.recordings.write.backlog import Rows, Waiting

CHUNK_BYTES = 1024 * KIB
_SHARED_BYTES = 64 * KIB  # less than this of one plot shares a chunk with others


class Batch:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.buffers: list[memoryview] = []
        self.sources: list[Waiting] = []
        self.nbytes = 0

    def add(self, run: list[Waiting]) -> "Batch":
        """One plot object, or rows that follow each other."""
        tally, first, last = run[-1].tally, run[0].content, run[-1].content
        if isinstance(first, Rows) and isinstance(last, Rows):
            views = [each.content.data for each in run if isinstance(each.content, Rows)]
            data = views[0] if len(views) == 1 else memoryview(b"".join(views))
            steps = np.frombuffer(data, POINT)["step"]
            bounds = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
            self.parts.append(Part(tally, Stretch(first.start, last.end, len(steps)), *bounds))
            buffers = [data] if first.indices is None else [data, first.indices.view(np.uint8).data]
        elif not isinstance(first, Rows):
            plot = first.plot
            description, payload = encoding.encode(plot)
            piece = Piece(
                first.index, plot.step, plot.time, len(payload), 0, len(payload), description
            )
            self.parts.append(Part(tally, piece, plot.step, plot.step))
            buffers = [payload]
        self.buffers += buffers
        self.sources += run
        self.nbytes += sum(map(len, buffers)) + 64
        return self


def batches(waiting: list[Waiting]) -> Iterator[Batch]:
    """Each plot's values stay in order."""
    by_name: dict[str, list[Waiting]] = {}
    for each in waiting:
        by_name.setdefault(each.tally.name, []).append(each)
    batch = Batch()
    for values in by_name.values():
        for run in _runs(values):
            if batch.parts and batch.nbytes + sum(each.nbytes for each in run) > _SHARED_BYTES:
                yield batch
                batch = Batch()
            batch.add(run)
    if batch.parts:
        yield batch


def _runs(values: list[Waiting]) -> Iterator[list[Waiting]]:
    run: list[Waiting] = []
    for each in values:
        if run and not _continues(run[0].content, run[-1].content, each.content):
            yield run
            run = []
        run.append(each)
    yield run


def _continues(first: object, last: object, new: object) -> bool:
    if not (isinstance(first, Rows) and isinstance(last, Rows) and isinstance(new, Rows)):
        return False
    is_dense = last.indices is None and new.indices is None and last.end == new.start
    return is_dense and (new.end - first.start) * POINT_BYTES <= CHUNK_BYTES

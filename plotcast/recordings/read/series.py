"""Reads one scalar of a closed file, straight from its blocks into its array."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from plotcast.plots import Scalar
from plotcast.plots.series import POINT, POINT_BYTES, Points
from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import COLUMNS, LARGEST_BLOCK, Data
from plotcast.recordings.contents import Contents
from plotcast.recordings.read.reader import Chunk, Reader
from plotcast.store.summaries import Summary
from plotcast.store.thinning import survivors
from plotcast.store.tracks import Snapshot

_LONG = 200_000  # points, from which a second core pays
_KEPT_PER_BUCKET = 2


def read_scalar(
    reader: Reader, contents: Contents, name: str, lineage: object, share: float = 1.0
) -> Snapshot:
    """Thinned to about that share. Raises RecordingError unless all is as listed."""
    summary = contents.of(name)
    pieces = list(_pieces(reader, contents, name, summary))
    implicit = min(summary.implicit, summary.held)
    if share < 1 and summary.held:
        points, implicit = _thinned(reader, pieces, share, implicit)
    else:
        points = np.empty(summary.held, POINT)
        _fill(reader, pieces, points)
    points.flags.writeable = False
    missing = summary.logged + summary.dropped - len(points)
    return Snapshot(Scalar.kind, missing, implicit, points, (), lineage)


_Piece = tuple[Chunk, int, Stretch]  # with its place among the chunk's parts


def _pieces(reader: Reader, contents: Contents, name: str, summary: Summary) -> Iterator[_Piece]:
    end = offset = 0
    for offset in contents.offsets(summary):
        chunk = reader.chunk_at(offset)
        for place, part in enumerate(chunk.meta.parts if isinstance(chunk.meta, Data) else ()):
            if part.tally.name == name and isinstance(stretch := part.content, Stretch):
                is_next = (stretch.start, stretch.end) == (end, end + stretch.rows)
                if not is_next or stretch.rows * POINT_BYTES > LARGEST_BLOCK:
                    raise reader.damage(offset, "it is not as the contents say")
                end = stretch.end
                yield chunk, place, stretch
    if end != summary.held or end > summary.logged:
        raise reader.damage(offset, "it is not as the contents say")


def _fill(reader: Reader, pieces: list[_Piece], points: Points) -> None:
    target = points.view(np.uint8).data

    def fill(some: list[_Piece]) -> None:
        for piece in some:
            stretch = piece[2]
            _decode(reader, piece, target[stretch.start * POINT_BYTES : stretch.end * POINT_BYTES])

    if len(points) < _LONG:
        fill(pieces)
        return
    with ThreadPoolExecutor(1, "plotcast-reader") as pool:
        later = pool.submit(fill, pieces[len(pieces) // 2 :])
        fill(pieces[: len(pieces) // 2])
        later.result()


def _decode(reader: Reader, piece: _Piece, into: memoryview) -> None:
    (header, meta), place, _ = piece
    assert isinstance(meta, Data)
    if header.codec == COLUMNS and header.raw_bytes == len(into):
        reader.body(header, meta, into)
    else:
        into[:] = list(reader.contents(header, meta))[place][1]


def _thinned(
    reader: Reader, pieces: list[_Piece], share: float, implicit: int
) -> tuple[Points, int]:
    """A block at a time, so that the whole is never in memory. Also counts the implicit ones."""
    kept, kept_implicit = [], 0
    for piece in (each for each in pieces if each[2].rows):
        stretch = piece[2]
        points = np.empty(stretch.rows, POINT)
        _decode(reader, piece, points.view(np.uint8).data)
        buckets = max(1, int(stretch.rows * share / _KEPT_PER_BUCKET))
        rows = survivors(points["value"], np.arange(stretch.rows), buckets)
        rows = np.union1d(rows, [stretch.rows - 1])
        kept.append(points[rows])
        kept_implicit += int(rows.searchsorted(implicit - stretch.start))
    return np.concatenate(kept), kept_implicit

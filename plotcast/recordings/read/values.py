"""The one place where chunks become values.

`values_in` decodes one chunk. `read_series` and `frame_in` are short cuts for the two large cases:
a whole scalar of a closed file, and a frame that stays on disk until it is shown. Everything here
raises DamageError for a chunk that cannot be used.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec
import numpy as np

from plotcast.errors import MessageError, RecordingError
from plotcast.limits import Limits
from plotcast.plots import OBJECT_KINDS, Plot
from plotcast.plots.series import POINT, POINT_BYTES, Points
from plotcast.protocol.decoding import decode_plot, decode_points, kind_of, split_body
from plotcast.protocol.messages import Piece, Stretch
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.chunks import COLUMNS, LARGEST_BLOCK, START, Data, Header, Part
from plotcast.recordings.read.lookup import Lookup
from plotcast.recordings.read.reader import Chunk, DamageError, Reader, ignore_damage
from plotcast.store.tally import Tally
from plotcast.store.tracks import FrameOnDisk, Indices, survivors

_TWO_CORES_FROM_POINTS = 200_000
_KEPT_PER_BUCKET = 2  # Thinning keeps each bucket's lowest and highest point.


class PointRows(msgspec.Struct, gc=False):
    """The points of one scalar that have the indices from `start` up to `end`."""

    tally: Tally
    start: int
    end: int
    data: memoryview
    thinned: Indices | None
    """The index of each row, if some indices of the range have none."""

    @property
    def indices(self) -> Indices:
        return np.arange(self.start, self.end) if self.thinned is None else self.thinned

    def from_index(self, index: int) -> "PointRows":
        if index <= self.start:
            return self
        skipped = int(self.indices.searchsorted(index))
        thinned = None if self.thinned is None else self.thinned[skipped:]
        data = self.data[skipped * POINT_BYTES :]
        return PointRows(self.tally, min(index, self.end), self.end, data, thinned)


class EncodedPlot(msgspec.Struct, gc=False):
    """A plot object as it is stored, so that one of an unknown kind can still be copied."""

    tally: Tally
    piece: Piece
    data: memoryview
    part: Part
    _reader: Reader
    _header: Header

    def decode(self, trusted: bool) -> Plot:
        # A copy is aligned, and does not keep the rest of its chunk alive.
        owned = self.data if len(self.data) == self._header.raw_bytes else bytes(self.data)
        try:
            kind = kind_of(self.tally, self.piece)
            return decode_plot(kind, self.piece, np.frombuffer(owned, np.uint8), trusted)
        except MessageError as error:
            raise self._reader.damage(self._header.offset, str(error), [self.part]) from None


def values_in(
    reader: Reader,
    chunk: Chunk,
    wanted: Callable[[Part], bool] | None = None,
    *,
    reached: dict[str, int] | None = None,
    body: memoryview | None = None,
    name: str | None = None,
) -> Iterator[PointRows | EncodedPlot]:
    """Yields the values of a chunk's wanted parts. `body` is given if it was unpacked ahead.

    If only one plot can be wanted, giving its `name` spares going through a bundle's others.

    A file whose sealing was cut off has some points twice. To get each once, pass the same dict as
    `reached` for all of its chunks. It notes how far each scalar has come.
    """
    header, meta = chunk
    if not isinstance(meta, Data):
        return
    body = reader.body(header, meta) if body is None else body
    pairs: Iterable[tuple[Part, memoryview]]
    if name is not None and isinstance(meta.parts, BundleParts):
        pairs = [(found[0], body[found[1]])] if (found := meta.parts.find(name)) else []
    else:
        payloads = split_body([part.content for part in meta.parts], body)
        pairs = zip(meta.parts, payloads, strict=True)
    for part, data in pairs:
        if wanted and not wanted(part):
            continue
        tally, content = part.tally, part.content
        if isinstance(content, Piece):
            yield EncodedPlot(tally, content, data, part, reader, header)
            continue
        try:
            rows = PointRows(
                tally, content.start, content.end, *decode_points(tally, content, data)
            )
        except MessageError as error:
            raise reader.damage(header.offset, str(error), [part]) from None
        if reached is not None:
            known = reached.get(tally.name, 0)
            rows, reached[tally.name] = rows.from_index(known), max(known, content.end)
        yield rows


class _Span(NamedTuple):
    """Where some of a sealed scalar's points lie. The shortest scalars share their chunks."""

    chunk: Chunk
    part: Part
    start: int
    end: int


def read_series(
    reader: Reader, tally: Tally, held: int, offsets: tuple[int, ...], budget: float = math.inf
) -> tuple[Points, Indices | None]:
    """Reads a scalar that has `held` points in the chunks at `offsets`, as the contents say.

    Returns the points, and their indices if there are over `budget` and they are thinned to that.
    """
    spans = list(_spans(reader, tally, held, offsets))
    if budget < held:
        return _read_thinned(reader, spans, budget / held)
    points = np.empty(held, POINT)
    target = points.view(np.uint8).data

    def fill(some: list[_Span]) -> None:
        for span in some:
            _read_span(reader, span, target[span.start * POINT_BYTES : span.end * POINT_BYTES])

    if held < _TWO_CORES_FROM_POINTS:
        fill(spans)
    else:
        with ThreadPoolExecutor(1, "plotcast-reader") as pool:
            later = pool.submit(fill, spans[len(spans) // 2 :])
            fill(spans[: len(spans) // 2])
            later.result()
    return points, None


def _spans(reader: Reader, tally: Tally, held: int, offsets: tuple[int, ...]) -> Iterator[_Span]:
    """Checks that the chunks have just those points, before any memory is taken for them."""
    end = offset = 0
    for offset in offsets:
        chunk = reader.chunk_at(offset)
        parts = chunk.meta.parts if isinstance(chunk.meta, Data) else ()
        if isinstance(parts, BundleParts):
            parts = [found[0]] if (found := parts.find(tally.name)) else []
        for part in parts:
            if part.tally.name == tally.name and isinstance(stretch := part.content, Stretch):
                is_next = (stretch.start, stretch.end) == (end, end + stretch.rows)
                if not is_next or stretch.rows * POINT_BYTES > LARGEST_BLOCK:
                    raise reader.damage(offset, "it is not as the contents say")
                end = stretch.end
                yield _Span(chunk, part, stretch.start, end)
    if end != held or end > tally.logged:
        raise reader.damage(offset, "it is not as the contents say")


def _read_span(reader: Reader, span: _Span, into: memoryview) -> None:
    header, meta = span.chunk
    assert isinstance(meta, Data)
    if isinstance(meta.parts, BundleParts):
        (rows,) = values_in(reader, span.chunk, name=span.part.tally.name)
        into[:] = rows.data
    elif header.codec == COLUMNS and header.raw_bytes == len(into):
        reader.body(header, meta, into)
    else:
        (rows,) = values_in(reader, span.chunk, lambda part: part is span.part)
        into[:] = rows.data


def _read_thinned(reader: Reader, spans: list[_Span], share: float) -> tuple[Points, Indices]:
    """Thins one block at a time, so that the whole series is never in memory."""
    kept, indices = [], []
    for span in spans:
        if count := span.end - span.start:
            points = np.empty(count, POINT)
            _read_span(reader, span, points.view(np.uint8).data)
            buckets = max(1, int(count * share / _KEPT_PER_BUCKET))
            rows = np.union1d(survivors(points["value"], np.arange(count), buckets), [count - 1])
            kept.append(points[rows])
            indices.append(span.start + rows)
    return np.concatenate(kept), np.concatenate(indices)


def frame_in(reader: Reader, chunk: Chunk, trusted: bool) -> tuple[Tally, FrameOnDisk] | None:
    """Returns a handle that reads the chunk's frame later, or None if it holds something else."""
    header, meta = chunk
    if not (isinstance(meta, Data) and len(meta.parts) == 1 and _is_frame(part := meta.parts[0])):
        return None
    piece = part.content
    assert isinstance(piece, Piece)
    fetch = functools.partial(_read_frame, reader.path, reader.limits, header.offset, part, trusted)
    frame = FrameOnDisk(
        step=piece.step, time=piece.time, index=piece.index, size=piece.size, fetch=fetch
    )
    return part.tally, frame


def _is_frame(part: Part) -> bool:
    kind = OBJECT_KINDS.get(part.tally.kind)
    return kind is not None and kind.is_frame and isinstance(part.content, Piece)


def _read_frame(path: str, limits: Limits, offset: int, part: Part, trusted: bool) -> Plot:
    def candidates() -> Iterator[int]:
        yield offset
        # The frame has moved if the file was written anew.
        yield from Lookup(reader, ignore_damage).offsets(part.tally.name, part.low, part.high)

    with Reader(path, limits) as reader:
        for candidate in candidates():
            try:
                chunk = reader.chunk_at(candidate)
            except DamageError:
                continue
            if isinstance(chunk.meta, Data) and chunk.meta.parts == [part]:
                (frame,) = values_in(reader, chunk)
                assert isinstance(frame, EncodedPlot)
                return frame.decode(trusted)
        raise RecordingError(
            f"{reader.name} no longer has {part.tally.name!r} at step {part.low:,}; open it again"
        )


def find_damage(reader: Reader, *, in_series: bool) -> list[DamageError]:
    """Returns an error for each chunk whose header or description is damaged.

    With `in_series`, bodies are compared with their checksums too, which is far quicker than
    decoding them. Those of frames are left out, since they may take gigabytes.
    """
    errors: list[DamageError] = []
    for header, meta in reader.walk(len(START), errors.append):
        if in_series and isinstance(meta, Data) and not all(map(_is_frame, meta.parts)):
            try:
                reader.stored_body(header, meta)
            except DamageError as error:
                errors.append(error)
    return errors

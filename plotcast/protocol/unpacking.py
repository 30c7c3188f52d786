"""Checks the items of an Update, and stores their plots."""

from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from plotcast import notices
from plotcast.errors import MessageError
from plotcast.plots import OBJECT_KINDS, Plot
from plotcast.plots.base import Bytes
from plotcast.plots.series import POINT_BYTES
from plotcast.protocol import encoding
from plotcast.protocol.messages import Item, Piece, Report, Stretch, Update
from plotcast.protocol.sink import Sink
from plotcast.store.tally import Tally
from plotcast.store.tracks import Indices, Record, Slot

_INDEX = np.dtype("<i8")


class Origin(msgspec.Struct, frozen=True):
    """What follows from the socket that messages come by. No header can change it."""

    transport: str
    trusted: bool = False
    read_slot: Callable[[Slot, Bytes], None] | None = None
    """Fills the buffer from the publisher's shared memory, or raises OSError."""


class _Assembly(msgspec.Struct):
    """A plot object of which some pieces have come."""

    publisher: str
    name: str
    kind: type[Plot]
    first: Piece
    payload: NDArray[np.uint8]
    filled: int = 0


class Unpacker:
    """For items that come in order, from one socket."""

    def __init__(self, sink: Sink, origin: Origin) -> None:
        self.publishers: set[str] = set()
        self._sink = sink
        self._store = sink.store
        self._origin = origin
        self._slots = origin.read_slot  # None once one could not be read
        self._assembly: _Assembly | None = None

    def apply(self, update: Update, body: memoryview) -> None:
        """Raises MessageError if the whole update is unusable."""
        items = (item for report in update.reports for item in report.items)
        if sum(content_bytes(item.content) for item in items) != len(body):
            raise MessageError("corrupt: its body does not match its header")
        for report in update.reports:
            self._admit(report)
            for item in report.items:
                size = content_bytes(item.content)
                try:
                    self._store_item(report.publisher, item, body[:size])
                except MessageError as error:  # sending it again would not help
                    self._sink.reject(repr(item.tally.name), error)
                body = body[size:]
            self._hear(report)

    def _hear(self, report: Report) -> None:
        self._store.liveness.hear(report.publisher, report.state, report.age)

    def _admit(self, report: Report) -> None:
        if report.identity is not None and report.identity.id == report.publisher:
            self._store.liveness.greet(report.identity, self._origin.transport, report.age)
            self.publishers.add(report.publisher)
        if report.publisher not in self.publishers:
            raise MessageError("corrupt: its publisher was never introduced")

    def _store_item(self, publisher: str, item: Item, data: memoryview) -> None:
        if isinstance(item.content, Stretch):
            self._store_stretch(publisher, item.tally, item.content, data)
            return
        self._store.note(publisher, item.tally)
        if item.content is not None:
            self._store_piece(publisher, item.tally, item.content, data)

    def _store_stretch(
        self, publisher: str, tally: Tally, stretch: Stretch, data: memoryview
    ) -> None:
        rows, indices = split_stretch(tally, stretch, data)
        self._store.add_points(publisher, tally, rows, stretch.start, stretch.end, indices)

    def _store_piece(self, publisher: str, tally: Tally, piece: Piece, data: memoryview) -> None:
        if piece.offset == 0:
            self._assembly = None
            self._assembly = self._begin(publisher, tally, piece)
        assembly = self._assembly
        if assembly is None:  # the rest of a plot that was refused
            return
        expected = (assembly.publisher, assembly.name, assembly.first.index, assembly.filled)
        end = piece.offset + piece.length
        if (publisher, tally.name, piece.index, piece.offset) != expected or (
            end > assembly.first.size
        ):
            self._assembly = None
            raise MessageError("corrupt: its pieces do not fit together")
        if piece.slot is None:
            assembly.payload.data[piece.offset : end] = data
            assembly.filled = end
        else:
            self._read_slot(piece.slot, assembly)
        if assembly.filled == assembly.first.size:
            self._assembly = None
            trusted = self._origin.trusted or self._sink.allow_code
            plot = encoding.decode(assembly.kind, assembly.first, assembly.payload, trusted)
            self._store.add_record(publisher, tally, Record(piece.index, plot))

    def _begin(self, publisher: str, tally: Tally, piece: Piece) -> _Assembly:
        kind = self._check_piece(tally, piece)
        return _Assembly(publisher, tally.name, kind, piece, self._sink.allocate(piece.size))

    def _check_piece(self, tally: Tally, piece: Piece) -> type[Plot]:
        if tally.kind not in OBJECT_KINDS or piece.index >= tally.logged:
            raise MessageError("corrupt: it is not a plot that was logged")
        if piece.size > (limit := self._store.limits.largest_frame):
            raise MessageError(
                f"oversized: {piece.size:,} bytes; raise Limits.frame_bytes from {limit:,}"
            )
        return OBJECT_KINDS[tally.kind]

    def _read_slot(self, slot: Slot, assembly: _Assembly) -> None:
        self._assembly = None
        if self._origin.read_slot is None:
            raise MessageError("refused: only a local publisher may name shared memory")
        if self._slots is None:
            return
        try:
            self._slots(slot, assembly.payload)
        except OSError as error:
            notices.inform(f"shared memory failed ({error}); using the socket")
            self._slots = None
        else:
            assembly.filled = assembly.first.size
            self._sink.stats.shared_frames += 1


def split_stretch(
    tally: Tally, stretch: Stretch, data: memoryview
) -> tuple[memoryview, Indices | None]:
    """Its rows, and their indices if it was thinned."""
    span = range(stretch.start, stretch.end)
    if stretch.rows > len(span) or stretch.end > tally.logged:
        raise MessageError("corrupt: it has more points than were logged")
    rows = data[: stretch.rows * POINT_BYTES]
    if stretch.rows == len(span):
        return rows, None
    indices = np.frombuffer(data[rows.nbytes :], _INDEX)
    fenced = np.concatenate([[span.start - 1], indices, [span.stop]])
    if not (fenced[:-1] < fenced[1:]).all():
        raise MessageError("corrupt: its points are out of order")
    return rows, indices


def content_bytes(content: Stretch | Piece | None) -> int:
    if isinstance(content, Stretch):
        thinned = content.rows < content.end - content.start
        return content.rows * (POINT_BYTES + thinned * _INDEX.itemsize)
    return 0 if content is None else content.length

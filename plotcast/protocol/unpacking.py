"""Takes an Update apart, and stores its items. Both ways to receive have an Unpacker."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np

from plotcast.errors import MessageError
from plotcast.plots import Plot
from plotcast.plots.base import Bytes
from plotcast.protocol.decoding import decode_plot, decode_points, decode_state, kind_of, split_body
from plotcast.protocol.messages import Item, Piece, Report, Stretch, Update
from plotcast.protocol.sink import Sink
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record, Slot
from plotcast.support import notices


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
    payload: Bytes
    filled: int = 0


class Unpacker:
    """For one socket. The pieces of a plot must be stored in order."""

    def __init__(self, sink: Sink, origin: Origin) -> None:
        self.publishers: set[str] = set()
        """Those that were introduced on this socket."""
        self.reads_slots = origin.read_slot is not None
        """It turns False once one could not be read."""
        self._sink = sink
        self._store = sink.store
        self._origin = origin
        self._assembly: _Assembly | None = None

    def unpack(
        self, update: Update, body: memoryview, take: Callable[[str, Item, memoryview], None]
    ) -> Iterator[Report]:
        """Gives each item to `take`, and yields each report after its items.

        Raises MessageError if the whole update is unusable.
        """
        data = split_body([i.content for report in update.reports for i in report.items], body)
        for report in update.reports:
            self._admit(report)
            for item in report.items:
                try:
                    take(report.publisher, item, next(data))
                except MessageError as error:  # sending it again would not help
                    self._sink.reject(repr(item.tally.name), error)
            yield report

    def hear(self, report: Report) -> None:
        """Of a state from a later release, only the sign of life is taken."""
        try:
            state = decode_state(report.state)
        except MessageError as error:
            self._sink.reject("a worker's state", error)
            state = "live"
        is_exiting = self._store.liveness.presences[report.publisher].awaits_status
        if state == "finished" and is_exiting and self._origin.trusted:
            state = "live"  # until its entry on this host gives the exit status
        self._store.liveness.hear(report.publisher, state, report.age)
        if self._store.totals[report.publisher] >= report.total:
            self._sink.caught_up.add(report.publisher)

    def store_item(self, publisher: str, item: Item, data: memoryview) -> None:
        tally, content = item.tally, item.content
        if isinstance(content, Stretch):
            rows, indices = decode_points(tally, content, data)
            self._store.add_points(publisher, tally, rows, content.start, content.end, indices)
            return
        self._store.note(publisher, tally)
        if content is not None:
            self._store_piece(publisher, tally, content, data)

    def check_piece(self, tally: Tally, piece: Piece) -> type[Plot]:
        kind = kind_of(tally, piece)
        if piece.size > (limit := self._store.limits.largest_frame):
            raise MessageError(
                f"oversized: {piece.size:,} bytes; raise Limits.frame_bytes from {limit:,}"
            )
        return kind

    def drop_unfinished_plot(self) -> None:
        self._assembly = None

    def _admit(self, report: Report) -> None:
        if report.identity is not None and report.identity.id == report.publisher:
            self._store.liveness.greet(
                report.identity, self._origin.transport, report.age, report.attributes
            )
            self.publishers.add(report.publisher)
        if report.publisher not in self.publishers:
            raise MessageError("corrupt: its publisher was never introduced")
        try:
            if report.attributes:
                self._store.liveness.describe(report.publisher, report.attributes)
        except MessageError as error:
            self._sink.reject("a run's description", error)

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
            plot = decode_plot(assembly.kind, assembly.first, assembly.payload, trusted)
            self._store.add_record(publisher, tally, Record(piece.index, plot))

    def _begin(self, publisher: str, tally: Tally, piece: Piece) -> _Assembly:
        kind = self.check_piece(tally, piece)
        return _Assembly(publisher, tally.name, kind, piece, np.empty(piece.size, np.uint8))

    def _read_slot(self, slot: Slot, assembly: _Assembly) -> None:
        self._assembly = None
        if self._origin.read_slot is None:
            raise MessageError("refused: only a local publisher may name shared memory")
        if not self.reads_slots:
            return
        key = (assembly.publisher, assembly.name)
        if assembly.first.index >= self._store.tracks[key].end:
            self._store.expect_frame(key, assembly.first.size)
        try:
            self._origin.read_slot(slot, assembly.payload)
        except OSError as error:
            notices.inform(f"shared memory failed ({error}); using the socket")
            self.reads_slots = False
        else:
            assembly.filled = assembly.first.size
            self._sink.stats.shared_frames += 1

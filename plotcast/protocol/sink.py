"""Where all of a viewer's connections deliver, and how an Update is taken apart and stored there.

A viewer has one Sink, which holds its Store. Each connection has an Unpacker, which checks an
Update's items and puts the pieces of a plot together. The order of updates is not its concern:
incoming.py sees to that for sockets, and multicast/reassembly.py for multicast.
"""

import itertools
import time
from collections.abc import Callable, Hashable, Iterator

import msgspec
import numpy as np

from plotcast.errors import EvictedError, MessageError
from plotcast.limits import Limits
from plotcast.plots import Plot
from plotcast.plots.base import Bytes
from plotcast.plots.series import POINT
from plotcast.protocol.decoding import (
    decode_columns,
    decode_plot,
    decode_points,
    decode_state,
    kind_of,
    split_body,
)
from plotcast.protocol.messages import Item, Piece, Report, Stretch, Stretches, Update
from plotcast.store.bundles import Bundle, Roster
from plotcast.store.identity import Identity
from plotcast.store.store import Store
from plotcast.store.tally import Tally
from plotcast.store.tracks import Record, Slot
from plotcast.support import notices

FRAMES_PER_PLOT = 32
_CLOCK_SLACK_SECONDS = 2.0


class SubscriberStats(msgspec.Struct):
    messages: int = 0
    bytes: int = 0
    """The size of those messages, as they came through the socket."""
    shared_frames: int = 0
    """Frames that came through shared memory instead."""
    rejected: int = 0
    """Messages and plots that were truncated, oversized, corrupt or of a newer format."""


class Sink:
    def __init__(
        self,
        limits: Limits,
        frames_per_plot: int = FRAMES_PER_PLOT,
        runs: tuple[str, ...] = (),
        allow_code: bool = False,
        launch: str | None = None,
    ) -> None:
        self.store = Store(limits, frames_per_plot)
        self.runs = runs
        """The runs that network peers are asked for. If there are none, all are wanted."""
        self.allow_code = allow_code
        self.stats = SubscriberStats()
        self.caught_up: set[str] = set()
        """The publishers whose whole history had arrived at some moment."""
        self.unreached: set[str] = set()
        """The publishers that were found, but could not be connected to."""
        self._launch, self._opened = launch, time.time()
        self._once = notices.Once()

    def wants(self, identity: Identity) -> bool:
        """Tells whether a publisher that is heard by multicast is one for this viewer.

        A viewer of one launch also wants that job's ranks on other nodes, but no earlier job's. It
        knows those by their rendezvous, so the answer may turn True once a local rank has come.
        """
        if self._launch in (None, identity.launch):
            return True
        if not identity.rendezvous or identity.started < self._opened - _CLOCK_SLACK_SECONDS:
            return False
        known = (presence.identity for presence in self.store.liveness.presences.values())
        return any((i.launch, i.rendezvous) == (self._launch, identity.rendezvous) for i in known)

    def reject(self, subject: str, error: MessageError) -> None:
        """Counts something that could not be used, and warns once for each cause."""
        if isinstance(error, EvictedError):
            return
        self.stats.rejected += 1
        self.warn((subject, error.cause), f"{subject} was dropped: {error}")

    def warn(self, subject: Hashable, text: str) -> None:
        """Warns once for each subject. The text may quote what a peer has sent."""
        self._once.warn(subject, notices.printable(text[:1000]))


class Origin(msgspec.Struct, frozen=True):
    """What is known of messages from the socket that they come by. No header can change it."""

    transport: str
    trusted: bool = False
    """Whether the publisher is this user's on this host, so that its custom plots may be run."""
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
    """Stores the items that come by one socket. A plot's pieces must be given to it in order."""

    def __init__(self, sink: Sink, origin: Origin) -> None:
        self.publishers: set[str] = set()
        """The ids of the publishers that have given their identity on this socket."""
        self.reads_slots = origin.read_slot is not None
        """Whether frames may come through shared memory. One failed read turns it off."""
        self._sink = sink
        self._store = sink.store
        self._origin = origin
        self._assembly: _Assembly | None = None
        self._rosters: dict[str, Roster] = {}  # The names that bundles have numbered, by publisher.

    def unpack(
        self, update: Update, body: memoryview, take: Callable[[str, Item, memoryview], None]
    ) -> Iterator[Report]:
        """Gives each item to `take`, and yields each report after its items.

        Raises MessageError if the whole update is unusable.
        """
        contents = ((r.bundle, *(item.content for item in r.items)) for r in update.reports)
        data = split_body(itertools.chain.from_iterable(contents), body)
        for report in update.reports:
            self._admit(report)
            points = next(data)
            if report.bundle:
                self._store_bundle(report.publisher, report.bundle, points)
            for item in report.items:
                try:
                    take(report.publisher, item, next(data))
                except MessageError as error:  # Sending it again would not help.
                    self._sink.reject(repr(item.tally.name), error)
            yield report

    def hear(self, report: Report) -> None:
        """Notes the publisher's state. One that is unknown here counts only as a sign of life."""
        try:
            state = decode_state(report.state)
        except MessageError as error:
            self._sink.reject("a worker's state", error)
            state = "live"
        is_exiting = self._store.liveness.presences[report.publisher].awaits_status
        if state == "finished" and is_exiting and self._origin.trusted:
            state = "live"  # It stays so until its entry on this host gives the exit status.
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
        """Returns the kind of its plot. Raises MessageError if that is unknown or too large."""
        kind = kind_of(tally, piece)
        if piece.size > (limit := self._store.limits.largest_frame):
            raise MessageError(
                f"oversized: {piece.size:,} bytes; raise Limits.frame_bytes from {limit:,}"
            )
        return kind

    def begin_epoch(self) -> None:
        self._assembly, self._rosters = None, {}

    def _store_bundle(self, publisher: str, stretches: Stretches, data: memoryview) -> None:
        """Raises MessageError if it is not valid, since the numbers of later ones depend on it."""
        roster, most = self._rosters.setdefault(publisher, Roster()), self._store.limits.plots
        roster.extend(stretches.names[: most - len(roster)])
        bundle = Bundle(roster, *decode_columns(stretches), np.frombuffer(data, POINT))
        is_named = bundle.numbers < len(roster)
        if len(roster.numbers) < len(roster) or (len(roster) < most and not is_named.all()):
            raise MessageError("corrupt: the names of its bundle are missing, or not distinct")
        try:
            if named := bundle.select(is_named):
                self._store.add_bundle(publisher, named)
            if named is not bundle:
                self._store.refuse_plot()
        except MessageError as error:  # Sending it again would not help.
            self._sink.reject("a scalar", error)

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
        if assembly is None:  # This is the rest of a plot that was refused.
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

"""Puts multicast items, which come late, twice or not at all, back in order.

A track takes values only in the order of their indices. So whatever lies beyond a gap is held here
until the gap closes: points in their track's `ahead`, where they are already drawn, and histograms
and text in `_WaitingObjects`. A frame never waits, since only the newest counts. Before that, the
pieces of each large object are collected in `_UnfinishedObjects`.

All of this is bounded in bytes. What does not fit is dropped, and comes again when the viewer asks
for it or with the next lap of the repeat.
"""

import heapq
import time
from collections.abc import Iterator

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.protocol import envelope
from plotcast.protocol.decoding import decode_points, decode_state
from plotcast.protocol.messages import Item, Piece, Report, Stretch
from plotcast.protocol.multicast.messages import UPDATES, MulticastUpdate
from plotcast.protocol.multicast.ranges import Range, without
from plotcast.protocol.sink import Origin, Sink, Unpacker
from plotcast.store.ahead import Segment
from plotcast.store.liveness import ENDED, SILENT_SECONDS
from plotcast.store.store import Key
from plotcast.store.tracks import ScalarTrack, Track

_PIECE_OVERHEAD = 512
# The stream and the repeat, on two interfaces, may each be in the middle of an object of one plot.
_MOST_BEGUN = 4
_STALE_SECONDS = 10.0

_NO_INDEX = 2**63


class _Pieces(msgspec.Struct):
    """The pieces of one plot object that have come so far."""

    index: int
    follows: int
    size: int
    by_offset: dict[int, tuple[Item, bytes]] = {}
    filled: int = 0
    grown_at: float = 0.0

    @property
    def cost(self) -> int:
        return self.size + _PIECE_OVERHEAD

    def in_order(self) -> Iterator[tuple[Item, bytes]]:
        return (self.by_offset[offset] for offset in sorted(self.by_offset))


class _UnfinishedObjects:
    """Collects the pieces of plot objects until each is whole, within `room` bytes."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._reserved = 0
        self._begun: dict[Key, dict[int, _Pieces]] = {}

    def collect(self, key: Key, item: Item, piece: Piece, data: memoryview) -> _Pieces | None:
        """Keeps a piece, and returns all if it was the last one lacking. Raises MessageError."""
        if piece.offset == 0 and piece.length == piece.size:
            return _Pieces(piece.index, piece.follows, piece.size, {0: (item, bytes(data))})
        pieces = self._begun.get(key, {}).get(piece.index) or self._begin(key, piece)
        if pieces is None or piece.offset in pieces.by_offset:
            return None
        is_splintered = len(pieces.by_offset) > pieces.size // KIB + 1
        if is_splintered or piece.offset + piece.length > pieces.size:
            self._drop(key, piece.index)
            raise MessageError("corrupt: its pieces do not fit together")
        pieces.by_offset[piece.offset] = (item, bytes(data))
        pieces.filled += len(data)
        pieces.follows, pieces.grown_at = min(pieces.follows, piece.follows), time.monotonic()
        if pieces.filled < pieces.size:
            return None
        self._drop(key, piece.index)
        return pieces

    def drop_below(self, key: Key, index: int) -> None:
        for old in [begun for begun in self._begun.get(key, ()) if begun < index]:
            self._drop(key, old)

    def plots(self) -> list[Key]:
        return list(self._begun)

    def _begin(self, key: Key, piece: Piece) -> _Pieces | None:
        """Reserves room for a whole object, or else a full buffer could never finish one."""
        new = _Pieces(piece.index, piece.follows, piece.size, grown_at=time.monotonic())
        if len(own := self._begun.get(key, {})) >= _MOST_BEGUN:
            self._drop(key, min(own.values(), key=lambda pieces: pieces.grown_at).index)
        if self._reserved + new.cost > self._room:
            for other, begun in list(self._begun.items()):
                for pieces in list(begun.values()):
                    if pieces.grown_at < new.grown_at - _STALE_SECONDS:
                        self._drop(other, pieces.index)
        if self._reserved and self._reserved + new.cost > self._room:
            return None
        self._reserved += new.cost
        self._begun.setdefault(key, {})[piece.index] = new
        return new

    def _drop(self, key: Key, index: int) -> None:
        self._reserved -= self._begun[key].pop(index).cost
        if not self._begun[key]:
            del self._begun[key]


class _WaitingObjects:
    """The whole objects of one series that lie beyond a gap."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._by_index: dict[int, _Pieces] = {}
        self._order: list[int] = []  # a heap of the indices

    def add(self, pieces: _Pieces) -> None:
        known = self._by_index.get(pieces.index)
        if known is None:
            heapq.heappush(self._order, pieces.index)
        self.nbytes += pieces.cost - (known.cost if known else 0)
        self._by_index[pieces.index] = pieces

    def take_below(self, index: int) -> Iterator[_Pieces]:
        while self._order and self._order[0] < index:
            yield self._take_first()

    def take_following(self, end: int) -> Iterator[_Pieces]:
        """Yields the objects that leave no gap after a track with that end, and removes them."""
        while self._order and self._by_index[self._order[0]].follows <= end:
            end = max(end, self._order[0] + 1)
            yield self._take_first()

    def ranges(self) -> list[Range]:
        return [(min(held.follows, index), index + 1) for index, held in self._by_index.items()]

    def _take_first(self) -> _Pieces:
        first = self._by_index.pop(heapq.heappop(self._order))
        self.nbytes -= first.cost
        return first


class _EarlyEnding(msgspec.Struct):
    """A report that a publisher has ended, which waits here while values are still lacking."""

    report: Report
    heard_at: float


class Reassembly:
    """Stores the updates of all workers that a viewer hears by multicast."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._store = sink, sink.store
        self._unpacker = Unpacker(sink, Origin("epgm"))
        limits = sink.store.limits
        self._unfinished = _UnfinishedObjects(2 * limits.largest_frame)
        self._waiting: dict[Key, _WaitingObjects] = {}
        self._held: dict[Key, int] = {}  # the bytes beyond a gap, of each series that has any
        self._held_bytes = 0
        # A recorder is given all of it at once, and queues no more than `queue_bytes`.
        self._room = min(limits.history_bytes, limits.queue_bytes) // 2
        # An unusable object must not count as a gap. This has the index after each plot's last.
        self._passed: dict[Key, int] = {}
        self._endings: dict[str, _EarlyEnding] = {}
        # These have reported their end. One that has merely fallen silent may come back.
        self._ended: set[str] = set()

    @property
    def is_crowded(self) -> bool:
        return self._held_bytes > self._room / 2

    def receive(self, message: bytes) -> MulticastUpdate | None:
        """Stores a message and returns its header, or None if it was unusable or unwanted."""
        self._sink.stats.messages += 1
        self._sink.stats.bytes += len(message)
        try:
            update, body = envelope.unpack(message, UPDATES)
            identities = (report.identity for report in update.reports if report.identity)
            if not all(map(self._sink.wants, identities)):
                return None
            for report in self._unpacker.unpack(update, body, self._take_item):
                self._hear(report)
        except MessageError as error:
            self._sink.reject("a multicast message", error)
            return None
        return update

    def gaps(self, key: Key) -> list[Range]:
        """Returns the indices that were logged, and that this viewer lacks and could still use."""
        track = self._store.tracks.get(key)
        if track is None or key[0] in self._ended:
            return []
        lacking = (self._end(key, track), track.tally.logged)
        if isinstance(track, ScalarTrack) and track.ahead:
            return list(track.ahead.gaps(*lacking))
        return without(lacking, self._waiting[key].ranges() if key in self._waiting else ())

    def tend(self) -> None:
        """Gives up on the gaps of ended publishers whose hosts have fallen silent."""
        for publisher, ending in list(self._endings.items()):
            if time.time() - ending.heard_at > SILENT_SECONDS - 1:
                self._end_now(self._endings.pop(publisher).report, age=None)
        for key in list(self._held):
            self._release(key)  # Another transport may have filled the gap.
            track = self._store.tracks.get(key)
            if isinstance(track, ScalarTrack) and track.show_all_if_idle():
                self._store.mark_changed(key)
        for key in self._unfinished.plots():
            if key[0] in self._ended or key not in self._store.tracks:
                self._unfinished.drop_below(key, _NO_INDEX)

    def _hear(self, report: Report) -> None:
        publisher = report.publisher
        if report.state not in ENDED and publisher in self._ended:
            return  # This is from the repeat, which lags behind the stream.
        if report.state in ENDED:
            self._endings[publisher] = _EarlyEnding(msgspec.structs.replace(report, items=[]), 0.0)
        if (ending := self._endings.get(publisher)) is None:
            self._unpacker.hear(report)
        elif self._store.totals[publisher] >= ending.report.total or publisher in self._ended:
            self._sink.caught_up.add(publisher)
            self._end_now(self._endings.pop(publisher).report, report.age)
        else:
            ending.heard_at = time.time()
            # It reads "live" meanwhile. A dead worker keeps its age, since findings need that.
            age = 0.0 if ending.report.state == "finished" else report.age
            self._store.liveness.hear(publisher, "live", age)

    def _end_now(self, report: Report, age: float | None) -> None:
        """Stores all that lies beyond its gaps and then the ending, at which a reader stops."""
        publisher = report.publisher
        if publisher not in self._ended:
            self._ended.add(publisher)
            for key in [key for key in self._held if key[0] == publisher]:
                self._release(key)
        self._store.liveness.hear(publisher, decode_state(report.state), age)

    def _take_item(self, publisher: str, item: Item, data: memoryview) -> None:
        key, content = (publisher, item.tally.name), item.content
        track = self._store.note(publisher, item.tally)
        try:
            if isinstance(content, Stretch):
                self._take_points(key, track, item, content, data)
            elif content is not None and content.index >= self._end(key, track):
                self._take_piece(key, track, item, content, data)
        except MessageError:
            # Asking again would not help, and would have it sent for ever.
            end = self._end(key, track)
            if (
                isinstance(content, Piece)
                and content.follows <= end
                and content.index < item.tally.logged
            ):
                self._passed[key] = max(end, content.index + 1)
            raise
        finally:
            if key in self._held:
                self._release(key)

    def _take_points(
        self, key: Key, track: Track, item: Item, stretch: Stretch, data: memoryview
    ) -> None:
        follows_on = stretch.start <= track.end
        if not isinstance(track, ScalarTrack) or (follows_on and not track.ahead):
            self._unpacker.store_item(key[0], item, data)
            return
        rows, indices = decode_points(item.tally, stretch, data)
        is_new = stretch.end > max(stretch.start, track.end)
        if is_new and (follows_on or self._held_bytes + len(data) <= self._room):
            track.hold_ahead(Segment(stretch.start, stretch.end, rows, indices))
            self._held.setdefault(key, 0)
            self._store.mark_changed(key)

    def _take_piece(
        self, key: Key, track: Track, item: Item, piece: Piece, data: memoryview
    ) -> None:
        is_frame = self._unpacker.check_piece(item.tally, piece).is_frame
        if (pieces := self._unfinished.collect(key, item, piece, data)) is None:
            return
        if is_frame or pieces.follows <= self._end(key, track):
            # Its sender no longer has what lies between, but this viewer may.
            for earlier in (
                self._waiting[key].take_below(pieces.index) if key in self._waiting else ()
            ):
                self._store_object(key, earlier)
            self._store_object(key, pieces)
        elif self._held_bytes + pieces.cost <= self._room:
            self._waiting.setdefault(key, _WaitingObjects()).add(pieces)
            self._held.setdefault(key, 0)

    def _store_object(self, key: Key, pieces: _Pieces) -> None:
        self._unfinished.drop_below(key, pieces.index + 1)
        try:
            for item, data in pieces.in_order():
                self._unpacker.store_item(key[0], item, memoryview(data))
        except MessageError as error:
            self._sink.reject(repr(key[1]), error)
        track = self._store.tracks.get(key)
        if track and track.end <= pieces.index:
            self._passed[key] = max(self._end(key, track), pieces.index + 1)

    def _release(self, key: Key) -> None:
        """Stores the held values that no gap keeps back, or all of them if no more will come."""
        track, despite_gaps, held = self._store.tracks.get(key), key[0] in self._ended, 0
        if isinstance(track, ScalarTrack):
            while track.ahead and (despite_gaps or track.ahead.segments[0].start <= track.end):
                first = track.ahead.segments[0]
                self._store.add_points(
                    key[0], track.tally, first.data, first.start, first.end, first.indices
                )
            held = track.ahead.nbytes if track.ahead else 0
        elif track and (waiting := self._waiting.get(key)):
            for pieces in waiting.take_following(
                _NO_INDEX if despite_gaps else self._end(key, track)
            ):
                self._store_object(key, pieces)
            held = waiting.nbytes
        self._held_bytes += held - self._held[key]
        self._held[key] = held
        if not held:
            del self._held[key]
            self._waiting.pop(key, None)

    def _end(self, key: Key, track: Track) -> int:
        """Returns the first index that is neither stored nor given up on."""
        return (
            track.end
            if isinstance(track, ScalarTrack)
            else max(track.end, self._passed.get(key, 0))
        )

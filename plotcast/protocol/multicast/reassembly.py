"""Puts multicast items, which come late, twice or not at all, back in order."""

import time

import msgspec

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.decoding import decode_points, decode_state
from plotcast.protocol.messages import Item, Piece, Report, Stretch
from plotcast.protocol.multicast.messages import UPDATES, MulticastUpdate
from plotcast.protocol.multicast.objects import Pieces, UnfinishedObjects, WaitingObjects
from plotcast.protocol.multicast.ranges import Range, without
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin, Unpacker
from plotcast.store.ahead import Segment
from plotcast.store.liveness import ENDED, SILENT_SECONDS
from plotcast.store.store import Key
from plotcast.store.tracks import ScalarTrack, Track

_NO_INDEX = 2**63


class _Ending(msgspec.Struct):
    """One that was told while values were still lacking."""

    report: Report
    heard_at: float


class Reassembly:
    """What does not fit into memory here is left to be asked for, or for the next lap."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._store = sink, sink.store
        self._unpacker = Unpacker(sink, Origin("epgm"))
        limits = sink.store.limits
        self._unfinished = UnfinishedObjects(2 * limits.largest_frame)
        self._waiting: dict[Key, WaitingObjects] = {}
        self._held: dict[Key, int] = {}  # the bytes beyond a gap, of each series that has any
        self._held_bytes = 0
        # A recorder is given all of it at once, and queues no more than `queue_bytes`.
        self._room = min(limits.history_bytes, limits.queue_bytes) // 2
        self._passed: dict[Key, int] = {}  # the index after the last that was unusable
        self._endings: dict[str, _Ending] = {}
        self._ended: set[str] = set()  # by their own word; one that is only silent may be back

    @property
    def is_crowded(self) -> bool:
        return self._held_bytes > self._room / 2

    def receive(self, message: bytes) -> MulticastUpdate | None:
        """Returns its header, unless it was unusable or unwanted."""
        self._sink.stats.messages += 1
        self._sink.stats.bytes += len(message)
        try:
            update, body = envelope.unpack(message, UPDATES)
            if not all(self._sink.wants(each.identity) for each in update.reports if each.identity):
                return None
            for report in self._unpacker.unpack(update, body, self._take_item):
                self._hear(report)
        except MessageError as error:
            self._sink.reject("a multicast message", error)
            return None
        return update

    def gaps(self, key: Key) -> list[Range]:
        """The indices that were logged, and that this viewer could still use."""
        track = self._store.tracks.get(key)
        if track is None or key[0] in self._ended:
            return []
        lacking = (self._end(key, track), track.tally.logged)
        if isinstance(track, ScalarTrack) and track.ahead:
            return list(track.ahead.gaps(*lacking))
        return without(lacking, self._waiting[key].ranges() if key in self._waiting else ())

    def tend(self) -> None:
        """Give up on the gaps of publishers whose hosts will send nothing more."""
        for publisher, ending in list(self._endings.items()):
            if time.time() - ending.heard_at > SILENT_SECONDS - 1:
                self._end_now(self._endings.pop(publisher).report, age=None)
        for key in list(self._held):
            self._release(key)  # a gap may also have been filled by another way
            track = self._store.tracks.get(key)
            if isinstance(track, ScalarTrack) and track.show_all_if_idle():
                self._store.mark_changed(key)
        for key in self._unfinished.plots():
            if key[0] in self._ended or key not in self._store.tracks:
                self._unfinished.drop_below(key, _NO_INDEX)

    def _hear(self, report: Report) -> None:
        publisher = report.publisher
        if report.state not in ENDED and publisher in self._ended:
            return  # from the repeat, which is behind the stream
        if report.state in ENDED:
            self._endings[publisher] = _Ending(msgspec.structs.replace(report, items=[]), 0.0)
        if (ending := self._endings.get(publisher)) is None:
            self._unpacker.hear(report)
        elif self._store.totals[publisher] >= ending.report.total or publisher in self._ended:
            self._sink.caught_up.add(publisher)
            self._end_now(self._endings.pop(publisher).report, report.age)
        else:
            ending.heard_at = time.time()
            # When a worker died is a finding, so a dead one's age is not made up.
            age = 0.0 if ending.report.state == "finished" else report.age
            self._store.liveness.hear(publisher, "live", age)

    def _end_now(self, report: Report, age: float | None) -> None:
        """What it had beyond a gap comes first, since a reader stops at the ending."""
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
            self._waiting.setdefault(key, WaitingObjects()).add(pieces)
            self._held.setdefault(key, 0)

    def _store_object(self, key: Key, pieces: Pieces) -> None:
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
        """Store what now follows on, or all that is held if no more will come."""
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
        return (
            track.end
            if isinstance(track, ScalarTrack)
            else max(track.end, self._passed.get(key, 0))
        )

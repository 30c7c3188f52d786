"""Puts multicast items, which come late, twice or not at all, back in order. See repeater.py."""

import heapq
import time

import msgspec

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.messages import UPDATES, Item, Piece, Report, Stretch
from plotcast.protocol.sink import Sink
from plotcast.protocol.unpacking import Origin, Unpacker
from plotcast.store.liveness import ENDED, SILENT_SECONDS
from plotcast.store.store import Key

_ITEM_OVERHEAD = 512


class _Waiting(msgspec.Struct):
    """One plot's items that cannot be stored yet. A series' are keyed by the index that the track
    must reach first, and a frame's by their offset.
    """

    items: dict[int, tuple[Item, bytes]] = {}
    order: list[int] = []  # a heap of the keys
    frame_index: int = -1
    data_bytes: int = 0

    @property
    def cost(self) -> int:
        return self.data_bytes + _ITEM_OVERHEAD * len(self.items)


class Reassembly:
    """What does not fit into memory here is left for the publisher's next repeat."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._store = sink, sink.store
        self._unpacker = Unpacker(sink, Origin("epgm"))
        self._waiting: dict[Key, _Waiting] = {}
        self._cost = 0
        self._room = 2 * sink.store.limits.largest_frame
        self._finishing: set[str] = set()
        self._ended: set[str] = set()  # by their own word; one that is only silent may be back

    def receive(self, message: bytes) -> None:
        self._sink.stats.messages += 1
        self._sink.stats.bytes += len(message)
        try:
            update, body = envelope.unpack(message, UPDATES)
            if all(self._sink.wants(each.identity) for each in update.reports if each.identity):
                for report in self._unpacker.unpack(update, body, self._take_item):
                    self._hear(report)
        except MessageError as error:
            self._sink.reject("a multicast message", error)

    def tend(self) -> None:
        """Give up on the gaps of publishers that will repeat nothing more."""
        presences = self._store.liveness.presences
        for publisher in list(self._finishing):
            if time.time() - presences[publisher].last_heard > SILENT_SECONDS - 1:
                self._finishing.discard(publisher)
                self._ended.add(publisher)
                self._store.liveness.hear(publisher, "finished", age=None)
        for key in [key for key in self._waiting if key[0] in self._ended]:
            self._release(key, despite_gaps=True)
            self._forget(key)

    def _hear(self, report: Report) -> None:
        if report.state == "finished" and self._store.totals[report.publisher] < report.total:
            self._finishing.add(report.publisher)
            self._store.liveness.hear(report.publisher, "live", age=0)
        else:
            self._unpacker.hear(report)
            if report.state in ENDED:
                self._ended.add(report.publisher)

    def _take_item(self, publisher: str, item: Item, data: memoryview) -> None:
        key, content = (publisher, item.tally.name), item.content
        track = self._store.note(publisher, item.tally)
        if isinstance(content, Stretch):
            if content.end > track.end:
                self._hold(key, content.start, item, data, urgent=content.start <= track.end)
        elif content is not None and content.index >= track.end:
            if self._unpacker.check_piece(item.tally, content).is_frame:
                self._collect_frame(key, content, item, data)
                return
            self._hold(key, content.follows, item, data, urgent=content.follows <= track.end)
        self._release(key, despite_gaps=False)

    def _hold(self, key: Key, position: int, item: Item, data: memoryview, *, urgent: bool) -> None:
        if self._cost + len(data) > self._room and not urgent:
            return
        waiting = self._waiting.setdefault(key, _Waiting())
        before = waiting.cost
        known = waiting.items.get(position)
        if known is None:
            heapq.heappush(waiting.order, position)
        if known is None or _reach(known[0]) < _reach(item):
            waiting.items[position] = (item, bytes(data))
            waiting.data_bytes += len(data) - (len(known[1]) if known else 0)
        self._cost += waiting.cost - before

    def _release(self, key: Key, *, despite_gaps: bool) -> None:
        waiting, track = self._waiting.get(key), self._store.tracks.get(key)
        if waiting is None or track is None or waiting.frame_index >= 0:
            return
        while waiting.order and (despite_gaps or waiting.order[0] <= track.end):
            item, data = waiting.items.pop(heapq.heappop(waiting.order))
            waiting.data_bytes -= len(data)
            self._cost -= len(data) + _ITEM_OVERHEAD
            try:
                self._unpacker.store_item(key[0], item, memoryview(data))
            except MessageError as error:
                self._sink.reject(repr(key[1]), error)
        if not waiting.order:
            self._forget(key)

    def _collect_frame(self, key: Key, piece: Piece, item: Item, data: memoryview) -> None:
        if key in self._waiting and self._waiting[key].frame_index != piece.index:
            if self._waiting[key].frame_index > piece.index:
                return
            self._forget(key)
        # A frame that was begun may always be finished, or a full buffer would never drain.
        if key not in self._waiting:
            reserved = sum(_frame_size(each) for each in self._waiting.values())
            if piece.size > piece.length and reserved + piece.size > self._room:
                return
            self._waiting[key] = _Waiting(frame_index=piece.index)
        waiting = self._waiting[key]
        self._hold(key, piece.offset, item, data, urgent=True)
        if waiting.data_bytes >= piece.size:
            self._forget(key)
            for offset in sorted(waiting.items):
                part, payload = waiting.items[offset]
                self._unpacker.store_item(key[0], part, memoryview(payload))

    def _forget(self, key: Key) -> None:
        if (waiting := self._waiting.pop(key, None)) is not None:
            self._cost -= waiting.cost


def _reach(item: Item) -> int:
    """Of two items that start at one place, the one that reaches further is kept."""
    content = item.content
    return content.end if isinstance(content, Stretch) else content.index if content else 0


def _frame_size(waiting: _Waiting) -> int:
    content = next((item.content for item, _ in waiting.items.values()), None)
    return content.size if isinstance(content, Piece) else 0

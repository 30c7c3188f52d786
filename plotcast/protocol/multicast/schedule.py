"""What is still to be sent of one worker, in its stream or its repeat, and the updates for it."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator

import msgspec
import numpy as np

from plotcast.limits import KIB
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.protocol import encoding, envelope
from plotcast.protocol.messages import Item, Piece, Report, Stretch
from plotcast.protocol.multicast.messages import MulticastUpdate
from plotcast.protocol.multicast.ranges import Range, union
from plotcast.store.ahead import Segment
from plotcast.store.attributes import MEMBERSHIP, Attributes
from plotcast.store.liveness import SILENT_SECONDS, Presence
from plotcast.store.store import Store
from plotcast.store.tracks import ObjectTrack, Record, ScalarTrack, Track

# A packet that is not repaired loses its whole update, so updates are small.
PIECE_BYTES = 24 * KIB
_ITEM_OVERHEAD = 64
_MOST_RANGES = 256  # of one plot; a viewer asks again for the others
_TOPIC = bytes(envelope.TOPIC_BYTES)

Sent = Callable[[int, str, Range], None]
"""Is told a sequence, and the plot and indices that are whole with that update."""


class _Part(msgspec.Struct):
    item: Item
    data: tuple[bytes | bytearray | memoryview, ...] = ()
    completes: Range | None = None

    @property
    def size(self) -> int:
        return _ITEM_OVERHEAD + len(self.item.tally.name) + sum(map(len, self.data))


class Schedule:
    """`news`, `frames` and `history` each give their next updates, or none if they are through.

    The updates of one call must go out together: a viewer of the first release takes the pieces of
    a text or histogram only one straight after the other.
    """

    def __init__(self, store: Store, publisher: str, epoch: int, sent: Sent | None = None) -> None:
        self.sequence = 0
        self.overview_ended = 0
        """The sequence with which the last overview did."""
        self._store, self._publisher, self._epoch, self._sent = store, publisher, epoch, sent
        self._cursors: dict[str, int] = {}  # what lies below is no news
        self._news: OrderedDict[str, None] = OrderedDict()
        self._frames: OrderedDict[str, None] = OrderedDict()
        self._transfer: Iterator[_Part] | None = None
        self._transferred = ("", -1)
        self._wanted: OrderedDict[str, list[Range]] = OrderedDict()
        self._oldest_first: set[str] = set()
        self._overview: list[str] | None = None
        self._overview_began = self._newest_rows = 0
        self._told: Attributes = {}

    @property
    def presence(self) -> Presence:
        return self._store.liveness.presences[self._publisher]

    @property
    def names(self) -> list[str]:
        return self._store.names.get(self._publisher, [])

    @property
    def has_news(self) -> bool:
        return bool(self._news or self._frames or self._transfer)

    @property
    def has_history(self) -> bool:
        return bool(self._wanted) or self.is_giving_overview

    @property
    def is_giving_overview(self) -> bool:
        return self._overview is not None

    def notice(self, names: Iterable[str]) -> None:
        for name in names:
            (self._frames if _has_frames(self._track(name)) else self._news).setdefault(name)

    def skip_to_present(self) -> None:
        """All that there is now becomes history, which is sent only if it is wanted."""
        self._cursors = {name: self._track(name).end for name in self.names}
        for queue in (self._news, self._frames, self._wanted, self._oldest_first):
            queue.clear()
        self._transfer = self._overview = None

    def begin_overview(self, rows: int) -> None:
        """All attributes and tallies, and about that many points: the newest of each scalar."""
        self._overview, self._overview_began = self.names[::-1], 0
        plots = sum(not is_system(name) for name in self.names)
        self._newest_rows = max(1, min(PIECE_BYTES // POINT_BYTES, rows // (plots or 1)))

    def want(self, name: str, indices: Range, *, oldest_first: bool) -> None:
        """As far as they are no news, which will be sent anyway."""
        start, end = indices[0], min(indices[1], self._cursors.get(name, 0))
        if start >= end:
            return
        track = self._track(name)
        if isinstance(track, ObjectTrack) and track.is_frame:
            record = track.next_record(start)
            is_under_way = record and self._transfer and self._transferred == (name, record.index)
            if record and record.index < end and not is_under_way:
                self._cursors[name] = record.index
                self._frames.setdefault(name)
        elif len(known := self._wanted.get(name, [])) < _MOST_RANGES:
            self._wanted[name] = union([*known, (start, end)])
            if oldest_first:
                self._oldest_first.add(name)

    def news(self) -> list[bytes]:
        parts = _gather(self._next_news)
        attributes = self._untold_attributes()
        return self._pack(parts, attributes) if parts or attributes else []

    def frames(self) -> list[bytes]:
        """One at a time, and each to its end, even if a newer one has come."""
        parts = _gather(self._next_piece)
        return self._pack(parts, self._untold_attributes()) if parts else []

    def history(self) -> list[bytes]:
        if self._overview is None:
            parts = _gather(self._next_wanted)
            return self._pack(parts, self._untold_attributes()) if parts else []
        if not self._overview_began:
            self._overview_began, self._told = self.sequence + 1, {}
        parts = _gather(self._next_newest)
        if self._overview:
            return self._pack(parts, self._untold_attributes())
        updates = self._pack(parts, self._untold_attributes(), self._overview_began)
        self._overview, self.overview_ended = None, self.sequence
        return updates

    def heartbeat(self, *, may_end: bool) -> bytes:
        """An ending comes with all attributes, since it may be the last that a viewer hears."""
        has_ended = may_end and self.presence.ended
        return self._update([], self.presence.attributes if has_ended else {}, has_ended=has_ended)

    def _track(self, name: str) -> Track:
        return self._store.tracks[self._publisher, name]

    def _untold_attributes(self) -> Attributes:
        told, self._told = self._told, self.presence.attributes
        if told is self._told:
            return {}
        return {key: each for key, each in self._told.items() if told.get(key) is not each}

    def _next_news(self) -> list[_Part] | None:
        if not self._news:
            return None
        name = self._news.popitem(last=False)[0]
        track = self._track(name)
        start = self._cursors.get(name, 0)
        parts, (_, self._cursors[name]) = _read(track, (start, track.end), oldest_first=True)
        if self._cursors[name] < track.end:
            self._news[name] = None
        return parts or [_Part(Item(track.tally))]

    def _next_wanted(self) -> list[_Part] | None:
        """Points go newest first. Other series are not shown beyond a gap, so go in order."""
        if not self._wanted:
            return None
        name, ranges = self._wanted.popitem(last=False)
        track = self._track(name)
        oldest_first = name in self._oldest_first or not isinstance(track, ScalarTrack)
        start, end = ranges.pop(0 if oldest_first else -1)
        parts, read = _read(track, (start, end), oldest_first=oldest_first)
        if ranges := union([*ranges, (start, read[0]), (read[1], end)]):
            self._wanted[name] = ranges
        else:
            self._oldest_first.discard(name)
        return parts

    def _next_newest(self) -> list[_Part] | None:
        if not self._overview:
            return None
        track = self._track(self._overview.pop())
        if not (isinstance(track, ScalarTrack) and track.end):
            return [_Part(Item(track.tally))]
        rows = 1 if is_system(track.tally.name) else self._newest_rows
        return [_points(track, track.read_between(0, track.end, rows, from_end=True))]

    def _next_piece(self) -> list[_Part] | None:
        if self._transfer is None:
            if not self._frames:
                return None
            name = self._frames.popitem(last=False)[0]
            track = self._track(name)
            assert isinstance(track, ObjectTrack)
            record, self._cursors[name] = track.next_record(self._cursors.get(name, 0)), track.end
            if record is None:
                return [_Part(Item(track.tally))]
            self._transfer, self._transferred = _pieces(track, record, 0), (name, record.index)
        part = next(self._transfer)
        if part.completes:
            self._transfer = None
        return [part]

    def _pack(self, parts: list[_Part], attributes: Attributes, overview: int = 0) -> list[bytes]:
        updates, batch, size = [], list[_Part](), 0
        for part in parts:
            if size >= PIECE_BYTES:
                updates.append(self._update(batch, attributes))
                batch, size, attributes = [], 0, {}
            batch.append(part)
            size += part.size
        return [*updates, self._update(batch, attributes, overview)]

    def _update(
        self,
        parts: list[_Part],
        attributes: Attributes,
        overview: int = 0,
        *,
        has_ended: bool = False,
    ) -> bytes:
        """With the identity and the membership, since any update may be a viewer's first."""
        presence = self.presence
        state, age = presence.state, round(max(0.0, time.time() - presence.last_heard), 2)
        if presence.ended and not has_ended:
            state = "silent" if age > SILENT_SECONDS else "live"
        if MEMBERSHIP in presence.attributes:
            attributes = attributes | {MEMBERSHIP: presence.attributes[MEMBERSHIP]}
        report = Report(
            self._publisher,
            identity=presence.identity,
            state=state,
            items=[part.item for part in parts],
            age=age,
            total=self._store.totals[self._publisher],
            attributes=attributes,
        )
        self.sequence += 1
        for part in parts:
            if self._sent and part.completes:
                self._sent(self.sequence, part.item.tally.name, part.completes)
        update = MulticastUpdate(self._epoch, self.sequence, [report], overview=overview)
        return envelope.pack(_TOPIC, update, [memoryview(b) for p in parts for b in p.data])


def _gather(take: Callable[[], list[_Part] | None]) -> list[_Part]:
    parts, size = list[_Part](), 0
    while size < PIECE_BYTES and (more := take()) is not None:
        parts += more
        size += sum(part.size for part in more)
    return parts


def _has_frames(track: Track) -> bool:
    return isinstance(track, ObjectTrack) and track.is_frame


def _read(track: Track, indices: Range, *, oldest_first: bool) -> tuple[list[_Part], Range]:
    """Some of those values of a series, and which indices that has settled."""
    start, end = indices
    if start >= end:
        return [], indices
    if isinstance(track, ScalarTrack):
        rows = PIECE_BYTES // POINT_BYTES
        segment = track.read_between(start, end, rows, from_end=not oldest_first)
        return [_points(track, segment)], (segment.start, segment.end)
    assert isinstance(track, ObjectTrack)
    # Also one past `end`: if those that were wanted are gone, its `follows` says so.
    if (record := track.next_record(start)) is None:
        return [], indices
    return list(_pieces(track, record, start)), (start, record.index + 1)


def _points(track: Track, segment: Segment) -> _Part:
    stretch = Stretch(segment.start, segment.end, len(segment.data) // POINT_BYTES)
    indices = () if segment.indices is None else (segment.indices.view(np.uint8).data,)
    return _Part(Item(track.tally, stretch), (segment.data, *indices), (stretch.start, stretch.end))


def _pieces(track: ObjectTrack, record: Record, settles_from: int) -> Iterator[_Part]:
    plot, follows = record.plot, track.predecessor_end(record.index)
    description, payload = encoding.encode(plot)
    for offset in range(0, len(payload) or 1, PIECE_BYTES):
        data = payload[offset : offset + PIECE_BYTES]
        piece = Piece(
            record.index,
            plot.step,
            plot.time,
            size=len(payload),
            offset=offset,
            length=len(data),
            description=b"" if offset else description,
            follows=follows,
        )
        is_last = offset + len(data) == len(payload)
        completes = (settles_from, record.index + 1) if is_last else None
        yield _Part(Item(track.tally, piece), (data,), completes)

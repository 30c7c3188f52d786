"""Keeps track of what is still to be sent of one worker, and packs it into updates.

A worker's stream and its repeat each have a Schedule. It has three queues, which its owner serves
in turn, so that none holds up the others:

    news        the values of series that were logged after a cursor, oldest first
    frames      the newest frame of each plot that has changed
    history     an overview, and ranges below the cursors that were asked for or belong to a lap
"""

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
_MOST_RANGES = 256  # for one plot. A viewer asks again for the others.
_TOPIC = bytes(envelope.TOPIC_BYTES)

Sent = Callable[[int, str, Range], None]
"""This is called with an update's sequence, and a plot and the indices that it completes."""


class _LoadedItem(msgspec.Struct):
    """An Item with its data, and the indices that a viewer has whole once this has come."""

    item: Item
    data: tuple[bytes | bytearray | memoryview, ...] = ()
    completes: Range | None = None

    @property
    def size(self) -> int:
        return _ITEM_OVERHEAD + len(self.item.tally.name) + sum(map(len, self.data))


class Schedule:
    """`news`, `frames` and `history` each return their next updates, or none if they are through.

    That is one update, unless a long text or histogram needs more. Updates are numbered as they are
    made, so they must be sent in that order.
    """

    def __init__(self, store: Store, publisher: str, epoch: int, sent: Sent | None = None) -> None:
        self.sequence = 0
        self.overview_ended = 0
        """The sequence of the last update of the latest overview."""
        self._store, self._publisher, self._epoch, self._sent = store, publisher, epoch, sent
        self._cursors: dict[str, int] = {}  # A plot's indices below its cursor are history.
        self._news: OrderedDict[str, None] = OrderedDict()
        self._frames: OrderedDict[str, None] = OrderedDict()
        self._transfer: Iterator[_LoadedItem] | None = None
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
        """Makes all values so far history, which is sent only if it is wanted."""
        self._cursors = {name: self._track(name).end for name in self.names}
        for queue in (self._news, self._frames, self._wanted, self._oldest_first):
            queue.clear()
        self._transfer = self._overview = None

    def begin_overview(self, rows: int) -> None:
        """Queues all attributes and tallies, and the scalars' newest points, `rows` in all."""
        self._overview, self._overview_began = self.names[::-1], 0
        plots = sum(not is_system(name) for name in self.names)
        self._newest_rows = max(1, min(PIECE_BYTES // POINT_BYTES, rows // (plots or 1)))

    def want(self, name: str, indices: Range, *, oldest_first: bool) -> None:
        """Queues those of the indices that are history. News is sent without being wanted."""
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
        """Frames are sent one at a time, and each to its end, even if a newer one has come."""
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
        """Returns an update without items. Only this ever reports the worker's end, if it may.

        An ending comes with all attributes, since it may be the last that a viewer hears.
        """
        has_ended = may_end and self.presence.ended
        return self._update([], self.presence.attributes if has_ended else {}, has_ended=has_ended)

    def _track(self, name: str) -> Track:
        return self._store.tracks[self._publisher, name]

    def _untold_attributes(self) -> Attributes:
        told, self._told = self._told, self.presence.attributes
        if told is self._told:
            return {}
        return {key: value for key, value in self._told.items() if told.get(key) is not value}

    def _next_news(self) -> list[_LoadedItem] | None:
        if not self._news:
            return None
        name = self._news.popitem(last=False)[0]
        track = self._track(name)
        start = self._cursors.get(name, 0)
        parts, (_, self._cursors[name]) = _read(track, (start, track.end), oldest_first=True)
        if self._cursors[name] < track.end:
            self._news[name] = None
        return parts or [_LoadedItem(Item(track.tally))]

    def _next_wanted(self) -> list[_LoadedItem] | None:
        """Points go newest first. Other series go in order, as they show nothing past a gap."""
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

    def _next_newest(self) -> list[_LoadedItem] | None:
        if not self._overview:
            return None
        track = self._track(self._overview.pop())
        if not (isinstance(track, ScalarTrack) and track.end):
            return [_LoadedItem(Item(track.tally))]
        rows = 1 if is_system(track.tally.name) else self._newest_rows
        return [_points(track, track.read_between(0, track.end, rows, from_end=True))]

    def _next_piece(self) -> list[_LoadedItem] | None:
        if self._transfer is None:
            if not self._frames:
                return None
            name = self._frames.popitem(last=False)[0]
            track = self._track(name)
            assert isinstance(track, ObjectTrack)
            record, self._cursors[name] = track.next_record(self._cursors.get(name, 0)), track.end
            if record is None:
                return [_LoadedItem(Item(track.tally))]
            self._transfer, self._transferred = _pieces(track, record, 0), (name, record.index)
        part = next(self._transfer)
        if part.completes:
            self._transfer = None
        return [part]

    def _pack(
        self, parts: list[_LoadedItem], attributes: Attributes, overview: int = 0
    ) -> list[bytes]:
        updates, batch, size = [], list[_LoadedItem](), 0
        for part in parts:
            if size >= PIECE_BYTES:
                updates.append(self._update(batch, attributes))
                batch, size, attributes = [], 0, {}
            batch.append(part)
            size += part.size
        return [*updates, self._update(batch, attributes, overview)]

    def _update(
        self,
        parts: list[_LoadedItem],
        attributes: Attributes,
        overview: int = 0,
        *,
        has_ended: bool = False,
    ) -> bytes:
        """Packs one update. It has the identity and membership, as it may be a viewer's first."""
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


def _gather(take: Callable[[], list[_LoadedItem] | None]) -> list[_LoadedItem]:
    parts, size = list[_LoadedItem](), 0
    while size < PIECE_BYTES and (more := take()) is not None:
        parts += more
        size += sum(part.size for part in more)
    return parts


def _has_frames(track: Track) -> bool:
    return isinstance(track, ObjectTrack) and track.is_frame


def _read(track: Track, indices: Range, *, oldest_first: bool) -> tuple[list[_LoadedItem], Range]:
    """Returns items for some of those values of a series, and the indices that they cover."""
    start, end = indices
    if start >= end:
        return [], indices
    if isinstance(track, ScalarTrack):
        rows = PIECE_BYTES // POINT_BYTES
        segment = track.read_between(start, end, rows, from_end=not oldest_first)
        return [_points(track, segment)], (segment.start, segment.end)
    assert isinstance(track, ObjectTrack)
    # The record may lie past `end`. Its `follows` then tells that the wanted ones are gone.
    if (record := track.next_record(start)) is None:
        return [], indices
    return list(_pieces(track, record, start)), (start, record.index + 1)


def _points(track: Track, segment: Segment) -> _LoadedItem:
    stretch = Stretch(segment.start, segment.end, len(segment.data) // POINT_BYTES)
    indices = () if segment.indices is None else (segment.indices.view(np.uint8).data,)
    return _LoadedItem(
        Item(track.tally, stretch), (segment.data, *indices), (stretch.start, stretch.end)
    )


def _pieces(track: ObjectTrack, record: Record, settles_from: int) -> Iterator[_LoadedItem]:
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
        yield _LoadedItem(Item(track.tally, piece), (data,), completes)

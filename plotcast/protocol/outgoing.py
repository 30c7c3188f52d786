"""The sending half of delivery: what one viewer still lacks, and how much it may be sent.

Indices. Every value that a worker logs under a name gets the next index of that name, from 0. What
a viewer has is therefore one number for each plot, and a value that arrives twice is stored once.

Catching up is the same as live delivery. Nothing is queued for a viewer. Its stream holds a cursor
into each track of the Store, and reads on from there whenever the viewer has room. A live, a late
and a restarted viewer differ only in where their cursors stand. Plots take turns, so a long history
does not hold up the other plots. A cursor moves over every value of a series, but jumps to the
newest frame.

    publisher                               viewer (incoming.py)
    Hello                           ->
                                    <-      Resume(epoch 1, the indices that it has)
    Update(epoch 1, sequence 1)     ->
    Update(epoch 1, sequence 2)     ->      lost or damaged
    Update(epoch 1, sequence 3)     ->      the viewer sees the gap
                                    <-      Resume(epoch 2, the indices that it has)
    Update(epoch 2, sequence 1)     ->
                                    <-      Ack(epoch 2, sequence 1)

Bundles. The Store's new bundles are passed on as they are, for each scalar whose cursor stands at
the start of its stretch. Any other scalar is served by itself, and so catches up. If too many
bundles wait, they are forgotten, and all of their publisher's plots are served that way.

Repair. No message is kept to be sent again. A Resume makes a new stream at the viewer's indices,
and the epoch tells its updates from those of the old one that are still on their way.

The window. A stream pauses while WINDOW_BYTES are unacknowledged, so a frozen viewer costs the
worker one window and no more. Each Ack wakes the training process, so an Update asks for one only
at a flush, at every few heartbeats, after a quarter of the window, or if it holds a slot of shared
memory.

Resting. A message costs its reader about the same whatever it holds. So a relay with many workers
asks each, in its Acks, to rest between updates. A backlog, a heartbeat and a flush do not wait.

Flushing. A clock counts the Store's changes. Each Update notes its horizon: the clock up to which
everything has now been sent. An Ack makes that horizon `acknowledged`. A flush notes the clock, and
is done when every stream has acknowledged that much.

Attributes. A report has those that have changed since the stream last told them, so a viewer knows
a value's run before it gets the value.

The end. "Finished" is told only after all of that publisher's values, so a viewer that hears it
lacks nothing. If exit cannot wait for that, `farewell` leaves the tallies, and the viewer at least
knows how much it missed.
"""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from itertools import islice, repeat
from typing import NamedTuple

import msgspec
import numpy as np

from plotcast.limits import KIB, MIB
from plotcast.plots.series import POINT_BYTES, is_system
from plotcast.protocol import encoding
from plotcast.protocol.messages import Ack, Item, Piece, Report, Resume, Stretch, Stretches, Update
from plotcast.store.attributes import Attributes
from plotcast.store.bundles import Bundle, Ints, padded
from plotcast.store.identity import is_among
from plotcast.store.liveness import ENDED, SILENT_SECONDS, State
from plotcast.store.store import Key, Store
from plotcast.store.tracks import ObjectTrack, Record, ScalarTrack

WINDOW_BYTES = 4 * MIB
UPDATE_BYTES = 512 * KIB
_UPDATE_OVERHEAD = 1 * KIB
_ITEM_OVERHEAD = 128
_MOST_REPORTS = 256
_BEATS_PER_ACK = 5
LONGEST_REST_SECONDS = 1.0
_MOST_BUNDLED_BYTES = 16 * MIB
_MOST_NEW_NAMES = 2048  # So many fit into a message, however long they are.
_NO_NUMBERS: Ints = np.empty(0, np.int64)


class _Transfer(msgspec.Struct):
    """A plot object that is partly sent. It is sent to its end even if a newer one comes."""

    key: Key
    clock: int
    record: Record
    description: bytes
    payload: memoryview
    offset: int = 0


class _InFlight(msgspec.Struct, gc=False):
    """An Update that was sent and is not yet acknowledged."""

    sequence: int
    cost: int
    horizon: int
    names: list[str]
    bundles: list[Bundle]
    pinned: list[Record]  # Holding these keeps their slots from being reused during a read.


class _Group(NamedTuple):
    """The values of one Report."""

    publisher: str
    items: list[Item]
    bundle: Stretches | None = None


class _Cursors:
    """How far a viewer has been sent each plot of one publisher, by its number in the Store."""

    def __init__(self) -> None:
        self.ends = self.numbers = _NO_NUMBERS
        """The next index to send, and the number that bundles have given the name, or -1."""
        self.named = 0


class _UpdateDraft:
    """An Update that is being filled."""

    def __init__(self) -> None:
        self.groups: list[_Group] = []  # in the body's order
        self.names: list[str] = []
        self.bundles: list[Bundle] = []
        self.buffers: list[memoryview] = []
        self.pinned: list[Record] = []
        self.attributes: dict[str, Attributes] = {}
        self.cost = _UPDATE_OVERHEAD

    def attach(self, buffer: memoryview) -> None:
        self.buffers.append(buffer)
        self.cost += len(buffer)


class OutgoingStream:
    """Makes the updates for one viewer, for one epoch."""

    def __init__(
        self,
        store: Store,
        resume: Resume,
        clock: int,
        skipped: Counter[str],
    ) -> None:
        """`clock` counts the store's changes. Skipped frames are added to `skipped` by kind."""
        self.acknowledged = -1
        """The viewer has every change up to this clock."""
        self.rest_seconds = 0.0
        """How long the viewer has asked this stream to rest between two updates."""
        self._store = store
        self._presences = store.liveness.presences
        self._resume = resume
        self._skipped = skipped
        self._cursors: dict[str, _Cursors] = {}
        for publisher, have in resume.have.items():
            for name, end in have.items():
                if (key := (publisher, name)) in store.tracks:
                    self._move(key, min(store.end_of(key), end))
        self._bundles: deque[tuple[str, Bundle, int]] = deque()  # each with its clock
        self._bundled_bytes = 0
        self._lagging: dict[str, int] = {}  # The clock of each one's first forgotten bundle.
        # The plots with something to send, in serving order, and the clock since which each has
        # waited. A plain dict would be slow to give up its first key.
        self._pending: OrderedDict[Key, int] = OrderedDict()
        self._unreported: dict[str, None] = {}
        # Each publisher's state and the time it was last heard, as of its last report.
        self._told: dict[str, tuple[State, float]] = {}
        self._described: dict[str, Attributes] = {}
        self._transfer: _Transfer | None = None
        self._sequence = 0
        self._in_flight: deque[_InFlight] = deque()
        self._cost_in_flight = 0
        self._cost_since_ack_request = self._beats = 0
        self._is_due = self._ack_wanted = False
        self._rests_until = 0.0
        self._clock = 0
        for publisher in store.shelves:
            self._notice_all(publisher)
        self._clock = clock
        self.request_ack()

    def notice(self, changed: Iterable[Key], clock: int) -> None:
        """Queues those plots, which changed when the Store's clock became `clock`."""
        self._clock = clock
        publisher, is_wanted = None, False
        for key in changed:
            if key[0] != publisher:
                publisher, is_wanted = key[0], self._wants(key[0])
            if is_wanted:
                self._pending.setdefault(key, clock)

    def notice_bundle(self, publisher: str, bundle: Bundle) -> None:
        """Queues a bundle that came with the changes that were noticed last."""
        if publisher in self._lagging or not self._wants(publisher):
            return
        self._bundles.append((publisher, bundle, self._clock))
        self._bundled_bytes += bundle.points.nbytes
        if self._bundled_bytes > _MOST_BUNDLED_BYTES:
            for forgotten, _, clock in self._bundles:
                self._lagging.setdefault(forgotten, clock)
            self._bundles, self._bundled_bytes = deque(), 0

    def notice_attributes(self, publishers: Iterable[str]) -> None:
        for publisher in filter(self._wants, publishers):
            self._unreported[publisher], self._is_due = None, True
            if publisher not in self._told:  # Its run's id may only now be one that is wanted.
                self._notice_all(publisher)

    def request_ack(self) -> None:
        self.beat()
        self._ack_wanted = True

    def beat(self) -> None:
        """Makes an Update due even without news. It reports all who were heard since the last."""
        self._is_due, self._beats = True, self._beats + 1
        self._ack_wanted |= self._beats % _BEATS_PER_ACK == 0
        for publisher, presence in self._presences.items():
            is_old_news = self._told.get(publisher) == (presence.state, presence.last_heard)
            if not is_old_news and self._wants(publisher):
                self._unreported[publisher] = None

    def acknowledge(self, ack: Ack) -> None:
        if ack.epoch != self._resume.epoch:
            return
        self.rest_seconds = min(ack.rest, LONGEST_REST_SECONDS)
        while self._in_flight and self._in_flight[0].sequence <= ack.sequence:
            done = self._in_flight.popleft()
            self._cost_in_flight -= done.cost
            self.acknowledged = done.horizon

    def unconfirmed(self) -> list[str]:
        """Returns the names of the plots of which the viewer may lack a part."""
        sent = [name for update in self._in_flight for name in update.names]
        bundles = [bundle for update in self._in_flight for bundle in update.bundles]
        for bundle in (*bundles, *(waiting for _, waiting, _ in self._bundles)):
            sent += bundle.names
        for publisher in self._lagging:
            sent += self._store.names.get(publisher, ())
        return list(dict.fromkeys([*sent, *(name for _, name in self._pending)]))

    def next_update(self) -> tuple[Update, list[memoryview]] | None:
        """Returns an Update and the parts of its body, or None if none may be sent now."""
        if self._cost_in_flight >= WINDOW_BYTES or not (self._has_backlog or self._is_due):
            return None
        now = time.monotonic()
        if now < self._rests_until and not self._is_due:
            return None
        draft = _UpdateDraft()
        while self._lagging:
            publisher, since = self._lagging.popitem()
            self._queue(publisher, self._store.names.get(publisher, ()), since)
        # Half of the room is kept, so that a flood of bundles does not hold up the other plots.
        while self._bundles and draft.cost < UPDATE_BYTES // 2:
            self._serve_bundle(draft)
        while self._pending and draft.cost < UPDATE_BYTES:
            self._serve_next(draft)
        reports = self._reports(draft)
        self._sequence += 1
        wants_ack = self._expect_ack(draft)
        self._rests_until = 0.0 if self._has_backlog else now + self.rest_seconds
        if not self._has_backlog and not self._unreported:
            self._is_due = self._ack_wanted = False
        return Update(self._resume.epoch, self._sequence, reports, wants_ack), draft.buffers

    @property
    def _has_backlog(self) -> bool:
        return bool(self._pending or self._bundles or self._lagging)

    def _notice_all(self, publisher: str) -> None:
        if shelf := self._store.shelves.get(publisher):
            self.notice(((publisher, track.tally.name) for track in shelf.tracks()), self._clock)
            for bundle in shelf.bundles:
                self.notice_bundle(publisher, bundle)

    def _queue(self, publisher: str, names: Iterable[str], since: int) -> None:
        for key in zip(repeat(publisher), names):
            self._pending[key] = min(since, self._pending.get(key, since))

    def _cursors_of(self, publisher: str) -> _Cursors:
        cursors = self._cursors.get(publisher) or self._cursors.setdefault(publisher, _Cursors())
        if len(cursors.ends) < (size := len(self._store.names[publisher])):
            cursors.ends = padded(cursors.ends, size, 0)
            cursors.numbers = padded(cursors.numbers, size, -1)
        return cursors

    def _cursor(self, key: Key) -> int:
        number = self._store.shelves[key[0]].roster.numbers[key[1]]
        return int(self._cursors_of(key[0]).ends.item(number))

    def _move(self, key: Key, end: int) -> None:
        self._cursors_of(key[0]).ends[self._store.shelves[key[0]].roster.numbers[key[1]]] = end

    def _wants(self, publisher: str) -> bool:
        presence, runs = self._presences[publisher], self._resume.runs
        if presence.evicted:
            return False
        is_named = not runs or is_among(runs, presence.identity.run, presence.run_id)
        return is_named or presence.identity.stands_in  # Only the viewer can tell whose it is.

    def _describe(self, publisher: str, draft: _UpdateDraft) -> None:
        """Adds those of the publisher's attributes that the viewer lacks."""
        presence, told = self._presences[publisher], self._described.get(publisher, {})
        if presence.attributes is not told:
            news = {key: a for key, a in presence.attributes.items() if told.get(key) is not a}
            self._described[publisher] = presence.attributes
            draft.attributes[publisher] = news
            draft.cost += sum(len(attribute.value) for attribute in news.values())

    def _expect_ack(self, draft: _UpdateDraft) -> bool:
        """Counts the update as in flight, and tells whether it should ask for an Ack."""
        horizon = min(self._pending.values(), default=self._clock + 1) - 1
        if self._bundles:
            horizon = min(horizon, self._bundles[0][2] - 1)
        self._in_flight.append(
            _InFlight(self._sequence, draft.cost, horizon, draft.names, draft.bundles, draft.pinned)
        )
        self._cost_in_flight += draft.cost
        self._cost_since_ack_request += draft.cost
        # Each acknowledgement wakes the training process, so they are asked for sparingly.
        if self._ack_wanted or draft.pinned or self._cost_since_ack_request >= WINDOW_BYTES // 4:
            self._cost_since_ack_request = 0
            return True
        return False

    def _reports(self, draft: _UpdateDraft) -> list[Report]:
        unsent: set[str] | None = None
        now = time.time()
        reports = []
        groups = draft.groups
        for publisher in islice(self._unreported, _MOST_REPORTS):
            if draft.cost < UPDATE_BYTES or not groups:
                self._describe(publisher, draft)
                groups.append(_Group(publisher, []))
        for publisher, items, bundle in groups:
            self._unreported.pop(publisher, None)
            presence = self._presences[publisher]
            age = max(0.0, now - presence.last_heard)
            state = presence.state
            if state in ENDED:  # A viewer that hears of an end must have all that came before it.
                if unsent is None:
                    unsent = {key[0] for key in self._pending} | {b[0] for b in self._bundles}
                if publisher in unsent:
                    state = "silent" if age > SILENT_SECONDS else "live"
            known = publisher in self._told
            self._told[publisher] = state, presence.last_heard
            total, identity = self._store.totals[publisher], None if known else presence.identity
            attributes = draft.attributes.pop(publisher, {})
            reports.append(
                Report(publisher, identity, state, items, age, total, attributes, bundle)
            )
            draft.cost += _ITEM_OVERHEAD
        return reports

    def _begin_group(self, draft: _UpdateDraft, group: _Group) -> None:
        self._describe(group.publisher, draft)
        self._unreported.pop(group.publisher, None)
        draft.groups.append(group)

    def _serve_bundle(self, draft: _UpdateDraft) -> None:
        """Adds the oldest bundle that waits, or as much of it as fits."""
        publisher, bundle, clock = self._bundles.popleft()
        self._bundled_bytes -= bundle.points.nbytes
        if publisher not in self._store.shelves:  # Its run was evicted.
            return
        cursors = self._cursors_of(publisher)
        has_new_names = cursors.numbers[bundle.numbers].min() < 0
        most_names = _MOST_NEW_NAMES if has_new_names else len(bundle)
        bundle, *rest = bundle.split(most_names, UPDATE_BYTES // POINT_BYTES)
        self._bundles.extendleft((publisher, part, clock) for part in reversed(rest))
        self._bundled_bytes += sum(part.points.nbytes for part in rest)
        ends = cursors.ends[bundle.numbers]
        is_next = (ends == bundle.starts) & self._resume.bundles
        behind = bundle.numbers[~is_next & (ends < bundle.ends)]
        self._queue(publisher, bundle.roster.at(behind), clock)
        if not (bundle := bundle.select(is_next)):
            return
        new = bundle.numbers[cursors.numbers[bundle.numbers] < 0]
        cursors.numbers[new] = np.arange(cursors.named, cursors.named + len(new))
        cursors.named += len(new)
        cursors.ends[bundle.numbers], names = bundle.ends, bundle.roster.at(new)
        stretches = encoding.encode_columns(bundle, cursors.numbers[bundle.numbers], names)
        self._begin_group(draft, _Group(publisher, [], stretches))
        draft.attach(bundle.data)
        draft.bundles.append(bundle)
        draft.cost += _ITEM_OVERHEAD + 4 * sum(map(len, names))

    def _serve_next(self, draft: _UpdateDraft) -> None:
        """Adds one item of the plot whose turn it is, and sends that plot to the back."""
        key = next(iter(self._pending))
        if self._transfer and self._transfer.key not in self._store.tracks:  # Its run was evicted.
            self._transfer = None
        if (track := self._store.tracks.get(key)) is None:
            del self._pending[key]
            return
        content: Stretch | Piece | None = None
        if isinstance(track, ScalarTrack):
            content = self._next_stretch(key, track, draft)
        elif isinstance(track, ObjectTrack):
            # Objects go one at a time, so a viewer holds at most one that is half assembled.
            self._transfer = self._transfer or self._begin_transfer(key, track)
            if self._transfer is not None:
                self._pending.move_to_end(key)
                key = self._transfer.key
                content = self._next_piece(self._transfer, draft)
        track = self._store.tracks[key]
        draft.cost += _ITEM_OVERHEAD + 4 * len(key[1])
        if not draft.groups or draft.groups[-1].publisher != key[0]:
            self._begin_group(draft, _Group(key[0], []))
        draft.groups[-1].items.append(Item(track.tally, content))
        draft.names.append(key[1])
        since = self._pending.pop(key)
        if self._cursor(key) < track.end:
            self._pending[key] = since

    def _next_stretch(self, key: Key, track: ScalarTrack, draft: _UpdateDraft) -> Stretch | None:
        start = self._cursor(key)
        if start == track.end:
            return None
        data, end, indices = track.read(start, UPDATE_BYTES // POINT_BYTES)
        rows = len(data) // POINT_BYTES
        draft.attach(data)
        if indices is not None and rows < end - start:
            draft.attach(indices.view(np.uint8).data)
        self._move(key, end)
        return Stretch(start, end, rows)

    def _begin_transfer(self, key: Key, track: ObjectTrack) -> _Transfer | None:
        start = self._cursor(key)
        record = track.next_record(start)
        if track.is_frame:
            self._skipped[track.tally.kind] += (record.index if record else track.end) - start
        if record is None:
            self._move(key, track.end)
            return None
        return _Transfer(key, self._clock, record, *encoding.encode(record.plot))

    def _next_piece(self, transfer: _Transfer, draft: _UpdateDraft) -> Piece:
        record, size, offset = transfer.record, len(transfer.payload), transfer.offset
        slot = record.slot if self._resume.shared_memory else None
        length = 0 if slot else min(size - offset, UPDATE_BYTES)
        description = b"" if offset else transfer.description
        draft.cost += len(description)
        if slot:
            draft.pinned.append(record)
            draft.cost += size
        else:
            draft.attach(transfer.payload[offset : offset + length])
            transfer.offset += length
        if slot or transfer.offset == size:
            self._transfer = None
            self._move(transfer.key, record.index + 1)
            if record.plot.is_frame:  # It covers all that was logged before its transfer began.
                self._pending[transfer.key] = transfer.clock + 1
        plot = record.plot
        return Piece(record.index, plot.step, plot.time, size, offset, length, description, slot)


def farewell(store: Store) -> Update:
    """Returns only the last tallies, from which a viewer that fell behind learns what it missed.

    System metrics are left out, since the job did not log them.
    """
    items: dict[str, list[Item]] = {publisher: [] for publisher in store.liveness.presences}
    room = WINDOW_BYTES
    for (publisher, name), track in store.tracks.items():
        room -= _ITEM_OVERHEAD + len(name.encode())
        if room > 0 and not is_system(name):
            items[publisher].append(Item(track.tally))
    reports = [
        Report(key, known.identity, known.state, items[key], attributes=known.attributes)
        for key, known in store.liveness.presences.items()
    ]
    return Update(0, 0, reports)

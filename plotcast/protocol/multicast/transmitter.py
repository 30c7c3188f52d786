"""All that one host sends on one interface: whose turn it is, and how much may go."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from plotcast.protocol.multicast.messages import Request
from plotcast.protocol.multicast.pacing import Budget, StreamBudget
from plotcast.protocol.multicast.repeater import Repeater
from plotcast.protocol.multicast.responder import Responder
from plotcast.protocol.multicast.schedule import Schedule
from plotcast.store.store import Store

_RATE_SHARE = 0.9  # the rest is for seals and packet headers
_BUSY_SECONDS, _WATCHED_SECONDS, _IDLE_SECONDS = 0.002, 0.015, 0.05
# A beacon and a heartbeat of each worker go out together, less often if there are many workers.
# The longest pause is well within the silence after which a viewer marks a worker.
_BEAT_BYTES = 750
_BEAT_SECONDS = (1.0, 3.0)
_EAGER_SECONDS, _EAGER_BEACON_SECONDS = 2.0, 0.2  # at first, so that a short job is found
_JOIN_SECONDS = 0.5  # for viewers to join the repeat's port, after a worker's first beacon
_SHORTEST_SEARCH_SECONDS = 0.1
_ANSWERED_SECONDS = 2.0
_LONGEST_LINGER_SECONDS = 120.0
_KINDS: tuple[Callable[[Schedule], list[bytes]], ...] = (
    Schedule.news,
    Schedule.frames,
    Schedule.history,
)


class Source:
    """One worker."""

    def __init__(self, store: Store, publisher: str, stream: int, now: float) -> None:
        self.store, self.stream, self.added_at = store, stream, now
        self.repeater = Repeater(store, publisher)
        self.responder = Responder(store, publisher, stream)
        self.beacon_at = now
        self.beat_at = now + _JOIN_SECONDS
        self.told_end_at = math.inf

    def is_done(self, now: float) -> bool:
        """Its job has ended, and its viewers have had their time."""
        quiet = now - max(self.told_end_at, self.responder.answered_at)
        is_overdue = now > self.told_end_at + _LONGEST_LINGER_SECONDS
        return is_overdue or (quiet > _ANSWERED_SECONDS and self.repeater.is_done(now))


class Due(NamedTuple):
    beacons: list[Source]
    repeats: list[tuple[Source, bytes]]
    packets: list[tuple[Source, bytes]]
    """Of the streams."""


class Transmitter:
    def __init__(self, rate: float, unasked_rate: float) -> None:
        """In Mbit/s. The second is the part that goes to beacons and the repeat."""
        self.sources: dict[int, Source] = {}
        """By stream."""
        self._overall = Budget(rate * _RATE_SHARE * 1e6 / 8)
        self._unasked = min(unasked_rate * 1e6 / 8, self._overall.bytes_per_second / 2)
        self._slow = Budget(self._unasked, burst_seconds=2 * _IDLE_SECONDS)
        self._streams = StreamBudget(self._overall.bytes_per_second)
        # PGM sends its own repairs within the rate, and drops what then finds no room.
        self._hurried = Budget(self._overall.bytes_per_second / 2)
        self._repeats: deque[tuple[Source, bytes]] = deque()  # waiting for the overall budget
        self._spent = dict.fromkeys(_KINDS, 0)
        self._turns: dict[object, deque[Source]] = {}
        self._searched_at = -math.inf

    def add(self, source: Source) -> None:
        self.sources[source.stream] = source
        self._turns.clear()

    def remove(self, source: Source) -> None:
        del self.sources[source.stream]
        self._turns.clear()

    def hear(self, request: Request, now: float) -> None:
        sources = self.sources
        if request.searching and now >= self._searched_at + _SHORTEST_SEARCH_SECONDS:
            self._searched_at = now
            for source in sources.values():
                source.beacon_at = now
        for streams, is_joining in ((request.watching, False), (request.joining, True)):
            for source in filter(None, map(sources.get, streams)):
                source.responder.hear_viewer(now, is_joining=is_joining)
        for loss in request.losses:
            if loss.stream in sources:
                self._streams.count_lost(sources[loss.stream].responder.packets.hear(loss))
        for ask in request.asks:
            if ask.stream in sources:
                sources[ask.stream].responder.hear_ask(ask)

    def pause(self, now: float) -> float:
        """How long until `due` should be called again."""
        if self._overall.free_at > now:
            return _BUSY_SECONDS
        is_wanted = any(
            s.responder.is_watched or s.repeater.is_hurried for s in self.sources.values()
        )
        return _WATCHED_SECONDS if is_wanted else _IDLE_SECONDS

    def due(self, now: float) -> Due:
        due = Due([], [], [])
        beats = len(self.sources) * _BEAT_BYTES
        interval = min(max(_BEAT_SECONDS[0], 2 * beats / self._unasked), _BEAT_SECONDS[1])
        self._slow.bytes_per_second = max(self._unasked - beats / interval, self._unasked / 4)
        for source in self.sources.values():
            self._tend(source, now, interval, due)
        while self._slow.free_at <= now and (size := self._queue_slow_repeat(now)):
            self._slow.spend(size, now)
        # The repeat goes first, as it has the smaller budget and streams could use up all of it.
        while self._overall.free_at <= now and (
            size := self._send_repeat(due) or self._send_stream(now, due) or self._hurry(now, due)
        ):
            self._overall.spend(size, now)
        return due

    def _tend(self, source: Source, now: float, interval: float, due: Due) -> None:
        repeater, responder = source.repeater, source.responder
        names = [name for _, name in source.store.take_changed()]
        repeater.schedule.notice(names)
        if responder.is_watched:
            responder.schedule.notice(names)
        repeater.tend(now)
        due.packets.extend((source, mark) for mark in responder.tend(now))
        if now >= source.beacon_at:
            is_early = now < source.added_at + _EAGER_SECONDS
            source.beacon_at = now + (_EAGER_BEACON_SECONDS if is_early else interval)
            due.beacons.append(source)
        if repeater.has_sent_all and source.told_end_at > now:
            source.told_end_at = source.beat_at = now
        if now >= source.beat_at:
            source.beat_at = now + (_BEAT_SECONDS[0] if repeater.is_hurried else interval)
            self._repeats.append((source, repeater.heartbeat()))

    def _queue_slow_repeat(self, now: float) -> int:
        """Each kind gets as many bytes, so that neither frames nor a lap hold up the news."""
        for kind in sorted(_KINDS, key=self._spent.__getitem__):
            if size := self._queue_repeat(kind, now, hurried=False):
                least = self._spent[kind]  # a kind that had nothing to send saves nothing up
                self._spent = {each: max(spent, least) for each, spent in self._spent.items()}
                self._spent[kind] += size
                return size
        return 0

    def _hurry(self, now: float, due: Due) -> int:
        for kind in _KINDS if self._hurried.free_at <= now else ():
            self._hurried.spend(self._queue_repeat(kind, now, hurried=True), now)
        return self._send_repeat(due)

    def _queue_repeat(
        self, kind: Callable[[Schedule], list[bytes]], now: float, *, hurried: bool
    ) -> int:
        def take(source: Source) -> list[bytes]:
            if now < source.added_at + _JOIN_SECONDS or (
                hurried and not source.repeater.is_hurried
            ):
                return []
            return kind(source.repeater.schedule)

        updates = self._next_in_turn((kind, hurried), take)
        self._repeats += updates
        return sum(len(update) for _, update in updates)

    def _send_repeat(self, due: Due) -> int:
        if not self._repeats:
            return 0
        due.repeats.append(self._repeats.popleft())
        return len(due.repeats[-1][1])

    def _send_stream(self, now: float, due: Due) -> int:
        if self._streams.free_at > now:
            return 0
        packets = self._next_in_turn("stream", lambda source: source.responder.next_packets(now))
        due.packets.extend(packets)
        if size := sum(len(packet) for _, packet in packets):
            self._streams.spend(size, now)
            self._streams.count_sent(len(packets), now)
        return size

    def _next_in_turn(
        self, purpose: object, take: Callable[[Source], list[bytes]]
    ) -> list[tuple[Source, bytes]]:
        if (turns := self._turns.get(purpose)) is None:
            turns = self._turns[purpose] = deque(self.sources.values())
        for _ in range(len(turns)):
            turns.rotate(-1)
            if taken := take(turns[-1]):
                return [(turns[-1], each) for each in taken]
        return []

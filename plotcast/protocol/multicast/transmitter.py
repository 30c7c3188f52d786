"""Decides what one host sends on one interface: whose turn it is, and how much may go.

Each worker is a SentWorker, with a Responder for its stream and a Repeater for its repeat; see
__init__.py for those two. The Transmitter lets the workers take turns, within these budgets:

    overall     the rate that the user set, less room for headers. Everything counts against it.
    slow        the repeat while the job runs. It is small, since it is spent with no viewer too.
    hurried     the repeat's last laps, after the job has ended. It is half of the overall one.
    streams     all streams together. It shrinks when a viewer's link turns out to be slower.
"""

import math
import random
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from plotcast.protocol.multicast.messages import Ask, Request
from plotcast.protocol.multicast.packets import PacketSender, slices
from plotcast.protocol.multicast.ranges import Range, without
from plotcast.protocol.multicast.schedule import Schedule
from plotcast.store.store import Store
from plotcast.support.allowance import Allowance

# The streams' rate. Loss beyond this share is taken for a link that is slower than the rate.
_CONGESTED_SHARE = 0.25
_SLOWEST_STEP, _FASTER = 0.4, 1.15
_SLOWEST_BYTES_PER_SECOND = 250_000
_JUDGED_SECONDS, _JUDGED_PACKETS = 0.1, 50  # The loss is measured over at least this much.

# The repeat. It goes on after the job, so that viewers still get what they lost of its end.
_SHORTEST_LAP_SECONDS = 1.0
_LAST_LAPS = 3
LINGER_SECONDS = (4.0, 15.0)  # the least and the most, though one lap is always finished
_LAP_OVERVIEW_ROWS = 64
_EVERYTHING = (0, 2**62)

# A stream. It runs this long after the last word of a viewer, which comes every second.
_UNWATCHED_AFTER_SECONDS = 6.0
_HEARTBEAT_SECONDS, _SHORTEST_HEARTBEAT_SECONDS = 1.0, 0.1
_SHORTEST_OVERVIEW_SECONDS = 0.25
_ASKED_OVERVIEW_ROWS = 2048  # A short series then comes whole, and never shows a gap.
_REMEMBERED_SECONDS = 4.0
# A turn is short, since a slow link may have a small buffer. Repairs never fill it, so that a
# viewer on a very bad link slows the others, but cannot stop them.
_PACKETS_PER_TURN, _REPAIRS_PER_TURN = 8, 7

# The host as a whole.
_RATE_SHARE = 0.9  # The rest is for seals and packet headers.
_BURST_SECONDS = 0.02
_BUSY_SECONDS, _WATCHED_SECONDS, _IDLE_SECONDS = 0.002, 0.015, 0.05
# A beacon and a heartbeat of each worker go out together, less often if there are many workers.
# The longest pause is well within the silence after which a viewer marks a worker.
_BEAT_BYTES = 750
_BEAT_SECONDS = (1.0, 3.0)
_EAGER_SECONDS, _EAGER_BEACON_SECONDS = 2.0, 0.2  # Early beacons let a short job be found.
_JOIN_SECONDS = 0.5  # Viewers get this long after the first beacon to join the repeat's port.
_SHORTEST_SEARCH_SECONDS = 0.1
_ANSWERED_SECONDS = 2.0
_LONGEST_LINGER_SECONDS = 120.0
_KINDS: tuple[Callable[[Schedule], list[bytes]], ...] = (
    Schedule.news,
    Schedule.frames,
    Schedule.history,
)


class _StreamRate:
    """Adapts the streams' rate to the slowest link to a viewer, which repairs would else flood."""

    def __init__(self, bytes_per_second: float) -> None:
        self.bytes_per_second = self._most = bytes_per_second
        self._sent = self._lost = 0
        self._judged_at = 0.0

    def count_lost(self, packets: int) -> None:
        self._lost += packets

    def count_sent(self, packets: int, now: float) -> None:
        self._sent += packets
        if self._sent < _JUDGED_PACKETS or now < self._judged_at + _JUDGED_SECONDS:
            return
        share = self._lost / self._sent
        factor = max(1 - share, _SLOWEST_STEP) if share > _CONGESTED_SHARE else _FASTER
        wanted = max(self.bytes_per_second * factor, _SLOWEST_BYTES_PER_SECOND)
        self.bytes_per_second = min(wanted, self._most)
        self._sent, self._lost, self._judged_at = 0, 0, now


class Repeater:
    """Runs one worker's repeat: its news, and laps through all that it has."""

    def __init__(self, store: Store, publisher: str) -> None:
        self.schedule = Schedule(store, publisher, epoch=0)
        self.ended_at = math.inf
        self._last_laps = 0
        self._is_in_lap = False
        self._next_lap_at = 0.0

    @property
    def is_hurried(self) -> bool:
        """Tells whether the job has ended, which makes these laps its viewers' last chance."""
        return self.ended_at < math.inf

    def tend(self, now: float) -> None:
        """Begins the next lap when it is due.

        A lap covers only what was history when it began. Otherwise a busy job's would never end.
        """
        schedule = self.schedule
        if schedule.presence.ended and not self.is_hurried:
            self.ended_at, self._is_in_lap, self._next_lap_at = now, False, now
            schedule.skip_to_present()
        if self._is_in_lap and not (
            schedule.has_history or (self.is_hurried and schedule.has_news)
        ):
            self._is_in_lap = False
            self._last_laps += self.is_hurried
        if not self._is_in_lap and now >= self._next_lap_at and not self.is_done(now):
            self._is_in_lap, self._next_lap_at = True, now + _SHORTEST_LAP_SECONDS
            schedule.begin_overview(_LAP_OVERVIEW_ROWS)
            for name in schedule.names:
                schedule.want(name, _EVERYTHING, oldest_first=True)

    def heartbeat(self) -> bytes:
        """Reports the job's end only after a whole lap.

        A viewer takes an ending once it has all indices. Dropped values have none, and only the
        tallies in a lap tell of them.
        """
        return self.schedule.heartbeat(may_end=self.has_sent_all)

    @property
    def has_sent_all(self) -> bool:
        return self._last_laps > 0

    def is_done(self, now: float) -> bool:
        least, most = LINGER_SECONDS
        if now > self.ended_at + most:
            return self.has_sent_all
        return now > self.ended_at + least and self._last_laps >= _LAST_LAPS


class _SentLog:
    """Remembers which indices a stream has sent lately, so that none on its way is sent twice.

    It has two generations, and forgets by dropping the older one whole.
    """

    def __init__(self) -> None:
        self.complete_after = 0
        """The log has everything that was sent after this sequence."""
        self._older: dict[str, list[tuple[int, Range]]] = {}
        self._newer: dict[str, list[tuple[int, Range]]] = {}
        self._newer_after = 0
        self._turn_at = 0.0

    def add(self, sequence: int, name: str, indices: Range) -> None:
        self._newer.setdefault(name, []).append((sequence, indices))

    def since(self, sequence: int, name: str) -> list[Range]:
        found = []
        for generation in (self._newer, self._older):
            for sent_with, indices in reversed(generation.get(name, ())):
                if sent_with <= sequence:
                    break
                found.append(indices)
        return found

    def tend(self, now: float, sequence: int) -> None:
        if now >= self._turn_at:
            self._older, self._newer, self._turn_at = self._newer, {}, now + _REMEMBERED_SECONDS
            self.complete_after, self._newer_after = self._newer_after, sequence


class Responder:
    """Runs one worker's stream while any viewer watches: its news, and the answers to asks."""

    def __init__(self, store: Store, publisher: str, stream: int) -> None:
        self._log = _SentLog()
        self.schedule = Schedule(store, publisher, stream, self._log.add)
        self.packets = PacketSender(random.Random(stream))
        self.is_watched = False
        self.answered_at = -math.inf
        """When it last sent more than a heartbeat."""
        self._announced_at = self._beat_at = self._overview_at = -math.inf
        self._wants_beat = self._wants_overview = self._has_told_end = False
        self._turns = deque([self.schedule.history, self.schedule.news, self.schedule.frames])
        self._slices: deque[bytes] = deque()

    def hear_viewer(self, now: float, *, is_joining: bool) -> None:
        if not self.is_watched:
            self.schedule.skip_to_present()
            self._wants_overview = False
        self.is_watched, self._announced_at = True, now
        self._wants_beat |= is_joining

    def hear_ask(self, ask: Ask) -> None:
        """A viewer that is far behind gets no answer, since what it lacks may be on its way."""
        schedule = self.schedule
        if not (self.is_watched and self._log.complete_after <= ask.heard <= schedule.sequence):
            return
        if ask.overview and ask.heard >= schedule.overview_ended:
            self._wants_overview |= not schedule.is_giving_overview
        for name, start, end in ask.ranges:
            for indices in without((start, end), self._log.since(ask.heard, name)):
                schedule.want(name, indices, oldest_first=ask.oldest_first)

    def tend(self, now: float) -> list[bytes]:
        """Begins an overview that was asked for. Returns a mark packet, if one is due."""
        self.is_watched &= now < self._announced_at + _UNWATCHED_AFTER_SECONDS
        self._log.tend(now, self.schedule.sequence)
        if self._wants_overview and now >= self._overview_at + _SHORTEST_OVERVIEW_SECONDS:
            self._wants_overview, self._overview_at = False, now
            self.schedule.begin_overview(_ASKED_OVERVIEW_ROWS)
        return self.packets.tend(now)

    def next_packets(self, now: float) -> list[bytes]:
        if not self.is_watched:
            return []
        repairs = self.packets.repairs(_REPAIRS_PER_TURN, now)
        if not self._slices:
            for update in self._heartbeat(now) or self._next_updates(now):
                self._slices += slices(update)
        count = min(len(self._slices), _PACKETS_PER_TURN - len(repairs))
        return repairs + [self.packets.number(self._slices.popleft(), now) for _ in range(count)]

    def _heartbeat(self, now: float) -> list[bytes]:
        has_ended = self.schedule.presence.ended and not self.schedule.has_news
        is_urgent = self._wants_beat or has_ended != self._has_told_end
        if now < self._beat_at + (_SHORTEST_HEARTBEAT_SECONDS if is_urgent else _HEARTBEAT_SECONDS):
            return []
        self._beat_at, self._wants_beat, self._has_told_end = now, False, has_ended
        return [self.schedule.heartbeat(may_end=has_ended)]

    def _next_updates(self, now: float) -> list[bytes]:
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            if updates := self._turns[-1]():
                self.answered_at = now
                return updates
        return []


class SentWorker:
    """One worker that this host sends, with its stream and its repeat."""

    def __init__(self, store: Store, publisher: str, stream: int, now: float) -> None:
        self.store, self.stream, self.added_at = store, stream, now
        self.repeater = Repeater(store, publisher)
        self.responder = Responder(store, publisher, stream)
        self.beacon_at = now
        self.beat_at = now + _JOIN_SECONDS
        self.told_end_at = math.inf

    def is_done(self, now: float) -> bool:
        """Tells whether the job has ended, and its viewers have had their time to catch up."""
        quiet = now - max(self.told_end_at, self.responder.answered_at)
        is_overdue = now > self.told_end_at + _LONGEST_LINGER_SECONDS
        return is_overdue or (quiet > _ANSWERED_SECONDS and self.repeater.is_done(now))


class Due(NamedTuple):
    """What is to be sent now: beacons, updates of the repeat, and packets of the streams."""

    beacons: list[SentWorker]
    repeats: list[tuple[SentWorker, bytes]]
    packets: list[tuple[SentWorker, bytes]]


class Transmitter:
    def __init__(self, rate: float, unasked_rate: float) -> None:
        """Both rates are in Mbit/s. The second is the part for beacons and the slow repeat."""
        self.workers: dict[int, SentWorker] = {}
        """The workers, by the ids of their streams."""
        most = rate * _RATE_SHARE * 1e6 / 8  # Rates are in bytes a second from here on.
        self._unasked_rate = min(unasked_rate * 1e6 / 8, most / 2)
        self._stream_rate = _StreamRate(most)
        self._overall = Allowance(most, savings=most * _BURST_SECONDS)
        # PGM sends its own repairs within the rate, and drops what then finds no room.
        self._hurried = Allowance(most / 2, savings=most / 2 * _BURST_SECONDS)
        # The rates of these two change, so they are paid in the seconds that the bytes take.
        self._slow = Allowance(1.0, savings=2 * _IDLE_SECONDS)
        self._streams = Allowance(1.0, savings=_BURST_SECONDS)
        self._repeats: deque[tuple[SentWorker, bytes]] = deque()  # waiting for the overall budget
        self._spent = dict.fromkeys(_KINDS, 0)
        self._turns: dict[object, deque[SentWorker]] = {}
        self._searched_at = -math.inf

    def add(self, worker: SentWorker) -> None:
        self.workers[worker.stream] = worker
        self._turns.clear()

    def remove(self, worker: SentWorker) -> None:
        del self.workers[worker.stream]
        self._turns.clear()

    def hear(self, request: Request, now: float) -> None:
        workers = self.workers
        if request.searching and now >= self._searched_at + _SHORTEST_SEARCH_SECONDS:
            self._searched_at = now
            for worker in workers.values():
                worker.beacon_at = now
        for streams, is_joining in ((request.watching, False), (request.joining, True)):
            for worker in filter(None, map(workers.get, streams)):
                worker.responder.hear_viewer(now, is_joining=is_joining)
        for loss in request.losses:
            if loss.stream in workers:
                self._stream_rate.count_lost(workers[loss.stream].responder.packets.hear(loss))
        for ask in request.asks:
            if ask.stream in workers:
                workers[ask.stream].responder.hear_ask(ask)

    def pause(self, now: float) -> float:
        """Returns the seconds until `due` should be called again."""
        if self._overall.due > now:
            return _BUSY_SECONDS
        is_wanted = any(
            worker.responder.is_watched or worker.repeater.is_hurried
            for worker in self.workers.values()
        )
        return _WATCHED_SECONDS if is_wanted else _IDLE_SECONDS

    def due(self, now: float) -> Due:
        due = Due([], [], [])
        beats = len(self.workers) * _BEAT_BYTES
        interval = min(max(_BEAT_SECONDS[0], 2 * beats / self._unasked_rate), _BEAT_SECONDS[1])
        slow_rate = max(self._unasked_rate - beats / interval, self._unasked_rate / 4)
        for worker in self.workers.values():
            self._tend(worker, now, interval, due)
        while self._slow.due <= now and (size := self._queue_slow_repeat(now)):
            self._slow.spend(size / slow_rate, now)
        # The repeat goes first, as it has the smaller budget and streams could use up all of it.
        while self._overall.due <= now and (
            size := self._send_repeat(due) or self._send_stream(now, due) or self._hurry(now, due)
        ):
            self._overall.spend(size, now)
        return due

    def _tend(self, worker: SentWorker, now: float, interval: float, due: Due) -> None:
        repeater, responder = worker.repeater, worker.responder
        names = [name for _, name in worker.store.take_changed()]
        repeater.schedule.notice(names)
        if responder.is_watched:
            responder.schedule.notice(names)
        repeater.tend(now)
        due.packets.extend((worker, mark) for mark in responder.tend(now))
        if now >= worker.beacon_at:
            is_early = now < worker.added_at + _EAGER_SECONDS
            worker.beacon_at = now + (_EAGER_BEACON_SECONDS if is_early else interval)
            due.beacons.append(worker)
        if repeater.has_sent_all and worker.told_end_at > now:
            worker.told_end_at = worker.beat_at = now
        if now >= worker.beat_at:
            worker.beat_at = now + (_BEAT_SECONDS[0] if repeater.is_hurried else interval)
            self._repeats.append((worker, repeater.heartbeat()))

    def _queue_slow_repeat(self, now: float) -> int:
        """Queues the next updates of the slow repeat, and returns their size.

        News, frames and history each get as many bytes, so that none holds up the others.
        """
        for kind in sorted(_KINDS, key=self._spent.__getitem__):
            if size := self._queue_repeat(kind, now, hurried=False):
                least = self._spent[kind]  # A kind that had nothing to send saves nothing up.
                self._spent = {other: max(spent, least) for other, spent in self._spent.items()}
                self._spent[kind] += size
                return size
        return 0

    def _hurry(self, now: float, due: Due) -> int:
        for kind in _KINDS if self._hurried.due <= now else ():
            self._hurried.spend(self._queue_repeat(kind, now, hurried=True), now)
        return self._send_repeat(due)

    def _queue_repeat(
        self, kind: Callable[[Schedule], list[bytes]], now: float, *, hurried: bool
    ) -> int:
        def take(worker: SentWorker) -> list[bytes]:
            if now < worker.added_at + _JOIN_SECONDS or (
                hurried and not worker.repeater.is_hurried
            ):
                return []
            return kind(worker.repeater.schedule)

        updates = self._next_in_turn((kind, hurried), take)
        self._repeats += updates
        return sum(len(update) for _, update in updates)

    def _send_repeat(self, due: Due) -> int:
        if not self._repeats:
            return 0
        due.repeats.append(self._repeats.popleft())
        return len(due.repeats[-1][1])

    def _send_stream(self, now: float, due: Due) -> int:
        if self._streams.due > now:
            return 0
        packets = self._next_in_turn("stream", lambda worker: worker.responder.next_packets(now))
        due.packets.extend(packets)
        if size := sum(len(packet) for _, packet in packets):
            self._streams.spend(size / self._stream_rate.bytes_per_second, now)
            self._stream_rate.count_sent(len(packets), now)
        return size

    def _next_in_turn(
        self, purpose: object, take: Callable[[SentWorker], list[bytes]]
    ) -> list[tuple[SentWorker, bytes]]:
        """Returns what `take` gives for the next worker that has any. Turns go by `purpose`."""
        if (turns := self._turns.get(purpose)) is None:
            turns = self._turns[purpose] = deque(self.workers.values())
        for _ in range(len(turns)):
            turns.rotate(-1)
            if taken := take(turns[-1]):
                return [(turns[-1], message) for message in taken]
        return []

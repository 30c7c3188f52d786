"""One worker's stream: its news, and the answers to what viewers ask, while any is watching."""

import math
import random
from collections import deque

from plotcast.protocol.multicast.messages import Ask
from plotcast.protocol.multicast.packets import PacketSender, slices
from plotcast.protocol.multicast.ranges import Range, without
from plotcast.protocol.multicast.schedule import Schedule
from plotcast.store.store import Store

WATCHED_SECONDS = 6.0  # viewers announce themselves every second
_HEARTBEAT_SECONDS, _SHORTEST_HEARTBEAT_SECONDS = 1.0, 0.1
_SHORTEST_OVERVIEW_SECONDS = 0.25
_OVERVIEW_ROWS = 2048  # so a short series comes whole, and never shows a gap
_REMEMBERED_SECONDS = 4.0
# Few, since a slow link may have a small buffer. Repairs leave some room, so that a viewer on a
# very bad link slows the others, but cannot stop them.
_PACKETS_PER_TURN, _REPAIRS_PER_TURN = 8, 7


class _SentLog:
    """What was sent lately, in two generations, of which the older is dropped whole."""

    def __init__(self) -> None:
        self.complete_after = 0
        """It has all that was sent after this sequence."""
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
        """Returns a mark, if one is due."""
        self.is_watched &= now < self._announced_at + WATCHED_SECONDS
        self._log.tend(now, self.schedule.sequence)
        if self._wants_overview and now >= self._overview_at + _SHORTEST_OVERVIEW_SECONDS:
            self._wants_overview, self._overview_at = False, now
            self.schedule.begin_overview(_OVERVIEW_ROWS)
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

"""What a publisher multicasts: news at once, and all of its state again and again.

Viewers cannot ask for anything, so what is sent does not depend on how many there are. Loss is
repaired at three levels:

1. PGM asks for a lost packet again by itself, but gives up after a few seconds. The whole message
   is then lost, which is why messages are small and each can be read alone.
2. The Repeater has two streams (see outgoing.py) that expect no answer. One sends what is new. The
   other walks the whole Store from index 0, a lap, and starts again when it is through. Each lap
   ends at the values that were there when it began, or a busy job's lap would never end. So
   whatever a late or lossy viewer lacks comes round within one lap.
3. PGM can stall on a repair. A viewer's helper that hears beacons but no data joins the port anew;
   see transport/multicast/receive_process.py.

A track takes values only in the order of their indices. So the viewer's Reassembly holds items that
lie beyond a gap until a lap fills it, and ignores what it already has. "Finished" comes with the
total of all indices, and counts only once the viewer has reached that total. After the job, the
helper sends a few faster laps. When those stop, the viewer gives up on its gaps, stores what it
held back, and shows the rest as missing.
"""

from collections import Counter

from plotcast.limits import KIB
from plotcast.protocol import envelope
from plotcast.protocol.messages import Resume
from plotcast.protocol.outgoing import OutgoingStream
from plotcast.store.store import Store

# One packet that PGM fails to repair loses its whole message, so messages are small.
PIECE_BYTES = 24 * KIB
_RATE_SHARE = 0.8  # the rest is for packet headers and repairs
_HEARTBEAT_SECONDS = 1.0
_SHORTEST_LAP_SECONDS = 1.0
_BURST_SECONDS = 0.05
_TOPIC = bytes(envelope.TOPIC_BYTES)


class _Budget:
    def __init__(self, megabits: float) -> None:
        self.bytes_per_second = megabits * 1e6 / 8
        self.free_at = 0.0

    def spend(self, size: int, now: float) -> None:
        self.free_at = max(self.free_at, now - _BURST_SECONDS) + size / self.bytes_per_second


class Repeater:
    def __init__(self, store: Store, rate: float, repeat_rate: float) -> None:
        """Both rates are in Mbit/s."""
        self.laps = 0
        self._store = store
        self._overall = _Budget(rate * _RATE_SHARE)
        self._repeats = _Budget(min(repeat_rate, rate * _RATE_SHARE / 2))
        self._news = self._new_stream()
        self._lap: OutgoingStream | None = None
        self._next_lap_at = self._heartbeat_at = 0.0

    def due(self, now: float) -> list[bytes]:
        """The messages to send now. Call this at least every 50 ms."""
        self._news.notice_attributes(self._store.liveness.take_described())
        self._news.notice(self._store.take_changed(), 0)
        if now >= self._heartbeat_at:
            self._heartbeat_at = now + _HEARTBEAT_SECONDS
            self._news.request_ack()
        messages = []
        # Repeats go first, as they have the smaller budget and news could use up all of it.
        while self._overall.free_at <= now and (message := self._repeat(now) or _next(self._news)):
            self._overall.spend(len(message), now)
            messages.append(message)
        return messages

    def hurry(self) -> None:
        """The job has ended, so its bandwidth is free for the last laps."""
        self._heartbeat_at = 0.0
        faster = self._overall.bytes_per_second / 4
        self._repeats.bytes_per_second = max(self._repeats.bytes_per_second, faster)

    def _repeat(self, now: float) -> bytes | None:
        if self._repeats.free_at > now:
            return None
        if self._lap is None:
            if now < self._next_lap_at:
                return None
            self._next_lap_at = now + _SHORTEST_LAP_SECONDS
            self._lap = self._new_stream()
            self._lap.stop_at_present()
        message = _next(self._lap)
        if message is None:
            self._lap, self.laps = None, self.laps + 1
        else:
            self._repeats.spend(len(message), now)
        return message

    def _new_stream(self) -> OutgoingStream:
        everything = Resume(0, system=True)
        return OutgoingStream(self._store, everything, 0, Counter(), broadcast_bytes=PIECE_BYTES)


def _next(stream: OutgoingStream) -> bytes | None:
    update = stream.next_update()
    return None if update is None else envelope.pack(_TOPIC, *update)

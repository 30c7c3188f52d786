"""One worker's repeat: its news, and laps through all that it has, for viewers that cannot ask."""

import math

from plotcast.protocol.multicast.schedule import Schedule
from plotcast.store.store import Store

_SHORTEST_LAP_SECONDS = 1.0
# After the job, so that viewers still get what was lost of its last moments.
_LAST_LAPS = 3
LINGER_SECONDS = (4.0, 15.0)  # at least; at most, once one of those laps is whole
_OVERVIEW_ROWS = 64
_EVERYTHING = (0, 2**62)


class Repeater:
    def __init__(self, store: Store, publisher: str) -> None:
        self.schedule = Schedule(store, publisher, epoch=0)
        self.ended_at = math.inf
        self._last_laps = 0
        self._is_in_lap = False
        self._next_lap_at = 0.0

    @property
    def is_hurried(self) -> bool:
        """The job has ended, so this is the last chance for its viewers."""
        return self.ended_at < math.inf

    def tend(self, now: float) -> None:
        """A lap ends at what was no news when it began, or a busy job's would never end."""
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
            schedule.begin_overview(_OVERVIEW_ROWS)
            for name in schedule.names:
                schedule.want(name, _EVERYTHING, oldest_first=True)

    def heartbeat(self) -> bytes:
        """The ending waits for a whole lap: the first release gives up on its gaps at a death."""
        return self.schedule.heartbeat(may_end=self.has_sent_all)

    @property
    def has_sent_all(self) -> bool:
        return self._last_laps > 0

    def is_done(self, now: float) -> bool:
        least, most = LINGER_SECONDS
        if now > self.ended_at + most:
            return self.has_sent_all
        return now > self.ended_at + least and self._last_laps >= _LAST_LAPS

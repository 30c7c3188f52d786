"""Whether a frame of a custom plot is tried, and how long it may take.

The viewer waits while the helper draws. So a plot that keeps hanging or crashing gets a short
deadline, and rests between its attempts, but it can always recover.
"""

import atexit
import functools
import math
import time

import msgspec

from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.panels.custom_process import Helper, HelperLostError, TooSlowError
from plotcast.viewer.panels.scene import Layer

DEADLINE_SECONDS = 10.0
SHORT_DEADLINE_SECONDS = 1.0
PROBATION_SECONDS = 300.0
_RESTART_SECONDS = 1.0
_REST_PER_LOSS = 10


class _Pace(msgspec.Struct):
    """Of one name, since all workers run the same code for it."""

    longest: float = 0.0
    probation_ends: float = -math.inf


class _Record(msgspec.Struct):
    """Of one worker's plot, so that the others' are still drawn."""

    error: str | None = None
    """If its last attempt lost the helper."""
    rest_ends: float = -math.inf


class Attempts:
    def __init__(self) -> None:
        self.helper = Helper()
        self.lost_seconds = 0.0
        """Spent on frames that lost the helper, and on starting it."""
        self._pace = functools.lru_cache(4096)(lambda name: _Pace())
        self._record = functools.lru_cache(4096)(lambda name, run, worker: _Record())
        self._rests_end = -math.inf

    def excuse(self, layer: Layer) -> str | None:
        """Why its frame is not tried now, if it is not."""
        record = self._record(layer.name, layer.run, layer.worker)
        if time.monotonic() < record.rest_ends:
            return f"{record.error} That was an earlier frame; this one was skipped."
        return None

    def end_rests(self) -> bool:
        """For final files and verdicts, which must be about the last frame. True if any rested."""
        self._record.cache_clear()
        return self._rests_end > -math.inf

    def render(self, layer: Layer, geometry: tuple[int, int, float]) -> Pixels | str:
        """Raises HelperLostError if the frame hangs, crashes or takes too much memory."""
        pace, record = self._pace(layer.name), self._record(layer.name, layer.run, layer.worker)
        started, seconds = time.monotonic(), DEADLINE_SECONDS
        if on_probation := started < pace.probation_ends:
            seconds = min(seconds, max(SHORT_DEADLINE_SECONDS, 3 * pace.longest))
        try:
            self.helper.start()
            self.lost_seconds += time.monotonic() - started
            started = time.monotonic()
            result = self.helper.render(layer.latest.pickled, geometry, seconds)
        except HelperLostError as error:
            now = time.monotonic()
            self.lost_seconds += now - started
            if isinstance(error, TooSlowError) and not on_probation:
                pace.probation_ends = now + PROBATION_SECONDS
            if record.error:  # rests queue up, so that many such plots cost no more than one
                rest = _REST_PER_LOSS * (now - started + _RESTART_SECONDS)
                record.rest_ends = self._rests_end = max(self._rests_end, now) + rest
            record.error = str(error)
            raise
        pace.longest, record.error = max(pace.longest, self.helper.used_seconds), None
        return result


attempts = Attempts()
atexit.register(attempts.helper.stop)

"""How much a process and its children have computed and moved so far."""

import contextlib
import math
import time
from typing import Any, NamedTuple

from plotcast.support.importing import import_late

_CENSUS_SECONDS = 15.0  # finding children means reading about every process on the host


class Effort(NamedTuple):
    time: float
    thread: float
    process: float
    children: float
    """Above 0 if there are any."""
    bytes: float


class EffortMeter:
    def __init__(self, hang_after: float | None) -> None:
        self._period = min(_CENSUS_SECONDS, (hang_after or math.inf) / 4)
        self._census_at = -math.inf
        self._own: Any = None
        self._children: list[Any] = []

    def read(self, clock: int | None) -> Effort:
        """`clock` is that of the training thread's CPU time."""
        psutil, now = import_late("psutil"), time.monotonic()
        thread = children = moved = 0.0
        with contextlib.suppress(OSError):  # its thread has ended
            thread = 0.0 if clock is None else time.clock_gettime(clock)
        with contextlib.suppress(psutil.Error, OSError, AttributeError):
            self._own = self._own or psutil.Process()
            if now >= self._census_at:
                self._census_at = now + self._period
                self._children = list(filter(_is_the_jobs, self._own.children(recursive=True)))
            for child in self._children:
                with contextlib.suppress(psutil.Error):
                    children += sum(child.cpu_times()[:2]) + 1e-9
            counters = self._own.io_counters()
            moved = counters.read_chars + counters.write_chars
        return Effort(now, thread, time.process_time(), children, moved)


def _is_the_jobs(child: Any) -> bool:
    """A viewer is not."""
    with contextlib.suppress(import_late("psutil").Error):
        return not any("plotcast." in word for word in child.cmdline()[:5])
    return False

"""Measures how long the training thread has been in one place, and whether it is busy there.

A stack that stays the same is not yet a hang: the job may be compiling, saving or waiting for its
own workers. So once the thread has stood still for a while, the process's use of CPU and I/O is
read too. Whether the pause is a hang is for the readers of the report to decide.
"""

import contextlib
import math
import sys
import time
from collections import deque
from typing import Any, NamedTuple

import msgspec

from plotcast.publisher import launchers
from plotcast.publisher.monitor.samples import Sample
from plotcast.store.activity import Activity
from plotcast.support.importing import import_late

_SHORTEST_PAUSE_SECONDS = 0.5
_LONGEST_TICK_SECONDS = 1.0  # a longer gap means that this process was suspended
_RETELL_SHARE, _RETELL_SECONDS = 0.05, (0.5, 60.0)
_BUSY_CORES, _BUSY_BYTES_PER_SECOND = 0.1, 256e3
_BUSY_LASTS_SECONDS = 3.0
_SHUTDOWN_SECONDS = 120.0  # launchers and schedulers wait less between SIGTERM and SIGKILL
_CENSUS_SECONDS = 15.0  # finding children means reading about every process on the host


class Effort(NamedTuple):
    """The CPU seconds used and the bytes moved, up to the monotonic `time`."""

    time: float
    thread: float
    process: float
    children: float
    """It is above 0 whenever the job has a child process, even an idle one."""
    bytes: float


class EffortMeter:
    def __init__(self, hang_after: float | None) -> None:
        self._period = min(_CENSUS_SECONDS, (hang_after or math.inf) / 4)
        self._census_at = -math.inf
        self._own: Any = None
        self._children: list[Any] = []

    def read(self, clock: int | None) -> Effort:
        """`clock` is the id of the training thread's CPU clock."""
        psutil, now = import_late("psutil"), time.monotonic()
        thread = children = moved = 0.0
        with contextlib.suppress(OSError):  # its thread has ended
            thread = 0.0 if clock is None else time.clock_gettime(clock)
        with contextlib.suppress(psutil.Error, OSError, AttributeError):
            self._own = self._own or psutil.Process()
            if now >= self._census_at:
                self._census_at = now + self._period
                self._children = list(filter(_belongs_to_job, self._own.children(recursive=True)))
            for child in self._children:
                with contextlib.suppress(psutil.Error):
                    children += sum(child.cpu_times()[:2]) + 1e-9
            counters = self._own.io_counters()
            moved = counters.read_chars + counters.write_chars
        return Effort(now, thread, time.process_time(), children, moved)


def _belongs_to_job(child: Any) -> bool:
    """Returns False for the processes that plotcast itself starts, such as a viewer."""
    with contextlib.suppress(import_late("psutil").Error):
        return not any("plotcast." in word for word in child.cmdline()[:5])
    return False


class Stillness:
    """Follows the samples of one thread. `seconds` is how long it has stood still."""

    def __init__(self, hang_after: float | None) -> None:
        self.seconds = self._longest = 0.0
        self._hang_after, self._ranks = hang_after, launchers.world_size()
        self._anchor, self._has_strayed = Sample(None), False  # the anchor is where it stands
        self._meter = EffortMeter(hang_after)
        self._recent_pauses = deque([0.0] * 4, maxlen=4)
        self._effort: Effort | None = None
        self._busy_at: float | None = None  # this and the next are values of `seconds`
        self._tell_at = 0.0
        self._was_told = False
        self._before: Activity | None = None
        self._before_until = 0.0

    def add(self, sample: Sample, elapsed: float, has_logged: bool, clock: int | None) -> bool:
        """Takes the next sample, and returns whether the activity should be reported now."""
        strays = sample is not self._anchor and sample.frames != self._anchor.frames
        # A loop that polls is now and then caught on another of its lines.
        has_moved, self._has_strayed = strays and self._has_strayed, strays
        if has_logged or has_moved or (strays and self.seconds < _SHORTEST_PAUSE_SECONDS):
            self._remember_pause(has_logged)
            return self._start_over(sample, self.seconds + elapsed)
        self.seconds += min(elapsed, _LONGEST_TICK_SECONDS)
        usual = 1.5 * min(self._recent_pauses)  # a job whose steps are all slow is not reported
        if self.seconds < max(_SHORTEST_PAUSE_SECONDS, self._tell_at, min(usual, self._half_limit)):
            return False
        if self._anchor.is_idle:
            return self._start_over(sample, 0.0)
        low, high = _RETELL_SECONDS
        self._tell_at = self.seconds + min(high, max(low, self.seconds * _RETELL_SHARE))
        before, self._effort = self._effort, self._meter.read(clock)
        if before is None:
            return False
        if self._anchor.waits_for_helpers and _do_helpers_work(before, self._effort):
            return self._start_over(sample, 0.0)
        if self._works(before, self._effort):
            self._busy_at = self.seconds
        self._was_told = True
        return True

    def activity(self) -> Activity:
        sample, lasts = self._anchor, max(_BUSY_LASTS_SECONDS, self.seconds / 2)
        has_worked = self._busy_at is not None and self.seconds - self._busy_at < lasts
        is_excused = sample.is_long_work and not sample.is_in_collective
        return Activity(
            place=sample.place,
            waits=sample.is_in_collective or sample.is_in_backward,
            still=self.seconds if self._was_told else 0.0,
            is_busy=has_worked or is_excused or self._waits_for_processes(),
            longest_pause=self._longest,
            hang_after=self._hang_after,
            ranks=self._ranks,
            before=self._before if time.monotonic() < self._before_until else None,
        )

    @property
    def _half_limit(self) -> float:
        return (self._hang_after or math.inf) / 2

    def _remember_pause(self, has_logged: bool) -> None:
        """A job that is stopped while it hangs moves again to shut down. Keep where it hung."""
        if has_logged:
            self._before = None
        elif self._was_told:
            ended = self.activity()
            if not ended.before or ended.before.still < ended.still:
                self._before = msgspec.structs.replace(ended, before=None)
                self._before_until = time.monotonic() + _SHUTDOWN_SECONDS

    def _start_over(self, sample: Sample, pause: float) -> bool:
        if pause >= 2 * _SHORTEST_PAUSE_SECONDS:
            self._longest = max(self._longest, pause)
            self._recent_pauses.append(pause)
        was_told, self._anchor = self._was_told, sample
        self.seconds = self._tell_at = 0.0
        self._effort = self._busy_at = None
        self._was_told = self._has_strayed = False
        return was_told

    def _waits_for_processes(self) -> bool:
        return self._anchor.waits_for_helpers and bool(self._effort and self._effort.children)

    def _works(self, before: Effort, now: Effort) -> bool:
        """Returns whether the effort between two readings was work, and not a busy wait."""
        sample, seconds = self._anchor, now.time - before.time
        if sample.is_in_collective:
            return False
        if now.bytes - before.bytes > _BUSY_BYTES_PER_SECOND * seconds:
            return True
        if now.children - before.children > _BUSY_CORES * seconds:
            return True
        if _uses_cuda() and now.thread - before.thread > seconds / 2:  # waiting for a GPU spins
            return False
        if sample.loop == "for" and now.thread > before.thread:
            return True
        return now.process - before.process > _BUSY_CORES * seconds and sample.loop != "spin"


def _do_helpers_work(before: Effort, now: Effort) -> bool:
    enough = _BUSY_CORES * (now.time - before.time)
    return now.children != before.children or now.process - before.process > enough


def _uses_cuda() -> bool:
    cuda: Any = sys.modules.get("torch.cuda")
    return bool(getattr(cuda, "_initialized", False))

"""Samples the training thread's stack, from a thread of its own."""

import contextlib
import random
import sys
import threading
import time
from collections.abc import Callable

from plotcast.publisher.monitors.samples import sample_of
from plotcast.publisher.monitors.shares import ShareCounter
from plotcast.publisher.monitors.stillness import Stillness
from plotcast.publisher.sending.monitoring import Monitors

_CORE_SHARE = 0.0018
_PERIOD_SECONDS = (0.05, 0.5)
_JOURNAL_SECONDS = 1.0
_LONGEST_SILENCE_SECONDS = 600.0  # of a job that moves, whose recording should stay small


class _Backoff:
    """Due ever less often."""

    def __init__(self, now: float, share: float, shortest: float) -> None:
        self._began, self._due, self._share, self._shortest = now, now, share, shortest

    def is_due(self, now: float) -> bool:
        if now < self._due:
            return False
        rest = max(self._shortest, (now - self._began) * self._share)
        self._due = now + min(_LONGEST_SILENCE_SECONDS, rest)
        return True


def watch_stacks(monitors: Monitors, rest: Callable[[float], bool]) -> None:
    """`rest` waits, and says whether to stop."""
    stillness, shares = Stillness(monitors.hang_after), ShareCounter()
    jitter = random.Random()  # so that samples do not keep step with the job
    now, cpu, cost = time.monotonic(), time.thread_time(), 0.0
    activity_due, profile_due = _Backoff(now, 1.0, 1.0), _Backoff(now, 0.03, 1.0)
    progress, period, journal_at = monitors.unmoved, _PERIOD_SECONDS[0] / 5, 0.0
    while not rest(period * jitter.uniform(0.5, 1.5)):
        before, now = now, time.monotonic()
        has_logged = progress != (progress := monitors.progress())
        thread, clock = monitors.trainer
        if (frame := sys._current_frames().get(thread.ident or 0)) is None:
            frame, clock = sys._current_frames().get(threading.main_thread().ident or 0), None
        sample, frame = sample_of(frame), None
        if stillness.add(sample, now - before, has_logged, clock) or activity_due.is_due(now):
            monitors.tell("activity", stillness.activity())
        elif now >= journal_at and stillness.seconds < _JOURNAL_SECONDS:
            journal_at = now + _JOURNAL_SECONDS / monitors.budget
            monitors.tell("activity", stillness.activity(), only_if_killed=True)
        if monitors.is_rank:
            is_waiting = sample.is_in_collective or (sample.is_in_backward and _sleeps(thread))
            shares.add(sample, is_waiting, has_logged)
            if profile_due.is_due(now):
                monitors.tell("profile", shares.profile())
        # One dear sample, as of code that is new, must not leave a long gap.
        earlier, cpu = cpu, time.thread_time()
        cost += (min(cpu - earlier, 2e-3) - cost) / 16
        period = max(_PERIOD_SECONDS[0], cost / _CORE_SHARE) / monitors.budget
        period = min(_PERIOD_SECONDS[1], period)
    if monitors.is_rank:
        monitors.tell("profile", shares.profile())


def _sleeps(thread: threading.Thread) -> bool:
    """A backward pass both computes and waits."""
    with contextlib.suppress(OSError):
        with open(f"/proc/self/task/{thread.native_id}/stat", "rb", buffering=0) as file:
            return not file.read(128).rpartition(b") ")[2].startswith(b"R")
    return True

"""Measures how long the training thread has been in one place, and what it waits for there.

A stack that stays the same is not yet a hang: the job may be compiling, sleeping between two
checkpoints, or waiting for its own workers. So once the thread has stood still for a while, more is
looked at: the use of CPU and I/O, the system call that the thread is in, the other threads, and the
children. That gives one of four outlooks.

    outlook    the thread
    ---------  ------------------------------------------------------------------------------
    busy       works, or something that it waits for does
    timed      will wake by itself, or waits for a thread that will
    outside    waits for something that we cannot see, such as a socket or a device
    blocked    waits for a lock or a queue with no time limit, and nothing here will wake it

Only the last is evidence that the job cannot go on. Whether a pause is a hang is for the readers of
the report to decide, since they also know whether other ranks wait for this one.
"""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from plotcast.publisher.monitor import kernel
from plotcast.publisher.monitor.kernel import Thread
from plotcast.publisher.monitor.samples import Sample, sample_of
from plotcast.support.stacks import RawPlace, encodable

SHORTEST_PAUSE_SECONDS = 0.5
_LONGEST_TICK_SECONDS = 1.0  # a longer gap means that this process was suspended
_RETELL_SHARE, _RETELL_SECONDS = 0.05, (0.5, 60.0)
_BUSY_CORES, _BUSY_BYTES_PER_SECOND = 0.1, 256e3
_BUSY_LASTS_SECONDS = 3.0
_CENSUS_SECONDS = 15.0  # finding children means reading about every process on the host
_MOST_THREADS, _MOST_HELPERS = 64, 3
_DEVICE_RUNTIMES = ("jaxlib", "tensorflow", "torch_xla")


class StuckHelper(NamedTuple):
    """A thread or a child process that stands still in the user's code."""

    name: str
    place: RawPlace
    wait: str
    """It is "" if the helper is blocked, and else "timed" or "outside"."""


class _Effort(NamedTuple):
    """The CPU seconds used and the bytes moved, up to the monotonic `time`."""

    time: float
    threads: dict[Thread, float]
    process: float
    children: float
    bytes: float


class Outlook(NamedTuple):
    wait: str = ""
    helpers: tuple[StuckHelper, ...] = ()
    awaits_helper: bool = False
    """The first helper is what the thread waits for, and so the place to look."""


class Stillness:
    """Follows the samples of one thread. `seconds` is how long it has stood still."""

    def __init__(
        self, hang_after: float | None, stuck_children: Callable[[list[int]], list[StuckHelper]]
    ) -> None:
        self.seconds = self.longest = 0.0
        self.anchor = Sample(())
        """Where the thread stands."""
        self.is_told = False
        """Whether the pause is long enough to have been reported."""
        self.outlook = Outlook()
        self._hang_after, self._stuck_children = hang_after, stuck_children
        self._has_strayed = False
        self._recent_pauses = deque([0.0] * 4, maxlen=4)
        self._effort: _Effort | None = None
        self._children: list[int] | None = None
        self._census_at = -math.inf
        self._busy_at: float | None = None  # this and the next are values of `seconds`
        self._tell_at = 0.0

    @property
    def is_busy(self) -> bool:
        sample, lasts = self.anchor, max(_BUSY_LASTS_SECONDS, self.seconds / 2)
        has_worked = self._busy_at is not None and self.seconds - self._busy_at < lasts
        return has_worked or (sample.is_long_work and not sample.is_in_collective)

    def has_moved(self, sample: Sample) -> bool:
        """Takes the next sample, and returns whether the thread has left its place."""
        strays = sample is not self.anchor and sample.frames != self.anchor.frames
        # A loop that polls is now and then caught on another of its lines.
        has_moved, self._has_strayed = strays and self._has_strayed, strays
        return has_moved or (strays and self.seconds < SHORTEST_PAUSE_SECONDS)

    def start_over(self, sample: Sample, pause: float) -> bool:
        """Ends a pause of that length, and returns whether it had been reported."""
        if pause >= 2 * SHORTEST_PAUSE_SECONDS:
            self.longest = max(self.longest, pause)
            self._recent_pauses.append(pause)
        was_told, self.anchor, self.outlook = self.is_told, sample, Outlook()
        self.seconds = self._tell_at = 0.0
        self._effort = self._busy_at = None
        self.is_told = self._has_strayed = False
        return was_told

    def go_on(self, elapsed: float, thread: Thread, has_logged_before: bool) -> bool:
        """Adds to the pause, and returns whether the activity should be reported now."""
        self.seconds += min(elapsed, _LONGEST_TICK_SECONDS)
        # A job whose steps are all slow is not reported.
        usual = min(1.5 * min(self._recent_pauses), (self._hang_after or math.inf) / 2)
        if self.seconds < max(SHORTEST_PAUSE_SECONDS, self._tell_at, usual):
            return False
        if self._has_strayed:  # What it waits for elsewhere, as in a handler, is not of this pause.
            return False
        if self.anchor.is_idle or thread.wait == "input":
            return self.start_over(self.anchor, 0.0)
        low, high = _RETELL_SECONDS
        self._tell_at = self.seconds + min(high, max(low, self.seconds * _RETELL_SHARE))
        before, now = self._effort, self._read_effort(thread)
        self._effort = now
        if before is None:
            return False
        if self.anchor.waits_for_helpers and _do_helpers_work(before, now):
            return self.start_over(self.anchor, 0.0)
        if self._works(before, now, thread):
            self._busy_at = self.seconds
        outlook = self._look_round(before, now, thread, has_logged_before)
        # Looking round gives up the GIL, so a signal's handler may have begun to wait meanwhile.
        if not self.is_told or sample_of(thread.ident).frames == self.anchor.frames:
            self.outlook = outlook
        self.is_told = True
        return True

    def _read_effort(self, thread: Thread) -> _Effort:
        now = time.monotonic()
        if now >= self._census_at:
            self._census_at = now + min(_CENSUS_SECONDS, (self._hang_after or 15.0) / 4)
            self._children = kernel.descendants()
        threads = {kernel.main(), thread, *kernel.python_threads()[:_MOST_THREADS]}
        return _Effort(
            now,
            {own: own.cpu or 0.0 for own in threads},
            time.process_time(),
            sum(map(kernel.cpu_of, self._children or ())),
            kernel.bytes_moved(),
        )

    def _works(self, before: _Effort, now: _Effort, thread: Thread) -> bool:
        """Returns whether the effort between two readings was work, and not a busy wait."""
        sample, seconds = self.anchor, now.time - before.time
        own, enough = _cpu_between(before, now, thread), _BUSY_CORES * seconds
        if sample.is_in_collective:
            return False
        if now.bytes - before.bytes > _BUSY_BYTES_PER_SECOND * seconds:
            return True
        if now.children - before.children > enough:
            return True
        if own and (sample.loop == "for" or sample.is_in_event_loop) and not sample.is_in_loader:
            # A thread that spins on its GPU is in a `for` loop too, but does not go round it.
            return not (_uses_cuda() and own > seconds / 2)
        if _uses_cuda():  # NCCL's threads spin too.
            others = (other for other in now.threads if other != thread)
            return sum(_cpu_between(before, now, other) for other in others) > enough
        return now.process - before.process > enough and sample.loop != "spin"

    def _look_round(
        self, before: _Effort, now: _Effort, thread: Thread, has_logged_before: bool
    ) -> Outlook:
        sample, wait = self.anchor, wait_of(thread)
        if (cpu := _cpu_between(before, now, thread)) and sample.loop == "spin":
            return Outlook()
        if cpu > (now.time - before.time) / 2:
            return Outlook("outside")
        awaits_child = sample.is_in_loader or sample.waits_for_helpers
        if awaits_child and (stuck := self._stuck_children(self._children or [])):
            # The other workers of a pool may yet do what a blocked one waits for.
            is_sure = sample.is_in_loader or all(child.wait == "" for child in stuck)
            wait = stuck[0].wait if is_sure else "timed"
            return Outlook(wait, tuple(stuck[:_MOST_HELPERS]), awaits_helper=True)
        if sample.is_in_loader:
            return Outlook("outside")
        helpers, is_any_awake = _other_threads(before, now, thread)
        if sample.waits_for_helpers or sample.is_in_backward:
            if is_any_awake or (sample.waits_for_helpers and self._children != []):
                return Outlook("timed")
            return Outlook(helpers[0].wait if helpers else wait, helpers, bool(helpers))
        if not wait and sample.awaits_signal and (is_any_awake or self._children):
            # A thread that has done the training is not one that merely waits for the others.
            wait = "outside" if has_logged_before else "timed"
        elif not (wait or sample.awaits_signal) and _uses_device():
            wait = "outside"
        return Outlook(wait, helpers)


def _other_threads(
    before: _Effort, now: _Effort, thread: Thread
) -> tuple[tuple[StuckHelper, ...], bool]:
    """Returns the user's other threads that are stuck, and whether any of the rest may wake."""
    stuck, is_any_awake = [], False
    for other in sorted(now.threads):
        if other != thread and (sample := sample_of(other.ident)).own:
            wait = wait_of(other)
            if wait == "timed" or _cpu_between(before, now, other):
                is_any_awake = True
            else:
                stuck.append(
                    StuckHelper(f"thread {encodable(other.name[:60])}", sample.place, wait)
                )
    return tuple(stuck[:_MOST_HELPERS]), is_any_awake


def wait_of(thread: Thread) -> str:
    return {"lock": "", "input": "timed"}.get(wait := thread.wait, wait)


def _cpu_between(before: _Effort, now: _Effort, thread: Thread) -> float:
    return now.threads.get(thread, 0.0) - before.threads.get(thread, 0.0)


def _do_helpers_work(before: _Effort, now: _Effort) -> bool:
    """A child's own monitor uses a tick of CPU now and then, which is no work."""
    enough = _BUSY_CORES * (now.time - before.time)
    return now.children - before.children > enough / 2 or now.process - before.process > enough


def _uses_cuda() -> bool:
    cuda: Any = sys.modules.get("torch.cuda")
    return bool(getattr(cuda, "_initialized", False))


def _uses_device() -> bool:
    """Whether a wait in C code may be one for an accelerator, which the kernel sees as a lock."""
    return _uses_cuda() or any(name in sys.modules for name in _DEVICE_RUNTIMES)

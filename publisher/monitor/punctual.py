"""Says when to sample, and wakes the sampling thread then, though the job holds the GIL.

Time is cut into *slots* of a few ticks. Each has one sample, anywhere in it by chance, or else the
samples would keep step with a job whose steps are regular.

A thread that wants the GIL asks for it only after 5 ms, unless its holder gives it up sooner. So a
plain sleep ends in the job's next call of numpy or torch, and Python code that runs for less than
5 ms at a time is never seen. Therefore the thread wakes twice. The first time is 5 ms early, and it
only shortens Python's switch interval. The second time it gets the GIL at once, and puts that back.

A job that has chosen an interval of its own keeps it.
"""

import _thread
import math
import sys
import time

from plotcast.support.platforms import at_fork

_USUAL_SECONDS = 0.005
_SHORT_SECONDS = 0.000193  # No job would choose this, so it is known to be ours.
_LEAD_SECONDS = _USUAL_SECONDS + 0.0005


def next_slot(now: float, earliest: int, stride: int) -> tuple[int, float]:
    """Returns the start and the moment of the first slot whose sample is yet to come, in ticks.

    All ranks get the same moments. If one's stride is twice another's, it has half of those.
    """
    start = max(-(-earliest // stride), int(now) // stride) * stride
    while (moment := _moment_in(start, stride)) <= now:
        start += stride
    return start, moment


def _moment_in(start: int, stride: int) -> float:
    while stride > 1:
        parts = stride if stride % 2 else 2
        start, stride = (
            start + int(_chance(start, stride) * parts) * stride // parts,
            stride // parts,
        )
    return start + _chance(start, 1)


def _chance(start: int, stride: int) -> float:
    """Returns a number from 0 to 1 that looks random, by the mixing function of SplitMix64."""
    mixed = (start << 8 | stride) * 0x9E3779B97F4A7C15 % 2**64
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    return (mixed >> 11) / 2**53


def acquire_within(lock: _thread.LockType, seconds: float) -> bool:
    """Is like `lock.acquire(timeout=seconds)`, but goes on when the time is up, and no later."""
    deadline = time.monotonic() + seconds
    if lock.acquire(timeout=max(0.0, seconds - _LEAD_SECONDS)):
        return True
    if (left := deadline - time.monotonic()) <= 0:  # A call of C has held the GIL until just now.
        return False
    _replace_interval(_USUAL_SECONDS, _SHORT_SECONDS)
    try:
        return lock.acquire(timeout=left)
    finally:
        _restore_interval()


def _replace_interval(old: float, new: float) -> None:
    if math.isclose(sys.getswitchinterval(), old, abs_tol=2e-6):  # Python keeps whole microseconds.
        sys.setswitchinterval(new)


def _restore_interval() -> None:
    _replace_interval(_SHORT_SECONDS, _USUAL_SECONDS)


at_fork(after_in_child=_restore_interval)

"""Samples the training thread's stack, and reports where it stands still and where it works."""

import contextlib
import random
import threading
import time
from collections import Counter, deque

import msgspec

from plotcast.publisher.monitor import Monitors
from plotcast.publisher.monitor.samples import Sample, sample_of
from plotcast.publisher.monitor.stillness import Stillness
from plotcast.publisher.places import frame_of, main_thread_frame
from plotcast.store.activity import Place, Profile, Shares
from plotcast.support.allowance import Allowance

_CORE_SHARE = 0.0018
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.05, 0.5
_DEAREST_SAMPLE_SECONDS = 2e-3
_JOURNAL_SECONDS = 1.0
_LONGEST_SILENCE_SECONDS = 600.0  # between the reports of a job that is moving

_RECENT_SAMPLES = 600
_MOST_PLACES, _MOST_REPORTED_PLACES = 512, 8
_PAUSE_FACTOR, _SHORTEST_PAUSE_SAMPLES = 3, 5


def watch(monitors: Monitors) -> None:
    """Samples until `monitors` is stopped."""
    stillness, shares = Stillness(monitors.hang_after), _ShareCounter()
    jitter = random.Random()  # so that samples do not keep step with the job
    # With savings, the long rests that the jitter makes pay for the short ones.
    savings = _CORE_SHARE * _LONGEST_REST_SECONDS
    allowance = Allowance(_CORE_SHARE, savings=savings, longest=_LONGEST_REST_SECONDS)
    now, cpu, usual_cost = time.monotonic(), time.thread_time(), 0.0
    activity_due, profile_due = _Backoff(now, 1.0), _Backoff(now, 0.03)
    progress, rest, journal_at = monitors.progress_at_start, _SHORTEST_REST_SECONDS / 5, 0.0
    while monitors.rest(rest * jitter.uniform(0.5, 1.5)):
        before, now = now, time.monotonic()
        has_logged = progress != (progress := monitors.progress())
        thread, clock = monitors.trainer
        if (frame := frame_of(thread)) is None:
            frame, clock = main_thread_frame(), None
        sample, frame = sample_of(frame), None
        if stillness.add(sample, now - before, has_logged, clock) or activity_due.is_due(now):
            monitors.report("activity", stillness.activity())
        elif now >= journal_at and stillness.seconds < _JOURNAL_SECONDS:
            journal_at = now + _JOURNAL_SECONDS / monitors.budget
            monitors.report("activity", stillness.activity(), is_sent=False)
        if monitors.is_rank:
            is_waiting = sample.is_in_collective or (sample.is_in_backward and _is_asleep(thread))
            shares.add(sample, is_waiting, has_logged)
            if profile_due.is_due(now):  # it changes too slowly to be worth keeping for a kill
                monitors.report("profile", shares.profile(), is_kept=False)
        # The cost is smoothed, so that one dear sample, as of new code, leaves no long gap.
        earlier, cpu = cpu, time.thread_time()
        usual_cost += (min(cpu - earlier, _DEAREST_SAMPLE_SECONDS) - usual_cost) / 16
        budget = monitors.budget
        allowance.spend(usual_cost / budget, now)
        rest = min(_LONGEST_REST_SECONDS, max(_SHORTEST_REST_SECONDS / budget, allowance.wait))
    if monitors.is_rank:
        monitors.report("profile", shares.profile(), is_kept=False)


def _is_asleep(thread: threading.Thread) -> bool:
    """A backward pass both computes and waits, and only the kernel can say which it does now."""
    with contextlib.suppress(OSError):
        with open(f"/proc/self/task/{thread.native_id}/stat", "rb", buffering=0) as file:
            return not file.read(128).rpartition(b") ")[2].startswith(b"R")
    return True


class _Backoff:
    """Spaces reports by a share of the job's age, so that a long job's recording stays small."""

    def __init__(self, now: float, share: float) -> None:
        self._began, self._due, self._share = now, now, share

    def is_due(self, now: float) -> bool:
        if now < self._due:
            return False
        gap = max(1.0, (now - self._began) * self._share)
        self._due = now + min(_LONGEST_SILENCE_SECONDS, gap)
        return True


class _Counts:
    """How many samples found the rank waiting, and how many found it working at each line."""

    def __init__(self) -> None:
        self.samples = self.waiting = 0.0
        self.working: dict[object, float] = {}

    def add(self, samples: int, waiting: int, working: Counter[object]) -> None:
        self.samples += samples
        self.waiting += waiting
        for key, count in working.items():
            self.working[key] = self.working.get(key, 0) + count

    def halve(self) -> None:
        self.samples, self.waiting = self.samples / 2, self.waiting / 2
        self.working = {key: count / 2 for key, count in self.working.items()}

    def shares(self, places: dict[object, Place]) -> Shares:
        keys = sorted(filter(None, self.working), key=self.working.__getitem__, reverse=True)
        commonest = tuple((places[key], self.working[key]) for key in keys[:_MOST_REPORTED_PLACES])
        return Shares(self.samples, self.waiting, sum(self.working.values()), commonest)


class _ShareCounter:
    """Counts how much of its usual steps a rank works, and how much it waits for the others.

    In a synchronous job all ranks have the same step time, so only this tells the slow one. Samples
    are held until the job next logs. If that took unusually long, they count as neither.
    """

    def __init__(self) -> None:
        self._whole, self._recent = _Counts(), _Counts()
        self._places: dict[object, Place] = {}
        self._gaps: deque[int] = deque(maxlen=15)  # how many samples the last steps took
        self._held = self._waiting = 0
        self._working: Counter[object] = Counter()
        self._has_logged = self._was_waiting = False

    def add(self, sample: Sample, is_waiting: bool, has_logged: bool) -> None:
        self._has_logged |= has_logged
        # A rank that logs nothing has made a step when it comes out of a wait.
        if has_logged or (self._was_waiting and not is_waiting and not self._has_logged):
            self._count_held()
        self._held, self._was_waiting = self._held + 1, is_waiting
        if sample.is_long_work:
            return
        if is_waiting:
            self._waiting += 1
        elif sample.own in self._places or (sample.own and len(self._places) < _MOST_PLACES):
            if sample.own not in self._places:
                self._places[sample.own] = msgspec.structs.replace(sample.place, stack=())
            self._working[sample.own] += 1
        else:
            self._working[None] += 1

    def profile(self) -> Profile:
        return Profile(self._whole.shares(self._places), self._recent.shares(self._places))

    def _count_held(self) -> None:
        if self._gaps:  # what came before the first step is the job's start, and no step
            usual = sorted(self._gaps)[len(self._gaps) // 2]
            longest = max(_SHORTEST_PAUSE_SAMPLES, _PAUSE_FACTOR * usual)
            is_usual = self._held <= longest
            for counts in (self._whole, self._recent):
                if is_usual:
                    counts.add(self._held, self._waiting, self._working)
                else:
                    counts.samples += self._held
            if self._recent.samples > _RECENT_SAMPLES:
                self._recent.halve()
        self._gaps.append(self._held if self._gaps else 1)
        self._held = self._waiting = 0
        self._working = Counter()

"""Samples the training thread's stack, and reports where it stands still and where it works."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from plotcast.publisher.monitor import collectives, kernel
from plotcast.publisher.monitor.exits import raw_ending
from plotcast.publisher.monitor.kernel import Thread
from plotcast.publisher.monitor.profiling import StackCounter
from plotcast.publisher.monitor.punctual import next_slot
from plotcast.publisher.monitor.samples import Sample, sample_of, uses_accelerator, waiting
from plotcast.publisher.monitor.shares import TICK_SECONDS, ShareCounter
from plotcast.publisher.monitor.stillness import SHORTEST_PAUSE_SECONDS, Stillness, StuckHelper
from plotcast.support.stacks import RawPlace, error_id, error_of, place_of

_CORE_SHARE = 0.0016
_LONGEST_STRIDE, _STRIDE_ALONE = 4, 2  # in ticks; a process that is no rank is compared with none
_DEAREST_SAMPLE_SECONDS = 2e-3
_LATE_SECONDS = 0.02
_LONGEST_SILENCE_SECONDS = 600.0  # between the reports of a job that is moving
_SHUTDOWN_SECONDS = 120.0  # launchers and schedulers wait less between SIGTERM and SIGKILL
_ENTRIES_SECONDS = 2.0
_ABSENCE_SECONDS, _ABSENCE_SAMPLES = 1.0, 16
_FRESH_ERROR_SECONDS = 3.0


class Watched(Protocol):
    """What the sampler needs of the Monitor."""

    folder: str | None
    turn: tuple[int, bool]
    hang_after: float | None
    ranks: int
    is_rank: bool
    logging_threads: dict[int, Thread]

    def progress(self) -> object: ...
    def report(self, key: str, value: Any, *, is_sent: bool = True) -> None: ...


class Sampler:
    def __init__(
        self, watched: Watched, stuck_children: Callable[[list[int]], list[StuckHelper]]
    ) -> None:
        self._watched = watched
        self._stillness = Stillness(watched.hang_after, stuck_children)
        self._shares, self._numbers = ShareCounter(), _Numbers()
        self._began = self._now = time.monotonic()
        self._cpu, self._usual_cost = time.thread_time(), 0.0
        self._moment = time.time() / TICK_SECONDS  # at which the next sample is due
        self._tick = int(self._moment)
        self._slot, self._is_on_time = (self._tick, self._tick + 1), False
        self._stacks = StackCounter(str(watched.folder), self._tick)
        self._lateness = kernel.Lateness()
        self._activity_at, self._profile_turn = -math.inf, 0
        self._progress, self._thread_cpu = watched.progress(), None
        self._has_ever_logged = self._was_waiting = self._main_hands_over = False
        self._told_numbers = False
        self._before: dict[str, Any] | None = None
        self._before_until = 0.0
        self._error: tuple[int, float] = (0, 0.0)  # its id, and since when it has been handled
        self.is_in_debugger = False

    def rest(self) -> float:
        """Returns the seconds until the next sample, which is at the same moment in every rank."""
        return self._moment * TICK_SECONDS - time.time()

    def sample(self) -> None:
        watched, stillness, before = self._watched, self._stillness, self._now
        self._now = now = time.monotonic()
        thread, sample = self._training_thread()
        self._tick, taken_at = int(self._moment), time.time() / TICK_SECONDS
        # This is asked at once, since a wait for the GIL within this sample delays the next one.
        was_stopped = self._lateness.was_stopped((taken_at - self._moment) * TICK_SECONDS)
        self._is_on_time = abs(taken_at - self._moment) * TICK_SECONDS < _LATE_SECONDS
        # In `backward`, only the kernel can tell whether a rank computes or waits.
        is_blocked = watched.is_rank and sample.is_in_backward and thread.is_asleep
        self.is_in_debugger = sample.is_in_debugger
        has_logged = self._has_logged(thread)
        has_started = watched.is_rank and self._numbers.advance(sample, now)
        if has_logged or has_started or stillness.has_moved(sample):
            self._remember_pause(thread, has_logged)
            is_news = stillness.start_over(sample, stillness.seconds + now - before)
            self._numbers.forget_calls()
            if has_started and not self._numbers.went_on(self._began):
                stillness.longest = 0.0  # How long the ranks took to start says nothing of a step.
        else:
            is_news = stillness.go_on(now - before, thread, thread.ident in watched.logging_threads)
            self._main_hands_over |= stillness.outlook.wait == "timed"
            if is_news and watched.is_rank and stillness.seconds >= self._entries_after:
                self._numbers.read_calls()
        if is_due := now >= self._activity_at:
            self._activity_at = now + min(_LONGEST_SILENCE_SECONDS, max(1.0, now - self._began))
        self._note_error(thread, now)
        # Viewers must not go on comparing numbers that this rank has left behind.
        is_news |= is_due or self._numbers.is_long_absent() or (has_started and self._told_numbers)
        if is_news:
            self._told_numbers = bool(self._numbers.groups) and not has_started
        if is_news or not stillness.is_told:
            watched.report("activity", self._activity(thread), is_sent=is_news)
        if watched.is_rank:
            self._count_share(sample, is_blocked, has_logged, has_started)
        self._count_stack(sample, is_blocked, *self._plan(taken_at, was_stopped))
        # The cost is smoothed, so that one dear sample, as of new code, leaves no long gap.
        earlier, self._cpu = self._cpu, time.thread_time()
        cost = min(self._cpu - earlier, _DEAREST_SAMPLE_SECONDS)
        self._usual_cost += (cost - self._usual_cost) / 16

    def conclude(self) -> None:
        self._watched.report("samples", self._stacks.pieces())
        if self._watched.is_rank:
            self._watched.report("profile", self._shares.profile())

    @property
    def _entries_after(self) -> float:
        """Reading entries holds the GIL for long, so it waits for an unusually long pause."""
        unusual = max(_ENTRIES_SECONDS, 1.5 * self._stillness.longest)
        return min(unusual, (self._watched.hang_after or math.inf) / 2)

    def _training_thread(self) -> tuple[Thread, Sample]:
        """Returns the main thread, unless that only waits while another one logs."""
        main, logging = kernel.main(), self._watched.logging_threads
        sample = sample_of(main.ident)
        if logging and main.ident not in logging:
            waits = sample.is_idle or sample.awaits_signal or sample.waits_for_helpers
            if waits or not sample.own or (self._main_hands_over and main.wait != "lock"):
                for thread in list(logging.values()):
                    if (own := sample_of(thread.ident)).own:
                        return thread, own
        return main, sample

    def _has_logged(self, thread: Thread) -> bool:
        """Tells whether this thread has logged since the last sample.

        It must also have used CPU time, since another thread may log a temperature for ever.
        """
        progress, cpu = self._watched.progress(), thread.cpu
        has_run = cpu is None or cpu != self._thread_cpu or self._stillness.anchor.waits_for_helpers
        has_logged = progress != self._progress and has_run
        self._progress, self._thread_cpu = progress, cpu  # type: ignore[assignment]
        self._has_ever_logged |= has_logged
        return has_logged

    def _plan(self, now: float, was_stopped: bool) -> tuple[int, int]:
        """Chooses the next moment. Returns the ticks that the sample taken `now` stands for.

        Those are all since the last one, unless the process was stopped or the clock was set.
        """
        stride = 1 if self._watched.is_rank else _STRIDE_ALONE
        while stride < _LONGEST_STRIDE and self._usual_cost > _CORE_SHARE * stride * TICK_SECONDS:
            stride += stride if self._watched.is_rank else 1  # Ranks must share their moments.
        start, earliest = self._slot
        if was_stopped or now < start - 1:
            start, earliest = int(now), int(now) + 1
        end, self._moment = next_slot(now, earliest, stride)
        self._slot = (end, end + stride)
        return start, end

    def _count_stack(self, sample: Sample, is_blocked: bool, start: int, end: int) -> None:
        if sample.is_idle or not sample.path:
            return
        path, status = sample.path, self._numbers.status
        # With an accelerator, `backward` always sleeps, since another thread does its work.
        is_reducing = is_blocked and status and status.is_pending is not False
        if sample.waits_for_device:
            path = waiting(path, "device")
        elif self._watched.is_rank and (
            sample.is_in_collective or (is_reducing and not uses_accelerator())
        ):
            path = waiting(path, "ranks")
        elif sample.takes_from_queue:
            path = waiting(path, "data")
        if self._stacks.add(path, start, end, self._watched.turn):
            self._watched.report("samples", self._stacks.pieces())

    def _count_share(
        self, sample: Sample, is_blocked: bool, has_logged: bool, has_started: bool
    ) -> None:
        status = self._numbers.status
        is_waiting = (
            sample.is_in_collective or is_blocked or (sample.reads_device and status is not None)
        )
        if status and status.is_pending is not None:
            has_stepped = has_started
        elif self._has_ever_logged:
            has_stepped = has_logged
        else:
            has_stepped = has_started or (self._was_waiting and not is_waiting)
        if has_stepped:
            self._shares.note_progress(self._tick)
        self._was_waiting = is_waiting
        tick = self._tick if self._is_on_time else 0
        # Without the flight recorder, the number may be a second old.
        number = status.started if status and status.is_pending is not None else 0
        is_pending = bool(status and status.is_pending)
        self._shares.add(sample, tick, number, is_waiting=is_waiting, is_pending=is_pending)
        # Ranks report at the same ticks, and more seldom with age, so that recordings stay small.
        seconds = min(_LONGEST_SILENCE_SECONDS, max(2.0, (self._now - self._began) * 0.03))
        period = 1 << int(seconds / TICK_SECONDS).bit_length()
        if self._tick // period * period > self._profile_turn:
            self._profile_turn = self._tick
            self._watched.report("profile", self._shares.profile())

    def _activity(self, thread: Thread) -> dict[str, Any]:
        """Returns the fields of an Activity."""
        stillness, numbers = self._stillness, self._numbers
        sample, outlook = stillness.anchor, stillness.outlook
        has_pending = numbers.status.is_pending if numbers.status else None
        activity: dict[str, Any] = {
            "place": sample.place,
            "waits": sample.is_in_collective
            or (sample.is_in_backward and has_pending is not False),
            "is_busy": stillness.is_busy,
            "longest_pause": stillness.longest,
            "hang_after": self._watched.hang_after,
            "ranks": self._watched.ranks,
            "before": self._before if self._now < self._before_until else None,
            "has_pending": has_pending,
            "groups": numbers.groups,
            "absence": numbers.absence,
        }
        if stillness.is_told:
            activity |= {
                "still": stillness.seconds,
                "wait": outlook.wait,
                "helpers": [{"name": h.name, "place": h.place} for h in outlook.helpers],
                "awaits_helper": outlook.awaits_helper,
                "error": self._fresh_error(thread),
            }
        return activity

    def _remember_pause(self, thread: Thread, has_logged: bool) -> None:
        """A job that is stopped while it hangs moves again to shut down. Keep where it hung."""
        if has_logged:
            self._before = None
        elif self._stillness.is_told:
            ended = self._activity(thread)
            if not ended["before"] or ended["before"]["still"] < ended["still"]:
                self._before = ended | {"before": None}
                self._before_until = self._now + _SHUTDOWN_SECONDS

    def _note_error(self, thread: Thread, now: float) -> None:
        if (error := error_id(thread.ident)) != self._error[0]:
            self._error = (error, now)

    def _fresh_error(self, thread: Thread) -> dict[str, Any] | None:
        """Returns the exception that led the thread to where it stands.

        An older one is no cause, since a whole training may run inside an `except` block.
        """
        began = self._now - self._stillness.seconds
        if began - self._error[1] > _FRESH_ERROR_SECONDS or self._numbers.went_on(self._error[1]):
            return None
        ending = raw_ending(error_of(thread.ident))
        if ending is None or ending["outcome"] != "failed":
            return None
        return {"text": ending["text"], "place": ending["place"]}


class _Numbers:
    """Follows this rank's collectives, and what it does while it starts none."""

    def __init__(self) -> None:
        self.status: collectives.Status | None = None
        self.groups: list[dict[str, Any]] = []
        """It is empty while the numbers keep changing."""
        self.absence: dict[str, Any] | None = None
        self._changed_at: deque[float] = deque([time.monotonic()], maxlen=3)
        self._counted_at = 0.0
        self._samples: deque[Sample] = deque(maxlen=_ABSENCE_SAMPLES)
        self._absent_until = 0.0
        self._has_calls = False
        self._news_after = _ENTRIES_SECONDS

    def advance(self, sample: Sample, now: float) -> bool:
        """Returns whether the rank has started a collective since the last sample."""
        before, status = self.status, collectives.status()
        quiet = now - self._changed_at[-1]
        if status is None:
            # Asking a group gives up the GIL, so that is done only once a second.
            status = before
            if now - self._counted_at >= 1.0:
                self._counted_at, groups = now, collectives.groups()
                if groups and _counts(groups) != _counts(self.groups):
                    status, self.groups = collectives.Status(sum(_counts(groups)), None), groups
        elif before and status.started != before.started:
            self.groups = []
        elif quiet >= SHORTEST_PAUSE_SECONDS and not self.groups:
            self.groups = collectives.groups()
        self.status = status
        if has_started := bool(status and (not before or status.started != before.started)):
            self._changed_at.append(now)
            self._samples.clear()
            if self.went_on(self._absent_until):
                self.absence = None
        elif status and not sample.is_in_collective:
            self._samples.append(sample)
            if quiet >= _ABSENCE_SECONDS and now - self._absent_until >= _ABSENCE_SECONDS:
                self.absence = {"seconds": quiet, "place": _common_place(self._samples)}
                self._absent_until = now
        return has_started

    def is_long_absent(self) -> bool:
        """Returns True whenever an absence has become much longer than any before it.

        The others may give up on this rank, and then viewers need to know where it was.
        """
        if self.absence is None or self.absence["seconds"] < self._news_after:
            return False
        self._news_after = 1.3 * self.absence["seconds"]
        return True

    def went_on(self, since: float) -> bool:
        """Whether it has been seen to start collectives again and again since then."""
        return len(self._changed_at) == self._changed_at.maxlen and self._changed_at[0] > since

    def read_calls(self) -> None:
        if self.groups and not self._has_calls:
            self._has_calls, calls = True, collectives.calls()
            self.groups = [own | {"calls": calls.get(own["name"], [])} for own in self.groups]

    def forget_calls(self) -> None:
        if self._has_calls:
            self._has_calls, self.groups = False, [own | {"calls": []} for own in self.groups]


def _counts(groups: list[dict[str, Any]]) -> list[int]:
    return [group["number"] for group in groups]


def _common_place(samples: deque[Sample]) -> RawPlace:
    """Returns the innermost function that most of the samples are in, at its latest line."""
    stacks = [sample.frames[::-1] for sample in samples]
    last, depth = stacks[-1], 0
    while depth < len(last):
        stacks = [s for s in stacks if depth < len(s) and s[depth].code is last[depth].code]
        if len(stacks) < 0.75 * len(samples):
            break
        depth += 1
    return place_of([(frame.code.code, frame.line) for frame in last[:depth]])

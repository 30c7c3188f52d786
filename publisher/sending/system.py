"""Samples a process's and its host's use of CPU, memory, disk, network and GPUs.

One thread does that for all Publishers of the process. It starts after a delay, so a job that is
over by then need not import psutil, or what follows the growth of memory.
"""

import contextlib
import math
import os
import random
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from plotcast.store.activity import Growth, Memory
from plotcast.support import notices
from plotcast.support.allowance import Allowance
from plotcast.support.cgroups import count_oom_kills
from plotcast.support.importing import import_late
from plotcast.support.platforms import at_fork

if TYPE_CHECKING:
    from plotcast.publisher.sending.filling import Filling

_CORE_SHARE = 0.0005
_DELAY_SECONDS, _LAST_SAMPLE_SECONDS = 0.3, 0.05
# The rest between two samples grows with the job's age, so that its recording stays small.
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS, _RESTS_PER_AGE = 1.0, 60.0, 30
_LONGEST_LOOK_SECONDS = 6.0  # What may be filling is looked at more often, and not recorded.
_URGENT_LOOK_SECONDS = 2.0
_FULL_SHARE = 0.9


class SystemSample(NamedTuple):
    time: float
    values: dict[str, float]
    memory: Memory
    is_memory_news: bool
    """Memory has become nearly full, or has ceased to be, or its growth has changed."""


class Subscription:
    """One sender's share of the samples. `disk` is a directory on the disk to report on."""

    def __init__(self, pid: int, disk: str) -> None:
        self.pid, self.disk, self.began = pid, disk, time.monotonic()
        self.samples: deque[SystemSample] = deque(maxlen=1000)
        self.due, self.was_full = self.began + _DELAY_SECONDS, False
        self.growths: tuple[Growth, ...] = ()
        self.own_bytes = 0
        """What the sender holds of the job's plots. That is bounded, and so is no leak."""
        self._sampler: _Sampler | None = None

    def start(self) -> None:
        global _sampler
        with _lock, contextlib.suppress(RuntimeError):  # no thread is to be had, as at exit
            self._sampler = _sampler = _sampler or _Sampler(self.pid)
            _sampler.subscriptions += (self,)
            _sampler.changed.set()

    def close(self) -> None:
        global _sampler
        with _lock:
            if (sampler := self._sampler) is None:
                return
            sampler.subscriptions = tuple(s for s in sampler.subscriptions if s is not self)
            self._sampler = None
            if sampler.subscriptions:
                return
            sampler.is_over, _sampler = True, None
            sampler.changed.set()
        sampler.thread.join(_LAST_SAMPLE_SECONDS)


class _Sampler:
    def __init__(self, pid: int) -> None:
        self.subscriptions: tuple[Subscription, ...] = ()
        self.changed, self.is_over = threading.Event(), False
        self._pid, self._allowance = pid, Allowance(_CORE_SHARE, longest=_LONGEST_REST_SECONDS)
        self._began = self._before = time.monotonic()
        self._next_look, self._chance = math.inf, random.Random()
        self._totals = {"cpu": 100 * time.process_time()} if pid == os.getpid() else {}
        self.thread = threading.Thread(target=self._run, name="plotcast-system", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        try:
            if self._wait():
                self._sample_until_over()
        except Exception as error:  # noqa: BLE001 (training must go on, whatever happened)
            if not self.is_over:
                notices.warn(f"cannot sample the system: {notices.describe(error)}")

    def _wait(self) -> bool:
        """Waits until some subscription is due, and returns whether sampling is to go on."""
        while not self.is_over:
            due = min((own.due for own in self.subscriptions), default=time.monotonic() + 1)
            due = min(due, self._next_look)
            if not self.changed.wait(max(due - time.monotonic(), self._allowance.wait)):
                return True
            self.changed.clear()
        return False

    def _sample_until_over(self) -> None:
        psutil = import_late("psutil")
        with contextlib.suppress(psutil.NoSuchProcess):  # An agent outlives its process.
            process = psutil.Process(self._pid)
            filling = import_late(f"{__package__}.filling").Filling(self._pid)
            self._sample(psutil, process, filling)  # The first is dearer than the rest will be.
            while self._wait():
                cpu = time.thread_time() - filling.tree.walked_seconds
                self._sample(psutil, process, filling)
                # Steady growth shows only in many readings, and a warning must precede the kill.
                if filling.is_urgent:
                    self._look_within(_URGENT_LOOK_SECONDS)
                else:
                    self._allowance.spend(time.thread_time() - filling.tree.walked_seconds - cpu)

    def _look_within(self, seconds: float) -> None:
        # At even intervals, the rise and fall within each step could look like a slow climb.
        moment = time.monotonic() + seconds * self._chance.uniform(0.5, 1)
        self._next_look = min(self._next_look, moment)

    def _sample(self, psutil: Any, process: Any, filling: "Filling") -> None:
        """Looks at what may be filling, and reads the rest only if a subscription is due."""
        now, subscriptions, group = time.monotonic(), self.subscriptions, filling.group
        self._next_look = now + _rest_at(now - self._began)
        self._look_within(_LONGEST_LOOK_SECONDS)
        host, usage, held = psutil.virtual_memory(), group.used(), filling.tree.held()
        due = [own for own in subscriptions if own.due < now + _DELAY_SECONDS]
        values = filling.gpus.sample(None if due else "memory")
        if due:
            resident = process.memory_info().rss + (held.children if held else 0)
            values |= {"memory": resident, "host/memory": host.total - host.available}
            values |= ({"cgroup/memory": usage.used} if usage else {}) | self._rates(
                psutil, process
            )
        filling.add_memory(held, usage, host, sum(own.own_bytes for own in subscriptions))
        filling.add_gpus(values)
        free = filling.add_disks([own.disk for own in subscriptions])
        share = max(host.percent / 100, usage.used / group.limit if usage and group.limit else 0)
        is_full, growths = share > _FULL_SHARE, filling.growths()
        for own in subscriptions:
            is_news = is_full != own.was_full or _differ(own.growths, growths)
            if not (is_news or own in due):
                continue
            memory = Memory(share, group.events, count_oom_kills(group.events), growths)
            disk = {"disk/free": free[own.disk]} if own.disk in free else {}
            own.samples.append(
                SystemSample(time.time(), values | disk if own in due else {}, memory, is_news)
            )
            own.was_full, own.growths = is_full, growths if is_news else own.growths
            if own in due:
                own.due = now + min(_LONGEST_REST_SECONDS, _rest_at(now - own.began))

    def _rates(self, psutil: Any, process: Any) -> dict[str, float]:
        earlier, self._totals = self._totals, _totals(psutil, process)
        before, self._before = self._before, time.monotonic()
        return {
            name: max(0, total - earlier[name]) / (self._before - before)
            for name, total in self._totals.items()
            if name in earlier
        }


def _rest_at(age: float) -> float:
    return max(_SHORTEST_REST_SECONDS, age / _RESTS_PER_AGE)


def _differ(told: tuple[Growth, ...], growths: tuple[Growth, ...]) -> bool:
    """Growth is told again once its age or its room has changed by a twentieth."""
    return len(told) != len(growths) or any(
        (old.part, old.name) != (new.part, new.name)
        or not math.isclose(old.until - old.since, new.until - new.since, rel_tol=0.05)
        or not math.isclose(old.room, new.room, rel_tol=0.05, abs_tol=old.limit / 100)
        for old, new in zip(told, growths, strict=True)
    )


def _totals(psutil: Any, process: Any) -> dict[str, float]:
    """Returns the counters whose rates are reported."""
    is_own = process.pid == os.getpid()  # Then there is a finer clock.
    totals = {"cpu": 100 * (time.process_time() if is_own else sum(process.cpu_times()[:2]))}
    with contextlib.suppress(psutil.Error, OSError, AttributeError, ValueError):
        disk = process.io_counters()
        totals |= {"disk/read": disk.read_bytes, "disk/written": disk.write_bytes}
    with contextlib.suppress(psutil.Error, OSError):
        cards = [card for name, card in psutil.net_io_counters(pernic=True).items() if name != "lo"]
        totals["network/sent"] = sum(card.bytes_sent for card in cards)
        totals["network/received"] = sum(card.bytes_recv for card in cards)
    return totals


def _after_fork() -> None:
    global _sampler, _lock
    _sampler, _lock = None, threading.Lock()


_sampler: _Sampler | None = None
_lock = threading.Lock()
at_fork(after_in_child=_after_fork)

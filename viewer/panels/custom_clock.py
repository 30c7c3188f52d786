"""Measures how long a custom plot has taken, leaving out what a busy machine has added.

A plot is charged for its CPU time, and for the time in which it sleeps or waits for a lock, a pipe
or the network. It is not charged while it waits for a core or a disk.
"""

import contextlib
import time
from collections.abc import Iterator

import psutil

# A longer time between two looks says nothing of the helper: the viewer itself was held up.
_LONGEST_SLEEP_SEEN = 0.1
_LONGEST_WAIT_SEEN = 1.0


class PlotClock:
    def __init__(self, pid: int) -> None:
        self.waited = 0.0
        """The seconds that have passed, but for those in which the viewer was suspended."""
        self._pid, self._looked_at = pid, time.monotonic()
        self._charged = 0.0
        self._cpu_seconds: dict[int, float] = {}
        with contextlib.suppress(psutil.Error):
            self._charge_cpu(psutil.Process(pid))

    @property
    def used(self) -> float:
        """A plot that computes on many cores at once is charged no more than the time it took."""
        return min(self._charged, self.waited)

    def look(self, *, is_awaited: bool) -> None:
        """`is_awaited` is False if the helper may be sleeping only because it has answered."""
        now = time.monotonic()
        passed, self._looked_at = now - self._looked_at, now
        self.waited += min(passed, _LONGEST_WAIT_SEEN)
        with contextlib.suppress(psutil.Error):  # it has ended, or one of its children just has
            self._charge_cpu(helper := psutil.Process(self._pid))
            if is_awaited and _sleeps(helper):
                # It may be waiting for a thread or a child, which in turn waits for a core.
                for child in (children := helper.children(recursive=True)):
                    self._charge_cpu(child)
                if all(map(_sleeps, _threads_of([helper, *children]))):
                    self._charged += min(passed, _LONGEST_SLEEP_SEEN)

    def _charge_cpu(self, process: psutil.Process) -> None:
        times = process.cpu_times()
        total = times.user + times.system
        self._charged += total - self._cpu_seconds.get(process.pid, total)
        self._cpu_seconds[process.pid] = total


def _sleeps(process: psutil.Process) -> bool:
    return process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE)


def _threads_of(processes: list[psutil.Process]) -> Iterator[psutil.Process]:
    """Only Linux tells the state of a thread, which it gives an id like a process's."""
    for process in processes:
        if psutil.LINUX:
            yield from (psutil.Process(thread.id) for thread in process.threads())
        else:
            yield process

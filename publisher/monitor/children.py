"""Follows the children that multiprocessing starts for a watched process, such as a loader's.

When a loader's worker deadlocks, its parent's stack shows only the `for` line of the loop. So each
such child gets a thread that samples it. The samples go into the parent's profile, and while the
child stands still in the user's code, its place is in the parent's folder. What a child prints goes
into the parent's log.

A child may turn out to be a rank, since `torch.multiprocessing.spawn` starts those in the same way.
Under `plotcast run` it then gets a monitor of its own.
"""

import _thread
import contextlib
import marshal
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from plotcast.publisher import launchers
from plotcast.publisher.monitor import kernel
from plotcast.publisher.monitor.capture import StreamHook
from plotcast.publisher.monitor.profiling import CHILD_TICKS, send_to_parent
from plotcast.publisher.monitor.punctual import acquire_within, next_slot
from plotcast.publisher.monitor.samples import Sample, sample_of, waiting
from plotcast.publisher.monitor.shares import TICK_SECONDS
from plotcast.publisher.monitor.stillness import StuckHelper, wait_of
from plotcast.support import locks
from plotcast.support.monitor_folders import CHILD
from plotcast.support.stacks import main_thread_runs

_RUN = ("multiprocessing.process", "run")
_EARLY_REST_SECONDS, _STILL_SECONDS = 0.1, 1.0
_IDLE_SLOTS = 25


class Child:
    """This process as a child of the one that has `folder`."""

    def __init__(self, folder: str, become_rank: Callable[[], None] | None) -> None:
        self._folder, self._path = folder, os.path.join(folder, f"{CHILD}{os.getpid()}")
        self._become_rank = become_rank
        self._is_member = launchers.is_in_process_group()  # A loader's worker inherits that.
        self._hooks: list[StreamHook] = []
        self._idle_slots = 0
        self.is_over = False

    def look_before_printing(self) -> None:
        """Has each write check for a rank first, whose text must stay out of its parent's log."""
        for stream in filter(None, (sys.stdout, sys.stderr)) if self._become_rank else ():
            with contextlib.suppress(TypeError, AttributeError):
                self._hooks.append(StreamHook(stream, "write", self._before_write(stream)))

    def look_if_rank(self) -> None:
        if self._become_rank is None or self.is_over:
            return
        has_joined = launchers.is_in_process_group() and not self._is_member
        is_rank = has_joined or launchers.is_spawned_rank() or self._is_joining()
        if is_rank:
            self._become_rank()
        elif main_thread_runs(_RUN):
            self._unhook()

    def end(self) -> None:
        self.is_over = True
        self._unhook()

    def _unhook(self) -> None:
        hooks, self._hooks = self._hooks, []
        for hook in hooks:
            hook.remove()

    def follow(self, is_parent_watched: Callable[[], bool]) -> None:
        """Samples this child, on a thread of its own, until it or its parent's monitor ends."""
        thread, never, lateness = kernel.main(), _thread.allocate_lock(), kernel.Lateness()
        never.acquire()
        looked_at, last, cpu, written = time.monotonic(), None, 0.0, None
        # Its slots count from its own start, so that a loader's workers have different moments.
        origin = looked_at - (first := os.getpid() * 64) * TICK_SECONDS
        slot, moment = next_slot(first, first, CHILD_TICKS)
        while not self.is_over and is_parent_watched():
            due = origin + moment * TICK_SECONDS
            if self._hooks and due - time.monotonic() > _EARLY_REST_SECONDS:
                time.sleep(_EARLY_REST_SECONDS)
                self.look_if_rank()
                continue
            acquire_within(never, due - time.monotonic())
            sample, now = sample_of(thread.ident), time.monotonic()
            self.look_if_rank()
            earlier = slot
            slot, moment = next_slot((now - origin) / TICK_SECONDS, slot + 1, CHILD_TICKS)
            self._count(sample, CHILD_TICKS if lateness.was_stopped(now - due) else slot - earlier)
            if now - looked_at >= _STILL_SECONDS:
                used, cpu = cpu, thread.cpu or 0.0
                is_still = sample.own and sample is last and cpu - used < (now - looked_at) / 10
                report = (sample.place, wait_of(thread)) if is_still and not self.is_over else None
                if report != written:
                    self._write(report)
                last, written, looked_at = sample, report, now
        self._write(None)

    def _count(self, sample: Sample, ticks: int) -> None:
        """Sends the parent a sample, unless this child has long been idle or is a rank."""
        self._idle_slots = self._idle_slots + 1 if sample.has_no_task else 0
        is_rank = launchers.is_in_process_group() and not self._is_member
        if self._idle_slots <= _IDLE_SLOTS and not (self.is_over or is_rank):
            path = waiting("", "work") if sample.has_no_task else sample.path
            send_to_parent(self._folder, path, ticks)

    def _is_joining(self) -> bool:
        return main_thread_runs(("torch.distributed.distributed_c10d", "init_process_group"))

    def _before_write(self, stream: Any) -> Callable[[Any], Any]:
        earlier = stream.write

        def write(text: Any) -> Any:
            was_over = self.is_over
            self.look_if_rank()
            return (earlier if self.is_over == was_over else stream.write)(text)

        return write

    def _write(self, report: object) -> None:
        if report is None:
            locks.remove(self._path)
            return
        with contextlib.suppress(OSError), open(self._path, "wb") as file:
            file.write(marshal.dumps(report))  # type: ignore[arg-type]


def stuck_children(folder: str, pids: list[int]) -> list[StuckHelper]:
    """Returns those of the living children that say they stand still, the blocked ones first."""
    found = []
    for pid in pids:
        # A file that is being written cannot be read, and is looked at again next time.
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            with open(os.path.join(folder, f"{CHILD}{pid}"), "rb") as file:
                found.append(StuckHelper(f"process {pid}", *marshal.loads(file.read())))
    return sorted(found, key=lambda child: child.wait)

"""`Publisher.watch_gc`: the pauses of Python's garbage collector."""

import contextlib
import gc
from collections import deque
from time import perf_counter, time

from plotcast.publisher.monitors.hooks import Hook
from plotcast.publisher.monitors.timer import Totals
from plotcast.publisher.sending.outbox import QueueFullError
from plotcast.publisher.sending.sender import Sender
from plotcast.support import notices

NAME = "gc"
LONG_PAUSE_SECONDS = 1.0
_MOST_WAITING = 100_000


class PauseWatch(Hook):
    """A collection can interrupt any code, ours and `logging` too. So the callback only makes a
    note, and the sender thread does the rest.
    """

    def __init__(self, sender: Sender | None, totals: Totals, shortest: float) -> None:
        self._sender, self._totals, self._shortest = sender, totals, shortest
        self._started: float | None = None
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_MOST_WAITING)
        self._longest_told = LONG_PAUSE_SECONDS
        if sender is not None:
            sender.chores.append(self._publish)
            gc.callbacks.append(self._note)

    def remove(self) -> None:
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self._note)

    def _note(self, phase: str, _: object) -> None:
        if phase == "start":
            self._started = perf_counter()
        elif self._started is not None and self._sender and self._sender.outbox.is_open:
            seconds = perf_counter() - self._started
            if seconds >= self._shortest:
                self._pauses.append((seconds, time()))
                self._sender.wake()

    def _publish(self) -> None:
        assert self._sender is not None
        for _ in range(len(self._pauses)):
            seconds, moment = self._pauses.popleft()
            self._totals.add(NAME, seconds)
            with contextlib.suppress(QueueFullError, ValueError):  # full, or the name is taken
                self._sender.outbox.put_point(f"time/{NAME}", None, seconds, moment)
            if seconds > self._longest_told:
                self._longest_told = 2 * seconds
                notices.warn(
                    f"garbage collection paused the job for {seconds:.1f} s; keep fewer Python "
                    "objects alive, or call gc.freeze() once the data is loaded"
                )
        if not self._sender.outbox.is_open:
            self.remove()

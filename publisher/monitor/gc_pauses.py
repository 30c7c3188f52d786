"""Times the pauses of Python's garbage collector."""

import contextlib
import gc
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter, time

from plotcast.support import notices

_LONG_PAUSE_SECONDS = 1.0
_MOST_WAITING = 100_000


class PauseMeter:
    """Notes each collection that takes at least `shortest` seconds, and then calls `wake`.

    A collection can interrupt any code, including plotcast's own and `logging`. So the collector's
    callback only makes a note, and the thread that it wakes does the rest, through `take`.
    """

    def __init__(self, shortest: float, wake: Callable[[], None]) -> None:
        self._shortest, self._wake = shortest, wake
        self._started: float | None = None
        self._pauses: deque[tuple[float, float]] = deque(maxlen=_MOST_WAITING)
        self._warn_above = _LONG_PAUSE_SECONDS
        gc.callbacks.append(self._note)

    def stop(self) -> None:
        with contextlib.suppress(ValueError):
            gc.callbacks.remove(self._note)

    def take(self) -> Iterator[tuple[float, float]]:
        """Yields the length and the Unix time of each new pause, and warns of a long one."""
        for _ in range(len(self._pauses)):
            seconds, moment = self._pauses.popleft()
            yield seconds, moment
            if seconds > self._warn_above:
                self._warn_above = 2 * seconds
                notices.warn(
                    f"garbage collection paused the job for {seconds:.1f} s; keep fewer Python "
                    "objects alive, or call gc.freeze() once the data is loaded"
                )

    def _note(self, phase: str, _: object) -> None:
        if phase == "start":
            self._started = perf_counter()
        elif self._started is not None:
            seconds = perf_counter() - self._started
            if seconds >= self._shortest:
                self._pauses.append((seconds, time()))
                self._wake()

"""How much of its time a front may spend drawing."""

import contextlib
import time
from collections.abc import Iterator


class Duty:
    """Pausing for longer than the work took leaves most of a core to the job."""

    def __init__(self, shortest_period: float, pause_per_work: float = 2) -> None:
        self._pause_per_work = pause_per_work
        self._shortest_period = shortest_period
        self._next = 0.0

    @property
    def wait(self) -> float:
        """Seconds until it may draw again."""
        return max(0.0, self._next - time.monotonic())

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        work = time.monotonic() - started
        self._next = started + max(self._shortest_period, work * (1 + self._pause_per_work))

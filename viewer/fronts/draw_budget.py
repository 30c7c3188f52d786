# TRANSITION
"""How much of its time a front may spend drawing."""

import contextlib
import time
from collections.abc import Iterator

from plotcast.viewer.panels.custom_attempts import attempts

_SAVINGS_SECONDS = 0.5


class DrawBudget:
    """Keeps to a share of one core. After a rest it may draw several things without a pause."""

    def __init__(self, shortest_period: float, share: float = 1 / 3) -> None:
        self._shortest_period, self._share = shortest_period, share
        self._paid_until = self._next = 0.0

    @property
    def wait(self) -> float:
        """Seconds until it may draw again."""
        return max(0.0, self._next - time.monotonic())

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        started, lost = time.monotonic(), attempts.lost_seconds
        yield
        # A custom plot that hung pays with a rest of its own. The other panels need not.
        work = time.monotonic() - started - (attempts.lost_seconds - lost)
        self._paid_until = max(self._paid_until, started - _SAVINGS_SECONDS) + work / self._share
        self._next = max(started + self._shortest_period, self._paid_until)

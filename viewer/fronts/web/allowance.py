"""A limit on how fast something is used up."""

import math
import time

_OLD_DEBT_SECONDS = 5.0  # more is forgiven, or a busy hour would slow the next


class Allowance:
    """A token bucket that may go into debt, since a cost is known only afterwards."""

    def __init__(self, per_second: float, savings: float) -> None:
        self.free_at = -math.inf
        """When the debt is paid, by the monotonic clock."""
        self._per_second, self._saved_seconds = per_second, savings / per_second

    def spend(self, amount: float) -> None:
        now = time.monotonic()
        start = min(max(self.free_at, now - self._saved_seconds), now + _OLD_DEBT_SECONDS)
        self.free_at = start + amount / self._per_second

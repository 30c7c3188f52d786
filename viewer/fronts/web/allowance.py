"""A limit on how fast something is used up."""

import math
import time


class Allowance:
    """A token bucket that may go into debt, since a cost is known only afterwards."""

    def __init__(self, per_second: float, savings: float) -> None:
        self.free_at = -math.inf
        """When the debt is paid, by the monotonic clock."""
        self._per_second, self._saved_seconds = per_second, savings / per_second

    def spend(self, amount: float) -> None:
        start = max(self.free_at, time.monotonic() - self._saved_seconds)
        self.free_at = start + amount / self._per_second

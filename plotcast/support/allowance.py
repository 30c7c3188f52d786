"""Resting in proportion to work.

Much of plotcast's work is repeated for as long as a job runs: drawing, sampling, looking for
findings, sending. A fixed period would either waste a core on a large job or make a small one feel
slow. So each such loop has an Allowance, says what its last turn cost, and waits until that is paid
off. A loop that may use 3% of a core and has just worked for 30 ms is due again 1 s after it began.

It is a token bucket that may go into debt, because a cost is known only afterwards. The cost need
not be time: the page limits its bytes in the same way.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

# Debt beyond this is forgiven when more is spent, or else a busy hour would slow the next one.
_LONGEST_OLD_DEBT_SECONDS = 5.0
_LONGEST_REST_FOR_WAITING_SECONDS = 5.0


class Allowance:
    """Keeps a cost to `per_second` on average. For time, that is a share of one core.

    `savings` is how much may be spent at once after a long rest. The time from the start of one
    turn to the start of the next stays between `shortest` and `longest` seconds, whatever it cost.
    """

    def __init__(
        self,
        per_second: float,
        *,
        savings: float = 0.0,
        shortest: float = 0.0,
        longest: float = math.inf,
    ) -> None:
        self.due = -math.inf
        """When the next turn may begin, by the monotonic clock."""
        self._per_second, self._saved_seconds = per_second, savings / per_second
        self._shortest, self._longest = shortest, longest
        self._paid_until = -math.inf

    @property
    def wait(self) -> float:
        """The seconds until the next turn may begin, or 0 if it may now."""
        return max(0.0, self.due - time.monotonic())

    def spend(self, cost: float, began: float | None = None) -> None:
        """Pays for a turn that began at that monotonic time, or just now."""
        began = time.monotonic() if began is None else began
        paid_until = max(self._paid_until, began - self._saved_seconds)
        paid_until = min(paid_until, began + _LONGEST_OLD_DEBT_SECONDS)
        self._paid_until = min(paid_until + cost / self._per_second, began + self._longest)
        self.due = max(self._paid_until, began + self._shortest if self._shortest else -math.inf)

    @contextlib.contextmanager
    def working(self, excused: Callable[[], float] = float) -> Iterator[None]:
        """Pays for the time that the block takes, less what `excused` grows by meanwhile.

        What was not CPU time adds only a short rest, since the process may have been suspended.
        """
        began, cpu, before = time.monotonic(), time.thread_time(), excused()
        yield
        most = time.thread_time() - cpu + _LONGEST_REST_FOR_WAITING_SECONDS * self._per_second
        self.spend(min(time.monotonic() - began - (excused() - before), most), began)

"""Decides when the sender takes its next batch from the outbox."""

import math

from plotcast.publisher.launchers import is_ray_worker
from plotcast.support.allowance import Allowance
from plotcast.support.stacks import main_thread, stack_of

SHORTEST_REST_SECONDS = 0.005
LONGEST_REST_SECONDS = 0.2
_LARGE_BATCH = 4096
_CORE_SHARE = 0.005
_SAVED_CPU_SECONDS = 0.01
_RAY_CHECK_SECONDS = 0.01


class Pacer:
    """Keeps the sender thread to 0.5% of a core, by resting between its batches.

    A batch costs about the same for ten points as for a thousand. So news goes out at once while
    the sender is within its share, and in fewer, larger batches beyond that. The rest has an upper
    limit, so that one large histogram does not slow the next minute.
    """

    def __init__(self, now: float, cpu: float) -> None:
        self._allowance = Allowance(
            _CORE_SHARE, savings=_SAVED_CPU_SECONDS, longest=LONGEST_REST_SECONDS
        )
        self._allowance.spend(0, now)
        self._cpu = cpu

    def rest(self, now: float, cpu: float, points: int, *, watched: bool) -> float:
        """Returns the seconds to rest after this batch, which has that many points.

        `cpu` is the thread's CPU time so far. `watched` is whether a viewer on this host is
        connected.
        """
        # The cost includes each heartbeat since the last batch. So a long pause pays for those
        # first, with the share that it has earned beyond what the allowance can save.
        unsaved = max(0.0, (now - self._allowance.due) * _CORE_SHARE - _SAVED_CPU_SECONDS)
        self._allowance.spend(max(0.0, cpu - self._cpu - unsaved), now)
        self._cpu = cpu
        if points > _LARGE_BATCH:  # A longer rest would only make the buffers outgrow the cache.
            return SHORTEST_REST_SECONDS
        if not watched:  # Fewer messages let one relay serve more workers.
            return LONGEST_REST_SECONDS
        return max(SHORTEST_REST_SECONDS, self._allowance.due - now)


class RayTaskWatch:
    """Asks for a flush when a Ray task has ended, and does nothing in other processes.

    Ray ends its idle workers without running their exit handlers, so nothing may be left by then.
    """

    def __init__(self) -> None:
        self._is_needed = is_ray_worker()
        self._has_news = False
        self._check_at = 0.0

    def patience(self, has_news: bool) -> float:
        """Returns the most seconds that may pass until `wants_flush` is called."""
        return _RAY_CHECK_SECONDS if self._is_needed and (has_news or self._has_news) else math.inf

    def wants_flush(self, now: float, has_news: bool) -> bool:
        self._has_news |= has_news and self._is_needed
        if not self._has_news or now < self._check_at:
            return False
        self._check_at = now + _RAY_CHECK_SECONDS
        self._has_news = not _is_between_tasks()
        return not self._has_news


def _is_between_tasks() -> bool:
    """Ray has no hook for a task's end, but an idle worker runs no Python above its main loop."""
    return any(code.co_name == "main_loop" for code, _ in stack_of(main_thread())[:1])

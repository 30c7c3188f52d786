"""How long the sender rests between batches."""

SHORTEST_REST_SECONDS = 0.005
LONGEST_REST_SECONDS = 0.2
_LARGE_BATCH = 4096
_CORE_SHARE = 0.005
_MOST_CREDIT_SECONDS = 0.01


class Pacer:
    """A batch costs about the same for ten points as for a thousand. So news goes out at once
    while the sender uses under 0.5% of a core, and in fewer, larger batches beyond that.
    """

    def __init__(self, now: float, cpu: float) -> None:
        self._credit = _MOST_CREDIT_SECONDS
        self._now, self._cpu = now, cpu

    def rest(self, now: float, cpu: float, points: int, *, watched: bool) -> float:
        """`cpu` is the thread's CPU time so far, and `points` the size of this batch.

        `watched` is whether a viewer on this host is connected.
        """
        earned = (now - self._now) * _CORE_SHARE - (cpu - self._cpu)
        self._now, self._cpu = now, cpu
        # Debt is capped too: one large histogram must not slow the next minute.
        floor = -LONGEST_REST_SECONDS * _CORE_SHARE
        self._credit = min(_MOST_CREDIT_SECONDS, max(floor, self._credit + earned))
        if points > _LARGE_BATCH:  # a longer rest would only make the buffers outgrow the cache
            return SHORTEST_REST_SECONDS
        if not watched:  # fewer messages let one relay serve more workers
            return LONGEST_REST_SECONDS
        return max(SHORTEST_REST_SECONDS, -self._credit / _CORE_SHARE)

"""How fast a host may send."""

_BURST_SECONDS = 0.02
# Loss beyond this share is taken for a link that is slower than the rate. Less is just repaired.
_CONGESTED_SHARE = 0.25
_SLOWEST_STEP, _FASTER = 0.4, 1.15
_SLOWEST_BYTES_PER_SECOND = 250_000
_JUDGED_SECONDS, _JUDGED_PACKETS = 0.1, 50  # at least


class Budget:
    def __init__(self, bytes_per_second: float, burst_seconds: float = _BURST_SECONDS) -> None:
        self.bytes_per_second, self._burst_seconds = bytes_per_second, burst_seconds
        self.free_at = 0.0

    def spend(self, size: int, now: float) -> None:
        self.free_at = max(self.free_at, now - self._burst_seconds) + size / self.bytes_per_second


class StreamBudget(Budget):
    """It follows the slowest link to a viewer, which repairs would otherwise keep flooded."""

    def __init__(self, bytes_per_second: float) -> None:
        super().__init__(bytes_per_second)
        self._most = bytes_per_second
        self._sent = self._lost = 0
        self._judged_at = 0.0

    def count_lost(self, packets: int) -> None:
        self._lost += packets

    def count_sent(self, packets: int, now: float) -> None:
        self._sent += packets
        if self._sent < _JUDGED_PACKETS or now < self._judged_at + _JUDGED_SECONDS:
            return
        share = self._lost / self._sent
        factor = max(1 - share, _SLOWEST_STEP) if share > _CONGESTED_SHARE else _FASTER
        wanted = max(self.bytes_per_second * factor, _SLOWEST_BYTES_PER_SECOND)
        self.bytes_per_second = min(wanted, self._most)
        self._sent, self._lost, self._judged_at = 0, 0, now

"""Counts how much of its usual steps a rank works, and how much it waits for the others.

In a synchronous job all ranks have the same step time, so only this tells the slow one.

Under gloo a rank waits inside its collective, and its stack shows that. Under NCCL it waits at some
later line, such as `loss.item()`. That line is known by the flight recorder: whenever the rank is
there, it has a collective that is not complete, and so it is not the one that holds the others up.
"""

from collections import Counter, deque
from typing import Any

from plotcast.publisher.monitor.samples import Sample
from plotcast.support.stacks import RawPlace

TICK_SECONDS = 0.1
"""All ranks sample at the same moments, one in each tick of the wall clock."""

_RECENT_SAMPLES, _RECENT_TICKS = 600, 600
_MOST_PLACES, _MOST_REPORTED_PLACES = 512, 12
_PAUSE_FACTOR, _SHORTEST_PAUSE_SAMPLES = 3, 5
_FEWEST_REPEATS, _LONGEST_REPEAT_TICKS = 6, 50
# Gloo's count of complete collectives lags now and then, so a line needs more than a majority.
_PENDING_SHARE = 0.8
_WAITING, _ASIDE = "waiting", "aside"


class _Counts:
    def __init__(self) -> None:
        self.samples = 0.0
        self.at: dict[object, float] = {}
        """The samples of usual steps, by the line of the user's code or `_WAITING`."""

    def halve(self) -> None:
        self.samples /= 2
        self.at = {key: count / 2 for key, count in self.at.items()}


class ShareCounter:
    """Counts a rank's samples as work or as waiting.

    They are held until the rank next makes progress. If that took unusually long, as when it
    validates, they count as neither.
    """

    def __init__(self) -> None:
        self._whole, self._recent = _Counts(), _Counts()
        self._places: dict[object, RawPlace] = {}
        self._seen, self._pending = Counter[object](), Counter[object]()  # by line
        self._gaps: deque[int] = deque(maxlen=15)  # how many samples the last steps took
        self._long_gaps: deque[tuple[int, int]] = deque(maxlen=_FEWEST_REPEATS)  # tick, samples
        self._held: Counter[object] = Counter()
        self._held_ticks: deque[tuple[int, object, int]] = deque(maxlen=_RECENT_TICKS)
        self._ticks: deque[tuple[int, object, int]] = deque(maxlen=_RECENT_TICKS)

    def add(
        self, sample: Sample, tick: int, number: int, *, is_waiting: bool, is_pending: bool
    ) -> None:
        """`number` is how many collectives the rank has started. A `tick` of 0 means a late one."""
        key: object = sample.own
        if sample.is_long_work or sample.is_point_to_point:  # Ranks differ in these by design.
            key = _ASIDE
        elif is_waiting:
            key = _WAITING
        elif key in self._places or (key and len(self._places) < _MOST_PLACES):
            if key not in self._places:
                self._places[key] = sample.place | {"stack": ()}
            self._seen[key] += 1
            self._pending[key] += is_pending
        else:
            key = None
        self._held[key] += 1
        if tick:
            self._held_ticks.append((tick, key, number))

    def note_progress(self, tick: int) -> None:
        held = self._held.total()
        # What came before the first step is the job's start, and no step.
        is_usual = bool(self._gaps) and self._is_usual(held, tick)
        for counts in (self._whole, self._recent) if self._gaps else ():
            counts.samples += held
            for key, count in self._held.items() if is_usual else ():
                counts.at[key] = counts.at.get(key, 0) + count
        if is_usual:
            self._ticks += self._held_ticks
        if self._recent.samples > _RECENT_SAMPLES:
            self._recent.halve()
        self._gaps.append(held if self._gaps else 1)
        self._held.clear()
        self._held_ticks.clear()

    def profile(self) -> dict[str, Any]:
        """Returns the fields of a Profile."""
        recent, keys = self._shares(self._recent)
        return {"whole": self._shares(self._whole)[0], "recent": recent, **self._timeline(keys)}

    def _is_usual(self, held: int, tick: int) -> bool:
        """A long gap between two collectives is usual too, if it comes every few seconds."""
        usual = sorted(self._gaps)[len(self._gaps) // 2]
        if held <= max(_SHORTEST_PAUSE_SAMPLES, _PAUSE_FACTOR * usual):
            return True
        earlier = list(self._long_gaps)
        self._long_gaps.append((tick, held))
        return (
            len(earlier) == _FEWEST_REPEATS
            and tick - earlier[0][0] <= _FEWEST_REPEATS * _LONGEST_REPEAT_TICKS
            and held <= 2 * min(samples for _, samples in earlier)
        )

    def _waits_at(self, key: object) -> bool:
        return key == _WAITING or self._pending[key] > _PENDING_SHARE * self._seen[key]

    def _shares(self, counts: _Counts) -> tuple[dict[str, Any], list[object]]:
        """Returns the fields of Shares, and the keys of its places."""
        at = counts.at
        lines = sorted(at.keys() & self._places.keys(), key=at.__getitem__, reverse=True)
        working = [key for key in lines if not self._waits_at(key)][:_MOST_REPORTED_PLACES]
        overlapped = [key for key in lines if self._waits_at(key)][:_MOST_REPORTED_PLACES]
        waiting = sum(count for key, count in at.items() if self._waits_at(key))
        return {
            "samples": counts.samples,
            "waiting": waiting,
            "working": sum(at.values()) - waiting - at.get(_ASIDE, 0),
            "places": [(self._places[key], at[key]) for key in working],
            "overlapped": [(self._places[key], at[key]) for key in overlapped],
        }, working

    def _timeline(self, keys: list[object]) -> dict[str, Any]:
        if not self._ticks:
            return {}
        first = max(self._ticks[0][0], self._ticks[-1][0] - _RECENT_TICKS + 1)
        states, numbers = bytearray(_RECENT_TICKS), bytearray(_RECENT_TICKS)
        codes = {key: 3 + place for place, key in enumerate(keys)} | {_ASIDE: 0}
        for tick, key, number in self._ticks:
            if 0 <= tick - first < _RECENT_TICKS:
                if key not in codes:
                    codes[key] = 1 if self._waits_at(key) else 2
                states[tick - first], numbers[tick - first] = codes[key], number & 0xFF
        length = len(states.rstrip(b"\0"))
        return {"tick": first, "states": bytes(states[:length]), "numbers": bytes(numbers[:length])}

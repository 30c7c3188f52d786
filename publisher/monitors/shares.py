"""Counts how much of its usual steps a rank works, and how much it waits for the others.

In a synchronous job all ranks have the same step time, so only this tells the slow one. Samples
are held until the job next logs. If that took unusually long, they count as neither.
"""

from collections import Counter, deque

import msgspec

from plotcast.publisher.monitors.samples import Sample
from plotcast.store.activity import Place, Profile, Shares

_RECENT_SAMPLES = 600
_MOST_PLACES, _MOST_TOLD = 512, 8
_PAUSE_FACTOR, _SHORTEST_PAUSE = 3, 5  # in samples


class _Counts:
    def __init__(self) -> None:
        self.samples = self.waiting = 0.0
        self.working: dict[object, float] = {}

    def add(self, samples: int, waiting: int, working: Counter[object]) -> None:
        self.samples += samples
        self.waiting += waiting
        for key, count in working.items():
            self.working[key] = self.working.get(key, 0) + count

    def halve(self) -> None:
        self.samples, self.waiting = self.samples / 2, self.waiting / 2
        self.working = {key: count / 2 for key, count in self.working.items()}

    def shares(self, places: dict[object, Place]) -> Shares:
        keys = sorted(filter(None, self.working), key=self.working.__getitem__, reverse=True)
        commonest = tuple((places[key], self.working[key]) for key in keys[:_MOST_TOLD])
        return Shares(self.samples, self.waiting, sum(self.working.values()), commonest)


class ShareCounter:
    def __init__(self) -> None:
        self._whole, self._recent = _Counts(), _Counts()
        self._places: dict[object, Place] = {}
        self._gaps: deque[int] = deque(maxlen=15)
        self._held = self._waiting = 0
        self._working: Counter[object] = Counter()
        self._has_logged = self._was_waiting = False

    def add(self, sample: Sample, is_waiting: bool, has_logged: bool) -> None:
        self._has_logged |= has_logged
        # A rank that logs nothing has made a step when it comes out of a wait.
        if has_logged or (self._was_waiting and not is_waiting and not self._has_logged):
            self._count_held()
        self._held, self._was_waiting = self._held + 1, is_waiting
        if sample.is_long_work:
            return
        if is_waiting:
            self._waiting += 1
        elif sample.own in self._places or (sample.own and len(self._places) < _MOST_PLACES):
            if sample.own not in self._places:
                self._places[sample.own] = msgspec.structs.replace(sample.place, stack=())
            self._working[sample.own] += 1
        else:
            self._working[None] += 1

    def profile(self) -> Profile:
        return Profile(self._whole.shares(self._places), self._recent.shares(self._places))

    def _count_held(self) -> None:
        if self._gaps:  # the first is the job's start
            usual = sorted(self._gaps)[len(self._gaps) // 2]
            longest = max(_SHORTEST_PAUSE, _PAUSE_FACTOR * usual)
            is_usual = self._held <= longest
            for counts in (self._whole, self._recent):
                if is_usual:
                    counts.add(self._held, self._waiting, self._working)
                else:
                    counts.samples += self._held
            if self._recent.samples > _RECENT_SAMPLES:
                self._recent.halve()
        self._gaps.append(self._held if self._gaps else 1)
        self._held = self._waiting = 0
        self._working = Counter()

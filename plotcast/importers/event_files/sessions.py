"""Sorts the sessions of one directory into runs and workers.

A session is what one writer logged: a file, or the part of it from a purge on. Event files do not
say which process continues which, so points are replaced only where that is beyond doubt.
"""

import math
import statistics
from typing import Any

import msgspec

from plotcast.importers.event_files.hparams import contradict
from plotcast.store.attributes import LARGEST_ATTRIBUTE

_GAPS_KEPT = 64
_PLACEHOLDER = "hp_metric"  # Lightning logs it at step 0 whenever it starts to train or to test.


class Line(msgspec.Struct):
    """The steps of one plot."""

    first: int
    last: int
    count: int = 1
    gaps: list[int] = []

    def add(self, step: int) -> None:
        if step > self.last and len(self.gaps) < _GAPS_KEPT:
            self.gaps.append(step - self.last)
        self.last, self.count = max(self.last, step), self.count + 1

    @property
    def spacing(self) -> int | None:
        return statistics.mode(self.gaps) if self.gaps else None

    def resumes(self, old: "Line") -> bool:
        """It starts inside the old line, at the same spacing, and runs past its end."""
        return old.first < self.first <= old.last < self.last and self.spacing == old.spacing


class Session(msgspec.Struct):
    file: str
    started: float
    ended: float = -math.inf
    purge_step: int | None = None
    lines: dict[str, Line] = {}
    hparams: dict[str, Any] = {}

    def add(self, name: str, step: int, time: float) -> None:
        if not self.lines:  # a purge may have no time
            self.started = time
        if name in self.lines:
            self.lines[name].add(step)
        else:
            self.lines[name] = Line(step, step)
        self.ended = max(self.ended, time)


class Place(msgspec.Struct, frozen=True):
    first_file: str
    """Of its run."""
    worker: int
    cuts: dict[str, int]


class Sorter:
    """Give it the sessions in order of time."""

    def __init__(self) -> None:
        self._first_file = ""
        self._hparams: dict[str, Any] = {}  # of the newest run
        self._workers: list[Session] = []  # of the newest run, each with all that it has logged

    def place(self, session: Session) -> Place:
        free = (n for n, each in enumerate(self._workers) if not _overlaps(each, session))
        own = (n for n, each in enumerate(self._workers) if each.file == session.file)
        rank = next(own, next(free, len(self._workers)))
        earlier = self._workers[rank] if rank < len(self._workers) else None
        is_other = contradict(self._hparams, session.hparams) and not (
            earlier and _goes_on(earlier, session)
        )
        if not self._workers or is_other or (earlier and _starts_over(earlier, session)):
            self._first_file, self._workers, self._hparams, rank = session.file, [], {}, 0
        self._hparams = self._hparams | session.hparams
        if rank == len(self._workers):
            self._workers.append(Session(session.file, session.started))
        worker = self._workers[rank]
        cuts, room = {}, LARGEST_ATTRIBUTE // 2
        for name, line in session.lines.items():
            old = worker.lines.setdefault(name, line)
            if line.resumes(old) and (room := room - len(name.encode()) - 16) > 0:
                cuts[name] = line.first
            old.last = line.last if session.purge_step is not None else max(old.last, line.last)
        worker.file, worker.ended = session.file, max(worker.ended, session.ended)
        return Place(self._first_file, rank, cuts)


def _overlaps(worker: Session, session: Session) -> bool:
    return session.started < worker.ended and not worker.lines.keys().isdisjoint(session.lines)


def _starts_over(worker: Session, session: Session) -> bool:
    """By most of its values, since a resumed job also logs a few at step 0 again."""
    shared = _shared_lines(worker, session)
    again = sum(line.count for line, old in shared if line.first <= old.first)
    onward = sum(line.count for line, _ in shared) - again
    return session.purge_step is None and again > 0 and again >= onward


def _goes_on(worker: Session, session: Session) -> bool:
    """A job may be resumed with other hparams, such as more epochs."""
    is_onward = any(line.first > old.first for line, old in _shared_lines(worker, session))
    return is_onward or session.purge_step is not None


def _shared_lines(worker: Session, session: Session) -> list[tuple[Line, Line]]:
    names = (session.lines.keys() & worker.lines.keys()) - {_PLACEHOLDER}
    return [(session.lines[name], worker.lines[name]) for name in names]

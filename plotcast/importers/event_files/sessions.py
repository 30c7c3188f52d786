"""Sorts the sessions of one directory into runs and workers.

A session is what one writer logged: a file, or the part of a file from a purge on. Event files do
not say which process continues which, so that is judged from their times, steps and hparams:

Sessions that log the same names at the same time are workers of one run. A later session starts a
new run if most of its values go back to the first step, or if its hparams differ and its steps do
not go on. Otherwise it continues its worker. Points are replaced only where that is beyond doubt:
at a purge, or where a line resumes inside the old one and runs past its end. One such line shows
that the process went back to a checkpoint, so its other lines are then joined as a live job's are.
"""

import math
import statistics
from typing import Any

import msgspec

from plotcast.importers.event_files.ownership import contradict

_GAPS_KEPT = 64
_PLACEHOLDER = "hp_metric"  # Lightning logs it at step 0 whenever it starts to train or to test.


class StepRange(msgspec.Struct):
    """The steps at which one plot was logged."""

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

    def resumes(self, old: "StepRange") -> bool:
        """Tells whether this starts inside the old range and outlasts it, at the same spacing."""
        return old.first < self.first <= old.last < self.last and self.spacing == old.spacing


class Session(msgspec.Struct):
    file: str
    started: float
    ended: float = -math.inf
    purge_step: int | None = None
    lines: dict[str, StepRange] = {}
    hparams: dict[str, Any] = {}

    def add(self, name: str, step: int, time: float) -> None:
        if not self.lines:  # The purge that began the session may have had no time.
            self.started = time
        if name in self.lines:
            self.lines[name].add(step)
        else:
            self.lines[name] = StepRange(step, step)
        self.ended = max(self.ended, time)


class Assignment(msgspec.Struct, frozen=True):
    """The run and worker that a session belongs to."""

    first_file: str
    """The file with which the run began, and from which its id is derived."""
    worker: int
    resumed_at: int | None
    """The step that the session went back to, or None if it does not clearly resume any line."""


class SessionSorter:
    """Assigns sessions to runs and workers. They must be given in order of time."""

    def __init__(self) -> None:
        self._first_file = ""
        # Only the newest run can be continued, so only its hparams and workers are kept. Each
        # worker is one Session that sums up all of its own.
        self._hparams: dict[str, Any] = {}
        self._workers: list[Session] = []

    def place(self, session: Session) -> Assignment:
        free = (n for n, known in enumerate(self._workers) if not _overlaps(known, session))
        own = (n for n, known in enumerate(self._workers) if known.file == session.file)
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
        resumed: list[StepRange] = []
        for name, line in session.lines.items():
            old = worker.lines.setdefault(name, line)
            if line.resumes(old):
                resumed.append(line)
            old.last = line.last if session.purge_step is not None else max(old.last, line.last)
        worker.file, worker.ended = session.file, max(worker.ended, session.ended)
        # Other lines may count epochs, or begin well after the checkpoint.
        densest = max(resumed, key=lambda line: line.count, default=None)
        return Assignment(self._first_file, rank, densest.first if densest else None)


def _overlaps(worker: Session, session: Session) -> bool:
    """Tells whether the session logged some of the worker's names while that was still running."""
    return session.started < worker.ended and not worker.lines.keys().isdisjoint(session.lines)


def _starts_over(worker: Session, session: Session) -> bool:
    """Tells whether most of the session's values are on lines that begin again from their start.

    One such line is not enough, since a resumed job also logs a few values at step 0 again.
    """
    shared = _shared_lines(worker, session)
    again = sum(line.count for line, old in shared if line.first <= old.first)
    onward = sum(line.count for line, _ in shared) - again
    return session.purge_step is None and again > 0 and again >= onward


def _goes_on(worker: Session, session: Session) -> bool:
    """Tells whether the session continues the worker's steps.

    That outweighs a change of hparams, since a job may be resumed with more epochs.
    """
    is_onward = any(line.first > old.first for line, old in _shared_lines(worker, session))
    return is_onward or session.purge_step is not None


def _shared_lines(worker: Session, session: Session) -> list[tuple[StepRange, StepRange]]:
    names = (session.lines.keys() & worker.lines.keys()) - {_PLACEHOLDER}
    return [(session.lines[name], worker.lines[name]) for name in names]

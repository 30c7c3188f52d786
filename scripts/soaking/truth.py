"""What the workers log, and the comparison of a board with it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import plotcast

STEPS_PER_SECOND = 100
SERIES = ("loss", "accuracy", "norm")
OBJECTS_EVERY = 50
FRAME_SHAPE = (256, 320)  # of float32; large enough for shared memory


class Expected(NamedTuple):
    """Of one worker, over all of its processes."""

    steps: int
    excused: list[tuple[int, int]]
    """Ranges of steps that killed processes logged in their last moments."""


class Ledger:
    """A worker's own account, in a file that outlasts its being killed."""

    def __init__(self, directory: Path, rank: int, seconds: float = 0) -> None:
        """With `seconds`, a new one with room for that long."""
        path, size = directory / f"ledger-{rank}", int(seconds + 300) * STEPS_PER_SECOND
        self._cells = (
            np.memmap(path, np.float64, "w+", shape=size)
            if seconds
            else np.memmap(path, np.float64)
        )
        self.times = self._cells[3:]
        """When each step began."""

    @property
    def steps(self) -> int:
        return int(self._cells[0])

    @property
    def slowest_call(self) -> tuple[float, int]:
        """Its seconds and its step."""
        return float(self._cells[1]), int(self._cells[2])

    def begin_step(self, now: float) -> int:
        step = self.steps
        self.times[step], self._cells[0] = now, step + 1
        return step

    def note_call(self, seconds: float, step: int) -> None:
        if seconds > self._cells[1]:
            self._cells[1:3] = seconds, step


def value_of(rank: int, steps: Any) -> Any:
    return (steps * 7919 % 1000) / 8 + rank


def calls_of(rank: int, step: int) -> list[tuple[str, str, Any]]:
    """Each with its method, name and value."""
    calls = [("scalar", name, value_of(rank, step)) for name in SERIES]
    if step % OBJECTS_EVERY == 0:
        calls += [
            ("histogram", "weights", np.full(100, step)),
            ("text", "note", f"{rank} at {step}"),
            ("matrix", "frame", np.full(FRAME_SHAPE, step * 8 + rank, np.float32)),
        ]
    return calls


def sealing_order(directory: Path, rank: int) -> Path:
    """A link to a number. It tells that worker to seal, and to stop after that many chunks."""
    return directory / f"seal-{rank}"


def is_torn(rank: int, frame: Any) -> bool:
    return frame.data.shape != FRAME_SHAPE or not (frame.data == frame.step * 8 + rank).all()


def differences(board: plotcast.Board, rank: int, expected: Expected) -> list[str]:
    needed = np.ones(expected.steps, bool)
    for first, end in expected.excused:
        needed[first:end] = False
    required = np.flatnonzero(needed)
    found = []
    for name in (*SERIES, "weights", "note"):
        try:
            steps, is_right = _held(board, rank, name)
        except (KeyError, plotcast.AmbiguousError) as error:
            found.append(f"worker {rank}, {name}: {error}")
            continue
        due = required if name in SERIES else required[required % OBJECTS_EVERY == 0]
        if len(lost := np.setdiff1d(due, steps)):
            found.append(f"worker {rank}, {name}: {len(lost)} lost, steps {lost[0]} to {lost[-1]}")
        if (np.diff(steps) <= 0).any() or (steps >= expected.steps).any():
            found.append(f"worker {rank}, {name}: a step is doubled, out of order or made up")
        if not is_right:
            found.append(f"worker {rank}, {name}: a value is wrong")
    return found


def _held(board: plotcast.Board, rank: int, name: str) -> tuple[np.ndarray, bool]:
    if name in SERIES:
        series = board.series(name, worker=rank)
        return series.steps, bool((series.values == value_of(rank, series.steps)).all())
    plots = board.history(name, worker=rank)
    if name == "note":
        is_right = all(plot.text == f"{rank} at {plot.step}" for plot in plots)
    else:
        is_right = all((plot.counts.sum(), plot.edges.mean()) == (100, plot.step) for plot in plots)
    return np.array([plot.step for plot in plots], np.int64), is_right

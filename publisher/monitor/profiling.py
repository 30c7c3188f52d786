"""Counts the samples of stacks over time, which makes the profile.

A stack is text, with a line for each frame; see `Sample.path`. Each distinct one gets a number in a
*table*, which is a tree of frames. The counts go into *bins* of time, which grow with the process's
age, and the bins into *pieces*. A piece has only the frames that its table did not have before, so
that a week takes little room. plotcast/store/samples.py describes its fields.

Counts are in ticks, and not in samples. A call of C that holds the GIL lets no sample be taken, so
the one that follows it stands for all the ticks that were missed.
"""

import contextlib
import os
from collections import Counter
from typing import Any

from plotcast.publisher.monitor.shares import TICK_SECONDS
from plotcast.support.ids import new_id
from plotcast.support.monitor_folders import SAMPLES

CHILD_TICKS = 4
"""A child of multiprocessing takes one sample in so many ticks."""

_LONGEST_BIN_TICKS, _BINS_PER_AGE, _REPORTS_PER_AGE = 150, 300, 10
_SECOND = round(1 / TICK_SECONDS)
_PIECE_TICKS, _PIECE_BINS, _PIECE_FRAMES = 300 * _SECOND, 200, 1000
# A table starts anew now and then, so that a piece that is lost takes few others with it.
_TABLE_TICKS, _TABLE_FRAMES = 6 * 3600 * _SECOND, 5000
_KEPT_PIECES = 4  # An agent may take a while to start its stand-in.
_MOST_UNREAD_BYTES = 2**20


class _Table:
    def __init__(self, tick: int) -> None:
        self.id, self.began = new_id(), tick
        self.frames: list[tuple[int, str, int, str, str]] = []
        """Each has the number of its caller, its kind, line, function and file."""
        self._numbers: dict[tuple[int, str], int] = {}
        self._stacks: dict[str, int] = {}

    def number_of(self, stack: str) -> int:
        """Returns the number of the innermost frame. They count from 1, and 0 is no frame."""
        if (number := self._stacks.get(stack)) is None:
            frames, number = stack.split("\n"), 0
            if len(self.frames) >= _TABLE_FRAMES:  # Recursion makes ever new stacks.
                own = [frame for frame in frames if frame[0] == "o"] or frames[-1:]
                frames = [f for f in frames[:1] if f[0] == "c"] + own[-1:]
                frames += [f for f in stack.split("\n")[-1:] if f[0] == "w" and f not in frames]
            for frame in frames:
                number = self._numbers.get((number, frame)) or self._add(number, frame)
            if len(self._stacks) < _TABLE_FRAMES:
                self._stacks[stack] = number
        return number

    def _add(self, caller: int, frame: str) -> int:
        kind, line, function, file = frame.split("\t")
        self.frames.append((caller, kind, int(line), function, file))
        self._numbers[caller, frame] = len(self.frames)
        return len(self.frames)


class StackCounter:
    def __init__(self, folder: str, tick: int) -> None:
        self._inbox = os.path.join(folder, SAMPLES)
        with contextlib.suppress(OSError):  # Children write only if it is there.
            os.close(os.open(self._inbox, os.O_WRONLY | os.O_CREAT, 0o600))
        self._began = self._reported = self._collected = self._bin_start = self.end = tick
        """`end` is the tick up to which all is counted."""
        self._counts: dict[int, int] = {}
        self._samples = 0
        self._turn = (0, False)
        self._table, self._sealed = _Table(tick), list[dict[str, Any]]()
        self._begin_piece()

    def add(self, stack: str, start: int, end: int, turn: tuple[int, bool]) -> bool:
        """Counts a sample for those ticks. Returns whether it is time to report the `pieces`.

        `turn` says how often a Publisher has come or gone, and whether one is open. Each Publisher
        records only what comes after its start, so a table begins with it.
        """
        is_old = start - self._table.began >= _TABLE_TICKS
        if turn != self._turn or is_old or len(self._table.frames) >= 2 * _TABLE_FRAMES:
            self._seal()
            self._turn, self._table = turn, _Table(start)
            self._begin_piece()
        elif start < self.end or self._is_piece_full():  # The clock may have been set back.
            self._seal()
            self._begin_piece()
        if start != self.end:
            self._close_bin()
            self._bin_start = start
        self.end, self._samples = end, self._samples + 1
        self._count(stack, end - start)
        age = abs(end - self._began)
        if end - self._bin_start < min(_LONGEST_BIN_TICKS, age // _BINS_PER_AGE):
            return False
        period = min(_LONGEST_BIN_TICKS, max(_SECOND, age // _REPORTS_PER_AGE))
        is_due = abs(end - self._reported) >= period
        if is_due or abs(end - self._collected) >= _SECOND:
            self._collect()
        self._close_bin()
        return is_due

    def pieces(self) -> list[dict[str, Any]]:
        """Returns the fields of the newest Pieces. The last one will still grow."""
        self._close_bin()
        self._reported = self.end
        return [*self._sealed, self._piece()]

    def _count(self, stack: str, ticks: int) -> None:
        number = self._table.number_of(stack)
        self._counts[number] = self._counts.get(number, 0) + ticks

    def _collect(self) -> None:
        """Takes in the children's samples. Each system call gives up the GIL, so it makes few."""
        self._collected = self.end
        with contextlib.suppress(OSError, ValueError, IndexError):
            if os.stat(self._inbox).st_size:
                with open(self._inbox, "r+b", buffering=0) as file:
                    data = file.read()
                    file.truncate(0)
                for record, times in Counter(data.split(b"\0")[:-1]).items():
                    ticks, _, stack = record.decode().partition("\n")
                    self._count(stack, times * int(ticks))

    def _close_bin(self) -> None:
        if self._samples:
            numbers = sorted(self._counts)
            if not self._bins:
                self._start = self._bins_end = self._bin_start
            pause, length = self._bin_start - self._bins_end, self.end - self._bin_start
            self._bins.append((pause, length, self._samples, len(numbers)))
            self._stacks += map(int.__sub__, numbers, [0, *numbers])
            self._ticks += map(self._counts.__getitem__, numbers)
            self._bins_end = self._bin_start = self.end
            self._counts, self._samples = {}, 0

    def _is_piece_full(self) -> bool:
        return bool(self._bins) and (
            len(self._bins) >= _PIECE_BINS
            or self._bins_end - self._start >= _PIECE_TICKS
            or len(self._table.frames) - self._known >= _PIECE_FRAMES
        )

    def _begin_piece(self) -> None:
        self._known, self._start, self._bins_end = len(self._table.frames), 0, 0
        self._bins: list[tuple[int, int, int, int]] = []
        self._stacks: list[int] = []
        self._ticks: list[int] = []

    def _seal(self) -> None:
        self._close_bin()
        if self._bins:
            self._sealed = [*self._sealed, self._piece()][-_KEPT_PIECES:]

    def _piece(self) -> dict[str, Any]:
        return {
            "table": self._table.id,
            "turn": self._turn[0],
            "has_publisher": self._turn[1],
            "known": self._known,
            "frames": self._table.frames[self._known :],
            "start": self._start,
            "child_ticks": CHILD_TICKS,
            "bins": self._bins.copy(),
            "stacks": self._stacks.copy(),
            "ticks": self._ticks.copy(),
        }


def send_to_parent(folder: str, stack: str, ticks: int) -> None:
    """Leaves a child's sample for the monitor that has the folder, unless that takes none."""
    with contextlib.suppress(OSError):
        descriptor = os.open(os.path.join(folder, SAMPLES), os.O_WRONLY | os.O_APPEND)
        try:
            if os.fstat(descriptor).st_size < _MOST_UNREAD_BYTES:
                os.write(descriptor, f"{ticks}\nc\t0\t\t\n{stack}\0".encode())
        finally:
            os.close(descriptor)

"""Turns the samples of a span of time into lines of code, each with its uncertainty.

A sample counts for the innermost line that the user wrote, together with the library that it calls.
One that waits for the device, for other ranks or for data counts for that wait, and for no line.
"""

import functools
import itertools
import math
import os
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from plotcast.analysis.profile.steps import Floats
from plotcast.store.activity import Place
from plotcast.support import notices
from plotcast.support.durations import duration

BLOCKS = 8
"""A span is cut into so many parts, which show how steady each line's cost is."""
SIGMAS = 1.96  # An uncertainty is half of the interval that has the true value 95 times in 100.

_FEWEST_RANKED_SAMPLES = 5
_WAITS = {"device": "the device", "ranks": "other ranks", "data": "data"}


class Frame(NamedTuple):
    """One frame of a stack; see StoredFrame."""

    kind: str
    line: int
    function: str
    file: str

    @property
    def name(self) -> str:
        if self.kind == "c":
            return "the loader's workers"
        if self.kind == "w":
            return f"waiting for {_WAITS.get(self.function, self.function)}"
        folder, module = os.path.split(os.path.splitext(self.file)[0])
        module = (os.path.basename(folder) if module == "__init__" else module).lstrip("_")
        return f"{module}.{self.function}" if module and self.kind == "l" else self.function


Stack = tuple[Frame, ...]
"""The outermost frame comes first."""


class ProfileLine(msgspec.Struct, frozen=True, kw_only=True):
    """What one line of code costs, or one kind of waiting. The fields are the keys of the JSON."""

    file: str
    line: int | None
    function: str
    share: float
    share_error: float
    seconds_per_step: float | None
    seconds_per_step_error: float | None
    rank: int | None
    """One more than the number of lines that cost more beyond chance. None with few samples."""
    in_loader: bool
    """It runs in a child process. Its figures are those of an average one, beside the step."""
    waits_for: str | None
    calls: dict[str, float]
    """The share of each library function that it calls, or of each place at which it waits."""

    @property
    def place(self) -> Place:
        return Place(self.function, self.file or None, self.line, next(iter(self.calls), ""))

    @property
    def key(self) -> "LineKey":
        return LineKey(self.in_loader, self.file, self.line, self.waits_for)


class LineKey(NamedTuple):
    in_loader: bool
    file: str
    line: int | None
    waits_for: str | None


DATA_WAIT = LineKey(False, "", None, "data")


class Breakdown:
    """Where the time of some workers went, as the mean of theirs."""

    def __init__(
        self,
        stacks: Mapping[Stack, Floats],
        steps_made: Floats,
        samples: tuple[float, float],
        workers: int,
        steps: tuple[int, int] | None = None,
    ) -> None:
        """Each stack has its seconds in each block. `samples` are the workers' and the loaders'."""
        totals = [0.0, 0.0]
        for stack, blocks in stacks.items():
            totals[stack[0].kind == "c"] += float(blocks.sum())
        self.workers = workers = max(1, workers)
        self._loaders = max(1.0, totals[1] / totals[0]) if totals[0] else math.inf
        self._blocks = {
            stack: blocks / (workers * (self._loaders if stack[0].kind == "c" else 1))
            for stack, blocks in stacks.items()
        }
        # Ranks sample at the same moments, so their samples say little more than one rank's.
        self.samples, self._loader_samples = round(samples[0] / workers), samples[1] / workers
        if 0 < totals[1] < totals[0]:  # At times there was no loader, which is known as well.
            self._loader_samples *= totals[0] / totals[1]
        self.seconds = totals[0] / workers
        self.steps_made = steps_made / workers
        """How many steps were made in each block."""
        made = float(self.steps_made.sum())
        self.seconds_per_step = self.seconds / made if made > 0 and self.seconds else None
        self.steps = steps if self.seconds_per_step else None
        """The first and the last step that it covers."""

    @functools.cached_property
    def stacks(self) -> dict[Stack, float]:
        """The seconds of each stack."""
        return {stack: float(blocks.sum()) for stack, blocks in self._blocks.items()}

    @property
    def summary(self) -> str:
        """One line on what it covers."""
        covered = f"{duration(self.seconds)} without steps"
        if self.steps and self.seconds_per_step:
            first, last = self.steps
            covered = f"{duration(self.seconds_per_step)} a step over steps {first:,} to {last:,}"
        return f"{covered}, from {notices.counted(self.samples, 'sample')}"

    @property
    def lines(self) -> list[ProfileLine]:
        """The lines and the waits, costliest first."""
        return list(self.by_key.values())

    @property
    def data_wait(self) -> ProfileLine | None:
        return self.by_key.get(DATA_WAIT)

    def cost_of(self, key: LineKey) -> float:
        """Returns a line's seconds a step, which are 0 if it was never seen."""
        return (line.seconds_per_step or 0.0) if (line := self.by_key.get(key)) else 0.0

    @property
    def loader_lines(self) -> list[ProfileLine]:
        return [line for line in self.lines if line.in_loader]

    @functools.cached_property
    def by_key(self) -> dict[LineKey, ProfileLine]:
        shares = {
            key: float(blocks.sum()) / self.seconds for key, blocks in self.line_blocks.items()
        }
        functions = {key: Counter[str]() for key in shares}
        calls = {key: Counter[str]() for key in shares}
        for stack, seconds in self.stacks.items():
            key, function, call = _blamed(stack)
            if key in shares:
                functions[key][function] += seconds  # type: ignore[assignment]
                calls[key][call] += seconds / self.seconds  # type: ignore[assignment]
        ranks, pace, found = self._ranks(shares), self.seconds_per_step, {}
        for key in sorted(shares, key=lambda key: (-shares[key], key.file, key.line or 0)):
            error = SIGMAS * self.deviation(shares[key], in_loader=key.in_loader)
            found[key] = ProfileLine(
                file=key.file,
                line=key.line,
                function=functions[key].most_common(1)[0][0],
                share=shares[key],
                share_error=error,
                seconds_per_step=pace and pace * shares[key],
                seconds_per_step_error=pace and pace * error,
                rank=ranks.get(key),
                in_loader=key.in_loader,
                waits_for=key.waits_for,
                calls={call: float(share) for call, share in calls[key].most_common() if call},
            )
        return found

    @functools.cached_property
    def line_blocks(self) -> dict[LineKey, Floats]:
        """The seconds of each line in each block. A loader's idle time is left out."""
        found: dict[LineKey, Floats] = {}
        for stack, blocks in self._blocks.items() if self.seconds else ():
            if not ((key := _blamed(stack)[0]).in_loader and key.waits_for):
                found[key] = found.get(key, 0) + blocks
        return found

    def block_shares(self, key: LineKey) -> Floats:
        """Returns the line's share of each block that has samples, in order of time."""
        own = (blocks for other, blocks in self.line_blocks.items() if not other.in_loader)
        totals: Floats = sum(own, np.zeros(BLOCKS))
        return self.line_blocks[key][totals > 0] / totals[totals > 0]

    def deviation(self, share: float, *, in_loader: bool) -> float:
        """Returns the standard error of a share, after Agresti and Coull, so also of 0 and 1."""
        samples = self._loader_samples if in_loader else self.samples
        smoothed = (min(1.0, share) * samples + 2) / (samples + 4)
        return math.sqrt(smoothed * (1 - smoothed) / (samples + 4))

    def _ranks(self, shares: Mapping[LineKey, float]) -> dict[LineKey, int]:
        """The loader's lines are ranked among themselves."""
        ranks = {}
        for in_loader, samples in ((False, self.samples), (True, self._loader_samples)):
            counts = {k: share * samples for k, share in shares.items() if k.in_loader == in_loader}
            others = np.array(list(counts.values()))
            for key, count in counts.items():
                if round(count) >= _FEWEST_RANKED_SAMPLES:
                    ranks[key] = 1 + int((others - count > SIGMAS * np.sqrt(others + count)).sum())
        return ranks


@functools.lru_cache(maxsize=8192)
def _blamed(stack: Stack) -> tuple[LineKey, str, str]:
    """Returns what the stack counts for, the name of that, and what it calls or where it waits."""
    in_loader, last = stack[0].kind == "c", stack[-1]
    depth = max((n for n, frame in enumerate(stack) if frame.kind == "o"), default=None)
    if last.kind == "w":
        own = None if depth is None else stack[depth]
        place = str(Place(own.function, own.file, own.line)) if own else ""
        return LineKey(in_loader, "", None, last.function), last.name, place
    if depth is None:  # All of the job is installed, as when it runs a trainer's own command.
        return LineKey(in_loader, last.file, last.line, None), last.name, ""
    # That a line calls `trainer.fit` says nothing, so the call into the last package is named.
    runs = itertools.groupby(stack[depth + 1 :], key=lambda frame: frame.file.split("/")[0])
    entries = [(package, next(frames).name) for package, frames in runs]
    installed = [name for package, name in entries if package] or [name for _, name in entries[:1]]
    own, call = stack[depth], installed[-1] if installed else ""
    return LineKey(in_loader, own.file, own.line, None), own.function, call

"""Keeps one file's frames within a budget, spread evenly over the run.

Nobody knows how long a run will be, so frames are written as they come. When they fill the budget,
the file is written anew with half as many bytes of them, and renamed over the old one. A plot then
keeps every 2nd, 4th or 8th frame, and so on, and always its newest.

On a disk that cannot replace a file, the frames that were written stay, and only the new ones are
spaced so. The file then grows by half a budget each time that the run doubles in length.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from plotcast.limits import Limits
from plotcast.plots import Tensors
from plotcast.store.tally import Tally


class _WrittenFrame(NamedTuple):
    number: int
    offset: int
    size: int


class FrameBudget:
    """Knows where a file's frames are, and chooses which of them stay."""

    def __init__(self, limits: Limits) -> None:
        self.left_out: Counter[str] = Counter()
        """How many frames of each kind it has dropped."""
        self._limits = limits
        self._frames: dict[tuple[str, str], list[_WrittenFrame]] = {}  # by name and kind
        # Each plot keeps one frame in every so many.
        self._strides: dict[str, int] = {}
        self._used, self._full_at = 0, limits.recorded_frame_bytes
        self._is_choosing = False

    def renewed(self) -> "FrameBudget":
        """Returns the budget for a file that takes this one's place, and has none of its frames."""
        new = FrameBudget(self._limits)
        new.left_out = self.left_out
        return new

    def add(self, tally: Tally, index: int, offset: int, size: int) -> None:
        """Notes a frame that has been written at that offset."""
        if tally.kind != Tensors.kind:  # Checks need every one of those.
            self._frames.setdefault((tally.name, tally.kind), []).append(
                _WrittenFrame(index, offset, size)
            )
            self._used += size

    def would_thin(self, tally: Tally, index: int) -> bool:
        """Tells whether the next rewriting would drop this frame, once a newer one has come."""
        stride = self._strides.get(tally.name, 1)
        frames = self._frames.get((tally.name, tally.kind))
        return bool(frames and frames[-1].number // stride == index // stride)

    def is_full(self, tally: Tally) -> bool:
        """Tells whether one more frame, as large as that plot's last, would pass the budget."""
        frames = self._frames.get((tally.name, tally.kind))
        return self._used + (frames[-1].size if frames else 0) > self._full_at

    def choose(self) -> set[int]:
        """Returns the offsets of the frames that must go. Call `follow` or `forget` afterwards."""
        self._is_choosing = True
        kept = {frame.offset for frames in self._kept().values() for frame in frames}
        return {frame.offset for frames in self._frames.values() for frame in frames} - kept

    def follow(self, moved: Mapping[int, int]) -> None:
        """Takes the new offsets after a rewriting. A frame that has none counts as left out."""
        for key, frames in self._frames.items():
            kept = [f._replace(offset=moved[f.offset]) for f in frames if f.offset in moved]
            self.left_out += Counter({key[1]: len(frames) - len(kept)})
            self._frames[key] = kept
        self._measure()

    def forget(self, offsets: Collection[int]) -> None:
        """Stops counting these frames against the budget, without counting them as left out."""
        for key, frames in list(self._frames.items()):
            self._frames[key] = [frame for frame in frames if frame.offset not in offsets]
            if not self._frames[key]:
                del self._frames[key]
        self._measure()

    def _measure(self) -> None:
        self._used = sum(map(_size, self._frames.values()))
        if self._is_choosing:
            # If the newest frames alone pass the budget, rewriting again at once gains nothing.
            self._full_at = max(self._limits.recorded_frame_bytes, self._used * 3 // 2)
            self._is_choosing = False

    def _kept(self) -> dict[tuple[str, str], list[_WrittenFrame]]:
        """Returns the frames of each plot that fit into half of the budget.

        Each plot gets an equal share, and what the small ones leave of theirs goes to the larger.
        """
        room, kept = self._limits.recorded_frame_bytes // 2, {}
        by_size = sorted(self._frames.items(), key=lambda item: _size(item[1]))
        for place, (key, frames) in enumerate(by_size):
            share, stride = room / (len(by_size) - place), self._strides.get(key[0], 1)
            while _size(chosen := _spaced(frames, stride)) > share and len(chosen) > 2:
                stride *= 2
            kept[key], self._strides[key[0]] = chosen, stride
            room -= _size(chosen)
        return kept


def _spaced(frames: list[_WrittenFrame], stride: int) -> list[_WrittenFrame]:
    """Returns the first frame in each stretch of `stride` indices, and the newest."""
    firsts = {frame.number // stride: frame for frame in reversed(frames)}
    return sorted({*firsts.values(), frames[-1]})


def _size(frames: list[_WrittenFrame]) -> int:
    return sum(frame.size for frame in frames)

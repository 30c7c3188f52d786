"""Keeps one file's frames within a budget, spread evenly over the run.

Nobody knows how long a run will be, so frames are written as they come. When they fill the budget,
the file is written anew with half as many bytes of them, and renamed over the old one. A plot then
keeps every 2nd, 4th or 8th frame, and so on, and always its newest.
"""

import os
from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

from plotcast.limits import Limits
from plotcast.locks import remove
from plotcast.plots import Tensors
from plotcast.recordings import chunks
from plotcast.recordings.chunks import Data
from plotcast.recordings.write.writer import Writer
from plotcast.store.liveness import Presence
from plotcast.store.tally import Tally


class _Frame(NamedTuple):
    number: int
    offset: int
    size: int


class FrameBudget:
    def __init__(self, limits: Limits) -> None:
        self.left_out: Counter[str] = Counter()
        """By kind."""
        self._limits = limits
        self._frames: dict[tuple[str, str], list[_Frame]] = {}  # by name and kind
        self._strides: dict[str, int] = {}
        self._used, self._full_at = 0, limits.recorded_frame_bytes

    def add(self, tally: Tally, index: int, offset: int, size: int) -> None:
        if tally.kind != Tensors.kind:  # checks look into those
            self._frames.setdefault((tally.name, tally.kind), []).append(
                _Frame(index, offset, size)
            )
            self._used += size

    def would_thin(self, tally: Tally, index: int) -> bool:
        """Whether this frame would go at the next rewriting anyway, once a newer one has come."""
        stride, frames = (
            self._strides.get(tally.name, 1),
            self._frames.get((tally.name, tally.kind)),
        )
        return bool(frames and frames[-1].number // stride == index // stride)

    def is_full(self, tally: Tally) -> bool:
        """Whether one more frame like that plot's last would pass the budget."""
        frames = self._frames.get((tally.name, tally.kind))
        return self._used + (frames[-1].size if frames else 0) > self._full_at

    def rewrite(self, old: Writer, presence: Presence) -> Generator[None, None, Writer]:
        """Yields after each chunk. Series may be added to `old` meanwhile, but no frames."""
        from plotcast.recordings.read.reader import Reader  # few jobs get this far

        kept = self._choose()
        moved = {frame.offset: 0 for frames in kept.values() for frame in frames}
        dropped = {f.offset for frames in self._frames.values() for f in frames} - moved.keys()
        new = Writer(os.path.dirname(old.path), presence, old)
        try:
            offset = len(chunks.START)
            while offset < old.size:
                with Reader(old.path, self._limits) as reader:
                    for header, meta in reader.walk(offset, _refuse):
                        if isinstance(meta, Data) and header.offset not in dropped:
                            place = new.write_data(presence, meta.parts, reader.stored(header))
                            if header.offset in moved:
                                moved[header.offset] = place
                            yield
                    offset = reader.size
            os.rename(new.path, old.path)
        except BaseException:
            new.abandon()
            remove(new.path)
            raise
        new.path = old.path
        old.abandon()
        for key, frames in kept.items():
            self.left_out[key[1]] += len(self._frames[key]) - len(frames)
            self._frames[key] = [each._replace(offset=moved[each.offset]) for each in frames]
        self._used = sum(map(_size, kept.values()))
        # If the newest frames alone pass the budget, rewriting again at once would gain nothing.
        self._full_at = max(self._limits.recorded_frame_bytes, self._used * 3 // 2)
        return new

    def _choose(self) -> dict[tuple[str, str], list[_Frame]]:
        """Each plot gets an equal share, and what the small ones leave goes to the larger."""
        room, kept = self._limits.recorded_frame_bytes // 2, {}
        by_size = sorted(self._frames.items(), key=lambda each: _size(each[1]))
        for place, (key, frames) in enumerate(by_size):
            share, stride = room / (len(by_size) - place), self._strides.get(key[0], 1)
            while _size(chosen := _spaced(frames, stride)) > share and len(chosen) > 2:
                stride *= 2
            kept[key], self._strides[key[0]] = chosen, stride
            room -= _size(chosen)
        return kept


def _spaced(frames: list[_Frame], stride: int) -> list[_Frame]:
    firsts = {frame.number // stride: frame for frame in reversed(frames)}
    return sorted({*firsts.values(), frames[-1]})


def _size(frames: list[_Frame]) -> int:
    return sum(frame.size for frame in frames)


def _refuse(error: Exception) -> None:
    raise error

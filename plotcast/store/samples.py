"""The samples of a process's stacks, as they travel and are stored.

They come in pieces of up to five minutes. As with the output, older pieces are the values of a
reserved track, and the newest is an attribute. publisher/monitor/profiling.py makes them.
"""

from typing import Annotated, Literal

import msgspec

from plotcast.store.packing import Packed

TICK_SECONDS = 0.1
MOST_STEP_SERIES = 4
"""So many of a worker's longest scalars are read, to tell the step of each sample."""

_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Text = Annotated[str, msgspec.Meta(max_length=2000)]


class StoredFrame(msgspec.Struct, frozen=True, array_like=True, gc=False):
    caller: _Number
    """The number of the frame that called it, or 0. Frames count from 1 within their table."""
    kind: Literal["o", "l", "w", "c"]
    """The user's own line, a library's function, what it waits for, or the root of a child."""
    line: _Number
    function: _Text
    file: _Text


class Piece(Packed, frozen=True):
    table: _Text
    """The id that it shares with the pieces whose frames it refers to."""
    known: _Number
    """How many frames the table had before."""
    frames: list[StoredFrame]
    start: Annotated[int, msgspec.Meta(ge=0, lt=2**48)]
    """The tick at which its first bin begins, counted from 1970."""
    child_ticks: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
    """How many ticks a sample of a child process stands for."""
    bins: list[tuple[_Number, _Number, _Number, _Number]]
    """The ticks before it, its own ticks, its samples, and its number of `stacks`."""
    stacks: list[_Number]
    """The innermost frames of each bin in turn. All but a bin's first are given as differences."""
    ticks: list[_Number]
    """How long each of those stacks was seen."""

    def __post_init__(self) -> None:
        if not sum(size for *_, size in self.bins) == len(self.stacks) == len(self.ticks):
            raise ValueError("its bins do not match its stacks")
        if any(frame.caller > number for number, frame in enumerate(self.frames, self.known)):
            raise ValueError("a frame comes before its caller")

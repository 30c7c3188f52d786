"""What a process has printed, as it travels and is stored.

Each stretch of a process's log becomes a `Printed`. Older stretches are the values of a reserved
track. The newest is an attribute, which each revision replaces, so that a progress bar is stored
once and not for every state that it had.
"""

from typing import Annotated

import msgspec

from plotcast.limits import KIB, MIB
from plotcast.store.packing import Packed
from plotcast.store.tally import Count

START_BYTES, END_BYTES = 4 * MIB, 128 * KIB
"""Of one worker's output, this much of the start and of the end is kept."""
LINE_BYTES = 16
"""A line counts this much more than its text, so that empty ones are not free."""
LONGEST_LINE = 10_000


class Line(msgspec.Struct, frozen=True, array_like=True, gc=False):
    position: Count
    """Where in the log it ends. Two reports of one line have the same position."""
    time: float
    text: Annotated[str, msgspec.Meta(max_length=2 * LONGEST_LINE)]


class Printed(Packed, frozen=True):
    """The lines between two offsets of a log."""

    log: str
    origin: Count
    """Where its sender was to begin. Whatever is missing from there on has been left out."""
    start: Count
    end: Count
    lines: list[Line] = msgspec.field(default_factory=list)
    open_lines: list[Line] = msgspec.field(default_factory=list)
    """The lines that could still change at `end`, such as a progress bar."""

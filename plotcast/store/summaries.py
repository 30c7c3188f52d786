"""What a closed recording says about each of its plots, so that few questions need the values."""

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from plotcast.store.tally import Tally
from plotcast.store.tracks import Snapshot

SUMMARY_STRUCT = struct.Struct("<6Q" + "qd" * 5 + "d")
Layout = Mapping[str, tuple[int, str]]
"""Each name's row and kind. Runs that logged the same names share one."""


class Summary(NamedTuple):
    """Of a plot that is no scalar, only the counts and `last_step` are known."""

    logged: int = 0
    dropped: int = 0
    implicit: int = 0
    held: int = 0
    first_chunk: int = 0
    """Where its chunks begin, in the list of all scalars' chunks."""
    chunks: int = 0
    first_step: int = 0
    first: float = 0.0
    last_step: int = 0
    last: float = 0.0
    min_step: int = 0
    min: float = 0.0
    """The first lowest value, or the first NaN. So is `max`."""
    max_step: int = 0
    max: float = 0.0
    nonfinite_step: int = 0
    nonfinite: float = 0.0
    """The first NaN or infinity, or 0."""
    nonfinite_time: float = 0.0


_HELD = Summary._fields.index("held")


class Summaries:
    def __init__(self, layout: Layout, rows: bytes, nonfinite: frozenset[str]) -> None:
        self.layout, self._rows = layout, rows
        self.nonfinite = nonfinite
        """The scalars that have a NaN or an infinity."""

    def of(self, name: str) -> Summary:
        start = self.layout[name][0] * SUMMARY_STRUCT.size
        return Summary._make(SUMMARY_STRUCT.unpack_from(self._rows, start))

    def held(self) -> dict[str, int]:
        """How many values each plot has."""
        counts = (row[_HELD] for row in SUMMARY_STRUCT.iter_unpack(self._rows))
        return dict(zip(self.layout, counts, strict=True))

    def tally(self, name: str) -> Tally:
        return Tally(name, self.layout[name][1], *self.of(name)[:3])


class Stored(msgspec.Struct, frozen=True, eq=False):
    """A publisher's plots that stay in its recording until they are looked at."""

    summaries: Summaries
    plots: Layout
    """Those that are wanted."""
    read: Callable[[str, float], Snapshot]
    """Takes a name, and the share of a series that there is room for."""

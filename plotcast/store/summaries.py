"""What a closed recording says about each of its plots, so that few questions need the values."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plotcast.store.tally import Tally

SUMMARY_STRUCT = struct.Struct("<6Q" + "qd" * 5 + "d")
Layout = Mapping[str, tuple[int, str]]
"""The row and the kind of each name. Runs that logged the same names share one layout."""


class Summary(NamedTuple):
    """The counts, ends and extremes of one plot. Other kinds than scalars have only the counts
    and `last_step`.
    """

    logged: int = 0
    dropped: int = 0
    implicit: int = 0
    held: int = 0
    """How many values the file has."""
    first_chunk: int = 0
    """Where the offsets of its chunks begin, in the file's list of those of all scalars."""
    chunks: int = 0
    first_step: int = 0
    first: float = 0.0
    last_step: int = 0
    last: float = 0.0
    min_step: int = 0
    min: float = 0.0
    """The lowest value. Of equal ones the first counts, and a NaN is both lowest and highest."""
    max_step: int = 0
    max: float = 0.0
    nonfinite_step: int = 0
    nonfinite: float = 0.0
    """The first NaN or infinity, or 0 if all values are finite."""
    nonfinite_time: float = 0.0


_HELD_AT = 8 * Summary._fields.index("held")
_HELD_STRUCT = struct.Struct(f"<{_HELD_AT}xQ")
SUMMARY_ROW = np.dtype(
    [(field, "<f8" if kind is float else "<i8") for field, kind in Summary.__annotations__.items()]
)


class Summaries:
    """The summaries of one file. They stay packed, so a name costs nothing until it is used."""

    def __init__(self, layout: Layout, rows: bytes, nonfinite: frozenset[str]) -> None:
        self.layout, self._rows = layout, rows
        self.nonfinite = nonfinite
        """The names of the scalars that have a NaN or an infinity."""

    def of(self, name: str) -> Summary:
        start = self.layout[name][0] * SUMMARY_STRUCT.size
        return Summary._make(SUMMARY_STRUCT.unpack_from(self._rows, start))

    def held(self, name: str) -> int:
        """Returns `of(name).held`, without unpacking the rest."""
        start = self.layout[name][0] * SUMMARY_STRUCT.size
        return int(_HELD_STRUCT.unpack_from(self._rows, start)[0])

    def column(self, field: str) -> list[Any]:
        """Returns one field of every plot's summary, in the order of the layout."""
        return list(np.frombuffer(self._rows, SUMMARY_ROW)[field].tolist())

    def outlines(self) -> dict[str, tuple[str, int]]:
        """Returns each plot's kind, and how many values the file has of it."""
        rows = zip(self.layout.items(), self.column("held"), strict=True)
        return {name: (kind, held) for (name, (_, kind)), held in rows}

    def tally(self, name: str) -> Tally:
        return Tally(name, self.layout[name][1], *self.of(name)[:3])

"""The offset table: a tree that grows as the file does, so finding one value reads few nodes."""

from collections.abc import Callable, Iterable

import msgspec

from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Listing, Part, Pointer, Table

CHUNKS_PER_TABLE = 64
TABLES_PER_TABLE = 16

Plots = dict[str, Listing]


class _Level(msgspec.Struct):
    """What the next table of one level will hold."""

    plots: Plots = {}
    offsets: list[int] = []


class TableBuilder:
    """One tree. The sealed chunks have one, and the loose ones another."""

    def __init__(self, *, is_loose: bool) -> None:
        self._is_loose, self._levels = is_loose, [_Level()]

    @property
    def is_due(self) -> bool:
        return len(self._levels[0].offsets) >= CHUNKS_PER_TABLE

    def add(self, offset: int, parts: list[Part]) -> None:
        list_parts(self._levels[0].plots, offset, parts)
        self._levels[0].offsets.append(offset)

    def write(self, write_table: Callable[[Table], int]) -> list[int]:
        """Returns the offsets of the tables that together cover all chunks."""
        for number, level in enumerate(self._levels):  # the list grows on the way
            if len(level.offsets) < (TABLES_PER_TABLE if number else 1):
                continue
            offset = write_table(table := Table(number, level.plots, self._is_loose))
            if number + 1 == len(self._levels):
                self._levels.append(_Level())
            _list_table(self._levels[number + 1].plots, offset, table)
            self._levels[number + 1].offsets.append(offset)
            self._levels[number] = _Level()
        return [offset for level in reversed(self._levels) for offset in level.offsets]


def list_parts(plots: Plots, offset: int, parts: Iterable[Part]) -> None:
    """Enter one chunk's parts, with one pointer for each plot."""
    for part in parts:
        count = part.content.rows if isinstance(part.content, Stretch) else 1
        pointers = plots.setdefault(part.tally.name, Listing(part.tally.kind, [])).pointers
        pointer = Pointer(offset, part.low, part.high, count)
        if pointers and pointers[-1].offset == offset:
            pointer = _joined(offset, [pointers.pop(), pointer])
        pointers.append(pointer)


def _list_table(plots: Plots, offset: int, table: Table) -> None:
    for name, listing in table.plots.items():
        pointer = _joined(offset, listing.pointers)
        plots.setdefault(name, Listing(listing.kind, [])).pointers.append(pointer)


def _joined(offset: int, pointers: list[Pointer]) -> Pointer:
    low, high = min(each.low for each in pointers), max(each.high for each in pointers)
    return Pointer(offset, low, high, sum(each.count for each in pointers))

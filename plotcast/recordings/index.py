"""The offset table: a tree that grows as the file does, so finding one value reads few nodes."""

from collections.abc import Callable

import msgspec

from plotcast.plots import Scalar
from plotcast.protocol.messages import Stretch
from plotcast.recordings.bundling import BundleParts
from plotcast.recordings.chunks import Bundled, Data, Listing, OffsetTable, Pointer

CHUNKS_PER_TABLE = 64
TABLES_PER_TABLE = 16
BUNDLES = ""
"""Tables list all bundles under this name, which no plot has, and not under their scalars'."""

Plots = dict[str, Listing]


class _Level(msgspec.Struct):
    """What the next table of one level will hold."""

    plots: Plots = {}
    offsets: list[int] = []


class TableBuilder:
    """Builds one tree of tables. The sealed chunks have one, and the loose ones another."""

    def __init__(self, *, is_loose: bool) -> None:
        self._is_loose, self._levels = is_loose, [_Level()]

    @property
    def is_due(self) -> bool:
        return len(self._levels[0].offsets) >= CHUNKS_PER_TABLE

    def add(self, offset: int, meta: Data | Bundled) -> None:
        list_parts(self._levels[0].plots, offset, meta)
        self._levels[0].offsets.append(offset)

    def write(self, write_table: Callable[[OffsetTable], int]) -> list[int]:
        """Writes the tables that are full. Returns the offsets of those that cover all chunks."""
        for number, level in enumerate(self._levels):  # The list grows on the way.
            if len(level.offsets) < (TABLES_PER_TABLE if number else 1):
                continue
            offset = write_table(table := OffsetTable(number, level.plots, self._is_loose))
            if number + 1 == len(self._levels):
                self._levels.append(_Level())
            _list_table(self._levels[number + 1].plots, offset, table)
            self._levels[number + 1].offsets.append(offset)
            self._levels[number] = _Level()
        return [offset for level in reversed(self._levels) for offset in level.offsets]


def list_parts(plots: Plots, offset: int, meta: Data | Bundled) -> None:
    """Enters one chunk's parts, with one pointer for each plot."""
    if isinstance(meta, Data) and isinstance(meta.parts, BundleParts):
        meta = meta.parts.described
    if isinstance(meta, Bundled):
        pointer = Pointer(offset, meta.low, meta.high, meta.count)
        plots.setdefault(BUNDLES, Listing(Scalar.kind, [])).pointers.append(pointer)
        return
    for part in meta.parts:
        count = part.content.rows if isinstance(part.content, Stretch) else 1
        pointers = plots.setdefault(part.tally.name, Listing(part.tally.kind, [])).pointers
        pointer = Pointer(offset, part.low, part.high, count)
        if pointers and pointers[-1].offset == offset:
            pointer = _joined(offset, [pointers.pop(), pointer])
        pointers.append(pointer)


def _list_table(plots: Plots, offset: int, table: OffsetTable) -> None:
    for name, listing in table.plots.items():
        pointer = _joined(offset, listing.pointers)
        plots.setdefault(name, Listing(listing.kind, [])).pointers.append(pointer)


def _joined(offset: int, pointers: list[Pointer]) -> Pointer:
    low, high = min(p.low for p in pointers), max(p.high for p in pointers)
    return Pointer(offset, low, high, sum(pointer.count for pointer in pointers))

"""The offset table: a tree that grows as the file does, so finding one value reads few nodes."""

from collections.abc import Iterable

from plotcast.protocol.messages import Stretch
from plotcast.recordings.chunks import Listing, Part, Pointer, Table

CHUNKS_PER_TABLE = 64
TABLES_PER_TABLE = 16

Plots = dict[str, Listing]


def list_parts(plots: Plots, offset: int, parts: Iterable[Part]) -> None:
    """Enter one chunk's parts, with one pointer for each plot."""
    for part in parts:
        count = part.content.rows if isinstance(part.content, Stretch) else 1
        pointers = plots.setdefault(part.tally.name, Listing(part.tally.kind, [])).pointers
        pointer = Pointer(offset, part.low, part.high, count)
        if pointers and pointers[-1].offset == offset:
            pointer = _joined(offset, [pointers.pop(), pointer])
        pointers.append(pointer)


def list_table(plots: Plots, offset: int, table: Table) -> None:
    for name, listing in table.plots.items():
        pointer = _joined(offset, listing.pointers)
        plots.setdefault(name, Listing(listing.kind, [])).pointers.append(pointer)


def _joined(offset: int, pointers: list[Pointer]) -> Pointer:
    low, high = min(each.low for each in pointers), max(each.high for each in pointers)
    return Pointer(offset, low, high, sum(each.count for each in pointers))

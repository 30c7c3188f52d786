"""Plot objects of which a viewer has some pieces, or which wait for earlier ones."""

import heapq
import time
from collections.abc import Iterator

import msgspec

from plotcast.errors import MessageError
from plotcast.limits import KIB
from plotcast.protocol.messages import Item, Piece
from plotcast.protocol.multicast.ranges import Range
from plotcast.store.store import Key

_PIECE_OVERHEAD = 512
_MOST_BEGUN = 4  # of one plot: the stream and the repeat, on two interfaces, each have their own
_STALE_SECONDS = 10.0


class Pieces(msgspec.Struct):
    """Of one plot object."""

    index: int
    follows: int
    size: int
    by_offset: dict[int, tuple[Item, bytes]] = {}
    filled: int = 0
    grown_at: float = 0.0

    @property
    def cost(self) -> int:
        return self.size + _PIECE_OVERHEAD

    def in_order(self) -> Iterator[tuple[Item, bytes]]:
        return (self.by_offset[offset] for offset in sorted(self.by_offset))


class UnfinishedObjects:
    def __init__(self, room: int) -> None:
        self._room = room
        self._reserved = 0
        self._begun: dict[Key, dict[int, Pieces]] = {}

    def collect(self, key: Key, item: Item, piece: Piece, data: memoryview) -> Pieces | None:
        """The object, if this piece makes it whole. Raises MessageError."""
        if piece.offset == 0 and piece.length == piece.size:
            return Pieces(piece.index, piece.follows, piece.size, {0: (item, bytes(data))})
        pieces = self._begun.get(key, {}).get(piece.index) or self._begin(key, piece)
        if pieces is None or piece.offset in pieces.by_offset:
            return None
        is_splintered = len(pieces.by_offset) > pieces.size // KIB + 1
        if is_splintered or piece.offset + piece.length > pieces.size:
            self._drop(key, piece.index)
            raise MessageError("corrupt: its pieces do not fit together")
        pieces.by_offset[piece.offset] = (item, bytes(data))
        pieces.filled += len(data)
        pieces.follows, pieces.grown_at = min(pieces.follows, piece.follows), time.monotonic()
        if pieces.filled < pieces.size:
            return None
        self._drop(key, piece.index)
        return pieces

    def drop_below(self, key: Key, index: int) -> None:
        for old in [each for each in self._begun.get(key, ()) if each < index]:
            self._drop(key, old)

    def plots(self) -> list[Key]:
        return list(self._begun)

    def _begin(self, key: Key, piece: Piece) -> Pieces | None:
        """One that was begun may always be finished, or a full buffer would never drain."""
        new = Pieces(piece.index, piece.follows, piece.size, grown_at=time.monotonic())
        if len(own := self._begun.get(key, {})) >= _MOST_BEGUN:
            self._drop(key, min(own.values(), key=lambda each: each.grown_at).index)
        if self._reserved + new.cost > self._room:
            for other, begun in list(self._begun.items()):
                for each in list(begun.values()):
                    if each.grown_at < new.grown_at - _STALE_SECONDS:
                        self._drop(other, each.index)
        if self._reserved and self._reserved + new.cost > self._room:
            return None
        self._reserved += new.cost
        self._begun.setdefault(key, {})[piece.index] = new
        return new

    def _drop(self, key: Key, index: int) -> None:
        self._reserved -= self._begun[key].pop(index).cost
        if not self._begun[key]:
            del self._begun[key]


class WaitingObjects:
    """The whole objects of one series that lie beyond a gap."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._by_index: dict[int, Pieces] = {}
        self._order: list[int] = []  # a heap of the indices

    def add(self, pieces: Pieces) -> None:
        known = self._by_index.get(pieces.index)
        if known is None:
            heapq.heappush(self._order, pieces.index)
        self.nbytes += pieces.cost - (known.cost if known else 0)
        self._by_index[pieces.index] = pieces

    def take_below(self, index: int) -> Iterator[Pieces]:
        while self._order and self._order[0] < index:
            yield self._take_first()

    def take_following(self, end: int) -> Iterator[Pieces]:
        """Those that follow on from a track with that end, or from each other."""
        while self._order and self._by_index[self._order[0]].follows <= end:
            end = max(end, self._order[0] + 1)
            yield self._take_first()

    def ranges(self) -> list[Range]:
        return [(min(each.follows, each.index), each.index + 1) for each in self._by_index.values()]

    def _take_first(self) -> Pieces:
        first = self._by_index.pop(heapq.heappop(self._order))
        self.nbytes -= first.cost
        return first

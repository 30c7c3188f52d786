"""Keeps what was worked out from a series between frames, in arrays that grow with it."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from plotcast.limits import MIB
from plotcast.viewer.drawing.scales import Floats

# This is more than one view of a full history needs.
_MOST_BYTES = 512 * MIB
_OVERHEAD = 4096


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_Kept = TypeVar("_Kept", bound=_Sized)


class _SeriesCache:
    """Drops the least recently used entries past a cap. Entries hold no reference to the points."""

    def __init__(self) -> None:
        self._by_use: OrderedDict[object, Any] = OrderedDict()
        self._sizes: dict[object, int] = {}
        self._nbytes = 0

    def get(self, key: object, make: Callable[[], _Kept]) -> _Kept:
        kept: _Kept = self._by_use.get(key) or self._by_use.setdefault(key, make())
        self._by_use.move_to_end(key)
        return kept

    def account(self, key: object) -> None:
        """Measures an entry that has grown, and drops others if the cache is then too large."""
        nbytes = _OVERHEAD + self._by_use[key].nbytes
        self._nbytes += nbytes - self._sizes.get(key, 0)
        self._sizes[key] = nbytes
        while self._nbytes > _MOST_BYTES and len(self._by_use) > 1:
            self._nbytes -= self._sizes.pop(self._by_use.popitem(last=False)[0], 0)


cache = _SeriesCache()


class GrowingArray:
    """An array that is appended to in constant time on average. `rows` is its filled part."""

    def __init__(self, *row_shape: int) -> None:
        self._room: Floats = np.empty((0, *row_shape))
        self.rows = self._room

    def append(self, rows: Floats) -> None:
        size = len(self.rows)
        needed = size + len(rows)
        if needed > len(self._room):  # spare room costs no memory until it is written
            self._room = np.empty((2 * needed, *self._room.shape[1:]))
            self._room[:size] = self.rows
        self._room[size:needed] = rows
        self.rows = self._room[:needed]

    def truncate(self, size: int) -> None:
        self.rows = self.rows[:size]

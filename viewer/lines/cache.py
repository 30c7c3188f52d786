"""What is worked out from a series, and kept between frames."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from plotcast.limits import MIB

_MOST_BYTES = 512 * MIB  # more than one view of a full history needs
_OVERHEAD = 4096


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_Kept = TypeVar("_Kept", bound=Sized)


class Cache:
    """What was used longest ago goes first. Entries refer to no points, so they keep none alive."""

    def __init__(self) -> None:
        self._by_use: OrderedDict[object, Any] = OrderedDict()
        self._sizes: dict[object, int] = {}
        self._nbytes = 0

    def get(self, key: object, make: Callable[[], _Kept]) -> _Kept:
        kept: _Kept = self._by_use.get(key) or self._by_use.setdefault(key, make())
        self._by_use.move_to_end(key)
        return kept

    def account(self, key: object) -> None:
        """Call this after an entry has grown."""
        nbytes = _OVERHEAD + self._by_use[key].nbytes
        self._nbytes += nbytes - self._sizes.get(key, 0)
        self._sizes[key] = nbytes
        while self._nbytes > _MOST_BYTES and len(self._by_use) > 1:
            self._nbytes -= self._sizes.pop(self._by_use.popitem(last=False)[0], 0)


cache = Cache()

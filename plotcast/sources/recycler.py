"""Reuses a viewer's frame buffers, since new pages of memory cost several copies."""

import weakref
from collections import deque

import numpy as np

from plotcast.limits import MIB
from plotcast.plots.base import Bytes

_LARGE = 4 * MIB
_MAX_SPARE_BYTES = 64 * MIB


class Recycler:
    def __init__(self) -> None:
        self._spares: deque[Bytes] = deque(maxlen=2)

    def allocate(self, size: int) -> Bytes:
        """A buffer comes back when no view refers to it any more."""
        if not _LARGE <= size <= _MAX_SPARE_BYTES:
            return np.empty(size, np.uint8)
        memory = self._spares.pop() if self._spares else None
        if memory is None or len(memory) != size:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that all views of `lent` refer to it and not to `memory`.
        lent = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(lent, self._spares.append, memory).atexit = False
        return lent

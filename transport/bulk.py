"""Makes large frames cheap for their receiver."""

import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import MIB

Bytes = NDArray[np.uint8]

_LARGE = 4 * MIB
_MAX_SPARE_BYTES = 64 * MIB


class Bulk:
    """For one receiving thread."""

    def __init__(self) -> None:
        self._spares: deque[Bytes] = deque(maxlen=2)
        self._helper = ThreadPoolExecutor(1, "plotcast-copier")  # starts at its first task

    def allocate(self, size: int) -> Bytes:
        """Memory that no view refers to any more is reused: new pages cost several copies."""
        if not _LARGE <= size <= _MAX_SPARE_BYTES:
            return np.empty(size, np.uint8)
        memory = self._spares.pop() if self._spares else None
        if memory is None or len(memory) != size:
            memory = np.empty(size, np.uint8)
        # Through a memoryview, so that all views of `lent` refer to it and not to `memory`.
        lent = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(lent, self._spares.append, memory).atexit = False
        return lent

    def copy(self, source: Bytes, target: Bytes) -> None:
        """One core cannot use all of the memory's bandwidth, so a second one takes half."""
        half = len(source) // 2 if len(source) >= _LARGE else 0
        try:
            other = self._helper.submit(np.copyto, target[:half], source[:half]) if half else None
        except RuntimeError:  # the interpreter is shutting down
            other, half = None, 0
        np.copyto(target[half:], source[half:])
        if other is not None:
            other.result()

    def close(self) -> None:
        self._helper.shutdown()
        self._spares.clear()

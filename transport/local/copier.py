"""Copies large arrays on two cores, since one cannot use all of the memory's bandwidth.

That takes about a fifth off a 16 MB frame's call and its delivery. `scripts/bench copier` shows it.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import MIB

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_LARGE = 4 * MIB


class Copier:
    def __init__(self) -> None:
        self._helper: ThreadPoolExecutor | None = None

    def copy(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        half = source.nbytes >= _LARGE and len(source) // 2
        if not half or (other := self._offer(source[:half], target[:half])) is None:
            target[...] = source
            return
        np.copyto(target[half:], source[half:])
        if other.cancel():  # No core was free, and waiting for one would be slower.
            np.copyto(target[:half], source[:half])
        else:
            other.result()

    def close(self) -> None:
        if self._helper is not None:
            self._helper.shutdown(wait=False)

    def _offer(self, source: NDArray[Any], target: NDArray[Any]) -> "Future[None] | None":
        # A cancelled task stays queued, so it must not hold the caller's array. This list does.
        arrays = [target, source]
        try:
            if self._helper is None:
                from concurrent.futures import (
                    ThreadPoolExecutor,  # slow to import, and rarely needed
                )

                self._helper = ThreadPoolExecutor(1, "plotcast-copier")
            future = self._helper.submit(lambda: np.copyto(arrays[0], arrays[1]))
        except RuntimeError:  # It is closed, or the interpreter is shutting down.
            return None
        future.add_done_callback(lambda _: arrays.clear())
        return future

"""Copies large arrays on two cores, since one cannot use all of the memory's bandwidth.

That takes about a fifth off a 16 MB frame's call and its delivery. `scripts/bench copier` shows it.
"""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import MIB
from plotcast.support.importing import import_late
from plotcast.support.signals import reraise_if_from_signal

if TYPE_CHECKING:
    from queue import SimpleQueue

_LARGE = 4 * MIB

_Half = list[tuple[NDArray[Any], NDArray[Any]]]
"""A target and its source, which the thread that pops them copies. An offer that was taken back
stays queued, and is then empty, so it keeps no array of the caller's."""


class Copier:
    """Copies half of a large array on a thread of its own.

    It uses no executor, since importing that module takes as long as four copies.
    """

    def __init__(self) -> None:
        self._offers: SimpleQueue[tuple[_Half, threading.Lock] | None] | None = None
        self._right_to_start = threading.Lock()  # It is taken once, and never given back.

    def copy(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        middle = source.nbytes >= _LARGE and len(source) // 2
        if not (middle and (offers := self._offers or self._start())):
            target[...] = source
            return
        half, done = [(target[:middle], source[:middle])], threading.Lock()
        done.acquire()
        offers.put((half, done))
        np.copyto(target[middle:], source[middle:])
        # If no core was free for the other half, waiting for one would be slower than copying it.
        if not _copy_if_left(half):
            done.acquire()

    def close(self) -> None:
        self._right_to_start.acquire(blocking=False)
        offers, self._offers = self._offers, None
        if offers:
            offers.put(None)

    def _start(self) -> "SimpleQueue[tuple[_Half, threading.Lock] | None] | None":
        def serve() -> None:
            for half, done in iter(offers.get, None):
                try:
                    _copy_if_left(half)
                finally:
                    done.release()

        if self._right_to_start.acquire(blocking=False):
            self._offers = offers = import_late("queue").SimpleQueue()
            try:
                threading.Thread(target=serve, name="plotcast-copier", daemon=True).start()
            except RuntimeError:  # No thread is to be had, as while the interpreter shuts down.
                self.close()
                reraise_if_from_signal()
        return self._offers


def _copy_if_left(half: _Half) -> bool:
    try:
        arrays = half.pop()
    except IndexError:
        return False
    np.copyto(*arrays)
    return True

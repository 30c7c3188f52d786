"""Copies large arrays on two cores, since one cannot use all of the memory's bandwidth.

That takes about a fifth off a 16 MB frame's call and its delivery. `scripts/bench copier` shows it.
"""

import threading
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plotcast.limits import MIB
from plotcast.support.signals import reraise_if_from_signal

_LARGE = 4 * MIB
_NAME = "plotcast-copier"

_Half = list[tuple[NDArray[Any], NDArray[Any]]]
"""A target and its source, which the thread that pops them copies. An offer that was taken back
stays queued, and is then empty, so it keeps no array of the caller's."""


class Copier:
    """It has a thread and no executor, whose import would cost the first call five copies."""

    def __init__(self) -> None:
        self._offers: SimpleQueue[tuple[_Half, threading.Lock] | None] = SimpleQueue()
        self._unstarted = [threading.Thread(target=self._serve, name=_NAME, daemon=True)]
        self._is_serving = False

    def copy(self, source: NDArray[Any], target: NDArray[Any]) -> None:
        middle = source.nbytes >= _LARGE and len(source) // 2
        if not (middle and (self._is_serving or self._start())):
            target[...] = source
            return
        half, done = [(target[:middle], source[:middle])], threading.Lock()
        done.acquire()
        self._offers.put((half, done))
        np.copyto(target[middle:], source[middle:])
        # If no core was free for the other half, waiting for one would be slower than copying it.
        if not _copy_if_left(half):
            done.acquire()

    def close(self) -> None:
        self._unstarted.clear()
        self._is_serving = False
        self._offers.put(None)

    def _start(self) -> bool:
        # It was tried before, or no thread is to be had, as while the interpreter shuts down.
        try:
            self._unstarted.pop().start()
        except (IndexError, RuntimeError):
            reraise_if_from_signal()
            return False
        self._is_serving = True
        return True

    def _serve(self) -> None:
        for half, done in iter(self._offers.get, None):
            try:
                _copy_if_left(half)
            finally:
                done.release()


def _copy_if_left(half: _Half) -> bool:
    try:
        arrays = half.pop()
    except IndexError:
        return False
    np.copyto(*arrays)
    return True

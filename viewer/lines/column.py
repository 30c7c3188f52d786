"""An array that grows at its end."""

import numpy as np

from plotcast.viewer.drawing.scales import Floats


class Column:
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

"""Makes the plot object of each call. Nothing in the result shares memory with the arguments."""

from collections.abc import Callable
from time import time
from typing import Any

import numpy as np

from plotcast.plots import Confusion, Custom, Image, Matrix, Plot
from plotcast.plots.base import Array, require
from plotcast.plots.histogram import bin_values
from plotcast.plots.matrix import check_matrix
from plotcast.publisher.classes import count_confusion
from plotcast.publisher.images import to_image
from plotcast.publisher.outbox import Unbinned
from plotcast.publisher.values import to_labels, to_numbers
from plotcast.transport.copier import Copier
from plotcast.transport.shared_memory import SMALLEST_SHARED_FRAME, Slot, SlotPool

Taken = tuple[Plot, Slot | None]


class Snapshots:
    def __init__(
        self,
        slots: SlotPool,
        copier: Copier,
        largest_frame: int,
        can_defer_binning: Callable[[int], bool],
    ) -> None:
        self._slots = slots
        self._copier = copier
        self._largest_frame = largest_frame
        self._can_defer_binning = can_defer_binning

    def image(self, step: int, image: Any, layout: str | None) -> Taken:
        array, layout = to_image(image, layout)
        array, slot = self._copy(array)
        return Image(step=step, time=time(), array=array, layout=layout), slot

    def matrix(self, step: int, matrix: Any, rows: Any, columns: Any) -> Taken:
        array = to_numbers(matrix)
        rows, columns = to_labels(rows, "rows"), to_labels(columns, "columns")
        check_matrix(array.shape, rows, columns)
        array, slot = self._copy(array)
        return Matrix(step=step, time=time(), data=array, rows=rows, columns=columns), slot

    def histogram(self, step: int, values: Any) -> Taken:
        array = to_numbers(values)
        # numpy sorts wider types much faster than these.
        wider = np.float32 if array.dtype.kind == "f" else np.int32
        dtype = wider if array.itemsize < np.dtype(wider).itemsize else _native(array)
        flat = np.array(array, dtype, order="K").ravel(order="K")
        if self._can_defer_binning(flat.nbytes):
            return Unbinned(step=step, time=time(), values=flat), None
        return bin_values(flat, step, time()), None  # slower than dropping it, but not lost

    def confusion(self, step: int, y_true: Any, y_pred: Any, labels: Any) -> Taken:
        counts, names = count_confusion(y_true, y_pred, labels)
        counts, slot = self._copy(counts)
        return Confusion(step=step, time=time(), data=counts, labels=names), slot

    def plot(self, step: int, plot: Any) -> Taken:
        from plotcast.publisher.pickling import pickle_plot  # few jobs need cloudpickle

        pickled, slot = self._copy(np.frombuffer(pickle_plot(plot), np.uint8))
        return Custom(step=step, time=time(), pickled=pickled), slot

    def _copy(self, array: Array) -> tuple[Array, Slot | None]:
        """The only copy that a frame costs the caller; a large one goes into shared memory."""
        require(
            array.nbytes <= self._largest_frame,
            f"its {array.nbytes:,} bytes are over the limit of {self._largest_frame:,}; "
            "send a part of it, or raise Limits.frame_bytes here and in the viewer",
        )
        borrowed = array.nbytes >= SMALLEST_SHARED_FRAME and self._slots.borrow(array.nbytes)
        if not borrowed:
            return np.array(array, _native(array), order="C"), None
        memory, slot = borrowed
        copy = memory.view(_native(array)).reshape(array.shape)
        self._copier.copy(array, copy)
        return copy, slot


def _native(array: Array) -> "np.dtype[Any]":
    return array.dtype.newbyteorder("=")

"""Makes the plot object of each call. Nothing in the result shares memory with the arguments."""

from collections.abc import Callable
from time import time
from typing import Any

import msgspec
import numpy as np

from plotcast.inputs.secrets import masked_data
from plotcast.inputs.values import label_text, to_caption, to_labels, to_numbers
from plotcast.plots import (
    Audio,
    Bars,
    Confusion,
    Curve,
    Custom,
    Figure,
    Histogram,
    Image,
    Matrix,
    Plot,
    Points,
    Scatter,
    Table,
    Tensors,
    Text,
    Video,
)
from plotcast.plots.audio import check_audio
from plotcast.plots.base import Array, require
from plotcast.plots.charts import check_matrix, check_points
from plotcast.plots.histogram import bin_rows, bin_values
from plotcast.plots.video import check_video
from plotcast.publisher.convert import charts, media, tables
from plotcast.publisher.convert.media import render_figure, to_image
from plotcast.publisher.convert.overlays import to_overlays
from plotcast.store.tracks import Slot
from plotcast.transport.local.copier import Copier
from plotcast.transport.local.shared_memory import SMALLEST_SHARED_FRAME, SlotPool

Taken = tuple[Plot, Slot | None]
"""A plot object, and the piece of shared memory that holds its array, if one does."""

_MOST_ROWS = 4096


class Unbinned(Plot, frozen=True, kw_only=True):
    """Values that the sender thread will bin, since that costs the caller more than a copy does.

    A vector becomes one histogram, and a matrix one for each row.
    """

    values: Array
    rows: tuple[str, ...] | None = None

    def binned(self) -> Plot:
        if self.values.ndim == 1:
            return bin_values(self.values, self.step, self.time)
        return bin_rows(self.values, self.rows, self.step, self.time)


class Snapshots:
    """It has a method for each kind of plot. One that is given a bad value raises ValueError."""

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

    def image(
        self,
        step: int,
        image: Any,
        layout: str | None,
        captions: Any,
        cmap: Any,
        yuv: Any,
        may_share: bool = True,
    ) -> Taken:
        array, layout = to_image(image, layout)
        if captions is not None:
            captions = to_labels([captions] if isinstance(captions, str) else captions, "captions")
        array, slot = self._copy(array, may_share)
        return Image(
            step=step,
            time=time(),
            array=array,
            layout=layout,
            captions=captions,
            cmap=None if cmap is None else _colormap_name(cmap),
            yuv=bool(yuv),
        ), slot

    def annotated_image(
        self, step: int, image: Any, layout: Any, captions: Any, cmap: Any, yuv: Any, *overlays: Any
    ) -> Taken:
        """`overlays` are the masks, boxes, labels, scores and classes."""
        plain, _ = self.image(step, image, layout, captions, cmap, yuv, may_share=False)
        assert isinstance(plain, Image)
        fields = msgspec.structs.asdict(plain) | to_overlays(plain.batch.shape[:3], *overlays)
        return self._checked(Image(**fields))

    def video(self, step: int, frames: Any, fps: Any, layout: Any) -> Taken:
        (array, layout), fps = media.to_video(frames, layout), media.to_rate(fps, "fps")
        check_video(array.shape, layout, fps)
        array, slot = self._copy(array)
        return Video(step=step, time=time(), array=array, layout=layout, fps=fps), slot

    def audio(self, step: int, samples: Any, rate: Any) -> Taken:
        array, rate = media.to_samples(samples), media.to_rate(rate, "rate")
        require(rate.is_integer(), f"rate must be a whole number of samples a second, not {rate}")
        check_audio(array, int(rate))
        array, slot = self._copy(array)
        return Audio(step=step, time=time(), data=array, rate=int(rate)), slot

    def points(self, step: int, points: Any, labels: Any) -> Taken:
        check_points((array := to_numbers(points)).shape)
        self._check_size(array.nbytes)
        packed = media.to_point_labels(labels, len(array))
        array, slot = self._copy(array, may_share=packed is None)
        plot = Points(step=step, time=time(), data=array, packed_labels=packed)
        return (plot, slot) if packed is None else self._checked(plot)

    def matrix(self, step: int, matrix: Any, rows: Any, columns: Any, cmap: Any) -> Taken:
        array, cmap = to_numbers(matrix), _colormap_name(cmap)
        rows, columns = to_labels(rows, "rows"), to_labels(columns, "columns")
        check_matrix(array.shape, rows, columns)
        array, slot = self._copy(array)
        plot = Matrix(step=step, time=time(), data=array, rows=rows, columns=columns, cmap=cmap)
        return plot, slot

    def histogram(self, step: int, values: Any, counts: Any, edges: Any) -> Taken:
        if values is None:
            counts, edges = charts.to_bins(counts, edges)
            return self._checked(Histogram(step=step, time=time(), counts=counts, edges=edges))
        require(counts is None and edges is None, "pass either values, or counts= and edges=")
        array = to_numbers(values)
        # numpy sorts wider types much faster than these.
        wider = np.float32 if array.dtype.kind == "f" else np.int32
        dtype = wider if array.itemsize < np.dtype(wider).itemsize else _native(array)
        flat = np.array(array, dtype, order="K").ravel(order="K")
        return self._bin_later(Unbinned(step=step, time=time(), values=flat))

    def histograms(self, step: int, matrix: Any, rows: Any) -> Taken:
        array, rows = to_numbers(matrix), to_labels(rows, "rows")
        if array.ndim > 2 and array.size:  # such as a convolution's filters
            array = array.reshape(len(array), -1)
        check_matrix(array.shape, rows, None)
        require(len(array) <= _MOST_ROWS, f"it has over {_MOST_ROWS:,} rows; send a part of it")
        return self._bin_later(Unbinned(step=step, time=time(), values=np.array(array), rows=rows))

    def curve(self, step: int, x: Any, y: Any, labels: Any, xlabel: Any, ylabel: Any) -> Taken:
        x, y, lengths, labels = charts.to_lines(x, y, labels)
        axes = _axis_labels(xlabel, ylabel)
        return self._checked(
            Curve(step=step, time=time(), x=x, y=y, lengths=lengths, labels=labels, **axes)
        )

    def scatter(
        self, step: int, x: Any, y: Any, color: Any, labels: Any, xlabel: Any, ylabel: Any
    ) -> Taken:
        (x, y), (color, labels) = charts.to_points(x, y), charts.to_colouring(color, labels)
        axes = _axis_labels(xlabel, ylabel)
        return self._checked(
            Scatter(step=step, time=time(), x=x, y=y, color=color, labels=labels, **axes)
        )

    def bars(self, step: int, x: Any, y: Any) -> Taken:
        values, labels = charts.to_bars(x, y)
        return self._checked(Bars(step=step, time=time(), data=values, labels=labels))

    def table(self, step: int, table: Any, columns: Any) -> Taken:
        columns, rows, images = tables.to_table(table, columns)
        packed, slot = self._copy(np.frombuffer(msgspec.msgpack.encode(rows), np.uint8), not images)
        plot = Table(step=step, time=time(), columns=columns, packed=packed)
        if images:
            places, size = tables.place_images(images)
            self._check_size(size + places.nbytes + plot.nbytes)
            plot = msgspec.structs.replace(plot, places=places, pixels=np.zeros(size, np.uint8))
            with np.errstate(over="ignore"):
                for number, image in enumerate(images.values()):
                    plot.image(number)[...] = image
        return plot, slot

    def tensors(self, step: int, tensors: Any) -> Taken:
        names, statistics = tables.to_statistics(tensors)
        return self._checked(Tensors(step=step, time=time(), names=names, data=statistics))

    def text(self, step: int, text: Any, markdown: Any = False) -> Taken:
        utf8 = np.frombuffer(masked_data(label_text(text)).encode(), np.uint8)
        return self._checked(Text(step=step, time=time(), utf8=utf8, markdown=bool(markdown)))

    def figure(self, step: int, figure: Any) -> Taken:
        return self.picture(step, render_figure(figure))

    def picture(self, step: int, rgba: Array) -> Taken:
        pixels, slot = self._copy(rgba)
        return Figure(step=step, time=time(), data=pixels), slot

    def confusion(self, step: int, y_true: Any, y_pred: Any, labels: Any) -> Taken:
        counts, names = charts.count_confusion(y_true, y_pred, labels)
        counts, slot = self._copy(counts)
        return Confusion(step=step, time=time(), data=counts, labels=names), slot

    def plot(self, step: int, plot: Any) -> Taken:
        from plotcast.publisher.convert.pickling import pickle_plot  # few jobs need cloudpickle

        pickled, slot = self._copy(np.frombuffer(pickle_plot(plot), np.uint8))
        return Custom(step=step, time=time(), pickled=pickled), slot

    def _bin_later(self, unbinned: Unbinned) -> Taken:
        # With the queue full, binning at once is slower than dropping it, but it is not lost.
        return unbinned if self._can_defer_binning(unbinned.nbytes) else unbinned.binned(), None

    def _checked(self, plot: Plot) -> Taken:
        """Checks the size of a plot whose arrays are copies already."""
        self._check_size(plot.nbytes)
        return plot, None

    def _check_size(self, nbytes: int) -> None:
        if nbytes > self._largest_frame:
            raise ValueError(
                f"its {nbytes:,} bytes are over the limit of {self._largest_frame:,}; "
                "send a part of it, or raise Limits.frame_bytes here and in the viewer"
            )

    def _copy(self, array: Array, may_share: bool = True) -> tuple[Array, Slot | None]:
        """Makes the only copy that a frame costs the caller.

        A large one goes straight into shared memory. A plot with several arrays may not use that.
        """
        nbytes, dtype = array.nbytes, array.dtype
        if nbytes > self._largest_frame or not dtype.isnative:
            self._check_size(nbytes)
            dtype = _native(array)
        borrowed = (
            may_share
            and nbytes >= SMALLEST_SHARED_FRAME
            and self._slots.borrow(nbytes, array.shape, dtype)
        )
        if not borrowed:
            return np.array(array, dtype, order="C"), None
        self._copier.copy(array, borrowed[0])
        if borrowed[1].generation == 1:  # Only now, since making it would hinder the copy.
            self._slots.order_spare(borrowed[1])
        return borrowed


def _colormap_name(cmap: Any) -> str | None:
    return to_caption(getattr(cmap, "name", cmap), "cmap") or None


def _axis_labels(xlabel: Any, ylabel: Any) -> dict[str, Any]:
    return {"xlabel": to_caption(xlabel, "xlabel"), "ylabel": to_caption(ylabel, "ylabel")}


def _native(array: Array) -> "np.dtype[Any]":
    return array.dtype.newbyteorder("=")

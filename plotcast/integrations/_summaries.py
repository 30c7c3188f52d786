"""Takes the snapshots for SummaryWriter, from TensorBoard's arguments and wall times."""

import contextlib
import math
import sys
import time
from collections.abc import Callable
from importlib import import_module
from operator import index
from typing import Any

import msgspec
import numpy as np

from plotcast.inputs.values import to_array, to_float, to_numbers
from plotcast.integrations._adapting import AmendedPublisher, adapter_api
from plotcast.plots import Audio, Curve, Figure, Histogram, Image, Points, Scalar, Text, Video
from plotcast.plots.base import Array, require
from plotcast.plots.histogram import bins_of_buckets
from plotcast.publisher.convert.media import render_figure
from plotcast.publisher.convert.snapshots import Snapshots, Taken
from plotcast.publisher.publisher import Publisher
from plotcast.support.signals import reraise_if_from_signal

_Take = Callable[..., Taken]
_MOST_THRESHOLDS = 127  # as in TensorBoard


class SummaryPublisher(AmendedPublisher):
    """A SummaryWriter's Publisher. Stored checkpoints name this class, so it must stay here."""


def whole_step(step: Any) -> Any:
    """As in TensorBoard, an omitted step is 0, and a fraction is cut off."""
    if step is None or type(step) is int:
        return step or 0
    try:
        return index(step)
    except Exception:  # noqa: BLE001
        reraise_if_from_signal()
        with contextlib.suppress(Exception):  # else the Publisher will say what is wrong
            return int(to_float(step))
    return step


def log_dated_scalar(publisher: Publisher, tag: Any, value: Any, step: Any, walltime: Any) -> None:
    adapter_api(publisher).log(Scalar.kind, tag, step, value, lambda: _to_time(walltime))


def log(publisher: Publisher, take: _Take, tag: Any, step: Any, walltime: Any, *what: Any) -> None:
    """Logs the plot that `take`, a key of `_KINDS`, makes. If that raises, it is rejected."""

    def dated(snapshots: Snapshots, step: int) -> Taken:
        plot, slot = take(snapshots, step, *what)
        if walltime is not None:
            plot = msgspec.structs.replace(plot, time=_to_time(walltime))
        return plot, slot

    adapter_api(publisher).log(_KINDS[take], tag, whole_step(step), dated)


def log_buffer(publisher: Publisher, summary: Any, step: Any, walltime: Any) -> None:
    """Logs a Summary protocol buffer. A job that has made one has the modules that read it."""
    api = adapter_api(publisher)
    for value in summary.value:
        try:
            if value.WhichOneof("value") == "simple_value":
                log_dated_scalar(
                    publisher, value.tag, value.simple_value, step, walltime or time.time()
                )
                continue
            reader = import_module("plotcast.importers.event_files.summaries")
            if (plugin := value.metadata.plugin_data.plugin_name) == "hparams":
                publisher.set_config(reader.to_hparams(value))
                continue
            found = reader.convert(value, plugin, step, _to_time(walltime or time.time()))
            for part in found if isinstance(found, list) else [found]:
                if isinstance(part, float):
                    log_dated_scalar(publisher, value.tag, part, step, walltime or time.time())
                else:
                    api.log(part.kind, value.tag, step, lambda *_, plot=part: (plot, None))
        except Exception as error:  # noqa: BLE001 (nothing that is logged may end training)
            api.reject(Scalar.kind, value.tag, error)


def image(snapshots: Snapshots, step: int, pixels: Any, dataformats: str) -> Taken:
    return snapshots.image(step, *_in_layout(pixels, dataformats), None, None, False)


def image_with_boxes(
    snapshots: Snapshots, step: int, pixels: Any, dataformats: str, boxes: Any, labels: Any
) -> Taken:
    labels = [labels] if isinstance(labels, str) else labels
    overlays = (None, boxes, labels, None, None)
    return snapshots.annotated_image(
        step, *_in_layout(pixels, dataformats), None, None, False, *overlays
    )


def embedding(snapshots: Snapshots, step: int, vectors: Any, metadata: Any) -> Taken:
    """Several columns of metadata become one label."""
    if metadata is not None and len(getattr(metadata, "shape", "1")) > 1:
        metadata = to_array(metadata).tolist()
    if isinstance(metadata, list | tuple):
        metadata = [", ".join(map(str, e)) if isinstance(e, list | tuple) else e for e in metadata]
    return snapshots.points(step, vectors, metadata)


def mesh(snapshots: Snapshots, step: int, vertices: Any) -> Taken:
    """The meshes of a batch share one cloud, and are told apart by their labels."""
    array = to_numbers(vertices)
    require(
        array.ndim in (2, 3) and array.shape[-1] == 3,
        f"vertices must have the shape (B, N, 3), not {array.shape}",
    )
    has_several = array.ndim == 3 and len(array) > 1
    labels = np.arange(len(array)).repeat(array.shape[1]) if has_several else None
    return snapshots.points(step, array.reshape(-1, 3), labels)


def _in_layout(pixels: Any, dataformats: str) -> tuple[Array, str]:
    array, axes = to_numbers(pixels), dataformats.upper()
    layout = "".join(axis for axis in "NCHW" if axis in axes)
    require(
        len(axes) == len(layout) == array.ndim,
        f"dataformats={dataformats!r} does not fit the shape {array.shape}",
    )
    if axes in ("HWC", "NHWC"):
        layout = axes
    return array.transpose([axes.index(axis) for axis in layout]), layout


def figure(snapshots: Snapshots, step: int, figures: Any, close: bool) -> Taken:
    listed = figures if isinstance(figures, list | tuple) else [figures]
    try:
        if len(listed) == 1:
            return snapshots.figure(step, listed[0])
        return snapshots.picture(step, _side_by_side([render_figure(f).copy() for f in listed]))
    finally:
        if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
            for drawn in listed:
                pyplot.close(drawn)


def histogram(snapshots: Snapshots, step: int, values: Any, bins: Any, most: int | None) -> Taken:
    is_default = isinstance(bins, str) and bins == "tensorflow"
    if is_default and most is None:
        return snapshots.histogram(step, values, None, None)
    array = to_numbers(values).astype(np.float64).ravel()
    finite = array[np.isfinite(array)]
    counts, edges = np.histogram(finite, most if is_default and most else bins)
    if most is not None and len(counts) > most:
        starts = np.arange(0, len(counts), math.ceil(len(counts) / most))
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    plot, _ = snapshots.histogram(step, None, counts, edges)
    return msgspec.structs.replace(plot, nonfinite=len(array) - len(finite)), None


def raw_histogram(
    snapshots: Snapshots, step: int, low: Any, high: Any, limits: Any, counts: Any
) -> Taken:
    bins = bins_of_buckets(to_float(low), to_float(high), to_numbers(limits), to_numbers(counts))
    return snapshots.histogram(step, None, *bins)


def pr_curve(
    snapshots: Snapshots, step: int, labels: Any, scores: Any, thresholds: int, weights: Any
) -> Taken:
    truth, score = to_numbers(labels).ravel().astype(np.float64), to_numbers(scores).ravel()
    require(truth.shape == score.shape, "labels and predictions must be as many")
    require(((score >= 0) & (score <= 1)).all(), "predictions must lie from 0 to 1")
    thresholds = min(thresholds, _MOST_THRESHOLDS)
    weight = 1.0 if weights is None else to_numbers(weights).ravel()
    passed = np.floor(score * (thresholds - 1)).astype(np.int64)
    right, wrong = (
        np.bincount(passed, share * weight, thresholds)[::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    with np.errstate(invalid="ignore"):
        precision, recall = right / (right + wrong), right / (right[0] or 1)
    return raw_pr_curve(snapshots, step, right, wrong, precision, recall)


def raw_pr_curve(
    snapshots: Snapshots, step: int, right: Any, wrong: Any, precision: Any, recall: Any
) -> Taken:
    """A threshold that nothing passes has no precision, and is left out."""
    passed = to_numbers(right) + to_numbers(wrong) > 0
    x, y = to_numbers(recall)[passed], to_numbers(precision)[passed]
    return snapshots.curve(step, x, y, None, "recall", "precision")


_KINDS: dict[_Take, str] = {
    image: Image.kind,
    image_with_boxes: Image.kind,
    Snapshots.video: Video.kind,
    Snapshots.audio: Audio.kind,
    embedding: Points.kind,
    mesh: Points.kind,
    figure: Figure.kind,
    histogram: Histogram.kind,
    raw_histogram: Histogram.kind,
    Snapshots.text: Text.kind,
    pr_curve: Curve.kind,
    raw_pr_curve: Curve.kind,
}


def _to_time(walltime: Any) -> float:
    seconds = to_float(walltime)
    require(0 <= seconds < math.inf, f"walltime must be Unix seconds, not {seconds}")
    return max(seconds, sys.float_info.min)  # the journal takes a time of 0 to mean no step


def _side_by_side(pictures: list[Array]) -> Array:
    require(pictures, "the list of figures is empty")
    columns = math.ceil(math.sqrt(len(pictures)))
    height, width = (max(picture.shape[axis] for picture in pictures) for axis in (0, 1))
    sheet = np.full((height * math.ceil(len(pictures) / columns), width * columns, 4), 255, "u1")
    for number, picture in enumerate(pictures):
        top, left = height * (number // columns), width * (number % columns)
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet

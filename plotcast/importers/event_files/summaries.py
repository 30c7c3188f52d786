"""Turns the values in TensorBoard's events into numbers and plots.

PyTorch writes them as fields of their own. TensorFlow 2 writes tensors, and names their plugin.
"""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
from tensorboard.util.tensor_util import make_ndarray

from plotcast.plots import Curve, Histogram, Image, Plot, Text
from plotcast.plots.base import Array, require
from plotcast.plots.buckets import bins_of_buckets, tidy_bins

_MOST_ELEMENTS = 1 << 24


class UnsupportedError(Exception):
    """Names the kind."""


def convert(value: Any, plugin: str, step: int, time: float) -> float | Plot:
    """Raises UnsupportedError, and for a malformed value whatever its decoder raises."""
    field = value.WhichOneof("value")
    if field == "simple_value":
        return float(value.simple_value)
    if field == "image":
        return _image([value.image.encoded_image_string], step, time)
    if field == "histo":
        buckets = value.histo
        limits, counts = np.array(buckets.bucket_limit), np.array(buckets.bucket)
        counts, edges = bins_of_buckets(buckets.min, buckets.max, limits, counts)
        return Histogram(step=step, time=time, counts=counts, edges=edges)
    if field != "tensor" or (plugin := plugin or "scalars") not in _PLUGINS:
        raise UnsupportedError(plugin or field or "empty")
    # A tensor may give one value for a shape of any size.
    elements = np.prod([float(axis.size) for axis in value.tensor.tensor_shape.dim])
    require(0 <= elements <= _MOST_ELEMENTS, "it is too large")
    return _PLUGINS[plugin](make_ndarray(value.tensor), step, time)


def _scalar(tensor: Array, step: int, time: float) -> float:
    return float(tensor.item())


def _image(encoded: list[bytes], step: int, time: float) -> Plot:
    pictures = []
    for data in encoded:
        with warnings.catch_warnings():
            warnings.simplefilter("error", PIL.Image.DecompressionBombWarning)
            with PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF")) as picture:
                if getattr(picture, "is_animated", False):
                    raise UnsupportedError("video")
                is_plain = picture.mode in ("L", "RGB", "RGBA")
                pictures.append(np.array(picture if is_plain else picture.convert("RGBA")))
    layout = ("N" if len(pictures) > 1 else "") + ("HWC" if pictures[0].ndim == 3 else "HW")
    array = np.stack(pictures) if len(pictures) > 1 else pictures[0]
    return Image(step=step, time=time, array=array, layout=layout)


def _images(tensor: Array, step: int, time: float) -> Plot:
    return _image(tensor.tolist()[2:], step, time)  # after the width and the height


def _histogram(tensor: Array, step: int, time: float) -> Plot:
    left, right, counts = tensor.astype(np.float64).T
    counts, edges = tidy_bins(counts, np.append(left, right[-1]))
    return Histogram(step=step, time=time, counts=counts, edges=edges)


def _text(tensor: Array, step: int, time: float) -> Plot:
    rows = tensor.reshape(len(tensor) if tensor.ndim else 1, -1).tolist()
    utf8 = b"\n".join(b"\t".join(row) for row in rows)
    return Text(step=step, time=time, utf8=np.frombuffer(utf8, np.uint8))


def _pr_curve(tensor: Array, step: int, time: float) -> Plot:
    right, wrong, _, _, precision, recall = tensor.astype(np.float64)
    x, y = recall[right + wrong > 0], precision[right + wrong > 0]
    axes: dict[str, Any] = {"xlabel": "recall", "ylabel": "precision"}
    return Curve(step=step, time=time, x=x, y=y, lengths=(len(x),), labels=("",), **axes)


_PLUGINS: dict[str, Callable[[Array, int, float], float | Plot]] = {
    "scalars": _scalar,
    "images": _images,
    "histograms": _histogram,
    "text": _text,
    "pr_curves": _pr_curve,
}

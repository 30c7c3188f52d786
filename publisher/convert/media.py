"""Works out the axes of images, videos and sound, renders figures, and packs points' labels."""

import functools
import io
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from plotcast.inputs.values import PLAIN_TYPES, label_text, to_array, to_float, to_numbers
from plotcast.plots.base import Array, require
from plotcast.plots.image import CHANNEL_COUNTS, check_layout

_FIGURE_PIXELS = 1280  # on its longest side, at least, so that it is sharp in an enlarged panel


def to_image(image: Any, layout: str | None) -> tuple[Array, str]:
    """Returns the pixels, and the letters of their axes, such as "NCHW"."""
    if type(image) is np.ndarray and layout is None and image.dtype in PLAIN_TYPES:
        return image, _layout(image.shape, None, False)
    array = to_numbers(image)
    # Three grey images in a list are a batch, not the planes of one colour image.
    is_batch = array.ndim > 2 and _is_list(image) and not _is_list(image[0])
    return array, _layout(array.shape, None if layout is None else str(layout), is_batch)


@functools.lru_cache(maxsize=256)
def _layout(shape: tuple[int, ...], given: str | None, is_batch: bool) -> str:
    if given is None:
        layout = "N" + _inferred_layout(shape[1:]) if is_batch else _inferred_layout(shape)
    else:
        layout = given.upper()
        if f"N{layout}" in ("NHW", "NHWC", "NCHW") and len(shape) == len(layout) + 1:
            layout = f"N{layout}"
    check_layout(shape, layout)
    return layout


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _inferred_layout(shape: tuple[int, ...]) -> str:
    if len(shape) == 2:
        return "HW"
    if len(shape) not in (3, 4):
        raise ValueError(f"an image or batch has 2 to 4 dimensions, not the shape {shape}")
    batch = "N" * (len(shape) - 3)
    if shape[-1] in CHANNEL_COUNTS:
        return f"{batch}HWC"
    if shape[-3] in CHANNEL_COUNTS or batch:
        return f"{batch}CHW"
    return "NHW"


class _PixelCatcher(io.BytesIO):
    """matplotlib writes raw pixels as one buffer that still has its shape."""

    pixels: Array | None = None

    def write(self, buffer: Any) -> int:
        self.pixels = np.asarray(buffer)
        return self.pixels.nbytes


def render_figure(figure: Any) -> Array:
    """Returns RGBA pixels, which may share memory with the figure. An Axes stands for its figure.

    It uses only the figure's own methods, so plotcast need not import matplotlib.
    """
    figure = figure if hasattr(figure, "get_size_inches") else getattr(figure, "figure", figure)
    require(
        hasattr(figure, "get_size_inches"),
        f"figure() takes a matplotlib Figure or Axes, not {type(figure).__name__}",
    )
    catcher = _PixelCatcher()
    dpi = max(figure.dpi, _FIGURE_PIXELS / max(figure.get_size_inches()))
    figure.savefig(catcher, format="rgba", dpi=dpi, backend="agg")
    assert catcher.pixels is not None
    return catcher.pixels


def to_video(frames: Any, layout: Any) -> tuple[Array, str]:
    array = to_numbers(frames)
    if layout is not None:
        given = str(layout).upper()
        # An image's layout names the axes of one frame.
        before = "" if "T" in given else "NT"[max(0, 2 + len(given) - array.ndim) :]
        return array, (before or "N" * (array.ndim == len(given) + 1)) + given
    shape = array.shape
    require(3 <= len(shape) <= 5, f"a video or batch has 3 to 5 dimensions, not the shape {shape}")
    if len(shape) == 3:
        require(
            shape[-1] not in CHANNEL_COUNTS,
            f"the shape {shape} is one image; pass several, or layout='THW' for narrow frames",
        )
        return array, "THW"
    return array, "NT"[5 - len(shape) :] + ("HWC" if shape[-1] in CHANNEL_COUNTS else "CHW")


def to_samples(samples: Any) -> Array:
    """Returns the samples as a vector, or with a column for each channel."""
    array = to_numbers(samples)
    require(array.ndim, "audio is a row of samples, not one number")
    array = np.atleast_1d(array.squeeze())
    return array.T if array.ndim == 2 and len(array) == 2 < array.shape[1] else array


def to_rate(rate: Any, role: str) -> float:
    try:
        return to_float(rate)
    except (TypeError, ValueError):
        raise ValueError(f"{role} must be a number, not {rate!r:.40}") from None


def to_point_labels(labels: Any, count: int) -> Array | None:
    """Returns the labels as integers or as MessagePack.

    Whole numbers stay numbers, since a class's number chooses its colour.
    """
    if labels is None:
        return None
    is_listed = isinstance(labels, Iterable) and not isinstance(labels, str | bytes | dict)
    require(is_listed, "labels= must be a list, with a label for each point")
    items = to_array(labels).ravel() if hasattr(labels, "shape") else list(labels)
    require(len(items) == count, f"labels= has {len(items):,} labels for {count:,} points")
    if isinstance(items, np.ndarray):
        if items.dtype.kind in "iu" and np.can_cast(items.dtype, np.int64):
            return items.astype(np.int64)
        items = items.tolist()
    try:
        packed = msgspec.msgpack.encode(items) if set(map(type, items)) <= {str, int} else b""
    except (UnicodeError, OverflowError):
        packed = b""
    return np.frombuffer(packed or msgspec.msgpack.encode([*map(_label, items)]), np.uint8)


def _label(value: Any) -> str | int:
    value = value.item() if getattr(value, "shape", None) == () else value
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if is_whole and abs(value) < 2**63 else label_text(value)

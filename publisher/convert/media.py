"""Works out the axes of videos and of sound, and packs the labels of points."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from plotcast.inputs.values import label_text, to_array, to_float, to_numbers
from plotcast.plots.base import Array, require
from plotcast.plots.image import CHANNEL_COUNTS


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
    """One row, or a column for each channel."""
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
    """Whole numbers stay numbers, since those choose their own colours."""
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

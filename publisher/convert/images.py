"""Works out which axes of an image are which."""

import functools
from typing import Any

import numpy as np

from plotcast.inputs.values import PLAIN_TYPES, to_numbers
from plotcast.plots.base import Array
from plotcast.plots.image import CHANNEL_COUNTS, check_layout


def to_image(image: Any, layout: str | None) -> tuple[Array, str]:
    if type(image) is np.ndarray and layout is None and image.dtype in PLAIN_TYPES:
        return image, _layout(image.shape, None, False)
    array = to_numbers(image)
    # Three grey images in a list are a batch, not the planes of one colour image.
    is_batch = array.ndim > 2 and _is_list(image) and not _is_list(image[0])
    return array, _layout(array.shape, None if layout is None else str(layout), is_batch)


@functools.lru_cache(maxsize=256)
def _layout(shape: tuple[int, ...], given: str | None, is_batch: bool) -> str:
    if given is None:
        layout = "N" + _infer(shape[1:]) if is_batch else _infer(shape)
    else:
        layout = given.upper()
        if f"N{layout}" in ("NHW", "NHWC", "NCHW") and len(shape) == len(layout) + 1:
            layout = f"N{layout}"
    check_layout(shape, layout)
    return layout


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _infer(shape: tuple[int, ...]) -> str:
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

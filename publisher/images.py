"""Works out which axes of an image are which."""

from typing import Any

from plotcast.plots.base import Array
from plotcast.plots.image import CHANNEL_COUNTS, check_layout
from plotcast.publisher.values import to_numbers


def to_image(image: Any, layout: str | None) -> tuple[Array, str]:
    array = to_numbers(image)
    if layout is None:
        # Three grey images in a list are a batch, not the planes of one colour image.
        if array.ndim > 2 and _is_list(image) and not _is_list(image[0]):
            layout = "N" + _infer(array.shape[1:])
        else:
            layout = _infer(array.shape)
    else:
        layout = str(layout).upper()
        if f"N{layout}" in ("NHW", "NHWC", "NCHW") and array.ndim == len(layout) + 1:
            layout = f"N{layout}"
    check_layout(array.shape, layout)
    return array, layout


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

"""Turns the values of images into pixels, by the rules in docs/plots.md."""

from collections.abc import Collection

import numpy as np
from matplotlib.colors import Colormap

from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import NOT_FINITE

USUAL_RANGES = (Span(0, 1), Span(-1, 1), Span(0, 255))
_SLACK = 0.01
_LEAST_FILL = 0.1
_YUV_TO_RGB = np.array([[1, 1, 1], [0, -0.39465, 2.03211], [1.13983, -0.5806, 0]])  # BT.601
_HIGHEST_U = 0.44  # around zero


def display_range(values: Array) -> Span:
    """Returns the range of values that is shown from black to white."""
    if values.dtype == np.uint8:
        return Span(0, 255)
    low, high = finite_range(values) or (0, 0)
    for usual in USUAL_RANGES:
        slack = usual.high * _SLACK
        fills = max(-low, high) >= usual.high * _LEAST_FILL or (low == high and usual.high == 1)
        if usual.low - slack <= low and high <= usual.high + slack and fills:
            return usual
    return Span.around(low, high)


def range_text(shown: Span, among: Collection[Span]) -> str:
    """Says which values are black and white, unless all pictures have the same usual range."""
    if shown in USUAL_RANGES and len(among) == 1:
        return ""
    return f"{numbers.number(shown.low, 3)} to {numbers.number(shown.high, 3)}"


def yuv_to_rgb(batch: Array, whole: Array | None = None) -> Array:
    """Returns RGB from 0 to 1.

    For a cropped or reduced batch, pass the `whole`, by which the scale of its values is judged.
    """
    yuv, whole = batch.astype(np.float64), batch if whole is None else whole
    in_bytes = whole.dtype.kind != "f" or (finite_range(whole) or (0, 0))[1] > 2
    if in_bytes:
        yuv /= 255
    lowest, _ = finite_range(whole[..., 1:]) or (0, 0)
    if lowest >= 0 and (in_bytes or (finite_range(whole[..., 1]) or (0, 0))[1] > _HIGHEST_U):
        yuv[..., 1:] -= 128 / 255 if in_bytes else 0.5
    with np.errstate(all="ignore"):
        return np.asarray((yuv @ _YUV_TO_RGB).clip(0, 1))


def to_pixels(
    batch: Array, shown: Span, colours: Colormap | None = None, whole: Array | None = None
) -> Pixels:
    """Returns (N, H, W, C) values as RGBA. The colour map applies only to grey images.

    For a cropped or reduced batch, pass the `whole`, by which the scale of the alpha channel is
    judged.
    """
    levels = _levels(batch[..., :3], shown)
    if colours is not None and batch.shape[-1] == 1:
        palette: Pixels = colours(np.linspace(0, 1, 256), bytes=True)
        return palette[levels[..., 0]]
    pixels = np.full((*batch.shape[:3], 4), 255, np.uint8)
    pixels[..., :3] = levels
    if batch.shape[-1] == 4:
        alpha = (batch if whole is None else whole)[..., 3]
        in_bytes = alpha.dtype == np.uint8 or (finite_range(alpha) or (0, 0))[1] > 1 + _SLACK
        pixels[..., 3] = _levels(batch[..., 3], Span(0, 255 if in_bytes else 1))
    return pixels


def _levels(values: Array, shown: Span) -> Pixels:
    if values.dtype == np.uint8:
        return values
    return np.asarray(np.rint(np.nan_to_num(shown.share(values).clip(0, 1)) * 255), np.uint8)


def plain_pixels(image: Array) -> Pixels:
    """Returns one (H, W, C) image as RGBA, with values that are not finite in magenta."""
    pixels = to_pixels(image[np.newaxis], display_range(image[..., :3]))[0]
    if image.dtype.kind == "f":
        pixels[~np.isfinite(image).all(axis=-1)] = to_bytes(NOT_FINITE)
    return np.asarray(pixels)


def nearest(values: Array, height: int, width: int) -> Array:
    """Reduces values to at most that size by picking rows and columns, as ids have no mean."""
    for axis, most in enumerate((height, width)):
        if (length := values.shape[axis]) > most:
            values = values.take((2 * np.arange(most) + 1) * length // (2 * most), axis)
    return values

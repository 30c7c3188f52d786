"""Images: each worker's newest batch, as a grid."""

import numpy as np

from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers, theme
from plotcast.viewer.drawing.axes import Span
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.heatmap import visible_cells
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.panels.layers import Layer, Remarks, side_by_side

_USUAL_RANGES = (Span(0, 1), Span(-1, 1), Span(0, 255))
_SLACK = 0.01
_LEAST_FILL = 0.1
_MOST_IMAGES = 64


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    count, height, width, _ = layers[0].latest.batch.shape
    aspect = width / height if count == 1 else box.width / box.height
    for layer, cell in side_by_side(painter, box, layers, aspect, remarks):
        batch = layer.latest.batch
        if len(batch) > _MOST_IMAGES:
            remarks.notes.append(f"{_MOST_IMAGES} of {len(batch):,} images")
            batch = batch[:_MOST_IMAGES]
        shown = display_range(batch[..., :3])
        if shown not in _USUAL_RANGES and len(layers) == 1:
            remarks.notes.append(
                f"{numbers.number(shown.low, 3)} to {numbers.number(shown.high, 3)}"
            )
        bad = ~np.isfinite(batch).all(axis=-1) if batch.dtype.kind == "f" else None
        if bad is not None and bad.any():
            remarks.alerts.append("magenta: not finite")
        else:
            bad = None
        _draw_grid(painter, cell, to_pixels(batch, shown), bad)


def display_range(values: Array) -> Span:
    """The values that become black and white. docs/api.md states this rule."""
    if values.dtype == np.uint8:
        return Span(0, 255)
    low, high = finite_range(values) or (0, 0)
    for usual in _USUAL_RANGES:
        slack = usual.high * _SLACK
        fills = max(-low, high) >= usual.high * _LEAST_FILL or (low == high and usual.high == 1)
        if usual.low - slack <= low and high <= usual.high + slack and fills:
            return usual
    return Span.around(low, high)


def to_pixels(batch: Array, shown: Span) -> Pixels:
    """(N, H, W, C) values as RGBA."""
    pixels = np.full((*batch.shape[:3], 4), 255, np.uint8)
    pixels[..., :3] = _levels(batch[..., :3], shown)
    if batch.shape[-1] == 4:
        alpha = batch[..., 3]
        in_bytes = alpha.dtype == np.uint8 or (finite_range(alpha) or (0, 0))[1] > 1 + _SLACK
        pixels[..., 3] = _levels(alpha, Span(0, 255 if in_bytes else 1))
    return pixels


def _levels(values: Array, shown: Span) -> Array:
    if values.dtype == np.uint8:
        return values
    return np.asarray(np.rint(np.nan_to_num(shown.share(values).clip(0, 1)) * 255))


def _draw_grid(painter: Painter, box: Box, images: Pixels, bad: Array | None) -> None:
    aspect = images.shape[2] / images.shape[1]
    columns, rows = box.best_grid(len(images), aspect)
    cells = box.fitted(aspect * columns / rows).cells(columns, rows, 2)
    for index, (pixels, cell) in enumerate(zip(images, cells, strict=False)):
        painter.picture(cell, pixels)
        if bad is not None:  # drawn apart, since averaging would wash a lone pixel out
            marks = visible_cells(np.where(bad[index], np.nan, 0), cell)
            painter.picture(cell, np.isnan(marks)[..., np.newaxis] * to_bytes(theme.NOT_FINITE))

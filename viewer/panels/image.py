"""Images: each worker's newest batch, as a grid."""

import functools

import numpy as np

from plotcast.plots import Image
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading, draw_colour_bar
from plotcast.viewer.drawing.heatmap import cell_at, cell_axes, crop, visible_cells
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.pictures import USUAL_RANGES, display_range, to_pixels, yuv_to_rgb
from plotcast.viewer.drawing.shrinking import shrunk
from plotcast.viewer.drawing.theme import NOT_FINITE, TICK_SIZE
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import Entry, Reading, Scene

_MOST_IMAGES = 64
_CAPTION_HEIGHT = 14
_NARROWEST_CAPTIONED = 24
_GAP = 2
_OVERSAMPLING = 2  # so that blocks of unequal size do not show


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    count, height, width, _ = scene.layers[0].latest.batch.shape
    aspect = width / height if count == 1 else box.width / box.height
    for group, cell in side_by_side(painter, box, scene, aspect):
        _draw_batch(painter, cell, scene, group.layers[0].latest)


def _draw_batch(painter: Painter, box: Box, scene: Scene, image: Image) -> None:
    batch, is_alone = image.batch[:_MOST_IMAGES], len(scene.layers) == 1
    if len(image.batch) > _MOST_IMAGES:
        scene.notes.append(f"{_MOST_IMAGES} of {len(image.batch):,} images")
    shown = USUAL_RANGES[0] if image.yuv else display_range(batch[..., :3])
    colours = scene.colours(image.cmap) if batch.shape[-1] == 1 else None
    if is_alone and colours is not None:
        box = draw_colour_bar(painter, box, Shading(shown, colours))
    elif is_alone and shown not in USUAL_RANGES:
        scene.notes.append(f"{numbers.number(shown.low, 3)} to {numbers.number(shown.high, 3)}")
    rows, columns = map(crop, batch.shape[1:3], (scene.style.ylim, scene.style.xlim))
    values = batch[:, rows, columns]
    aspect = values.shape[2] / values.shape[1]
    cells, is_captioned = _cells(box, len(values), aspect, bool(image.captions))
    width, height = painter.size_of(cells[0])
    values, bad = shrunk(values, _OVERSAMPLING * height, _OVERSAMPLING * width)
    pictures = to_pixels(yuv_to_rgb(values, batch) if image.yuv else values, shown, colours, batch)
    if bad is not None:
        scene.alerts.append("magenta: not finite")
    for number, (pixels, cell) in enumerate(zip(pictures, cells, strict=False)):
        painter.picture(cell, pixels)
        if bad is not None and bad[number].any():  # apart, since averaging would wash one out
            marks = visible_cells(np.where(bad[number], np.nan, 0), cell)
            painter.picture(cell, np.isnan(marks)[..., np.newaxis] * to_bytes(NOT_FINITE))
        if is_captioned and image.captions:
            captions = image.captions[:_MOST_IMAGES]
            caption = painter.shorten(captions[number], cell.width + 1, TICK_SIZE, among=captions)
            x, y = cell.middle[0], cell.bottom + _CAPTION_HEIGHT / 2
            painter.text(x, y, caption, painter.theme.muted, TICK_SIZE, align="centre")
        axes = cell_axes(cell, rows, columns)
        scene.offer(axes, functools.partial(_read, axes, image, number))


def _cells(box: Box, count: int, aspect: float, captioned: bool) -> tuple[list[Box], bool]:
    """The largest equal cells. Captions are left to the pointer where they could not be read."""
    below = _CAPTION_HEIGHT if captioned else 0

    def cell_width(columns: int) -> float:
        rows = -(-count // columns)
        tallest = (box.height + _GAP) / rows - _GAP - below
        return min((box.width + _GAP) / columns - _GAP, tallest * aspect)

    columns = max(range(1, count + 1), key=cell_width)
    side, rows = max(1, cell_width(columns)), -(-count // columns)
    if captioned and side < _NARROWEST_CAPTIONED:
        return _cells(box, count, aspect, False)
    across, down = side + _GAP, max(1, side / aspect) + below + _GAP
    left = box.left + (box.width + _GAP - columns * across) / 2
    top = box.top + (box.height + _GAP - rows * down) / 2
    cells = [
        Box(
            left + number % columns * across,
            top + number // columns * down,
            side,
            down - below - _GAP,
        )
        for number in range(count)
    ]
    return cells, captioned


def _read(axes: Axes, image: Image, number: int, x: float, y: float) -> Reading:
    row, column = cell_at(axes, x, y)
    values = ", ".join(numbers.number(float(each)) for each in image.batch[number, row, column])
    title = image.captions[number] if image.captions else f"image {number}"
    return Reading(title, [Entry(None, f"row {row}, column {column}:  {values}")])

"""Images, as a grid of each worker's newest batch, and figures that the job has rendered."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import PIL.Image

from plotcast.plots import Image
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading, draw_colour_bar, shows_classes
from plotcast.viewer.drawing.heatmap import cell_at, cell_axes, crop, visible_cells
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.pictures import (
    USUAL_RANGES,
    display_range,
    nearest,
    to_pixels,
    yuv_to_rgb,
)
from plotcast.viewer.drawing.shrinking import shrunk
from plotcast.viewer.drawing.theme import LIGHT, NOT_FINITE
from plotcast.viewer.panels import overlays
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.picture_grid import draw_captions, picture_cells
from plotcast.viewer.panels.scene import LabelledText, Overlays, Reading, Scene

_MOST_IMAGES = 64
_OVERSAMPLING = 2  # so that blocks of unequal size do not show


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    images: list[Image] = [layer.latest for layer in scene.layers]
    if any(image.has_overlays for image in images):
        box = overlays.draw_key(painter, box, scene, images)
    count, height, width, _ = images[0].batch.shape
    copies = len(overlays.layers_apart(images[0], scene.overlays))
    aspect = copies * width / height if count == 1 else box.width / box.height
    for group, cell in side_by_side(painter, box, scene, aspect):
        _draw_batch(painter, cell, scene, group.layers[0].latest)


def _draw_batch(painter: Painter, box: Box, scene: Scene, image: Image) -> None:
    batch, is_alone = image.batch[:_MOST_IMAGES], len(scene.layers) == 1
    if len(image.batch) > _MOST_IMAGES:
        scene.notes.append(f"{_MOST_IMAGES} of {len(image.batch):,} images")
    shown = USUAL_RANGES[0] if image.yuv else display_range(batch[..., :3])
    colours = scene.colours(image.cmap) if batch.shape[-1] == 1 else None
    shading = None if colours is None else Shading(shown, colours, shows_classes(colours, batch))
    if is_alone and shading:
        box = draw_colour_bar(painter, box, shading)
    elif is_alone and shown not in USUAL_RANGES:
        scene.notes.append(f"{numbers.number(shown.low, 3)} to {numbers.number(shown.high, 3)}")
    rows, columns = map(crop, batch.shape[1:3], (scene.style.ylim, scene.style.xlim))
    values, apart = batch[:, rows, columns], overlays.layers_apart(image, scene.overlays)
    places = list(itertools.product(range(len(batch)), apart))
    captions = tuple(
        " · ".join(filter(None, [image.captions[number] if image.captions else None, layer]))
        for number, layer in places
    )
    aspect = values.shape[2] / values.shape[1]
    cells, is_captioned = picture_cells(box, len(places), aspect, any(captions))
    width, height = painter.size_of(cells[0])
    if shading and shading.is_of_classes:
        ids = np.stack([nearest(picture, height, width) for picture in values[..., 0]])
        ids, bad = shrunk(ids[..., np.newaxis], height, width)
        pictures = shading.pixels(ids[..., 0])
    else:
        values, bad = shrunk(values, _OVERSAMPLING * height, _OVERSAMPLING * width)
        values = yuv_to_rgb(values, batch) if image.yuv else values
        pictures = to_pixels(values, shown, colours, batch)
    if bad is not None:
        scene.alerts.append("magenta: not finite")
    for (number, layer), cell in zip(places, cells, strict=True):
        for pixels in _with_marks(pictures[number], None if bad is None else bad[number], cell):
            painter.picture(cell, pixels)
        axes = cell_axes(cell, rows, columns)
        if image.has_overlays:
            overlays.draw(painter, axes, overlays.ImageCopy(image, number, layer), scene.overlays)
        scene.offer(axes, functools.partial(_read, axes, image, number, scene.overlays))
    if is_captioned:
        draw_captions(painter, cells, captions)


def _with_marks(pixels: Pixels, bad: Array | None, cell: Box) -> Iterator[Pixels]:
    yield pixels
    if bad is not None and bad.any():  # apart, since averaging would wash one out
        marks = visible_cells(np.where(bad, np.nan, 0), cell)
        yield np.isnan(marks)[..., np.newaxis] * to_bytes(NOT_FINITE)


def _read(axes: Axes, image: Image, number: int, chosen: Overlays, x: float, y: float) -> Reading:
    row, column = cell_at(axes, x, y)
    values = ", ".join(
        numbers.number(float(channel)) for channel in image.batch[number, row, column]
    )
    title = image.captions[number] if image.captions else f"image {number}"
    found = overlays.read(overlays.ImageCopy(image, number, None), chosen, axes, x, y)
    return Reading(title, [LabelledText(None, f"row {row}, column {column}:  {values}"), *found])


def draw_figure(painter: Painter, box: Box, scene: Scene) -> None:
    height, width, _ = scene.layers[0].latest.data.shape
    for group, cell in side_by_side(painter, box, scene, width / height):
        picture = PIL.Image.fromarray(group.layers[0].latest.data)
        cell = cell.fitted(picture.width / picture.height)
        # Unlike an image's, a figure's pixels are not data, and look better smoothed.
        picture = picture.resize(painter.size_of(cell), PIL.Image.Resampling.HAMMING)
        painter.rectangle(cell, LIGHT.card)  # a transparent figure was made for paper
        painter.picture(cell, np.asarray(picture))

"""Images, as a grid of each worker's newest batch, and figures that the job has rendered."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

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
    range_text,
    to_pixels,
    yuv_to_rgb,
)
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.shrinking import shrunk
from plotcast.viewer.drawing.theme import LIGHT, NOT_FINITE
from plotcast.viewer.panels import overlays
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.picture_grid import draw_captions, picture_cells
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Overlays, Reading, Scene

_MOST_IMAGES = 64
_OVERSAMPLING = 2  # so that blocks of unequal size do not show


class _Scale(NamedTuple):
    """How an image's values become colours."""

    shown: Span
    shading: Shading | None
    """It is None unless the image is grey and has a colour map."""

    @property
    def map_name(self) -> str:
        return self.shading.colours.name if self.shading else ""


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    images: list[Image] = [layer.latest for layer in scene.layers]
    key = overlays.Key.of(images)
    if any(image.has_overlays for image in images):
        box = overlays.draw_key(painter, box, scene, images, key)
    count, height, width, _ = images[0].batch.shape
    copies = len(overlays.layers_apart(images[0], scene.overlays))
    aspect = copies * width / height if count == 1 else box.width / box.height
    scales = {image: _scale_of(image, scene) for image in images}
    ranges, first = {scale.shown for scale in scales.values()}, scales[images[0]]
    has_one_bar = bool(first.shading) and all(scale == first for scale in scales.values())
    if first.shading and has_one_bar:
        box = draw_colour_bar(painter, box, first.shading)

    def facts(group: LayerGroup) -> list[str]:
        scale, size = scales[image := group.layers[0].latest], len(image.batch)
        cut = f"{_MOST_IMAGES} of {size:,} images" if size > _MOST_IMAGES else ""
        return [cut] if has_one_bar else [cut, range_text(scale.shown, ranges), scale.map_name]

    for group, cell in side_by_side(painter, box, scene, aspect, facts=facts):
        _draw_batch(painter, cell, scene, image := group.layers[0].latest, scales[image], key)


def _scale_of(image: Image, scene: Scene) -> _Scale:
    batch = image.batch[:_MOST_IMAGES]
    shown = USUAL_RANGES[0] if image.yuv else display_range(batch[..., :3])
    if (colours := scene.colours(image.cmap) if batch.shape[-1] == 1 else None) is None:
        return _Scale(shown, None)
    return _Scale(shown, Shading(shown, colours, shows_classes(colours, batch)))


def _draw_batch(
    painter: Painter, box: Box, scene: Scene, image: Image, scale: _Scale, key: overlays.Key
) -> None:
    batch, (shown, shading) = image.batch[:_MOST_IMAGES], scale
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
        pictures = to_pixels(values, shown, shading.colours if shading else None, batch)
    if bad is not None:
        scene.alerts.append("magenta: not finite")
    for (number, layer), cell in zip(places, cells, strict=True):
        for pixels in _with_marks(pictures[number], None if bad is None else bad[number], cell):
            painter.picture(cell, pixels)
        axes, copy = cell_axes(cell, rows, columns), overlays.ImageCopy(image, number, layer, key)
        if image.has_overlays:
            overlays.draw(painter, axes, copy, scene.overlays)
        scene.offer(axes, functools.partial(_read, axes, copy._replace(layer=None), scene.overlays))
    if is_captioned:
        draw_captions(painter, cells, captions)


def _with_marks(pixels: Pixels, bad: Array | None, cell: Box) -> Iterator[Pixels]:
    yield pixels
    if bad is not None and bad.any():  # apart, since averaging would wash one out
        marks = visible_cells(np.where(bad, np.nan, 0), cell)
        yield np.isnan(marks)[..., np.newaxis] * to_bytes(NOT_FINITE)


def _read(axes: Axes, copy: overlays.ImageCopy, chosen: Overlays, x: float, y: float) -> Reading:
    image, number, (row, column) = copy.image, copy.number, cell_at(axes, x, y)
    values = ", ".join(
        numbers.number(float(channel)) for channel in image.batch[number, row, column]
    )
    title = image.captions[number] if image.captions else f"image {number}"
    found = overlays.read(copy, chosen, axes, x, y)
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

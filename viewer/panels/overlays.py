"""Masks and boxes over images, and their key."""

import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from plotcast.plots import Image
from plotcast.plots.base import Array
from plotcast.plots.image import CORNERS, IMAGE, LABEL, LAYER, NO_CLASS, SCORE
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import class_colour
from plotcast.viewer.drawing.heatmap import cell_at
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.pictures import nearest
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.drawing.theme import LIGHT, TICK_SIZE, Colour, css, faded
from plotcast.viewer.panels.legend import draw_legend, one_legend, overlap
from plotcast.viewer.panels.scene import LabelledText, Look, Overlays, Scene

_BACKGROUND = ("background", "bg", "__background__", "_background_")
_UNLABELLED: Colour = (1.0, 0.2, 0.2, 1.0)
_MOST_TAGS, _NARROWEST_TAGGED, _TAG_HEIGHT = 40, 110, 13
_mask_ids: "weakref.WeakKeyDictionary[Image, list[int]]" = weakref.WeakKeyDictionary()


class Key(NamedTuple):
    """What the colours and the lines mean, in all images of a panel."""

    classes: dict[str, Look]
    """The classes that occur in a mask or on a box, by name, in the order of their ids."""
    box_layers: list[str]
    """The boxes of the first are solid, and the others are dashed."""

    @classmethod
    def of(cls, images: Sequence[Image]) -> "Key":
        found: dict[Look, int] = {}
        for image in images:
            ids, names = set(_ids_in_masks(image)), image.classes
            if image.box_array is not None:
                ids |= set(image.box_array[:, LABEL].astype(np.int64).tolist()) - {NO_CLASS}
            found |= {_look(number, names): number for number in ids}
        layers = dict.fromkeys(layer for image in images for layer in image.box_layers)
        return cls(one_legend(sorted(found, key=found.__getitem__)), list(layers))

    def look(self, number: int, names: dict[int, str]) -> Look:
        own = _look(number, names)
        return self.classes.get(own.label, own)


class ImageCopy(NamedTuple):
    """One image of a batch, as it is drawn with one layer's mask, or with None for all layers."""

    image: Image
    number: int
    layer: str | None
    key: Key

    def shows(self, layer: str, chosen: Overlays) -> bool:
        is_of_another = self.layer not in (None, layer) and layer in self.image.mask_layers
        return layer not in chosen.hidden_layers and not is_of_another


def layers_apart(image: Image, chosen: Overlays) -> Sequence[str | None]:
    """Returns the layers that get a copy of the image, since stacked masks cannot be read."""
    shown = [layer for layer in image.mask_layers if layer not in chosen.hidden_layers]
    return shown if len(shown) > 1 else [None]


def layers_of(images: Sequence[Image]) -> list[str]:
    return list(
        dict.fromkeys(n for image in images for n in (*image.mask_layers, *image.box_layers))
    )


def form(scene: Scene) -> dict[str, object] | None:
    """Returns the layers and classes of the images that are shown, and what the user has chosen."""
    images: list[Image] = [layer.latest for layer in scene.layers]
    if not any(image.has_overlays for image in images):
        return None
    scores = [boxes.scores for image in images for boxes in image.boxes.values()]
    return {
        "layers": layers_of(images),
        "classes": [(look.label, css(look.colour)) for look in Key.of(images).classes.values()],
        "masks": any(image.mask_layers for image in images),
        "scores": finite_range(np.concatenate([[], *scores])),
        "chosen": msgspec.structs.asdict(scene.overlays),
    }


def draw_key(painter: Painter, box: Box, scene: Scene, images: Sequence[Image], key: Key) -> Box:
    """Draws the classes' legend, counts what is left out, and returns the rest of the box."""
    chosen, classes = scene.overlays, key.classes.values()
    shown = [look for look in classes if look.label not in chosen.hidden_classes]
    hidden = len(classes) - len(shown) + len(set(layers_of(images)) & set(chosen.hidden_layers))
    if hidden:
        scene.counts.append(f"{hidden:,} hidden")
    arrays = [image.box_array for image in images if image.box_array is not None]
    if below := sum(int(_is_below(rows, chosen).sum()) for rows in arrays):
        scene.counts.append(f"{below:,} below {numbers.number(chosen.threshold, 3)}")
    if broken := sum(int((~np.isfinite(rows[:, CORNERS]).all(axis=1)).sum()) for rows in arrays):
        scene.alerts.append(f"boxes: {broken:,} not finite")
    if outside := sum(map(_count_outside, images)):
        scene.alerts.append(f"boxes: {outside:,} outside")
    if any(map(_looks_normalised, images)):
        scene.alerts.append("boxes must be in pixels")
    if len(layers := key.box_layers) > 1:
        text = f"solid: {layers[0]}    dashed: {', '.join(layers[1:])}"
        text = painter.shorten(text, box.width, TICK_SIZE)
        painter.text(box.left, box.bottom - 5, text, painter.theme.muted, TICK_SIZE)
        box = box.inset(bottom=15)
    return draw_legend(painter, box, [LabelledText(look, "") for look in shown]) if shown else box


def draw(painter: Painter, axes: Axes, place: ImageCopy, chosen: Overlays) -> None:
    image, key, area = place.image, place.key, axes.area
    part = np.s_[int(axes.y.low) : int(axes.y.high), int(axes.x.low) : int(axes.x.high)]
    width, height = painter.size_of(area)
    for _, mask in _masks(place, chosen):
        ids, names = nearest(mask[part], height, width), image.classes
        palette = np.zeros((max(_ids_in_masks(image), default=0) + 2, 4), np.uint8)
        for number in _ids_in_masks(image):
            if (look := key.look(number, names)).label not in chosen.hidden_classes:
                palette[number] = to_bytes(faded(look.colour, chosen.opacity))
        painter.picture(area, palette[ids.clip(NO_CLASS, None)])  # the last colour is clear
    rows, names = _boxes(place, chosen), image.classes
    with painter.clipped(area):
        kinds = np.column_stack([_is_dashed(place, rows), rows[:, LABEL]])
        for is_later, label in np.unique(kinds, axis=0).tolist():
            x1, y1, x2, y2 = rows[(kinds == [is_later, label]).all(axis=1), CORNERS].T
            gap = np.full(len(x1), np.nan)
            xs, ys = np.stack([x1, x2, x2, x1, x1, gap], 1), np.stack([y1, y1, y2, y2, y1, gap], 1)
            colour, is_dashed = key.look(int(label), names).colour, bool(is_later)
            painter.line(axes.xs(xs.ravel()), axes.ys(ys.ravel()), colour, 1.75, dashed=is_dashed)
    if area.width >= _NARROWEST_TAGGED:
        _draw_tags(painter, axes, place, rows)


def read(place: ImageCopy, chosen: Overlays, axes: Axes, x: float, y: float) -> list[LabelledText]:
    names, entries = place.image.classes, []
    for layer, mask in _masks(place, chosen):
        number = int(mask[cell_at(axes, x, y)])
        is_ignored = number < 0
        entries.append(
            LabelledText(None, f"{layer}: ignored")
            if is_ignored
            else LabelledText(place.key.look(number, names), layer)
        )
    rows, point = _boxes(place, chosen), [axes.x_at(x), axes.y_at(y)]
    corners = rows[:, CORNERS]
    for row in rows[((corners[:, :2] <= point) & (corners[:, 2:] >= point)).all(axis=1)][:32]:
        where = ", ".join(numbers.number(corner) for corner in row[CORNERS].tolist())
        score = "" if np.isnan(row[SCORE]) else f"  score {numbers.number(row[SCORE])}"
        layer = place.image.box_layers[int(row[LAYER])]
        look = place.key.look(int(row[LABEL]), names)
        entries.append(LabelledText(look, f"{layer}{score}  at {where}"))
    return entries


def _is_dashed(place: ImageCopy, rows: Array) -> Array:
    solid = place.key.box_layers[:1]
    by_layer = np.array([layer not in solid for layer in place.image.box_layers], bool)
    return np.asarray(by_layer[rows[:, LAYER].astype(np.intp)])


def _draw_tags(painter: Painter, axes: Axes, place: ImageCopy, rows: Array) -> None:
    """Labels the boxes, best first. A label that would cover another is left to the pointer."""
    area, taken, names = axes.area, list[Box](), place.image.classes
    for row, is_dashed in zip(rows[:_MOST_TAGS], _is_dashed(place, rows), strict=False):
        look = place.key.look(int(row[LABEL]), names)
        score = "" if np.isnan(row[SCORE]) else f"{row[SCORE]:.2f}"
        (left, right), (top, bottom) = axes.xs(row[CORNERS][::2]), axes.ys(row[CORNERS][1::2])
        is_in_view = (
            right > area.left and left < area.right and bottom > area.top and top < area.bottom
        )
        if not (is_in_view and (text := f"{look.label} {score}".strip())):
            continue
        text = painter.shorten(text, area.width / 2, TICK_SIZE)
        width = painter.measure(text, TICK_SIZE) + 3
        y = bottom - _TAG_HEIGHT if is_dashed else top - _TAG_HEIGHT
        x = max(area.left, min(left - 1, area.right - width))
        tag = Box(x, max(area.top, min(y, area.bottom - _TAG_HEIGHT)), width, _TAG_HEIGHT)
        if not any(overlap(tag, other) for other in taken):
            taken.append(tag)
            painter.rectangle(tag, look.colour)
            painter.text(tag.left + 2, tag.middle[1], text, LIGHT.card, TICK_SIZE)


def _look(number: int, names: dict[int, str]) -> Look:
    if number == NO_CLASS:
        return Look("", _UNLABELLED)
    return Look(names.get(number) or str(number), class_colour(number))


def _ids_in_masks(image: Image) -> list[int]:
    """Returns the class ids in the masks. 0 is the background, unless it has another name."""
    if image.mask_array is None:
        return []
    if image not in _mask_ids:
        ids = image.mask_array.reshape(-1)
        changes = ids[1:][ids[1:] != ids[:-1]]  # far fewer than pixels
        lowest = int(image.classes.get(0, _BACKGROUND[0]).lower() in _BACKGROUND)
        _mask_ids[image] = [n for n in np.union1d(ids[:1], changes).tolist() if n >= lowest]
    return _mask_ids[image]


def _masks(place: ImageCopy, chosen: Overlays) -> Iterator[tuple[str, Array]]:
    image = place.image
    for number, layer in enumerate(image.mask_layers):
        if image.mask_array is not None and place.shows(layer, chosen):
            yield layer, image.mask_array[number, place.number]


def _boxes(place: ImageCopy, chosen: Overlays) -> Array:
    """Returns the boxes that are shown: first those without a score, and then by falling score."""
    image = place.image
    rows = np.empty((0, SCORE + 1)) if image.box_array is None else image.box_array
    rows = rows[(rows[:, IMAGE] == place.number) & np.isfinite(rows[:, CORNERS]).all(axis=1)]
    layers = [n for n, layer in enumerate(image.box_layers) if place.shows(layer, chosen)]
    names, labels = image.classes, np.unique(rows[:, LABEL]).tolist()
    ids = [n for n in labels if _look(int(n), names).label not in chosen.hidden_classes]
    is_shown = np.isin(rows[:, LAYER], layers) & np.isin(rows[:, LABEL], ids)
    rows = rows[is_shown & ~_is_below(rows, chosen)]
    return np.asarray(rows[np.argsort(-np.nan_to_num(rows[:, SCORE], nan=np.inf), kind="stable")])


def _is_below(rows: Array, chosen: Overlays) -> Array:
    # As float32, since a model's 0.7 is a little less than the 0.7 that a user chooses.
    scores, threshold = rows[:, SCORE].clip(-1e38, 1e38).astype(np.float32), chosen.threshold
    return np.asarray((scores < np.float32(min(max(threshold, -1e38), 1e38))) & (threshold != 0))


def _count_outside(image: Image) -> int:
    if image.box_array is None:
        return 0
    corners, size = image.box_array[:, CORNERS], image.batch.shape[2:0:-1]
    return int(((corners[:, 2:] < 0) | (corners[:, :2] > size)).any(axis=1).sum())


def _looks_normalised(image: Image) -> bool:
    """Returns whether a layer lies within the first pixel, as it does if given in shares."""
    layers = [boxes.xyxy for boxes in image.boxes.values() if boxes.xyxy.any()]
    return min(image.batch.shape[1:3]) > 8 and any((abs(xyxy) <= 1.5).all() for xyxy in layers)

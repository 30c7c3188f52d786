"""Turns what users pass as masks, boxes and classes into the fields of an Image."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from plotcast.inputs.values import (
    label_text,
    to_array,
    to_caption,
    to_labels,
    to_numbers,
)
from plotcast.plots.base import Array, require
from plotcast.plots.image import (
    BOX_COLUMNS,
    CORNERS,
    HIGHEST_CLASS,
    IMAGE,
    LABEL,
    LAYER,
    MOST_BOXES,
    MOST_LAYERS,
    NO_CLASS,
    SCORE,
)

_MOST_CLASSES = 4096
_IGNORED_IN_BYTES, _IGNORED_BY_TORCH = 255, -100


def to_overlays(
    shape: tuple[int, ...], masks: Any, boxes: Any, labels: Any, scores: Any, classes: Any
) -> dict[str, Any]:
    """Returns the fields for a batch whose N, H and W are `shape`. Every array is a copy."""
    names = _to_classes(classes)
    fields: dict[str, Any] = {}
    if layers := _layers(masks, "masks"):
        held = [_to_mask(mask, shape, names) for mask in layers.values()]
        array = np.empty((len(held), *shape), np.result_type(*(dtype for _, dtype in held)))
        for place, (mask, _) in zip(array, held, strict=True):
            place[...] = mask
        fields |= {"mask_array": array, "mask_layers": tuple(layers)}
    require(
        boxes is not None or (labels is None and scores is None),
        "box_labels= and box_scores= describe boxes=, which is missing",
    )
    if layers := _layers(boxes, "boxes"):
        labelling, rows = _Labelling(names), []
        labels, scores = (
            _by_layer(labels, layers, "box_labels"),
            _by_layer(scores, layers, "box_scores"),
        )
        for number, (layer, own) in enumerate(layers.items()):
            rows.append(_to_boxes(own, labels.get(layer), scores.get(layer), shape[0], labelling))
            rows[-1][:, LAYER] = number
        fields |= {"box_array": np.concatenate(rows), "box_layers": tuple(layers)}
        names = labelling.names
    return fields | {"class_ids": tuple(names), "class_names": tuple(names.values())}


def _to_classes(classes: Any) -> dict[int, str]:
    is_mapping = isinstance(classes, Mapping)
    names = to_labels(list(classes.values()) if is_mapping else classes, "classes") or ()
    require(len(names) <= _MOST_CLASSES, f"classes= has over {_MOST_CLASSES:,} names")
    keys = map(str, classes) if is_mapping else map(str, range(len(names)))
    ids = [int(key) if key.isdecimal() else NO_CLASS for key in keys]  # JSON has them as text
    require(
        all(0 <= number <= HIGHEST_CLASS for number in ids),
        f"classes= is a list of names, or maps ids from 0 to {HIGHEST_CLASS:,} to names",
    )
    return dict(zip(ids, names, strict=True))


def _layers(given: Any, role: str) -> dict[str, Any]:
    if not isinstance(given, Mapping) or _is_detections(given):
        return {} if given is None else {role: given}
    require(len(given) <= MOST_LAYERS, f"{role}= has over {MOST_LAYERS} layers")
    return {to_caption(name, "a layer's name"): layer for name, layer in given.items()}


def _by_layer(given: Any, layers: dict[str, Any], role: str) -> dict[str, Any]:
    """Returns the labels or the scores of each layer of boxes."""
    if not isinstance(given, Mapping):
        require(given is None or len(layers) == 1, f"{role}= must be a dict by layer, as boxes= is")
        return dict.fromkeys(layers, given)
    by_layer = _layers(given, role)
    unknown = [name for name in by_layer if name not in layers]
    require(not unknown, f"{role}= has the layers {unknown}, which boxes= lacks")
    return by_layer


def _is_detections(value: Any) -> bool:
    """Whether it is a dict of boxes, labels and scores, as torchvision's detectors return."""
    return isinstance(value, Mapping) and "boxes" in value


def _to_mask(given: Any, shape: tuple[int, ...], names: dict[int, str]) -> tuple[Array, type]:
    """Returns the mask's ids, which may be the user's own array, and a type that holds them."""
    is_palette = getattr(given, "mode", None) == "P"  # then its indices are ids, not colours
    mask = np.asarray(given) if is_palette else to_numbers(given)
    require(
        mask.squeeze().shape == tuple(side for side in shape if side != 1),
        f"a mask of shape {mask.shape} does not fit {shape[0]} image(s) of {shape[1]}×{shape[2]}; "
        "it needs one class id for each pixel, so resize it, or take the argmax over classes",
    )
    mask = mask.reshape(shape)
    require(
        mask.dtype.kind != "f" or (mask == np.rint(mask)).all(),
        "a mask holds whole class ids; threshold it, or take the argmax over classes",
    )
    low, high = float(mask.min()), float(mask.max())
    if low >= 0 and high <= HIGHEST_CLASS and _are_named(range(1, int(high) + 1), names):
        return mask, np.uint8 if high <= 255 else np.int16
    ids = [number for number in np.unique(mask).tolist() if number and number not in names]
    ignored = [_IGNORED_BY_TORCH, *([_IGNORED_IN_BYTES] if names else [])]
    _check_ids([number for number in ids if number not in ignored], names, "a mask")
    is_ignored = np.isin(mask, [number for number in ids if number in ignored])
    return np.where(is_ignored, NO_CLASS, mask.astype(np.int16)), np.int16


def _are_named(ids: Any, names: dict[int, str]) -> bool:
    return not names or all(number in names for number in ids)


def _check_ids(ids: list[float], names: dict[int, str], role: str) -> None:
    for number in ids:
        is_valid = 0 <= number <= HIGHEST_CLASS and number == int(number)
        require(is_valid, f"{role} has the class id {number:g}; ids are 0 to {HIGHEST_CLASS:,}")
        require(
            _are_named([number], names),
            f"{role} has the class id {number:g}, which is not among the {len(names)} in classes=",
        )


class _Labelling:
    """Turns the labels of boxes into class ids, and invents ids for names if none were given."""

    def __init__(self, classes: dict[int, str]) -> None:
        self.names, self._classes = dict(classes), classes
        self._ids = {name: number for number, name in classes.items()}

    def ids_of(self, labels: Any) -> Array:
        array = to_array(labels).ravel()
        if array.dtype.kind in "OSTU":
            return np.array([self._id_of(label_text(label)) for label in array.tolist()])
        ids = to_numbers(array)
        _check_ids(np.unique(ids).tolist(), self._classes, "box_labels=")
        return ids

    def _id_of(self, name: str) -> int:
        if name not in self._ids:
            require(not self._classes, f"box_labels= has {name!r:.40}, which is not in classes=")
            # The id follows from the name alone, so that a class keeps its colour at every step.
            number = HIGHEST_CLASS + 1 + zlib.crc32(name.encode())
            self._ids[name], self.names[number] = number, to_caption(name, "box_labels")
        return self._ids[name]


def _to_boxes(boxes: Any, labels: Any, scores: Any, images: int, labelling: _Labelling) -> Array:
    if not _is_for_each_image(boxes):
        is_none = boxes is None or not len(boxes)
        require(images == 1 or is_none, f"boxes= needs a list for each image; there are {images}")
        boxes, labels, scores = [boxes] * images, [labels] * images, [scores] * images
    parts = [[None] * images if part is None else part for part in (boxes, labels, scores)]
    for role, part in zip(("boxes", "box_labels", "box_scores"), parts, strict=True):
        require(len(part) == images, f"{role}= has {len(part)} entries for {images} images")
    rows = [_boxes_of_image(b, named, s, labelling) for b, named, s in zip(*parts, strict=True)]
    for number, own in enumerate(rows):
        own[:, IMAGE] = number
    return np.concatenate(rows)


def _is_for_each_image(boxes: Any) -> bool:
    if _is_detections(boxes) or boxes is None or not len(boxes):
        return False
    if (first := boxes[0]) is None or _is_detections(first):
        return True
    return to_array(first).ndim == 2 or not to_array(first).size


def _boxes_of_image(boxes: Any, labels: Any, scores: Any, labelling: _Labelling) -> Array:
    if _is_detections(boxes):
        labels = boxes.get("labels") if labels is None else labels
        scores = boxes.get("scores") if scores is None else scores
        boxes = boxes["boxes"]
    corners = to_numbers(() if boxes is None else boxes)
    require(
        corners.ndim in (1, 2) and (corners.shape[-1] == 4 or not corners.size),
        f"boxes are rows of x1, y1, x2 and y2, so not of shape {corners.shape}",
    )
    corners = corners.reshape(-1, 4)
    require(len(corners) <= MOST_BOXES, f"there are over {MOST_BOXES:,} boxes; send the best")
    require(
        not (corners[:, 2:] < corners[:, :2]).any(),
        "a box ends before it begins; boxes are x1, y1, x2, y2, so add x1 and y1 to the sizes",
    )
    rows = np.zeros((len(corners), BOX_COLUMNS))
    rows[:, CORNERS], rows[:, LABEL], rows[:, SCORE] = corners, NO_CLASS, np.nan
    for role, column, values in (
        ("box_labels", LABEL, None if labels is None else labelling.ids_of(labels)),
        ("box_scores", SCORE, None if scores is None else to_numbers(scores).ravel()),
    ):
        if values is not None:
            require(len(values) == len(rows), f"{role}= has {len(values)} for {len(rows)} boxes")
            rows[:, column] = values
    return rows

"""The masks and boxes on an image, as they are held."""

from typing import NamedTuple

import numpy as np

from plotcast.plots.base import Array, require

MOST_LAYERS, MOST_BOXES, HIGHEST_CLASS = 16, 100_000, 2**15 - 1
# The columns of an image's array of boxes.
LAYER, IMAGE, CORNERS, LABEL, SCORE = 0, 1, slice(2, 6), 6, 7
BOX_COLUMNS = 8
NO_CLASS = -1
"""Of a box that has no label, and of a mask's pixels that are to be ignored."""


class Boxes(NamedTuple):
    """One layer's, with a row for each box."""

    xyxy: Array
    labels: Array
    """Class ids; -1 where there is none."""
    scores: Array
    """NaN where there is none."""
    images: Array
    """Each one's place in the batch."""

    @classmethod
    def of(cls, rows: Array) -> "Boxes":
        labels, images = rows[:, LABEL].astype(np.int64), rows[:, IMAGE].astype(np.int64)
        return cls(rows[:, CORNERS], labels, rows[:, SCORE], images)


def check_masks(masks: Array | None, layers: tuple[str, ...], shape: tuple[int, ...]) -> None:
    """`shape` is the batch's N, H and W."""
    require(len(layers) <= MOST_LAYERS, f"masks= has over {MOST_LAYERS} layers")
    if masks is None:
        require(not layers, "layers need masks")
    else:
        require(masks.dtype in (np.uint8, np.int16), "masks must be uint8 or int16")
        require(masks.shape == (len(layers), *shape), "the masks do not fit the image")


def check_boxes(rows: Array | None, layers: tuple[str, ...], images: int) -> None:
    require(len(layers) <= MOST_LAYERS, f"boxes= has over {MOST_LAYERS} layers")
    if rows is None:
        require(not layers, "layers need boxes")
        return
    require(rows.dtype == np.float64 and rows.shape[1:] == (BOX_COLUMNS,), "boxes must be rows")
    require(len(rows) <= MOST_BOXES, f"there are over {MOST_BOXES:,} boxes; send the best of them")
    numbers = rows[:, [LAYER, IMAGE, LABEL]]
    is_within = (numbers >= [0, 0, NO_CLASS]) & (numbers < [len(layers), images, 2**53])
    require(is_within.all(), "a box has no such layer, image or class")

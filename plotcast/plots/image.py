"""Images with their masks and boxes, and figures that the job has rendered."""

import functools
from typing import ClassVar, NamedTuple

import numpy as np

from plotcast.plots.base import OVERHEAD_BYTES, Array, Exported, Plot, require

MOST_LAYERS, MOST_BOXES, HIGHEST_CLASS = 16, 100_000, 2**15 - 1
# The columns of an image's array of boxes.
LAYER, IMAGE, CORNERS, LABEL, SCORE = 0, 1, slice(2, 6), 6, 7
BOX_COLUMNS = 8
NO_CLASS = -1
"""The class of a box that has no label, and of a mask's pixels that are to be ignored."""
LAYOUTS = ("HW", "HWC", "CHW", "NHW", "NHWC", "NCHW")
CHANNEL_COUNTS = (1, 3, 4)


class Boxes(NamedTuple):
    """The boxes of one layer. Each array has a row for each box."""

    xyxy: Array
    labels: Array
    """The class ids, or -1 where there is none."""
    scores: Array
    """The scores, or NaN where there is none."""
    images: Array
    """The place in the batch of the image that each box is on."""

    @classmethod
    def of(cls, rows: Array) -> "Boxes":
        labels, images = rows[:, LABEL].astype(np.int64), rows[:, IMAGE].astype(np.int64)
        return cls(rows[:, CORNERS], labels, rows[:, SCORE], images)


def check_masks(masks: Array | None, layers: tuple[str, ...], shape: tuple[int, ...]) -> None:
    """Raises ValueError unless the masks fit a batch whose N, H and W are `shape`."""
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


class Image(Plot, frozen=True, kw_only=True):
    """One image or a batch. `array` is as it was logged, and `layout` names its axes."""

    kind: ClassVar[str] = "image"

    array: Array
    layout: str
    captions: tuple[str, ...] | None = None
    cmap: str | None = None
    yuv: bool = False
    mask_array: Array | None = None
    """The masks' class ids, of shape (layer, N, H, W)."""
    mask_layers: tuple[str, ...] = ()
    box_array: Array | None = None
    box_layers: tuple[str, ...] = ()
    class_ids: tuple[int, ...] = ()
    class_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_layout(self.array.shape, self.layout)
        if self.captions is not None:
            given, count = len(self.captions), len(self.batch)
            require(given == count, f"captions= has {given} captions for {count} images")
        if self.yuv:
            channels = self.batch.shape[-1]
            require(channels == 3, f"YUV needs 3 channels, not {channels}")
        if self.has_overlays or self.mask_array is not None or self.box_array is not None:
            check_masks(self.mask_array, self.mask_layers, self.batch.shape[:3])
            check_boxes(self.box_array, self.box_layers, len(self.batch))
            require(len(self.class_ids) == len(self.class_names), "each class needs one name")

    @property
    def nbytes(self) -> int:
        is_plain = not (self.captions or self.mask_layers or self.box_layers)
        return OVERHEAD_BYTES + self.array.nbytes if is_plain else super().nbytes

    @property
    def has_overlays(self) -> bool:
        return bool(self.mask_layers or self.box_layers or self.class_ids)

    @property
    def masks(self) -> dict[str, Array]:
        """Returns each layer's class ids, as (H, W), or for a batch as (N, H, W)."""
        if self.mask_array is None:
            return {}
        masks = self.mask_array if "N" in self.layout else self.mask_array[:, 0]
        return dict(zip(self.mask_layers, masks, strict=True))

    @property
    def boxes(self) -> dict[str, Boxes]:
        """Returns the boxes of each layer."""
        if (rows := self.box_array) is None:
            return {}
        return {name: Boxes.of(rows[rows[:, LAYER] == n]) for n, name in enumerate(self.box_layers)}

    @property
    def classes(self) -> dict[int, str]:
        return dict(zip(self.class_ids, self.class_names, strict=False))

    @property
    def data(self) -> Array:
        """Returns the values with the channels last, or with no such axis if they are grey."""
        if "C" not in self.layout:
            return self.array
        moved = np.moveaxis(self.array, self.layout.index("C"), -1)
        return moved[..., 0] if moved.shape[-1] == 1 else moved

    @property
    def batch(self) -> Array:
        """Returns the values as (N, H, W, C), whatever the layout."""
        values = self.data if "N" in self.layout else self.data[np.newaxis]
        return values if values.ndim == 4 else values[..., np.newaxis]

    def exported(self, *, binary: bool) -> Exported:
        fields: Exported = {"step": self.step, "time": self.time, "captions": self.captions}
        if binary:
            fields["data"] = self.data
            fields |= {("masks", layer): mask for layer, mask in self.masks.items()}
        if self.has_overlays:
            fields |= {"class_ids": self.class_ids, "class_names": self.class_names}
        for layer, boxes in self.boxes.items():
            fields |= {("boxes", layer, name): column for name, column in boxes._asdict().items()}
        return fields


@functools.lru_cache(maxsize=256)
def check_layout(shape: tuple[int, ...], layout: str) -> None:
    require(layout in LAYOUTS, f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    require(len(layout) == len(shape), f"layout {layout} does not fit the shape {shape}")
    require(all(shape), f"the image is empty (shape {shape})")
    require(
        "C" not in layout or shape[layout.index("C")] in CHANNEL_COUNTS,
        f"shape {shape} as {layout} does not have 1, 3 or 4 channels; select some, or set layout=",
    )


class Figure(Plot, frozen=True, kw_only=True):
    """A figure that the job has rendered. `data` is RGBA pixels, so showing it runs no code."""

    kind: ClassVar[str] = "figure"
    media_fields: ClassVar[tuple[str, ...]] = ("data",)

    data: Array

    def __post_init__(self) -> None:
        is_rgba = self.data.ndim == 3 and self.data.shape[2] == 4 and self.data.dtype == np.uint8
        require(is_rgba and self.data.size, "RGBA bytes are needed")

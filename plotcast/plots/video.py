"""Videos."""

import math
from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Exported, Plot, require
from plotcast.plots.image import CHANNEL_COUNTS

AXES = "NTHWC"
MOST_FRAMES, MOST_CLIPS, HIGHEST_FPS = 10_000, 256, 1000


class Video(Plot, frozen=True, kw_only=True):
    """One clip or a batch. `array` is as it was logged, and `layout` names its axes."""

    kind: ClassVar[str] = "video"

    array: Array
    layout: str
    fps: float

    def __post_init__(self) -> None:
        check_video(self.array.shape, self.layout, self.fps)

    @property
    def batch(self) -> Array:
        """Returns the values as (N, T, H, W, C), whatever the layout."""
        absent = "".join(axis for axis in AXES if axis not in self.layout)
        whole = self.array.reshape(*self.array.shape, *[1] * len(absent))
        return whole.transpose([(self.layout + absent).index(axis) for axis in AXES])

    @property
    def data(self) -> Array:
        """Returns the values as (T, H, W, C). The clips of a batch are laid out in a grid."""
        return as_grid(self.batch)

    @property
    def seconds(self) -> float:
        return int(self.array.shape[self.layout.index("T")]) / self.fps

    def exported(self, *, binary: bool) -> Exported:
        fields: Exported = {"step": self.step, "time": self.time, "fps": self.fps}
        if binary:
            fields["data"] = self.batch if "N" in self.layout else self.data
        return fields


def as_grid(batch: Array) -> Array:
    """Tiles (N, T, H, W, C) into (T, H, W, C), row by row. Places without a clip are 0."""
    count, length, height, width, channels = batch.shape
    if count == 1:
        return np.asarray(batch[0])
    columns = math.ceil(math.sqrt(count))
    shape = (length, math.ceil(count / columns) * height, columns * width, channels)
    grid = np.zeros(shape, batch.dtype)
    for number, clip in enumerate(batch):
        top, left = number // columns * height, number % columns * width
        grid[:, top : top + height, left : left + width] = clip
    return grid


def check_video(shape: tuple[int, ...], layout: str, fps: float) -> None:
    require(
        len(set(layout)) == len(layout) and set("THW") <= set(layout) <= set(AXES),
        f"layout must have T, H and W, and may have N and C, in any order; not {layout!r}",
    )
    require(len(layout) == len(shape), f"layout {layout} does not fit the shape {shape}")
    require(all(shape), f"the video is empty (shape {shape})")
    sizes = dict(zip(layout, shape, strict=True))
    require(
        sizes.get("C", 1) in CHANNEL_COUNTS,
        f"shape {shape} as {layout} does not have 1, 3 or 4 channels; select some, or set layout=",
    )
    require(
        sizes["T"] <= MOST_FRAMES,
        f"its {sizes['T']:,} frames are over the limit of {MOST_FRAMES:,}; send every n-th",
    )
    require(sizes.get("N", 1) <= MOST_CLIPS, f"it has over {MOST_CLIPS} clips; send some of them")
    require(0 < fps <= HIGHEST_FPS, f"fps must be above 0 and at most {HIGHEST_FPS:,}, not {fps:g}")

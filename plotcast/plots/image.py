"""Images."""

import functools
from typing import ClassVar

import numpy as np

from plotcast.plots.base import OVERHEAD_BYTES, Array, Plot, require

LAYOUTS = ("HW", "HWC", "CHW", "NHW", "NHWC", "NCHW")
CHANNEL_COUNTS = (1, 3, 4)


class Image(Plot, frozen=True, kw_only=True):
    """One image or a batch. `array` is as it was logged, and `layout` names its axes."""

    kind: ClassVar[str] = "image"

    array: Array
    layout: str
    captions: tuple[str, ...] | None = None
    cmap: str | None = None
    yuv: bool = False

    def __post_init__(self) -> None:
        check_layout(self.array.shape, self.layout)
        if self.captions is not None:
            given, count = len(self.captions), len(self.batch)
            require(given == count, f"captions= has {given} captions for {count} images")
        if self.yuv:
            channels = self.batch.shape[-1]
            require(channels == 3, f"YUV needs 3 channels, not {channels}")

    @property
    def nbytes(self) -> int:
        return super().nbytes if self.captions else OVERHEAD_BYTES + self.array.nbytes

    @property
    def data(self) -> Array:
        """The values with channels last, and with no channel axis if grey."""
        if "C" not in self.layout:
            return self.array
        moved = np.moveaxis(self.array, self.layout.index("C"), -1)
        return moved[..., 0] if moved.shape[-1] == 1 else moved

    @property
    def batch(self) -> Array:
        """The values as (N, H, W, C), whatever the layout."""
        values = self.data if "N" in self.layout else self.data[np.newaxis]
        return values if values.ndim == 4 else values[..., np.newaxis]


@functools.lru_cache(maxsize=256)
def check_layout(shape: tuple[int, ...], layout: str) -> None:
    require(layout in LAYOUTS, f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    require(len(layout) == len(shape), f"layout {layout} does not fit the shape {shape}")
    require(all(shape), f"the image is empty (shape {shape})")
    require(
        "C" not in layout or shape[layout.index("C")] in CHANNEL_COUNTS,
        f"shape {shape} as {layout} does not have 1, 3 or 4 channels; select some, or set layout=",
    )

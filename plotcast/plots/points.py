"""Point clouds and embeddings."""

from typing import ClassVar

import msgspec
import numpy as np

from plotcast.plots.base import Array, Plot, require

MOST_POINTS = 1_000_000

_decode_labels = msgspec.msgpack.Decoder(list[str | int]).decode


class Points(Plot, frozen=True, kw_only=True):
    """`data` has a row for each point. Labels are held as int64, or else as MessagePack."""

    kind: ClassVar[str] = "points"

    data: Array
    packed_labels: Array | None = None

    def __post_init__(self) -> None:
        check_points(self.data.shape)
        if (packed := self.packed_labels) is not None:
            require(packed.ndim == 1 and packed.dtype in (np.uint8, np.int64), "labels are needed")

    @property
    def labels(self) -> list[str | int] | None:
        """Raises ValueError if another program sent bytes that are no such labels."""
        if (packed := self.packed_labels) is None:
            return None
        try:
            labels = _decode_labels(packed.data) if packed.dtype == np.uint8 else packed.tolist()
        except msgspec.DecodeError as error:
            raise ValueError(f"the labels are corrupt ({error})") from None
        require(len(labels) == len(self.data), "the labels do not fit the points")
        return labels


def check_points(shape: tuple[int, ...]) -> None:
    require(
        len(shape) == 2 and shape[1] >= 2,
        f"points need a row each, of 2 or more numbers, not the shape {shape}; reshape them",
    )
    require(shape[0], "there are no points")
    require(
        shape[0] <= MOST_POINTS,
        f"its {shape[0]:,} points are over the limit of {MOST_POINTS:,}; send a sample of them",
    )

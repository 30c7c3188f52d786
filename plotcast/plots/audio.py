"""Sound."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require

MOST_SAMPLES = 30_000_000
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000


class Audio(Plot, frozen=True, kw_only=True):
    """A sound. `data` has the samples as logged: a flat array, or a column for each channel."""

    kind: ClassVar[str] = "audio"
    media_fields: ClassVar[tuple[str, ...]] = ("data",)

    data: Array
    rate: int

    def __post_init__(self) -> None:
        check_audio(self.data, self.rate)

    @property
    def seconds(self) -> float:
        return len(self.data) / self.rate

    def levels(self) -> Array:
        """Returns the samples as float32 of shape (samples, channels), where full scale is 1."""
        with np.errstate(over="ignore"):
            levels = self.data.reshape(len(self.data), -1).astype(np.float32)
        if self.data.dtype.kind != "f":
            bits = 8 * min(self.data.itemsize, 4)
            # Lists of 16-bit samples become int64, and would be inaudible on that scale.
            if bits > 16 and levels.min() >= -(2**15) and levels.max() < 2**15:
                bits = 16
            levels /= 2 ** (bits - 1)
            levels -= self.data.dtype.kind == "u"
        return levels


def check_audio(samples: Array, rate: int) -> None:
    shape = samples.shape
    require(all(shape), f"the audio is empty (shape {shape})")
    require(
        len(shape) == 1 or shape[1:] == (2,),
        f"audio has one or two channels, so not the shape {shape}; log each clip under a name",
    )
    require(
        len(samples) <= MOST_SAMPLES,
        f"its {len(samples):,} samples are over the limit of {MOST_SAMPLES:,}; send a part of it",
    )
    require(samples.dtype.kind in "fiu", "samples must be floats or integers")
    require(
        LOWEST_RATE <= rate <= HIGHEST_RATE,
        f"rate must be {LOWEST_RATE:,} to {HIGHEST_RATE:,} samples a second, not {rate}",
    )

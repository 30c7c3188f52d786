"""Figures that the job has rendered."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Figure(Plot, frozen=True, kw_only=True):
    """`data` is RGBA pixels, so showing it runs no code."""

    kind: ClassVar[str] = "figure"

    data: Array

    def __post_init__(self) -> None:
        is_rgba = self.data.ndim == 3 and self.data.shape[2] == 4 and self.data.dtype == np.uint8
        require(is_rgba and self.data.size, "RGBA bytes are needed")

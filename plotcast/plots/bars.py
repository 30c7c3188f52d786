"""Bar charts."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Bars(Plot, frozen=True, kw_only=True):
    kind: ClassVar[str] = "bars"

    data: Array
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        require(self.data.dtype == np.float64, "the values must be float64")
        require(
            self.labels and self.data.shape == (len(self.labels),),
            f"there are {len(self.labels)} labels for values of shape {self.data.shape}; "
            "pass one number per bar",
        )

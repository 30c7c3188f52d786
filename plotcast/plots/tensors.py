"""Statistics of named tensors."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Tensors(Plot, frozen=True, kw_only=True):
    """`data` has a row for each name, with `columns`. The first four cover the finite values."""

    kind: ClassVar[str] = "tensors"
    columns: ClassVar[tuple[str, ...]] = ("min", "max", "mean", "std", "nonfinite", "size")

    names: tuple[str, ...]
    data: Array

    def __post_init__(self) -> None:
        require(self.names, "there are no tensors")
        require(self.data.shape == (len(self.names), len(self.columns)), "one row each is needed")
        require(self.data.dtype == np.float64, "the statistics must be float64")

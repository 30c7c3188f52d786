"""Confusion matrices."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Confusion(Plot, frozen=True, kw_only=True):
    """`data[i, j]` samples of class `labels[i]` were predicted as `labels[j]`."""

    kind: ClassVar[str] = "confusion"

    data: Array
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        classes = len(self.labels)
        require(classes and self.data.shape == (classes, classes), "one row per label is needed")
        require(self.data.dtype == np.int64, "counts must be int64")

"""Scatter plots."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require

NO_COLOR: Array = np.empty(0)


class Scatter(Plot, frozen=True, kw_only=True):
    """With `labels`, `color` holds each point's position in them.

    Without, it holds values for a colour map, or is empty.
    """

    kind: ClassVar[str] = "scatter"

    x: Array
    y: Array
    color: Array = NO_COLOR
    labels: tuple[str, ...] | None = None
    xlabel: str = ""
    ylabel: str = ""

    def __post_init__(self) -> None:
        require(self.x.dtype == self.y.dtype == np.float64, "x and y must be float64")
        require(self.x.ndim == 1 and len(self.x), "a scatter plot needs points")
        count = len(self.x)
        require(self.y.shape == (count,), f"x has {count} points and y has {self.y.size}")
        require(
            self.color.shape in ((count,), (0,)),
            f"color= has {self.color.size} entries for {count} points",
        )
        if self.labels is not None:
            require(self.color.size and self.color.dtype == np.int64, "classes must be int64")
            require(
                self.color.min() >= 0 and self.color.max() < len(self.labels),
                f"labels= has {len(self.labels)} labels, and color= has classes outside them",
            )

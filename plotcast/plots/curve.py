"""Curves."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Curve(Plot, frozen=True, kw_only=True):
    """Lines, one after the other in `x` and `y`. `lengths` says how many points each has."""

    kind: ClassVar[str] = "curve"

    x: Array
    y: Array
    lengths: tuple[int, ...]
    labels: tuple[str, ...]
    xlabel: str = ""
    ylabel: str = ""

    def __post_init__(self) -> None:
        require(self.x.dtype == self.y.dtype == np.float64, "x and y must be float64")
        require(self.lengths and min(self.lengths) > 0, "a curve needs lines, and each line points")
        require(self.x.shape == self.y.shape == (sum(self.lengths),), "x and y must fit the lines")
        require(
            len(self.labels) == len(self.lengths),
            f"labels= has {len(self.labels)} labels for {len(self.lengths)} lines",
        )

    @property
    def lines(self) -> list[tuple[Array, Array]]:
        """Each line's x and y."""
        cuts = np.cumsum(self.lengths)[:-1]
        return list(zip(np.split(self.x, cuts), np.split(self.y, cuts), strict=True))

"""Rectangles, in logical pixels from the top left."""

import math
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def middle(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Box":
        width, height = self.width - left - right, self.height - top - bottom
        return Box(self.left + left, self.top + top, max(1, width), max(1, height))

    def outline(self) -> tuple[list[float], list[float]]:
        """Returns the x and y of a line round the box, which overlaps itself to close."""
        left, top, right, bottom = self.left, self.top, self.right, self.bottom
        return [left, right, right, left, left, right], [top, top, bottom, bottom, top, top]

    def grown(self, margin: float) -> "Box":
        return self.inset(-margin, -margin, -margin, -margin)

    def fitted(self, aspect: float) -> "Box":
        """Returns the largest centred box inside this one with that ratio of width to height."""
        width = min(self.width, self.height * aspect)
        sides, ends = (self.width - width) / 2, (self.height - width / aspect) / 2
        return self.inset(sides, ends, sides, ends)

    def cells(self, columns: int, rows: int, gap: float) -> list["Box"]:
        width, height = (self.width + gap) / columns, (self.height + gap) / rows
        return [
            Box(self.left + column * width, self.top + row * height, width, height).inset(
                right=gap, bottom=gap
            )
            for row in range(rows)
            for column in range(columns)
        ]

    def best_grid(self, count: int, aspect: float) -> tuple[int, int]:
        """Returns the columns and rows in which `count` pictures of that aspect are largest."""
        grids = [(columns, math.ceil(count / columns)) for columns in range(1, count + 1)]
        return max(
            grids, key=lambda grid: min(self.width / grid[0] / aspect, self.height / grid[1])
        )

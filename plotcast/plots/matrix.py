"""Matrices."""

from typing import ClassVar

from plotcast.plots.base import Array, Plot, require


class Matrix(Plot, frozen=True, kw_only=True):
    """A 2-D array with its exact values, and labels if any were given."""

    kind: ClassVar[str] = "matrix"

    data: Array
    rows: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    cmap: str | None = None

    def __post_init__(self) -> None:
        check_matrix(self.data.shape, self.rows, self.columns)


def check_matrix(
    shape: tuple[int, ...], rows: tuple[str, ...] | None, columns: tuple[str, ...] | None
) -> None:
    require(len(shape) == 2, f"a matrix needs 2 dimensions, not the shape {shape}; reshape it")
    require(all(shape), f"the matrix is empty (shape {shape})")
    for axis, labels, length in (("rows", rows, shape[0]), ("columns", columns, shape[1])):
        if labels is not None:
            require(len(labels) == length, f"{axis}= has {len(labels)} labels for {length} {axis}")

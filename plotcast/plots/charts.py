"""Charts of a few arrays: curves, scatter plots, bars, matrices and point clouds."""

from typing import ClassVar

import msgspec
import numpy as np

from plotcast.plots.base import Array, Exported, Plot, require

NO_COLOR: Array = np.empty(0)
MOST_POINTS = 1_000_000

_decode_labels = msgspec.msgpack.Decoder(list[str | int]).decode


class Curve(Plot, frozen=True, kw_only=True):
    """One or more lines, stored end to end in `x` and `y`. `lengths` has each line's size."""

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
        """Returns the x and the y of each line."""
        cuts = np.cumsum(self.lengths)[:-1]
        return list(zip(np.split(self.x, cuts), np.split(self.y, cuts), strict=True))


class Scatter(Plot, frozen=True, kw_only=True):
    """Dots, which may be coloured by class or by value.

    With `labels`, `color` holds each dot's position in them. Without, it holds values for a colour
    map, or is empty.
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


class Confusion(Plot, frozen=True, kw_only=True):
    """A confusion matrix: `data[i, j]` samples of `labels[i]` were predicted as `labels[j]`."""

    kind: ClassVar[str] = "confusion"

    data: Array
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        classes = len(self.labels)
        require(classes and self.data.shape == (classes, classes), "one row per label is needed")
        require(self.data.dtype == np.int64, "counts must be int64")


class Points(Plot, frozen=True, kw_only=True):
    """A point cloud, with a row of `data` for each point. Labels are int64, or MessagePack."""

    kind: ClassVar[str] = "points"

    data: Array
    packed_labels: Array | None = None

    def __post_init__(self) -> None:
        check_points(self.data.shape)
        if (packed := self.packed_labels) is not None:
            require(packed.ndim == 1 and packed.dtype in (np.uint8, np.int64), "labels are needed")

    @property
    def labels(self) -> list[str | int] | None:
        """Decodes the labels. Raises ValueError if another program sent bytes that are none."""
        if (packed := self.packed_labels) is None:
            return None
        try:
            labels = _decode_labels(packed.data) if packed.dtype == np.uint8 else packed.tolist()
        except msgspec.DecodeError as error:
            raise ValueError(f"the labels are corrupt ({error})") from None
        require(len(labels) == len(self.data), "the labels do not fit the points")
        return labels

    def exported(self, *, binary: bool) -> Exported:
        return {"step": self.step, "time": self.time, "data": self.data, "labels": self.labels}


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

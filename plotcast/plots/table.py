"""The plots that are read as text: tables, statistics of tensors, and text itself."""

import math
from typing import Any, ClassVar

import msgspec
import numpy as np

from plotcast.plots.base import Array, Exported, Plot, require
from plotcast.plots.image import CHANNEL_COUNTS

Cell = str | bool | int | float | None

MOST_IMAGES = 10_000
IMAGE_TYPES = (np.dtype("u1"), np.dtype("<f4"))
_PLACE_COLUMNS = 7

_decode_rows = msgspec.msgpack.Decoder(list[tuple[Cell, ...]]).decode


class Table(Plot, frozen=True, kw_only=True):
    """A table. Its rows are MessagePack, so that their size is known and they cannot change."""

    kind: ClassVar[str] = "table"

    columns: tuple[str, ...]
    packed: Array
    pixels: Array | None = None
    """The bytes of the images in its cells."""
    places: Array | None = None
    """For each image: row, column, offset in `pixels`, height, width, channels and type."""

    def __post_init__(self) -> None:
        require(self.packed.ndim == 1 and self.packed.dtype == np.uint8, "bytes are needed")
        require(self.columns, "a table needs at least one column")
        if self.places is not None:
            _check_images(self.places, self.pixels)

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """Returns the rows. An image is an array with its channels last, or none if grey."""
        rows: list[tuple[Any, ...]] = self.text_rows
        for (row, column), image in self.images().items():
            require(row < len(rows) and column < len(self.columns), "an image has no cell")
            cell = image[..., 0] if image.shape[-1] == 1 else image
            rows[row] = (*rows[row][:column], cell, *rows[row][column + 1 :])
        return rows

    @property
    def text_rows(self) -> list[tuple[Cell, ...]]:
        """Returns the rows, with a few words in place of each image.

        Raises ValueError if another program sent bytes that are no such rows.
        """
        try:
            rows = _decode_rows(self.packed.data)
        except msgspec.DecodeError as error:
            raise ValueError(f"the table's rows are corrupt ({error})") from None
        require(set(map(len, rows)) <= {len(self.columns)}, "the table's rows do not fit it")
        return rows

    def images(self) -> dict[tuple[int, int], Array]:
        """Returns the cells' images as (H, W, C), by row and column."""
        places = [] if self.places is None else self.places[:, :2].tolist()
        return {(row, column): self.image(number) for number, (row, column) in enumerate(places)}

    def image(self, number: int) -> Array:
        if self.places is None or self.pixels is None:
            raise IndexError(number)
        _, _, offset, *shape, code = self.places[number].tolist()
        values = np.frombuffer(self.pixels, IMAGE_TYPES[code], math.prod(shape), offset)
        return values.reshape(shape)

    def exported(self, *, binary: bool) -> Exported:
        rows = self.text_rows
        fields: Exported = {
            "step": self.step,
            "time": self.time,
            "columns": self.columns,
            "rows": rows,
        }
        if binary:  # an array has one type, so all cells become text
            fields["rows"] = [["" if cell is None else str(cell) for cell in row] for row in rows]
            for (row, column), image in self.images().items():
                fields[f"images/{row}/{column}"] = image
        return fields


def _check_images(places: Array, pixels: Array | None) -> None:
    require(places.dtype == np.int64 and places.shape[1:] == (_PLACE_COLUMNS,), "places are needed")
    if pixels is None or pixels.ndim != 1 or pixels.dtype != np.uint8:
        raise ValueError("bytes are needed")
    _, _, offsets, heights, widths, channels, codes = places.astype(np.float64).T
    sizes = heights * widths * channels * np.where(codes, 4, 1)
    is_known = np.isin(channels, CHANNEL_COUNTS) & (codes < len(IMAGE_TYPES))
    require(
        (places >= 0).all() and (is_known & (sizes > 0) & (offsets + sizes <= len(pixels))).all(),
        "an image does not fit the pixels",
    )


class Tensors(Plot, frozen=True, kw_only=True):
    """Statistics of named tensors.

    `data` has a row of `columns` for each name. The first four cover only the finite values.
    """

    kind: ClassVar[str] = "tensors"
    columns: ClassVar[tuple[str, ...]] = ("min", "max", "mean", "std", "nonfinite", "size")

    names: tuple[str, ...]
    data: Array

    def __post_init__(self) -> None:
        require(self.names, "there are no tensors")
        require(self.data.shape == (len(self.names), len(self.columns)), "one row each is needed")
        require(self.data.dtype == np.float64, "the statistics must be float64")


class Text(Plot, frozen=True, kw_only=True):
    """A text. It is held as bytes, so that a long one travels in pieces like any array."""

    kind: ClassVar[str] = "text"
    is_frame: ClassVar[bool] = False

    utf8: Array
    markdown: bool = False

    def __post_init__(self) -> None:
        require(self.utf8.ndim == 1 and self.utf8.dtype == np.uint8, "bytes are needed")

    @property
    def text(self) -> str:
        return self.utf8.tobytes().decode(errors="replace")

    def exported(self, *, binary: bool) -> Exported:
        return {"step": self.step, "time": self.time, "text": self.text, "markdown": self.markdown}

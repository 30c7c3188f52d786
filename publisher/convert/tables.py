"""Turns what users pass into a table's rows, and named tensors into their statistics."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from plotcast.inputs.secrets import masked_data
from plotcast.inputs.values import flatten, label_text, to_array, to_labels, to_numbers
from plotcast.plots.base import Array, require
from plotcast.plots.image import CHANNEL_COUNTS
from plotcast.plots.table import IMAGE_TYPES, MOST_IMAGES, Cell

_VALUES_AT_ONCE = 1 << 16  # this many stay in the CPU's cache between the passes
_SMALLEST_GREY_SIDE = 8  # a smaller matrix is more likely to be meant as numbers
_ALIGNMENT = 4

Images = dict[tuple[int, int], Array]
"""The images in a table's cells, by row and column. Each is (H, W, C), and not yet copied."""


def to_table(table: Any, columns: Any) -> tuple[tuple[str, ...], list[list[Cell]], Images]:
    found, rows = _split(table)
    names = to_labels(found if columns is None else columns, "columns")
    names = names or ("",) * max(map(len, rows), default=0)
    for number, row in enumerate(rows):
        require(len(row) == len(names), f"row {number} has {len(row)} cells, not {len(names)}")
    images: Images = {}
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            if type(value) not in (str, float, int) and (image := _to_image(value)) is not None:
                require(len(images) < MOST_IMAGES, f"it has over {MOST_IMAGES:,} images")
                images[number, column] = image
                value = f"[image {image.shape[1]}×{image.shape[0]}]"
            row[column] = to_cell(value)
    _mask(rows)
    return names, rows, images


def _mask(rows: list[list[Cell]]) -> None:
    # Few tables hold a secret, and one search of all their text is far cheaper than one a cell.
    text = "\n".join([cell for row in rows for cell in row if isinstance(cell, str)])
    if masked_data(text) != text:
        for row in rows:
            row[:] = [masked_data(cell) if isinstance(cell, str) else cell for cell in row]


def place_images(images: Images) -> tuple[Array, int]:
    """Returns a Table's `places`, and the size of its `pixels`."""
    places, size = [], 0
    for cell, image in images.items():
        code = int(image.dtype != np.uint8)
        places.append((*cell, size, *image.shape, code))
        size += -(-image.size * IMAGE_TYPES[code].itemsize // _ALIGNMENT) * _ALIGNMENT
    return np.array(places, np.int64), size


def _to_image(value: Any) -> Array | None:
    is_pil = hasattr(value, "getbands")
    if not is_pil and len(getattr(value, "shape", ())) not in (2, 3):
        return None
    if not (array := to_array(value)).size or array.dtype.kind not in "biuf":
        return None
    if array.ndim == 2:
        is_picture = is_pil or array.dtype == np.uint8 or min(array.shape) >= _SMALLEST_GREY_SIDE
        return array[..., np.newaxis] if is_picture else None
    if array.shape[-1] in CHANNEL_COUNTS:
        return array
    return np.moveaxis(array, 0, -1) if len(array) in CHANNEL_COUNTS else None


def _split(table: Any) -> tuple[Iterable[Any] | None, list[list[Any]]]:
    """Returns the column names, if the table has any, and its rows."""
    if hasattr(table, "itertuples"):  # pandas
        is_counted = type(table.index).__name__ == "RangeIndex"
        header = [*([] if is_counted else [table.index.name or ""]), *table.columns]
        return header, [list(row) for row in table.itertuples(index=not is_counted, name=None)]
    if isinstance(table, Mapping):
        lengths = {len(column) if _is_sequence(column) else None for column in table.values()}
        if len(lengths) == 1 and None not in lengths:
            return table.keys(), [list(row) for row in zip(*table.values(), strict=True)]
        return ("name", "value"), [list(entry) for entry in flatten(table)]
    require(
        isinstance(table, Iterable) and not isinstance(table, str | bytes),
        f"a table is a list of rows or of dicts, a dict or a DataFrame, not {type(table).__name__}",
    )
    rows = table.tolist() if hasattr(table, "tolist") else list(table)
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return keys, [[row.get(key) for key in keys] for row in rows]
    return None, [list(row) if _is_sequence(row) else [row] for row in rows]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) > 0


def to_cell(value: Any) -> Cell:
    if hasattr(value, "shape") and not _is_sequence(value):
        value = to_array(value).item()
    if value is None or type(value) in (bool, float):
        return value  # type: ignore[no-any-return]
    return value if type(value) is int and abs(value) < 2**63 else label_text(value)


def to_statistics(tensors: Any) -> tuple[tuple[str, ...], Array]:
    """A tensor that is None, such as a gradient before the first step, counts as empty."""
    pairs = list(flatten(tensors) if isinstance(tensors, Mapping) else tensors)
    require(
        all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs),
        "tensors() takes a dict, or pairs of a name and a tensor such as named_parameters()",
    )
    rows = []
    for name, tensor in pairs:
        try:
            rows.append(describe(to_numbers(() if tensor is None else tensor).reshape(-1)))
        except ValueError as error:
            raise ValueError(f"in {name!r}: {error}") from None
    return to_labels([name for name, _ in pairs], "tensors") or (), np.array(rows, np.float64)


def describe(values: Array) -> tuple[float, ...]:
    """Returns the min, max, mean, deviation, count of non-finite values, and size of a vector.

    It works in float64 whatever the vector's type, since sums of float16 overflow.
    """
    parts = []
    with np.errstate(all="ignore"):
        for start in range(0, len(values), _VALUES_AT_ONCE):
            part = values[start : start + _VALUES_AT_ONCE].astype(np.float64)
            if not math.isfinite(mean := part.mean()):
                part = part[np.isfinite(part)]
                mean = (part / max(1, len(part))).sum()
            if len(part):
                low, high = part.min(), part.max()
                part -= mean
                parts.append((len(part), low, high, mean, np.square(part, out=part).mean()))
        if not parts:
            return (*[math.nan] * 4, len(values), len(values))
        counts, lows, highs, means, variances = np.array(parts).T
        shares = counts / counts.sum()
        mean = (shares * means).sum()
        deviation = np.sqrt((shares * (variances + (means - mean) ** 2)).sum())
    return lows.min(), highs.max(), mean, deviation, len(values) - counts.sum(), len(values)

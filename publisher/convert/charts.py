"""Turns what users pass into the arrays of curves, scatter plots, bars and given histograms.

Every array that is returned is a copy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plotcast.inputs.values import label_text, to_array, to_float, to_labels, to_numbers
from plotcast.plots.base import Array, require
from plotcast.plots.scatter import NO_COLOR

MOST_LINES = 1000
_MOST_CLASSES = 1000


def to_lines(x: Any, y: Any, labels: Any) -> tuple[Array, Array, tuple[int, ...], tuple[str, ...]]:
    """All x, all y, each line's length, and the labels."""
    if y is None:
        x, y = None, x
    if isinstance(y, Mapping):
        x = [x[key] for key in y] if isinstance(x, Mapping) else x
        labels, y = y.keys() if labels is None else labels, list(y.values())
    ys = _to_rows(y, "y")
    xs = [np.arange(len(row)) for row in ys] if x is None else _to_rows(x, "x")
    if len(xs) == 1:
        if len(xs[0]) == len(ys) != len(ys[0]):  # a line in each column, as matplotlib has them
            ys = list(np.stack(ys, axis=1))
        xs *= len(ys)
    require(0 < len(ys) <= MOST_LINES, f"a curve has 1 to {MOST_LINES:,} lines, not {len(ys):,}")
    lengths, x_lengths = tuple(map(len, ys)), tuple(map(len, xs))
    require(
        lengths == x_lengths,
        f"x has {list(x_lengths[:5])} points and y has {list(lengths[:5])}; they must be as many",
    )
    names = to_labels([labels] if isinstance(labels, str) else labels, "labels")
    if names is None:
        names = tuple(map(str, range(len(ys)))) if len(ys) > 1 else ("",)
    return _joined(xs), _joined(ys), lengths, names


def to_points(x: Any, y: Any) -> tuple[Array, Array]:
    if y is None:
        pairs = to_numbers(x)
        require(
            pairs.ndim == 2 and pairs.shape[1] == 2,
            f"without y, x must have the shape (N, 2), not {pairs.shape}",
        )
        x, y = pairs.T
    return _to_vector(x, "x"), _to_vector(y, "y")


def to_colouring(color: Any, labels: Any) -> tuple[Array, tuple[str, ...] | None]:
    """Strings, whole numbers and anything with `labels` are classes. Floats are values."""
    names = to_labels(labels, "labels")
    if color is None:
        require(names is None, "labels= names the classes in color=, which is missing")
        return NO_COLOR, None
    array = to_array(color)
    if array.dtype.kind in "OSTU":
        array = np.array([label_text(each) for each in array.ravel().tolist()])
    elif names is not None:
        classes = _to_vector(array, "color=")
        require(_is_whole(classes), "with labels=, color= must hold class numbers")
        return classes.astype(np.int64), names
    elif to_numbers(array).dtype.kind == "f":
        return _to_vector(array, "color="), None
    found, classes = np.unique(array.ravel(), return_inverse=True)
    if len(found) > _MOST_CLASSES and array.dtype.kind != "U":
        return _to_vector(array, "color="), None
    return classes.astype(np.int64), to_labels(found, "color")


def to_bars(x: Any, y: Any) -> tuple[Array, tuple[str, ...]]:
    if y is None and hasattr(x, "items"):
        x, y = [label for label, _ in x.items()], [to_float(value) for _, value in x.items()]
    values = _to_vector(x if y is None else y, "the values")
    return values, to_labels(range(len(values)) if y is None else x, "x") or ()


def to_bins(counts: Any, edges: Any) -> tuple[Array, Array]:
    require(counts is not None and edges is not None, "pass values, or both counts= and edges=")
    counts, edges = _to_vector(counts, "counts="), _to_vector(edges, "edges=")
    require(
        len(counts) and len(edges) == len(counts) + 1,
        f"{len(counts)} counts need {len(counts) + 1} edges, not {len(edges)}",
    )
    require(
        np.isfinite(edges).all() and (edges[:-1] < edges[1:]).all(),
        "edges= must be finite and ascending",
    )
    require(
        np.isfinite(counts).all() and counts.min() >= 0, "counts= must be finite and not negative"
    )
    return counts.astype(np.int64) if _is_whole(counts) else counts, edges


def _is_whole(values: Array) -> bool:
    return bool(((values == np.rint(values)) & (abs(values) < 2**53)).all())


def _to_vector(values: Any, role: str) -> Array:
    array = to_numbers(values)
    require(
        array.size == max(array.shape, default=1),
        f"{role} must be 1-D, not of shape {array.shape}; flatten it",
    )
    return np.array(array, np.float64).ravel()


def _to_rows(values: Any, role: str) -> list[Array]:
    if isinstance(values, list | tuple) and values and to_array(values[0]).ndim:
        return [_to_vector(row, f"each line's {role}") for row in values]  # they may be ragged
    array = to_numbers(values)
    require(array.ndim in (1, 2), f"{role} must be 1-D or 2-D, not of shape {array.shape}")
    return [array.ravel()] if array.ndim == 1 or array.shape[1] == 1 else list(array)


def _joined(rows: list[Array]) -> Array:
    return np.concatenate(rows, dtype=np.float64)

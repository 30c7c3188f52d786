"""Turns what users pass into the arrays of curves, scatter plots, bars and the like.

Every array that is returned is a copy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plotcast.inputs.values import label_text, to_array, to_float, to_labels, to_numbers
from plotcast.plots.base import Array, require
from plotcast.plots.charts import NO_COLOR

_MOST_LINES = 1000
_MOST_CLASSES = 1000  # of a scatter plot; more distinct numbers than this are values
_MOST_CONFUSED_CLASSES = 4096
# Without labels, classes up to here are taken as indices, and those that never occur are shown.
_MOST_IMPLIED_CLASSES = 1000


def to_lines(x: Any, y: Any, labels: Any) -> tuple[Array, Array, tuple[int, ...], tuple[str, ...]]:
    """Returns the x and the y of all lines, joined, with each line's length and label."""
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
    require(0 < len(ys) <= _MOST_LINES, f"a curve has 1 to {_MOST_LINES:,} lines, not {len(ys):,}")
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
    """Returns each point's class and the classes' names, or each point's value and None.

    Strings, whole numbers and anything with `labels` are classes. Floats are values.
    """
    names = to_labels(labels, "labels")
    if color is None:
        require(names is None, "labels= names the classes in color=, which is missing")
        return NO_COLOR, None
    array = to_array(color)
    if array.dtype.kind in "OSTU":
        array = np.array([label_text(item) for item in array.ravel().tolist()])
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


def count_confusion(y_true: Any, y_pred: Any, labels: Any) -> tuple[Array, tuple[str, ...]]:
    """Returns a confusion matrix and its labels, from classes, scores or strings."""
    truth, guess = (_to_values(given) for given in (y_true, y_pred))
    (truth, truth_scored), (guess, guess_scored) = _to_classes(truth, guess)
    require(
        truth.size == guess.size,
        f"y_true has {truth.size} samples and y_pred has {guess.size}; they must be equally many",
    )
    sides = [np.unique(side.ravel(), return_inverse=True) for side in (truth, guess)]
    found = [classes.tolist() for classes, _ in sides]
    scored = (truth_scored, guess_scored)
    given = to_labels(labels, "labels")
    if given is None:
        given = _implied_labels(found[0] + found[1], max(scored))
    require(len(given) >= max(scored), f"labels= has {len(given)} labels for {max(scored)} scores")
    # Numbers are positions in the labels, unless the labels are those very numbers.
    plain = [one for side, count in zip(found, scored, strict=True) if not count for one in side]
    named = len(set(map(str, plain)).intersection(given))
    by_value = named >= sum(
        value in range(len(given)) for value in set(plain) if type(value) is int
    )
    names = list(given)
    rows, columns = (
        _positions(classes, names, len(given) if count or not by_value else 0)[codes]
        for classes, (_, codes), count in zip(found, sides, scored, strict=True)
    )
    require(names, "there are no samples and no labels")
    require(
        len(names) <= _MOST_CONFUSED_CLASSES,
        f"{len(names)} classes are over the limit of {_MOST_CONFUSED_CLASSES}",
    )
    counts = np.bincount(rows * len(names) + columns, minlength=len(names) ** 2)
    return counts.astype(np.int64).reshape(len(names), -1), to_labels(names, "labels") or ()


def _to_values(value: Any) -> Array:
    array = np.atleast_1d(to_array(value))
    if array.dtype.kind == "U":
        return array
    if array.dtype.kind in "OST" and all(isinstance(item, str | bytes) for item in array.flat):
        return np.array([label_text(item) for item in array.flat]).reshape(array.shape)
    return to_numbers(array)


def _to_classes(truth: Array, guess: Array) -> tuple[tuple[Array, int], tuple[Array, int]]:
    """Returns both as classes, each with the number of scores that it had per sample, or 0."""
    truth, guess = (a[:, 0] if a.ndim == 2 and a.shape[1] == 1 else a for a in (truth, guess))
    truth_scored = guess_scored = 0
    if truth.ndim == 2 and _is_one_hot(truth) and guess.shape in (truth.shape, truth.shape[:1]):
        truth_scored, truth = truth.shape[1], truth.argmax(1)
    if guess.ndim == truth.ndim + 1 and guess.dtype.kind != "U":
        axis = -1 if guess.shape[:-1] == truth.shape else 1
        require(not np.isnan(guess).any(), "the scores in y_pred hold NaN")
        guess_scored, guess = guess.shape[axis], guess.argmax(axis)
    elif guess.dtype.kind == "f" and _within_unit(guess) and (guess % 1).any():
        require(_within_unit(truth), "one score per sample needs y_true of 0 and 1")
        guess_scored, guess = 2, guess >= 0.5
    return (_whole(truth, "y_true"), truth_scored), (_whole(guess, "y_pred"), guess_scored)


def _is_one_hot(array: Array) -> bool:
    return _within_unit(array) and bool((array.max(1) == 1).all() and (array.sum(1) == 1).all())


def _within_unit(array: Array) -> bool:
    return array.dtype.kind != "U" and bool(((array >= 0) & (array <= 1)).all())


def _whole(array: Array, role: str) -> Array:
    if array.dtype.kind == "f":
        require(
            np.isfinite(array).all() and (array == np.rint(array)).all(),
            f"{role} has values that are no classes; pass classes, or one score per class",
        )
    return array if array.dtype.kind == "U" else array.astype(np.int64)


def _implied_labels(classes: list[Any], scored: int) -> tuple[str, ...]:
    if all(isinstance(value, int) for value in classes):
        highest = max(classes, default=-1)
        if scored or (min(classes, default=0) >= 0 and highest < _MOST_IMPLIED_CLASSES):
            return tuple(map(str, range(scored or highest + 1)))
        return tuple(map(str, sorted(set(classes))))
    require(
        all(isinstance(value, str) for value in classes),
        "some classes are names and some are numbers or scores; pass labels= to match them",
    )
    return tuple(sorted(set(map(label_text, classes))))


def _positions(classes: list[Any], names: list[str], indices: int) -> Array:
    """Returns each class's place in `names`, and adds those that it lacks.

    A number below `indices` is a place already.
    """
    by_name = {name: position for position, name in enumerate(names)}
    positions = []
    for value in classes:
        if isinstance(value, int) and 0 <= value < indices:
            positions.append(value)
        else:
            positions.append(by_name.setdefault(label_text(value), len(names)))
            if positions[-1] == len(names):
                names.append(label_text(value))
    return np.array(positions, np.int64)

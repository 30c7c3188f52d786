"""Counts a confusion matrix from classes, scores or strings."""

from typing import Any

import numpy as np

from plotcast.inputs.values import label_text, to_array, to_labels, to_numbers
from plotcast.plots.base import Array, require

MAX_CLASSES = 4096
# Without labels, classes up to here are taken as indices, and those that never occur are shown.
_MAX_IMPLIED_CLASSES = 1000


def count_confusion(y_true: Any, y_pred: Any, labels: Any) -> tuple[Array, tuple[str, ...]]:
    truth, guess = (_to_values(each) for each in (y_true, y_pred))
    (truth, truth_scored), (guess, guess_scored) = _to_classes(truth, guess)
    require(
        truth.size == guess.size,
        f"y_true has {truth.size} samples and y_pred has {guess.size}; they must be equally many",
    )
    sides = [np.unique(each.ravel(), return_inverse=True) for each in (truth, guess)]
    found = [classes.tolist() for classes, _ in sides]
    scored = (truth_scored, guess_scored)
    given = to_labels(labels, "labels")
    if given is None:
        given = _implied_labels(found[0] + found[1], max(scored))
    require(len(given) >= max(scored), f"labels= has {len(given)} labels for {max(scored)} scores")
    # Numbers are positions in the labels, unless the labels are those very numbers.
    plain = [each for side, count in zip(found, scored, strict=True) if not count for each in side]
    named = len(set(map(str, plain)).intersection(given))
    by_value = named >= sum(each in range(len(given)) for each in set(plain) if type(each) is int)
    names = list(given)
    rows, columns = (
        _positions(classes, names, len(given) if count or not by_value else 0)[codes]
        for classes, (_, codes), count in zip(found, sides, scored, strict=True)
    )
    require(names, "there are no samples and no labels")
    require(len(names) <= MAX_CLASSES, f"{len(names)} classes are over the limit of {MAX_CLASSES}")
    counts = np.bincount(rows * len(names) + columns, minlength=len(names) ** 2)
    return counts.astype(np.int64).reshape(len(names), -1), to_labels(names, "labels") or ()


def _to_values(value: Any) -> Array:
    array = np.atleast_1d(to_array(value))
    if array.dtype.kind == "U":
        return array
    if array.dtype.kind in "OST" and all(isinstance(each, str | bytes) for each in array.flat):
        return np.array([label_text(each) for each in array.flat]).reshape(array.shape)
    return to_numbers(array)


def _to_classes(truth: Array, guess: Array) -> tuple[tuple[Array, int], tuple[Array, int]]:
    """Both as classes, each with the number of scores that it had per sample, or 0."""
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
    if all(isinstance(each, int) for each in classes):
        highest = max(classes, default=-1)
        if scored or (min(classes, default=0) >= 0 and highest < _MAX_IMPLIED_CLASSES):
            return tuple(map(str, range(scored or highest + 1)))
        return tuple(map(str, sorted(set(classes))))
    require(
        all(isinstance(each, str) for each in classes),
        "some classes are names and some are numbers or scores; pass labels= to match them",
    )
    return tuple(sorted(set(map(label_text, classes))))


def _positions(classes: list[Any], names: list[str], indices: int) -> Array:
    """Numbers below `indices` are positions. A class that has no label is added to `names`."""
    by_name = {name: position for position, name in enumerate(names)}
    positions = []
    for each in classes:
        if isinstance(each, int) and 0 <= each < indices:
            positions.append(each)
        else:
            positions.append(by_name.setdefault(label_text(each), len(names)))
            if positions[-1] == len(names):
                names.append(label_text(each))
    return np.array(positions, np.int64)

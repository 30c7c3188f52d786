"""Counts a confusion matrix from classes, scores or strings."""

from typing import Any

import numpy as np

from plotcast.plots.base import Array, require
from plotcast.publisher.values import label_text, to_array, to_labels, to_numbers

MAX_CLASSES = 4096
# Without labels, classes up to here are taken as indices, and those that never occur are shown.
_MAX_IMPLIED_CLASSES = 1000


def count_confusion(y_true: Any, y_pred: Any, labels: Any) -> tuple[Array, tuple[str, ...]]:
    truth, guess, scored = _to_classes(_to_values(y_true), _to_values(y_pred))
    require(
        truth.size == guess.size,
        f"y_true has {truth.size} samples and y_pred has {guess.size}; they must be equally many",
    )
    classes, codes = np.unique(np.concatenate([truth.ravel(), guess.ravel()]), return_inverse=True)
    given = to_labels(labels, "labels")
    names, positions = _place(classes.tolist(), given, scored)
    require(names, "there are no samples and no labels")
    require(len(names) <= MAX_CLASSES, f"{len(names)} classes are over the limit of {MAX_CLASSES}")
    placed = np.array(positions, np.int64)[codes]
    cells = placed[: truth.size] * len(names) + placed[truth.size :]
    counts = np.bincount(cells, minlength=len(names) ** 2).astype(np.int64)
    return counts.reshape(len(names), -1), to_labels(names, "labels") or ()


def _to_values(value: Any) -> Array:
    array = np.atleast_1d(to_array(value))
    if array.dtype.kind == "U":
        return array
    if array.dtype.kind in "OST" and all(isinstance(each, str | bytes) for each in array.flat):
        return np.array([label_text(each) for each in array.flat]).reshape(array.shape)
    return to_numbers(array)


def _to_classes(truth: Array, guess: Array) -> tuple[Array, Array, int]:
    """Both as classes, and how many classes the scores had, if there were scores."""
    truth, guess = (a[:, 0] if a.ndim == 2 and a.shape[1] == 1 else a for a in (truth, guess))
    scored = 0
    if truth.ndim == 2 and _is_one_hot(truth) and guess.shape in (truth.shape, truth.shape[:1]):
        scored, truth = truth.shape[1], truth.argmax(1)
    if guess.ndim == truth.ndim + 1 and guess.dtype.kind != "U":
        axis = -1 if guess.shape[:-1] == truth.shape else 1
        require(not np.isnan(guess).any(), "the scores in y_pred hold NaN")
        scored, guess = guess.shape[axis], guess.argmax(axis)
    elif guess.dtype.kind == "f" and _within_unit(guess) and _within_unit(truth):
        scored, guess = 2 * bool(guess.size), guess >= 0.5
    return _whole(truth, "y_true"), _whole(guess, "y_pred"), scored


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


def _place(
    classes: list[Any], given: tuple[str, ...] | None, scored: int
) -> tuple[list[str], list[int]]:
    """All labels, and each class's position. A class that has no label is added at the end."""
    numeric = all(isinstance(each, int) for each in classes)
    if given is None:
        highest = max(classes, default=-1) if numeric else -1
        implied = highest + 1 if highest < _MAX_IMPLIED_CLASSES else 0
        given = tuple(map(str, range(max(scored, implied))))
    names = list(given)
    by_name = {name: position for position, name in enumerate(names)}
    by_index = numeric and (scored > 0 or not all(str(each) in by_name for each in classes))
    positions = []
    for each in classes:
        text = str(each)
        if by_index and 0 <= each < len(given):
            positions.append(each)
        elif not by_index and text in by_name:
            positions.append(by_name[text])
        elif text.isdecimal() and int(text) < len(given) and scored:
            positions.append(int(text))  # scores against true classes given as strings
        else:
            positions.append(len(names))
            names.append(text)
    return names, positions

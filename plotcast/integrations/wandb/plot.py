"""W&B's custom charts. A chart's title is the key that it is logged under."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plotcast.inputs.values import label_text, to_array, to_numbers
from plotcast.integrations.wandb._media import Media, Table
from plotcast.plots.base import Array
from plotcast.publisher.publisher import Publisher

__all__ = [
    "bar",
    "confusion_matrix",
    "histogram",
    "line",
    "line_series",
    "pr_curve",
    "roc_curve",
    "scatter",
]

_Lines = dict[str, tuple[Any, Any]]


class Chart(Media):
    """A plot that is logged by the Publisher's method `kind`, with what `arguments` returns."""

    def __init__(self, kind: str, arguments: Callable[[], dict[str, Any]]) -> None:
        self.kind = kind  # type: ignore[misc]
        super().__init__(arguments)

    def _take(self, *given: Any) -> None:
        self._arguments = given[0]()

    def _log(self, publisher: Publisher, name: str, step: Any) -> None:
        getattr(publisher, self.kind)(name, step=step, **self._arguments)


def line(
    table: Table, x: str, y: str, stroke: str | None = None, title: str = "", **_: Any
) -> Chart:
    def lines() -> _Lines:
        found: _Lines = {}
        groups = table.get_column(stroke) if stroke else [y] * len(table.data)
        for group, *point in zip(groups, table.get_column(x), table.get_column(y), strict=True):
            for axis, value in zip(found.setdefault(str(group), ([], [])), point, strict=True):
                axis.append(value)
        return found

    return _curve(lines, x, y)


def line_series(
    xs: Any, ys: Any, keys: Any = None, title: str = "", xname: str = "x", **_: Any
) -> Chart:
    def lines() -> _Lines:
        x_of_lines = xs if to_array(xs[0]).ndim else [xs] * len(ys)
        names = [f"line_{number}" for number in range(len(ys))] if keys is None else keys
        return {label_text(n): (x, y) for n, x, y in zip(names, x_of_lines, ys, strict=True)}

    return _curve(lines, xname, None)


def scatter(table: Table, x: str, y: str, title: str = "", **_: Any) -> Chart:
    axes = {"xlabel": x, "ylabel": y}
    return Chart("scatter", lambda: {"x": table.get_column(x), "y": table.get_column(y), **axes})


def bar(table: Table, label: str, value: str, title: str = "", **_: Any) -> Chart:
    return Chart("bars", lambda: {"x": table.get_column(label), "y": table.get_column(value)})


def histogram(table: Table, value: str, title: str = "", **_: Any) -> Chart:
    return Chart("histogram", lambda: {"values": table.get_column(value)})


def confusion_matrix(
    probs: Any = None,
    y_true: Any = None,
    preds: Any = None,
    class_names: Any = None,
    title: str = "",
    **_: Any,
) -> Chart:
    def arguments() -> dict[str, Any]:
        truth, guess = (np.array(to_array(e)) for e in (y_true, preds if probs is None else probs))
        return {"y_true": truth, "y_pred": guess, "labels": class_names}

    return Chart("confusion", arguments)


def roc_curve(
    y_true: Any, y_probas: Any = None, labels: Any = None, classes_to_plot: Any = None, **_: Any
) -> Chart:
    def rates(right: Array, wrong: Array) -> tuple[Array, Array]:
        return np.append(0, wrong / wrong[-1]), np.append(0, right / right[-1])

    given = (y_true, y_probas, labels, classes_to_plot)
    return _curve(lambda: _by_class(rates, *given), "false positive rate", "true positive rate")


def pr_curve(
    y_true: Any, y_probas: Any = None, labels: Any = None, classes_to_plot: Any = None, **_: Any
) -> Chart:
    def rates(right: Array, wrong: Array) -> tuple[Array, Array]:
        return right / right[-1], right / (right + wrong)

    given = (y_true, y_probas, labels, classes_to_plot)
    return _curve(lambda: _by_class(rates, *given), "recall", "precision")


def _by_class(
    rates: Callable[[Array, Array], tuple[Array, Array]],
    y_true: Any,
    y_probas: Any,
    labels: Any,
    wanted: Any,
) -> _Lines:
    """`rates` is given the true and the false positives at each threshold."""
    truth, scores, lines = to_array(y_true), to_numbers(y_probas), _Lines()
    for number, own in enumerate(np.unique(truth).tolist()):
        if wanted is None or own in wanted:
            is_id = isinstance(own, int) and 0 <= own < scores.shape[1]
            score = scores[:, own if is_id and truth.max() < scores.shape[1] else number]
            order = np.argsort(-score, kind="stable")
            ends = np.append(np.flatnonzero(np.diff(score[order])), len(order) - 1)
            right = np.cumsum(truth[order] == own)[ends]
            with np.errstate(invalid="ignore"):
                name = label_text(labels[own] if labels is not None and is_id else own)
                lines[name] = rates(right, ends + 1 - right)
    return lines


def _curve(lines: Callable[[], _Lines], xlabel: str, ylabel: str | None) -> Chart:
    def arguments() -> dict[str, Any]:
        found = lines()
        x, y = ([np.array(to_numbers(line[axis])) for line in found.values()] for axis in (0, 1))
        return {"x": x, "y": y, "labels": list(found), "xlabel": xlabel, "ylabel": ylabel}

    return Chart("curve", arguments)

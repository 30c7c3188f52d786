"""Confusion matrices: summed over the workers of a run that use the same labels."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from plotcast.plots import Confusion
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes, draw_axis_labels
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading, named_colours, ramp
from plotcast.viewer.drawing.heatmap import cell_at, cell_axes, crop, draw_cells, draw_labels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import DARK
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Reading, Record, Scene

_MARGIN_TYPE = 9
_MARGIN_LINE = 12
_MARGIN_COLUMN = 38
_NARROWEST_CELL = 20


class _Confusion:
    def __init__(self, group: LayerGroup) -> None:
        self.labels: tuple[str, ...] = group.layers[0].latest.labels
        self.cells: Array = np.sum([layer.latest.data for layer in group.layers], axis=0)
        self.true, self.predicted = self.cells.sum(axis=1), self.cells.sum(axis=0)
        with np.errstate(all="ignore"):
            self.recall = self.cells.diagonal() / self.true
            self.precision = self.cells.diagonal() / self.predicted
            self.accuracy = float(self.cells.trace() / self.true.sum())

    def texts(self, row: int, column: int) -> tuple[str, str]:
        count = int(self.cells[row, column])
        return f"{count:,}", numbers.percent(count / self.true[row]) if count else ""


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    groups = scene.groups(merge=True, alike=lambda layer: layer.latest.labels)
    is_alone = len(groups) == 1
    caption = "  ·  ".join(["predicted", *(_facts(groups[0]) if is_alone else ())])
    box = draw_axis_labels(painter, box, caption, "true")
    theme = painter.theme
    own = (
        ramp(theme.grid, theme.hues[0], theme.hues[4]) if theme is DARK else named_colours("Blues")
    )
    colours = scene.colours() or own
    assert colours is not None
    facts = (lambda _: ()) if is_alone else _facts
    for group, cell in side_by_side(painter, box, scene, 1.3, groups, facts=facts):
        _draw_counts(painter, cell, scene, _Confusion(group), Shading(Span(0, 1), colours))


def _facts(group: LayerGroup) -> list[str]:
    summed = [f"sum of {len(group.layers)} workers"] if len(group.layers) > 1 else []
    return [f"{numbers.percent(_Confusion(group).accuracy)} correct", *summed]


def records(plot: Confusion) -> Iterator[Record]:
    for true, counts in zip(plot.labels, plot.data, strict=True):
        yield from zip(itertools.repeat(true), plot.labels, counts.tolist())


def _draw_counts(
    painter: Painter, box: Box, scene: Scene, counts: _Confusion, shading: Shading
) -> None:
    classes = len(counts.labels)
    rows, columns = crop(classes, scene.style.ylim), crop(classes, scene.style.xlim)
    cells = counts.cells[rows, columns]
    has_right = (box.height - 40) / len(cells) >= _MARGIN_TYPE and box.width > 240
    has_top = has_right and (box.width - 120) / cells.shape[1] >= _NARROWEST_CELL
    lines_above = 2 if has_top else 1 if has_right else 0
    right = 2 * _MARGIN_COLUMN if has_right else 0
    inner = box.inset(top=lines_above * _MARGIN_LINE + 3, right=right)
    if has_top:  # room for the word "precision"
        widest = max(painter.measure(label[:20], 10) for label in counts.labels[rows])
        inner = inner.inset(left=max(0, 28 - widest))
    area = draw_labels(painter, inner, cells.shape, counts.labels[rows], counts.labels[columns])
    # Shaded by the share of each true class, so that rare classes can be read too.
    shares = cells / np.maximum(1, counts.true[rows, np.newaxis])
    draw_cells(
        painter, area, shares, shading, lambda r, c: counts.texts(rows.start + r, columns.start + c)
    )
    if has_right:
        _draw_right(painter, area, 1, "total", [f"{n:,}" for n in counts.true[rows].tolist()])
        _draw_right(painter, area, 2, "recall", [numbers.percent(s) for s in counts.recall[rows]])
    if has_top:
        _draw_top(painter, area, 1, "total", [f"{n:,}" for n in counts.predicted[columns].tolist()])
        _draw_top(
            painter, area, 2, "precision", [numbers.percent(s) for s in counts.precision[columns]]
        )
    axes = cell_axes(area, rows, columns)
    scene.offer(axes, functools.partial(_read, axes, counts))


def _draw_right(painter: Painter, area: Box, place: int, title: str, texts: Sequence[str]) -> None:
    x, size = area.right + place * _MARGIN_COLUMN, _fitting_size(painter, texts, _MARGIN_COLUMN - 3)
    painter.text(x, area.top - 8, title, painter.theme.muted, _MARGIN_TYPE, align="right")
    for text, cell in zip(texts, area.cells(1, len(texts), 0), strict=True):
        painter.text(x, cell.middle[1], text, None, size, align="right")


def _draw_top(painter: Painter, area: Box, place: int, title: str, texts: Sequence[str]) -> None:
    y, room = area.top + 4 - place * _MARGIN_LINE, area.width / len(texts) - 2
    if _fitting_size(painter, texts, room) < _MARGIN_TYPE - 1:
        texts = [text.partition(".")[0] + "%" if "." in text else text for text in texts]
    size = _fitting_size(painter, texts, room)
    painter.text(area.left - 4, y, title, painter.theme.muted, _MARGIN_TYPE, align="right")
    for text, cell in zip(texts, area.cells(len(texts), 1, 0), strict=True):
        painter.text(cell.middle[0], y, text, None, size, align="centre")


def _fitting_size(painter: Painter, texts: Sequence[str], room: float) -> int:
    widest = max(painter.measure(text, _MARGIN_TYPE) for text in texts)
    return max(5, min(_MARGIN_TYPE, int(_MARGIN_TYPE * room / widest)))


def _read(axes: Axes, counts: _Confusion, x: float, y: float) -> Reading:
    row, column = cell_at(axes, x, y)
    true, predicted = counts.labels[row], counts.labels[column]
    count, share = counts.texts(row, column)
    texts = (
        f"{count} of {counts.true[row]:,}" + (f"  ({share})" if share else ""),
        f"recall of {true}: {numbers.percent(counts.recall[row])}",
        f"precision of {predicted}: {numbers.percent(counts.precision[column])}"
        f" of {counts.predicted[column]:,}",
    )
    return Reading(
        f"{true}, predicted as {predicted}", [LabelledText(None, text) for text in texts]
    )

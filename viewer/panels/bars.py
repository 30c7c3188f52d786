"""Bars: workers next to each other, or their mean with a whisker from lowest to highest."""

import functools
from collections.abc import Iterable

import numpy as np

from plotcast.plots import Bars
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes, draw_axes, room_for_ticks, tick_indent
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.heatmap import crop, draw_labels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour
from plotcast.viewer.lines.mean import positions_of_equals
from plotcast.viewer.panels.legend import draw_legend
from plotcast.viewer.panels.scene import (
    MOST_OVERLAID,
    LabelledText,
    LayerGroup,
    Look,
    Reading,
    Record,
    Scene,
)
from plotcast.viewer.panels.sheet import numbered

_FILL = 0.76  # of each label's slot


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    style, log = scene.style, scene.style.yscale == "log"
    groups = scene.groups(merge=len(scene.layers) > MOST_OVERLAID, across_runs=True)
    labels, tables = _aligned(groups)
    tables = [_by_run(table, group.runs) for table, group in zip(tables, groups, strict=True)]
    shown = crop(len(labels), style.xlim)
    logged = [layer.latest.data for layer in scene.layers]
    scene.report_odd(sum(int((~np.isfinite(values)).sum()) for values in logged))
    if len(groups) < len(logged):
        scene.notes.append("mean, min–max")
    box = draw_legend(painter, box, [LabelledText(group.look, group.size) for group in groups])
    ranges = [plottable_range(table[:, shown].compressed(), log) for table in tables]
    span = fitting_span([*ranges, None if log else (0, 0)], 0.1, log)
    if not log and all(bounds is None or bounds[0] >= 0 for bounds in ranges):
        span = Span(0, span.high)
    span = span.limited(style.ylim)
    ticks = span.ticks(room_for_ticks(box)[1])
    count = shown.stop - shown.start
    inner = box.inset(left=tick_indent(painter, ticks), right=4)
    height = draw_labels(painter, inner, (1, count), None, labels[shown]).height
    area = draw_axes(painter, box._replace(height=height + 18), [], ticks)
    axes = Axes(area, Span(shown.start, shown.stop), span)
    with np.errstate(all="ignore"):
        means = [(table / table.count(axis=0)).sum(axis=0) for table in tables]
    width = _FILL / len(groups)
    with painter.clipped(area.inset(top=-8)):
        for number, (group, table, mean) in enumerate(zip(groups, tables, means, strict=True)):
            present = shown.start + np.flatnonzero(table[:, shown].count(axis=0))
            x = present + (1 - _FILL) / 2 + (number + 0.5) * width
            values = (
                table.filled(0)[0, present] if len(table) == 1 else mean.filled(np.nan)[present]
            )
            _draw_bars(painter, axes, x, values, width, group.look.colour, len(table) == 1)
            if len(table) > 1:
                ends = [
                    axes.ys(extreme.filled(np.nan)[present])
                    for extreme in (table.min(0), table.max(0))
                ]
                ys = np.stack([*ends, np.full(len(x), np.nan)], axis=1).ravel()
                painter.line(axes.xs(x).repeat(3), ys, painter.theme.ink, 1)
    looks = [group.look for group in groups]
    scene.offer(axes, functools.partial(_read, axes, labels, looks, tables))


def records(plot: Bars) -> Iterable[Record]:
    return zip(plot.labels, plot.data.tolist(), strict=True)


def _aligned(groups: list[LayerGroup]) -> tuple[list[str], list["np.ma.MaskedArray"]]:
    """Returns all labels, and for each group a table of its workers' values under them.

    A value that a worker lacks is masked.
    """
    plots = [[layer.latest for layer in group.layers] for group in groups]
    first = plots[0][0].labels
    if all(plot.labels == first for own in plots for plot in own):
        return list(first), [np.ma.array([plot.data for plot in own]) for own in plots]
    labels = dict.fromkeys(key for own in plots for plot in own for key in numbered(plot.labels))
    places = {key: place for place, key in enumerate(labels)}
    tables = [np.ma.array(np.zeros((len(own), len(places))), mask=True) for own in plots]
    for table, own in zip(tables, plots, strict=True):
        for row, plot in enumerate(own):
            table[row, [places[key] for key in numbered(plot.labels)]] = plot.data
    return [label for label, _ in places], tables


def _by_run(table: "np.ma.MaskedArray", runs: list[str] | None) -> "np.ma.MaskedArray":
    """Averages each run's workers into one row, so that all runs weigh the same."""
    if runs is None:
        return table
    with np.errstate(all="ignore"):
        means = [table[rows].sum(axis=0) for rows in positions_of_equals(runs)]
        counts = np.array([table[rows].count(axis=0) for rows in positions_of_equals(runs)])
        return np.ma.array(np.ma.stack(means).filled(0) / counts, mask=counts == 0)


def _draw_bars(
    painter: Painter,
    axes: Axes,
    x: Floats,
    values: Floats,
    width: float,
    colour: Colour,
    labelled: bool,
) -> None:
    area = axes.area
    base = min(max(float(axes.ys(0)), area.top), area.bottom)
    xs, tops = strokes.to_pixels(axes, x, values)
    tops = np.nan_to_num(tops, nan=base)
    strokes.mark_unplaceable(painter, axes, x, values, colour)
    if len(xs) > area.width:
        top, bottom = strokes.column_extremes(painter, area, xs, tops)
        strokes.fill_columns(painter, area, np.fmin(top, base), np.fmax(bottom, base), colour)
        return
    half = max(0.5, width * area.width / (axes.x.high - axes.x.low) / 2)
    corners = np.stack([xs - half, xs + half], axis=1).repeat(2, axis=1)
    heights = np.stack([np.full(len(xs), base), tops, tops, np.full(len(xs), base)], axis=1)
    painter.fill(corners.ravel(), heights.ravel(), colour)
    texts = [numbers.number(value, 3) for value in values.tolist()] if half > 8 and labelled else []
    if all(painter.measure(text, TICK_SIZE) <= 2 * half + 6 for text in texts):
        for left, top, text in zip(xs.tolist(), tops.tolist(), texts, strict=False):
            y = top - 8 if top <= base else top + 8
            painter.text(left, y, text, painter.theme.muted, TICK_SIZE, align="centre")


def _read(
    axes: Axes,
    labels: list[str],
    looks: list[Look],
    tables: list["np.ma.MaskedArray"],
    x: float,
    _: float,
) -> Reading:
    place = int(min(axes.x_at(x), axes.x.high - 1))
    columns = [table[:, place].compressed().tolist() for table in tables]
    entries = [
        LabelledText(look, numbers.spread(values))
        for look, values in zip(looks, columns, strict=True)
        if values
    ]
    return Reading(labels[place], entries)

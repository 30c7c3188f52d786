"""Scatter plots: coloured by worker and overlaid, or by their own colours and side by side."""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np
from matplotlib.path import Path

from plotcast.plots import Scatter
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import Shading, draw_colour_bar
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import finite_range
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import NOT_FINITE, Colour, faded
from plotcast.viewer.panels.legend import draw_legend, side_by_side
from plotcast.viewer.panels.plane import axis_labels, draw_plane, plane_spans, quantities
from plotcast.viewer.panels.scene import (
    MOST_OVERLAID,
    LabelledText,
    Layer,
    Look,
    Reading,
    Record,
    Scene,
)

# Once the hues are used up, the shape changes.
_SHAPES = (
    ("", strokes.DOT),
    ("■ ", Path([(-1, -1), (1, -1), (1, 1), (-1, 1)])),
    ("▲ ", Path([(-1.3, -1), (1.3, -1), (0, 1.3)])),
)
_LEVELS = 48
_MANY = 5000
_REACH = 12


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    plots: list[Scatter] = [layer.latest for layer in scene.layers]
    spans = plane_spans(scene, plots, 0.03)
    groups = scene.groups(merge=len(plots) > MOST_OVERLAID, alike=axis_labels)
    has_colours = any(plot.color.size for plot in plots)
    if not has_colours and len(set(map(axis_labels, scene.layers))) == 1:
        box = draw_legend(painter, box, [LabelledText(group.look, "") for group in groups])
        axes = draw_plane(painter, box, spans, plots[0])
        size = _dot_size(axes.area, scene.layers)
        for look, layers in groups:
            for layer in layers:
                _draw_dots(painter, axes, layer.latest.x, layer.latest.y, look.colour, size)
        scene.offer(axes, functools.partial(_read, axes, scene.layers))
        return
    labels = dict.fromkeys(label for plot in plots for label in plot.labels or ())
    classes = {label: number for number, label in enumerate(labels)}
    ends = [end for p in plots if p.labels is None for end in finite_range(p.color) or ()]
    shading = Shading.fitting(min(ends, default=0), max(ends, default=0), scene.colours())
    if ends:
        box = draw_colour_bar(painter, box, shading)
    if classes:
        looks = [Look(_shape(n)[0] + label, painter.theme.hue(n)) for label, n in classes.items()]
        box = draw_legend(painter, box, [LabelledText(look, "") for look in looks])
    facts = functools.partial(quantities, scene)
    for group, cell in side_by_side(painter, box, scene, 1.4, groups, facts=facts):
        axes = draw_plane(painter, cell, spans, group.layers[0].latest)
        size = _dot_size(axes.area, group.layers)
        for layer in group.layers:
            if (plot := layer.latest).color.size:
                _draw_coloured(painter, axes, plot, classes, shading, size)
            else:  # beside colours that mean something, a run's own would mislead
                colour = painter.theme.muted if has_colours else group.look.colour
                _draw_dots(painter, axes, plot.x, plot.y, colour, size)
        scene.offer(axes, functools.partial(_read, axes, group.layers))


def records(plot: Scatter) -> Iterable[Record]:
    colours = [plot.labels[place] for place in plot.color] if plot.labels else plot.color.tolist()
    return itertools.zip_longest(plot.x.tolist(), plot.y.tolist(), colours)


def _shape(number: int) -> tuple[str, Path]:
    return _SHAPES[number // MOST_OVERLAID % len(_SHAPES)]


def _dot_size(area: Box, layers: list[Layer]) -> float:
    count = sum(len(layer.latest.x) for layer in layers)
    return min(6, max(2, math.sqrt(area.width * area.height / count) / 2.5))


def _draw_coloured(
    painter: Painter,
    axes: Axes,
    plot: Scatter,
    classes: dict[str, int],
    shading: Shading,
    size: float,
) -> None:
    if plot.labels is None:
        shares = shading.span.share(plot.color)
        levels = np.where(np.isfinite(shares), np.rint(shares * _LEVELS), _LEVELS + 1).astype(int)
    else:
        levels = plot.color
    order = levels.argsort(kind="stable")
    found, starts = np.unique(levels[order], return_index=True)
    for level, (start, end) in zip(found, itertools.pairwise([*starts, len(order)]), strict=True):
        x, y = plot.x[order[start:end]], plot.y[order[start:end]]
        if plot.labels is None:
            colour = shading.colours(level / _LEVELS) if level <= _LEVELS else NOT_FINITE
            _draw_dots(painter, axes, x, y, colour, size)
        else:
            number = classes[plot.labels[level]]
            _draw_dots(painter, axes, x, y, painter.theme.hue(number), size, _shape(number)[1])


def _draw_dots(
    painter: Painter,
    axes: Axes,
    x: Floats,
    y: Floats,
    colour: Colour,
    size: float,
    shape: Path = strokes.DOT,
) -> None:
    xs, ys = strokes.to_pixels(axes, x, y)
    area = axes.area
    inside = (xs >= area.left) & (xs <= area.right) & (ys >= area.top) & (ys <= area.bottom)
    xs, ys = xs[inside], ys[inside]
    if len(xs) > _MANY:  # one dot for each logical pixel that has any
        taken = np.zeros((int(area.right) + 2, int(area.bottom) + 2), bool)
        taken[np.rint(xs).astype(int), np.rint(ys).astype(int)] = True
        xs, ys = (pixels.astype(np.float64) for pixels in np.nonzero(taken))
    painter.marks(xs, ys, shape, size, faded(colour, 0.8))


def _read(axes: Axes, layers: list[Layer], left: float, top: float) -> Reading | None:
    nearest, reading = float(_REACH), None
    for layer in layers:
        plot = layer.latest
        xs, ys = strokes.to_pixels(axes, plot.x, plot.y)
        distances = np.nan_to_num(np.hypot(xs - left, ys - top), nan=np.inf)
        if distances[row := int(distances.argmin())] < nearest:
            nearest = float(distances[row])
            text = f"{numbers.number(plot.x[row], 5)},  {numbers.number(plot.y[row], 5)}"
            if plot.color.size:
                value = plot.color[row]
                text += f"  ·  {plot.labels[value] if plot.labels else numbers.number(value)}"
            mark = (float(xs[row]), float(ys[row]), layer.look.colour)
            reading = Reading(f"point {row:,}", [LabelledText(layer.look, text)], [mark])
    return reading

"""The axes that curves and scatter plots share."""

from collections.abc import Sequence

import numpy as np

from plotcast.plots import Curve, Scatter
from plotcast.viewer.drawing.axes import Axes, draw_axes, draw_axis_labels, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.panels.scene import Layer, LayerGroup, Scene

_ROOM_FOR_LABELS = 130


def plane_spans(scene: Scene, plots: Sequence[Curve | Scatter], margin: float) -> tuple[Span, Span]:
    """Returns ranges that hold all plots, and reports the points that have no place on them."""
    style = scene.style
    x_log, y_log = style.xscale == "log", style.yscale == "log"
    nonfinite = not_positive = 0
    for plot in plots:
        finite = np.isfinite(plot.x) & np.isfinite(plot.y)
        nonfinite += int((~finite).sum())
        not_positive += int((finite & ((x_log & (plot.x <= 0)) | (y_log & (plot.y <= 0)))).sum())
    scene.report_odd(nonfinite, not_positive)
    x = fitting_span((plottable_range(plot.x, x_log) for plot in plots), margin, x_log)
    y = fitting_span((plottable_range(plot.y, y_log) for plot in plots), 0.04, y_log)
    return x.limited(style.xlim), y.limited(style.ylim)


def axis_labels(layer: Layer) -> tuple[str, str]:
    """Returns the labels of x and y. Plots can share axes only if their labels are the same."""
    return layer.latest.xlabel, layer.latest.ylabel


def quantities(scene: Scene, group: LayerGroup) -> list[str]:
    """Names a cell's axes if the cells differ in those, since a small one has no axis labels."""
    x, y = axis_labels(group.layers[0])
    are_alike = len(set(map(axis_labels, scene.layers))) == 1
    return [] if are_alike else [f"{y or 'y'} against {x or 'x'}"]


def draw_plane(painter: Painter, box: Box, spans: tuple[Span, Span], plot: Curve | Scatter) -> Axes:
    if box.height > _ROOM_FOR_LABELS:
        box = draw_axis_labels(painter, box, plot.xlabel, plot.ylabel)
    across, up = room_for_ticks(box)
    return Axes(draw_axes(painter, box, spans[0].ticks(across), spans[1].ticks(up)), *spans)

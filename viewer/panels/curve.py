"""Curves: overlaid if each worker has one line, else side by side."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plotcast.plots import Curve
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.lines.band import draw_band
from plotcast.viewer.lines.mean import MeanLine, mean_line, positions_of_equals
from plotcast.viewer.lines.samples import Outline, Samples
from plotcast.viewer.panels.jumps import mark_jumps
from plotcast.viewer.panels.legend import draw_legend, side_by_side
from plotcast.viewer.panels.plane import axis_labels, draw_plane, plane_spans, quantities
from plotcast.viewer.panels.scene import MOST_OVERLAID, LabelledText, Look, Reading, Record, Scene

_MOST_DOTS = 24
_POINTS_PER_PATH = 10_000  # Agg refuses paths that cross too many pixels


class _Bundle(NamedTuple):
    """One line, or the same line of several workers or runs."""

    look: Look
    lines: list[Outline]
    runs: list[str] | None


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    curves = [layer.latest for layer in scene.layers]
    spans = plane_spans(scene, curves, 0.01)
    # Only functions of x have a mean.
    functions = all(_ascends(x) for curve in curves for x, _ in curve.lines)
    groups = scene.groups(
        merge=len(curves) > MOST_OVERLAID,
        alike=lambda layer: (layer.latest.labels, axis_labels(layer)) if functions else id(layer),
        across_runs=functions,
    )
    if len(groups) < len(curves):
        scene.notes.append("mean, min–max")
    share_axes = len(set(map(axis_labels, scene.layers))) == 1
    if len(groups) > 1 and share_axes and all(len(curve.labels) == 1 for curve in curves):
        bundles = [
            _Bundle(group.look, [layer.latest.lines[0] for layer in group.layers], group.runs)
            for group in groups
        ]
        names = [group.layers[0].latest.labels[0] for group in groups]
        entries = [
            LabelledText(group.look, f"{name * (len(set(names)) > 1)} {group.size}".strip())
            for group, name in zip(groups, names, strict=True)
        ]
        box = draw_legend(painter, box, entries)
        _draw_bundles(painter, draw_plane(painter, box, spans, curves[0]), scene, bundles)
        return
    labels = dict.fromkeys(label for curve in curves for label in curve.labels)
    looks = {label: Look(label, painter.theme.hue(number)) for number, label in enumerate(labels)}
    box = draw_legend(painter, box, [LabelledText(look, "") for look in looks.values()])
    facts = functools.partial(quantities, scene)
    for group, cell in side_by_side(painter, box, scene, 1.5, groups, facts=facts):
        first = group.layers[0].latest
        lines = zip(*(layer.latest.lines for layer in group.layers), strict=True)
        bundles = [
            _Bundle(looks[n] if any(labels) else group.look, list(bundled), group.runs)
            for n, bundled in zip(first.labels, lines, strict=True)
        ]
        _draw_bundles(painter, draw_plane(painter, cell, spans, first), scene, bundles)


def records(plot: Curve) -> Iterator[Record]:
    for label, (x, y) in zip(plot.labels, plot.lines, strict=True):
        yield from zip(itertools.repeat(label), x.tolist(), y.tolist())


def _draw_bundles(painter: Painter, axes: Axes, scene: Scene, bundles: list[_Bundle]) -> None:
    shown, means = [], []
    with painter.clipped(axes.area.grown(strokes.OVERHANG)):
        for look, lines, runs in bundles:
            x, y = lines[0]
            if len(lines) > 1:
                members = positions_of_equals(runs or range(len(lines)))
                parts = [[lines[place] for place in places] for places in members]
                bounds = [own[0] if len(own) == 1 else _mean(axes, own)[:2] for own in parts]
                draw_band(painter, axes, bounds, look.colour, len(bundles))
                means.append((mean := _mean(axes, lines, runs), look.colour))
                x, y = mean[:2]
            xs, ys = strokes.to_pixels(axes, x, y)
            if _ascends(x):
                strokes.draw_series(painter, axes.area, xs, ys, look.colour, most_dots=_MOST_DOTS)
            else:
                for start in range(0, max(1, len(xs) - 1), _POINTS_PER_PATH):
                    part = slice(start, start + _POINTS_PER_PATH + 1)
                    strokes.draw_path(painter, xs[part], ys[part], look.colour, dotted=False)
            for line in lines:
                strokes.mark_unplaceable(painter, axes, *line, look.colour)
            shown.append((look, (x, y)))
        mark_jumps(painter, axes, means)
    scene.offer(axes, functools.partial(_read, axes, shown))


def _mean(axes: Axes, lines: list[Outline], runs: list[str] | None = None) -> MeanLine:
    return mean_line(axes, [Samples(*line).means() for line in lines], runs)


def _ascends(x: Floats) -> bool:
    return bool((x[:-1] <= x[1:]).all() and np.isfinite(x[[0, -1]]).all())


def _read(axes: Axes, lines: list[tuple[Look, Outline]], left: float, top: float) -> Reading:
    entries, marks = [], []
    for look, (x, y) in lines:
        xs, ys = strokes.to_pixels(axes, x, y)
        distances = np.hypot(xs - left, (ys - top) / 4)  # the pointer chooses mainly by x
        if np.isfinite(distances).any():
            row = np.nanargmin(distances)
            entries.append(
                LabelledText(look, f"{numbers.number(x[row], 5)},  {numbers.number(y[row], 5)}")
            )
            marks.append((float(xs[row]), float(ys[row]), look.colour))
    return Reading("x, y", entries, [mark for mark in marks if axes.area.holds(*mark[:2])])

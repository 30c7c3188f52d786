"""Scalars: a line for each worker, or their mean in a band."""

import functools
import itertools
import warnings

import numpy as np

from plotcast.plots.style import Style
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes, draw_axes, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.lines.band import Outline, bounding, draw_band, mean_line
from plotcast.viewer.lines.crowd import CROWD, draw_crowd, fits_crowd
from plotcast.viewer.lines.line import Abscissa, Line
from plotcast.viewer.lines.samples import Means
from plotcast.viewer.panels.legend import draw_legend
from plotcast.viewer.panels.scene import (
    MOST_OVERLAID,
    Entry,
    Group,
    Layer,
    Lines,
    Look,
    Reading,
    Scene,
)

_MOST_DOTS = 24
_EXACT_STEPS = 2**52
_INSET_WIDTH, _INSET_HEIGHT = 0.34, 0.3  # of the area


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    style, layers = scene.style, scene.layers
    names = len({layer.name for layer in layers})
    groups = scene.groups(merge=len(layers) > (names if names > 1 else MOST_OVERLAID))
    first_step = int(layers[0].content.points["step"][0])
    is_huge = abs(first_step) >= _EXACT_STEPS and style.x != "time" and style.xscale != "log"
    origin = first_step if is_huge else 0
    all_lines = scene.lines = [_lines_of(g, style, origin, style.last or 0) for g in groups]
    box = draw_legend(painter, box, [_legend_entry(each, len(groups)) for each in all_lines])
    is_marked = _remark(scene, all_lines)
    x_span = _x_span(all_lines, style).limited(_counted_from(origin, style))
    columns = painter.size_of(box)[0]
    outlines = [_outlines(each, x_span, columns, style) for each in all_lines]
    flat = [outline for group in outlines for outline in group]
    y_span = _y_span(flat, x_span, style, 0.1 if is_marked else 0.04)
    has_inset = any(len(layer.content.points) > (style.last or np.inf) for layer in layers)
    if has_inset:
        y_span = _with_headroom(y_span, flat, x_span)
    y_span = y_span.limited(style.ylim)
    across, up = room_for_ticks(box)
    x_ticks = x_span.time_ticks(across) if style.x == "time" else x_span.step_ticks(across, origin)
    area = draw_axes(painter, box, x_ticks, y_span.ticks(up))
    axes = Axes(area, x_span, y_span, origin=origin)
    with painter.clipped(area.grown(strokes.OVERHANG)):
        for lines, group_outlines in _draw_crowd(painter, axes, style, all_lines, outlines):
            _draw_raw(painter, axes, style, lines.look.colour, group_outlines, len(groups) == 1)
        for lines, group_outlines in zip(all_lines, outlines, strict=True):  # above all raw ones
            _draw_derived(painter, axes, style, lines, len(groups) == 1)
            for x, y in group_outlines if is_marked else ():
                strokes.mark_unplaceable(painter, axes, x, y, lines.look.colour)
    if has_inset:
        _draw_inset(painter, axes, style, groups, origin)
    scene.offer(axes, functools.partial(_read, axes, all_lines, style))


def _lines_of(group: Group, style: Style, origin: int, last: int) -> Lines:
    def line(layer: Layer, smoothing: float) -> Line:
        x = Abscissa("time", layer.started) if style.x == "time" else Abscissa("step", origin)
        return Line(layer.content, x, smoothing, last)

    raw = [line(layer, 0) for layer in group.layers]
    smooth = [line(layer, style.smoothing) for layer in group.layers] if style.smoothing else raw
    return Lines(group.look, group.layers, raw, smooth)


def _outlines(lines: Lines, x_span: Span, columns: int, style: Style) -> list[Outline]:
    outlines = [line.samples(x_span, columns).outline() for line in lines.raw]
    return bounding(outlines, style.yscale == "log")


def _legend_entry(lines: Lines, entries: int) -> Entry:
    latest = sum(float(line.values[-1]) / len(lines.raw) for line in lines.raw)
    text = numbers.number(latest, 4 if entries < 4 else 3)
    label = lines.look.label or (f"mean of {len(lines.raw):,}" if len(lines.raw) > 1 else "")
    return Entry(Look(label, lines.look.colour), text)


def _remark(scene: Scene, all_lines: list[Lines]) -> bool:
    """True if some values are shown as marks."""
    style, lines = scene.style, [line for each in all_lines for line in each.raw]
    nonfinite = sum(line.count_nonfinite() for line in lines)
    not_positive = sum(line.count_not_positive() for line in lines) if style.yscale == "log" else 0
    scene.report_odd(nonfinite, not_positive)
    if style.xscale == "log" and any(line.x_range(False) != line.x_range(True) for line in lines):
        scene.notes.append("x above 0")
    if style.trend:
        scene.notes.append(f"trend of degree {style.trend}")
    if style.smoothing:
        scene.notes.append(f"smoothed {style.smoothing}")
    if style.last:
        scene.notes.append(f"last {style.last:,}")
    if len(lines) > len(all_lines):
        scene.notes.append("mean, min–max")
    return bool(nonfinite or not_positive)


def _x_span(all_lines: list[Lines], style: Style) -> Span:
    log = style.xscale == "log"
    return fitting_span((line.x_range(log) for each in all_lines for line in each.raw), 0, log)


def _counted_from(origin: int, style: Style) -> tuple[float | None, float | None] | None:
    if style.xlim is None:
        return None
    low, high = (None if end is None else end - origin for end in style.xlim)
    return low, high


def _y_span(outlines: list[Outline], x_span: Span, style: Style, margin: float) -> Span:
    log = style.yscale == "log"
    if style.xlim is None and not x_span.log:
        return fitting_span((plottable_range(y, log) for _, y in outlines), margin, log)
    ranges = [plottable_range(y[(x >= x_span.low) & (x <= x_span.high)], log) for x, y in outlines]
    if not any(ranges):  # zoomed in between two points
        ranges = [plottable_range(y[abs(x - x_span.low).argsort()[:2]], log) for x, y in outlines]
    return fitting_span(ranges, margin, log)


def _with_headroom(span: Span, outlines: list[Outline], x_span: Span) -> Span:
    """High enough that the inset hides no point."""
    beneath = x_span.value_at(1 - _INSET_WIDTH - 0.03)
    tops = [plottable_range(y[np.append(x[1:], np.inf) >= beneath], span.log) for x, y in outlines]
    highest = max((float(span.share(each[1])) for each in tops if each), default=0)
    return Span(span.low, span.value_at(max(1, highest / (1 - _INSET_HEIGHT - 0.08))), span.log)


def _draw_crowd(
    painter: Painter, axes: Axes, style: Style, groups: list[Lines], outlines: list[list[Outline]]
) -> list[tuple[Lines, list[Outline]]]:
    """Returns the groups that are left to draw."""
    pairs = list(zip(groups, outlines, strict=True))
    if len(pairs) < CROWD or style.smoothing:
        return pairs
    fitting = [len(own) == 1 and fits_crowd(axes, own[0][0]) for _, own in pairs]
    if crowd := list(itertools.compress(pairs, fitting)):
        colours = [lines.look.colour for lines, _ in crowd]
        draw_crowd(painter, axes, [own[0] for _, own in crowd], colours)
    return [pair for pair, fits in zip(pairs, fitting, strict=True) if not fits]


def _draw_raw(
    painter: Painter, axes: Axes, style: Style, colour: Colour, outlines: list[Outline], alone: bool
) -> None:
    if len(outlines) > 1:
        draw_band(painter, axes, outlines, colour)
        return
    area, (xs, ys) = axes.area, strokes.to_pixels(axes, *outlines[0])
    is_crowded = len(xs) > area.width and not alone
    colour = faded(colour, 0.28 if style.smoothing else 0.7 if is_crowded else 1)
    most_dots = _MOST_DOTS if style.xlim is None else area.width / 4
    strokes.draw_series(painter, area, xs, ys, colour, most_dots=most_dots)


def _draw_derived(painter: Painter, axes: Axes, style: Style, lines: Lines, alone: bool) -> None:
    """The mean or the smoothed line, and the trend."""
    colour, columns = lines.look.colour, painter.size_of(axes.area)[0]
    if len(lines.raw) > 1:
        x, y, _ = mean_line(axes, [line.samples(axes.x, columns).means() for line in lines.smooth])
        strokes.draw_path(
            painter, *strokes.to_pixels(axes, x, y), colour, dotted=len(x) <= _MOST_DOTS
        )
    elif style.smoothing:
        outline = lines.smooth[0].samples(axes.x, columns).outline()
        strokes.draw_series(painter, axes.area, *strokes.to_pixels(axes, *outline), colour)
    if style.trend:
        means = (line.samples(axes.x, columns).means() for line in lines.raw)
        points = Means(*map(np.concatenate, zip(*means, strict=True)))
        _draw_trend(painter, axes, points, style.trend, painter.theme.ink if alone else colour)


def _draw_trend(painter: Painter, axes: Axes, points: Means, degree: int, colour: Colour) -> None:
    """Least squares over the points in view, as they are plotted: straight on a log axis too."""
    x, y = axes.x.share(points.x), axes.y.share(points.y)
    usable = (x >= 0) & (x <= 1) & (abs(y) < 1e100)
    x, y, weights = x[usable], y[usable], np.sqrt(points.weights[usable])
    if (degree := min(degree, len(np.unique(x)) - 1)) < 1:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a poor fit is still the best one
        xs, ys = np.polynomial.Polynomial.fit(x, y, degree, w=weights).linspace(100)
    area = axes.area
    xs, ys = area.left + xs * area.width, area.bottom - ys.clip(-9, 9) * area.height
    painter.line(xs, ys, faded(painter.theme.card, 0.7), 3.5)
    painter.line(xs, ys, colour, strokes.LINE_WIDTH, dashed=True)


def _draw_inset(
    painter: Painter, main: Axes, style: Style, groups: list[Group], origin: int
) -> None:
    """The whole history, with the part that the panel shows shaded."""
    box = main.area.inset(
        left=main.area.width * (1 - _INSET_WIDTH), bottom=main.area.height * (1 - _INSET_HEIGHT)
    )
    area = box.grown(-4)
    all_lines = [_lines_of(group, Style(x=style.x), origin, 0) for group in groups]
    x_span, columns = _x_span(all_lines, style), painter.size_of(area)[0]
    outlines = [
        (each.look.colour, outline)
        for each in all_lines
        for outline in _outlines(each, x_span, columns, style)
    ]
    ranges = (plottable_range(y, main.y.log) for _, (_, y) in outlines)
    axes = Axes(area, x_span, fitting_span(ranges, 0, main.y.log))
    painter.framed(box, 4)
    left, right = axes.xs(main.x[:2]).clip(area.left, area.right).tolist()
    shade = Box(min(left, right - 2), box.top + 1, max(2, right - left), box.height - 2)
    painter.rectangle(shade, faded(painter.theme.muted, 0.2))
    with painter.clipped(box):
        for colour, (x, y) in outlines:
            strokes.draw_series(painter, area, *strokes.to_pixels(axes, x, y), faded(colour, 0.8))
            strokes.mark_unplaceable(painter, axes, x, y, colour)


def _read(axes: Axes, all_lines: list[Lines], style: Style, x: float, y: float) -> Reading:
    def distance(pair: tuple[Line, int]) -> float:
        line, row = pair
        rise = np.nan_to_num(axes.ys(line.values[row]), nan=axes.area.top) - y
        return float(np.hypot(4 * (axes.xs(line.x_of(row)) - x), rise))

    # The nearest point of all sets the step, at which the other lines are read.
    chosen = min(
        ((line, line.row_near(axes, x, y)) for g in all_lines for line in g.raw), key=distance
    )
    line, row = chosen
    found = [
        [chosen if each is line else (each, each.row_at(line.x_of(row))) for each in group.raw]
        for group in all_lines
    ]
    step, _, when = line.points[row].item()
    entries, marks = [], []
    for lines, pairs in zip(all_lines, found, strict=True):
        values = [float(line.values[row]) for line, row in pairs]
        value = sum(each / len(values) for each in values)
        line, row = chosen if chosen in pairs else pairs[0]
        text = numbers.spread(values)
        if style.smoothing and len(values) == 1:
            text += f"  (smoothed {numbers.number(float(lines.smooth[0].values[row]))})"
        if (own_step := int(line.points["step"][row])) != step:
            text += f"  at step {numbers.integer(own_step)}"
        entries.append(Entry(lines.look, text))
        place = (float(axes.xs(line.x_of(row))), float(axes.ys(value)))
        if axes.area.grown(1).holds(*place):
            marks.append((*place, lines.look.colour))
    return Reading(f"step {numbers.integer(step)}  ·  {numbers.clock(when)}", entries, marks)

"""Scalars: a line for each worker, or the mean of workers or runs in a band.

A series of one point, such as a final score, is shown as a number instead.
"""

import functools
import itertools
import math
import warnings

import numpy as np

from plotcast.plots.style import Style
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes, draw_axes, draw_axis_labels, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import TICK_SIZE, Colour, faded
from plotcast.viewer.lines.band import draw_band
from plotcast.viewer.lines.crowd import CROWD, draw_crowd, fits_crowd
from plotcast.viewer.lines.samples import Means, Outline
from plotcast.viewer.panels.chart import Chart, Number, is_number, read, single_numbers
from plotcast.viewer.panels.jumps import mark_jumps
from plotcast.viewer.panels.legend import badge_width, draw_badge, draw_legend, shortened
from plotcast.viewer.panels.marks import draw_step_marks
from plotcast.viewer.panels.rows import draw_table
from plotcast.viewer.panels.scene import LabelledText, Lines, Reading, Scene
from plotcast.viewer.panels.sheet import Cell, Sheet, SheetRow

_MOST_DOTS = 24
_INSET_WIDTH, _INSET_HEIGHT = 0.34, 0.3  # of the area
_SMALLEST_CELL = (110, 64)
_MOST_CELLS = 9
_TYPE_SIZES = (44, 32, 24, 18, 13)
_DIGITS = 6


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    chart, style = Chart(scene), scene.style
    if is_number(scene):
        _draw_numbers(painter, box, scene)
        return
    box = draw_legend(painter, box, chart.legend())
    box = draw_axis_labels(painter, box, chart.x_label(), "")
    columns = painter.size_of(box)[0]
    outlines = chart.outlines(columns)
    flat = [outline for group in outlines for outline in group]
    y_span = chart.y_span(flat, columns)
    has_inset = any(len(layer.content.points) > (style.last or np.inf) for layer in scene.layers)
    if has_inset:
        y_span = _with_headroom(y_span, flat, chart.x_span)
    y_span = y_span.limited(style.ylim)
    across, up = room_for_ticks(box)
    area = draw_axes(painter, box, chart.x_ticks(across), y_span.ticks(up))
    axes = Axes(area, chart.x_span, y_span, origin=chart.origin)
    with painter.clipped(area.grown(strokes.OVERHANG)):
        for lines, group_outlines in _draw_crowd(painter, axes, style, chart.lines, outlines):
            _draw_raw(painter, axes, chart, lines.look.colour, group_outlines)
        _draw_derived(painter, axes, chart)
    _draw_marks(painter, axes, chart, columns)
    draw_step_marks(painter, axes, chart.step_marks())
    if has_inset:
        _draw_inset(painter, axes, chart)
    # Not the chart itself, which leads back to the scene: a cycle would keep the points alive.
    scene.offer(axes, functools.partial(read, axes, chart.lines, chart.scalar))


def _with_headroom(span: Span, outlines: list[Outline], x_span: Span) -> Span:
    """Extends the range upwards, so that the inset hides no point that is on the axis."""
    beneath = x_span.value_at(1 - _INSET_WIDTH - 0.03)
    tops = [plottable_range(y[np.append(x[1:], np.inf) >= beneath], span.log) for x, y in outlines]
    highest = min(1, max((float(span.share(top[1])) for top in tops if top), default=0))
    return Span(span.low, span.value_at(max(1, highest / (1 - _INSET_HEIGHT - 0.08))), span.log)


def _draw_crowd(
    painter: Painter, axes: Axes, style: Style, groups: list[Lines], outlines: list[list[Outline]]
) -> list[tuple[Lines, list[Outline]]]:
    """Draws very many plain lines in one pass. Returns the groups that are left to draw."""
    pairs = list(zip(groups, outlines, strict=True))
    if len(pairs) < CROWD or style.smoothing:
        return pairs
    fitting = [len(own) == 1 and fits_crowd(axes, own[0][0]) for _, own in pairs]
    if crowd := list(itertools.compress(pairs, fitting)):
        colours = [lines.look.colour for lines, _ in crowd]
        draw_crowd(painter, axes, [own[0] for _, own in crowd], colours)
    return [pair for pair, fits in zip(pairs, fitting, strict=True) if not fits]


def _draw_raw(
    painter: Painter, axes: Axes, chart: Chart, colour: Colour, outlines: list[Outline]
) -> None:
    style = chart.style
    if len(outlines) > 1:
        draw_band(painter, axes, outlines, colour, len(chart.lines))
        return
    is_crowded = len(outlines[0][0]) > axes.area.width and len(chart.lines) > 1
    colour = faded(colour, 0.28 if style.smoothing else 0.7 if is_crowded else 1)
    most_dots = _MOST_DOTS if style.xlim is None else axes.area.width / 4
    _stroke(painter, axes, chart, outlines[0], colour, most_dots)


def _stroke(
    painter: Painter, axes: Axes, chart: Chart, line: Outline, colour: Colour, most_dots: float = 0
) -> None:
    xs, ys = strokes.to_pixels(axes, *line)
    if chart.scalar and (xs[1:] < xs[:-1]).any():
        strokes.draw_wandering(painter, axes.area, xs, ys, colour, most_dots=most_dots)
    else:
        strokes.draw_series(painter, axes.area, xs, ys, colour, most_dots=most_dots)


def _draw_derived(painter: Painter, axes: Axes, chart: Chart) -> None:
    """Draws the means or the smoothed lines, and the trends, above all raw lines."""
    style, columns, means = chart.style, painter.size_of(axes.area)[0], []
    for lines in chart.lines:
        colour = lines.look.colour
        if len(lines.raw) > 1:
            mean = chart.mean_line(lines, axes, columns)
            xs, ys = strokes.to_pixels(axes, mean.x, mean.y)
            strokes.draw_path(painter, xs, ys, colour, dotted=len(xs) <= _MOST_DOTS)
            means.append((mean, colour))
        elif style.smoothing:
            outline = lines.smooth[0].samples(axes.x, columns).outline()
            _stroke(painter, axes, chart, outline, colour)
        if style.trend:
            parts = (line.samples(axes.x, columns).means() for line in lines.raw)
            points = Means(*map(np.concatenate, zip(*parts, strict=True)))
            ink = painter.theme.ink if len(chart.lines) == 1 else colour
            _draw_trend(painter, axes, points, style.trend, ink)
    mark_jumps(painter, axes, means)


def _draw_marks(painter: Painter, axes: Axes, chart: Chart, columns: int) -> None:
    """Marks each worker's values that are off the axis, even where only a mean is drawn."""
    has_outliers = bool(np.isfinite(chart.usual).any())
    for lines in chart.lines if chart.is_marked or has_outliers else ():
        outlines = (line.samples(axes.x, columns).outline() for line in lines.raw)
        x, y = map(np.concatenate, zip(*outlines, strict=True))
        strokes.mark_unplaceable(painter, axes, x, y, lines.look.colour)
        if has_outliers:
            strokes.mark_outliers(painter, axes, x, y, chart.usual, lines.look.colour)


def _draw_trend(painter: Painter, axes: Axes, points: Means, degree: int, colour: Colour) -> None:
    """Fits the points in view as they are plotted, so degree 1 is straight on a log axis too."""
    x, y = axes.x.share(points.x), axes.y.share(points.y)
    usable = (x >= 0) & (x <= 1) & (abs(y) < 1e100) & (points.weights > 0)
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


def _draw_inset(painter: Painter, main: Axes, chart: Chart) -> None:
    """Draws the whole history in a corner, and shades the part that the panel shows."""
    box = main.area.inset(
        left=main.area.width * (1 - _INSET_WIDTH), bottom=main.area.height * (1 - _INSET_HEIGHT)
    )
    area = box.grown(-4)
    (all_lines, x_span), columns = chart.whole(), painter.size_of(area)[0]
    outlines = [
        (lines.look.colour, outline)
        for lines in all_lines
        for outline in chart.outlines_of(lines, x_span, columns)
    ]
    ranges = (plottable_range(y, main.y.log) for _, (_, y) in outlines)
    axes = Axes(area, x_span, fitting_span(ranges, 0, main.y.log))
    painter.framed(box, 4)
    left, right = axes.xs(main.x[:2]).clip(area.left, area.right).tolist()
    shade = Box(min(left, right - 2), box.top + 1, max(2, right - left), box.height - 2)
    painter.rectangle(shade, faded(painter.theme.muted, 0.2))
    with painter.clipped(box):
        for colour, outline in outlines:
            _stroke(painter, axes, chart, outline, faded(colour, 0.8))
            strokes.mark_unplaceable(painter, axes, *outline, colour)


def _draw_numbers(painter: Painter, box: Box, scene: Scene) -> None:
    found = single_numbers(scene.lines)
    texts = [numbers.number(number.value, _DIGITS) for number in found]
    width = max(
        _SMALLEST_CELL[0], *(painter.measure(number.detail, TICK_SIZE) for number in found[:9])
    )
    cells = box.cells(*box.best_grid(min(len(found), _MOST_CELLS), width / _SMALLEST_CELL[1]), 6)
    is_cramped = cells[0].width < width or cells[0].height < _SMALLEST_CELL[1]
    if len(found) > (1 if is_cramped else _MOST_CELLS):
        _draw_numbers_as_rows(painter, box, scene, found)
        return
    sizes = (size for size in _TYPE_SIZES if size + 50 <= cells[0].height)
    fitting = (s for s in sizes if max(painter.measure(t, s) for t in texts) <= cells[0].width - 16)
    size, labels = next(fitting, _TYPE_SIZES[-1]), tuple(number.look.label for number in found)
    for number, text, cell in zip(found, texts, cells, strict=False):
        x, y = cell.middle
        if number.look.label:
            look = shortened(painter, number.look, cell.width - 10, labels)
            draw_badge(painter, x - badge_width(painter, look.label) / 2, y - size / 2 - 14, look)
        painter.text(x, y, text, _number_colour(painter, number), size, align="centre")
        detail = painter.shorten(number.detail, cell.width, TICK_SIZE)
        painter.text(x, y + size / 2 + 13, detail, painter.theme.muted, TICK_SIZE, align="centre")
    exact = Reading(
        "value",
        [LabelledText(look, f"{value!r}  {detail}".strip()) for look, value, detail in found],
    )
    scene.probes.append((box, lambda _x, _y: exact))


def _draw_numbers_as_rows(painter: Painter, box: Box, scene: Scene, found: list[Number]) -> None:
    columns = 3 if any(number.detail for number in found) else 2

    def row_at(place: int) -> SheetRow:
        number = found[place]
        value = Cell(
            numbers.number(number.value, _DIGITS),
            number.value,
            colour=_number_colour(painter, number),
        )
        detail = Cell(number.detail, colour=painter.theme.muted)
        badge = Cell(number.look.label, colour=number.look.colour, is_badge=True)
        return [badge, value, detail][:columns]

    draw_table(painter, box, scene, Sheet([""] * columns, found, row_at))


def _number_colour(painter: Painter, number: Number) -> Colour | None:
    return None if math.isfinite(number.value) else painter.theme.alert

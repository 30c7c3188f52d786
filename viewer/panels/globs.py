"""All scalars that match a glob: a heat map of name against step, or a line for each name.

Runs stand side by side in lanes, which share the names and the scale.
"""

import functools
from collections.abc import Iterator

import numpy as np

from plotcast.viewer.drawing import strokes
from plotcast.viewer.drawing.axes import Axes, draw_axes, room_for_ticks, tick_indent
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.colours import draw_colour_bar
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import NOT_FINITE, TICK_SIZE, Colour, faded
from plotcast.viewer.lines import extremes
from plotcast.viewer.panels.glob_chart import Cells, GlobChart, HeatMap, Spot
from plotcast.viewer.panels.legend import draw_badge, shortened
from plotcast.viewer.panels.scene import Layer, Reading, Record, Scene

_CELL = 3  # logical pixels; a lone spike in a smaller cell would be overlooked
_LINE, _GAP, _MARKS = 14, 8, 10
_RING, _REACH = 6, 2
_MOST_STROKED, _MOST_DOTS = 64, 24
_ROWS_AT_ONCE = 10_000
_FLAGGED = (
    (extremes.NAN, np.nan),
    (extremes.ABOVE, np.inf),
    (extremes.BELOW, -np.inf),
    (extremes.NOT_POSITIVE, 0.0),
)


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    chart = GlobChart(scene)
    landmarks = chart.landmarks()
    for spot in landmarks:
        words, name = chart.summary(spot)
        colour = painter.theme.alert if spot.part == "flag" else painter.theme.muted
        left = box.left + painter.text(box.left, box.top + 6, words, colour, TICK_SIZE) + 4
        name = painter.shorten(name, box.right - left, TICK_SIZE)
        painter.text(left, box.top + 6, name, size=TICK_SIZE)
        box = box.inset(top=_LINE)
    with np.errstate(all="ignore"):
        if chart.is_map:
            _draw_maps(painter, box.inset(top=3), scene, chart, landmarks)
        else:
            _draw_lines(painter, box, scene, chart)
    if not len(chart.xs) and not chart.stack.unread:
        painter.paragraph(box, "No point is in this range", painter.theme.muted)


def records(scene: Scene) -> Iterator[Record]:
    """Yields every point of every name, whatever the zoom. One series is read at a time."""
    yield *Layer.ORIGIN_COLUMNS, "value"
    assert scene.glob is not None
    for name in scene.glob.names:
        for trace in scene.glob.catalog.traces(name):
            is_shown = (trace.run_id, trace.worker) in scene.glob.stack.lanes
            points = trace.content.points if is_shown else np.empty(0)
            for start in range(0, len(points), _ROWS_AT_ONCE):
                for step, value, time in points[start : start + _ROWS_AT_ONCE].tolist():
                    yield trace.run, trace.worker, name, step, time, value


def odd_points(chart: GlobChart, lane: int) -> tuple[Floats, Floats]:
    """Returns x and y of a stand-in for each column's values that have no place on the axis."""
    stack = chart.stack
    rows = stack.raw.flags[lane * stack.rows : (lane + 1) * stack.rows, : stack.raw.used]
    flags = np.bitwise_or.reduce(rows)
    parts = [(chart.xs[flags & flag > 0], value) for flag, value in _FLAGGED]
    ys = [np.full(len(xs), value) for xs, value in parts]
    return np.concatenate([xs for xs, _ in parts]), np.concatenate(ys)


def _lanes(painter: Painter, box: Box, chart: GlobChart) -> Iterator[tuple[int, Box]]:
    """Labels the lanes, and yields the number and the box of each."""
    labels = tuple(look.label for look in chart.lanes.values())
    for lane, cell in zip(chart.lanes, box.cells(len(labels), 1, _GAP), strict=True):
        if chart.has_lanes:
            look = shortened(painter, chart.lanes[lane], cell.width - 8, labels)
            draw_badge(painter, cell.left, cell.top + 8, look)
        yield lane, cell.inset(top=19 * chart.has_lanes)


def _draw_steps(painter: Painter, area: Box, chart: GlobChart) -> None:
    """Keeps the labels within the area's width, so that those of two lanes never meet."""
    free_from = -np.inf
    for share, label in chart.x_span.step_ticks(room_for_ticks(area)[0], chart.origin):
        half = painter.measure(label, TICK_SIZE) / 2
        x = min(max(area.left + share * area.width, area.left + half - 3), area.right - half)
        if x - half >= free_from and 2 * half < area.width:
            painter.text(x, area.bottom + 11, label, painter.theme.muted, TICK_SIZE, align="centre")
            free_from = x + half + _GAP


def _draw_maps(
    painter: Painter, box: Box, scene: Scene, chart: GlobChart, landmarks: list[Spot]
) -> None:
    names = chart.stack.names
    rest = draw_colour_bar(painter, box.inset(bottom=14), chart.shading)
    box = box._replace(width=rest.width)
    places = range(0, len(names), -(-len(names) // max(1, int((box.height - 36) / _LINE))))
    labels = chart.labels(places)
    indent = min(max(painter.measure(label, TICK_SIZE) for label in labels), box.width * 0.3) + 6
    rows = Span(chart.first_name, chart.first_name + len(names))
    for lane, cell in _lanes(painter, box.inset(left=indent), chart):
        area = cell.inset(top=_MARKS * bool(chart.stack.nonfinite.any()), bottom=18)
        axes = Axes(area, chart.x_span, rows, downward=True, origin=chart.origin)
        heat = HeatMap(chart, lane, int(area.height / _CELL), max(1, int(area.width / _CELL)))
        painter.picture(area, heat.pixels(painter.theme.muted))
        _draw_steps(painter, area, chart)
        x, y = odd_points(chart, lane)
        above = axes._replace(area=area.inset(top=-_MARKS), y=chart.values)
        strokes.mark_unplaceable(painter, above, x, y, NOT_FINITE)
        rings = []
        for spot in landmarks:
            if place := heat.place_of(spot):
                rings.append((*_middle(area, heat, *place), spot))
                _draw_ring(painter, *rings[-1][:2])
        scene.offer(axes, functools.partial(_read_map, chart, heat, area, rings))
    area = scene.axes[0].area
    for number, label in zip(places, labels, strict=True):
        height = area.top + (number + 0.5) * area.height / len(names)
        text = painter.shorten(label, indent - 5, TICK_SIZE, among=labels)
        painter.text(area.left - 5, height, text, painter.theme.muted, TICK_SIZE, align="right")


def _middle(area: Box, heat: HeatMap, row: int, slot: int) -> tuple[float, float]:
    x = area.left + (slot + 0.5) * area.width / heat.slots
    return x, area.top + (row + 0.5) * area.height / heat.rows


def _draw_ring(painter: Painter, x: float, y: float) -> None:
    angles = np.linspace(0, 2 * np.pi, 25)
    for colour, width in ((painter.theme.ink, 3), (painter.theme.card, 1.5)):
        painter.line(x + _RING * np.cos(angles), y + _RING * np.sin(angles), colour, width)


def _read_map(
    chart: GlobChart,
    heat: HeatMap,
    area: Box,
    rings: list[tuple[float, float, Spot]],
    x: float,
    y: float,
) -> Reading | None:
    if area.height / heat.rows < 2 * _RING:  # such a cell is hard to hit
        for across, down, spot in reversed(rings):
            if np.hypot(across - x, down - y) <= _RING:
                return chart.read(spot)
    row = min(int((y - area.top) / area.height * heat.rows), heat.rows - 1)
    slot = min(int((x - area.left) / area.width * heat.slots), heat.slots - 1)
    return chart.read(heat.spot_at(row, slot))


def _draw_lines(painter: Painter, box: Box, scene: Scene, chart: GlobChart) -> None:
    stack, box = chart.stack, _draw_key(painter, box, chart)
    ticks = chart.values.ticks(room_for_ticks(box)[1])
    indent = tick_indent(painter, ticks)
    for lane, cell in _lanes(painter, box.inset(left=indent), chart):
        own = [(share, "") for share, _ in ticks] if scene.axes else ticks
        area = draw_axes(painter, cell.inset(left=-tick_indent(painter, own)), [], own)
        _draw_steps(painter, area, chart)
        axes = Axes(area, chart.x_span, chart.values, origin=chart.origin)
        slots = max(1, int(area.width))
        raw = chart.cells(stack.raw, lane, stack.rows, slots)
        if not len(raw.slots):
            scene.axes.append(axes)
            continue
        with painter.clipped(area.grown(strokes.OVERHANG)):
            _draw_rows(painter, axes, chart, raw, 1 if stack.smooth is stack.raw else 0.28)
            if stack.smooth is not stack.raw:
                smooth = chart.cells(stack.smooth, lane, stack.rows, slots)
                _draw_rows(painter, axes, chart, smooth, 1)
        strokes.mark_unplaceable(painter, axes, *odd_points(chart, lane), NOT_FINITE)
        scene.offer(axes, functools.partial(_read_lines, chart, raw, axes))


def _draw_key(painter: Painter, box: Box, chart: GlobChart) -> Box:
    """Draws the colours of the lines between the first name and the last."""
    y, muted, room = box.top + 7, painter.theme.muted, box.width / 3
    ends = chart.labels((0, -1))
    first, last = (painter.shorten(label, room, TICK_SIZE, among=ends) for label in ends)
    bar = Box(
        box.left + painter.text(box.left, y, first, muted, TICK_SIZE) + 5, y - 3, room - 10, 6
    )
    shades = chart.line_colours(np.linspace(0, 1, min(chart.stack.rows, 64))[np.newaxis])
    painter.picture(bar, np.rint(255 * shades).astype(np.uint8))
    painter.text(bar.right + 5, y, last, muted, TICK_SIZE)
    return box.inset(top=_LINE + 4)


def _draw_rows(painter: Painter, axes: Axes, chart: GlobChart, cells: Cells, alpha: float) -> None:
    area, slots = axes.area, max(1, int(axes.area.width))
    if len(cells.low) > _MOST_STROKED:
        _draw_crowd(painter, area, chart, *chart.extent(cells, slots), alpha)
        return
    low, high = chart.extent(cells, slots)
    columns = painter.size_of(area)[0]
    slot_of = np.arange(columns) * slots // columns
    xs = area.left + (cells.slots + 0.5) * area.width / slots
    for row in range(len(cells.low)):
        is_band = bool((cells.low[row] < cells.high[row]).any())
        colour: Colour = faded(chart.colour_of(row), alpha * (0.75 if is_band else 1))
        if is_band:
            top, bottom = (area.bottom - side[row, slot_of] * area.height for side in (high, low))
            strokes.fill_columns(painter, area, top, bottom, colour)
        else:
            own = ~np.isnan(cells.low[row]) | (cells.flags[row] > 0)
            ys = axes.ys(cells.low[row, own])
            strokes.draw_path(painter, xs[own], ys, colour, dotted=len(ys) <= _MOST_DOTS)


def _draw_crowd(
    painter: Painter, area: Box, chart: GlobChart, low: Floats, high: Floats, alpha: float
) -> None:
    """Gives each pixel the mean colour of the lines that cover it, so that none hides another.

    A line adds itself where it begins in a column, and takes itself off where it ends. A running
    sum then has all lines, at a cost that does not depend on how tall they are.
    """
    height, (count, slots) = painter.size_of(area)[1], low.shape
    rows, columns = np.nonzero(low <= high)
    half = strokes.LINE_WIDTH / 2 * painter.scale
    starts, ends = (
        np.rint((1 - side[rows, columns]) * height + shift).clip(0, height).astype(np.intp) * slots
        + columns
        for side, shift in ((high, -half), (low, half))
    )

    def total(weights: Floats | None) -> Floats:
        size = (height + 1) * slots
        changes = np.bincount(starts, weights, size) - np.bincount(ends, weights, size)
        return np.asarray(changes.reshape(-1, slots).cumsum(axis=0)[:-1])

    covering, sums = total(None), total(rows.astype(float))
    # Beside a lone spike there is nothing, and it would be only a hairline.
    is_bare = covering == 0
    covering, sums = (
        np.where(is_bare, np.pad(array, ((0, 0), (1, 0)))[:, :-1], array)
        for array in (covering, sums)
    )
    palette = np.rint(255 * chart.line_colours(np.linspace(0, 1, count))).astype(np.uint8)
    palette[:, 3] = round(255 * alpha)
    palette = np.concatenate([palette, [to_bytes((0, 0, 0, 0))]])
    places = np.where(covering > 0, np.rint(sums / np.maximum(covering, 1)), -1).astype(np.intp)
    painter.picture(area, palette[places])


def _read_lines(chart: GlobChart, cells: Cells, axes: Axes, x: float, y: float) -> Reading | None:
    """Reads the point that is nearest to the pointer. A mark at the edge counts as one."""
    area = axes.area
    across = abs(area.left + cells.slots + 0.5 - x)
    near = np.flatnonzero(across <= max(_REACH, across.min()))
    flags = cells.flags[:, near]
    edges = np.where(flags & (extremes.NAN | extremes.ABOVE), area.top + 5, area.bottom - 5)
    heights = [axes.ys(cells.low[:, near]), axes.ys(cells.high[:, near])]
    heights.append(np.where(flags > 0, edges, np.nan))
    distances = np.hypot(np.stack(heights) - y, across[near])
    side, row, column = map(int, np.unravel_index(np.nanargmin(distances), distances.shape))
    spot = chart.spot_in(cells, slice(row, row + 1), near[column], ("low", "high", "flag")[side])
    reading, place = chart.read(spot), (area.left + cells.slots[near[column]] + 0.5)
    mark = (float(place), float(heights[side][row, column]), chart.colour_of(row))
    return reading._replace(marks=[mark]) if reading and area.holds(*mark[:2]) else reading

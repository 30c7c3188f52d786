"""The panel of a glob: a heat map of half blocks, or lines of braille."""

import os

import numpy as np
from rich.color import Color
from rich.segment import Segment
from rich.style import Style

from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import ALERT, BOLD, DIM, Row, Size, coloured, span
from plotcast.viewer.fronts.terminal.charts import ACROSS, DOWN, Plane, tick_row
from plotcast.viewer.lines.extremes import NOT_FINITE
from plotcast.viewer.panels.glob_chart import GlobChart, HeatMap, Spot
from plotcast.viewer.panels.globs import odd_points
from plotcast.viewer.panels.scene import Scene

_SHADES = "░▒▓█"  # in place of colours
_MOST_BANDS = 16
_WIDEST_LABEL = 24


def glob_rows(scene: Scene, size: Size, cursor: float | None, down: int) -> tuple[list[Row], int]:
    """Returns the rows, and `down` within its bounds.

    `cursor` is the share of x at which a value is read. `down` is the row of the heat map that is
    read, from 1. With 0 it is the whole column.
    """
    chart = GlobChart(scene)
    room = Size(size.width, size.height - 1 - chart.has_lanes - chart.is_map)
    draw = _maps if chart.is_map else _lines
    rows, spots, down = draw(scene, chart, room, cursor, down)
    if readings := [reading for spot in spots if (reading := chart.read(spot))]:
        said = [
            span(
                f"{title}  ·  {text}  ",
                BOLD + coloured(look.colour) if look and look.label else BOLD,
            )
            for title, ((look, text), *_), _ in readings
        ]
    else:
        said = [
            span(" ".join(chart.summary(spot)) + "   ", ALERT if spot.part == "flag" else DIM)
            for spot in reversed(chart.landmarks())
        ]
    return [said, *rows], down


def _maps(
    scene: Scene, chart: GlobChart, size: Size, cursor: float | None, down: int
) -> tuple[list[Row], list[Spot | None], int]:
    count, height = len(chart.stack.names), max(1, size.height - 1)
    has_colours = not os.environ.get("NO_COLOR")
    height = min(height, count)
    labels = chart.labels(-(-line * count // height) for line in range(height))
    indent = min(max(map(len, labels)), _WIDEST_LABEL, size.width // 4)
    width = max(1, (size.width - indent) // len(chart.lanes) - 1)
    down = min(down, chart.stack.rows, height * (1 + has_colours))
    rows = [[span(f"{cells.short_label(text, indent, labels):>{indent}}", DIM)] for text in labels]
    rows.append([span(" " * indent)])
    spots = []
    for lane in chart.lanes:
        heat = HeatMap(chart, lane, height * (1 + has_colours), width)
        of_half = np.arange(2 * height) * heat.rows // (2 * height)
        part = _blocks(chart, heat, of_half) if has_colours else _shades(chart, heat)
        if cursor is not None:
            slot = min(int(cursor * width), width - 1)
            spots.append(heat.spot_at(down - 1, slot) if down else heat.spot_of_column(slot))
            if spots[-1] and (place := heat.place_of(spots[-1])):
                line = int(of_half.searchsorted(place[0])) // 2
                part[line][slot] = span("+", cells.CHOSEN)
        ticks = chart.x_span.step_ticks(max(2, width // 10), chart.origin)
        for row, own in zip(rows, [*part, tick_row(ticks, 0, width)], strict=False):
            row += [span(" "), *cells.fitted(list(Segment.simplify(own)), width)]
    names = Span(chart.first_name, chart.first_name + count)
    area = Box(0, 0, width * ACROSS, height * DOWN)
    scene.axes.append(Axes(area, chart.x_span, names, downward=True, origin=chart.origin))
    return [*_lane_labels(chart, indent, width), *rows, _key(chart, has_colours)], spots, down


def _blocks(chart: GlobChart, heat: HeatMap, of_half: np.ndarray) -> list[Row]:
    """Returns a segment for each character, whose upper and lower half are a cell each."""
    pixels = heat.pixels(cells.THEME.muted)[of_half].tolist()
    colours = [[Color.from_rgb(*rgb) if alpha else None for *rgb, alpha in row] for row in pixels]
    return [
        [
            Segment("▀", Style(color=upper, bgcolor=lower))
            if upper
            else Segment("▄" if lower else " ", Style(color=lower))
            for upper, lower in zip(*halves, strict=True)
        ]
        for halves in zip(colours[::2], colours[1::2], strict=True)
    ]


def _shades(chart: GlobChart, heat: HeatMap) -> list[Row]:
    shares = chart.shading.span.share(heat.values)
    places = np.nan_to_num(shares * len(_SHADES)).clip(0, len(_SHADES) - 1).astype(int)
    characters = np.array(list(_SHADES))[places]
    characters[np.isnan(shares)] = " "
    characters[np.isnan(shares) & (heat.flags > 0)] = "▼"
    characters[heat.flags & NOT_FINITE > 0] = "×"
    return [list(map(span, row)) for row in characters.tolist()]


def _key(chart: GlobChart, has_colours: bool) -> Row:
    shades = chart.shading.colours(np.linspace(0, 1, 12)).tolist()
    bar = (
        [span("█", coloured(tuple(shade))) for shade in shades] if has_colours else [span(_SHADES)]
    )
    low, high, log = chart.shading.span
    end = f" {numbers.number(high)}{' (log)' * log}"
    return [span(f"{numbers.number(low)} ", DIM), *bar, span(end, DIM)]


def _lines(
    scene: Scene, chart: GlobChart, size: Size, cursor: float | None, down: int
) -> tuple[list[Row], list[Spot | None], int]:
    stack, width = chart.stack, size.width // len(chart.lanes)
    rows: list[Row] = [[] for _ in range(size.height)]
    spots: list[Spot | None] = []
    for lane in chart.lanes:
        plane = Plane(
            Size(width, size.height),
            *(chart.x_span, chart.values),
            lambda most: chart.x_span.step_ticks(most, chart.origin),
            chart.origin,
        )
        area = plane.axes.area
        for grid in dict.fromkeys([stack.raw, stack.smooth]):
            found = chart.cells(grid, lane, _MOST_BANDS, int(area.width))
            if not len(found.slots):
                continue
            low, high = chart.extent(found, int(area.width))
            for row, sides in enumerate(zip(high, low, strict=True)):
                style = coloured(chart.colour_of(int(found.row_ends[row]) % stack.rows))
                top, bottom = ((1 - side) * area.height for side in sides)
                is_faint = grid is not stack.smooth
                plane.canvas.columns(
                    top, bottom, style + DIM if is_faint else style, faint=is_faint
                )
        plane.mark_odd(*odd_points(chart, lane), ALERT, (-np.inf, np.inf))
        if cursor is not None:
            plane.canvas.rule(cursor * area.width, DIM)
            slots = int(area.width) // ACROSS
            spots.append(HeatMap(chart, lane, 1, slots).spot_of_column(int(cursor * (slots - 1))))
        for row_so_far, own in zip(rows, plane.rows(), strict=False):
            row_so_far += cells.fitted(own, width)
        scene.axes.append(plane.axes)
    return [*_lane_labels(chart, 0, width - 1), *rows], spots, down


def _lane_labels(chart: GlobChart, indent: int, width: int) -> list[Row]:
    labels, row = tuple(look.label for look in chart.lanes.values()), [span(" " * indent)]
    for label, colour in chart.lanes.values():
        row += cells.fitted(
            [span(" " + cells.short_label(label, width, labels), coloured(colour))], width + 1
        )
    return [row] if chart.has_lanes else []

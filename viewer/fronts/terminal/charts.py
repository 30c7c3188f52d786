"""Scalars and curves as braille characters, each of which has 2 × 4 dots and one colour."""

import itertools
import os
import string
from collections.abc import Callable, Sequence

import numpy as np
from rich.segment import Segment
from rich.style import Style

from plotcast.plots import Curve
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.reduction import envelope
from plotcast.viewer.drawing.scales import Floats, Span, Ticks
from plotcast.viewer.fronts.terminal import cells
from plotcast.viewer.fronts.terminal.cells import BOLD, DIM, PLAIN, Row, Size, coloured, span
from plotcast.viewer.lines.samples import Outline
from plotcast.viewer.panels.chart import Chart, is_number, read, single_numbers
from plotcast.viewer.panels.marks import in_sight
from plotcast.viewer.panels.plane import plane_spans
from plotcast.viewer.panels.scene import LabelledText, Lines, Look, Scene

ACROSS, DOWN = 2, 4
_BLANK = 0x2800
_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_MOST_PASSES = 16
_LABEL_WIDTH = 7
_SHORTEST_LABEL = 12


class Canvas:
    """A grid of braille dots. Positions are in dots from the top left."""

    def __init__(self, size: Size) -> None:
        self.area = Box(0, 0, size.width * ACROSS, size.height * DOWN)
        self._size = size
        shape = (size.height, size.width)
        # A cell has one colour, so faint dots show only where there are no others.
        self._dots = np.zeros((2, *shape), np.int64)
        self._owners = np.zeros((2, *shape), np.intp)
        self._styles = [PLAIN]
        self._marks: dict[tuple[int, int], tuple[str, Style]] = {}

    def line(self, xs: Floats, ys: Floats, style: Style, *, faint: bool = False) -> None:
        self.columns(*self.extremes(xs, ys), style, faint=faint)

    def extremes(self, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
        """Returns a line's top and bottom in each column of dots.

        Where x runs backwards, the line starts anew, and the jump itself is not drawn.
        """
        turns = np.flatnonzero(xs[1:] < xs[:-1]) + 1
        if len(turns) > _MOST_PASSES:
            order = xs.argsort(kind="stable")
            xs, ys, turns = xs[order], ys[order], turns[:0]
        tops, bottoms = np.full((2, len(turns) + 1, int(self.area.width)), np.nan)
        for number, (x, y) in enumerate(zip(np.split(xs, turns), np.split(ys, turns), strict=True)):
            if len(x):
                tops[number], bottoms[number] = envelope(x, y, int(self.area.width))
        return np.fmin.reduce(tops), np.fmax.reduce(bottoms)

    def columns(self, top: Floats, bottom: Floats, style: Style, *, faint: bool = False) -> None:
        height = self.area.height
        rows = np.arange(height)[:, np.newaxis]
        top = np.where(top == height, height - 1, np.floor(top))  # the lower limit is inside
        dots = ((rows >= top) & (rows <= bottom)).reshape(self._size.height, DOWN, -1, ACROSS)
        bits = np.einsum("rdca,da->rc", dots, _BITS)
        self._styles.append(style)
        self._dots[int(faint)] |= bits
        self._owners[int(faint)][bits > 0] = len(self._styles) - 1

    def mark(self, x: float, y: float, character: str, style: Style) -> None:
        """Puts a character in place of the dots of one cell."""
        if self.area.holds(x, y):
            row = min(int(y // DOWN), self._size.height - 1)
            self._marks[row, min(int(x // ACROSS), self._size.width - 1)] = (character, style)

    def rule(self, x: float, style: Style, character: str = "│") -> None:
        """Draws a vertical line behind all else."""
        column = min(max(0, int(x // ACROSS)), self._size.width - 1)
        for row in np.flatnonzero(~self._dots[:, :, column].any(axis=0)).tolist():
            self._marks.setdefault((row, column), (character, style))

    def rows(self) -> list[Row]:
        is_strong = self._dots[0] > 0
        dots, owners = (np.where(is_strong, a[0], a[1]) for a in (self._dots, self._owners))
        codes = np.where(dots > 0, _BLANK + dots, ord(" "))
        styles = list(self._styles)
        for place, (character, style) in self._marks.items():
            codes[place], owners[place] = ord(character), len(styles)
            styles.append(style)
        return [
            _styled_row(*pair, styles) for pair in zip(codes.tolist(), owners.tolist(), strict=True)
        ]


def _styled_row(codes: list[int], owners: list[int], styles: list[Style]) -> Row:
    text, start, row = "".join(map(chr, codes)), 0, []
    for owner, alike in itertools.groupby(owners):
        end = start + len(list(alike))
        row.append(Segment(text[start:end], styles[owner]))
        start = end
    return row


def scalar_rows(scene: Scene, size: Size, cursor: float | None) -> list[Row]:
    """Draws a panel of scalars. `cursor` is the share of x at which values are read."""
    chart = Chart(scene)
    if is_number(scene):
        found = single_numbers(scene.lines)
        entries = [
            LabelledText(look, f"{numbers.number(value, 6)}  {detail}")
            for look, value, detail in found
        ]
        return [[], *_legend(entries, size.width, size.height - 1, _keys(()), one_a_row=True)]
    if label := chart.x_label():
        scene.counts.append(f"x: {label}")
    columns, most = (size.width - _LABEL_WIDTH) * ACROSS, max(1, size.height // 5)
    outlines = chart.outlines(columns)
    y_span = chart.y_span([outline for own in outlines for outline in own], columns)
    keys = _keys([lines.look for lines in chart.lines])
    if cursor is None:
        legend = _legend(chart.legend(), size.width, most, keys)
    else:
        legend = [[]] * (1 + min(len(chart.lines), 2 * most))
    room = Size(size.width, size.height - len(legend))
    plane = Plane(room, chart.x_span, y_span.limited(scene.style.ylim), chart.x_ticks, chart.origin)
    for lines, own in zip(chart.lines, outlines, strict=True):
        _draw_lines(plane, chart, lines, own, keys(lines.look))
    scene.axes.append(axes := plane.axes)
    for x, mark in in_sight(axes, chart.step_marks()):
        plane.canvas.rule(x, coloured(mark.colour(cells.THEME)), "┊")
    if cursor is not None:
        plane.canvas.rule(x := cursor * axes.area.width, DIM)
        reading = read(axes, chart.lines, chart.scalar, x, 0)
        rows = _legend(reading.entries, size.width, len(legend) - 1, keys, one_a_row=True)
        legend = cells.boxed([[span(reading.title, BOLD)], *rows], Size(size.width, len(legend)))
    return [*legend, *plane.rows()]


def curve_rows(scene: Scene, curves: Sequence[Curve], size: Size) -> list[Row]:
    """Draws `curves`, of which there is one for each of the scene's layers."""
    spans = plane_spans(scene, curves, 0)
    lines: list[tuple[Look, Outline]] = []
    for layer, curve in zip(scene.layers, curves, strict=True):
        for label, line in zip(curve.labels, curve.lines, strict=True):
            name = " ".join(filter(None, [layer.look.label, label]))
            is_alone = len(curve.lines) == 1
            colour = layer.look.colour if is_alone else cells.THEME.hue(len(lines))
            lines.append((Look(name, colour), line))
    keys = _keys([look for look, _ in lines])
    entries = [LabelledText(look, "") for look, _ in lines]
    legend = _legend(entries, size.width, max(1, size.height // 5), keys)
    plane = Plane(Size(size.width, size.height - len(legend)), *spans, spans[0].ticks)
    for look, (x, y) in lines:
        plane.stroke((x, y), coloured(look.colour), key=keys(look))
        plane.mark_odd(x, y, coloured(look.colour), (-np.inf, np.inf))
    scene.axes.append(plane.axes)
    return [*legend, *plane.rows()]


class Plane:
    """A canvas with tick labels to its left and beneath it."""

    def __init__(
        self, size: Size, x: Span, y: Span, x_ticks: Callable[[int], Ticks], origin: int = 0
    ) -> None:
        height = max(1, size.height - 1)
        self._y_ticks = y.ticks(max(2, height // 2))
        self._indent = 1 + max([_LABEL_WIDTH - 2, *(len(label) for _, label in self._y_ticks)])
        self._size = Size(max(1, size.width - self._indent - 1), height)
        self._x_ticks = x_ticks(max(2, self._size.width // 10))
        self.canvas = Canvas(self._size)
        self.axes = Axes(self.canvas.area, x, y, origin=origin)

    def stroke(self, line: Outline, style: Style, *, faint: bool = False, key: str = "") -> None:
        xs, ys = strokes.to_pixels(self.axes, *line)
        self.canvas.line(xs, ys, style + DIM if faint else style, faint=faint)
        area = self.axes.area
        inside = np.flatnonzero((xs >= 0) & (xs <= area.width) & (ys >= 0) & (ys <= area.height))
        if key and len(inside):
            self.canvas.mark(xs[inside[-1]], ys[inside[-1]], key, BOLD)

    def mark_odd(self, x: Floats, y: Floats, style: Style, usual: tuple[float, float]) -> None:
        """Marks the values that are off the axis, at the edge beyond which they lie."""
        is_below = (y < usual[0]) | (y <= 0 if self.axes.y.log else y == -np.inf)
        for character, height, is_odd in (
            ("▲", 0, (y > usual[1]) | (y == np.inf)),
            ("▼", self.axes.area.height, is_below),
            ("×", 0, np.isnan(y)),
        ):
            for place in np.unique(np.floor(self.axes.xs(x[is_odd]))).tolist():
                self.canvas.mark(place, height, character, style)

    def rows(self) -> list[Row]:
        width, height = self._size
        labels = {min(int((1 - share) * height), height - 1): text for share, text in self._y_ticks}
        rows = [
            [span(f"{labels.get(n, ''):>{self._indent}}{'┤' if n in labels else '│'}", DIM), *row]
            for n, row in enumerate(self.canvas.rows())
        ]
        return [*rows, tick_row(self._x_ticks, self._indent + 1, width)]


def tick_row(ticks: Ticks, indent: int, width: int) -> Row:
    """Returns the labels of an axis that is `width` characters long, and follows the indent."""
    row = ""
    for share, text in ticks:
        middle = indent + min(int(share * width), width - 1)
        start = max(0, min(middle - len(text) // 2, indent + width - len(text)))
        row = row.ljust(start) + text if start > len(row) or not row else row
    return [span(row, DIM)]


def _draw_lines(plane: Plane, chart: Chart, lines: Lines, own: list[Outline], key: str) -> None:
    axes, style = plane.axes, coloured(lines.look.colour)
    columns = int(axes.area.width)
    if len(lines.raw) > 1:
        extremes = [plane.canvas.extremes(*strokes.to_pixels(axes, *outline)) for outline in own]
        tops, bottoms = zip(*extremes, strict=True)
        for edge in (np.fmin.reduce(tops), np.fmax.reduce(bottoms)):
            plane.canvas.columns(edge, edge, style + DIM, faint=True)
        plane.stroke(chart.mean_line(lines, axes, columns)[:2], style, key=key)
    elif chart.style.smoothing:
        plane.stroke(own[0], style, faint=True)
        plane.stroke(lines.smooth[0].samples(axes.x, columns).outline(), style, key=key)
    else:
        plane.stroke(own[0], style, key=key)
    for line in lines.raw if chart.is_marked or np.isfinite(chart.usual).any() else ():
        plane.mark_odd(*line.samples(axes.x, columns).outline(), style, chart.usual)


def _keys(looks: Sequence[Look]) -> Callable[[Look], str]:
    """Gives each line a letter if colours are turned off, so that the legend can name it."""
    is_needed = len(looks) > 1 and os.environ.get("NO_COLOR")
    letters = dict(zip(looks, string.ascii_letters, strict=False)) if is_needed else {}
    return lambda look: letters.get(look, "")


def _legend(
    entries: Sequence[LabelledText],
    width: int,
    most: int,
    keys: Callable[[Look], str],
    *,
    one_a_row: bool = False,
) -> list[Row]:
    """Returns the legend in at most `most` rows, and says how many entries it leaves out."""
    labels = tuple(look.label for look, _ in entries if look)
    across = 1 if one_a_row else -(-len(entries) // most)
    rows: list[Row] = [[]]
    for number, (look, text) in enumerate(entries):
        rest = len(entries) - number
        room = max(_SHORTEST_LABEL, width // across - len(text) - 5)
        item = [span(text.rstrip(), BOLD)] if text else []
        if look and look.label:
            label = cells.short_label(look.label, room, labels)
            item.insert(0, span(f"{keys(look) or '●'} {label} ", coloured(look.colour)))
        more = [span(f"+{rest:,} more", DIM)]
        # The last row keeps room to say what did not fit.
        reserve = cells.width_of(more) + 2 if len(rows) == most and rest > 1 else 0
        if rows[-1] and (one_a_row or cells.width_of([*rows[-1], *item]) + reserve > width):
            if len(rows) == most:
                rows[-1] = cells.apart(rows[-1], more, width)
                break
            rows.append([])
        rows[-1] += [*item, span("  ")] if item else []
    return [row for row in rows if row]

"""Lines as braille characters, each of which has 2 × 4 dots and one colour."""

import itertools

import numpy as np
from rich.segment import Segment
from rich.style import Style

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.reduction import envelope
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.fronts.terminal.cells import PLAIN, Row, Size

ACROSS, DOWN = 2, 4
_BLANK = 0x2800
_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_MOST_PASSES = 16


class Canvas:
    """Positions are in dots from the top left."""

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
        """A line's top and bottom in each column of dots. It never runs backwards."""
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
        """In place of the dots of that cell."""
        if self.area.holds(x, y):
            row = min(int(y // DOWN), self._size.height - 1)
            self._marks[row, min(int(x // ACROSS), self._size.width - 1)] = (character, style)

    def rule(self, x: float, style: Style) -> None:
        """A vertical line behind all else."""
        column = min(max(0, int(x // ACROSS)), self._size.width - 1)
        for row in np.flatnonzero(~self._dots[:, :, column].any(axis=0)).tolist():
            self._marks.setdefault((row, column), ("│", style))

    def rows(self) -> list[Row]:
        is_strong = self._dots[0] > 0
        dots, owners = (np.where(is_strong, a[0], a[1]) for a in (self._dots, self._owners))
        codes = np.where(dots > 0, _BLANK + dots, ord(" "))
        styles = list(self._styles)
        for place, (character, style) in self._marks.items():
            codes[place], owners[place] = ord(character), len(styles)
            styles.append(style)
        return [_row(*each, styles) for each in zip(codes.tolist(), owners.tolist(), strict=True)]


def _row(codes: list[int], owners: list[int], styles: list[Style]) -> Row:
    text, start, row = "".join(map(chr, codes)), 0, []
    for owner, alike in itertools.groupby(owners):
        end = start + len(list(alike))
        row.append(Segment(text[start:end], styles[owner]))
        start = end
    return row

"""The dashboard: a header, the findings and a grid of panels, as one picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.dashboard.header import banner_height, draw_banner, draw_header
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.raster import Raster
from plotcast.viewer.panels.scene import Scene
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

HEADER_HEIGHT = 48
GAP = 10
PLOT_SIZE = (640, 400)
_PANEL_SIZE = (400, 270)
_SMALLEST_PANEL = (300, 220)
_PANEL_ASPECT = 1.5


def capacity(width: float, height: float) -> tuple[int, int]:
    """Returns the most columns and rows that stay readable in this many logical pixels."""
    columns = int((width - GAP) / (_SMALLEST_PANEL[0] + GAP))
    rows = int((height - HEADER_HEIGHT) / (_SMALLEST_PANEL[1] + GAP))
    return max(1, columns), max(1, rows)


def fitting_grid(count: int, width: float, height: float) -> tuple[int, int]:
    most_columns, most_rows = capacity(width, height)
    columns, _ = Box(0, 0, width, height).best_grid(max(1, count), _PANEL_ASPECT)
    columns = min(most_columns, max(columns, math.ceil(count / most_rows)))
    return columns, max(1, math.ceil(count / columns))


class Overview(NamedTuple):
    """The layout of a picture that is as tall as its panels need."""

    keys: list[PanelKey]
    size: tuple[int, int]
    """Its width and height in logical pixels."""
    grid: tuple[int, int]
    note: str


def overview_of(panels: Panels, most: int, hint: str, most_columns: int = 4) -> Overview:
    """Lays out the first `most` panels. If there are more, the note says so and gives the hint."""
    keys, total = panels.keys[:most], len(panels.keys)
    count = len(keys)
    columns = min(most_columns, 4 if count > 9 else 2 if count == 4 else max(1, min(3, count)))
    rows = max(1, math.ceil(count / columns))
    width, height = PLOT_SIZE if columns == 1 else _PANEL_SIZE
    size = (columns * (width + GAP) + GAP, rows * (height + GAP) + top_height(panels))
    note = f"{count} of {total:,} panels; {hint}" if total > count else ""
    return Overview(keys, size, (columns, rows), note)


def top_height(panels: Panels) -> int:
    """Returns the height of the header and the findings together."""
    return HEADER_HEIGHT + banner_height(panels, GAP)


def draw_top(painter: Painter, panels: Panels, note: str) -> None:
    width = painter.box.width - 2 * GAP
    draw_header(painter, Box(GAP + 2, 0, width - 4, HEADER_HEIGHT), panels, note)
    if height := banner_height(panels, GAP):
        draw_banner(painter, Box(GAP, HEADER_HEIGHT, width, height - GAP), panels)


class Dashboard:
    """Keeps its picture between frames, and draws only the panels that changed."""

    def __init__(self, panels: Panels, waiting_text: str) -> None:
        self.scenes: dict[PanelKey, tuple[Box, Scene]] = {}
        """The panels in the picture, and where each is."""
        self._panels = panels
        self._waiting_text = waiting_text
        self._layout: object = None
        self._top = HEADER_HEIGHT
        self._page = self._tile = Raster(1, 1, 1)
        self._versions: dict[PanelKey, object] = {}

    @property
    def banner_height(self) -> int:
        return banner_height(self._panels, GAP)

    def render(
        self,
        keys: Sequence[PanelKey],
        size: tuple[int, int],
        grid: tuple[int, int],
        scale: float,
        note: str = "",
        *,
        has_pointer: bool = True,
    ) -> Pixels:
        """Returns RGBA pixels of that `size`. The next call overwrites them."""
        theme = self._panels.theme
        top = self._top = top_height(self._panels)
        is_filtered = bool(self._panels.arrangement.members)
        if (layout := (tuple(keys), size, grid, scale, theme, is_filtered, top)) != self._layout:
            self._layout = layout
            self._page = Raster(*size, scale, theme)
            self._page.clear(theme.page)
            self._tile = Raster(*self._page.size_of(self._cells(grid)[0]), scale, theme)
            self._versions, self.scenes = {}, {}
            if not keys:
                text = "No plot matches the filter" if is_filtered else self._waiting_text
                self._page.paragraph(self._cells((1, 1))[0], text, theme.muted, 15)
        header = Raster(size[0], min(size[1], round(top * scale)), scale, theme)
        header.clear(theme.page)
        draw_top(header, self._panels, note)
        self._page.pixels[: len(header.pixels)] = header.pixels
        for key, cell in zip(keys, self._cells(grid), strict=False):
            if self._versions.get(key) != (version := self._panels.version(key)):
                self._versions[key] = version
                scene = draw_card(self._panels, self._tile, key)
                if has_pointer:  # a scene holds its data
                    self.scenes[key] = (cell, scene)
                self._paste(round(cell.left * scale), round(cell.top * scale))
        return self._page.pixels

    def render_overview(self, most: int, scale: float, hint: str, most_columns: int = 4) -> Pixels:
        """Draws the first `most` panels. If there are more, the header gives the hint."""
        keys, (width, height), grid, note = overview_of(self._panels, most, hint, most_columns)
        size = (round(width * scale), round(height * scale))
        return self.render(keys, size, grid, scale, note, has_pointer=False)

    def _cells(self, grid: tuple[int, int]) -> list[Box]:
        return self._page.box.inset(GAP, self._top, GAP, GAP).cells(*grid, GAP)

    def _paste(self, left: int, top: int) -> None:
        height, width = self._tile.pixels.shape[:2]
        target = self._page.pixels[top : top + height, left : left + width]
        target[:] = self._tile.pixels[: target.shape[0], : target.shape[1]]

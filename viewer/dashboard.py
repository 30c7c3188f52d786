"""The dashboard: a header and a grid of panels, as one picture."""

import math
from collections.abc import Sequence

from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.header import draw_header
from plotcast.viewer.panel import PanelKey, Panels

HEADER_HEIGHT = 48
GAP = 10
_SMALLEST_PANEL = (300, 220)
_PANEL_ASPECT = 1.5


def capacity(width: float, height: float) -> tuple[int, int]:
    """The most columns and rows that stay readable in this many logical pixels."""
    columns = int((width - GAP) / (_SMALLEST_PANEL[0] + GAP))
    rows = int((height - HEADER_HEIGHT) / (_SMALLEST_PANEL[1] + GAP))
    return max(1, columns), max(1, rows)


def fitting_grid(count: int, width: float, height: float) -> tuple[int, int]:
    most_columns, most_rows = capacity(width, height)
    columns, _ = Box(0, 0, width, height).best_grid(max(1, count), _PANEL_ASPECT)
    columns = min(most_columns, max(columns, math.ceil(count / most_rows)))
    return columns, max(1, math.ceil(count / columns))


class Dashboard:
    """Keeps its picture between frames, and draws only the panels that changed."""

    def __init__(self, panels: Panels, waiting_text: str) -> None:
        self._panels = panels
        self._waiting_text = waiting_text
        self._layout: object = None
        self._page = self._tile = Painter(1, 1, 1)
        self._versions: dict[PanelKey, object] = {}

    def render(
        self,
        keys: Sequence[PanelKey],
        size: tuple[int, int],
        grid: tuple[int, int],
        scale: float,
        note: str = "",
    ) -> Pixels:
        """RGBA of `size`, in the picture's own pixels. The next call overwrites it."""
        if (layout := (tuple(keys), size, grid, scale)) != self._layout:
            self._layout = layout
            self._start_page(size, grid, scale, empty=not keys)
        header = Painter(size[0], min(size[1], round(HEADER_HEIGHT * scale)), scale)
        header.clear(theme.PAGE)
        draw_header(header, header.box.inset(left=GAP + 2, right=GAP + 2), self._panels, note)
        self._page.pixels[: len(header.pixels)] = header.pixels
        for key, cell in zip(keys, self._cells(grid), strict=False):
            if self._versions.get(key) != (version := self._panels.version(key)):
                self._versions[key] = version
                self._panels.draw(self._tile, key)
                self._paste(round(cell.left * scale), round(cell.top * scale))
        return self._page.pixels

    def _start_page(
        self, size: tuple[int, int], grid: tuple[int, int], scale: float, *, empty: bool
    ) -> None:
        self._page = Painter(*size, scale)
        self._page.clear(theme.PAGE)
        self._tile = Painter(*self._page.size_of(self._cells(grid)[0]), scale)
        self._versions.clear()
        if empty:
            self._page.paragraph(self._cells((1, 1))[0], self._waiting_text, theme.MUTED, 15)

    def _cells(self, grid: tuple[int, int]) -> list[Box]:
        return self._page.box.inset(GAP, HEADER_HEIGHT, GAP, GAP).cells(*grid, GAP)

    def _paste(self, left: int, top: int) -> None:
        height, width = self._tile.pixels.shape[:2]
        target = self._page.pixels[top : top + height, left : left + width]
        target[:] = self._tile.pixels[: target.shape[0], : target.shape[1]]

"""All panels as one picture, one document or one web page."""

import functools
from typing import IO

from plotcast.support.progress import Progress
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.dashboard.grid import GAP, Dashboard, draw_top, overview_of, top_height
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.raster import to_png
from plotcast.viewer.drawing.theme import LIGHT
from plotcast.viewer.drawing.vector import vector_figure
from plotcast.viewer.export import documents, report
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

MOST_PANELS = 240  # in one picture
_HINT = "choose with --only, or export a PDF"


def write_png(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.write(to_png(Dashboard(panels, "").render_overview(MOST_PANELS, 1.5, _HINT)))


def write_svg(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    keys, size, grid, note = overview_of(panels, MOST_PANELS, _HINT)

    def draw_page(painter: Painter) -> None:
        painter.rectangle(painter.box, LIGHT.page)
        draw_top(painter, panels, note)

    def draw_panel(painter: Painter, key: PanelKey) -> None:
        progress(keys.index(key) / len(keys))
        draw_card(panels, painter, key)

    cells = Box(0, 0, *size).inset(GAP, top_height(panels), GAP, GAP).cells(*grid, GAP)
    parts = [
        (cell, functools.partial(draw_panel, key=key))
        for key, cell in zip(keys, cells, strict=False)
    ]
    file.write(documents.to_svg(vector_figure(size, LIGHT, draw_page, parts)))


def write_pdf(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.writelines(documents.write_pdf(panels, panels.keys, None, progress))


def write_html(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.writelines(report.write_report(panels, progress))

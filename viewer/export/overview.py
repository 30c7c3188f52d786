"""All panels as one picture, one document or one web page."""

import functools
from typing import IO

from plotcast.support.progress import Progress
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.dashboard.grid import GAP, HEADER_HEIGHT, Dashboard, overview_layout
from plotcast.viewer.dashboard.header import banner_height, draw_banner, draw_header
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
    keys = panels.keys[:MOST_PANELS]
    (width, height), grid = overview_layout(len(keys), 4)
    banner = banner_height(panels, GAP)
    size = (width, height + banner)
    total = len(panels.keys)
    note = f"{len(keys)} of {total:,} panels; {_HINT}" if len(keys) < total else ""

    def draw_page(painter: Painter) -> None:
        painter.rectangle(painter.box, LIGHT.page)
        draw_header(painter, Box(GAP + 2, 0, size[0] - 2 * GAP - 4, HEADER_HEIGHT), panels, note)
        if banner:
            draw_banner(painter, Box(GAP, HEADER_HEIGHT, width - 2 * GAP, banner - GAP), panels)

    def draw_panel(painter: Painter, key: PanelKey) -> None:
        progress(keys.index(key) / len(keys))
        draw_card(panels, painter, key)

    cells = Box(0, 0, *size).inset(GAP, HEADER_HEIGHT + banner, GAP, GAP).cells(*grid, GAP)
    parts = [
        (cell, functools.partial(draw_panel, key=key))
        for key, cell in zip(keys, cells, strict=False)
    ]
    file.write(documents.to_svg(vector_figure(size, LIGHT, draw_page, parts)))


def write_pdf(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.writelines(documents.write_pdf(panels, panels.keys, None, progress))


def write_html(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.writelines(report.write_report(panels, progress))

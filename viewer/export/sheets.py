"""All panels as one picture, one document or one web page."""

import base64
import functools
import html
from typing import IO

from plotcast.notices import printable
from plotcast.progress import Progress
from plotcast.viewer.dashboard.banner import banner_height, draw_banner
from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.dashboard.grid import GAP, HEADER_HEIGHT, Dashboard, sheet
from plotcast.viewer.dashboard.header import draw_header
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.drawing.theme import LIGHT, css
from plotcast.viewer.drawing.vector import vector_figure
from plotcast.viewer.export import documents
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

MOST_PANELS = 240  # in one picture
_HINT = "choose with --only, or export a PDF"
_REPORT_PANEL = (480, 320)
_STYLE = f"""
body {{ margin: 16px; font: 14px system-ui, sans-serif; }}
body {{ background: {css(LIGHT.page)}; color: {css(LIGHT.ink)}; }}
h2, figcaption {{ color: {css(LIGHT.muted)}; overflow-wrap: anywhere; }}
h2 {{ margin: 20px 0 8px; font-size: 14px; }}
div {{ display: grid; gap: 10px; }}
div {{ grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }}
pre {{ color: {css(LIGHT.alert)}; white-space: pre-wrap; overflow-wrap: anywhere; }}
figure {{ margin: 0; break-inside: avoid; }}
figcaption {{ margin: 0 12px; font-size: 12px; }}
img {{ width: 100%; height: auto; }}
"""


def write_png(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    file.write(to_png(Dashboard(panels, "").render_sheet(MOST_PANELS, 1.5, _HINT)))


def write_svg(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    keys = panels.keys[:MOST_PANELS]
    (width, height), grid = sheet(len(keys), 4)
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
    for number, part in enumerate(documents.write_pdf(panels, panels.keys)):
        progress(number / len(panels.keys))
        file.write(part)


def write_html(file: IO[bytes], panels: Panels, progress: Progress) -> None:
    """It has no script and loads nothing. Captions make names and last values searchable."""
    title = _text(", ".join(panels.catalog.runs.labels()))
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    file.write(
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n".encode()
    )
    for finding in panels.findings():
        file.write(f"<pre>{html.escape(finding.report)}</pre>\n".encode())
    width, height = _REPORT_PANEL
    painter, done = Raster(2 * width, 2 * height, 2), 0
    for heading, keys in panels.arrangement.sections():
        file.write(f"<h2>{_text(heading or 'other')}</h2>\n<div>\n".encode())
        for key in keys:
            progress((done := done + 1) / len(panels.keys))
            scene = draw_card(panels, painter, key)
            picture = base64.b64encode(to_png(painter.pixels)).decode()
            last = [
                f"{each.content.points['value'][-1]:.6g}"
                for each in scene.layers[:8]
                if len(each.content.points)
            ]
            caption = " · ".join(
                [
                    key.title,
                    *([f"last {', '.join(last)}"] if last else []),
                    *scene.alerts,
                    *scene.counts,
                ]
            )
            file.write(
                f'<figure><img alt="{_text(key.title)}" width="{width}" height="{height}" '
                f'src="data:image/png;base64,{picture}">'
                f"<figcaption>{_text(caption)}</figcaption></figure>\n".encode()
            )
        file.write(b"</div>\n")


def _text(text: str) -> str:
    return html.escape(printable(text))

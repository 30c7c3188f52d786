"""Panels as files: PNG, SVG, PDF and CSV."""

import io
import itertools
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from plotcast.support.progress import Progress, ignore_progress
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.drawing.vector import vector_figure
from plotcast.viewer.export.pages import Size, pages_of
from plotcast.viewer.export.rows import SERIES_COLUMNS, encode_points, encode_rows, inert
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_SCALE, _MOST_PIXELS = 2, 40_000_000
_LINES_IN_PICTURE = 1000
_LINES_ON_PAGE, _MOST_PAGES = 50, 100  # of one panel


def write_png(panels: Panels, key: PanelKey, size: Size | None = None) -> Iterator[bytes]:
    (((width, height), draw),) = pages_of(panels, key, size, _LINES_IN_PICTURE, 1)
    scale = _SCALE if width * height * _SCALE**2 <= _MOST_PIXELS else 1
    painter = Raster(round(width * scale), round(height * scale), scale, panels.theme)
    draw(painter)
    yield to_png(painter.pixels)


def write_svg(panels: Panels, key: PanelKey, size: Size | None = None) -> Iterator[bytes]:
    (page,) = pages_of(panels, key, size, _LINES_IN_PICTURE, 1)
    yield to_svg(vector_figure(page.size, panels.theme, page.draw))


def to_svg(figure: Figure) -> bytes:
    document = io.BytesIO()
    # Whatever the user's matplotlibrc says, since the file must stand alone.
    with matplotlib.rc_context({"svg.image_inline": True, "savefig.bbox": "standard"}):
        figure.savefig(document, format="svg", dpi=72)
    return document.getvalue()


def write_pdf(
    panels: Panels,
    keys: Sequence[PanelKey],
    size: Size | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[bytes]:
    """Writes a page for each panel, or several for a long table. It yields after each page."""
    document = io.BytesIO()
    with PdfPages(document, metadata={"Title": ", ".join(panels.catalog.runs.labels())}) as pages:
        for number, key in enumerate(keys):
            progress(number / len(keys))
            for page in pages_of(panels, key, size, _LINES_ON_PAGE, _MOST_PAGES):
                with matplotlib.rc_context({"savefig.bbox": "standard"}):
                    pages.savefig(vector_figure(page.size, panels.theme, page.draw), dpi=72)
                yield b""
    yield document.getvalue()


def has_csv(key: PanelKey) -> bool:
    return bool(key.entry.records or key.entry.has_lines)


def write_csv(panels: Panels, key: PanelKey) -> Iterator[bytes]:
    """Writes all of a series, whatever the zoom. Of frames, it writes those that are shown."""
    scene = panels.scene(key, panels.theme)
    if key.entry.records:
        return encode_rows(map(inert, key.entry.records(scene)))
    # Scalars may have millions of rows, so they have a faster way.
    series = (
        encode_points(layer.run, layer.worker, layer.name, layer.content.points)
        for layer in scene.layers
    )
    return itertools.chain(encode_rows(iter([SERIES_COLUMNS])), *series)

"""Panels as PNG, SVG and PDF."""

import functools
import io
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from plotcast.viewer.dashboard.card import draw_card
from plotcast.viewer.drawing.raster import Raster, to_png
from plotcast.viewer.drawing.vector import vector_figure
from plotcast.viewer.state.panels import Panels
from plotcast.viewer.state.view import PanelKey

_SIZE = (720, 450)
_SCALE = 2


def write_png(panels: Panels, key: PanelKey) -> Iterator[bytes]:
    painter = Raster(_SIZE[0] * _SCALE, _SIZE[1] * _SCALE, _SCALE, panels.theme)
    draw_card(panels, painter, key)
    yield to_png(painter.pixels)


def write_svg(panels: Panels, key: PanelKey) -> Iterator[bytes]:
    yield to_svg(_page(panels, key))


def to_svg(figure: Figure) -> bytes:
    document = io.BytesIO()
    # Whatever the user's matplotlibrc says, since the file must stand alone.
    with matplotlib.rc_context({"svg.image_inline": True, "savefig.bbox": "standard"}):
        figure.savefig(document, format="svg", dpi=72)
    return document.getvalue()


def write_pdf(panels: Panels, keys: Sequence[PanelKey]) -> Iterator[bytes]:
    """A page for each panel."""
    document = io.BytesIO()
    with PdfPages(document, metadata={"Title": ", ".join(panels.catalog.runs.labels())}) as pages:
        for key in keys:
            with matplotlib.rc_context({"savefig.bbox": "standard"}):
                pages.savefig(_page(panels, key), dpi=72)
            yield b""
    yield document.getvalue()


def _page(panels: Panels, key: PanelKey) -> Figure:
    return vector_figure(_SIZE, panels.theme, functools.partial(draw_card, panels, key=key))

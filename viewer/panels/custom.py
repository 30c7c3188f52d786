"""Custom plots: the user's code draws on a real matplotlib Axes."""

import warnings
import weakref
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.plots import Custom
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.layers import Layer, Remarks, side_by_side

_STYLE: Any = {
    "font.size": theme.TICK_SIZE,
    "text.color": theme.INK,
    "axes.edgecolor": theme.BORDER,
    "axes.labelcolor": theme.MUTED,
    "axes.prop_cycle": cycler(color=list(theme.WORKER_COLOURS)),
    "grid.color": theme.GRID,
    "xtick.color": theme.BORDER,
    "ytick.color": theme.BORDER,
    "xtick.labelcolor": theme.MUTED,
    "ytick.labelcolor": theme.MUTED,
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.02,
}

# A figure is slow to draw, so one worker's news must not redraw the others'.
_drawn: "weakref.WeakKeyDictionary[Custom, tuple[object, Pixels | str]]" = (
    weakref.WeakKeyDictionary()
)


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    for layer, cell in side_by_side(painter, box, layers, 1.2, remarks):
        geometry = (*painter.size_of(cell), painter.scale)
        drawn_at, result = _drawn.get(layer.latest, (None, ""))
        if drawn_at != geometry:
            result = _try_to_render(layer.latest, *geometry)
            _drawn[layer.latest] = (geometry, result)
        if isinstance(result, str):
            remarks.error = result
            painter.paragraph(cell, result, theme.ALERT)
        else:
            painter.picture(cell, result)


def _try_to_render(plot: Custom, width: int, height: int, scale: float) -> Pixels | str:
    try:
        return _render(plot.load(), width, height, scale)
    except PlotcastError as error:
        return str(error)
    except ModuleNotFoundError as error:
        return (
            f"This plot needs the module {error.name!r}, which the viewer cannot import. Install "
            "it, add it to PYTHONPATH, or use cloudpickle.register_pickle_by_value in the job."
        )
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code may do anything)
        return f"This plot raised {notices.describe(error)}"


def _render(plot: Any, width: int, height: int, scale: float) -> Pixels:
    dpi = 72 * scale
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would repeat with every frame
        # The half pixel keeps rounding from making the figure one too small.
        figure = Figure(((width + 0.5) / dpi, (height + 0.5) / dpi), dpi, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        getattr(plot, "draw", plot)(figure.add_subplot())
        canvas.draw()
        return np.array(canvas.buffer_rgba())

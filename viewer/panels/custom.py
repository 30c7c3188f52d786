"""Custom plots: the user's code draws on a real matplotlib Axes."""

import contextlib
import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.rcsetup import cycler

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.plots import Custom
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import LIGHT, TICK_SIZE
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import Scene

# Light in either theme, since the black lines of the user's code must stay visible.
_STYLE: Any = {
    "font.size": TICK_SIZE,
    "text.color": LIGHT.ink,
    "axes.edgecolor": LIGHT.border,
    "axes.labelcolor": LIGHT.muted,
    "axes.prop_cycle": cycler(color=list(LIGHT.hues)),
    "grid.color": LIGHT.grid,
    "xtick.color": LIGHT.border,
    "ytick.color": LIGHT.border,
    "xtick.labelcolor": LIGHT.muted,
    "ytick.labelcolor": LIGHT.muted,
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.02,
}

# A figure is slow to draw, so one worker's news must not redraw the others'.
_drawn: "weakref.WeakKeyDictionary[Custom, tuple[object, Pixels | str]]" = (
    weakref.WeakKeyDictionary()
)


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    for group, cell in side_by_side(painter, box, scene, 1.2):
        plot = group.layers[0].latest
        geometry = (*painter.size_of(cell), painter.scale)
        drawn_at, result = _drawn.get(plot, (None, ""))
        if drawn_at != geometry:
            result = _try_to_render(plot, *geometry)
            _drawn[plot] = (geometry, result)
        if isinstance(result, str):
            scene.error = result
            painter.paragraph(cell, result, painter.theme.alert)
        else:
            painter.picture(cell, result)


def _try_to_render(plot: Custom, width: int, height: int, scale: float) -> Pixels | str:
    try:
        with _own_modules(first=True):
            loaded = plot.load()
        with _own_modules(first=False):
            return _render(loaded, width, height, scale)
    except PlotcastError as error:
        return str(error)
    except ModuleNotFoundError as error:
        return (
            f"This plot needs the module {error.name!r}, which the viewer cannot import. Install "
            "it, add it to PYTHONPATH, or use cloudpickle.register_pickle_by_value in the job."
        )
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code may do anything)
        return f"This plot raised {notices.describe(error)}"


@contextlib.contextmanager
def _own_modules(*, first: bool) -> Iterator[None]:
    """Only a custom plot imports from the working directory. While it draws, so does matplotlib."""
    path = sys.path
    sys.path = ["", *path] if first else [*path, ""]
    try:
        yield
    finally:
        sys.path = path


def _render(plot: Any, width: int, height: int, scale: float) -> Pixels:
    from matplotlib.figure import Figure  # slow to import, and no other panel needs it

    dpi = 72 * scale
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would repeat with every frame
        # The half pixel keeps rounding from making the figure one too small.
        figure = Figure(((width + 0.5) / dpi, (height + 0.5) / dpi), dpi, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        getattr(plot, "draw", plot)(figure.add_subplot())
        canvas.draw()
        return np.array(canvas.buffer_rgba())

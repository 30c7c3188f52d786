"""One drawing module per plot kind."""

from collections.abc import Callable
from typing import NamedTuple

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels import (
    audio,
    bars,
    confusion,
    curve,
    custom,
    figure,
    histogram,
    histograms,
    image,
    matrix,
    points,
    scalar,
    scatter,
    table,
    tensors,
    text,
    video,
)
from plotcast.viewer.panels.scene import Scene


class Drawer(NamedTuple):
    draw: Callable[[Painter, Box, Scene], None]
    options: tuple[str, ...] = ()
    """The style options that a viewer offers for it."""


_LIMITS = ("xlim", "ylim")
_PLANE = ("xscale", "yscale", *_LIMITS, "workers")

# In the order of the dashboard.
DRAWERS = {
    "scalar": Drawer(
        scalar.draw, ("smoothing", "x", *_PLANE, "outliers", "last", "trend", "panel")
    ),
    "curve": Drawer(curve.draw, _PLANE),
    "plot": Drawer(custom.draw),
    "figure": Drawer(figure.draw),
    "image": Drawer(image.draw, (*_LIMITS, "cmap")),
    "video": Drawer(video.draw),
    "audio": Drawer(audio.draw, ("xlim", "cmap")),
    "points": Drawer(points.draw),
    "confusion": Drawer(confusion.draw, (*_LIMITS, "workers", "cmap")),
    "matrix": Drawer(matrix.draw, (*_LIMITS, "cmap")),
    "scatter": Drawer(scatter.draw, (*_PLANE, "cmap")),
    "bars": Drawer(bars.draw, ("yscale", *_LIMITS, "workers")),
    "histogram": Drawer(histogram.draw, ("history", "yscale", *_LIMITS, "workers")),
    "histograms": Drawer(histograms.draw, ("xlim", "workers")),
    "tensors": Drawer(tensors.draw),
    "table": Drawer(table.draw, ("history",)),
    "text": Drawer(text.draw),
}

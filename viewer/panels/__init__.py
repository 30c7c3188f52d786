"""One drawing module per plot kind."""

from collections.abc import Callable

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels import confusion, custom, histogram, image, matrix, scalar
from plotcast.viewer.panels.layers import Layer, Remarks

# In the order of the dashboard.
DRAWERS: dict[str, Callable[[Painter, Box, list[Layer], Remarks], None]] = {
    "scalar": scalar.draw,
    "plot": custom.draw,
    "image": image.draw,
    "confusion": confusion.draw,
    "matrix": matrix.draw,
    "histogram": histogram.draw,
}

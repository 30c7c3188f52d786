"""Colour maps, and the bar that explains one."""

import colorsys
import functools
import math
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap
from numpy.typing import ArrayLike

from plotcast.plots.base import Array
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import NOT_FINITE, TICK_SIZE, Colour

# matplotlib's colour maps for classes have at most this many colours.
_MOST_DISTINCT = 20
_GOLDEN = 0.618033988749895


class Shading(NamedTuple):
    """Maps values to colours."""

    span: Span
    colours: Colormap
    is_of_classes: bool = False
    """Whether the value n has the map's n-th colour, whatever the other values are."""

    @classmethod
    def fitting(cls, low: float, high: float, colours: Colormap | None) -> "Shading":
        """Returns a shading for that range. By default, one with both signs has 0 in white."""
        if colours is None and low < 0 < high:
            return cls(Span.around(-max(-low, high), max(-low, high)), colormaps["RdBu_r"])
        return cls(Span.around(low, high), colours or colormaps["viridis"])

    def pixels(self, values: ArrayLike) -> Pixels:
        shares = self.span.share(values)
        finite = np.isfinite(shares)
        places = np.where(finite, values if self.is_of_classes else shares, 0)
        places = (places % self.colours.N).astype(int) if self.is_of_classes else places
        pixels: Pixels = self.colours(places, bytes=True)
        pixels[~finite] = to_bytes(NOT_FINITE)
        return pixels


def shows_classes(colours: Colormap | None, values: Array) -> bool:
    """Tells whether the values are whole numbers and the map has few colours, as tab10 has."""
    if not (isinstance(colours, ListedColormap) and colours.N <= _MOST_DISTINCT):
        return False
    return values.dtype.kind != "f" or np.array_equal(values, np.rint(values), equal_nan=True)


@functools.lru_cache(maxsize=4096)
def class_colour(number: int) -> Colour:
    """Returns a colour that depends only on the class, so that all steps and runs agree."""
    if 0 <= number < 10:
        return colormaps["tab10"](number)
    saturation, value = ((0.85, 0.8), (0.6, 0.9), (0.7, 0.72))[number % 3]
    return (*colorsys.hsv_to_rgb(number * _GOLDEN % 1, saturation, value), 1.0)


@functools.lru_cache(maxsize=32)
def named_colours(name: str) -> Colormap | None:
    return colormaps.get(name)


@functools.lru_cache(maxsize=32)
def ramp(*colours: Colour) -> Colormap:
    return LinearSegmentedColormap.from_list("ramp", colours)


def draw_colour_bar(painter: Painter, box: Box, shading: Shading) -> Box:
    """Draws the bar at the right of `box`, and returns the rest of the box."""
    ticks = shading.span.ticks(int(box.height / 40))
    shades = shading.colours(np.linspace(1, 0, 128)[:, np.newaxis], bytes=True)
    if shading.is_of_classes:
        count = shading.colours.N
        stride = math.ceil(count * (TICK_SIZE + 2) / box.height)
        ticks = [((number + 0.5) / count, str(number)) for number in range(0, count, stride)]
        shades = shading.pixels(np.arange(count)[::-1, np.newaxis])
    widest = max((painter.measure(label, TICK_SIZE) for _, label in ticks), default=0)
    bar = Box(box.right - widest - 12, box.top + 4, 8, max(1, box.height - 8))
    painter.picture(bar, shades)
    for share, label in ticks:
        y = bar.bottom - share * bar.height
        painter.text(bar.right + 4, y, label, painter.theme.muted, TICK_SIZE)
    return box.inset(right=widest + 22)

"""Colour maps, and the bar that explains one."""

import functools
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap
from numpy.typing import ArrayLike

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Span
from plotcast.viewer.drawing.theme import NOT_FINITE, TICK_SIZE, Colour


class Shading(NamedTuple):
    span: Span
    colours: Colormap

    @classmethod
    def fitting(cls, low: float, high: float, colours: Colormap | None) -> "Shading":
        """Without a given map, values of both signs get one in which zero is white."""
        if colours is None and low < 0 < high:
            return cls(Span.around(-max(-low, high), max(-low, high)), colormaps["RdBu_r"])
        return cls(Span.around(low, high), colours or colormaps["viridis"])

    def pixels(self, values: ArrayLike) -> Pixels:
        shares = self.span.share(values)
        finite = np.isfinite(shares)
        pixels: Pixels = self.colours(np.where(finite, shares, 0), bytes=True)
        pixels[~finite] = to_bytes(NOT_FINITE)
        return pixels


@functools.lru_cache(maxsize=32)
def named_colours(name: str) -> Colormap | None:
    return colormaps.get(name)


@functools.lru_cache(maxsize=32)
def ramp(*colours: Colour) -> Colormap:
    return LinearSegmentedColormap.from_list("ramp", colours)


def draw_colour_bar(painter: Painter, box: Box, shading: Shading) -> Box:
    """At the right of `box`. Returns the rest."""
    ticks = shading.span.ticks(int(box.height / 40))
    widest = max((painter.measure(label, TICK_SIZE) for _, label in ticks), default=0)
    bar = Box(box.right - widest - 12, box.top + 4, 8, max(1, box.height - 8))
    painter.picture(bar, shading.colours(np.linspace(1, 0, 128)[:, np.newaxis], bytes=True))
    for share, label in ticks:
        y = bar.bottom - share * bar.height
        painter.text(bar.right + 4, y, label, painter.theme.muted, TICK_SIZE)
    return box.inset(right=widest + 22)

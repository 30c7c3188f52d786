"""A painter of paths and text, on matplotlib's SVG and PDF renderers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from plotcast.viewer.drawing import fonts, lettering
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face, Pixels
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import Colour, Theme

Draw = Callable[[Painter], object]

# Pictures and dense lines get so many pixels per point.
_RESOLUTION = 3


class _Vector(Painter):
    def __init__(self, renderer: Any, place: Box, page_height: float, theme: Theme) -> None:
        super().__init__(renderer, Box(0, 0, place.width, place.height), _RESOLUTION, 1, theme)
        self._transform = Affine2D().scale(1, -1).translate(place.left, page_height - place.top)
        self._page_height = page_height

    def backdrop(self) -> None:
        self.rectangle(self.box, self.theme.card)

    def columns(self, left: float, top: Floats, bottom: Floats, colour: Colour) -> None:
        edges = np.flatnonzero(np.diff(top < bottom, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2):
            xs = (left + np.arange(start, end + 1) / self.scale).repeat(2)[1:-1]
            outline = np.concatenate([top[start:end], bottom[start:end][::-1]]).repeat(2)
            self.fill(np.concatenate([xs, xs[::-1]]), outline, colour)

    def _place(self, box: Box, pixels: Pixels) -> None:
        stretch = Affine2D().scale(box.width, box.height)
        left, bottom = self._transform.transform_affine((box.left, box.bottom))
        self._renderer.draw_image(self._plain, left, bottom, pixels[::-1].copy(), stretch)

    def _write(
        self, x: float, y: float, text: str, colour: Colour, size: float, face: Face, upright: bool
    ) -> None:
        for stretch, pictures in fonts.stretches(text):
            length = self.measure(stretch, size, face=face)
            if pictures:
                pixels = lettering.pictured(stretch, size * self.scale, pictures)
                height = size * lettering.LINE_HEIGHT
                if upright:
                    self._place(Box(x - height / 2, y - length, height, length), np.rot90(pixels))
                else:
                    self._place(Box(x, y - height / 2, length, height), pixels)
            else:
                self._set(x, y, stretch, colour, size, face, upright)
            x, y = (x, y - length) if upright else (x + length, y)

    def _set(
        self, x: float, y: float, text: str, colour: Colour, size: float, face: Face, upright: bool
    ) -> None:
        style = self._new_style(0)
        style.set_foreground(colour, isRGBA=True)
        drop = size * lettering.MIDDLE_TO_BASELINE
        x, y = (x + drop, y) if upright else (x, y + drop)
        text, font = lettering.typeset(text, size, face)
        x, y = self._transform.transform_affine((x, y))
        y = self._page_height - y if self._renderer.flipy() else y
        self._renderer.draw_text(style, x, y, text, font, 90 if upright else 0, False)


class _Drawing(Artist):
    def __init__(self, parts: Sequence[tuple[Box, Draw]], height: float, theme: Theme) -> None:
        super().__init__()
        self._parts, self._height, self._theme = parts, height, theme

    def draw(self, renderer: Any) -> None:
        for place, draw in self._parts:
            draw(_Vector(renderer, place, self._height, self._theme))


def vector_figure(
    size: tuple[float, float], theme: Theme, draw: Draw, parts: Sequence[tuple[Box, Draw]] = ()
) -> Figure:
    """Returns a figure of `size` points. Saving it calls `draw`, then draws the `parts`."""
    figure = Figure((size[0] / 72, size[1] / 72), 72, frameon=False)
    figure.set_layout_engine("none")
    figure.add_artist(_Drawing([(Box(0, 0, *size), draw), *parts], size[1], theme))
    return figure

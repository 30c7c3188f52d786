"""A painter of pixels, on Agg."""

import functools
import io

import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import RendererAgg

from plotcast.viewer.drawing import lettering
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face, Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.theme import LIGHT, Colour, Theme


class Raster(Painter):
    def __init__(self, width: int, height: int, scale: float, theme: Theme = LIGHT) -> None:
        """`width` and `height` are the picture's own."""
        box = Box(0, 0, width / scale, height / scale)
        super().__init__(RendererAgg(width, height, 72), box, scale, scale, theme)
        self.pixels: Pixels = np.asarray(self._renderer.buffer_rgba())

    def clear(self, colour: Colour) -> None:
        self.pixels.view(np.uint32)[:] = to_bytes(colour).view(np.uint32)[0]

    def backdrop(self) -> None:
        self.pixels[:] = _blank_card(*self.size_of(self.box), self.scale, self.theme)

    def _place(self, box: Box, pixels: Pixels) -> None:
        self._stamp(round(box.left * self.scale), round(box.top * self.scale), pixels)

    def _write(
        self, x: float, y: float, text: str, colour: Colour, size: float, face: Face, upright: bool
    ) -> None:
        pixels = lettering.bitmap(text, size * self.scale, colour, face)
        thickness, length = pixels.shape[:2]
        x, y = x * self.scale, y * self.scale
        if upright:
            self._stamp(round(x - thickness / 2), round(y - length), np.rot90(pixels))
        else:
            self._stamp(round(x), round(y - thickness / 2), pixels)

    def _stamp(self, left: int, top: int, pixels: Pixels) -> None:
        bottom = len(self.pixels) - top - len(pixels)
        self._renderer.draw_image(self._plain, left, bottom, np.ascontiguousarray(pixels[::-1]))


def to_png(pixels: Pixels) -> bytes:
    encoded = io.BytesIO()
    PIL.Image.fromarray(pixels).convert("RGB").save(encoded, "png", compress_level=2)
    return encoded.getvalue()


@functools.lru_cache(maxsize=8)
def _blank_card(width: int, height: int, scale: float, theme: Theme) -> Pixels:
    painter = Raster(width, height, scale, theme)
    painter.clear(theme.page)
    painter.framed(painter.box, 8)
    return painter.pixels.copy()

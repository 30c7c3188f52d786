"""A painter of pixels, on Agg."""

import functools
import struct
from zlib import crc32

import cramjam
import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import RendererAgg
from numpy.typing import NDArray

from plotcast.viewer.drawing import lettering
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face, Pixels
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.theme import LIGHT, Colour, Theme

_Words = NDArray[np.uint32]
_EVEN_BYTES = 0x00FF00FF
_PNG_UP = 2  # the filter that subtracts the row above


class Raster(Painter):
    def __init__(self, width: int, height: int, scale: float, theme: Theme = LIGHT) -> None:
        """`width` and `height` are in real pixels."""
        box = Box(0, 0, width / scale, height / scale)
        super().__init__(RendererAgg(width, height, 72), box, scale, scale, theme)
        self.pixels: Pixels = np.asarray(self._renderer.buffer_rgba())

    def clear(self, colour: Colour) -> None:
        self.pixels.view(np.uint32)[:] = _word(colour)

    def backdrop(self) -> None:
        self.pixels[:] = _blank_card(*self.size_of(self.box), self.scale, self.theme)

    def columns(self, left: float, top: Floats, bottom: Floats, colour: Colour) -> None:
        """Blends just the covered pixels, in a fraction of the time that Agg takes."""
        height, width = self.pixels.shape[:2]
        first = round(left * self.scale)
        top, bottom = np.maximum(top * self.scale, 0), np.minimum(bottom * self.scale, height)
        shown = np.flatnonzero((top < bottom)[: max(0, width - first)])
        if not len(shown):
            return
        top, bottom = top[shown], bottom[shown]
        starts, ends = top.astype(np.intp), np.ceil(bottom).astype(np.intp)
        lengths = ends - starts
        tails = lengths.cumsum()
        heads = tails - lengths
        places = ((starts - heads) * width + first + shown).repeat(lengths)
        places += np.arange(0, tails[-1] * width, width)
        opacity = 256 * colour[3]
        alphas = np.full(len(places), round(opacity), np.uint32)
        alphas[tails - 1] = opacity * (bottom - ends + 1)
        alphas[heads] = opacity * (np.minimum(bottom, starts + 1) - top)
        words = self.pixels.view(np.uint32).reshape(-1)
        words[places] = _blended(words[places], _word((*colour[:3], 1)), alphas)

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
        # Always a copy, since Agg refuses read-only pixels.
        self._renderer.draw_image(self._plain, left, bottom, pixels[::-1].copy())


def to_png(pixels: Pixels) -> bytes:
    """Encodes pixels with one fixed filter.

    Pillow tries five on every row, which takes three times as long as drawing a plot.
    """

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I4s", len(data), kind) + data + struct.pack(">I", crc32(kind + data))

    height, width = pixels.shape[:2]
    rgb = PIL.Image.fromarray(pixels).tobytes("raw", "RGB")
    rows = np.frombuffer(rgb, np.uint8).reshape(height, 3 * width)
    filtered = np.full((height, 1 + 3 * width), _PNG_UP, np.uint8)
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))  # 8-bit RGB
    data = chunk(b"IDAT", bytes(cramjam.zlib.compress(filtered.reshape(-1).data, level=1)))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


@functools.lru_cache(maxsize=64)
def _word(colour: Colour) -> int:
    return int(to_bytes(colour).view(np.uint32)[0])


def _blended(below: _Words, above: int, alphas: _Words) -> _Words:
    """Blends one colour over packed pixels, two channels at a time. The alphas are out of 256."""
    rests = 256 - alphas
    even = (below & _EVEN_BYTES) * rests + np.uint32(above & _EVEN_BYTES) * alphas
    odd = (below >> 8 & _EVEN_BYTES) * rests + np.uint32(above >> 8 & _EVEN_BYTES) * alphas
    return np.asarray((even >> 8 & _EVEN_BYTES) | (odd & np.uint32(_EVEN_BYTES << 8)))


@functools.lru_cache(maxsize=8)
def _blank_card(width: int, height: int, scale: float, theme: Theme) -> Pixels:
    painter = Raster(width, height, scale, theme)
    painter.clear(theme.page)
    painter.framed(painter.box, 8)
    return painter.pixels.copy()

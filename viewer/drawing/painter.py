"""Draws straight onto matplotlib's Agg renderer.

An Axes with ticks takes about 45 ms to draw, and these calls take microseconds. A panel can
therefore be drawn afresh for each frame, with axes that always fit the data.
"""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from plotcast.viewer.drawing import lettering, theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.theme import Colour

Align = Literal["left", "centre", "right"]
_SHIFT = {"left": 0.0, "centre": 0.5, "right": 1.0}


class Painter:
    """Takes logical pixels from the top left. One is `scale` pixels of the picture."""

    def __init__(self, width: int, height: int, scale: float) -> None:
        """`width` and `height` are the picture's own."""
        self.scale = scale
        self.box = Box(0, 0, width / scale, height / scale)
        self._renderer = RendererAgg(width, height, 72)
        self.pixels: Pixels = np.asarray(self._renderer.buffer_rgba())
        self._transform = Affine2D().scale(scale, -scale).translate(0, height)
        self._plain = self._renderer.new_gc()
        self._plain.set_linewidth(0)
        self._plain.set_snap(False)

    def clear(self, colour: Colour) -> None:
        self.pixels.view(np.uint32)[:] = to_bytes(colour).view(np.uint32)[0]

    def fill(self, xs: ArrayLike, ys: ArrayLike, colour: Colour) -> None:
        self._renderer.draw_path(self._plain, _path(xs, ys), self._transform, colour)

    def line(
        self, xs: ArrayLike, ys: ArrayLike, colour: Colour, width: float, *, crisp: bool = False
    ) -> None:
        """A NaN breaks the line. `crisp` aligns horizontal and vertical lines with the pixels."""
        style = self._renderer.new_gc()
        style.set_foreground(colour, isRGBA=True)
        style.set_linewidth(width * self.scale)
        style.set_snap(crisp)
        path = _path(xs, ys)
        path.should_simplify = False
        self._renderer.draw_path(style, path, self._transform)

    def rounded(self, box: Box, radius: float, colour: Colour) -> None:
        self._renderer.draw_path(self._plain, _rounded(box, radius), self._transform, colour)

    def marks(self, xs: ArrayLike, ys: ArrayLike, shape: Path, size: float, colour: Colour) -> None:
        """`shape` spans -1 to 1, and is drawn `size` wide."""
        sizing = Affine2D().scale(size / 2 * self.scale)
        places = _path(xs, ys)
        self._renderer.draw_markers(self._plain, shape, sizing, places, self._transform, colour)

    def picture(self, box: Box, pixels: Pixels) -> None:
        """Stretch RGBA pixels over the box: sharp when enlarged, averaged when reduced."""
        size = self.size_of(box)
        if size != (pixels.shape[1], pixels.shape[0]):
            enlarged = size[0] >= pixels.shape[1] and size[1] >= pixels.shape[0]
            method = PIL.Image.Resampling.NEAREST if enlarged else PIL.Image.Resampling.BOX
            pixels = np.asarray(PIL.Image.fromarray(pixels).resize(size, method))
        self._stamp(round(box.left * self.scale), round(box.top * self.scale), pixels)

    def size_of(self, box: Box) -> tuple[int, int]:
        """The box's width and height in the picture's own pixels."""
        left, top, right, bottom = (
            round(edge * self.scale) for edge in (box.left, box.top, box.right, box.bottom)
        )
        return max(1, right - left), max(1, bottom - top)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour = theme.INK,
        size: float = theme.TEXT_SIZE,
        *,
        align: Align = "left",
        bold: bool = False,
        upright: bool = False,
    ) -> float:
        """Write one line whose middle is at height `y`, and return its length.

        If `upright`, it reads upwards, with its middle at `x` and `align` applied to `y`.
        """
        pixels = lettering.bitmap(text, size * self.scale, colour, bold)
        thickness, length = pixels.shape[:2]
        x, y = x * self.scale, y * self.scale
        if upright:
            top = y - length * (1 - _SHIFT[align])
            self._stamp(round(x - thickness / 2), round(top), np.rot90(pixels))
        else:
            self._stamp(round(x - length * _SHIFT[align]), round(y - thickness / 2), pixels)
        return float(length / self.scale)

    def measure(self, text: str, size: float = theme.TEXT_SIZE, *, bold: bool = False) -> float:
        return lettering.width(text, size * self.scale, bold) / self.scale

    def shorten(
        self, text: str, room: float, size: float = theme.TEXT_SIZE, *, bold: bool = False
    ) -> str:
        """Cut the middle out, since long names tend to differ at their ends."""
        shown, keep = text, len(text)
        while keep > 1 and (length := self.measure(shown, size, bold=bold)) > room:
            keep = max(1, min(keep - 1, int(keep * room / length)))
            shown = text[: (keep + 1) // 2] + "…" + text[len(text) - keep // 2 :]
        return shown

    def paragraph(self, box: Box, text: str, colour: Colour, size: float = theme.TEXT_SIZE) -> None:
        """Wrapped text in the middle of the box."""
        lines = [""]
        for word in text.split():
            if lines[-1] and self.measure(f"{lines[-1]} {word}", size) > box.width:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
        spacing = size * 1.5
        lines = lines[: max(1, int(box.height / spacing))]
        x, y = box.middle
        for number, line in enumerate(lines):
            height = y + (number - (len(lines) - 1) / 2) * spacing
            self.text(x, height, self.shorten(line, box.width, size), colour, size, align="centre")

    def _stamp(self, left: int, top: int, pixels: Pixels) -> None:
        bottom = len(self.pixels) - top - len(pixels)
        self._renderer.draw_image(self._plain, left, bottom, np.ascontiguousarray(pixels[::-1]))


def to_bytes(colour: Sequence[float]) -> Pixels:
    return np.array([round(255 * channel) for channel in colour], np.uint8)


def _path(xs: ArrayLike, ys: ArrayLike) -> Path:
    vertices = np.empty((np.size(xs), 2))
    vertices[:, 0], vertices[:, 1] = xs, ys
    return Path(vertices)


@functools.lru_cache(maxsize=256)
def _rounded(box: Box, radius: float) -> Path:
    outline: Path = BoxStyle.Round(pad=0, rounding_size=radius)(*box, 1)
    return outline

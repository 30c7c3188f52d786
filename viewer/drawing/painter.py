"""Draws straight onto a matplotlib renderer.

An Axes with ticks takes about 45 ms to draw, and these calls take microseconds. A panel can
therefore be drawn afresh for each frame, with axes that always fit the data.
"""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import PIL.Image
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import ArrayLike

from plotcast.viewer.drawing import lettering
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.lettering import Face, Pixels
from plotcast.viewer.drawing.scales import Floats
from plotcast.viewer.drawing.shortening import Places, cut, places_among
from plotcast.viewer.drawing.theme import TEXT_SIZE, Colour, Theme

Align = Literal["left", "centre", "right"]
_SHIFT = {"left": 0.0, "centre": 0.5, "right": 1.0}
# No panel has room for more characters than this in one line.
_LONGEST_TEXT = 400


class Painter(ABC):
    """Draws in logical pixels from the top left. One of them is `scale` real pixels wide."""

    def __init__(self, renderer: Any, box: Box, scale: float, unit: float, theme: Theme) -> None:
        """`unit` is a logical pixel in the renderer's own coordinates."""
        self.scale = scale
        self.box = box
        self.theme = theme
        self._renderer = renderer
        self._unit = unit
        self._transform = Affine2D().scale(unit, -unit).translate(0, round(box.height * unit))
        self._plain = self._new_style(0)
        self._clip: Bbox | None = None

    @abstractmethod
    def backdrop(self) -> None:
        """Covers everything with an empty card."""

    @abstractmethod
    def columns(self, left: float, top: Floats, bottom: Floats, colour: Colour) -> None:
        """Fills each column of real pixels from `left` on, wherever its top is above its bottom."""

    @contextlib.contextmanager
    def clipped(self, box: Box) -> Iterator[None]:
        corners = [(box.left, box.bottom), (box.right, box.top)]
        self._clip = Bbox(self._transform.transform_affine(corners))
        self._plain.set_clip_rectangle(self._clip)
        try:
            yield
        finally:
            self._clip = None
            self._plain.set_clip_rectangle(None)

    def fill(self, xs: ArrayLike, ys: ArrayLike, colour: Colour) -> None:
        self._renderer.draw_path(self._plain, _path(xs, ys), self._transform, colour)

    def rectangle(self, box: Box, colour: Colour) -> None:
        self.fill(*box.outline(), colour)

    def line(
        self,
        xs: ArrayLike,
        ys: ArrayLike,
        colour: Colour,
        width: float,
        *,
        crisp: bool = False,
        dashed: bool = False,
    ) -> None:
        """Strokes a line, which a NaN breaks. `crisp` snaps level and upright lines to pixels."""
        style = self._new_style(width)
        style.set_foreground(colour, isRGBA=True)
        style.set_snap(crisp)
        style.set_clip_rectangle(self._clip)
        if dashed:
            style.set_dashes(0, [5 * self._unit, 3 * self._unit])
        path = _path(xs, ys)
        path.should_simplify = False
        self._renderer.draw_path(style, path, self._transform)

    def rounded(self, box: Box, radius: float, colour: Colour) -> None:
        self._renderer.draw_path(self._plain, _rounded(box, radius), self._transform, colour)

    def framed(self, box: Box, radius: float) -> None:
        """Draws a card with a border."""
        self.rounded(box, radius, self.theme.border)
        self.rounded(box.inset(1, 1, 1, 1), radius - 1, self.theme.card)

    def marks(self, xs: ArrayLike, ys: ArrayLike, shape: Path, size: float, colour: Colour) -> None:
        """Draws `shape`, which spans -1 to 1, at each point and `size` wide."""
        sizing = Affine2D().scale(size / 2 * self._unit)
        places = _path(xs, ys)
        self._renderer.draw_markers(self._plain, shape, sizing, places, self._transform, colour)

    def picture(self, box: Box, pixels: Pixels) -> None:
        """Stretches RGBA pixels over the box: sharp if enlarged, and averaged if reduced."""
        size = self.size_of(box)
        if size != (pixels.shape[1], pixels.shape[0]):
            enlarged = size[0] >= pixels.shape[1] and size[1] >= pixels.shape[0]
            method = PIL.Image.Resampling.NEAREST if enlarged else PIL.Image.Resampling.BOX
            pixels = np.asarray(PIL.Image.fromarray(pixels).resize(size, method))
        self._place(box, pixels)

    def size_of(self, box: Box) -> tuple[int, int]:
        """Returns the box's width and height in real pixels."""
        (left, top, width, height), scale = box, self.scale
        across = round((left + width) * scale) - round(left * scale)
        return max(1, across), max(1, round((top + height) * scale) - round(top * scale))

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: Colour | None = None,
        size: float = TEXT_SIZE,
        *,
        align: Align = "left",
        face: Face = "regular",
        upright: bool = False,
    ) -> float:
        """Writes one line whose middle is at height `y`, and returns its length.

        If `upright`, it reads upwards, with its middle at `x` and `align` applied to `y`.
        """
        length = self.measure(text, size, face=face)
        shift = length * _SHIFT[align]
        start = (x, y + shift) if upright else (x - shift, y)
        self._write(*start, text, colour or self.theme.ink, size, face, upright)
        return length

    def measure(self, text: str, size: float = TEXT_SIZE, *, face: Face = "regular") -> float:
        return lettering.width(text, size * self.scale, face) / self.scale

    def shorten(
        self,
        text: str,
        room: float,
        size: float = TEXT_SIZE,
        *,
        face: Face = "regular",
        among: tuple[str, ...] = (),
        places: Places = (),
    ) -> str:
        """Makes a text fit by cutting out its middle, since names tend to differ at their ends.

        The words that tell it from the texts that it is `among` are kept, as are those at `places`.
        """
        keep = min(len(text), _LONGEST_TEXT)
        shown = cut(text, keep)
        while keep > 1 and (length := self.measure(shown, size, face=face)) > room:
            keep = max(1, min(keep - 1, int(keep * room / length)))
            is_name = len(text) <= _LONGEST_TEXT
            shown = cut(text, keep, (places or places_among(text, among)) if is_name else ())
        return shown

    def wrap(self, text: str, room: float, most: int, size: float = TEXT_SIZE) -> list[str]:
        """Breaks a text into at most `most` lines. The last is cut short if there is more."""
        rest, lines = " ".join(text[: most * _LONGEST_TEXT].split()), list[str]()
        while len(lines) < most - 1:
            end = min(len(rest), _LONGEST_TEXT)
            while end > 1 and (length := self.measure(rest[:end], size)) > room:
                end = max(1, min(end - 1, int(end * room / length)))
            if end == len(rest):
                break
            end = space if (space := rest.rfind(" ", 0, end + 1)) > 0 else end
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
        return [*lines, self.shorten(rest, room, size)]

    def paragraph(self, box: Box, text: str, colour: Colour, size: float = TEXT_SIZE) -> None:
        """Writes wrapped text in the middle of the box."""
        spacing = size * 1.5
        lines = self.wrap(text, box.width, max(1, int(box.height / spacing)), size)
        x, y = box.middle
        for number, line in enumerate(lines):
            height = y + (number - (len(lines) - 1) / 2) * spacing
            self.text(x, height, line, colour, size, align="centre")

    @abstractmethod
    def _place(self, box: Box, pixels: Pixels) -> None:
        """Draws pixels that already have the box's size."""

    @abstractmethod
    def _write(
        self, x: float, y: float, text: str, colour: Colour, size: float, face: Face, upright: bool
    ) -> None:
        """Writes one line, whose middle starts at `x` and `y`."""

    def _new_style(self, width: float) -> Any:
        style = self._renderer.new_gc()
        style.set_linewidth(width * self._unit)
        style.set_snap(False)
        return style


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

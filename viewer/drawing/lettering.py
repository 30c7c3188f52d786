"""Text as cached bitmaps. Laying out one matplotlib Text costs more than the rest of a panel."""

import contextlib
import functools
import math
import re
from typing import Literal

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from numpy.typing import NDArray

from plotcast.viewer.drawing import fonts
from plotcast.viewer.drawing.theme import Colour

Pixels = NDArray[np.uint8]
Face = Literal["regular", "bold", "mono"]

# These are the sizes that fonts of pictures come in. Noto has the first, and Apple the others.
_PICTURE_SIZES = (109, 160, 128, 96, 64)
_NUMBER_CHARACTERS = frozenset("0123456789.,−+e% kMG")
_ENDS_IN_NUMBER = re.compile(r"(.*[a-z])( [0-9,−]+)")  # such as "step 1,200"
LINE_HEIGHT, _BASELINE = 1.4, 1.05  # in type sizes
MIDDLE_TO_BASELINE = _BASELINE - LINE_HEIGHT / 2


@functools.lru_cache(maxsize=4096)
def bitmap(text: str, size: float, colour: Colour, face: Face) -> Pixels:
    """Returns the text as RGBA, as tall as a line of that size whatever its letters are."""
    parts = []
    for stretch, pictures in fonts.stretches(text):
        if pictures:
            parts.append(pictured(stretch, size, pictures))
            continue
        coverage = _coverage(stretch, size, face)
        parts.append(pixels := np.empty((*coverage.shape, 4), np.uint8))
        pixels[:] = [round(255 * channel) for channel in colour]
        pixels[..., 3] = coverage
    return np.concatenate(parts, axis=1)


def width(text: str, size: float, face: Face) -> int:
    if text.isascii():
        return int(_coverage(text, size, face).shape[1])
    return sum(
        (pictured(part, size, pictures) if pictures else _coverage(part, size, face)).shape[1]
        for part, pictures in fonts.stretches(text)
    )


def typeset(text: str, size: float, face: Face) -> tuple[str, FontProperties]:
    """Returns a text without pictures as it is shown, and fonts that have all of its characters."""
    text = fonts.spelled(text) or " "
    found = (fonts.font_with(char) for char in set(text) if not char.isascii())
    return text, _properties(tuple(f.family for f in found if f and f.family), size, face)


@functools.lru_cache(maxsize=4096)
def _coverage(text: str, size: float, face: Face) -> Pixels:
    # Numbers change with every frame, so they are put together from their cached digits.
    if len(text) > 1 and _NUMBER_CHARACTERS.issuperset(text):
        return np.concatenate([_glyph(char, size, face) for char in text], axis=1)
    if face == "regular" and (ending := _ENDS_IN_NUMBER.fullmatch(text)):
        return np.concatenate([_coverage(part, size, face) for part in ending.groups()], axis=1)
    return _render(text, size, face, advance=None)


@functools.lru_cache(maxsize=1024)
def _glyph(char: str, size: float, face: Face) -> Pixels:
    font = font_manager.get_font(font_manager.findfont(_properties((), size, face)))
    font.set_size(size, 72)
    advance = font.load_char(ord(char)).linearHoriAdvance / 65536
    return _render(char, size, face, math.ceil(advance - 0.25))


def _render(text: str, size: float, face: Face, advance: int | None) -> Pixels:
    text, properties = typeset(text, size, face)
    if advance is None:
        measured = RendererAgg(1, 1, 72).get_text_width_height_descent(text, properties, False)
        advance = math.ceil(measured[0]) + 2
    renderer = RendererAgg(advance, math.ceil(size * LINE_HEIGHT), 72)
    # ismath=False: a `$` in a name is a dollar sign.
    renderer.draw_text(renderer.new_gc(), 0, round(size * _BASELINE), text, properties, 0, False)
    return np.asarray(renderer.buffer_rgba())[..., 3].copy()


def _properties(families: tuple[str, ...], size: float, face: Face) -> FontProperties:
    fallbacks = sorted(set(families) - {fonts.FAMILY})
    weight = "bold" if face == "bold" and not fallbacks else "normal"  # few fallbacks have one
    first = [f"{fonts.FAMILY} Mono"] if face == "mono" else []
    return FontProperties(family=[*first, fonts.FAMILY, *fallbacks], size=size, weight=weight)


@functools.lru_cache(maxsize=1024)
def pictured(text: str, size: float, path: str) -> Pixels:
    """Draws text in a font of pictures, and scales it, since such a font has only a few sizes."""
    height = math.ceil(size * LINE_HEIGHT)
    for own_size in _PICTURE_SIZES:
        with contextlib.suppress(OSError):
            font = PIL.ImageFont.truetype(path, own_size)
            extent = (max(1, round(font.getlength(text))), round(own_size * LINE_HEIGHT))
            picture = PIL.Image.new("RGBA", extent)
            pen = PIL.ImageDraw.Draw(picture)
            pen.text((0, own_size * _BASELINE), text, "gray", font, "ls", embedded_color=True)
            across = max(1, round(extent[0] * size / own_size))
            return np.array(picture.resize((across, height), PIL.Image.Resampling.LANCZOS))
    return bitmap(ascii(text)[1:-1], size, (0.5, 0.5, 0.5, 1), "regular")

"""Text as cached bitmaps. Laying out one matplotlib Text costs more than the rest of a panel."""

import contextlib
import functools
import math
import re
from typing import Literal

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from numpy.typing import NDArray

from plotcast.notices import printable
from plotcast.viewer.drawing.theme import Colour

Pixels = NDArray[np.uint8]
Face = Literal["regular", "bold", "mono"]

_FAMILY = "DejaVu Sans"  # comes with matplotlib, so pictures are the same everywhere
_NUMBER_CHARACTERS = frozenset("0123456789.,−+e% kMG")
_ENDS_IN_NUMBER = re.compile(r"(.*[a-z])( [0-9,−]+)")  # such as "step 1,200"
_LINE_HEIGHT, _BASELINE = 1.4, 1.05  # in type sizes
MIDDLE_TO_BASELINE = _BASELINE - _LINE_HEIGHT / 2


@functools.lru_cache(maxsize=4096)
def bitmap(text: str, size: float, colour: Colour, face: Face) -> Pixels:
    """RGBA, as tall as a line of that size whatever the text."""
    coverage = _coverage(text, size, face)
    pixels = np.empty((*coverage.shape, 4), np.uint8)
    pixels[:] = [round(255 * channel) for channel in colour]
    pixels[..., 3] = coverage
    return pixels


def width(text: str, size: float, face: Face) -> int:
    return int(_coverage(text, size, face).shape[1])


def spelled(text: str) -> str:
    """A character that no font has is spelled out, so that different names never look alike."""
    text = printable(text)
    if text.isascii():
        return text
    return "".join(char if _family_with(char) else ascii(char)[1:-1] for char in text)


def typeset(text: str, size: float, face: Face) -> tuple[str, FontProperties]:
    """The text as it is shown, and fonts that have all of its characters."""
    text = spelled(text) or " "
    return text, _properties(tuple({_family_with(char) or _FAMILY for char in text}), size, face)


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
    renderer = RendererAgg(advance, math.ceil(size * _LINE_HEIGHT), 72)
    # ismath=False: a `$` in a name is a dollar sign.
    renderer.draw_text(renderer.new_gc(), 0, round(size * _BASELINE), text, properties, 0, False)
    return np.asarray(renderer.buffer_rgba())[..., 3].copy()


def _properties(families: tuple[str, ...], size: float, face: Face) -> FontProperties:
    fallbacks = sorted(set(families) - {_FAMILY})
    weight = "bold" if face == "bold" and not fallbacks else "normal"  # few fallbacks have one
    first = [f"{_FAMILY} Mono"] if face == "mono" else []
    return FontProperties(family=[*first, _FAMILY, *fallbacks], size=size, weight=weight)


@functools.lru_cache(maxsize=8192)
def _family_with(char: str) -> str | None:
    if char.isascii():
        return _FAMILY
    for family, path in _installed_fonts():
        with contextlib.suppress(OSError, RuntimeError):
            if FT2Font(path).get_char_index(ord(char)):
                return family
    return None


@functools.cache
def _installed_fonts() -> list[tuple[str, str]]:
    regular = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal") and font.stretch == "normal"
        # This one has a placeholder for every character.
        if not font.name.startswith("Last Resort")
    }
    return sorted(regular.items(), key=lambda font: (font[0] != _FAMILY, font[0]))

"""Finds an installed font for each character, and makes text safe to draw."""

import contextlib
import functools
import itertools
import re
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from plotcast.support.notices import printable

FAMILY = "DejaVu Sans"  # comes with matplotlib, so pictures are the same everywhere
# Zero-width joiners shape Indic letters and join emoji. Beside ASCII they could only hide
# something, so they are kept only between other characters.
_JOINERS = re.compile(r"(?<=[^\0-\x7f])([\u200c\u200d])(?=[^\0-\x7f])")
_ATTACHED = "\u200c\u200d\ufe0f"


class Font(NamedTuple):
    family: str | None
    """It is None for a font of pictures, such as emoji, which matplotlib cannot draw."""
    path: str


class TextRun(NamedTuple):
    """A part of a text that is either all letters, or all from one font of pictures."""

    text: str
    pictures: str | None = None
    """The path of the font of pictures that it needs, if any."""


def defused(text: str) -> str:
    """Escapes control characters as `printable` does, but keeps the joiners that scripts need."""
    parts = _JOINERS.split(text)
    return "".join(part if place % 2 else printable(part) for place, part in enumerate(parts))


def spelled(text: str) -> str:
    """Spells out each character that no font has, so that different names never look alike."""
    if text.isascii():
        return printable(text)
    return "".join(char if font_with(char) else ascii(char)[1:-1] for char in defused(text))


def lack_some_of(text: str) -> bool:
    """Tells whether the installed fonts lack a character of the text."""
    return not text.isascii() and spelled(text) != defused(text)


def stretches(text: str) -> list[TextRun]:
    """Splits a text wherever it changes between letters and pictures."""
    if text.isascii():
        return [TextRun(text)]
    paths: list[str | None] = []
    for char in text:
        font = font_with(char)
        own = font.path if font and not font.family else None
        paths.append(paths[-1] if paths and char in _ATTACHED else own)
    alike = itertools.groupby(zip(text, paths, strict=True), lambda pair: pair[1])
    return [TextRun("".join(char for char, _ in pairs), path) for path, pairs in alike]


@functools.lru_cache(maxsize=8192)
def font_with(char: str) -> Font | None:
    for fonts in (_listed_fonts, _unlisted_fonts):
        for font in fonts():
            with contextlib.suppress(OSError, RuntimeError):
                if FT2Font(font.path).get_char_index(ord(char)):
                    return font
    return None


@functools.cache
def _listed_fonts() -> list[Font]:
    return _regular(font_manager.fontManager.ttflist)


@functools.cache
def _unlisted_fonts() -> list[Font]:
    """Returns the fonts that matplotlib does not list: newly installed ones, and emoji."""
    manager, pictures = font_manager.fontManager, []
    known = len(manager.ttflist)
    for path in sorted(set(font_manager.findSystemFonts()) - {f.fname for f in manager.ttflist}):
        try:
            manager.addfont(path)
        except (OSError, RuntimeError):
            pictures.append(Font(None, path))
    return [*pictures, *_regular(manager.ttflist[known:])]


def _regular(entries: list[font_manager.FontEntry]) -> list[Font]:
    paths = {
        font.name: font.fname
        for font in entries
        if font.style == "normal" and font.weight in (400, "normal") and font.stretch == "normal"
        # This one has a placeholder for every character.
        if not font.name.startswith("Last Resort")
    }
    return [Font(name, paths[name]) for name in sorted(paths, key=lambda n: (n != FAMILY, n))]

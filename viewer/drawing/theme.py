"""Colours and type sizes."""

from typing import NamedTuple

from matplotlib.colors import to_hex, to_rgba

Colour = tuple[float, float, float, float]

HEADING_SIZE = 18
TITLE_SIZE = 13
TEXT_SIZE = 11
TICK_SIZE = 10

# This magenta is in no default colour map, and is rare in photographs.
NOT_FINITE = to_rgba("#ff00c8")


class Theme(NamedTuple):
    page: Colour
    card: Colour
    border: Colour
    grid: Colour
    ink: Colour
    muted: Colour
    good: Colour
    caution: Colour
    alert: Colour
    hues: tuple[Colour, ...]
    """The colours of lines, which stay distinct under the common kinds of colour blindness."""

    def hue(self, number: int) -> Colour:
        return self.hues[number % len(self.hues)]


def _colours(codes: str) -> tuple[Colour, ...]:
    return tuple(to_rgba(f"#{code}") for code in codes.split())


LIGHT = Theme._make(
    [
        *_colours("f1f3f6 ffffff dde1e8 eceef2 1c2330 626c7d 14794c 9a5b00 c0291f"),
        _colours("0072b2 e08a00 009e73 cc5f9e 4aa8de d55e00 5d4fa3 6b6b6b"),
    ]
)
DARK = Theme._make(
    [
        *_colours("11141a 1b2028 303744 272d38 e4e8ef 97a1b2 4cc38a f0b44c ff7a70"),
        _colours("3d9be0 f0a520 22bd92 e07fb8 9bd4f5 f07530 9d8fe6 b0b0b0"),
    ]
)


def faded(colour: Colour, alpha: float) -> Colour:
    return (*colour[:3], alpha)


def css(colour: Colour) -> str:
    return to_hex(colour)

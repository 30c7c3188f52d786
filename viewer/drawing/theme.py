"""Colours and type sizes."""

from matplotlib.colors import to_rgba

Colour = tuple[float, float, float, float]

PAGE = to_rgba("#f1f3f6")
CARD = to_rgba("#ffffff")
BORDER = to_rgba("#dde1e8")
GRID = to_rgba("#eceef2")
INK = to_rgba("#1c2330")
MUTED = to_rgba("#626c7d")
GOOD = to_rgba("#14794c")
ALERT = to_rgba("#c0291f")
NOT_FINITE = to_rgba("#ff00c8")  # in neither colour map, and rare in photographs

# Hues that stay apart under the common kinds of colour blindness.
WORKER_COLOURS = tuple(
    map(
        to_rgba,
        ("#0072b2", "#e08a00", "#009e73", "#cc5f9e", "#4aa8de", "#d55e00", "#5d4fa3", "#6b6b6b"),
    )
)

HEADING_SIZE = 18
TITLE_SIZE = 13
TEXT_SIZE = 11
TICK_SIZE = 10


def faded(colour: Colour, alpha: float) -> Colour:
    return (*colour[:3], alpha)

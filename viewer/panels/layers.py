"""Each worker's part of a panel, and the ways in which several workers share one."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import Colour

_LEGEND_HEIGHT = 22
_BADGE_HEIGHT = 15
_SMALLEST_CELL_AREA = 110 * 90


class Layer(msgspec.Struct, frozen=True):
    run: str
    label: str
    """Empty if the board has only this worker."""
    colour: Colour
    content: Snapshot

    @property
    def latest(self) -> Any:
        return self.content.plots[-1]

    @property
    def step(self) -> int:
        return int(self.latest.step if self.content.plots else self.content.points["step"][-1])


class Remarks(msgspec.Struct):
    """What a drawing module wants said beside the title."""

    notes: list[str] = []
    alerts: list[str] = []
    error: str | None = None


def badge_width(painter: Painter, label: str) -> float:
    return max(_BADGE_HEIGHT, painter.measure(label, theme.TICK_SIZE, bold=True) + 8)


def draw_badge(painter: Painter, left: float, y: float, label: str, colour: Colour) -> float:
    """A worker's label on its colour. Returns the width."""
    width = badge_width(painter, label)
    painter.rounded(Box(left, y - _BADGE_HEIGHT / 2, width, _BADGE_HEIGHT), 4, colour)
    painter.text(left + width / 2, y, label, theme.CARD, theme.TICK_SIZE, align="centre", bold=True)
    return width


def draw_legend(painter: Painter, box: Box, layers: Sequence[Layer], texts: Sequence[str]) -> Box:
    """A badge and a text for each worker, in up to two rows. Returns the box below them."""
    x, y = box.left, box.top + 8
    for shown, (layer, text) in enumerate(zip(layers, texts, strict=True)):
        label = layer.label and painter.shorten(layer.label, 110, theme.TICK_SIZE, bold=True)
        # A least width keeps the entries still while their numbers change.
        width = badge_width(painter, label) + 4 + max(54, painter.measure(text)) + 8
        on_last_row = y > box.top + 8
        more = on_last_row and shown < len(layers) - 1
        if shown and x + width - 8 + 56 * more > box.right:
            if on_last_row:
                painter.text(x, y, f"+{len(layers) - shown} more", theme.MUTED)
                break
            x, y = box.left, y + _BADGE_HEIGHT + 3
        indent = draw_badge(painter, x, y, label, layer.colour) + 4 if label else 0
        painter.text(x + indent, y, text)
        x += width
    return box.inset(top=y - 8 - box.top + _LEGEND_HEIGHT)


def side_by_side(
    painter: Painter, box: Box, layers: Sequence[Layer], aspect: float, remarks: Remarks
) -> Iterator[tuple[Layer, Box]]:
    """A labelled cell for each worker, for pictures that would hide each other."""
    shown = layers[: max(4, int(box.width * box.height / _SMALLEST_CELL_AREA))]
    if len(shown) < len(layers):
        remarks.notes.append(f"{len(shown)} of {len(layers)} workers")
    if len(layers) == 1 and not layers[0].label:
        yield layers[0], box
        return
    for layer, cell in zip(shown, box.cells(*box.best_grid(len(shown), aspect), 6), strict=False):
        label = painter.shorten(layer.label, cell.width - 10, theme.TICK_SIZE, bold=True)
        width = badge_width(painter, label)
        beside = width < 24
        yield layer, cell.inset(left=width + 4) if beside else cell.inset(top=_BADGE_HEIGHT + 3)
        draw_badge(painter, cell.left, cell.top + _BADGE_HEIGHT / 2, label, layer.colour)

"""Each worker's part of a panel, and the ways in which several workers share one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from plotcast.store.tracks import Snapshot
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import Colour

_SMALL = theme.TICK_SIZE
_ROW_HEIGHT = 18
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
    return max(_BADGE_HEIGHT, painter.measure(label, _SMALL, bold=True) + 8)


def draw_badge(painter: Painter, left: float, y: float, label: str, colour: Colour) -> float:
    """A worker's label on its colour. Returns the width."""
    width = badge_width(painter, label)
    painter.rounded(Box(left, y - _BADGE_HEIGHT / 2, width, _BADGE_HEIGHT), 4, colour)
    painter.text(left + width / 2, y, label, theme.CARD, _SMALL, align="centre", bold=True)
    return width


def draw_legend(painter: Painter, box: Box, layers: Sequence[Layer], texts: Sequence[str]) -> Box:
    """A badge and a text for each worker, in one or two rows. Returns the box below them."""
    count = len(layers)
    labels = [each.label and painter.shorten(each.label, 110, _SMALL, bold=True) for each in layers]
    badge = max(badge_width(painter, label) for label in labels) + 3
    for size in (theme.TEXT_SIZE, _SMALL):
        needed = badge + max(painter.measure(text, size) for text in texts) + 5
        fitting = max(1, int((box.width + 5) / needed))
        if fitting >= count:
            break
    columns = count if fitting >= count else min(fitting, math.ceil(count / 2))
    # Equal slots keep the entries still while their numbers change.
    slot = min((box.width + 5) / columns, max(needed + 8, badge + 70))
    shown = count if count <= 2 * columns else 2 * columns - 1
    for index in range(min(count, shown + 1)):
        x, y = box.left + index % columns * slot, box.top + 8 + index // columns * _ROW_HEIGHT
        if index == shown:
            painter.text(x, y, f"+{count - shown} more", theme.MUTED, size)
            break
        if labels[index]:
            x += draw_badge(painter, x, y, labels[index], layers[index].colour) + 3
        painter.text(x, y, texts[index], theme.INK, size)
    return box.inset(top=_ROW_HEIGHT * (1 + (columns < count)) + 4)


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
        label = painter.shorten(layer.label, cell.width - 10, _SMALL, bold=True)
        width = badge_width(painter, label)
        beside = width < 24
        yield layer, cell.inset(left=width + 4) if beside else cell.inset(top=_BADGE_HEIGHT + 3)
        draw_badge(painter, cell.left, cell.top + _BADGE_HEIGHT / 2, label, layer.colour)

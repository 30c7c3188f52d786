"""Confusion matrices: summed over the workers of a run that use the same labels."""

import msgspec
import numpy as np

from plotcast.plots import Confusion
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.axes import Span
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.heatmap import draw_heatmap
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.layers import Layer, Remarks, side_by_side


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    groups: dict[tuple[str, tuple[str, ...]], list[Layer]] = {}
    for layer in layers:
        groups.setdefault((layer.run, layer.latest.labels), []).append(layer)
    sums = [_summed(group) for group in groups.values()]
    cells = box.inset(left=16, bottom=14)
    x, y = cells.middle
    painter.text(
        box.left + 5, y, "true", theme.MUTED, theme.TICK_SIZE, align="centre", upright=True
    )
    caption = "predicted"
    if len(sums) == 1:
        counts = sums[0].latest.data
        caption += f"  ·  {counts.trace() / max(1, counts.sum()):.1%} correct"
        caption += f"  ·  sum of {len(layers)} workers" * (len(layers) > 1)
        _draw_counts(painter, cells, sums[0].latest)
    else:
        for layer, cell in side_by_side(painter, cells, sums, 1.3, remarks):
            _draw_counts(painter, cell, layer.latest)
    painter.text(x, box.bottom - 5, caption, theme.MUTED, theme.TICK_SIZE, align="centre")


def _summed(group: list[Layer]) -> Layer:
    first = group[0]
    if len(group) == 1:
        return first
    total = msgspec.structs.replace(first.latest, data=sum(layer.latest.data for layer in group))
    content = msgspec.structs.replace(first.content, plots=(total,))
    return Layer(first.run, f"{first.label} +{len(group) - 1}", first.colour, content)


def _draw_counts(painter: Painter, box: Box, confusion: Confusion) -> None:
    counts = confusion.data
    # Shaded by the share of each true class, so that rare classes can be read too.
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    labels = (confusion.labels, confusion.labels)
    draw_heatmap(
        painter, box, shares, Span(0, 1), "Blues", labels, lambda r, c: f"{counts[r, c]:,}"
    )

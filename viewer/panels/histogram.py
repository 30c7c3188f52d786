"""Histograms: each worker's newest, as an outline."""

import numpy as np

from plotcast.plots import Histogram
from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.axes import Span, draw_axes, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels.layers import Layer, Remarks, draw_legend

_LEAST_HEIGHT = 2.5  # so that one outlier among millions shows


def draw(painter: Painter, box: Box, layers: list[Layer], remarks: Remarks) -> None:
    histograms: list[Histogram] = [layer.latest for layer in layers]
    box = draw_legend(painter, box, layers, [_size(each) for each in histograms])
    if nonfinite := sum(each.nonfinite for each in histograms):
        remarks.alerts.append(f"{nonfinite:,} not finite")
    filled = [(layer, layer.latest) for layer in layers if layer.latest.counts.any()]
    if not filled:
        painter.paragraph(box, "No finite values", theme.MUTED)
        return
    low = min(float(histogram.edges[0]) for _, histogram in filled)
    high = max(float(histogram.edges[-1]) for _, histogram in filled)
    span = Span.around(low, high, 0.02)
    if len(filled) == 1:
        heights = [filled[0][1].counts]
    else:  # bins differ between workers, so counts cannot be compared
        remarks.notes.append("density")
        with np.errstate(all="ignore"):
            heights = [h.counts / h.counts.sum() / np.diff(h.edges) for _, h in filled]
            heights = [np.nan_to_num(each, posinf=1e300) for each in heights]
    rise = Span(0, max(1e-300, *(float(each.max()) for each in heights)) * 1.05)
    across, up = room_for_ticks(box)
    area = draw_axes(painter, box, span.ticks(across), rise.ticks(up, whole=len(filled) == 1))
    for (layer, histogram), height in zip(filled, heights, strict=True):
        xs = (area.left + span.share(histogram.edges) * area.width).repeat(2)
        bars = np.maximum(rise.share(height) * area.height, _LEAST_HEIGHT * (histogram.counts > 0))
        ys = area.bottom - np.concatenate([[0], bars.repeat(2), [0]])
        painter.fill(xs, ys, theme.faded(layer.colour, max(0.08, 0.35 / len(filled))))
        painter.line(xs, ys, layer.colour, 1.25)


def _size(histogram: Histogram) -> str:
    count = int(histogram.counts.sum())
    for suffix, unit in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 10 * unit:
            return f"n={round(count / unit):,}{suffix}"
    return f"n={count:,}"

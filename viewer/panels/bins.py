"""Counts between edges: merged, drawn as an outline, and read under the pointer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plotcast.plots import Histogram
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers
from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.panels.scene import Entry, Look, Reading

_LEAST_HEIGHT = 2.5  # so that one outlier among millions shows
_EVEN, _NARROWEST = 1.01, 1 / 100


class Bins(NamedTuple):
    counts: Array
    edges: Array


def merged(histograms: Sequence[Histogram]) -> Bins:
    """Where bins differ, each count is spread evenly over its bin."""
    filled = [each for each in histograms if each.counts.any()] or histograms[:1]
    edges = filled[0].edges
    if all(np.array_equal(each.edges, edges) for each in filled[1:]):
        return Bins(np.sum([each.counts for each in filled], axis=0), edges)
    span = Span.around(min(h.edges[0] for h in filled), max(h.edges[-1] for h in filled))
    borders = np.linspace(0, 1, max(len(each.edges) for each in filled))
    counts = np.sum([rebinned(each, span, borders) for each in filled], axis=0)
    return Bins(counts, np.array([span.value_at(share) for share in borders.tolist()]))


def is_uneven(bins: Bins) -> bool:
    halves = np.diff(bins.edges / 2)
    return bool(halves.max() > halves.min() * _EVEN)


def density(bins: Bins, span: Span) -> Bins:
    """Shares of the values for each unit of x.

    Bins that are too narrow to be seen in `span` are joined. TensorBoard's are 1e-12 wide at 0,
    where a few zeros would otherwise tower over all else.
    """
    edges, kept = bins.edges, [0]
    if is_uneven(bins):
        shares = span.share(edges).tolist()
        for place in range(1, len(edges) - 1):
            if min(shares[place] - shares[kept[-1]], shares[-1] - shares[place]) >= _NARROWEST:
                kept.append(place)
    else:
        kept = list(range(len(bins.counts)))
    counts, edges = np.add.reduceat(bins.counts, kept), edges[[*kept, -1]]
    with np.errstate(all="ignore"):
        return Bins(np.nan_to_num(counts / counts.sum() / np.diff(edges), posinf=1e300), edges)


def draw_outline(painter: Painter, axes: Axes, bins: Bins, colour: Colour, fill: float) -> None:
    area = axes.area
    xs = axes.xs(bins.edges).repeat(2)
    tops = np.minimum(
        axes.ys(bins.counts), area.bottom - np.where(bins.counts > 0, _LEAST_HEIGHT, 0)
    )
    ys = np.concatenate([[area.bottom], tops.repeat(2), [area.bottom]])
    with painter.clipped(area.grown(1)):
        painter.fill(xs, ys, faded(colour, fill))
        painter.line(xs, ys, colour, 1.25 if area.height > 40 else 0.75)


def read_bins(
    axes: Axes, all_bins: list[tuple[Look, Bins]], title: str, x: float, _: float
) -> Reading:
    value, entries = axes.x_at(x), []
    for look, (counts, edges) in all_bins:
        if 0 <= (place := int(edges.searchsorted(value, "right")) - 1) < len(counts):
            low, high = (numbers.number(edge) for edge in edges[place : place + 2].tolist())
            count = numbers.number(float(counts[place]))
            if float(counts[place]) % 1 and counts[place] > 10:  # merged from unlike bins
                count = f"about {float(counts[place]):,.0f}"
            entries.append(Entry(look, f"{count} from {low} to {high}"))
    return Reading(title or numbers.number(value), entries)


def rebinned(histogram: Histogram, span: Span, borders: Floats) -> Floats:
    below = np.concatenate([[0], histogram.counts.cumsum()])
    reached = np.interp(borders, span.share(histogram.edges).clip(-1e9, 1e9), below)
    return np.asarray(np.diff(reached))

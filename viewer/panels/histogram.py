"""Histograms: the newest one, merged over each run's workers, above a map of the earlier ones."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from plotcast.plots import Histogram
from plotcast.plots.base import Array
from plotcast.viewer.drawing import numbers, strokes
from plotcast.viewer.drawing.axes import Axes, draw_axes, room_for_ticks
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter, to_bytes
from plotcast.viewer.drawing.reduction import fitting_span, plottable_range
from plotcast.viewer.drawing.scales import Floats, Span
from plotcast.viewer.drawing.theme import Colour, faded
from plotcast.viewer.panels.legend import draw_legend, side_by_side
from plotcast.viewer.panels.scene import LabelledText, LayerGroup, Look, Reading, Record, Scene

_LEAST_HEIGHT = 2.5  # so that one outlier among millions shows
_EVEN, _NARROWEST = 1.01, 1 / 100
_NEWEST_SHARE = 0.36  # of the height
_MOST_REBINNED = 400  # histograms in a frame


class Bins(NamedTuple):
    counts: Array
    edges: Array


def merged(histograms: Sequence[Histogram]) -> Bins:
    """Adds up histograms. Where their bins differ, each count is spread evenly over its bin."""
    filled = [plot for plot in histograms if plot.counts.any()] or histograms[:1]
    edges = filled[0].edges
    if all(np.array_equal(plot.edges, edges) for plot in filled[1:]):
        return Bins(np.sum([plot.counts for plot in filled], axis=0), edges)
    ends = [float(edge) for plot in filled for edge in plot.edges[[0, -1]]]
    span = Span.around(min(ends), max(ends))  # a Span clamps overflows, of which numpy would warn
    borders = np.linspace(0, 1, max(len(plot.edges) for plot in filled))
    counts = np.sum([rebinned(plot, span, borders) for plot in filled], axis=0)
    return Bins(counts, np.array([span.value_at(share) for share in borders.tolist()]))


def is_uneven(bins: Bins) -> bool:
    halves = np.diff(bins.edges / 2)
    return bool(halves.max() > halves.min() * _EVEN)


def density(bins: Bins, span: Span) -> Bins:
    """Returns the share of the values for each unit of x.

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
            entries.append(LabelledText(look, f"{count} from {low} to {high}"))
    return Reading(title or numbers.number(value), entries)


def rebinned(histogram: Histogram, span: Span, borders: Floats) -> Floats:
    below = np.concatenate([[0], histogram.counts.cumsum()])
    reached = np.interp(borders, span.share(histogram.edges).clip(-1e9, 1e9), below)
    return np.asarray(np.diff(reached))


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    groups = scene.groups(merge=True)
    newest = [merged([layer.latest for layer in group.layers]) for group in groups]
    scene.report_odd(sum(layer.latest.nonfinite for layer in scene.layers))
    if len(groups) == 1 < len(scene.layers):
        scene.notes.append(f"{len(scene.layers)} workers")
    over_time = len(groups) == 1 if scene.style.history is None else scene.style.history
    if over_time and any(len(layer.history) > 1 for layer in scene.layers):
        plots = [plot for layer in scene.layers for plot in layer.history]
        span = _value_span([plot for plot in plots if plot.counts.any()], scene)
        bins = dict(zip((id(group) for group in groups), newest, strict=True))
        for group, cell in side_by_side(painter, box, scene, 1.5, groups):
            _draw_history(painter, cell, scene, group, bins[id(group)], span, len(groups))
        return
    entries = [LabelledText(g.look, _size(bins)) for g, bins in zip(groups, newest, strict=True)]
    box = draw_legend(painter, box, entries)
    filled = [(g.look, bins) for g, bins in zip(groups, newest, strict=True) if bins.counts.any()]
    if filled:
        _draw_newest(painter, box, scene, filled)
    else:
        painter.paragraph(box, "No finite values", painter.theme.muted)


def records(plot: Histogram) -> Iterable[Record]:
    return zip(plot.edges[:-1].tolist(), plot.edges[1:].tolist(), plot.counts.tolist(), strict=True)


def _value_span(all_bins: Sequence[Histogram | Bins], scene: Scene) -> Span:
    ends = [(float(bins.edges[0]), float(bins.edges[-1])) for bins in all_bins]
    return fitting_span(ends, 0.02, False).limited(scene.style.xlim)


def _rise(heights: Sequence[Array], scene: Scene) -> Span:
    if scene.style.yscale == "log":
        return fitting_span((plottable_range(counts, True) for counts in heights), 0.08, True)
    return Span(0, max(1e-300, *(float(counts.max()) for counts in heights)) * 1.05)


def _draw_newest(painter: Painter, box: Box, scene: Scene, filled: list[tuple[Look, Bins]]) -> None:
    shown = [bins for _, bins in filled]
    span = _value_span(shown, scene)
    if len(filled) > 1 or is_uneven(shown[0]):  # the counts of unlike bins cannot be compared
        scene.notes.append("density")
        shown = [density(bins, span) for bins in shown]
    rise = _rise([bins.counts for bins in shown], scene).limited(scene.style.ylim)
    across, up = room_for_ticks(box)
    whole = shown[0].counts.dtype.kind == "i"
    axes = Axes(
        draw_axes(painter, box, span.ticks(across), rise.ticks(up, whole=whole)), span, rise
    )
    for (look, _), bins in zip(filled, shown, strict=True):
        draw_outline(painter, axes, bins, look.colour, max(0.08, 0.35 / len(filled)))
    scene.offer(axes, functools.partial(read_bins, axes, filled, ""))


def _draw_history(
    painter: Painter,
    box: Box,
    scene: Scene,
    group: LayerGroup,
    newest: Bins,
    span: Span,
    groups: int,
) -> None:
    """Draws a map in which steps run upwards, to the newest histogram on top of it."""
    steps = [np.array([plot.step for plot in layer.history], float) for layer in group.layers]
    rise = fitting_span(map(plottable_range, steps, [False] * len(steps)), 0, False)
    rise = rise.limited(scene.style.ylim)
    lower = box.inset(top=box.height * _NEWEST_SHARE)
    across, up = room_for_ticks(lower)
    axes = Axes(draw_axes(painter, lower, span.ticks(across), rise.step_ticks(up)), span, rise)
    area, colour = axes.area, group.look.colour
    top = Box(area.left, box.top + 4, area.width, max(1, area.top - box.top - 8))
    outline = density(newest, span) if is_uneven(newest) else newest
    top_axes = Axes(top, span, _rise([outline.counts], scene))
    draw_outline(painter, top_axes, outline, colour, 0.35)
    painter.text(box.left, box.top + 8, _size(newest), painter.theme.muted, 10)
    most_rows = min(int(area.height / 2), max(12, _MOST_REBINNED // groups // len(steps)))
    width = max(1, int(area.width / 2))
    counts = np.zeros((max(1, most_rows), width))
    reach = np.zeros(counts.shape, bool)
    borders = np.linspace(0, 1, width + 1)
    for layer, own_steps in zip(group.layers, steps, strict=True):
        _add_rows(layer.history, rise.share(own_steps), span, borders, counts, reach)
    painter.picture(area, _shaded(counts, reach, colour, painter.size_of(area)[1]))
    broken = [plot.step for layer in group.layers for plot in layer.history if plot.nonfinite]
    if broken:
        ys = np.unique(np.rint(axes.ys(np.array(broken, float))))
        ys = ys[(ys >= area.top - 1) & (ys <= area.bottom + 1)]
        painter.marks(np.full(len(ys), area.right - 5), ys, strokes.CROSS, 9, painter.theme.alert)
    scene.probes.append(
        (top, functools.partial(read_bins, top_axes, [(group.look, newest)], "newest"))
    )
    scene.offer(axes, functools.partial(_read_history, axes, group, steps))


def _add_rows(
    plots: Sequence[Histogram],
    shares: Floats,
    span: Span,
    borders: Floats,
    counts: Floats,
    reach: Array,
) -> None:
    """Adds histograms to the map's rows.

    Where several fall into one row, it shows the last, and faintly the range of all, so that no
    outlier is hidden.
    """
    rows = np.where(
        (shares >= 0) & (shares <= 1), np.rint(shares.clip(0, 1) * (len(counts) - 1)), -1
    )
    members: dict[int, list[Histogram]] = {}
    for row, plot in zip(rows.astype(int).tolist(), plots, strict=True):
        members.setdefault(row, []).append(plot)
    members.pop(-1, None)
    for row, held in members.items():
        counts[row] += rebinned(held[-1], span, borders)
        if len(held) > 1:
            ends = [min(h.edges[0] for h in held), max(h.edges[-1] for h in held)]
            low, high = span.share(ends).tolist()
            reach[row] |= (borders[1:] > low) & (borders[:-1] < high)


def _shaded(counts: Floats, reach: Array, colour: Colour, height: int) -> Array:
    """Shades each row against its own peak. Rows between two histograms repeat the nearer one."""
    peaks = counts.max(axis=1, keepdims=True)
    shares = counts / np.where(peaks > 0, peaks, 1)
    alphas = np.where(counts > 0, 0.14 + 0.86 * abs(shares) ** 0.7, 0.08 * reach)
    pixels = np.empty((*counts.shape, 4), np.uint8)
    pixels[:], pixels[..., 3] = to_bytes(colour), np.rint(alphas * 255)
    held = np.flatnonzero(alphas.any(axis=1))
    if len(held):
        places = np.linspace(len(counts) - 1, 0, height)
        pixels = pixels[held[((held[1:] + held[:-1]) / 2).searchsorted(places)]]
    return pixels


def _read_history(
    axes: Axes, group: LayerGroup, steps: list[Floats], x: float, y: float
) -> Reading:
    nearest = [
        layer.history[int(abs(own_steps - axes.y_at(y)).argmin())]
        for layer, own_steps in zip(group.layers, steps, strict=True)
    ]
    bins = merged(nearest)
    return read_bins(axes, [(group.look, bins)], f"step {numbers.integer(nearest[0].step)}", x, y)


def _size(bins: Bins) -> str:
    count = float(bins.counts.sum())
    for suffix, unit in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 10 * unit:
            return f"n={round(count / unit):,}{suffix}"
    return f"n={round(count):,}" if count >= 100 else f"n={numbers.number(count)}"

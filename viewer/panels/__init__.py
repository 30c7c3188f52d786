"""The kinds of panel. `KINDS` has all that the fronts and the exports need to know about each.

Nothing outside this package asks which kind a panel is. It asks the kind's entry, as in
`key.entry.sheet`. So a new kind needs a module here and an entry below, and every front shows it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plotcast.plots import Curve
from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.panels import (
    audio,
    bars,
    confusion,
    curve,
    custom,
    globs,
    histogram,
    histograms,
    image,
    matrix,
    overlays,
    points,
    scalar,
    scatter,
    table,
    tensors,
    text,
    video,
    workers,
)
from plotcast.viewer.panels.rows import drawing_of
from plotcast.viewer.panels.scene import Layer, MediaFile, Record, Scene
from plotcast.viewer.panels.sheet import Sheet, records_of

Records = Callable[[Scene], Iterator[Record]]


class PanelKind(NamedTuple):
    """How one kind of plot is shown and saved. Only `draw` is needed."""

    draw: Callable[[Painter, Box, Scene], None]
    """Draws the panel's body, for the window, the page, and PNG, SVG and PDF files."""
    options: tuple[str, ...] = ()
    """The style options that a user is offered."""
    sheet: Callable[[Scene], Sheet] | None = None
    """Makes its rows of text. The page, the terminal and documents show them as text."""
    as_curve: Callable[[Any], Curve] | None = None
    """Turns one plot into lines, which is how the terminal shows a kind that has no sheet."""
    records: Records | None = None
    """Yields the header and the rows of the panel's CSV."""
    serve: Callable[[Any, str], MediaFile] | None = None
    """Returns the named part of something in `Scene.media`, or raises LookupError."""
    played_as: str = ""
    """The part that a report embeds, so that the plot can be played there."""
    form: Callable[[Scene], dict[str, object] | None] | None = None
    """Returns what the page's form for masks and boxes offers beside the enlarged panel."""
    has_lines: bool = False
    """Whether it is a `Chart` of scalars. Those can be combined, linked, and read in the page."""
    is_glob: bool = False
    """Whether it shows all scalars of a glob, from `Scene.glob`."""
    is_series: bool = False
    """Whether it shows all steps at once, so that workers at different steps need not say so."""
    compares_steps: bool = False
    """Whether the style's `history`, which is off by default, shows a few steps together."""

    @property
    def has_scalars(self) -> bool:
        return self.has_lines or self.is_glob


def _for_each_plot(columns: Sequence[str], rows_of: Callable[[Any], Iterable[Record]]) -> Records:
    """Makes a CSV of the frame that is shown, or of all plots of a series."""

    def records(scene: Scene) -> Iterator[Record]:
        yield *Layer.ORIGIN_COLUMNS, *columns
        for layer in scene.layers:
            for plot in layer.history[-1 if layer.content.is_frame else 0 :]:
                origin = layer.origin_of(plot)
                yield from ((*origin, *row) for row in rows_of(plot))

    return records


_LIMITS = ("xlim", "ylim")
_PLANE = ("xscale", "yscale", *_LIMITS, "workers")

# The dashboard lists the panels in this order.
KINDS = {
    "scalar": PanelKind(
        scalar.draw,
        ("smoothing", "x", *_PLANE, "outliers", "last", "trend", "panel"),
        has_lines=True,
        is_series=True,
    ),
    "glob": PanelKind(
        globs.draw,
        ("together", "relative", "smoothing", *_PLANE, "rows", "cmap"),
        records=globs.records,
        is_glob=True,
        is_series=True,
    ),
    "curve": PanelKind(
        curve.draw,
        _PLANE,
        as_curve=lambda plot: plot,
        records=_for_each_plot(("line", "x", "y"), curve.records),
    ),
    "plot": PanelKind(custom.draw),
    "figure": PanelKind(image.draw_figure),
    "image": PanelKind(image.draw, (*_LIMITS, "cmap"), form=overlays.form),
    "video": PanelKind(video.draw, serve=video.serve, played_as="webp"),
    "audio": PanelKind(audio.draw, ("xlim", "cmap"), serve=audio.serve, played_as="wav"),
    "points": PanelKind(points.draw, records=points.records, serve=points.serve),
    "confusion": PanelKind(
        confusion.draw,
        (*_LIMITS, "workers", "cmap"),
        records=_for_each_plot(("true", "predicted", "count"), confusion.records),
    ),
    "matrix": PanelKind(
        matrix.draw,
        (*_LIMITS, "cmap"),
        records=_for_each_plot(("row", "column", "value"), matrix.records),
    ),
    "scatter": PanelKind(
        scatter.draw,
        (*_PLANE, "cmap"),
        records=_for_each_plot(("x", "y", "color"), scatter.records),
    ),
    "bars": PanelKind(
        bars.draw,
        ("yscale", *_LIMITS, "workers"),
        records=_for_each_plot(("label", "value"), bars.records),
    ),
    "histogram": PanelKind(
        histogram.draw,
        ("history", "yscale", *_LIMITS, "workers"),
        records=_for_each_plot(("low", "high", "count"), histogram.records),
    ),
    "histograms": PanelKind(
        histograms.draw,
        ("xlim", "workers"),
        records=_for_each_plot(("row", "low", "high", "count"), histograms.records),
    ),
    "tensors": PanelKind(
        drawing_of(tensors.sheet),
        sheet=tensors.sheet,
        records=records_of(tensors.sheet),
    ),
    "table": PanelKind(
        drawing_of(table.sheet),
        ("history",),
        sheet=table.sheet,
        records=records_of(table.sheet),
        serve=table.serve,
        compares_steps=True,
    ),
    "text": PanelKind(
        text.draw,
        sheet=text.sheet,
        records=records_of(text.sheet),
        is_series=True,
    ),
    "workers": PanelKind(
        drawing_of(workers.sheet), sheet=workers.sheet, records=records_of(workers.sheet)
    ),
}

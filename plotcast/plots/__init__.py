"""The plot objects, which hold what one call logged as plain data in numpy arrays."""

from plotcast.plots.audio import Audio
from plotcast.plots.base import Plot
from plotcast.plots.charts import Bars, Confusion, Curve, Matrix, Points, Scatter
from plotcast.plots.custom import Custom
from plotcast.plots.histogram import Histogram, Histograms
from plotcast.plots.image import Figure, Image
from plotcast.plots.series import Scalar, Series
from plotcast.plots.style import StyleRule
from plotcast.plots.table import Table, Tensors, Text
from plotcast.plots.video import Video

__all__ = [
    "Audio",
    "Bars",
    "Confusion",
    "Curve",
    "Custom",
    "Figure",
    "Histogram",
    "Histograms",
    "Image",
    "Matrix",
    "Plot",
    "Points",
    "Scalar",
    "Scatter",
    "Series",
    "StyleRule",
    "Table",
    "Tensors",
    "Text",
    "Video",
]

# The kinds that travel as objects. Scalars travel as rows of points.
OBJECT_KINDS: dict[str, type[Plot]] = {
    plot_type.kind: plot_type
    for plot_type in (
        *(Histogram, Histograms, Image, Matrix, Confusion, Curve, Scatter, Bars),
        *(Table, Tensors, Text, Figure, Custom, StyleRule, Video, Audio, Points),
    )
}
KINDS = (Scalar.kind, *OBJECT_KINDS)

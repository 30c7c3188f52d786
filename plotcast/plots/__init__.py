"""Plot objects: plain data on numpy."""

from plotcast.plots.audio import Audio
from plotcast.plots.bars import Bars
from plotcast.plots.base import Plot
from plotcast.plots.confusion import Confusion
from plotcast.plots.curve import Curve
from plotcast.plots.custom import Custom
from plotcast.plots.figure import Figure
from plotcast.plots.histogram import Histogram
from plotcast.plots.histograms import Histograms
from plotcast.plots.image import Image
from plotcast.plots.matrix import Matrix
from plotcast.plots.points import Points
from plotcast.plots.scatter import Scatter
from plotcast.plots.series import Scalar, Series
from plotcast.plots.style import StyleRule
from plotcast.plots.table import Table
from plotcast.plots.tensors import Tensors
from plotcast.plots.text import Text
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
    each.kind: each
    for each in (
        *(Histogram, Histograms, Image, Matrix, Confusion, Curve, Scatter, Bars),
        *(Table, Tensors, Text, Figure, Custom, StyleRule, Video, Audio, Points),
    )
}
KINDS = (Scalar.kind, *OBJECT_KINDS)

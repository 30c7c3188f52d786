"""Plot objects: plain data on numpy."""

from plotcast.plots.base import Plot
from plotcast.plots.confusion import Confusion
from plotcast.plots.custom import Custom
from plotcast.plots.histogram import Histogram
from plotcast.plots.image import Image
from plotcast.plots.matrix import Matrix
from plotcast.plots.series import Scalar, Series

__all__ = ["Confusion", "Custom", "Histogram", "Image", "Matrix", "Plot", "Scalar", "Series"]

# The kinds that travel as objects. Scalars travel as rows of points.
OBJECT_KINDS: dict[str, type[Plot]] = {
    each.kind: each for each in (Histogram, Image, Matrix, Confusion, Custom)
}
KINDS = (Scalar.kind, *OBJECT_KINDS)

# TRANSITION
from plotcast.plots.histogram import bin_rows

__all__ = ["bin_rows"]

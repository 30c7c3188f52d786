# TRANSITION
from plotcast.plots.histogram import bins_of_buckets, tidy_bins

__all__ = ["bins_of_buckets", "tidy_bins"]

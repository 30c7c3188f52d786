"""A histogram whose binning is left for later, since that costs more than copying its values."""

from plotcast.plots import Plot
from plotcast.plots.base import Array
from plotcast.plots.histogram import bin_values
from plotcast.plots.histograms import bin_rows


class Unbinned(Plot, frozen=True, kw_only=True):
    """Values that the sender thread will bin: flat ones as one histogram, a matrix by rows."""

    values: Array
    rows: tuple[str, ...] | None = None

    def binned(self) -> Plot:
        if self.values.ndim == 1:
            return bin_values(self.values, self.step, self.time)
        return bin_rows(self.values, self.rows, self.step, self.time)

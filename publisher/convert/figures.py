"""Renders a matplotlib Figure, through the job's own matplotlib."""

import io
from typing import Any

import numpy as np

from plotcast.plots.base import Array, require

_LONGEST_SIDE = 1280  # pixels; sharp in an enlarged panel


class _Catcher(io.BytesIO):
    """matplotlib writes raw pixels as one buffer that still has its shape."""

    pixels: Array | None = None

    def write(self, buffer: Any) -> int:
        self.pixels = np.asarray(buffer)
        return self.pixels.nbytes


def render_figure(figure: Any) -> Array:
    """RGBA, which may share memory with the figure. An Axes stands for its figure."""
    figure = figure if hasattr(figure, "get_size_inches") else getattr(figure, "figure", figure)
    require(
        hasattr(figure, "get_size_inches"),
        f"figure() takes a matplotlib Figure or Axes, not {type(figure).__name__}",
    )
    catcher = _Catcher()
    dpi = max(figure.dpi, _LONGEST_SIDE / max(figure.get_size_inches()))
    figure.savefig(catcher, format="rgba", dpi=dpi, backend="agg")
    assert catcher.pixels is not None
    return catcher.pixels

"""A video's frames as pixels, all on one scale so that none flickers."""

import math

import numpy as np

from plotcast.plots import Video
from plotcast.plots.video import as_grid
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.drawing.pictures import display_range, to_pixels
from plotcast.viewer.drawing.shrinking import shrunk
from plotcast.viewer.drawing.theme import NOT_FINITE


class Film:
    def __init__(self, video: Video) -> None:
        self._batch = batch = video.batch
        self.shown = display_range(batch[..., :3])
        # The scale of the alpha channel depends only on its highest value in the whole video.
        is_clear = batch.shape[-1] == 4 and batch.dtype != np.uint8
        self._whole = np.fmax.reduce(batch, axis=(0, 1, 2, 3)) if is_clear else None
        self._columns = math.ceil(math.sqrt(len(batch)))
        self._rows = math.ceil(len(batch) / self._columns)

    def __len__(self) -> int:
        return int(self._batch.shape[1])

    @property
    def aspect(self) -> float:
        height, width = self._batch.shape[2:4]
        return float(self._columns * width / (self._rows * height))

    def frame(self, number: int, longest_side: int) -> Pixels:
        """Returns one frame as RGBA, reduced if it is large. A batch's clips form a grid."""
        values = self._batch[:, number]
        height, width = values.shape[1:3]
        share = min(1, longest_side / max(self._rows * height, self._columns * width))
        values, bad = shrunk(values, math.ceil(height * share), math.ceil(width * share))
        pixels = to_pixels(values, self.shown, None, self._whole)
        if bad is not None:
            pixels[bad] = to_bytes(NOT_FINITE)
        return np.asarray(as_grid(pixels[:, np.newaxis])[0])

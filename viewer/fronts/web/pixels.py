"""A picture as its difference from the one that the page has. static/pixels.js reads it.

The changed pixels are taken column by column, since lines and their edges run mostly up and down.
On dense lines that takes half the bytes of going by rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.drawing.theme import Colour

_MOST_CHANGED = 0.4  # of the pixels; past that, as in a photograph, listing them gains nothing


class PagePixels:
    """What the page has of one panel. Its size never changes."""

    def __init__(self) -> None:
        self._words: NDArray[np.uint32] | None = None

    def update(self, pixels: Pixels, background: Colour) -> tuple[dict[str, Any], bytes]:
        """The header and the body that turn it into these pixels."""
        height, width = pixels.shape[:2]
        new = pixels.view(np.uint32).reshape(-1)
        header: dict[str, Any] = {"width": width, "height": height}
        if self._words is None:
            header["fill"] = int(to_bytes(background).view(np.uint32)[0])
            self._words = np.full_like(new, header["fill"])
        differs = new != self._words
        self._words[:] = new
        if np.count_nonzero(differs) > _MOST_CHANGED * len(new):
            return header, new.tobytes()
        rows, columns = np.divmod(np.flatnonzero(differs).astype(np.int32), width)
        places = np.sort(columns * height + rows)
        columns, rows = np.divmod(places, height)
        firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        lengths = np.diff(firsts, append=len(places))
        skips = np.diff(places[firsts] + lengths, prepend=0) - lengths
        runs = np.concatenate([skips, lengths]).astype("<u4")
        body = by_significance(runs) + new[rows * width + columns].tobytes()
        return header | {"runs": len(firsts)}, body


def by_significance(numbers: NDArray[Any]) -> bytes:
    """The first bytes of all, then the second ones, and so on, which compresses far better."""
    return numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()

"""Text."""

from typing import ClassVar

import numpy as np

from plotcast.plots.base import Array, Plot, require


class Text(Plot, frozen=True, kw_only=True):
    """Held as bytes, so that a long one travels in pieces like any array."""

    kind: ClassVar[str] = "text"
    is_frame: ClassVar[bool] = False

    utf8: Array
    markdown: bool = False

    def __post_init__(self) -> None:
        require(self.utf8.ndim == 1 and self.utf8.dtype == np.uint8, "bytes are needed")

    @property
    def text(self) -> str:
        return self.utf8.tobytes().decode(errors="replace")

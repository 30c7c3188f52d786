"""A painter that tests can question."""

import numpy as np

from plotcast.viewer.drawing import theme
from plotcast.viewer.drawing.painter import to_bytes
from plotcast.viewer.drawing.raster import Raster

BLUE = theme.LIGHT.hues[0]


class Picture(Raster):
    """It also remembers its text, lines and marks."""

    def __init__(self, width, scale):
        super().__init__(int(width * scale), int(300 * scale), scale)
        self.texts, self.lines, self.dots = [], [], []

    def text(self, x, y, text, *args, **kwargs):
        self.texts.append(text)
        return super().text(x, y, text, *args, **kwargs)

    def line(self, xs, ys, colour, width, **options):
        self.lines.append((np.asarray(xs), np.asarray(ys), colour, options))
        super().line(xs, ys, colour, width, **options)

    def marks(self, xs, ys, *args):
        self.dots += zip(xs, ys, strict=True)
        super().marks(xs, ys, *args)

    @property
    def axes(self):
        return self.scene.axes[0]

    def where(self, colour, tolerance=60):
        """The rows and columns, in logical pixels, that have this colour."""
        distance = abs(self.pixels[..., :3].astype(int) - to_bytes(colour)[:3]).max(axis=2)
        return [axis / self.scale for axis in np.nonzero(distance < tolerance)]

    def values_of(self, colour, **options):
        """The x and y of the one line that was stroked in this colour."""
        ((xs, ys, _, _),) = [
            e for e in self.lines if e[2] == colour and options.items() <= e[3].items()
        ]
        return np.array([*map(self.axes.x_at, xs)]), np.array([*map(self.axes.y_at, ys)])

    def read(self, x, y):
        """What the pointer shows at these values, as one text."""
        reading = self.scene.read(float(self.axes.xs(x)), float(self.axes.ys(y)))
        return " | ".join([reading.title, *(entry.text for entry in reading.entries)])

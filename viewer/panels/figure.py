"""Figures that the job rendered."""

import numpy as np
import PIL.Image

from plotcast.viewer.drawing.box import Box
from plotcast.viewer.drawing.painter import Painter
from plotcast.viewer.drawing.theme import LIGHT
from plotcast.viewer.panels.legend import side_by_side
from plotcast.viewer.panels.scene import Scene


def draw(painter: Painter, box: Box, scene: Scene) -> None:
    height, width, _ = scene.layers[0].latest.data.shape
    for group, cell in side_by_side(painter, box, scene, width / height):
        picture = PIL.Image.fromarray(group.layers[0].latest.data)
        cell = cell.fitted(picture.width / picture.height)
        # Unlike an image's, a figure's pixels are not data, and look better smoothed.
        picture = picture.resize(painter.size_of(cell), PIL.Image.Resampling.HAMMING)
        painter.rectangle(cell, LIGHT.card)  # a transparent figure was made for paper
        painter.picture(cell, np.asarray(picture))

# TRANSITION
from plotcast.plots.image import (
    BOX_COLUMNS,
    CORNERS,
    HIGHEST_CLASS,
    IMAGE,
    LABEL,
    LAYER,
    MOST_BOXES,
    MOST_LAYERS,
    NO_CLASS,
    SCORE,
)

__all__ = [
    "BOX_COLUMNS",
    "CORNERS",
    "HIGHEST_CLASS",
    "IMAGE",
    "LABEL",
    "LAYER",
    "MOST_BOXES",
    "MOST_LAYERS",
    "NO_CLASS",
    "SCORE",
]

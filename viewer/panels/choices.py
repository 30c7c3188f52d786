"""What a user has chosen for one panel of media. A View holds these, and so does an address."""

from typing import Annotated

import msgspec

_Angle = Annotated[float, msgspec.Meta(ge=-360, le=360)]
LEAST_ZOOM, MOST_ZOOM = 0.25, 256.0


class Overlays(msgspec.Struct, frozen=True, omit_defaults=True):
    """Layers and classes go by their names, which runs share even if their ids differ."""

    hidden_layers: tuple[str, ...] = ()
    hidden_classes: tuple[str, ...] = ()
    opacity: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    threshold: float = 0.0
    """Boxes with a lower score are left out. At 0 none is, not even one with a negative score."""


class Camera(msgspec.Struct, frozen=True, omit_defaults=True):
    """In degrees from a cloud's first view."""

    yaw: _Angle = 0.0
    pitch: _Angle = 0.0
    zoom: Annotated[float, msgspec.Meta(ge=LEAST_ZOOM, le=MOST_ZOOM)] = 1.0


ALL_OVERLAYS, FIRST_VIEW = Overlays(), Camera()

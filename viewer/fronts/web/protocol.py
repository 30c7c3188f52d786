"""What a page may say over its websocket, and how pictures go back. This is internal."""

import struct
from typing import Annotated, Any, Literal

import cramjam
import msgspec

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.drawing.lettering import Pixels
from plotcast.viewer.fronts.web.workspace.requests import Request
from plotcast.viewer.state.view import PanelKey

_Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]
_Place = Annotated[float, msgspec.Meta(ge=-1e5, le=1e5)]
_Point = tuple[_Place, _Place]
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class _Message(msgspec.Struct, frozen=True, tag=str.lower):
    pass


class Open(_Message, frozen=True):
    """On connecting, and when the address was changed by hand."""

    view: str
    prefers_dark: bool


class Viewport(_Message, frozen=True):
    """The panels in sight, with their sizes in the screen's own pixels."""

    panels: Annotated[list[tuple[PanelKey, _Side, _Side]], msgspec.Meta(max_length=400)]
    scale: Annotated[float, msgspec.Meta(ge=0.2, le=16)]


class Seen(_Message, frozen=True):
    """How many messages the page has dealt with."""

    count: int


class Key(_Message, frozen=True):
    key: _Text
    panel: PanelKey | None = None


class Drag(_Message, frozen=True):
    panel: PanelKey
    axes: Axes
    start: _Point
    end: _Point
    pans: bool


class Wheel(_Message, frozen=True):
    panel: PanelKey
    at: _Point
    down: Annotated[float, msgspec.Meta(ge=-2000, le=2000)]


class Hover(_Message, frozen=True):
    panel: PanelKey | None = None
    at: _Point = (0, 0)


class Restyle(_Message, frozen=True):
    panel: PanelKey | None
    options: dict[str, Any]


class Combine(_Message, frozen=True):
    panel: PanelKey
    names: _Text


class Turn(_Message, frozen=True):
    panel: PanelKey
    place: int


class Toggle(_Message, frozen=True):
    run: str
    worker: str | None = None


class Filter(_Message, frozen=True):
    text: _Text


class Enlarge(_Message, frozen=True):
    panel: PanelKey | None


class Shade(_Message, frozen=True):
    theme: Literal["light", "dark"]


class Runs(_Message, frozen=True):
    request: Request


class Quit(_Message, frozen=True):
    pass


Message = (
    Open
    | Viewport
    | Seen
    | Key
    | Drag
    | Wheel
    | Hover
    | Restyle
    | Combine
    | Turn
    | Toggle
    | Filter
    | Enlarge
    | Shade
    | Runs
    | Quit
)
DECODER: "msgspec.json.Decoder[Message]" = msgspec.json.Decoder(Message)


def pack_tile(header: dict[str, Any], pixels: Pixels) -> bytes:
    """The header's length, the header, and deflated RGBA, which is far quicker than PNG."""
    described = msgspec.json.encode(header | {"width": pixels.shape[1], "height": len(pixels)})
    deflated = cramjam.deflate.compress(pixels.reshape(-1).data, level=1)
    return b"".join([struct.pack("<I", len(described)), described, memoryview(deflated)])

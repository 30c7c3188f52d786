"""What a page may say over its websocket, and how binary messages go back.

This is internal. static/messages.js has the page's side, with the messages that it is sent.
"""

import struct
import zlib
from typing import Annotated, Any, Literal

import cramjam
import msgspec

from plotcast.viewer.drawing.axes import Axes
from plotcast.viewer.fronts.web.run_requests import Request
from plotcast.viewer.panels.scene import Overlays, RowChoice
from plotcast.viewer.state.view import OutputChoice, PanelKey, ProfileChoice

_LARGE_BODY = 350_000  # bytes
_Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]
_Place = Annotated[float, msgspec.Meta(ge=-1e5, le=1e5)]
_Point = tuple[_Place, _Place]
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class _Message(msgspec.Struct, frozen=True, tag=str.lower):
    pass


class Open(_Message, frozen=True):
    """Gives the view. It is sent on connecting, and when the user has edited the address."""

    view: str
    prefers_dark: bool


class Viewport(_Message, frozen=True):
    """Lists the panels in sight, with their sizes in the screen's own pixels."""

    panels: Annotated[list[tuple[PanelKey, _Side, _Side]], msgspec.Meta(max_length=400)]
    scale: Annotated[float, msgspec.Meta(ge=0.2, le=16)]


class Seen(_Message, frozen=True):
    """Confirms how many messages the page has dealt with."""

    count: int


class KeyPress(_Message, frozen=True, tag="key"):
    key: _Text
    panel: PanelKey | None = None
    at: _Point | None = None
    """Where the pointer is, if it is on that panel."""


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


class Want(_Message, frozen=True):
    """Asks for the values of this panel's lines, for which a user is waiting."""

    panel: PanelKey


class Restyle(_Message, frozen=True):
    panel: PanelKey | None
    options: dict[str, Any]


class Combine(_Message, frozen=True):
    panel: PanelKey
    names: _Text


class Derive(_Message, frozen=True):
    """Gives an expression a panel, or takes that away."""

    text: _Text
    on: bool


class Gather(_Message, frozen=True):
    glob: _Text
    together: Literal["heatmap", "lines", "off"]


class Page(_Message, frozen=True):
    """Chooses which part of the panels is listed."""

    number: Annotated[int, msgspec.Meta(ge=0)]


class Turn(_Message, frozen=True):
    panel: PanelKey
    place: int


class Overlay(_Message, frozen=True):
    panel: PanelKey
    chosen: Overlays


class GoTo(_Message, frozen=True, tag="step"):
    panel: PanelKey
    step: Annotated[str, msgspec.Meta(pattern=r"^-?[0-9]{1,30}$")]
    """It is text, since JavaScript would round a step of 64 bits."""


class ChooseRows(_Message, frozen=True, tag="rows"):
    panel: PanelKey
    chosen: RowChoice


class ShowWorker(_Message, frozen=True, tag="worker"):
    run: str
    worker: str
    on: bool


class Switch(_Message, frozen=True):
    """Buttons send the state that is wanted, so a repeated or late message does no harm."""

    option: Literal["combine", "linked", "paused", "system"]
    on: bool


class Pin(_Message, frozen=True):
    panel: PanelKey
    on: bool


class Unzoom(_Message, frozen=True):
    panel: PanelKey


class Filter(_Message, frozen=True):
    text: _Text


class Enlarge(_Message, frozen=True):
    panel: PanelKey | None


class Shade(_Message, frozen=True):
    theme: Literal["light", "dark"]


class AboutRuns(_Message, frozen=True, tag="runs"):
    request: Request


class ShowOutput(_Message, frozen=True, tag="output"):
    choice: OutputChoice


class ShowProfile(_Message, frozen=True, tag="profile"):
    choice: ProfileChoice


class Quit(_Message, frozen=True):
    pass


Message = (
    Open
    | Viewport
    | Seen
    | KeyPress
    | Drag
    | Wheel
    | Hover
    | Want
    | Restyle
    | Combine
    | Derive
    | Gather
    | Page
    | Turn
    | Overlay
    | GoTo
    | ChooseRows
    | ShowWorker
    | Switch
    | Pin
    | Unzoom
    | Filter
    | Enlarge
    | Shade
    | AboutRuns
    | ShowOutput
    | ShowProfile
    | Quit
)
PASSING = (Open, Viewport, Seen, Hover, Want, Quit)
"""The messages that may get lost.

All others are counted, so that after a lost connection the page can repeat those that were not
confirmed.
"""
DECODER: "msgspec.json.Decoder[Message]" = msgspec.json.Decoder(Message)


def pack(header: dict[str, Any], body: bytes) -> bytes:
    """Returns a binary message: the header's length, the header and the body, all deflated."""
    described = msgspec.json.encode(header)
    whole = b"".join([struct.pack("<I", len(described)), described, body])
    if len(body) > _LARGE_BODY:  # several times as fast, for up to half as much again
        return bytes(cramjam.deflate.compress(whole, level=1))
    deflater = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return deflater.compress(whole) + deflater.flush()

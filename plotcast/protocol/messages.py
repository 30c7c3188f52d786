"""The headers of the protocol, as docs/formats.md specifies them."""

from typing import Annotated

import msgspec

from plotcast.store.attributes import Attributes
from plotcast.store.identity import Id, Identity
from plotcast.store.tally import Count, Step, Tally
from plotcast.store.tracks import Slot

StateName = Annotated[str, msgspec.Meta(max_length=64)]
"""A State, or one of a later release."""


class _Header(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Each spells out its tag, so that renaming a class cannot change the format."""


class Stretch(_Header, frozen=True, tag="stretch"):
    """Scalars with indices from `start` up to `end`. Fewer `rows` than that means thinned."""

    start: Count
    end: Count
    rows: Count


class Piece(_Header, frozen=True, tag="piece"):
    """`length` bytes, from `offset`, of one plot object's `size` bytes of arrays."""

    index: Count
    step: Step
    time: float
    size: Count
    offset: Count = 0
    length: Count = 0
    description: bytes = b""
    slot: Slot | None = None
    follows: Count = 0
    """In a series: the index after the one before it that the sender holds."""


class Item(msgspec.Struct, frozen=True, array_like=True, gc=False):
    tally: Tally
    content: Stretch | Piece | None = None


class Report(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """News of one publisher."""

    publisher: Id
    identity: Identity | None = None
    state: StateName = "live"
    items: list[Item] = []
    age: Annotated[float, msgspec.Meta(ge=0, le=1e10)] = 0.0
    """Seconds since the sender last heard from it."""
    total: Count = 0
    """The sum over its plots of the index after the last."""
    attributes: Attributes = {}


class Hello(_Header, frozen=True, tag="hello"):
    """Publisher to viewer: a new connection needs a Resume."""

    publishers: list[Id] = []


class Resume(_Header, frozen=True, tag="resume"):
    """Viewer to publisher: send all that follows these indices."""

    epoch: Count
    have: dict[str, dict[str, Count]] = {}
    shared_memory: bool = False
    runs: tuple[str, ...] = ()


class Update(_Header, frozen=True, tag="update"):
    """Publisher to viewer."""

    epoch: Count
    sequence: Count
    reports: list[Report] = []
    wants_ack: bool = False


class Ack(_Header, frozen=True, tag="ack"):
    """Viewer to publisher: everything up to this Update is stored."""

    epoch: Count
    sequence: Count
    rest: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    """The seconds that it would like between two updates, since it has many publishers."""


DOWNSTREAM: "msgspec.msgpack.Decoder[Hello | Update]" = msgspec.msgpack.Decoder(Hello | Update)
UPSTREAM: "msgspec.msgpack.Decoder[Resume | Ack]" = msgspec.msgpack.Decoder(Resume | Ack)
UPDATES = msgspec.msgpack.Decoder(Update)
ANY: "msgspec.msgpack.Decoder[_Header]" = msgspec.msgpack.Decoder(Hello | Update | Resume | Ack)

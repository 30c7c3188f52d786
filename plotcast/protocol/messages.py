"""The headers of the protocol, as docs/wire.md specifies them."""

from typing import Annotated

import msgspec

from plotcast.store.attributes import Attributes
from plotcast.store.identity import Id, Identity
from plotcast.store.tally import Count, PlotName, Step, Tally
from plotcast.store.tracks import Slot

StateName = Annotated[str, msgspec.Meta(max_length=64)]
"""The name of a State. It is any short string, since a later release may add states."""


class _Tagged(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Each subclass spells out its tag, so that renaming it cannot change the format."""


class Stretch(_Tagged, frozen=True, tag="stretch"):
    """Covers the scalars from index `start` up to `end`. With fewer `rows`, it was thinned."""

    start: Count
    end: Count
    rows: Count


class Piece(_Tagged, frozen=True, tag="piece"):
    """Covers `length` bytes, from `offset` on, of a plot object whose arrays have `size` bytes."""

    index: Count
    step: Step
    time: float
    size: Count
    offset: Count = 0
    length: Count = 0
    description: bytes = b""
    slot: Slot | None = None
    follows: Count = 0
    """In multicast, a viewer may store this object once it has all indices below this one."""


Column = Count | bytes
"""An int64 for each stretch of a bundle, or one number if all are the same."""


class Stretches(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Covers a bundle: one stretch for each of `size` scalars, with `rows` points in all."""

    size: Count
    rows: Count
    numbers: Column = 0
    """Each scalar's number, less its position in the bundle."""
    starts: Column = 0
    counts: Column = 1
    implicit: Column = 0
    names: list[PlotName] = []
    """The names that get the next numbers of this publisher, in this epoch."""


class Item(msgspec.Struct, frozen=True, array_like=True, gc=False):
    tally: Tally
    content: Stretch | Piece | None = None


class Report(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The news of one publisher. An Update from a relay has the reports of many."""

    publisher: Id
    identity: Identity | None = None
    state: StateName = "live"
    items: list[Item] = []
    age: Annotated[float, msgspec.Meta(ge=0, le=1e10)] = 0.0
    """Seconds since the sender last heard from it."""
    total: Count = 0
    """How many indices its plots have in all. A viewer that has as many has caught up."""
    attributes: Attributes = {}
    bundle: Stretches | None = None
    """Its points come before those of the items."""


class Hello(_Tagged, frozen=True, tag="hello"):
    """A publisher greets a new connection with this, and the viewer answers with a Resume."""

    publishers: list[Id] = []


class Resume(_Tagged, frozen=True, tag="resume"):
    """A viewer asks for a new epoch, with all values that follow the indices that it has."""

    epoch: Count
    have: dict[str, dict[str, Count]] = {}
    shared_memory: bool = False
    runs: tuple[str, ...] = ()
    bundles: bool = False


class Update(_Tagged, frozen=True, tag="update"):
    """A publisher sends its values in these. They are numbered from 1 within an epoch."""

    epoch: Count
    sequence: Count
    reports: list[Report] = []
    wants_ack: bool = False


class Ack(_Tagged, frozen=True, tag="ack"):
    """A viewer confirms that it has stored everything up to the Update with this number."""

    epoch: Count
    sequence: Count
    rest: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    """A viewer with many publishers asks for this many seconds between two updates."""


DOWNSTREAM: "msgspec.msgpack.Decoder[Hello | Update]" = msgspec.msgpack.Decoder(Hello | Update)
UPSTREAM: "msgspec.msgpack.Decoder[Resume | Ack]" = msgspec.msgpack.Decoder(Resume | Ack)
ANY: "msgspec.msgpack.Decoder[_Tagged]" = msgspec.msgpack.Decoder(Hello | Update | Resume | Ack)

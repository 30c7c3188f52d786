"""The messages that only multicast has, as docs/formats.md specifies them."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from plotcast.protocol.messages import Update
from plotcast.store.identity import Name
from plotcast.store.tally import Count, PlotName

# With its seal and headers, a request then fits one packet on any usual network.
REQUEST_BYTES = 1300


class Beacon(msgspec.Struct, frozen=True):
    run: Name
    port: Annotated[int, msgspec.Meta(ge=1024, le=65535)]
    rate: Annotated[float, msgspec.Meta(ge=1, le=10_000)]
    time: float
    run_id: str | None = None
    stream: Count = 0
    """The id of its worker's stream. A worker of the first release has none."""


class MulticastUpdate(Update, frozen=True, tag="update"):
    """Its epoch is the id of its stream, or 0 in the repeat."""

    overview: Count = 0
    """In the last update of an overview: the sequence of the first."""


class Ask(msgspec.Struct, frozen=True, omit_defaults=True):
    stream: Count
    heard: Count
    """The sequence of the last update that came."""
    overview: bool = False
    ranges: list[tuple[PlotName, Count, Count]] = []
    """Each is a plot, and indices from a start up to an end."""
    oldest_first: bool = False
    """The viewer has no room for more points beyond a gap."""


class Loss(msgspec.Struct, frozen=True, array_like=True):
    """Packets of one block that did not come."""

    stream: Count
    first: Count
    needed: Count
    """How many more repairs would bring them all back."""
    repairs: Count
    """How many the stream had sent, as of the last packet that came."""


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """Viewer to all hosts."""

    time: float
    searching: bool = False
    """It has just started, and wants beacons now."""
    watching: list[Count] = []
    joining: list[Count] = []
    """Streams that it watches, of which no update has come yet."""
    asks: list[Ask] = []
    losses: list[Loss] = []


BEACONS = msgspec.msgpack.Decoder(Beacon)
REQUESTS = msgspec.msgpack.Decoder(Request)
UPDATES = msgspec.msgpack.Decoder(MulticastUpdate)


def encode_requests(time: float, field: str, entries: Iterable[object]) -> Iterator[bytes]:
    """As many Requests as it takes to hold those entries in that list."""
    batch, size = list[msgspec.Raw](), 0
    for entry in entries:
        encoded = msgspec.msgpack.encode(entry)
        if batch and size + len(encoded) > REQUEST_BYTES:
            yield msgspec.msgpack.encode({"time": time, field: batch})
            batch, size = [], 0
        batch.append(msgspec.Raw(encoded))
        size += len(encoded)
    if batch:
        yield msgspec.msgpack.encode({"time": time, field: batch})

"""The messages that only multicast has, as docs/wire.md specifies them."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from plotcast.protocol.messages import Update
from plotcast.store.identity import Name
from plotcast.store.tally import Count, PlotName

# With its seal and headers, a request then fits one packet on any usual network.
REQUEST_BYTES = 1300


class Beacon(msgspec.Struct, frozen=True):
    """Announces a worker, and the EPGM port and rate of its host's repeat."""

    run: Name
    port: Annotated[int, msgspec.Meta(ge=1024, le=65535)]
    rate: Annotated[float, msgspec.Meta(ge=1, le=10_000)]
    time: float
    run_id: str | None = None
    stream: Count = 0
    """The id of the worker's stream, or 0 if its host cannot hear requests."""
    stands_in: bool = False


class MulticastUpdate(Update, frozen=True, tag="update"):
    """An Update that can be read alone. Its epoch is the id of its stream, or 0 in the repeat."""

    overview: Count = 0
    """The last update of an overview names the sequence of the first one here."""


class Ask(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names what a viewer lacks of one stream."""

    stream: Count
    heard: Count
    """The sequence of the last update that came."""
    overview: bool = False
    ranges: list[tuple[PlotName, Count, Count]] = []
    """Each has a plot's name, the first index that is wanted, and the index after the last."""
    oldest_first: bool = False
    """A viewer sets this when it has no room for more points beyond a gap."""


class Loss(msgspec.Struct, frozen=True, array_like=True):
    """Reports that packets of one block did not arrive. `first` is the lowest of their numbers."""

    stream: Count
    first: Count
    needed: Count
    """How many more repairs would bring them all back."""
    repairs: Count
    """How many repairs the stream had sent, as of the last packet that came."""


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """A viewer sends these to all hosts, by multicast."""

    time: float
    searching: bool = False
    """Whether the viewer has just started, and wants beacons now."""
    watching: list[Count] = []
    joining: list[Count] = []
    """The streams that it watches, but of which no update has come yet."""
    asks: list[Ask] = []
    losses: list[Loss] = []


BEACONS = msgspec.msgpack.Decoder(Beacon)
REQUESTS = msgspec.msgpack.Decoder(Request)
UPDATES = msgspec.msgpack.Decoder(MulticastUpdate)


def encode_requests(time: float, field: str, entries: Iterable[object]) -> Iterator[bytes]:
    """Yields as many encoded Requests as it takes to hold the entries in the list `field`."""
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

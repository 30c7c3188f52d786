"""Works out what a viewer must ask for, of each stream that it hears."""

from collections import OrderedDict
from collections.abc import Iterator

import msgspec

from plotcast.protocol.multicast.messages import REQUEST_BYTES, Ask, MulticastUpdate
from plotcast.protocol.multicast.reassembly import Reassembly

_ASK_SECONDS = 0.25
_FORGET_SECONDS = 5.0  # A stream has a heartbeat every second.
_MOST_RANGES = 16  # for one plot in one turn
_ASKS_PER_TURN = 8  # for one stream
_RANGE_BYTES, _ASK_BYTES = 22, 80  # the most that each takes when encoded, without names


class _HeardStream(msgspec.Struct):
    publisher: str
    unbroken_from: int
    """Every update from this sequence up to `heard` has arrived."""
    heard: int = 0
    heard_at: float = 0.0
    has_overview: bool = False
    ask_at: float = 0.0
    names: OrderedDict[str, None] = msgspec.field(default_factory=OrderedDict)
    """The plots that may have gaps, in the order in which they are asked for."""


class Asker:
    """Asks for an overview whenever an update was lost, and for the gaps that tallies show."""

    def __init__(self, reassembly: Reassembly) -> None:
        self._reassembly = reassembly
        self._streams: dict[int, _HeardStream] = {}
        self._unsettled: OrderedDict[int, None] = OrderedDict()

    def hear(self, update: MulticastUpdate, now: float) -> None:
        if not update.epoch or len(update.reports) != 1:
            return
        (report,) = update.reports
        stream = self._streams.get(update.epoch)
        if stream is None:
            stream = self._streams[update.epoch] = _HeardStream(report.publisher, update.sequence)
        elif update.sequence <= stream.heard:  # It has already come by another interface.
            return
        elif update.sequence > stream.heard + 1:
            stream.unbroken_from, stream.has_overview = update.sequence, False
        stream.heard, stream.heard_at = update.sequence, now
        if not stream.has_overview and update.overview >= stream.unbroken_from:
            stream.has_overview, stream.ask_at = True, now
        for name in (item.tally.name for item in report.items):
            if name not in stream.names and self._reassembly.gaps((stream.publisher, name)):
                stream.names[name] = None
        if stream.names or not stream.has_overview:
            self._unsettled.setdefault(update.epoch)

    def asks(self, now: float) -> Iterator[Ask]:
        """Yields the asks that are due. If the caller stops early, the rest go first next time."""
        for number in list(self._unsettled):
            stream = self._streams[number]
            if now < stream.ask_at:
                continue
            stream.ask_at = now + _ASK_SECONDS
            self._unsettled.move_to_end(number)
            asks = list(self._asks_of(number, stream))
            if not asks:
                del self._unsettled[number]
            yield from asks

    def forget_quiet_streams(self, now: float) -> None:
        for number, stream in list(self._streams.items()):
            if now > stream.heard_at + _FORGET_SECONDS:
                del self._streams[number]
                self._unsettled.pop(number, None)

    def _asks_of(self, number: int, stream: _HeardStream) -> Iterator[Ask]:
        is_crowded = self._reassembly.is_crowded
        ask = Ask(number, stream.heard, not stream.has_overview, [], is_crowded)
        size, count = _ASK_BYTES, 1
        for _ in range(len(stream.names)):
            name = stream.names.popitem(last=False)[0]
            gaps = self._reassembly.gaps((stream.publisher, name))
            if gaps:
                stream.names[name] = None
            for start, end in gaps[:_MOST_RANGES] if is_crowded else gaps[-_MOST_RANGES:]:
                cost = _RANGE_BYTES + len(name.encode())
                if ask.ranges and size + cost > REQUEST_BYTES:
                    yield ask
                    ask = Ask(number, stream.heard, False, [], is_crowded)
                    size, count = _ASK_BYTES, count + 1
                ask.ranges.append((name, start, end))
                size += cost
            if count >= _ASKS_PER_TURN:
                break
        if ask.overview or ask.ranges:
            yield ask

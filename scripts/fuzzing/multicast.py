"""The messages that only multicast has: viewers' requests, beacons, and the packets of streams.

They are given as they are after their seal was opened, so as someone who has the key could send
them. An entry with a body is a packet; any other is its header, as a request and as a beacon.
"""

import contextlib
import random

import msgspec

from fuzzing import cases
from plotcast import Limits
from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.multicast import messages
from plotcast.protocol.multicast.asking import Asker
from plotcast.protocol.multicast.messages import Ask, Beacon, Loss, Request
from plotcast.protocol.multicast.packets import PacketReceiver, PacketSender, slices
from plotcast.protocol.multicast.reassembly import Reassembly
from plotcast.protocol.multicast.schedule import Schedule
from plotcast.protocol.multicast.transmitter import SentWorker, Transmitter
from plotcast.protocol.sink import Sink

STREAM = 7
LIMITS = Limits(history_bytes=1 << 20, frame_bytes=1 << 20, plots=100)
_RATE, _TICK_SECONDS, _MOST_ENTRIES = 8, 0.05, 60


class Viewer:
    def __init__(self) -> None:
        self.sink = Sink(LIMITS)
        self.packets = PacketReceiver(STREAM)
        self._reassembly = Reassembly(self.sink)
        self._asker = Asker(self._reassembly)

    def receive(self, packet: bytes, now: float) -> None:
        for message in self.packets.receive(packet):
            if update := self._reassembly.receive(message):
                self._asker.hear(update, now)

    def requests(self, now: float) -> list[Request]:
        """Whatever it was sent, they fit a packet, and a host can read them."""
        self._reassembly.tend()
        encoded = [
            *messages.encode_requests(now, "asks", self._asker.asks(now)),
            *messages.encode_requests(now, "losses", self.packets.losses()),
        ]
        assert all(len(packet) < messages.REQUEST_BYTES + 900 for packet in encoded)
        return [messages.REQUESTS.decode(packet) for packet in encoded]


def exchange(case: bytes) -> tuple[Viewer, Viewer]:
    """Returns a viewer of the host that got the requests, and the one that got the packets."""
    transmitter, bystander, victim = Transmitter(_RATE, 0.25), Viewer(), Viewer()
    source = SentWorker(cases.sample_store(), cases.PUBLISHER, STREAM, 0)
    transmitter.add(source)
    entries = cases.entries_of(case) or [(msgspec.Raw(case), b"", {}), (None, case, {})]
    now, sent = 0.0, 0
    for header, packet, _ in entries[:_MOST_ENTRIES]:
        now += _TICK_SECONDS
        encoded = msgspec.msgpack.encode(header)
        with contextlib.suppress(MessageError):
            decode_header(messages.BEACONS, encoded)
        with contextlib.suppress(MessageError):
            transmitter.hear(decode_header(messages.REQUESTS, encoded), now)
        with contextlib.suppress(MessageError):
            victim.receive(packet, now)
        victim.requests(now)
        for _, answer in transmitter.due(now).packets:
            sent += len(answer)
            bystander.receive(answer, now)
    assert sent <= now * _RATE * 1e6 / 8 + 100_000, "requests broke the host's rate"
    assert not bystander.sink.stats.rejected, "requests spoilt what other viewers get"
    return bystander, victim


def requests_and_packets(case: bytes) -> None:
    exchange(case)


def seeds() -> list[bytes]:
    return [_request_seed(), _packet_seed()]


def update_seed() -> bytes:
    """The updates of a stream, with each series' newest values first."""
    entries = []
    for message in _updates():
        header, body = envelope.unpack(message, messages.UPDATES)
        entries.append((header, bytes(body), {}))
    return msgspec.msgpack.encode(entries)


def split(sender: PacketSender, message: bytes, now: float) -> list[bytes]:
    return [sender.number(part, now) for part in slices(message)]


def _updates() -> list[bytes]:
    schedule = Schedule(cases.sample_store(), cases.PUBLISHER, STREAM)
    schedule.skip_to_present()
    schedule.begin_overview(rows=16)
    updates = schedule.history()
    for indices in ((1, 8), (0, 99)):
        for name in schedule.names:
            schedule.want(name, indices, oldest_first=False)
        while more := schedule.history() or schedule.frames():
            updates += more
    return [*updates, schedule.heartbeat(may_end=True)]


def _request_seed() -> bytes:
    ranges = [(name, 0, 99) for name in cases.sample_store().names[cases.PUBLISHER]]
    headers = [
        Beacon("run", 28000, 100, 1e9, "id", STREAM),
        Request(1e9, searching=True, watching=[STREAM], joining=[STREAM]),
        Request(1e9, asks=[Ask(STREAM, 1, overview=True)]),
        Request(1e9, asks=[Ask(STREAM, 2, ranges=[("thin", 2, 5), ("loss", 1, 3)])]),
        Request(1e9, asks=[Ask(STREAM, 3, ranges=ranges, oldest_first=True)]),
        Request(1e9, losses=[Loss(STREAM, 1, 3, 0)]),
    ]
    return msgspec.msgpack.encode([(header, b"", {}) for header in headers])


def _packet_seed() -> bytes:
    """Every third packet is left out, and comes back through the repairs."""
    sender = PacketSender(random.Random(0))
    packets = [packet for update in _updates() for packet in split(sender, update, 0)]
    came = [packet for number, packet in enumerate(packets) if number % 3 != 1]
    sender.hear(Loss(STREAM, 1, len(packets), 0))
    came += sender.repairs(len(packets), 0) + sender.tend(1)
    return msgspec.msgpack.encode([(None, packet, {}) for packet in came])

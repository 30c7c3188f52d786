"""The viewers of a publisher or relay, as messages in and messages out."""

from collections import Counter
from collections.abc import Collection, Iterator

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.messages import UPSTREAM, Hello, Resume
from plotcast.protocol.outgoing import OutgoingStream
from plotcast.store.store import Store
from plotcast.support import notices

_UNSUBSCRIBE, _SUBSCRIBE = b"\x00", b"\x01"


class Subscribers:
    """Keeps an OutgoingStream for each viewer, under the topic that its messages start with."""

    def __init__(self, store: Store) -> None:
        self.clock = 0
        """How many times changes of the Store have been announced."""
        self.streams: dict[bytes, OutgoingStream | None] = {}
        """By topic. A viewer's stream is None until it has sent its Resume."""
        self.ever_viewed = False
        self.skipped: Counter[str] = Counter()
        self._store, store.new_bundles = store, []
        self._remote: set[bytes] = set()
        self._greetings: list[bytes] = []
        self._announced_endings = 0
        self._once = notices.Once()

    @property
    def has_local_viewer(self) -> bool:
        return len(self.streams) > len(self._remote)

    def local_viewers(self) -> set[bytes]:
        return self.streams.keys() - self._remote

    def receive(self, message: bytes) -> None:
        """Takes whatever an XPUB socket gives: a subscription, its end, or a viewer's message."""
        lead, topic = message[:1], message[1:]
        if lead == _UNSUBSCRIBE:
            self.leave(topic)
        elif lead != _SUBSCRIBE:
            self.answer(message[: envelope.TOPIC_BYTES], message)
        elif len(topic) == envelope.TOPIC_BYTES:
            self.join(topic, greet=True, remote=False)

    def join(self, topic: bytes, *, greet: bool, remote: bool) -> None:
        self.streams[topic] = None
        if greet:
            self._greetings.append(topic)
        if remote:
            self._remote.add(topic)

    def leave(self, topic: bytes) -> None:
        self.streams.pop(topic, None)
        self._remote.discard(topic)

    def answer(self, topic: bytes, message: bytes) -> None:
        """Acts on a viewer's Resume or Ack."""
        try:
            request, _ = envelope.unpack(message, UPSTREAM)
        except MessageError as error:
            self._once.warn(error.cause, f"a viewer's message was dropped: {error}")
            return
        if topic not in self.streams:
            return
        if isinstance(request, Resume):
            self.streams[topic] = OutgoingStream(self._store, request, self.clock, self.skipped)
            self.ever_viewed = True
        elif stream := self.streams[topic]:
            stream.acknowledge(request)

    def announce(self) -> None:
        """Tells all streams what has changed in the Store since the last call."""
        self.clock += 1
        self._announced_endings = self._store.liveness.endings
        changed, described = self._store.take_changed(), self._store.liveness.take_described()
        bundles, self._store.new_bundles = self._store.new_bundles or [], []
        for stream in self._active():
            stream.notice_attributes(described)
            stream.notice(changed, self.clock)
            for publisher, bundle in bundles:
                stream.notice_bundle(publisher, bundle)

    def request_acks(self) -> None:
        for stream in self._active():
            stream.request_ack()

    def beat(self) -> None:
        """Makes a heartbeat due for each viewer. Call this about once a second."""
        for stream in self._active():
            stream.beat()

    def outgoing(self) -> Iterator[bytes]:
        """Yields the messages that are due, for all viewers."""
        # A stream holds a publisher's end back until its values are sent, so it must know of them.
        if self._announced_endings != self._store.liveness.endings:
            self.announce()
        while self._greetings:
            held = [
                key for key, known in self._store.liveness.presences.items() if not known.evicted
            ]
            yield envelope.pack(self._greetings.pop(), Hello(held))
        for topic, stream in self.streams.items():
            while stream is not None and (due := stream.next_update()) is not None:
                yield envelope.pack(topic, *due)

    def behind(self, clock: int, expected: Collection[bytes]) -> list[bytes]:
        """Returns the viewers, connected or expected, that have not confirmed up to `clock`."""
        streams = dict.fromkeys(expected) | self.streams
        return [
            topic for topic, stream in streams.items() if not stream or stream.acknowledged < clock
        ]

    def _active(self) -> Iterator[OutgoingStream]:
        return filter(None, self.streams.values())

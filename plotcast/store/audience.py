"""The viewers of a publisher or relay, as messages in and messages out."""

from collections import Counter
from collections.abc import Collection, Iterator

from plotcast import notices
from plotcast.errors import MessageError
from plotcast.store.feed import Feed
from plotcast.store.messages import UPSTREAM, Hello, Resume
from plotcast.store.store import Store
from plotcast.transport import wire

_UNSUBSCRIBE, _SUBSCRIBE = b"\x00", b"\x01"


class Audience:
    """Each viewer has a topic of its own, with which its messages start."""

    def __init__(self, store: Store) -> None:
        self.clock = 0
        """Counts the changes that were announced."""
        self.feeds: dict[bytes, Feed | None] = {}
        """None until the viewer has said what it has."""
        self.ever_viewed = False
        self.skipped: Counter[str] = Counter()
        self._store = store
        self._remote: set[bytes] = set()
        self._greetings: list[bytes] = []
        self._once = notices.Once()

    @property
    def has_local_viewer(self) -> bool:
        return len(self.feeds) > len(self._remote)

    def local_viewers(self) -> set[bytes]:
        return self.feeds.keys() - self._remote

    def receive(self, message: bytes) -> None:
        """Anything that an XPUB socket gives."""
        lead, topic = message[:1], message[1:]
        if lead == _UNSUBSCRIBE:
            self.leave(topic)
        elif lead != _SUBSCRIBE:
            self.answer(message[: wire.TOPIC_BYTES], message)
        elif len(topic) == wire.TOPIC_BYTES:
            self.join(topic, greet=True, remote=False)

    def join(self, topic: bytes, *, greet: bool, remote: bool) -> None:
        self.feeds[topic] = None
        if greet:
            self._greetings.append(topic)
        if remote:
            self._remote.add(topic)

    def leave(self, topic: bytes) -> None:
        self.feeds.pop(topic, None)
        self._remote.discard(topic)

    def answer(self, topic: bytes, message: bytes) -> None:
        try:
            request, _ = wire.unpack(message, UPSTREAM)
        except MessageError as error:
            self._once.warn(error.cause, f"a viewer's message was dropped: {error}")
            return
        if topic not in self.feeds:
            return
        if isinstance(request, Resume):
            self.feeds[topic] = Feed(self._store, request, self.clock, self.skipped)
            self.ever_viewed = True
        elif feed := self.feeds[topic]:
            feed.acknowledge(request)

    def announce(self) -> None:
        """Call this after changing the store."""
        self.clock += 1
        changed = self._store.take_changed()
        for feed in self._active():
            feed.notice(changed, self.clock)

    def request_acks(self) -> None:
        for feed in self._active():
            feed.request_ack()

    def outgoing(self) -> Iterator[bytes]:
        while self._greetings:
            yield wire.pack(self._greetings.pop(), Hello(list(self._store.roster.presences)))
        for topic, feed in self.feeds.items():
            while feed is not None and (due := feed.next_update()) is not None:
                yield wire.pack(topic, *due)

    def behind(self, clock: int, expected: Collection[bytes]) -> list[bytes]:
        """Viewers, connected or expected, that have not confirmed the changes up to `clock`."""
        feeds = dict.fromkeys(expected) | self.feeds
        return [topic for topic, feed in feeds.items() if not feed or feed.acknowledged < clock]

    def _active(self) -> Iterator[Feed]:
        return filter(None, self.feeds.values())

"""The way to one page, on which only so much may be under way."""

from collections import deque
from collections.abc import Callable

import msgspec

_MOST_BYTES = 512 * 1024
_MOST_MESSAGES = 64


class SendWindow:
    """Nothing queues for a slow page: once it has room again, it gets what is newest then."""

    def __init__(self, send: Callable[[bytes, bool], None]) -> None:
        """`send` takes the message, and whether it is binary."""
        self.sent = self.seen = 0
        self._send = send
        self._sizes: deque[int] = deque()
        self._said: dict[str, bytes] = {}

    @property
    def has_room(self) -> bool:
        return len(self._sizes) < _MOST_MESSAGES and sum(self._sizes) < _MOST_BYTES

    def confirm(self, count: int) -> None:
        while self.seen < count and self._sizes:
            self._sizes.popleft()
            self.seen += 1

    def send(self, message: bytes, *, binary: bool) -> None:
        self._sizes.append(len(message))
        self.sent += 1
        self._send(message, binary)

    def state(self, topic: str, **content: object) -> None:
        """Tell the page, unless it knows already."""
        message = msgspec.json.encode({"type": topic, **content})
        if self._said.get(topic) != message:
            self._said[topic] = message
            self.send(message, binary=False)

    def forget(self, topic: str) -> None:
        self._said.pop(topic, None)

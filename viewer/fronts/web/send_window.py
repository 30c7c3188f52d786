"""Limits how many messages and bytes may be on their way to one page."""

from collections import deque
from collections.abc import Callable

import msgspec

Send = Callable[[list[tuple[bytes, bool]]], object]
"""Hands messages to the socket, each with whether it is binary."""

_MOST_BYTES = 512 * 1024
_MOST_MESSAGES = 64
_PART_BYTES = 64 * 1024
_WHOLE, _MORE_FOLLOWS, _LAST_PART = b"\0", b"\1", b"\2"  # a binary message begins with one


class SendWindow:
    """Sends to one page. Nothing queues for a slow one; when it has room, it gets the newest."""

    def __init__(self, send: Send) -> None:
        self.sent = self.seen = 0
        self._send = send
        self._sizes: deque[int] = deque()
        self._said: dict[str, bytes] = {}
        self._rest = memoryview(b"")
        self._unsent: list[tuple[bytes, bool]] = []

    @property
    def has_room(self) -> bool:
        return len(self._sizes) < _MOST_MESSAGES and sum(self._sizes) < _MOST_BYTES

    @property
    def is_clear(self) -> bool:
        """Whether there is room even for a message that is not urgent."""
        return not self._rest and self._has_room_for_part

    @property
    def _has_room_for_part(self) -> bool:
        return len(self._sizes) < _MOST_MESSAGES // 2 and sum(self._sizes) < 2 * _PART_BYTES

    def confirm(self, count: int) -> None:
        while self.seen < count and self._sizes:
            self._sizes.popleft()
            self.seen += 1
        self._send_parts()

    def send(self, message: bytes, *, binary: bool) -> None:
        self._put(_WHOLE + message if binary else message, binary)

    def send_in_parts(self, message: bytes) -> None:
        """Sends a large binary message in parts, so that other messages can overtake it.

        Call it only while `is_clear`.
        """
        self._rest = memoryview(message)
        self._send_parts()

    def state(self, topic: str, **content: object) -> None:
        """Sends the topic's content, unless it is the same as what was sent last."""
        message = msgspec.json.encode({"type": topic, **content})
        if self._said.get(topic) != message:
            self._said[topic] = message
            self.send(message, binary=False)

    def forget(self, topic: str) -> None:
        self._said.pop(topic, None)

    def flush(self) -> None:
        """Hands over all messages at once, since each batch wakes a thread and gets an answer."""
        if self._unsent:
            self._send(self._unsent)
            self._unsent = []

    def _send_parts(self) -> None:
        while self._rest and self._has_room_for_part:
            part, self._rest = self._rest[:_PART_BYTES], self._rest[_PART_BYTES:]
            self._put((_MORE_FOLLOWS if self._rest else _LAST_PART) + part, True)

    def _put(self, message: bytes, binary: bool) -> None:
        self._sizes.append(len(message))
        self.sent += 1
        self._unsent.append((message, binary))

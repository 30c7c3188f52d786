"""Sends and admits viewers' requests. They are sealed, and both ends limit their number."""

import math
import time
from collections import Counter
from collections.abc import Iterable

import msgspec

from plotcast.errors import MessageError
from plotcast.protocol.decoding import decode_header
from plotcast.protocol.multicast.messages import REQUESTS, Request, encode_requests
from plotcast.transport.keys import Key
from plotcast.transport.multicast.datagrams import GroupSender
from plotcast.transport.multicast.sealing import REQUEST, Opener, Sealer, is_fresh, session_of
from plotcast.transport.network import Multicast, request_port

# These limits hold for each second. A viewer's process and its helper count as two senders.
MOST_SENT = 100
_BURST = 50
MOST_OF_ONE_SENDER = 2 * MOST_SENT
MOST_OPENED = 4000


class RequestSender:
    def __init__(self, settings: Multicast, address: str, key: Key) -> None:
        self._socket, self._port = GroupSender(settings, address), request_port(settings)
        self._sealer = Sealer(key)
        self._spent_until = 0.0

    @property
    def room(self) -> int:
        """Returns how many requests may be sent now."""
        return max(0, _BURST - math.ceil(max(0, self._spent_until - time.monotonic()) * MOST_SENT))

    def search(self) -> None:
        self._send(msgspec.msgpack.encode(Request(time.time(), searching=True)))

    def send(self, field: str, entries: Iterable[object]) -> None:
        """Sends the entries in the list `field` of Requests, as far as the limit allows."""
        requests = encode_requests(time.time(), field, entries)
        while self.room and (request := next(requests, None)) is not None:
            self._send(request)

    def close(self) -> None:
        self._socket.close()

    def _send(self, request: bytes) -> None:
        self._spent_until = max(self._spent_until, time.monotonic()) + 1 / MOST_SENT
        self._socket.send(self._sealer.seal(REQUEST, request), self._port)


class RequestGate:
    """Lets through the requests that are authentic, fresh, and within the limits.

    It drops the others without a warning, since other users' viewers send to the same port.
    """

    def __init__(self, key: Key) -> None:
        self._opener = Opener(key)
        self._counts: Counter[bytes] = Counter()  # in this second, by session
        self._strangers = self._opened = 0
        self._reset_at = 0.0

    def admit(self, packet: bytes, now: float) -> Request | None:
        if now >= self._reset_at:
            self._counts.clear()
            self._strangers, self._opened, self._reset_at = 0, 0, now + 1
            self._opener.forget_quiet_sessions()
        session = session_of(packet)
        is_known = self._opener.knows(session)
        # Noise must not crowd out the viewers that have proved to have the key.
        if (self._opened if is_known else self._strangers) >= MOST_OPENED:
            return None
        if self._counts[session] >= MOST_OF_ONE_SENDER:
            return None
        self._strangers += not is_known
        try:
            if (opened := self._opener.open(REQUEST, packet)) is None:
                return None
            self._counts[session] += 1
            self._opened += 1
            request = decode_header(REQUESTS, opened[1])
        except MessageError:
            return None
        return request if is_fresh(request.time) else None

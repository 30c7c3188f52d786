"""Joins TCP peers to an Audience (those who view), an Inbox (those who publish), or both."""

import functools
import time
from collections.abc import Callable, Collection

import zmq

from plotcast import notices
from plotcast.errors import MessageError
from plotcast.store.audience import Audience
from plotcast.store.inbox import Inbox
from plotcast.store.intake import Intake
from plotcast.store.messages import ANY, Ack, Resume
from plotcast.store.unpacking import Origin
from plotcast.transport import wire
from plotcast.transport.identity import new_id
from plotcast.transport.keys import Key
from plotcast.transport.network import Network
from plotcast.transport.sockets import Endpoint
from plotcast.transport.tcp import Dialer, Listener

_GREET_SECONDS = 0.5
_PROBE_SECONDS = 2.0


class _Peer:
    """The other end of a connection. With an intake it publishes to us, and otherwise it views."""

    def __init__(self, send: Callable[[bytes], bool], intake: Intake | None) -> None:
        self.send = send
        self.intake = intake
        self.topic = new_id().encode()
        self.heard_at = time.monotonic()
        self.connection = 0  # the dialer's, on which it last answered
        self.greeted_at = 0.0


class Gateway:
    def __init__(
        self,
        network: Network,
        key: Key,
        poller: zmq.Poller,
        *,
        audience: Audience | None = None,
        inbox: Inbox | None = None,
    ) -> None:
        self._audience = audience
        self._inbox = inbox
        self._once = notices.Once()
        self._by_topic: dict[bytes, _Peer] = {}
        self._callers: dict[bytes, _Peer] = {}  # by routing id
        self._listener = Listener(network.listen, key) if network.listen else None
        self.endpoints = [self._listener.endpoint] if self._listener else []
        self._dialed: dict[Dialer, _Peer] = {}
        for addresses, publishes in ((network.receive_from, True), (network.publish_to, False)):
            for address in addresses:
                started = time.perf_counter()
                dialer = Dialer(address, key)
                self._dialed[dialer] = self._add_peer(dialer.send, publishes)
                self.endpoints.append(Endpoint("tcp", address, time.perf_counter() - started))
        self.expected = {peer.topic for peer in self._dialed.values() if peer.intake is None}
        """The viewers that we dial count as waiting even while they cannot be reached."""
        for end in filter(None, (self._listener, *self._dialed)):
            for pollable in end.pollables:
                poller.register(pollable, zmq.POLLIN)

    def handle(self, ready: Collection[object]) -> None:
        if self._listener and any(each in ready for each in self._listener.pollables):
            for caller, message in self._listener.read():
                peer = self._callers.get(caller) or self._admit(self._listener, caller, message)
                if peer is not None:
                    self._receive(peer, message)
        for dialer, peer in self._dialed.items():
            if any(each in ready for each in dialer.pollables):
                for message in filter(None, dialer.read()):
                    peer.connection = dialer.connections
                    self._receive(peer, message)
                self._greet(dialer, peer)

    def send(self, message: bytes) -> bool:
        """False if the message's topic is not a TCP peer's."""
        peer = self._by_topic.get(message[: wire.TOPIC_BYTES])
        if peer is not None:
            peer.send(message)
        return peer is not None

    def tend(self) -> None:
        """Call this about once a second, or more often."""
        for dialer, peer in self._dialed.items():
            dialer.tend()
            self._greet(dialer, peer)
        now = time.monotonic()
        for caller, peer in list(self._callers.items()):
            # A ROUTER learns that a peer has left only by sending to it.
            if now - peer.heard_at > _PROBE_SECONDS and not peer.send(b""):
                del self._callers[caller], self._by_topic[peer.topic]
                if self._audience:
                    self._audience.leave(peer.topic)
        for peer in self._by_topic.values():
            if peer.intake and peer.intake.needs_resume:
                peer.send(wire.pack(peer.topic, peer.intake.resume()))

    def close(self) -> None:
        for end in filter(None, (self._listener, *self._dialed)):
            end.close()

    def _add_peer(self, send: Callable[[bytes], bool], publishes: bool) -> _Peer:
        intake = Intake(self._inbox, Origin("tcp")) if publishes and self._inbox else None
        peer = _Peer(send, intake)
        self._by_topic[peer.topic] = peer
        return peer

    def _admit(self, listener: Listener, caller: bytes, message: bytes) -> _Peer | None:
        """A caller's first message shows whether it views or publishes."""
        try:
            views = isinstance(wire.unpack(message, ANY)[0], Resume | Ack)
        except MessageError as error:
            if self._inbox:
                self._inbox.reject("a message", error)
            else:
                self._once.warn(error.cause, f"a viewer's message was dropped: {error}")
            return None
        if (self._audience if views else self._inbox) is None:
            role = "viewer" if views else "publisher"
            self._once.warn(role, f"a {role} connected to this {role}; put a relay between them")
            return None
        peer = self._add_peer(functools.partial(listener.send, caller), publishes=not views)
        self._callers[caller] = peer
        if views and self._audience:
            self._audience.join(peer.topic, greet=False, remote=True)
        return peer

    def _receive(self, peer: _Peer, message: bytes) -> None:
        peer.heard_at = time.monotonic()
        if peer.intake is not None:
            if (answer := peer.intake.receive(message)) is not None:
                peer.send(wire.pack(peer.topic, answer))
        elif self._audience is not None:
            self._audience.answer(peer.topic, message)

    def _greet(self, dialer: Dialer, peer: _Peer) -> None:
        """The dialer speaks first, and again until it is answered."""
        now = time.monotonic()
        if not dialer.is_connected:
            peer.greeted_at = 0.0
            if self._audience:
                self._audience.leave(peer.topic)
        elif peer.connection != dialer.connections and now - peer.greeted_at > _GREET_SECONDS:
            peer.greeted_at = now
            if peer.intake is not None:
                peer.send(wire.pack(peer.topic, peer.intake.resume()))
            elif self._audience is not None:
                self._audience.join(peer.topic, greet=True, remote=True)

"""Joins TCP peers to the protocol: those who view to Subscribers, those who publish to a Sink."""

import functools
import time
from collections.abc import Callable, Collection

import zmq

from plotcast.errors import MessageError
from plotcast.protocol import envelope
from plotcast.protocol.incoming import IncomingStream
from plotcast.protocol.messages import ANY, Ack, Resume
from plotcast.protocol.outgoing import LONGEST_REST_SECONDS
from plotcast.protocol.sink import Origin, Sink
from plotcast.protocol.subscribers import Subscribers
from plotcast.support import notices
from plotcast.support.ids import new_id
from plotcast.transport.descriptors import DescriptorWatch
from plotcast.transport.keys import Key
from plotcast.transport.network import Network
from plotcast.transport.sockets import Endpoint
from plotcast.transport.tcp.curve_sockets import Dialer, Listener

_GREET_SECONDS = 0.5
_PROBE_SECONDS = 2.0
# Workers send five updates a second. Past that many workers, they are asked to send fewer.
_CROWD, _UPDATES_PER_SECOND = 200, 1000


class _Peer:
    """The other end of a connection. With `incoming` it publishes to us, and otherwise it views."""

    def __init__(self, send: Callable[[bytes], bool], incoming: IncomingStream | None) -> None:
        self.send = send
        self.incoming = incoming
        self.topic = new_id().encode()
        self.heard_at = time.monotonic()
        self.connection = 0  # the number of the dialer's connection on which it last answered
        self.greeted_at = 0.0


class TcpConnections:
    def __init__(
        self,
        network: Network,
        key: Key,
        poller: zmq.Poller,
        *,
        subscribers: Subscribers | None = None,
        sink: Sink | None = None,
    ) -> None:
        self._subscribers = subscribers
        self._sink = sink
        self._once = notices.Once()
        self._rest_seconds, self._most_publishing = 0.0, 0
        self._descriptors = DescriptorWatch()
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
        self.expected = {peer.topic for peer in self._dialed.values() if peer.incoming is None}
        """The viewers that we dial count as waiting even while they cannot be reached."""
        for end in filter(None, (self._listener, *self._dialed)):
            for pollable in end.pollables:
                poller.register(pollable, zmq.POLLIN)

    @property
    def unanswered(self) -> list[str]:
        """Returns the dialed addresses from which nothing has come."""
        return [dialer.address for dialer, peer in self._dialed.items() if not peer.connection]

    @property
    def is_crowded(self) -> bool:
        """Tells whether so many peers publish here that their messages are best read in batches."""
        return self._rest_seconds > 0

    @property
    def has_backlog(self) -> bool:
        return self._listener is not None and self._listener.has_backlog

    def handle(self, ready: Collection[object]) -> None:
        if self._listener:
            for caller, message in self._listener.read(ready):
                peer = self._callers.get(caller) or self._admit(self._listener, caller, message)
                if peer is not None:
                    self._receive(peer, message)
        for dialer, peer in self._dialed.items():
            if any(socket in ready for socket in dialer.pollables):
                for message in filter(None, dialer.read(ready)):
                    peer.connection = dialer.connections
                    self._receive(peer, message)
                self._greet(dialer, peer)

    def send(self, message: bytes) -> bool:
        """Sends a message to the peer whose topic it has. Returns False if that is no TCP peer."""
        peer = self._by_topic.get(message[: envelope.TOPIC_BYTES])
        if peer is not None:
            peer.send(message)
        return peer is not None

    def tend(self) -> None:
        """Redials, drops peers that have left, and sets rests. Call it at least once a second."""
        for dialer, peer in self._dialed.items():
            dialer.tend()
            self._greet(dialer, peer)
        now = time.monotonic()
        for caller, peer in list(self._callers.items()):
            # A ROUTER learns that a peer has left only by sending to it.
            if now - peer.heard_at > _PROBE_SECONDS and not peer.send(b""):
                del self._callers[caller], self._by_topic[peer.topic]
                if self._subscribers:
                    self._subscribers.leave(peer.topic)
        publishing = [(p, p.incoming) for p in self._by_topic.values() if p.incoming]
        if (count := len(publishing)) > self._most_publishing:
            self._most_publishing = count
            self._descriptors.spare()
        rest = min(LONGEST_REST_SECONDS, count / _UPDATES_PER_SECOND)
        self._rest_seconds = rest if count > _CROWD else 0.0
        for peer, incoming in publishing:
            incoming.rest_seconds = self._rest_seconds
            if incoming.needs_resume:
                peer.send(envelope.pack(peer.topic, incoming.resume()))

    def close(self) -> None:
        for end in filter(None, (self._listener, *self._dialed)):
            end.close()

    def _add_peer(self, send: Callable[[bytes], bool], publishes: bool) -> _Peer:
        incoming = None
        if publishes and self._sink:
            incoming = IncomingStream(self._sink, Origin("tcp"), self._sink.runs)
            incoming.rest_seconds = self._rest_seconds
        peer = _Peer(send, incoming)
        self._by_topic[peer.topic] = peer
        return peer

    def _admit(self, listener: Listener, caller: bytes, message: bytes) -> _Peer | None:
        """Makes a peer of a new caller, whose first message shows whether it views or publishes."""
        try:
            views = isinstance(envelope.unpack(message, ANY)[0], Resume | Ack)
        except MessageError as error:
            if self._sink:
                self._sink.reject("a message", error)
            else:
                self._once.warn(error.cause, f"a viewer's message was dropped: {error}")
            return None
        if (self._subscribers if views else self._sink) is None:
            role = "viewer" if views else "publisher"
            self._once.warn(role, f"a {role} connected to this {role}; put a relay between them")
            return None
        peer = self._add_peer(functools.partial(listener.send, caller), publishes=not views)
        self._callers[caller] = peer
        if views and self._subscribers:
            self._subscribers.join(peer.topic, greet=False, remote=True)
        return peer

    def _receive(self, peer: _Peer, message: bytes) -> None:
        peer.heard_at = time.monotonic()
        if peer.incoming is not None:
            if (answer := peer.incoming.receive(message)) is not None:
                peer.send(envelope.pack(peer.topic, answer))
        elif self._subscribers is not None:
            self._subscribers.answer(peer.topic, message)

    def _greet(self, dialer: Dialer, peer: _Peer) -> None:
        """Speaks first on a new connection, and again until the other side has answered."""
        now = time.monotonic()
        if not dialer.is_connected:
            peer.greeted_at = 0.0
            if self._subscribers:
                self._subscribers.leave(peer.topic)
        elif peer.connection != dialer.connections and now - peer.greeted_at > _GREET_SECONDS:
            peer.greeted_at = now
            if peer.incoming is not None:
                peer.send(envelope.pack(peer.topic, peer.incoming.resume()))
            elif self._subscribers is not None:
                self._subscribers.join(peer.topic, greet=True, remote=True)

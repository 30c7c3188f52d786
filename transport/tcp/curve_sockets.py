"""TCP with CURVE. A listener has many peers and a dialer has one; either may be the publisher."""

import contextlib
import socket
import time
from collections.abc import Collection, Iterator

import msgspec
import zmq
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from plotcast.errors import PlotcastError
from plotcast.support import notices
from plotcast.transport import descriptors, sockets
from plotcast.transport.keys import KEY_REMEDY, Key
from plotcast.transport.network import split_address

_MESSAGES_PER_TURN = 256
_REDIAL_SECONDS = 0.5
_REFUSALS_AFTER_SUCCESS = 10  # Through a tunnel, a job's end also looks like refusals.
_NOW, _NOW_AND_MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
_ZAP_ADDRESS = "inproc://zeromq.zap.01"
_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


def _key_pair(key: Key, side: str) -> tuple[bytes, bytes]:
    secret = z85.encode(key.derive(f"curve {side}"))
    return zmq.curve_public(secret), secret


def _prepare(target: sockets.Socket, host: str) -> None:
    target.setsockopt(zmq.IPV6, ":" in host)
    target.setsockopt(zmq.LINGER, 100)  # This lets the last acknowledgement out.
    # A peer whose host vanished never closes its connection. A ping costs as much as an update.
    target.setsockopt(zmq.HEARTBEAT_IVL, 10_000)
    target.setsockopt(zmq.HEARTBEAT_TIMEOUT, 15_000)


def _events(monitor: sockets.Socket) -> Iterator[tuple[int, int]]:
    with contextlib.suppress(zmq.Again):
        for _ in range(_MESSAGES_PER_TURN):
            event = parse_monitor_message(monitor.recv_multipart(zmq.NOBLOCK))
            yield event["event"], event["value"]


class Listener:
    def __init__(self, address: str, key: Key) -> None:
        self.has_backlog = False
        """Whether the last `read` may have left messages unread."""
        self._key = key
        self._once = notices.Once()
        # It needs a context of its own, since a context has room for only one authenticator.
        self._context = sockets.new_context()
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind(_ZAP_ADDRESS)
        self._client_key = z85.decode(_key_pair(key, "client")[0])
        self._socket = sockets.open_socket(zmq.ROUTER, self._context)
        host, port = split_address(address, listening=True)
        _prepare(self._socket, host)
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, 1)
        self._socket.setsockopt(zmq.BACKLOG, 4096)
        self._socket.setsockopt(zmq.CURVE_SERVER, 1)
        self._socket.setsockopt(zmq.CURVE_SECRETKEY, _key_pair(key, "server")[1])
        self._socket.setsockopt(zmq.ZAP_DOMAIN, b"plotcast")
        self._monitor = self._socket.get_monitor_socket(_REFUSALS | zmq.EVENT_ACCEPT_FAILED)
        self.pollables = (self._socket, self._monitor, self._authenticator)
        self.endpoint = sockets.bind(
            self._socket, "tcp", lambda: f"{_numeric(host)}:{port}", if_slow="use a numeric address"
        )
        if self.endpoint.error is None:  # Only the socket knows which port it was given for 0.
            bound = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
            self.endpoint = msgspec.structs.replace(self.endpoint, address=bound)

    def read(self, ready: Collection[object]) -> Iterator[tuple[bytes, bytes]]:
        """Yields the messages that have arrived, each after the routing id of its peer."""
        self.has_backlog = False
        if self._authenticator in ready:
            self._authenticate()
        for event, cause in _events(self._monitor) if self._monitor in ready else ():
            if event == zmq.EVENT_ACCEPT_FAILED:
                if cause in descriptors.LACKING:
                    missed = f"workers that connect to {self.endpoint.address} are missed"
                    self._once.warn("descriptors", f"{missed}: {descriptors.limit_text()}")
            elif event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:  # Any port scan causes that one.
                if cause in (zmq.PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC, 400):
                    reason = f"it does not have this {self._key!r}; {KEY_REMEDY}"
                else:
                    reason = "it is not plotcast"
                self._once.warn(reason, f"refused a peer of {self.endpoint.address}: {reason}")
        with contextlib.suppress(zmq.Again):
            for _ in range(_MESSAGES_PER_TURN if self._socket in ready else 0):
                # `recv_multipart` and `send_multipart` take several times as long.
                peer, frame = self._socket.recv(_NOW), self._socket.recv(copy=False)
                if frame.more:
                    self._socket.recv_multipart()
                yield peer, frame.bytes
            self.has_backlog = self._socket in ready

    def send(self, peer: bytes, message: bytes) -> bool:
        """Sends without waiting. Returns False if the peer is gone."""
        try:
            self._socket.send(peer, _NOW_AND_MORE)
            self._socket.send(message, _NOW)
        except zmq.ZMQError:
            return False
        return True

    def close(self) -> None:
        self._socket.disable_monitor()
        for opened in self.pollables:
            opened.close(linger=None if opened is self._socket else 0)
        self._context.term()

    def _authenticate(self) -> None:
        """Admits only clients with our key (ZeroMQ RFC 27). CURVE alone would accept any."""
        with contextlib.suppress(zmq.Again):
            for _ in range(_MESSAGES_PER_TURN):
                version, request, *rest = self._authenticator.recv_multipart(zmq.NOBLOCK)
                status = b"200" if rest[3:] == [b"CURVE", self._client_key] else b"400"
                self._authenticator.send_multipart([version, request, status, b"", b"", b""])


class Dialer:
    def __init__(self, address: str, key: Key) -> None:
        self.address = address
        self.connections = 0
        """How often it has connected. On each new connection, the other side has forgotten us."""
        self.is_connected = False
        self._key = key
        self._redial_at: float | None = None
        self._refusals = 0
        self._once = notices.Once()
        # Local sockets have another context, since a slow name lookup stalls this one's thread.
        self._socket = sockets.open_socket(zmq.DEALER, sockets.context("network"))
        _prepare(self._socket, split_address(address, listening=False)[0])
        self._socket.setsockopt(zmq.IMMEDIATE, 1)  # Nothing is queued for a later connection.
        self._socket.setsockopt(zmq.CONNECT_TIMEOUT, 3000)
        self._socket.setsockopt(zmq.CURVE_SERVERKEY, _key_pair(key, "server")[0])
        public, secret = _key_pair(key, "client")
        self._socket.setsockopt(zmq.CURVE_PUBLICKEY, public)
        self._socket.setsockopt(zmq.CURVE_SECRETKEY, secret)
        watched = _REFUSALS | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        self._monitor = self._socket.get_monitor_socket(watched)
        self.pollables = (self._socket, self._monitor)
        self._dial()

    def read(self, ready: Collection[object]) -> Iterator[bytes]:
        yield from sockets.waiting_messages(self._socket, _MESSAGES_PER_TURN)
        for event, _ in _events(self._monitor) if self._monitor in ready else ():
            self.is_connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self.connections += self.is_connected
            # After some errors ZeroMQ does not try again by itself.
            self._redial_at = None if self.is_connected else time.monotonic() + _REDIAL_SECONDS
            if self.is_connected:
                self._refusals = 0
            elif event & _REFUSALS:
                self._note_refusal()

    def send(self, message: bytes) -> bool:
        try:
            self._socket.send(message, zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def tend(self) -> None:
        if self._redial_at is not None and time.monotonic() > self._redial_at:
            self._redial_at = None
            self._hang_up()
            self._dial()

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()

    def _note_refusal(self) -> None:
        """Warns of a wrong key, which cannot be told from a tunnel with nothing behind it."""
        self._hang_up()  # Otherwise ZeroMQ would try ten times a second.
        self._refusals += 1
        if self._refusals == (_REFUSALS_AFTER_SUCCESS if self.connections else 1):
            notices.warn(
                f"{self.address} refused this {self._key!r}, or is a tunnel with nothing behind "
                f"it; {KEY_REMEDY}. Still trying"
            )

    def _hang_up(self) -> None:
        with contextlib.suppress(zmq.ZMQError):
            self._socket.disconnect(self.address)

    def _dial(self) -> None:
        try:
            self._socket.connect(self.address)
        except zmq.ZMQError as error:
            self._once.warn("address", f"cannot connect to {self.address}: {error.strerror}")


def _numeric(host: str) -> str:
    """Returns the host in a form that ZeroMQ can bind to, which a host name is not."""
    if ":" in host:
        return f"[{host}]"
    if host == "*" or host in dict(socket.if_nameindex()).values():
        return host
    try:
        return socket.gethostbyname(host)
    except OSError as error:
        raise PlotcastError(f"{host!r} is no interface or known host ({error})") from None

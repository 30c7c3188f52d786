"""ZeroMQ sockets: one context per process, timed binds, and a way to wake a polling thread."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator

import msgspec
import zmq

from plotcast import notices
from plotcast.errors import PlotcastError
from plotcast.transport.wire import MAX_MESSAGE_BYTES

SLOW_BIND_SECONDS = 1.0
# Past this, ZeroMQ cuts the connection before it allocates. Smaller excesses get a finer message.
SOCKET_LIMIT_BYTES = 2 * MAX_MESSAGE_BYTES

Socket = zmq.Socket[bytes]


class Endpoint(msgspec.Struct, frozen=True):
    """One address of a Publisher. `error` says why it could not be bound, or is None."""

    transport: str
    address: str
    bind_seconds: float
    error: str | None = None


class _Process:
    """What ZeroMQ does not share across a fork."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.context: zmq.Context[Socket] | None = None
        self.inproc_addresses: set[str] = set()


_processes = [_Process()]  # a forked child keeps its parent's, which it must never close
os.register_at_fork(after_in_child=lambda: _processes.append(_Process()))


def open_socket(kind: int) -> Socket:
    process = _processes[-1]
    with process.lock:
        if process.context is None:
            process.context = zmq.Context()
            process.context.set(zmq.MAX_SOCKETS, process.context.get(zmq.SOCKET_LIMIT))
        opened = process.context.socket(kind)
    opened.setsockopt(zmq.LINGER, 0)
    opened.setsockopt(zmq.MAXMSGSIZE, SOCKET_LIMIT_BYTES)
    # Acknowledgements bound what is in flight, in bytes. A high-water mark would drop silently.
    opened.setsockopt(zmq.SNDHWM, 0)
    return opened


def inproc_addresses() -> set[str]:
    """The inproc addresses that are bound in this very process."""
    return _processes[-1].inproc_addresses


def bind(target: Socket, transport: str, location: Callable[[], str]) -> Endpoint:
    """Bind and time it. A failure is reported in the result, and never raised."""
    started = time.perf_counter()
    address, failure = f"{transport}://", None
    try:
        address += location()
        target.bind(address)
    except (zmq.ZMQError, PlotcastError, UnicodeError) as error:
        failure = str(error)
    seconds = time.perf_counter() - started
    if failure is not None:
        notices.warn(f"cannot publish on {address}: {failure}")
    elif seconds > SLOW_BIND_SECONDS:
        notices.warn(
            f"binding {address} took {seconds:.1f} s; set PLOTCAST_DIR to a fast local directory"
        )
    return Endpoint(transport, address, seconds, failure)


def waiting_messages(source: Socket, most: int) -> Iterator[bytes]:
    """What has arrived. `most` keeps one busy peer from starving the others."""
    for _ in range(most):
        try:
            yield source.recv(zmq.NOBLOCK)
        except zmq.Again:
            return


class Waker:
    """Wakes a thread that polls `descriptor`. Any thread may call `wake`."""

    def __init__(self) -> None:
        self.descriptor, writer = os.pipe()
        os.set_blocking(self.descriptor, False)
        os.set_blocking(writer, False)
        self._writer = writer
        # Closed only when nobody can call `wake` any more: a descriptor's number gets reused.
        for descriptor in (self.descriptor, writer):
            weakref.finalize(self, os.close, descriptor).atexit = False

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):  # a full pipe wakes just as well
            os.write(self._writer, b"!")

    def clear(self) -> None:
        """Call this only when `descriptor` is readable."""
        os.read(self.descriptor, 4096)

"""ZeroMQ sockets: shared contexts, timed binds, and a way to wake a polling thread."""

import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator

import msgspec
import zmq

from plotcast.errors import PlotcastError
from plotcast.protocol.envelope import MAX_MESSAGE_BYTES
from plotcast.support import notices
from plotcast.support.platforms import IS_SUPPORTED, at_fork

if IS_SUPPORTED:
    import resource

SLOW_BIND_SECONDS = 1.0
# Past this, ZeroMQ cuts the connection before it allocates. Smaller excesses get a finer message.
SOCKET_LIMIT_BYTES = 2 * MAX_MESSAGE_BYTES

_ONE = (1).to_bytes(8, sys.byteorder)  # An eventfd takes nothing but such numbers.

Socket = zmq.Socket[bytes]


class Endpoint(msgspec.Struct, frozen=True):
    """One address of a Publisher. `error` says why it could not be bound, or is None."""

    transport: str
    address: str
    bind_seconds: float
    error: str | None = None


class _ProcessState:
    """ZeroMQ's contexts and inproc addresses, which a forked child cannot use."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.contexts: dict[str, zmq.Context[Socket]] = {}
        self.inproc_addresses: set[str] = set()


_processes = [_ProcessState()]  # A forked child keeps its parent's, which it must never close.
at_fork(after_in_child=lambda: _processes.append(_ProcessState()))


def context(purpose: str) -> "zmq.Context[Socket]":
    process = _processes[-1]
    with process.lock:
        if purpose not in process.contexts:
            process.contexts[purpose] = new_context()
        return process.contexts[purpose]


def new_context() -> "zmq.Context[Socket]":
    made: zmq.Context[Socket] = zmq.Context()
    made.set(zmq.MAX_SOCKETS, made.get(zmq.SOCKET_LIMIT))
    return made


def open_socket(kind: int, within: "zmq.Context[Socket] | None" = None) -> Socket:
    opened = (within or context("local")).socket(kind)
    opened.setsockopt(zmq.LINGER, 0)
    opened.setsockopt(zmq.MAXMSGSIZE, SOCKET_LIMIT_BYTES)
    # Acknowledgements bound what is in flight, in bytes. A high-water mark would drop silently.
    opened.setsockopt(zmq.SNDHWM, 0)
    return opened


def inproc_addresses() -> set[str]:
    """Returns the set of inproc addresses that are bound in this very process."""
    return _processes[-1].inproc_addresses


def bind(
    target: Socket,
    transport: str,
    location: Callable[[], str],
    if_slow: str = "move PLOTCAST_DIR to a local disk",
) -> Endpoint:
    """Binds the socket and times that. A failure is reported in the result, and never raised.

    `location` gives the rest of the address. It is called here, since it may fail or be slow too.
    """
    started = time.perf_counter()
    address, failure = f"{transport}://", None
    try:
        address += location()
        target.bind(address)
    except (zmq.ZMQError, PlotcastError, UnicodeError) as error:
        failure = str(error)
        if getattr(error, "errno", None) == zmq.EADDRINUSE:
            failure = "the port is in use; choose another, or have workers connect to one relay"
    seconds = time.perf_counter() - started
    if seconds > SLOW_BIND_SECONDS:
        notices.warn(f"binding {address} took {seconds:.1f} s; {if_slow}")
    return Endpoint(transport, address, seconds, failure)


def allow_many_descriptors() -> None:
    """Raises the limit of open files as far as allowed. Only plotcast's own processes may do so.

    Each worker takes several, and the usual soft limit is 1,024.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def waiting_messages(source: Socket, most: int) -> Iterator[bytes]:
    """Yields what has arrived, without waiting. `most` keeps a busy peer from starving others."""
    for _ in range(most):
        try:
            yield source.recv(zmq.NOBLOCK)
        except zmq.Again:
            return


class Waker:
    """Wakes a thread that polls `descriptor`. Any thread may call `wake`."""

    def __init__(self) -> None:
        # A write to a pipe tells Linux that the writer is about to sleep, so the woken thread often
        # takes the writer's core. An eventfd does not.
        ends = [os.eventfd(0)] if hasattr(os, "eventfd") else os.pipe()
        self.descriptor, self._writer = ends[0], ends[-1]
        # They stay open while anyone can call `wake`, since a closed one's number gets reused.
        for descriptor in ends:
            os.set_blocking(descriptor, False)
            weakref.finalize(self, os.close, descriptor).atexit = False

    def wake(self) -> None:
        try:  # noqa: SIM105 (this is in the logging call)
            os.write(self._writer, _ONE)
        except BlockingIOError:  # A full pipe wakes just as well.
            pass

    def clear(self) -> None:
        """Call this only when `descriptor` is readable."""
        os.read(self.descriptor, 4096)

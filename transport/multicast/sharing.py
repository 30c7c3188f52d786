"""How the workers of a host find their one helper for an interface, or start it.

A helper holds a lock file in the runtime directory, and listens on a socket beside it. Their name
is a digest of the key and of all settings that a helper has, so only workers that agree meet. The
worker that gets the lock binds the socket and hands both to the new process. So others can connect
at once, and when the helper dies, the kernel frees the lock and cuts their connections.

A worker hands over a viewer's entry that it has claimed, with which the helper then views it. After
that it only asks, every second, whether the helper still runs. One that stays mute is killed,
since it would block the multicast of all later jobs.
"""

import contextlib
import os
import select
import socket
import struct
import time
from collections.abc import Iterator

import msgspec

from plotcast.limits import Limits
from plotcast.support import environment, locks
from plotcast.support.paths import shm_directory
from plotcast.transport.keys import Key
from plotcast.transport.local.discovery import Registry
from plotcast.transport.local.runtime import socket_path
from plotcast.transport.multicast.helper import Notice
from plotcast.transport.network import Multicast
from plotcast.version import __version__

_PING = b"?"
_SIGN = struct.Struct("<qd")
_READ_BYTES = 4096


class MeetingPoint(msgspec.Struct, frozen=True):
    """The lock file and the socket at which one helper is found."""

    lock_path: str
    socket_path: str

    @classmethod
    def of(cls, registry: Registry, settings: Multicast, address: str, key: Key) -> "MeetingPoint":
        rates = float(settings.rate), float(settings.repeat_rate)
        code = __version__, os.path.realpath(__file__), environment.text("libzmq")
        surroundings = registry.directory, shm_directory(), *_namespaces()
        alike = (address, settings.group, settings.port, settings.hops, rates, code, surroundings)
        name = "multicast-" + key.derive("multicast helper", ascii(alike).encode())[:8].hex()
        return cls(registry.path(name, ".lock"), socket_path(registry.directory, name))

    def take(self) -> locks.LockFile | None:
        """Takes the lock and returns it, or returns None if a helper has it."""
        lock = locks.LockFile.create(self.lock_path)
        if lock.try_lock() and self._is_held_by(lock.file.fileno()):
            lock.file.truncate()
            return lock
        lock.file.close()
        return None

    def listen(self) -> socket.socket:
        """Binds the socket for a new helper. Only the holder of the lock may call this."""
        locks.remove(self.socket_path)
        with contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(self.socket_path)
            listener.listen(socket.SOMAXCONN)
            on_failure.pop_all()
        return listener

    def vacate(self, lock: int) -> None:
        """Removes both files, unless they are another helper's by now."""
        if self._is_held_by(lock):
            locks.remove(self.socket_path)
            locks.remove(self.lock_path)

    def show_life(self, lock: int) -> None:
        """Writes the time into the lock file, so that a busy helper is not taken for frozen."""
        with contextlib.suppress(OSError):
            os.pwrite(lock, _SIGN.pack(os.getpid(), time.monotonic()), 0)

    def sign_of_life(self) -> tuple[int, float] | None:
        """Returns the helper's process id and last time, or None while it is still starting."""
        with contextlib.suppress(OSError, struct.error), open(self.lock_path, "rb") as file:
            pid, when = _SIGN.unpack(file.read())
            return (pid, when) if pid > 0 and locks.is_held(file.fileno()) else None
        return None

    def tidy(self) -> None:
        """Removes the files of a helper that died."""
        if (lock := self.take()) is not None:
            with lock.file:
                self.vacate(lock.file.fileno())

    def _is_held_by(self, lock: int) -> bool:
        try:
            return os.path.samestat(os.fstat(lock), os.stat(self.lock_path))
        except FileNotFoundError:
            return False


class HelperConnection:
    """A worker's connection to its helper."""

    def __init__(self, meeting: MeetingPoint, claim: int, limits: Limits) -> None:
        """Connects, and hands over the claimed entry. Raises OSError if no helper is listening."""
        self._unread = b""
        with contextlib.ExitStack() as on_failure:
            self._socket = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            self._socket.setblocking(False)
            self._socket.connect(meeting.socket_path)
            socket.send_fds(self._socket, [msgspec.json.encode(limits) + b"\n"], [claim])
            on_failure.pop_all()
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def receive(self, seconds: float) -> list[Notice] | None:
        """Returns the notices that come within that time, or None once the helper has gone."""
        if not self._poll.poll(seconds * 1000):
            return []
        try:
            more = self._socket.recv(_READ_BYTES)
        except OSError:
            return None
        *lines, self._unread = (self._unread + more).split(b"\n")
        return [msgspec.json.decode(line, type=Notice) for line in lines] if more else None

    def ping(self) -> None:
        _send(self._socket, _PING)

    def close(self) -> None:
        self._socket.close()


class WorkerConnection:
    """A helper's connection to one worker. It never waits, so a frozen one holds up no other."""

    def __init__(self, accepted: socket.socket) -> None:
        accepted.setblocking(False)
        self._socket = accepted
        self.descriptor = accepted.fileno()
        self.handover: tuple[int, Limits] | None = None
        """The descriptor of the entry that the worker has claimed, and the worker's limits."""
        self.is_cut = False
        """Whether the worker has exited. Its plots may still have to be sent."""

    def read(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _READ_BYTES, 1)
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        self.is_cut = not data
        if descriptors:
            line, _, data = data.partition(b"\n")
            self.handover = descriptors[0], msgspec.json.decode(line, type=Limits)
        if _PING in data:
            self.tell(Notice("running"))

    def tell(self, notice: Notice) -> None:
        _send(self._socket, msgspec.json.encode(notice) + b"\n")

    def close(self) -> None:
        self._socket.close()


def _send(connection: socket.socket, data: bytes) -> None:
    with contextlib.suppress(OSError):  # A job may have restored SIGPIPE, hence the flag.
        connection.send(data, getattr(socket, "MSG_NOSIGNAL", 0))


def _namespaces() -> Iterator[int]:
    """Yields what tells apart containers that share a runtime directory and an address."""
    for kind in ("net", "pid"):
        with contextlib.suppress(OSError):
            yield os.stat(f"/proc/self/ns/{kind}").st_ino

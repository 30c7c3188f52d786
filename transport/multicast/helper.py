"""Helper processes that own EPGM sockets.

libzmq aborts its whole process on several EPGM errors, and the pyzmq wheel's copy has no PGM. So
each interface gets a process of its own, which loads the system's libzmq before pyzmq.
"""

import contextlib
import ctypes
import importlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Literal, Protocol

import msgspec

from plotcast.support import environment, notices
from plotcast.support.processes import module_command
from plotcast.transport.network import Multicast

_LIBRARIES = ("libzmq.so.5", "libzmq.5.dylib")
NO_PGM = (
    "multicast needs a libzmq with PGM, and none was found; install it with "
    "`sudo apt-get install libzmq5` (or your system's zeromq package), or set PLOTCAST_LIBZMQ"
)


class Orders(msgspec.Struct, frozen=True, kw_only=True):
    """What a helper is to do. It goes by a pipe, as a command line would show others the secret."""

    settings: Multicast
    address: str
    secret: bytes = b""
    key_source: str = ""
    runs: tuple[str, ...] = ()
    lock: int = -1
    listener: int = -1
    """This and `lock` are the descriptors of a helper that workers share; see sharing.py."""


class Notice(msgspec.Struct, frozen=True, array_like=True):
    """A helper's message to its viewer, or to a worker."""

    kind: Literal["binding", "bound", "failed", "rejected", "warning", "data", "running", "done"]
    text: str = ""
    seconds: float = 0.0
    data: bytes = b""


class NoticeListener(Protocol):
    def tell(self, notice: Notice) -> None: ...


class Channel:
    """The helper's way to its parent, which may be gone."""

    def __init__(self, connection: Connection) -> None:
        self.descriptor = connection.fileno()
        self._connection = connection

    def tell(self, notice: Notice) -> None:
        with contextlib.suppress(OSError):
            self._connection.send_bytes(msgspec.msgpack.encode(notice))


class Helper:
    """Starts a helper process. `task` is "module:function", which gets the Orders and a Channel."""

    def __init__(self, task: str, orders: Orders, descriptors: Sequence[int] = ()) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                module_command("plotcast.transport.multicast.helper", task, str(theirs.fileno())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # OpenPGM prints there.
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *descriptors],
                env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
            self.connection.send_bytes(msgspec.msgpack.encode(orders))

    def receive(self) -> Notice | None:
        """Waits for the next notice. Returns None when the helper has ended."""
        try:
            return msgspec.msgpack.decode(self.connection.recv_bytes(), type=Notice)
        except (EOFError, OSError):
            return None

    def reap(self, *, kill: bool = False) -> str | None:
        """Waits for the helper to end, and returns why it did, or None if it was done."""
        if kill:
            self._process.kill()
        status = self._process.wait()
        self.connection.close()
        if status == -signal.SIGABRT:
            return "libzmq aborted, as it does when the UDP port is taken"
        return f"its helper process ended with status {status}" if status else None


class DetachedHelper:
    """A helper that may outlive its parent's job. A thread of its own waits for its end."""

    def __init__(self, task: str, orders: Orders, descriptors: Sequence[int]) -> None:
        self.failure: str | None = None
        """Why the helper failed, in its own words."""
        self.cause: str | None = None
        """Why the helper ended, going by its exit status."""
        self._helper = Helper(task, orders, descriptors)
        self._thread = threading.Thread(target=self._reap, name="plotcast-reaper", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _reap(self) -> None:
        while (notice := self._helper.receive()) is not None:
            self.failure = notice.text
        self.cause = self._helper.reap()


def _libraries_with_pgm() -> Iterator[str]:
    """Yields the paths of the system's copies of libzmq that have PGM.

    Loading it by its name would find a conda environment's own copy first, which has none.
    A library that was loaded cannot be taken back, so each is judged by the symbols in its file.
    """
    own = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    debian = f"/usr/lib/{os.uname().machine}-linux-gnu"
    for directory in filter(None, (*own, "/usr/local/lib", debian, "/usr/lib64", "/usr/lib")):
        path = os.path.join(directory, _LIBRARIES[0])
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if b"pgm_init" in file.read():
                yield path


def _load_system_libzmq() -> None:
    chosen = environment.text("libzmq")
    for name in [chosen] if chosen else (*_libraries_with_pgm(), *_LIBRARIES):
        with contextlib.suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)  # Its symbols then win over the wheel's copy.
            return


def _main(task: str, descriptor: int) -> None:
    connection = Connection(descriptor)
    orders = msgspec.msgpack.decode(connection.recv_bytes(), type=Orders)
    channel = Channel(connection)
    _load_system_libzmq()
    try:
        import zmq

        module, _, function = task.partition(":")
        if zmq.has("pgm"):
            getattr(importlib.import_module(module), function)(orders, channel)
        else:
            channel.tell(Notice("failed", NO_PGM))
    except Exception as error:  # noqa: BLE001 (only the parent can show it)
        channel.tell(Notice("failed", notices.describe(error)))
    os._exit(0)  # Closing an EPGM socket in good order can hang.


if __name__ == "__main__":
    import resource

    # Aborts are to be expected here, and a core dump would hold the key.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _main(sys.argv[1], int(sys.argv[2]))

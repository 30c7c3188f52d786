"""The files of one journal, as docs/formats.md specifies them."""

import contextlib
import os
import stat
import threading

import msgspec

from plotcast.journal.records import Checkpoint
from plotcast.store.attributes import Attribute, Attributes
from plotcast.store.identity import Identity
from plotcast.support import locks

LOCK, HEAD, NAMES, CHECKPOINT = "lock", "head", "names", "checkpoint"
STORED = "stored"
# These are empty, so they can be made where there is no room.
INCOMPLETE, RECORDING_BEGUN, RECOVERED = "incomplete", "recording-begun", "recovered"
CLOSED, FOR_VIEWER, SPARE = "closed", "for-", "spare-"

_ATTRIBUTE = "attribute-"
_EXIT_STATUS = _ATTRIBUTE + "exit_status"
_SUFFIX = ".journal1"  # with its format's version


class Head(msgspec.Struct, frozen=True):
    identity: Identity
    recording: bytes | None
    """The directory in which it records."""
    runtime: bytes | None
    """The directory in which its viewers have their entries."""


class Stored(msgspec.Struct, frozen=True):
    """How much of the recording the disk has confirmed."""

    name: bytes
    size: int
    directory_inode: int
    """It finds the recording again if its directory is renamed."""


class Journal:
    """Reading and writing raise OSError, since a journal may be removed at any time."""

    def __init__(self, directory: str, publisher: str) -> None:
        self.publisher = publisher
        self.directory = os.path.join(directory, _prefix() + publisher + _SUFFIX)

    def path(self, name: str | int) -> str:
        return f"{self.directory}/{name}"

    @property
    def is_ours(self) -> bool:
        """Every user can make files in /dev/shm, and a journal names a place to write to."""
        with contextlib.suppress(OSError):
            status = os.lstat(self.directory)
            return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        return False

    @property
    def is_abandoned(self) -> bool:
        """The head is written after the lock is taken, and removed before it is freed."""
        return self.has(HEAD) and not locks.is_locked(self.path(LOCK)) and self.has(HEAD)

    def has(self, name: str | int) -> bool:
        return os.path.exists(self.path(name))

    def mark(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.close(os.open(self.path(name), os.O_WRONLY | os.O_CREAT, 0o600))

    def unmark(self, name: str | int) -> None:
        locks.remove(self.path(name))

    def marks(self, prefix: str) -> list[str]:
        """What follows the prefix in each."""
        names = os.listdir(self.directory)
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def read(self, name: str, offset: int = 0) -> bytes:
        with open(self.path(name), "rb", buffering=0) as file:
            file.seek(offset)
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        """Renamed into place, so that nobody sees half of it."""
        with open(draft := self.path(f".{name}.{threading.get_native_id()}"), "wb") as file:
            file.write(content)
        os.rename(draft, self.path(name))

    def head(self) -> Head:
        return msgspec.msgpack.decode(self.read(HEAD), type=Head)

    def describe(self, attributes: Attributes) -> None:
        with contextlib.suppress(OSError):  # the points matter more
            for key, attribute in attributes.items():
                self.write(_ATTRIBUTE + key, msgspec.msgpack.encode(attribute))

    def attributes(self) -> Attributes:
        found = {}
        for key in self.marks(_ATTRIBUTE):
            with contextlib.suppress(msgspec.DecodeError):  # An exit status may never have come.
                found[key] = msgspec.msgpack.decode(self.read(_ATTRIBUTE + key), type=Attribute)
        return found

    def mark_closed(self) -> None:
        """Also makes the empty file that the exit status may be appended to."""
        for name in (_EXIT_STATUS, CLOSED):
            self.mark(name)

    def exit_trailer(self) -> tuple[str, bytes]:
        """Returns a path, and the bytes that one more, the exit status, makes an attribute."""
        widest = msgspec.msgpack.encode(Attribute(1, msgspec.msgpack.encode(255)))
        return self.path(_EXIT_STATUS), widest[:-1]

    def stored(self) -> Stored | None:
        try:
            return msgspec.msgpack.decode(self.read(STORED), type=Stored)
        except FileNotFoundError:
            return None

    def checkpoint(self) -> Checkpoint:
        try:
            return msgspec.msgpack.decode(self.read(CHECKPOINT), type=Checkpoint)
        except FileNotFoundError:
            return Checkpoint()

    def beat(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path(LOCK))

    def last_beat(self) -> float:
        return os.path.getmtime(self.path(LOCK))

    def remove(self) -> None:
        """The mark `recovered` goes last, so that others can finish if this process is killed."""
        self.unmark(HEAD)
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(self.directory), key=RECOVERED.__eq__):
                self.unmark(name)
            os.rmdir(self.directory)


def journals_in(directory: str) -> list[Journal]:
    """This user's."""
    try:
        names = os.listdir(directory)
    except OSError:
        return []
    own = (name for name in names if name.startswith(_prefix()) and name.endswith(_SUFFIX))
    found = (Journal(directory, name[len(_prefix()) : -len(_SUFFIX)]) for name in own)
    return [each for each in found if each.is_ours]


def _prefix() -> str:
    return f"plotcast-{os.geteuid()}-"

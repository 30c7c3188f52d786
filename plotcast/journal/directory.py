"""The files of one journal, as docs/wire.md specifies them."""

import contextlib
import os
import stat
import threading

import msgspec

from plotcast.journal.records import Checkpoint
from plotcast.store.attributes import Attribute, Attributes
from plotcast.store.identity import Identity
from plotcast.support import locks, monitor_folders

LOCK, HEAD, NAMES, CHECKPOINT = "lock", "head", "names", "checkpoint"
STORED = "stored"
# The following are marks: empty files, which can be made even where there is no room.
INCOMPLETE, RECORDING_BEGUN, RECOVERED = "incomplete", "recording-begun", "recovered"
CLOSED, FOR_VIEWER, SPARE = "closed", "for-", "spare-"

LOG, SECRETS = "log-", "secrets"

_ATTRIBUTE = "attribute-"
_EXIT_STATUS = _ATTRIBUTE + "exit_status"
_SUFFIX = ".journal1"  # The digit is the format's version.


class Head(msgspec.Struct, frozen=True):
    """Says whose journal this is, and where its points must go after a kill."""

    identity: Identity
    recording: bytes | None
    """The directory in which the worker records."""
    runtime: bytes | None
    """The directory in which its viewers have their entries."""


class Stored(msgspec.Struct, frozen=True):
    """How much of the recording the disk has confirmed."""

    name: bytes
    size: int
    directory_inode: int
    """With this, the recording is found again after its directory was renamed."""


class Journal:
    """One journal's directory. Reads and writes may raise OSError, as it can go at any time."""

    def __init__(self, directory: str, publisher: str) -> None:
        self.publisher = publisher
        self.directory = os.path.join(directory, _prefix() + publisher + _SUFFIX)

    def path(self, name: str | int) -> str:
        return f"{self.directory}/{name}"

    @property
    def is_ours(self) -> bool:
        """Tells whether this user made it.

        Anyone can make files in /dev/shm, and recovering a journal writes to the place it names.
        """
        with contextlib.suppress(OSError):
            status = os.lstat(self.directory)
            return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
        return False

    @property
    def is_abandoned(self) -> bool:
        """Tells whether its worker is gone and has left it behind.

        A worker writes the head after it takes the lock, and removes it before it frees the lock.
        So a head that is there both before and after a free lock is seen has no living owner.
        """
        return self.has(HEAD) and not locks.is_locked(self.path(LOCK)) and self.has(HEAD)

    def has(self, name: str | int) -> bool:
        return os.path.exists(self.path(name))

    def mark(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.close(os.open(self.path(name), os.O_WRONLY | os.O_CREAT, 0o600))

    def unmark(self, name: str | int) -> None:
        locks.remove(self.path(name))

    def marks(self, prefix: str) -> list[str]:
        """Returns the rest of the name of each file that starts with `prefix`."""
        names = os.listdir(self.directory)
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def read(self, name: str, offset: int = 0) -> bytes:
        with open(self.path(name), "rb", buffering=0) as file:
            file.seek(offset)
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        """Writes a draft and renames it into place, so that nobody sees half of the file."""
        with open(draft := self.path(f".{name}.{threading.get_native_id()}"), "wb") as file:
            file.write(content)
        os.rename(draft, self.path(name))

    def head(self) -> Head:
        return msgspec.msgpack.decode(self.read(HEAD), type=Head)

    def describe(self, attributes: Attributes) -> None:
        with contextlib.suppress(OSError):  # Where room is short, the points matter more.
            for key, attribute in attributes.items():
                self.write(_ATTRIBUTE + key, msgspec.msgpack.encode(attribute))

    def retract(self, key: str) -> None:
        self.unmark(_ATTRIBUTE + key)

    def attribute(self, key: str) -> Attributes:
        """Returns that attribute alone, if the journal has it."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return {key: msgspec.msgpack.decode(self.read(_ATTRIBUTE + key), type=Attribute)}
        return {}

    def attributes(self) -> Attributes:
        found = {}
        for key in self.marks(_ATTRIBUTE):
            with contextlib.suppress(msgspec.DecodeError):  # An exit status may never have come.
                found[key] = msgspec.msgpack.decode(self.read(_ATTRIBUTE + key), type=Attribute)
        return found

    def link_log(self, folder: str, name: str, origin: int, *, has_output: bool) -> None:
        """Keeps the monitor's log, of which this publisher has the part from `origin` on."""
        with contextlib.suppress(OSError):
            os.link(os.path.join(folder, monitor_folders.SECRETS), self.path(SECRETS))
            log = f"{LOG}{origin}-{int(has_output)}-{name}"
            os.link(os.path.join(folder, monitor_folders.OUTPUT), self.path(log))

    def exit_trailer(self) -> tuple[str, bytes]:
        """Makes the exit status's file. Returns it, and the bytes to write there ahead of that.

        The status is then one last byte, which can be written after Python has shut down.
        """
        self.mark(_EXIT_STATUS)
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
        """Gives a sign of life, which readers see as the time of the lock file."""
        with contextlib.suppress(OSError):
            os.utime(self.path(LOCK))

    def last_beat(self) -> float:
        return os.path.getmtime(self.path(LOCK))

    def remove(self) -> None:
        """Deletes it. The mark `recovered` goes last, so that others can finish after a kill."""
        self.unmark(HEAD)
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(self.directory), key=RECOVERED.__eq__):
                self.unmark(name)
            os.rmdir(self.directory)


def journals_in(directory: str) -> list[Journal]:
    """Returns this user's journals in the directory."""
    try:
        names = os.listdir(directory)
    except OSError:
        return []
    own = (name for name in names if name.startswith(_prefix()) and name.endswith(_SUFFIX))
    found = (Journal(directory, name[len(_prefix()) : -len(_SUFFIX)]) for name in own)
    return [journal for journal in found if journal.is_ours]


def _prefix() -> str:
    return f"plotcast-{os.geteuid()}-"

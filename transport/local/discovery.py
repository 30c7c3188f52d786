"""How the publishers and viewers of one host find each other.

Each holds a locked file, its entry, in the runtime directory. The kernel frees a lock when its
owner dies, so an entry without a lock has a dead owner, whatever became of the process id. Whoever
lists the entries removes those. A viewer keeps its publishers' entries open, so a publisher can
leave last words in one even as it deletes it.
"""

import contextlib
import os
from collections.abc import Collection, Iterator
from typing import ClassVar, TypeVar

import msgspec

from plotcast.errors import PlotcastError
from plotcast.store.attributes import Membership
from plotcast.store.identity import Id, Identity, Selection
from plotcast.support import locks
from plotcast.transport import descriptors
from plotcast.transport.local import bell
from plotcast.transport.local.runtime import runtime_directory


class PublisherEntry(msgspec.Struct, frozen=True, kw_only=True):
    suffix: ClassVar[str] = ".publisher"
    identity: Identity
    addresses: tuple[str, ...]
    shared_memory: str
    """The directory of its journal, and of its segments of shared memory."""
    invented_launch: bool
    """Whether no launcher named its launch, in which case later workers may join that launch."""
    membership: Membership | None = None
    parent_pid: int = 0

    @property
    def run_id(self) -> str | None:
        return self.membership.run_id if self.membership else None

    @property
    def id(self) -> str:
        return self.identity.id


class ViewerEntry(msgspec.Struct, frozen=True, kw_only=True):
    suffix: ClassVar[str] = ".viewer"
    id: Id
    selection: Selection
    companion: bool = False
    """Whether the viewer was started for a job, which therefore needs no second one."""
    gathers_at: str | None = None
    """The address that its job's ranks dial. Those on this host need not."""
    notifies: bool = False
    is_seen: bool = True
    """Whether it shows anything. A viewer that only sends notifications does not."""

    @property
    def shows_job(self) -> bool:
        return self.companion and self.is_seen


class LaunchEntry(msgspec.Struct, frozen=True, kw_only=True):
    """`plotcast run` holds this for as long as its job runs, which may be between two runs."""

    suffix: ClassVar[str] = ".launch"
    id: Id
    pid: int
    started: float
    directory: bytes
    """Its working directory."""


Entry = TypeVar("Entry", PublisherEntry, ViewerEntry, LaunchEntry)
_MOST_RENEWALS = 8
EXIT_MARK = b"\nexit status "
"""A withdrawn entry may end with this and one byte, its process's exit status."""


class Claim:
    """An entry that this process holds."""

    def __init__(self, path: str, lock: locks.LockFile) -> None:
        self.path = path
        self.lock = lock
        self._earlier: list[locks.LockFile] = []  # Viewers may still have these open.

    @property
    def is_gone(self) -> bool:
        """Tells whether the file was deleted, as cleaners of temporary files do."""
        return not os.path.exists(self.path)

    def renew(self, entry: PublisherEntry | ViewerEntry) -> None:
        """Writes the entry anew, with this content. Raises OSError and PlotcastError."""
        runtime_directory(os.path.dirname(os.path.dirname(self.path)))
        lock = _write_entry(self.path, entry)
        self._earlier.append(self.lock)
        self.lock = lock
        if len(self._earlier) > _MOST_RENEWALS:
            self._earlier.pop(1).file.close()

    def duplicates(self) -> list[int]:
        """Returns new descriptors of the entry. It stays locked for as long as they are open."""
        return [os.dup(lock.file.fileno()) for lock in (*self._earlier, self.lock)]

    def append(self, farewell: bytes) -> None:
        """Adds to the entry. Those who have it open can read that even after it is withdrawn."""
        for lock in (*self._earlier, self.lock):
            with contextlib.suppress(OSError):
                lock.file.write(farewell)

    def release(self) -> None:
        """Withdraws the entry."""
        _remove_entry(self.path)
        for lock in (*self._earlier, self.lock):
            lock.file.close()


class Registry:
    """The entries in the runtime directory."""

    def __init__(self) -> None:
        self.directory = runtime_directory()
        self.was_short_of_descriptors = False
        """Whether the last listing missed entries, since no more files could be opened."""

    def path(self, owner: str, suffix: str) -> str:
        return os.path.join(self.directory, owner + suffix)

    def turn(self) -> contextlib.AbstractContextManager[bool]:
        """Returns a lock, to be held from reading the entries until claiming one based on them."""
        return locks.taking_turns(self.path("registry", ".lock"))

    def claim(self, entry: PublisherEntry | ViewerEntry | LaunchEntry) -> Claim:
        path = self.path(entry.id, entry.suffix)
        try:
            return Claim(path, _write_entry(path, entry))
        except OSError as error:
            remedy = "make room, or set PLOTCAST_DIR"
            raise PlotcastError(
                f"cannot write in {self.directory}: {error.strerror}; {remedy}"
            ) from None

    def adopt(self, descriptor: int) -> tuple[ViewerEntry, Claim]:
        """Takes over the entry that another process has claimed for this one."""
        lock = locks.LockFile(descriptor)
        lock.file.seek(0)
        entry = msgspec.json.decode(lock.file.read(), type=ViewerEntry)
        return entry, Claim(self.path(entry.id, entry.suffix), lock)

    def publishers(self, but: Collection[str] = ()) -> list[PublisherEntry]:
        """Returns the living publishers, the oldest first, except those with the ids in `but`."""
        return sorted(self._living(PublisherEntry, but), key=lambda entry: entry.identity.started)

    def viewers(self) -> list[ViewerEntry]:
        return self._living(ViewerEntry)

    def launches(self) -> list[LaunchEntry]:
        return self._living(LaunchEntry)

    def viewers_of(self, publisher: PublisherEntry) -> list[ViewerEntry]:
        return [
            viewer
            for viewer in self.viewers()
            if viewer.selection.includes(publisher.identity, publisher.addresses, publisher.run_id)
        ]

    def open_bell(self, viewer: str) -> bell.Bell:
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self.path(viewer, bell.SUFFIX), 0o600)
        return bell.Bell(self.path(viewer, bell.SUFFIX))

    def has_bell(self, viewer: str) -> bool:
        return os.path.exists(self.path(viewer, bell.SUFFIX))

    def ring(self, viewers: list[ViewerEntry]) -> None:
        for viewer in viewers:
            # Viewers also look by themselves, so a bell that fails only costs time.
            with contextlib.suppress(OSError):
                bell.Bell(self.path(viewer.id, bell.SUFFIX)).ring(bell.SOMEONE_MOVED)

    def _living(self, kind: type[Entry], but: Collection[str] = ()) -> list[Entry]:
        """Returns the entries whose owners live, and removes what dead owners have left."""
        self.was_short_of_descriptors, names, entries = False, [], []
        with self._noting_shortage():
            names = [name for name in os.listdir(self.directory) if name.endswith(kind.suffix)]
        for name in names:
            if name.removesuffix(kind.suffix) in but:
                continue
            path = os.path.join(self.directory, name)
            with self._noting_shortage():
                alive = locks.is_locked(path)
                entry = _read_entry(path, kind)
                if not (alive or locks.is_locked(path)):  # It may just have been renewed.
                    if isinstance(entry, PublisherEntry):
                        remove_socket(entry.id, entry.addresses)
                    _remove_entry(path)
                elif entry is not None:
                    entries.append(entry)
        return entries

    @contextlib.contextmanager
    def _noting_shortage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.was_short_of_descriptors |= error.errno in descriptors.LACKING


def remove_socket(owner: str, addresses: tuple[str, ...]) -> None:
    for address in addresses:
        if address.startswith("ipc://") and address.endswith(f"/{owner}.sock"):
            locks.remove(address.removeprefix("ipc://"))


def _write_entry(path: str, entry: msgspec.Struct) -> locks.LockFile:
    """Writes and locks a draft and then renames it, so nobody sees it unlocked or half written."""
    lock = locks.LockFile.create(draft := path + ".new")
    try:
        lock.try_lock()
        line = memoryview(msgspec.json.encode(entry) + b"\n")
        while line:
            line = line[lock.file.write(line) :]
        os.rename(draft, path)
    except OSError:
        locks.remove(draft)
        lock.file.close()
        raise
    return lock


def _read_entry(path: str, kind: type[Entry]) -> Entry | None:
    with open(path, "rb") as file:
        try:
            return msgspec.json.decode(file.readline(), type=kind)
        except (msgspec.DecodeError, UnicodeError):
            return None


def _remove_entry(path: str) -> None:
    locks.remove(os.path.splitext(path)[0] + bell.SUFFIX)
    locks.remove(path)

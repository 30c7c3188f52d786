"""File locks as signs of life: the kernel frees one when its owner dies, however it dies."""

import contextlib
import os
import time
import weakref
from collections.abc import Iterator

from plotcast.support.platforms import IS_SUPPORTED, at_fork

if IS_SUPPORTED:
    import fcntl

_PATIENCE_SECONDS = 1.0


class LockFile:
    """An open file on which this process may hold a lock."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.file = os.fdopen(descriptor, "r+b", buffering=0)
        _open_files.add(self)

    @classmethod
    def create(cls, path: str) -> "LockFile":
        return cls(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))

    def try_lock(self) -> bool:
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


_open_files: "weakref.WeakSet[LockFile]" = weakref.WeakSet()


def _close_inherited() -> None:
    """Closes a forked child's copies, whose locks would make a dead parent look alive."""
    for lock in list(_open_files):
        lock.file.close()


at_fork(after_in_child=_close_inherited)


def take(descriptor: int) -> None:
    """Locks a file that this process has just made, and that nobody else can hold for long."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def is_locked(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        return is_held(descriptor)
    finally:
        os.close(descriptor)


def is_held(descriptor: int) -> bool:
    """Tells whether another opening of that file has the lock. The file may have been deleted."""
    try:
        # The lock is shared, so that two who ask at once do not take each other for the owner.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextlib.contextmanager
def taking_turns(path: str, seconds: float = _PATIENCE_SECONDS) -> Iterator[bool]:
    """Keeps other processes out of the block, and yields True.

    After `seconds` it goes ahead and yields False, so as not to hang behind a frozen process.
    """
    lock = LockFile.create(path)
    with lock.file:
        deadline = time.monotonic() + seconds
        while not (is_held := lock.try_lock()) and time.monotonic() < deadline:
            time.sleep(0.001)
        yield is_held


def remove(path: str) -> None:
    """Deletes a file if it can. Several processes clean up after a dead one, so it may be gone."""
    with contextlib.suppress(OSError):
        os.unlink(path)

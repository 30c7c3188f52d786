"""What a disk can do, and what its errors mean for the user.

Recordings go to local disks, to NFS, and to mounts of object stores. These differ in when they
report a failed write, and in whether a file can be synced while open, or renamed.
"""

import contextlib
import errno
import os
from typing import NamedTuple

from plotcast.support.locks import remove

_REMEDIES = {
    errno.ENOSPC: "make room, or use another disk",
    errno.EDQUOT: "make room under your quota, or have it raised",
    errno.EFBIG: "raise `ulimit -f`, or use a disk that takes larger files",
    errno.EACCES: "make the directory and its files writable, or use another",
    errno.EROFS: "use a directory on a writable disk",
    errno.ENOENT: "check that the directory can be made, and that its disk is mounted",
    errno.ENOTDIR: "move the file that is in the directory's way, or use another",
    errno.EEXIST: "move the file that is in the directory's way, or use another",
    errno.ELOOP: "mend the links in its path",
    errno.ENAMETOOLONG: "use a shorter path",
    errno.EMFILE: "close some files, or raise `ulimit -n`",
    errno.ENFILE: "the host has too many open files, so end a process that holds many",
    errno.ESTALE: "it was removed or replaced from elsewhere, so check who else uses the directory",
}
_REFUSALS = {errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EINVAL, errno.ESPIPE}
_BAD_PLACES = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT),
    *(errno.ENOTDIR, errno.EEXIST, errno.ELOOP, errno.ENAMETOOLONG),
}
_SHORTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM}


class OwnerError(PermissionError):
    """A file cannot be replaced without changing its owner or group."""


def explain(error: OSError) -> str:
    """Returns the error's cause, and what the user can do about it."""
    if isinstance(error, OwnerError):
        remedy = "ask its owner to do this"
    elif is_refusal(error):
        remedy = "this file system does not allow that, so use another"
    else:
        remedy = _REMEDIES.get(error.errno or 0, "check the disk or its server, or use another")
    return f"{error.strerror or error}; {remedy}"


def is_refusal(error: OSError) -> bool:
    """Tells whether the file system lacks the operation, as a mount of an object store may."""
    return error.errno in _REFUSALS


def is_bad_place(error: OSError) -> bool:
    """Tells whether a file could not be made because of its path, so that waiting will not help."""
    return error.errno in _BAD_PLACES


def sync(descriptor: int) -> None:
    """Calls fsync. If the file system has none, errors will only show when the file is closed."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise


def sync_open_file(descriptor: int, path: str) -> None:
    """Syncs a file that stays open, and raises any write error that the disk has held back.

    Some file systems report a failed write only at a close, so the file is opened a second time and
    closed. A duplicate of the descriptor would not do: it would share the file's lock with a child
    that is forked just then.
    """
    sync(descriptor)
    try:
        other = os.open(path, os.O_WRONLY)
    except OSError:  # It may have been moved, and the last close will tell.
        return
    os.close(other)


def keep_owner(descriptor: int, old: os.stat_result) -> None:
    """Gives a new file the owner, group and mode of the one that it will replace."""
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        with contextlib.suppress(OSError):  # Some file systems also ignore it in silence.
            os.fchown(descriptor, old.st_uid, old.st_gid)
        new = os.fstat(descriptor)
        if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            raise OwnerError(
                errno.EPERM,
                f"it belongs to user {old.st_uid} and group {old.st_gid}, and a new file would not",
            )
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(descriptor, old.st_mode & 0o7777)


class Abilities(NamedTuple):
    """What a file system allows, beyond writing a file once from start to end."""

    can_sync: bool = True
    """Whether a file still takes writes after it was synced. On mountpoint-s3, a sync ends it."""
    can_replace: bool = True
    """Whether a file can be renamed over another."""


_known: dict[str, Abilities] = {}


def abilities_of(directory: str) -> Abilities:
    """Finds out what the directory's file system allows, once for each directory.

    It tries on a hidden file, since a recording would not survive the attempt. If the disk is too
    full or too broken to tell, it counts as an ordinary one for now.
    """
    if directory not in _known:
        path = os.path.join(directory, f".plotcast-{os.urandom(6).hex()}.probe")
        with contextlib.suppress(OSError):
            _known[directory] = _probe(path)
        for name in (path, f"{path}d"):
            remove(name)
    return _known.get(directory, Abilities())


def _probe(path: str) -> Abilities:
    can_sync = can_replace = True
    with open(path, "xb", buffering=0) as file:
        file.write(b"\n")
        sync_open_file(file.fileno(), path)
        try:
            file.write(b"\n")
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise
            can_sync = False
    try:
        os.rename(path, f"{path}d")
    except OSError as error:
        if can_sync and error.errno in (*_SHORTAGES, errno.ENOENT, errno.EIO):
            raise
        can_replace = False
    return Abilities(can_sync, can_replace)

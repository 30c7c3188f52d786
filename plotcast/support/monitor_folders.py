"""The folder in shared memory in which a watched process keeps what must outlive a kill.

    output       all that it has printed, as records that several processes append
    secrets      what to mask in that, for readers that lack it: lines of JSON with known secrets,
                 and a line for each variable that the job has set, as `=` and NAME=VALUE in hex
    rank         its pid, its real stderr and its rank, for the processes that it starts
    child-PID    where one of its children is stuck
    samples      the samples of its children's stacks that it has yet to count

A record of `output` is a NUL, a letter for the stream, the time as 19 digits of nanoseconds, and
the text. The stream is `o` or `e`, or `n` for what went to stderr by its descriptor. If the process
crashes, `faulthandler` appends its dump with no header, and that is the stream `c`. Old parts are
punched out, so offsets stay as they are.

The process and its agent lock the folder. A Publisher's journal has hard links to the first two
files, so whoever finds a folder without a lock may delete it.
"""

import contextlib
import mmap
import os
import time

from plotcast.support import locks
from plotcast.support.paths import shm_directory

OUTPUT, SECRETS, RANK, CHILD, SAMPLES = "output", "secrets", "rank", "child-", "samples"
_SUFFIX = ".monitor"
_UNBORN_SECONDS = 60.0  # A folder that has no output after this long will never get one.


def new_folder(name: str) -> tuple[str, int]:
    """Makes a folder, and returns its path and a descriptor that locks it. Raises OSError."""
    base = shm_directory()
    if not os.access(base, os.W_OK):
        base = os.environ.get("TMPDIR") or "/tmp"
    path = os.path.join(base, f"{_prefix()}{name}{_SUFFIX}")
    os.mkdir(path, 0o700)
    locks.take(lock := os.open(path, os.O_RDONLY))
    # These come after the lock, so that a sweep can tell a new folder from an abandoned one.
    for file in (SECRETS, OUTPUT):
        os.close(os.open(os.path.join(path, file), os.O_WRONLY | os.O_CREAT, 0o600))
    return path, lock


def log_size(descriptor: int) -> int:
    """Returns a size of the log at which a record ends. Raises OSError.

    A write that crosses pages makes the file grow a page at a time. A seek for a hole waits for it.
    """
    size = os.fstat(descriptor).st_size
    if size and size % mmap.PAGESIZE == 0:
        with contextlib.suppress(OSError):
            return max(size, os.lseek(descriptor, size - 1, os.SEEK_HOLE))
    return size


def name_of(folder: str) -> str:
    return os.path.basename(folder).removeprefix(_prefix()).removesuffix(_SUFFIX)


def remove_folder(path: str) -> None:
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(path), key=OUTPUT.__eq__):
            locks.remove(os.path.join(path, name))
        os.rmdir(path)


def sweep_folders(directory: str) -> None:
    """Deletes the folders that killed processes have left."""
    with contextlib.suppress(OSError):
        for name in os.listdir(directory):
            if name.startswith(_prefix()) and name.endswith(_SUFFIX):
                _remove_if_abandoned(os.path.join(directory, name))


def _remove_if_abandoned(path: str) -> None:
    with contextlib.suppress(OSError):  # It is gone already, or is a link that somebody planted.
        status = os.lstat(path)
        is_old = time.time() - status.st_mtime > _UNBORN_SECONDS
        is_past_making = is_old or os.path.exists(os.path.join(path, OUTPUT))
        if status.st_uid == os.geteuid() and is_past_making and not locks.is_locked(path):
            remove_folder(path)


def _prefix() -> str:
    return f"plotcast-{os.geteuid()}-"

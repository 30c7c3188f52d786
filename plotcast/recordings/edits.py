"""What `plotcast edit` changed about a run: a small file beside its recording."""

import contextlib
import os
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from plotcast.errors import RecordingError
from plotcast.recordings import disks
from plotcast.store.attributes import LARGEST_ATTRIBUTE, Edit
from plotcast.support import notices
from plotcast.support.files import replacing
from plotcast.support.ids import digest
from plotcast.support.platforms import IS_SUPPORTED

if IS_SUPPORTED:
    import fcntl

_LONGEST_STEM = 128


def edit_path(directory: str, run_id: str) -> str:
    stem = urllib.parse.quote(run_id, safe="")
    return os.path.join(directory, f"{stem if len(stem) <= _LONGEST_STEM else digest(run_id)}.edit")


def read_edit(directories: Sequence[str], run_id: str) -> Edit | None:
    """Returns the edit in the first of the directories that has one. Raises RecordingError."""
    for path in (edit_path(directory, run_id) for directory in directories):
        try:
            with open(path, "rb") as file:
                return msgspec.json.decode(file.read(LARGEST_ATTRIBUTE), type=Edit)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, msgspec.DecodeError, UnicodeError) as error:
            raise RecordingError(
                f"cannot read {notices.printable(path)} ({error}), which has a run's name, tags "
                "and note; mend or delete it"
            ) from None
    return None


def change_edit(directories: Sequence[str], run_id: str, change: Callable[[Edit], Edit]) -> Edit:
    """Changes a run's edit, and returns it. Raises OSError and ValueError.

    Each directory gets a copy, so that it can be read without the others.
    """
    lock = os.open(min(directories), os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some shared file systems have no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        edit = change(read_edit(directories, run_id) or Edit())
        content = msgspec.json.encode(edit) + b"\n"
        if len(content) > LARGEST_ATTRIBUTE:
            raise ValueError(f"a run's tags and note may take {LARGEST_ATTRIBUTE:,} bytes")
        for directory in directories:
            _save(edit_path(directory, run_id), content)
        return edit
    finally:
        os.close(lock)


def _save(path: str, content: bytes) -> None:
    """Replaces the file, or writes it in place if replacing would take it from another user."""
    try:
        with replacing(Path(path)) as file:
            with contextlib.suppress(FileNotFoundError):
                disks.keep_owner(file.fileno(), os.stat(path))
            file.write(content)
            file.flush()
            disks.sync(file.fileno())
    except disks.OwnerError as refusal:
        if not os.access(path, os.W_OK, effective_ids=True):
            raise ValueError(f"cannot change {path}: {disks.explain(refusal)}") from None
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
            # Spaces cover the old content, so that one write makes the change for readers.
            file.write(content.ljust(os.fstat(file.fileno()).st_size))

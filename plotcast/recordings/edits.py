"""What `plotcast edit` changed about a run: a small file beside its recording."""

import contextlib
import os
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from plotcast import notices
from plotcast.errors import RecordingError
from plotcast.files import replace_file
from plotcast.platforms import IS_SUPPORTED
from plotcast.store.attributes import LARGEST_ATTRIBUTE, Edit
from plotcast.store.identity import digest

if IS_SUPPORTED:
    import fcntl

_LONGEST_STEM = 128


def edit_path(directory: str, run_id: str) -> str:
    stem = urllib.parse.quote(run_id, safe="")
    return os.path.join(directory, f"{stem if len(stem) <= _LONGEST_STEM else digest(run_id)}.edit")


def read_edit(directories: Sequence[str], run_id: str) -> Edit | None:
    """From the first of them that has one. Raises RecordingError."""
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
    """Each directory gets a copy, so that it can be read alone. Raises OSError and ValueError."""
    lock = os.open(min(directories), os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some shared file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        edit = change(read_edit(directories, run_id) or Edit())
        content = msgspec.json.encode(edit) + b"\n"
        if len(content) > LARGEST_ATTRIBUTE:
            raise ValueError(f"a run's tags and note may take {LARGEST_ATTRIBUTE:,} bytes")
        for directory in directories:
            replace_file(Path(edit_path(directory, run_id)), content)
        return edit
    finally:
        os.close(lock)

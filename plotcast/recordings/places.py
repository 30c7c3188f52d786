"""Where recordings are kept when nobody says, and what their files are called."""

import contextlib
import os
import re

from plotcast.errors import RecordingError
from plotcast.recordings.chunks import SUFFIX
from plotcast.store.identity import Identity
from plotcast.support import environment, notices

DEFAULT_DIRECTORY = "plotcast-runs"
DEFAULT_OUT = "plotcast-out"
LAUNCHES = "recordings"
"""The folder under --out in which `plotcast run` makes a directory for each launch."""
_ELSEWHERE = os.path.join(DEFAULT_DIRECTORY, ".elsewhere")
"""This file lists the other directories in which jobs under `plotcast run` here have recorded.

Each line is one path, quoted as in a URL. Lines are only appended, so launches need no lock.
"""


def default_places() -> list[str]:
    """Returns the directories in which commands look when they are given no source.

    Raises RecordingError if the list of them cannot be read.
    """
    chosen_out = environment.text("out") or DEFAULT_OUT
    places = [*_usual_places(), os.path.join(chosen_out, LAUNCHES), *_listed_places()]
    return list(filter(os.path.isdir, dict.fromkeys(places)))


def remember_place(directory: str) -> None:
    """Makes `directory` one of the default places, or warns that it cannot."""
    import urllib.parse  # It is slow to import, and a job does not need it.

    try:
        directory = os.path.realpath(directory)
        known = map(os.path.realpath, (*_usual_places(), *_listed_places()))
        if any(_is_within(directory, place) for place in known):
            return
        # A relative path stays right when the project is moved, or is mounted at another path.
        path = os.path.relpath(directory) if _is_within(directory, os.getcwd()) else directory
        make_directory(DEFAULT_DIRECTORY)
        with open(_ELSEWHERE, "ab") as file:
            file.write(f"{urllib.parse.quote(os.fsencode(path))}\n".encode())
    except (OSError, RecordingError) as error:
        notices.warn(
            notices.printable(
                f"cannot note where the job records ({error}); to read its runs, name {directory}"
            )
        )


def _usual_places() -> tuple[str, str]:
    return DEFAULT_DIRECTORY, os.path.join(DEFAULT_OUT, LAUNCHES)


def _listed_places() -> list[str]:
    import urllib.parse

    try:
        with open(_ELSEWHERE, "rb") as file:
            lines = file.read().split()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise RecordingError(
            f"cannot read {_ELSEWHERE}, which lists where jobs have recorded: {error.strerror}; "
            "make it readable, or name a source"
        ) from None
    return [os.fsdecode(urllib.parse.unquote_to_bytes(line)) for line in lines]


def _is_within(path: str, directory: str) -> bool:
    return os.path.commonpath([path, directory]) == directory


def make_directory(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if os.path.basename(directory) == DEFAULT_DIRECTORY:
        with contextlib.suppress(FileExistsError):
            with open(os.path.join(directory, ".gitignore"), "xb") as file:
                file.write(b"*\n")


def name_start(*names: str) -> str:
    """Returns how the file names of a run, or of one of its workers, start. Others' may too."""
    words = (re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:40] for name in names)
    return "".join(f"{word}-" for word in words if word)


def files_of(directory: str, identity: Identity) -> list[str]:
    """Returns a publisher's recordings in a directory, whether it wrote them or a viewer did."""
    with contextlib.suppress(OSError):
        ending = f"-{identity.id[:8]}{SUFFIX}"
        return [os.path.join(directory, n) for n in os.listdir(directory) if n.endswith(ending)]
    return []


def draft_of(path: str) -> str:
    """Returns the path at which a recording is written anew. It is hidden, so readers skip it."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.new")

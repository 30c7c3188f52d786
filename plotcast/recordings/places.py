"""Where recordings are kept when nobody says, and what their files are called."""

import contextlib
import os
import re

from plotcast import environment
from plotcast.recordings.chunks import SUFFIX
from plotcast.store.identity import Identity

DEFAULT_DIRECTORY = "plotcast-runs"
DEFAULT_OUT = "plotcast-out"
LAUNCHES = "recordings"
"""Under --out, where `plotcast run` makes a directory for each launch."""


def default_places() -> list[str]:
    """A Publisher's, and that of `plotcast run`, as far as they exist."""
    out = environment.text("out") or DEFAULT_OUT
    return list(filter(os.path.isdir, (DEFAULT_DIRECTORY, os.path.join(out, LAUNCHES))))


def make_directory(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if os.path.basename(directory) == DEFAULT_DIRECTORY:
        with contextlib.suppress(FileExistsError):
            with open(os.path.join(directory, ".gitignore"), "xb") as file:
                file.write(b"*\n")


def name_start(*names: str) -> str:
    """Of the files of a run, or of one of its workers. Other runs' may start so too."""
    words = (re.sub(r"[^A-Za-z0-9_]+", "-", each).strip("-")[:40] for each in names)
    return "".join(f"{word}-" for word in words if word)


def files_of(directory: str, identity: Identity) -> list[str]:
    """Those that its own process wrote there, or a viewer of it."""
    with contextlib.suppress(OSError):
        ending = f"-{identity.id[:8]}{SUFFIX}"
        return [os.path.join(directory, n) for n in os.listdir(directory) if n.endswith(ending)]
    return []


def draft_of(path: str) -> str:
    """Where a recording is written anew. Readers pass over hidden files."""
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.new")

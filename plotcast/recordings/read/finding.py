"""Finds the recordings that paths stand for."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence

from plotcast.errors import RecordingError
from plotcast.limits import Limits
from plotcast.recordings.chunks import SUFFIX
from plotcast.recordings.read.overview import Overview, is_being_written, read_overview
from plotcast.support import notices

PathLike = str | os.PathLike[str]
Report = Callable[[str, str], None]
"""A function that is told what could not be read, and its path."""

DEEPEST = 32
_CREATION_SECONDS, _REST_SECONDS = 5.0, 0.2


def ignore(problem: str, path: str) -> None:
    pass


def files_under(path: str, depth: int = DEEPEST, report: Report = ignore) -> list[str]:
    if not os.path.isdir(path):
        return [path] if os.path.exists(path) else []
    folders = folders_under(path, depth, report)
    return [file for _, files in folders for file in files if file.lower().endswith(SUFFIX)]


def folders_under(
    path: str, depth: int, report: Report = ignore
) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with its files.

    Hidden ones are left out, since macOS and rsync give their own copies a dot in front.
    """
    seen: set[tuple[int, int]] = set()  # Links may lead round in a circle.
    waiting = [(path, 0)]
    while waiting:
        folder, level = waiting.pop()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = sorted((e for e in listing if e.name[0] != "."), key=lambda e: e.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            report(f"cannot look into {notices.printable(folder)}: {error.strerror}", folder)
            continue
        below = [entry.path for entry in entries if os.path.isdir(entry)]
        if level < depth:
            waiting += [(inner, level + 1) for inner in reversed(below)]
        elif below:
            report(
                f"{notices.printable(below[0])} is over {depth} levels deep; name it to read it",
                below[0],
            )
        yield folder, [entry.path for entry in entries if _is_file(entry)]


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A broken link to a recording counts as a file, so that it is reported as unreadable."""
    if entry.is_symlink():
        return os.path.isfile(entry) or (entry.name.endswith(SUFFIX) and not os.path.exists(entry))
    return entry.is_file()


def introduce(
    paths: Sequence[PathLike], limits: Limits, report: Report, *, may_be_empty: bool = False
) -> list[Overview]:
    """Returns the overviews of the files under those paths, by when their publishers started.

    A file that was named must be usable. One in a directory is reported and passed over, unless
    it has been deleted since the directory was listed.
    """
    found: dict[str, Overview] = {}
    resolve: Callable[[str], str] = functools.cache(os.path.realpath)
    for path in map(os.path.expanduser, paths):
        shown = notices.printable(path)
        if not (files := files_under(path, report=report)):
            if may_be_empty and os.path.isdir(path):
                continue
            problem = (
                f"has no *{SUFFIX} files or logs" if os.path.exists(path) else "does not exist"
            )
            raise RecordingError(f"{shown} {problem}; name a recording, or the record= directory")
        if (
            not (usable := list(_usable(files, limits, report, is_named=files == [path])))
            and not may_be_empty
        ):
            raise RecordingError(f"no recording in {shown} can be read")
        for overview in usable:
            folder, name = os.path.split(overview.path)
            real = os.path.join(resolve(folder), name)
            found.setdefault(resolve(real) if os.path.islink(real) else real, overview)
    return sorted(found.values(), key=lambda file: file.identity.started)


def _usable(files: list[str], limits: Limits, report: Report, is_named: bool) -> Iterator[Overview]:
    # A job makes its file before it locks it, and on a network disk that can take seconds. So a
    # file with no data gets a second look, and more for as long as it is new and empty.
    deadline, is_first_look = time.monotonic() + _CREATION_SECONDS, True
    while files:
        blank = []
        for file in files:
            try:
                if overview := read_overview(file, limits):
                    yield overview
                elif is_being_written(file):
                    continue
                elif is_first_look or (_is_just_made(file) and time.monotonic() < deadline):
                    blank.append(file)
                else:
                    shown = notices.printable(file)
                    raise RecordingError(f"{shown} breaks off before its first data; copy it again")
            except RecordingError as error:
                if is_named:
                    raise
                if os.path.lexists(file):
                    report(str(error), file)
        files, is_first_look = blank, False
        if files:
            time.sleep(_REST_SECONDS)


def _is_just_made(file: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.stat(file)
        return not status.st_size and abs(time.time() - status.st_mtime) < _CREATION_SECONDS
    return False

"""Finds the recordings that paths stand for."""

import os
from collections.abc import Iterable, Iterator, Sequence

from plotcast import notices
from plotcast.errors import RecordingError
from plotcast.limits import Limits
from plotcast.recordings.chunks import SUFFIX, Status
from plotcast.recordings.read.reader import Reader

PathLike = str | os.PathLike[str]

DEEPEST = 6


def files_under(path: str, depth: int = DEEPEST) -> list[str]:
    if not os.path.isdir(path):
        return [path] if os.path.exists(path) else []
    folders = folders_under(path, depth)
    return [file for _, files in folders for file in files if file.lower().endswith(SUFFIX)]


def folders_under(path: str, depth: int) -> Iterator[tuple[str, list[str]]]:
    """Each with its files. Hidden ones are left out: copies by macOS and rsync begin with a dot."""
    try:
        with os.scandir(path) as listing:
            entries = sorted(
                (e for e in listing if not e.name.startswith(".")), key=lambda e: e.name
            )
        files = [each.path for each in entries if each.is_file()]
        folders = [each.path for each in entries if each.is_dir()] if depth else []
    except OSError:
        return
    yield path, files
    for folder in folders:
        yield from folders_under(folder, depth - 1)


def introduce(paths: Sequence[PathLike], limits: Limits) -> list[tuple[str, Status]]:
    """Each file with its first status, in the order in which their publishers started.

    A file that was named must be usable. One in a directory is passed over with a warning.
    """
    found: dict[str, tuple[str, Status]] = {}
    for path in (os.path.expanduser(each) for each in paths):
        shown = notices.printable(path)
        if not (files := files_under(path)):
            problem = (
                f"has no *{SUFFIX} files or logs" if os.path.exists(path) else "does not exist"
            )
            raise RecordingError(f"{shown} {problem}; name a recording, or the record= directory")
        usable = dict(_usable(files, limits, is_named=files == [path]))
        if not usable:
            raise RecordingError(f"no recording in {shown} can be read")
        for file, status in usable.items():
            found.setdefault(os.path.realpath(file), (file, status))
    return sorted(
        found.values(), key=lambda each: each[1].identity.started if each[1].identity else 0
    )


def _usable(files: list[str], limits: Limits, is_named: bool) -> Iterable[tuple[str, Status]]:
    for file in files:
        try:
            with Reader(file, limits) as reader:
                status = reader.introduction()
            if status is None:
                raise RecordingError(
                    f"{reader.name} breaks off before its first data; copy it again"
                )
            yield file, status
        except RecordingError as error:
            if is_named:
                raise
            notices.warn(str(error))

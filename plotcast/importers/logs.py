"""Other tools' logs, as they were found."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from plotcast.errors import RecordingError
from plotcast.support import notices

Format = Literal["events", "csv", "json"]
Tool = Literal["", "detr", "dvclive", "mlflow", "mmengine", "ray", "sb3", "transformers"]


class LogFile(NamedTuple):
    path: str
    size: int
    """When it was found. What a running job adds later is left for the next time."""
    modified: float
    series: str = ""
    """The name for its values, where their own does not tell them apart."""

    @classmethod
    def at(cls, path: str, series: str = "") -> "LogFile":
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime, series)

    @property
    def name(self) -> str:
        return notices.printable(self.path)

    def read(self, start: int = 0) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(max(0, self.size - start))


def existing(
    paths: Iterable[str], name_series: Callable[[str], str] | None = None
) -> list[LogFile]:
    """Returns the files at those paths, without any that was deleted after it was listed."""
    files = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            files.append(LogFile.at(path, name_series(path) if name_series else ""))
    return files


class Log(NamedTuple):
    """One run: a folder's event files, one file of metrics, or the folder that a tool made."""

    format: Format
    run: str
    place: str
    """The file or folder that it stands for."""
    files: tuple[LogFile, ...]
    descriptions: tuple[LogFile, ...] = ()
    """The files with its config and its outcome."""
    tool: Tool = ""

    @property
    def is_file(self) -> bool:
        return bool(self.files) and self.files[0].path == self.place

    @property
    def directory(self) -> str:
        place = os.path.abspath(self.place)
        return os.path.dirname(place) if self.is_file else place

    @property
    def name(self) -> str:
        """For messages."""
        return self.files[0].name if len(self.files) == 1 else notices.printable(self.place)


class LogError(RecordingError):
    """Its message leaves out the file's name, which the caller puts in front."""


class ChangedError(Exception):
    """What was read before has changed, or now has another meaning. Read it all again."""


class Bookmark:
    """How far a file has been read. It notices if the file is written anew."""

    _KEPT = 256

    def __init__(self) -> None:
        self.offset = 0
        self._ends = b""

    def move(self, file: LogFile, offset: int) -> None:
        self.offset = offset
        self._ends = self._read_ends(file)

    def check(self, file: LogFile) -> None:
        if file.size < self.offset or self._read_ends(file) != self._ends:
            raise ChangedError

    def _read_ends(self, file: LogFile) -> bytes:
        size = min(self._KEPT, self.offset)
        with open(file.path, "rb", buffering=0) as stream:
            return os.pread(stream.fileno(), size, 0) + os.pread(
                stream.fileno(), size, self.offset - size
            )

"""The types that describe another tool's log: its files, and how far they have been read."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from plotcast.errors import RecordingError
from plotcast.support import notices

Format = Literal["events", "csv", "json", "mlflow", "wandb"]
Tool = Literal["", "detr", "dvclive", "mlflow", "mmengine", "ray", "sb3", "transformers"]

HEAD_BYTES = 1 << 16
"""How much of a file's start is read to tell what sort of log it is."""
RECENT_SECONDS = 600.0
"""For this long after its last change, a file may still grow even if no process has it open.
TensorBoard's writers save every two minutes, and close the file in between.
"""


class LogFile(NamedTuple):
    """One file of a log, as it was when it was listed.

    It compares by its size and time too, so a file that has changed is a new key for a cache.
    """

    path: str
    size: int
    """Reading stops here. What a running job has added since is left for the next listing."""
    modified: float
    series: str = ""
    """A name for the file's values, where the file itself does not tell them from others."""

    @classmethod
    def at(cls, path: str, series: str = "") -> "LogFile":
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime, series)

    @property
    def name(self) -> str:
        """The path, made safe to print in a message."""
        return notices.printable(self.path)

    def read(self, start: int = 0) -> bytes:
        """Returns the bytes from `start` up to the size that was listed."""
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


def head_of(path: str) -> bytes:
    """Returns the file's first bytes, or none if it cannot be read."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(HEAD_BYTES)
    return b""


@functools.lru_cache(maxsize=1 << 16)  # A viewer lists the same files again and again.
def in_head(file: LogFile, pattern: bytes) -> bytes | None:
    """Returns the first match near the file's start, in any letter case, and in UTF-16 too."""
    found = re.search(pattern, head_of(file.path).replace(b"\0", b""), re.IGNORECASE | re.M)
    return found[0] if found else None


class DatabaseRun(NamedTuple):
    """A run in MLflow's database, as it was when it was listed. Times are in Unix seconds."""

    path: str
    id: str
    last_row: int
    """Reading stops at this row of the table of metrics."""
    started: float
    logged: float
    """The time of its last row, or else of its start."""
    status: str
    params: tuple[tuple[str, str], ...]


class Log(NamedTuple):
    """The files of one run: a folder's event files, one table, or the folder that a tool made."""

    format: Format
    run: str
    place: str
    """The file or folder that identifies the log, however it grows. Ids are derived from it."""
    files: tuple[LogFile, ...]
    descriptions: tuple[LogFile, ...] = ()
    """The files that hold the run's config, summary and outcome."""
    tool: Tool = ""
    in_database: DatabaseRun | None = None
    """The run in MLflow's database, if the log is one. It then has no files of its own."""

    @property
    def is_file(self) -> bool:
        """Whether the log is a single file, as opposed to a folder."""
        return bool(self.files) and self.files[0].path == self.place

    @property
    def directory(self) -> str:
        place = os.path.abspath(self.place)
        return os.path.dirname(place) if self.is_file or self.format == "mlflow" else place

    @property
    def name(self) -> str:
        """The path by which messages name the log."""
        return self.files[0].name if len(self.files) == 1 else notices.printable(self.place)

    def name_of(self, file: LogFile) -> str:
        """Returns the path of one of its files, relative to the log's directory."""
        return os.path.relpath(file.path, self.directory)


class Note(NamedTuple):
    """Something that the user is told about a log, whenever its conversion is used."""

    text: str
    is_loss: bool
    """Whether values could not be read, which makes checks and exports fail."""


class LogError(RecordingError):
    """A log cannot be read. The message leaves out its name, which the caller puts in front."""


class ChangedError(Exception):
    """What was read of a log has changed, or changed its meaning, so reading starts over."""


class Bookmark:
    """Remembers how far a file has been read, and notices if that part was overwritten.

    Comparing all of it would cost as much as reading it again, so only its two ends are compared.
    """

    _KEPT = 256

    def __init__(self) -> None:
        self.offset = 0
        self._ends = b""
        self._seen: tuple[LogFile, bool] | None = None

    def has_news(self, file: LogFile, is_growing: bool) -> bool:
        """Tells whether the file changed, or stopped growing, since the last call.

        Raises ChangedError if the part that was read is no longer the same.
        """
        if self._seen == (file, is_growing):
            return False
        self.check(file)
        self._seen = file, is_growing
        return True

    def move(self, file: LogFile, offset: int) -> None:
        """Records that the file has been read up to `offset`."""
        self.offset = offset
        self._ends = self._read_ends(file)

    def check(self, file: LogFile) -> None:
        """Raises ChangedError if the part that was read is no longer the same."""
        if file.size < self.offset or self._read_ends(file) != self._ends:
            raise ChangedError

    def _read_ends(self, file: LogFile) -> bytes:
        size = min(self._KEPT, self.offset)
        with open(file.path, "rb", buffering=0) as stream:
            return os.pread(stream.fileno(), size, 0) + os.pread(
                stream.fileno(), size, self.offset - size
            )
